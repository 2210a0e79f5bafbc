"""Element-wise ATen operations. Operands take the dtype that PyTorch promotes them to, so NumPy's rules never apply."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from tilefold._functions import composites
from tilefold._functions.formulas import erf, rsqrt, sigmoid
from tilefold._trace.traced import elementwise
from tilefold.torch._eager import gives_negative_zero
from tilefold.torch._graphs import DTYPES, example, has_one_element, result_dtype
from tilefold.torch._rules import Objection, RuleKind, RuleTable, converted, is_float, operand, promoted, widened

RULES = RuleTable()
_TRUTH = np.dtype(bool)


def _elementwise(overloads: str, objection: Objection | None = None) -> Callable[[Callable[..., Any]], Any]:
    return RULES.rule(RuleKind.ELEMENTWISE, overloads, objection)


def _add_function(overloads: str, function: Callable[..., Any], objection: Objection | None = None) -> None:
    _elementwise(overloads, objection)(lambda node, *values: function(*(operand(node, value) for value in values)))


def _unless_float(node: Node) -> str | None:
    return None if is_float(result_dtype(node)) else "it is fused only for floats"


def _if_it_may_raise(node: Node) -> str | None:
    divisor = node.args[1]
    is_safe = is_float(result_dtype(node)) or (type(divisor) is int and 0 < divisor <= np.iinfo(result_dtype(node)).max)
    return None if is_safe else "PyTorch raises an error for an integer divisor of 0"


def _larger(a: Any, b: Any) -> Any:
    """`maximum` with PyTorch's choice between 0 and -0: the first operand, where ours takes the second."""
    return np.maximum(b, a)


def _smaller(a: Any, b: Any) -> Any:
    return np.minimum(b, a)


def _remainder(a: Any, b: Any) -> Any:
    """PyTorch gives a zero remainder the dividend's sign, where NumPy gives it the divisor's."""
    rest = np.remainder(a, b)
    return np.where(rest == 0, np.copysign(rest, a), rest) if is_float(rest.dtype) else rest


def _if_a_bound_is_out_of_range(node: Node) -> str | None:
    """PyTorch ignores such a bound, wraps it or raises an error, depending on its side and on the version."""
    if result_dtype(node).kind not in "iu":
        return None
    limits = np.iinfo(result_dtype(node))
    bounds = [bound for bound in (*node.args, *node.kwargs.values()) if type(bound) is int]
    return None if all(limits.min <= bound <= limits.max for bound in bounds) else f"a bound is beyond {limits.dtype}"


def _named(name: str) -> Callable[..., Any]:
    """One of SciPy's functions, without importing SciPy."""
    return functools.partial(elementwise, name)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "neg": np.negative,
    "sign sgn": lambda x: (x > 0).astype(np.int8) - (x < 0).astype(np.int8),  # 0 for NaN.
    "reciprocal": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": rsqrt,
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "logaddexp": np.logaddexp,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "sinc": np.sinc,
    "hypot": np.hypot,
    "deg2rad": np.radians,
    "rad2deg": np.degrees,
    "logaddexp2": np.logaddexp2,
    "erfc": _named("erfc"),
    "erfinv": lambda x: np.copysign(elementwise("erfinv", x), x),  # SciPy gives 0 for -0.
    "special_ndtri": _named("ndtri"),
    "special_log_ndtr": _named("log_ndtr"),
    "special_entr": _named("entr"),
    "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other": _named("xlogy"),
    "special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar": _named("xlog1py"),
    "lgamma": lambda x: elementwise("gammaln", np.where(x == -np.inf, np.inf, x)),  # SciPy gives -inf there.
    "erf": erf,
    "sigmoid": sigmoid,
    "copysign.Tensor copysign.Scalar": np.copysign,
    "maximum": _larger,
    "minimum": _smaller,
    "bitwise_and.Tensor bitwise_and.Scalar": np.bitwise_and,
    "bitwise_or.Tensor bitwise_or.Scalar": np.bitwise_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar": np.bitwise_xor,
    "bitwise_not": np.invert,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
    "relu": lambda x: _larger(x, 0),
    "silu": composites.swish,
    "mish": composites.mish,
    "hardsigmoid": composites.hard_sigmoid,
    "hardswish": composites.hard_swish,
}
for _overloads, _function in _FUNCTIONS.items():
    _add_function(_overloads, _function)
