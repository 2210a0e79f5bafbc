"""The checks of a body's declaration during its first calls, and the guarantees that a body may rely on."""

import itertools
import threading

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold


@pytest.fixture(autouse=True)
def three_threads():
    with fold.options(threads=3):
        yield


def writing(function, signature="ij->ij", **options):
    return fold.custom_op(signature, **options)(lambda *tile: np.copyto(tile[-1], function(*tile[:-1])))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 2), (1000, 1000)])
@pytest.mark.parametrize("options", [{}, {"reduction": "j"}, {"reduction": "ij"}, {"bind": False}], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool"])
def test_an_unwritten_result_is_an_error(shape, options, dtype):
    for body in (lambda x, out: None, lambda x, out: out[:-1].fill(1)):
        op = fold.custom_op("ij->ij", **options)(body)
        for _ in range(2):
            with pytest.raises(ValueError, match="leaves result 0 unwritten"):
                op(np.ones(shape, dtype))


@pytest.mark.parametrize("bind", [True, False])
def test_so_is_one_that_is_added_to_or_written_only_when_tiny(bind):
    with pytest.raises(ValueError, match=r"reads a result before writing it|unwritten"):
        fold.custom_op("ij->ij", bind=bind)(lambda x, out: np.add(out, x, out=out))(np.ones((9, 9)))
    first_row = fold.custom_op("ij->ij", reduction="j", bind=bind)(lambda x, out: out[0].fill(1))
    first_row(np.ones((1, 9)))
    with pytest.raises(ValueError, match="unwritten"):
        first_row(np.ones((9, 9)))


FORGETFUL = {
    "softmax": (lambda x: scipy.special.softmax(x, 1), "", "j"),
    "peak": (lambda x: x == x.max(1, keepdims=True), "", "j"),
    "centred": (lambda x: x - x.mean(0), "j", "i"),
    "running": (lambda x: np.cumsum(x, 0), "j", "i"),
    "position": (lambda x: x + np.arange(len(x))[:, None], "j", "i"),
}


@pytest.mark.parametrize("name", FORGETFUL)
@pytest.mark.parametrize("shape", [(2, 3), (2, 300_000), (3000, 300)])
@pytest.mark.parametrize("fused", [False, True])
def test_a_forgotten_reduction_is_an_error(rng, name, shape, fused):
    function, reduction, letter = FORGETFUL[name]
    op = writing(function, reduction=reduction)
    with pytest.raises(ValueError, match=f"if '{letter}' is not parallel, name it in reduction"):
        (fold.fuse(lambda x: op(x + 1) * 2) if fused else op)(rng.standard_normal(shape))


@pytest.mark.parametrize("first", [np.ones((1, 5)), np.ones((0, 5)), np.zeros((100, 5))], ids=["row", "none", "zeros"])
@pytest.mark.parametrize("backend", ["cpu", "interp"])
def test_also_if_the_first_call_could_not_show_it(rng, first, backend):
    op = writing(lambda x: x - x.sum(0), reduction="j")
    with fold.options(backend=backend):
        assert not op(first).any()
        with pytest.raises(ValueError, match="once 'i' is split"):
            op(rng.standard_normal((100, 5)))


def test_a_body_that_needs_an_axis_whole_is_told_so(rng):
    weights = rng.random(1000)
    for columns in (5, 1000):
        with pytest.raises(ValueError, match=r"(?s)the body fails.* in reduction.*broadcast"):
            writing(lambda x, columns=columns: x * weights[:columns])(np.ones((60, columns)))


def test_rounding_that_depends_on_the_tile_is_allowed(rng):
    x, w = rng.standard_normal((500, 64)), rng.standard_normal((64, 64))

    def wobble(x):
        """A rounding error that always depends on the tile's shape, as those of BLAS sometimes do."""
        return (x * (len(x) + 0.1)) / (len(x) + 0.1)

    assert_allclose(writing(lambda x: x @ w, reduction="j")(x), x @ w, atol=1e-12)
    assert_allclose(writing(lambda x: wobble(x.astype("f4")), reduction="j")(x), x, atol=1e-5)
    assert_allclose(writing(lambda x: wobble(x) - x, reduction="j")(x), 0, atol=1e-14)
    assert_allclose(writing(lambda x: x @ w @ np.linalg.inv(w) - x, reduction="j")(x), 0, atol=1e-10)
    assert writing(lambda x: wobble(x) > x, reduction="j", out_dtypes=bool)(x).shape == x.shape


@pytest.mark.parametrize("bind", [True, False])
def test_so_are_random_numbers_and_results_that_look_unwritten(rng, bind):
    x = np.zeros((300, 40), np.uint8)
    assert writing(lambda x: rng.integers(0, 256, x.shape, np.uint8), bind=bind)(x).std() > 50
    every_byte = np.arange(256, dtype=np.uint8).repeat(40).reshape(256, 40).T
    assert_array_equal(writing(lambda x: x, bind=bind)(every_byte), every_byte)


def test_the_check_takes_a_few_rows_once(rng):
    rows = []
    op = writing(lambda x: rows.append(len(x)) or x, reduction="j")
    op(rng.random((1000, 50)))
    assert 1000 < sum(rows) <= 1016
    rows.clear()
    op(rng.random((2000, 70)))
    assert sum(rows) == 2000


@pytest.mark.parametrize("bind", [True, False])
@pytest.mark.parametrize("bad_row", [0, 2000, -1])
def test_a_body_that_raises_spares_out_and_the_input(bind, bad_row):
    @fold.custom_op("ij->ij", reduction="j", bind=bind)
    def root(x, out):
        out[...] = 0
        if (x < 0).any():
            raise ArithmeticError("negative")
        np.sqrt(x, out=out)

    x = np.full((4000, 100), 9.0)
    x[bad_row, -1] = -1
    before, other = x.copy(), np.ones_like(x)
    for function, out in itertools.product((root, fold.fuse(lambda x: root(x) + 1)), (x, other)):
        with pytest.raises(ArithmeticError, match="negative"):
            function(x, out=out)
    assert_array_equal(x, before)
    assert (other == 1).all()


def test_every_thread_sees_the_callers_errstate(rng):
    meeting, seen = threading.Barrier(2, timeout=20), {}

    @fold.custom_op("ij->ij", reduction="j")
    def op(x, out):
        is_new = threading.get_ident() not in seen
        seen[threading.get_ident()] = np.geterr()
        if is_checked and is_new and len(seen) <= 2:
            meeting.wait()
        out[...] = x

    x = rng.random((2000, 500))
    is_checked = False
    op(x)
    is_checked = True
    for state in ("raise", "ignore"):
        seen.clear()
        with np.errstate(all=state):
            op(x)
        assert len(seen) > 1
        assert {value for errors in seen.values() for value in errors.values()} == {state}
