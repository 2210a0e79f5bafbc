"""Moving windows and fills. All but `move_reduce` skip NaN and masked elements."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import libraries
from tilefold._arrays.libraries import LAST_AXIS
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._functions.arguments import (
    as_integer,
    as_integer_or_none,
    as_masked,
    as_real,
    converted_parameters,
    form_for,
    published,
)
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder
from tilefold._trace.operations import Operation, StatePacker, as_data
from tilefold._trace.ordering import Parameters
from tilefold._trace.traced import Traced, as_traced, lift, lift_optional, static, wrap

_WINDOWS = """

A window ends at its result's position, or lies around it if `center`. A window with fewer than `min_count` elements
that are not NaN gives NaN; the default is the window's length. An element that has left a window cannot affect it.
"""
_DECAY = """

The elements so far count, but for NaN, with weights that shrink by `1 - alpha` at each step. An `alpha` of one
dimension lies along `axis`, and any other broadcasts. Results are NaN while the elements have less weight than
`min_weight`, out of 1. `adjust` and `bias` are as in pandas' `ewm`.
"""


def _one_axis(name: str, axis: Any) -> Any:
    """Accepts a sequence of one axis too, which is what xarray passes."""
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


def _window_traces(statistic: str) -> TraceCache:
    name = f"move_{statistic}"

    def trace(x: Any, window: Any, min_count: Any, axis: Any, center: Any, *parameters: Any) -> Traced:
        data, ddof, kept, rest = Parameters(*parameters).lifted(x)
        lengths = lift(window), lift_optional(min_count)
        return wrap(_core.moving(statistic, data, *lengths, static(axis), ddof, bool(center), kept, rest))

    def convert(x: Any, window: Any, min_count: Any, axis: Any, center: Any, *parameters: Any) -> tuple[Any, ...]:
        lengths = as_integer(f"{name}: window", window), as_integer_or_none(f"{name}: min_count", min_count)
        return as_data(x), *lengths, _one_axis(name, axis), center, *converted_parameters(*parameters)

    return TraceCache(Operation(name, trace, convert))


def moving(statistic: str, text: str) -> Callable[..., Any]:
    """Makes the public function `move_<statistic>`, whose docstring starts with `text`."""
    run = _window_traces(statistic).run

    def plain(
        x: Any, window: Any, min_count: Any = None, axis: Any = LAST_AXIS, *, center: bool = False, out: Any = None
    ) -> Any:
        return run((x, window, min_count, axis, center), out)

    def with_ddof(
        x: Any,
        window: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        ddof: Any = 0,
        *,
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, window, min_count, axis, center, None, None, "linear", ddof), out)

    def quantile(
        x: Any,
        window: Any,
        q: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        *,
        method: str = "linear",
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, window, min_count, axis, center, None, q, method), out)

    def skew(
        x: Any,
        window: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        *,
        bias: bool = True,
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, window, min_count, axis, center, None, None, "linear", None, bias), out)

    def kurtosis(
        x: Any,
        window: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        *,
        fisher: bool = True,
        bias: bool = True,
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, window, min_count, axis, center, None, None, "linear", None, bias, fisher), out)

    def cov(
        x: Any,
        y: Any,
        window: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        ddof: Any = 1,
        *,
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, window, min_count, axis, center, y, None, "linear", ddof), out)

    def corr(
        x: Any,
        y: Any,
        window: Any,
        min_count: Any = None,
        axis: Any = LAST_AXIS,
        *,
        center: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, window, min_count, axis, center, y), out)

    function = form_for(statistic, plain, with_ddof, quantile, skew, kurtosis, cov, corr)
    return published(function, f"move_{statistic}", text + _WINDOWS)


def _trace_move_reduce(
    x: Any, combine: Callable[[Any, Any], Any], identity: Any, window: Any, axis: Any, center: Any
) -> Any:
    packer = StatePacker(x, "move_reduce: x, identity and what combine returns must all be tuples, or none of them")
    monoid = packer.on_lists(combine), packer.listed(x), packer.listed(identity)
    return packer.packed(_core.move_reduce(*monoid, lift(window), static(axis), bool(center)))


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
    place = as_integer("move_reduce: window", window), _one_axis("move_reduce", axis)
    # Traced at every call, as in `reduce`.
    return TraceCache(Operation("move_reduce", _trace_move_reduce)).run((x, combine, identity, *place, center), out)


def _decay_traces(statistic: str) -> TraceCache:
    name = f"move_exp_{statistic}"

    def trace(x: Any, alpha: Any, axis: Any, min_weight: Any, adjust: Any, y: Any = None, bias: Any = None) -> Traced:
        parameters = _core.Parameters(None if y is None else _with_gaps(y), None, "linear", True, True)
        options = static(axis), lift_optional(min_weight), bool(adjust), lift(0) if bias else None, parameters
        return wrap(_core.decaying(statistic, _with_gaps(x), lift(alpha), *options))

    def convert(x: Any, alpha: Any, axis: Any, min_weight: Any, *rest: Any) -> tuple[Any, ...]:
        return as_data(x), as_real(alpha), _one_axis(name, axis), as_real(min_weight), *map(as_data, rest)

    def check(name: str, given: Any, indexes: list[Any]) -> None:
        libraries.check_aligned(name, (given[0], *given[5:]), indexes)
        libraries.check_aligned_along(name, given[0], given[1], given[2], indexes)

    return TraceCache(Operation(name, trace, convert, check))


def decaying(statistic: str, text: str) -> Callable[..., Any]:
    """Makes the public function `move_exp_<statistic>`, whose docstring starts with `text`."""
    run = _decay_traces(statistic).run

    def plain(
        x: Any, *, alpha: Any, min_weight: Any = None, axis: Any = LAST_AXIS, adjust: bool = True, out: Any = None
    ) -> Any:
        return run((x, alpha, axis, min_weight, adjust), out)

    def spread(
        x: Any,
        *,
        alpha: Any,
        min_weight: Any = None,
        axis: Any = LAST_AXIS,
        adjust: bool = True,
        bias: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, alpha, axis, min_weight, adjust, None, bias), out)

    def cov(
        x: Any,
        y: Any,
        *,
        alpha: Any,
        min_weight: Any = None,
        axis: Any = LAST_AXIS,
        adjust: bool = True,
        bias: bool = False,
        out: Any = None,
    ) -> Any:
        return run((x, alpha, axis, min_weight, adjust, y, bias), out)

    def corr(
        x: Any,
        y: Any,
        *,
        alpha: Any,
        min_weight: Any = None,
        axis: Any = LAST_AXIS,
        adjust: bool = True,
        out: Any = None,
    ) -> Any:
        return run((x, alpha, axis, min_weight, adjust, y), out)

    return published(form_for(statistic, plain, spread, cov, corr), f"move_exp_{statistic}", text + _DECAY)


def _traced_fill(x: Any, limit: Any, axis: Any, gaps: str, *, reverse: bool) -> Any:
    """`gaps` says what an unfilled gap in integers becomes: a separate "mask", a "nan", or an "error"."""
    x = as_traced(x)
    arguments = lift_optional(limit), static(axis), reverse
    dtype = wrap(x.data_tensor).dtype
    if gaps == "nan if exact":
        gaps = "error" if dtype.itemsize == 8 else "nan"
    if x.skipped is None or dtype.kind not in "biu" or gaps == "nan":
        return wrap(_core.fill_gaps(_with_gaps(x), *arguments))
    values, is_gap = map(wrap, _core.fill_masked(x.data_tensor, x.skipped, *arguments, gaps == "error"))
    return values if gaps == "error" else (values, is_gap)


def _fill(name: str, text: str, *, reverse: bool) -> Callable[..., Any]:
    traces = TraceCache(
        Operation(
            name,
            functools.partial(_traced_fill, reverse=reverse),
            lambda x, limit, axis, gaps: (
                as_data(x),
                as_integer_or_none(f"{name}: limit", limit),
                _one_axis(name, axis),
                gaps,
            ),
        )
    )

    def function(x: Any, *, limit: Any = None, axis: Any = LAST_AXIS, out: Any = None) -> Any:
        if out is None:
            # Inside a fused function a result cannot be masked, so it uses NaN if float64 holds the integers exactly.
            gaps = "mask" if recorder.active.recording is None else "nan if exact"
        else:
            gaps = "nan" if "float" in str(getattr(out, "dtype", None)) else "error"
        result = traces.run((x, limit, axis, gaps), out)
        return as_masked(*result) if out is None and isinstance(result, tuple) else result

    return published(function, name, f"{text} At most `limit` elements of one gap are filled.")


ffill = _fill("ffill", "Replaces each NaN with the last value before it.", reverse=False)
bfill = _fill("bfill", "Replaces each NaN with the next value after it.", reverse=True)
