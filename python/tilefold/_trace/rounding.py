"""`numpy.round` on traced arrays. It keeps the digits of 64-bit integers, and does not overflow on the way."""

import math
import operator
from typing import Any

import numpy as np

from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import astype, where
from tilefold._trace.traced import as_traced, static

TABLE = FunctionTable()
# No float64 has a digit this far from the point, on either side.
_MAX_DECIMALS = 400


@TABLE.implements(np.round, np.around, methods="round")
def _round(a: Any, decimals: Any = 0) -> Any:
    a = as_traced(a)
    decimals = max(-_MAX_DECIMALS, min(operator.index(static(decimals)), _MAX_DECIMALS))
    is_integer = a.dtype.kind in "iu"
    if is_integer and decimals >= 0:
        return np.copy(a)
    if decimals == 0:
        return np.rint(a)
    if is_integer and a.dtype.itemsize == 8:
        return _to_multiple(a, 10**-decimals)
    # float64 holds narrower integers exactly. Halves are computed in float32.
    wide = astype(a, np.float64 if a.dtype.kind in "biu" or a.dtype == np.float64 else np.float32)
    rounded = _after_the_point(wide, decimals) if decimals > 0 else _before_the_point(wide, -decimals)
    return rounded if a.dtype == bool else astype(rounded, a.dtype)


def _after_the_point(x: Any, places: int) -> Any:
    limits = np.finfo(x.dtype)
    largest_power = math.floor(math.log10(limits.max))
    if places > -math.log10(limits.smallest_subnormal) + 1:
        return x
    # The digits of subnormal numbers need a scale that the dtype cannot hold, so it is applied in two steps.
    scale, rest = 10.0 ** min(places, largest_power), 10.0 ** max(places - largest_power, 0)
    scaled = x * scale if rest == 1 else x * scale * rest
    rounded = np.rint(scaled) / scale if rest == 1 else np.rint(scaled) / rest / scale
    # An element stays as it is if it is a whole number, or if the places reach beyond its last digit. For the usual
    # few places only the first is tested, so that fractions get the same bits as from NumPy.
    whole = 2.0**limits.nmant
    return where(abs(scaled) < whole * (scale if scale < whole else 2), rounded, x)


def _before_the_point(x: Any, places: int) -> Any:
    limits = np.finfo(x.dtype)
    if places > math.log10(limits.max):
        return where(np.isinf(x), x, x * 0)
    scaled = x / 10.0**places
    return where(abs(scaled) < 2.0 ** (limits.nmant + 1), np.rint(scaled) * 10.0**places, x)


def _to_multiple(x: Any, step: int) -> Any:
    """For 64-bit integers. Ties go to the even multiple. One that the dtype cannot hold saturates, as in a cast."""
    limits = np.iinfo(x.dtype)
    if step >= 2 * limits.max:
        return np.zeros_like(x)
    size = astype(abs(x), np.uint64)
    below = size // step
    count = below + (size - below * step + (below & 1) > step // 2)
    fits, nearest = count <= limits.max // step, astype(count * step, x.dtype)
    if limits.min == 0:
        return where(fits, nearest, limits.max)
    return where(x < 0, where(fits, -nearest, limits.min), where(fits, nearest, limits.max))
