"""Computes an array anew for a later pass. Dask would otherwise hold every chunk from one pass to the next."""

from collections.abc import Sequence
from typing import Any

from dask._task_spec import GraphNode, Task, TaskRef
from dask.array.core import Array
from dask.base import clone_key
from dask.graph_manipulation import bind
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer

from tilefold._dask import tasks

# The layers with which Dask and xarray read from a store, and cut or join what they have read.
_READS = ("original-", "array-", "from-zarr-", "open_dataset-", "xarray-", "getitem-", "concatenate-", "transpose-")


def read_again(array: Any, awaited: Sequence[Any], kept: Sequence[Any] = ()) -> Any:
    """The array, computed anew from those that are `kept`, once those that are `awaited` are done."""
    graph = array.dask
    plain = {name: _Cloneable(layer) for name, layer in graph.layers.items() if type(layer).clone is Layer.clone}
    # A peer-to-peer shuffle gives each of its chunks only once.
    if any(isinstance(key, str) and key.startswith("shuffle-barrier") for layer in plain.values() for key in layer):
        return array
    array = Array(HighLevelGraph({**graph.layers, **plain}, graph.dependencies), array.name, array.chunks, meta=array)
    return bind(array, awaited, omit=kept, seed=[each.name for each in (array, *awaited)])


def not_held_for(array: Any, awaited: Sequence[Any]) -> Any:
    """Reads the array again if it comes straight from a store. Anything else may be costly, or may not repeat."""
    names = getattr(array.__dask_graph__(), "layers", [""])
    return read_again(array, awaited) if all(str(name).startswith(_READS) for name in names) else array


class _Cloneable(MaterializedLayer):  # type: ignore[misc]
    """Dask's `clone` renames the keys inside a task only if that is a tuple, and most of its own no longer are."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer, layer.annotations, layer.collection_annotations)

    def clone(self, keys: set[Any], seed: Any, bind_to: Any = None) -> Any:
        nodes = {key: task for key, task in self.items() if key in keys and isinstance(task, GraphNode)}
        others = MaterializedLayer({key: task for key, task in self.items() if key not in nodes})
        layer, is_bound = others.clone(keys, seed, bind_to)
        cloned = dict(layer)
        for old, node in nodes.items():
            key = clone_key(old, seed)
            renamed = {source: clone_key(source, seed) for source in node.dependencies if source in keys}
            cloned[key] = node.substitute(renamed, key=key)
            if bind_to is not None and not renamed:
                cloned[key], is_bound = Task(key, tasks.first, cloned[key], TaskRef(bind_to)), True
        return MaterializedLayer(cloned, self.annotations), is_bound
