"""Order statistics, sorts and higher moments of tracers, under Tilefold's signatures and under NumPy's."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilefold import _core
from tilefold._core import Tensor
from tilefold._trace.building import as_array
from tilefold._trace.counting import as_vector
from tilefold._trace.function_table import FunctionTable, stored_in
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import unmasked
from tilefold._trace.traced import Traced, as_traced, lift, lift_optional, static, wrap

TABLE = FunctionTable()
implements = TABLE.implements


class Parameters(NamedTuple):
    """What some statistics take besides their elements. Operations pass these on as their last arguments."""

    y: Any = None
    q: Any = None
    method: Any = "linear"
    ddof: Any = None
    bias: Any = True
    fisher: Any = True

    def lifted(self, x: Any, where: Any = None) -> tuple[Tensor, Tensor | None, Tensor | None, _core.Parameters]:
        """The elements, `ddof`, the mask of the elements that count in both variables, and the rest."""
        if not isinstance(self.method, str):
            raise TypeError(f"method is {self.method!r}; expected a string")
        data, kept = unmasked(x, where)
        y, kept = (None, kept) if self.y is None else unmasked(self.y, None if kept is None else wrap(kept))
        q = as_vector(self.q) if isinstance(self.q, tuple | list) else self.q
        rest = _core.Parameters(y, lift_optional(q), self.method, bool(self.bias), bool(self.fisher))
        return data, lift_optional(self.ddof), kept, rest


def summary(name: str, x: Any, axis: Any, keepdims: Any, where: Any, *parameters: Any) -> Traced:
    """`name` is a summary of the extension's, with "nan" before it if NaN is to be skipped."""
    data, ddof, kept, rest = Parameters(*parameters).lifted(x, where)
    statistic = name.removeprefix("nan")
    return wrap(_core.summarize(statistic, data, static(axis), bool(keepdims), statistic != name, ddof, kept, rest))


def sorted_along(x: Any, axis: Any, descending: Any = False, k: Any = None) -> tuple[Traced, Traced]:
    """The values and their positions, or the first `k` of those. Masked elements come last."""
    data, kept = unmasked(x, None)
    if axis is None:
        data, kept = lift(np.ravel(wrap(data))), None if kept is None else lift(np.ravel(wrap(kept)))
    values, positions = _core.sort_along(data, lift_optional(k), static(axis or 0), bool(descending), kept)
    return wrap(values), wrap(positions)


def _plain_elements(a: Any, name: str) -> Any:
    """NumPy's functions each have their own way with a mask."""
    a = as_array(a)
    if a.skipped is not None or (a.origin is not None and a.origin.library == "pandas"):
        refuse(f"numpy.{name} of an array that is masked or pandas'")
    return a


def _add_median(name: str) -> None:
    @implements(getattr(np, name))
    def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False) -> Any:
        return stored_in(out, summary(name, _plain_elements(a, name), axis, keepdims, None))


def _add_quantile(name: str) -> None:
    @implements(getattr(np, name))
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: Any = "linear",
        keepdims: Any = False,
        *,
        weights: Any = None,
    ) -> Any:
        a = _plain_elements(a, name)
        if weights is not None or a.dtype == bool or a.size == 0:
            refuse(f"numpy.{name} of bools, of no elements, or with weights,")
        return stored_in(out, summary(name, a, axis, keepdims, None, None, q, method))


for _prefix in ("", "nan"):
    _add_median(f"{_prefix}median")
    _add_quantile(f"{_prefix}quantile")
    _add_quantile(f"{_prefix}percentile")


def _sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> tuple[Traced, Traced]:
    # NumPy checks these on an array of its own.
    np.sort(np.empty(0), kind=kind, order=order, stable=stable)
    if np.ndim(a) == 0:
        refuse("sorting an array without dimensions")
    return sorted_along(_plain_elements(a, "sort"), axis)


def _partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> tuple[Traced, Traced]:
    a = _plain_elements(a, "partition")
    if kind != "introselect" or order is not None or a.ndim == 0:
        refuse("this kind of partition")
    a, axis = (np.ravel(a), 0) if axis is None else (a, static(axis))
    ranks = [as_traced(rank) for rank in (kth if isinstance(kth, tuple | list) else [kth])]
    if not ranks or not all(rank.tensor.is_known and rank.dtype.kind in "iu" for rank in ranks):
        refuse("a partition whose `kth` is not made of Python's integers")
    # Each checks its rank. For several, a sort is a partition too.
    parts = [_core.partition_along(a.tensor, rank.tensor, axis) for rank in ranks]
    return (wrap(parts[0][0]), wrap(parts[0][1])) if len(parts) == 1 else sorted_along(a, axis)


def _add_ordering(name: str, both: Callable[..., tuple[Traced, Traced]]) -> None:
    def picking(place: int) -> Callable[..., Traced]:
        return functools.wraps(both)(lambda *args, **kwargs: both(*args, **kwargs)[place])

    implements(getattr(np, name))(picking(0))
    implements(getattr(np, f"arg{name}"), methods=f"arg{name}")(picking(1))


_add_ordering("sort", _sort)
_add_ordering("partition", _partition)
