"""What a task needs in order to compute one chunk of a node."""

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

Lengths = tuple[int, ...]
Chunks = tuple[Lengths, ...]
# For each dimension of a stored array: the node's dimension with which it is cut, or None if it is read whole.
Alignment = tuple[int | None, ...]


class Clash(Exception):
    """No chunking suits all the operands, so one of them has to be stored."""


@dataclass(frozen=True)
class Footprint:
    chunks: Chunks
    reads: Mapping[int, Alignment] = field(default_factory=dict)
    fixed: frozenset[int] = frozenset()  # Dimensions whose chunking must not change.
    halos: Mapping[int, tuple[int, int]] = field(default_factory=dict)

    @staticmethod
    def of_stored(node: int, chunks: Chunks) -> "Footprint":
        alignment = tuple(None if sum(lengths) == 1 else axis for axis, lengths in enumerate(chunks))
        return Footprint(tuple(_common([lengths]) for lengths in chunks), {node: alignment})

    @property
    def cut_axes(self) -> list[int]:
        return [axis for axis, lengths in enumerate(self.chunks) if len(lengths) > 1]

    def moved(self, places: Mapping[int, int], shape: Sequence[int]) -> "Footprint":
        """The footprint of a result of `shape` in which dimension `d` becomes `places[d]`.

        The other dimensions are read whole, and are one chunk in the result.
        """
        chunks = list(whole(shape))
        for axis, place in places.items():
            chunks[place] = self.chunks[axis]
        made = {axis for axis, extent in enumerate(shape) if extent != 1} - set(places.values())
        return Footprint(
            tuple(chunks),
            {node: tuple(None if a is None else places.get(a) for a in axes) for node, axes in self.reads.items()},
            frozenset(made | {places[axis] for axis in self.fixed if axis in places}),
            {places[axis]: halo for axis, halo in self.halos.items()},
        )

    def pinned(self, axes: Iterable[int]) -> "Footprint":
        """This footprint with a single chunk along these axes."""
        chunks, axes = list(self.chunks), {axis for axis in axes if sum(self.chunks[axis]) != 1}
        for axis in axes:
            if axis in self.fixed and len(chunks[axis]) > 1:
                raise Clash
            chunks[axis] = (sum(chunks[axis]),)
        halos = {axis: halo for axis, halo in self.halos.items() if axis not in axes}
        return Footprint(tuple(chunks), self.reads, self.fixed | axes, halos)

    def in_whole_rows(self, axes: Sequence[int]) -> "Footprint":
        """Pins these axes, and cuts the others finer, so that chunks stay the size that they were."""
        rows = self.pinned(axes)
        if not all(map(sum, self.chunks)):
            return rows
        held = {*rows.fixed, *rows.halos}
        chunks = cut_down(rows.chunks, held, chunk_size(self.chunks))
        # Rounding leaves chunks up to twice the size. Beyond that, a held axis is to blame, and storing frees it.
        if chunk_size(chunks) > 2 * chunk_size(self.chunks) and any(max(chunks[axis]) > 1 for axis in held - {*axes}):
            raise Clash
        finer = {axis for axis, lengths in enumerate(chunks) if lengths != rows.chunks[axis]}
        return replace(rows, chunks=chunks, fixed=rows.fixed | finer)

    def widened(self, axis: int, halo: tuple[int, int]) -> "Footprint":
        """This footprint with a halo along `axis`. Chunks shorter than the window are joined."""
        lengths = _at_least(self.chunks[axis], sum(halo) + 1)
        if len(lengths) == 1:
            return self.pinned([axis])
        if axis in self.fixed:
            raise Clash
        chunks = (*self.chunks[:axis], lengths, *self.chunks[axis + 1 :])
        return replace(self, chunks=chunks, halos={**self.halos, axis: halo})


def whole(shape: Iterable[int]) -> Chunks:
    return tuple((extent,) for extent in shape)


def chunk_count(chunks: Chunks) -> int:
    return math.prod(map(len, chunks))


def edges(lengths: Lengths) -> list[int]:
    return list(itertools.accumulate(lengths, initial=0))


def chunk_size(chunks: Chunks) -> int:
    return math.prod(map(max, chunks))


def cut_down(chunks: Chunks, held: Container[int], size: int) -> Chunks:
    """Cuts the axes that are not held, outermost first, until the largest chunk has about that many elements."""
    for axis, lengths in enumerate(chunks):
        if axis not in held and chunk_size(chunks) > size:
            step = max(round(max(lengths) * size / chunk_size(chunks)), 1)
            finer = tuple(min(step, length - start) for length in lengths for start in range(0, length, step))
            chunks = (*chunks[:axis], finer, *chunks[axis + 1 :])
    return chunks


def joined(operands: Sequence[Footprint], shape: Sequence[int]) -> Footprint:
    """The common footprint of operands that broadcast to `shape`."""
    parts = [_spread(operand, shape) for operand in operands]
    chunks = tuple(_common([(extent,), *(part.chunks[axis] for part in parts)]) for axis, extent in enumerate(shape))
    if any(part.chunks[axis] != chunks[axis] for part in parts for axis in part.fixed):
        raise Clash

    reads: dict[int, Alignment] = {}
    disputed: set[int] = set()
    for node, alignment in itertools.chain.from_iterable(part.reads.items() for part in parts):
        pairs = list(zip(reads.get(node, alignment), alignment, strict=True))
        reads[node] = tuple(a if a == b else None for a, b in pairs)
        disputed.update(axis for a, b in pairs if a != b for axis in (a, b) if axis is not None)
    if any(len(chunks[axis]) > 1 for axis in disputed):
        raise Clash

    result = Footprint(chunks, reads, frozenset(disputed.union(*(part.fixed for part in parts))))
    for axis in {axis for part in parts for axis in part.halos}:
        before, after = zip(*(part.halos.get(axis, (0, 0)) for part in parts), strict=True)
        result = result.widened(axis, (max(before), max(after)))
    return result


def _spread(operand: Footprint, shape: Sequence[int]) -> Footprint:
    offset = len(shape) - len(operand.chunks)
    places = {axis: axis + offset for axis, lengths in enumerate(operand.chunks) if sum(lengths) != 1}
    return replace(operand.moved(places, shape), fixed=frozenset(places[axis] for axis in operand.fixed))


def _common(chunkings: Iterable[Lengths]) -> Lengths:
    """The chunking with a boundary wherever any of these has one. No chunk is empty, unless the axis is."""
    ends = sorted({*itertools.chain.from_iterable(map(edges, chunkings))})
    return tuple(end - start for start, end in itertools.pairwise(ends)) or (0,)


def _at_least(lengths: Lengths, min_length: int) -> Lengths:
    longer = [0]
    for length in lengths:
        if longer[-1] >= min_length:
            longer.append(0)
        longer[-1] += length
    if len(longer) > 1 and longer[-1] < min_length:
        longer[-2:] = [sum(longer[-2:])]
    return tuple(longer)
