"""The work that emitted Ascend kernels do, by the model's counters."""

import numpy as np
import pytest
from ascend_chips import on_model
from numpy.testing import assert_allclose
from reference import bfloat16

import tilefold as fold


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def cores_after(function, *arguments):
    result, right = on_model(function, *arguments), function(*arguments).astype(float)
    assert_allclose(result.astype(float), right, rtol=0, atol=8e-3 * np.abs(right).max())
    (launch,) = fold.last_simulation().launches
    return launch.cores


def per_vector(cores, x):
    """Operations, loads, stores and masks for each 64 elements."""
    return sum(core.vector_operations for core in cores) * 64 / x.size


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


@pytest.mark.parametrize("width", [1024, 4096, 5000, 8192])
@pytest.mark.parametrize(
    ("function", "weights", "most"),
    [
        (fold.softmax, 0, 18),
        (fold.rms_norm, 1, 12),
        (fold.layer_norm, 2, 20),
        (fold.fuse(softmax), 0, 18),
        (fold.fuse(rms_norm), 1, 12),
    ],
)
def test_normalisations(function, weights, most, width):
    x = normal(1024, width)
    cores = cores_after(function, x, *[normal(width)] * weights)
    assert per_vector(cores, x) <= most
    assert sum(core.vector_functions for core in cores) <= 4 * len(x)
    assert sum(core.bytes_read for core in cores) <= 1.15 * x.nbytes


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
def test_gelu(dtype):
    x = normal(128, 4096, dtype=dtype)
    gelu = fold.fuse(lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))))
    assert per_vector(cores_after(gelu, x), x) <= 32


@pytest.mark.parametrize("width", [2, 8, 13, 40, 64, 100])
def test_short_rows(width):
    x = normal(16384, width, dtype=np.float32)
    assert per_vector(cores_after(fold.softmax, x), x) <= 50


def test_a_variance_takes_no_division_for_each_element():
    x = normal(256, 4096)
    assert per_vector(cores_after(lambda x: fold.var(x, 1), x), x) <= 12


@pytest.mark.parametrize("function", [fold.cumsum, fold.cummax, lambda x: fold.cumsum(x, reverse=True)])
def test_one_long_scan_uses_the_cores(function):
    work = [core.vector_operations for core in cores_after(function, normal(1 << 20, dtype=np.float32))]
    assert sum(work) >= 32 * max(work)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("formula", [lambda x, y: x + y.T, lambda x, y: (x + y).T])
def test_a_transposed_array_moves_in_long_bursts(formula, dtype):
    cores = cores_after(fold.fuse(formula), normal(1024, 1024, dtype=dtype), normal(1024, 1024, dtype=dtype))
    assert sum(core.bytes_read + core.bytes_written for core in cores) >= 64 * sum(core.bursts for core in cores)


def test_groups_second_phase_is_dealt_over_the_cores():
    x = normal(20_000, 200, dtype=np.float32)
    cores = cores_after(lambda x: fold.sum(x, 0), x)
    (tiling,) = fold.last_simulation().tiling_data
    partial_bytes = min(core.bytes_written for core in cores)
    assert sum(core.bytes_written > partial_bytes for core in cores) > 8 * tiling["aLoopCntTotal"]
