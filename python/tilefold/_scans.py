"""Running results along an axis: the named scans, a linear recurrence, and a user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilefold import _arrays, _numpy, _origins, _recording, _tables
from tilefold._core import GpuArray, Spec, Tensor
from tilefold._fuse import Traces
from tilefold._operations import StateForm, as_data, as_mask
from tilefold._origins import LAST_AXIS
from tilefold._tensors import hidden_from_dynamo
from tilefold._tracing import FUNCTIONS, as_traced, lift, lift_mask, lift_optional, static, wrap

_OPTIONS = """

Without `axis` the array is flattened. `exclusive` leaves each element out of its own result, and `where` leaves out
those at which it is false. `reset` starts a new segment at each element where it is true. `initial` is the last result
of an earlier piece. `out` may be `x` itself.
"""


def _cumulative_traces(name: str) -> Traces:
    def trace(x: Any, axis: Any, dtype: Any, where: Any, reset: Any, initial: Any, *flags: Any) -> Any:
        data, kept = _numpy.unmasked(x, where)
        operands = kept, lift_mask(reset), lift_optional(initial)
        results = data.cumulative(name, static(axis), _arrays.import_dtype(dtype), *operands, *map(bool, flags))
        return wrap(results[0]) if len(results) == 1 else tuple(map(wrap, results))

    def convert(x: Any, axis: Any, dtype: Any, where: Any, reset: Any, initial: Any, *flags: Any) -> tuple[Any, ...]:
        if axis is None:
            _origins.check_no_table(name, x)
        masks = as_mask(where, f"{name}: where"), as_mask(reset, f"{name}: reset")
        return as_data(x), _arrays.as_axes(axis), dtype, *masks, as_data(initial), *flags

    return Traces(name, trace, convert)


def _named(function: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary + _OPTIONS
    return function


def _cumulative(name: str, summary: str) -> Callable[..., Any]:
    traces = _cumulative_traces(name)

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

    return _named(function, name, summary)


def _extreme(name: str, summary: str) -> Callable[..., Any]:
    traces = _cumulative_traces(name)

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

    return _named(function, name, f"{summary} `return_indices` adds where each first stood, or -1 if in no element.")


cumsum = _cumulative("cumsum", "Running sums, whose error does not grow with the length.")
cumprod = _cumulative("cumprod", "Running products, as a loop in float64 would give them.")
nancumsum = _cumulative("nancumsum", "Running sums that skip NaN.")
nancumprod = _cumulative("nancumprod", "Running products that skip NaN.")
logcumsumexp = _cumulative("logcumsumexp", "`log(cumsum(exp(x)))`, without overflow.")
cummax = _extreme("cummax", "The largest so far.")
cummin = _extreme("cummin", "The smallest so far.")


_fill = Traces("fill", np.full_like)


def _part(array: Any, axis: int, first: int, count: int) -> Any:
    if isinstance(array, GpuArray):
        return array.sliced(axis, first, count)
    return array[(*(slice(None),) * axis, slice(first, first + count))]


@hidden_from_dynamo
def _standard(function: Callable[..., Any], name: str, x: Any, axis: Any, include_initial: bool, **options: Any) -> Any:
    x = as_data(x)
    if axis is None and np.ndim(x) > 1:
        raise ValueError(f"{name}: x has {np.ndim(x)} dimensions, so an axis is needed")
    if axis is not None and not hasattr(axis, "__index__"):
        raise TypeError(f"{name}: axis is {axis!r}; expected an integer")
    if not include_initial:
        return function(x, axis, **options)
    if _recording.active.recording is not None:
        _recording.refuse("include_initial", "use exclusive=True")
    if _arrays.is_lazy(x):
        scanned = function(x, axis, **options)
        along = normalize_axis_index(axis or 0, scanned.ndim)
        start = np.full((*scanned.shape[:along], 1, *scanned.shape[along + 1 :]), function is cumprod, scanned.dtype)
        return np.concatenate([start, scanned], along)

    out, given = options.pop("out"), _arrays.import_array(x, f"{name}: x")
    data = given.data if given.skipped is None else np.ma.array(given.data, mask=given.skipped)
    extents = data.shape or (1,)
    along = normalize_axis_index(0 if axis is None else axis, len(extents), name)
    shape = (*extents[:along], extents[along] + 1, *extents[along + 1 :])
    if out is None:
        dtype = function(np.empty(0, data.dtype), **options).dtype
        result = (
            data.library.allocate(data, Spec(shape, dtype)) if isinstance(data, GpuArray) else np.empty(shape, dtype)
        )
    elif (result := _arrays.import_output(out, f"{name}: out")).shape != shape:
        raise ValueError(f"{name}: out has shape {result.shape}; expected {shape}")
    # A column keeps its library's idea of a null.
    function(
        x if _tables.kind_of(x) else data,
        along if data.ndim > 0 else None,
        out=_part(result, along, 1, extents[along]),
        **options,
    )
    if isinstance(first := _part(result, along, 0, 1), GpuArray):
        _fill.run((first, function is cumprod), first)
    else:
        first[...] = function is cumprod
    _arrays.note_written(out)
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


_recurrence = Traces(
    "linear_recurrence",
    _trace_recurrence,
    lambda a, b, axis, initial, reverse: (as_data(a), as_data(b), _arrays.as_axes(axis), as_data(initial), reverse),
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


def _trace_scan(x: Any, combine: Callable[[Any, Any], Any], axis: Any, reverse: Any) -> Any:
    form = StateForm(x, "scan: x and what combine returns must both be tuples, or neither")
    return form.packed(Tensor.scan(form.on_lists(combine), form.listed(x), static(axis), bool(reverse)))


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
    return Traces("scan", _trace_scan).run((x, combine, _arrays.as_axes(axis), reverse), out)


_NAMED_UFUNCS = {"add": cumsum, "multiply": cumprod, "maximum": cummax, "minimum": cummin, "logaddexp": logcumsumexp}
_OTHER_ASSOCIATIVE_UFUNCS = ("fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor")


@_numpy.implements(np.ufunc.accumulate)
def _accumulate(name: str, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    if name in _NAMED_UFUNCS:
        return _NAMED_UFUNCS[name](array, axis, dtype=dtype)
    if name not in _OTHER_ASSOCIATIVE_UFUNCS and name not in ("logical_and", "logical_or", "logical_xor"):
        _recording.refuse(f"numpy.{name}.accumulate", "a scan needs an associative operation")
    array = as_traced(array)
    if name.startswith("logical") and dtype is not None and np.dtype(dtype) != bool:
        _recording.refuse(f"numpy.{name}.accumulate in {np.dtype(dtype)}")
    return scan(getattr(np, name), array.astype(bool if name.startswith("logical") else dtype or array.dtype), axis)


def _add_numpy_form(function: Callable[..., Any]) -> None:
    name = function.__name__

    def form(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return function(a, axis, dtype=dtype, out=out)

    form.__name__ = name
    _numpy.implements(*filter(None, [getattr(np, name, None)]), methods=name)(form)


for _function in (cumsum, cumprod, nancumsum, nancumprod, logcumsumexp, cummax, cummin):
    _add_numpy_form(_function)
for _function in (cumulative_sum, cumulative_prod):
    if hasattr(np, _function.__name__):
        FUNCTIONS[getattr(np, _function.__name__)] = _function
