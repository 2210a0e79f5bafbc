"""Means, variances and norms on Ascend, on data at every scale that float32 has, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from ascend_chips import PLATFORMS, chip, on_chip, on_model  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from reference import bfloat16
from test_whole_range import LARGEST, LENGTH, STATISTICS, assert_rounds, check, down_columns, in_memory, shifts_for

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAMES = ["mean", "var", "std", "nanmean", "nanstd", "vector_norm", "layer_norm", "rms_norm"]


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("name", NAMES)
def test_every_scale(name, dtype):
    for compute in (in_memory, down_columns):
        with fold.options(backend="ascend-sim", platform=on_chip()):
            check(name, dtype, compute)


@pytest.mark.parametrize("name", ["mean", "std", "vector_norm", "layer_norm", "rms_norm"])
def test_rows_of_many_tiles_and_cores(name, rng):
    function = STATISTICS[name][0]
    x = (rng.uniform(0.5, 1, (4, 30_000)) * [[3e38], [1e25], [1], [1e-30]]).astype(np.float32)
    right = function(x.astype(np.float64), 1).astype(np.float32)
    for platform in (PLATFORMS[0], PLATFORMS[2]):
        assert_allclose(on_model(function, x, 1, platform=platform), right, rtol=1e-6, atol=1e-6 * (right.ndim - 1))


@pytest.mark.parametrize("name", ["mean", "std", "vector_norm"])
def test_in_two_steps(name, rng):
    function, statistic, degree = STATISTICS[name]
    formula = fold.fuse(lambda x: function(x - x.min(1, keepdims=True)))
    integers = rng.integers(0, LARGEST + 1, (6, LENGTH))
    exact = statistic((integers - integers.min(1, keepdims=True)).ravel().tolist())
    for shift in shifts_for(np.float32, rng).tolist():
        scale = Fraction(2) ** (shift * degree)
        result = on_model(formula, np.ldexp(integers, shift).astype(np.float32))
        assert_rounds(result, exact * scale, exact * scale, f"2**{shift}")


@pytest.mark.parametrize("function", [fold.mean, fold.var, fold.vector_norm, fold.layer_norm, fold.rms_norm])
def test_equal_elements_and_what_is_not_finite(function):
    x = np.repeat(np.float32([0, 2.0**-140, 2.0**-70, 1, 2.0**70, 2.0**120, 1, 1]), 32).reshape(8, 32)
    x[6, 3], x[7, 3] = np.inf, np.nan
    result, right = on_model(function, x, axis=1), function(x, axis=1)
    assert_array_equal(np.isnan(result), np.isnan(right))
    assert_allclose(result, right, rtol=1e-6, atol=2.0**-148)
