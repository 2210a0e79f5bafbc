"""The tasks of a selection across chunks. They see each chunk as a table of keys, with a row for each output."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold import _core
from tilefold._dask.tasks import Arrays, Kernel
from tilefold._trace.inputs import Inputs

Table = NDArray[np.signedinteger[Any]]


@dataclass(frozen=True)
class Search:
    axes: tuple[int, ...]
    length: int  # Of a whole row.
    has_gaps: bool
    skips_gaps: bool
    ranker: Kernel

    @property
    def sketch_size(self) -> int:
        """The sketches and the keys inside the brackets then take about the same memory."""
        return 2 * math.isqrt(self.length) + 2

    def table_of(self, chunk: Any) -> Table:
        kept = [axis for axis in range(chunk.ndim) if axis not in self.axes]
        return np.transpose(chunk, [*kept, *self.axes]).reshape(math.prod(chunk.shape[axis] for axis in kept), -1)


@dataclass
class Sketch:
    """Stands for rows whose keys have each been rounded up to one of a few.

    In those rows, `keys[:, j]` fills the ranks from `ends[j - 1]` to before `ends[j]`. The key that they have at a rank
    is at least the true one, and at most the true key that is `error` ranks higher.
    """

    keys: Table
    ends: Table
    error: int
    present: Table  # The keys of each row that are no gaps.
    shape: tuple[int, ...]  # Of the block of outputs.
    checksum: int

    def at(self, ranks: Table) -> Table:
        return self.keys[np.arange(len(self.keys)), np.searchsorted(self.ends, ranks, "right")]


@dataclass
class Brackets:
    """The arrays have a row for each level."""

    ranks: Table
    low: Table
    high: Table
    present: Table
    shape: tuple[int, ...]
    checksum: int


@dataclass
class Haul:
    """What some chunks hold for the brackets, which are numbered through all levels."""

    up_to_low: Table
    inside: Table
    owners: Table  # The bracket of each key in `inside`.
    checksum: int


@functools.cache
def _kernel(function: Callable[..., Any], dtype: np.dtype[Any]) -> Kernel:
    """For a function of tables of keys."""
    inputs = Inputs("selection", (np.empty((2, 2), dtype),) * function.__code__.co_argcount)
    bound = _core.BoundFormula(inputs.trace(function).formula, inputs.values)
    return Kernel(bound.subgraph(list(range(len(inputs.values))), [], bound.outputs(), [], []).code)


def _sorted_rows(keys: Any) -> Any:
    return np.sort(keys), (keys != np.iinfo(keys.dtype).max).sum(1)


def _order_of_rows(keys: Any) -> Any:
    return np.argsort(keys)


def _tally(keys: Any, low: Any, high: Any) -> Any:
    return (keys <= low).sum(1), (keys > low) & (keys < high)


def _checksum(keys: Any) -> int:
    """A sum that wraps around. Those of the chunks are added up, to tell whether both passes saw the same keys."""
    return int(keys.sum(dtype=keys.dtype))


def _even_ends(search: Search, length: int) -> tuple[Table, int]:
    """Where the keys of a sketch end, and the error that rounding up to them adds."""
    size = min(search.sketch_size, length)
    return length // size * np.arange(1, size + 1) + np.minimum(np.arange(1, size + 1), length % size), (
        length - 1
    ) // size


def sketch_of(search: Search, chunk: Any, labels: Any = None) -> Sketch:
    keys, present = _kernel(_sorted_rows, chunk.dtype)([search.table_of(chunk)])
    if labels is not None:
        present = (search.table_of(labels) >= 0).sum(1)
    elif not search.has_gaps:
        present = np.full_like(present, keys.shape[1])
    ends, error = _even_ends(search, keys.shape[1])
    shape = tuple(1 if axis in search.axes else extent for axis, extent in enumerate(chunk.shape))
    return Sketch(keys[:, ends - 1], ends, error, present, shape, _checksum(chunk))


def merged(search: Search, *sketches: Sketch) -> Sketch:
    keys = np.concatenate([sketch.keys for sketch in sketches], 1)
    weights = np.concatenate([np.diff(sketch.ends, prepend=0) for sketch in sketches])
    (order,) = _kernel(_order_of_rows, keys.dtype)([keys])
    length = int(weights.sum())
    ends, error = _even_ends(search, length)
    # The rows' weights run on from one row to the next, so that one search serves them all.
    places = np.searchsorted(np.cumsum(weights[order]), ends + length * np.arange(len(keys))[:, None])
    kept = np.take_along_axis(keys, np.ravel(order)[places], 1)
    present = np.sum([sketch.present for sketch in sketches], 0)
    error += sum(sketch.error for sketch in sketches)
    return Sketch(kept, ends, error, present, sketches[0].shape, sum(sketch.checksum for sketch in sketches))


def brackets_of(search: Search, sketch: Sketch, levels: NDArray[Any]) -> Brackets:
    counts = sketch.present if search.skips_gaps else np.full_like(sketch.present, search.length)
    (ranks,) = search.ranker([counts[None], levels[:, None]])
    lowest = np.iinfo(sketch.keys.dtype).min
    low = np.where(ranks >= sketch.error, sketch.at(np.maximum(ranks - sketch.error, 0)), lowest)
    high = sketch.at(np.minimum(ranks + 1, search.length - 1))
    return Brackets(ranks, low, high, sketch.present, sketch.shape, sketch.checksum)


def haul_of(search: Search, brackets: Brackets, chunk: Any) -> Haul:
    keys = search.table_of(chunk)
    hauls = []
    for level, (low, high) in enumerate(zip(brackets.low, brackets.high, strict=True)):
        up_to_low, is_inside = _kernel(_tally, keys.dtype)([keys, low[:, None], high[:, None]])
        rows, columns = np.nonzero(is_inside)
        hauls.append((up_to_low, keys[rows, columns], rows + level * len(keys)))
    counts, inside, owners = map(np.concatenate, zip(*hauls, strict=True))
    return Haul(counts, inside, owners, _checksum(chunk))


def joined(*hauls: Haul) -> Haul:
    inside, owners = (
        np.concatenate(parts) for parts in zip(*((haul.inside, haul.owners) for haul in hauls), strict=True)
    )
    return Haul(np.sum([haul.up_to_low for haul in hauls], 0), inside, owners, sum(haul.checksum for haul in hauls))


def states_of(search: Search, haul: Haul, brackets: Brackets) -> Arrays:
    """The keys of the wanted ranks, the next keys, and the counts."""
    if haul.checksum != brackets.checksum:
        raise RuntimeError("a median or quantile reads its array twice, and the store changed in between")
    # One more key stands at the end, for the brackets that have none.
    inside = np.append(haul.inside[np.lexsort((haul.inside, haul.owners))], brackets.low.flat[0])
    counts = np.bincount(haul.owners, minlength=brackets.low.size)
    starts = np.cumsum(counts) - counts

    def keys_at(ranks: Table) -> Table:
        places = ranks.ravel() - haul.up_to_low
        found = np.where(places < counts, inside[starts + np.clip(places, 0, counts)], brackets.high.ravel())
        return np.where(places < 0, brackets.low.ravel(), found)

    present = np.broadcast_to(brackets.present, brackets.ranks.shape)
    states = keys_at(brackets.ranks), keys_at(np.minimum(brackets.ranks + 1, search.length - 1)), present
    return [state.reshape(-1, *brackets.shape) for state in states]
