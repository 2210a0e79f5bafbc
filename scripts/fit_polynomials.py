"""Prints src/scalar/polynomials.h, the coefficients of the maths functions, and their errors on stderr.

Needs mpmath.
"""

import sys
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


def odd_rest(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """(function(r) / r - 1) / z as a function of z = r^2."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc_rest(t: Real) -> Real:
    x = 4 * (0.5 + t) / (0.5 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def erfinv_rest(w: Real) -> Real:
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y - 1


def erfinv_tail(centre: float) -> Callable[[Real], Real]:
    def rest(t: Real) -> Real:
        s = 1 / (t + centre)
        # 1 - y, written so that it does not cancel.
        log_complement = -s * s - mp.log(1 + mp.sqrt(-mp.expm1(-s * s)))
        return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_complement, s) - s

    return rest


def gammaln_rest(t: Real) -> Real:
    return mp.loggamma(2 + t) / (t * (1 + t))


def stirling_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def evenly(_: Real) -> Real:
    return 1


ODD = "(f(r) / r - 1) / z, where z = r^2, for f = "
TAIL = "erfinv(y) - s, where s^2 = -log(1 - y^2), in 1 / s - "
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
    Fit("Atan", ODD + "arctan", odd_rest(mp.atan), abs, 0, (1, 1), (9, 20)),
    Fit("Asin", ODD + "arcsin", odd_rest(mp.asin), abs, 0, (0.25, 0.25), (5, 12)),
    Fit("Sinh", ODD + "sinh", odd_rest(mp.sinh), abs, 0, (1, 1), (4, 7)),
    Fit("Tanh", ODD + "tanh", odd_rest(mp.tanh), abs, 0, (0.390625, 0.390625), (5, 11)),
    Fit("SinPi", ODD + "sin(pi r) / pi", odd_rest(lambda r: mp.sinpi(r) / mp.pi), abs, 0, (0.25, 0.25), (4, 8)),
    Fit("Cbrt", "The cube root from 1/2 to 1, to half the digits", mp.cbrt, evenly, 0.5, (1, 1), (5, 11)),
    Fit(
        "ScaledErfc",
        "(1 + 2x) exp(x^2) erfc(x) - 1, in x / (x + 4) - 1/2",
        scaled_erfc_rest,
        evenly,
        -0.5,
        (0.5, 0.5),
        (13, 25),
    ),
    Fit("Erfinv", "erfinv(y) / y - 1, in -log(1 - y^2) up to 4", erfinv_rest, evenly, 0, (4, 4), (10, 20)),
    Fit("ErfinvTail", TAIL + "5/16", erfinv_tail(5 / 16), evenly, -0.149, (0.188, 0.188), (10, 29)),
    Fit("ErfinvFarTail", TAIL + "3/32", erfinv_tail(3 / 32), evenly, -0.0572, (0.07, 0.07), (10, 28)),
    Fit("Gammaln", "gammaln(2 + t) / (t (1 + t))", gammaln_rest, evenly, -1, (1, 1), (12, 27)),
    Fit(
        "Stirling",
        "x times the rest of Stirling's formula, in 1 / x^2",
        stirling_rest,
        mp.sqrt,
        0,
        (1 / 9, 1 / 9),
        (3, 10),
    ),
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
    if terms > 0:
        print(f"{fit.name}: error {float(max(map(abs, left))) * 2**bits:.2f} / 2^{bits}", file=sys.stderr)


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
