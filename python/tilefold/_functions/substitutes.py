"""Gives a fused function ours where it names SciPy's softmax and its kin, or NumPy's `ascontiguousarray`.

Those convert their argument at once, so a deferred array cannot intercept them. Nothing of either library is changed:
a copy of the fused function looks up its global names through a view.
"""

import dis
import functools
import itertools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._core import DeferredArray, logsumexp
from tilefold._deferred.reach import with_nested
from tilefold._functions import formulas


def _can_take(x: Any) -> bool:
    return type(x) is DeferredArray and isinstance(x, np.ndarray) and x.dtype in ("f4", "f8") and x.ndim * x.size > 0


def _logsumexp(
    theirs: Any, a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    if _can_take(a) and b is None and not return_sign:
        return logsumexp(a, axis, keepdims=keepdims)
    return theirs(a, axis, b, keepdims, return_sign)


def _softmax(theirs: Any, x: Any, axis: Any = None) -> Any:
    return formulas.softmax(x, axis) if _can_take(x) else theirs(x, axis)


def _log_softmax(theirs: Any, x: Any, axis: Any = None) -> Any:
    if not _can_take(x):
        return theirs(x, axis)
    # Beside +inf, SciPy gives -inf where `log_softmax` has NaN.
    return np.where(np.isposinf(x.max(axis, keepdims=True)), x - np.inf, formulas.log_softmax(x, axis))


def _contiguous(theirs: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs or type(a) is not DeferredArray or not isinstance(a, np.ndarray) or a.ndim * a.size == 0:
        return theirs(a, *args, **kwargs)
    stride = a.itemsize
    for extent, own in zip(a.shape[::-1], a._strides[::-1], strict=True):
        if extent > 1 and own != stride:
            return a.copy()
        stride *= extent
    return a if a.__class__ is np.ndarray else theirs(a)


_OURS: dict[str, dict[str, Callable[..., Any]]] = {
    "scipy.special": {"logsumexp": _logsumexp, "softmax": _softmax, "log_softmax": _log_softmax},
    "numpy": {"ascontiguousarray": _contiguous},
}


class _ModuleView:
    def __init__(self, module: types.ModuleType, names: set[str]) -> None:
        self._module, self._names = module, names

    def __getattr__(self, name: str) -> Any:
        return _substitute(getattr(self._module, name), self._names)


def _substitute(value: Any, names: set[str]) -> Any:
    """`names` are all that the fused function's code has."""
    for module, functions in _OURS.items():
        if type(value) is types.ModuleType:
            if value.__name__ in (module, module.partition(".")[0]) and not names.isdisjoint(functions):
                return _ModuleView(value, names)
            continue
        for name, ours in functions.items():
            if value is getattr(sys.modules.get(module), name, ours):
                return functools.update_wrapper(functools.partial(ours, value), value)
    return value


class _GlobalsView(dict[str, Any]):
    def __init__(self, real: dict[str, Any], names: set[str]) -> None:
        # The interpreter reads these without `__missing__`, for imports and warnings.
        super().__init__({name: value for name, value in real.items() if name.startswith("__")})
        self._real, self._names = real, names

    def __missing__(self, name: str) -> Any:
        return _substitute(self._real[name], self._names)


def with_substitutes(function: Any) -> Any:
    """The function itself, unless it may name one of those functions, and does not write to its globals."""
    if type(function) is not types.FunctionType:
        return function
    codes = list(with_nested(function.__code__))
    names = {name for code in codes for name in code.co_names}
    real = function.__globals__
    replaced = {name for name in names & real.keys() if _substitute(real[name], names) is not real[name]}
    instructions = [step for code in codes for step in dis.get_instructions(code)] if replaced else []
    steps = {step.opname for step in instructions}
    # A view must not be passed on in place of its module.
    modules = {name for name in replaced if type(real[name]) is types.ModuleType}
    for load, use in itertools.pairwise(instructions):
        if load.opname == "LOAD_GLOBAL" and load.argval in modules and use.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            return function
    # A class's body reads globals without `__missing__`.
    if not replaced or names & {"globals", "eval", "exec"} or steps & {"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}:
        return function
    view = _GlobalsView(real, names)
    copy = types.FunctionType(function.__code__, view, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
