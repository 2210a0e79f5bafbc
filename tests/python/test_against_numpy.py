"""Every reduction, dtype, axis and layout against NumPy in float64."""

import itertools

import numpy as np
import pytest
from cpus import CPU
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from reference import DTYPES, FLOATS, REDUCTIONS, assert_matches, expected, result_dtype, sample

import tilefold as fold

pytestmark = pytest.mark.conformance


@pytest.mark.parametrize("backend", [None, "interp"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_reduction_and_dtype(rng, name, dtype, backend):
    x = sample(rng, name, (21, 70), dtype)
    if name.startswith("nan") and dtype in FLOATS:
        x[rng.random(x.shape) < 0.2] = np.nan
    for axis in (0, 1):
        with fold.options(backend=backend):
            result = getattr(fold, name)(x, axis)
        assert result.dtype == result_dtype(name, dtype)
        assert_matches(result, expected(name, x, axis), roundings=12 if "prod" in name else 4)


@pytest.mark.parametrize("name", ["sum", "argmax", "var"])
def test_every_transpose_and_set_of_axes(rng, name):
    x = sample(rng, name, (3, 20, 5, 19), np.float32)
    for order in itertools.permutations(range(4)):
        for count in range(5):
            for axes in itertools.combinations(range(4), count):
                view = x.transpose(order)
                assert_matches(getattr(fold, name)(view, axes), expected(name, view, axes))


@pytest.mark.parametrize("name", ["sum", "nanmax", "argmin", "std"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_007,), 0),
        ((150, 3001), 1),
        ((20_001, 24), 1),
        ((1201, 333), 0),
        ((100_003, 3), 1),
        ((100_003, 3), 0),
        ((30_011, 11), 0),
        ((9, 10, 11, 12, 37), (1, 3)),
        ((12, 9, 61, 61), (0, 2, 3)),
    ],
)
def test_arrays_large_enough_for_threads(rng, name, shape, axis):
    x = sample(rng, name, shape, np.float32)
    with fold.options(threads=3):
        assert_matches(getattr(fold, name)(x, axis), expected(name, x, axis))


@settings(max_examples=250)
@given(st.data())
def test_random_views(data):
    name = data.draw(st.sampled_from(REDUCTIONS))
    dtype = data.draw(st.sampled_from([np.float32, np.float64, np.int16, np.bool_]))
    shape = data.draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=19))
    x = sample(np.random.default_rng(0), name, shape, dtype)
    x = x[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2, -3, 5]))) for _ in shape)]
    x = x.transpose(data.draw(st.permutations(range(x.ndim))))
    axis = data.draw(st.none() | arrays.valid_tuple_axes(x.ndim, min_size=1))
    keepdims = data.draw(st.booleans())
    result = getattr(fold, name)(x, axis, keepdims=keepdims)
    assert_matches(result, expected(name, x, axis, keepdims), roundings=max(4, x.size if "prod" in name else 0))


@pytest.mark.not_on("ascend", reason="a pattern has at most nine axes")
def test_more_alternating_axes_than_a_device_takes(rng):
    x = rng.integers(0, 100, (2,) * 14)
    axes = tuple(range(0, 14, 2))
    assert len(fold.explain(fold.sum, x, axes, platform=CPU).kernels[0].pattern) > 9
    assert_matches(fold.sum(x, axes), expected("sum", x, axes))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "min", "nansum", "nanmax", "nanmean", "argmax"])
@pytest.mark.parametrize("values", [[np.inf, 1], [np.inf, -np.inf], [-np.inf, -np.inf], [np.nan, 1], [2, np.nan]])
def test_special_values(name, values):
    x = np.array(values * 40)
    assert_matches(getattr(fold, name)(x), expected(name, x))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_first_extreme_is_told_from_its_nearest_neighbours(name, dtype):
    limits = np.finfo(dtype)
    least = limits.smallest_subnormal
    sizes = [0, least, 2 * least, limits.tiny - least, limits.tiny, 1, 1 + limits.eps, limits.max, np.inf, np.nan]
    values = np.array([*sizes, *np.negative(sizes)], dtype)
    pairs = np.array(list(itertools.product(values, repeat=2)))
    x = np.repeat(pairs, [300, 333], axis=1)
    for view, axis in ((x, 1), (x[:, 295:305], 1), (x.T.copy(), 0)):
        assert_matches(getattr(fold, name)(view, axis), getattr(np, name)(view, axis))


def test_a_sum_of_negative_zeros_has_numpys_sign():
    x = np.full(5, -0.0)
    assert np.signbit(fold.sum(x)) == np.signbit(np.sum(x))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_at_the_ends_of_their_range(dtype):
    for value in (np.iinfo(dtype).min, np.iinfo(dtype).max):
        x = np.full((700, 300), value, dtype)
        for name, axis in itertools.product(("sum", "mean", "min", "argmax"), (0, None)):
            assert_matches(getattr(fold, name)(x, axis), expected(name, x, axis))
