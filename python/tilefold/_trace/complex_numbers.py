"""NumPy's arithmetic, maths, reductions, scans and products for tracers of complex numbers."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._core import ComplexNumbers, Tensor
from tilefold._trace.encoded import Encoded, complex_of, converted, kind_of, on_each_part, plain_axis
from tilefold._trace.numerics import coefficients_of
from tilefold._trace.numpy_functions import astype
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import reduction
from tilefold._trace.scans import cumulative
from tilefold._trace.traced import as_traced, static, wrap

# A product of more complex factors would be too many real ones.
_MAX_COMPLEX_FACTORS = 4


def _is_nan(z: Any) -> Any:
    return np.isnan(z.real) | np.isnan(z.imag)


def _is_equal(a: Any, b: Any) -> Any:
    return (a.real == b.real) & (a.imag == b.imag)


_SPECIAL_POWERS: dict[float, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
_REAL_FORMULAS: dict[str, Callable[..., Any]] = {
    "absolute": lambda z: np.hypot(z.real, z.imag),
    "conjugate": lambda z: complex_of(z.real, -z.imag),
    "isnan": _is_nan,
    "isinf": lambda z: np.isinf(z.real) | np.isinf(z.imag),
    "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
    "equal": _is_equal,
    "not_equal": lambda a, b: ~_is_equal(a, b),
}


def _tensors(z: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    """The parts in a complex dtype. A real's imaginary part is a constant, which costs less than an array of zeros."""
    z, part = as_traced(z), np.zeros((), dtype).real.dtype
    real, imag = z.parts if isinstance(z, Encoded) else (z, 0)
    return astype(real, part).tensor, astype(imag, part).tensor


def call_ufunc(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    name = ufunc.__name__
    if name.startswith("logical"):
        return ufunc(*(converted(x, bool) if isinstance(as_traced(x), Encoded) else x for x in inputs))
    dtypes = ufunc.resolve_dtypes((*map(kind_of, inputs), None))
    if dtypes[0].kind != "c":
        refuse(f"{name} of complex numbers")
    if name in _REAL_FORMULAS:
        return _REAL_FORMULAS[name](*(converted(x, dtypes[0]) for x in inputs))
    if name == "power" and type(inputs[1]) in (int, float) and inputs[1] in _SPECIAL_POWERS:
        return call_ufunc(_SPECIAL_POWERS[inputs[1]], inputs[:1])
    real, imag = ComplexNumbers.apply(name, [_tensors(x, dtypes[0]) for x in inputs])
    return complex_of(wrap(real), wrap(imag))


def _root_of_squares(a: Any, b: Any) -> Any:
    """Beside an infinity, `hypot` would ignore a NaN."""
    return np.where(np.isnan(a + b), a + b, np.hypot(a, b))


def reduce(name: str, z: Encoded, options: dict[str, Any]) -> Any:
    if name in ("any", "all", "count_nonzero"):
        return reduction(name, options | {"x": converted(z, bool)})
    if name == "vector_norm":
        is_euclidean = static(options.get("ord", 2)) == 2
        norms = [reduction(name, options | {"x": x}) for x in (z.parts if is_euclidean else [abs(z)])]
        return functools.reduce(_root_of_squares, norms)
    plain = name.removeprefix("nan")
    if plain == "prod":
        z = z if plain == name else np.where(_is_nan(z), 1, z)  # type: ignore[assignment]
        return complex_of(*map(wrap, ComplexNumbers.prod(_tensors(z, z.dtype), *plain_axis(options, name))))
    if plain not in ("sum", "mean", "var", "std"):
        refuse(f"{name} of complex numbers")
    plain_axis(options, name, "where ddof correction")
    if plain != name:
        options = options | {"where": ~_is_nan(z) & options.get("where", True)}
    real, imag = (reduction(plain, options | {"x": part}) for part in z.parts)
    return real + imag if plain == "var" else _root_of_squares(real, imag) if plain == "std" else complex_of(real, imag)


def scan(name: str, z: Encoded, axis: int) -> Any:
    if name.startswith("nan"):
        return scan(name.removeprefix("nan"), np.where(_is_nan(z), int(name == "nancumprod"), z), axis)  # type: ignore[arg-type]
    if name == "cumprod":
        return complex_of(*map(wrap, ComplexNumbers.cumprod(_tensors(z, z.dtype), axis)))
    if name != "cumsum":
        refuse(f"{name} of complex numbers")
    return on_each_part(lambda part: cumulative(name, part, axis), z)


def multilinear(product: Callable[..., Any], factors: list[Any]) -> Any:
    """Expands a real function that is linear in each of its factors."""
    factors = list(map(as_traced, factors))
    if any(x.dtype.kind in "mM" for x in factors) or sum(x.dtype.kind == "c" for x in factors) > _MAX_COMPLEX_FACTORS:
        refuse("this product")
    part = np.zeros((), np.result_type(*(x.dtype for x in factors))).real.dtype
    choices = [list(enumerate(x.parts if isinstance(x, Encoded) else [x])) for x in factors]
    totals: dict[int, Any] = {}
    for choice in itertools.product(*choices):
        turns = sum(is_imaginary for is_imaginary, _ in choice)
        term = product(*(x if x.dtype == part else astype(x, part) for _, x in choice))
        term = -term if turns % 4 > 1 else term
        totals[turns % 2] = totals[turns % 2] + term if turns % 2 in totals else term
    return Encoded(np.result_type(part, np.complex64), [totals[0], totals[1]])


def _product(real: Callable[..., Any], a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    return multilinear(lambda x, y: real(x, y, *args, **kwargs), [a, b])


def _conjugated_product(real: Callable[..., Any], a: Any, *args: Any, **kwargs: Any) -> Any:
    return _product(real, as_traced(a).conj(), *args, **kwargs)


def _einsum(real: Callable[..., Any], subscripts: str, *operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    if dtype is not None:
        refuse("a `dtype` for complex numbers")
    return multilinear(lambda *factors: real(subscripts, *factors), list(operands))


def _angle(_: Any, z: Any, deg: Any = False) -> Any:
    angle = np.arctan2(z.imag, z.real)
    return np.degrees(angle) if deg else angle


def _isclose(_: Any, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b = as_traced(a), as_traced(b)
    b = b if b.dtype.kind in "fc" else b * 1.0  # The magnitude of the lowest integer would wrap.
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


def _polyval(_: Any, p: Any, x: Any) -> Any:
    return functools.reduce(lambda y, coefficient: y * x + coefficient, coefficients_of(p), np.zeros_like(as_traced(x)))


def _linear(real: Callable[..., Any], z: Any, *args: Any, **kwargs: Any) -> Any:
    if "dtype" in kwargs:
        refuse("a `dtype` for complex numbers")
    return on_each_part(real, z, *args, **kwargs)


# By NumPy's name. Each takes the implementation for reals first.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("matmul", "matvec", "dot", "outer", "inner", "tensordot", "kron", "cross"), _product),
    **dict.fromkeys(("vecdot", "vdot", "vecmat"), _conjugated_product),
    **dict.fromkeys(("gradient", "trapezoid", "average", "round", "around"), _linear),
    **dict.fromkeys(("conj", "conjugate"), lambda _, z: np.conjugate(z)),
    "trace": lambda real, z, offset=0, axis1=0, axis2=1, **options: _linear(real, z, offset, axis1, axis2, **options),
    "real": lambda _, z: z.real,
    "imag": lambda _, z: z.imag,
    "angle": _angle,
    "einsum": _einsum,
    "isclose": _isclose,
    "polyval": _polyval,
}
