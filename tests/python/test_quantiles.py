"""Medians and quantiles along axes, in all their forms, and over Dask chunks."""

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from cpus import CPU
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from ordered import DTYPES, PATTERNS, forms_of, same_bits, values_of

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

METHODS = [
    *("linear", "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen"),
    *("weibull", "median_unbiased", "normal_unbiased", "lower", "higher", "midpoint", "nearest"),
]
NETWORK, ROWS, BRACKETS = "along rows", "whole rows of keys", "brackets from a sample"
LAYOUTS = [
    ((9, 1100), 0, NETWORK),
    ((1030, 12), 1, NETWORK),
    ((3, 1100, 2), (0, 2), NETWORK),
    ((7, 20), 1, ROWS),
    ((37, 300), 1, ROWS),
    ((300, 37), 0, ROWS),
    ((5, 70, 3), 1, ROWS),
    ((11, 6, 13), (0, 2), ROWS),
    ((70_001,), None, BRACKETS),
    ((3, 40_000), 1, BRACKETS),
    ((33_001, 19), 0, BRACKETS),
    ((301, 2, 150), (0, 2), BRACKETS),
]
# One of each form.
FORMS = [(shape, axis) for shape, axis, _ in (LAYOUTS[0], LAYOUTS[5], LAYOUTS[9])]


@pytest.mark.parametrize(("shape", "axis", "form"), LAYOUTS)
def test_every_form_is_numpys_to_the_bit(shape, axis, form, rng):
    x = rng.standard_normal(shape, np.float32)
    assert form in forms_of(lambda x: np.median(x, axis), x)
    levels = [0, 0.013, 0.5, 0.51, 0.9, 1]
    for share in (0, 0.3):
        x[rng.random(shape) < share] = nan
        before = x.copy()
        for name in ("median", "nanmedian"):
            assert_array_equal(getattr(fold, name)(x, axis), getattr(np, name)(x, axis), strict=True)
        assert_array_equal(fold.quantile(x, 0.3, axis), np.quantile(x, 0.3, axis), strict=True)
        expected = np.nanquantile(x, levels, axis, keepdims=True)
        assert_allclose(fold.nanquantile(x, levels, axis, keepdims=True), expected, rtol=1e-6 if share else 0)
        same_bits(x, before)


@pytest.mark.conformance
@pytest.mark.parametrize("length", [1, 2, 3, 8, 25, 64])
def test_networks_of_any_length(length, rng):
    x = rng.integers(-9, 9, (length, 1024)).astype(np.float32)
    assert_array_equal(fold.median(x, 0), np.median(x, 0))
    x[rng.random(x.shape) < np.linspace(0, 1, 1024)] = nan
    assert_array_equal(fold.nanmedian(x, 0), np.nanmedian(x, 0))


@pytest.mark.parametrize(("backend", "target"), [("cuda-sim", "cuda"), ("ascend-sim", "ascend950")])
def test_devices_run_the_networks(backend, target, rng, tmp_path):
    frames = rng.standard_normal((6, 300), np.float32)
    frames[2, ::3] = nan
    with fold.options(backend=backend):
        assert_array_equal(fold.nanmedian(frames, 0), np.nanmedian(frames, 0))
    fold.emit(lambda x: np.median(x, 0) * 2, frames, target=target, directory=tmp_path)
    if target == "ascend950":
        # The project checks its kernel against its own reference.
        fold.simulate(tmp_path)
        with fold.options(backend=backend), pytest.raises(TypeError, match="not support order statistics other than"):
            fold.median(frames, 1)


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method, rng):
    # Each row has another number of elements, and the levels meet whole ranks and halves.
    x = np.where(np.tri(42, 41, -1, dtype=bool), rng.standard_normal((42, 41)), nan)
    for levels in (np.linspace(0, 1, 41), np.linspace(0, 1, 11, dtype=np.float32)):
        expected = np.nanquantile(x, levels, 1, method=method)
        assert_array_equal(fold.nanquantile(x, levels, 1, method=method), expected, strict=True)
    whole = rng.integers(-999, 999, (10, 1030))
    expected = np.percentile(whole, 35, 0, method=method)
    assert_array_equal(fold.percentile(whole, 35, 0, method=method), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("shape", "axis"), FORMS)