for _overloads, _function in {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint}.items():
    _add_function(_overloads, _function, _unless_float)
_add_function("remainder.Tensor remainder.Scalar", _remainder, _if_it_may_raise)
_add_function("fmod.Tensor fmod.Scalar", np.fmod, _if_it_may_raise)
_add_function("clamp_min clamp_min.Tensor", _larger, _if_a_bound_is_out_of_range)
_add_function("clamp_max clamp_max.Tensor", _smaller, _if_a_bound_is_out_of_range)
_add_function("heaviside", lambda x, at_zero: np.where(x == 0, at_zero, x > 0))  # 0 for NaN.
_add_function("frac", lambda x: x - np.trunc(x), _unless_float)
_elementwise("nextafter")(lambda node, a, b: np.nextafter(*(converted(x, result_dtype(node)) for x in (a, b))))
_elementwise("isposinf")(lambda node, x: np.isposinf(x))
_elementwise("isneginf")(lambda node, x: np.isneginf(x))
_elementwise("isnan")(lambda node, x: np.isnan(x))
_elementwise("isinf")(lambda node, x: np.isinf(x))
_elementwise("clone _to_copy")(lambda node, x, **options: x)
_elementwise("prims.convert_element_type.default")(lambda node, x, dtype: x)
_elementwise("tril")(lambda node, x, diagonal=0: np.tril(x, diagonal))
_elementwise("triu")(lambda node, x, diagonal=0: np.triu(x, diagonal))


def _add_nan_extreme(name: str) -> None:
    @_elementwise(name)
    def lower(node: Node, a: Any, b: Any) -> Any:
        takes_first = gives_negative_zero(getattr(torch, name), example(node), -0.0, 0.0)
        return getattr(np, name)(*(operand(node, value) for value in ((a, b) if takes_first else (b, a))))


_add_nan_extreme("fmax")
_add_nan_extreme("fmin")


def _add_comparison(name: str, compare: Callable[..., Any]) -> None:
    @_elementwise(f"{name}.Tensor {name}.Scalar")
    def lower(node: Node, a: Any, b: Any) -> Any:
        dtype = DTYPES[torch.result_type(*(_promotes_like(example(argument)) for argument in node.args))]
        return compare(promoted(a, dtype), promoted(b, dtype))


def _promotes_like(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.empty([0] if value.ndim else [], dtype=value.dtype, device="meta")
    return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(value), value)


_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
for _name, _function in zip(("eq", "ne", "lt", "le", "gt", "ge"), _COMPARISONS, strict=True):
    _add_comparison(_name, _function)


def _scaled(node: Node, value: Any, alpha: Any) -> Any:
    is_one = type(alpha) in (int, float) and alpha == 1
    return operand(node, value) if is_one else operand(node, value) * operand(node, alpha)


_elementwise("add.Tensor add.Scalar")(lambda node, a, b, alpha=1: operand(node, a) + _scaled(node, b, alpha))
_elementwise("sub.Tensor sub.Scalar")(lambda node, a, b, alpha=1: operand(node, a) - _scaled(node, b, alpha))
_elementwise("rsub.Tensor rsub.Scalar")(lambda node, a, b, alpha=1: operand(node, b) - _scaled(node, a, alpha))


def _factor(node: Node, value: Any) -> Any:
    """PyTorch does not round a scalar factor or divisor to float16 or bfloat16 first."""
    return widened(node, value) if has_one_element(node.args[1]) else operand(node, value)


_elementwise("mul.Tensor mul.Scalar")(lambda node, a, b: operand(node, a) * _factor(node, b))
_elementwise("div.Tensor div.Scalar true_divide.Tensor")(lambda node, a, b: operand(node, a) / _factor(node, b))


def _unless_whole_quotient(node: Node) -> str | None:
    if is_float(result_dtype(node)):
        return "a rounded quotient is fused only for integers"
    return _if_it_may_raise(node)


