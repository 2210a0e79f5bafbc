"""Moving windows of any reach, as pandas and xarray allow them, in terms of the `move_` functions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Span(NamedTuple):
    """A window takes `back` elements before its result's position, and `ahead` after it; -1 stops short of it."""

    back: int
    ahead: int

    @staticmethod
    def of(length: int, is_centred: bool) -> "Span":
        ahead = (length - 1) // 2 if is_centred else 0
        return Span(length - 1 - ahead, ahead)

    @property
    def length(self) -> int:
        return self.back + self.ahead + 1


def moved(
    function: Callable[..., Any],
    arrays: Sequence[Any],
    axis: int,
    span: Span,
    min_count: int,
    gap: float = np.nan,
    **options: Any,
) -> Any:
    """Calls a `move_` function. The span and `min_count` may pass the axis's length. `gap` lies beyond its ends."""
    size = arrays[0].shape[axis]
    if size == 0:
        return arrays[0] * np.nan
    # A window that reached further would hold no more elements.
    span = Span(min(span.back, size - 1 - min(span.ahead, 0)), min(span.ahead, size - 1))
    counts = {"window": span.length, "min_count": min(min_count, span.length), "axis": axis}
    if span.length <= size and span in (Span.of(span.length, False), Span.of(span.length, True)):
        result = function(*arrays, **counts, center=span.ahead > 0, **options)
    else:
        result = function(*(_padded(array, axis, span.ahead, gap) for array in arrays), **counts, **options)
        first = max(span.ahead, 0)
        result = result[(*[slice(None)] * axis, slice(first, first + size))]
    return result * np.nan if min_count > span.length else result


def _padded(array: Any, axis: int, ahead: int, gap: float) -> Any:
    shape = (*array.shape[:axis], abs(ahead), *array.shape[axis + 1 :])
    padding = np.full_like(array, gap, np.float64 if array.dtype.kind in "biu" else array.dtype, shape=shape)
    return np.concatenate([array, padding] if ahead > 0 else [padding, array], axis)
