"""Gives a result the chunks of its inputs, if a sort has changed them.

Otherwise Dask's own operators would make a task of every pair of a new chunk and an old one.
"""

import math
from typing import NamedTuple

from tilefold._dask.footprints import Chunks, chunk_size, cut_down
from tilefold._dask.nodes import Node, needed_for
from tilefold._dask.survey import Survey


class _Origin(NamedTuple):
    """The axis of a Dask input that a node's axis comes from. The size is first, so `max` prefers the larger input."""

    size: int
    chunks: Chunks
    axis: int


_Origins = dict[int, _Origin]  # By axis.


def result_chunks(survey: Survey, place: int) -> Chunks:
    chunks, needed = survey.footprints[place].chunks, needed_for(survey.nodes, [place])
    shape = survey.nodes[place].shape
    if 0 in shape or not needed & survey.moves:
        return chunks
    origins: dict[int, _Origins] = {}
    for each in sorted(needed):
        origins[each] = _origins_of(survey, each, origins)
    found = origins[place]
    taken = {axis: own.chunks[own.axis] for axis, own in found.items() if sum(own.chunks[own.axis]) == shape[axis]}
    size = max(map(chunk_size, [chunks, *(origin.chunks for origin in found.values())]))
    return cut_down(tuple(taken.get(axis, (extent,)) for axis, extent in enumerate(shape)), taken, size)


def _origins_of(survey: Survey, place: int, earlier: dict[int, _Origins]) -> _Origins:
    node = survey.nodes[place]
    if survey.is_lazy_input(place):
        chunks = survey.footprints[place].chunks
        return {axis: _Origin(math.prod(node.shape), chunks, axis) for axis in range(len(chunks))}
    origins: _Origins = {}
    for operand in node.operands:
        for old, axis in _places(survey.nodes[operand].shape, node).items():
            if (origin := earlier[operand].get(old)) and survey.nodes[operand].shape[old] != 1:
                origins[axis] = max(origin, origins.get(axis, origin))
    return origins


def _places(shape: tuple[int, ...], node: Node) -> dict[int, int]:
    """Which axis of the node each axis of an operand becomes."""
    match node.kind:
        case "view":
            return {old: axis for axis, (old, _) in enumerate(node.walks) if old >= 0}
        case "reshape":
            axes = {(math.prod(node.shape[:axis]), extent): axis for axis, extent in enumerate(node.shape)}
            return {old: axes[key] for old, n in enumerate(shape) if (key := (math.prod(shape[:old]), n)) in axes}
        case "slide":
            return {axis: axis for axis in range(len(shape))}
        case _:
            return {old: old + len(node.shape) - len(shape) for old in range(len(shape))}
