"""64-bit integers keep the digits that float64 has no room for."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

NOW = 1_700_000_000_000_000_000  # Nanoseconds since 1970.
ORIGINS = [np.int64(NOW), np.int64(-(2**63)), np.uint64(2**64 - 10), np.int64(-4), np.int64(2**32 - 4)]
SPREADS = {
    "var": fold.var,
    "std down columns": lambda x: fold.std(x, 0),
    "masked": lambda x: fold.std(x, 1, where=np.arange(300) % 3 > 0),
    "in chunks": lambda x: fold.std(da.from_array(x, 70), 1).compute(),
    "short windows": lambda x: fold.move_var(x, 3),
    "long windows": lambda x: fold.move_std(x, 100),
    "groups": lambda x: fold.group_std(x, np.arange(300) % 7),
    "layer_norm": fold.layer_norm,
    "softmax": fold.softmax,
    "log_softmax": lambda x: fold.log_softmax(x, where=np.arange(300) > 0),
}


@pytest.mark.parametrize("name", SPREADS)
def test_what_a_shift_does_not_change(rng, name):
    small = rng.integers(0, 10, (5, 300))
    expected = SPREADS[name](small.astype(np.float64))
    for origin in ORIGINS:
        assert_allclose(SPREADS[name](origin + small.astype(origin.dtype)), expected, rtol=1e-12, atol=1e-14)


def test_a_spread_over_the_whole_range():
    assert_allclose(fold.std(np.array([-(2**63), 2**63 - 1])), 2.0**63)
    assert_allclose(fold.std(np.uint64([0, 2**64 - 1])), 2.0**63)
    assert_allclose(fold.layer_norm(np.array([-(2**63), 2**63 - 1])), [-1, 1])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_fills_keep_the_integers_and_mask_what_is_left(dtype):
    x = np.ma.array(np.array([0, NOW + 1, 0, 0, NOW + 3, 0], dtype), mask=[1, 0, 1, 1, 0, 1])
    assert fold.ffill(x).dtype == dtype
    assert fold.ffill(x).tolist() == [None, NOW + 1, NOW + 1, NOW + 1, NOW + 3, NOW + 3]
    assert fold.bfill(x, limit=1).tolist() == [NOW + 1, NOW + 1, None, NOW + 3, NOW + 3, None]
    assert fold.ffill(da.from_array(x, 2, asarray=False)).compute().tolist() == fold.ffill(x).tolist()


def test_fills_agree_with_pandas(rng):
    x = pd.Series(NOW + rng.integers(0, 99, 3000), dtype="Int64").mask(rng.random(3000) < 0.8)
    for name, limit in [("ffill", None), ("ffill", 3), ("bfill", 5)]:
        expected = getattr(x, name)(limit=limit)
        assert getattr(fold, name)(x, limit=limit).tolist() == [None if v is pd.NA else v for v in expected]


def test_a_fill_that_must_give_a_plain_array():
    x = np.ma.array([NOW + 1, 0], mask=[0, 1])
    assert_array_equal(fold.fuse(lambda x: fold.ffill(x) - NOW)(x), [1, 1])
    assert_array_equal(fold.ffill(x, out=np.zeros(2, np.int64)), NOW + 1)
    assert_array_equal(fold.bfill(x, out=np.zeros(2)), [float(NOW + 1), np.nan])
    assert fold.fuse(lambda x: fold.bfill(x) - NOW)(x).tolist() == [1, None]
    with pytest.raises(ValueError, match="an integer has no NaN"):
        fold.bfill(x, out=np.zeros(2, np.int64))
