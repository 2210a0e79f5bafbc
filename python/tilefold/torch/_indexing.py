"""ATen operations that copy elements: joining, padding, and reading or writing at indices."""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.fx import Node

from tilefold._core import Arrays, Update
from tilefold._trace import indexing
from tilefold._trace.building import MAX_PARTS
from tilefold.torch._graphs import example, result_dtype
from tilefold.torch._rules import RuleKind, RuleTable, converted, is_float, is_half

RULES = RuleTable()
_move = functools.partial(RULES.rule, RuleKind.MOVE)


def _along(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), index)


def _unless_few_parts(node: Node) -> str | None:
    parts = [example(part) for part in node.args[0]]
    if any(part.ndim != parts[0].ndim for part in parts):
        return "an empty part has another number of dimensions"
    return None if len(parts) <= MAX_PARTS else f"it has more than {MAX_PARTS} parts"


def _parts(node: Node, parts: Any) -> list[Any]:
    return [converted(part, result_dtype(node)) for part in parts]


_move("cat", _unless_few_parts)(lambda node, parts, dim=0: np.concatenate(_parts(node, parts), dim))
_move("stack", _unless_few_parts)(lambda node, parts, dim=0: np.stack(_parts(node, parts), dim))
_move("repeat")(lambda node, x, repeats: np.tile(x, tuple(repeats)))
_move("flip")(lambda node, x, dims: np.flip(x, tuple(dims)))
_move("roll")(lambda node, x, shifts, dims=(): np.roll(x, tuple(shifts), tuple(dims) or None))
_move("copy")(lambda node, x, source, non_blocking=False: np.broadcast_to(source, x.shape))


def _padded(x: Any, ends: Any, mode: str, **options: Any) -> Any:
    """PyTorch gives a pair of widths for each of the last dimensions, from the last backwards."""
    widths = list(zip(ends[::2], ends[1::2], strict=True))
    return np.pad(x, [(0, 0)] * (x.ndim - len(widths)) + widths[::-1], mode, **options)  # type: ignore[call-overload]


def _unless_growing(node: Node) -> str | None:
    is_growing = all(isinstance(width, int) and width >= 0 for width in node.args[1])
    return None if is_growing else "a width may be negative"


def _unless_plain_fill(node: Node) -> str | None:
    value, dtype = (*node.args, 0)[2], result_dtype(node)
    limits = ml_dtypes.finfo(dtype) if is_float(dtype) else np.iinfo(np.uint8 if dtype == np.bool_ else dtype)
    fits = isinstance(value, int | float) and (
        float(limits.min) <= value <= float(limits.max) or (is_float(dtype) and not math.isfinite(value))
    )
    return _unless_growing(node) if fits else "its value may not fit the dtype"


@_move("constant_pad_nd", _unless_plain_fill)
def _constant_pad(node: Node, x: Any, ends: Any, value: Any = 0) -> Any:
    return _padded(x, ends, "constant", constant_values=converted(value, x.dtype))


for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    _move(f"{_name}_pad1d {_name}_pad2d {_name}_pad3d", _unless_growing)(
        lambda node, x, ends, mode=_mode: _padded(x, ends, mode)
    )


@_move("slice_scatter")
def _with_slice(node: Node, x: Any, part: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    return indexing.updated(x, _along(x, dim, slice(start, end, step)), converted(part, x.dtype))


@_move("select_scatter")
def _with_selected(node: Node, x: Any, part: Any, dim: int, index: Any) -> Any:
    return indexing.updated(x, _along(x, dim, index), converted(part, x.dtype))


def _from_the_start(index: Any) -> Any:
    """Only subscripts may count from the end in PyTorch."""
    Arrays.expect((index >= 0).tensor, "an index is negative")
    return index


def _unless_positions(node: Node) -> str | None:
    kinds = {example(index).dtype for index in node.args[1] if index is not None}
    return None if kinds <= {torch.int32, torch.int64} else "an index is a mask"


def _unless_integer_index(node: Node) -> str | None:
    return None if example(node.args[2]).dtype in (torch.int32, torch.int64) else "its index has no dtype of positions"


def _subscript(indices: Any) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _at_each_place(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    return indexing.places_along(_from_the_start(index), dim % x.ndim)


_move("embedding")(lambda node, weight, index, *options: np.take(weight, _from_the_start(index), 0))
_move("index_select")(lambda node, x, dim, index: np.take(x, _from_the_start(index).reshape(-1), dim))
_move("index.Tensor _unsafe_index.Tensor", _unless_positions)(lambda node, x, indices: x[_subscript(indices)])
_move("gather", _unless_integer_index)(lambda node, x, dim, index, sparse_grad=False: x[_at_each_place(x, dim, index)])


def _unless_exact_sums(node: Node) -> str | None:
    is_rounded = is_half(result_dtype(node)) or result_dtype(node) == np.bool_
    return "PyTorch rounds its sums at every step" if is_rounded else None


@_move("index_put _unsafe_index_put", lambda node: _unless_positions(node) or _unless_exact_sums(node))
def _put(node: Node, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    return indexing.updated(x, _subscript(indices), values, Update.add if accumulate else Update.replace)


@_move("scatter_add", lambda node: _unless_integer_index(node) or _unless_exact_sums(node))
def _scatter_add(node: Node, x: Any, dim: int, index: Any, values: Any) -> Any:
    return indexing.updated(x, _at_each_place(x, dim, index), values[tuple(map(slice, index.shape))], Update.add)


@_move("index_add", _unless_exact_sums)
def _index_add(node: Node, x: Any, dim: int, index: Any, values: Any, *, alpha: Any = 1) -> Any:
    key = _along(x, dim, _from_the_start(index).reshape(-1))
    return indexing.updated(x, key, values * converted(alpha, x.dtype), Update.add)
