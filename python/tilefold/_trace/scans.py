"""Scans of tracers, under Tilefold's signatures and under NumPy's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilefold._arrays import conversion, encoding, libraries
from tilefold._core import SCANS, Tensor
from tilefold._trace import recorder
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.operations import Operation, StatePacker, as_data, as_mask
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import unmasked
from tilefold._trace.traced import (
    as_traced,
    lift_mask,
    lift_optional,
    static,
    wrap,
)

TABLE = FunctionTable()


def _named_scan(name: str) -> Operation:
    def trace(x: Any, axis: Any, dtype: Any, where: Any, reset: Any, initial: Any, *flags: Any) -> Any:
        if encoding.is_encoded(x) and all(v is None for v in (dtype, where, reset, initial)) and not any(flags):
            return recorder.current().dispatcher.scan_encoded(name, as_traced(x), axis)
        data, kept = unmasked(x, where)
        operands = kept, lift_mask(reset), lift_optional(initial)
        results = data.cumulative(name, static(axis), conversion.import_dtype(dtype), *operands, *map(bool, flags))
        return wrap(results[0]) if len(results) == 1 else tuple(map(wrap, results))

    def convert(x: Any, axis: Any, dtype: Any, where: Any, reset: Any, initial: Any, *flags: Any) -> tuple[Any, ...]:
        if axis is None:
            libraries.check_no_table(name, x)
        masks = as_mask(where, f"{name}: where"), as_mask(reset, f"{name}: reset")
        return as_data(x), conversion.as_axes(axis), dtype, *masks, as_data(initial), *flags

    return Operation(name, trace, convert)


def _trace_scan(x: Any, combine: Callable[[Any, Any], Any], axis: Any, reverse: Any) -> Any:
    packer = StatePacker(x, "scan: x and what combine returns must both be tuples, or neither")
    return packer.packed(Tensor.scan(packer.on_lists(combine), packer.listed(x), static(axis), bool(reverse)))


CUMULATIVE = {name: _named_scan(name) for name in SCANS}
SCAN = Operation("scan", _trace_scan)


def cumulative(name: str, x: Any, axis: Any, *, dtype: Any = None, where: Any = None, out: Any = None) -> Any:
    """Records a forward, inclusive scan."""
    return CUMULATIVE[name].inline((x, axis, dtype, where, None, None, False, False, False), out)


def positions_along(x: Any, axis: int) -> Any:
    """The index of each element along `axis`, in a shape that broadcasts to `x`."""
    axis = normalize_axis_index(axis, x.ndim)
    return wrap(x.shape[axis].tensor.arange())[(..., *[None] * (x.ndim - 1 - axis))]


def last_position_so_far(x: Any, extremes: Any, axis: int) -> Any:
    """The indices of PyTorch's `cummax` and `cummin`, given their values: the last of equal elements, or of NaNs."""
    return cumulative("cummax", np.where((x == extremes) | np.isnan(x), positions_along(x, axis), 0), axis)


def check_standard_arguments(name: str, x: Any, axis: Any, include_initial: bool) -> None:
    """Checks a call of the array API standard's `cumulative_sum` or `cumulative_prod`."""
    if axis is None and (x.ndim if hasattr(x, "ndim") else np.ndim(x)) > 1:
        raise ValueError(f"{name}: x has {np.ndim(x)} dimensions, so an axis is needed")
    if axis is not None and not hasattr(axis, "__index__"):
        raise TypeError(f"{name}: axis is {axis!r}; expected an integer")
    if include_initial and recorder.active.recording is not None:
        refuse("include_initial", "use exclusive=True")


_NAMED_UFUNCS = {
    "add": "cumsum",
    "multiply": "cumprod",
    "maximum": "cummax",
    "minimum": "cummin",
    "logaddexp": "logcumsumexp",
}
_OTHER_ASSOCIATIVE_UFUNCS = ("fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor")


@TABLE.implements(np.ufunc.accumulate)
def _accumulate(name: str, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    if name in _NAMED_UFUNCS:
        return cumulative(_NAMED_UFUNCS[name], array, axis, dtype=dtype)
    if name not in _OTHER_ASSOCIATIVE_UFUNCS and name not in ("logical_and", "logical_or", "logical_xor"):
        refuse(f"numpy.{name}.accumulate", "a scan needs an associative operation")
    array = as_traced(array)
    if name.startswith("logical") and dtype is not None and np.dtype(dtype) != bool:
        refuse(f"numpy.{name}.accumulate in {np.dtype(dtype)}")
    array = array.astype(bool if name.startswith("logical") else dtype or array.dtype)
    return SCAN.inline((array, getattr(np, name), conversion.as_axes(axis), False))


def _add_numpy_scan(name: str) -> None:
    @TABLE.implements(*filter(None, [getattr(np, name, None)]), methods=name)
    def scan(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return cumulative(name, a, axis, dtype=dtype, out=out)


def _add_standard_scan(name: str, ours: str) -> None:
    @TABLE.implements(*filter(None, [getattr(np, name, None)]))
    def scan(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
        check_standard_arguments(name, x, axis, include_initial)
        return cumulative(ours, x, axis, dtype=dtype)


for _name in SCANS:
    _add_numpy_scan(_name)
_add_standard_scan("cumulative_sum", "cumsum")
_add_standard_scan("cumulative_prod", "cumprod")
