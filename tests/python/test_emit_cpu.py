"""Objects that are emitted for CPUs: linked by a C compiler, and compared with the JIT bit for bit."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilefold as fold

EXAMPLE = Path(__file__).parents[2] / "examples/c"
TABLE, ROW = fold.spec((512, 768), "float32"), fold.spec(768, "float32")
HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()


class Emitted:
    """Calls an emitted function as C would. Each has a runtime of its own."""

    def __init__(self, folder, name):
        objects = [f"run_{name}.o", "tilefold/libtilefold_runtime.a"]
        subprocess.run(
            ["cc", "-shared", "-Wl,-z,defs", *objects, "-lstdc++", "-lm", "-o", "a.so"], cwd=folder, check=True
        )
        self.library, self.name = ctypes.CDLL(str(folder / "a.so")), name

    def call(self, prefix, *arguments):
        function = getattr(self.library, prefix + self.name)
        function.restype = ctypes.c_char_p
        if error := function(*arguments):
            raise ValueError(error.decode())

    def __call__(self, *values):
        arguments = []
        for x in values:
            if isinstance(x, np.ndarray):
                arguments += [x.ctypes.data_as(ctypes.c_void_p), *[x.ctypes.shape] * (x.ndim > 0)]
            else:
                arguments.append((ctypes.c_double if isinstance(x, float) else ctypes.c_int64)(x))
        self.call("run_", *arguments)

    def assert_as_jit(self, function, *arrays):
        expected = function(*arrays)
        expected = [np.asarray(each) for each in (expected if isinstance(expected, tuple) else [expected])]
        found = [np.full(each.shape, 7, each.dtype) for each in expected]
        self(*arrays, *found)
        for ours, right in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, right, err_msg=str([x.shape for x in arrays]))

    @property
    def interpreted_runs(self):
        return self.library.tilefold_interpreted_runs()


def emitted(function, folder, *examples, **options):
    fold.emit(function, *examples, directory=folder, target="cpu", name="f", instruction_sets=["x86-64"], **options)
    return Emitted(folder, "f")


def random_shapes(rng, count):
    extents = np.exp(rng.uniform(0, np.log([3000, 3000]), (count, 2))).astype(int)
    return [(1, 1), (1, 70_000), (70_000, 3), (0, 5), *map(tuple, extents.tolist())]


@pytest.fixture(scope="module")
def norm_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("norm")
    operands = ["x=float32:512x768", "w=float32:768", "b=float32:768"]
    command = ["emit", "layer_norm(x, w, b)", *operands, "--target", "cpu", "--name", "norm", "-o", folder]
    done = subprocess.run([sys.executable, "-m", "tilefold", *command], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("run_norm.h\n")
    return folder


@pytest.mark.skipif(not HAS_AVX2, reason="the default instruction sets need AVX2")
def test_a_layer_norm_from_the_command(norm_folder, tmp_path, rng):
    subprocess.run(
        ["cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DNORM={norm_folder}", "-DCMAKE_C_FLAGS=-Wall -Wpedantic -Werror"],
        check=True,
    )
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    program = tmp_path / "normalise"
    assert program.stat().st_size < 1_000_000
    needed = re.findall(r"NEEDED\s+(\w+)", subprocess.check_output(["objdump", "-p", program], text=True))
    assert set(needed) <= {"libstdc", "libm", "libgcc_s", "libc", "libpthread", "ld"}
    for variables in ({}, {"TILEFOLD_CPU": "x86-64-v3"}):
        assert (
            subprocess.check_output([program], env=variables, text=True)
            == "-1.00 -2.00 3.00 104.00\n-1.00 2.00 3.00 96.00\n"
        )

    norm = Emitted(norm_folder, "norm")

    def check(rows, columns, scale):
        norm.library.tilefold_set_threads(ctypes.c_int64(rng.choice([1, 2, 7])))
        x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in ((rows, columns), columns, columns))
        x[1::5], x[2::5] = 3, x[2::5] * scale
        norm.assert_as_jit(fold.layer_norm, x, weight, bias)

    for shape in random_shapes(rng, 40):
        check(*shape, 1)
    check(700, 500, 1e30)
    assert norm.interpreted_runs == 0
    # Only the example's forms have compiled rescues.
    for shape in [(3, 1), (40, 3), (40, 50), (9, 130)]:
        check(*shape, 1e30)


FORMULAS = {
    "softmax": lambda x: fold.softmax(x, 1),
    "columns": lambda x: (x.sum(0), x.argmax(0)),
    "scan": lambda x: np.cumsum(x, 1),
    "window": lambda x: fold.move_max(x, 1, axis=0),
    "sort": lambda x: np.sort(x, 1),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_any_extents_give_the_bits_of_the_jit(name, tmp_path, rng):
    function = fold.fuse(FORMULAS[name], strict=True)
    call = emitted(function, tmp_path, TABLE)
    for shape in random_shapes(rng, 12):
        if 0 not in shape:
            call.assert_as_jit(function, rng.standard_normal(shape, np.float32))
    assert call.interpreted_runs == 0


@pytest.mark.parametrize(
    ("function", "other_length"),
    [
        (lambda x, edges: (x * np.diff(edges)).sum(1), lambda n: n + 1),
        (lambda x, w: (x[:, ::2] * w).sum(1), lambda n: n // 2),
    ],
    ids=["offset", "factor"],
)
def test_extents_that_follow_from_each_other(function, other_length, tmp_path, rng):
    call = emitted(function, tmp_path, TABLE, fold.spec(other_length(768), "float32"))
    for width in (6, 20, 50, 5000):
        arrays = (rng.standard_normal(shape, np.float32) for shape in ((100, width), other_length(width)))
        call.assert_as_jit(fold.fuse(function, strict=True), *arrays)
    assert call.interpreted_runs == 0


@pytest.mark.parametrize("axis", [0, 1])
def test_means_keep_their_promises_whichever_versions_have_kernels(axis, tmp_path, rng):
    function = fold.fuse(lambda x: x.mean(axis), strict=True)
    call = emitted(function, tmp_path, TABLE)
    for shape in [*random_shapes(rng, 12), (3, 40_000), (40_000, 3)]:
        for value in (0.1, 3e38) if 0 not in shape else ():
            x = np.full(shape, value, np.float32)
            call.assert_as_jit(function, x)
            x[-1, -1] = 0
            call.assert_as_jit(function, x)


def test_the_runtime_keeps_its_symbols_to_itself(norm_folder):
    """Any other could clash with one of the program's, such as a variable of the standard library."""
    symbols = subprocess.check_output(
        ["nm", "-gj", "--defined-only", norm_folder / "tilefold/libtilefold_runtime.a"], text=True
    )
    assert "tilefold_run" in symbols.split()
    assert [name for name in symbols.split() if not name.startswith("tilefold_")] == []


