import warnings
from fractions import Fraction

import numpy as np
import pytest
from cpus import CPU
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

pytestmark = pytest.mark.conformance

SUMMARIES = ["sum", "mean", "var", "std", "min", "max", "count"]


def by_definition(summary, x, window, min_count=None, axis=-1, center=False, **options):
    x = np.moveaxis(np.asarray(x, np.float64), axis, -1)
    lead = (window - 1) // 2 if center else 0
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(window - 1 - lead, lead)], constant_values=nan)
    windows = sliding_window_view(padded, window, -1)
    counts = (~np.isnan(windows)).sum(-1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        values = counts if summary == "count" else getattr(np, f"nan{summary}")(windows, -1, **options)
    return np.moveaxis(np.where(counts < (min_count or window), nan, values), -1, axis)


def with_gaps(rng, shape, dtype=np.float64, share=0.15):
    return np.where(rng.random(shape) < share, nan, rng.standard_normal(shape)).astype(dtype)


@pytest.mark.parametrize("summary", SUMMARIES)
@pytest.mark.parametrize(("shape", "axis"), [((19, 130), 1), ((130, 19), 0), ((3, 130, 2), 1)])
def test_windows_match_their_definition(rng, summary, shape, axis):
    x = with_gaps(rng, shape)
    x.flat[[40, 300]] = inf, -inf
    for window, min_count, center in [(1, None, False), (4, 2, True), (33, 1, False), (57, 40, True), (130, 3, False)]:
        result = getattr(fold, f"move_{summary}")(x, window, min_count, axis, center=center)
        assert_allclose(result, by_definition(summary, x, window, min_count, axis, center), rtol=1e-12, atol=1e-13)


@settings(max_examples=40)
@given(st.data())
def test_any_window_on_any_view(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 5, 17, 70]), min_size=1, max_size=2))
    x = with_gaps(np.random.default_rng(0), [2 * n for n in shape], np.float32)
    x = x[tuple(data.draw(st.sampled_from([slice(n), slice(None, None, 2), slice(n - 1, None, -1)])) for n in shape)]
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    window = data.draw(st.integers(1, x.shape[axis]))
    arguments = x, window, data.draw(st.integers(1, window)), axis
    center = data.draw(st.booleans())
    assert_allclose(fold.move_sum(*arguments, center=center), by_definition("sum", *arguments, center), rtol=1e-7)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("?", "f8"), ("i1", "f8"), ("u2", "f8"), ("i8", "f8"), ("f2", "f2"), ("f4", "f4"), (">f8", "f8")],
)
def test_results_are_floats(rng, dtype, result):
    x = rng.integers(0, 100, (3, 40)).astype(dtype)
    for summary in ("sum", "std", "max"):
        got = getattr(fold, f"move_{summary}")(x, 5)
        assert got.dtype == result
        assert_allclose(got, by_definition(summary, x, 5), rtol=2 * np.finfo(result).eps, atol=1e-15)


@pytest.mark.parametrize("window", [5, 1000, 200_003])
@pytest.mark.parametrize("shape", [(700_001,), (300_001, 9)])
def test_a_long_stretch_goes_on_from_one_call_of_its_kernel_to_the_next(rng, shape, window):
    x = rng.integers(0, 100, shape)
    sums = np.cumsum(x, 0)
    sums[window:] -= sums[:-window].copy()
    with fold.options(threads=1):
        assert_array_equal(fold.move_sum(x, window, min_count=1, axis=0), sums)


def test_a_count_of_halves_is_exact():
    assert fold.move_count(np.ones(2049, np.float16), 2049)[-1].item() == 2049


@pytest.mark.parametrize("window", [2, 20, 100])
@pytest.mark.parametrize("visitor", [inf, -inf, 1e300, -1e17])
def test_what_has_left_a_window_leaves_no_trace(rng, window, visitor):
    x = np.concatenate([rng.standard_normal(150), [visitor], np.zeros(250), np.full(150, 0.1)])
    assert_array_equal(fold.move_sum(x, window)[150 + window : 401], 0)
    assert_array_equal(fold.move_std(x, window)[150 + window : 401], 0)
    assert_array_equal(fold.move_var(x, window)[400 + window :], 0)


def test_variance_far_from_zero_and_beside_an_outlier(rng):
    x = 1e9 + rng.standard_normal(1400)
    x[::301] += 1e7
    got = fold.move_var(x, 600, ddof=1)
    for end in (600, 901, 902, 1203, 1400):
        values = list(map(Fraction, x[end - 600 : end]))
        mean = sum(values) / 600
        assert got[end - 1] == pytest.approx(float(sum((v - mean) ** 2 for v in values) / 599), rel=2e-13)


