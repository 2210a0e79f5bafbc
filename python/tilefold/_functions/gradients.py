"""Gradients of plain NumPy functions."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._deferred.arguments import is_container
from tilefold._deferred.reach import Reach
from tilefold._functions.fuse import Fused
from tilefold._functions.substitutes import with_substitutes
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder, trees
from tilefold._trace.operations import Operation, as_data
from tilefold._trace.traced import Traced, as_traced, lift, wrap

_stop_gradient = TraceCache(
    Operation("stop_gradient", lambda x: wrap(_core.stop_gradient(lift(x))), lambda x: (as_data(x),))
)


def stop_gradient(x: Any) -> Any:
    """The same elements, as a constant for all gradients."""
    return _stop_gradient.run((x,))


def _flattened(value: Any) -> tuple[list[Any], Any]:
    leaves = []

    def classify(item: Any) -> trees.Leaf | trees.Fixed | None:
        if is_container(item):
            return None
        if item is None:
            return trees.Fixed(type(None), None)
        leaves.append(item)
        return trees.Leaf()

    return leaves, trees.flatten(value, classify)


def _dtype_of(x: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = (
        x._dtype if type(x) in DEFERRED_TYPES else x.dtype if isinstance(x, Traced) else np.asarray(x).dtype
    )
    return dtype


def _has_floats(x: Any) -> bool:
    return _dtype_of(x).kind == "f" or _dtype_of(x).name == "bfloat16"


class _TracedPass:
    """Differentiates on tracers, where the whole function is one graph."""

    def __init__(self) -> None:
        self._variables: list[_core.Tensor] = []
        self._results: list[_core.Tensor] = []

    def variable_for(self, x: Any) -> Any:
        self._variables.append(_core.variable_for(lift(x)))
        return Traced(self._variables[-1]).with_origin(as_traced(x).origin)

    def add_result(self, x: Any) -> Any:
        self._results.append(lift(x))
        return x

    def stop(self) -> None:
        """A graph has no end to mark."""

    def pull_back(self, cotangents: list[Any]) -> list[Any]:
        pairs = [(result, lift(x)) for result, x in zip(self._results, cotangents, strict=True) if x is not None]
        return list(map(Traced, _core.gradients_of([x for x, _ in pairs], [x for _, x in pairs], self._variables)))


class _Pullback:
    """Calls a function, and keeps what it takes to pull cotangents of its results back to its arguments."""

    def __init__(self, name: str, function: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool) -> None:
        self._name = name
        self.aux: Any = None
        leaves, self._structure = _flattened(primals)
        for leaf in leaves:
            if not _has_floats(leaf):
                raise TypeError(f"{name}: a gradient is asked for an argument of {_dtype_of(leaf)}; expected floats")
        self._outlines = [(np.shape(x), _dtype_of(x)) for x in leaves]
        self.recorded: Any = _core.TapedFunction() if recorder.active.recording is None else _TracedPass()
        try:
            value = function(*trees.unflatten(self._structure, map(self.recorded.variable_for, leaves)))
            if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
                raise TypeError(f"{name}: with has_aux, the function must return a pair")
            value, self.aux = value if has_aux else (value, None)
            results, self._result_structure = _flattened(value)
            if any(_dtype_of(x).kind == "c" for x in results):
                raise TypeError(f"{name}: the function gives complex numbers; a gradient is taken of real ones")
            self.result_types = [(np.shape(x), _dtype_of(x), _has_floats(x)) for x in results]
            self.value = trees.unflatten(self._result_structure, map(self.recorded.add_result, results))
        finally:
            self.recorded.stop()

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        given, structure = _flattened(cotangent)
        if _skeleton(structure) != _skeleton(self._result_structure):
            raise TypeError(f"{self._name}: the cotangent is not built of tuples, lists and dicts as the result is")
        cotangents = []
        for x, (shape, dtype, has_floats) in zip(given, self.result_types, strict=True):
            if has_floats and np.shape(x) != shape:
                raise ValueError(f"{self._name}: a cotangent has shape {np.shape(x)}; expected {shape}")
            is_ready = isinstance(x, np.ndarray) and _dtype_of(x) == dtype
            cotangents.append(None if not has_floats else x if is_ready else _converted(x, dtype))
        found = zip(self.recorded.pull_back(cotangents), self._outlines, strict=True)
        gradients: tuple[Any, ...] = trees.unflatten(
            self._structure, (np.zeros(*outline)[()] if x is None else x for x, outline in found)
        )
        return gradients


def _skeleton(structure: Any) -> Any:
    """A list will do for a tuple."""
    if not isinstance(structure, trees.Branch):
        return structure
    return structure.keys, [_skeleton(child) for child in structure.children]


def _converted(x: Any, dtype: np.dtype[Any]) -> Any:
    if type(x) in DEFERRED_TYPES or isinstance(x, Traced):
        return x if _dtype_of(x) == dtype else np.astype(x, dtype)
    return np.asarray(x, dtype)[()]


class _Derived(Fused):
    """A fused function that we have written around a user's."""

    def __init__(self, body: Callable[..., Any], users: Any, name: str, rebuild: Any = None) -> None:
        super().__init__(body, strict=isinstance(users, Fused) and users._is_strict)
        self._users = users
        self._rebuild = rebuild
        self._name = self.__name__ = name

    @functools.cached_property
    def _reach(self) -> Reach:
        return self._users._reach if isinstance(self._users, Fused) else Reach(self._users)

    def _joins_caller(self, values: tuple[Any, ...]) -> bool:
        return True

    def __reduce__(self) -> Any:
        return self._rebuild


