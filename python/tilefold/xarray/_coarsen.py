"""Reductions of blocks. xarray cuts the blocks and coarsens the coordinates."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from tilefold.xarray import _statistics
from tilefold.xarray._labels import Forwarding, data_of, is_real


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: "Coarsen", keep_attrs: bool | None = None, **options: Any) -> Any:
        if options.keys() - _statistics.OPTIONS[name]:
            return getattr(self._theirs, name)(keep_attrs, **options)

        def of_blocks(data: Any, axis: tuple[int, ...], **_: Any) -> Any:
            blocks = xr.DataArray(data)
            if is_real(blocks):
                return _statistics.reduced(name, data_of(name, blocks), axis, **options)
            return getattr(blocks, name)([blocks.dims[each] for each in axis], **options).data

        # xarray passes its options on to the coordinates' function, and a mean takes no other.
        shared = {key: value for key, value in options.items() if key == "skipna"}
        return self._theirs.reduce(of_blocks, keep_attrs, **shared)

    method.__name__, method.__doc__ = name, f"As xarray's `{name}`."
    return method


class Coarsen(Forwarding):
    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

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