def test_a_float32_deviation_is_rounded_well_over_the_whole_range(rng):
    scales = 2.0 ** np.arange(-148, 127, 2)[:, None]
    x = (rng.uniform(-1, 1, (scales.size, 40)) * scales).astype(np.float32)
    right = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), 5, axis=1).std(axis=2)
    error = np.abs(fold.move_std(x, 5)[:, 4:] - right) / np.spacing(right.astype(np.float32))
    assert error.max() < 0.55
    assert_array_equal(fold.move_std(np.float32([1, 3, 3, 11, np.inf]), 2), [np.nan, 1, 0, 4, np.nan])


@pytest.mark.not_on("interp", "cuda-sim", reason="too long")
def test_long_windows_keep_their_digits():
    x = np.full(400_000, 0.1)
    assert_allclose(fold.move_mean(x, 200_000)[199_999:], 0.1, rtol=32 * 2.0**-53)
    assert_array_equal(fold.move_mean(x.astype(np.float32), 200_000)[199_999:], np.float32(0.1))


def test_a_window_needs_more_elements_than_ddof():
    assert_array_equal(fold.move_var([1.0, nan, 3, 5], 2, 1, ddof=1), [nan, nan, nan, 2])


def test_masked_elements_are_skipped():
    x = np.ma.array([1, 2, 4, 8], mask=[0, 1, 0, 0])
    assert_array_equal(fold.move_sum(x, 2, 1), [1, 1, 4, 12])
    assert_array_equal(fold.ffill(x), [1, 1, 4, 8])


@pytest.mark.parametrize("window", [1, 3, 16, 50, 90])
@pytest.mark.parametrize("center", [False, True])
def test_a_users_monoid_is_folded_in_order(rng, window, center):
    a, b = rng.integers(-3, 4, (2, 90, 3))
    lead = (window - 1) // 2 if center else 0
    expected = np.zeros_like(b)
    for i in range(90):
        for j in range(max(i + lead - window + 1, 0), min(i + lead + 1, 90)):
            expected[i] = a[j] * expected[i] + b[j]

    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    assert_array_equal(fold.move_reduce(compose, (a, b), (1, 0), window, 0, center=center)[1], expected)


def test_windows_fuse_with_their_neighbours(rng):
    @fold.fuse
    def score(x, window):
        squares = x * x
        return (squares - fold.move_mean(squares, window, 2)) / fold.move_std(squares, window, 2)

    x = with_gaps(rng, (5, 90))
    for window in (7, 40):
        mean, std = (by_definition(summary, x * x, window, 2) for summary in ("mean", "std"))
        assert_allclose(score(x, window), (x * x - mean) / std, atol=1e-10)
    assert len(fold.explain(score, x, 7, platform=CPU).kernels) == 1


def test_windows_between_reshapes_reductions_and_other_windows(rng):
    @fold.fuse
    def formula(x):
        flat = (x - x.mean(0)).reshape(-1)
        return fold.move_max(fold.move_sum(flat, 5, 1), 9, 1).reshape(x.shape).sum(1)

    x = rng.standard_normal((6, 11))
    sums = by_definition("sum", (x - x.mean(0)).reshape(-1), 5, 1)
    assert_allclose(formula(x), by_definition("max", sums, 9, 1).reshape(x.shape).sum(1))


def test_out_may_be_the_input(rng):
    x = rng.standard_normal((4, 100))
    expected = fold.move_mean(x, 40, center=True)
    assert fold.move_mean(x, 40, center=True, out=x) is x
    assert_array_equal(x, expected)


def test_other_axes_may_be_empty():
    assert fold.move_sum(np.ones((0, 5)), 2).shape == (0, 5)


@pytest.mark.not_on("interp", "cuda", "ascend", reason="about the CPU's threads")
@pytest.mark.parametrize(("shape", "axis"), [((700_001,), 0), ((3, 200_001), 1), ((200_001, 3), 0), ((70, 9000), 1)])
def test_bits_do_not_depend_on_threads(rng, shape, axis):
    x = with_gaps(rng, shape)
    for window in (9, 777):
        results = []
        for threads in (1, 2, 7):
            with fold.options(threads=threads):
                results.append(fold.move_var(x, window, 1, axis, center=True).tobytes())
        assert results[0] == results[1] == results[2]


