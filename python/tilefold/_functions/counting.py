"""Histograms, as in NumPy."""

from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import counting, recorder
from tilefold._trace.operations import Operation, as_data
from tilefold._trace.traced import Traced

_histogram = TraceCache(Operation("histogram", counting.histogram))
_histogram2d = TraceCache(Operation("histogram2d", counting.histogram2d))
_bincount = TraceCache(Operation("bincount", counting.bincount_of_length))


def _as_tuples(value: Any) -> Any:
    """A list would be read as an array."""
    if isinstance(value, np.ndarray):
        return tuple(map(_as_tuples, value))
    return tuple(map(_as_tuples, value)) if isinstance(value, tuple | list) else value


def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    """The counts of `a` in each bin, and the edges of the bins, which is a number of even ones or their edges.

    Each bin includes its left edge, and the last one also its right. NaN, and whatever lies outside, is left out.
    """
    return _histogram.run((as_data(a), as_data(bins), _as_tuples(range), density, as_data(weights)))


def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    """The float64 counts of the points in each cell, and the edges along `x` and along `y`."""
    is_pair = isinstance(bins, tuple | list) and len(bins) == 2
    bins = tuple(map(as_data, bins)) if is_pair else as_data(bins)
    return _histogram2d.run((as_data(x), as_data(y), bins, _as_tuples(range), density, as_data(weights)))


@hidden_from_dynamo
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """How often each integer from 0 occurs, or the float64 sum of its weights.

    The result's length depends on the largest of `x`, so for a Dask array that is computed at once.
    """
    if minlength < 0:
        raise ValueError(f"bincount: minlength is {minlength}; expected 0 or more")
    x = as_data(x)
    if isinstance(x, Traced):
        recorder.refuse("bincount, whose length depends on the data,", "use group_count or group_sum")
    largest: Any = _core.max(x) if 0 not in np.shape(x) else -1
    largest = largest.compute() if conversion.is_lazy(largest) else _core.settled(largest)
    if np.asarray(largest).dtype.kind not in "biu":
        raise TypeError(f"bincount: x has dtype {np.asarray(largest).dtype}; expected integers")
    return _bincount.run((x, as_data(weights), max(int(largest) + 1, minlength)))
