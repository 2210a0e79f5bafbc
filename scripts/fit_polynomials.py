"""Prints src/scalar/polynomials.h, the coefficients of the maths functions. Needs mpmath."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mpmath import mp

Real = Any
mp.dps = 80


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # How much of the polynomial's error reaches the result.
    start: float
    ends: tuple[float, float]  # For float32, then float64.
    terms: tuple[int, int]


def atanh_rest(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def sin_rest(z: Real) -> Real:
    return (mp.sinc(mp.sqrt(z)) - 1) / z


def exp_rest(r: Real) -> Real:
    return (mp.expm1(r) - r) / r**2


def erf_rest(z: Real) -> Real:
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def log_erfc(t: Real) -> Real:
    return mp.log(mp.erfc(1 + t))


OCTAVE = (-0.3467, (0.3467, 0.3467))
MANTISSA = (0.0, (0.02945, 0.02945))
QUADRANT = (0.0, (0.64, 0.62))
FITS = [
    Fit("Exp", "(e^r - 1 - r) / r^2", exp_rest, lambda r: r * r / mp.exp(r), *OCTAVE, (5, 10)),
    Fit("Expm1", "The same, for a small relative error in e^r - 1", exp_rest, abs, *OCTAVE, (6, 11)),
    Fit("Exp2", "(2^r - 1) / r", lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r, -0.5, (0.5, 0.5), (6, 11)),
    Fit("Log", "(2 atanh(s) / s - 2) / z, where z = s^2", atanh_rest, abs, *MANTISSA, (3, 7)),
    Fit(
        "LogRest", "(That - 2/3) / z", lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z, lambda z: z * z, *MANTISSA, (0, 8)
    ),
    Fit("Sin", "(sin(r) / r - 1) / z, where z = r^2", sin_rest, abs, *QUADRANT, (3, 6)),
    Fit("Cos", "(cos(r) - 1) / z", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, abs, *QUADRANT, (4, 7)),
    Fit("Erf", "erf(x) / x - 1, in x^2 up to 1", erf_rest, lambda _: 1, 0, (1, 1), (7, 13)),
    Fit("LogErfc", "log(erfc(1 + t))", log_erfc, lambda t: mp.erfc(1 + t), 0, (3, 5), (7, 18)),
]


def coefficients(fit: Fit, end: float, terms: int, bits: int) -> Iterator[float]:
    """Weighted least squares on Chebyshev nodes. Each coefficient is rounded before the rest are fitted again."""
    nodes = [fit.start + (end - fit.start) * (1 + mp.cospi(mp.mpf(i + 0.5) / 100)) / 2 for i in range(100)]
    weights = [fit.weight(x) for x in nodes]
    left = [fit.function(x) * w for x, w in zip(nodes, weights, strict=True)]
    for power in range(terms):
        basis = mp.matrix([[w * x**k for k in range(power, terms)] for x, w in zip(nodes, weights, strict=True)])
        best = mp.lu_solve(basis.T * basis, basis.T * mp.matrix(left))[0]
        with mp.workprec(bits):
            rounded = +best
        left = [value - rounded * basis[i, 0] for i, value in enumerate(left)]
        yield float(rounded)


if __name__ == "__main__":
    print("// Written by scripts/fit_polynomials.py. The constant term comes first.\n")
    print("#pragma once\n\n#include <array>\n\nnamespace tilefold::polynomials {\n")
    print("// NOLINTBEGIN(modernize-use-std-numbers)\n")
    for fit in FITS:
        print(f"/// {fit.meaning}")
        for size, bits, end, terms in zip((32, 64), (24, 53), fit.ends, fit.terms, strict=True):
            if values := ", ".join(value.hex() for value in coefficients(fit, end, terms, bits)):
                print(f"inline constexpr std::array k{fit.name}{size} = {{{values.replace('0000000p', 'p')}}};")
        print()
    print("// NOLINTEND(modernize-use-std-numbers)\n\n}  // namespace tilefold::polynomials")
