"""The mean of equal values is that value, so constant data has deviations of exactly 0."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefold as fold

FLOATS = [np.float32, np.float64]


def constant_rows(rng, dtype, length):
    values = (rng.normal(size=40) * 10.0 ** rng.integers(-30, 30, 40)).astype(dtype)
    return values, np.repeat(values[:, None], length, 1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 19, 100, 10_001])
def test_means_along_any_axis(rng, dtype, length):
    values, x = constant_rows(rng, dtype, length)
    assert_array_equal(fold.mean(x, 1), values)
    assert_array_equal(fold.mean(x.T.copy(), 0), values)
    assert_array_equal(fold.layer_norm(x), 0)
    x[:, 1] = np.nan
    assert_array_equal(fold.nanmean(x, 1), values)


@pytest.mark.parametrize("dtype", FLOATS)
def test_means_in_pieces_and_in_two_steps(rng, dtype):
    values, x = constant_rows(rng, dtype, 19)
    assert_array_equal(fold.mean(da.from_array(x, (-1, 7)), 1).compute(), values)
    split = fold.mergeable(lambda x: x.mean(1), 1)
    assert_array_equal(split.finish(split.merge(*map(split.partial, np.split(x, [0, 7], 1)))), values)
    in_two_steps = fold.fuse(lambda x: np.maximum(x, x.min(1, keepdims=True)).mean())
    assert [in_two_steps(np.full((7, 19), value)) for value in values] == values.tolist()


@pytest.mark.parametrize("dtype", FLOATS)
def test_long_means_in_pieces_and_in_two_steps(rng, dtype):
    in_two_steps = fold.fuse(lambda x: np.maximum(x, x.min(1, keepdims=True)).mean())
    x = rng.random((700, 600)).astype(dtype)
    assert in_two_steps(x) == pytest.approx(x.mean(dtype=np.float64))
    x[...] = 0.1
    assert in_two_steps(x) == dtype(0.1)
    assert in_two_steps(da.from_array(x, (400, 450))).compute() == dtype(0.1)
    split = fold.mergeable(lambda x: x.mean(0), 0)
    assert_array_equal(split.finish(split.merge(*map(split.partial, np.split(x, 100)))), dtype(0.1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_means_of_windows_and_groups(rng, dtype):
    values, x = constant_rows(rng, dtype, 300)
    x[:, 5::7] = np.nan
    for means in (
        fold.move_mean(x, 3, 1),
        fold.move_mean(x, 77, 1),
        fold.group_mean(x, np.arange(300) % 11),
        fold.move_exp_mean(x, alpha=0.01),
    ):
        assert_array_equal(means, np.broadcast_to(values[:, None], means.shape))


@pytest.mark.parametrize("x", [np.full(3, 0.1), np.full(100_003, 0.1, np.float16), np.full(77, 3**38)])
def test_a_constant_has_no_deviations(x):
    assert_array_equal(fold.fuse(lambda x: x - x.mean())(x), 0)


def test_a_long_run_of_one_large_int32():
    assert fold.mean(np.broadcast_to(np.int32(2**31 - 1), 50_000_017)) == 2**31 - 1


def test_values_that_nearly_agree_keep_their_mean():
    x = np.float32(2**23) + np.float32([0, 0, 4, 4])
    assert fold.mean(x) == 2**23 + 2


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1])
def test_equal_ends_do_not_make_a_constant(rng, dtype, axis):
    """Long means first look at their two ends. Some rows here are constant, and the others differ in one element."""
    values, x = constant_rows(rng, dtype, 300)
    x[::2, 7] *= 1 + 3000 * np.finfo(dtype).eps
    x = x if axis else x.T.copy()
    centred = fold.fuse(lambda x: (x.mean(axis), (x * 2).mean(axis), x.var(axis), x - x.mean(axis, keepdims=True)))
    with fold.options(backend="interp"):
        expected = centred(x)
    for result, right in zip(centred(x), expected, strict=True):
        assert_array_equal(result, right)
    assert_array_equal(expected[0][1::2], values[1::2])
    assert (abs(expected[0][::2]) > abs(values[::2])).all()
