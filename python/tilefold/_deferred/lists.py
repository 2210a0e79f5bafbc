"""A list of numbers that is passed to a fused function is an array there, in arithmetic and in NumPy's functions.

What picks a number from it or changes it goes to the caller's list, and keeps the meaning that it has for a list.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion

METHODS = {"append", "clear", "count", "extend", "index", "insert", "pop", "remove", "reverse", "sort"}
_MAX_DEPTH = 32
_NUMBERS = (int, float, np.number, np.bool_)
# By the id of each deferred array: the caller's list, and the elements that the array had when the two last agreed.
_OPEN: dict[int, tuple[list[Any], Any]] = {}


def as_array(value: Any) -> Any:
    """None unless it is a list of numbers, or of equally long lists of them."""
    first = value
    for _ in range(_MAX_DEPTH):
        if type(first) not in (list, tuple) or not first:
            break
        first = first[0]
    try:
        is_data = type(value) is list and isinstance(first, _NUMBERS) and _core.is_plain_data(value)
        return data if is_data and conversion.has_kernel_dtype(data := np.asarray(value)) else None
    except ValueError:
        return None


def register(deferred: Any, items: list[Any], data: Any) -> None:
    _OPEN[id(deferred)] = (items, data.copy())


def is_list(deferred: Any) -> bool:
    return id(deferred) in _OPEN


def write_back(deferred: Any) -> None:
    """Repeats on the list what was written to the array, as by `a *= 2` or through a row."""
    items, before = _OPEN[id(deferred)]
    if (now := _core.settled(deferred)).tobytes() == before.tobytes():
        return
    for *outer, last in np.argwhere((now != before) & ((now == now) | (before == before))).tolist():
        functools.reduce(operator.getitem, outer, items)[last] = now[(*outer, last)].item()
    register(deferred, items, now)


def unregister(deferred: Any) -> None:
    del _OPEN[id(deferred)]


def _real(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_real, value))
    return _core.settled(value).tolist() if type(value) is _core.DeferredArray else _core.settled(value)


def _change(deferred: Any, change: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Changes the caller's list, and gives the array the list's new elements."""
    args = _real(args)
    write_back(deferred)
    items, before = _OPEN[id(deferred)]
    result = change(items, *args, **kwargs)
    # A history grows by one number at a time, and converting all of it each time would be slow.
    is_one_more = change is list.append and before.ndim == 1 and isinstance(args[0], _NUMBERS)
    data = np.append(before, args[0]) if is_one_more else as_array(items)
    if data is None:
        data = np.fromiter(items, object if items else float, len(items))
    _core.rebind_list(deferred, data)
    register(deferred, items, data)
    return result


def call_method(deferred: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _change(deferred, getattr(list, name), *args, **kwargs)


def ask(deferred: Any, operation: str, *args: Any) -> Any:
    """Applies a function of `operator` as the list would. NotImplemented if the array is to do it."""
    if not is_list(deferred):
        return NotImplemented
    if operation == "truth":
        return len(deferred) > 0
    is_list_key = isinstance(args[0], int | np.integer | slice)
    if (operation in ("setitem", "delitem") and is_list_key) or (
        operation == "iadd" and type(args[0]) in (list, tuple)
    ):
        _change(deferred, getattr(operator, operation), *args)
        return True
    if operation != "getitem" or not is_list_key or (deferred.ndim > 1 and not isinstance(args[0], slice)):
        return NotImplemented
    if isinstance(args[0], slice):
        return deferred.copy()[args[0]]
    write_back(deferred)
    return _OPEN[id(deferred)][0][args[0]]
