"""Layers of a Dask graph. A *bundle* is a Dask array whose chunks are lists of arrays, over a pass's grid."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.array.core import Array
from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.highlevelgraph import HighLevelGraph

from tilefold._dask import tasks
from tilefold._dask.footprints import Chunks

Index = tuple[int, ...]
Task = tuple[Any, ...]
_FAN_IN = 8


def indices(counts: Sequence[int]) -> Iterator[Index]:
    return itertools.product(*map(range, counts))


def chunk_indices(chunks: Chunks) -> Iterator[Index]:
    return indices([len(lengths) for lengths in chunks])


def array_of(name: str, graph: Mapping[Any, Task], sources: Sequence[Any], chunks: Chunks, dtype: Any) -> Any:
    layers = HighLevelGraph.from_collections(name, graph, dependencies=sources)
    return Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def function_of(layer: Any) -> Any:
    """What one of Dask's layers applies to each chunk, or None if it is not of that kind."""
    return getattr(layer.task, "func", None) if isinstance(layer, Blockwise) else None


def _grid(counts: Sequence[int]) -> Chunks:
    return tuple((1,) * count for count in counts)


def name_of(label: str, sources: Sequence[Any], *details: Any) -> str:
    """Equal work gets equal names, so that Dask does it once."""
    return f"{label}-{tokenize([source.name for source in sources], details)}"


def bundle(label: str, sources: Sequence[Any], details: Any, counts: Index, task_at: Callable[[Index], Task]) -> Any:
    name = name_of(label, sources, details)
    return array_of(name, {(name, *index): task_at(index) for index in indices(counts)}, sources, _grid(counts), object)


def selected(source: Any, places: Sequence[int]) -> Any:
    select = partial(tasks.select, places)
    return bundle("select", [source], places, source.numblocks, lambda index: (select, (source.name, *index)))


def unpacked(source: Any, place: int, chunks: Chunks, dtype: Any) -> Any:
    """Extracts one array from a bundle. The bundle's grid has only the dimensions with several chunks."""
    name, pick = name_of("pick", [source], place), partial(tasks.pick, place)
    graph: dict[Any, Task] = {
        (name, *index): (pick, (source.name, *(i for i, lengths in zip(index, chunks, strict=True) if lengths[1:])))
        for index in chunk_indices(chunks)
    }
    return array_of(name, graph, [source], chunks, dtype)


def merged(states: Any, axes: Sequence[int], merge: Callable[..., Any]) -> Any:
    """Merges the chunks' states along `axes`, in row-major order, with a tree of tasks."""
    name = name_of("merge", [states], axes)
    kept = [axis for axis in range(states.ndim) if axis not in axes]
    leaves: dict[Index, list[Any]] = {}
    for index in indices(states.numblocks):
        leaves.setdefault(tuple(index[axis] for axis in kept), []).append((states.name, *index))
    graph: dict[Any, Task] = {}
    for index, keys in leaves.items():
        while len(keys) > _FAN_IN:
            starts = range(0, len(keys), _FAN_IN)
            level = {(f"part-{name}", *index, len(keys), i): (merge, *keys[i : i + _FAN_IN]) for i in starts}
            graph |= level
            keys = list(level)
        graph[(name, *index)] = (merge, *keys)
    return array_of(name, graph, [states], _grid([states.numblocks[axis] for axis in kept]), object)


def carried(totals: Any, axis: int, is_reversed: bool, advance: tasks.Kernel, state_size: int) -> Any:
    """Computes a scan's carry into each chunk, with a chain of tasks."""
    name = name_of("carry", [totals])
    start, step = partial(tasks.first_carry, state_size), partial(tasks.next_carry, advance, state_size)
    graph: dict[Any, Task] = {}
    for index in indices(totals.numblocks):
        before = (*index[:axis], index[axis] + (1 if is_reversed else -1), *index[axis + 1 :])
        has_one_before = 0 <= before[axis] < totals.numblocks[axis]
        graph[(name, *index)] = (
            (step, (name, *before), (totals.name, *before)) if has_one_before else (start, (totals.name, *index))
        )
    return array_of(name, graph, [totals], totals.chunks, object)


def barrier_for(awaited: Sequence[Any]) -> Any:
    """One task that ends once all the chunks of these arrays have been computed. It holds none of them."""
    emptied = [selected(source, []) for source in awaited]
    keys = [(source.name, *index) for source in emptied for index in indices(source.numblocks)]
    return bundle("barrier", emptied, None, (), lambda _: (tasks.first, None, *keys))


def after(array: Any, awaited: Sequence[Any]) -> Any:
    """The array, once all the chunks of the awaited arrays have been computed."""
    barrier = barrier_for(awaited)
    name = name_of("checked", [array, barrier])
    graph: dict[Any, Task] = {
        (name, *index): (tasks.first, (array.name, *index), (barrier.name,)) for index in indices(array.numblocks)
    }
    return array_of(name, graph, [array, barrier], array.chunks, array.dtype)
