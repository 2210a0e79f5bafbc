"""Reads an array anew for a later pass. Dask would otherwise hold every chunk from one pass to the next.

That is right only for an array that *repeats*: its chunks come out the same each time, and at little cost.
"""

import operator
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.array import chunk
from dask.array.core import Array, getter, getter_nofancy
from dask.core import istask
from dask.delayed import Delayed
from dask.graph_manipulation import bind
from dask.highlevelgraph import HighLevelGraph, Layer
from dask.task_spec import Task

from tilefold._dask.cloning import Cloneable
from tilefold._dask.expressions import is_expression
from tilefold._dask.layers import barrier_for, function_of
from tilefold._dask.spool import deferred, slots_for
from tilefold._dask.spool_layer import Scheduler, SpoolLayer, Tasks, Transfer, transferred
from tilefold._dask.tasks import loaded

# The rest of the memory is for the tasks, their results and other programs.
_MAX_HELD_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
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
    return array if _repeats(array) else transferred("aside", array, array.chunks, _set_aside)


def read_again(array: Any, awaited: Sequence[Any], kept: Sequence[Any] = ()) -> Any:
    """The array, computed anew from its data and from the `kept` arrays, once the `awaited` arrays are done."""
    graph = array.dask
    steps = _steps_of(array, kept)
    plain = {name: Cloneable(layer) for name, layer in steps.items() if type(layer).clone is Layer.clone}
    # A peer-to-peer shuffle gives each of its chunks only once.
    is_shuffled = any(isinstance(k, str) and k.startswith("shuffle-barrier") for layer in plain.values() for k in layer)
    if is_shuffled or not steps:
        return array
    # `bind` takes the layers to stop at in the form of collections.
    origins = [Delayed(name, graph) for name in graph.layers.keys() - steps.keys()]
    array = Array(HighLevelGraph({**graph.layers, **plain}, graph.dependencies), array.name, array.chunks, meta=array)
    # Operands must share one barrier, or a local scheduler reads all of the first before it releases the second.
    barrier = barrier_for(awaited)
    return bind(array, barrier, omit=origins, seed=[array.name, barrier.name])


def not_held_for(array: Any, awaited: Sequence[Any]) -> Any:
    """The array, for a pass that must wait. Computed chunks that fit in memory are still held, since that is faster."""
    if is_expression(array):
        return array
    is_too_large = array.nbytes > _MAX_HELD_BYTES and any(array.name in each.dask.layers for each in awaited)
    return read_again(repeatable(array), awaited) if is_too_large or _repeats(array) else array


def _repeats(array: Any) -> bool:
    graph = array.dask
    return all(_layer_repeats(str(name), layer, graph.dependencies[name]) for name, layer in _steps_of(array).items())


def _layer_repeats(name: str, layer: Any, sources: set[str]) -> bool:
    if (function := function_of(layer)) is not None:
        return function in (*_EXACT_FUNCTIONS, loaded)
    # A layer without sources may be a whole graph, flattened under its last name.
    return name.startswith(_VIEWS) if sources else all(map(_is_read, filter(istask, layer.values())))


def _is_read(task: Any) -> bool:
    return isinstance(task, Task) and task.func in _GETTERS and not isinstance(task.args[0], Task)


def _steps_of(array: Any, kept: Sequence[Any] = ()) -> dict[str, Any]:
    """The layers that compute the array from its data and from the kept arrays."""
    graph, origins = array.dask, {each.name for each in kept}
    steps, pending = {}, [array.name]
    while pending:
        name = pending.pop()
        layer = graph.layers[name]
        if not (name in steps or name in origins or _is_data(layer, graph.dependencies[name])):
            steps[name] = layer
            pending += graph.dependencies[name]
    return steps


def _is_data(layer: Any, sources: set[str]) -> bool:
    """Whether the layer has a store, persisted chunks, or chunks that are set aside."""
    if isinstance(layer, SpoolLayer):
        return layer.route is _set_aside
    return not sources and layer.is_materialized() and not any(map(istask, layer.values()))


def _set_aside(aside: Transfer, scheduler: Scheduler) -> Tasks:
    """A cluster's workers just hold the chunks, because they spill to disk by themselves."""
    tasks: Tasks = {key: (aside.source, *key[1:]) for key in aside.new_keys()}
    if scheduler is Scheduler.LOCAL:
        for index, slot in slots_for(aside.old, aside.dtype, range(len(aside.old))).items():
            write = slot.fill, (aside.source, *index)
            tasks[(aside.name, *index)] = partial(deferred, slot.region, [slot.region]), [write]
    return tasks
