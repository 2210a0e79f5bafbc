"""Weighted reductions, which never hold the product of data and weights."""

from typing import Any

import xarray as xr

from tilefold._functions.composites import weighted_statistic
from tilefold._functions.trace_cache import traced_once
from tilefold.xarray._labels import (
    XARRAY_VERSION,
    Dims,
    Forwarding,
    aligned,
    axes_of,
    coords_without,
    dims_of,
    for_each,
    is_not_real,
    labelled,
)

_statistic = traced_once(weighted_statistic)


class Weighted(Forwarding):
    """A missing element has no weight, and weights that add up to 0 give NaN."""

    def __init__(self, source: Any, weights: Any) -> None:
        if not isinstance(weights, xr.DataArray):
            raise TypeError(f"weighted: the weights are a {type(weights).__name__}; expected a DataArray")
        if weights.chunks is None and weights.isnull().any():
            raise ValueError("weighted: a weight is NaN; replace those, as with weights.fillna(0)")
        self._source = source
        self._weights = weights

    @property
    def _theirs(self) -> Any:
        return self._source.weighted(self._weights)

    def sum(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run("sum", dim, skipna, keep_attrs)

    def sum_of_weights(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        return self._run("sum_of_weights", dim, True, keep_attrs)

    def mean(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run("mean", dim, skipna, keep_attrs)

    def var(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run("var", dim, skipna, keep_attrs)

    def std(self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._run("std", dim, skipna, keep_attrs)

    def _run(self, name: str, dim: Dims, skipna: bool | None, keep_attrs: bool | None) -> Any:
        reduced = dims_of("weighted", dim, dict.fromkeys((*self._source.dims, *self._weights.dims)))

        def on_array(array: Any) -> Any:
            dims, data, coords = aligned("weighted", [array, self._weights])
            result = _statistic(name, *data, axes_of(reduced, dims), skipna is None or bool(skipna))
            kept = [each for each in dims if each not in reduced]
            return labelled(result, kept, coords_without(coords.to_dataset(), reduced), array, keep_attrs)

        # All variables must lose the same labels.
        source, _ = xr.align(self._source, self._weights, join=xr.get_options()["arithmetic_join"], copy=False)
        is_recent = XARRAY_VERSION >= (2026, 12)
        if is_recent and isinstance(source, xr.Dataset) and name != "sum_of_weights":
            source = source.drop_vars([key for key, x in source.items() if x.dtype.kind not in "biufcm"])
        result = for_each(source, reduced, on_array, keep_attrs=keep_attrs, stays=is_not_real)
        return result.drop_attrs() if is_recent and keep_attrs is False else result
