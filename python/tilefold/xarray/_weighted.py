"""Weighted reductions, which never hold the product of data and weights."""

from typing import Any

import numpy as np
import xarray as xr

import tilefold as fold
from tilefold.xarray._labels import Dims, aligned, axes_of, coords_without, dims_of, for_each, is_not_real, labelled

# Shrinks data enough that its products with the weights, and their sum, stay finite.
_SHRINK = 2.0**-64


class _Sample:
    """Traced data and weights of one working dtype. Statistics keep the reduced axes."""

    def __init__(self, x: Any, weights: Any, axis: tuple[int, ...], skipna: bool) -> None:
        self._x, self._weights, self._axis, self._skipna = x, weights, axis, skipna
        self._is_present = ~np.isnan(x)
        self._counts = self._is_present & (weights != 0)

    def total(self, values: Any) -> Any:
        kept = np.where(self._is_present, values, 0) if self._skipna else values
        return (kept * self._weights).sum(self._axis, keepdims=True)

    def weight(self) -> Any:
        weight = (self._is_present * self._weights).sum(self._axis, keepdims=True)
        return np.where(weight == 0, np.nan, weight)

    def mean(self) -> Any:
        mean = self.total(self._x) / self.weight()
        mean = np.where(np.isfinite(mean), mean, self.total(self._x * _SHRINK) / self.weight() / _SHRINK)
        lowest, highest = self._extremes()
        return np.where((lowest == highest) & ~np.isnan(mean), lowest, mean)

    def spread(self, takes_root: bool) -> Any:
        """Deviations are squared in units of the largest one, so that none overflows or vanishes."""
        (lowest, highest), mean = self._extremes(), self.mean()
        half = np.where(np.isfinite(highest - lowest), 1, 0.5).astype(mean.dtype)
        unit = np.maximum(abs(highest * half - mean * half), abs(lowest * half - mean * half))
        unit = np.where(unit == 0, 1, unit)
        deviations = np.where(self._counts, (self._x * half - mean * half) / unit, 0)
        squares = self.total(deviations * deviations) / self.weight()
        return np.sqrt(squares) * unit / half if takes_root else squares * unit * unit / (half * half)

    def _extremes(self) -> tuple[Any, Any]:
        lowest = np.where(self._counts, self._x, np.inf).min(self._axis, keepdims=True, initial=np.inf)
        return lowest, np.where(self._counts, self._x, -np.inf).max(self._axis, keepdims=True, initial=-np.inf)


@fold.fuse
def _statistic(name: str, x: Any, weights: Any, axis: tuple[int, ...], skipna: bool) -> Any:
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8 and name in ("var", "std"):
        # Counted from the smallest that has a weight, they keep the digits that tell them apart.
        largest = int(np.iinfo(x.dtype).max)
        x = (x - np.where(weights != 0, x, largest).min(axis, keepdims=True, initial=largest)).astype(np.uint64)
    if x.dtype.kind in "biu" and name != "sum":
        x = x.astype(np.float64)
    dtype = np.result_type(x.dtype, weights.dtype)
    if dtype.kind in "biu":
        dtype = np.zeros(0, dtype).sum().dtype
    # Narrower products would wrap, and a narrower sum of weights overflow.
    working = np.dtype(np.float32) if dtype.itemsize == 2 else dtype
    x = x.astype(working)
    sample = _Sample(x, weights.astype(working), axis, skipna)
    if name in ("var", "std"):
        result = sample.spread(takes_root=name == "std")
    else:
        result = sample.total(x) if name == "sum" else sample.mean() if name == "mean" else sample.weight()
    return result.squeeze(axis).astype(dtype)


class Weighted:
    """A missing element has no weight, and weights that add up to 0 give NaN."""

    def __init__(self, source: Any, weights: Any) -> None:
        if not isinstance(weights, xr.DataArray):
            raise TypeError(f"weighted: the weights are a {type(weights).__name__}; expected a DataArray")
        if weights.chunks is None and weights.isnull().any():
            raise ValueError("weighted: a weight is NaN; replace those, as with weights.fillna(0)")
        self._source = source
        self._weights = weights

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

        return for_each(self._source, reduced, on_array, keep_attrs=keep_attrs, stays=is_not_real)
