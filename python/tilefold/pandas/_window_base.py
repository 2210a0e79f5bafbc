"""What all kinds of window share.

Each is a subclass of pandas' own class, which checks the arguments, selects the columns, and builds `agg` and `sem`
from the methods that are overridden here.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tilefold.pandas._blocks import Block, is_ours, mapped
from tilefold.pandas._reductions import is_present

Options = dict[str, Any]
# Takes one block, or two for a statistic of pairs. Gives float64, with a row for each column.
Kernel = Callable[..., Any]


def observed(data: Any, nulls: Any) -> Any:
    """pandas' windows compute in float64, and skip infinities."""
    x = data.astype(np.float64)
    is_gap = np.isinf(x) if data.dtype.kind == "f" else None
    if nulls is not None:
        is_gap = nulls if is_gap is None else is_gap | nulls
    return x if is_gap is None else np.where(is_gap, np.nan, x)


def present(data: Any, nulls: Any) -> Any:
    """1 for each element that `count` counts, which infinities are, and otherwise 0."""
    return is_present(data, nulls).astype(np.float64)


def statistic(name: str) -> Callable[..., Any]:
    """A method that takes the arguments as pandas' does. That one runs if `_kernel_for` gives none."""

    def method(self: "WindowMethods", *args: Any, **kwargs: Any) -> Any:
        theirs = getattr(super(WindowMethods, self), name)
        options = dict(inspect.signature(theirs).bind(*args, **kwargs).arguments)
        numeric_only, pairing = (
            options.pop("numeric_only", False),
            {key: options.pop(key, None) for key in ("other", "pairwise")},
        )
        table = self._create_data(self._selected_obj, numeric_only)
        is_plain = self.method == "single" and not options.keys() & {"engine", "engine_kwargs"} and is_ours(table)
        kernel = self._kernel_for(name, options) if is_plain else None
        other = pairing["other"]
        if kernel is None or not (other is None or (isinstance(other, pd.Series | pd.DataFrame) and is_ours(other))):
            return theirs(*args, **kwargs)
        if name not in ("cov", "corr"):
            result = mapped(table, kernel, table.index[:: self.step])
            return result if table.ndim == 1 else self._resolve_output(result, table)
        if self.step is not None or (other is not None and not other.index.equals(table.index) and not self._may_align):
            return theirs(*args, **kwargs)
        return self._of_pairs(kernel, table, numeric_only, **pairing)

    method.__name__, method.__doc__ = name, f"As pandas' `{name}`."
    return method


class WindowMethods:
    """It comes before pandas' class among the bases, which has these attributes."""

    method: str
    step: int | None
    _selected_obj: Any
    _create_data: Callable[..., Any]
    _resolve_output: Callable[..., Any]
    _apply_pairwise: Callable[..., Any]

    def _kernel_for(self, name: str, options: Options) -> Kernel | None:
        raise NotImplementedError

    @property
    def _may_align(self) -> bool:
        """Whether the kernels also take columns of another length than the table's."""
        return True

    def _of_pairs(self, kernel: Kernel, table: Any, numeric_only: bool, other: Any, pairwise: Any) -> Any:
        def with_column(own: Any, column: Any) -> Any:
            partner = Block.of(column._values)
            return mapped(own, lambda block: kernel(block, partner), own.index)

        if not isinstance(other, pd.Series) or not other.index.equals(table.index):
            return self._apply_pairwise(self._selected_obj, other, pairwise, with_column, numeric_only)
        result = with_column(table, other)
        return result if table.ndim == 2 or table.name == other.name else result.rename(None)
