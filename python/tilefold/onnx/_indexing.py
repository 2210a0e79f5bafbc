"""The operators that pad, contract, or read at indices that an array holds."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold._trace.building import positions
from tilefold._trace.indexing import places_along
from tilefold._trace.traced import static
from tilefold.onnx._definition import OperatorTable
from tilefold.onnx._errors import quoted
from tilefold.onnx._host_tensors import HostTensor, integers

OPERATORS = OperatorTable()
operator = OPERATORS.operator


@operator("GatherElements")
def _gather_elements(x: Any, indices: Any, axis: int) -> Any:
    if indices.ndim != x.ndim:
        raise ValueError(f"indices has {indices.ndim} dimensions; expected {x.ndim}")
    return x[places_along(indices, normalize_axis_index(axis, x.ndim))]


@operator("GatherND")
def _gather_nd(x: Any, indices: Any, batch_dims: int = 0) -> Any:
    depth = static(indices.shape[-1]) if indices.ndim else 0
    if not (0 <= batch_dims < indices.ndim and 1 <= depth <= x.ndim - batch_dims):
        raise ValueError(f"{depth} indices after {batch_dims} batch dimensions do not fit {x.ndim} dimensions")
    batch = [positions(indices.shape[i])[(..., *[None] * (indices.ndim - i - 2))] for i in range(batch_dims)]
    if indices.ndim == 1:
        return _gather_nd(x, indices[None])[0]  # A single index would ask for a view.
    return x[(*batch, *(indices[..., i] for i in range(depth)))]


@operator("OneHot", numbers="depth")
def _one_hot(indices: Any, depth: HostTensor, values: Any, axis: int, wraps: bool = False) -> Any:
    (count,) = integers([depth.only("depth")])
    if count < 1 or values.ndim != 1 or values.shape[0] != 2:
        raise ValueError("depth must be 1 or more, and values must be a pair")
    axis = normalize_axis_index(axis, indices.ndim + 1)
    whole = np.expand_dims(indices.astype(np.int64), axis)
    classes = positions(count)[(..., *[None] * (indices.ndim - axis))]
    return np.where(np.where(whole < 0, whole + count * wraps, whole) == classes, values[1], values[0])


operator("OneHot", since=11, numbers="depth")(functools.partial(_one_hot, wraps=True))


@operator("Pad", since=2, numbers="pads axes")
def _pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else integers(axes), x.ndim)
    ends = integers(pads)
    if len(ends) != 2 * len(axes):
        raise ValueError(f"pads has {len(ends)} numbers; expected {2 * len(axes)}")
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise ValueError(f"mode is {quoted(mode)}; expected constant, reflect, edge or wrap")
    widths, kept = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    for axis, before, after in zip(axes, ends, ends[len(axes) :], strict=False):
        # A negative width removes elements.
        widths[axis] = max(before, 0), max(after, 0)
        kept[axis] = slice(-before if before < 0 else None, after if after < 0 else None)
    if mode != "constant":
        return np.pad(x[tuple(kept)], widths, mode)  # type: ignore[call-overload]
    fill = value.reshape(()) if hasattr(value, "shape") else value or 0
    return np.pad(x, widths, constant_values=fill)[tuple(kept)]


@operator("Einsum")
def _einsum(*operands: Any, equation: str) -> Any:
    return np.einsum(equation, *operands, optimize=True)