@_elementwise("div.Tensor_mode div.Scalar_mode floor_divide floor_divide.Scalar", _unless_whole_quotient)
def _whole_quotient(node: Node, a: Any, b: Any, rounding_mode: str = "floor") -> Any:
    a, b = operand(node, a), operand(node, b)
    return a // b if rounding_mode == "floor" else composites.truncated_quotient(a, b)


def _unless_safe_power(node: Node) -> str | None:
    exponent = node.args[1]
    if type(exponent) is float and 0 < abs(exponent) < float(np.finfo(np.float32).smallest_normal):
        return "the exponent is too small for float32"
    is_small = type(exponent) is int and 0 <= exponent <= 127 and result_dtype(node) != _TRUTH
    return None if is_small else _unless_float(node)


@_elementwise("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", _unless_safe_power)
def _power(node: Node, base: Any, exponent: Any) -> Any:
    base, constant = operand(node, base), exponent if type(exponent) in (int, float) else None
    # Roots differ from powers at -0 and -inf. PyTorch takes roots, except of float16.
    if constant in (0.5, -0.5) and result_dtype(node) == np.float16:
        base = np.where(base == -np.inf, np.inf, base + 0.0)
    if constant in (0.5, -0.5):
        return np.sqrt(base) if constant == 0.5 else rsqrt(base)
    # A constant exponent lets the tracer replace the power with multiplications.
    return base ** (constant if constant in (-2, -1, 1, 2, 3, 4) else operand(node, exponent))


@_elementwise("clamp clamp.Tensor", _if_a_bound_is_out_of_range)
def _clamp(node: Node, x: Any, min: Any = None, max: Any = None) -> Any:
    x = operand(node, x)
    x = x if min is None else _larger(x, operand(node, min))
    return x if max is None else _smaller(x, operand(node, max))


_elementwise("hardtanh", _unless_float)(lambda node, x, min_val=-1, max_val=1: _clamp(node, x, min_val, max_val))


@_elementwise("where.self")
def _where(node: Node, condition: Any, a: Any, b: Any) -> Any:
    return np.where(converted(condition, _TRUTH), operand(node, a), operand(node, b))


_elementwise("masked_fill.Scalar masked_fill.Tensor")(lambda node, x, mask, value: _where(node, mask, value, x))


@_elementwise("addcmul", _unless_float)
def _add_product(node: Node, x: Any, a: Any, b: Any, value: Any = 1) -> Any:
    return operand(node, x) + widened(node, value) * operand(node, a) * operand(node, b)


@_elementwise("addcdiv", _unless_float)
def _add_quotient(node: Node, x: Any, a: Any, b: Any, value: Any = 1) -> Any:
    return operand(node, x) + widened(node, value) * operand(node, a) / operand(node, b)


@_elementwise("lerp.Scalar lerp.Tensor", _unless_float)
def _interpolate(node: Node, start: Any, end: Any, weight: Any) -> Any:
    return composites.lerp(operand(node, start), operand(node, end), widened(node, weight))


@_elementwise("logit")
def _logit(node: Node, x: Any, eps: Any = None) -> Any:
    x = operand(node, x)
    if eps is not None:
        low = widened(node, eps)
        x = np.where(low < 0, x, np.where(x < low, low, np.where(x > 1 - low, 1 - low, x)))
    return elementwise("logit", x)


@_elementwise("gelu")
def _gelu(node: Node, x: Any, approximate: str = "none") -> Any:
    x = operand(node, x)
    if approximate == "tanh":
        return composites.tanh_gelu(x)
    result = composites.gelu(x)
    return result if gives_negative_zero(torch.nn.functional.gelu, example(node.args[0]), -0.0) else result + 0.0


@_elementwise("leaky_relu")
def _leaky_relu(node: Node, x: Any, negative_slope: Any = 0.01) -> Any:
    return composites.leaky_relu(operand(node, x), negative_slope, scales_zero=True)


@_elementwise("elu")
def _elu(node: Node, x: Any, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    return composites.elu(widened(node, x), alpha, scale, input_scale)


@_elementwise("softplus")
def _softplus(node: Node, x: Any, beta: Any = 1, threshold: Any = 20) -> Any:
    x, beta, threshold = (widened(node, value) for value in (x, beta, threshold))
    return np.where(x * beta > threshold, x, composites.softplus(x * beta) / beta)
