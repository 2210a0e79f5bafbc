"""`rolling` and `expanding`."""

from typing import Any

import numpy as np
import pandas as pd

import tilefold as fold
from tilefold._functions.spans import Span, moved
from tilefold.pandas import _timed
from tilefold.pandas._blocks import Block
from tilefold.pandas._reductions import INTERPOLATIONS, LEAST_COUNT
from tilefold.pandas._window_base import Kernel, Options, WindowMethods, observed, present, statistic


@fold.fuse
def _of_spans(name: str, arrays: tuple[Any, ...], span: Span, least: int, step: int | None, options: Options) -> Any:
    """`arrays` has the data and the nulls of one block, or of two."""
    x, *others = (observed(*arrays[place : place + 2]) for place in range(0, len(arrays), 2))

    def moving(function: Any, *operands: Any, least: int = least, **given: Any) -> Any:
        return moved(function, operands, 1, span, max(least, 1), **given)

    if name == "count" or (name == "sum" and least == 0):
        terms = present(*arrays) if name == "count" else np.where(np.isnan(x), 0.0, x)
        result = moving(fold.move_sum, terms, gap=np.nan if least else 0.0)
    elif name in LEAST_COUNT:
        function = fold.move_skew if name == "skew" else fold.move_kurtosis
        result = moving(function, x, least=max(least, LEAST_COUNT[name]), bias=False)
    elif name == "rank":
        counts = moving(fold.move_count, x)
        from_middle = np.round(moving(fold.move_rank, x) * (counts - 1)) / 2
        result = (counts + 1) / 2 + (from_middle if options.get("ascending", True) else -from_middle)
        result = result / counts if options.get("pct") else result
    else:
        result = moving(getattr(fold, f"move_{name}"), x, *others, **options)
    return result[:, ::step]


@fold.fuse
def _of_prefixes(name: str, data: Any, nulls: Any, least: int, ddof: int) -> Any:
    """Running sums and extremes are quicker than windows as long as the column."""
    if name == "count":
        return np.where(fold.arange(data.shape[1]) + 1 >= least, fold.cumsum(present(data, nulls), 1), np.nan)
    x = observed(data, nulls)
    counts = fold.cumsum(present(x, None), 1)
    if name in ("var", "std"):
        variance = fold.move_exp_var(x, alpha=0.0, axis=1, bias=True) * counts / (counts - ddof)
        result, least = np.sqrt(variance) if name == "std" else variance, max(least, ddof + 1)
    elif name == "mean":
        result = fold.move_exp_mean(x, alpha=0.0, axis=1)
    else:
        result = getattr(fold, f"nancum{name}")(x, 1)
    return np.where(counts >= least, result, np.nan)


def _span_kernel(name: str, options: Options, span: Span, least: int, step: int | None) -> Kernel | None:
    if name in ("var", "std", "cov"):
        options = {"ddof": 1} | options
    elif name == "corr":
        options = {}
    elif name == "quantile":
        options = {"q": options["q"], "method": options.get("interpolation", "linear")}
        if options["method"] not in INTERPOLATIONS or np.ndim(options["q"]) > 0:
            return None
    # A rank is that of the window's last element.
    if (
        span.length < 1
        or step == 0
        or (name == "rank" and (span.ahead or options.get("method", "average") != "average"))
    ):
        return None

    def kernel(*blocks: Block) -> Any:
        arrays = tuple(array for block in blocks for array in (block.data, block.nulls))
        return _of_spans(name, arrays, span, least, step, options)

    return kernel


class _Statistics(WindowMethods):
    sum = statistic("sum")
    mean = statistic("mean")
    median = statistic("median")
    quantile = statistic("quantile")
    min = statistic("min")
    max = statistic("max")
    var = statistic("var")
    std = statistic("std")
    skew = statistic("skew")
    kurt = statistic("kurt")
    count = statistic("count")
    rank = statistic("rank")
    cov = statistic("cov")
    corr = statistic("corr")


class Rolling(_Statistics, pd.api.typing.Rolling):  # type: ignore[misc]
    @classmethod
    def like(cls, theirs: Any) -> "Rolling":
        ours = cls.__new__(cls)
        ours.__dict__ = dict(vars(theirs))
        return ours

    @property
    def _may_align(self) -> bool:
        return self._win_freq_i8 is None

    def _kernel_for(self, name: str, options: Options) -> Kernel | None:
        if self._win_freq_i8 is not None:
            return self._timed_kernel(name, options)
        if not pd.api.types.is_integer(self.window):
            return None
        span = Span.of(int(self.window), bool(self.center))
        span = Span(span.back + (self.closed in ("left", "both")), span.ahead - (self.closed in ("left", "neither")))
        least = int(self.window if self.min_periods is None else self.min_periods)
        return _span_kernel(name, options, span, least, self.step) if self.window > 0 else None

    def _timed_kernel(self, name: str, options: Options) -> Kernel | None:
        times, duration = self._index_array, self._win_freq_i8
        if duration < 1 or duration != int(duration):
            return None
        if (span := _timed.span_if_regular(times, int(duration), bool(self.center), self.closed)) is not None:
            return _span_kernel(name, options, span, int(self.min_periods), None)
        if name not in _timed.STATISTICS:
            return None
        bounds = self._get_window_indexer().get_window_bounds(len(times), None, self.center, self.closed)
        windows = _timed.Windows.of(times, int(duration), *bounds)
        return lambda block: _timed.of_windows(name, block, windows, int(self.min_periods), options.get("ddof", 1))


class Expanding(_Statistics, pd.api.typing.Expanding):  # type: ignore[misc]
    def _kernel_for(self, name: str, options: Options) -> Kernel | None:
        least = int(self.min_periods or 0)
        if name in ("sum", "mean", "min", "max", "var", "std", "count"):
            return lambda block: _of_prefixes(name, block.data, block.nulls, least, options.get("ddof", 1))
        return _span_kernel(name, options, Span(np.iinfo(np.int64).max // 2, 0), least, None)
