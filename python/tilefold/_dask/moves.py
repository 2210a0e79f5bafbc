"""Joins chunks along some axes while it cuts them along others, which moves data from every chunk to every other.

A cluster does so peer to peer. On one machine, Dask's `rechunk` would hold the whole array in memory, and need more
tasks for each chunk as the array grows. So there each chunk is written to a spool, from which each new chunk reads its
pieces.
"""

import bisect
from functools import partial
from typing import Any

import dask
from dask.array.core import slices_from_chunks

from tilefold._dask import layers
from tilefold._dask.footprints import Chunks, edges
from tilefold._dask.spool import Region, deferred, slots_for
from tilefold._dask.spool_layer import Scheduler, Tasks, Transfer, transferred


def rechunked(x: Any, chunks: Chunks) -> Any:
    gains = [len(new) - len(old) for old, new in zip(x.chunks, chunks, strict=True)]
    has_empty_chunk = not all(map(all, chunks))
    if gains and min(gains) < 0 < max(gains) and not has_empty_chunk:
        return transferred("move", x, chunks, _move)
    return x.rechunk(chunks)


def _move(move: Transfer, scheduler: Scheduler) -> Tasks:
    method = dask.config.get("array.rechunk.method", None)
    if scheduler is Scheduler.LOCAL and not method:
        return _by_spool(move)
    if scheduler is Scheduler.UNKNOWN:
        method = method or "tasks"  # Peer to peer would fail on a local scheduler.
    moved = layers.array_of(move.source, {}, [], move.old, move.dtype).rechunk(move.new, method=method)
    return {**moved.dask, **{key: (moved.name, *key[1:]) for key in move.new_keys()}}


def _by_spool(move: Transfer) -> Tasks:
    """The edges that the old chunks share with the new ones divide the array into *cells*, which exchange no data.

    One task waits for all the writes of a cell, so that the reads need not each depend on every write.
    """
    walls = [sorted({*edges(old)} & {*edges(new)}) for old, new in zip(move.old, move.new, strict=True)]

    def cell_of(region: Region) -> Any:
        return f"cell-{move.name}", *(bisect.bisect(ends, span.start) for ends, span in zip(walls, region, strict=True))

    # With the joined axes innermost, the piece for each new chunk lies together.
    order = sorted(range(len(move.old)), key=lambda axis: len(move.new[axis]) < len(move.old[axis]))
    tasks: Tasks = {}
    regions: dict[Any, list[Region]] = {}
    for index, slot in slots_for(move.old, move.dtype, order).items():
        written, cell = (f"write-{move.name}", *index), cell_of(slot.region)
        tasks[written] = slot.fill, (move.source, *index)
        tasks.setdefault(cell, (list, []))[1].append(written)
        regions.setdefault(cell, []).append(slot.region)
    for key, region in zip(move.new_keys(), slices_from_chunks(move.new), strict=True):
        tasks[key] = partial(deferred, region, regions[cell_of(region)]), cell_of(region)
    return tasks
