"""Moving windows along a named dimension."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

import tilefold as fold
from tilefold.xarray._labels import data_of, for_each, labelled


@dataclass(frozen=True, repr=False, eq=False)
class Rolling:
    """NaN is skipped. A window with fewer than `min_periods` other elements, by default all, gives NaN."""

    source: Any
    dim: Hashable
    window: int
    min_periods: int | None
    center: bool

    def sum(self, *, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_sum, keep_attrs)

    def mean(self, *, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_mean, keep_attrs)

    def min(self, *, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_min, keep_attrs)

    def max(self, *, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_max, keep_attrs)

    def count(self, *, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_count, keep_attrs)

    def var(self, *, ddof: float = 0, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_var, keep_attrs, ddof=ddof)

    def std(self, *, ddof: float = 0, keep_attrs: bool | None = None) -> Any:
        return self._run(fold.move_std, keep_attrs, ddof=ddof)

    def _run(self, function: Callable[..., Any], keep_attrs: bool | None, **options: Any) -> Any:
        def on_array(array: Any) -> Any:
            data, axis = data_of("rolling", array), array.get_axis_num(self.dim)
            return labelled(self._moved(function, data, axis, options), array.dims, array.coords, array, keep_attrs)

        return for_each(self.source, (self.dim,), on_array, keep_attrs=keep_attrs, drops=False)

    def _moved(self, function: Callable[..., Any], data: Any, axis: int, options: dict[str, Any]) -> Any:
        """xarray also takes a window, or a `min_periods`, that is longer than the axis; Tilefold's functions do not."""
        length, window = data.shape[axis], self.window
        needed = window if self.min_periods is None else self.min_periods
        are_counts = all(isinstance(count, Integral) and count > 0 for count in (window, needed))
        if not are_counts or needed <= window <= length:
            return function(data, window, self.min_periods, axis, center=self.center, **options)

        is_never_met = needed > min(window, length)
        # A longer window than this would hold no more elements at any position.
        window = min(window, max(2 * length - 1 if self.center else length, 1))
        if window > length:
            shape = (*data.shape[:axis], window - length, *data.shape[axis + 1 :])
            gap = np.full(shape, np.nan, np.float64 if data.dtype.kind in "biu" else data.dtype)
            data = np.concatenate([data, gap], axis)
        result = function(data, window, min(needed, window), axis, center=self.center, **options)
        result = result[(*[slice(None)] * axis, slice(length))]
        return np.full_like(result, np.nan) if is_never_met else result
