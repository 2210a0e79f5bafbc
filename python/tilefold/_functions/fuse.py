"""`fuse`: a NumPy function, traced once and then run as kernels."""

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

from tilefold._functions.trace_cache import TraceCache, remember
from tilefold._trace.operations import Operation


class Fused:
    """A function that `fuse` has wrapped. Unless it has a parameter of that name itself, a call may add `out`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"fuse: {function!r} is not callable")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._signature = _fixed_signature(function)
        self._parameters = [] if self._signature is None else list(self._signature.parameters.values())
        self._takes_out = any(parameter.name == "out" for parameter in self._parameters)
        self._pickers: dict[tuple[Any, ...], Callable[[tuple[Any, ...]], Any]] = {}
        self._defaults = tuple(parameter.default for parameter in self._parameters)
        keywords = tuple(p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY)
        self._plain_count = -1 if keywords or self._signature is None else len(self._parameters)
        self._traces = self._new_traces(keywords)
        self._by_keywords: dict[tuple[str, ...], TraceCache] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == self._plain_count:
            return self._traces.run(args)
        out = None if self._takes_out else kwargs.pop("out", None)
        if self._signature is None:
            return self._traces_for(tuple(kwargs)).run((*args, *kwargs.values()), out)
        pick = self._pickers.get((len(args), *kwargs)) or self._new_picker(self._signature, len(args), tuple(kwargs))
        return self._traces.run(pick((*args, *kwargs.values(), *self._defaults)), out)

    def _traces_for(self, keywords: tuple[str, ...]) -> TraceCache:
        return self._by_keywords.get(keywords) or remember(self._by_keywords, keywords, self._new_traces(keywords))

    def _new_traces(self, keywords: tuple[str, ...]) -> TraceCache:
        # Pandas indexes must agree only where the function combines two arguments, and each operation checks that
        # itself.
        return TraceCache(Operation(self._name, functools.partial(_call_with, self._function, keywords), check=None))

    def _new_picker(
        self, signature: inspect.Signature, count: int, keywords: tuple[str, ...]
    ) -> Callable[[tuple[Any, ...]], Any]:
        """Puts arguments and defaults in the parameters' order, so that all spellings of a call share a trace."""
        try:
            places = signature.bind(*range(count), **{key: count + i for i, key in enumerate(keywords)}).arguments
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        order = [places.get(p.name, count + len(keywords) + i) for i, p in enumerate(self._parameters)]
        pick = operator.itemgetter(*order) if len(order) > 1 else lambda values: tuple(values[i] for i in order)
        return remember(self._pickers, (count, *keywords), pick)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<fused {self._name}>"

    def __reduce__(self) -> Any:
        function = self._function
        if not is_found_by_name(self, function):
            return Fused, (function,)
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
        return Fused, (self._twin,)


def is_found_by_name(wrapper: object, function: Any) -> bool:
    """Whether the wrapper has taken the function's place in its module, as a decorator's does."""
    module: Any = sys.modules.get(getattr(function, "__module__", ""))
    path = getattr(function, "__qualname__", "").split(".")
    return functools.reduce(lambda scope, part: getattr(scope, part, None), path, module) is wrapper


def _fixed_signature(function: Callable[..., Any]) -> inspect.Signature | None:
    """The function's signature, or None if it takes a variable number of arguments or is no plain function."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    is_open = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values())
    return signature if isinstance(function, types.FunctionType) and not is_open else None


def _call_with(function: Callable[..., Any], keywords: tuple[str, ...], *values: Any) -> Any:
    count = len(values) - len(keywords)
    return function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))


def fuse(function: Callable[..., Any], /) -> Fused:
    """Compiles a function written in plain NumPy into as few passes over memory as it allows.

    It is traced once for each combination of ranks, dtypes, axes and flags; sizes and numbers arrive with each call.
    It may return an array, or a tuple or dict of them.
    """
    return function if isinstance(function, Fused) else Fused(function)