def _positions(argnums: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, argnums if isinstance(argnums, tuple | list) else (argnums,)))
    except TypeError:
        raise TypeError(f"argnums is {argnums!r}; expected an integer, or a tuple of them") from None


def _gradient_function(function: Any, argnums: Any, has_aux: bool, gives_value: bool) -> Fused:
    if not callable(function):
        raise TypeError(f"{function!r} is not callable")
    positions = _positions(argnums)
    name = f"grad_{getattr(function, '__name__', type(function).__name__)}"
    plain = with_substitutes(function)

    def body(*args: Any, **kwargs: Any) -> Any:
        places = [i % len(args) for i in positions if -len(args) <= i < len(args)]
        if len(set(places)) < len(positions):
            raise TypeError(f"{name}: argnums is {argnums}; expected distinct positions among {len(args)} arguments")

        def of_variables(*variables: Any) -> Any:
            given = dict(zip(places, variables, strict=True))
            return plain(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)

        pullback = _Pullback(name, of_variables, tuple(args[i] for i in places), has_aux)
        if is_container(pullback.value) or pullback.value is None or pullback.result_types[0][::2] != ((), True):
            found = (
                "no array"
                if is_container(pullback.value) or pullback.value is None
                else "{1} of shape {0}".format(*pullback.result_types[0])
            )
            raise TypeError(
                f"{name}: the function gives {found}; a gradient is taken of one float, so sum it or use vjp"
            )
        gradients = pullback(1.0)
        gradient = gradients if isinstance(argnums, tuple | list) else gradients[0]
        if gives_value:
            return ((pullback.value, pullback.aux) if has_aux else pullback.value), gradient
        return (gradient, pullback.aux) if has_aux else gradient

    functools.update_wrapper(body, function, updated=())
    return _Derived(body, function, name, (_gradient_function, (function, argnums, has_aux, gives_value)))


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Fused:
    """The gradient of a function that gives one float, for its arguments at `argnums`, as a fused function.

    Such an argument is an array of floats, a float, or tuples, lists and dicts of those. With `has_aux`, the function
    gives a pair, whose second part is returned beside the gradient.
    """
    return _gradient_function(function, argnums, has_aux, gives_value=False)


def value_and_grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Fused:
    """As `grad`, for a function that gives the pair of the value and the gradient."""
    return _gradient_function(function, argnums, has_aux, gives_value=True)


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Calls the function. Gives its result, and a function from a cotangent of that to a gradient for each primal."""
    if not callable(function):
        raise TypeError(f"{function!r} is not callable")
    name = f"vjp_{getattr(function, '__name__', type(function).__name__)}"
    is_outermost = not _core.is_in_fused_call() and recorder.active.recording is None
    made: list[_Pullback] = []

    def forward(*values: Any) -> Any:
        made.append(pullback := _Pullback(name, with_substitutes(function), values, has_aux))
        if is_outermost:
            if isinstance(pullback.recorded, _TracedPass):
                raise TypeError(f"{name}: on Dask arrays, call vjp and its pullback inside one fused function")
            pullback.recorded.outlive_call()
        results, pullback.value, pullback.aux = (pullback.value, pullback.aux), None, None
        return results

    value, aux = _Derived(forward, function, name)(*primals) if is_outermost else forward(*primals)
    pullback = _Derived(made[0].__call__, None, name) if is_outermost else made[0]
    return (value, pullback, aux) if has_aux else (value, pullback)
