"""Reductions, scans and matrix products."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import tilefold as fold
from tilefold._functions.composites import converted, log_sum, spatial_axes, unrounded
from tilefold._trace.scans import positions_along
from tilefold.onnx import _integer_statistics
from tilefold.onnx._definition import OperatorTable
from tilefold.onnx._elementwise import times
from tilefold.onnx._host_tensors import HostTensor, computed, integers, mapped, moved
from tilefold.onnx._types import is_integer

OPERATORS = OperatorTable()
operator = OPERATORS.operator


def _sum(x: Any, **options: Any) -> Any:
    return fold.sum(x, dtype=x.dtype if is_integer(x.dtype) else None, **options)


def _prod(x: Any, **options: Any) -> Any:
    return fold.prod(x, dtype=x.dtype if is_integer(x.dtype) else None, **options)


def _by_kind(of_floats: Callable[..., Any], of_integers: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, **options: (of_integers if is_integer(x.dtype) else of_floats)(x, **options)


def _max(x: Any, **options: Any) -> Any:
    if x.dtype == bool:
        return fold.any(x, **options)
    return fold.max(x, initial=np.iinfo(x.dtype).min if is_integer(x.dtype) else -math.inf, **options)


def _min(x: Any, **options: Any) -> Any:
    if x.dtype == bool:
        return fold.all(x, **options)
    return fold.min(x, initial=np.iinfo(x.dtype).max if is_integer(x.dtype) else math.inf, **options)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, **options: _sum(abs(x), **options),
    "ReduceL2": _by_kind(fold.vector_norm, _integer_statistics.norm),
    "ReduceLogSum": _by_kind(log_sum, lambda x, **options: np.log(fold.sum(x, dtype=np.float64, **options))),
    "ReduceLogSumExp": _by_kind(fold.logsumexp, _integer_statistics.log_sum_exp),
    "ReduceMax": _max,
    "ReduceMean": _by_kind(fold.mean, _integer_statistics.mean),
    "ReduceMin": _min,
    "ReduceProd": _prod,
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, **options: _sum(x * x, **options),
}
# The reductions that also work on host tensors, as functions of two numbers.
_COMBINATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "ReduceMax": functools.partial(computed, np.maximum),
    "ReduceMin": functools.partial(computed, np.minimum),
    "ReduceProd": times,
    "ReduceSum": functools.partial(computed, np.add),
}


def _reduced_axes(x: Any, axes: Any, noop_with_empty_axes: int) -> tuple[int, ...]:
    if axes is None or len(axes) == 0:
        return () if noop_with_empty_axes else tuple(range(x.ndim))
    return tuple(sorted(set(normalize_axis_tuple(integers(axes), x.ndim, allow_duplicate=True))))


def _add_reduction(name: str, function: Callable[..., Any]) -> None:
    def on_arrays(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        axis = _reduced_axes(x, axes, noop_with_empty_axes)
        return converted(function(x, axis=axis, keepdims=bool(keepdims)), x.dtype)

    def on_host(x: HostTensor, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> HostTensor:
        axis = _reduced_axes(x, axes, noop_with_empty_axes)
        shape = [1 if i in axis else extent for i, extent in enumerate(x.shape) if keepdims or i not in axis]
        if len(x) == 0:
            return HostTensor.of_array(np.broadcast_to(_identity(name, x.dtype), shape))
        terms = moved(lambda places: list(np.moveaxis(places, axis, range(len(axis))).reshape(-1, *shape)), x)
        return functools.reduce(functools.partial(mapped, _COMBINATIONS[name]), terms)

    operator(name, numbers="axes", on_host=on_host if name in _COMBINATIONS else None)(on_arrays)


def _identity(name: str, dtype: np.dtype[Any]) -> Any:
    if name in ("ReduceSum", "ReduceProd"):
        return dtype.type(name == "ReduceProd")
    if dtype.kind == "b":
        return np.bool_(name == "ReduceMin")
    lowest, highest = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_integer(dtype) else (-math.inf, math.inf)
    return dtype.type(highest if name == "ReduceMin" else lowest)


for _name, _function in _REDUCTIONS.items():
    _add_reduction(_name, _function)


def _add_position(name: str, first: Callable[..., Any], extreme: Callable[..., Any]) -> None:
    @operator(name)
    def position(x: Any, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
        if not select_last_index:
            return first(x, axis, keepdims=bool(keepdims))
        # Ascend cannot read a flipped array.
        is_extreme = (x == extreme(x, axis, keepdims=True)) | np.isnan(x)
        return fold.max(np.where(is_extreme, positions_along(x, axis), 0), axis, keepdims=bool(keepdims))


_add_position("ArgMax", fold.argmax, fold.max)
_add_position("ArgMin", fold.argmin, fold.min)


operator("GlobalAveragePool")(lambda x: fold.mean(x, spatial_axes(x), keepdims=True))
operator("GlobalMaxPool")(lambda x: fold.max(x, spatial_axes(x), keepdims=True))
operator("GlobalLpPool")(lambda x, p: fold.vector_norm(x, spatial_axes(x), keepdims=True, ord=p))


def _add_scan(name: str, function: Callable[..., Any]) -> None:
    @operator(name, numbers="axis")
    def scan(x: Any, axis: HostTensor, exclusive: int, reverse: int) -> Any:
        (along,) = integers([axis.only("axis")])
        dtype = x.dtype if is_integer(x.dtype) else None
        return function(x, along, dtype=dtype, exclusive=bool(exclusive), reverse=bool(reverse))


_add_scan("CumSum", fold.cumsum)
_add_scan("CumProd", fold.cumprod)
operator("LogCumSumExp")(lambda x, axis: fold.logcumsumexp(x, axis))
operator("MatMul")(lambda a, b: a @ b)


@operator("Gemm", since=7)
def _gemm(a: Any, b: Any, c: Any = None, *, alpha: float, beta: float, transA: int, transB: int) -> Any:
    if b.ndim != 2:
        raise ValueError(f"B has {b.ndim} dimensions; expected 2")
    product = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    result = _scaled(product, alpha)
    if c is not None and beta != 0:
        result = result + np.broadcast_to(_scaled(c, beta), product.shape)
    return converted(result, a.dtype)


def _scaled(x: Any, factor: float) -> Any:
    """A whole factor keeps integers exact."""
    if factor == 1:
        return x
    if not is_integer(x.dtype):
        return x * unrounded(factor, x)
    return x * (np.int64(factor).astype(x.dtype) if factor.is_integer() and abs(factor) < 2**63 else factor)
