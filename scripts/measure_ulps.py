"""Measures the largest error of each maths function: over every float32, and over samples of float64.

The right values are NumPy's in the next wider type, so float64 needs x86's long double. SciPy has no long double for
most of its functions, so their float64 is compared with mpmath, on fewer samples. `--sample` samples float32 too.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from mpmath import mp
from numpy.typing import NDArray
from scipy import special

import tilefold as fold

Array = NDArray[Any]


def erf(x: Array) -> Array:
    """By a series without cancellation, which converges in 150 terms up to 6.5. Past that, erf rounds to 1."""
    if x.dtype == np.float64:
        return np.asarray(special.erf(x))
    x = np.clip(x, -6.5, 6.5)
    total = np.ones_like(x)
    for n in range(150, 0, -1):
        total = 1 + total * (2 * x * x) / (2 * n + 1)
    return np.asarray(x * np.exp(-x * x) * total / np.sqrt(np.arctan(np.longdouble(1))))


def by_mpmath(name: str, exact: Callable[[Any, Any], Any]) -> Callable[[Array], Array]:
    """SciPy's function for float64, and `exact` for long double. `exact` takes an operand and SciPy's result."""

    def reference(x: Array) -> Array:
        rough = getattr(special, name)(x.astype(np.float64))
        if x.dtype == np.float64:
            return np.asarray(rough)
        right = rough.astype(np.longdouble)
        # SciPy flushes some subnormal results to 0, and its gammaln overflows for subnormal operands.
        is_hard = (np.isfinite(rough) & (np.abs(x) < 1e30)) | ((x != 0) & (np.abs(x) < 1e-300) & (name == "gammaln"))
        with mp.workdps(30):
            for i in np.flatnonzero(is_hard):
                mantissa, exponent = mp.frexp(exact(mp.mpf(float(x[i])), mp.mpf(rough[i])))
                high = float(mantissa)
                right[i] = np.ldexp(np.longdouble(high) + float(mantissa - high), max(exponent, -2000))
        if name == "gammaln":
            huge = np.isfinite(rough) & (x >= 1e30)
            right[huge] = x[huge] * (np.log(x[huge]) - 1)
        elif name == "log_ndtr":
            right = np.where(x <= -1e30, -x * x / 2, right)
        return np.asarray(right)

    return reference


def exact_erfinv(y: Any, x: Any) -> Any:
    """One step of Newton's method doubles the digits of SciPy's result."""
    return (
        x
        - (mp.erf(x) - y if abs(y) < 0.5 else mp.sign(y) * (1 - abs(y) - mp.erfc(abs(x))))
        * mp.exp(x * x)
        * mp.sqrt(mp.pi)
        / 2
    )


def exact_ndtri(p: Any, x: Any) -> Any:
    if 0.25 < p < 0.75:
        return x - (mp.erf(x / mp.sqrt(2)) / 2 - (p - 0.5)) / mp.npdf(x)
    return x - (mp.ncdf(x) - p if p < 0.5 else 1 - p - mp.ncdf(-x)) / mp.npdf(x)


def logit(p: Array) -> Array:
    return np.asarray(np.where(np.abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p))))


def rel_entr(x: Array, y: Array) -> Array:
    """For positive operands."""
    return np.asarray(x * np.where(np.abs(x - y) < y / 2, np.log1p((x - y) / y), np.log(x / y)))


OF_NUMPY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "cbrt", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
BY_MPMATH: dict[str, Callable[[Any, Any], Any]] = {
    "erfc": lambda x, _: mp.erfc(x),
    "erfinv": exact_erfinv,
    "ndtr": lambda x, _: mp.ncdf(x),
    "ndtri": exact_ndtri,
    "log_ndtr": lambda x, _: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-min(x, 50))),
    "gammaln": lambda x, _: mp.loggamma(x).real,
}
OF_SCIPY: dict[str, Callable[..., Any]] = {name: by_mpmath(name, exact) for name, exact in BY_MPMATH.items()} | {
    "logit": logit,
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "xlogy": lambda x, y: x * np.log(y),
    "xlog1py": lambda x, y: x * np.log1p(y),
    "entr": lambda x: np.where(x > 0, -x * np.log(x), special.entr(x.astype(np.float64))),
    "rel_entr": rel_entr,
}
# Tilefold's function, and its reference.
FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = (
    {name: (fold.fuse(getattr(np, name), strict=True), getattr(np, name)) for name in OF_NUMPY}
    | {"erf": (fold.erf, erf), "sigmoid": (fold.sigmoid, lambda x: 1 / (1 + np.exp(-x)))}
    | {name: (fold.fuse(getattr(special, name), strict=True), reference) for name, reference in OF_SCIPY.items()}
)
OF_TWO = ("power", "hypot", "arctan2", "xlogy", "xlog1py", "rel_entr")


def samples(name: str, dtype: Any, count: int, rng: np.random.Generator) -> list[Array]:
    """A third each: of any size, of moderate size, and near 1."""
    size = np.dtype(dtype).itemsize
    anywhere = np.frombuffer(rng.bytes(count * size), dtype)
    moderate = rng.standard_normal(count) * 2.0 ** rng.integers(-8, 10, count)
    near_one = 1 + rng.standard_normal(count) * 2.0 ** rng.integers(-20, 0, count)
    x = np.concatenate([anywhere[np.isfinite(anywhere)], moderate.astype(dtype), near_one.astype(dtype)])
    if name in ("erfinv", "ndtri", "logit"):
        # Probabilities: of any size, near 1/2, and up to the last float before 1.
        small = rng.uniform(0, 1, count) * 2.0 ** -rng.integers(0, np.finfo(dtype).nmant, count)
        x = np.concatenate([np.abs(x[:count]), *(p.astype(dtype) for p in (small, 0.5 - small / 2, 1 - small))])
    if name == "gammaln":
        x = np.concatenate([x, (near_one + 1).astype(dtype), rng.uniform(0, 6, count).astype(dtype)])
    if name not in OF_TWO:
        return [x]
    if name != "power":
        x = x[x != 0] if name in ("hypot", "arctan2") else np.abs(x[x != 0])
        # Each operand meets an unrelated one, and one of its own size.
        return [np.tile(x, 2), np.concatenate([rng.permutation(x), x * rng.uniform(0.51, 1, x.size).astype(dtype)])]
    # Exponents that spread the results over the whole range.
    x = np.abs(x[(x != 0) & (np.abs(x) != 1)])
    return [x, (rng.uniform(-1, 1, x.size) * np.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)]


def worst_error(name: str, operands: list[Array]) -> float:
    """The error in ULPs of the expected value. It is infinite if an expected infinity or NaN is missed."""
    ours, reference = FUNCTIONS[name]
    dtype = operands[0].dtype
    with np.errstate(all="ignore"):
        result = ours(*operands)
        right = reference(*(x.astype(np.float64 if dtype == np.float32 else np.longdouble) for x in operands))
        # Most results are correctly rounded, and so cannot be off by more than half a ULP.
        is_other = (result != right.astype(dtype)) & ~(np.isnan(result) & np.isnan(right))
        size = np.abs(right)
        if name == "gammaln":
            # The terms of the reflection formula cancel near the zeros among the negative numbers.
            (x,) = operands
            size = np.where(x < 0, np.maximum(size, np.maximum(special.gammaln(1 - x.astype(np.float64)), 1)), size)
        result, right, size = result[is_other], right[is_other], size[is_other]
        limits = np.finfo(dtype)
        exponents = np.frexp(np.maximum(size, limits.tiny))[1]
        errors = np.ldexp(np.abs(result - right), limits.nmant + 1 - exponents)
        return float(np.max(np.where(np.isnan(errors), np.inf, errors), initial=0.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--sample", action="store_true", help="a quick run, on a few million values")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    step = 1 << 16
    for name in arguments.names:
        every = ([(np.arange(step, dtype=np.uint32) | first).view(np.float32)] for first in range(0, 1 << 32, step))
        sampled = (samples(name, np.float32, step, rng) for _ in range(50 if arguments.sample else 500))
        narrow = max(
            worst_error(name, operands) for operands in (sampled if arguments.sample or name in OF_TWO else every)
        )
        count = step // 64 if name in BY_MPMATH else step
        wide = max(
            worst_error(name, samples(name, np.float64, count, rng)) for _ in range(5 if arguments.sample else 50)
        )
        print(f"{name:9} float32 {narrow:.2f}   float64 {wide:.2f}", flush=True)


if __name__ == "__main__":
    main()
