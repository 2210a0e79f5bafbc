"""`groupby`, as subclasses of pandas' own classes.

pandas factorises the keys, labels the results, and builds `agg` from the methods that are overridden here.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import tilefold as fold
from tilefold.pandas._blocks import Block, as_dtype, blocks_of, is_ours, mapped
from tilefold.pandas._reductions import INTERPOLATIONS, LEAST_COUNT, with_gaps

Options = dict[str, Any]
_KEEP_INTEGERS = ("sum", "prod", "min", "max", "first", "last")


@fold.fuse
def _of_floats(name: str, data: Any, nulls: Any, codes: Any, count: int, options: Options) -> Any:
    x = data if nulls is None and name not in LEAST_COUNT else with_gaps(data, nulls)

    def grouped(statistic: str, **given: Any) -> Any:
        return getattr(fold, f"group_{statistic}")(x, codes, num_groups=count, axis=1, **given)

    if name in ("var", "std", "sem"):
        spread = grouped("var" if name == "var" else "std", ddof=options.get("ddof", 1))
        return spread / np.sqrt(grouped("count")) if name == "sem" else spread
    if name in LEAST_COUNT:
        result = grouped("skew" if name == "skew" else "kurtosis", bias=False)
        return np.where(grouped("count") < LEAST_COUNT[name], np.nan, result)
    if name == "quantile":
        return grouped(name, q=options["q"], method=options.get("interpolation", "linear"))
    least = options.get("min_count", 0)
    return np.where(grouped("count") >= least, grouped(name), np.nan) if least > 0 else grouped(name)


@functools.cache
def _result_dtype(name: str, dtype: Any, **options: Any) -> Any:
    return getattr(pd.Series([1] * 4, dtype=dtype).groupby(np.array([1, 0, 1, 0])), name)(**options).dtype


def _of_block(name: str, block: Block, codes: Any, count: int, options: Options) -> Any:
    """Gives None if an integer's result is missing, since pandas has several rules for the dtype then."""
    dtype = _result_dtype(name, block.dtype, **{key: options[key] for key in options.keys() & {"interpolation"}})
    groups = {"labels": codes, "num_groups": count, "axis": 1}
    if name == "count":
        return as_dtype(fold.group_count(block.masked, **groups), dtype)
    if block.is_float or name not in _KEEP_INTEGERS:
        result = _of_floats(name, block.data, block.nulls, codes, count, options)
        return as_dtype(np.moveaxis(result, 0, -1).reshape(len(block.data), -1) if result.ndim == 3 else result, dtype)
    least = max(options.get("min_count", 0), name not in ("sum", "prod"))
    if least > 0 and (fold.group_count(block.masked, **groups) < least).any():
        return None
    return as_dtype(getattr(fold, f"group_{name}")(block.masked, **groups), dtype)


def _has_rule(name: str, table: Any, options: Options) -> bool:
    if not is_ours(table) or options.keys() - {"ddof", "min_count", "q", "interpolation"}:
        return False
    if name != "quantile":
        return True
    is_float = all(block.is_float for block, _ in blocks_of(table))
    return is_float and options.get("interpolation", "linear") in INTERPOLATIONS


def _aggregation(name: str) -> Callable[..., Any]:
    def method(self: "_GroupMethods", *args: Any, **kwargs: Any) -> Any:
        theirs = getattr(super(_GroupMethods, self), name)
        given = inspect.signature(theirs).bind(*args, **kwargs).arguments
        options = {key: value for key, value in given.items() if value is not None}
        if options.get("skipna") is True:
            del options["skipna"]
        table = self._obj_with_exclusions
        if options.pop("numeric_only", False) and table.ndim == 2:
            table = table._get_numeric_data()
        if name == "quantile":
            options["q"] = np.asarray(options.get("q", 0.5), np.float64)
        result = self._aggregated(name, table, options) if _has_rule(name, table, options) else None
        return theirs(*args, **kwargs) if result is None else result

    method.__name__, method.__doc__ = name, f"As pandas' `{name}`."
    return method


@fold.fuse
def _spread(values: Any, codes: Any, has_gaps: bool) -> Any:
    return np.where(codes >= 0, values[:, codes], np.nan) if has_gaps else values[:, codes]


class _GroupMethods:
    """It comes before pandas' class among the bases, which has these attributes."""

    obj: Any
    _grouper: Any
    _obj_with_exclusions: Any
    _wrap_aggregated_output: Callable[..., Any]

    sum = _aggregation("sum")
    prod = _aggregation("prod")
    mean = _aggregation("mean")
    median = _aggregation("median")
    quantile = _aggregation("quantile")
    min = _aggregation("min")
    max = _aggregation("max")
    var = _aggregation("var")
    std = _aggregation("std")
    sem = _aggregation("sem")
    skew = _aggregation("skew")
    kurt = _aggregation("kurt")
    count = _aggregation("count")
    first = _aggregation("first")
    last = _aggregation("last")

    def _aggregated(self, name: str, table: Any, options: Options) -> Any:
        codes, count = self._grouper.ids, self._grouper.ngroups
        if count == 0:
            return None
        results = [_of_block(name, block, codes, count, options) for block, _ in blocks_of(table)]
        if any(each is None for each in results):
            return None
        levels = options["q"] if np.ndim(options.get("q", 0)) > 0 else None
        by_block = iter(results)
        result = mapped(table, lambda _: next(by_block), pd.RangeIndex(results[0].shape[-1]))
        return self._wrap_aggregated_output(result, levels).__finalize__(self.obj, method="groupby")

    def _wrap_transform_fast_result(self, result: Any) -> Any:
        """pandas calls this to give each row the result of its group."""
        grouper = self._grouper
        is_plain = is_ours(result) and result.index.equals(grouper.result_index) and result.ndim == self.obj.ndim
        if not is_plain or not all(block.dtype == np.float64 for block, _ in blocks_of(result)):
            return super()._wrap_transform_fast_result(result)  # type: ignore[misc]
        codes, has_gaps = grouper.ids, bool(grouper.has_dropped_na)
        spread = mapped(result, lambda block: _spread(block.data, codes, has_gaps), self.obj.index)
        return spread.rename(self._obj_with_exclusions.name) if spread.ndim == 1 else spread.__finalize__(result)

    def _gotitem(self, *args: Any, **kwargs: Any) -> Any:
        """pandas calls this to select columns."""
        return as_ours(super()._gotitem(*args, **kwargs))  # type: ignore[misc]


class SeriesGroupBy(_GroupMethods, pd.api.typing.SeriesGroupBy):  # type: ignore[misc]
    pass


class DataFrameGroupBy(_GroupMethods, pd.api.typing.DataFrameGroupBy):  # type: ignore[misc]
    pass


def as_ours(theirs: Any) -> Any:
    theirs.__class__ = SeriesGroupBy if isinstance(theirs, pd.api.typing.SeriesGroupBy) else DataFrameGroupBy
    return theirs
