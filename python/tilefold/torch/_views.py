"""ATen operations that read no elements: views, and tensors of constants or positions."""

from typing import Any

import numpy as np
from torch.fx import Node

from tilefold._functions.formulas import arange
from tilefold.torch._graphs import example, result_dtype
from tilefold.torch._rules import RuleKind, RuleTable, converted

RULES = RuleTable()
rule = RULES.rule

rule(RuleKind.VIEW, "alias detach")(lambda node, x: x)
rule(RuleKind.VIEW, "view _unsafe_view")(lambda node, x, size: x.reshape(tuple(size)))
rule(RuleKind.VIEW, "t")(lambda node, x: x.T)
rule(RuleKind.VIEW, "permute")(lambda node, x, dims: x.transpose(tuple(dims)))
rule(RuleKind.VIEW, "transpose.int")(lambda node, x, first, second: x.swapaxes(first, second) if x.ndim else x)
rule(RuleKind.VIEW, "unsqueeze")(lambda node, x, dim: np.expand_dims(x, dim))
rule(RuleKind.VIEW, "diagonal")(lambda node, x, offset=0, dim1=0, dim2=1: np.diagonal(x, offset, dim1, dim2))


@rule(RuleKind.VIEW, "unfold", lambda node: None if example(node.args[0]).ndim else "it has no dimensions")
def _unfold(node: Node, x: Any, dim: int, size: Any, step: Any) -> Any:
    return _slice(node, np.lib.stride_tricks.sliding_window_view(x, size, dim), dim % x.ndim, step=step)


@rule(RuleKind.VIEW, "squeeze squeeze.dim squeeze.dims")
def _squeeze(node: Node, x: Any, dim: Any = None) -> Any:
    """PyTorch ignores a dimension whose length is not 1."""
    if example(node).ndim == x.ndim:
        return x
    named = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    return x.squeeze(tuple(axis for axis in named if x.shape[axis] == 1))


@rule(RuleKind.VIEW, "expand")
def _expand(node: Node, x: Any, size: Any, implicit: bool = False) -> Any:
    return np.broadcast_to(x, [x.shape[i - len(size)] if extent == -1 else extent for i, extent in enumerate(size)])


@rule(RuleKind.VIEW, "slice.Tensor")
def _slice(node: Node, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    return x[(*[slice(None)] * (dim % x.ndim), slice(start, end, step))]


@rule(RuleKind.VIEW, "select.int")
def _select(node: Node, x: Any, dim: int, index: Any) -> Any:
    return x[(*[slice(None)] * (dim % x.ndim), index)]


def _filled(node: Node, size: Any, value: Any) -> Any:
    return np.broadcast_to(converted(value, result_dtype(node)), tuple(size))


rule(RuleKind.SOURCE, "scalar_tensor")(lambda node, value, **options: value)
rule(RuleKind.SOURCE, "full")(lambda node, size, value, **options: _filled(node, size, value))
rule(RuleKind.SOURCE, "new_full")(lambda node, x, size, value, **options: _filled(node, size, value))
rule(RuleKind.SOURCE, "full_like fill.Scalar")(lambda node, x, value, **options: _filled(node, x.shape, value))


def _add_constant(name: str, value: int) -> None:
    rule(RuleKind.SOURCE, name)(lambda node, size, **options: _filled(node, size, value))
    rule(RuleKind.SOURCE, f"new_{name}")(lambda node, x, size, **options: _filled(node, size, value))
    rule(RuleKind.SOURCE, f"{name}_like")(lambda node, x, **options: _filled(node, x.shape, value))


_add_constant("zeros", 0)
_add_constant("ones", 1)


def _unless_whole_bounds(node: Node) -> str | None:
    is_whole = all(type(example(bound)).__name__ in ("int", "SymInt") for bound in node.args)
    return None if is_whole else "it is fused only for integer bounds"


rule(RuleKind.SOURCE, "arange arange.start arange.start_step", _unless_whole_bounds)(
    lambda node, *bounds, **options: arange(*bounds)
)
