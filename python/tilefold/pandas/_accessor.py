"""The accessor itself."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd

from tilefold.pandas import _reductions
from tilefold.pandas._blocks import is_ours
from tilefold.pandas._decay import ExponentialMovingWindow
from tilefold.pandas._groups import as_ours
from tilefold.pandas._windows import Expanding, Rolling

_AXES = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}


def _method(name: str, compute: Callable[[Any, int, bool, dict[str, Any]], Any], option_names: frozenset[str]) -> Any:
    """Takes the arguments as pandas' method does. That one runs if `compute` has no rule for the call."""

    def method(self: "Accessor", *args: Any, **kwargs: Any) -> Any:
        table = self._table
        theirs = getattr(table, name)
        options = inspect.signature(theirs).bind(*args, **kwargs).arguments
        axis, skipna = _AXES.get(options.pop("axis", 0)), options.pop("skipna", True)
        if options.pop("numeric_only", False) and table.ndim == 2:
            table = table._get_numeric_data()
        is_plain = isinstance(skipna, bool) and options.keys() <= option_names and is_ours(table)
        if axis is None or axis >= table.ndim or not is_plain:
            return theirs(*args, **kwargs)
        result = compute(table, axis, skipna, options)
        return theirs(*args, **kwargs) if result is NotImplemented else result

    method.__name__, method.__doc__ = name, f"As pandas' `{name}`."
    return method


def _reduction(name: str) -> Any:
    def compute(table: Any, axis: int, skipna: bool, options: dict[str, Any]) -> Any:
        result = _reductions.reduced(table, name, axis, skipna, options)
        return result.__finalize__(table) if table.ndim == 2 and result is not NotImplemented else result

    return _method(name, compute, _reductions.OPTIONS[name])


def _cumulative(name: str) -> Any:
    return _method(name, lambda table, axis, skipna, _: _reductions.accumulated(table, name, axis, skipna), frozenset())


class Accessor:
    """Each method takes the arguments of its namesake in pandas, and gives its results. Any other is pandas' own."""

    def __init__(self, table: pd.Series | pd.DataFrame) -> None:
        self._table = table

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._table, name)

    def __getitem__(self, key: Any) -> Any:
        """Selects as pandas does. What is still a table keeps the accessor."""
        selected = self._table[key]
        return Accessor(selected) if isinstance(selected, pd.Series | pd.DataFrame) else selected

    def __iter__(self) -> Any:
        return iter(self._table)

    sum = _reduction("sum")
    prod = product = _reduction("prod")
    mean = _reduction("mean")
    median = _reduction("median")
    quantile = _method(
        "quantile",
        lambda table, axis, _, options: _reductions.quantiles(table, axis, **options),
        frozenset({"q", "interpolation"}),
    )
    min = _reduction("min")
    max = _reduction("max")
    var = _reduction("var")
    std = _reduction("std")
    sem = _reduction("sem")
    skew = _reduction("skew")
    kurt = kurtosis = _reduction("kurt")
    count = _reduction("count")
    cumsum = _cumulative("cumsum")
    cumprod = _cumulative("cumprod")
    cummin = _cumulative("cummin")
    cummax = _cumulative("cummax")

    def rolling(self, *args: Any, **kwargs: Any) -> Any:
        theirs = self._table.rolling(*args, **kwargs)
        return theirs if theirs.win_type else Rolling.like(theirs)

    def expanding(self, *args: Any, **kwargs: Any) -> Any:
        return Expanding(self._table, *args, **kwargs)

    def ewm(self, *args: Any, **kwargs: Any) -> Any:
        return ExponentialMovingWindow(self._table, *args, **kwargs)

    def groupby(self, *args: Any, **kwargs: Any) -> Any:
        return as_ours(self._table.groupby(*args, **kwargs))
