"""Builds the Dask arrays of a call, pass by pass."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from dask.array.core import Array, broadcast_to, concatenate, from_array
from dask.array.creation import arange
from dask.array.overlap import overlap

from tilefold import _core
from tilefold._dask import layers, tasks
from tilefold._dask.footprints import Alignment, Chunks, Footprint, edges
from tilefold._dask.layers import Index
from tilefold._dask.moves import rechunked
from tilefold._dask.nodes import Node, needed_for, viewed
from tilefold._dask.passes import Job, Pass, passes_for
from tilefold._dask.rereading import not_held_for, repeatable
from tilefold._dask.result_chunks import result_chunks
from tilefold._dask.selection import Selection
from tilefold._dask.spool_layer import unloaded
from tilefold._dask.survey import Survey

Correction = Callable[[Index], Callable[[Any], Any]]


class Assembly:
    def __init__(self, name: str, bound: _core.BoundFormula, survey: Survey, arrays: Sequence[Any]) -> None:
        self._name = name
        self._bound = bound
        self._survey = survey
        self._nodes = survey.nodes
        # A selection runs all the work before it twice, and must find the same values.
        self._given = [repeatable(x) if survey.selections and isinstance(x, Array) else x for x in arrays]
        self._computed: dict[int, Any] = {}
        self._carries: dict[int, list[Any]] = {}
        self._exponents: dict[int, Any] = {}  # The exponents of merged states. Their significands are in `_computed`.
        self._small: list[Any] = []  # Merged states, which are worth keeping from one pass to the next.

    def outputs(self) -> list[Any]:
        checks = []
        for check, node in enumerate(self._bound.requirements()):
            # Every chunk of a result is held until the checks are done, so those that need no chunk are done now.
            reads = sorted(self._survey.footprints[node].reads)
            if all(map(self._is_in_memory, reads)):
                self._bound.subgraph(reads, [], [node], [check], [])([self._given[self._nodes[i].place] for i in reads])
            else:
                checks.append(Job(node, self._survey.footprints[node], check))
        outputs = self._bound.outputs()
        built = [(each, self._build(each)) for each in passes_for(self._survey, outputs, checks)]
        checking = [(each, bundle) for each, bundle in built if any(job.check is not None for job in each.jobs)]

        self._select_for(outputs)
        results = []
        for node in outputs:
            # A result that is just an input passed through may be byte-swapped, hence the cast.
            array = self._array(node, result_chunks(self._survey, node)).astype(self._nodes[node].dtype)
            awaited = [bundle for each, bundle in checking if all(job.node != node for job in each.jobs)]
            results.append(layers.after(array, awaited) if awaited else array)
        return results

    def _is_in_memory(self, place: int) -> bool:
        return self._nodes[place].kind == "input" and not self._survey.is_lazy_input(place)

    def _array(self, place: int, chunks: Chunks) -> Any:
        """The Dask array of a stored node, in the given chunks."""
        node = self._nodes[place]
        if place in self._computed:
            return rechunked(self._computed[place], chunks)
        if node.kind == "range":
            return arange(node.shape[0], chunks=chunks, dtype=node.dtype)
        if node.kind == "input":
            array = self._given[node.place]
            if not isinstance(array, Array):
                return from_array(array, chunks)
            return rechunked(not_held_for(array, self._small) if self._small else array, chunks)
        if node.kind == "concatenate":
            parts = [self._array(part, self._survey.footprints[part].chunks) for part in node.operands]
            return rechunked(concatenate(parts, node.axes[0]), chunks)
        operand = node.operands[0]
        if node.kind == "broadcast":
            shape = self._nodes[operand].shape
            own = zip(shape, chunks[len(chunks) - len(shape) :], strict=True)
            array = self._array(operand, tuple((1,) if extent == 1 else lengths for extent, lengths in own))
            return broadcast_to(array, node.shape, chunks)
        return rechunked(viewed(self._array(operand, self._survey.footprints[operand].chunks), node), chunks)

    def _read(self, place: int, alignment: Alignment, grid: Footprint) -> list[Any]:
        """The arrays that a task reads for a node: its values and any exponents, or a scan's carries."""
        node = self._nodes[place]
        chunks = tuple((n,) if a is None else grid.chunks[a] for n, a in zip(node.shape, alignment, strict=True))
        if place in self._carries:
            return [carry.rechunk(_one_for_each(chunks, node.axes[0])) for carry in self._carries[place]]
        arrays = [self._array(place, chunks)]
        if place in self._exponents:
            arrays.append(self._exponents[place].rechunk(chunks))
        depth = {axis: grid.halos[a] for axis, a in enumerate(alignment) if a is not None and a in grid.halos}
        return [overlap(array, depth, "none", allow_rechunk=False) if depth else unloaded(array) for array in arrays]

    def _build(self, work: Pass) -> Any:
        self._select_for(work.grid.reads)
        inputs = sorted(work.grid.reads.keys() - self._carries.keys())
        continued = sorted(work.grid.reads.keys() & self._carries.keys())
        scaled = [node for node in inputs if node in self._exponents]
        read = {node: self._read(node, alignment, work.grid) for node, alignment in work.grid.reads.items()}
        # A kernel takes its inputs, then the carries of scans, and then the inputs' exponents.
        sources = [(read[node][0], work.grid.reads[node]) for node in inputs]
        sources += [(array, work.grid.reads[node]) for node in continued for array in read[node]]
        sources += [(read[node][1], work.grid.reads[node]) for node in scaled]
        roots = [job.node for job in work.jobs]
        checks = [job.check for job in work.jobs if job.check is not None]
        code = self._bound.subgraph(inputs, continued, roots, checks, scaled).code
        kernel = tasks.Kernel(code, [array.dtype for array, _ in sources])
        ends = list(itertools.accumulate((_result_count(self._nodes[job.node]) for job in work.jobs), initial=0))
        places = [(job, range(*span)) for job, span in zip(work.jobs, itertools.pairwise(ends), strict=True)]
        corrections = {own[-1]: correction for job, own in places if (correction := self._correction(job))}

        def task_at(index: Index) -> layers.Task:
            run = partial(tasks.run_chunk, kernel, {place: at(index) for place, at in corrections.items()})
            return run, *((array.name, *(0 if a is None else index[a] for a in axes)) for array, axes in sources)

        details = kernel.code, [alignment for _, alignment in sources], work.grid.chunks, dict(work.grid.halos)
        counts = tuple(map(len, work.grid.chunks))
        bundle = layers.bundle(self._name, [array for array, _ in sources], details, counts, task_at)
        self._distribute(bundle, places, ends[-1])
        return bundle

    def _correction(self, job: Job) -> Correction | None:
        """The fix to apply to the job's last result in each chunk: make positions global, or trim a window's halo."""
        node = self._nodes[job.node]
        if node.has_positions:
            return _relocation(job.footprint, node.axes)
        return partial(_trimming, job.footprint) if job.footprint.halos else None

    def _distribute(self, bundle: Any, places: Sequence[tuple[Job, range]], count: int) -> None:
        def part(own: Sequence[int]) -> Any:
            return bundle if len(own) == count else layers.selected(bundle, list(own))

        reductions: dict[Index, list[tuple[Job, range]]] = {}
        for job, own in places:
            node = self._nodes[job.node]
            crossed = tuple(i for i, axis in enumerate(job.footprint.cut_axes) if axis in node.axes)
            if node.kind == "reduce":
                reductions.setdefault(crossed, []).append((job, own))
            elif node.kind == "scan":
                self._carry(job, part(own), crossed[0])
            elif job.check is None:
                self._computed[job.node] = layers.unpacked(bundle, own[0], job.footprint.chunks, node.dtype)
        for crossed, jobs in reductions.items():
            self._merge([job.node for job, _ in jobs], part([place for _, own in jobs for place in own]), crossed)

    def _merge(self, reductions: Sequence[int], bundle: Any, axes: Index) -> None:
        combiners = [(self._combiner(node), self._nodes[node].state_size) for node in reductions]
        merged = layers.merged(bundle, axes, partial(tasks.merge, combiners))
        places = itertools.count()
        for reduction in reductions:
            node, chunks = self._nodes[reduction], self._survey.footprints[reduction].chunks
            arrays = [layers.unpacked(merged, next(places), chunks, dtype) for dtype in node.state_dtypes]
            self._small += arrays
            scalars = node.state_size - len(node.scaled_scalars)
            self._computed.update(enumerate(arrays[:scalars], reduction + 1))
            self._exponents.update(zip((reduction + 1 + i for i in node.scaled_scalars), arrays[scalars:], strict=True))

    def _select_for(self, readers: Iterable[int]) -> None:
        """Builds the selections that these nodes need. Inputs that are read afterwards wait for them."""
        for place in sorted(needed_for(self._nodes, readers) & self._survey.selections):
            if place + 1 not in self._computed:
                self._select(place)

    def _select(self, place: int) -> None:
        node, footprints = self._nodes[place], self._survey.footprints
        *keys, levels = node.operands[1:]
        arrays = [self._array(operand, footprints[keys[0]].chunks) for operand in keys]
        every_level = self._array(levels, footprints[levels].chunks).reshape(-1).rechunk(-1)
        selection = Selection(self._name, node, tasks.Kernel(self._bound.ranker(place).code), arrays)
        states = selection.states(every_level, footprints[place].chunks, self._small)
        self._small += states
        self._computed.update(enumerate(states, place + 1))

    def _carry(self, job: Job, totals: Any, axis: int) -> None:
        node = self._nodes[job.node]
        carries = layers.carried(totals, axis, node.is_reversed, self._combiner(job.node), node.state_size)
        chunks = _one_for_each(job.footprint.chunks, node.axes[0])
        self._carries[job.node] = [layers.unpacked(carries, i, chunks, t) for i, t in enumerate(node.carry_dtypes)]

    def _combiner(self, sweep: int) -> tasks.Kernel:
        return tasks.Kernel(self._bound.combiner(sweep).code)


