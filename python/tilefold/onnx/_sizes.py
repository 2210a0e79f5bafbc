"""The operators that turn shapes into numbers, and numbers into arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold._functions.composites import at_least_float32, converted
from tilefold._trace.building import positions
from tilefold.onnx._definition import OperatorTable
from tilefold.onnx._host_tensors import (
    INT64,
    HostTensor,
    check_count,
    computed,
    in_trace,
    integers,
    is_constant,
)
from tilefold.onnx._types import is_integer

OPERATORS = OperatorTable()
operator = OPERATORS.operator


def _as_number(extent: Any) -> Any:
    return np.int64(extent) if is_constant(extent) else extent


def _shape(x: Any, start: int = 0, end: int | None = None) -> HostTensor:
    extents = tuple(map(_as_number, x.shape[start:end]))
    return HostTensor(INT64, (len(extents),), extents)


def _size(x: Any) -> HostTensor:
    return HostTensor(INT64, (), (_as_number(math.prod(x.shape)),))


operator("Shape", unread="x", on_host=_shape)(_shape)
operator("Size", unread="x", on_host=_size)(_size)


def _fill(value: NDArray[Any] | None) -> Any:
    return np.float32(0) if value is None else HostTensor.of_array(value).only("value")


def _filled_on_host(shape: HostTensor, value: NDArray[Any] | None = None) -> HostTensor:
    return HostTensor.of_array(np.broadcast_to(_fill(value), integers(shape)))


@operator("ConstantOfShape", numbers="shape", on_host=_filled_on_host, grows=True)
def _filled(shape: HostTensor, value: NDArray[Any] | None = None) -> Any:
    return np.broadcast_to(in_trace(_fill(value)), tuple(shape))


def _count_steps(start: Any, limit: Any, delta: Any) -> Any:
    if is_integer(start.dtype):
        return -((start.astype(INT64) - limit) // delta)
    return np.ceil((limit.astype(np.float64) - start) / delta).astype(INT64)


def _bounds(start: HostTensor, limit: HostTensor, delta: HostTensor) -> tuple[Any, Any, Any]:
    """The first number, the step, and the count, which may be negative."""
    first, end, step = start.only("start"), limit.only("limit"), delta.only("delta")
    if step == 0:
        raise ValueError("delta is 0")
    # Using the size itself as the count keeps it symbolic in emitted code.
    is_plain = limit.dtype == INT64 and is_constant(first) and is_constant(step) and (first, step) == (0, 1)
    return first, step, end if is_plain else computed(_count_steps, first, end, step)


def _range_element(first: Any, step: Any, place: Any) -> Any:
    dtype = first.dtype if is_integer(first.dtype) else at_least_float32(first.dtype)
    return converted(first + place.astype(dtype) * step, first.dtype)


def _range_on_host(start: HostTensor, limit: HostTensor, delta: HostTensor, stash_type: int = 1) -> HostTensor:
    first, step, count = _bounds(start, limit, delta)
    (length,) = integers([count])
    check_count(length)
    numbers = tuple(computed(_range_element, first, step, np.int64(place)) for place in range(length))
    return HostTensor(start.dtype, (len(numbers),), numbers)


@operator("Range", numbers="start limit delta", on_host=_range_on_host, grows=True)
def _range(start: HostTensor, limit: HostTensor, delta: HostTensor, stash_type: int = 1) -> Any:
    first, step, count = _bounds(start, limit, delta)
    return _range_element(in_trace(first), in_trace(step), positions(count))
