"""Routes a call that has a complex number or a time among its arguments, or that asks for such a dtype."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tilefold._arrays import encoding
from tilefold._core import REDUCTIONS, SCANS
from tilefold._trace import complex_numbers, times
from tilefold._trace.encoded import Encoded, common_dtype, converted, joined, on_each_part
from tilefold._trace.function_table import stored_in
from tilefold._trace.numpy_functions import where
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import Traced, as_traced, static

# These only move the elements of their first argument, or put zeros among them.
_MOVE_NAMES = """
reshape ravel flatten transpose swapaxes moveaxis expand_dims squeeze flip flipud fliplr split broadcast_to
matrix_transpose atleast_1d atleast_2d copy take take_along_axis roll tile repeat diagonal diag
sliding_window_view tril triu pad concatenate stack hstack vstack dstack column_stack
"""
_MOVES = set(_MOVE_NAMES.split())
# These would treat the parts alike.
_NO_MOVES = {"dtype", "constant_values", "maximum", "minimum", "mean"}
# The implementations for reals are written with operations that take any dtype.
_GENERIC = {*REDUCTIONS, *SCANS, *"amin amax ptp norm diff ndim shape size cumulative_sum cumulative_prod".split()}  # noqa: SIM905


def _kind_for(*values: Any) -> ModuleType:
    flat = [x for value in values for x in (value if type(value) in (tuple, list) else [value])]
    is_time = any(encoding.is_encoded(x) and as_traced(x).dtype.kind in "mM" for x in flat)
    return times if is_time else complex_numbers


def is_involved(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    values = [x for value in (*args, *kwargs.values()) for x in (value if type(value) in (tuple, list) else [value])]
    place = {"astype": 1, "zeros_like": 1, "ones_like": 1, "empty_like": 1, "full_like": 2}.get(name, len(args))
    dtype = kwargs.get("dtype", args[place] if place < len(args) else None)
    return any(map(encoding.is_encoded, values)) or encoding.is_encoded_dtype(dtype)


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    is_generic = np.dtype(dtype).kind in "mM" and np.datetime_data(dtype)[0] == "generic"
    result = converted(x, x.dtype if is_generic and x.dtype.kind == np.dtype(dtype).kind else dtype)
    return result.copy() if copy and result is x else result


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    value = converted(fill_value, dtype or a.dtype)
    return np.broadcast_to(value, a.shape if shape is None else shape).copy()


def _where(condition: Any, x: Any, y: Any) -> Any:
    condition = converted(condition, bool) if encoding.is_encoded(condition) else condition
    if not encoding.is_encoded_dtype(dtype := common_dtype([x, y])):
        return where(condition, x, y)
    pairs = zip(converted(x, dtype).parts, converted(y, dtype).parts, strict=True)
    return joined([where(condition, *pair) for pair in pairs], dtype)


_FOR_ANY_DTYPE: dict[str, Callable[..., Any]] = {
    "astype": _astype,
    "where": _where,
    "full_like": _full_like,
    "ones_like": lambda a, dtype=None, *, shape=None: _full_like(a, 1, dtype, shape=shape),
    **dict.fromkeys(
        ("zeros_like", "empty_like"), lambda a, dtype=None, *, shape=None: _full_like(a, 0, dtype, shape=shape)
    ),
    "append": lambda arr, values, axis=None: np.concatenate([as_traced(arr), as_traced(values)], axis),
}
FOR_EVERY_ENCODING = _MOVES | _FOR_ANY_DTYPE.keys() | {"diff"}


def call_function(name: str, real: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`real` is the implementation for real numbers."""
    if name in _GENERIC:
        return real(*args, **kwargs)
    kwargs = dict(kwargs)
    out = kwargs.pop("out", None)
    if kwargs.get("dtype") is None:
        kwargs.pop("dtype", None)
    words = {*kwargs, *(x for x in (*args, *kwargs.values()) if isinstance(x, str))}
    if name in _MOVES and args and not words & _NO_MOVES:
        return stored_in(out, on_each_part(real, *args, **kwargs))
    if name in _FOR_ANY_DTYPE:
        return _FOR_ANY_DTYPE[name](*args, **kwargs)
    if (function := _kind_for(*args).FUNCTIONS.get(name)) is None:
        refuse(f"{name} of complex numbers or times")
    return stored_in(out, function(real, *args, **kwargs))


def call_ufunc(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    return _kind_for(*inputs).call_ufunc(ufunc, inputs)


def reduce(name: str, x: Encoded, options: dict[str, Any]) -> Any:
    return _kind_for(x).reduce(name, x, options)


def scan(name: str, x: Encoded, axis: Any) -> Any:
    flat: Traced = x.ravel() if axis is None else x
    return _kind_for(x).scan(name, flat, static(axis) or 0)
