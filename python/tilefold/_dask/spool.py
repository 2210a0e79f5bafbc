"""A temporary file through which tasks on one machine pass chunks to each other."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import dask
import numpy as np
from dask.array.core import slices_from_chunks

from tilefold._dask.footprints import Chunks
from tilefold._dask.layers import Index, chunk_indices
from tilefold._dask.tasks import as_declared

Region = tuple[slice, ...]
_MARK_BYTES = 16


class Spool:
    """The file has no name, so its space is freed however the process ends. It is made when it is first needed.

    Each task opens it through `/proc`, which works in other processes too. On another machine, or once the file is
    closed, that path may lead to some other file. So the spool begins with a random mark.
    """

    def __init__(self, address: tuple[Path, bytes] | None = None) -> None:
        self._address = address
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.address(),)

    def open(self, mode: str) -> IO[bytes] | None:
        """None if it cannot be reached from here."""
        path, mark = self.address()
        if not (os.access(path, os.W_OK) and path.is_file()):
            return None
        file = path.open(mode)
        if file.read(_MARK_BYTES) == mark:
            return file
        file.close()
        return None

    def contents(self) -> Any:
        if (file := self.open("rb")) is None:
            raise RuntimeError(
                "this task cannot reach the temporary file that its graph was planned with; "
                "for a cluster, make the client before the graph is optimised"
            )
        with file:
            return np.memmap(file, mode="r")[_MARK_BYTES:]

    def address(self) -> tuple[Path, bytes]:
        with self._lock:
            if self._address is None:
                file = tempfile.TemporaryFile(buffering=0, dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
                weakref.finalize(self, file.close)
                mark = os.urandom(_MARK_BYTES)
                file.write(mark)
                self._address = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"), mark
            return self._address


@dataclass(frozen=True)
class Slot:
    """Where a chunk lies. It names its spool, because Dask may take a write and its reads from two equal graphs."""

    spool: Spool
    offset: int
    dtype: np.dtype[Any]
    region: Region  # Of its array.
    order: Sequence[int]  # The chunk's axes, as they are stored.

    def fill(self, chunk: Any) -> Any:
        """Gives this slot, or else the chunk itself if the graph has left the spool behind."""
        chunk = as_declared(chunk, self.dtype).reshape(_shape_of(self.region))
        if (file := self.spool.open("r+b")) is None:
            return chunk
        try:
            with file:
                file.seek(_MARK_BYTES + self.offset)
                file.write(np.ravel(chunk.transpose(self.order)).view(np.uint8).data)
        except OSError as error:
            error.add_note("Tilefold keeps the array in Dask's temporary-directory, which needs room for it")
            raise
        return self

    def within(self, contents: Any) -> Any:
        shape = _shape_of(self.region)
        stored = np.ndarray([shape[axis] for axis in self.order], self.dtype, contents, self.offset)
        return stored.transpose(np.argsort(self.order))


def slots_for(chunks: Chunks, dtype: np.dtype[Any], order: Sequence[int]) -> dict[Index, Slot]:
    """Places in a new spool, for the chunks that are not empty."""
    spool, offset, slots = Spool(), 0, {}
    for index, region in zip(chunk_indices(chunks), slices_from_chunks(chunks), strict=True):
        if size := math.prod(_shape_of(region)):
            slots[index] = Slot(spool, offset, dtype, region, order)
            offset += size * dtype.itemsize
    return slots


def deferred(wanted: Region, regions: Sequence[Region], chunks: Sequence[Any]) -> Callable[[], Any]:
    """Gives a function that copies one region of an array out of chunks that cover it, as `Slot.fill` gave them.

    Once the writes are done, a local scheduler runs all the reads in a row, and would hold the whole array. So the task
    that needs the data calls this function itself.
    """
    return partial(_gathered, wanted, regions, chunks)


def _gathered(wanted: Region, regions: Sequence[Region], chunks: Sequence[Any]) -> Any:
    contents = cache(lambda address: Spool(address).contents())
    result = np.empty(_shape_of(wanted), chunks[0].dtype)
    for region, chunk in zip(regions, chunks, strict=True):
        values = chunk.within(contents(chunk.spool.address())) if isinstance(chunk, Slot) else chunk
        result[_part_of(wanted, region)] = values[_part_of(region, wanted)]
    return result


def _shape_of(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def _part_of(region: Region, other: Region) -> Region:
    """Where the other region lies in this one. The slices may be empty, or reach past the end."""
    pairs = zip(region, other, strict=True)
    return tuple(slice(max(span.start - own.start, 0), max(span.stop - own.start, 0)) for own, span in pairs)
