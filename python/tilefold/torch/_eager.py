"""Asks eager PyTorch what it does with an operation, by running that on tiny tensors.

Tracing checks shapes, but lets through much that the CPU's kernels refuse: dtypes that they lack, mixtures of dtypes,
and numbers that overflow. Such an operation stays with PyTorch, which then raises its own error.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch.fx import Node, map_arg
from torch.utils._python_dispatch import _disable_current_modes

from tilefold.torch._graphs import example, has_one_element, is_row_major, tensors_in

aten = torch.ops.aten
_SYMBOLIC_DTYPES = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
# Elements and symbolic numbers vary between calls, so the ends of their ranges are tried too.
_Sample = Literal["one", "lowest", "highest"]
_SAMPLES: tuple[_Sample, ...] = ("one", "lowest", "highest")
# Beyond this many dimensions, even two elements along each would be many.
_MAX_RANK_OF_PAIRS = 10


def eager_objection(node: Node) -> str | None:
    with _disable_current_modes(), torch.autocast("cpu", enabled=False), warnings.catch_warnings(action="ignore"):
        for sample in _SAMPLES:
            try:
                result = _run(node, sample)
            except Exception as error:
                verb = "raises" if sample == "one" else "may raise"
                return f"PyTorch {verb} an error: {str(error).partition(chr(10))[0]}"
            if tensors_in(result)[0].dtype != tensors_in(example(node))[0].dtype:
                return "PyTorch gives it another dtype than it was traced with"
    return None


def gives_negative_zero(function: Callable[..., Any], like: torch.Tensor, *numbers: float) -> bool:
    """Whether eager's result has its sign bit set.

    For some functions the sign of a zero depends on the kernel that PyTorch picks for a dtype and a layout.
    """
    count, step = 1 if has_one_element(like) else 64, 1 if is_row_major(like) else 2
    with _disable_current_modes():
        operands = [torch.full([count * step], number, dtype=like.dtype, device="cpu")[::step] for number in numbers]
        return bool(function(*operands)[0].signbit())


def _run(node: Node, sample: _Sample) -> Any:
    ranks = [tensor.ndim for tensor in tensors_in([example(source) for source in (node, *node.all_input_nodes)])]
    max_extent = 2 if max(ranks) <= _MAX_RANK_OF_PAIRS else 1

    def shrunk(shape: Any) -> list[int]:
        """Extents of 0 and 1 stay, since kernels treat them apart. A symbolic one is never either."""
        return [min(extent, max_extent) if isinstance(extent, int) else max_extent for extent in shape]

    def sample_for(source: Node) -> Any:
        value = example(source)
        if isinstance(value, torch.Tensor):
            return torch.full(shrunk(value.shape), _number(value.dtype, sample), dtype=value.dtype, device="cpu")
        return _number(_SYMBOLIC_DTYPES[type(value)], sample) if type(value) in _SYMBOLIC_DTYPES else value

    names = [parameter.name for parameter in node.target._schema.arguments]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    arguments = dict(map_arg(given, sample_for))
    # The arguments that must agree with a shape, or that make one.
    arguments |= {name: shrunk(given[name]) for name in given.keys() & {"size", "normalized_shape"}}
    if node.target is aten.native_group_norm.default:
        batch, channels, *rest = arguments["input"].shape
        arguments |= {"N": batch, "C": channels, "HxW": math.prod(rest), "group": 1}
    if node.target.overloadpacket is aten.arange:
        arguments = dict.fromkeys(names[: len(node.args)], 1) | node.kwargs | {"end": 3}
    positional = [arguments.pop(name) for name in names[: len(node.args)]]
    return node.target(*positional, **arguments)


def _number(dtype: torch.dtype, sample: _Sample) -> Any:
    if dtype == torch.bool:
        return sample != "lowest"
    if sample == "one":
        return 1.0 if dtype.is_floating_point else 1
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return limits.min if sample == "lowest" else limits.max
