"""NumPy's functions and array methods, on traced arrays."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold import _arrays, _core, _origins, _recording
from tilefold._core import Tensor
from tilefold._origins import TORCH
from tilefold._recording import refuse
from tilefold._tracing import (
    FUNCTIONS,
    METHODS,
    Traced,
    TracedNumber,
    as_traced,
    check_aligned,
    elementwise,
    is_wide_integer,
    lift,
    lift_known,
    lift_mask,
    lift_optional,
    of_origin,
    static,
    stored_as,
    without_wide_integers,
    wrap,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SCIPY_UFUNCS = {"erf": "erf", "expit": "sigmoid", "exp2": "exp2", "expm1": "expm1", "log1p": "log1p"}
_UFUNC_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "nanmin",
    "fmax": "nanmax",
    "logical_or": "any",
    "logical_and": "all",
    "logaddexp": "logsumexp",
}


def implements(*functions: Callable[..., Any], methods: str = "") -> Callable[[_Function], _Function]:
    """Registers a function for those of NumPy, and as methods. An argument that it lacks is refused by name."""

    def register(function: _Function) -> _Function:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            signature = inspect.signature(function)
            kwargs = {key: value for key, value in kwargs.items() if value is not np._NoValue}
            out = kwargs.pop("out", None)
            if "device" in kwargs and kwargs["device"] in (None, Traced.device):
                del kwargs["device"]
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                refuse(f"this call of {(methods.split() or [functions[0].__name__])[0]} ({error})")
            return _stored(function(*args, **kwargs), out)

        FUNCTIONS.update(dict.fromkeys(functions, checked))
        METHODS.update(dict.fromkeys(methods.split(), checked))
        return function

    return register


def _stored(result: Any, out: Any) -> Any:
    return result if out is None else as_traced(out).assign(result)


def _strong(x: Traced) -> Traced:
    """What a NumPy function returns is no Python number."""
    return wrap(x.tensor.astype(x.dtype)) if x.data_tensor.is_weak else x


def _name_of(ufunc: np.ufunc) -> str:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return name
    if name in _SCIPY_UFUNCS and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return _SCIPY_UFUNCS[name]
    refuse(f"the ufunc {name}")


def _converted(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> tuple[Any, ...]:
    """To the dtypes that the ufunc itself would choose, if it is asked for a result of `dtype` or is not NumPy's."""
    dtypes = [as_traced(x).dtype for x in inputs] if dtype is not None or ufunc.__name__ in ("erf", "expit") else []
    if not dtypes or (dtype is None and dtypes[0].kind not in "biu"):
        return inputs
    is_weak = [type(x) in (int, float) or isinstance(x, TracedNumber) for x in inputs]
    kinds = [x.__class__ if weak else d for x, weak, d in zip(inputs, is_weak, dtypes, strict=True)]
    chosen = ufunc.resolve_dtypes((*kinds, None), signature=(*[None] * len(inputs), dtype))
    return tuple(stored_as(x, wanted) for x, wanted in zip(inputs, chosen, strict=False))


def _apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (None,), **options: Any) -> Any:
    name = _name_of(ufunc)
    if method == "reduce" and name in _UFUNC_REDUCTIONS:
        return reduction(_UFUNC_REDUCTIONS[name], {"x": inputs[0], "axis": 0, "out": out[0]} | options)
    if method == "accumulate":
        return FUNCTIONS[np.ufunc.accumulate](name, *inputs, out=out[0], **options)
    if method == "outer":
        inputs = (as_traced(inputs[0])[(..., *[None] * np.ndim(inputs[1]))], _strong(as_traced(inputs[1])))
    elif method != "__call__":
        refuse(f"numpy.{name}.{method}")
    inputs = _converted(ufunc, inputs, options.pop("dtype", None))
    mask = options.pop("where", True)
    if mask is not True and out[0] is None:
        refuse(f"`where` without `out` in numpy.{name}", "use numpy.where")
    if ufunc in FUNCTIONS:
        result = FUNCTIONS[ufunc](*inputs, **options)
    elif options or not _core.has_elementwise(name):
        refuse(f"numpy.{name}" + "".join(f" with `{option}`" for option in options))
    else:
        result = _strong(elementwise(name, *inputs))
    kept = None if mask is True else lift_mask(mask)
    return _stored(result if kept is None else where(wrap(kept), result, out[0]), out[0])