def _result_count(node: Node) -> int:
    return node.state_size + len(node.carry_dtypes) if node.kind in ("reduce", "scan") else 1


def _one_for_each(chunks: Chunks, axis: int) -> Chunks:
    return (*chunks[:axis], (1,) * len(chunks[axis]), *chunks[axis + 1 :])


def _relocation(footprint: Footprint, axes: Sequence[int]) -> Correction:
    chunks, cut_axes = footprint.chunks, footprint.cut_axes
    starts = {axis: edges(chunks[axis]) for axis in axes}

    def at(index: Index) -> Callable[[Any], Any]:
        block = dict(zip(cut_axes, index, strict=True))
        piece = [chunks[axis][block.get(axis, 0)] for axis in axes]
        origin = [starts[axis][block.get(axis, 0)] for axis in axes]
        return partial(tasks.relocate, piece, origin, [starts[axis][-1] for axis in axes])

    return at


def _trimming(footprint: Footprint, index: Index) -> Callable[[Any], Any]:
    slices = [slice(None)] * len(footprint.chunks)
    for axis, block in zip(footprint.cut_axes, index, strict=True):
        before = footprint.halos.get(axis, (0, 0))[0] if block > 0 else 0
        slices[axis] = slice(before, before + footprint.chunks[axis][block])
    return operator.itemgetter(tuple(slices))
