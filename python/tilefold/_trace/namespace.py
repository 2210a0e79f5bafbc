"""A tracer's `__array_namespace__`: NumPy, but with array constructors that accept symbolic sizes."""

from typing import Any

import numpy as np

from tilefold._trace import numpy_functions
from tilefold._trace.operations import ARANGE
from tilefold._trace.traced import as_traced

__array_api_version__ = np.__array_api_version__


def __getattr__(name: str) -> Any:
    return getattr(np, name)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
    x = as_traced(obj)
    return numpy_functions.astype(x, dtype or x.dtype, copy=bool(copy))


def arange(start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: Any = None) -> Any:
    return ARANGE.inline((start, stop, step, dtype))


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return numpy_functions.broadcast_to(asarray(fill_value, dtype=dtype), shape).copy()


def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return full(shape, 0.0, dtype=dtype)


empty = zeros


def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return full(shape, 1.0, dtype=dtype)