def test_a_stage_without_a_kernel_is_interpreted(tmp_path, rng):
    """The example's weights have a column each, so nothing is compiled for a single one."""
    function = fold.fuse(lambda x, w: (x * w).sum(1), strict=True)
    call = emitted(function, tmp_path, TABLE, ROW)
    x = rng.standard_normal((9, 300), np.float32)
    x[0, :3] = 3e38, 3e38, -3e38
    call.assert_as_jit(function, x, np.ones(1, np.float32))
    assert call.interpreted_runs > 0


def test_numbers_shapes_overlaps_and_errors(tmp_path):
    def look_up(table, ids, scale):
        return table[ids] * scale

    call = emitted(look_up, tmp_path, fold.spec(50, "int64"), fold.spec(40, "int32"), 2)
    table, ids, y = np.arange(4), np.array([3, 2, 1, 0], np.int32), np.zeros(4, np.int64)
    call(table, ids, table, -2)
    assert table.tolist() == [-6, -4, -2, 0]
    shape = (ctypes.c_int64 * 1)()
    call.call("shapes_of_", table.ctypes.shape, ids[:3].ctypes.shape, shape, ctypes.c_int64(1))
    assert shape[0] == 3

    with pytest.raises(ValueError, match=r"look_up: result 0 has shape \(3,\); expected \(4,\)"):
        call(table, ids, y[:3], 1)
    with pytest.raises(ValueError, match="out of"):
        call(table, ids + 1, y, 1)
    with pytest.raises(ValueError, match="array 0 is null"):
        call.call("run_", None, table.ctypes.shape, None, ids.ctypes.shape, None, y.ctypes.shape, ctypes.c_int64(1))
    assert not y.any()

    def on_own_length(length):
        result = np.empty(length, np.int64)
        call(table, np.zeros(length, np.int32), result, length)
        return set(result.tolist()) == {-6 * length}

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(on_own_length, range(1, 200_000, 1999)))


def test_a_branch_on_an_extent_is_guarded(tmp_path):
    call = emitted(lambda x: -x if x.shape[0] > 2 else x, tmp_path, fold.spec(5, "int8"))
    y = np.zeros(3, np.int8)
    call(np.ones(3, np.int8), y)
    assert y.tolist() == [-1] * 3
    with pytest.raises(ValueError, match="decided something by its example's extents"):
        call(np.ones(2, np.int8), y[:2])


def test_each_dtype_gets_a_function(tmp_path):
    call = emitted(np.negative, tmp_path, ROW, dtypes=["float16", "int32"])
    subprocess.run(
        ["cc", "-std=c99", "-Wpedantic", "-Werror", "-fsyntax-only", "-include", "run_f.h", "-xc", os.devnull],
        cwd=tmp_path,
        check=True,
    )
    for dtype in ("float16", "int32"):
        call.name = f"f_{dtype}"
        call.assert_as_jit(np.negative, np.arange(70, dtype=dtype))


def test_a_processor_that_is_too_old_is_told_so(tmp_path, run_python):
    fold.emit(
        np.negative, fold.spec((), "int8"), directory=tmp_path, target="cpu", name="f", instruction_sets=["x86-64-v4"]
    )
    Emitted(tmp_path, "f")
    code = f"""
        import ctypes
        run = ctypes.CDLL("{tmp_path}/a.so").run_f
        run.restype = ctypes.c_char_p
        print(run(None, None).decode())"""
    assert "built for x86-64-v4, which this processor lacks" in run_python(code, TILEFOLD_CPU="x86-64").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instruction_sets": ["avx"]}, "no instruction set 'avx'"),
        ({"instruction_sets": ["x86-64"], "target": "cuda"}, "for the target cpu alone"),
        ({"form": "operator"}, "for Ascend alone"),
    ],
)
def test_other_options_are_refused(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fold.emit(np.negative, ROW, directory=tmp_path, **{"target": "cpu"} | options)
    assert not any(tmp_path.iterdir())
