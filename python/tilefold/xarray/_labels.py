"""Separates the data from its dimensions and coordinates, and labels the results with them."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tilefold._arrays import conversion

Names = tuple[Hashable, ...]
Dims = Hashable | Iterable[Hashable]

# A few of xarray's results have changed between its versions, and ours are those of the one that is installed.
XARRAY_VERSION = tuple(map(int, xr.__version__.split(".")[:2]))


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
    """The coordinates that use none of `dims`, with their indexes."""
    gone = set(dims)
    coords = source.coords.to_dataset()
    return coords.drop_vars([name for name, coord in coords.coords.items() if gone & set(coord.dims)]).coords


def _unwrapped(array: Any) -> Any:
    """A pandas extension array becomes NumPy's, with a mask for its nulls."""
    return (
        array.data if isinstance(array.dtype, np.dtype) else conversion.as_numpy(array.to_index().array, "a variable")
    )


def is_real(array: Any) -> bool:
    dtype = array.dtype if isinstance(array.dtype, np.dtype) else _unwrapped(array).dtype
    return dtype.kind in "biuf" or dtype.name == "bfloat16"


def data_of(operation: str, array: Any, *, masks: bool = False) -> Any:
    """Nulls become NaN. With `masks`, those among integers are masked instead, so that the others keep their digits."""
    if not is_real(array):
        raise TypeError(f"{operation}: the variable {array.name!r} has dtype {array.dtype}; expected real numbers")
    data = _unwrapped(array)
    return data if masks and isinstance(data, np.ma.MaskedArray) and has_integers(data) else with_nan(data)


def has_integers(data: Any) -> bool:
    """Whether it has an integer or a bool that is not masked."""
    return data.dtype.kind in "biu" and (not isinstance(data, np.ma.MaskedArray) or data.count() > 0)


def with_nan(data: Any) -> Any:
    return np.where(data.mask, np.nan, data.data) if isinstance(data, np.ma.MaskedArray) else data


def with_nulls(data: Any, like: Any) -> Any:
    """Masked integers go back into the extension dtype that they came in. xarray would make floats of them."""
    if not isinstance(data, np.ma.MaskedArray):
        return data
    column = pd.array(data.data, dtype=like.dtype)
    column[data.mask] = pd.NA
    return column


def arranged(data: Any, own: Sequence[Hashable], dims: Sequence[Hashable]) -> Any:
    """Data with the dimensions `own`, made to broadcast over `dims`."""
    return data.transpose(axes_of(dims, own))[(..., *(slice(None) if name in own else None for name in dims))]


def aligned(
    operation: str, arrays: Sequence[Any], *, masks: bool = False, join: str | None = None
) -> tuple[Names, list[Any], Any]:
    """Returns the union of the arrays' dimensions, their data arranged to broadcast over it, and their coordinates.

    By default their indexes are joined as in xarray's arithmetic.
    """
    try:
        arrays = xr.align(*arrays, join=join or xr.get_options()["arithmetic_join"], copy=False)
    except ValueError as error:
        raise ValueError(f"{operation}: {error}") from error
    dims = tuple(dict.fromkeys(name for array in arrays for name in array.dims))
    data = [arranged(data_of(operation, array, masks=masks), array.dims, dims) for array in arrays]
    coords = arrays[0].coords
    for array in arrays[1:]:
        coords = coords.merge(array.coords).coords
    return dims, data, coords


def _attrs_of(source: Any, keep_attrs: bool | None) -> dict[Any, Any]:
    """None leaves the choice to `xarray.set_options`."""
    is_kept = xr.get_options()["keep_attrs"] is not False if keep_attrs is None else keep_attrs
    return dict(source.attrs) if is_kept else {}


def labelled(data: Any, dims: Sequence[Hashable], coords: Any, like: Any, keep_attrs: bool | None) -> Any:
    result = xr.DataArray(data, coords, dims, attrs=_attrs_of(like, keep_attrs))
    # Given no name, the constructor would take the key of a Dask array for one.
    result.name = like.name
    return result


def token_of(array: Any) -> Any:
    """Two elements with the array's name, dtype and attributes, on which xarray can show what it makes of those."""
    dtype = array.dtype if isinstance(array.dtype, np.dtype) else np.float64
    return xr.DataArray(np.arange(2).astype(dtype), name=array.name, attrs=array.attrs)


def reduced_over_nothing(name: str, array: Any, **options: Any) -> Any:
    """What xarray's reduction makes of a Dataset's variable that lacks the dimension: a `count` of 1, a `std` of 0.

    There is nothing to accumulate, so xarray's own method computes it.
    """
    data = data_of(name, array) if is_real(array) else array.data if array.chunks else array.values
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return getattr(xr.Dataset({array.name: (array.dims, data)}), name)([], **options)[array.name].data


def lacks(array: Any, dims: Names) -> bool:
    return bool(dims) and not set(dims) & set(array.dims)


def for_each(
    source: Any,
    dims: Names,
    function: Callable[[Any], Any],
    *,
    keep_attrs: bool | None,
    drops: bool = True,
    stays: Callable[[Any], bool] = lambda _: True,
    in_xarray: Callable[[Any], Any] | None = None,
) -> Any:
    """Applies a function to a DataArray, or to each variable of a Dataset but those that lack `dims` and `stay`.

    It may give a mapping of DataArrays, which become variables. If it `drops` the dimensions, their coordinates go.
    `in_xarray` takes what is not real numbers, such as times and strings: the DataArray, or a Dataset of the one
    variable, which xarray may drop.
    """
    attrs = _attrs_of(source, keep_attrs)
    if isinstance(source, xr.DataArray):
        result = in_xarray(source) if in_xarray and not is_real(source) else function(source)
        return xr.Dataset(result, attrs=attrs) if isinstance(result, Mapping) else result

    variables: dict[Hashable, Any] = {}
    for name, array in source.data_vars.items():
        if lacks(array, dims) and stays(array):
            result = array.copy(deep=False)
            result.attrs = _attrs_of(array, keep_attrs)
        elif in_xarray and not is_real(array) and not lacks(array, dims):
            if (result := _by_xarray(in_xarray, array)) is None:
                continue
        else:
            result = function(array)
        named = (
            {f"{name}_{key}": part for key, part in result.items()} if isinstance(result, Mapping) else {name: result}
        )
        if taken := variables.keys() & named.keys():
            raise ValueError(f"two results would have the name {taken.pop()!r}; rename a variable")
        variables |= named
    return xr.Dataset(variables, coords_without(source, dims if drops else ()), attrs)


def _by_xarray(method: Callable[[Any], Any], array: Any) -> Any:
    try:
        return method(array.to_dataset()).data_vars.get(array.name)
    except (TypeError, ValueError, NotImplementedError) as error:
        error.add_note(f"xarray raised this for the variable {array.name!r}, of dtype {array.dtype}")
        raise


def is_not_real(array: Any) -> bool:
    return not is_real(array)


class Forwarding:
    """Whatever a subclass does not define is that of xarray's own object."""

    _theirs: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._theirs, name)
