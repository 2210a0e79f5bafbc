"""Tracks which library an array came from, and refuses calls that would mean something else in that library."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tilefold._arrays import dataframes, pytorch


class Labels(NamedTuple):
    """Identifies a pandas index. Within one call, equal indexes have equal `Labels`."""

    identity: Hashable
    has_other_numbers: bool  # Its labels may be numbers other than 0, 1, 2..., so `x[0]` need not be the first element.


class Origin(NamedTuple):
    """The library and the indexes of an array. A NumPy array has None instead of an `Origin`."""

    library: str
    labels: tuple[Labels | None, ...] = ()  # One for each axis of a column or a table.

    @property
    def is_table(self) -> bool:
        return len(self.labels) == 2


TORCH = Origin("torch")
LIST = Origin("list")
_COMMON_TYPES = {np.ndarray, int, float, bool, type(None)}


class HasOrigin:
    """The base class of tracers."""

    __slots__ = ("origin",)
    origin: Origin | None


def origin_of(value: object, indexes: list[Any]) -> Origin | None:
    """Finds the origin of a value. `indexes` lists the call's distinct pandas indexes, and new ones are added to it."""
    if isinstance(value, HasOrigin):
        return value.origin
    if (kind := dataframes.kind_of(value)) is None:
        return TORCH if pytorch.is_tensor(value) else LIST if isinstance(value, list) else None
    if not kind.has_index:
        return Origin(kind.library, (None,) * (1 + kind.is_table))
    return Origin(kind.library, tuple(_labels_of(index, indexes) for index in value.axes))  # type: ignore[attr-defined]


def _labels_of(index: Any, indexes: list[Any]) -> Labels:
    place = next((i for i, known in enumerate(indexes) if len(known) == len(index) and known.equals(index)), None)
    if place is None:
        place = len(indexes)
        indexes.append(index)
    first = indexes[place]
    counts_from_zero = (getattr(first, "start", None), getattr(first, "step", None)) == (0, 1)
    has_no_numbers = first.dtype.kind in "mM" or first.dtype == "str"
    return Labels(place, not counts_from_zero and not has_no_numbers)


def _common_labels(name: str, a: Labels | None, b: Labels | None) -> Labels | None:
    if a is not None and b is not None and a.identity != b.identity:
        raise ValueError(
            f"{name}: the indexes of two pandas operands differ, and Tilefold pairs elements by position; "
            "align them first, as with a.align(b), or pass .to_numpy() of them"
        )
    return a or b


def combined(name: str, origins: Iterable[Origin | None]) -> Origin | None:
    """The origin of an element-wise result. Refuses operands whose elements pandas would pair in another way."""
    result: Origin | None = None
    for origin in origins:
        if origin is None or origin == LIST:
            continue
        first = result or origin
        rank = max(len(first.labels), len(origin.labels))
        a, b = ((None,) * (rank - len(each.labels)) + each.labels for each in (first, origin))
        library = origin.library if first == TORCH else first.library
        result = Origin(library, tuple(_common_labels(name, *pair) for pair in zip(a, b, strict=True)))
    return result


def of_product(name: str, a: Origin | None, b: Origin | None) -> Origin | None:
    """The origin of `a @ b`, whose inner axes pandas aligns."""
    if a is None or b is None or not a.labels or not b.labels:
        return TORCH if TORCH in (a, b) else None
    _common_labels(name, a.labels[-1], b.labels[0])
    labels = a.labels[:-1] + b.labels[1:]
    return Origin(a.library, labels) if labels else None


def _labelled(values: Iterable[Any]) -> list[Any]:
    """Picks out the columns, tables and tracers, also from inside tuples."""
    found = []
    for value in values:
        if type(value) is tuple:
            found += _labelled(value)
        elif type(value) not in _COMMON_TYPES and (isinstance(value, HasOrigin) or dataframes.kind_of(value)):
            found.append(value)
    return found


def check_aligned(name: str, values: Iterable[Any], indexes: list[Any]) -> None:
    """Raises if operands that broadcast against each other have different pandas indexes."""
    if len(labelled := _labelled(values)) > 1:
        combined(name, [origin_of(value, indexes) for value in labelled])


def check_aligned_along(name: str, x: Any, other: Any, axis: Any, indexes: list[Any]) -> None:
    """Like `check_aligned`, but a one-dimensional `other` is matched with `axis` of `x`."""
    if len(_labelled((x, other))) < 2:
        return
    a, b = origin_of(x, indexes), origin_of(other, indexes)
    if a is not None and b is not None and a.is_table and not b.is_table and np.ndim(axis) <= 1:
        first = axis[0] if isinstance(axis, tuple | list) and axis else axis
        a = Origin(a.library, (a.labels[0] if first in (0, -2) else a.labels[1],))
    elif a is not None and b is not None and isinstance(axis, tuple | list) and axis and axis[0] in (1, -1):
        a = Origin(a.library, a.labels[::-1])
    combined(name, (a, b))


class _DefaultAxis(int):
    """A default axis, which `is` can tell apart from the same number passed by the caller.

    The extension knows this class by name and reads it as an int, so calls on plain arrays pay nothing for it.
    """


LAST_AXIS = _DefaultAxis(-1)


def check_no_table(name: str, x: Any) -> None:
    """Refuses a table in a call without an axis.

    The table's library would work down each column, and NumPy's defaults do not.
    """
    for value in _labelled((x,)):
        kind = value.origin if isinstance(value, HasOrigin) else dataframes.kind_of(value)
        if kind is not None and kind.is_table:
            raise TypeError(
                f"{name}: a {kind.library} table has no default axis here; "
                "pass axis=0 to go down each column, axis=1 to go along each row, or .to_numpy() of it"
            )


def with_plain_axis(name: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Replaces `LAST_AXIS` by -1, unless there is a table among the arguments."""
    if not any(value is LAST_AXIS for value in arguments):
        return arguments
    check_no_table(name, arguments)
    return tuple(-1 if value is LAST_AXIS else value for value in arguments)
