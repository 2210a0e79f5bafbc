"""Error grows with log n on every axis, and halves round once."""

import csv
import math
import statistics
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import tilefold as fold

pytestmark = pytest.mark.conformance

NIST = Path(__file__).parents[1] / "data/nist"
CERTIFIED = list(csv.DictReader((NIST / "certified.csv").read_text().splitlines()))

# One long reduction in each loop form.
LONG_LAYOUTS = [
    ((2**23 + 5,), 0),
    ((2**20 + 5, 17), 0),
    ((2**21 + 5, 3), 0),
    ((2**20 + 5, 2, 3), (0, 2)),
    ((2**16 + 5, 2, 40), (0, 2)),
]


def nist_values(name):
    lines = (NIST / f"{name}.dat").read_text().splitlines()
    rule = max(i for i, line in enumerate(lines) if line.strip().startswith("---"))
    return np.array([float(line) for line in lines[rule + 1 :] if line.strip()])


def exact_mean_and_std(x):
    values = [Fraction(float(value)) for value in x]
    mean = sum(values) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / (len(values) - 1)
    return mean, Fraction(math.isqrt(int(variance * 4**200)), 2**200)


def ulps(result, exact):
    return float(abs(Fraction(float(result)) - exact) / Fraction(float(np.spacing(result.dtype.type(exact)))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("certified", CERTIFIED, ids=lambda row: row["name"])
def test_nist_within_8_ulp(certified, dtype):
    x = nist_values(certified["name"]).astype(dtype)
    mean, std = exact_mean_and_std(x)
    assert len(x) == int(certified["n"])
    assert float(mean) == pytest.approx(float(certified["mean"]), rel=1e-7)
    for columns in (1, 3, 40):
        table = np.repeat(x[:, None], columns, 1)
        assert ulps(fold.mean(table, 0)[0], mean) <= 8
        assert ulps(fold.std(table, 0, correction=1)[0], std) <= 8


@pytest.mark.parametrize(("shape", "axis"), LONG_LAYOUTS)
def test_sums_are_pairwise(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    result = np.ravel(fold.sum(x, axis))
    assert ulps(result[0], Fraction(float(np.float32(0.1))) * x.size / result.size) <= 4


@pytest.mark.parametrize(("shape", "axis"), LONG_LAYOUTS)
@pytest.mark.parametrize("kind", ["far from zero", "first is an outlier"])
def test_variance_keeps_its_digits(rng, shape, axis, kind):
    x = rng.standard_normal(shape, np.float32)
    if kind == "far from zero":
        x += 1e4
    else:
        x[0] = 1e4
    np.testing.assert_allclose(fold.var(x, axis), x.var(axis, np.float64), rtol=1e-6)


@pytest.mark.parametrize("value", [0.1, 1e20, -3e-10])
def test_a_constant_has_no_variance(value):
    x = np.full((1001, 37), value, np.float32)
    for axis in (0, 1, None):
        assert not np.any(fold.var(x, axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nor_has_any_other_constant_at_any_length(rng, dtype):
    for length in [*range(17, 300, 7), 1000, 5003]:
        x = np.repeat(rng.uniform(-1000, 1000, (200, 1)).astype(dtype), length, 1)
        assert not fold.var(x, 1).any()
        assert not fold.var(x.T.copy(), 0).any()
        assert not np.nan_to_num(fold.var(x, 1, where=rng.random(x.shape) < 0.7)).any()


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("name", ["sum", "mean", "std", "vector_norm"])
def test_halves_accumulate_in_float32_and_round_once(rng, name, dtype):
    x = rng.random((3000, 70)).astype(dtype)
    for axis in (0, 1):
        wide = getattr(fold, name)(x.astype(np.float32), axis)
        assert_array_equal(getattr(fold, name)(x, axis), wide.astype(dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(("shape", "axis"), [((3, 5000), 1), ((3, 100), 1), ((700, 20), 0)])
def test_the_variance_of_narrow_integers_keeps_its_digits_at_the_ends_of_their_range(rng, dtype, shape, axis):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    for values in ([most], [most, most - 1], [least, most]):
        x, kept = rng.choice(np.array(values, dtype), shape), rng.random(shape) < 0.7
        for where in (None, kept):
            rows = zip(*(np.moveaxis(a, axis, 1) for a in (x, kept | (where is None))), strict=True)
            right = [float(statistics.pvariance(row[mask].tolist())) for row, mask in rows]
            np.testing.assert_allclose(fold.var(x, axis, where=where), right, rtol=2e-15)


def test_a_float16_mean_survives_a_sum_past_float16():
    assert fold.mean(np.full(1000, 60_000, np.float16)) == 60_000
