"""xarray's reductions, on arrays and the numbers of their axes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import tilefold as fold
from tilefold.xarray._labels import with_nan

# The options that each takes here. A call with any other is left to xarray.
OPTIONS: Mapping[str, set[str]] = {
    "sum": {"skipna", "min_count", "dtype"},
    "prod": {"skipna", "min_count", "dtype"},
    "mean": {"skipna", "dtype"},
    "var": {"skipna", "ddof", "dtype"},
    "std": {"skipna", "ddof", "dtype"},
    "median": {"skipna"},
    "min": {"skipna"},
    "max": {"skipna"},
    "count": set(),
    "any": set(),
    "all": set(),
}


def skips(skipna: bool | None) -> bool:
    """As in xarray, NaN is skipped unless `skipna` is false."""
    return skipna is None or bool(skipna)


def function_for(name: str, skipna: bool | None) -> Any:
    return getattr(fold, f"nan{name}" if skips(skipna) else name)


@fold.fuse
def _count(x: Any, axis: Any) -> Any:
    return fold.count_nonzero(~np.isnan(x), axis)


def reduced(name: str, x: Any, axis: tuple[int, ...], skipna: bool | None = None, **options: Any) -> Any:
    if name == "count":
        return _count(with_nan(x), axis)
    if name in ("any", "all"):
        return getattr(fold, name)(x, axis)
    # xarray skips nothing in integers unless asked, and applies `min_count` only when it skips.
    has_nulls = isinstance(x, np.ma.MaskedArray)
    is_skipping = has_nulls or x.dtype.kind not in "biu" if skipna is None else bool(skipna)
    kept = {key: value for key, value in options.items() if is_skipping or key != "min_count"}
    if x.dtype.kind in "biu" and kept.get("min_count") is not None:
        count = x.count() if has_nulls else math.prod(x.shape[each] for each in axis)
        if count < kept["min_count"]:
            x, kept["dtype"] = with_nan(x), np.float64  # For the NaN.
    return function_for(name, is_skipping)(x, axis=axis, **kept)


@fold.fuse
def _summary(x: Any, axis: Any, skipna: bool | None, ddof: float) -> dict[str, Any]:
    results = {name: function_for(name, skipna)(x, axis) for name in ("min", "max", "mean")}
    return {"count": _count(x, axis)} | results | {"std": function_for("std", skipna)(x, axis, ddof=ddof)}


def summarised(x: Any, axis: tuple[int, ...], skipna: bool | None, ddof: float) -> dict[str, Any]:
    results: dict[str, Any] = _summary(with_nan(x), axis, skipna, ddof)
    if isinstance(x, np.ma.MaskedArray):
        results |= {"min": fold.min(x, axis), "max": fold.max(x, axis)}
    return results


@fold.fuse
def position_if_any(name: str, x: Any, axis: int) -> tuple[Any, Any]:
    """The `argmin` or `argmax` of the elements that are not NaN, and whether there is one."""
    is_gap = np.isnan(x)
    if x.dtype.kind not in "biu":
        x = np.where(is_gap, np.inf if name == "argmin" else -np.inf, x)
    return getattr(np, name)(x, axis), ~np.all(is_gap, axis)
