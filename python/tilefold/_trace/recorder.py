"""The state of the trace that this thread is recording, and the errors for what cannot be traced."""

import contextlib
import linecache
import sys
import threading
from collections.abc import Callable, Container, Iterator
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
    get_item: Callable[..., Any]
    updated: Callable[..., Any]
    # For complex numbers and times.
    as_encoded: Callable[..., Any]
    reduce_encoded: Callable[..., Any]
    scan_encoded: Callable[..., Any]
    namespace: ModuleType


class Recording:
    def __init__(self, name: str, only_plans: bool, dispatcher: Dispatcher, takes_snapshots: bool = True) -> None:
        self._takes_snapshots = takes_snapshots
        self.dispatcher = dispatcher
        self.name = name
        # True under `explain` and `emit`. Nothing will run, so the function may write to an argument.
        self.only_plans = only_plans
        # Arrays and numbers that the function read from globals or closures. Each call passes them as extra inputs.
        self.captured: list[Any] = []
        self.lifted_arrays: dict[int, Any] = {}
        # The custom operations that it uses, whose bodies must outlive the trace.
        self.operations: list[Any] = []
        # The function has converted a size or a number to a Python value, so any later constant may depend on it.
        self.has_leaked = False
        self.has_encoded = False  # It has met a complex number or a time.
        # The distinct pandas indexes of the arguments and of the captured arrays.
        self.indexes: list[Any] = []
        # Methods that were called with another library's meaning, such as pandas' `std` with `ddof=1`.
        self.foreign_methods: list[str] = []
        self._snapshots: dict[int, NDArray[Any]] = {}

    def capture_array(self, array: Any) -> int:
        """Captures an array by reference, and takes a snapshot in case the function changes it later."""
        # An array on a GPU gets no snapshot, since that would mean waiting for the GPU.
        if self._takes_snapshots and isinstance(array, np.ndarray):
            self._snapshots[len(self.captured)] = _snapshot(array)
        self.captured.append(array)
        return len(self.captured) - 1

    def keep_if_changed(self, place: int) -> bool:
        """If a captured array has changed, points its earlier uses at the snapshot and returns True."""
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
    """A copy of the array, or a sample of its elements if it is large."""
    return array.copy("K") if array.nbytes <= _MAX_SNAPSHOT_BYTES else array.flat[:: array.size // 2**16 | 1]


class _Active(threading.local):
    recording: Recording | None = None


active = _Active()


@contextlib.contextmanager
def activated(recording: Recording) -> Iterator[None]:
    outer, active.recording = active.recording, recording
    try:
        yield
    finally:
        active.recording = outer


def current() -> Recording:
    if active.recording is None:
        raise TypeError("a traced array is used outside the fused function that made it")
    return active.recording


def users_place(skipped: tuple[str, ...] = ("tilefold", "numpy", "scipy")) -> tuple[str, int] | None:
    """The file and the line of the innermost call from outside these packages."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in skipped:
        frame = frame.f_back
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def users_line() -> str:
    """That line, for the end of an error message."""
    if (place := users_place()) is None:
        return ""
    return f"\n  {place[0]}, line {place[1]}: {linecache.getline(*place).strip()}".rstrip(": ")


class Refusal(TypeError):
    """The function did something that no graph can hold. Where there are values, that is a break and no error."""

    reason: str


def refusal(construct: str, advice: str = "") -> str:
    return f"{current().name}: {construct} cannot be traced{'; ' + advice if advice else ''}{users_line()}"


def refuse(construct: str, advice: str = "") -> NoReturn:
    error = Refusal(refusal(construct, advice))
    error.reason = f"{construct} is not compiled"
    raise error
