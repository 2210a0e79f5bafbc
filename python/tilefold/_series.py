"""Moving windows, fills and grouped reductions. All but `move_reduce` skip NaN and masked elements."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _arrays, _core, _origins, _recording, _tensors
from tilefold._fuse import Traces
from tilefold._numpy import unmasked
from tilefold._operations import StateForm, as_data
from tilefold._origins import LAST_AXIS
from tilefold._tensors import hidden_from_dynamo
from tilefold._tracing import Traced, as_traced, lift, lift_optional, static, wrap

_WINDOWS = """

A window ends at its result's position, or lies around it if `center`. One with fewer than `min_count` elements that
are not NaN gives NaN; by default all must be there. Nothing that has left a window has any effect on it.
"""
_GROUPS = """

`labels` has the extents of `axis`, which may be a tuple, and the groups take its place. A negative or missing label
belongs to no group, and `num_groups` is by default one more than the largest. NaN is skipped.
"""


def _described(function: Callable[..., Any], name: str, text: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = text
    return function


def _whole(label: str, value: Any) -> Any:
    """A NumPy integer would be taken for an array."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value) > 0:
        raise TypeError(f"{label} is {value!r}; expected an integer")
    if abs(whole := value.__index__()) >= 2**63:
        raise ValueError(f"{label} is {whole}, which overflows 64 bits")
    return whole


def _whole_or_none(label: str, value: Any) -> Any:
    return None if value is None else _whole(label, value)


