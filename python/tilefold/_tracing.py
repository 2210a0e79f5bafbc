"""Follows a function's `tilefold` calls on arrays that have no data."""

from typing import Any, NoReturn

import numpy as np

from tilefold import _arrays, _core
from tilefold._core import KernelPlan, Platform, Spec

_LIMIT = "explain follows only tilefold's own functions, not operators, methods, indexing or NumPy calls"


class Trace:
    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.kernels: list[KernelPlan] = []

    def stand_in(self, value: Any, label: str) -> "Traced":
        if isinstance(value, Traced):
            return value
        if isinstance(value, Spec):
            return Traced(self, value)
        array = _arrays.import_array(value, label)
        return Traced(self, Spec.of(array.data), None if array.skipped is None else Spec.of(array.skipped))

    def record(self, name: str, arguments: dict[str, Any]) -> "Traced":
        arrays = {
            key: self.stand_in(arguments[key], f"{name}: {key}") for key in ("x", "where", "out") if key in arguments
        }
        specs = {key: array.spec for key, array in arrays.items()}
        self.kernels.append(_core.plan(name, arguments | specs, arrays["x"].skipped, self.platform))
        return Traced(self, self.kernels[-1].result)


class Traced:
    """An array inside a function that is being explained."""

    def __init__(self, trace: Trace, spec: Spec, skipped: Spec | None = None) -> None:
        self.trace = trace
        self.spec = spec
        self.skipped = skipped
        self.shape = spec.shape
        self.ndim = len(spec.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{name!r} cannot be used here: {_LIMIT}")

    def _refuse(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise TypeError(_LIMIT)

    __array__ = __array_ufunc__ = __array_function__ = __bool__ = __getitem__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __invert__ = __abs__ = _refuse
