"""What runs on the workers. Tasks pass each other lists of arrays."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilefold import _core
from tilefold._options import options

Arrays = list[NDArray[Any]]


@functools.lru_cache(maxsize=256)
def _loaded(code: bytes) -> _core.Subgraph:
    return _core.Subgraph(code)


class Kernel(NamedTuple):
    """A serialised subgraph, which each worker process loads and plans once."""

    code: bytes
    dtypes: Sequence[np.dtype[Any]] = ()  # Of its inputs, if those are chunks.

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> Arrays:
        # Dask already runs a task on each of its threads.
        with options(threads=1):
            return _loaded(self.code)(inputs)


def as_declared(chunk: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Dask does not check that a chunk has the dtype of its array. Floats may be rounded to it, and nothing else."""
    if isinstance(chunk, np.ma.MaskedArray) or not isinstance(chunk, np.ndarray | np.generic | int | float):
        raise TypeError(f"a chunk is a {type(chunk).__name__}, though its Dask array's meta is a plain NumPy array")
    given = np.asarray(chunk)
    if given.dtype == dtype:
        return given
    with warnings.catch_warnings(action="ignore"):
        converted = given.astype(dtype)
    is_rounded = dtype.kind == "f" and given.dtype.kind in "biuf" and (np.isinf(converted) == np.isinf(given)).all()
    if not (is_rounded or np.array_equal(converted, given, equal_nan=given.dtype.kind in "fc")):
        raise TypeError(
            f"a chunk has {given.dtype} values that its Dask array's dtype, {dtype}, cannot hold; "
            f"declare the array as {given.dtype}"
        )
    return converted


def loaded(chunk: Any) -> Any:
    """A chunk that lies in a spool comes as a function that reads it."""
    return chunk() if callable(chunk) else chunk


def run_chunk(kernel: Kernel, corrections: dict[int, Callable[[Any], Any]], *chunks: Any) -> Arrays:
    results = kernel(list(map(as_declared, map(loaded, chunks), kernel.dtypes)))
    for place, correct in corrections.items():
        results[place] = correct(results[place])
    return results


def relocate(piece: Sequence[int], origin: Sequence[int], whole: Sequence[int], positions: Any) -> Any:
    with options(threads=1):
        return _core.relocated(positions, piece, origin, whole)


def merge(combiners: Sequence[tuple[Kernel, int]], *states: Arrays) -> Arrays:
    """Merges states pairwise. Each combiner comes with the number of consecutive arrays that belong to it."""
    if len(states) == 1:
        return states[0]
    half = len(states) // 2
    earlier, later = merge(combiners, *states[:half]), merge(combiners, *states[half:])
    both: Arrays = []
    for combine, size in combiners:
        own = slice(len(both), len(both) + size)
        both += combine(earlier[own] + later[own])
    return both


def first_carry(state_size: int, totals: Arrays) -> Arrays:
    """The scan's initial carry, which each chunk's task returns after its totals."""
    return [np.broadcast_to(part, totals[0].shape) for part in totals[state_size:]]


def next_carry(advance: Kernel, state_size: int, carry: Arrays, totals: Arrays) -> Arrays:
    return advance(carry + totals[:state_size])


def select(places: Sequence[int], arrays: Arrays) -> Arrays:
    return [arrays[place] for place in places]


def pick(place: int, arrays: Arrays) -> Any:
    return arrays[place] if arrays[place].ndim else arrays[place][()]


def first(value: Any, *_awaited: Any) -> Any:
    return value
