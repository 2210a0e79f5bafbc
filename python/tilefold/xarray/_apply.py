"""Runs a user's fused function on DataArrays, which are broadcast by the names of their dimensions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

import tilefold as fold
from tilefold.xarray._labels import Dims, aligned, axes_of, coords_without, dims_of, for_each, is_not_real, labelled


def apply(
    source: Any,
    function: Callable[..., Any],
    others: tuple[Any, ...],
    options: dict[str, Any],
    dim: Dims,
    keep_attrs: bool | None,
) -> Any:
    fused, name = fold.fuse(function), getattr(function, "__name__", "apply")
    # Positional operands go by their places, in which the data comes first.
    given: dict[Any, Any] = dict(enumerate((source, *others))) | options
    keys = [key for key, value in given.items() if isinstance(value, xr.DataArray | xr.Dataset)]
    chosen = dims_of(name, dim, dict.fromkeys(each for key in keys for each in given[key].dims))

    def on_array(array: Any) -> Any:
        dims, data, coords = aligned(
            name, [array, *(counterpart(name, given[key], array) for key in keys[1:])], join="exact"
        )
        sizes = dict(zip(dims, np.broadcast_shapes(*(part.shape for part in data)), strict=True))
        # A Dataset's variable may lack a chosen dimension. The function then sees one element along it.
        absent = () if dim is None else tuple(each for each in chosen if each not in dims)
        data = [part[(..., *[None] * len(absent))] for part in data]
        axes = axes_of(chosen, dims + absent)
        axis = {} if dim is None else {"axis": axes[0] if len(axes) == 1 else axes}
        operands = given | axis | dict(zip(keys, data, strict=True))
        shape = (*sizes.values(), *[1] * len(absent))
        result = _call_broadcast(fused, operands, keys, shape)
        kept = {key: size for key, size in sizes.items() if key not in chosen}

        def label(part: Any) -> Any:
            if np.shape(part) == shape:
                return labelled(part[(..., *[0] * len(absent))] if absent else part, dims, coords, array, keep_attrs)
            if np.shape(part) == tuple(kept.values()):
                return labelled(part, list(kept), coords_without(coords.to_dataset(), chosen), array, keep_attrs)
            raise ValueError(f"{name}: a result has shape {np.shape(part)}; expected that of {sizes} or {kept}")

        if isinstance(result, dict):
            return {key: label(part) for key, part in result.items()}
        if not isinstance(result, tuple | list):
            return label(result)
        if isinstance(source, xr.Dataset):
            raise TypeError(f"{name} returns a {type(result).__name__}; on a Dataset, results need a dict's names")
        return tuple(map(label, result))

    return for_each(source, chosen, on_array, keep_attrs=keep_attrs, stays=is_not_real)


def counterpart(name: str, other: Any, array: Any) -> Any:
    """Returns `other`, or if that is a Dataset, its variable with the name of `array`."""
    if isinstance(other, xr.DataArray):
        return other
    if array.name not in other:
        raise ValueError(f"{name}: a Dataset among the operands has no variable {array.name!r}")
    return other[array.name]


def _call_broadcast(fused: Any, operands: dict[Any, Any], keys: list[Any], shape: tuple[int, ...]) -> Any:
    """Calls `fused` with these operands broadcast to `shape`, so that reducing any one counts every element."""

    def call(operands: dict[Any, Any]) -> Any:
        positional = [value for key, value in operands.items() if isinstance(key, int)]
        return fused(*positional, **{key: value for key, value in operands.items() if isinstance(key, str)})

    if all(operands[key].shape == shape for key in keys):
        return call(operands)

    # Inside the trace a broadcast takes no memory, and gives Dask nothing more to send.
    def broadcast(operands: dict[Any, Any]) -> Any:
        return call(operands | {key: np.broadcast_to(operands[key], shape) for key in keys})

    broadcast.__name__ = getattr(fused, "__name__", "apply")
    return fold.fuse(broadcast)(operands)
