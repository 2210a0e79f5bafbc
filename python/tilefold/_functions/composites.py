"""Composites: functions that are formulas in other operations, each written once for all front ends.

They take tracers. The PyTorch, ONNX and xarray front ends only convert arguments and dtypes, and then call these.
"""

import functools
import math
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._functions.formulas import erf, layer_norm, rms_norm, rsqrt, sigmoid
from tilefold._trace.traced import lift, wrap

# A scale that keeps a sum of huge values finite. It is a power of two, so scaling is exact for the terms that matter.
_HEADROOM_BITS = 64
_SHRINK = 2.0**-_HEADROOM_BITS


def unrounded(value: Any, like: Any) -> Any:
    """`value` in the dtype of `like`. For a 16-bit float it keeps float32's precision, as intermediates do."""
    return wrap(lift(value).unrounded_as(like.dtype))


def converted(x: Any, dtype: np.dtype[Any]) -> Any:
    """Like `astype`, but does nothing if `x` has that dtype, so a float16 intermediate is not rounded."""
    return x if x.dtype == dtype else x.astype(dtype)


def at_least_float32(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype == np.float64 else np.dtype(np.float32)


# Activations


def gelu(x: Any) -> Any:
    return x * (0.5 + 0.5 * erf(x * unrounded(math.sqrt(0.5), x)))


def tanh_gelu(x: Any) -> Any:
    """Computes `(1 + tanh(u)) / 2` as `sigmoid(2 * u)`, since the sum cancels for negative `u`."""
    return x * sigmoid(unrounded(math.sqrt(8 / math.pi), x) * (x + unrounded(0.044715, x) * x * x * x))


def swish(x: Any, slope: Any = None) -> Any:
    """Without a slope, this is SiLU."""
    return x * sigmoid(x if slope is None else unrounded(slope, x) * x)


def softplus(x: Any) -> Any:
    return np.logaddexp(x, 0)


def mish(x: Any) -> Any:
    return x * np.tanh(softplus(x))


def softsign(x: Any) -> Any:
    return x / (1 + abs(x))


def elu(x: Any, alpha: Any, scale: Any = None, input_scale: Any = None) -> Any:
    """With a `scale`, this is SELU. `input_scale` applies only to negative elements."""
    exponent = x if input_scale is None else x * unrounded(input_scale, x)
    result = np.where(x < 0, unrounded(alpha, x) * np.expm1(exponent), x)
    return result if scale is None else unrounded(scale, x) * result


def celu(x: Any, alpha: Any) -> Any:
    return np.where(x > 0, x, unrounded(alpha, x) * np.expm1(x / unrounded(alpha, x)))


def leaky_relu(x: Any, slope: Any, *, scales_zero: bool) -> Any:
    """PyTorch multiplies a zero by the slope and ONNX does not. A negative slope makes that visible, in the sign."""
    scaled = unrounded(slope, x) * x
    return np.where(x > 0, x, scaled) if scales_zero else np.where(x < 0, scaled, x)


def hard_sigmoid(x: Any) -> Any:
    """Adds before it divides: `x + 3` is exact near -3, where `x / 6 + 0.5` cancels."""
    return np.clip(x + 3, 0, 6) / 6


def hard_swish(x: Any) -> Any:
    return x * hard_sigmoid(x)


def clipped_line(x: Any, slope: Any, offset: Any) -> Any:
    return np.clip(unrounded(slope, x) * x + unrounded(offset, x), 0, 1)


def shrink(x: Any, bias: Any, threshold: Any) -> Any:
    return np.where(x < -threshold, x + bias, np.where(x > threshold, x - bias, 0))


# Arithmetic


def lerp(start: Any, end: Any, weight: Any) -> Any:
    """Measures from the nearer end, so that weights of 0 and 1 give the ends exactly."""
    return np.where(abs(weight) < 0.5, start + weight * (end - start), end + (weight - 1) * (end - start))


def truncated_quotient(a: Any, b: Any) -> Any:
    """Divides integers, rounding toward zero."""
    return (a - np.fmod(a, b)) // b


def elementwise_mean(*operands: Any) -> Any:
    total, count = functools.reduce(np.add, operands), len(operands)
    # Scaling by a power of two is exact, and keeps a sum of huge operands finite.
    scale, is_huge = unrounded(0.5 ** count.bit_length(), total), np.isinf(total)
    total = np.where(is_huge, functools.reduce(np.add, (x * scale for x in operands)), total)
    mean = total / (unrounded(count, total) * np.where(is_huge, scale, 1))
    # The mean of equal operands must be that value, but the sum is rounded: 0.1 + 0.1 + 0.1 is more than 0.3.
    first = operands[0]
    are_equal = functools.reduce(np.logical_and, (x == first for x in operands[1:]), first != 0)
    return np.where(are_equal, first, mean)


def log_sum(x: Any, **options: Any) -> Any:
    """The logarithm of a sum of floats, which is finite even if the sum overflows. `options` are those of `sum`."""
    total, scaled = _core.sum(x, **options), _core.sum(x * unrounded(_SHRINK, x), **options)
    return np.where(total == math.inf, np.log(scaled) + unrounded(_HEADROOM_BITS * math.log(2), x), np.log(total))


# Normalisations. Where there are channels, axis 0 is the batch and axis 1 the channel.


def spatial_axes(x: Any) -> tuple[int, ...]:
    if x.ndim < 2:
        raise ValueError(f"the input has {x.ndim} dimensions; expected a batch and channels at least")
    return tuple(range(2, x.ndim))


def _by_channel(x: Any, parameter: Any) -> Any:
    """Broadcasts a parameter, whose first axis is the channel, to the shape of `x`."""
    return np.broadcast_to(parameter[(..., *[None] * (x.ndim - 1 - parameter.ndim))], x.shape)


def instance_norm(x: Any, weight: Any, bias: Any, eps: Any) -> Any:
    axes = spatial_axes(x)
    return layer_norm(x, _by_channel(x, weight), _by_channel(x, bias), axis=axes, eps=eps)


def in_groups(x: Any, groups: Any) -> Any:
    """With the axis of the channels split in two, of which the first is that of the groups."""
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def group_norm(x: Any, groups: Any, weight: Any, bias: Any, eps: Any) -> Any:
    """`weight` and `bias` have one element for each channel or for each group, or are None."""
    trailing = [1] * len(spatial_axes(x))
    weight, bias = (None if each is None else each.reshape(groups, -1, *trailing) for each in (weight, bias))
    grouped = in_groups(x, groups)
    return layer_norm(grouped, weight, bias, axis=spatial_axes(grouped), eps=eps).reshape(x.shape)


def batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, eps: Any) -> Any:
    """Normalises with stored statistics. `x` is float32 or float64, and `weight` and `bias` may be None."""
    gain = rsqrt(converted(variance, x.dtype) + eps)
    gain = gain if weight is None else converted(weight, x.dtype) * gain
    # `x - mean` could overflow if the mean is huge, so in that case both are halved first.
    centre = converted(mean, at_least_float32(mean.dtype))
    factor = np.where(abs(centre) > 1e30, 0.5, np.ones_like(centre))
    result = (x * _by_channel(x, factor) - _by_channel(x, centre * factor)) * _by_channel(x, gain / factor)
    return result if bias is None else result + _by_channel(x, bias)


