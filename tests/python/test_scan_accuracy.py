"""Scans' errors do not grow with length, their order is kept, and the block length changes no bit."""

from fractions import Fraction

import numpy as np
import pytest
from cpus import CPU, cpu
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

pytestmark = pytest.mark.conformance

# One for each loop form: along the run, down narrow rows, and down wide ones.
LAYOUTS = [(2**22,), (2**20, 3), (4096, 1024)]


def ulps(result, exact):
    return float(np.max(np.abs(result - exact) / np.spacing(np.abs(result))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", LAYOUTS)
def test_sums_do_not_drift(shape, dtype):
    """Equal elements are the worst case, since every rounding leans the same way."""
    tenth = dtype(0.1)
    exact = np.arange(1, shape[0] + 1, dtype=np.longdouble) * tenth
    x = np.full(shape, tenth)
    for result in (fold.cumsum(x, 0), fold.linear_recurrence(1, x, 0)):
        assert ulps(result.reshape(shape[0], -1)[:, -1], exact) < 4


@pytest.mark.parametrize("shape", LAYOUTS)
def test_a_users_float32_scan_does_not_drift(shape):
    tenth = np.float32(0.1)
    result = fold.scan(np.add, np.full(shape, tenth), 0).reshape(shape[0], -1)[:, -1]
    assert ulps(result, np.arange(1, shape[0] + 1) * float(tenth)) < 4


@pytest.mark.not_on("ascend", reason="a carry has the range of float32")
def test_a_product_has_the_range_of_float64():
    assert fold.cumprod(np.float32([2.0**-100]), initial=2.0**200) == 2.0**100


def test_products_do_not_drift():
    narrow = np.float32(1.00001)
    assert ulps(fold.cumprod(np.full(10**6, narrow))[-1], float(narrow) ** 10**6) <= 1
    x = 1 + 2.0**-30
    assert ulps(fold.cumprod(np.full(20_000, x))[-1], float(Fraction(x) ** 20_000)) <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", LAYOUTS[:2])
def test_logcumsumexp_does_not_drift(shape, dtype):
    """Every element raises the largest so far, and so rescales the sum."""
    step = 2.0**-22
    counts = np.arange(1, shape[0] + 1, dtype=np.longdouble)
    x = np.broadcast_to(((counts - 1) * step).astype(dtype), shape[::-1]).T.copy()
    exact = np.log(np.expm1(counts * step) / np.expm1(np.longdouble(step)))
    assert ulps(fold.logcumsumexp(x, 0).reshape(shape[0], -1)[1:, 0], exact[1:]) < 4


def test_logcumsumexp_keeps_small_terms_and_extremes():
    assert_allclose(fold.logcumsumexp(np.float32([0, -30])), [0, np.exp(-30)], rtol=1e-6)
    x = np.repeat([-np.inf, -1e4, 1e4, np.inf, 0, np.nan, 1], 300)
    with np.errstate(invalid="ignore"):
        assert_allclose(fold.logcumsumexp(x), np.logaddexp.accumulate(x), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", LAYOUTS)
def test_sums_of_non_negative_values_never_step_down(rng, shape, dtype):
    x = (rng.random(shape) ** 30 * (rng.random(shape) < 0.5) / 8).astype(dtype)
    steps = np.diff(fold.cumsum(x, 0), axis=0)
    assert (steps >= 0).all()
    assert not steps[x[1:] == 0].any()


@pytest.mark.parametrize("shape", LAYOUTS)
def test_exclusive_sums_are_the_inclusive_ones_shifted(rng, shape):
    x = rng.standard_normal(shape, np.float32)
    assert_array_equal(fold.cumsum(x, 0, exclusive=True)[1:], fold.cumsum(x, 0)[:-1])


@pytest.mark.parametrize(
    "values",
    [
        np.arange(400.0),
        [1e-200, 1e200, 1e200, 1e-200],
        [1e200, 1e200, 1e-200, 0, 1],
        [1e-200, 1e-200, 1e200, np.inf],
        [2, np.inf, -1, 2],
        [-0.0, 3, -1],
        [2, np.nan, 0],
        [5e-324, 1, 2, 0.25],
    ],
)
def test_special_products_are_those_of_a_loop(values):
    x = np.tile(np.pad(values, 30, constant_values=1), (20, 1))
    with np.errstate(all="ignore"):
        expected = np.cumprod(x, 1)
    for result in (fold.cumprod(x, 1), fold.cumprod(x.T.copy(), 0).T, fold.cumprod(x[0])[None]):
        assert_allclose(result, expected[: len(result)], rtol=3e-16)
        assert_array_equal(np.signbit(result[result == 0]), np.signbit(expected[: len(result)][result == 0]))


@pytest.mark.parametrize(("shape", "axis"), [((700_001,), 0), ((50, 9001), 1), ((90_001, 5), 0), ((301, 2100), 0)])
@pytest.mark.parametrize(
    "function", [fold.cumsum, fold.logcumsumexp, lambda x, axis: fold.linear_recurrence(0.99, x, axis)]
)
@pytest.mark.not_on("ascend", "cuda", reason="the bits depend on the tiling")
def test_no_option_changes_a_bit(rng, shape, axis, function):
    x = rng.standard_normal(shape, np.float32)
    expected = function(x, axis)
    for options in ({"threads": 1}, {"threads": 3}, {"threads": 8, "block_length": 300}, {"block_length": 1}):
        with fold.options(**options):
            assert_array_equal(function(x, axis), expected)


@pytest.mark.parametrize("length", [3, 13, 100, 300_000])
@pytest.mark.not_on("ascend", "cuda", reason="the bits depend on the tiling")
def test_a_row_has_the_same_bits_alone_and_among_others(rng, length):
    x = rng.standard_normal((20, length), np.float32)
    assert_array_equal(fold.cumsum(x, 1)[7], fold.cumsum(x[7]))


class TestBlocks:
    @staticmethod
    def kernel(shape, axis, platform=CPU, **options):
        with fold.options(**options):
            plan = fold.explain(lambda x: fold.cumsum(x, axis), fold.spec(shape, "float32"), platform=platform)
        return plan.to_dict()["kernels"][0]

    @pytest.mark.parametrize("platform", [CPU, "ascend910b", "ascend950"])
    def test_an_axis_that_fits_is_one_block_and_batch_axes_are_folded(self, platform):
        kernel = self.kernel((8, 16, 4000), 2, platform)
        assert kernel["block_length"] == 4000
        assert kernel["tiling_data"]["axisShape"] == [128, 4000]

    @pytest.mark.parametrize(("shape", "axis"), [((3, 10**6 + 3), 1), ((10**6, 3), 0), ((4, 10**4, 1000), 1)])
    def test_blocks_fit_a_device_and_cover_the_axis(self, shape, axis):
        kernel = self.kernel(shape, axis, "ascend910b")
        assert 196_608 / 2 < kernel["local_bytes"] <= 196_608
        assert kernel["tiling_data"]["rLoopCntTotal"] == -(-shape[axis] // kernel["block_length"])

    def test_a_forced_length_is_kept_to_whole_intervals(self):
        assert self.kernel((128, 4000), 1, "ascend910b", block_length=1000)["block_length"] == 1000
        assert self.kernel((128, 4000), 1, block_length=1000)["block_length"] == 768

    @pytest.mark.not_on("cuda", reason="a block is in registers, and block_length only limits it")
    def test_a_forced_length_that_cannot_fit_is_refused(self):
        with pytest.raises(ValueError, match=r"50000 elements needs \d+ bytes .* 196608 are available"):
            self.kernel((128, 10**6), 1, "ascend910b", block_length=50_000)
        x = np.zeros(2**24, np.float32)
        with fold.options(block_length=2**24), pytest.raises(ValueError, match="cumsum: a block of 16777216"):
            fold.cumsum(x, out=x)

    def test_one_long_axis_is_shared_by_the_threads_and_read_once(self):
        kernel = self.kernel((2**24,), 0, cpu(4))
        assert (kernel["template"], kernel["tiling_data"]["usedCoreNum"]) == ("group", 4)
        assert kernel["bytes_read"] == 2**26
