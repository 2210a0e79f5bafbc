"""Follows the names of dimensions through an expression, so that `axis="time"` works and operands broadcast by name."""

import inspect
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

_ELEMENTWISE = {
    *("where", "clip", "astype", "round", "around", "nan_to_num", "copy", "erf", "sigmoid", "rsqrt", "real", "imag"),
    *("isclose", "allclose", "array_equal", "isposinf", "isneginf", "sinc", "fix", "tril", "triu", "stop_gradient"),
    *("ones_like", "zeros_like", "empty_like", "full_like"),
}
# These leave each result where its element was, so the axis keeps its coordinate.
_IN_PLACE = re.compile(r"(nan|log|group_)?cum.*|move_.*|(log_)?softmax|(layer|rms)_norm|[fb]fill|linear_recurrence")


class Coordinate(NamedTuple):
    values: Any
    attributes: dict[str, Any]


class Dimension(NamedTuple):
    name: str
    coordinate: Coordinate | None = None


Dimensions = tuple[Dimension, ...]


def _agree(a: Coordinate, b: Coordinate) -> bool:
    return np.array_equal(a.values, b.values) and a.attributes.get("units") == b.attributes.get("units")


def _union(all_dimensions: Sequence[Dimensions]) -> Dimensions:
    """In the order of the operand that has the most."""
    union: dict[str, Dimension] = {}
    for dimension in (each for dimensions in sorted(all_dimensions, key=len, reverse=True) for each in dimensions):
        known = union.setdefault(dimension.name, dimension)
        if known.coordinate is None:
            union[dimension.name] = dimension
        elif dimension.coordinate is not None and not _agree(known.coordinate, dimension.coordinate):
            raise ValueError(
                f"two operands have different coordinates along {dimension.name}; "
                "to pair their elements by position anyway, name the dimensions of one with --dims"
            )
    return tuple(union.values())


def _names_in(value: Any) -> list[str]:
    """The names that an argument gives as axes, if that is what it holds."""
    items = list(value) if isinstance(value, tuple | list) else [value]
    return items if all(type(item) is str for item in items) else []


def _numbered(value: Any, dimensions: Dimensions) -> Any:
    known = [dimension.name for dimension in dimensions]
    if unknown := [name for name in _names_in(value) if name not in known]:
        has = (
            f"it has {', '.join(known)}" if known else "its dimensions have no names, which --dims can give an operand"
        )
        raise ValueError(f"the array has no dimension {unknown[0]!r}; {has}")
    return known.index(value) if type(value) is str else tuple(map(known.index, value))


