"""Decides which nodes become Dask arrays. All others are computed inside the tasks that use them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dask.array.core import Array, concatenate
from dask.array.wrap import empty

from tilefold._dask.footprints import Chunks, Clash, Footprint, chunk_count, joined, whole
from tilefold._dask.nodes import Node, needed_for, viewed


class Survey:
    def __init__(self, nodes: Sequence[Node], arrays: Sequence[Any], spilled: set[int]) -> None:
        self.nodes = nodes
        # Each node's footprint, as the nodes that use it see it.
        self.footprints: dict[int, Footprint] = {}
        # The nodes that are Dask arrays: inputs, ranges, views across chunks, merged states and spilled nodes.
        self.stored: set[int] = set()
        # The footprints of the tasks that compute spilled nodes, and reductions and scans across chunks.
        self.work: dict[int, Footprint] = {}
        # The selections across chunks, which take their operands as Dask arrays.
        self.selections: set[int] = set()
        # The sorts and selections whose operands move into whole rows.
        self.moves: set[int] = set()
        self._arrays = arrays
        self._spilled = spilled

    def visit(self, place: int) -> None:
        footprint = self._footprint_of(place, self.nodes[place])
        if place in self._spilled and place not in self.stored:
            self.work[place] = footprint
            footprint = self._store(place, footprint.chunks)
        self.footprints[place] = footprint

    def operand_to_spill(self, place: int) -> int:
        """Chooses the operand to store after a clash: the likeliest cause, and then the smallest."""

        def order(operand: int) -> tuple[bool, int]:
            footprint = self.footprints[operand]
            return not (footprint.fixed or footprint.halos), math.prod(self.nodes[operand].shape)

        operands = self._computed_in_task(self.nodes[place])
        # Operands that are made from one node, as a sort's values and keys are, would each have to be stored.
        derived = (self.nodes[operand] for operand in operands if self.nodes[operand].kind in ("map", "view"))
        uses = Counter(source for node in derived for source in {*self._computed_in_task(node)})
        return min([*(source for source, count in uses.items() if count > 1), *operands], key=order)

    def is_lazy_input(self, place: int) -> bool:
        node = self.nodes[place]
        return node.kind == "input" and isinstance(self._arrays[node.place], Array)

    def _computed_in_task(self, node: Node) -> list[int]:
        return [operand for operand in node.operands if operand not in self.stored and self.footprints[operand].reads]

    def _store(self, place: int, chunks: Chunks) -> Footprint:
        self.stored.add(place)
        return Footprint.of_stored(place, chunks)

    def _footprint_of(self, place: int, node: Node) -> Footprint:
        operands = [self.footprints[operand] for operand in node.operands]
        match node.kind:
            case "known":
                return Footprint(())
            case "input" if self.is_lazy_input(place):
                return self._store(place, self._arrays[node.place].chunks)
            case "input" | "range":
                return self._store(place, whole(node.shape))
            case "map":
                return self._elements(node, node.shape)
            case "broadcast":
                return self._broadcast(place, node, operands[0])
            case "view" | "reshape":
                return self._view(place, node, operands[0])
            case "slide":
                outline = empty(self.nodes[node.operands[0]].shape, chunks=operands[0].chunks)
                return self._store(place, viewed(outline, node).chunks)
            case "concatenate":
                outlines = [empty(tuple(map(sum, part.chunks)), chunks=part.chunks) for part in operands]
                return self._store(place, concatenate(outlines, node.axes[0]).chunks)
            case "gather":
                return self._gather(node, operands)
            case "state":
                is_merged = node.operands[0] in self.work and self.nodes[node.operands[0]].kind == "reduce"
                is_stored = is_merged or node.operands[0] in self.selections
                return self._store(place, operands[0].chunks) if is_stored else operands[0]
            case "select" | "sort":
                return self._order(place, node, self._elements(node, self.nodes[node.operands[0]].shape))
            case _:
                return self._sweep(place, node, self._elements(node, self.nodes[node.operands[0]].shape))

    def _elements(self, node: Node, shape: Sequence[int]) -> Footprint:
        operands = [self.footprints[operand] for operand in node.operands]
        common = joined(operands, shape)
        finest = max((operand.chunks for operand in operands), key=chunk_count)
        # Edges that merely do not line up double the chunks along each axis at most.
        most_if_alike = chunk_count(finest) * 2 ** len(common.cut_axes)
        if [*map(sum, finest)] != [*shape] or chunk_count(common.chunks) <= most_if_alike:
            return common
        # One operand is cut into rows and another into columns, so every pair of their chunks would be a task.
        if self._computed_in_task(node):
            raise Clash
        # A sorted array has to move back in the end anyway, so take the chunks of an operand that has not moved.
        moved = needed_for(self.nodes, self.moves)
        unmoved = (self.footprints[each].chunks for each in node.operands if not needed_for(self.nodes, [each]) & moved)
        targets = [chunks for chunks in unmoved if [*map(sum, chunks)] == [*shape]]
        return replace(common, chunks=max(targets, key=chunk_count, default=finest))

    def _broadcast(self, place: int, node: Node, operand: Footprint) -> Footprint:
        if self.nodes[node.operands[0]].shape == node.shape:
            return operand
        return self._store(place, joined([Footprint(operand.chunks)], node.shape).chunks)

    def _view(self, place: int, node: Node, operand: Footprint) -> Footprint:
        shape = self.nodes[node.operands[0]].shape
        kept = {
            dimension: axis
            for axis, (dimension, step) in enumerate(node.walks)
            if dimension >= 0 and step == 1 and node.shape[axis] == shape[dimension]
        }
        if all(axis in kept for axis in operand.cut_axes):
            return operand.moved(kept, node.shape)
        return self._store(place, viewed(empty(shape, chunks=operand.chunks), node).chunks)

    def _gather(self, node: Node, operands: Sequence[Footprint]) -> Footprint:
        """Each task reads the table whole along the axes that are indexed."""
        table = operands[0].pinned(node.axes)
        shape = [1 if axis in node.axes else sum(lengths) for axis, lengths in enumerate(table.chunks)]
        kept = {axis: axis for axis, extent in enumerate(shape) if extent != 1}
        return joined([table.moved(kept, shape), *operands[1:]], node.shape)

    def _order(self, place: int, node: Node, elements: Footprint) -> Footprint:
        """Axis 0 has the levels. Only a selection can do without whole rows."""
        axes = (0, *node.axes)
        kept = {axis: axis for axis, extent in enumerate(node.shape) if axis not in axes and extent != 1}
        keys = self.footprints[node.operands[1]]
        if node.kind == "select" and 0 not in node.shape and any(axis + 1 in node.axes for axis in keys.cut_axes):
            self.selections.add(place)
            return Footprint(Footprint(((1,), *keys.chunks)).moved(kept, node.shape).chunks)
        rows = elements.in_whole_rows(axes)
        if rows.chunks != elements.chunks:
            self.moves.add(place)
        return rows.moved(kept, node.shape)

    def _sweep(self, place: int, node: Node, elements: Footprint) -> Footprint:
        axis = node.axes[0] if node.axes else 0
        if node.kind == "window":
            before, after = elements.halos.get(axis, (0, 0))
            return elements.widened(axis, (before + node.halo[0], after + node.halo[1]))
        if node.is_ordered:
            # Only then do the chunks follow each other in row-major order.
            elements = elements.pinned(node.axes[1:])
        crosses = any(cut in node.axes for cut in elements.cut_axes)
        if crosses:
            if elements.halos:
                raise Clash
            self.work[place] = elements
        if node.kind == "reduce":
            kept = {kept: kept for kept, extent in enumerate(node.shape) if kept not in node.axes and extent != 1}
            return elements.moved(kept, node.shape)
        if not crosses:
            return elements.pinned([axis])
        carries = Footprint.of_stored(place, elements.chunks).reads
        return replace(elements, reads={**elements.reads, **carries}, fixed=elements.fixed | {axis})


def survey_of(nodes: Sequence[Node], roots: Sequence[int], arrays: Sequence[Any]) -> Survey:
    needed = needed_for(nodes, roots)
    spilled: set[int] = set()
    while True:
        survey = Survey(nodes, arrays, spilled)
        for place in sorted(needed):
            try:
                survey.visit(place)
            except Clash:
                # Every user of that operand must now read the stored array, so the survey starts again.
                spilled.add(survey.operand_to_spill(place))
                break
        else:
            return survey
