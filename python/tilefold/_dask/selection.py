"""Exact selections across chunks, in two passes that each read the chunks anew.

The first pass merges a small sketch of each chunk, which brackets every wanted rank for certain. The second counts the
keys up to each bracket, and collects the few that lie inside. `sketches` has the work of the tasks.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from tilefold._dask import layers, sketches
from tilefold._dask.footprints import Chunks
from tilefold._dask.layers import Index
from tilefold._dask.nodes import Node
from tilefold._dask.rereading import read_again
from tilefold._dask.tasks import Kernel


class Selection:
    def __init__(self, name: str, node: Node, ranker: Kernel, arrays: Sequence[Any]) -> None:
        """`arrays` are the keys and any labels. They lack the node's first axis, which is for the levels."""
        self._name = name
        self._arrays = arrays
        keys = arrays[0]
        axes = tuple(axis - 1 for axis in node.axes)
        length = math.prod(keys.shape[axis] for axis in axes)
        self._search = sketches.Search(axes, length, node.has_gaps, node.skips_gaps, ranker)
        self._cut_axes = [axis for axis, count in enumerate(keys.numblocks) if count > 1]
        self._counts = tuple(keys.numblocks[axis] for axis in self._cut_axes)
        self._crossed = [i for i, axis in enumerate(self._cut_axes) if axis in axes]

    def states(self, levels: Any, chunks: Chunks, small: Sequence[Any]) -> list[Any]:
        """`small` are the arrays of earlier passes that need not be computed again."""
        arrays = [read_again(array, small, small) for array in self._arrays] if small else self._arrays
        summaries = self._for_each_chunk(sketches.sketch_of, arrays)
        merged = layers.merged(summaries, self._crossed, partial(sketches.merged, self._search))
        brackets = self._for_each_block(sketches.brackets_of, merged, lambda _: (levels.name, 0), levels)

        keys = read_again(self._arrays[0], [brackets], small)
        hauls = layers.merged(self._for_each_chunk(sketches.haul_of, [keys], brackets), self._crossed, sketches.joined)
        found = self._for_each_block(sketches.states_of, hauls, lambda index: (brackets.name, *index), brackets)
        return [layers.unpacked(found, i, chunks, dtype) for i, dtype in enumerate((keys.dtype, keys.dtype, "int64"))]

    def _for_each_chunk(self, function: Any, arrays: Sequence[Any], *by_block: Any) -> Any:
        def task_at(index: Index) -> layers.Task:
            place = dict(zip(self._cut_axes, index, strict=True))
            chunk = [place.get(axis, 0) for axis in range(arrays[0].ndim)]
            block = [i for at, i in enumerate(index) if at not in self._crossed]
            inputs = [(array.name, *block) for array in by_block] + [(array.name, *chunk) for array in arrays]
            return partial(function, self._search), *inputs

        return layers.bundle(self._name, [*arrays, *by_block], (function.__name__, self._search), self._counts, task_at)

    def _for_each_block(self, function: Any, merged: Any, key_of_other: Any, other: Any) -> Any:
        def task_at(index: Index) -> layers.Task:
            return partial(function, self._search), (merged.name, *index), key_of_other(index)

        return layers.bundle(self._name, [merged, other], (function.__name__, self._search), merged.numblocks, task_at)
