"""Quantiles, and the labels of extremes."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tilefold._arrays.conversion import is_lazy
from tilefold.xarray._labels import (
    XARRAY_VERSION,
    Dims,
    axes_of,
    coords_without,
    data_of,
    dims_of,
    for_each,
    labelled,
    one_dim,
)
from tilefold.xarray._statistics import function_for, position_if_any, skips


def levels_of(q: Any) -> Any:
    levels = np.asarray(q, np.float64)
    if levels.ndim > 1:
        raise ValueError(f"quantile: q has shape {levels.shape}; expected a number or a sequence of them")
    return levels


def with_levels(result: Any, source: Any, levels: Any) -> Any:
    """xarray's quantiles have their levels as a coordinate, and lose the source's scalar coordinates."""
    scalars = [name for name, coord in source.coords.items() if coord.ndim == 0]
    return result.drop_vars(scalars, errors="ignore").assign_coords(quantile=levels)


def quantile(
    source: Any, q: Any, dim: Dims, keep_attrs: bool | None, method: str, skipna: bool | None, **others: Any
) -> Any:
    options = {"method": method, "skipna": skipna, "keep_attrs": keep_attrs} | others
    if others.keys() - {"numeric_only"}:
        return source.quantile(q, dim, **options)
    dims, levels = dims_of("quantile", dim, source.dims), levels_of(q)

    def on_array(array: Any) -> Any:
        axes = axes_of(dims, array.dims)
        result = function_for("quantile", skipna)(data_of("quantile", array), levels, axes, method=method)
        kept = ["quantile"] * levels.ndim + [each for each in array.dims if each not in dims]
        return labelled(result, kept, coords_without(array, dims), array, keep_attrs)

    def in_xarray(other: Any) -> Any:
        return other.quantile(q, [each for each in dims if each in other.dims], **options)

    def stays(array: Any) -> bool:
        return array.ndim > 0 or array.dtype.kind not in "biuf"

    result = for_each(source, dims, on_array, keep_attrs=keep_attrs, stays=stays, in_xarray=in_xarray)
    return with_levels(result, source, levels)


def _labels_at(labels: Any, fill: dict[str, Any], places: Any, is_found: Any = None) -> Any:
    picked = np.asarray(labels[places], labels.dtype)
    if is_found is None:
        return picked
    flat = xr.Variable("place", picked.ravel()).where(xr.Variable("place", np.ravel(is_found)), *fill.values())
    return flat.values.reshape(picked.shape)


def _in_each_chunk(function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    """Dask's query planning lacks `map_blocks` and `where`, so this is a `blockwise`."""
    if not is_lazy(arrays[0]):
        return function(*arrays)
    import dask.array as da

    example = function(*(np.zeros((1,) * each.ndim, each.dtype) for each in arrays))
    axes = tuple(range(example.ndim))
    return da.blockwise(
        function, axes, *(part for each in arrays for part in (each, axes)), dtype=example.dtype, meta=example
    )


def label_of_extreme(
    end: str, source: Any, dim: Hashable, *, skipna: bool | None = None, keep_attrs: bool | None = None, **fill: Any
) -> Any:
    """`idxmin` or `idxmax`. `fill` may have `fill_value`."""
    name = f"idx{end}"
    if unknown := fill.keys() - {"fill_value"}:
        raise TypeError(f"{name}: there is no argument {unknown.pop()!r}")

    def in_xarray(other: Any) -> Any:
        return getattr(other, name)(dim, skipna=skipna, keep_attrs=keep_attrs, **fill)

    if dim is ... or isinstance(dim, list | tuple) or (dim is None and len(source.dims) > 1):
        return in_xarray(source)
    dim = one_dim(name, None if dim is None else [dim], source.dims)
    if dim not in source.coords:
        raise KeyError(f"{name}: the dimension {dim!r} has no coordinate")
    # Time zones, categories and a MultiIndex's levels live only in pandas.
    if not isinstance(source[dim].dtype, np.dtype) or isinstance(source.indexes.get(dim), pd.MultiIndex):
        return in_xarray(source)

    def on_array(array: Any) -> Any:
        data, axis = data_of(name, array), array.get_axis_num(dim)
        has_gaps = skips(skipna) and (data.dtype.kind not in "biu" or bool(skipna))
        found = position_if_any(f"arg{end}", data, axis) if has_gaps else [function_for(f"arg{end}", False)(data, axis)]
        labels = _in_each_chunk(functools.partial(_labels_at, np.asarray(array[dim].values), fill), found)
        kept = [each for each in array.dims if each != dim]
        like = array[dim] if XARRAY_VERSION >= (2026, 12) else array
        return labelled(labels, kept, coords_without(array, [dim]), like, keep_attrs).rename(dim)

    return for_each(source, (dim,), on_array, keep_attrs=keep_attrs, in_xarray=in_xarray)
