"""The element-wise operators: arithmetic, logic, casts and activations."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tilefold as fold
from tilefold._functions import composites
from tilefold._functions.composites import at_least_float32, converted
from tilefold._trace.traced import static
from tilefold.onnx._definition import HostMode, OperatorTable
from tilefold.onnx._errors import Unsupported, quoted
from tilefold.onnx._host_tensors import HostTensor, computed, is_constant, is_size, mapped
from tilefold.onnx._types import is_integer

OPERATORS = OperatorTable()
operator = OPERATORS.operator

_UNARY: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseNot": np.invert,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": fold.erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Log": np.log,
    "Log1p": np.log1p,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sigmoid": fold.sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Relu": lambda x: np.maximum(x, 0),
    "Softplus": composites.softplus,
    "Softsign": composites.softsign,
    "Mish": composites.mish,
    "HardSwish": composites.hard_swish,
}
_BINARY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "And": np.logical_and,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}
_VARIADIC: dict[str, Callable[..., Any]] = {"Max": np.maximum, "Min": np.minimum, "Sum": np.add}


def _add_plain(name: str, function: Callable[..., Any]) -> None:
    if name in _UNARY:
        operator(name, HostMode.MAP)(lambda x: converted(function(x), x.dtype))
    else:
        operator(name, HostMode.MAP)(lambda *operands: functools.reduce(function, operands))


for _name, _function in (_UNARY | _BINARY | _VARIADIC).items():
    _add_plain(_name, _function)
operator("Where", HostMode.MAP)(lambda condition, a, b: np.where(condition, a, b))
operator("IsNaN", HostMode.MAP)(lambda x: np.isnan(x))


operator("Mean", HostMode.MAP)(composites.elementwise_mean)


def times(a: Any, b: Any) -> Any:
    """Multiplies two host scalars. A product of sizes stays a size, so it can stay symbolic in emitted code."""
    factors = [int(n) if is_constant(n) else n for n in (a, b) if is_size(n) or (is_constant(n) and 0 < n < math.inf)]
    if len(factors) == 2 and (is_size(a) or is_size(b)):
        return factors[0] * factors[1]
    return computed(np.multiply, a, b)


operator("Mul", HostMode.MAP, on_host=lambda a, b: mapped(times, a, b))(lambda a, b: a * b)


@operator("Div", HostMode.MAP)
def divide(a: Any, b: Any) -> Any:
    """Integers round toward zero."""
    return composites.truncated_quotient(a, b) if is_integer(a.dtype) else a / b


@operator("Mod", HostMode.MAP)
def _mod(a: Any, b: Any, fmod: int) -> Any:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@operator("Pow", HostMode.MAP)
def _pow(x: Any, y: Any) -> Any:
    if is_integer(y.dtype) and is_integer(x.dtype):
        return _integer_power(x, y)
    if is_integer(y.dtype):
        power = converted(x ** y.astype(at_least_float32(x.dtype)), x.dtype)
        # A large odd exponent is even as a float.
        return np.where(y & 1, np.copysign(power, x), power)
    if not is_integer(x.dtype) and x.dtype != y.dtype and y.dtype.itemsize == 2:
        y = y.astype(np.float32)
    return converted(x**y, x.dtype)


def _integer_power(x: Any, y: Any) -> Any:
    """A negative power is rounded toward zero, like a quotient, so it is 0 unless the base is 1 or -1."""
    # Unsigned products wrap to the same bits, and no mix of signs makes NumPy go to floats.
    wide = np.uint64 if 8 in (x.dtype.itemsize, y.dtype.itemsize) else np.uint32
    power = (x.astype(wide) ** np.where(y < 0, y & 1, y).astype(wide)).astype(x.dtype)
    return np.where((y < 0) & (abs(x) != 1), 0, power)


@operator("BitShift", HostMode.MAP)
def _bit_shift(x: Any, y: Any, direction: str) -> Any:
    return _chosen("direction", direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift})(x, y)


def _chosen(label: str, word: str, choices: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    if word not in choices:
        raise ValueError(f"{label} is {quoted(word)}; expected {' or '.join(choices)}")
    return choices[word]


@operator("IsInf", HostMode.MAP)
def _is_inf(x: Any, detect_negative: int, detect_positive: int) -> Any:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Clip", HostMode.MAP)
def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(x, min, max)


def _cast_on_host(x: HostTensor, to: np.dtype[Any], **_: Any) -> HostTensor:
    return x if x.dtype == to else mapped(functools.partial(computed, lambda number: number.astype(to)), x)


# `saturate` and `round_mode` are about 8-bit floats alone.
@operator("Cast", HostMode.MAP, since=6, on_host=_cast_on_host)
def _cast(x: Any, to: np.dtype[Any], saturate: int = 1, round_mode: str = "") -> Any:
    return x.astype(to)


@operator("CastLike", HostMode.MAP, unread="like", on_host=lambda x, like, **_: _cast_on_host(x, like.dtype))
def _cast_like(x: Any, like: Any, saturate: int = 1, round_mode: str = "") -> Any:
    return x.astype(like.dtype)


@operator("Dropout", since=10, numbers="training_mode", unread="ratio")
def _dropout(x: Any, ratio: Any = None, training_mode: HostTensor | None = None, seed: int = 0) -> Any:
    if training_mode is not None and static(training_mode.only("training_mode")):
        raise Unsupported(["Dropout in training"])
    return x, np.ones_like(x, bool)


operator("Dropout", since=7)(lambda x, ratio: (x, np.ones_like(x)))


@operator("Gelu", HostMode.MAP)
def _gelu(x: Any, approximate: str) -> Any:
    return _chosen("approximate", approximate, {"none": composites.gelu, "tanh": composites.tanh_gelu})(x)


operator("Celu", HostMode.MAP)(composites.celu)
operator("Elu", HostMode.MAP)(lambda x, alpha: composites.elu(x, alpha))
operator("GeGLU", HostMode.MAP)(lambda a, b, approximate: _gelu(a, approximate) * b)
operator("HardSigmoid", HostMode.MAP)(lambda x, alpha, beta: composites.clipped_line(x, alpha, beta))
operator("LeakyRelu", HostMode.MAP)(lambda x, alpha: composites.leaky_relu(x, alpha, scales_zero=False))
operator("PRelu", HostMode.MAP, since=7)(lambda x, slope: composites.leaky_relu(x, slope, scales_zero=False))
operator("Selu", HostMode.MAP)(lambda x, alpha, gamma: composites.elu(x, alpha, gamma))
operator("Shrink", HostMode.MAP)(lambda x, bias, lambd: converted(composites.shrink(x, bias, lambd), x.dtype))
operator("SwiGLU", HostMode.MAP)(lambda a, b, alpha: composites.swish(a, alpha) * b)
operator("Swish", HostMode.MAP)(lambda x, alpha: composites.swish(x, alpha))
operator("ThresholdedRelu", HostMode.MAP)(lambda x, alpha: np.where(x > alpha, x, 0))
