"""A temporary file through which tasks on one machine pass chunks to each other."""

import os
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import dask
import numpy as np
from dask.array.core import concatenate3

from tilefold._dask.tasks import as_declared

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
    shape: tuple[int, ...]
    order: Sequence[int]  # The chunk's axes, as they are stored.

    def fill(self, chunk: Any) -> Any:
        """Gives this slot, or else the chunk itself if the graph has left the spool behind."""
        chunk = as_declared(chunk, self.dtype).reshape(self.shape)
        if (file := self.spool.open("r+b")) is None:
            return chunk
        with file:
            file.seek(_MARK_BYTES + self.offset)
            file.write(np.ravel(chunk.transpose(self.order)).view(np.uint8).data)
        return self

    def within(self, contents: Any) -> Any:
        stored = np.ndarray([self.shape[axis] for axis in self.order], self.dtype, contents, self.offset)
        return stored.transpose(np.argsort(self.order))


def read(counts: tuple[int, ...], region: tuple[slice, ...], chunks: Sequence[Any]) -> Any:
    """Joins that region of each chunk. The chunks make a grid of `counts`."""
    spools = {chunk.spool.address(): chunk.spool for chunk in chunks if isinstance(chunk, Slot)}
    contents = {address: spool.contents() for address, spool in spools.items()}
    pieces = np.empty(len(chunks), object)
    for place, chunk in enumerate(chunks):
        pieces[place] = (chunk.within(contents[chunk.spool.address()]) if isinstance(chunk, Slot) else chunk)[region]
    return concatenate3(pieces.reshape(counts).tolist())
