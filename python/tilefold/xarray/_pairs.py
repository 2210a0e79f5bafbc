"""Covariances and correlations."""

from typing import Any

import xarray as xr

import tilefold as fold
from tilefold.xarray._apply import counterpart
from tilefold.xarray._labels import Dims, aligned, axes_of, coords_without, dims_of, for_each, is_real, token_of


def of_pairs(name: str, source: Any, other: Any, dim: Dims, weights: Any, **options: Any) -> Any:
    """`name` is "cov" or "corr"."""
    if not isinstance(other, xr.DataArray | xr.Dataset):
        raise TypeError(f"{name}: the other operand is a {type(other).__name__}; expected a DataArray or a Dataset")
    source, other = xr.align(source, other, join="inner", copy=False)
    reduced = dims_of(name, dim, dict.fromkeys((*source.dims, *other.dims)))
    theirs, ours = getattr(xr, name), fold.nancovariance if name == "cov" else fold.nancorrelation

    def on_array(array: Any) -> Any:
        partner = counterpart(name, other, array)
        if weights is not None or not (is_real(array) and is_real(partner)):
            return theirs(array, partner, dim, weights=weights, **options)
        dims, data, coords = aligned(name, [array, partner])
        like = theirs(token_of(array), token_of(partner))
        values = ours(*data, axes_of(reduced, dims), **options).astype(like.dtype)
        kept = [each for each in dims if each not in reduced]
        result = xr.DataArray(values, coords_without(coords.to_dataset(), reduced), kept, attrs=like.attrs)
        result.name = like.name
        return result

    if isinstance(source, xr.Dataset):
        source = source.drop_vars(
            [key for key, array in source.items() if not is_real(array) and set(reduced) & {*array.dims}]
        )
    return for_each(source, reduced, on_array, keep_attrs=None)