def _bound(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name, with the defaults. Empty if the function does not say."""
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return {}
    bound.apply_defaults()
    return bound.arguments


class Names:
    """Knows the dimensions of some arrays.

    A step that it cannot follow, such as a reshape, gives an array that has *lost* its names. That one may not meet an
    array with names, since nothing says which of their axes belong together.
    """

    def __init__(self) -> None:
        # None for an array that has lost them. Each array is kept alive, since its id is the key.
        self._known: dict[int, tuple[Any, Dimensions | None]] = {}

    def of(self, value: Any) -> Dimensions | None:
        return self._known[id(value)][1] if id(value) in self._known else None

    def give(self, value: Any, dimensions: Dimensions | None) -> Any:
        if dimensions is not None and getattr(value, "ndim", None) == len(dimensions):
            self._known[id(value)] = value, dimensions
        return value

    def elementwise(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        dimensions, args, kwargs = self._aligned(args, kwargs)
        return self.give(self._apply(function, args, kwargs), dimensions)

    def call(self, name: str, function: Callable[..., Any], like: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """`like` has the signature that `function` is called with."""
        if name in _ELEMENTWISE or (isinstance(like, np.ufunc) and like.signature is None):
            return self.elementwise(function, *args, **kwargs)
        kwargs = {"axis" if key == "dim" and _names_in(value) else key: value for key, value in kwargs.items()}
        first = args[0] if args else None
        dimensions = self._of_joined(first) if name == "concatenate" else self.of(first)
        # The labels of groups, and the indices of `take`, do not broadcast with the array.
        if (
            self.of(first) is not None
            and "axis" in _bound(like, args, kwargs)
            and not name.startswith(("group_", "take"))
        ):
            dimensions, args, kwargs = self._aligned(args, kwargs)
            if name == "average" and "weights" in kwargs and kwargs["weights"] is not None:
                kwargs["weights"] = np.broadcast_to(kwargs["weights"], args[0].shape)
        given = _bound(like, args, kwargs)
        axis = given.get("axis", kwargs.get("axis"))
        if _names_in(axis):
            numbers = _numbered(axis, dimensions or ())
            args = [numbers if value is axis else value for value in args]
            kwargs = kwargs | ({"axis": numbers} if "axis" in kwargs else {})
            axis = numbers
        result = self._apply(function, args, kwargs)
        if (
            dimensions is None
            or "axis" not in given
            or not hasattr(result, "ndim")
            or (name == "squeeze" and axis is None)
        ):
            return result
        axes = range(len(dimensions)) if axis is None else [each % len(dimensions) for each in np.ravel(axis)]
        levels = (Dimension("quantile"),) * np.ndim(given.get("q", 0))
        if result.ndim - len(levels) < len(dimensions):
            return self.give(result, levels + tuple(each for i, each in enumerate(dimensions) if i not in axes))
        changed = {} if _IN_PLACE.fullmatch(name) else {i: dimensions[i].name for i in axes}
        changed = dict.fromkeys(changed, "group") if name.startswith("group_") else changed
        return self.give(
            result, levels + tuple(Dimension(changed[i]) if i in changed else each for i, each in enumerate(dimensions))
        )

    def _of_joined(self, parts: Any) -> Dimensions | None:
        each = [self.of(part) or () for part in parts] if isinstance(parts, tuple | list) else []
        if len({tuple(name for name, _ in dimensions) for dimensions in each}) != 1:
            return None
        # Only the coordinates that all the parts share still hold.
        return (
            tuple(
                same[0] if all(own is same[0] for own in same) else Dimension(same[0].name)
                for same in zip(*each, strict=True)
            )
            or None
        )

    def unfollowed(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._apply(function, args, {})

    def transposed(self, array: Any) -> Any:
        dimensions = self.of(array)
        return self.give(self._apply(operator.attrgetter("T"), (array,), {}), dimensions and dimensions[::-1])

    def indexed(self, array: Any, index: Any) -> Any:
        result, dimensions = self._apply(operator.getitem, (array, index), {}), self.of(array)
        items = list(index) if isinstance(index, tuple) else [index]
        if dimensions is None or not all(item is Ellipsis or type(item) in (int, slice) for item in items):
            return result
        rest = items.index(Ellipsis) if Ellipsis in items else len(items)
        items[rest : rest + 1] = [slice(None)] * (len(dimensions) - len(items) + (Ellipsis in items))
        kept = [
            Dimension(name, coordinate and coordinate._replace(values=coordinate.values[item]))
            for (name, coordinate), item in zip(dimensions, items, strict=True)
            if type(item) is slice
        ]
        return self.give(result, tuple(kept))

    def _apply(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """The result has lost its operands' names, until it is given some."""
        result = function(*args, **kwargs)
        operands = [
            each for value in (*args, *kwargs.values()) for each in (value if type(value) in (list, tuple) else [value])
        ]
        if any(id(each) in self._known for each in operands) and getattr(result, "ndim", 0) > 0:
            self._known.setdefault(id(result), (result, None))
        return result

    def _aligned(self, args: Any, kwargs: dict[str, Any]) -> tuple[Dimensions | None, Any, dict[str, Any]]:
        named = [dimensions for value in (*args, *kwargs.values()) if (dimensions := self.of(value)) is not None]
        if not named:
            return None, args, kwargs
        union = _union(named)
        if union and any(id(value) in self._known and self.of(value) is None for value in (*args, *kwargs.values())):
            raise ValueError(
                "an array with named dimensions meets one that lost its names in a step such as reshape; "
                "to pair them by position, write x.reshape(x.shape) for the first"
            )

        def arranged(value: Any) -> Any:
            if (dimensions := self.of(value)) is None:
                return value
            own = [dimension.name for dimension in dimensions]
            ordered = value.transpose([own.index(name) for name, _ in union if name in own])
            return self.give(ordered[tuple(slice(None) if name in own else None for name, _ in union)], union)

        return union, list(map(arranged, args)), {key: arranged(value) for key, value in kwargs.items()}


class Replay(Names):
    """Also keeps each step with its operands, to repeat the work of an expression without reading it again."""

    def __init__(self) -> None:
        super().__init__()
        self._steps: list[Callable[[], Any]] = []

    def run(self) -> None:
        for step in self._steps:
            step()

    def _apply(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self._steps.append(partial(function, *args, **kwargs))
        return super()._apply(function, args, kwargs)
