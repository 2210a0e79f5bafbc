"""Lets Dask's `bind` copy any layer under new keys."""

from typing import Any

from dask.base import clone_key
from dask.highlevelgraph import MaterializedLayer
from dask.task_spec import GraphNode, Task, TaskRef

from tilefold._dask import tasks


class Cloneable(MaterializedLayer):  # type: ignore[misc]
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
