"""Makes some axes one chunk each, and cuts the others finer so that chunks stay the size that they were.

That moves data from every chunk to every other. A cluster does so peer to peer. On one machine, Dask's `rechunk` would
hold the whole array in memory, and need more tasks for each chunk as the array grows. So there each chunk is written to
a temporary file, from which each new chunk reads its pieces.
"""

import itertools
import math
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.array.core import concatenate3
from dask.base import get_scheduler

from tilefold._dask import layers
from tilefold._dask.expressions import as_expression, as_graph, is_expression
from tilefold._dask.footprints import Chunks
from tilefold._dask.layers import Index


def with_whole_axes(x: Any, axes: tuple[int, ...]) -> Any:
    chunks = _chunks_for(x.chunks, axes)
    is_local = get_scheduler() in (None, dask.threaded.get, dask.local.get_sync)
    if not is_local or dask.config.get("array.rechunk.method", None) or type(x._meta) is not np.ndarray:
        return x.rechunk(chunks)
    moved = _through_files(as_graph(x), axes, chunks)
    return as_expression(moved) if is_expression(x) else moved


def _chunks_for(old: Chunks, axes: tuple[int, ...]) -> Chunks:
    """Cuts the outer axes first, and never across an old edge."""
    growth = math.prod(sum(old[axis]) / max(old[axis]) for axis in axes)
    new = []
    for axis, lengths in enumerate(old):
        if axis in axes or not all(lengths):
            new.append((sum(lengths),) if axis in axes else lengths)
            continue
        size = max(round(max(lengths) / max(growth, 1)), 1)
        growth *= size / max(lengths)
        new.append(tuple(min(size, length - start) for length in lengths for start in range(0, length, size)))
    return tuple(new)


class _Spool:
    """A file with no name, so that its space is freed however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Spool, ()


@dataclass
class _Spooled:
    """A chunk in a spool. If the graph is given to other processes after all, it travels as its elements."""

    spool: _Spool
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # As it is stored.
    order: list[int]  # The chunk's axes, as they are stored.

    def within(self, contents: Any) -> Any:
        return np.ndarray(self.shape, self.dtype, contents, self.offset).transpose(np.argsort(self.order))

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.within(_contents(self.spool)).copy(),)


def _contents(spool: _Spool) -> Any:
    # NumPy moves the file's position.
    with spool.lock:
        return np.memmap(spool.file, mode="r")


def _write(axes: tuple[int, ...], spool: _Spool, chunk: Any) -> Any:
    if type(chunk) is not np.ndarray or chunk.size == 0:
        return chunk
    # With the whole axes innermost, the piece for each new chunk lies together.
    order = sorted(range(chunk.ndim), key=axes.__contains__)
    stored = np.ascontiguousarray(chunk.transpose(order))
    with spool.lock:
        offset = spool.file.seek(0, 2)
        spool.file.write(stored.view(np.uint8).data)
        spool.file.flush()
    return _Spooled(spool, offset, stored.dtype, stored.shape, order)


def _read(counts: Index, region: tuple[slice, ...], chunks: Sequence[Any]) -> Any:
    contents = {spool: _contents(spool) for spool in {each.spool for each in chunks if isinstance(each, _Spooled)}}
    pieces = np.empty(len(chunks), object)
    for place, each in enumerate(chunks):
        pieces[place] = (each.within(contents[each.spool]) if isinstance(each, _Spooled) else each)[region]
    return concatenate3(pieces.reshape(counts).tolist())


def _pieces(old: tuple[int, ...], new: tuple[int, ...]) -> list[tuple[int, slice]]:
    """For each new chunk along an axis: the old one that it is part of, and which part."""
    pieces, block, start = [], 0, 0
    for length in new:
        pieces.append((block, slice(start, start + length)))
        block, start = (block + 1, 0) if start + length == old[block] else (block, start + length)
    return pieces


def _through_files(x: Any, axes: tuple[int, ...], chunks: Chunks) -> Any:
    """The chunks that lie along the whole axes from each other make a *column*, which has a spool of its own."""
    columns = tuple(1 if axis in axes else count for axis, count in enumerate(x.numblocks))
    counts = tuple(count if axis in axes else 1 for axis, count in enumerate(x.numblocks))
    spools = layers.bundle("spool", [], (x.name, axes), columns, lambda _: (_Spool,))

    def write_at(index: Index) -> layers.Task:
        column = (0 if axis in axes else i for axis, i in enumerate(index))
        return partial(_write, axes), (spools.name, *column), (x.name, *index)

    written = layers.bundle("write", [spools, x], axes, x.numblocks, write_at)

    def list_at(column: Index) -> layers.Task:
        ranges = (range(i, i + count) for i, count in zip(column, counts, strict=True))
        return list, [(written.name, *index) for index in itertools.product(*ranges)]

    listed = layers.bundle("column", [written], axes, columns, list_at)
    pieces = [[(0, slice(None))] if axis in axes else _pieces(x.chunks[axis], chunks[axis]) for axis in range(x.ndim)]

    def read_at(index: Index) -> layers.Task:
        column, region = zip(*(along[i] for along, i in zip(pieces, index, strict=True)), strict=True)
        return partial(_read, counts, region), (listed.name, *column)

    return layers.array_of("read", [listed], chunks, x.dtype, read_at)
