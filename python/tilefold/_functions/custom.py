"""`custom_op`: a kernel of the user's own, run tile by tile."""

import ctypes
import functools
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from tilefold import _core
from tilefold._core import Tensor
from tilefold._functions.fuse import is_found_by_name
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder
from tilefold._trace.dispatch import DISPATCHER
from tilefold._trace.operations import Operation, as_data
from tilefold._trace.traced import Traced, lift, wrap

# The extension refers to a Python body only by its key. Every trace that uses an operation keeps it alive.
_BY_KEY: "weakref.WeakValueDictionary[int, CustomOp]" = weakref.WeakValueDictionary()
_KEYS = itertools.count()


def call_body(key: int, views: list[NDArray[Any]]) -> None:
    _BY_KEY[key]._call_body(views)


def trace_gradient(key: int, examples: list[Any]) -> tuple[_core.Recording, list[bool]]:
    """Takes a spec or a number for each input, result and cotangent. Says which inputs have a gradient."""
    operation = _BY_KEY[key]
    name, count = f"the gradient of {operation.__name__}", operation._result_count
    recording = recorder.Recording(name, False, DISPATCHER)
    gradients: list[Any] = []

    def body() -> list[Tensor]:
        tracers = [
            Traced.of_caller(Tensor.input("an argument", x)) if isinstance(x, _core.Spec) else wrap(Tensor.scalar(x))
            for x in examples
        ]
        inputs, results, cotangents = tracers[: -2 * count], tracers[-2 * count : -count], tracers[-count:]
        gradients.extend(_listed(operation._options["gradient"](*inputs, *results, *cotangents)))
        return [lift(x) for x in gradients if x is not None]

    with recorder.activated(recording):
        recorded = _core.record_operations(name, body)
    if recording.captured:
        raise TypeError(f"{name} uses an array, or a Python value of a size or a number; pass it as an input")
    operation._used_by_gradient.update(recording.operations)
    return recorded, [x is not None for x in gradients]


def _address_of(body: Any) -> int | None:
    """The address of a C function, or None if `body` is not one."""
    if isinstance(body, int) and not isinstance(body, bool):
        return body
    if type(body).__module__.startswith("numba.") and hasattr(body, "ctypes"):
        body = body.ctypes
    if isinstance(body, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return ctypes.cast(body, ctypes.c_void_p).value or 0
    cffi = sys.modules.get("_cffi_backend")
    if cffi is not None and isinstance(body, cffi.FFI.CData):
        return int(cffi.FFI().cast("uintptr_t", body))
    return None


class CustomOp:
    """The operation that `custom_op` returns. Call it on arrays, by itself or inside a fused function."""

    def __init__(self, body: Any, signature: str | None, options: dict[str, Any]) -> None:
        address = _address_of(body)
        if address is None and body is not None and not callable(body):
            raise TypeError(f"custom_op: the body is {body!r}; expected a Python function or a C function pointer")
        if address is not None and not 0 <= address < 2**64:
            raise ValueError(f"custom_op: the body is {address}, which is no address")
        self._is_interpreted = address is None and body is not None
        if self._is_interpreted:
            functools.update_wrapper(self, body, updated=())
        _BY_KEY[key := next(_KEYS)] = self
        self._used_by_gradient: set[CustomOp] = set()
        self.__name__: str = options["name"] or getattr(body, "__name__", "custom")
        self._body = body
        self._signature = signature
        self._options = options | {"name": self.__name__}
        self._definition = _core.CustomDefinition.define(signature, self._options, address, key, self._is_interpreted)
        self._result_count = self._definition.result_count
        self._written_count = self._result_count + bool(options["scratch_bytes"]) + bool(options["sync_slots"])
        self._traces = TraceCache(Operation(self.__name__, self._trace, lambda *inputs: tuple(map(as_data, inputs))))

    def __call__(self, /, *inputs: Any, out: Any = None) -> Any:
        return self._traces.run(inputs, out)

    def _trace(self, *inputs: Any) -> Any:
        recorder.current().operations.append(self)
        results = tuple(map(wrap, self._definition.apply([lift(value) for value in inputs])))
        return results[0] if len(results) == 1 else results

    def _call_body(self, views: list[Any]) -> None:
        first_result = len(views) - self._written_count
        for i in range(first_result):
            if views[i].ndim == 0:
                views[i] = views[i].item()
            elif i not in self._options["in_place"]:
                views[i].flags.writeable = False
        returned = self._body(*views)
        written = views[first_result:]
        if returned is not None and not all(any(item is view for view in written) for item in _listed(returned)):
            raise TypeError(f"the body of {self.__name__} returns a value; it must write its results: out[...] = value")

    def __repr__(self) -> str:
        return f"<custom operation {self.__name__} {self._signature!r}>"

    def __reduce__(self) -> Any:
        if self._body is not None and not self._is_interpreted:
            raise TypeError(f"{self.__name__} cannot be pickled, since its body is an address in this process")
        if is_found_by_name(self, self._body):
            return self._body.__qualname__
        return CustomOp, (self._body, self._signature, self._options)


def _listed(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _text(option: str, value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError(f"custom_op: {option} is a {type(value).__name__}; expected a string")
    return value or ""


def _count(option: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"custom_op: {option} has {value!r}; expected an integer")
    if abs(value) >= 2**63:
        raise ValueError(f"custom_op: {option} has {value}, which is out of range")
    return operator.index(value)


def custom_op(
    signature: str | None = None,
    *,
    reduction: str = "",
    in_dtypes: Any = None,
    out_dtypes: Any = None,
    side_effects: bool = False,
    scratch_bytes: int = 0,
    sync_slots: int = 0,
    in_place: Mapping[int, int] | None = None,
    bind: bool = True,
    check: bool = False,
    cuda: str | None = None,
    ascend: str | None = None,
    gradient: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Callable[[Any], CustomOp]:
    """Makes an operation of a body that takes a tile of each input and of each result, and writes the results.

    `signature` has an indexing map for each, as in `einsum`; an empty one is a scalar. Letters in `reduction` are never
    split, and all others are parallel. The body is a Python function over NumPy views, or a C function pointer from
    ctypes, cffi or numba. `cuda` and `ascend` are source text for those back ends. `check` tests the signature at every
    call. `gradient` takes the inputs, the results and the results' cotangents, and gives each input's gradient or None.
    """
    if not (gradient is None or callable(gradient)):
        raise TypeError(f"custom_op: gradient is {gradient!r}; expected a function")
    _text("the signature", signature)
    if not isinstance(in_place, Mapping | None):
        raise TypeError(f"custom_op: in_place is {in_place!r}; expected a dict from inputs' numbers to results'")
    options = {
        "name": _text("name", name),
        "reduction": _text("reduction", reduction),
        "in_dtypes": _listed(in_dtypes),
        "out_dtypes": _listed(out_dtypes),
        "side_effects": bool(side_effects),
        "scratch_bytes": _count("scratch_bytes", scratch_bytes),
        "sync_slots": _count("sync_slots", sync_slots),
        "in_place": {_count("in_place", i): _count("in_place", result) for i, result in (in_place or {}).items()},
        "bind": bool(bind),
        "check": bool(check),
        "cuda": _text("cuda", cuda),
        "ascend": _text("ascend", ascend),
        "gradient": gradient,
    }
    return lambda body: CustomOp(body, signature, options)
