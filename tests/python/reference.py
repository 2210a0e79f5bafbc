"""What NumPy gives for each reduction, computed in float64."""

import warnings

import numpy as np
from ml_dtypes import bfloat16, finfo

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = [np.dtype(kind) for kind in (np.float16, bfloat16, np.float32, np.float64)]
DTYPES = [np.dtype(name) for name in ("bool", *INTEGERS)] + FLOATS

PLAIN = ["sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax"]
REDUCTIONS = PLAIN + ["nan" + name for name in PLAIN] + ["any", "all", "count_nonzero", "vector_norm"]


def is_float(dtype):
    return np.dtype(dtype).newbyteorder("=") in FLOATS


def numpy_function(name):
    return np.linalg.vector_norm if name == "vector_norm" else getattr(np, name)


def result_dtype(name, dtype):
    """bfloat16 follows float16."""
    if dtype == bfloat16:
        like_half = result_dtype(name, np.float16)
        return np.dtype(bfloat16) if like_half == np.float16 else like_half
    return np.asarray(numpy_function(name)(np.ones((1, 1), dtype), axis=0)).dtype


def expected(name, x, axis=None, keepdims=False, **arguments):
    wide = x.astype(np.float64) if is_float(x.dtype) else x
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if "arg" not in name or not isinstance(axis, tuple):
            return np.asarray(numpy_function(name)(wide, axis=axis, keepdims=keepdims, **arguments))
        # NumPy has no positions over several axes, so those are joined into one.
        axes = sorted(a % x.ndim for a in axis)
        moved = np.moveaxis(wide, axes, range(-len(axes), 0))
        positions = numpy_function(name)(moved.reshape(*moved.shape[: x.ndim - len(axes)], -1), axis=-1)
        return np.expand_dims(positions, tuple(axes)) if keepdims else np.asarray(positions)


def assert_matches(result, right, roundings=4):
    """Integers are equal; floats are within a few roundings, of the value or of 1."""
    result = np.asarray(result)
    assert result.shape == right.shape
    if not is_float(result.dtype):
        np.testing.assert_array_equal(result, right)
        return
    slack = roundings * float(finfo(result.dtype).eps)
    np.testing.assert_allclose(result.astype(np.float64), right, rtol=slack, atol=slack)


def sample(rng, name, shape, dtype):
    """Data on which every reduction is well conditioned, with zeros and ties."""
    if not is_float(dtype):
        return rng.integers(0, 2 if dtype == np.bool_ else 100, shape).astype(dtype)
    if "prod" in name:
        return rng.uniform(0.98, 1.02, shape).astype(dtype)
    return (rng.integers(0, 64, shape) / 37).astype(dtype)