def test_every_dtype_over_its_whole_range(dtype, shape, axis, rng):
    x = values_of(rng, dtype, shape)
    is_kept = rng.random(shape) < 0.7
    np.moveaxis(is_kept, axis, 0)[0] = True
    levels = np.array([0, 0.5, 1])
    assert_array_equal(
        fold.quantile(x, levels, axis, method="lower"), np.quantile(x, levels, axis, method="lower"), strict=True
    )
    rows = zip(np.moveaxis(x, axis, -1), np.moveaxis(is_kept, axis, -1), strict=True)
    expected = np.transpose([np.quantile(row[kept], levels, method="higher") for row, kept in rows])
    assert_array_equal(
        fold.quantile(np.ma.array(x, mask=~is_kept), levels, axis, method="higher"), expected, strict=True
    )


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("length", [5000, 300_000])
def test_patterns(pattern, length):
    x = PATTERNS[pattern](np.arange(length)).astype(np.float64)
    assert fold.median(x) == np.median(x)
    assert_array_equal(fold.percentile(x, np.arange(101)), np.percentile(x, np.arange(101)))


def test_elements_too_rare_for_the_sample():
    rare = np.full(1 << 20, nan)
    rare[::50_000] = np.arange(21)
    assert_array_equal(fold.nanquantile(rare, [0.1, 0.5, 1]), [2, 10, 20])


def test_quantiles_beside_an_infinity():
    assert_array_equal(fold.quantile([2, inf, 7], [0.25, 0.5, 0.75, 1]), [4.5, 7, inf, inf])
    assert_array_equal(fold.quantile([-inf, -inf, 1, inf], [0, 0.1, 0.5, 0.9]), [-inf, -inf, -inf, inf])
    assert np.isnan(fold.median([-inf, inf]))


def test_distances_that_overflow():
    assert fold.quantile([-1.5e308, 1.5e308], 0.75) == 0.75e308
    assert fold.median(np.float32([3e38, 3e38])) == np.float32(3e38)
    assert fold.quantile(np.int8([-100, 100]), 0.75) == 50
    assert fold.quantile([-(2**63), 2**63 - 1], 0.75) == 2.0**62
    assert fold.quantile(np.uint64([2**64 - 1, 2**64 - 2, 0]), 0.5, method="nearest") == 2**64 - 2


@pytest.mark.parametrize(("shape", "axis"), FORMS)
def test_signed_zeros_agree_in_all_forms(shape, axis):
    x = np.zeros(shape)
    np.moveaxis(x, axis, 0)[1::3] = -0.0
    lowest, highest = fold.quantile(x, [0.0, 1.0], axis, method="lower")
    assert np.signbit(lowest).all()
    assert not np.signbit(highest).any()
    same_bits(fold.median(-np.zeros(shape), axis), np.median(-np.zeros(shape), axis))


@pytest.mark.parametrize(("shape", "axis"), FORMS)
def test_only_a_nan_that_counts_spoils_a_median(shape, axis, rng):
    x = rng.standard_normal(shape)
    rows = np.moveaxis(x, axis, -1)
    rows[0, 1] = rows[1, 2] = nan
    where = np.moveaxis(np.arange(rows.shape[1])[None] != 1, -1, axis)
    assert_array_equal(fold.median(x, axis, where=where), np.median(np.delete(rows, 1, 1), 1))


def test_shapes_and_dtypes(rng):
    x = rng.standard_normal((4, 5, 6), np.float32)
    for levels in (0.5, np.float64(0.5), np.float32([0.2]), [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]], [], 1, [0, 1]):
        for axis in (None, (), 1, (2, 0)):
            assert_array_equal(fold.quantile(x, levels, axis), np.quantile(x, levels, axis), strict=True)
    assert_array_equal(fold.quantile([3, 1], 1), np.quantile([3, 1], 1), strict=True)
    assert_array_equal(fold.median([True, False, True, False]), np.float64(0.5), strict=True)
    assert fold.median(x.astype(ml_dtypes.bfloat16)).dtype == ml_dtypes.bfloat16
    assert fold.median(np.float32(3)) == 3
    assert_array_equal(fold.median(np.empty((0, 3)), 0), [nan] * 3)
    assert fold.median(np.empty((0, 3)), 1).shape == (0,)


@pytest.mark.parametrize(("shape", "axis"), FORMS)
def test_views_and_outs(shape, axis, rng):
    x = rng.standard_normal((2 * shape[0], shape[1])).astype(">f8")[::-2, ::-1]
    expected = np.quantile(x, [0.2, 0.7], axis)
    out = np.empty(expected.shape[::-1]).T
    assert fold.quantile(x, np.array([0.7, 0, 0.2], ">f8")[::-2], axis, out=out) is out
    assert_array_equal(out, expected)
    x = x.astype("f8")
    fold.quantile(x, [0.2, 0.7], axis, out=(first := np.moveaxis(x, axis, 0)[:2]))
    assert_array_equal(first, expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fold.quantile(x, 1.5), ValueError, "quantile: 1.5 is given as q; expected 0 to 1"),
        (lambda x: fold.percentile(x, [50, nan]), ValueError, "q has an element that is not between 0 and 100"),
        (lambda x: fold.quantile(x, 0.5, method="mean"), ValueError, "there is no method 'mean'"),
        (lambda x: fold.median(x, 2), ValueError, "axis 2"),
        (lambda x: fold.quantile(x, 0.5, 1, method="lower", where=x > 3), ValueError, "an integer has no NaN"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(6).reshape(2, 3))


