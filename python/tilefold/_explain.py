"""Shows how a function would run, without running it."""

from collections.abc import Callable, Sequence
from typing import Any

from tilefold import _arrays, _core
from tilefold._core import KernelPlan, Platform, Spec
from tilefold._inputs import Inputs
from tilefold._options import platform_from


class Plan:
    """The kernels of a function, in the order in which they run."""

    def __init__(self, kernels: list[KernelPlan]) -> None:
        self.kernels = kernels

    def __repr__(self) -> str:
        return "\n".join(map(str, self.kernels)).rstrip() or "no kernels"

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """Plain data, ready for JSON."""
        return {"kernels": [_kernel_dict(kernel) for kernel in self.kernels]}


def _kernel_dict(kernel: KernelPlan) -> dict[str, Any]:
    axes = {"axisNum": len(kernel.axis_shape), "axisShape": kernel.axis_shape, "axisStride": kernel.axis_stride}
    return {
        "name": kernel.name,
        "platform": kernel.platform,
        "template": kernel.template,
        "pattern": kernel.pattern,
        "tiling_key": {"isGroup": kernel.is_group, "isEmptyTensor": kernel.is_empty_tensor},
        "tiling_data": ({} if kernel.is_empty_tensor else axes) | dict(kernel.tiling_data),
        "order": kernel.order,
        "local_bytes": kernel.local_bytes,
        "workspace_bytes": kernel.workspace_bytes,
        "bytes_read": kernel.bytes_read,
        "bytes_written": kernel.bytes_written,
        "form": kernel.form,
        "sweeps": [
            {name: getattr(sweep, name) for name in ("name", "shape", "reduced", "chains", "peak_buffers")}
            for sweep in kernel.sweeps
        ],
        "cuts": [{"value": cut.value, "bytes": cut.bytes, "reason": cut.reason} for cut in kernel.cuts],
    } | ({} if kernel.block_length is None else {"block_length": kernel.block_length})


def spec(shape: int | Sequence[int], dtype: Any) -> Spec:
    """Describes a dense, row-major array for `explain`."""
    return Spec(shape if isinstance(shape, Sequence) else [shape], _arrays.import_dtype(dtype))


def explain(function: Callable[..., Any], /, *args: Any, platform: str | Platform = "host", **kwargs: Any) -> Plan:
    """Plans `function` as `fuse` would, and runs nothing. A `spec` may stand for any array among its arguments."""
    planned = platform_from(platform)
    kwargs = {key: _arrays.as_axes(value) if key in ("axis", "dim") else value for key, value in kwargs.items()}
    inputs = Inputs(getattr(function, "__name__", "explain"), (*args, kwargs))
    variant = inputs.trace(lambda *values: function(*values[:-1], **values[-1]), only_plans=True)
    return Plan(_core.plan_fused(variant.formula, inputs.values + variant.captured, planned))
