"""The accessor itself: reductions, scans and a user's functions, by the names of dimensions."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

import tilefold as fold
from tilefold.xarray._apply import apply
from tilefold.xarray._groups import Groups
from tilefold.xarray._labels import (
    Dims,
    axes_of,
    coords_without,
    data_of,
    dims_of,
    for_each,
    is_real,
    labelled,
    lacks,
    one_dim,
    reduced_over_nothing,
    with_nan,
    with_nulls,
)
from tilefold.xarray._rolling import Rolling
from tilefold.xarray._weighted import Weighted


def _function(name: str, skipna: bool | None) -> Any:
    """As in xarray, NaN is skipped unless `skipna` is false."""
    return getattr(fold, f"nan{name}" if skipna or skipna is None else name)


@fold.fuse
def _count(x: Any, axis: Any) -> Any:
    return fold.count_nonzero(~np.isnan(x), axis)


@fold.fuse
def _summary(x: Any, axis: Any, skipna: bool | None, ddof: float) -> dict[str, Any]:
    results = {"count": _count(x, axis)} | {name: _function(name, skipna)(x, axis) for name in ("min", "max", "mean")}
    return results | {"std": _function("std", skipna)(x, axis, ddof=ddof)}


def _reduction(name: str, *option_names: str) -> Callable[..., Any]:
    def method(
        self: "Accessor",
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        **options: Any,
    ) -> Any:
        if unknown := options.keys() - set(option_names):
            raise TypeError(f"{name}: there is no argument {unknown.pop()!r}")

        def reduced(x: Any, axis: tuple[int, ...]) -> Any:
            # xarray skips no NaN if there is no dimension to reduce, or in integers unless asked. It applies
            # `min_count` only when it skips.
            has_nulls = isinstance(x, np.ma.MaskedArray)
            skips = has_nulls or x.dtype.kind not in "biu" if skipna is None else bool(skipna)
            skips = skips and (bool(axis) or dim is None)
            kept = {key: value for key, value in options.items() if skips or key != "min_count"}
            count = x.count() if has_nulls else math.prod(x.shape[each] for each in axis)
            if x.dtype.kind in "biu" and count < (kept.get("min_count") or 0):
                x, kept["dtype"] = with_nan(x), np.float64  # For the NaN.
            return _function(name, skips)(x, axis, **kept)

        return self._reduce(name, reduced, dim, keep_attrs, skipna=skipna, **options)

    method.__name__ = name
    method.__doc__ = f"As xarray's `{name}`." + "".join(f" It takes `{option}`." for option in option_names)
    return method


class Accessor:
    """Results keep the coordinates that still apply, the name and the attributes. Dask arrays stay lazy."""

    def __init__(self, source: Any) -> None:
        self._source = source

    sum = _reduction("sum", "min_count", "dtype")
    prod = _reduction("prod", "min_count", "dtype")
    mean = _reduction("mean", "dtype")
    var = _reduction("var", "ddof", "dtype")
    std = _reduction("std", "ddof", "dtype")
    min = _reduction("min")
    max = _reduction("max")

    def count(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        """How many elements are not NaN."""
        return self._reduce("count", lambda x, axis: _count(with_nan(x), axis), dim, keep_attrs)

    def any(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        return self._reduce("any", fold.any, dim, keep_attrs)

    def all(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        return self._reduce("all", fold.all, dim, keep_attrs)

    def argmin(self, dim: Hashable = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        """Along one dimension."""
        along = one_dim("argmin", dim, self._source.dims)
        return self._reduce("argmin", _function("argmin", skipna), [along], keep_attrs, skipna=skipna)

    def argmax(self, dim: Hashable = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        """Along one dimension."""
        along = one_dim("argmax", dim, self._source.dims)
        return self._reduce("argmax", _function("argmax", skipna), [along], keep_attrs, skipna=skipna)

    def summary(
        self, dim: Dims = None, *, skipna: bool | None = None, ddof: float = 0, keep_attrs: bool | None = None
    ) -> Any:
        """A Dataset of count, min, max, mean and std, from one pass. A Dataset's variable `t` gives `t_count`, ..."""

        def summarised(x: Any, axis: tuple[int, ...]) -> Any:
            results = _summary(with_nan(x), axis, skipna, ddof)
            if isinstance(x, np.ma.MaskedArray):
                results |= {"min": fold.min(x, axis), "max": fold.max(x, axis)}
            return results

        return self._reduce("summary", summarised, dim, keep_attrs, skipna=skipna)

    def cumsum(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._scan("cumsum", _function("cumsum", skipna), dim, keep_attrs, skipna)

    def cumprod(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._scan("cumprod", _function("cumprod", skipna), dim, keep_attrs, skipna)

    def ffill(self, dim: Hashable, limit: int | None = None) -> Any:
        along = one_dim("ffill", dim, self._source.dims)
        return self._scan("ffill", lambda x, axis: fold.ffill(x, limit=limit, axis=axis), [along], True)

    def bfill(self, dim: Hashable, limit: int | None = None) -> Any:
        along = one_dim("bfill", dim, self._source.dims)
        return self._scan("bfill", lambda x, axis: fold.bfill(x, limit=limit, axis=axis), [along], True)

    def rolling(
        self,
        dim: Mapping[Hashable, int] | None = None,
        min_periods: int | None = None,
        center: bool | Mapping[Hashable, bool] = False,
        **window: int,
    ) -> Rolling:
        """Windows along one dimension, as in `rolling(time=30)`."""
        windows = [*(dim or {}).items(), *window.items()]
        along = one_dim("rolling", [name for name, _ in windows], self._source.dims)
        is_centred = center.get(along, False) if isinstance(center, Mapping) else center
        return Rolling(self._source, along, windows[0][1], min_periods, is_centred)

    def groupby(self, group: Any) -> Groups:
        """By a DataArray or a coordinate's name, such as "time.month"."""
        return Groups(self._source, group)

    def weighted(self, weights: Any) -> Weighted:
        return Weighted(self._source, weights)

    def apply(
        self,
        function: Callable[..., Any],
        /,
        *others: Any,
        dim: Dims = None,
        keep_attrs: bool | None = None,
        **options: Any,
    ) -> Any:
        """Calls a fused function on the data, `others` and `options`. DataArrays are broadcast by name.

        `dim` is passed as `axis`. Each result has all the dimensions, or all but those. A dict of them is a Dataset.
        """
        return apply(self._source, function, others, options, dim, keep_attrs)

    def _reduce(
        self, name: str, function: Callable[[Any, Any], Any], dim: Dims, keep_attrs: bool | None, **options: Any
    ) -> Any:
        """`options` are those that `function` applies, for xarray's method of the same name."""
        dims, skipna = dims_of(name, dim, self._source.dims), options.get("skipna")

        def on_array(array: Any) -> Any:
            kept, coords = [each for each in array.dims if each not in dims], coords_without(array, dims)
            # xarray has no summary, and fails to find a position along no dimension.
            if lacks(array, dims) and name not in ("summary", "argmin", "argmax"):
                result = reduced_over_nothing(name, array, **options)
            else:
                axes = axes_of(dims, array.dims)
                result = function(data_of(name, array, masks=bool(axes) and (skipna is None or skipna)), axes)
            if isinstance(result, dict):
                return {key: labelled(part, kept, coords, array, keep_attrs) for key, part in result.items()}
            return labelled(result, kept, coords, array, keep_attrs)

        def stays(array: Any) -> bool:
            return not is_real(array) and name not in ("count", "any", "all")

        return for_each(self._source, dims, on_array, keep_attrs=keep_attrs, stays=stays)

    def _scan(
        self,
        name: str,
        function: Callable[[Any, int], Any],
        dim: Dims,
        keep_attrs: bool | None,
        skipna: bool | None = None,
    ) -> Any:
        dims = dims_of(name, dim, self._source.dims)

        def on_array(array: Any) -> Any:
            data = data_of(name, array, masks=bool(dims) and (skipna is None or skipna))
            for axis in axes_of(dims, array.dims):
                data = function(data, axis)
            return labelled(with_nulls(data, array), array.dims, array.coords, array, keep_attrs)

        return for_each(self._source, dims, on_array, keep_attrs=keep_attrs, drops=False)
