"""Softmax and the normalisations. Statistics are kept in float32 or better, whatever `stash_type` allows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import tilefold as fold
from tilefold.onnx._definition import OperatorTable
from tilefold.onnx._elementwise import converted, unrounded
from tilefold.onnx._errors import Unsupported
from tilefold.onnx._reductions import places_along, spatial_axes
from tilefold.onnx._types import at_least_float32, dtype_of
from tilefold.onnx._views import flatten

OPERATORS = OperatorTable()
operator = OPERATORS.operator


def _axes_from(x: Any, axis: int) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _add_softmax(name: str, function: Callable[..., Any]) -> None:
    operator(name)(lambda x, axis: function(x, _axes_from(x, axis)))
    operator(name, since=13)(lambda x, axis: function(x, axis))


_add_softmax("Softmax", fold.softmax)
_add_softmax("LogSoftmax", fold.log_softmax)


@operator("Hardmax", since=13)
def _hardmax(x: Any, axis: int) -> Any:
    return (places_along(x, axis) == fold.argmax(x, axis, keepdims=True)).astype(x.dtype)


operator("Hardmax")(lambda x, axis: _hardmax(flatten(x, axis), 1).reshape(x.shape))


def _inverse_deviation(deviation: Any, epsilon: float) -> Any:
    """`1 / sqrt(deviation**2 + epsilon)`. The square leaves the range only where one of the two terms decides alone."""
    if epsilon == 0:
        return 1 / deviation
    square = deviation * deviation
    return 1 / np.where(np.isinf(square), deviation, np.sqrt(square + epsilon))


@operator("LayerNormalization")
def _layer_norm(x: Any, scale: Any, bias: Any = None, *, axis: int, epsilon: float, stash_type: int) -> Any:
    axes, stashed = _axes_from(x, axis), dtype_of(stash_type)
    wide = converted(x, at_least_float32(x.dtype))
    return (
        fold.layer_norm(x, scale, bias, axis=axes, eps=epsilon),
        converted(fold.mean(wide, axes, keepdims=True), stashed),
        converted(_inverse_deviation(fold.std(wide, axes, keepdims=True), epsilon), stashed),
    )


@operator("RMSNormalization")
def _rms_norm(x: Any, scale: Any, axis: int, epsilon: float, stash_type: int) -> Any:
    normalised = converted(fold.rms_norm(x, axis=_axes_from(x, axis), eps=epsilon), scale.dtype)
    return normalised * np.broadcast_to(scale, x.shape)


def _by_channel(x: Any, parameter: Any) -> Any:
    spatial_axes(x)
    return np.broadcast_to(parameter[(..., *[None] * (x.ndim - 1 - parameter.ndim))], x.shape)


@operator("InstanceNormalization")
def _instance_norm(x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    return fold.layer_norm(x, _by_channel(x, scale), _by_channel(x, bias), axis=spatial_axes(x), eps=epsilon)


# Opset 18 has a scale and a bias for each group, and later ones for each channel.
@operator("GroupNormalization")
def _group_norm(x: Any, scale: Any, bias: Any, epsilon: float, num_groups: int, stash_type: int = 1) -> Any:
    if num_groups < 1:
        raise ValueError(f"num_groups is {num_groups}; expected 1 or more")
    trailing = [1] * len(spatial_axes(x))
    scale, bias = (parameter.reshape(num_groups, -1, *trailing) for parameter in (scale, bias))
    groups = x.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    return fold.layer_norm(groups, scale, bias, axis=spatial_axes(groups), eps=epsilon).reshape(x.shape)


@operator("BatchNormalization", since=14)
def _batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any, var: Any, epsilon: float, momentum: float, training_mode: int
) -> Any:
    channels = x[:, None] if x.ndim == 1 else x
    wide = converted(channels, at_least_float32(x.dtype))
    axes = (0, *spatial_axes(wide))
    if training_mode:
        y = fold.layer_norm(wide, _by_channel(wide, scale), _by_channel(wide, bias), axis=axes, eps=epsilon)
    else:
        gain = converted(scale, wide.dtype) * fold.rsqrt(converted(var, wide.dtype) + epsilon)
        # The distance from a huge mean could overflow, so there both are halved.
        centre = converted(mean, at_least_float32(mean.dtype))
        factor = np.where(abs(centre) > 1e30, 0.5, np.ones_like(centre))
        distance = wide * _by_channel(wide, factor) - _by_channel(wide, centre * factor)
        y = distance * _by_channel(wide, gain / factor) + _by_channel(wide, bias)
    y = converted(y[:, 0] if x.ndim == 1 else y, x.dtype)
    if not training_mode:
        return y
    # The variance may be out of range where its share of the running one is not.
    deviation = fold.std(wide, axes)
    shares = (mean, fold.mean(wide, axes) * (1 - momentum)), (var, deviation * (1 - momentum) * deviation)
    return y, *(converted(old * unrounded(momentum, old) + share, old.dtype) for old, share in shares)


# Without `spatial` the parameters have more dimensions, which is all that it means outside training.
@operator("BatchNormalization", since=7)
def _old_batch_norm(*inputs: Any, epsilon: float, momentum: float, output_count: int, spatial: int = 1) -> Any:
    if output_count > 1:
        raise Unsupported(["BatchNormalization in training, before opset 14"])
    x, scale, bias, mean, var = inputs
    return _batch_norm(x, scale, bias, mean, var, epsilon, momentum, training_mode=0)


@operator("MeanVarianceNormalization")
def _mean_variance_norm(x: Any, axes: tuple[int, ...], epsilon: float = 1e-9) -> Any:
    wide = converted(x, at_least_float32(x.dtype))
    # (x - mean) / (deviation + epsilon), in steps that keep to the range.
    deviation = fold.std(wide, axes or None, keepdims=True)
    standard = fold.layer_norm(wide, deviation / (deviation + epsilon), axis=axes or None, eps=0.0)
    return converted(np.where(deviation == 0, 0, standard), x.dtype)


@operator("LpNormalization")
def _lp_norm(x: Any, axis: int, p: int) -> Any:
    if p not in (1, 2):
        raise ValueError(f"p is {p}; expected 1 or 2")
    # A norm may be out of range where a mean is not.
    count = unrounded(x.shape[axis], x)
    if p == 2:
        normal = fold.rms_norm(x, fold.rsqrt(count), axis=axis, eps=0.0)
        return np.where(fold.any(x, axis, keepdims=True), normal, 0)
    total = fold.sum(abs(x), axis, keepdims=True)
    is_huge = np.isinf(total)
    divisor = np.where(is_huge, fold.mean(abs(x), axis, keepdims=True), total)
    return np.where(total == 0, 0, x / divisor * np.where(is_huge, 1 / count, 1))
