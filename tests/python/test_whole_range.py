"""Every statistic of data at every scale that its dtype has, in memory and in pieces, against exact arithmetic.

Each row is small integers times its own power of two, so the inputs are exact from the subnormals up. A statistic of
the integers is computed in fractions, and scaled by its degree.
"""

import math
import os
from fractions import Fraction
from itertools import accumulate

import dask.array as da
import ml_dtypes
import numpy as np
import pytest

import tilefold as fold

LENGTH, LARGEST, WINDOW, GROUPS = 41, 31, 5, 3
LABELS = np.arange(LENGTH) % GROUPS
SEED = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))


def root(x):
    """Accurate to 100 bits."""
    return Fraction(math.isqrt((x.numerator * x.denominator) << 200), x.denominator << 100)


def mean(x):
    return Fraction(sum(x), len(x))


def variance(x):
    return mean([value * value for value in x]) - mean(x) ** 2


def deviation(x):
    return root(variance(x))


def windows(statistic):
    return lambda x: [statistic(x[max(end - WINDOW, 0) : end]) for end in range(1, LENGTH + 1)]


def groups(statistic):
    return lambda x: [statistic(x[label::GROUPS]) for label in range(GROUPS)]


def decaying(x, gain):
    return list(accumulate(x, lambda h, value: gain * h + value))


def moving(function):
    return lambda x, axis: function(x, WINDOW, 1, axis)


def grouped(function):
    return lambda x, axis: function(x, LABELS, num_groups=GROUPS, axis=axis)


# For each statistic: ours, the exact one of a row, and the power of the data's scale that it grows with.
STATISTICS = {
    "sum": (fold.sum, sum, 1),
    "mean": (fold.mean, mean, 1),
    "var": (fold.var, variance, 2),
    "std": (fold.std, deviation, 1),
    "nansum": (fold.nansum, sum, 1),
    "nanmean": (fold.nanmean, mean, 1),
    "nanvar": (fold.nanvar, variance, 2),
    "nanstd": (fold.nanstd, deviation, 1),
    "vector_norm": (fold.vector_norm, lambda x: root(Fraction(sum(value * value for value in x))), 1),
    "group_sum": (grouped(fold.group_sum), groups(sum), 1),
    "group_mean": (grouped(fold.group_mean), groups(mean), 1),
    "group_var": (grouped(fold.group_var), groups(variance), 2),
    "group_std": (grouped(fold.group_std), groups(deviation), 1),
    "move_sum": (moving(fold.move_sum), windows(sum), 1),
    "move_mean": (moving(fold.move_mean), windows(mean), 1),
    "move_var": (moving(fold.move_var), windows(variance), 2),
    "move_std": (moving(fold.move_std), windows(deviation), 1),
    "cumsum": (fold.cumsum, lambda x: decaying(x, 1), 1),
    "linear_recurrence": (
        lambda x, axis: fold.linear_recurrence(-0.5, x, axis),
        lambda x: decaying(x, Fraction(-1, 2)),
        1,
    ),
    "move_exp_mean": (
        lambda x, axis: fold.move_exp_mean(x, alpha=0.25, axis=axis),
        lambda x: [
            Fraction(total) / weight
            for total, weight in zip(decaying(x, Fraction(3, 4)), decaying([1] * LENGTH, Fraction(3, 4)), strict=True)
        ],
        1,
    ),
    "layer_norm": (
        lambda x, axis: fold.layer_norm(x, axis=axis, eps=0.0),
        lambda x: [(value - centre) / size for centre, size in [(mean(x), deviation(x))] for value in x],
        0,
    ),
    "rms_norm": (
        lambda x, axis: fold.rms_norm(x, axis=axis, eps=0.0),
        lambda x: [value / size for size in [root(mean([value * value for value in x]))] for value in x],
        0,
    ),
}
MERGEABLE = [name for name in STATISTICS if not name.startswith(("move", "cum", "linear", "layer", "rms"))]
# Between them, these have every kind of state and step.
FOR_HALVES = ["mean", "std", "vector_norm", "cumsum", "layer_norm"]


