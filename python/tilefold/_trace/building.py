"""NumPy's functions that put arrays together from others, implemented for tracers."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold._arrays import encoding
from tilefold._core import Arrays, Padding
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import astype, copy, strongly_typed
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import Traced, TracedNumber, as_traced, lift, lift_host_scalar, static, stored_as, wrap

TABLE = FunctionTable()
implements = TABLE.implements

# Each part may need a loop of its own.
MAX_PARTS = 64


def as_array(value: Any) -> Traced:
    """As `numpy.asarray`: a number gets a dtype of its own."""
    return as_traced(value) if encoding.is_encoded(value) else strongly_typed(as_traced(value))


def positions(length: Any) -> Any:
    return wrap(lift_host_scalar(length, "a length").arange())


def assigned_as(value: Any, dtype: np.dtype[Any]) -> Traced:
    """As `stored_as`, and a Python float must fit an integer dtype too."""
    if isinstance(value, float) and dtype.kind in "iu":
        limits, number = np.iinfo(dtype), as_traced(value)
        fits = (number > limits.min - 1.0) & (number < limits.max + 1.0) | (number == float(limits.min))
        Arrays.expect(fits.tensor, f"a float does not fit {dtype}")
    return stored_as(value, dtype)


def _parts(arrays: Any) -> list[Any]:
    if not isinstance(arrays, tuple | list) or len(arrays) > MAX_PARTS:
        refuse(f"joining anything but a tuple or a list of up to {MAX_PARTS} arrays")
    return list(map(as_array, arrays))


def _cast(parts: list[Any], dtype: Any = None) -> list[Any]:
    if dtype is not None and not all(np.can_cast(part.dtype, dtype, "same_kind") for part in parts):
        refuse(f"joining these arrays as {np.dtype(dtype)}")
    return [lift(part if dtype is None else astype(part, dtype)) for part in parts]


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is None and any(type(part) is TracedNumber or type(part) in (int, float) for part in arrays):
        refuse("numpy.concatenate of Python's numbers")
    parts = [part.ravel() if axis is None else part for part in _parts(arrays)]
    return wrap(Arrays.concatenate(_cast(parts, dtype), static(axis) or 0))


@implements(np.stack)
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return wrap(Arrays.stack(_cast(_parts(arrays), dtype), static(axis)))


implements(np.hstack)(lambda tup, *, dtype=None: wrap(Arrays.hstack(_cast(_parts(tup), dtype))))
implements(np.vstack)(lambda tup, *, dtype=None: wrap(Arrays.vstack(_cast(_parts(tup), dtype))))
implements(np.dstack)(lambda tup: wrap(Arrays.dstack(_cast(_parts(tup)))))
implements(np.column_stack)(lambda tup: wrap(Arrays.column_stack(_cast(_parts(tup)))))


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([as_array(arr), as_array(values)], axis)


def _for_each_end(value: Any, ndim: int) -> list[tuple[Any, Any]]:
    """Expands `pad`'s shorthands to a pair for each axis."""
    if isinstance(value, dict) or (isinstance(value, Traced) and value.ndim > 0):
        refuse("numpy.pad with an array or a dict for its ends")

    def listed(items: Any) -> list[Any]:
        return list(items) if isinstance(items, tuple | list) else [items]

    rows = (
        [listed(row) for row in value] if any(isinstance(x, tuple | list) for x in listed(value)) else [listed(value)]
    )
    if len(rows) not in (1, ndim) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"pad: {value} has no pair for each of {ndim} axes")
    return [(row[0], row[-1]) for row in rows * (ndim // len(rows))]


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    array = as_array(array)
    statistic: Any = {"maximum": np.max, "minimum": np.min, "mean": np.mean}.get(mode)
    is_filled = statistic is not None or mode == "empty"
    if not (is_filled or mode in Padding.__members__) or (constant_values is not None and mode != "constant"):
        refuse(f"numpy.pad in the mode {mode!r}")
    padding = Padding.constant if is_filled else Padding[mode]
    fills = _for_each_end(0 if constant_values is None else constant_values, array.ndim)
    for axis, (widths, ends) in enumerate(zip(_for_each_end(pad_width, array.ndim), fills, strict=True)):
        if any(as_traced(width).dtype == bool for width in widths):
            refuse("numpy.pad by a bool")
        before, after = (lift_host_scalar(width, "a width").value() for width in widths)
        if statistic is not None and (before or after):
            if array.shape[axis] == 0:
                raise ValueError(f"pad: axis {axis} is empty, so it has no {mode} to be extended with")
            value: Any = statistic(array, axis, keepdims=True)
            ends = (np.rint(value) if mode == "mean" and array.dtype.kind in "iu" else value,) * 2
        first, last = (assigned_as(end, array.dtype).tensor for end in ends)
        array = wrap(Arrays.pad(array.tensor, axis, before, after, padding, (first, last)))  # type: ignore[arg-type]
    return copy(array)


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return copy(_roll(a.ravel(), shift, 0).reshape(a.shape))
    shifts, axes = (list(x) if isinstance(x, tuple | list) else [x] for x in (shift, static(axis)))
    count = max(len(shifts), len(axes))
    if {len(shifts), len(axes)} - {1, count}:
        raise ValueError(f"roll: there are {len(shifts)} shifts for {len(axes)} axes")
    for own_shift, own_axis in zip(shifts * count, (axes * count)[:count], strict=False):
        a = wrap(Arrays.roll(lift(a), lift_host_scalar(own_shift, "a shift"), own_axis))
    return copy(a)


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = [lift_host_scalar(count, "a count") for count in (reps if isinstance(reps, tuple | list) else [reps])]
    return wrap(Arrays.tile(as_array(A).tensor, counts))


@implements(np.repeat, methods="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None, *, total: Any = None) -> Any:
    """An array of `repeats` needs their `total`, since that is the result's length."""
    a = as_array(a).ravel() if axis is None else as_array(a)
    if total is not None:
        return wrap(Arrays.repeat_each(a.tensor, lift(repeats), lift(total), static(axis) or 0))
    if np.ndim(repeats) > 0:
        refuse("numpy.repeat with an array of counts")
    return wrap(Arrays.repeat(a.tensor, lift_host_scalar(repeats, "a count"), static(axis) or 0))


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if not copy or indexing not in ("xy", "ij"):
        refuse("numpy.meshgrid that does not copy")
    vectors = [as_array(x).ravel() for x in xi]
    if sparse:
        grids = [x[(None,) * i + (slice(None),) + (None,) * (len(xi) - i - 1)] for i, x in enumerate(vectors)]
    else:
        grids = [wrap(grid) for grid in Arrays.meshgrid([x.tensor for x in vectors])]
    return tuple(wrap((x.swapaxes(0, 1) if indexing == "xy" and len(xi) > 1 else x).tensor) for x in grids)


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    lengths = window_shape if isinstance(window_shape, tuple | list) else [window_shape]
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(static(axis), x.ndim, allow_duplicate=True)
    if len(lengths) != len(axes):
        raise ValueError(f"sliding_window_view: there are {len(lengths)} lengths for {len(axes)} axes")
    tensor = x.tensor
    for length, own in zip(lengths, axes, strict=True):
        tensor = Arrays.sliding_windows(tensor, lift_host_scalar(length, "a window"), own)
    return x.viewed(tensor, is_writable=False)


@implements(np.diagonal, methods="diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    tensor = Arrays.diagonal(a.tensor, lift_host_scalar(offset, "an offset"), static(axis1), static(axis2))
    return a.viewed(tensor, is_writable=False)


@implements(np.trace, methods="trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype=dtype)


implements(np.linalg.diagonal)(lambda x, *, offset=0: _diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    return _diagonal(v, k) if v.ndim == 2 else wrap(Arrays.diag(v.tensor, static(k)))


implements(np.tril)(lambda m, k=0: wrap(Arrays.tril(lift(m), lift(k))))
implements(np.triu)(lambda m, k=0: wrap(Arrays.triu(lift(m), lift(k))))


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"diff: n is {n}; expected 0 or more")
    if n == 0:
        return a
    a = as_traced(a)
    axis = normalize_axis_index(static(axis), a.ndim)
    if prepend is not None or append is not None:
        slab = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        ends = [x if x is None or np.ndim(x) > 0 else np.broadcast_to(as_array(x), slab) for x in (prepend, append)]
        a = np.concatenate([x for x in (ends[0], a, ends[1]) if x is not None], axis)
    lead = (slice(None),) * axis
    for _ in range(static(n)):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[(*lead, slice(1, None))], a[(*lead, slice(-1))])
    return a