@pytest.mark.not_on("interp", "cuda", "ascend", reason="about the CPU's code")
def test_all_lengths_share_their_code(rng):
    x = rng.standard_normal((20, 500))
    fold.move_min(x, 3)
    before = fold.cache_info()
    for window in (1, 17, 64, 499):
        fold.move_min(x, window)
    assert (fold.cache_info().compilations, fold.cache_info().disk_hits) == (before.compilations, before.disk_hits)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((0,), ValueError, "move_sum: window is 0; expected 1 to 5"),
        ((-3,), ValueError, "window is -3"),
        ((6,), ValueError, "window is 6; expected 1 to 5, the length of axis 0"),
        ((2**63 - 1,), ValueError, "expected 1 to 5"),
        ((2**70,), ValueError, "overflows"),
        ((2.0,), TypeError, "window is 2.0; expected an integer"),
        ((None,), TypeError, "window is None; expected an integer"),
        ((2, 3), ValueError, "3 is given as min_count; expected 1 to the window's length"),
        ((2, 0), ValueError, "0 is given as min_count"),
        ((2, 1, 1), np.exceptions.AxisError, "axis 1"),
        ((2, 1, None), TypeError, "axis"),
        ((2, 1, (0, 0)), ValueError, "expected one axis"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    fold.move_sum(np.ones(5), 2, 1)
    with pytest.raises(error, match=message):
        fold.move_sum(np.ones(5), *arguments)


def test_a_trace_does_not_admit_a_shorter_array():
    fold.move_mean(np.ones(5), 4)
    with pytest.raises(ValueError, match="window is 4; expected 1 to 3"):
        fold.move_mean(np.ones(3), 4)


def filled(x, limit):
    result, last, age = [], nan, 0
    for value in x:
        last, age = (last, age + 1) if np.isnan(value) else (value, 0)
        result.append(last if limit is None or age <= limit else nan)
    return np.array(result, x.dtype)


@pytest.mark.parametrize("limit", [None, 0, 2, 10**12])
@pytest.mark.parametrize("axis", [0, 1])
def test_fills(rng, limit, axis):
    x = with_gaps(rng, (21, 300), np.float32, 0.7)
    x[3], x[4, 5] = nan, inf
    assert_array_equal(fold.ffill(x, limit=limit, axis=axis), np.apply_along_axis(filled, axis, x, limit))
    backward = np.flip(np.apply_along_axis(filled, axis, np.flip(x, axis), limit), axis)
    assert_array_equal(fold.bfill(x, limit=limit, axis=axis), backward)


def test_integers_have_no_gaps():
    x = np.array([2**62 + 1, 3])
    assert_array_equal(fold.ffill(x), x, strict=True)
    with pytest.raises(ValueError, match="-1 is given as limit"):
        fold.bfill(x, limit=-1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("is_array", [False, True])
def test_exponential_means(rng, axis, is_array):
    x = with_gaps(rng, (150, 170), share=0.4)
    alpha = rng.uniform(0, 0.5, x.shape[axis]) if is_array else 0.05
    total = count = weight = 0
    expected = []
    for row, rate in zip(np.moveaxis(x, axis, 0), np.broadcast_to(alpha, x.shape[axis]), strict=True):
        total = total * (1 - rate) + np.nan_to_num(row)
        count = count * (1 - rate) + ~np.isnan(row)
        weight = weight * (1 - rate) + rate * ~np.isnan(row)
        expected.append(np.where(weight >= 0.3, total / np.maximum(count, 1e-300), nan))
    result = fold.move_exp_mean(x, alpha=alpha, min_weight=0.3, axis=axis)
    assert_allclose(result, np.stack(expected, axis), atol=1e-14)


def test_alpha_at_and_past_its_ends():
    assert_array_equal(fold.move_exp_mean([1, inf, 3, nan], alpha=1), [1, inf, 3, 3])
    assert_array_equal(fold.move_exp_mean([1, 3, nan], alpha=0), [1, 2, 2])
    for alpha in (1.5, nan, [0.5, -1.0]):
        with pytest.raises(ValueError, match="alpha"):
            fold.move_exp_mean([1.0, 2], alpha=alpha)


@pytest.mark.parametrize(
    "series",
    [
        lambda x: fold.move_mean(x, 5),
        lambda x: fold.move_std(x, 5),
        lambda x: fold.move_max(x, 5),
        lambda x: fold.move_exp_mean(x, alpha=0.5, min_weight=0.1, axis=0),
        lambda x: fold.ffill(x, limit=2, axis=0),
        lambda x: fold.group_std(x, fold.arange(5000) % 3, num_groups=3),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_result_of_a_reduction_is_stored_at_most_once(series, dtype):
    plan = fold.explain(lambda x: series(x.sum(2)), fold.spec((5000, 5000, 2), dtype)).to_dict()
    stored = sum(cut["bytes"] for kernel in plan["kernels"] for cut in kernel["cuts"])
    assert stored <= 5000 * 5001 * np.dtype(dtype).itemsize + 5000 * 8


@pytest.mark.not_on("interp", "cuda", "ascend", reason="about the CPU's rescues")
def test_weights_that_fade_to_nothing_cause_no_rescue(run_python, tmp_path):
    """The kernel of a rescue is compiled when it is first needed, which here is only for the tiny data."""
    code = """
        x = np.random.default_rng(0).normal(size=100_000)
        ordinary = fold.move_exp_std(x, alpha=0.5)
        compiled = fold.cache_info().compilations
        np.testing.assert_allclose(fold.move_exp_std(x * 2.0**-700, alpha=0.5), ordinary * 2.0**-700, rtol=1e-12)
        assert fold.cache_info().compilations > compiled
    """
    run_python(code, TILEFOLD_CACHE_DIR=tmp_path)
