"""Statistics whose sums, squares or products leave the range, on the model of a GPU and on a card if there is one."""

import numpy as np
import pytest
import test_whole_range as whole_range
from gpus import needs_a_card
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold


@pytest.fixture(autouse=True, params=["cuda-sim", pytest.param("cuda", marks=needs_a_card)])
def backend(request):
    with fold.options(backend=request.param):
        yield


@pytest.mark.parametrize("name", whole_range.STATISTICS)
def test_every_statistic_of_float64(name):
    whole_range.check(name, np.float64, whole_range.in_memory)


@pytest.mark.parametrize("name", whole_range.HIGHER)
def test_higher_moments_of_float64(name):
    whole_range.check_scaling(name)


@pytest.mark.parametrize("name", ["sum", "cumsum"])
@pytest.mark.parametrize("compute", [whole_range.in_memory, whole_range.down_columns])
def test_sums_of_float32(name, compute):
    whole_range.check(name, np.float32, compute)


def test_products():
    whole_range.test_products_whose_parts_leave_the_range(np.float32, whole_range.in_memory)


@pytest.mark.parametrize("name", ["sum", "group_std"])
def test_partial_states_merge(name):
    whole_range.test_merged_states(name, np.float64)


def test_a_recurrence_in_chunks():
    whole_range.check("linear_recurrence", np.float64, whole_range.in_chunks)


@pytest.mark.parametrize("shape", [(5, 20), (3, 3000), (1, 90_000)])
def test_running_sums_that_never_leave_the_range_stay_finite(shape):
    """Neighbours add up to infinity, but no prefix does. The last row is ordinary, and is computed in place."""
    x = np.resize(np.float32([-3e38, 3e38, 3e38, -3e38]), shape)
    x[-1, : shape[1] // 2] = 0 if shape[0] == 1 else 1
    x[-1, shape[1] // 2 :] *= shape[0] == 1
    right = np.cumsum(x, 1, dtype=np.float64).astype(np.float32)
    assert_allclose(fold.cumsum(x, 1, out=x), right, rtol=1e-6, atol=0)


def test_an_infinity_does_not_cancel_with_an_overflow():
    assert fold.sum(np.float32([3e38, 3e38, 3e38, -np.inf])) == -np.inf


def test_a_row_that_is_computed_again_reads_what_it_was_given():
    @fold.fuse
    def add_and_normalise(x, residual):
        x += residual
        return fold.rms_norm(x)

    x = np.full((4, 600), 1e30, np.float32)
    assert_allclose(add_and_normalise(x, x.copy()), 1, rtol=1e-6)
    assert_array_equal(x, np.float32(2e30))
