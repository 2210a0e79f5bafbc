"""Combines each element with its group's value, as for anomalies, without ever spreading those values out."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

import tilefold as fold
from tilefold._arrays.conversion import is_lazy
from tilefold.xarray._labels import arranged, data_of, is_real, lacks, token_of

Operation = Callable[[Any, Any], Any]


@fold.fuse
def _combined(operation: Operation, x: Any, values: Any, codes: Any, axis: int, places: tuple[int, ...]) -> Any:
    """`places` are those of the spread values' dimensions among the axes of `x`."""
    return operation(x, arranged(np.take(values, codes, axis), places, range(x.ndim)))


def combined(operation: Operation, source: Any, codes: Any, keys: Any, other: Any) -> Any:
    """`keys` are the coordinates of the groups, which `other` has too. An element without a group is dropped."""
    (name,) = keys.dims
    if (codes < 0).any():
        source, codes = source.where(codes >= 0, drop=True), codes.where(codes >= 0, drop=True).astype(np.int64)
    along = {name: other.sizes[name]}
    other = other.assign_coords({key: x.variable.set_dims(along) for key, x in other.coords.items() if x.ndim == 0})
    other, _ = xr.align(other, keys.to_dataset(), join="right", copy=False)
    join = xr.get_options()["arithmetic_join"]
    source, other = xr.align(source, other, join=join, exclude={name, *codes.dims}, copy=False)
    labels = other.coords.to_dataset()
    coords = source.coords.merge(labels.isel({name: codes}).coords).coords

    def on_arrays(array: Any, values: Any) -> Any:
        if name not in values.dims:
            return operation(array, values)
        if not (is_real(array) and is_real(values)):
            return operation(array.variable, values.variable.isel({name: codes.variable}))
        return _on_real_arrays(operation, array, codes, name, values)

    if isinstance(source, xr.DataArray) and isinstance(other, xr.DataArray):
        result = xr.DataArray(on_arrays(source, other), coords)
        result.name = source.name if source.name == other.name else None
        return result
    datasets = [each for each in (source, other) if isinstance(each, xr.Dataset)]
    variables = {}
    for key in (key for key in datasets[0].data_vars if key in datasets[-1].data_vars):
        array, values = (each[key] if isinstance(each, xr.Dataset) else each for each in (source, other))
        variable = xr.as_variable(on_arrays(array, values))
        for dim in codes.dims if isinstance(source, xr.Dataset) else ():
            if lacks(array, (dim,)) and dim in variable.dims:
                variable = variable.transpose(dim, ...)
        variables[key] = variable
    like = operation(
        *(xr.Dataset(attrs=each.attrs) if isinstance(each, xr.Dataset) else token_of(each) for each in (source, other))
    )
    return xr.Dataset(variables, coords, like.attrs)


def _on_real_arrays(operation: Operation, array: Any, codes: Any, name: Hashable, values: Any) -> Any:
    spread = [each for dim in values.dims for each in (codes.dims if dim == name else (dim,))]
    dims = tuple(dict.fromkeys((*array.dims, *spread)))
    x, table = data_of("groupby", array), data_of("groupby", values)
    if is_lazy(x) and is_lazy(table):
        from tilefold._dask.rereading import not_held_for

        x = not_held_for(x, [table])
    places = tuple(map(dims.index, spread))
    result = _combined(operation, arranged(x, array.dims, dims), table, codes.values, values.dims.index(name), places)
    return xr.Variable(dims, result, operation(token_of(array), token_of(values)).attrs)
