"""Reads an array anew for a later pass. Dask would otherwise hold every chunk from one pass to the next.

That is right only for an array that *repeats*: its chunks come out the same each time, and at little cost.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.array import chunk
from dask.array.core import Array, getter, getter_nofancy
from dask.blockwise import Blockwise
from dask.core import istask
from dask.delayed import Delayed
from dask.graph_manipulation import bind
from dask.highlevelgraph import HighLevelGraph, Layer
from dask.task_spec import Task, TaskRef

from tilefold._dask.cloning import Cloneable
from tilefold._dask.spool import Slot, gathered, slots_for
from tilefold._dask.spool_layer import Scheduler, SpoolLayer, Tasks, Transfer, transferred

# The layers with which Dask cuts and joins chunks.
_VIEWS = ("getitem-", "concatenate-", "stack-", "reshape-", "broadcast_to-", "rechunk-merge-")
_GETTERS = getter, getter_nofancy
# What reads data, masks them or converts their units. Unlike `exp`, say, these give the same bits anywhere.
_EXACT_FUNCTIONS = (
    *(*_GETTERS, np.ma.getdata, np.ma.getmaskarray),
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.abs),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(operator.and_, operator.or_, operator.invert, np.absolute, np.isnan, np.where, np.transpose, chunk.astype),
)


def repeatable(array: Any) -> Any:
    """The array, if it repeats. Any other is computed once and set aside, and what is read back from there repeats."""
    if _repeats(array):
        return array
    aside = transferred("aside", array, array.chunks, _set_aside)
    return aside.map_blocks(_read_back, meta=aside._meta)


def read_again(array: Any, awaited: Sequence[Any], kept: Sequence[Any] = ()) -> Any:
    """The array, computed anew from those that are `kept` or set aside, once those that are `awaited` are done."""
    graph = array.dask
    steps = _steps_of(array, kept)
    plain = {name: Cloneable(layer) for name, layer in steps.items() if type(layer).clone is Layer.clone}
    # A peer-to-peer shuffle gives each of its chunks only once.
    if any(isinstance(key, str) and key.startswith("shuffle-barrier") for layer in plain.values() for key in layer):
        return array
    # `bind` takes the layers to stop at in the form of collections.
    origins = [Delayed(name, graph) for name in graph.layers.keys() - steps.keys()]
    array = Array(HighLevelGraph({**graph.layers, **plain}, graph.dependencies), array.name, array.chunks, meta=array)
    return bind(array, awaited, omit=origins, seed=[each.name for each in (array, *awaited)])


def not_held_for(array: Any, awaited: Sequence[Any]) -> Any:
    return read_again(array, awaited) if _repeats(array) else array


def _repeats(array: Any) -> bool:
    graph = array.__dask_graph__()
    if not isinstance(graph, HighLevelGraph):
        return False
    return all(_layer_repeats(str(name), layer, graph.dependencies[name]) for name, layer in _steps_of(array).items())


def _layer_repeats(name: str, layer: Any, sources: set[str]) -> bool:
    if isinstance(layer, Blockwise):
        return getattr(layer.task, "func", None) in (*_EXACT_FUNCTIONS, _read_back)
    # A layer without sources has a store, persisted chunks, or a whole graph that was flattened under its last name.
    return name.startswith(_VIEWS) if sources else all(map(_is_data_or_read, layer.values()))


def _is_data_or_read(task: Any) -> bool:
    """A cluster's futures are left out: its workers hold those anyway."""
    if isinstance(task, Task):
        return task.func in _GETTERS and not isinstance(task.args[0], Task)
    return not (istask(task) or isinstance(task, TaskRef))


def _steps_of(array: Any, kept: Sequence[Any] = ()) -> dict[str, Any]:
    """The layers that compute the array from those that are kept or set aside."""
    graph, origins = array.dask, {each.name for each in kept}
    steps, pending = {}, [array.name]
    while pending:
        name = pending.pop()
        layer = graph.layers[name]
        is_aside = isinstance(layer, SpoolLayer) and layer.route is _set_aside
        if not (name in steps or name in origins or is_aside):
            steps[name] = layer
            pending += graph.dependencies[name]
    return steps


def _set_aside(aside: Transfer, scheduler: Scheduler) -> Tasks:
    """A cluster's workers just hold the chunks, because they spill to disk by themselves."""
    tasks: Tasks = {key: (aside.source, *key[1:]) for key in aside.new_keys()}
    if scheduler is Scheduler.LOCAL:
        for index, slot in slots_for(aside.old, aside.dtype, range(len(aside.old))).items():
            tasks[(aside.name, *index)] = slot.fill, (aside.source, *index)
    return tasks


def _read_back(aside: Any) -> Any:
    return gathered(aside.region, [aside.region], [aside]) if isinstance(aside, Slot) else aside
