"""Measures the largest error of each maths function: over every float32, and over samples of float64.

The right values are NumPy's in the next wider type, so float64 needs x86's long double.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilefold as fold

Array = NDArray[Any]


def erf(x: Array) -> Array:
    """By a series without cancellation, which converges in 150 terms up to 6.5. Past that, erf rounds to 1."""
    if x.dtype == np.float64:
        from scipy import special

        return np.asarray(special.erf(x))
    x = np.clip(x, -6.5, 6.5)
    total = np.ones_like(x)
    for n in range(150, 0, -1):
        total = 1 + total * (2 * x * x) / (2 * n + 1)
    return np.asarray(x * np.exp(-x * x) * total / np.sqrt(np.arctan(np.longdouble(1))))


# Tilefold's function, and its reference.
FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    name: (fold.fuse(getattr(np, name)), getattr(np, name))
    for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh", "power")
} | {"erf": (fold.erf, erf), "sigmoid": (fold.sigmoid, lambda x: 1 / (1 + np.exp(-x)))}


def samples(name: str, dtype: Any, count: int, rng: np.random.Generator) -> list[Array]:
    """A third each: of any size, of moderate size, and near 1."""
    size = np.dtype(dtype).itemsize
    anywhere = np.frombuffer(rng.bytes(count * size), dtype)
    moderate = rng.standard_normal(count) * 2.0 ** rng.integers(-8, 10, count)
    near_one = 1 + rng.standard_normal(count) * 2.0 ** rng.integers(-20, 0, count)
    x = np.concatenate([anywhere[np.isfinite(anywhere)], moderate.astype(dtype), near_one.astype(dtype)])
    if name != "power":
        return [x]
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
        result, right = result[is_other], right[is_other]
        limits = np.finfo(dtype)
        exponents = np.frexp(np.maximum(np.abs(right), limits.tiny))[1]
        errors = np.ldexp(np.abs(result - right), limits.nmant + 1 - exponents)
        return float(np.max(np.where(np.isnan(errors), np.inf, errors), initial=0.5))


def main(names: list[str]) -> None:
    rng = np.random.default_rng(0)
    step = 1 << 16
    for name in names:
        every = ([(np.arange(step, dtype=np.uint32) | first).view(np.float32)] for first in range(0, 1 << 32, step))
        sampled = (samples(name, np.float32, step, rng) for _ in range(500))
        narrow = max(worst_error(name, operands) for operands in (sampled if name == "power" else every))
        wide = max(worst_error(name, samples(name, np.float64, step, rng)) for _ in range(50))
        print(f"{name:8} float32 {narrow:.2f}   float64 {wide:.2f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(FUNCTIONS))