def _call_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """The result belongs to its operands' library, as it does outside a fused function."""
    if ufunc is np.matmul or "out" in options:
        return _apply_ufunc(ufunc, method, *inputs, **options)
    origins = [as_traced(x).origin for x in inputs if isinstance(x, Traced) or _arrays.is_array(x)]
    if method == "__call__":
        origin = _origins.combined(_recording.current().name, origins)
        return of_origin(_apply_ufunc(ufunc, method, *inputs, **options), origin)
    check_aligned(inputs[0], options.get("where"))
    inputs = tuple(x.with_origin(None) if isinstance(x, Traced) else x for x in inputs)
    return of_origin(_apply_ufunc(ufunc, method, *inputs, **options), TORCH if TORCH in origins else None)


FUNCTIONS[np.ufunc] = _call_ufunc


def unmasked(x: Any, where: Any) -> tuple[Tensor, Tensor | None]:
    """The data of `x`, and a `where` that also leaves out its masked elements and its nulls."""
    x, kept = as_traced(x), lift_mask(where)
    if x.origin is not None and x.origin.library == "pandas" and x.dtype.kind == "f":
        is_number = ~elementwise("isnan", wrap(x.data_tensor))
        kept = (is_number if kept is None else is_number & wrap(kept)).tensor
    if x.skipped is not None:
        kept = (~wrap(x.skipped) if kept is None else ~wrap(x.skipped) & wrap(kept)).tensor
    return x.data_tensor, kept


def reduction(name: str, arguments: dict[str, Any]) -> Any:
    """Takes the arguments of Tilefold's reduction of that name."""
    arguments = {key: value for key, value in arguments.items() if value is not None}
    x, out, mask = as_traced(arguments.pop("x")), arguments.pop("out", None), arguments.pop("where", True)
    if "ddof" in arguments:
        if "correction" in arguments:
            raise ValueError(f"{name}: correction and ddof were both given; they are one argument")
        arguments["correction"] = arguments.pop("ddof")
    tensors: dict[str, Tensor] = {
        key: lift(arguments.pop(key)) for key in ("initial", "correction", "min_count", "ord") if key in arguments
    }
    data, kept = unmasked(x, None if mask is True else mask)
    if kept is not None:
        tensors["where"] = kept
    options = {key: _arrays.import_dtype(static(value)) for key, value in arguments.items()}
    return _stored(wrap(Tensor.reduction(name, options | {"x": data}, **tensors)), out)


