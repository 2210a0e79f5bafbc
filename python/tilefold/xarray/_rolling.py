"""Moving windows along named dimensions."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

import tilefold as fold
from tilefold._functions.spans import Span, moved
from tilefold.xarray._labels import XARRAY_VERSION, Forwarding, data_of, for_each, is_real, labelled, lacks

Spans = tuple[tuple[int, Span], ...]  # Each with its axis.


@fold.fuse
def _along_one(name: str, x: Any, axis: int, span: Span, min_count: int, options: Mapping[str, Any]) -> Any:
    result = moved(getattr(fold, f"move_{name}"), [x], axis, span, min_count, **options)
    return result.astype(np.float64) if name == "count" else result


def _in_turn(function: Callable[..., Any], x: Any, spans: Spans) -> Any:
    for axis, span in spans:
        x = moved(function, [x], axis, span, 1)
    return x


def _counts(x: Any, spans: Spans) -> Any:
    return _in_turn(fold.move_sum, (~np.isnan(x)).astype(np.float64), spans)


@fold.fuse
def _separated(name: str, x: Any, spans: Spans, min_count: int) -> Any:
    """For the statistics that can be taken along one axis after another."""
    counts = _counts(x, spans)
    if name in ("min", "max"):
        result = _in_turn(getattr(fold, f"move_{name}"), x, spans)
    elif name == "count":
        result = counts
    else:
        totals = _in_turn(fold.move_sum, x.astype(np.float64), spans)
        result = (totals / counts if name == "mean" else totals).astype(
            np.float64 if x.dtype.kind in "biu" else x.dtype
        )
    return np.where(counts >= min_count, result, np.nan)


@fold.fuse
def _of_whole_windows(name: str, windows: Any, rank: int, min_count: int, options: Mapping[str, Any]) -> Any:
    """For the others. The axes from `rank` on lie within a window."""
    axes, is_gap = tuple(range(rank, windows.ndim)), np.isnan(windows)
    if name in ("argmin", "argmax"):
        result = getattr(np, name)(np.where(is_gap, np.inf if name == "argmin" else -np.inf, windows), -1)
    else:
        result = getattr(fold, f"nan{name}")(windows, axes, **options)
    return np.where(np.count_nonzero(~is_gap, axes) >= min_count, result, np.nan)


def _statistic(name: str, *option_names: str) -> Callable[..., Any]:
    def method(self: "Rolling", keep_attrs: bool | None = None, **options: Any) -> Any:
        if options.keys() - set(option_names) or (name.startswith("arg") and self._theirs.ndim > 1):
            return getattr(self._theirs, name)(keep_attrs, **options)
        return self._run(name, keep_attrs, options)

    method.__name__, method.__doc__ = name, f"As xarray's `{name}`."
    return method


class Rolling(Forwarding):
    """NaN is skipped. A window with fewer than `min_periods` other elements, by default all, gives NaN."""

    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def __iter__(self) -> Any:
        return iter(self._theirs)

    sum = _statistic("sum")
    prod = _statistic("prod")
    mean = _statistic("mean")
    median = _statistic("median")
    var = _statistic("var", "ddof")
    std = _statistic("std", "ddof")
    min = _statistic("min")
    max = _statistic("max")
    count = _statistic("count")
    argmin = _statistic("argmin")
    argmax = _statistic("argmax")

    def _of(self, other: Any, name: str) -> Any:
        """xarray's object for those of the dimensions that a variable has."""
        theirs = self._theirs
        own = [place for place, dim in enumerate(theirs.dim) if dim in other.dims]
        windows, centres = ({theirs.dim[i]: each[i] for i in own} for each in (theirs.window, theirs.center))
        # But for `count`, the default `min_periods` follows from each variable's own dimensions.
        variables = getattr(theirs, "rollings", {}).values()
        is_default = name != "count" and any(each.min_periods != theirs.min_periods for each in variables)
        return other.rolling(windows, None if is_default else theirs.min_periods, centres)

    def _run(self, name: str, keep_attrs: bool | None, options: dict[str, Any]) -> Any:
        source, dims = self._theirs.obj, tuple(self._theirs.dim)

        def on_array(array: Any) -> Any:
            if lacks(array, dims):  # xarray's `count` tests even these against `min_periods`.
                data = array.where(array >= self._theirs.min_periods).data
            else:
                data = self._moved(name, xr.DataArray(data_of("rolling", array), dims=array.dims), options)
            return labelled(data, array.dims, array.coords, array, keep_attrs)

        return for_each(
            source,
            dims,
            on_array,
            keep_attrs=keep_attrs,
            drops=False,
            stays=lambda array: name != "count" or not is_real(array),
            in_xarray=lambda other: getattr(self._of(other, name), name)(keep_attrs, **options),
        )

    def _moved(self, name: str, array: Any, options: dict[str, Any]) -> Any:
        own = self._of(array, name)
        min_count = int(own.min_periods)
        lengths = zip(own.dim, map(int, own.window), map(bool, own.center), strict=True)
        spans = tuple((array.get_axis_num(dim), Span.of(length, is_centred)) for dim, length, is_centred in lengths)
        if len(spans) == 1 and name not in ("prod", "argmin", "argmax"):
            return _along_one(name, array.data, *spans[0], min_count, options)
        if name in ("sum", "mean", "min", "max", "count"):
            return _separated(name, array.data, spans, min_count)
        within: dict[Hashable, str] = {dim: f"within {dim}" for dim in own.dim}
        floats = self._of(array.astype(np.float64) if array.dtype.kind in "biu" else array, name)
        windows = floats.construct(within, sliding_window_view_kwargs={"automatic_rechunk": False})
        result = _of_whole_windows(name, windows.data, array.ndim, min_count, options)
        if name not in ("argmin", "argmax") or XARRAY_VERSION < (2026, 12):
            return result
        # Positions count from the window's first element inside the array.
        axis, span = spans[0]
        padding = np.maximum(span.back - np.arange(array.shape[axis]), 0)
        return np.maximum(result - padding.reshape(-1, *[1] * (array.ndim - 1 - axis)), 0)
