"""Grouped reductions. They skip NaN and masked elements."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, libraries, pytorch
from tilefold._arrays.libraries import LAST_AXIS
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._core import DeferredArray
from tilefold._functions.arguments import as_integer_or_none, converted_parameters, form_for, published
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder
from tilefold._trace.operations import Operation, as_data
from tilefold._trace.ordering import Parameters
from tilefold._trace.reductions import unmasked
from tilefold._trace.traced import Traced, as_traced, lift, static, wrap

_GROUPS = """

`labels` has the extents of `axis`, which may be a tuple, and the groups take its place. A negative or missing label
belongs to no group, and `num_groups` is by default one more than the largest. NaN is skipped.
"""


@hidden_from_dynamo
def _imported_labels(name: str, labels: Any) -> Any:
    """Masks the labels that are missing: None, and NaN among whole numbers, which is how pandas stores such a gap."""
    is_symbolic = type(labels) is DeferredArray or isinstance(labels, Traced)
    if is_symbolic or conversion.is_lazy(labels) or pytorch.is_tensor(labels):
        return labels
    data, skipped, export = conversion.import_array(labels, f"{name}: labels")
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


def _has_values(labels: Any) -> bool:
    return labels._library is None or labels._library.has_values


class _LabelCheck(threading.local):
    """Finds a deferred call whose labels are out of range, so that its error can be raised at its own line.

    The kernel checks them again, so an answer that has gone stale can only delay an error.
    """

    _last: tuple[Callable[[], Any], int] | None = None

    def fails(self, name: str, labels: Any, num_groups: Any) -> bool:
        if _core.is_in_observed_call() or isinstance(labels, Traced) or not hasattr(labels, "shape"):
            return False
        # Statistics of one grouping share their pass over the data, and so they share this one.
        if self._last is None or self._last[0]() is not labels:
            self._last = (weakref.ref(labels), _groups_in(name, labels) or 0)
        return bool(self._last[1] > num_groups)


_LABEL_CHECK = _LabelCheck()


@hidden_from_dynamo
def _groups_in(name: str, labels: Any) -> int | None:
    """The default `num_groups`, or None if the labels have no values.

    Invalid labels give 0, and the call itself then refuses them.
    """
    if type(labels) is DeferredArray and _has_values(labels):
        is_valid = labels._dtype.kind in "iu" and labels.size > 0
        return max(int(_core.settled(_core.max(labels))) + 1, 0) if is_valid else 0
    if type(labels) is DeferredArray or isinstance(labels, Traced):
        return None
    if conversion.is_lazy(labels):
        raise TypeError(f"{name}: num_groups is needed with labels in a Dask array, since the result's shape has it")
    data, skipped, _ = conversion.import_array(labels, f"{name}: labels")
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "iu" or data.size == 0:
        return 0
    if skipped is not None and skipped.all():
        return 0
    largest = _core.max(data) if skipped is None else _core.run("max", {"x": data}, skipped)
    return max(int(largest) + 1, 0)


def _prepared_labels(name: str, x: Any, labels: Any, axis: Any) -> Any:
    if type(labels) is np.ndarray and labels.dtype.kind in "iu":
        return labels
    recording = recorder.active.recording
    libraries.check_aligned_along(name, x, labels, axis, [] if recording is None else recording.indexes)
    return _imported_labels(name, labels)


def _group_runner(statistic: str) -> Callable[..., Any]:
    name = f"group_{statistic}"

    def trace(x: Any, labels: Any, num_groups: Any, axis: Any, *parameters: Any) -> Traced:
        data, ddof, kept, rest = Parameters(*parameters).lifted(x)
        groups = _lifted_labels(labels), static(num_groups), static(axis)
        return wrap(_core.grouped(statistic, data, *groups, ddof, kept, rest))

    def convert(x: Any, labels: Any, num_groups: Any, axis: Any, *parameters: Any) -> tuple[Any, ...]:
        groups = as_integer_or_none(f"{name}: num_groups", num_groups)
        return as_data(x), labels, groups, conversion.as_axes(axis), *converted_parameters(*parameters)

    def check(name: str, given: Any, indexes: list[Any]) -> None:
        if given[4:] and given[4] is not None:
            libraries.check_aligned(name, (given[0], given[4]), indexes)

    traces = TraceCache(Operation(name, trace, convert, check))

    def run(x: Any, labels: Any, num_groups: Any, axis: Any, out: Any, *parameters: Any) -> Any:
        labels = _prepared_labels(name, x, labels, axis)
        groups = _groups_in(name, labels) if num_groups is None else num_groups
        result = traces.run((x, labels, groups, axis, *parameters), out)
        if type(result) is DeferredArray and num_groups is not None and _LABEL_CHECK.fails(name, labels, num_groups):
            _core.settled(result)
        return result

    return run


def grouped(statistic: str, text: str) -> Callable[..., Any]:
    """Makes the public function `group_<statistic>`, whose docstring starts with `text`."""
    run = _group_runner(statistic)

    def plain(x: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, out: Any = None) -> Any:
        return run(x, labels, num_groups, axis, out)

    def with_ddof(
        x: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, ddof: Any = 0, out: Any = None
    ) -> Any:
        return run(x, labels, num_groups, axis, out, None, None, "linear", ddof)

    def quantile(
        x: Any,
        labels: Any,
        q: Any,
        *,
        method: str = "linear",
        num_groups: Any = None,
        axis: Any = LAST_AXIS,
        out: Any = None,
    ) -> Any:
        return run(x, labels, num_groups, axis, out, None, q, method)

    def skew(
        x: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, bias: bool = True, out: Any = None
    ) -> Any:
        return run(x, labels, num_groups, axis, out, None, None, "linear", None, bias)

    def kurtosis(
        x: Any,
        labels: Any,
        *,
        num_groups: Any = None,
        axis: Any = LAST_AXIS,
        fisher: bool = True,
        bias: bool = True,
        out: Any = None,
    ) -> Any:
        return run(x, labels, num_groups, axis, out, None, None, "linear", None, bias, fisher)

    def cov(
        x: Any, y: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, ddof: Any = 1, out: Any = None
    ) -> Any:
        return run(x, labels, num_groups, axis, out, y, None, "linear", ddof)

    def corr(x: Any, y: Any, labels: Any, *, num_groups: Any = None, axis: Any = LAST_AXIS, out: Any = None) -> Any:
        return run(x, labels, num_groups, axis, out, y)

    function = form_for(statistic, plain, with_ddof, quantile, skew, kurtosis, cov, corr)
    return published(function, f"group_{statistic}", text + _GROUPS)


def _trace_cumsum(x: Any, labels: Any, axis: Any) -> Traced:
    data, kept = unmasked(x, None)
    return wrap(_core.group_cumsum(data, _lifted_labels(labels), static(axis), kept))


_cumsum = TraceCache(Operation("group_cumsum", _trace_cumsum, lambda x, *rest: (as_data(x), *rest), check=None))


def group_cumsum(x: Any, labels: Any, *, axis: Any = LAST_AXIS, out: Any = None) -> Any:
    """The sum of each element and the earlier ones along `axis` that have its label.

    NaN, a masked element and one whose label is negative or missing add nothing, and give NaN, or 0 among integers.
    """
    return _cumsum.run((x, _prepared_labels("group_cumsum", x, labels, axis), axis), out)
