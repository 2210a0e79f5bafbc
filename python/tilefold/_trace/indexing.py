"""Subscripts, assignments and NumPy's functions that index by arrays, implemented for tracers."""

from typing import Any, NamedTuple, cast

import numpy as np

from tilefold._arrays import libraries
from tilefold._arrays.libraries import TORCH, Origin
from tilefold._core import Arrays, Indices, Interval, Side, Tensor, Update
from tilefold._trace.building import as_array, assigned_as, positions
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import broadcast_to, where
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import (
    Traced,
    as_traced,
    check_aligned,
    lift,
    lift_host_scalar,
    lift_optional,
    static,
    stored_as,
    wrap,
)

TABLE = FunctionTable()
implements = TABLE.implements


class _Key(NamedTuple):
    """A subscript with its `...` written out. Each part is None, a slice, or a tracer of integers."""

    parts: list[Any]
    has_arrays: bool
    # The dimensions of its arrays come first in the result, because something lies between two of them.
    arrays_go_first: bool

    @staticmethod
    def of(x: Traced, key: Any) -> "_Key":
        given = [_as_part(x, part) for part in (key if isinstance(key, tuple) else [key])]
        named = sum(part is not None and part is not Ellipsis for part in given)
        dots = [i for i, part in enumerate(given) if part is Ellipsis]
        if named > x.ndim or len(dots) > 1:
            refuse(f"an index of {len(given)} parts into {x.ndim} dimensions")
        indices = [part for part in given if isinstance(part, Traced)]
        has_arrays = any(part.ndim > 0 for part in indices)
        if not all(part.tensor.is_known for part in indices):
            if not has_arrays and (len(indices) < x.ndim or len(given) > x.ndim or x.origin == TORCH):
                refuse("a view at an index that depends on the elements of an array")
            has_arrays = True
        # PyTorch applies plain integers first, and NumPy counts them among the arrays.
        seen = [p for p in given if x.origin != TORCH or not (isinstance(p, Traced) and p.ndim == 0)]
        places = [i for i, part in enumerate(seen) if isinstance(part, Traced)]
        at = dots[0] if dots else len(given)
        parts = [*given[:at], *[slice(None)] * (x.ndim - named), *given[at + 1 :]]
        return _Key(parts, has_arrays, has_arrays and places[-1] - places[0] >= len(places))


def _as_part(x: Traced, part: Any) -> Any:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if not isinstance(part, Traced | bool | list | tuple) and np.ndim(part) == 0:
        return wrap(lift_host_scalar(part, "an index"))
    index = as_traced(part)
    if index.dtype.kind not in "iu" or (x.origin == TORCH and index.ndim > 0 and index.dtype.itemsize < 4):
        refuse("indexing with a mask, or with anything but integers,", "use numpy.where, or give a reduction `where`")
    if index.ndim > 0 and x.origin is not None and x.origin.labels:
        refuse(f"indexing that {x.origin.library} would not take for positions in an array", "pass .to_numpy() of it")
    return index


def _bounds(part: slice) -> tuple[Tensor | None, Tensor | None, Tensor]:
    start, stop, step = (
        None if bound is None else lift_host_scalar(bound, "a slice bound")
        for bound in (part.start, part.stop, part.step)
    )
    return start, stop, step or Tensor.constant(1)


def _is_whole(part: Any) -> bool:
    return isinstance(part, slice) and part.start is None and part.stop is None and part.step is None


def _sliced(tensor: Tensor, axis: int, part: slice) -> Tensor:
    return tensor if _is_whole(part) else tensor.slice(axis, *_bounds(part))


def _origin_of_part(origin: Origin | None, key: Any) -> Origin | None:
    if origin is None or not origin.labels:
        return origin
    first = origin.labels[0]
    if isinstance(key, slice):
        if first is None or _is_whole(key):
            return origin
        # The sliced index is never computed. It is identified by the original index and the slice.
        identity = (first.identity, *static((key.start, key.stop, key.step)))
        return Origin(origin.library, (libraries.Labels(identity, True), *origin.labels[1:]))
    is_number = key is not None and key is not Ellipsis and not isinstance(key, tuple)
    if is_number and (origin.is_table or (first is not None and first.has_other_numbers)):
        refuse(f"indexing that {origin.library} would not take for a position in an array", "pass .to_numpy() of it")
    return None


def _view(tensor: Tensor, key: _Key) -> tuple[Tensor, Indices]:
    """Applies all of a key but its arrays, and gives those."""
    arrays, axes, axis = [], [], 0
    for part in key.parts:
        if part is None or isinstance(part, slice):
            tensor = tensor.expand_dims(axis) if part is None else _sliced(tensor, axis, part)
        elif part.tensor.is_known:
            tensor = tensor.pick(axis, part.tensor)
            continue
        else:
            arrays.append(part.tensor)
            axes.append(axis)
        axis += 1
    return tensor, Indices(arrays, axes, key.arrays_go_first)


def get_item(x: Traced, key: Any) -> Traced:
    if x.has_nulls and isinstance(key, slice):
        data, nulls = (_sliced(part, 0, key) for part in (x.data_tensor, cast(Tensor, x.skipped)))
        return Traced(data, x.memory, nulls).with_origin(_origin_of_part(x.origin, key))
    parsed = _Key.of(x, key)
    tensor, indices = _view(x.tensor, parsed)
    result = wrap(Arrays.take(tensor, indices)) if parsed.has_arrays else x.viewed(tensor)
    return result.with_origin(_origin_of_part(x.origin, key))


