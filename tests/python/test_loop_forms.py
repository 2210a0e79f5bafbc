"""On both sides of each length at which the loop form changes, `cpu` has the bits of `interp`, and NumPy's values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

LENGTHS = [16, 17, 23, 24, 31, 32, 47, 48, 63, 64, 65, 95, 96, 128, 129, 255, 256, 257]
SMALL_CACHES = fold.Platform(
    cores=2, local_bytes=32 << 10, block_bytes=64, cache_line_bytes=64, vector_bytes=64, is_cpu=True
)
VIEWS = {"dense": lambda x: x, "reversed": lambda x: x[..., ::-1], "stepped": lambda x: x.repeat(2, -1)[..., ::2]}
FORMULAS = {
    "sum": lambda x: x.sum(-1),
    "max": lambda x: x.max(-1),
    "argmin": lambda x: x.argmin(-1),
    "mean and var": lambda x: x.mean(-1) + x.var(-1),
    "var of several runs": lambda x: x.var((0, 2)),
    "cumsum": lambda x: x.cumsum(-1),
    "cummax": lambda x: np.maximum.accumulate(x, -1),
    "spread operands": lambda x: np.exp(x[0] - x[1, :, :1]) * x[1, 0],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", FORMULAS)
def test_rows_of_every_length(rng, name, view, dtype):
    function = fold.fuse(FORMULAS[name])
    for length in LENGTHS:
        # Rounding makes ties for argmin.
        x = VIEWS[view](rng.random((2, 19, length)).round(2).astype(dtype))
        x[0, 3, length // 2] = np.nan
        with fold.options(backend="interp"):
            defined = function(x)
        assert_array_equal(function(x), defined, strict=True)
        assert_allclose(defined, FORMULAS[name](x.astype(np.float64)), rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["sum", "var", "argmax", "logsumexp"])
@pytest.mark.parametrize("columns", [3, 11])
def test_a_few_reversed_columns_are_read_forwards(rng, name, columns):
    x = rng.standard_normal((3000, columns), np.float32)
    assert_array_equal(getattr(fold, name)(x[:, ::-1], 0), getattr(fold, name)(x, 0)[::-1])


@pytest.mark.parametrize("name", ["sum", "max", "argmin"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_007,), 0),
        ((3, 100_003), 1),
        ((301, 1100), 1),
        ((1501, 200), 1),
        ((100_003, 3), 0),
        ((9001, 37), 0),
        ((151, 70, 32), 1),
        ((901, 12, 32), 1),
        ((901, 12, 37), 1),
    ],
)
def test_an_array_that_outgrows_the_caches_is_read_in_several_streams(rng, name, shape, axis):
    x = rng.standard_normal(shape, np.float32)
    with fold.options(platform=SMALL_CACHES):
        streamed = getattr(fold, name)(x, axis)
    assert_array_equal(streamed, getattr(fold, name)(x, axis), strict=True)


@pytest.mark.parametrize("scale", [1, 1e30])
def test_several_folds_of_two_operands_are_read_in_several_streams(rng, scale):
    function = fold.fuse(lambda x, y: ((x + y).sum(1), np.linalg.norm(x, axis=1), y.max(1)))
    x, y = rng.standard_normal((2, 301, 1100), np.float32) * np.float32(scale)
    with fold.options(platform=SMALL_CACHES):
        streamed = function(x, y)
    assert np.isfinite(streamed).all()
    assert_array_equal(streamed, function(x, y), strict=True)


def test_large_results_of_one_call_start_far_apart_in_their_pages():
    x = np.ones(1 << 19, np.float32)
    results = fold.fuse(lambda x: (x + 1, x + 2, x + 3))(x)
    offsets = sorted(result.ctypes.data % 4096 for result in results)
    assert np.diff([*offsets, offsets[0] + 4096]).min() >= 1024
    assert [result[-1] for result in results] == [2, 3, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_extreme_gives_a_nan_without_a_sign(dtype):
    x = np.where(np.arange(300) == 7, np.nan, 1).astype(dtype)
    assert not np.signbit([fold.max(x), fold.min(x)]).any()
