import math
import warnings

import numpy as np
import pytest
from cpus import CPU
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

pytestmark = pytest.mark.conformance

SUMMARIES = ["sum", "mean", "var", "std", "min", "max", "count"]


def by_definition(summary, x, labels, groups, axis, **options):
    axes = np.atleast_1d(axis) % x.ndim
    front = np.moveaxis(x, axes, range(len(axes)))
    results = []
    for group in range(groups):
        members = np.concatenate([front[labels == group], np.full((1, *front.shape[len(axes) :]), nan)])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            counts = (~np.isnan(members)).sum(0)
            results.append(counts if summary == "count" else getattr(np, f"nan{summary}")(members, 0, **options))
    return np.stack(results, axes.min())


@pytest.mark.parametrize("summary", SUMMARIES)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300,), 0),
        ((19, 70), 1),
        ((70, 37), 0),
        ((5, 30, 3), -2),
        ((6, 4, 9), (0, 2)),
        ((6, 4, 9), (2, 1)),
        ((1, 3), 0),
    ],
)
def test_groups_match_their_definition(rng, summary, shape, axis):
    x = np.where(rng.random(shape) < 0.2, nan, rng.standard_normal(shape))
    x.flat[1] = inf
    labels = rng.integers(-1, 5, [shape[i] for i in np.atleast_1d(axis)])
    result = getattr(fold, f"group_{summary}")(x, labels, num_groups=6, axis=axis)
    assert_allclose(result, by_definition(summary, x, labels, 6, axis), rtol=1e-13, atol=1e-14, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">u2", "i4", "u4", "i8", "u8"])
def test_labels_of_any_integer_dtype(dtype):
    assert_array_equal(fold.group_count(np.ones(600), (np.arange(600) % 2 * 2).astype(dtype)), [300, 0, 300])


def test_integers_stay_exact():
    x, labels = np.array([2**62 + 1, 1, -5, 7]), [0, 0, 1, 1]
    assert_array_equal(fold.group_sum(x, labels), np.array([2**62 + 2, 2]), strict=True)
    assert_array_equal(fold.group_max(x, labels), np.array([2**62 + 1, 7]), strict=True)
    assert_array_equal(fold.group_sum(np.full(300, 100, np.int8), np.zeros(300, int)), [30_000])
    assert_array_equal(fold.group_min([True, False, True], [0, 0, 1]), np.array([False, True]), strict=True)
    with pytest.raises(ValueError, match="a group has no element"):
        fold.group_min(x, labels, num_groups=3)


@pytest.mark.not_on("interp", reason="too long")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_groups_keep_their_digits(rng, dtype):
    x = (1000 + rng.random(2_000_000)).astype(dtype)
    labels = rng.integers(0, 2, x.size)
    members = [x[labels == group].astype(np.float64) for group in range(2)]
    eps = np.finfo(dtype).eps
    assert_allclose(fold.group_sum(x, labels), list(map(math.fsum, members)), rtol=eps)
    assert_allclose(fold.group_var(x, labels, ddof=1), [m.var(ddof=1) for m in members], rtol=max(eps, 1e-13))
    assert_array_equal(fold.group_std(np.full_like(x, 0.1), labels), 0)


@pytest.mark.not_on("interp", reason="too long")
@pytest.mark.parametrize("kind", ["outlier first", "trend", "last digit", "huge", "tiny"])
@pytest.mark.parametrize("columns", [1, 9])
def test_a_float32_deviation_keeps_its_digits(rng, kind, columns):
    noise = rng.standard_normal((100_003, columns))
    x = {
        "outlier first": np.concatenate([np.full((3, columns), -9999e3), noise[3:]]),
        "trend": noise.cumsum(0) + np.arange(len(noise))[:, None],
        "last digit": 2**23 + (noise > 2),
        "huge": noise * 1e37,
        "tiny": noise * 1e-37,
    }[kind].astype(np.float32)
    labels = np.arange(len(x)) % 3
    right = [x[group::3].astype(np.float64).std(0) for group in range(3)]
    assert_allclose(fold.group_std(x, labels, axis=0), right, rtol=np.finfo(np.float32).eps)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_infinity_anywhere_in_a_group_makes_its_spread_nan(dtype):
    x = np.array([1, inf, inf, 1, 1, -inf, inf, 1, 3], dtype)
    labels = np.array([0, 0, 1, 1, 2, 2, 3, 4, 4])
    assert_array_equal(fold.group_var(x, labels), [nan, nan, nan, nan, 1])
    assert_array_equal(fold.group_std(x, labels), [nan, nan, nan, nan, 1])


@pytest.mark.not_on("interp", reason="too long")
def test_a_lone_outlier_in_one_part_costs_no_digits_in_the_next():
    x = np.repeat(np.float32([1000, 0, 4]), 2**20)
    labels = np.zeros(x.size, np.int8)
    labels[1 : 2**20] = -1
    labels[2**20 + 5000 : 2**21] = labels[2**21 + 5001 :] = -1
    right = x[labels == 0].astype(np.float64).var()
    assert_allclose(fold.group_var(x, labels), [right], rtol=np.finfo(np.float32).eps / 2)


@pytest.mark.not_on("interp", reason="too long")
def test_a_million_groups(rng):
    labels = rng.integers(0, 10**6, 3 * 10**6)
    x = rng.integers(0, 100, labels.size)
    assert_array_equal(fold.group_sum(x, labels, num_groups=10**6), np.bincount(labels, x, 10**6))
    plan = fold.explain(lambda x, labels: fold.group_sum(x, labels, num_groups=10**6), x, labels, platform=CPU)
    assert plan.kernels[0].workspace_bytes <= 2.01 * 8 * 10**6


