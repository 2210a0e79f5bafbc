"""A mean, variance, deviation or norm that fits its dtype is returned, whatever its sum and squares do."""

import ml_dtypes
import numpy as np
import pytest

import tilefold as fold

STATISTICS = ["mean", "nanmean", "var", "nanvar", "std", "nanstd", "vector_norm"]
LAYOUTS = [((300_000,), None), ((700, 3), 1), ((90, 700), 1), ((700, 90), 0), ((9000, 3), 0), ((9, 40, 50), (0, 2))]


def scaled(result, name, shift):
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(result, shift * (2 if name.endswith("var") else 1))


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_a_power_of_two_changes_no_digit(rng, name, dtype, shape, axis):
    """Most outputs have ordinary elements, and the others their own scale, from the least to the greatest."""
    x, function, most = rng.uniform(1, 2, shape).astype(dtype), getattr(fold, name), np.finfo(dtype).maxexp - 2
    x[rng.random(shape) < (0.01 if name.startswith("nan") else 0)] = np.nan
    plain = function(x, axis, keepdims=True)
    for shift in (most, most // 2, -most // 2, -most):
        shifts = np.where(rng.random(plain.shape) < 0.2, rng.integers(-most, most, plain.shape), 0)
        shifts.flat[-1] = shift
        expected = scaled(plain, name, shifts)
        for threads in (1, 2):
            with fold.options(threads=threads):
                result = function(np.ldexp(x, shifts), axis, keepdims=True)
            # A subnormal variance is rounded twice.
            np.testing.assert_allclose(result, expected, rtol=0, atol=np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("backend", ["cpu", "interp"])
def test_edges(backend):
    f4, tiny = np.float32, np.finfo(np.float32).smallest_subnormal
    with fold.options(backend=backend):
        assert fold.vector_norm(f4([3, 4]) * tiny) == 5 * tiny
        assert fold.std(f4([3e38, -3e38])) == f4(3e38)
        assert fold.var(f4([3e38, -3e38])) == np.inf
        assert fold.var(np.full(1000, 3e38, f4)) == 0
        assert fold.mean(f4([3e38, 3e38, -np.inf])) == -np.inf
        assert np.isnan(fold.std(f4([3e38, -3e38, np.nan])))
        assert fold.var([1e-200, 2e-200], ddof=2) != 0
        assert fold.mean([1e308, 5, 1e308], where=[True, False, True]) == 1e308
        assert fold.std(np.array([2.0**100, -(2.0**100)], ml_dtypes.bfloat16)) == 2.0**100


@pytest.mark.parametrize("ord", [3, 40, 0.5, -2])
@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_other_norms(rng, ord, scale):
    x = rng.uniform(0.5, 2, (4, 100)) * rng.choice([-1, 1], (4, 100))
    np.testing.assert_allclose(fold.vector_norm(x * scale, 1, ord=ord), np.linalg.norm(x, ord, 1) * scale, rtol=1e-14)


@pytest.mark.parametrize("ord", [3, -2])
@pytest.mark.parametrize("x", [[], [0, 0], [0, 2], [np.inf, 2], [np.inf, -np.inf], [np.nan, np.inf], [np.nan, 0]])
def test_other_norms_of_special_values(x, ord):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(fold.vector_norm(np.float64(x), ord=ord), np.linalg.norm(x, ord), rtol=1e-15)


def test_within_a_formula_and_in_place(rng):
    @fold.fuse
    def standardised(x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)

    x = rng.uniform(1, 2, (3000, 100)).astype(np.float32)
    expected = standardised(x)
    x[::700] *= 2.0**125
    x[5] *= 2.0**-100
    np.testing.assert_array_equal(standardised(x, out=x), expected)


def test_distances_between_all_pairs(rng):
    distances = fold.fuse(lambda a, b: np.linalg.norm(a[:, None] - b, axis=2))
    a, b = rng.normal(size=(2, 50, 20)).astype(np.float32)
    np.testing.assert_array_equal(distances(a * 2.0**90, b * 2.0**90), distances(a, b) * 2.0**90)


@pytest.mark.parametrize("name", ["mean", "std", "vector_norm"])
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_and_zeros_need_no_rescue(rng, name, axis):
    x = rng.normal(size=(203, 77)).astype(np.float32)
    getattr(fold, name)(x, axis)
    before = fold.cache_info()
    x[3], x[:, 4], x[9, 9], x[20, 20] = 0, 0, np.nan, np.inf
    getattr(fold, name)(x, axis)
    assert (fold.cache_info().compilations, fold.cache_info().disk_hits) == (before.compilations, before.disk_hits)
