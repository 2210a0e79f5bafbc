"""The accessor itself: reductions, scans and a user's functions, by the names of dimensions."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import xarray as xr

import tilefold as fold
from tilefold.xarray import _order, _pairs, _statistics
from tilefold.xarray._apply import apply
from tilefold.xarray._coarsen import Coarsen
from tilefold.xarray._groups import Groups
from tilefold.xarray._labels import (
    Dims,
    Forwarding,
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
    with_nulls,
)
from tilefold.xarray._rolling import Rolling
from tilefold.xarray._rolling_exp import RollingExp
from tilefold.xarray._statistics import function_for, skips
from tilefold.xarray._weighted import Weighted


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: "Accessor", dim: Dims = None, *, keep_attrs: bool | None = None, **options: Any) -> Any:
        if options.keys() - _statistics.OPTIONS[name]:
            return getattr(self._source, name)(dim, keep_attrs=keep_attrs, **options)
        return self._reduce(name, functools.partial(_statistics.reduced, name, **options), dim, keep_attrs, **options)

    method.__name__, method.__doc__ = name, f"As xarray's `{name}`."
    return method


def _position(name: str) -> Callable[..., Any]:
    def method(
        self: "Accessor", dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None, **others: Any
    ) -> Any:
        source = self._source
        is_one = len(source.dims) == 1 if dim is None else isinstance(dim, Hashable) and dim in source.dims
        if others or not is_one:
            return getattr(source, name)(dim, skipna=skipna, keep_attrs=keep_attrs, **others)
        along = next(each for each in source.dims if dim in (None, each))
        return self._reduce(name, function_for(name, skipna), [along], keep_attrs, skipna=skipna)

    method.__name__, method.__doc__ = name, f"As xarray's `{name}`."
    return method


class Accessor(Forwarding):
    """Each method takes the arguments of its namesake in xarray, and gives its results. Dask arrays stay lazy."""

    def __init__(self, source: Any) -> None:
        self._source = self._theirs = source

    sum = _reduction("sum")
    prod = _reduction("prod")
    mean = _reduction("mean")
    median = _reduction("median")
    var = _reduction("var")
    std = _reduction("std")
    min = _reduction("min")
    max = _reduction("max")
    count = _reduction("count")
    any = _reduction("any")
    all = _reduction("all")
    argmin = _position("argmin")
    argmax = _position("argmax")

    def quantile(
        self,
        q: Any,
        dim: Dims = None,
        *,
        method: str = "linear",
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        **others: Any,
    ) -> Any:
        return _order.quantile(self._source, q, dim, keep_attrs, method=method, skipna=skipna, **others)

    def idxmin(self, dim: Hashable = None, **options: Any) -> Any:
        return _order.label_of_extreme("min", self._source, dim, **options)

    def idxmax(self, dim: Hashable = None, **options: Any) -> Any:
        return _order.label_of_extreme("max", self._source, dim, **options)

    def cov(self, other: Any, dim: Dims = None, ddof: int = 1, weights: Any = None) -> Any:
        """As `xarray.cov(self, other, ...)`, and for a Dataset that of each variable."""
        return _pairs.of_pairs("cov", self._source, other, dim, weights, ddof=ddof)

    def corr(self, other: Any, dim: Dims = None, weights: Any = None) -> Any:
        """As `xarray.corr(self, other, ...)`, and for a Dataset that of each variable."""
        return _pairs.of_pairs("corr", self._source, other, dim, weights)

    def summary(
        self, dim: Dims = None, *, skipna: bool | None = None, ddof: float = 0, keep_attrs: bool | None = None
    ) -> Any:
        """A Dataset of count, min, max, mean and std, from one pass. A Dataset's variable `t` gives `t_count`, ..."""
        summarised = functools.partial(_statistics.summarised, skipna=skipna, ddof=ddof)
        return self._reduce("summary", summarised, dim, keep_attrs, skipna=skipna)

    def cumsum(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None, **others: Any
    ) -> Any:
        return self._accumulate("cumsum", dim, skipna=skipna, keep_attrs=keep_attrs, **others)

    def cumprod(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None, **others: Any
    ) -> Any:
        return self._accumulate("cumprod", dim, skipna=skipna, keep_attrs=keep_attrs, **others)

    def ffill(self, dim: Hashable, limit: int | None = None) -> Any:
        return self._fill("ffill", dim, limit)

    def bfill(self, dim: Hashable, limit: int | None = None) -> Any:
        return self._fill("bfill", dim, limit)

    def rolling(self, *args: Any, **options: Any) -> Rolling:
        return Rolling(self._source.rolling(*args, **options))

    def rolling_exp(
        self,
        window: Mapping[Hashable, float] | None = None,
        window_type: str = "span",
        min_weight: float = 0,
        **named: float,
    ) -> RollingExp:
        return RollingExp(self._source, dict([*(window or {}).items(), *named.items()]), window_type, min_weight)

    def coarsen(self, *args: Any, **options: Any) -> Coarsen:
        return Coarsen(self._source.coarsen(*args, **options))

    def groupby(self, *args: Any, **options: Any) -> Groups:
        return Groups(self._source, self._source.groupby(*args, **options))

    def groupby_bins(self, *args: Any, **options: Any) -> Groups:
        return Groups(self._source, self._source.groupby_bins(*args, **options))

    def resample(self, *args: Any, **options: Any) -> Groups:
        return Groups(self._source, self._source.resample(*args, **options), is_resampling=True)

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
        dims = dims_of(name, dim, self._source.dims)
        # xarray has no summary, and fails to find a position along no dimension.
        is_position = name in ("argmin", "argmax")
        is_all_ours = is_position or name == "summary"

        def on_array(array: Any) -> Any:
            kept, coords = [each for each in array.dims if each not in dims], coords_without(array, dims)
            if (lacks(array, dims) or (not dims and dim is not None)) and not is_all_ours:
                result = reduced_over_nothing(name, array, **options)
            else:
                axes = axes_of(dims, array.dims)
                result = function(data_of(name, array, masks=bool(axes) and skips(options.get("skipna"))), axes)
            if isinstance(result, dict):
                return {key: labelled(part, kept, coords, array, keep_attrs) for key, part in result.items()}
            return labelled(result, kept, coords, array, keep_attrs)

        def in_xarray(other: Any) -> Any:
            if name == "summary":
                return other.drop_vars(other.data_vars) if isinstance(other, xr.Dataset) else on_array(other)
            own = dims[0] if is_position else [each for each in dims if each in other.dims]
            return getattr(other, name)(own, keep_attrs=keep_attrs, **options)

        def stays(array: Any) -> bool:
            return not is_real(array) and name not in ("count", "any", "all")

        return for_each(self._source, dims, on_array, keep_attrs=keep_attrs, stays=stays, in_xarray=in_xarray)

    def _accumulate(self, name: str, dim: Dims, skipna: bool | None, keep_attrs: bool | None, **others: Any) -> Any:
        def in_xarray(other: Any, own: Dims) -> Any:
            return getattr(other, name)(own, skipna=skipna, keep_attrs=keep_attrs, **others)

        if others:
            return in_xarray(self._source, dim)
        dims = dims_of(name, dim, self._source.dims)
        return self._scan(name, function_for(name, skipna), dims, keep_attrs, skips(skipna), in_xarray)

    def _fill(self, name: str, dim: Hashable, limit: int | None) -> Any:
        def filled(x: Any, axis: int) -> Any:
            return getattr(fold, name)(x, limit=limit, axis=axis)

        dims = (one_dim(name, [dim], self._source.dims),)
        return self._scan(name, filled, dims, None, True, lambda other, _: getattr(other, name)(dim, limit))

    def _scan(
        self,
        name: str,
        function: Callable[[Any, int], Any],
        dims: tuple[Hashable, ...],
        keep_attrs: bool | None,
        masks: bool,
        theirs: Callable[[Any, Dims], Any],
    ) -> Any:
        def on_array(array: Any) -> Any:
            data = data_of(name, array, masks=bool(dims) and masks)
            for axis in axes_of(dims, array.dims):
                data = function(data, axis)
            return labelled(with_nulls(data, array), array.dims, array.coords, array, keep_attrs)

        def in_xarray(other: Any) -> Any:
            return theirs(other, [each for each in dims if each in other.dims])

        return for_each(self._source, dims, on_array, keep_attrs=keep_attrs, drops=False, in_xarray=in_xarray)
