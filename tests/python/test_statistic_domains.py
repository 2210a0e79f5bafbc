"""Order statistics and higher moments over axes, windows, exponential windows and groups."""

from fractions import Fraction

import bottleneck as bn
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from cpus import cpu
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from ordered import PATTERNS, forms_of, values_of
from scipy import stats

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore")


def with_gaps(rng, shape, dtype=np.float64):
    return np.where(rng.random(shape) < 0.15, nan, rng.standard_normal(shape)).astype(dtype)


def windows_of(x, window, axis, center=False):
    """With the window as the last axis, and NaN beyond the ends."""
    lead = (window - 1) // 2 if center else 0
    padding = [(window - 1 - lead, lead) if i == axis else (0, 0) for i in range(x.ndim)]
    return sliding_window_view(np.pad(x, padding, constant_values=nan), window, axis)


def central(x, y, x_power, y_power, axis=-1):
    x, y = (np.where(np.isnan(x + y), nan, each) for each in (x, y))
    x, y = (each - np.nanmean(each, axis, keepdims=True) for each in (x, y))
    return np.nansum((x + 0 * y) * x ** (x_power - 1) * y**y_power, axis), (~np.isnan(x)).sum(axis)


def by_definition(name, x, y):
    """Along the last axis, skipping NaN."""
    squares, count = central(x, x, 2, 0)
    if name in ("skew", "kurtosis"):
        power = 3 if name == "skew" else 4
        return central(x, x, power, 0)[0] / count / (squares / count) ** (power / 2) - 3 * (power == 4)
    products, count = central(x, y, 1, 1)
    if name == "cov":
        return np.where(count > 1, products / (count - 1), nan)
    return products / np.sqrt(central(x, y, 2, 0)[0] * central(y, x, 2, 0)[0])


MOMENTS = {"skew": "skew", "kurtosis": "kurtosis", "cov": "covariance", "corr": "correlation"}


def variables(name, x, y):
    return (x, y) if name in ("cov", "corr") else (x,)


