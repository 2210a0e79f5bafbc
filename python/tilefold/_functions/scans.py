"""Running results along an axis: the named scans, a linear recurrence, and a user's own."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilefold._arrays import conversion, dataframes
from tilefold._arrays.libraries import LAST_AXIS
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._core import GpuArray, Spec
from tilefold._functions.arguments import published
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace.operations import Operation, as_data
from tilefold._trace.scans import CUMULATIVE, SCAN, check_standard_arguments
from tilefold._trace.traced import lift, lift_optional, static, wrap

_OPTIONS = """

Without `axis` the array is flattened. `exclusive` leaves each element out of its own result, and `where` leaves out
those at which it is false. `reset` starts a new segment at each element where it is true. `initial` is the last result
of an earlier piece. `out` may be `x` itself.
"""


def _cumulative(name: str, summary: str) -> Callable[..., Any]:
    traces = TraceCache(CUMULATIVE[name])

    def function(
        x: Any,
        axis: Any = None,
        *,
        dtype: Any = None,
        reverse: bool = False,
        exclusive: bool = False,
        where: Any = None,
        reset: Any = None,
        initial: Any = None,
        out: Any = None,
        dim: Any = None,
    ) -> Any:
        return traces.run(
            (x, axis if dim is None else dim, dtype, where, reset, initial, reverse, exclusive, False), out
        )

    return published(function, name, summary + _OPTIONS)


def _extreme(name: str, summary: str) -> Callable[..., Any]:
    traces = TraceCache(CUMULATIVE[name])

    def function(
        x: Any,
        axis: Any = None,
        *,
        dtype: Any = None,
        reverse: bool = False,
        exclusive: bool = False,
        where: Any = None,
        reset: Any = None,
        initial: Any = None,
        return_indices: bool = False,
        out: Any = None,
        dim: Any = None,
    ) -> Any:
        axis = axis if dim is None else dim
        return traces.run((x, axis, dtype, where, reset, initial, reverse, exclusive, return_indices), out)

    summary += " `return_indices` also gives the index at which each result first occurred, or -1 if it never did."
    return published(function, name, summary + _OPTIONS)


cumsum = _cumulative("cumsum", "Running sums, whose error does not grow with the length.")
cumprod = _cumulative("cumprod", "Running products, as a loop in float64 would give them.")
nancumsum = _cumulative("nancumsum", "Running sums that skip NaN.")
nancumprod = _cumulative("nancumprod", "Running products that skip NaN.")
logcumsumexp = _cumulative("logcumsumexp", "`log(cumsum(exp(x)))`, without overflow.")
nancummax = _cumulative("nancummax", "The largest so far, skipping NaN.")
nancummin = _cumulative("nancummin", "The smallest so far, skipping NaN.")
cummax = _extreme("cummax", "The largest so far.")
cummin = _extreme("cummin", "The smallest so far.")


_fill = TraceCache(Operation("fill", np.full_like))


def _part(array: Any, axis: int, first: int, count: int) -> Any:
    if isinstance(array, GpuArray):
        return array.sliced(axis, first, count)
    return array[(*(slice(None),) * axis, slice(first, first + count))]


@hidden_from_dynamo
def _standard(function: Callable[..., Any], name: str, x: Any, axis: Any, include_initial: bool, **options: Any) -> Any:
    x = as_data(x)
    check_standard_arguments(name, x, axis, include_initial)
    if not include_initial:
        return function(x, axis, **options)
    if conversion.is_lazy(x):
        scanned = function(x, axis, **options)
        along = normalize_axis_index(axis or 0, scanned.ndim)
        start = np.full((*scanned.shape[:along], 1, *scanned.shape[along + 1 :]), function is cumprod, scanned.dtype)
        return sys.modules["dask.array"].concatenate([start, scanned], along)

    out, given = options.pop("out"), conversion.import_array(x, f"{name}: x")
    data = given.data if given.skipped is None else np.ma.array(given.data, mask=given.skipped)
    extents = data.shape or (1,)
    along = normalize_axis_index(0 if axis is None else axis, len(extents), name)
    shape = (*extents[:along], extents[along] + 1, *extents[along + 1 :])
    if out is None:
        dtype = function(np.empty(0, data.dtype), **options).dtype
        result = (
            data.library.allocate(data, Spec(shape, dtype)) if isinstance(data, GpuArray) else np.empty(shape, dtype)
        )
    elif (result := conversion.import_output(out, f"{name}: out")).shape != shape:
        raise ValueError(f"{name}: out has shape {result.shape}; expected {shape}")
    # A column is passed as it is, so that its library's nulls are still skipped.
    function(
        x if dataframes.kind_of(x) else data,
        along if data.ndim > 0 else None,
        out=_part(result, along, 1, extents[along]),
        **options,
    )
    if isinstance(first := _part(result, along, 0, 1), GpuArray):
        _fill.run((first, function is cumprod), first)
    else:
        first[...] = function is cumprod
    conversion.note_written(out)
    return out if out is not None else given.export(result) if given.export else result


def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False, out: Any = None
) -> Any:
    """`cumsum` as the array API standard has it. `include_initial` puts a 0 in front."""
    return _standard(cumsum, "cumulative_sum", x, axis, include_initial, dtype=dtype, out=out)


def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False, out: Any = None
) -> Any:
    """`cumprod` as the array API standard has it. `include_initial` puts a 1 in front."""
    return _standard(cumprod, "cumulative_prod", x, axis, include_initial, dtype=dtype, out=out)


def _trace_recurrence(a: Any, b: Any, axis: Any, initial: Any, reverse: Any) -> Any:
    return wrap(lift(a).linear_recurrence(lift(b), static(axis), lift_optional(initial), bool(reverse)))


_recurrence = TraceCache(
    Operation(
        "linear_recurrence",
        _trace_recurrence,
        lambda a, b, axis, initial, reverse: (
            as_data(a),
            as_data(b),
            conversion.as_axes(axis),
            as_data(initial),
            reverse,
        ),
    )
)


def linear_recurrence(
    a: Any,
    b: Any,
    axis: Any = LAST_AXIS,
    *,
    initial: Any = None,
    reverse: bool = False,
    out: Any = None,
    dim: Any = None,
) -> Any:
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis`, from `initial` or 0. `a` and `b` broadcast."""
    axis = axis if dim is None else dim
    return _recurrence.run((a, b, axis, initial, reverse), out)


@hidden_from_dynamo
def scan(
    combine: Callable[[Any, Any], Any],
    x: Any,
    axis: Any = LAST_AXIS,
    *,
    reverse: bool = False,
    out: Any = None,
    dim: Any = None,
) -> Any:
    """Scans `x` with an associative function of two states, written in element-wise NumPy. It need not commute.

    Its first argument is the state that the scan came to first. `x` may be a tuple, for a state of several values.
    """
    if not callable(combine):
        raise TypeError(f"scan: combine is {combine!r}; expected a function")
    axis = axis if dim is None else dim
    x = tuple(map(as_data, x)) if isinstance(x, tuple) else as_data(x)
    # Traced at every call, as in `reduce`.
    return TraceCache(SCAN).run((x, combine, conversion.as_axes(axis), reverse), out)
