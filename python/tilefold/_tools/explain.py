"""Shows how a function would run, without running it."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._core import KernelPlan, Spec
from tilefold._deferred import calls
from tilefold._deferred.arguments import NeedsTracer
from tilefold._deferred.reach import Reach
from tilefold._functions.fuse import Fused
from tilefold._functions.substitutes import with_substitutes
from tilefold._platforms import PlatformLike, platform_from
from tilefold._trace import recorder
from tilefold._trace.inputs import Inputs


class Break(NamedTuple):
    """A step that its own library runs, and that the kernels before it must finish for."""

    operation: str
    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"break at {self.file}, line {self.line}: {self.operation} ({self.reason})\n"


class Plan:
    """The kernels and the breaks of a function, in the order in which they run.

    What a loop repeats is listed once.
    """

    def __init__(self, entries: Sequence[KernelPlan | Break]) -> None:
        self._entries = entries
        self.kernels = [entry for entry in entries if isinstance(entry, KernelPlan)]
        self.breaks = [entry for entry in entries if isinstance(entry, Break)]

    def __repr__(self) -> str:
        return "\n".join(map(str, self._entries)).rstrip() or "no kernels"

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """Plain data, ready for JSON."""
        return {"kernels": list(map(_kernel_dict, self.kernels)), "breaks": [each._asdict() for each in self.breaks]}

    def to_json(self) -> str:
        import json

        return json.dumps(self.to_dict(), indent=2)

    def to_svg(self) -> str:
        """A picture of the tiles on the cores, which a notebook shows by itself."""
        from tilefold._tools import picture

        places = [i for i, entry in enumerate(self._entries) if isinstance(entry, Break)]
        breaks = [(place - earlier, str(self._entries[place])) for earlier, place in enumerate(places)]
        return picture.draw(self.to_dict()["kernels"], breaks)

    _repr_svg_ = to_svg


def _kernel_dict(kernel: KernelPlan) -> dict[str, Any]:
    axes = {"axisNum": len(kernel.axis_shape), "axisShape": kernel.axis_shape, "axisStride": kernel.axis_stride}
    optional = {
        "block_length": kernel.block_length,
        "sub_blocks": kernel.sub_blocks,
        "fallback_reason": kernel.fallback_reason or None,
    }
    return {
        "name": kernel.name,
        "platform": kernel.platform,
        "template": kernel.template,
        "reasons": kernel.reasons,
        "is_tuned": kernel.is_tuned,
        "is_scan": kernel.is_scan,
        "pattern": kernel.pattern,
        "tiling_key": {"isGroup": kernel.is_group, "isEmptyTensor": kernel.is_empty_tensor},
        "tiling_data": ({} if kernel.is_empty_tensor else axes) | dict(kernel.tiling_data),
        "order": kernel.order,
        "local_bytes": kernel.local_bytes,
        "local_capacity": kernel.local_capacity,
        "local_uses": dict(kernel.local_uses),
        "core_tiles": kernel.core_tiles,
        "workspace_bytes": kernel.workspace_bytes,
        "bytes_read": kernel.bytes_read,
        "bytes_written": kernel.bytes_written,
        "form": kernel.form,
        "loop_forms": kernel.loop_forms,
        "sweeps": [
            {name: getattr(sweep, name) for name in ("name", "shape", "reduced", "chains", "peak_buffers")}
            for sweep in kernel.sweeps
        ],
        "cuts": [{"value": cut.value, "bytes": cut.bytes, "reason": cut.reason} for cut in kernel.cuts],
    } | {key: value for key, value in optional.items() if value is not None}


def spec(shape: int | Sequence[int], dtype: Any) -> Spec:
    """Describes a dense, row-major array for `explain`."""
    return Spec(shape if isinstance(shape, Sequence) else [shape], conversion.import_dtype(dtype))


def inputs_of(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs:
    if not callable(function):
        raise TypeError(f"{function!r} is not callable")
    kwargs = {key: conversion.as_axes(value) if key in ("axis", "dim") else value for key, value in kwargs.items()}
    return Inputs(getattr(function, "__name__", "the function"), (*args, kwargs))


def traced_call(
    function: Callable[..., Any], inputs: Inputs, only_plans: bool
) -> tuple[_core.Formula, tuple[Any, ...]]:
    """Traces the call, and returns the formula and its argument values."""
    variant = inputs.trace(lambda *values: function(*values[:-1], **values[-1]), only_plans)
    return variant.formula, inputs.values + variant.captured


def observe(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], observer: calls.Observer
) -> None:
    """Runs the function as `fuse` would, but on copies of the arguments that it writes, and without its last flush."""
    if not callable(function):
        raise TypeError(f"{function!r} is not callable")
    spelled = {key: conversion.as_axes(value) if key in ("axis", "dim") else value for key, value in kwargs.items()}
    name = getattr(function, "__name__", "the function")
    shared = function._shared if isinstance(function, Fused) else calls.describe(Reach(inspect.unwrap(function)), name)
    is_strict = isinstance(function, Fused) and function._is_strict
    try:
        calls.run(with_substitutes(function), shared, args, spelled, is_strict=is_strict, observer=observer)
    except NeedsTracer:
        observer.on_flush(*traced_call(function, inputs_of(function, args, kwargs), only_plans=True), ())


def layout_of(formula: _core.Formula, values: tuple[Any, ...]) -> Hashable:
    """Equal for flushes that have the same plan, up to their numbers."""
    return formula.identity, *(
        (x.shape, x.strides) for x in values if not isinstance(x, np.generic | int | float | str | tuple | None)
    )


@hidden_from_dynamo
def explain(function: Callable[..., Any], /, *args: Any, platform: PlatformLike = "host", **kwargs: Any) -> Plan:
    """Plans `function` as `fuse` would. A `spec` may stand for any array among its arguments.

    It runs kernels only to see past a break or a write, and changes no argument.
    """
    planned = platform_from(platform)
    entries: dict[Hashable, list[KernelPlan] | list[Break]] = {}

    def on_flush(formula: _core.Formula, values: tuple[Any, ...], results: tuple[_core.Spec, ...]) -> None:
        if (layout := layout_of(formula, values + results)) not in entries:
            entries[layout] = _core.plan_fused(formula, values, planned, results)

    def on_break(operation: str, reason: str) -> None:
        entry = Break(operation, *(recorder.users_place(("tilefold", "numpy")) or ("", 0)), reason)
        entries[entry] = [entry]

    observe(function, args, kwargs, calls.Observer(on_flush, on_break))
    return Plan([entry for group in entries.values() for entry in group])
