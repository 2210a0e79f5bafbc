"""NumPy's histograms, implemented for tracers."""

from typing import Any

import numpy as np

from tilefold._core import Arrays, Bins
from tilefold._trace.building import as_array
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import Traced, lift, lift_host_scalar, lift_optional, static, wrap

TABLE = FunctionTable()
implements = TABLE.implements


def as_vector(values: Any) -> Any:
    """A short tuple of numbers arrives as a tracer for each."""
    is_traced = isinstance(values, tuple | list) and any(isinstance(x, Traced) for x in values)
    return np.stack([as_array(x) for x in values]) if is_traced else as_array(values)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or np.ndim(value) > 0


def _bins(bins: Any, span: Any) -> Bins:
    if isinstance(bins, str):
        refuse(f"choosing bins by the rule {bins!r}", "pass numpy.histogram_bin_edges(...)")
    if _is_sequence(bins):
        return Bins(lift(0), None, as_vector(bins).tensor)
    low, high = (None, None) if span is None else span
    return Bins(lift_host_scalar(bins, "a number of bins"), None if span is None else (lift(low), lift(high)), None)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    counts, edges = Arrays.histogram(as_array(a).tensor, _bins(bins, range), lift_optional(weights), bool(density))
    return wrap(counts), wrap(edges[0])


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_pair = _is_sequence(bins) and (len(bins) if isinstance(bins, tuple | list) else static(bins.shape[0])) == 2
    if is_pair and isinstance(bins, Traced) and bins.ndim == 1:
        refuse("numbers of bins that are in an array", "pass a tuple")
    pairs = zip(bins if is_pair else (bins, bins), (None, None) if range is None else range, strict=True)
    coordinates = [as_array(x).tensor, as_array(y).tensor]
    counts, edges = Arrays.histogramdd(
        coordinates, [_bins(*pair) for pair in pairs], lift_optional(weights), bool(density)
    )
    return wrap(counts), *map(wrap, edges)


def bincount_of_length(x: Any, weights: Any, length: Any) -> Any:
    """The length of `numpy.bincount`'s result depends on the data, so the caller has found it."""
    if not any(isinstance(value, Traced) for value in (x, weights)):
        return np.bincount(x, weights, length)
    if np.ndim(x) != 1:
        raise ValueError(f"bincount: x has {np.ndim(x)} dimensions; expected 1")
    return wrap(Arrays.bincount(lift(x), static(length), lift_optional(weights)))
