"""A deferred array's `__array_namespace__`: NumPy, but with conversions that leave a deferred array as it is."""

from typing import Any

import numpy as np

from tilefold._deferred.callees import DEFERRED_TYPES

__array_api_version__ = np.__array_api_version__


def __getattr__(name: str) -> Any:
    return getattr(np, name)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
    if type(obj) not in DEFERRED_TYPES:
        return np.asarray(obj, dtype=dtype, device=device, copy=copy)
    is_converted = dtype is not None and dtype != obj.dtype
    if is_converted and copy is False:
        raise ValueError(f"asarray: converting {obj.dtype} to {np.dtype(dtype)} needs a copy")
    return obj.astype(dtype or obj.dtype) if is_converted or copy else obj
