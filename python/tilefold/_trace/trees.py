"""Takes tuples, lists and dicts apart into their leaves and a hashable structure, and puts them together again."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple


class Leaf(NamedTuple):
    """A placeholder for the next `size` leaves. A masked array has two: its data and its mask."""

    size: int = 1
    origin: Any = None  # The library that an array came from, or the dtype that its leaves encode.


class Fixed(NamedTuple):
    """A value that is part of the structure. Its type keeps 1 apart from 1.0."""

    kind: type
    value: Any


class Branch(NamedTuple):
    kind: type
    keys: tuple[Any, ...] | None
    children: tuple[Any, ...]


def flatten(value: Any, classify: Callable[[Any], Leaf | Fixed | None]) -> Hashable:
    """Returns the structure of `value`. `classify` collects the leaves, and returns None for a container."""
    if (end := classify(value)) is not None:
        return end
    keys = tuple(value) if isinstance(value, dict) else None
    children = value if keys is None else value.values()
    return Branch(type(value), keys, tuple(flatten(child, classify) for child in children))


def unflatten(structure: Any, leaves: Iterator[Any], join: Callable[..., Any] = lambda _, leaf: leaf) -> Any:
    """Rebuilds a value from its structure. `join` makes one value from a Leaf's origin and its leaves."""
    if isinstance(structure, Leaf):
        return join(structure.origin, *(next(leaves) for _ in range(structure.size)))
    if isinstance(structure, Fixed):
        return structure.value
    children = [unflatten(child, leaves, join) for child in structure.children]
    if structure.keys is not None:
        return dict(zip(structure.keys, children, strict=True))
    return getattr(structure.kind, "_make", structure.kind)(children)


def arranger(structure: Any, join: Callable[..., Any] | None = None) -> Callable[[list[Any]], Any] | None:
    """A function that rebuilds the value from a list of its leaves, or None if the value is a single leaf."""
    if join is not None:
        return lambda leaves: unflatten(structure, iter(leaves), join)
    if isinstance(structure, Leaf):
        return None
    if (
        isinstance(structure, Branch)
        and structure.kind is tuple
        and all(isinstance(c, Leaf) for c in structure.children)
    ):
        return tuple
    return lambda leaves: unflatten(structure, iter(leaves))
