"""`Operation`, the part of a public function that runs while tracing, and the helpers that operations share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilefold._arrays import conversion, delegation, libraries
from tilefold._arrays.libraries import LAST_AXIS
from tilefold._core import Tensor
from tilefold._trace import recorder
from tilefold._trace.function_table import FunctionTable, stored_in
from tilefold._trace.numpy_functions import astype
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import unmasked
from tilefold._trace.traced import (
    Traced,
    as_traced,
    exported,
    lift,
    static,
    wrap,
)

TABLE = FunctionTable()


class Operation(NamedTuple):
    """A function of positional arguments, in the form that both a `TraceCache` and an enclosing trace can call."""

    name: str
    trace: Callable[..., Any]
    # Normalises the arguments, for example by making an array of a list.
    convert: Callable[..., tuple[Any, ...]] | None = None
    # Raises if pandas arguments have different indexes.
    check: Callable[[str, Any, list[Any]], None] | None = libraries.check_aligned

    def prepared(self, arguments: tuple[Any, ...], indexes: list[Any]) -> tuple[Any, ...]:
        """Checks and converts the arguments. `indexes` has the distinct pandas indexes of the call so far."""
        arguments = libraries.with_plain_axis(self.name, arguments)
        if self.check:
            self.check(self.name, arguments, indexes)
        return self.convert(*arguments) if self.convert else arguments

    def inline(self, arguments: tuple[Any, ...], out: Any = None) -> Any:
        """Adds the operation to the trace that this thread is recording."""
        arguments = self.prepared(arguments, recorder.current().indexes)
        arguments = tuple(as_traced(value) if conversion.is_array(value) else value for value in arguments)
        result = self.trace(*arguments)
        if out is None:
            return exported(result, arguments)
        for target, value in zip(out, result, strict=True) if isinstance(out, tuple | list) else [(out, result)]:
            stored_in(target, value)
        return out


def as_data(value: Any) -> Any:
    """Converts a list or a tuple to an array. Otherwise a tuple would be read as several arguments."""
    value = delegation.stacked(value)
    return conversion.as_numpy(value, "a sequence") if isinstance(value, list | tuple) else value


def as_mask(value: Any, label: str) -> Any:
    return value if value is None or isinstance(value, Traced) else conversion.import_mask(value, label)


class StatePacker:
    """Converts the states of a user's `combine`, all tuples or all single values, to and from lists of tensors."""

    def __init__(self, example: Any, complaint: str) -> None:
        self._is_tuple = isinstance(example, tuple)
        self._complaint = complaint

    def listed(self, state: Any) -> list[Tensor]:
        if isinstance(state, tuple) != self._is_tuple:
            raise TypeError(self._complaint)
        return [lift(part) for part in (state if self._is_tuple else (state,))]

    def packed(self, tensors: list[Tensor]) -> Any:
        return tuple(map(wrap, tensors)) if self._is_tuple else wrap(tensors[0])

    def on_lists(self, combine: Callable[[Any, Any], Any]) -> Callable[[list[Tensor], list[Tensor]], list[Tensor]]:
        return lambda a, b: self.listed(combine(self.packed(a), self.packed(b)))


def _softmax(name: str) -> Operation:
    def trace(x: Any, axis: Any, where: Any) -> Traced:
        data, kept = unmasked(x, where)
        return wrap(getattr(data, name)(static(axis), kept))

    def convert(x: Any, axis: Any, where: Any) -> tuple[Any, ...]:
        return as_data(x), conversion.as_axes(axis), as_mask(where, f"{name}: where")

    return Operation(name, trace, convert)


SOFTMAX = _softmax("softmax")
LOG_SOFTMAX = _softmax("log_softmax")


def _softmax_method(
    operation: Operation, x: Any, axis: Any = LAST_AXIS, *, where: Any = None, out: Any = None, dim: Any = None
) -> Any:
    return operation.inline((x, axis if dim is None else dim, where), out)


TABLE.methods.update({each.name: functools.partial(_softmax_method, each) for each in (SOFTMAX, LOG_SOFTMAX)})


def _trace_arange(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    if stop is None:
        start, stop = 0, start
    is_plain = type(start) is int and type(step) is int and (start, step) == (0, 1)
    start, stop, step = map(as_traced, (start, stop, step))
    if not all(bound.tensor.is_known for bound in (start, stop, step)):
        refuse("a range whose bounds are arrays, or depend on the elements of one,")
    if step == 0:
        raise ValueError("arange: step is 0")
    is_whole = all(bound.dtype.kind in "iu" for bound in (start, stop, step))
    start, stop, step = (astype(bound, np.int64 if is_whole else np.float64) for bound in (start, stop, step))
    length = -((start - stop) // step) if is_whole else astype(np.ceil((stop - start) / step), np.int64)
    values = wrap(length.tensor.arange())
    if not (is_plain and is_whole):
        values = start + values * step
    return values if dtype is None else astype(values, dtype)


ARANGE = Operation("arange", _trace_arange)
