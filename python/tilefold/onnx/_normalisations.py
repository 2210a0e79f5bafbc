"""Softmax and the normalisations. Statistics are kept in float32 or better, whatever `stash_type` allows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import tilefold as fold
from tilefold._functions import composites
from tilefold._functions.composites import at_least_float32, converted
from tilefold._trace.scans import positions_along
from tilefold.onnx._definition import OperatorTable
from tilefold.onnx._errors import Unsupported
from tilefold.onnx._types import dtype_of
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
    return (positions_along(x, axis) == fold.argmax(x, axis, keepdims=True)).astype(x.dtype)


operator("Hardmax")(lambda x, axis: _hardmax(flatten(x, axis), 1).reshape(x.shape))


@operator("LayerNormalization")
def _layer_norm(x: Any, scale: Any, bias: Any = None, *, axis: int, epsilon: float, stash_type: int) -> Any:
    axes, stashed = _axes_from(x, axis), dtype_of(stash_type)
    wide = converted(x, at_least_float32(x.dtype))
    return (
        fold.layer_norm(x, scale, bias, axis=axes, eps=epsilon),
        converted(fold.mean(wide, axes, keepdims=True), stashed),
        converted(composites.inverse_deviation(fold.std(wide, axes, keepdims=True), epsilon), stashed),
    )


@operator("RMSNormalization")
def _rms_norm(x: Any, scale: Any, axis: int, epsilon: float, stash_type: int) -> Any:
    normalised = converted(fold.rms_norm(x, axis=_axes_from(x, axis), eps=epsilon), scale.dtype)
    return normalised * np.broadcast_to(scale, x.shape)


operator("InstanceNormalization")(lambda x, scale, bias, epsilon: composites.instance_norm(x, scale, bias, epsilon))


# Opset 18 has a scale and a bias for each group, and later ones for each channel.
@operator("GroupNormalization")
def _group_norm(x: Any, scale: Any, bias: Any, epsilon: float, num_groups: int, stash_type: int = 1) -> Any:
    if num_groups < 1:
        raise ValueError(f"num_groups is {num_groups}; expected 1 or more")
    return composites.group_norm(x, num_groups, scale, bias, epsilon)


@operator("BatchNormalization", since=14)
def _batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any, var: Any, epsilon: float, momentum: float, training_mode: int
) -> Any:
    channels = x[:, None] if x.ndim == 1 else x
    wide = converted(channels, at_least_float32(x.dtype))
    composites.spatial_axes(wide)  # Raises if there is no channel axis.
    if training_mode:
        y, *running = composites.training_batch_norm(wide, scale, bias, mean, var, epsilon, momentum)
    else:
        y, running = composites.batch_norm(wide, scale, bias, mean, var, epsilon), []
    return converted(y[:, 0] if x.ndim == 1 else y, x.dtype), *running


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
    return converted(composites.mean_variance_norm(wide, axes or None, epsilon), x.dtype)


@operator("LpNormalization")
def _lp_norm(x: Any, axis: int, p: int) -> Any:
    if p not in (1, 2):
        raise ValueError(f"p is {p}; expected 1 or 2")
    return (composites.l1_normalize if p == 1 else composites.l2_normalize)(x, axis)