def training_batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, eps: Any, momentum: float
) -> tuple[Any, Any, Any]:
    """Normalises with the batch's own statistics. Returns the result, and the new running mean and variance."""
    axes = (0, *spatial_axes(x))
    result = layer_norm(x, _by_channel(x, weight), _by_channel(x, bias), axis=axes, eps=eps)
    # The batch's variance may overflow where its share of the running variance does not.
    deviation = _core.std(x, axes)

    def updated(old: Any, share: Any) -> Any:
        return converted(old * unrounded(momentum, old) + share, old.dtype)

    new_mean = updated(mean, _core.mean(x, axes) * (1 - momentum))
    return result, new_mean, updated(variance, deviation * (1 - momentum) * deviation)


def inverse_deviation(deviation: Any, eps: float) -> Any:
    """`1 / sqrt(deviation**2 + eps)`. The square overflows or underflows only where one of the terms is negligible."""
    if eps == 0:
        return 1 / deviation
    square = deviation * deviation
    return 1 / np.where(np.isinf(square), deviation, np.sqrt(square + eps))


def mean_variance_norm(x: Any, axis: Any, eps: float) -> Any:
    """`(x - mean) / (std + eps)`, in steps that neither overflow nor underflow."""
    deviation = _core.std(x, axis, keepdims=True)
    standardised = layer_norm(x, deviation / (deviation + eps), axis=axis, eps=0.0)
    return np.where(deviation == 0, 0, standardised)


