"""The accessor itself: reductions, scans and a user's functions, by the names of dimensions."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

import tilefold as fold
from tilefold.xarray._groups import Groups
from tilefold.xarray._labels import (
    Dims,
    aligned,
    axes_of,
    coords_without,
    data_of,
    dims_of,
    for_each,
    labelled,
    one_dim,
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
        self: "Accessor", dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool = True, **options: Any
    ) -> Any:
        if unknown := options.keys() - set(option_names):
            raise TypeError(f"{name}: there is no argument {unknown.pop()!r}")

        def reduced(x: Any, axis: tuple[int, ...]) -> Any:
            # xarray skips nothing over no dimensions, or in integers unless asked; and counts only what it may skip.
            skips = (x.dtype.kind not in "biu" if skipna is None else bool(skipna)) and (bool(axis) or dim is None)
            kept = {key: value for key, value in options.items() if skips or key != "min_count"}
            return _function(name, skips)(x, axis, **kept)

        return self._reduce(name, reduced, dim, keep_attrs)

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

    def count(self, dim: Dims = None, *, keep_attrs: bool = True) -> Any:
        """How many elements are not NaN."""
        return self._reduce("count", _count, dim, keep_attrs)

    def any(self, dim: Dims = None, *, keep_attrs: bool = True) -> Any:
        return self._reduce("any", fold.any, dim, keep_attrs)

    def all(self, dim: Dims = None, *, keep_attrs: bool = True) -> Any:
        return self._reduce("all", fold.all, dim, keep_attrs)

    def argmin(self, dim: Hashable = None, *, skipna: bool | None = None, keep_attrs: bool = True) -> Any:
        """Along one dimension."""
        along = one_dim("argmin", dim, self._source.dims)
        return self._reduce("argmin", _function("argmin", skipna), [along], keep_attrs)

    def argmax(self, dim: Hashable = None, *, skipna: bool | None = None, keep_attrs: bool = True) -> Any:
        """Along one dimension."""
        along = one_dim("argmax", dim, self._source.dims)
        return self._reduce("argmax", _function("argmax", skipna), [along], keep_attrs)

    def summary(self, dim: Dims = None, *, skipna: bool | None = None, ddof: float = 0, keep_attrs: bool = True) -> Any:
        """A Dataset of count, min, max, mean and std, from one pass. A Dataset's variable `t` gives `t_count`, ..."""
        return self._reduce("summary", lambda x, axis: _summary(x, axis, skipna, ddof), dim, keep_attrs)

    def cumsum(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool = True) -> Any:
        return self._scan("cumsum", _function("cumsum", skipna), dim, keep_attrs)

    def cumprod(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool = True) -> Any:
        return self._scan("cumprod", _function("cumprod", skipna), dim, keep_attrs)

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
        self, function: Callable[..., Any], /, *others: Any, dim: Dims = None, keep_attrs: bool = True, **options: Any
    ) -> Any:
        """Calls a fused function on the data, and on `others`, of which DataArrays are broadcast by name.

        `dim` is passed as `axis`. Each result has all the dimensions, or all but those. A dict of them is a Dataset.
        """
        fused, name = fold.fuse(function), getattr(function, "__name__", "apply")
        labelled_others = [other for other in others if isinstance(other, xr.DataArray)]
        known = dict.fromkeys(name for each in (self._source, *labelled_others) for name in each.dims)
        chosen = dims_of(name, dim, known)

        def on_array(array: Any) -> Any:
            dims, data, coords = aligned(name, [array, *labelled_others])
            axes, rest = axes_of(chosen, dims), iter(data[1:])
            axis = {} if dim is None else {"axis": axes[0] if len(axes) == 1 else axes}
            operands = (next(rest) if isinstance(other, xr.DataArray) else other for other in others)
            sizes = dict(zip(dims, np.broadcast_shapes(*(part.shape for part in data)), strict=True))
            kept = {key: size for key, size in sizes.items() if key not in chosen}

            def label(result: Any) -> Any:
                for shape, gone in ((sizes, ()), (kept, chosen)):
                    if np.shape(result) == tuple(shape.values()):
                        return labelled(
                            result, list(shape), coords_without(coords.to_dataset(), gone), array, keep_attrs
                        )
                raise ValueError(f"{name}: a result has shape {np.shape(result)}; expected that of {sizes} or {kept}")

            result = fused(data[0], *operands, **axis, **options)
            if isinstance(result, dict):
                return {key: label(part) for key, part in result.items()}
            if not isinstance(result, tuple | list):
                return label(result)
            if isinstance(self._source, xr.Dataset):
                raise TypeError(f"{name} returns a {type(result).__name__}; on a Dataset, results need a dict's names")
            return tuple(map(label, result))

        return for_each(self._source, () if dim is None else chosen, on_array, keep_attrs=keep_attrs)

    def _reduce(self, name: str, function: Callable[[Any, Any], Any], dim: Dims, keep_attrs: bool) -> Any:
        dims = dims_of(name, dim, self._source.dims)

        def on_array(array: Any) -> Any:
            kept, coords = [each for each in array.dims if each not in dims], coords_without(array, dims)
            result = function(data_of(name, array), axes_of(dims, array.dims))
            if isinstance(result, dict):
                return {key: labelled(part, kept, coords, array, keep_attrs) for key, part in result.items()}
            return labelled(result, kept, coords, array, keep_attrs)

        return for_each(self._source, dims, on_array, keep_attrs=keep_attrs)

    def _scan(self, name: str, function: Callable[[Any, int], Any], dim: Dims, keep_attrs: bool) -> Any:
        dims = dims_of(name, dim, self._source.dims)

        def on_array(array: Any) -> Any:
            data = data_of(name, array)
            for axis in axes_of(dims, array.dims):
                data = function(data, axis)
            return labelled(data, array.dims, array.coords, array, keep_attrs)

        return for_each(self._source, dims, on_array, keep_attrs=keep_attrs, drops=False)
