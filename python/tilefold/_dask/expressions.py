"""Converts to and from the arrays of Dask's query planning.

Those cannot be given new layers of tasks, and lack reshapes and broadcasts. So this package works on Dask's arrays of
graphs, which exist under either setting. It imports Dask's functions from their own modules, because query planning
replaces those of `dask.array`.
"""

from collections import UserDict
from typing import Any

from dask.array.core import Array
from dask.core import flatten

from tilefold._dask import layers


class _Tasks(UserDict[Any, Any]):
    """A graph whose name stands for it, so that Dask need not hash the data in it."""

    name = ""

    def __dask_tokenize__(self) -> str:
        return self.name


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
    tasks = _Tasks(last.__dask_graph__())
    tasks.name = last.name
    return from_graph(tasks, last._meta, last.chunks, list(flatten(last.__dask_keys__())), "tilefold")
