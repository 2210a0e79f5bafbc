"""Importing this gives xarray's DataArray and Dataset the accessor `fold`."""

import xarray as xr

from tilefold.xarray._accessor import Accessor

xr.register_dataarray_accessor("fold")(Accessor)
xr.register_dataset_accessor("fold")(Accessor)

__all__ = ["Accessor"]
