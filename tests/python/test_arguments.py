"""where, out, dtype, initial and the rest."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import REDUCTIONS, assert_matches, expected, sample

import tilefold as fold

pytestmark = pytest.mark.conformance


@pytest.fixture
def x(rng):
    return sample(rng, "sum", (30, 50), np.float32)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "nansum", "nanmean", "any", "all"])
@pytest.mark.parametrize("mask_shape", [(30, 50), (50,), (30, 1), ()])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_where_broadcasts(rng, x, name, mask_shape, axis):
    where = np.asarray(rng.random(mask_shape) < 0.7)
    assert_matches(getattr(fold, name)(x, axis, where=where), expected(name, x, axis, where=where))


def test_where_may_be_a_list_of_numbers():
    assert fold.sum([3, 4], where=[1, 0]) == 3


def test_where_hides_nan_and_infinity():
    x, where = np.array([1, np.nan, np.inf, 3]), np.array([True, False, False, True])
    results = [f(x, where=where) for f in (fold.sum, fold.prod, fold.var, fold.max, fold.argmax, fold.count_nonzero)]
    assert results == [4, 3, 1, 3, 3, 2]


class TestNothingLeft:
    @pytest.mark.parametrize(
        ("name", "identity"),
        [("sum", 0), ("prod", 1), ("any", False), ("all", True), ("count_nonzero", 0), ("vector_norm", 0)],
    )
    def test_gives_the_identity(self, x, name, identity):
        assert getattr(fold, name)(x, where=False) == identity
        assert_array_equal(getattr(fold, name)(np.ones((3, 0, 4)), 1), np.full((3, 4), identity))

    @pytest.mark.parametrize("name", ["mean", "var", "std", "min", "max", "nanmin", "nanmax", "nanmean"])
    def test_gives_nan_without_an_identity(self, x, name):
        assert np.isnan(getattr(fold, name)(x, where=False))

    @pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
    def test_is_an_error_for_integers(self, name):
        with pytest.raises(ValueError, match=f"^{name}: .*(no element|only masked)"):
            getattr(fold, name)(np.arange(4), where=False)

    def test_no_outputs_is_an_empty_result(self):
        assert fold.max(np.ones((0, 4)), 1).shape == (0,)


class TestOut:
    def test_is_returned_and_may_be_strided(self, x):
        room = np.zeros((50, 3), np.float32)
        out = room[::-1, 1]
        assert fold.sum(x, 0, out=out) is out
        assert_array_equal(out, fold.sum(x, 0))
        assert not room[:, ::2].any()

    @pytest.mark.parametrize("axis", [0, 1])
    def test_may_overlap_the_input(self, rng, axis):
        x = rng.random((700, 700))
        right = fold.sum(x, axis)
        assert_array_equal(fold.sum(x, axis, out=x[-1]), right)

    def test_may_overlap_the_mask(self, rng):
        mask = rng.random((300, 300)) < 0.01
        right = np.any(mask, 1)
        assert_array_equal(fold.any(np.ones((300, 300)), 1, where=mask, out=mask[-1]), right)

    def test_a_wider_dtype_asks_for_more_digits(self):
        x = np.array([2**24, 1], np.float32)
        assert fold.sum(x, out=np.empty((), np.float64)) == 2**24 + 1

    def test_may_be_byte_swapped(self, x):
        assert_array_equal(fold.max(x, 0, out=np.empty(50, ">f4")), x.max(0))

    def test_a_float_keeps_integers_from_wrapping(self):
        assert fold.sum(np.full(16, 2**62), out=np.empty(())) == 2.0**66
        assert fold.prod(np.full(70, 2, np.uint8), out=np.empty((), np.float32)) == 2.0**70

    @pytest.mark.parametrize(("rows", "backend"), [(5000, "cpu"), (300_000, "cpu"), (300_000, "interp")])
    def test_is_untouched_when_the_data_is_refused(self, rows, backend):
        x = np.tile([0.0, 1.0], (rows, 1))
        out = np.full(rows, 7)
        with fold.options(backend=backend):
            x[-1] = np.nan
            with pytest.raises(ValueError, match="only NaN"):
                fold.nanargmax(x, 1, out=out)
            assert (out == 7).all()
            x[-1, 1] = 0
            assert (fold.nanargmax(x, 1, out=out) == 1).all()


@pytest.mark.parametrize(
    ("name", "source", "dtype"),
    [
        ("sum", "float32", "float64"),
        ("sum", "int32", "int8"),
        ("sum", "bool", "bool"),
        ("sum", "float64", "int32"),
        ("prod", "uint8", "uint16"),
        ("mean", "int16", "float32"),
        ("var", "float32", "float64"),
        ("nanstd", "float16", "float64"),
    ],
)
def test_dtype(rng, name, source, dtype):
    x = sample(rng, name, (40, 9), np.dtype(source))
    result = getattr(fold, name)(x, 0, dtype=dtype)
    assert result.dtype == dtype
    assert_matches(result, expected(name, x, 0, dtype=dtype))


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "nansum", "nanprod", "nanmin", "nanmax"])
@pytest.mark.parametrize("shape", [(4, 3), (0, 3)])
def test_initial_counts_once(name, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    assert_matches(getattr(fold, name)(x, 0, initial=2), expected(name, x, 0, initial=2))


def test_initial_keeps_all_64_bits():
    assert fold.sum(np.ones(2, np.uint64), initial=2**64 - 3) == 2**64 - 1


@pytest.mark.parametrize("name", ["var", "std", "nanvar", "nanstd"])
@pytest.mark.parametrize("correction", [1, 1.5, 30, 31])
def test_correction_is_ddof(x, name, correction):
    right = expected(name, x, 0, ddof=correction)
    assert_matches(getattr(fold, name)(x, 0, correction=correction), right)
    assert_matches(getattr(fold, name)(x, 0, ddof=correction), right)


def test_min_count():
    x = np.array([[2, 3, np.nan], [2, np.nan, np.nan]])
    assert_array_equal(fold.nansum(x, 1, min_count=2), [5, np.nan])
    assert_array_equal(fold.nanprod(x, 1, min_count=2), [6, np.nan])


@pytest.mark.parametrize("order", [0, 1, 2, np.inf, -np.inf])
def test_norm_orders(x, order):
    x = x - x[0]
    assert_matches(fold.vector_norm(x, 1, ord=order), expected("vector_norm", x, 1, ord=order))


def test_no_axes_reduces_nothing(x):
    assert_array_equal(fold.sum(x, ()), x)
    assert not fold.var(x, ()).any()


def test_scalars_are_not_compiled_in(x):
    fold.var(x, correction=1), fold.sum(x, initial=1)
    before = fold.cache_info().compilations
    fold.var(x, correction=2), fold.sum(x, initial=2)
    assert fold.cache_info().compilations == before


@pytest.mark.parametrize("name", REDUCTIONS)
def test_signatures_can_be_inspected(name):
    parameters = list(inspect.signature(getattr(fold, name)).parameters)
    assert parameters[:5] == ["x", "axis", "keepdims", "where", "out"]
