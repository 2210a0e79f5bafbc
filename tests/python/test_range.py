"""A statistic that fits its dtype is returned, whatever its sums, squares and partial products do."""

import platform

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from numpy import float32 as f4
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

RAMP = f4([1, 2, 3, 4])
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
            assert_allclose(result, expected, rtol=0, atol=np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("backend", ["cpu", "interp"])
def test_edges(backend):
    tiny = np.finfo(np.float32).smallest_subnormal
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
    assert_allclose(fold.vector_norm(x * scale, 1, ord=ord), np.linalg.norm(x, ord, 1) * scale, rtol=1e-14)


@pytest.mark.parametrize("ord", [3, -2])
@pytest.mark.parametrize("x", [[], [0, 0], [0, 2], [np.inf, 2], [np.inf, -np.inf], [np.nan, np.inf], [np.nan, 0]])
def test_other_norms_of_special_values(x, ord):
    with np.errstate(all="ignore"):
        assert_allclose(fold.vector_norm(np.float64(x), ord=ord), np.linalg.norm(x, ord), rtol=1e-15)


def test_within_a_formula_and_in_place(rng):
    @fold.fuse
    def standardised(x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)

    x = rng.uniform(1, 2, (3000, 100)).astype(np.float32)
    expected = standardised(x)
    x[::700] *= 2.0**125
    x[5] *= 2.0**-100
    assert_array_equal(standardised(x, out=x), expected)


def test_distances_between_all_pairs(rng):
    distances = fold.fuse(lambda a, b: np.linalg.norm(a[:, None] - b, axis=2))
    a, b = rng.normal(size=(2, 50, 20)).astype(np.float32)
    assert_array_equal(distances(a * 2.0**90, b * 2.0**90), distances(a, b) * 2.0**90)


@pytest.mark.parametrize("name", ["mean", "std", "vector_norm"])
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_and_zeros_need_no_rescue(rng, name, axis):
    x = rng.normal(size=(203, 77)).astype(np.float32)
    getattr(fold, name)(x, axis)
    before = fold.cache_info()
    x[3], x[:, 4], x[9, 9], x[20, 20] = 0, 0, np.nan, np.inf
    getattr(fold, name)(x, axis)
    assert (fold.cache_info().compilations, fold.cache_info().disk_hits) == (before.compilations, before.disk_hits)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an instruction set of x86")
def test_what_follows_an_array_starts_no_rescue_without_masked_loads(run_python):
    code = """
        memory = np.full(4096, 1e-200)
        x = memory[(-memory.ctypes.data // 8) % 512 :][: 23 * 13].reshape(23, 13)
        x[:] = 1e-9
        for axis in (0, 1):
            fold.prod(np.ones((2, 23, 13))[0], axis)
            before = fold.cache_info().compilations
            fold.prod(x, axis)
            assert fold.cache_info().compilations == before
    """
    run_python(code, TILEFOLD_CPU="x86-64")


@pytest.mark.parametrize(
    "function",
    [
        fold.sum,
        fold.prod,
        fold.cumsum,
        lambda x, axis: fold.layer_norm(x, axis=axis),
        lambda x, axis: fold.linear_recurrence(0.5, x, axis),
        lambda x, axis: fold.move_std(x, 20, 1, axis),
        lambda x, axis: fold.group_std(x, np.arange(x.shape[axis]) % 5, num_groups=5, axis=axis),
    ],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_other_ordinary_data_needs_no_rescue(rng, function, axis):
    x = rng.uniform(0.9, 1.1, (203, 77))
    function(np.ones_like(x), axis)
    before = fold.cache_info()
    x[3], x[:, 4], x[9, 9], x[20, 20] = 0, 0, nan, inf
    function(x, axis)
    assert (fold.cache_info().compilations, fold.cache_info().disk_hits) == (before.compilations, before.disk_hits)


@pytest.mark.parametrize("name", ["prod", "nanprod"])
@pytest.mark.parametrize(
    ("x", "right"),
    [
        (np.arange(60, dtype=f4), 0),
        (np.arange(400.0)[::-1], 0),
        (np.tile([2, 0.5], 5000), 1),
        (np.tile(np.float16([2**15, 2**-15]), 500), 1),
        (np.array([1e-200, 1e-200, -inf, 1]), -inf),
    ],
)
def test_products(name, x, right):
    function = getattr(fold, name)
    assert function(x) == right
    assert function(da.from_array(x, chunks=x.size // 4)).compute() == right


def test_a_product_with_an_initial_value_or_in_two_steps():
    assert fold.prod(f4([2**100, 2**100]), initial=2.0**-120) == 2.0**80
    rows = np.repeat([[2.0**600], [2.0**-600]], 3, 1)
    assert fold.fuse(lambda x: (x * (x.max(1, keepdims=True) > 0)).prod())(rows) == 1


def test_running_products_in_chunks():
    assert_array_equal(fold.cumprod(da.arange(600.0, chunks=200)).compute(), 0)
    x = np.array([2.0**-1000, 1, 2.0**1000, 2.0**1000, 2.0**-1000, 2.0**-1000, 3, 1])
    assert_array_equal(fold.cumprod(da.from_array(x, 2)).compute(), np.cumprod(x))


@pytest.mark.parametrize("backend", ["cpu", "interp"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [6, 300])
def test_running_sums_whose_intervals_overflow(backend, dtype, length):
    big = 1.5 * 2.0 ** (np.finfo(dtype).maxexp - 1)
    x = np.resize(np.array([0, 0, 0, -big, big, big, -big, 0], dtype), length)
    expected = np.cumsum(x)
    with fold.options(backend=backend):
        assert_array_equal(fold.cumsum(x), expected)
        assert_array_equal(fold.cumsum(da.from_array(x, 2 if length == 6 else 100)).compute(), expected)
        assert_array_equal(fold.cumsum(x, out=x), expected)


def test_a_long_running_sum_in_place_on_several_threads():
    x = np.resize(f4([0, 0, 0, -3e38, 3e38, 3e38, -3e38, 0]), 1 << 20)
    expected = np.cumsum(x)
    with fold.options(threads=2):
        assert_array_equal(fold.cumsum(x, out=x), expected)


def test_normalisations():
    assert_allclose(fold.rms_norm(RAMP * f4(1e19)), RAMP / np.sqrt(7.5), rtol=1e-6)
    assert_allclose(fold.layer_norm(RAMP * f4(1e30)), (RAMP - 2.5) / RAMP.std(), rtol=1e-6)
    x = f4([[3e38, -3e38, -3e38, -3e38], [3e38] * 4, [1e30] * 4, [1, 1, 3, 3]])
    expected = [[3**0.5, *[-(3**-0.5)] * 3], [0] * 4, [0] * 4, [-1, -1, 1, 1]]
    assert_allclose(fold.layer_norm(x, eps=1e-30, out=x), expected, rtol=1e-6)


@pytest.mark.parametrize(("name", "x"), [("std", RAMP * f4(1e-25)), ("mean", np.full(1000, 9.96921e36, f4))])
def test_chunks_are_as_good_as_memory(name, x):
    function = getattr(fold, name)
    assert_allclose(function(da.from_array(x, max(2, x.size // 10))).compute(), function(x), rtol=1e-6)


def test_a_statistic_of_chunks_that_feeds_another():
    x = np.outer(RAMP, f4([1e-25, 1e25, 1e-30]))
    formula = fold.fuse(lambda x: (x.std(0).max(), x.std(0).min(), (x - x.mean(0)) / x.std(0)))
    for lazy, expected in zip(formula(da.from_array(x, (2, -1))), formula(x), strict=True):
        assert_allclose(lazy.compute(), expected, rtol=1e-6)


def test_windows_and_groups_of_float64():
    assert_allclose(fold.move_std(np.array([1e160, 2e160]), 2)[1], 5e159)
    assert_allclose(fold.group_mean(np.full(2, 1e308), [0, 0]), [1e308])
    x = np.random.default_rng(0).normal(size=300)
    assert_array_equal(fold.move_std(x * 2.0**900, 100), fold.move_std(x, 100) * 2.0**900)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_recurrence_keeps_infinity_and_zero(dtype):
    b = np.r_[inf, np.ones(1999)].astype(dtype)
    assert_array_equal(fold.linear_recurrence(np.full(2000, 1e-3, dtype), b), inf)
    assert_array_equal(fold.linear_recurrence(dtype(1e-3), da.from_array(b, 700)).compute(), inf)
    assert_array_equal(fold.linear_recurrence(np.full(2000, np.finfo(dtype).max), np.zeros(2000, dtype)), 0)
    assert_array_equal(fold.move_exp_mean(b, alpha=0.999), inf)
    assert_array_equal(fold.move_exp_mean(da.from_array(b, 700), alpha=0.999).compute(), inf)


def test_a_recurrence_keeps_a_huge_state_whose_gains_vanish():
    h = fold.linear_recurrence(2.0**-10, np.zeros(200), initial=2.0**1000)
    assert_allclose(h, np.ldexp(1.0, 1000 - 10 * np.arange(1, 201)), rtol=0, atol=2.0**-960)


@pytest.mark.parametrize("alpha", [0.001, 0.9, 1])
@pytest.mark.parametrize("gap", [400, 1_000_000])
def test_an_exponential_mean_holds_over_a_gap(alpha, gap):
    x = np.r_[1, 7.3, np.full(gap, nan), 2]
    held = (7.3 + (1 - alpha)) / (2 - alpha)
    for means in (fold.move_exp_mean(x, alpha=alpha), fold.move_exp_mean(da.from_array(x, gap // 3), alpha=alpha)):
        assert_allclose(means[1:-1], held, rtol=5e-16)
        weight = (2 - alpha) * (1 - alpha) ** (gap + 1)
        assert_allclose(means[-1], (held * weight + 2) / (weight + 1), rtol=1e-13)


@pytest.mark.parametrize("backend", ["cpu", "interp"])
@pytest.mark.parametrize(
    ("gains", "initial", "last"), [([1e-290, 1e-40, 1], 1e300, 1e-30), ([1e-170, 1e-160, 1e200, 1e130], 1e29, 1e29)]
)
def test_gains_that_vanish_together_but_not_in_a_loop(backend, gains, initial, last):
    with fold.options(backend=backend):
        assert_allclose(fold.linear_recurrence(np.array(gains), 0, initial=initial)[-1], last)


def test_gains_that_come_back_within_a_chunk():
    a, b = np.r_[1, [0.01] * 200, [100.0] * 200, 1], np.r_[1e300, np.zeros(401)]
    assert_allclose(fold.linear_recurrence(da.from_array(a, ((1, 400, 1),)), b)[-1].compute(), 1e300)


def test_an_infinity_outlasts_a_gap_of_several_chunks():
    x = da.from_array(np.r_[inf, np.full(3000, nan), 5, 6], 700)
    assert_array_equal(fold.move_exp_mean(x, alpha=0.9).compute(), inf)


def test_the_float32_deviation_of_64_bit_integers():
    assert_allclose(fold.std(np.array([0, 2**63 - 1] * 100), dtype=f4), 2.0**62, rtol=1e-6)