def clipped_mean(frames):
    centre = np.nanmedian(frames, axis=0)
    spread = 1.4826 * np.nanmedian(np.abs(frames - centre), axis=0)
    return np.mean(frames, axis=0, where=np.abs(frames - centre) <= 3 * spread)


@pytest.mark.parametrize("count", [25, 200])
def test_sigma_clipping_is_one_kernel(count, rng):
    frames = rng.standard_cauchy((count, 100, 90))
    frames[3, ::2] = nan
    assert_allclose(fold.fuse(clipped_mean, strict=True)(frames), clipped_mean(frames), rtol=1e-9)
    with fold.options(platform=CPU):
        (kernel,) = fold.explain(clipped_mean, frames).to_dict()["kernels"]
    assert kernel["bytes_read"] == frames.nbytes


def test_a_long_axis_is_never_stored(rng):
    def spread(x):
        low, high = np.percentile(np.log(np.abs(x - np.median(x))), (25, 75))
        return high - low

    x = rng.standard_normal(1_000_000)
    assert fold.fuse(spread, strict=True)(x) == pytest.approx(spread(x), rel=1e-14)
    with fold.options(platform=CPU):
        kernels = fold.explain(spread, x).to_dict()["kernels"]
    assert sum(kernel["bytes_written"] for kernel in kernels) < 100
    assert sum(kernel["bytes_read"] for kernel in kernels) < 2.01 * x.nbytes


@pytest.mark.parametrize(("shape", "axis"), [((300, 700), 0), ((700, 300), 1), ((5, 50_000), 1), ((6, 70, 8), 1)])
def test_quantiles_between_other_stages(shape, axis, rng):
    def winsorised(x):
        y = np.exp(x - x.max(axis, keepdims=True))
        low, high = np.quantile(y, (0.1, 0.9), axis, keepdims=True)
        return np.clip(y, low, high).sum(axis), np.sort(y * high, axis)

    x = rng.standard_normal(shape)
    for ours, numpys in zip(fold.fuse(winsorised, strict=True)(x), winsorised(x), strict=True):
        assert_allclose(ours, numpys, rtol=1e-13)


def test_weights_are_a_break(rng):
    def weighted(x, w):
        return np.quantile(x + 1, 0.5, weights=w, method="inverted_cdf")

    x, w = rng.random((2, 50))
    assert fold.fuse(weighted)(x, w) == weighted(x, w)


def test_an_exact_median_across_chunks():
    x = np.random.default_rng(0).standard_normal(1_000_001)
    assert fold.median(da.from_array(x, chunks=70_000)).compute() == np.median(x)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_across_chunks(pattern):
    x = PATTERNS[pattern](np.arange(20_000))
    levels = np.linspace(0, 1, 7)
    assert_array_equal(fold.quantile(da.from_array(x, chunks=290), levels).compute(), np.quantile(x, levels))


@pytest.mark.parametrize(
    ("chunks", "axis"), [((7, 5, 9), 0), ((1, -1, 4), 0), ((-1, 5, 4), 0), ((50, 5, 4), (0, 2)), ((50, 5, 4), None)]
)
def test_kept_axes_and_gaps_across_chunks(chunks, axis, rng):
    x = rng.standard_normal((120, 11, 9), np.float32).round(1)
    x[:, 3:][rng.random((120, 8, 9)) < np.linspace(0, 1, 8)[:, None]] = nan
    whole = values_of(rng, np.int64, x.shape)
    lazy = da.from_array(x, chunks=chunks)
    found = dask.compute(
        fold.median(lazy, axis),
        fold.nanquantile(lazy, [0.1, 1], axis, keepdims=True),
        fold.quantile(
            da.from_array(whole, chunks=chunks), 0.9, axis, method="lower", where=np.arange(120)[:, None, None] % 3 > 0
        ),
    )
    assert_array_equal(found[0], fold.median(x, axis), strict=True)
    assert_array_equal(found[1], fold.nanquantile(x, [0.1, 1], axis, keepdims=True), strict=True)
    assert_array_equal(found[2], np.quantile(whole[np.arange(120) % 3 > 0], 0.9, axis, method="lower"), strict=True)
