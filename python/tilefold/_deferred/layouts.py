"""Finds how NumPy would lay out a result. That decides whether a later `reshape` or `ravel` is a view.

NumPy's rules for indexing, joining and the like are intricate, so it is asked, with tiny arrays in the operands' order.
"""

import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._core import Callee, DeferredArray, DeferredScalar

ASKED = {
    *(operator.getitem, np.take_along_axis, np.pad, np.select, np.isclose, np.cross, np.einsum, np.diff),
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.append),
}
# `cross` needs as many.
_TINY_EXTENT = 3
_MAX_RANK = 10


def _order_of(strides: tuple[int, ...]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def _tiny(x: Any) -> Any:
    if type(x) is DeferredScalar:
        return np.zeros((), x.dtype)[()]
    if type(x) not in (DeferredArray, np.ndarray):
        return x
    strides = x.strides if type(x) is np.ndarray else x._strides
    order, shape = _order_of(strides), [min(extent, _TINY_EXTENT) for extent in x.shape]
    dense = np.zeros([shape[axis] if strides[axis] else 1 for axis in order], getattr(x, "_dtype", x.dtype))
    return np.broadcast_to(dense.transpose(np.argsort(order)), shape)


def _tiny_index(part: Any) -> Any:
    if isinstance(part, slice):
        return slice(None)
    return part if part is None or part is Ellipsis else np.zeros_like(part) if np.ndim(part) == 0 else part


def numpys_order(function: Callable[..., Any], fill: Callable[[Any], Any], rank: int) -> list[int]:
    """The result's axes from the outermost in memory to the innermost, or none if they can be left to the kernel."""
    if function not in ASKED or not 1 < rank <= _MAX_RANK:
        return []
    args, kwargs = fill(_tiny)
    if function is operator.getitem:
        args = args[0], tuple(map(_tiny_index, args[1] if type(args[1]) is tuple else (args[1],)))
    elif function is np.pad:
        args, kwargs = (args[0] if args else kwargs["array"], 1), {}
    try:
        with warnings.catch_warnings(action="ignore"):
            return _order_of(function(*args, **kwargs).strides)
    except (TypeError, ValueError, IndexError):
        return []  # A constant does not fit the tiny arrays, or an option is the array API's and not NumPy's.


def tile(callee: Callee, A: Any, reps: Any) -> Any:
    """NumPy keeps the layout if nothing is repeated."""
    counts = reps if type(reps) in (tuple, list) else [reps]
    is_copy = len(counts) <= np.ndim(A) and all(type(count) is int and count == 1 for count in counts)
    return np.copy(A) if is_copy else callee.apply((A, reps), {})
