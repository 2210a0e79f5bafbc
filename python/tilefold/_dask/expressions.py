"""Converts to and from the arrays of Dask's query planning.

Those cannot be given new layers of tasks, and lack reshapes and broadcasts. So this package works on Dask's arrays of
graphs, which exist under either setting. It imports Dask's functions from their own modules, because query planning
replaces those of `dask.array`.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from dask.array.core import Array
from dask.core import flatten

from tilefold._dask import layers


class _Tasks(Mapping[Any, Any]):
    """An array's graph, whose layers stay as they are until it is run. Dask need not hash the data in it."""

    def __init__(self, array: Any) -> None:
        self._name, self._graph = array.name, array.dask

    def __dask_tokenize__(self) -> Any:
        return self._name

    def __getitem__(self, key: Any) -> Any:
        return self._graph[key]

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._graph.layers.values())

    def __len__(self) -> int:
        return len(self._graph)


def is_expression(array: Any) -> bool:
    return hasattr(array, "expr")


def as_graph(array: Any) -> Any:
    if not is_expression(array):
        return array
    name = next(flatten(array.__dask_keys__()))[0]
    return Array(dict(array.__dask_graph__()), name, array.chunks, meta=array._meta)


def as_expression(array: Any) -> Any:
    from dask.array._array_expr._collection import from_graph

    # Dask renames the last layer, so nothing else may read that one.
    last = layers.after(array, [])
    return from_graph(_Tasks(last), last._meta, last.chunks, list(flatten(last.__dask_keys__())), "tilefold")
