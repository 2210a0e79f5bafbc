"""Shows how a function would run, without running it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilefold import _arrays
from tilefold._core import KernelPlan, Platform, Spec
from tilefold._options import platform_from
from tilefold._tracing import Trace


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
    }


def spec(shape: int | Sequence[int], dtype: Any) -> Spec:
    """Describes a dense, row-major array for `explain`."""
    return Spec(shape if isinstance(shape, Sequence) else [shape], _arrays.import_dtype(dtype))


def _is_array(value: object) -> bool:
    return isinstance(value, Spec) or (
        not isinstance(value, np.generic | type) and (hasattr(value, "__array__") or hasattr(value, "__dlpack__"))
    )


def explain(function: Callable[..., Any], /, *args: Any, platform: str | Platform = "host", **kwargs: Any) -> Plan:
    """Plans the `tilefold` calls that `function` makes on its arguments, which are arrays or `spec`s."""
    trace = Trace(platform_from(platform))

    def traced(value: Any, is_array: bool) -> Any:
        return trace.stand_in(value, "explain: an argument") if is_array or _is_array(value) else value

    # A list is data in the first place, and may well be axes in any other.
    positional = [traced(value, i == 0 and isinstance(value, list)) for i, value in enumerate(args)]
    function(*positional, **{key: traced(value, False) for key, value in kwargs.items()})
    return Plan(trace.kernels)
