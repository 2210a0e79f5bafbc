"""A layer that uses a spool only on one machine. It chooses when the graph is run, since a client may come later."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, partial
from typing import Any

import dask
from dask.array.core import Array
from dask.base import clone_key
from dask.highlevelgraph import Layer, MaterializedLayer

from tilefold._dask import layers
from tilefold._dask.footprints import Chunks
from tilefold._dask.tasks import first, loaded

Tasks = dict[Any, Any]


class Scheduler(Enum):
    LOCAL = auto()
    CLUSTER = auto()
    UNKNOWN = auto()  # There is a client, but `compute` may have been given a local scheduler.


@dataclass(frozen=True)
class Transfer:
    """From the chunks of one array to those of another."""

    source: str
    name: str
    dtype: Any
    old: Chunks
    new: Chunks
    awaited: tuple[Any, ...] = ()  # The keys of other tasks that must be done first.

    def new_keys(self) -> list[Any]:
        return [(self.name, *index) for index in layers.chunk_indices(self.new)]


# The tasks for every scheduler must serve the same keys, because Dask may mix graphs that chose differently.
Route = Callable[[Transfer, Scheduler], Tasks]


def transferred(label: str, array: Any, chunks: Chunks, route: Route) -> Any:
    name = layers.name_of(label, [array], chunks)
    layer = SpoolLayer(Transfer(array.name, name, array.dtype, array.chunks, chunks), route)
    unread = layers.array_of(name, layer, [array], chunks, array.dtype)
    return unread.map_blocks(loaded, meta=unread._meta)


def unloaded(array: Any) -> Any:
    """For a task that loads its chunks itself: the array without a last step that does so."""
    graph = array.dask
    if layers.function_of(graph.layers[array.name]) is not loaded:
        return array
    (name,) = graph.dependencies[array.name]
    return Array(graph.cull_layers([name]), name, array.chunks, meta=array)


class SpoolLayer(Layer):  # type: ignore[misc]
    has_legacy_tasks = True

    def __init__(self, transfer: Transfer, route: Route) -> None:
        super().__init__()
        self.route = route
        self._transfer = transfer
        self._kept_tasks = cache(partial(_tasks_of, transfer, route))

    def __reduce__(self) -> tuple[Any, ...]:
        """A client pickles the graph to send it to its cluster."""
        return MaterializedLayer, (_tasks_of(self._transfer, self.route, Scheduler.CLUSTER), self.annotations)

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> Any:
        """A local scheduler culls the graph before each run. That run gets a spool of its own, which ends with it."""
        tasks = _tasks_of(self._transfer, self.route, _local_or(Scheduler.UNKNOWN))
        return MaterializedLayer(tasks, self.annotations).cull(keys, {*all_hlg_keys, *tasks})

    def clone(self, keys: set[Any], seed: Any, bind_to: Any = None) -> Any:
        own = self._transfer
        awaited = tuple(clone_key(key, seed) if key in keys else key for key in own.awaited)
        clone = replace(own, name=clone_key(own.name, seed), awaited=awaited)
        if (own.source, *[0] * len(own.old)) in keys:
            return SpoolLayer(replace(clone, source=clone_key(own.source, seed)), self.route), False
        # The source stays, so it is this layer that has to wait.
        is_bound = bind_to is not None
        return SpoolLayer(replace(clone, awaited=(*awaited, bind_to)) if is_bound else clone, self.route), is_bound

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Any]:
        return set(self._transfer.new_keys())

    def __getitem__(self, key: Any) -> Any:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def _tasks(self) -> Tasks:
        """Beside a client, a graph that is read without being culled is on its way to the cluster."""
        return self._kept_tasks(_local_or(Scheduler.CLUSTER))


def _tasks_of(transfer: Transfer, route: Route, scheduler: Scheduler) -> Tasks:
    """If the transfer has to wait, each source chunk first passes through a task that does so."""
    if not transfer.awaited:
        return route(transfer, scheduler)
    gate, indices = f"gate-{transfer.name}", layers.chunk_indices(transfer.old)
    gates = {(gate, *index): (first, (transfer.source, *index), *transfer.awaited) for index in indices}
    return gates | route(replace(transfer, source=gate), scheduler)


def _local_or(other: Scheduler) -> Scheduler:
    local = None, dask.threaded.get, dask.local.get_sync, dask.multiprocessing.get
    return Scheduler.LOCAL if dask.base.get_scheduler() in local else other
