"""An emitted CUDA launcher is right for other values of its open extents. It runs on the host's threads."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilefold as fold

STAND_IN = Path(__file__).parents[1] / "data/cuda"
MARGIN = 256

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def fenced(array):
    """A copy at a multiple of 16 bytes, and the memory around it, which is NaN as any float."""
    memory = np.full(array.nbytes + 2 * MARGIN, 0xFF, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, MARGIN)
    copy[...] = array
    return copy, memory


class Launcher:
    def __init__(self, formula, examples, directory):
        self.formula = fold.fuse(formula)
        fold.emit(formula, *examples, target="cuda", directory=directory, name="op")
        self.directory = directory
        self.header = (directory / "launch_op.h").read_text()
        self.shapes = re.findall(r"/// \w+: \w+ (.*)", self.header.partition("launch_op(")[2])

    def build(self):
        checks = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
        flags = ["-std=c++20", "-w", "-fPIC", "-shared", *checks, f"-I{STAND_IN}", "-x", "c++"]
        subprocess.run(["c++", *flags, "op.cu", "-o", "op.so"], cwd=self.directory, check=True)
        self.launch = ctypes.CDLL(self.directory / "op.so").launch_op_open
        self.launch.restype = ctypes.c_char_p
        return self

    def error_of(self, arrays, extents):
        return self.launch(*(ctypes.c_void_p(a.ctypes.data) for a in arrays), *map(ctypes.c_int64, extents), None)

    def check(self, inputs, extents):
        expected = self.formula(*inputs)
        expected = expected if isinstance(expected, tuple) else (expected,)
        arrays, memories = zip(*map(fenced, [*inputs, *(np.full_like(y, 77) for y in expected)]), strict=True)
        assert self.error_of(arrays, extents) is None
        for result, right in zip(arrays[len(inputs) :], expected, strict=True):
            assert_allclose(result, right, rtol=2e-5, atol=2e-5, err_msg=str(extents))
        assert all((memory[:MARGIN] == 0xFF).all() and (memory[-MARGIN:] == 0xFF).all() for memory in memories)


def table_and_row(rng, rows, columns):
    return rng.integers(-3, 4, (rows, columns)).astype("float32"), rng.integers(1, 4, columns).astype("float32")


def one_table(rng, rows, columns):
    return table_and_row(rng, rows, columns)[:1]


def two_tables(rng, rows, columns):
    return *one_table(rng, rows, columns), *one_table(rng, columns, rows)


def labelled(rng, rows, columns):
    return *one_table(rng, rows, columns), rng.integers(0, 5, columns)


EDGES = [(0, 8), (3, 0), (1, 1), (5, 3)]

CASES = {
    "held rows": (
        lambda x, w: fold.layer_norm(x, w),
        table_and_row,
        (4, 256),
        [(9, 256), (3, 100), (2, 260), (3, 131), *EDGES],
    ),
    "rows in groups": (
        lambda x, w: ((x * w).mean(1), x.var(1)),
        table_and_row,
        (999, 4),
        [(300, 4), (2, 9004), (2, 9001), *EDGES],
    ),
    "columns": (lambda x: (x.sum(0), fold.cumsum(x, 0, reverse=True)), one_table, (9000, 4), [(3001, 8), *EDGES]),
    "a chained scan": (lambda x: fold.cumsum(x, 1), one_table, (1, 1 << 20), [(2, 20_000), (3, 9001), *EDGES]),
    "crosswise": (lambda x, y: x + y.T, two_tables, (64, 64), [(32, 48), (32, 50), (33, 70), *EDGES]),
    "groups": (
        lambda x, labels: fold.group_sum(x, labels, axis=1, num_groups=5),
        labelled,
        (2, 64),
        [(3, 700), *EDGES],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_other_shapes(rng, tmp_path, case):
    formula, make, example, others = CASES[case]
    launcher = Launcher(formula, make(rng, *example), tmp_path).build()
    assert launcher.shapes[0] == "(n0, n1)"
    for extents in others:
        launcher.check(make(rng, *extents), extents)


def test_a_sort_and_a_window_keep_their_own_axis(rng, tmp_path):
    def formula(x):
        return np.median(x, 1), fold.move_max(x, 7, axis=1)

    launcher = Launcher(formula, one_table(rng, 4, 2100), tmp_path).build()
    assert launcher.shapes == ["(n0, 2100)", "(n0,)", "(n0, 2100)"]
    for rows in (0, 1, 3):
        launcher.check(one_table(rng, rows, 2100), [rows])


def test_positions_over_two_axes_and_bad_extents(rng, tmp_path):
    launcher = Launcher(lambda x: fold.argmax(x, axis=(0, 2)), [np.ones((4, 4, 4), "float32")], tmp_path).build()
    for shape in [(2, 3, 8), (3, 2, 67)]:
        launcher.check([rng.standard_normal(shape, "float32")], shape)
    arrays = [np.zeros(4), np.zeros(4)]
    assert b"no elements" in launcher.error_of(arrays, (2, 3, 0))
    assert b"negative" in launcher.error_of(arrays, (2, -3, 1))
    assert b"too large" in launcher.error_of(arrays, (2**30, 2**30, 2**30))


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        (lambda x: x[1:].sum(1), ["(8, n0)", "(7,)"]),
        (lambda x: x.ravel(), ["(n0, n1)", "(n0 * n1,)"]),
        (lambda x: x + x.T, ["(n0, n0)", "(n0, n0)"]),
        (lambda x: x[x.argmax(0)], []),
    ],
)
def test_the_header_says_which_extents_are_open(tmp_path, formula, shapes):
    assert Launcher(formula, [fold.spec((8, 8), "float32")], tmp_path).shapes == shapes


def test_many_axes_of_one_element(tmp_path):
    def formula(x, labels):
        return fold.group_sum(x, labels, axis=-1, num_groups=1000)

    examples = fold.spec((1,) * 10 + (100,), "float32"), fold.spec(100, "int64")
    assert Launcher(formula, examples, tmp_path).shapes[0].startswith("(n0, n1, n2")