def shifts_for(dtype, rng):
    """The ends of the range, where squares leave it, and random places."""
    info = ml_dtypes.finfo(dtype)
    least, most = info.minexp - info.nmant, info.maxexp - LARGEST.bit_length()
    edges = np.add.outer([least + 2, info.minexp, least // 2, info.minexp // 2, 0, most // 2, most - 2], range(-2, 3))
    return np.concatenate([edges.ravel(), rng.integers(least, most, 12)])


def table(dtype):
    rng = np.random.default_rng(SEED)
    shifts = shifts_for(dtype, rng)
    integers = rng.integers(-LARGEST, LARGEST + 1, (len(shifts), LENGTH))
    integers[::3] = np.abs(integers[::3])
    return integers, shifts, np.ldexp(integers.astype(np.float64), shifts[:, None]).astype(dtype)


def assert_rounds(result, exact, size, where):
    """Within a few roundings of `size`, or infinite if the dtype cannot hold the exact value."""
    info = ml_dtypes.finfo(result.dtype)
    slack = 4 * Fraction(float(info.eps)) * size + 2 * Fraction(float(info.smallest_subnormal))
    if np.isinf(result):
        assert exact * int(np.sign(result)) + slack > Fraction(float(info.max)), where
    else:
        assert not np.isnan(result), where
        assert abs(Fraction(float(result)) - exact) <= slack, where


def check(name, dtype, compute):
    function, statistic, degree = STATISTICS[name]
    integers, shifts, x = table(dtype)
    results = np.asarray(compute(function, x)).reshape(len(x), -1)
    assert results.dtype == dtype
    for row, shift, found in zip(integers.tolist(), shifts.tolist(), results, strict=True):
        exact, scale = statistic(row), Fraction(2) ** (shift * degree)
        for result, value in zip(found, exact if isinstance(exact, list) else [exact], strict=True):
            # Terms may cancel, so the error is relative to the larger of the result and the elements.
            assert_rounds(result, value * scale, max(abs(value), LARGEST * min(degree, 1), 1) * scale, f"2**{shift}")


def partner(x):
    return x[:, ::-1]


# Those that come from sums of powers, with their degrees.
HIGHER = {
    "skew": (lambda x: fold.skew(x, 1), 0),
    "kurtosis": (lambda x: fold.kurtosis(x, 1), 0),
    "covariance": (lambda x: fold.covariance(x, partner(x), 1), 2),
    "correlation": (lambda x: fold.correlation(x, partner(x), 1), 0),
    "group_kurtosis": (lambda x: fold.group_kurtosis(x, LABELS, num_groups=GROUPS), 0),
    "move_skew": (lambda x: fold.move_skew(x, WINDOW), 0),
    "move_corr": (lambda x: fold.move_corr(x, partner(x), WINDOW), 0),
    "move_exp_std": (lambda x: fold.move_exp_std(x, alpha=0.25), 1),
    "move_exp_corr": (lambda x: fold.move_exp_corr(x, partner(x), alpha=0.25), 0),
}


def check_scaling(name, compute=lambda function, x: function(x)):
    """Other tests have the values of unscaled data."""
    function, degree = HIGHER[name]
    integers, shifts, x = table(np.float64)
    with fold.options(backend="cpu"):
        unscaled = function(integers.astype(np.float64)).reshape(len(x), -1)
    with np.errstate(over="ignore", under="ignore"):
        expected, slack = (np.ldexp(each, degree * shifts[:, None]) for each in (unscaled, 1e-12 * LARGEST**degree))
    found = np.asarray(compute(function, x)).reshape(len(x), -1)
    for row, right, atol, shift in zip(found, expected, slack[:, 0], shifts, strict=True):
        np.testing.assert_allclose(row, right, 0, min(atol, 1e300) + 1e-323, err_msg=f"2**{shift}")


@pytest.mark.parametrize("name", HIGHER)
def test_higher_moments(name):
    check_scaling(name)
    check_scaling(name, lambda function, x: function(da.from_array(x, (-1, (7, 27, 7)))).compute(scheduler="sync"))


def in_memory(function, x):
    return function(x, 1)


def down_columns(function, x):
    return function(np.ascontiguousarray(x.T), 0).T


def in_chunks(function, x):
    return function(da.from_array(x, (-1, (7, 20, 14))), 1).compute(scheduler="synchronous")


@pytest.mark.parametrize("compute", [in_memory, in_chunks])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", STATISTICS)
def test_every_statistic(name, dtype, compute):
    check(name, dtype, compute)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", FOR_HALVES)
def test_halves_down_columns(name, dtype):
    check(name, dtype, down_columns)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", MERGEABLE)
def test_merged_states(name, dtype):
    def in_pieces(function, x):
        if name.startswith("group"):
            labelled = getattr(fold, name)
            split = fold.mergeable(lambda x, labels: labelled(x, labels, num_groups=GROUPS), -1)
            pieces = zip(np.split(x, [7, 27], 1), np.split(LABELS, [7, 27]), strict=True)
        else:
            split, pieces = fold.mergeable(lambda x: function(x, 1), 1), zip(np.split(x, [7, 27], 1))
        stored = [split.partial(*piece).to_bytes() for piece in pieces]
        return split.finish(split.merge(*map(fold.PartialState.from_bytes, stored)))

    check(name, dtype, in_pieces)


@pytest.mark.parametrize("compute", [in_memory, down_columns, in_chunks])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_whose_parts_leave_the_range(dtype, compute):
    """Even elements are scaled up and odd ones down, or the first half up and the second down."""
    info, rng = np.finfo(dtype), np.random.default_rng(SEED)
    shifts = np.concatenate([[0, info.maxexp - 3], rng.integers(0, info.maxexp - 2, 38)])
    signs = np.where(np.arange(len(shifts))[:, None] % 2, np.resize([1, -1], 40), np.repeat([1, -1], 20))
    integers = rng.choice([-3, -1, 1, 2, 3], (len(shifts), LENGTH))
    x = np.ldexp(integers, np.pad(signs, [(0, 0), (0, 1)]) * shifts[:, None]).astype(dtype)
    for result, row in zip(compute(fold.prod, x), integers.tolist(), strict=True):
        assert_rounds(result, math.prod(row), abs(math.prod(row)), row)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sum", "mean", "nanmean", "var", "std", "vector_norm"])
def test_in_two_steps(name, dtype):
    """A reduction of all axes that another reduction feeds first keeps the rows apart."""
    function, statistic, degree = STATISTICS[name]
    formula = fold.fuse(lambda x: function(x - x.min(1, keepdims=True)))
    rng = np.random.default_rng(SEED)
    integers = rng.integers(0, LARGEST + 1, (6, LENGTH))
    exact = statistic((integers - integers.min(1, keepdims=True)).ravel().tolist())
    for shift in shifts_for(dtype, rng).tolist():
        scale = Fraction(2) ** (shift * degree)
        assert_rounds(formula(np.ldexp(integers, shift).astype(dtype)), exact * scale, exact * scale, f"2**{shift}")
