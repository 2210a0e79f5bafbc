"""Reductions of groups that a coordinate labels."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import tilefold as fold
from tilefold.xarray._labels import (
    aligned,
    axes_of,
    coords_without,
    for_each,
    is_not_real,
    is_real,
    labelled,
    lacks,
    reduced_over_nothing,
    with_nan,
)


@fold.fuse
def _by_group(
    function: Callable[..., Any], x: Any, labels: Any, groups: int, axis: Any, skipna: bool, **options: Any
) -> Any:
    result = function(x, labels, num_groups=groups, axis=axis, **options)
    if skipna or x.dtype.kind in "biu":
        return result
    return np.where(fold.group_max(np.isnan(x), labels, num_groups=groups, axis=axis), np.nan, result)


@fold.fuse
def _at_least(totals: Any, counts: Any, min_count: int) -> Any:
    return np.where(counts >= min_count, totals, np.nan)


@fold.fuse
def _combined(operation: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
    return operation(x, y)


def _spread(values: Any, places: Any, chunks: Any) -> Any:
    """The values at these places along the first axis. Indexing by Dask would give a chunk for every few places."""
    if chunks is None:
        return np.asarray(values)[places]
    import dask.array as da

    spanned, others = range(places.ndim), range(places.ndim, len(chunks))
    values, places = (
        da.asarray(values).rechunk((-1, *chunks[places.ndim :])),
        da.from_array(places, chunks[: places.ndim]),
    )
    operands = values, (-1, *others), places, tuple(spanned)
    return da.blockwise(operator.getitem, (*spanned, *others), *operands, concatenate=True, meta=values._meta)


def _factorised(labels: Any) -> tuple[Any, Any]:
    """Codes and sorted keys. Time zones, the order of categories and a MultiIndex's levels live only in pandas."""
    has_levels = isinstance(labels.indexes.get(labels.name), pd.MultiIndex)
    values = labels.values.ravel() if isinstance(labels.dtype, np.dtype) and not has_levels else labels.to_index()
    codes, keys = pd.factorize(values, sort=True)
    return codes, keys.set_names(values.names) if has_levels else keys


