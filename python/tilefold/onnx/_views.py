"""The operators that only move elements. Those that accept a host tensor also work on NumPy arrays."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold._trace.building import MAX_PARTS
from tilefold._trace.traced import Traced, static
from tilefold.onnx._definition import HostMode, OperatorTable
from tilefold.onnx._errors import quoted
from tilefold.onnx._host_tensors import HostTensor, in_trace, integers, is_constant, is_size

OPERATORS = OperatorTable()
operator = OPERATORS.operator

# Exporters write "to the end" as the largest int64.
_ENDLESS = 2**62


def _along(x: Any, axis: int, index: Any) -> Any:
    return x[(*[slice(None)] * axis, index)]


operator("Identity", HostMode.VIEW)(lambda x: x)


@operator("Reshape", HostMode.VIEW, since=5, numbers="shape")
def _reshape(x: Any, shape: HostTensor, allowzero: int = 0) -> Any:
    def extent(axis: int, given: Any) -> Any:
        # Comparing a size with 0 would make it a fixed number in emitted code.
        if allowzero or axis >= x.ndim or is_size(given):
            return given
        if is_constant(given):
            return x.shape[axis] if given == 0 else given
        return np.where(given == 0, x.shape[axis], given)

    return np.reshape(x, tuple(itertools.starmap(extent, enumerate(shape))))


@operator("Flatten", HostMode.VIEW)
def flatten(x: Any, axis: int) -> Any:
    if not -x.ndim <= axis <= x.ndim:
        raise np.exceptions.AxisError(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", HostMode.VIEW, numbers="axes")
def _squeeze(x: Any, axes: Any = None) -> Any:
    return np.squeeze(x, None if axes is None else integers(axes))


@operator("Unsqueeze", HostMode.VIEW, numbers="axes")
def _unsqueeze(x: Any, axes: Any) -> Any:
    return np.expand_dims(x, integers(axes))


@operator("Transpose", HostMode.VIEW)
def _transpose(x: Any, perm: tuple[int, ...] | None = None) -> Any:
    return np.transpose(x, perm)


@operator("Expand", HostMode.VIEW, numbers="shape", grows=True)
def _expand(x: Any, shape: HostTensor) -> Any:
    if not isinstance(x, Traced):
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))
    # Either side may have the 1, and an element-wise operation finds out which without looking at the sizes.
    return np.where(np.broadcast_to(in_trace(np.True_), tuple(shape)), x, x)


@operator("Slice", HostMode.VIEW, numbers="starts ends axes steps")
def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    axes = normalize_axis_tuple(range(len(starts)) if axes is None else integers(axes), x.ndim)
    steps = [1] * len(axes) if steps is None else integers(steps)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step == 1 and is_constant(start) and is_constant(end) and start == 0 and end >= _ENDLESS:
            continue
        if step < 0:
            # Where Python would take nothing, ONNX starts at the first element.
            start = np.maximum(start, -x.shape[axis])
        x = _along(x, axis, slice(start, end, step))
    return x


@operator("Split", HostMode.VIEW, since=2, numbers="split")
def _split(x: Any, split: Any = None, *, axis: int, output_count: int, num_outputs: int | None = None) -> Any:
    axis = normalize_axis_index(axis, x.ndim)
    length = static(x.shape[axis])
    if split is not None:
        lengths = list(integers(split))
    else:
        count = output_count if num_outputs is None else num_outputs
        part = -(-length // output_count) if num_outputs else length // output_count
        last = length - part * (output_count - 1) if num_outputs else part
        lengths = [part] * (output_count - 1) + [last] if count == output_count else []
    if len(lengths) != output_count or sum(lengths) != length or min(lengths) < 0:
        raise ValueError(f"an axis of {length} elements cannot be split into these {output_count} parts")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return tuple(_along(x, axis, slice(*pair)) for pair in bounds)


def _joined(parts: list[Any], axis: int) -> Any:
    """One join takes only so many parts."""
    while len(parts) > MAX_PARTS:
        parts = [np.concatenate(parts[i : i + MAX_PARTS], axis) for i in range(0, len(parts), MAX_PARTS)]
    return np.concatenate(parts, axis)


def _repeated(x: Any, axis: int, count: Any) -> Any:
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    return np.broadcast_to(np.expand_dims(x, axis), (*before, count, length, *after)).reshape(
        *before, count * length, *after
    )


@operator("Concat", HostMode.VIEW, since=4)
def _concat(*parts: Any, axis: int) -> Any:
    return _joined(list(parts), axis)


@operator("Gather", HostMode.VIEW, numbers="indices", on_arrays=lambda x, indices, axis: np.take(x, indices, axis))
def _gather(x: Any, indices: HostTensor, axis: int) -> Any:
    axis = normalize_axis_index(axis, x.ndim)
    if not isinstance(x, Traced):
        return np.take(x, np.array(integers(indices), np.int64).reshape(indices.shape), axis)
    picked = [_along(x, axis, index) for index in indices]
    if indices.ndim == 0:
        return picked[0]
    result = _joined([np.expand_dims(part, axis) for part in picked], axis) if picked else _along(x, axis, slice(0))
    return result if indices.ndim == 1 else result.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


@operator("Tile", since=6, numbers="repeats")
def _tile(x: Any, repeats: HostTensor) -> Any:
    if len(repeats) != x.ndim:
        raise ValueError(f"there are {len(repeats)} repeats for {x.ndim} dimensions")
    for axis, count in enumerate(repeats):
        if not is_constant(count) or count != 1:
            x = _repeated(x, axis, int(count) if is_constant(count) else count)
    return x


@operator("Trilu")
def _trilu(x: Any, k: Any = None, *, upper: int) -> Any:
    if x.ndim < 2:
        raise ValueError(f"the input has {x.ndim} dimensions; expected 2 or more")
    return (np.triu if upper else np.tril)(x, 0 if k is None else k.reshape(()))


def _depth_order(x: Any, blocksize: int, mode: str) -> tuple[int, ...]:
    """Where the axes (batch, channel, row, row in block, column, column in block) lie in the deep array."""
    if x.ndim != 4 or blocksize < 1:
        raise ValueError(f"the input has {x.ndim} dimensions and blocksize is {blocksize}; expected 4, and 1 or more")
    if mode not in ("DCR", "CRD"):
        raise ValueError(f"mode is {quoted(mode)}; expected DCR or CRD")
    return (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)


@operator("DepthToSpace")
def _depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    order = _depth_order(x, blocksize, mode)
    batch, depth, rows, columns = x.shape
    channels = depth // blocksize // blocksize
    extents = (batch, channels, rows, blocksize, columns, blocksize)
    deep = x.reshape([extents[order.index(axis)] for axis in range(6)])
    return deep.transpose(order).reshape(batch, channels, rows * blocksize, columns * blocksize)


@operator("SpaceToDepth")
def _space_to_depth(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    order = _depth_order(x, blocksize, mode)
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    deep = np.moveaxis(x.reshape(batch, channels, rows, blocksize, columns, blocksize), range(6), order)
    return deep.reshape(batch, channels * blocksize * blocksize, rows, columns)
