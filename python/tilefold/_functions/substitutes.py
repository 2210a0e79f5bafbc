"""Gives a fused function our softmax and its kin where it names SciPy's.

SciPy's are plain functions that begin with `np.asarray`, so a deferred array cannot intercept them. Nothing of SciPy's
is changed: a copy of the fused function looks up its global names through a view.
"""

import dis
import functools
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


_OURS: dict[str, Callable[..., Any]] = {"logsumexp": _logsumexp, "softmax": _softmax, "log_softmax": _log_softmax}


class _ModuleView:
    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _substitute(getattr(self._module, name))


def _substitute(value: Any) -> Any:
    if type(value) is types.ModuleType and value.__name__ in ("scipy", "scipy.special"):
        return _ModuleView(value)
    if type(value) is types.FunctionType and value.__name__ in _OURS:
        is_scipys = value is getattr(sys.modules.get("scipy.special"), value.__name__, None)
        return functools.wraps(value)(functools.partial(_OURS[value.__name__], value)) if is_scipys else value
    return value


class _GlobalsView(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        # The interpreter reads these without `__missing__`, for imports and warnings.
        super().__init__({name: value for name, value in real.items() if name.startswith("__")})
        self._real = real

    def __missing__(self, name: str) -> Any:
        return _substitute(self._real[name])


def with_substitutes(function: Any) -> Any:
    """The function itself, unless it may name one of those functions of SciPy's, and does not write to its globals."""
    if type(function) is not types.FunctionType or "scipy" not in sys.modules:
        return function
    codes = list(with_nested(function.__code__))
    names = {name for code in codes for name in code.co_names}
    values = [function.__globals__.get(name) for name in names]
    found = [ours for value in values if (ours := _substitute(value)) is not value]
    is_named = any(type(x) is not _ModuleView or names & _OURS.keys() for x in found)
    steps = {step.opname for code in codes for step in dis.get_instructions(code)} if is_named else set()
    # A class's body reads globals without `__missing__`.
    if not is_named or names & {"globals", "eval", "exec"} or steps & {"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}:
        return function
    view = _GlobalsView(function.__globals__)
    copy = types.FunctionType(function.__code__, view, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
