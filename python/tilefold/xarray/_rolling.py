"""Moving windows along a named dimension."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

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

    def sum(self, *, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_sum, keep_attrs)

    def mean(self, *, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_mean, keep_attrs)

    def min(self, *, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_min, keep_attrs)

    def max(self, *, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_max, keep_attrs)

    def count(self, *, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_count, keep_attrs)

    def var(self, *, ddof: float = 0, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_var, keep_attrs, ddof=ddof)

    def std(self, *, ddof: float = 0, keep_attrs: bool = True) -> Any:
        return self._run(fold.move_std, keep_attrs, ddof=ddof)

    def _run(self, function: Callable[..., Any], keep_attrs: bool, **options: Any) -> Any:
        def on_array(array: Any) -> Any:
            data, axis = data_of("rolling", array), array.get_axis_num(self.dim)
            result = function(data, self.window, self.min_periods, axis, center=self.center, **options)
            return labelled(result, array.dims, array.coords, array, keep_attrs)

        return for_each(self.source, (self.dim,), on_array, keep_attrs=keep_attrs, drops=False)
