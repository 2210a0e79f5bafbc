"""Runs a formula into arrays, with a progress bar if that takes a while."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from tilefold import _core
from tilefold._arrays.conversion import is_lazy
from tilefold._cli.formulas import CommandFormula
from tilefold._functions.trace_cache import traced_once
from tilefold._tools.explain import inputs_of, traced_call
from tilefold._tools.progress import progress_bar

_QUIET_SECONDS = 0.5


def prepared_run(formula: CommandFormula, threads: int | None) -> Callable[[Sequence[Any]], None]:
    """Traces the formula, which finds its results' shapes. Gives the function that fills an array for each."""
    if any(map(is_lazy, formula.operands.values())):
        lazy = traced_once(formula)(formula.operands)
        return lambda arrays: _store(lazy, arrays, threads)
    traced, values = traced_call(formula, inputs_of(formula, (formula.operands,), {}), only_plans=False)
    return lambda arrays: _with_progress(lambda: _core.run_into_drafts(traced, values, tuple(arrays)))


def _store(lazy: Sequence[Any], arrays: Sequence[Any], threads: int | None) -> None:
    from dask.array.core import store
    from dask.callbacks import Callback

    from tilefold._dask.expressions import as_graph

    start = time.monotonic()
    with progress_bar("Running") as show:

        def after_task(_key: Any, _result: Any, _graph: Any, state: dict[str, Any], _worker: Any) -> None:
            if time.monotonic() - start > _QUIET_SECONDS:
                show(
                    len(state["finished"])
                    / sum(len(state[each]) for each in ("finished", "ready", "waiting", "running"))
                )

        # Dask would hash an array that it is to fill, and may copy it.
        targets = [_Target(array) for array in arrays]
        with Callback(posttask=after_task):
            store(list(map(as_graph, lazy)), targets, lock=False, scheduler="threads", num_workers=threads)


class _Target:
    def __init__(self, array: Any) -> None:
        self._array = array

    def __setitem__(self, index: Any, values: Any) -> None:
        self._array[index] = values

    def __dask_tokenize__(self) -> int:
        return id(self)


def _with_progress(work: Callable[[], None]) -> None:
    """Runs `work` on another thread, so that this one can draw the progress bar and receive Ctrl-C."""
    progress = _core.Progress()
    errors: list[Exception] = []

    def watched() -> None:
        try:
            progress.watch(work)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=watched, daemon=True)
    thread.start()
    thread.join(_QUIET_SECONDS)
    if thread.is_alive():
        with progress_bar("Running") as show:
            while thread.is_alive():
                show(progress.fraction)
                thread.join(0.1)
    if errors:
        raise errors[0]