def l1_normalize(x: Any, axis: int) -> Any:
    """`x / sum(abs(x))`, or 0 if the sum is 0. Where the sum overflows, it divides by the mean instead."""
    count = unrounded(x.shape[axis], x)
    total = _core.sum(abs(x), axis, keepdims=True)
    is_huge = np.isinf(total)
    divisor = np.where(is_huge, _core.mean(abs(x), axis, keepdims=True), total)
    return np.where(total == 0, 0, x / divisor * np.where(is_huge, 1 / count, 1))


def l2_normalize(x: Any, axis: int) -> Any:
    """`x / norm(x)`, or 0 if the norm is 0. It uses the root mean square, which is finite even if the norm is not."""
    normalised = rms_norm(x, rsqrt(unrounded(x.shape[axis], x)), axis=axis, eps=0.0)
    return np.where(_core.any(x, axis, keepdims=True), normalised, 0)


# Weighted statistics


class _WeightedSample:
    """Data and weights of the same dtype. Its statistics keep the reduced axes."""

    def __init__(self, x: Any, weights: Any, axis: tuple[int, ...], skipna: bool) -> None:
        self._x, self._weights, self._axis, self._skipna = x, weights, axis, skipna
        self._is_present = ~np.isnan(x)
        self._counts = self._is_present & (weights != 0)

    def total(self, values: Any) -> Any:
        kept = np.where(self._is_present, values, 0) if self._skipna else values
        return (kept * self._weights).sum(self._axis, keepdims=True)

    def weight(self) -> Any:
        weight = (self._is_present * self._weights).sum(self._axis, keepdims=True)
        return np.where(weight == 0, np.nan, weight)

    def mean(self) -> Any:
        mean = self.total(self._x) / self.weight()
        mean = np.where(np.isfinite(mean), mean, self.total(self._x * _SHRINK) / self.weight() / _SHRINK)
        lowest, highest = self._extremes()
        return np.where((lowest == highest) & ~np.isnan(mean), lowest, mean)

    def spread(self, takes_root: bool) -> Any:
        """Divides the deviations by the largest before squaring them, so that no square overflows or underflows."""
        (lowest, highest), mean = self._extremes(), self.mean()
        half = np.where(np.isfinite(highest - lowest), 1, 0.5).astype(mean.dtype)
        unit = np.maximum(abs(highest * half - mean * half), abs(lowest * half - mean * half))
        unit = np.where(unit == 0, 1, unit)
        deviations = np.where(self._counts, (self._x * half - mean * half) / unit, 0)
        squares = self.total(deviations * deviations) / self.weight()
        return np.sqrt(squares) * unit / half if takes_root else squares * unit * unit / (half * half)

    def _extremes(self) -> tuple[Any, Any]:
        lowest = np.where(self._counts, self._x, np.inf).min(self._axis, keepdims=True, initial=np.inf)
        return lowest, np.where(self._counts, self._x, -np.inf).max(self._axis, keepdims=True, initial=-np.inf)


def weighted_statistic(name: str, x: Any, weights: Any, axis: tuple[int, ...], skipna: bool) -> Any:
    """`name` is "sum", "mean", "var", "std" or "sum_of_weights". Weights that add up to 0 give NaN."""
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8 and name in ("var", "std"):
        # Subtracting the smallest weighted element first keeps the low digits, which float64 would lose.
        largest = int(np.iinfo(x.dtype).max)
        x = (x - np.where(weights != 0, x, largest).min(axis, keepdims=True, initial=largest)).astype(np.uint64)
    if x.dtype.kind in "biu" and name != "sum":
        x = x.astype(np.float64)
    dtype = np.result_type(x.dtype, weights.dtype)
    if dtype.kind in "biu":
        dtype = np.zeros(0, dtype).sum().dtype
    # Narrower products would wrap, and a narrower sum of weights overflow.
    working = np.dtype(np.float32) if dtype.itemsize == 2 else dtype
    x = x.astype(working)
    sample = _WeightedSample(x, weights.astype(working), axis, skipna)
    if name in ("var", "std"):
        result = sample.spread(takes_root=name == "std")
    else:
        result = sample.total(x) if name == "sum" else sample.mean() if name == "mean" else sample.weight()
    return result.squeeze(axis).astype(dtype)
