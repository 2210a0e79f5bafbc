"""The slow path of the reductions, and `reduce`.

The extension handles plain NumPy arrays and NumPy's keywords itself, and calls `dispatch` for anything else.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, dataframes, delegation, encoding, libraries, pytorch
from tilefold._core import Tensor
from tilefold._deferred import calls
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder, torch_methods
from tilefold._trace.operations import Operation, StatePacker, as_data
from tilefold._trace.reductions import reduction
from tilefold._trace.traced import Traced, check_aligned, exported, static

_SIMPLE = {"x", "axis", "keepdims"}


def _has_nan_for_null(value: Any, data: Any) -> bool:
    kind = dataframes.kind_of(value)
    return kind is not None and kind.library == "pandas" and data.dtype.kind == "f"


def _skipping_nan(name: str, x: conversion.Imported) -> tuple[str, conversion.Imported]:
    """A reduction that skips NaN by itself needs no mask, and so no second pass."""
    if name.startswith("nan") or hasattr(_core, f"nan{name}"):
        return f"nan{name.removeprefix('nan')}", x
    return name, x._replace(skipped=np.isnan(x.data) if x.skipped is None else np.isnan(x.data) | x.skipped)


@functools.lru_cache(maxsize=1024)
def _by_keywords(name: str, keywords: tuple[str, ...]) -> TraceCache:
    def trace(*values: Any) -> Any:
        arguments = dict(zip(keywords, values, strict=True))
        check_aligned(arguments["x"], arguments.get("where"))
        return reduction(name, arguments)

    return TraceCache(Operation(name, trace, check=None))


@pytorch.hidden_from_dynamo
def dispatch(name: str, arguments: dict[str, Any]) -> Any:
    """Runs the reduction `name`. `arguments` has only what the caller gave, so `axis=None` differs from no axis."""
    arguments = torch_methods.respelled(name, arguments)
    is_delegated = delegation.has_any(arguments.values())
    if is_delegated:
        arguments["x"] = delegation.stacked(arguments["x"])
    is_simple = arguments.keys() <= _SIMPLE and not is_delegated
    if is_simple and pytorch.is_tensor(arguments["x"]) and recorder.active.recording is None:
        # A fast path for a PyTorch tensor.
        arguments["x"] = pytorch.tensor_data(arguments["x"], f"{name}: x")
        return pytorch.to_tensor(_core.run(name, arguments, None))
    if "axis" not in arguments:
        libraries.check_no_table(name, arguments["x"])
    arguments = {key: value for key, value in arguments.items() if value is not None or key == "x"}
    if any(isinstance(value, Traced) for value in arguments.values()):
        check_aligned(arguments["x"], arguments.get("where"))
        result = reduction(name, arguments)
        return result if "out" in arguments else exported(result, arguments.values())
    if _core.is_in_observed_call() or calls.has_deferred(arguments.values()):
        out = arguments.pop("out", None)
        return _by_keywords(name, tuple(arguments)).run_deferred(tuple(arguments.values()), out)
    if isinstance(arguments["x"], np.matrix) and ("axis" not in arguments or arguments.get("keepdims")):
        # Only in these cases does `np.matrix` give a result of the same shape as an array does.
        arguments["x"] = np.asarray(arguments["x"])
    if "dtype" in arguments:
        arguments["dtype"] = conversion.import_dtype(arguments["dtype"])
    if "where" in arguments:
        libraries.check_aligned(name, (arguments["x"], arguments["where"]), [])
        arguments["where"] = conversion.import_mask(arguments["where"], f"{name}: where")
    if is_delegated or encoding.is_encoded(arguments["x"]):
        out = arguments.pop("out", None)
        arguments["axis"] = conversion.as_axes(arguments.get("axis"))
        return _by_keywords(name, tuple(arguments)).run(tuple(arguments.values()), out)
    if conversion.is_lazy(arguments["x"]) or conversion.is_lazy(arguments.get("where")):
        out = arguments.pop("out", None)
        arguments["x"] = as_data(arguments["x"])
        arguments["axis"] = conversion.as_axes(arguments.get("axis"))
        return TraceCache(Operation(name, lambda given: reduction(name, given))).run((arguments,), out)

    x = conversion.import_array(arguments["x"], f"{name}: x")
    if _has_nan_for_null(arguments["x"], x.data):
        name, x = _skipping_nan(name, x)
    arguments["x"] = x.data
    if "out" not in arguments:
        result = _core.run(name, arguments, x.skipped)
        return x.export(result) if x.export else result

    out = arguments["out"]
    arguments["out"] = conversion.import_output(out, f"{name}: out")
    _core.run(name, arguments, x.skipped)
    conversion.note_written(out)
    return out


def _trace_reduce(
    x: Any, combine: Callable[[Any, Any], Any], identity: Any, axis: Any, keepdims: Any, commutative: Any
) -> Any:
    packer = StatePacker(x, "reduce: x, identity and what combine returns must all be tuples, or none of them")
    operands = packer.on_lists(combine), packer.listed(x), packer.listed(identity)
    return packer.packed(Tensor.reduce(*operands, static(axis), bool(keepdims), bool(commutative)))


@pytorch.hidden_from_dynamo
def reduce(
    combine: Callable[[Any, Any], Any],
    x: Any,
    identity: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    commutative: bool = False,
) -> Any:
    """Folds `x` with an associative function of two states, the earlier first, written in element-wise NumPy.

    `x` and `identity` may be tuples, for a state of several values. Elements are combined in row-major order unless
    `commutative`, which lets vectors run along a row.
    """
    if not callable(combine):
        raise TypeError(f"reduce: combine is {combine!r}; expected a function")
    if axis is None:
        libraries.check_no_table("reduce", x)
    x = tuple(map(as_data, x)) if isinstance(x, tuple) else as_data(x)
    # Traced at every call, since `combine` may read variables that have changed. Its plans and code are kept.
    return TraceCache(Operation("reduce", _trace_reduce)).run(
        (x, combine, identity, conversion.as_axes(axis), keepdims, commutative)
    )