class Groups:
    """The groups are sorted, and take the place of the labels' dimensions. A missing label belongs to none."""

    def __init__(self, source: Any, group: Any) -> None:
        if isinstance(group, list | dict):
            raise TypeError(f"groupby: the labels are a {type(group).__name__}; expected one name or a DataArray")
        self._source = source
        self._group = group if isinstance(group, xr.DataArray) else source[group]
        if self._group.chunks is not None:
            raise TypeError("groupby: the labels are lazy, but the result's shape depends on them; compute them first")
        if self._group.ndim == 0 or not set(self._group.dims) <= set(source.dims):
            raise ValueError(f"groupby: the labels have dimensions {self._group.dims}; expected some of the data's")
        self._name = "group" if self._group.name is None else self._group.name
        if self._name in source.dims and self._name not in self._group.dims:
            raise ValueError(f"groupby: the labels have the name of another dimension, {self._name!r}")
        codes, self._keys = _factorised(self._group)
        self._codes = xr.DataArray(codes.reshape(self._group.shape), self._group.coords, self._group.dims)

    def sum(self, *, skipna: bool | None = None, min_count: int | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_sum, skipna, keep_attrs, min_count=min_count)

    def mean(self, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_mean, skipna, keep_attrs)

    def min(self, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_min, skipna, keep_attrs)

    def max(self, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_max, skipna, keep_attrs)

    def count(self, *, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_count, True, keep_attrs)

    def var(self, *, skipna: bool | None = None, ddof: float = 0, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_var, skipna, keep_attrs, ddof=ddof)

    def std(self, *, skipna: bool | None = None, ddof: float = 0, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.group_std, skipna, keep_attrs, ddof=ddof)

    def __add__(self, other: Any) -> Any:
        return self._combine(operator.add, other)

    def __sub__(self, other: Any) -> Any:
        """Takes its group's value from each element, as for anomalies. The result has the data's chunks."""
        return self._combine(operator.sub, other)

    def __mul__(self, other: Any) -> Any:
        return self._combine(operator.mul, other)

    def __truediv__(self, other: Any) -> Any:
        return self._combine(operator.truediv, other)

    def _combine(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        if self._name not in getattr(other, "indexes", ()):
            raise ValueError(f"groupby: the other operand lacks the coordinate {self._name!r}")
        found = other.indexes[self._name].get_indexer(self._keys)
        if (found < 0).any():
            raise ValueError(f"groupby: the other operand has no {self._name} {self._keys[found.argmin()]}")
        if (self._codes < 0).any():
            # Elements without a group are combined with NaN.
            other = other.pad({self._name: (0, 1)})
        places = np.append(found, -1)[self._codes.values]

        def on_array(array: Any) -> Any:
            if isinstance(other, xr.Dataset) and array.name not in other:
                raise ValueError(f"groupby: the other operand has no variable {array.name!r}")
            values = other[array.name] if isinstance(other, xr.Dataset) else other
            if self._name not in values.dims:
                values = values.expand_dims({self._name: other.sizes[self._name]})
            values = values.transpose(self._name, ...)
            dims = (*self._group.dims, *values.dims[1:])
            is_lazy = array.chunks is not None or values.chunks is not None
            chunks = [{**values.chunksizes, **array.chunksizes}.get(name, -1) for name in dims] if is_lazy else None
            coords = coords_without(values, [self._name]).merge(self._group.coords).coords
            spread = xr.DataArray(_spread(values.data, places, chunks), coords, dims)
            dims, data, coords = aligned("groupby", [array, spread])
            result = labelled(_combined(operation, *data), dims, coords, array, keep_attrs=None)
            return result.transpose(*self._group.dims, ...) if lacks(array, self._group.dims) else result

        def stays(array: Any) -> bool:
            return is_not_real(array) or (isinstance(other, xr.Dataset) and array.name not in other)

        return for_each(self._source, self._group.dims, on_array, keep_attrs=None, drops=False, stays=stays)

    def _key_coords(self) -> Any:
        if isinstance(self._keys, pd.MultiIndex):
            return xr.Coordinates.from_pandas_multiindex(self._keys, self._name)
        return {self._name: (self._name, self._keys, self._group.attrs)}

    def _run(self, function: Callable[..., Any], skipna: bool | None, keep_attrs: bool | None, **options: Any) -> Any:
        spanned = self._group.dims
        name = function.__name__.removeprefix("group_")

        def on_array(array: Any) -> Any:
            if lacks(array, spanned):
                given = {} if name == "count" else {"skipna": skipna} | options
                once = reduced_over_nothing(name, array, **given)
                result, kept = np.broadcast_to(once, (len(self._keys), *once.shape)), [self._name, *array.dims]
            else:
                result, kept = self._summarised(function, array, skipna, **options)
            coords = coords_without(array, spanned).assign(self._key_coords())
            return labelled(result, kept, coords, array, keep_attrs)

        # A variable that labels the groups becomes their coordinate.
        is_variable = isinstance(self._source, xr.Dataset) and self._name in self._source.data_vars
        source = self._source.drop_vars([self._name]) if is_variable else self._source
        return for_each(
            source, spanned, on_array, keep_attrs=keep_attrs, stays=lambda x: name != "count" and not is_real(x)
        )

    def _summarised(
        self, function: Callable[..., Any], array: Any, skipna: bool | None, min_count: Any = None, **options: Any
    ) -> tuple[Any, list[Any]]:
        """The groups' results, and their dimensions."""
        spanned, skips = self._group.dims, skipna is None or bool(skipna)
        dims, (data, codes), _ = aligned("groupby", [array, self._codes], masks=skips)
        axes = axes_of(spanned, dims)

        def by_group(function: Callable[..., Any], data: Any, **options: Any) -> Any:
            return _by_group(function, data, self._codes.values, len(self._keys), axes, skips, **options)

        if len(dims) > array.ndim:
            data = np.broadcast_to(with_nan(data), np.broadcast_shapes(data.shape, codes.shape))
        # A group of only nulls gives NaN, so the data must be floats.
        has_nulls = isinstance(data, np.ma.MaskedArray)
        if has_nulls and function is not fold.group_sum and not by_group(fold.group_count, data).all():
            data = with_nan(data)
        result = by_group(function, data, **options)
        # As in xarray, `min_count` applies only when missing elements are skipped.
        if min_count and skips and (skipna or has_nulls or data.dtype.kind not in "biu"):
            result = _at_least(result, by_group(fold.group_count, data), min_count)
        kept = [name for name in dims if name not in spanned]
        kept.insert(min(axes), self._name)
        return result, kept
