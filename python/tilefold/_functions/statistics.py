"""Order statistics and higher moments along axes, and sorting."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._arrays import conversion, libraries
from tilefold._arrays.libraries import LAST_AXIS
from tilefold._functions.arguments import as_integer, as_masked, converted_parameters, published
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder
from tilefold._trace.operations import Operation, as_data, as_mask
from tilefold._trace.ordering import sorted_along, summary
from tilefold._trace.traced import as_traced, wrap

_AXES = """

`axis` is an int, a tuple, or None for all axes. Only elements where `where` is true count, and masked ones do not.
"""


def _traces(name: str, statistic: str) -> TraceCache:
    def check(name: str, given: Any, indexes: list[Any]) -> None:
        if given[1] is None:
            libraries.check_no_table(name, given[0])
        libraries.check_aligned(name, given, indexes)

    def convert(x: Any, axis: Any, keepdims: Any, where: Any, *parameters: Any) -> tuple[Any, ...]:
        place = conversion.as_axes(axis), keepdims, as_mask(where, f"{name}: where")
        return as_data(x), *place, *converted_parameters(*parameters)

    prefix = "nan" if name.startswith("nan") else ""
    return TraceCache(Operation(name, functools.partial(summary, prefix + statistic), convert, check))


def along_axes(name: str, statistic: str, text: str) -> Callable[..., Any]:
    """Makes the public function of this name, whose docstring starts with `text`."""
    run = _traces(name, statistic).run

    def median(x: Any, axis: Any = None, *, keepdims: bool = False, where: Any = None, out: Any = None) -> Any:
        return run((x, axis, keepdims, where), out)

    def quantile(
        x: Any,
        q: Any,
        axis: Any = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
        where: Any = None,
        out: Any = None,
    ) -> Any:
        return run((x, axis, keepdims, where, None, q, method), out)

    def skew(
        x: Any, axis: Any = None, *, bias: bool = True, keepdims: bool = False, where: Any = None, out: Any = None
    ) -> Any:
        return run((x, axis, keepdims, where, None, None, "linear", None, bias), out)

    def kurtosis(
        x: Any,
        axis: Any = None,
        *,
        fisher: bool = True,
        bias: bool = True,
        keepdims: bool = False,
        where: Any = None,
        out: Any = None,
    ) -> Any:
        return run((x, axis, keepdims, where, None, None, "linear", None, bias, fisher), out)

    def cov(
        x: Any, y: Any, axis: Any = None, *, ddof: Any = 1, keepdims: bool = False, where: Any = None, out: Any = None
    ) -> Any:
        return run((x, axis, keepdims, where, y, None, "linear", ddof), out)

    def corr(x: Any, y: Any, axis: Any = None, *, keepdims: bool = False, where: Any = None, out: Any = None) -> Any:
        return run((x, axis, keepdims, where, y), out)

    forms: dict[str, Callable[..., Any]] = {
        "median": median,
        "quantile": quantile,
        "percentile": quantile,
        "skew": skew,
        "kurtosis": kurtosis,
        "cov": cov,
        "corr": corr,
    }
    return published(forms[statistic], name, text + " NaN is skipped." * name.startswith("nan") + _AXES)


def _trace_values(x: Any, axis: Any, descending: Any, k: Any, gives_mask: bool) -> Any:
    """Masked integers come last, under a separate mask or as NaN."""
    x = as_traced(x)
    values, positions = sorted_along(x, axis, descending, k)
    if x.skipped is None or values.dtype.kind not in "biu":
        return values, positions
    order: Any = positions
    is_gap = np.take_along_axis(np.broadcast_to(wrap(x.skipped), x.shape), order, axis)
    return (values, positions, is_gap) if gives_mask else (np.where(is_gap, np.nan, values), positions)


def _trace_sort(x: Any, axis: Any, descending: Any, gives_mask: bool) -> Any:
    values, _, *mask = _trace_values(x, axis, descending, None, gives_mask)
    return (values, *mask) if mask else values


def _sorting(name: str, trace: Callable[..., Any]) -> TraceCache:
    return TraceCache(Operation(name, trace, lambda x, *options: (as_data(x), *options)))


_sort = _sorting("sort", _trace_sort)
_argsort = _sorting("argsort", lambda *arguments: sorted_along(*arguments)[1])
_top_k = _sorting("top_k", _trace_values)


def _may_give_mask(out: Any) -> bool:
    return out is None and recorder.active.recording is None


def sort(x: Any, axis: Any = LAST_AXIS, *, descending: bool = False, out: Any = None) -> Any:
    """A stable sort along `axis`, or of all elements for None. NaN is the largest, and masked elements come last."""
    result = _sort.run((x, axis, descending, _may_give_mask(out)), out)
    return as_masked(*result) if out is None and isinstance(result, tuple) else result


def argsort(x: Any, axis: Any = LAST_AXIS, *, descending: bool = False, out: Any = None) -> Any:
    """The int64 positions of the elements that `sort` gives. Equal elements keep their order."""
    return _argsort.run((x, axis, descending), out)


def top_k(x: Any, k: Any, axis: Any = LAST_AXIS, *, largest: bool = True, out: Any = None) -> Any:
    """The `k` best values along `axis` and their positions, best first and the first of equals first.

    NaN is the largest value, and masked elements come last.
    """
    result = _top_k.run(
        (x, axis, largest, k if type(k) is int else as_integer("top_k: k", k), _may_give_mask(out)), out
    )
    return (as_masked(result[0], result[2]), result[1]) if len(result) > 2 else result
