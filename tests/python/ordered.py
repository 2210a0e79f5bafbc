"""Data and checks for the tests of order statistics."""

import numpy as np
from cpus import CPU
from numpy.testing import assert_array_equal

import tilefold as fold

DTYPES = [np.dtype(name) for name in ("?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")]
PATTERNS = {
    "rising": lambda i: i,
    "falling": lambda i: -i,
    "constant": lambda i: i * 0,
    "two values": lambda i: i % 2,
    "periodic": lambda i: i % 1024,
    "organ pipe": lambda i: np.minimum(i, i[::-1]),
    "diverging": lambda i: i * (i % 2 * 2 - 1),
}


def values_of(rng, dtype, shape):
    """Random bits, with many of the dtype's extremes, zeros and close neighbours. None is NaN."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    x = rng.integers(0, 256, np.prod(shape) * dtype.itemsize, np.uint8).view(dtype).reshape(shape)
    if dtype.kind == "f":
        special = np.array([-np.inf, np.inf, 0, -0.0, 1, np.nextafter(dtype.type(1), dtype.type(2))], dtype)
    else:
        limits = np.iinfo(dtype)
        special = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
    return np.where((rng.random(shape) < 0.3) | np.isnan(x), rng.choice(special, shape), x)


def same_bits(ours, expected):
    """NaN may have any bits."""
    assert_array_equal(ours, expected, strict=True)
    assert_array_equal(np.signbit(ours) | np.isnan(ours), np.signbit(expected) | np.isnan(expected))


def forms_of(function, *arguments):
    with fold.options(platform=CPU):
        kernels = fold.explain(function, *arguments).to_dict()["kernels"]
    return [form for kernel in kernels for form in kernel["loop_forms"]]