@pytest.mark.not_on("interp", "cuda", "ascend", reason="about the CPU's threads")
@pytest.mark.parametrize(
    ("shape", "axis"), [((700_001,), 0), ((3, 200_001), 1), ((200_001, 3), 0), ((90, 9000), 0), ((5000, 117), 0)]
)
@pytest.mark.parametrize("groups", [2, 5000])
def test_bits_do_not_depend_on_threads(rng, shape, axis, groups):
    x, labels = rng.standard_normal(shape), rng.integers(0, min(groups, shape[axis]), shape[axis])
    results = []
    for threads in (1, 2, 7):
        with fold.options(threads=threads):
            results.append(fold.group_var(x, labels, axis=axis).tobytes())
    assert results[0] == results[1] == results[2]


def test_nothing_to_group():
    assert_array_equal(fold.group_sum(np.ones((2, 0)), np.zeros(0, int), num_groups=3), np.zeros((2, 3)))
    assert_array_equal(fold.group_mean(np.ones(0), np.zeros(0, int), num_groups=1), [nan])
    assert fold.group_sum(np.ones((2, 3)), [-1, -1, -4]).shape == (2, 0)
    assert fold.group_sum(np.ones((0, 3)), [0, 1, 0]).shape == (0, 2)


def test_masked_elements_belong_to_no_group():
    assert_array_equal(fold.group_mean(np.ma.array([1, 2, 4], mask=[0, 1, 0]), [0, 0, 0]), [2.5])


def test_statistics_of_one_grouping_share_a_pass(rng):
    @fold.fuse
    def climate(x, days):
        options = {"num_groups": 4, "axis": 0}
        mean = fold.group_mean(x - 273, days >> 3, **options)
        return mean, fold.group_max(x, days >> 3, **options) - mean * fold.arange(4)[:, None]

    x, days = rng.standard_normal((32, 21)), np.arange(32)
    mean = x.reshape(4, 8, 21).mean(1) - 273
    assert_allclose(climate(x, days), [mean, x.reshape(4, 8, 21).max(1) - mean * np.arange(4)[:, None]])
    assert len(fold.explain(climate, x, days, platform=CPU).kernels) == 1


def test_groups_between_reshapes_and_reductions(rng):
    labels = rng.integers(0, 6, 24)

    @fold.fuse
    def formula(x):
        sums = fold.group_sum((x - x.mean(0)).reshape(-1), labels)
        return sums.reshape(2, 3).max(1), sums[::-1] + fold.group_count(x[0], labels[:6], num_groups=6)

    x = rng.standard_normal((4, 6))
    sums = np.bincount(labels, (x - x.mean(0)).reshape(-1))
    assert_allclose(formula(x)[0], sums.reshape(2, 3).max(1))
    assert_allclose(formula(x)[1], sums[::-1] + np.bincount(labels[:6], minlength=6))


@pytest.mark.parametrize(
    ("labels", "options", "error", "message"),
    [
        ([0, 7, 1], {"num_groups": 2}, ValueError, "group_sum: there is a label 7, and num_groups is 2"),
        ([0, 0, 0], {"num_groups": 0}, ValueError, "there is a label 0"),
        (np.uint64([0, 1, 2**64 - 1]), {"num_groups": 2}, ValueError, "there is a label"),
        ([0, 1], {}, ValueError, r"there are 2 labels for axis 1 of shape \(2, 3\); expected 3"),
        ([0], {}, ValueError, "1 label for axis 1"),
        ([[0, 1, 1]], {}, ValueError, "labels has 2 dimensions; expected 1"),
        ([0.0, 1, 1], {}, TypeError, "labels has dtype float64; expected integers"),
        ([0, 1, 1], {"num_groups": -1}, ValueError, "num_groups is -1"),
        ([0, 1, 1], {"num_groups": 2.0}, TypeError, "num_groups is 2.0"),
        ([0, 1, 2**62], {}, ValueError, "overflow"),
        ([0, 1, 2**50], {}, MemoryError, "group_sum"),
    ],
)
def test_bad_labels_are_named(labels, options, error, message):
    fold.group_sum(np.ones((2, 3)), [0, 1, 1])
    with pytest.raises(error, match=message):
        fold.group_sum(np.ones((2, 3)), labels, **options)


def test_a_bad_label_leaves_out_as_it_was():
    out = np.full((40, 2), 7.0)
    with pytest.raises(ValueError, match="there is a label 2"):
        fold.group_sum(np.ones((40, 3)), [0, 1, 2], num_groups=2, out=out)
    assert_array_equal(out, 7)


def test_only_labels_without_values_need_num_groups():
    grouped = fold.fuse(lambda x, labels: fold.group_sum(x, labels + 1), strict=True)
    assert_array_equal(grouped(np.ones(2), np.arange(2)), [0, 1, 1])
    with pytest.raises(TypeError, match="num_groups is needed"):
        fold.explain(grouped, np.ones(2), fold.spec(2, "i8"))


def test_a_bad_label_is_raised_at_its_line_in_a_fused_function():
    def careful(x, labels):
        try:
            return fold.group_sum(x, labels, num_groups=2)
        except ValueError:
            return -x

    assert_array_equal(fold.fuse(careful)(np.ones(3), np.arange(3)), [-1, -1, -1])


@pytest.mark.not_on("ascend", "cuda", reason="chooses its own back ends")
@pytest.mark.parametrize(("backend", "name"), [("ascend-sim", "groups"), ("ascend-sim", "moving windows")])
def test_devices_refuse_what_they_lack_by_name(backend, name):
    x = np.ones(4, np.float32)
    with fold.options(backend=backend), pytest.raises(TypeError, match=f"does not support {name}"):
        fold.group_max(x, np.int32([0, 1, 1, 0])) if name == "groups" else fold.move_max(x, 2)
