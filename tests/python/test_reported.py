"""Inputs on which established libraries have given wrong answers, each with the right one."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold


def test_outer_axis_keeps_counting_past_2_to_24():
    assert_array_equal(fold.mean(np.ones((20_000_000, 2), np.float32), axis=0), [1, 1])


def test_nan_skipping_mean_keeps_counting():
    assert fold.nanmean(np.ones(2**25, np.float32)) == 1


def test_long_constant_sum():
    assert_allclose(fold.sum(np.full(10**7, 0.1, np.float32)), 1e6, rtol=1e-6)


def test_three_billion_broadcast_elements():
    assert_allclose(fold.mean(np.broadcast_to(np.float32(0.5), (30_000, 100_000))), 0.5, rtol=1e-6)


def test_index_past_2_to_31():
    x = np.zeros(2**31 + 8, np.uint8)
    x[-1] = 1
    assert fold.argmax(x) == 2**31 + 7


def test_half_precision_accumulates_wide(rng):
    x = rng.standard_normal((64, 256)).astype(np.float16)
    assert_allclose(fold.sum(x, axis=1), x.astype(float).sum(1), rtol=1e-3, atol=1e-5)


def test_narrow_integers_widen():
    assert fold.nansum(np.arange(5_000_000, dtype=np.int32)) == 12_499_997_500_000


@pytest.mark.parametrize("function", [fold.max, fold.min])
@pytest.mark.parametrize("length", [3, 16, 17, 67, 130])
def test_extremes_see_nan_in_every_position(function, length):
    x = np.where(np.eye(length, dtype=bool), nan, 1).astype(np.float32)
    assert np.isnan(function(x, axis=0)).all()
    assert np.isnan(function(x, axis=1)).all()


def test_argmax_edges():
    assert_array_equal(fold.argmax(np.full((4, 12), -inf, np.float32), axis=-1), [0] * 4)
    assert fold.argmax([0, 1, nan]) == 2
    assert fold.nanargmax([nan, -inf]) == 1  # NumPy says 0.
    with pytest.raises(ValueError, match="no elements"):
        fold.argmax([])


def test_byte_swapped_input():
    assert fold.nansum(np.ones(10, ">f4")) == 10


def test_transposed_with_a_unit_axis():
    assert fold.nanmax(np.zeros((1, 500, 2)).transpose(1, 2, 0)) == 0
