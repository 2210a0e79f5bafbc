"""Softmax, the normalisations, and the element-wise functions that NumPy lacks."""

from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, libraries
from tilefold._arrays.libraries import LAST_AXIS
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace import recorder
from tilefold._trace.operations import ARANGE, LOG_SOFTMAX, SOFTMAX, Operation, as_data
from tilefold._trace.traced import Traced, elementwise, lift, lift_optional, static, wrap


def _check_no_normalized_shape(name: str, x: Any, weight: Any) -> None:
    """PyTorch's `layer_norm` and `rms_norm` have a shape as their second argument, where ours have the weight."""
    if not isinstance(weight, int | np.integer | tuple | list):
        return
    is_tensor, is_tuple = libraries.origin_of(x, []) == libraries.TORCH, isinstance(weight, tuple)
    shape = tuple(weight) if isinstance(weight, tuple | list) else (weight,)
    if not (is_tensor or is_tuple) or not shape or not all(isinstance(extent, int | np.integer) for extent in shape):
        return
    if (is_tensor and is_tuple) or shape == tuple(np.shape(x))[-len(shape) :]:
        axis = -1 if len(shape) == 1 else tuple(range(-len(shape), 0))
        raise TypeError(
            f"{name}: the second argument is the weight, but this looks like PyTorch's normalized_shape; "
            f"call {name}(x, weight, axis={axis}), or pass a weight of integers as an array"
        )


def _norm_traces(name: str) -> TraceCache:
    def trace(x: Any, weight: Any, bias: Any, axis: Any, eps: Any) -> Traced:
        _check_no_normalized_shape(name, x, weight)
        return wrap(getattr(lift(x), name)(static(axis), lift_optional(weight), lift_optional(bias), lift(eps)))

    def convert(x: Any, weight: Any, bias: Any, axis: Any, eps: Any) -> tuple[Any, ...]:
        _check_no_normalized_shape(name, x, weight)
        is_computed = isinstance(eps, Traced) and not eps.tensor.is_known
        # A NumPy float64 would widen the result.
        return (
            as_data(x),
            as_data(weight),
            as_data(bias),
            conversion.as_axes(axis),
            float(eps) if isinstance(eps, np.generic) and not is_computed else eps,
        )

    return TraceCache(Operation(name, trace, convert))


_softmax = TraceCache(SOFTMAX)
_log_softmax = TraceCache(LOG_SOFTMAX)
_layer_norm = _norm_traces("layer_norm")
_rms_norm = _norm_traces("rms_norm")


def softmax(x: Any, axis: Any = LAST_AXIS, *, where: Any = None, out: Any = None, dim: Any = None) -> Any:
    """Exponentials that sum to 1 along `axis`. Elements where `where` is false give 0, also a whole row of them."""
    return _softmax.run((x, axis if dim is None else dim, where), out)


def log_softmax(x: Any, axis: Any = LAST_AXIS, *, where: Any = None, out: Any = None, dim: Any = None) -> Any:
    """The logarithm of `softmax`, accurate for probabilities near 0 and near 1."""
    return _log_softmax.run((x, axis if dim is None else dim, where), out)


def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, *, axis: Any = LAST_AXIS, eps: Any = 1e-5, out: Any = None
) -> Any:
    """`(x - mean) / sqrt(var + eps) * weight + bias` along `axis`. `weight` and `bias` broadcast to `x`."""
    return _layer_norm.run((x, weight, bias, axis, eps), out)


def rms_norm(x: Any, weight: Any = None, *, axis: Any = LAST_AXIS, eps: Any = 1e-6, out: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` along `axis`. `weight` broadcasts to `x`."""
    return _rms_norm.run((x, weight, None, axis, eps), out)


_arange = TraceCache(ARANGE)


def arange(start: Any, stop: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    """As `numpy.arange`. Inside a fused function its bounds may be sizes, and it takes no memory."""
    is_step = _core.is_in_fused_call() and recorder.active.recording is None
    return (_arange.run_deferred if is_step else _arange.run)((start, stop, step, dtype))


def _elementwise_traces(name: str) -> TraceCache:
    return TraceCache(Operation(name, lambda x: elementwise(name, x), lambda x: (as_data(x),)))


_erf = _elementwise_traces("erf")
_sigmoid = _elementwise_traces("sigmoid")
_rsqrt = _elementwise_traces("rsqrt")


def erf(x: Any, *, out: Any = None) -> Any:
    """The error function."""
    return _erf.run((x,), out)


def sigmoid(x: Any, *, out: Any = None) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""
    return _sigmoid.run((x,), out)


def rsqrt(x: Any, *, out: Any = None) -> Any:
    """`1 / sqrt(x)`."""
    return _rsqrt.run((x,), out)
