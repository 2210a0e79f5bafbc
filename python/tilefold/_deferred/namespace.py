"""A deferred array's `__array_namespace__`, through which SciPy and scikit-learn are fused in their array API modes.

Those libraries do less for a foreign namespace than for NumPy's: SciPy ignores `nan_policy` on tables, and both refuse
plain arrays beside foreign ones. So this namespace is NumPy under NumPy's name, and equal to the libraries' own copy of
it. Only their one helper that would turn a deferred array into a plain one is told otherwise. If a release renames that
helper, results stay right and merely stop being fused.
"""

import functools
import sys
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._core import DeferredScalar

# SciPy's and scikit-learn's. They call `numpy.asarray` for NumPy's namespace, and `xp.asarray` for any other.
_CONVERTERS = ("_asarray", "_asarray_with_order")
# A converter asks for the name through at most this many helpers.
_MAX_HELPERS = 3


def _is_converting(frame: FrameType | None) -> bool:
    for _ in range(_MAX_HELPERS):
        if frame is None:
            break
        if frame.f_code.co_name in _CONVERTERS:
            # For a foreign namespace it would ignore `order`, which compiled code may rely on.
            return frame.f_locals.get("order") is None and type(frame.f_locals.get("array")) in DEFERRED_TYPES
        frame = frame.f_back
    return False


class Namespace(ModuleType):
    def __init__(self, twin: ModuleType) -> None:
        super().__init__("numpy", __doc__)
        self._twin = twin

    @property
    def __name__(self) -> str:  # type: ignore[override]
        return __name__ if _is_converting(sys._getframe(1)) else self._twin.__name__

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._twin

    def __hash__(self) -> int:
        # The answer to "is this NumPy?" is cached by namespace, so the two answers need two hashes.
        return hash(self._twin) + _is_converting(sys._getframe(1))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._twin, name)

    def __reduce__(self) -> Any:
        return _namespace_like, (self._twin.__name__,)

    @staticmethod
    def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None, **options: Any) -> Any:
        if type(obj) not in DEFERRED_TYPES or options or device not in (None, obj.device):
            return np.asarray(obj, dtype=dtype, device=device, copy=copy, **options)
        is_converted = dtype is not None and np.dtype(dtype) != obj.dtype
        if copy is False and (is_converted or type(obj) is DeferredScalar):
            raise ValueError("asarray: copy is False, but a copy cannot be avoided")
        array = np.copy(obj) if type(obj) is DeferredScalar or (copy and not is_converted) else obj
        return array.astype(dtype) if is_converted else array

    def reshape(self, x: Any, /, shape: Any, *, copy: bool | None = None, **options: Any) -> Any:
        # array-api-compat tells whether an array has values by testing its first element, and ours always have.
        if sys._getframe(1).f_code.co_name == "is_lazy_array":
            return np.zeros(1)
        return self._twin.reshape(x, shape, **options, **({} if copy is None else {"copy": copy}))


@functools.cache
def _namespace_like(twin: str) -> Namespace:
    __import__(twin)
    return Namespace(sys.modules[twin])


def namespace_of(_array: Any, /, *, api_version: str | None = None) -> Namespace:
    """Each library carries its own copy of array-api-compat, with its own module for NumPy."""
    np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
    package, found, _ = sys._getframe(1).f_globals.get("__name__", "").partition("array_api_compat.")
    return _namespace_like(f"{package}{found}numpy" if found else "numpy")
