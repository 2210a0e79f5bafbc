"""NumPy's element-wise functions, products and views, implemented for tracers."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold._arrays import conversion
from tilefold._core import Arrays, Tensor
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import (
    Traced,
    as_traced,
    is_wide_integer,
    lift,
    lift_host_scalar,
    lift_optional,
    static,
    stored_as,
    without_wide_integers,
    wrap,
)

TABLE = FunctionTable()
implements = TABLE.implements


def strongly_typed(x: Traced) -> Traced:
    """Gives a Python number a fixed dtype, as the results of NumPy's functions have."""
    return wrap(x.tensor.astype(x.dtype)) if x.data_tensor.is_weak else x


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    a, axis = as_traced(a), static(axis)
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    weights = as_traced(weights)
    if weights.ndim != a.ndim or weights.shape != a.shape:
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        if weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"average: the weights have shape {static(weights.shape)}, unlike the axes {axes}")
        weights = _moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
    if a.dtype.kind in "biu":
        a = astype(a, np.float64)
    total = broadcast_to(astype(weights, np.result_type(a.dtype, weights.dtype)), a.shape).sum(axis, keepdims=keepdims)
    Arrays.expect(lift(total != 0), "the weights add up to 0")
    return (a * weights).sum(axis, keepdims=keepdims) / total


@implements(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any) -> Any:
    return as_traced(a) @ b


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, *, axis: Any = -1) -> Any:
    return (_moveaxis(a, axis, -1)[..., None, :] @ _moveaxis(b, axis, -1)[..., None])[..., 0, 0]


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return _ravel(a)[:, None] * _ravel(b)


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Any:
    # The two values are promoted as those of `maximum` are.
    x, y = without_wide_integers("maximum", x, y)
    return strongly_typed(wrap(lift(condition).where(lift(x), lift(y))))


@implements(np.clip, methods="clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    lower, upper = a_min if min is None else min, a_max if max is None else max
    a = as_traced(a)
    if a.dtype.kind in "iu":
        lower = None if is_wide_integer(lower) and lower < 0 else lower
        upper = None if is_wide_integer(upper) and upper > 0 else upper
    lower, upper = (without_wide_integers("maximum", a, bound)[1] for bound in (lower, upper))
    return strongly_typed(wrap(a.tensor.clip(lift_optional(lower), lift_optional(upper))))


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    return copy(wrap(Arrays.nan_to_num(lift(x), lift(nan), lift_optional(posinf), lift_optional(neginf))))


@implements(np.astype, methods="astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    converted = lift(x).astype(conversion.import_dtype(dtype))
    return x.viewed(converted) if not copy and isinstance(x, Traced) and x.dtype == converted.dtype else wrap(converted)


@implements(np.copy, methods="copy")
def copy(a: Any) -> Any:
    return strongly_typed(wrap(lift(a)))


implements(methods="conj conjugate")(lambda x: x)


@implements(np.conjugate)
def _conjugate(x: Any) -> Any:
    return astype(x, np.int8 if x.dtype == bool else x.dtype)


implements(np.real)(lambda val: val)
implements(np.imag)(lambda val: val.imag)
implements(np.angle)(lambda z, deg=False: np.degrees(np.arctan2(0, z)) if deg else np.arctan2(0, z))


def _extents(shape: Any) -> list[Tensor]:
    return [
        lift_host_scalar(extent, "an extent")
        for extent in (shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape])
    ]


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    array = as_traced(array)
    return array.viewed(array.tensor.broadcast_to(_extents(shape)), is_writable=False)


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return copy(broadcast_to(stored_as(fill_value, dtype or a.dtype), a.shape if shape is None else shape))


implements(np.zeros_like, np.empty_like)(lambda a, dtype=None, *, shape=None: _full_like(a, 0, dtype, shape=shape))
implements(np.ones_like)(lambda a, dtype=None, *, shape=None: _full_like(a, 1, dtype, shape=shape))
implements(np.ndim)(lambda a: a.ndim)
implements(np.shape)(lambda a: a.shape)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[static(axis)])


@implements(np.result_type)
def _result_type(*operands: Any) -> Any:
    def example(x: Any) -> Any:
        return x.__class__() if x.tensor.is_weak else x.dtype

    return np.result_type(*(example(x) if isinstance(x, Traced) else x for x in operands))


@implements(np.reshape, methods="reshape")
def _reshape(a: Any, *extents: Any, shape: Any = None, order: str = "C", copy: bool | None = None) -> Any:
    if order != "C":
        refuse(f"a reshape in order {order!r}")
    a = as_traced(a).copy() if copy else as_traced(a)
    return a.viewed(a.tensor.reshape(_extents(extents[0] if len(extents) == 1 else extents or shape)))


@implements(np.ravel, methods="ravel")
def _ravel(a: Any) -> Any:
    return _reshape(a, -1)


implements(methods="flatten")(lambda a: copy(_ravel(a)))


@implements(np.transpose, methods="transpose")
def _transpose(a: Any, *order: Any, axes: Any = None) -> Any:
    axes = order[0] if len(order) == 1 else order or axes
    return a.viewed(a.tensor.transpose(static(range(a.ndim)[::-1] if axes is None else axes)))


@implements(np.swapaxes, methods="swapaxes")
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    first, second = (normalize_axis_index(static(axis), a.ndim) for axis in (axis1, axis2))
    return _transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


implements(np.matrix_transpose)(lambda x: x.mT)


@implements(np.moveaxis)
def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    a = as_traced(a)
    sources, destinations = (normalize_axis_tuple(static(axes), a.ndim) for axes in (source, destination))
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return _transpose(a, order)


@implements(np.expand_dims)
def _expand_dims(a: Any, axis: Any) -> Any:
    return a.viewed(a.tensor.expand_dims(static(axis)))


implements(np.atleast_1d)(lambda a: a if a.ndim > 0 else _expand_dims(a, 0))
implements(np.atleast_2d)(lambda a: a if a.ndim > 1 else _expand_dims(a, tuple(range(2 - a.ndim))))


@implements(np.squeeze, methods="squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    return a.viewed(a.tensor.squeeze(static(axis)))


@implements(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(static(axis), m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


implements(np.flipud)(lambda m: _flip(m, 0))
implements(np.fliplr)(lambda m: _flip(m, 1))


@implements(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    axis = normalize_axis_index(static(axis), ary.ndim)
    if isinstance(indices_or_sections, int | np.integer):
        count, length = static(indices_or_sections), ary.shape[axis]
        if count < 1 or length % count != 0:
            raise ValueError(f"split: an axis of {length} elements has no {count} equal parts")
        indices_or_sections = [length // count * i for i in range(1, count)]
    bounds = [None, *indices_or_sections, None]
    return [ary[(*[slice(None)] * axis, slice(*bounds[i : i + 2]))] for i in range(len(bounds) - 1)]
