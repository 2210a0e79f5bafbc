"""What `__array_namespace__` gives for a traced array: NumPy, with ways to make arrays that keep sizes open."""

from typing import Any

import numpy as np

from tilefold import _numpy, _operations
from tilefold._tracing import as_traced

__array_api_version__ = np.__array_api_version__


def __getattr__(name: str) -> Any:
    return getattr(np, name)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
    x = as_traced(obj)
    return _numpy.astype(x, dtype or x.dtype, copy=bool(copy))


def arange(start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: Any = None) -> Any:
    return _operations.arange(start, stop, step, dtype=dtype)


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return _numpy.broadcast_to(asarray(fill_value, dtype=dtype), shape).copy()


def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return full(shape, 0.0, dtype=dtype)


empty = zeros


def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return full(shape, 1.0, dtype=dtype)