def _add_reduction(name: str, positional: str, *aliases: str) -> None:
    def reduce(a: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(positional.split()):
            refuse(f"{name} with {len(args)} positional arguments")
        return reduction(name, {"x": a} | dict(zip(positional.split(), args, strict=False)) | kwargs)

    functions = [getattr(np, known) for known in (name, *aliases) if hasattr(np, known)]
    implements(*functions, methods=" ".join((name, *aliases)))(reduce)


for _names, _positional in {
    "sum prod nansum nanprod": "axis dtype out keepdims initial where",
    "mean nanmean": "axis dtype out keepdims",
    "var std nanvar nanstd": "axis dtype out ddof keepdims",
    "min max nanmin nanmax": "axis out keepdims initial where",
    "argmin argmax nanargmin nanargmax any all": "axis out keepdims",
    "count_nonzero logsumexp": "axis",
}.items():
    for _name in _names.split():
        _add_reduction(_name, _positional, *["a" + _name] * (_name in ("min", "max")))


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    return reduction("vector_norm", {"x": x, "axis": axis, "keepdims": keepdims, "ord": ord})


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    is_matrix = np.ndim(x) > 1 if axis is None else isinstance(axis, tuple) and len(axis) > 1
    if is_matrix and ord is not None and ord != "fro":
        refuse("a matrix norm other than Frobenius's")
    return _vector_norm(x, axis=axis, keepdims=keepdims, ord=None if is_matrix else ord)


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
    return (a * weights).sum(axis, keepdims=keepdims) / total


@implements(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any) -> Any:
    return as_traced(a) @ b


@implements(np.dot, methods="dot")
def _dot(a: Any, b: Any) -> Any:
    if np.ndim(a) > 1 and np.ndim(b) > 2:
        refuse("numpy.dot of stacks of matrices", "use @")
    return np.multiply(_copy(a), _copy(b)) if 0 in (np.ndim(a), np.ndim(b)) else _matmul(a, b)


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
    return _strong(wrap(lift(condition).where(lift(x), lift(y))))


@implements(np.clip, methods="clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    least, most = a_min if min is None else min, a_max if max is None else max
    a = as_traced(a)
    if a.dtype.kind in "iu":
        least = None if is_wide_integer(least) and least < 0 else least
        most = None if is_wide_integer(most) and most > 0 else most
    least, most = (without_wide_integers("maximum", a, bound)[1] for bound in (least, most))
    return _strong(wrap(a.tensor.clip(lift_optional(least), lift_optional(most))))


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind in "biu":
        return _copy(x)
    largest = float((np.finfo if x.dtype.kind == "f" else sys.modules["ml_dtypes"].finfo)(x.dtype).max)
    fills = (nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    # A half that is held in float32 may be too large without being infinite yet.
    result = x
    for is_replaced, fill in zip((np.isnan(x), x > largest, x < -largest), fills, strict=True):
        result = where(is_replaced, astype(fill, x.dtype), result)
    return result


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if prepend is not None or append is not None:
        refuse("numpy.diff with `prepend` or `append`", "join the arrays before the call")
    lead = (slice(None),) * normalize_axis_index(static(axis), a.ndim)
    if n < 0:
        raise ValueError(f"diff: n is {n}; expected 0 or more")
    for _ in range(static(n)):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[(*lead, slice(1, None))], a[(*lead, slice(-1))])
    return a


@implements(np.astype, methods="astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    converted = lift(x).astype(_arrays.import_dtype(dtype))
    return x.viewed(converted) if not copy and isinstance(x, Traced) and x.dtype == converted.dtype else wrap(converted)


@implements(np.copy, methods="copy")
def _copy(a: Any) -> Any:
    return _strong(wrap(lift(a)))


def _extents(shape: Any) -> list[Tensor]:
    return [
        lift_known(extent, "an extent")
        for extent in (shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape])
    ]


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    array = as_traced(array)
    return array.viewed(array.tensor.broadcast_to(_extents(shape)))


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _copy(broadcast_to(stored_as(fill_value, dtype or a.dtype), a.shape if shape is None else shape))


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
    a = _copy(a) if copy else as_traced(a)
    return a.viewed(a.tensor.reshape(_extents(extents[0] if len(extents) == 1 else extents or shape)))


@implements(np.ravel, methods="ravel")
def _ravel(a: Any) -> Any:
    return _reshape(a, -1)


implements(methods="flatten")(lambda a: _copy(_ravel(a)))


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


@implements(np.squeeze, methods="squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    return a.viewed(a.tensor.squeeze(static(axis)))


@implements(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(static(axis), m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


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


def _diagonal_offsets(m: Any) -> Any:
    rows, columns = (wrap(extent.tensor.arange()) for extent in (m.shape * 2)[-2:])
    return columns - rows[:, None]


implements(np.tril)(lambda m, k=0: where(_diagonal_offsets(m) <= k, m, np.zeros((), m.dtype)[()]))
implements(np.triu)(lambda m, k=0: where(_diagonal_offsets(m) >= k, m, np.zeros((), m.dtype)[()]))
