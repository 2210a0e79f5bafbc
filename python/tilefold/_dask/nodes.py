"""The nodes of a traced graph with the shapes of one call, and how to apply its views to Dask arrays."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from dask.array.overlap import sliding_window_view
from dask.array.wrap import empty

NodeKind = Literal[
    "known",
    "input",
    "range",
    "map",
    "view",
    "broadcast",
    "reshape",
    "reduce",
    "scan",
    "window",
    "select",
    "sort",
    "state",
    "custom",
    "concatenate",
    "slide",
    "gather",
]


class Node(NamedTuple):
    """Operands are indices into the list of nodes. A node that sweeps is followed by its state nodes."""

    kind: NodeKind
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    operands: tuple[int, ...]
    place: int = 0  # An input's index among the call's arrays, or a state's among those of its node.

    axes: tuple[int, ...] = ()
    state_dtypes: tuple[np.dtype[Any], ...] = ()  # A chunk's state: its scalars, then the exponents of some.
    scaled_scalars: tuple[int, ...] = ()  # The indices of the scalars that have an exponent.
    is_ordered: bool = False  # The reduction does not commute.
    has_positions: bool = False  # Its last state is a position among the reduced elements.
    is_reversed: bool = False
    carry_dtypes: tuple[np.dtype[Any], ...] = ()
    has_gaps: bool = False  # A selection counts the keys that are no gaps.
    skips_gaps: bool = False  # Its ranks follow from that count.
    halo: tuple[int, int] = (0, 0)  # How far a window reaches back and ahead.

    origin: tuple[int, ...] = ()  # A view's first element, in its operand.
    walks: tuple[tuple[int, int], ...] = ()  # For each of its axes: the operand's dimension or -1, and the step.

    @property
    def state_size(self) -> int:
        return len(self.state_dtypes)


def needed_for(nodes: Sequence[Node], roots: Iterable[int]) -> set[int]:
    """The roots, and all that they are computed from."""
    needed = set(roots)
    for place in reversed(range(len(nodes))):
        if place in needed:
            needed.update(nodes[place].operands)
    return needed


def viewed(array: Any, node: Node) -> Any:
    """Applies a view or a reshape to a Dask array."""
    if 0 in node.shape:
        return empty(node.shape, dtype=node.dtype, chunks=-1)
    if node.kind == "slide":
        return sliding_window_view(array, node.shape[-1], node.axes[0])
    if node.kind == "reshape":
        try:
            return array.reshape(node.shape)
        except NotImplementedError:
            # Dask only joins axes or splits them, in one step.
            return array.ravel().reshape(node.shape)

    index: list[int | slice] = list(node.origin)
    for (dimension, step), extent in zip(node.walks, node.shape, strict=True):
        if dimension >= 0:
            stop = node.origin[dimension] + extent * step
            index[dimension] = slice(node.origin[dimension], stop if stop >= 0 else None, step)
    walked = [dimension for dimension, _ in node.walks if dimension >= 0]
    array = array[tuple(index)].transpose([sorted(walked).index(dimension) for dimension in walked])
    return array[tuple(slice(None) if dimension >= 0 else None for dimension, _ in node.walks)]
