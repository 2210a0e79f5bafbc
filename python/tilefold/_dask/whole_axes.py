"""Makes some axes one chunk each while it cuts others finer, which moves data from every chunk to every other.

A cluster does so peer to peer. On one machine, Dask's `rechunk` would hold the whole array in memory, and need more
tasks for each chunk as the array grows. So there each chunk is written to a spool, from which each new chunk reads its
pieces.
"""

import bisect
import itertools
import math
from collections.abc import Collection, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import dask
from dask.base import clone_key
from dask.highlevelgraph import Layer, MaterializedLayer

from tilefold._dask import layers
from tilefold._dask.footprints import Chunks, Lengths, edges
from tilefold._dask.spool import Slot, Spool, read

Tasks = dict[Any, Any]


def rechunked(x: Any, chunks: Chunks) -> Any:
    axes = [axis for axis, lengths in enumerate(chunks) if len(lengths) == 1]
    others = [({*edges(x.chunks[axis])}, {*edges(chunks[axis])}) for axis in range(x.ndim) if axis not in axes]
    is_joined = any(x.numblocks[axis] > 1 for axis in axes)
    is_cut = all(old <= new for old, new in others) and any(old < new for old, new in others)
    if not (x.size and is_joined and is_cut):
        return x.rechunk(chunks)
    name = layers.name_of("move", [x], chunks)
    return layers.array_of(name, _MoveLayer(_Move(x.name, name, x.dtype, x.chunks, chunks)), [x], chunks, x.dtype)


class _Move(NamedTuple):
    source: str
    name: str
    dtype: Any
    old: Chunks
    new: Chunks

    def keys(self) -> list[Any]:
        return [(self.name, *index) for index in layers.indices([*map(len, self.new)])]

    def by_rechunk(self, method: str | None = None) -> Tasks:
        moved = layers.array_of(self.source, {}, [], self.old, self.dtype).rechunk(self.new, method=method)
        return {**moved.dask, **{key: (moved.name, *key[1:]) for key in self.keys()}}

    def by_spool(self) -> Tasks:
        """The chunks that lie along the whole axes from each other make a *column*. A new chunk is part of one."""
        is_whole = [len(lengths) == 1 for lengths in self.new]
        # With the whole axes innermost, the piece for each new chunk lies together.
        spool, order = Spool(), sorted(range(len(is_whole)), key=is_whole.__getitem__)
        tasks: Tasks = {}
        offset = 0
        for index, shape in zip(layers.indices([*map(len, self.old)]), itertools.product(*self.old), strict=True):
            written = (f"write-{self.name}", *index)
            # An empty chunk does not lengthen the file, so its own offset might lie past the end.
            slot = Slot(spool, offset if all(shape) else 0, self.dtype, shape, order)
            tasks[written] = slot.fill, (self.source, *index)
            column = (f"column-{self.name}", *(0 if is_whole[axis] else i for axis, i in enumerate(index)))
            tasks.setdefault(column, (list, []))[1].append(written)
            offset += math.prod(shape) * self.dtype.itemsize

        counts = tuple(len(lengths) if is_whole[axis] else 1 for axis, lengths in enumerate(self.old))
        for key, pieces in zip(self.keys(), itertools.product(*map(_pieces, self.old, self.new)), strict=True):
            blocks, region = zip(*pieces, strict=True)
            tasks[key] = partial(read, counts, region), (f"column-{self.name}", *blocks)
        return tasks


class _MoveLayer(Layer):  # type: ignore[misc]
    """The tasks are chosen when the graph is run, because a client may be made after the call.

    Every choice gives the same chunks under the same keys, so Dask may mix graphs that chose differently.
    """

    has_legacy_tasks = True

    def __init__(self, move: _Move) -> None:
        super().__init__()
        self._move = move
        self._by_spool, self._by_rechunk = cache(move.by_spool), cache(move.by_rechunk)

    def __reduce__(self) -> tuple[Any, ...]:
        """A client pickles the graph to send it to its cluster."""
        return MaterializedLayer, (self._move.by_rechunk(), self.annotations)

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> Any:
        """A local scheduler culls the graph before each run. That run gets a spool of its own, which ends with it."""
        # Even beside a client, `compute` may be given a local scheduler, where peer to peer would fail.
        method = dask.config.get("array.rechunk.method", None) or "tasks"
        tasks = self._move.by_spool() if _is_spooled() else self._move.by_rechunk(method)
        return MaterializedLayer(tasks, self.annotations).cull(keys, {*all_hlg_keys, *tasks})

    def clone(self, keys: set[Any], seed: Any, bind_to: Any = None) -> Any:
        move = self._move
        if (move.source, *[0] * len(move.old)) not in keys:
            return super().clone({*keys, *self}, seed, bind_to)
        return _MoveLayer(move._replace(source=clone_key(move.source, seed), name=clone_key(move.name, seed))), False

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Any]:
        return set(self._move.keys())

    def __getitem__(self, key: Any) -> Any:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def _tasks(self) -> Tasks:
        return self._by_spool() if _is_spooled() else self._by_rechunk()


def _is_spooled() -> bool:
    local = None, dask.threaded.get, dask.local.get_sync, dask.multiprocessing.get
    return dask.base.get_scheduler() in local and not dask.config.get("array.rechunk.method", None)


def _pieces(old: Lengths, new: Lengths) -> list[tuple[int, slice]]:
    """For each new chunk along an axis: the column that it is part of, and which part."""
    if len(new) == 1:
        return [(0, slice(None))]
    starts, pieces = edges(old), []
    for start, end in itertools.pairwise(edges(new)):
        block = bisect.bisect(starts, start) - 1
        pieces.append((block, slice(start - starts[block], end - starts[block])))
    return pieces
