"""Kernels know only real dtypes, so a complex number is *encoded* as two floats and a time as an int64."""

import functools
import sys
from typing import Any

import numpy as np


def _has_parts(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "mM" or dtype.char in "FD"


def is_encoded_dtype(dtype: Any) -> bool:
    """Takes anything, and is true if it names such a dtype."""
    return isinstance(dtype, np.dtype | type | str) and dtype != "bfloat16" and _has_parts(np.dtype(dtype))


def is_encoded(value: Any) -> bool:
    """For a number, an array or a tracer."""
    dtype = None if isinstance(value, type) else getattr(value, "dtype", None)
    return type(value) is complex or (isinstance(dtype, np.dtype) and _has_parts(dtype))


def dtype_of(value: Any) -> np.dtype[Any]:
    return np.dtype(getattr(value, "dtype", np.complex128))


def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.int64 if dtype.kind in "mM" else dtype.char.lower())


def parts_of(value: Any) -> list[Any]:
    """Views of an array of NumPy or Dask, or the numbers in a scalar."""
    if dtype_of(value).kind == "c":
        return [value.real, value.imag]
    return [value.view(np.dtype(np.int64).newbyteorder(value.dtype.byteorder))]


def from_parts(dtype: np.dtype[Any], *parts: Any) -> Any:
    """The reverse. It copies the parts of complex numbers."""
    if hasattr(parts[0], "map_blocks"):
        # The parts may come from arrays with different chunks, which `blockwise` aligns.
        axes = tuple(range(parts[0].ndim))
        indexed = [item for part in parts for item in (part, axes)]
        join = functools.partial(from_parts, dtype)
        return sys.modules["dask.array"].blockwise(
            join, axes, *indexed, dtype=dtype, meta=np.empty((0,) * len(axes), dtype)
        )
    if dtype.kind != "c":
        return parts[0].view(dtype)
    whole = np.empty_like(parts[0], dtype)
    whole.real, whole.imag = parts
    return whole[()] if whole.ndim == 0 else whole
