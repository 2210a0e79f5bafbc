"""A list of numbers that is passed to a fused function is an array there. Changes to it still reach the caller."""

from typing import Any

import numpy as np

from tilefold import _core

METHODS = {"append", "clear", "count", "extend", "index", "insert", "pop", "remove", "reverse"}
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
        return data if is_data and _core.is_deferrable(data := np.asarray(value)) else None
    except ValueError:
        return None


def register(deferred: Any, items: list[Any], data: Any) -> None:
    _OPEN[id(deferred)] = (items, data.copy())


def is_list(deferred: Any) -> bool:
    return id(deferred) in _OPEN


def write_back(deferred: Any) -> None:
    items, before = _OPEN[id(deferred)]
    if (now := _core.settled(deferred)).tobytes() != before.tobytes():
        items[:] = now.tolist()


def unregister(deferred: Any) -> None:
    del _OPEN[id(deferred)]


def call_method(deferred: Any, name: str, /, *args: Any) -> Any:
    """Calls the method on the caller's list, and gives the array the list's new elements."""
    write_back(deferred)
    items, before = _OPEN[id(deferred)]
    result = getattr(items, name)(*args)
    # A history grows by one number at a time, and converting all of it each time would take quadratic time.
    is_one_more = name == "append" and before.ndim == 1 and isinstance(args[0], _NUMBERS)
    data = np.append(before, args[0]) if is_one_more else as_array(items)
    if data is None:
        data = np.fromiter(items, object if items else float, len(items))
    _core.rebind_list(deferred, data)
    register(deferred, items, data)
    return result
