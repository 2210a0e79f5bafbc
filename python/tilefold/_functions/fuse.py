"""`fuse`: any NumPy function, with its array operations compiled and run in few passes."""

import functools
import inspect
import itertools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, overload

from tilefold import _core
from tilefold._arrays.pytorch import hidden_from_dynamo, is_dynamo_watching
from tilefold._deferred import calls
from tilefold._deferred.arguments import NeedsTracer
from tilefold._deferred.reach import Reach
from tilefold._functions.substitutes import with_substitutes
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder
from tilefold._trace.operations import Operation

# A graph of PyTorch's can name a function only by a string.
BY_KEY: "weakref.WeakValueDictionary[str, Fused]" = weakref.WeakValueDictionary()
_SERIALS = itertools.count()


class Fused:
    """A function that `fuse` has wrapped. Unless it has a parameter of that name itself, a call may add `out`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], strict: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"fuse: {function!r} is not callable")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._is_strict = strict
        self._name = getattr(function, "__name__", type(function).__name__)
        self._key = f"{self._name} {next(_SERIALS)}"
        BY_KEY[self._key] = self

    @functools.cached_property
    def _reach(self) -> Reach:
        return Reach(self._function)

    @functools.cached_property
    def _shared(self) -> _core.FusedFunction:
        return calls.describe(self._reach, self._name)

    @functools.cached_property
    def _body(self) -> Any:
        return with_substitutes(self._function)

    @functools.cached_property
    def _takes_out(self) -> bool:
        function = self._function
        return isinstance(function, types.FunctionType) and "out" in inspect.signature(function).parameters

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not (kwargs or self._is_strict or is_dynamo_watching()):
            result = _core.call_simply(self._body, self._shared, args, calls.finish_result)
            if result is not calls.finish_result:
                return result
        return call_slowly(self, args, kwargs)

    @hidden_from_dynamo
    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        out = kwargs.pop("out") if "out" in kwargs and not self._takes_out else None
        if recorder.active.recording is not None:
            return self._run_traced(args, kwargs, out)
        if _core.is_in_fused_call() and self._joins_caller((*args, *kwargs.values(), out)):
            return calls.run_inline(self._body, args, kwargs, out)
        try:
            return calls.run(self._body, self._shared, args, kwargs, out, self._is_strict)
        except NeedsTracer:
            pass
        return self._run_traced(args, kwargs, out)

    def _joins_caller(self, values: tuple[Any, ...]) -> bool:
        # Under a gradient, the function may also have captured an array that is being differentiated.
        return _core.is_taping() or calls.has_deferred(values)

    def _run_traced(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
        """Without values, as for Dask and `emit`, the function runs on tracers, and a break is an error."""
        operation = Operation(self._name, lambda *values: self._function(*values[:-1], **values[-1]), check=None)
        return TraceCache(operation).run((*args, kwargs), out)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<fused {self._name}>"

    def __reduce__(self) -> Any:
        function = self._function
        if not is_found_by_name(self, function):
            return Fused, (function, self._is_strict)
        name = function.__qualname__
        if function.__module__ != "__main__" or not isinstance(function, types.FunctionType):
            return name
        # Another process may lack this script, so cloudpickle needs the function's code. Plain pickle needs a name that
        # leads to the function, so a copy is stored under one.
        if not hasattr(self, "_twin"):
            self._twin = types.FunctionType(
                function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
            )
            self._twin.__kwdefaults__ = function.__kwdefaults__
            self._twin.__qualname__ = f"{name}._twin"
        return Fused, (self._twin, self._is_strict)


def call_slowly(fused: Fused, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo is given a substitute for this (_delegates/dynamo.py)."""
    return fused._call(args, kwargs)


def is_found_by_name(wrapper: object, function: Any) -> bool:
    """Whether the wrapper has taken the function's place in its module, as a decorator's does."""
    module: Any = sys.modules.get(getattr(function, "__module__", ""))
    path = getattr(function, "__qualname__", "").split(".")
    return functools.reduce(lambda scope, part: getattr(scope, part, None), path, module) is wrapper


@overload
def fuse(function: Callable[..., Any], /, *, strict: bool = False) -> Fused: ...
@overload
def fuse(*, strict: bool = False) -> Callable[[Callable[..., Any]], Fused]: ...


def fuse(function: Any = ..., /, *, strict: bool = False) -> Any:
    """Makes a function written in plain NumPy quicker, by running its array operations in few passes over memory.

    It returns what the plain function returns, and does to its arguments what that does. A step that cannot be compiled
    is a *break*, which its own library runs; with `strict` it is a TypeError instead.
    """
    if function is ...:
        return functools.partial(fuse, strict=strict)
    if isinstance(function, Fused):
        return Fused(function._function, strict) if strict and not function._is_strict else function
    return Fused(function, strict)
