"""A temporary file through which tasks on one machine pass chunks to each other."""

import contextlib
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import dask
import numpy as np
from dask.array.core import concatenate3

from tilefold._dask.tasks import as_declared

_MARK_BYTES = 16


class Slot(NamedTuple):
    """Where a chunk lies in a spool."""

    offset: int
    shape: tuple[int, ...]


class Spool:
    """The file has no name, so its space is freed however the process ends. It is made when it is first needed.

    Each task opens it through `/proc`, which works in other processes too. On another machine that path may lead to
    some other file, so the spool begins with a random mark.
    """

    def __init__(self, dtype: np.dtype[Any], order: Sequence[int], address: tuple[Path, bytes] | None = None) -> None:
        self._dtype = dtype
        self._order = order  # A chunk's axes, as they are stored.
        self._address = address
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self._dtype, self._order, self._made())

    def write(self, slot: Slot, chunk: Any) -> Slot:
        stored = np.ascontiguousarray(as_declared(chunk, self._dtype).reshape(slot.shape).transpose(self._order))
        with self._opened("r+b") as file:
            file.seek(_MARK_BYTES + slot.offset)
            file.write(stored.reshape(-1).view(np.uint8).data)
        return slot

    def read(self, counts: tuple[int, ...], region: tuple[slice, ...], slots: Sequence[Slot]) -> Any:
        """Joins that region of each chunk. The chunks make a grid of `counts`."""
        with self._opened("rb") as file:
            contents = np.memmap(file, mode="r")[_MARK_BYTES:]
        pieces, axes = np.empty(len(slots), object), np.argsort(self._order)
        for place, (offset, shape) in enumerate(slots):
            stored = np.ndarray([shape[axis] for axis in self._order], self._dtype, contents, offset)
            pieces[place] = stored.transpose(axes)[region]
        return concatenate3(pieces.reshape(counts).tolist())

    def _made(self) -> tuple[Path, bytes]:
        with self._lock:
            if self._address is None:
                file = tempfile.TemporaryFile(buffering=0, dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
                weakref.finalize(self, file.close)
                mark = os.urandom(_MARK_BYTES)
                file.write(mark)
                self._address = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"), mark
            return self._address

    @contextlib.contextmanager
    def _opened(self, mode: str) -> Iterator[IO[bytes]]:
        path, mark = self._made()
        if path.is_file():
            with path.open(mode) as file:
                if file.read(_MARK_BYTES) == mark:
                    yield file
                    return
        raise RuntimeError(
            "this task cannot reach the temporary file that its graph was planned with; "
            "for a cluster, make the client before the graph is optimised"
        )
