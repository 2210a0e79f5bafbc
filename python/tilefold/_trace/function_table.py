"""A table from NumPy's functions, and from the names of array methods, to their implementations for tracers."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tilefold._trace.recorder import current, refuse
from tilefold._trace.traced import Traced, as_traced, static

_Function = TypeVar("_Function", bound=Callable[..., Any])


class FunctionTable:
    """Each module fills a table of its own. `FunctionTable(a, b)` has the entries of both `a` and `b`."""

    def __init__(self, *parts: "FunctionTable") -> None:
        self.functions: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.methods: dict[str, Callable[..., Any]] = {}
        for part in parts:
            self.functions |= part.functions
            self.methods |= part.methods

    def implements(self, *functions: Callable[..., Any], methods: str = "") -> Callable[[_Function], _Function]:
        """A decorator that adds an implementation of these NumPy functions and of these space-separated methods.

        The table handles `out` and `device`. Any other argument that the implementation lacks is refused by name.
        """

        def add(function: _Function) -> _Function:
            @functools.wraps(function)
            def checked(*args: Any, **kwargs: Any) -> Any:
                signature = inspect.signature(function)
                kwargs = {key: value for key, value in kwargs.items() if value is not np._NoValue}
                out = kwargs.pop("out", None)
                if "device" in kwargs and kwargs["device"] in (None, Traced.device):
                    del kwargs["device"]
                try:
                    signature.bind(*args, **kwargs)
                except TypeError as error:
                    refuse(f"this call of {(methods.split() or [functions[0].__name__])[0]} ({error})")
                return stored_in(out, function(*args, **kwargs))

            self.functions.update(dict.fromkeys(functions, checked))
            self.methods.update(dict.fromkeys(methods.split(), checked))
            return function

        return add


def stored_in(out: Any, result: Any) -> Any:
    """Unlike a ufunc's, the result of a reduction or a scan does not broadcast to `out`."""
    if out is not None and as_traced(out).shape != result.shape:
        raise ValueError(f"{current().name}: out has shape {static(out.shape)}; expected {static(result.shape)}")
    return result if out is None else as_traced(out).assign(result)
