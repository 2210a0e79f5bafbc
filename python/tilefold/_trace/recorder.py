"""The trace that this thread is recording, and the errors for what cannot be traced."""

import linecache
import sys
import threading
from collections.abc import Callable, Container
from types import FrameType, ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

_MAX_SNAPSHOT_BYTES = 2**24


class Dispatcher(NamedTuple):
    """Where a tracer sends NumPy's calls. The implementations import `Traced`, so it cannot import them."""

    method_names: Container[str]
    call_method: Callable[..., Any]
    call_function: Callable[..., Any]
    call_ufunc: Callable[..., Any]
    namespace: ModuleType


class Recording:
    def __init__(self, name: str, only_plans: bool, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.name = name
        # Nothing will run, so an argument may stand as `out`.
        self.only_plans = only_plans
        # Arrays and numbers that the function found elsewhere than in its arguments. Each call passes them too.
        self.captured: list[Any] = []
        self.lifted_arrays: dict[int, Any] = {}
        # The custom operations that it uses, whose bodies must outlive the trace.
        self.operations: list[Any] = []
        # The function has seen a size or a number as a plain value, so any literal may have been computed from it.
        self.has_leaked = False
        # The distinct pandas indexes of the arguments and of the captured arrays.
        self.indexes: list[Any] = []
        # The captured tensors, and where their elements were.
        self.tensors: list[tuple[Any, tuple[Any, ...]]] = []
        # False if the trace relies on something that a later call does not check.
        self.is_reusable = True
        # The methods that, because of their array's library, computed another statistic than NumPy's would.
        self.foreign_methods: list[str] = []
        self._snapshots: dict[int, NDArray[Any]] = {}

    def capture_array(self, array: Any) -> int:
        """Holds it by reference, and notes what it has now, since the function may go on to change it."""
        # Looking at one on a GPU would mean waiting for it.
        if isinstance(array, np.ndarray):
            self._snapshots[len(self.captured)] = _snapshot(array)
        self.captured.append(array)
        return len(self.captured) - 1

    def keep_if_changed(self, place: int) -> bool:
        """Leaves the uses so far with what the array had then."""
        array, snapshot = self.captured[place], self._snapshots.get(place)
        if snapshot is None or _snapshot(array).tobytes() == snapshot.tobytes():
            return False
        if array.nbytes > _MAX_SNAPSHOT_BYTES:
            refuse("changing a large NumPy array after it has met a traced one", "give the new value a new array")
        self.captured[place] = snapshot
        return True

    def settle_captures(self) -> None:
        for place in self._snapshots:
            self.keep_if_changed(place)


def _snapshot(array: NDArray[Any]) -> NDArray[Any]:
    """All of it, or a sample of a large one."""
    return array.copy("K") if array.nbytes <= _MAX_SNAPSHOT_BYTES else array.flat[:: array.size // 2**16 | 1]


class _Active(threading.local):
    recording: Recording | None = None


active = _Active()


def current() -> Recording:
    if active.recording is None:
        raise TypeError("a traced array is used outside the fused function that made it")
    return active.recording


def _users_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("tilefold", "numpy", "scipy"):
        frame = frame.f_back
    if frame is None:
        return ""
    path = frame.f_code.co_filename
    return f"\n  {path}, line {frame.f_lineno}: {linecache.getline(path, frame.f_lineno).strip()}".rstrip(": ")


def refusal(construct: str, advice: str = "") -> str:
    return f"{current().name}: {construct} cannot be traced{'; ' + advice if advice else ''}{_users_line()}"


def refuse(construct: str, advice: str = "") -> NoReturn:
    raise TypeError(refusal(construct, advice))
