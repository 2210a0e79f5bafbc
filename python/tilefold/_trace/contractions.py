"""NumPy's sums of products and its covariances, implemented for tracers."""

from typing import Any, cast

import numpy as np

from tilefold._core import Arrays
from tilefold._trace.building import as_array, concatenate
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import astype, copy
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import lift, lift_optional, static, wrap

TABLE = FunctionTable()
implements = TABLE.implements


def _path(subscripts: str, operands: list[Any]) -> list[Any]:
    """The cheapest order of the products. It depends on the shapes, so each new shape is traced again."""
    if len(operands) < 3:
        return []
    outlines = [np.broadcast_to(0.0, static(x.shape)) for x in operands]
    return np.einsum_path(subscripts, *outlines, optimize="optimal" if len(operands) < 6 else "greedy")[0][1:]


def _sums_nothing(subscripts: str) -> bool:
    given, arrow, wanted = subscripts.partition("->")
    letters = [letter for letter in given if letter.isalpha()]
    return set(letters) <= set(wanted) if arrow else len(set(letters)) == len(letters)


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    if not isinstance(subscripts, str):
        refuse("numpy.einsum with lists for subscripts")
    arrays = list(map(as_array, operands))
    if dtype is not None:
        if not all(np.can_cast(x.dtype, dtype) for x in arrays):
            refuse(f"numpy.einsum of these operands in {np.dtype(dtype)}")
        arrays = [x if x.dtype == dtype else astype(x, dtype) for x in arrays]
    result = Arrays.einsum(subscripts, [x.tensor for x in arrays], _path(subscripts, arrays))
    return arrays[0].viewed(result) if len(arrays) == 1 and _sums_nothing(subscripts) else wrap(result)


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    axes = static(axes)
    pair = axes if isinstance(axes, tuple) else (range(-axes, 0), range(axes))
    if len(pair) != 2:
        raise ValueError(f"tensordot: axes is {axes}; expected a number or a pair")
    first, second = ([side] if isinstance(side, int) else list(side) for side in pair)
    return wrap(Arrays.tensordot(as_array(a).tensor, as_array(b).tensor, first, second))


@implements(np.dot, methods="dot")
def _dot(a: Any, b: Any) -> Any:
    if 0 in (np.ndim(a), np.ndim(b)):
        return np.multiply(copy(a), copy(b))
    return _tensordot(a, b, (-1, -2)) if np.ndim(a) > 1 and np.ndim(b) > 2 else as_array(a) @ b


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return as_array(a).ravel() @ as_array(b).ravel()


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return wrap(Arrays.inner(as_array(a).tensor, as_array(b).tensor))


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    return wrap(Arrays.kron(as_array(a).tensor, as_array(b).tensor))


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    axisa, axisb, axisc = static((axisa, axisb, axisc) if axis is None else (axis,) * 3)
    a, b = np.moveaxis(cast(Any, as_array(a)), axisa, -1), np.moveaxis(cast(Any, as_array(b)), axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        refuse("numpy.cross of vectors that do not have three elements")
    return np.moveaxis(cast(Any, wrap(Arrays.cross(a.tensor, b.tensor))), -1, axisc)


def _variables(m: Any, y: Any, rowvar: Any, dtype: Any) -> Any:
    """One matrix, with a variable in each row."""
    given = [as_array(x) for x in (m, y) if x is not None]
    if any(x.ndim not in (1, 2) for x in given) or np.dtype(dtype).kind != "f":
        refuse("a covariance of anything but vectors and matrices of reals")
    rows = [x[None] if x.ndim == 1 else x if rowvar or (x is not given[0] and x.shape[0] == 1) else x.T for x in given]
    if rows[0].shape[0] == 0:
        refuse("a covariance of no variables")
    return concatenate([astype(x, dtype or np.float64) for x in rows]).tensor


def _table(tensor: Any) -> Any:
    table = wrap(tensor)
    return wrap(table[0, 0].tensor) if table.shape[0] == 1 else table


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof % 1 != 0:
        raise ValueError("cov: ddof must be an integer")
    freedom = lift(int(not bias) if ddof is None else ddof)
    weights = lift_optional(fweights), lift_optional(aweights)
    return _table(Arrays.cov(_variables(m, y, rowvar, dtype), freedom, *weights))


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    return _table(Arrays.corrcoef(_variables(x, y, rowvar, dtype)))
