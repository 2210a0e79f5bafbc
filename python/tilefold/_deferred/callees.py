"""Describes NumPy's functions, Python's operators and arrays' methods to the extension."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._core import Callee, DeferredArray, DeferredScalar, Reading
from tilefold._deferred import data_shapes, layouts
from tilefold._trace import indexing, recorder
from tilefold._trace.traced import Traced

_READINGS = {operator.pow: Reading.POWER, np.power: Reading.POWER, operator.getitem: Reading.INDEX}
_READINGS |= dict.fromkeys((operator.floordiv, operator.mod, np.floor_divide, np.remainder, np.fmod), Reading.DIVISION)
_EXACT = {operator.add, operator.sub, operator.mul, operator.truediv, np.add, np.subtract, np.multiply, np.divide}
_MOVES = {operator.getitem, np.take, np.take_along_axis, np.roll, np.pad, np.tile, np.meshgrid, np.diag, np.append}
_MOVES |= {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.searchsorted, np.digitize}
_SCATTERING = (np.add, np.subtract, np.multiply, np.minimum, np.maximum)
_OPERATOR_NAMES = {operator.getitem: "indexing", operator.setitem: "assignment"}
# These look only at shapes and dtypes.
_QUERIES = (np.ndim, np.shape, np.size, np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj)
_QUERIES_OF_SHAPES = (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
_WRITERS = {
    *"at byteswap copyto fill fill_diagonal nan_to_num partition place put put_along_axis putmask".split(),  # noqa: SIM905
    *"resize setfield setflags sort setattr assignment".split(),  # noqa: SIM905
    *"iadd isub imul itruediv ifloordiv imod imatmul iand ior ixor ilshift irshift ipow".split(),  # noqa: SIM905
}
_WRITING_PARAMETERS = {"out", "overwrite_input", "inplace"}
_HARMLESS = (*DEFERRED_TYPES, np.ndarray, np.generic, np.dtype, type, int, float, complex, str, slice, range)


def callee_for(function: Any) -> Any:
    if function in _QUERIES or function in _QUERIES_OF_SHAPES:
        return functools.partial(_on_outlines, function)
    if function is np.broadcast_arrays:
        return _broadcast_arrays
    if function is np.imag:
        return lambda val: val.imag
    if function is np.bincount or function is np.repeat:
        return getattr(data_shapes, function.__name__)
    owner = getattr(function, "__self__", None)
    if owner in _SCATTERING and function.__name__ == "at":
        return functools.partial(data_shapes.at, owner)
    name = f"{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else function.__name__
    module = getattr(function, "__module__", None)
    label = _OPERATOR_NAMES.get(function, name if module in (None, "_operator") else f"{module}.{name}")
    callee = Callee(
        function,
        label,
        _READINGS.get(function, Reading.ORDINARY),
        is_exact=function in _EXACT,
        only_moves=function in _MOVES,
        follows_layouts=function in layouts.ASKED,
    )
    if function is np.tile:
        return functools.partial(layouts.tile, callee)
    # `np.vectorize` makes a ufunc around any function, and with it keeps whatever that refers to.
    return (callee,) if "(vectorized)" in name else callee


def _outline(value: Any) -> Any:
    """An array or a scalar with a deferred one's shape and dtype, which takes no memory."""
    if type(value) is DeferredScalar:
        return np.zeros((), value.dtype)[()]
    return np.broadcast_to(np.zeros((), value._dtype), value.shape) if type(value) is DeferredArray else value


def _on_outlines(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_outline, args), **{key: _outline(value) for key, value in kwargs.items()})


def _broadcast_arrays(*arrays: Any, subok: bool = False) -> tuple[Any, ...]:
    """A step can be a view of only one array."""
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    given = [x if type(x) is DeferredArray else np.array(x, copy=None, subok=subok) for x in arrays]
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape, subok=subok) for x in given)


def _call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


@functools.cache
def method(name: str) -> Callee:
    return Callee(functools.partial(_call_method, name), name, only_moves=name in ("take", "repeat", "searchsorted"))


@functools.cache
def attribute(name: str) -> Callee:
    return Callee(operator.attrgetter(name), name)


def _after_assignment(x: Traced, key: Any, value: Any) -> Traced:
    changed = x.detached()
    changed[key] = value
    return changed


def _after_assignment_to_all(x: Traced, key: Any, value: Any) -> Traced:
    if not (indexing.is_all_of(key) or indexing.is_mask_of(x, key)):
        recorder.refuse("assignment to a part of an array")
    return _after_assignment(x, key, value)


ASSIGNED = Callee(_after_assignment_to_all, "assignment", Reading.INDEX)
ASSIGNED_IN_PART = Callee(_after_assignment, "assignment", Reading.INDEX)


def call_with_outs(callee: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For a ufunc with several results, such as `divmod`."""
    outs = kwargs["out"]
    if len(kwargs) == 1 and all(type(out) is DeferredArray for out in outs):
        results = callee.apply(args, {})
        pairs = list(zip(outs, results, strict=True))
        if all((out.shape, out.dtype) == (result.shape, result.dtype) for out, result in pairs):
            for out, result in pairs:
                out[...] = result
            return outs
    return callee.apply(args, kwargs)


def _out_after(function: Callable[..., Any], /, *args: Any, out: Any, **kwargs: Any) -> Traced:
    old = out[0] if type(out) is tuple else out
    changed: Traced = old.detached()
    function(*args, out=(changed,) if type(out) is tuple else changed, **kwargs)
    return changed


@functools.lru_cache(maxsize=1024)
def updated_out(callee: Callee) -> Callee:
    """For a call with `out`: the function that gives the new elements of `out`, and writes nothing."""
    return Callee(
        functools.partial(_out_after, callee.function), callee.name, _READINGS.get(callee.function, Reading.ORDINARY)
    )


def _is_harmless(value: Any) -> bool:
    """False for a function or a foreign object, which might write to an array that it is shown, or keep it."""
    if type(value) in (tuple, list):
        return all(map(_is_harmless, value))
    return value is None or value is Ellipsis or value is np._NoValue or issubclass(type(value), _HARMLESS)


def _names_of_arguments(function: Any, name: str, count: int) -> list[str] | None:
    """The parameters that the first `count` positional arguments go to. None if they cannot be found."""
    if getattr(function, "func", None) is _call_method:
        function = getattr(np.ndarray, name, None)
    try:
        return list(inspect.signature(function).parameters)[:count]
    except (TypeError, ValueError):
        return None


def may_write(function: Any, label: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call that its library runs may change an array among its arguments. True if unsure."""
    name = label.rpartition(".")[2]
    is_method = getattr(function, "func", None) is _call_method
    # Of `sort`, `partition` and `resize`, only the methods work in place. PyTorch marks such methods with a `_`.
    if (name in _WRITERS and (is_method or name not in ("sort", "partition", "resize"))) or name.endswith("_"):
        return function not in (operator.and_, operator.or_)
    if kwargs.keys() & _WRITING_PARAMETERS or not _is_harmless((args, tuple(kwargs.values()))):
        return True
    if is_method and name in ("conj", "conjugate"):
        return len(args) > 1
    # NumPy passes a ufunc's `out` by keyword.
    if len(args) <= 1 or isinstance(getattr(function, "__self__", function), np.ufunc):
        return False
    if getattr(function, "__module__", None) == "_operator":
        return False
    names = _names_of_arguments(function, name, len(args))
    return names is None or bool(_WRITING_PARAMETERS.intersection(names))