def places_along(index: Traced, axis: int) -> tuple[Any, ...]:
    """A subscript that takes `index` along one axis, and each element's own position along the others."""
    own = [positions(extent)[(..., *[None] * (index.ndim - i - 1))] for i, extent in enumerate(index.shape)]
    return (*own[:axis], index, *own[axis + 1 :])


def is_mask_of(x: Traced, key: Any) -> bool:
    return bool(getattr(key, "dtype", None) == np.bool_ and key.ndim == x.ndim)


def is_all_of(key: Any) -> bool:
    return all(part is Ellipsis or _is_whole(part) for part in (key if isinstance(key, tuple) else (key,)))


def updated(x: Traced, key: Any, value: Any, update: Update = Update.replace) -> Traced:
    """`x` as it is after `x[key] = value`, or after `numpy.add.at(x, key, value)` and its kin."""
    check_aligned(x, key, value)
    values = assigned_as(value, x.dtype) if update == Update.replace else as_traced(value)
    if is_mask_of(x, key) and values.ndim == 0 and update == Update.replace:
        return wrap(lift(key).where(values.tensor, x.tensor))
    parsed = _Key.of(x, key)
    if x.origin is not None and x.origin.labels and not is_all_of(key):
        refuse(f"assignment to a part of an array of {x.origin.library}")
    view, indices = _view(x.tensor, parsed)
    # An assignment drops the leading axes of one element that its target lacks.
    rank = Arrays.take(view, indices).rank if parsed.has_arrays else view.rank
    while update == Update.replace and values.ndim > rank > 0 and values.shape[0] == 1:
        values = values[0]
    if parsed.has_arrays:
        values = wrap(Arrays.scatter(view, indices, values.tensor, update))
    elif update != Update.replace:
        values = getattr(np, update.name)(wrap(view), values)

    # The view gets back the axes that integers took from it, and loses those that None added.
    intervals: list[Interval] = []
    restored = []
    for part in parsed.parts:
        is_picked = isinstance(part, Traced) and part.tensor.is_known
        restored.append(0 if part is None else None if is_picked else slice(None))
        if is_picked:
            start = where(part < 0, part + x.shape[len(intervals)], part)
            part = slice(start, start + 1)
        if part is not None:
            intervals.append(Interval(*_bounds(part if isinstance(part, slice) else slice(None))))
    return wrap(Arrays.with_part(x.tensor, intervals, broadcast_to(values, wrap(view).shape)[tuple(restored)].tensor))


def after_at(ufunc: np.ufunc, x: Any, key: Any, values: Any) -> Any:
    """A new array that is `x` as `ufunc.at(x, key, values)` would leave it."""
    if not isinstance(x, Traced):
        ufunc.at(changed := x.copy(), key, values)
        return changed
    is_whole_number = isinstance(values, int) and x.dtype.kind in "iu"
    values = stored_as(values, x.dtype) if is_whole_number else as_array(values)
    # NumPy would round to the array's dtype at every step.
    is_exact = (
        np.result_type(x.dtype, values.dtype) == x.dtype
        or x.dtype.kind == "f"
        or values.dtype.kind == x.dtype.kind == "i"
    )
    if ufunc is np.subtract and is_exact and x.dtype != bool:
        return after_at(np.add, x, key, -values.astype(np.float64 if x.dtype.kind == "f" else x.dtype))
    is_narrowed = ufunc in (np.minimum, np.maximum) and x.dtype.kind != "f" and not np.can_cast(values.dtype, x.dtype)
    if ufunc.__name__ not in Update.__members__ or not is_exact or is_narrowed:
        refuse(f"numpy.{ufunc.__name__}.at of {values.dtype} into {x.dtype}")
    return updated(x, key, values, Update[ufunc.__name__])


@implements(np.take, methods="take")
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a, axis = (as_array(a).ravel(), 0) if axis is None else (as_array(a), static(axis))
    indices = as_array(indices)
    if mode not in ("raise", "wrap", "clip"):
        refuse(f"numpy.take in the mode {mode!r}")
    if mode != "raise" and indices.dtype.kind in "iu":
        wide = indices.astype(np.int64)
        indices = wide % a.shape[axis] if mode == "wrap" else np.clip(wide, 0, a.shape[axis] - 1)
    return wrap(Arrays.take(a.tensor, Indices([indices.tensor], [axis])))


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = as_array(arr).ravel() if axis is None else arr
    return wrap(Arrays.take_along_axis(lift(arr), lift(indices), static(axis) or 0))


@implements(np.searchsorted, methods="searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in Side.__members__:
        raise ValueError(f"searchsorted: side is {side!r}; expected 'left' or 'right'")
    if sorter is not None and np.shape(sorter) != np.shape(a):
        raise ValueError("searchsorted: sorter must have the shape of the array")
    return wrap(Arrays.searchsorted(lift(a if sorter is None else _take(a, sorter)), as_array(v).tensor, Side[side]))


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    return wrap(Arrays.digitize(as_array(x).tensor, lift(bins), bool(right)))


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    return wrap(Arrays.interp(lift(x), lift(xp), lift(fp), lift_optional(left), lift_optional(right)))
