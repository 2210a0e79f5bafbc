"""Exponential windows along a named dimension."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

import tilefold as fold
from tilefold.xarray._apply import counterpart
from tilefold.xarray._labels import aligned, for_each, labelled, one_dim


def _alpha_of(kind: str, window: float) -> float:
    if kind == "span" and window >= 1:
        return 2 / (window + 1)
    if kind == "com" and window >= 0:
        return 1 / (window + 1)
    if kind == "halflife" and window > 0:
        return -math.expm1(-math.log(2) / window)
    if kind == "alpha" and 0 < window <= 1:
        return window
    raise ValueError(
        f"rolling_exp: {kind} is {window}; expected a span of 1 or more, a com of 0 or more, a positive halflife, "
        "or an alpha above 0 and up to 1"
    )


class RollingExp:
    def __init__(self, source: Any, windows: Mapping[Hashable, float], kind: str, min_weight: float) -> None:
        self._source = source
        self._dim = one_dim("rolling_exp", windows, source.dims)
        self._options = {"alpha": float(_alpha_of(kind, windows[self._dim])), "min_weight": min_weight or None}

    def sum(self, keep_attrs: bool | None = None) -> Any:
        return self._run("sum", keep_attrs)

    def mean(self, keep_attrs: bool | None = None) -> Any:
        return self._run("mean", keep_attrs)

    def var(self) -> Any:
        return self._run("var", True)

    def std(self) -> Any:
        return self._run("std", True)

    def cov(self, other: Any) -> Any:
        return self._run("cov", True, other)

    def corr(self, other: Any) -> Any:
        return self._run("corr", True, other)

    def _run(self, name: str, keep_attrs: bool | None, *others: Any) -> Any:
        if not all(isinstance(other, xr.DataArray | xr.Dataset) for other in others):
            raise TypeError(f"rolling_exp: the other operand of {name} must be a DataArray or a Dataset")

        def on_array(array: Any) -> Any:
            arrays = [array, *(counterpart("rolling_exp", other, array) for other in others)]
            dims, data, coords = aligned("rolling_exp", arrays, join="exact")
            result = getattr(fold, f"move_exp_{name}")(*data, axis=dims.index(self._dim), **self._options)
            return labelled(result, dims, coords, array, keep_attrs)

        result = for_each(self._source, (self._dim,), on_array, keep_attrs=keep_attrs, drops=False)
        return result.transpose(*self._source.dims, ...)
