"""The methods that pandas and Polars share with NumPy's arrays, and give another meaning."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._arrays.libraries import Origin
from tilefold._trace.numpy_api import NUMPY
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import reduction
from tilefold._trace.scans import cumulative
from tilefold._trace.traced import Traced, as_traced, static, wrap

_PANDAS_KEYWORDS = {"axis", "skipna", "ddof", "min_count"}
_PANDAS_AXES = {"index": 0, "rows": 0, "columns": 1}
_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "argmin", "argmax")
_SCANS = ("cumsum", "cumprod", "cummin", "cummax")
# Given a pandas object, NumPy's function of such a name calls its method.
DELEGATED = (*_REDUCTIONS, "cumsum", "cumprod")


def method_for(name: str, origin: Origin, keywords: dict[str, Any]) -> Callable[..., Any] | None:
    """Finds pandas' or Polars' version of a method, or None if NumPy's applies.

    The version takes a tracer without an origin.
    """
    if origin.library == "pandas" and keywords.keys() <= _PANDAS_KEYWORDS:
        if name in _REDUCTIONS and not (origin.is_table and name.startswith("arg")):
            return functools.partial(_pandas_reduction, name, origin)
        if name in _SCANS:
            return functools.partial(_pandas_scan, name, origin)
    is_polars_name = name in _REDUCTIONS and not name.startswith("arg")
    if origin.library == "polars" and is_polars_name and keywords.keys() <= {"ddof"}:
        return functools.partial(_polars_reduction, name, origin)
    return None


def _pandas_axis(axis: Any) -> Any:
    axis = static(axis)
    return _PANDAS_AXES.get(axis, axis)


def _numbers(x: Traced, skipna: bool) -> Any:
    """The `where` mask that implements `skipna`.

    Nulls are always skipped, so `skipna=False` is refused if there are any.
    """
    if x.skipped is not None and not skipna:
        refuse("skipna=False on a column with nulls", "pass .to_numpy(float, na_value=numpy.nan) of it")
    return ~np.isnan(wrap(x.data_tensor)) if skipna and x.dtype.kind not in "biu" else None


def _pandas_reduction(
    name: str, origin: Origin, x: Traced, axis: Any = 0, *, skipna: Any = True, **options: Any
) -> Any:
    axis, kept = _pandas_axis(axis), _numbers(x, bool(skipna))
    if name in ("var", "std"):
        options.setdefault("ddof", 1)
    if name in ("any", "all"):
        options["where"] = kept
    elif kept is not None or "min_count" in options:
        name = f"nan{name}"
    result = reduction(name, {"x": x, "axis": axis} | options)
    if origin.is_table and result.ndim == 1:
        return result.with_origin(Origin("pandas", (origin.labels[0 if axis in (1, -1) else 1],)))
    return result


def _pandas_scan(name: str, origin: Origin, x: Traced, axis: Any = 0, skipna: Any = True) -> Any:
    """As in pandas, a skipped element is missing in the result too."""
    kept = _numbers(x, bool(skipna))
    result = cumulative(name, x, _pandas_axis(axis) or 0, where=kept)
    if kept is not None:
        result = np.where(kept, result, np.nan)
    return Traced(result.tensor, skipped=x.skipped).with_origin(origin)


def pandas_bounds(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Converts the arguments of pandas' `clip` to NumPy's.

    NaN means no bound, and two numbers may come in either order.
    """
    names = ("lower", "upper")
    if len(args) > len(names) or not keywords.keys() <= set(names[len(args) :]):
        return args, keywords
    lower, upper = map((dict(zip(names, args, strict=False)) | keywords).get, names)
    if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
        lower, upper = upper, lower
    return (_without_nan(lower, -math.inf), _without_nan(upper, math.inf)), {}


def _without_nan(bound: Any, infinity: float) -> Any:
    if isinstance(bound, float):
        return bound if bound == bound else None
    if bound is None or as_traced(bound).dtype.kind != "f":
        return bound
    return np.where(np.isnan(bound := as_traced(bound).with_origin(None)), infinity, bound)


def _polars_reduction(name: str, origin: Origin, x: Traced, *args: Any, **options: Any) -> Any:
    is_spread = name in ("var", "std")
    if args and not is_spread:
        return NUMPY.methods[name](x, *args, **options)
    if origin.is_table:
        refuse(f"{name} of a Polars table without `axis`", "pass axis=0 for each column, or axis=None for all elements")
    if is_spread:
        return reduction(name, {"x": x, "ddof": args[0] if args else 1} | options)
    # Polars counts NaN as a number, except in these two.
    return reduction(f"nan{name}" if name in ("min", "max") else name, {"x": x} | options)
