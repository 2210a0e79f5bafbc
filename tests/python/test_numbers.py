"""Python numbers beside arrays, and `round`: no digit is lost, and nothing overflows on the way."""

import functools
import operator
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import FLOATS, INTEGERS, bfloat16, finfo

import tilefold as fold

COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]
NOW = 1_700_000_000_000_000_000  # Nanoseconds since 1970.


def ends(dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)


def compare_all(a, b):
    return [compare(*pair) for compare in COMPARISONS for pair in ((a, b), (b, a))]


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_integers_compare_with_any_python_integer(dtype):
    x, fused = ends(dtype), fold.fuse(compare_all)
    for n in (-(10**400), -(2**63) - 1, -(2**63), -1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, 10**400):
        expected = compare_all(x.astype(object), n)
        assert_array_equal(fused(x, n), expected)
        assert_array_equal(fold.fuse(functools.partial(lambda n, x: compare_all(x, n), n))(x), expected)


def test_an_integer_past_64_bits_never_makes_floats_of_integers():
    x = ends("uint64")
    for function in (operator.add, operator.mod, np.maximum, lambda x, n: np.where(x > 0, x, n), np.full_like):
        with pytest.raises(ValueError, match="too large"):
            fold.fuse(function)(x, 2**64)
    assert_array_equal(fold.fuse(operator.truediv)(x, 2**64), x / 2.0**64)
    assert fold.fuse(lambda x, n: x * n)(np.float32([1]), 2**70) == 2**70


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_a_bound_beyond_the_dtype_clips_nothing(dtype):
    x, clip = ends(dtype), fold.fuse(np.clip)
    for least, most in [(-(2**63), 2**64 - 1), (-(2**63) - 1, 2**64), (1, 10**400)]:
        assert_array_equal(clip(x, least, most), np.array([max(int(n), least) for n in x], dtype), strict=True)
    with pytest.raises(ValueError, match="too large"):
        clip(x, 2**64, None)


@pytest.mark.conformance
@pytest.mark.parametrize("half", [np.float16, bfloat16])
class TestBesideHalves:
    @staticmethod
    def uses(x, n):
        return x - n, x == n, np.where(x >= n, np.sqrt(x - n), 0), np.maximum(x, n) - x, np.clip(x, n, n) - n

    def test_a_number_is_rounded_as_in_numpy(self, half):
        fused = fold.fuse(self.uses)
        for n in (0.1, 0.3, 1e-7, 2049):
            assert [float(result[0]) for result in fused(np.array([n], half), n)] == [0, 1, 0, 0, 0]
        constant = fold.fuse(lambda x: (*self.uses(x, 0.1), np.where(x < 0, x, 0.1) - x))
        assert [float(result[0]) for result in constant(np.array([0.1], half))] == [0, 1, 0, 0, 0, 0]

    def test_a_number_neither_overflows_nor_vanishes(self, half):
        limits = finfo(half)
        large, small = float(limits.max) * 1.003, float(limits.smallest_subnormal) / 4
        x = np.array([0, limits.max, np.inf], half)
        quotient, is_equal = fold.fuse(lambda x, n: (x / n, x == n))(x, large)
        assert_allclose(quotient.astype(float), [0, 1 / 1.003, np.inf], rtol=limits.eps)
        assert not is_equal.any()
        quotient, is_below = fold.fuse(lambda x, n: (x / n, x < n))(x[:1], small)
        assert (quotient[0], is_below[0]) == (0, True)

    def test_a_large_size(self, half):
        assert fold.fuse(lambda x: x.sum() / x.size)(np.ones(2**17, half)) == 1


class TestRound:
    @pytest.mark.parametrize("dtype", INTEGERS)
    def test_integers(self, dtype, rng):
        limits, places = np.iinfo(dtype), [2, -1, -2, -9, -18, -19, -20, -400]
        ties = [n for n in (5, 15, -25, 50, -150, NOW + 50, -NOW - 150, NOW + 51, 5 * 10**18) if n <= limits.max]
        x = np.r_[ends(dtype), np.array([n for n in ties if n >= limits.min], dtype)]
        x = np.r_[x, rng.integers(limits.min, limits.max, 50, dtype)]
        for decimals, result in zip(places, fold.fuse(lambda x: [x.round(n) for n in places])(x), strict=True):
            expected = [min(max(round(int(n), decimals), limits.min), limits.max) for n in x]
            assert_array_equal(result, np.array(expected, dtype), strict=True)

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_floats_over_their_whole_range(self, dtype, rng):
        limits = finfo(dtype)
        places = [1, 5, 20, 38, 40, 46, 308, 315, 325, 10**9, -1, -5, -30, -39, -300, -309, -(10**9)]
        exponents = np.linspace(limits.minexp - limits.nmant, limits.maxexp - 2, 400).astype(int)
        x = np.ldexp(rng.uniform(1, 2, 400) * rng.choice([-1, 1], 400), exponents).astype(dtype)
        slack = Fraction(2 ** (-52 if dtype == np.float64 else -23))
        fused = fold.fuse(lambda x: [np.round(x, n) for n in places])
        for decimals, result in zip(places, fused(x), strict=True):
            # As in NumPy, the scaling is rounded, so an element next to a tie may go either way.
            nearby = [[Fraction(float(n)) * (1 + side * slack) for n in x] for side in (-1, 1)]
            either = np.array([[float(round(n, max(-999, min(decimals, 999)))) for n in row] for row in nearby])
            margin = 2 * float(limits.eps) * abs(either[0]) + float(limits.smallest_subnormal)
            assert result.dtype == dtype
            assert (abs(result.astype(float) - np.clip(result.astype(float), *np.sort(either, 0))) <= margin).all()
        special = np.array([np.inf, -np.inf, np.nan, -0.0], dtype)
        for result in fused(special):
            assert str(result.astype(float)) == str(special.astype(float))

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_ordinary_floats_get_numpys_bits(self, dtype, rng):
        x, fused = (1000 * rng.standard_normal(1000)).astype(dtype), fold.fuse(np.round)
        for decimals in (-2, 0, 2, 6):
            assert_array_equal(fused(x, decimals), np.round(x, decimals), strict=True)

    def test_a_whole_number_stays_as_it_is(self):
        x = np.array([1e304, 1.1e300, np.finfo(float).max])
        assert_array_equal(fold.fuse(lambda x: np.round(x, 5))(x), x)

    def test_a_rounded_half_equals_the_number(self):
        assert fold.fuse(lambda x: np.round(x, 1) == 0.1)(np.float16([0.13]))
