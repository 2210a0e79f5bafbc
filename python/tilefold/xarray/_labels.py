"""Takes names and coordinates off the data, and puts them on the results."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

Names = tuple[Hashable, ...]
Dims = Hashable | Iterable[Hashable]


def dims_of(operation: str, dim: Dims, known: Iterable[Hashable]) -> Names:
    """None and `...` stand for all of them."""
    known = tuple(known)
    if dim is None or dim is Ellipsis:
        return known
    dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
    if missing := [name for name in dims if name not in known]:
        raise ValueError(f"{operation}: {missing[0]!r} is not among the dimensions {known}")
    if len(set(dims)) < len(dims):
        raise ValueError(f"{operation}: the dimensions {dims} repeat")
    return dims


def one_dim(operation: str, dim: Dims, known: Iterable[Hashable]) -> Hashable:
    dims = dims_of(operation, dim, known)
    if len(dims) != 1:
        raise ValueError(f"{operation}: the dimensions are {dims}; expected one")
    return dims[0]


def axes_of(dims: Iterable[Hashable], among: Sequence[Hashable]) -> tuple[int, ...]:
    return tuple(among.index(name) for name in dims if name in among)


def coords_without(source: Any, dims: Iterable[Hashable]) -> Any:
    """With their indexes."""
    gone = set(dims)
    coords = source.coords.to_dataset()
    return coords.drop_vars([name for name, coord in coords.coords.items() if gone & set(coord.dims)]).coords


def data_of(operation: str, array: Any) -> Any:
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"{operation}: the variable {array.name!r} has dtype {array.dtype}; expected real numbers")
    return array.data


def aligned(operation: str, arrays: Sequence[Any]) -> tuple[Names, list[Any], Any]:
    """Their dimensions, their data as it broadcasts over those, and their coordinates."""
    try:
        arrays = xr.align(*arrays, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"{operation}: {error}") from error
    dims = tuple(dict.fromkeys(name for array in arrays for name in array.dims))
    data = [
        data_of(operation, array).transpose(axes_of(dims, array.dims))[
            (..., *(slice(None) if name in array.dims else None for name in dims))
        ]
        for array in arrays
    ]
    coords = arrays[0].coords
    for array in arrays[1:]:
        coords = coords.merge(array.coords).coords
    return dims, data, coords


def labelled(data: Any, dims: Sequence[Hashable], coords: Any, like: Any, keep_attrs: bool) -> Any:
    return xr.DataArray(data, coords, dims, like.name, dict(like.attrs) if keep_attrs else None)


def for_each(source: Any, dims: Names, function: Callable[[Any], Any], *, keep_attrs: bool, drops: bool = True) -> Any:
    """Applies a function to a DataArray, or to each variable of a Dataset that has one of `dims`; the rest stay.

    It may give a mapping of DataArrays, which become variables. If it `drops` the dimensions, their coordinates go.
    """
    attrs = dict(source.attrs) if keep_attrs else None
    if isinstance(source, xr.DataArray):
        result = function(source)
        return xr.Dataset(result, attrs=attrs) if isinstance(result, Mapping) else result

    variables: dict[Hashable, Any] = {}
    for name, array in source.data_vars.items():
        result = function(array) if set(dims) & set(array.dims) or not dims else array
        named = (
            {f"{name}_{key}": part for key, part in result.items()} if isinstance(result, Mapping) else {name: result}
        )
        if taken := variables.keys() & named.keys():
            raise ValueError(f"two results would have the name {taken.pop()!r}; rename a variable")
        variables |= named
    return xr.Dataset(variables, coords_without(source, dims if drops else ()), attrs)