def _real(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else as_data(value)


def _one_axis(name: str, axis: Any) -> Any:
    """xarray passes a tuple of one."""
    if not isinstance(axis, tuple | list | range | np.ndarray):
        return axis
    axes = np.ravel(axis).tolist() if isinstance(axis, np.ndarray) else axis
    if len(axes) != 1:
        raise ValueError(f"{name}: axis is {axis!r}; expected one axis")
    return axes[0]


def _with_gaps(x: Any) -> _core.Tensor:
    """Masked elements become NaN."""
    x = as_traced(x)
    return x.tensor if x.skipped is None else lift(np.where(wrap(x.skipped), np.nan, wrap(x.data_tensor)))


def _window_traces(summary: str) -> Traces:
    name = f"move_{summary}"

    def trace(x: Any, window: Any, min_count: Any, axis: Any, ddof: Any, center: Any) -> Traced:
        data, kept = unmasked(x, None)
        least, freedom = map(lift_optional, (min_count, ddof))
        return wrap(_core.moving(summary, data, lift(window), least, static(axis), freedom, bool(center), kept))

    def convert(x: Any, window: Any, min_count: Any, axis: Any, ddof: Any, center: Any) -> tuple[Any, ...]:
        lengths = _whole(f"{name}: window", window), _whole_or_none(f"{name}: min_count", min_count)
        return as_data(x), *lengths, _one_axis(name, axis), _real(ddof), center

    return Traces(name, trace, convert)


def _moving(summary: str, text: str) -> Callable[..., Any]:
    traces = _window_traces(summary)

    def function(
        x: Any, window: Any, min_count: Any = None, axis: Any = LAST_AXIS, *, center: bool = False, out: Any = None
    ) -> Any:
        return traces.run((x, window, min_count, axis, None, center), out)

    return _described(function, f"move_{summary}", text + _WINDOWS)


def _moving_spread(summary: str, text: str) -> Callable[..., Any]:
    traces = _window_traces(summary)

    def function(
        x: Any,
        window: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        ddof: Any = 0,
        *,
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return traces.run((x, window, min_count, axis, ddof, center), out)

    return _described(function, f"move_{summary}", text + _WINDOWS)


move_sum = _moving("sum", "The sum of each window.")
move_mean = _moving("mean", "The mean of each window.")
move_min = _moving("min", "The smallest element of each window.")
move_max = _moving("max", "The largest element of each window.")
move_count = _moving("count", "The number of elements in each window that are not NaN.")
move_var = _moving_spread("var", "The variance of each window, with `ddof` degrees of freedom fewer than elements.")
move_std = _moving_spread("std", "The square root of `move_var`.")


def _trace_move_reduce(
    x: Any, combine: Callable[[Any, Any], Any], identity: Any, window: Any, axis: Any, center: Any
) -> Any:
    form = StateForm(x, "move_reduce: x, identity and what combine returns must all be tuples, or none of them")
    monoid = form.on_lists(combine), form.listed(x), form.listed(identity)
    return form.packed(_core.move_reduce(*monoid, lift(window), static(axis), bool(center)))


@hidden_from_dynamo
def move_reduce(
    combine: Callable[[Any, Any], Any],
    x: Any,
    identity: Any,
    window: Any,
    axis: Any = LAST_AXIS,
    *,
    center: bool = False,
    out: Any = None,
) -> Any:
    """Folds each window in order with an associative function, as `reduce` does.

    It need not commute or have an inverse. A window that reaches past an end has only the elements that exist.
    """
    if not callable(combine):
        raise TypeError(f"move_reduce: combine is {combine!r}; expected a function")
    x = tuple(map(as_data, x)) if isinstance(x, tuple) else as_data(x)
    place = _whole("move_reduce: window", window), _one_axis("move_reduce", axis)
    # Traced at every call, as in `reduce`.
    return Traces("move_reduce", _trace_move_reduce).run((x, combine, identity, *place, center), out)


_decay = Traces(
    "move_exp_mean",
    lambda x, alpha, axis, least: wrap(
        _core.move_exp_mean(_with_gaps(x), lift(alpha), static(axis), lift_optional(least))
    ),
    lambda x, alpha, axis, least: (as_data(x), _real(alpha), _one_axis("move_exp_mean", axis), _real(least)),
    lambda name, given, indexes: _origins.check_aligned_along(name, given[0], given[1], given[2], indexes),
)


def move_exp_mean(x: Any, *, alpha: Any, min_weight: Any = None, axis: Any = LAST_AXIS, out: Any = None) -> Any:
    """The mean of the elements so far that are not NaN, whose weights shrink by `1 - alpha` at each step.

    An `alpha` of one dimension lies along `axis`, and any other broadcasts. Results are NaN while the elements have
    less weight than `min_weight`, out of 1.
    """
    return _decay.run((x, alpha, axis, min_weight), out)


def _traced_fill(x: Any, limit: Any, axis: Any, gaps: str, *, reverse: bool) -> Any:
    """`gaps` says how masked integers show a gap that stays: as a "mask" beside them, as "nan", or as an "error"."""
    x = as_traced(x)
    arguments = lift_optional(limit), static(axis), reverse
    dtype = wrap(x.data_tensor).dtype
    if gaps == "nan if exact":
        gaps = "error" if dtype.itemsize == 8 else "nan"
    if x.skipped is None or dtype.kind not in "biu" or gaps == "nan":
        return wrap(_core.fill_gaps(_with_gaps(x), *arguments))
    values, is_gap = map(wrap, _core.fill_masked(x.data_tensor, x.skipped, *arguments, gaps == "error"))
    return values if gaps == "error" else (values, is_gap)


def _masked(values: Any, mask: Any) -> Any:
    return (sys.modules["dask.array"].ma if _arrays.is_lazy(values) else np.ma).masked_array(values, mask)


def _fill(name: str, text: str, *, reverse: bool) -> Callable[..., Any]:
    traces = Traces(
        name,
        functools.partial(_traced_fill, reverse=reverse),
        lambda x, limit, axis, gaps: (as_data(x), _whole_or_none(f"{name}: limit", limit), _one_axis(name, axis), gaps),
    )

    def function(x: Any, *, limit: Any = None, axis: Any = LAST_AXIS, out: Any = None) -> Any:
        if out is None:
            # A fused function cannot compute with a masked result. Only narrower integers fit a float64.
            gaps = "mask" if _recording.active.recording is None else "nan if exact"
        else:
            gaps = "nan" if "float" in str(getattr(out, "dtype", None)) else "error"
        result = traces.run((x, limit, axis, gaps), out)
        return _masked(*result) if out is None and isinstance(result, tuple) else result

    return _described(function, name, f"{text} At most `limit` elements of one gap are filled.")


ffill = _fill("ffill", "Replaces each NaN with the last value before it.", reverse=False)
bfill = _fill("bfill", "Replaces each NaN with the next value after it.", reverse=True)


@hidden_from_dynamo
def _imported_labels(name: str, labels: Any) -> Any:
    """Masks the labels that are missing: None, and NaN among whole numbers, which is how pandas stores such a gap."""
    if isinstance(labels, Traced) or _arrays.is_lazy(labels) or _tensors.is_tensor(labels):
        return labels
    data, skipped, export = _arrays.import_array(labels, f"{name}: labels")
    if export is not None:
        return labels
    if data.dtype == object and (is_none := np.equal(data, np.asarray(None))).any():
        data = np.asarray(np.where(is_none, 0, data).tolist())
        skipped = is_none if skipped is None else skipped | is_none
    if data.dtype.kind == "f" and (gaps := np.isnan(data) if skipped is None else np.isnan(data) | skipped).any():
        numbers = np.where(gaps, 0, data).astype(np.float64)
        if ((numbers == np.trunc(numbers)) & (np.abs(numbers) <= 2**53)).all():
            data, skipped = numbers.astype(np.int64), gaps
    if skipped is not None and skipped.all():
        data = np.zeros(data.shape, np.int64)
    return data if skipped is None else np.ma.array(data, mask=skipped)


def _lifted_labels(labels: Any) -> _core.Tensor:
    """A masked label becomes -1."""
    labels = as_traced(labels)
    data = wrap(labels.data_tensor)
    if labels.skipped is None or data.dtype.kind not in "iu":
        return data.tensor
    # A label past int64 must stay too large, and not turn negative.
    signed = (np.minimum(data, 2**63 - 1) if data.dtype == np.uint64 else data).astype(np.int64)
    return lift(np.where(wrap(labels.skipped), -1, signed))


@hidden_from_dynamo
def _groups_in(name: str, labels: Any) -> int | None:
    """None if the labels are traced, and so not yet known. Those that the call will refuse have no groups."""
    if isinstance(labels, Traced):
        return None
    if _arrays.is_lazy(labels):
        raise TypeError(f"{name}: num_groups is needed with labels in a Dask array, since the result's shape has it")
    data, skipped, _ = _arrays.import_array(labels, f"{name}: labels")
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "iu" or data.size == 0:
        return 0
    if skipped is not None and skipped.all():
        return 0
    largest = _core.max(data) if skipped is None else _core.run("max", {"x": data}, skipped)
    return max(int(largest) + 1, 0)


def _group_runner(summary: str) -> Callable[..., Any]:
    name = f"group_{summary}"

    def trace(x: Any, labels: Any, num_groups: Any, axis: Any, ddof: Any) -> Traced:
        data, kept = unmasked(x, None)
        options = static(num_groups), static(axis), lift_optional(ddof), kept
        return wrap(_core.grouped(summary, data, _lifted_labels(labels), *options))

    def convert(x: Any, labels: Any, num_groups: Any, axis: Any, ddof: Any) -> tuple[Any, ...]:
        groups = _whole_or_none(f"{name}: num_groups", num_groups)
        return as_data(x), labels, groups, _arrays.as_axes(axis), _real(ddof)

    traces = Traces(name, trace, convert, check=None)

    def run(x: Any, labels: Any, num_groups: Any, axis: Any, ddof: Any, out: Any) -> Any:
        if type(labels) is not np.ndarray or labels.dtype.kind not in "iu":
            recording = _recording.active.recording
            _origins.check_aligned_along(name, x, labels, axis, [] if recording is None else recording.indexes)
            labels = _imported_labels(name, labels)
        return traces.run((x, labels, _groups_in(name, labels) if num_groups is None else num_groups, axis, ddof), out)

    return run


def _grouped(summary: str, text: str) -> Callable[..., Any]:
    run = _group_runner(summary)

    def function(x: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, out: Any = None) -> Any:
        return run(x, labels, num_groups, axis, None, out)

    return _described(function, f"group_{summary}", text + _GROUPS)


def _grouped_spread(summary: str, text: str) -> Callable[..., Any]:
    run = _group_runner(summary)

    def function(
        x: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, ddof: Any = 0, out: Any = None
    ) -> Any:
        return run(x, labels, num_groups, axis, ddof, out)

    return _described(function, f"group_{summary}", text + _GROUPS)


group_sum = _grouped("sum", "The sum of each group.")
group_mean = _grouped("mean", "The mean of each group, or NaN for an empty one.")
group_min = _grouped("min", "The smallest element of each group. An empty one gives NaN, or for integers an error.")
group_max = _grouped("max", "The largest element of each group. An empty one gives NaN, or for integers an error.")
group_count = _grouped("count", "The number of elements in each group.")
group_var = _grouped_spread("var", "The variance of each group, with `ddof` degrees of freedom fewer than elements.")
group_std = _grouped_spread("std", "The square root of `group_var`.")