@pytest.mark.conformance
@pytest.mark.parametrize("name", MOMENTS)
@pytest.mark.parametrize(("shape", "axis"), [((5, 700), 1), ((300, 19), 0)])
def test_moments_along_axes_and_in_windows(name, shape, axis, rng):
    x, y = with_gaps(rng, (2, *shape))
    found = getattr(fold, f"nan{MOMENTS[name]}")(*variables(name, x, y), axis)
    assert_allclose(found, by_definition(name, np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1)), rtol=1e-10)
    assert np.isnan(getattr(fold, MOMENTS[name])(*variables(name, x, y), axis)).all()
    for window, center in ((9, True), (150, False)):
        found = getattr(fold, f"move_{name}")(*variables(name, x, y), window, 4, axis, center=center)
        xs, ys = (windows_of(each, window, axis, center) for each in (x, y))
        counts = (~np.isnan(sum(variables(name, xs, ys)))).sum(-1)
        assert_allclose(found, np.where(counts < 4, nan, by_definition(name, xs, ys)), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", MOMENTS)
def test_moments_in_groups_and_chunks(name, rng):
    x, y = with_gaps(rng, (2, 3, 500))
    labels = rng.integers(-1, 4, 500)
    expected = np.stack([by_definition(name, np.where(labels == group, x, nan), y) for group in range(5)], 1)
    for arrays in ((x, y), [da.from_array(each, chunks=(2, 90)) for each in (x, y)]):
        own = variables(name, *arrays)
        assert_allclose(getattr(fold, f"group_{name}")(*own, labels, num_groups=5), expected, rtol=1e-10)
        assert_allclose(getattr(fold, f"nan{MOMENTS[name]}")(*own, 1), by_definition(name, x, y), rtol=1e-10)


def test_the_options_are_scipys_and_numpys(rng):
    x, y = rng.gamma(2, size=(2, 40, 7))
    for rows in (2, 3, 4, 40):
        assert_allclose(fold.skew(x[:rows], 0, bias=False), stats.skew(x[:rows], bias=False), atol=1e-12)
        assert_allclose(fold.kurtosis(x[:rows], 0, fisher=False, bias=False), stats.kurtosis(x[:rows], 0, False, False))
    assert_allclose(fold.covariance(x, y[:, :1], 0, ddof=0), np.cov(x.T, y[:, 0], ddof=0)[-1, :-1])
    is_kept = x > 1
    expected = np.corrcoef(x[is_kept], y[is_kept])[0, 1]
    assert_allclose(
        [fold.correlation(x, y, where=is_kept), fold.correlation(x, np.ma.array(y, mask=~is_kept))], expected
    )
    assert fold.skew(x.astype(np.float32)).dtype == np.float32
    assert fold.covariance(x.astype(np.float32), y).dtype == np.float64


def in_every_domain(name, x, y):
    """The statistic of all the elements."""
    own = variables(name, x, y)
    found = [
        getattr(fold, MOMENTS[name])(*own),
        getattr(fold, f"move_{name}")(*own, len(x))[-1],
        getattr(fold, f"group_{name}")(*own, np.zeros(len(x), int))[0],
    ]
    return [*found, getattr(fold, f"move_exp_{name}")(*own, alpha=0.0)[-1]] if len(own) == 2 else found


@pytest.mark.parametrize("name", MOMENTS)
def test_moments_far_from_zero_and_at_the_ends_of_the_range(name, rng):
    x = rng.gamma(2, 1000, 3000).round()
    y = x + rng.integers(0, 3000, 3000)
    expected = by_definition(name, x, y)
    assert_allclose(in_every_domain(name, x + 2.0**52, y - 2.0**50), expected, rtol=1e-12)
    assert_allclose(in_every_domain(name, x.astype(int) + 2**62, y.astype(int) - 2**61), expected, rtol=1e-12)
    for scale in (2.0**-600, 2.0**-300, 2.0**300, 2.0**600):
        assert_allclose(in_every_domain(name, x * scale, y / scale), expected, rtol=1e-12)
    equal = np.full(3000, 0.1)
    assert_array_equal(in_every_domain(name, equal, y), 0 if name == "cov" else nan)


def test_a_correlation_never_passes_one(rng):
    x = rng.standard_normal((200, 5))
    assert_array_equal(fold.correlation(x, -x, 1), -1)
    assert (fold.correlation(x, 3 * x + 1, 1) <= 1).all()


def test_moving_correlation_forgets_a_spike():
    result = fold.move_corr([3, 4e12, 1, 2, 4, 9, 5], [1, -6e11, 2, 1, 7, 7, 7], 3)
    assert result[4] == pytest.approx(26 / np.sqrt(868), rel=1e-14)
    assert np.isnan(result[6])


@pytest.mark.parametrize("name", MOMENTS)
@pytest.mark.parametrize("spike", [1e15, 1e200, inf])
def test_windows_forget_what_has_left_them(name, spike, rng):
    x, y = rng.standard_normal((2, 900))
    function = getattr(fold, f"move_{name}")
    clean = function(*variables(name, x, y), 100)
    x[250] = spike
    spiked = function(*variables(name, x, y), 100)
    assert_allclose(np.delete(spiked, range(250, 350)), np.delete(clean, range(250, 350)), rtol=1e-13)


@pytest.mark.parametrize(
    ("shape", "axis", "window", "form"),
    [
        ((9000,), 0, 1, "sorted windows across runs"),
        ((9001,), 0, 20, "sorted windows across runs"),
        ((11, 70), 1, 7, "sorted windows across runs"),
        ((3, 40), 1, 40, "sorted windows across runs"),
        ((700, 21), 0, 12, "sorted windows across runs"),
        ((2, 300, 3), 1, 5, "sorted windows across runs"),
        ((7000,), 0, 401, "windows of ranks"),
        ((2600, 2), 0, 800, "windows of ranks"),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_moving_order_statistics(shape, axis, window, form, dtype, rng):
    x = with_gaps(rng, shape, dtype).round(1)
    assert forms_of(lambda x: fold.move_median(x, window, axis=axis), x) == [form]
    with fold.options(platform=cpu(4), threads=4):
        for name in ("median", "rank", "argmin", "argmax"):
            found = getattr(fold, f"move_{name}")(x, window, (window + 1) // 2, axis)
            assert_allclose(
                found, getattr(bn, f"move_{name}")(x, window, (window + 1) // 2, axis), atol=1e-6, strict=True
            )
        found = fold.move_quantile(x, window, [0, 0.3, 1], 1, axis, center=True)
    expected = fold.nanquantile(windows_of(x, window, axis, center=True), [0, 0.3, 1], -1)
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_long_windows_over_patterns(pattern):
    x = PATTERNS[pattern](np.arange(30_000)).astype(np.float64)
    assert_array_equal(fold.move_median(x, 5000, 1), bn.move_median(x, 5000, 1))
    assert_allclose(fold.move_rank(x, 900, 1), bn.move_rank(x, 900, 1), atol=1e-12)


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "u8"])
@pytest.mark.parametrize("window", [5, 900])
def test_windows_of_masked_integers(dtype, window, rng):
    x = np.ma.array(values_of(rng, dtype, (1500,)), mask=rng.random(1500) < 0.2)
    distinct, ranks = np.unique(x.data, return_inverse=True)
    ranks = np.where(x.mask, nan, ranks)
    for name in ("move_rank", "move_argmax", "move_argmin"):
        assert_allclose(getattr(fold, name)(x, window, 1), getattr(bn, name)(ranks, window, 1), atol=1e-12)
    places = fold.move_quantile(ranks, window, 0.9, 1, method="higher")
    expected = np.where(np.isnan(places), nan, distinct[np.nan_to_num(places).astype(int)])
    assert_array_equal(fold.move_quantile(x, window, 0.9, 1, method="higher"), expected)


def test_centred_windows_rank_their_own_element():
    assert_array_equal(fold.move_rank([5, 1, 3, 9, 0.0, -0.0], 3, 1, center=True), [1, -1, 0, 1, -0.5, 0])
    assert_array_equal(fold.move_argmax([5, 1, 3, 9], 3, 1, center=True), [1, 2, 0, 1])
    assert_array_equal(fold.move_argmin([np.inf, np.nan], 2, 1), [0, 1])


@pytest.mark.conformance
@pytest.mark.parametrize("adjust", [True, False])
@pytest.mark.parametrize("alpha", [0.01, 0.3])
def test_exponential_windows_are_pandas(alpha, adjust, rng):
    x, y = with_gaps(rng, (2, 400, 3))
    x[:4, 0] = x[100:160, 1] = nan
    theirs = pd.DataFrame(x).ewm(alpha=alpha, adjust=adjust)
    for layout, axis in ((np.asarray, 0), (lambda each: each.T.copy(), 1)):
        options = {"alpha": alpha, "adjust": adjust, "axis": axis}
        for name, more in (("mean", {}), ("var", {}), ("std", {"bias": True})):
            found = getattr(fold, f"move_exp_{name}")(layout(x), **options, **more)
            assert_allclose(found, layout(getattr(theirs, name)(**more).to_numpy()), rtol=1e-6)
        for name in ("cov", "corr"):
            found = getattr(fold, f"move_exp_{name}")(layout(x), layout(y), **options)
            assert_allclose(found, layout(getattr(theirs, name)(pd.DataFrame(y)).to_numpy()), rtol=1e-6)
    if adjust:
        assert_allclose(fold.move_exp_sum(x, alpha=alpha, axis=0), theirs.sum(), atol=1e-13)


def test_an_exponential_variance_after_a_long_gap_and_far_from_zero():
    x = np.array([1e15 + 1, 1e15 + 3, *[nan] * 80, 1e15 + 7])
    weights = [Fraction(1, 2**82), Fraction(1, 2**81), 1]
    pairs = [(weights[i] * weights[j], gap**2) for i, j, gap in ((0, 1, 2), (0, 2, 6), (1, 2, 4))]
    expected = sum(weight * square for weight, square in pairs) / (2 * sum(weight for weight, _ in pairs))
    assert_allclose(fold.move_exp_var(x, alpha=0.5)[[1, 50, -1]], [2, 2, float(expected)], rtol=1e-14)


GROUPED = {
    "median": np.median,
    "prod": np.prod,
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
    "any": np.any,
    "all": np.all,
}


@pytest.mark.parametrize(
    ("shape", "axis"), [((200,), 0), ((90, 21), 0), ((3, 90), 1), ((9, 2, 8), (0, 2)), ((90_000,), 0)]
)
def test_groups(shape, axis, rng):
    x = with_gaps(rng, shape).round(1) if len(shape) > 1 or shape[0] < 999 else 1 + with_gaps(rng, shape) / 99
    axes = np.atleast_1d(axis)
    labels = rng.integers(-1, 4, [shape[i] for i in axes])
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, labels.size)

    def expected(function, if_empty):
        def result(row, group):
            places = np.flatnonzero((labels.ravel() == group) & ~np.isnan(row))
            return function(row[places], places) if places.size else if_empty

        found = np.reshape([[result(row, group) for group in range(5)] for row in rows], (*np.delete(shape, axes), 5))
        return np.moveaxis(found, -1, axes[0])

    options = {"num_groups": 5, "axis": axis}
    for name, function in GROUPED.items():
        wanted = expected(
            lambda own, _, function=function: function(own), {"prod": 1, "any": False, "all": True}.get(name, nan)
        )
        assert_allclose(getattr(fold, f"group_{name}")(x, labels, **options), wanted, rtol=1e-11, strict=True)
    assert_array_equal(fold.group_argmin(x, labels, **options), expected(lambda own, at: at[own.argmin()], -1))
    assert_array_equal(fold.group_argmax(x, labels, **options), expected(lambda own, at: at[own.argmax()], -1))
    for level, found in zip(
        (0.1, 0.8), fold.group_quantile(x, labels, [0.1, 0.8], method="hazen", **options), strict=True
    ):
        assert_array_equal(found, expected(lambda own, _, level=level: np.quantile(own, level, method="hazen"), nan))


def test_groups_of_integers_and_bad_labels():
    x, labels = np.array([2**63 - 1, 5, -(2**63), 7, 2**63 - 1]), np.array([0, 1, 1, -1, 0])
    assert fold.group_quantile(x, labels, 0.4, method="lower").tolist() == [2**63 - 1, -(2**63)]
    assert fold.group_argmin(x, labels).tolist() == [0, 2]
    assert fold.group_last(x, labels).tolist() == [2**63 - 1, -(2**63)]
    assert_array_equal(fold.group_median(np.empty(0), np.empty(0, int), num_groups=2), [nan, nan])
    with pytest.raises(ValueError, match="an integer has no NaN"):
        fold.group_first(x, labels, num_groups=3)
    with pytest.raises(ValueError, match="there is a label of 1 or more, and num_groups is 1"):
        fold.group_median(x.astype(np.float32), labels * 2**32, num_groups=1)


@pytest.mark.parametrize("function", [fold.group_median, fold.group_cumsum])
@pytest.mark.parametrize("x", [np.ones(4), np.ma.ones(4, int)])
def test_a_later_call_checks_its_labels_too(function, x):
    function(x, np.zeros(4, int))
    for count in (1, 3, 5):
        with pytest.raises(ValueError, match=r"label|broadcast"):
            function(x, np.zeros(count, int))


def test_running_sums_in_groups(rng):
    x, labels = with_gaps(rng, (300, 2)), rng.integers(-1, 6, 300) * 10**12
    expected = pd.DataFrame(x).groupby(np.where(labels < 0, nan, labels)).cumsum()
    assert_allclose(fold.group_cumsum(x, labels, axis=0), expected, atol=1e-13)
    assert fold.group_cumsum(np.int8([100, 1, 100, 5]), [0, 1, 0, None]).tolist() == [100, 1, 200, 0]
    assert fold.group_cumsum([True, True], [0, 0]).tolist() == [1, 2]
    assert fold.group_cumsum(np.empty(0), np.empty(0, int)).shape == (0,)


@pytest.mark.conformance
def test_running_extremes_that_skip_nan(rng):
    x = with_gaps(rng, (300, 5), np.float32)
    x[:3, 0] = nan
    assert_array_equal(fold.nancummax(x, 0), np.fmax.accumulate(x), strict=True)
    assert_array_equal(fold.nancummin(x.T.copy(), 1), np.fmin.accumulate(x).T, strict=True)
    assert fold.nancummax(np.int32([1, 3, 2])).tolist() == [1, 3, 3]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, labels: fold.move_median(x, 9, 2, 0, center=True),
        lambda x, labels: fold.move_quantile(x, 9, [0.2, 0.7], 2, 0),
        lambda x, labels: fold.move_rank(x, 9, 2, 0),
        lambda x, labels: fold.move_argmax(x, 9, 2, 0),
        lambda x, labels: fold.move_kurtosis(x, 9, 4, 0),
        lambda x, labels: fold.move_exp_var(x, alpha=0.1, axis=0, adjust=False),
        lambda x, labels: fold.move_exp_sum(x, alpha=0.1, axis=0, min_weight=0.5),
        lambda x, labels: fold.group_quantile(x, labels, [0.2, 0.7], num_groups=4, axis=0),
        lambda x, labels: fold.group_argmax(x, labels, num_groups=4, axis=0),
        lambda x, labels: fold.group_last(x, labels, num_groups=4, axis=0),
        lambda x, labels: fold.group_cumsum(x, labels, axis=0),
        lambda x, labels: fold.nancummin(x, 0),
    ],
)
def test_fused_lazy_and_interpreted_calls_agree(function, rng):
    x, labels = with_gaps(rng, (120, 6)), rng.integers(0, 4, 120)
    expected = function(x * 2, labels) + 1
    fused = fold.fuse(lambda x, labels: function(x * 2, labels) + 1, strict=True)
    assert_array_equal(fused(x, labels), expected)
    assert_allclose(fused(da.from_array(x, chunks=(25, 4)), labels).compute(), expected, rtol=1e-11)
    with fold.options(backend="interp"):
        assert_array_equal(fused(x, labels), expected)
