"""Runs a state-space model with a diagonal transition, and one that oscillates, beside `scipy.signal.lfilter`.

Fails if the two disagree.
"""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import signal

import tilefold as fold

STEPS = 200_000
STATES = 16


@fold.fuse
def diagonal_model(u: Any, a: Any, b: Any, c: Any) -> Any:
    """`h[t] = a * h[t - 1] + b * u[t]` and `y[t] = c . h[t]`, with a row of states for each step."""
    return fold.linear_recurrence(a, b * u[:, None], axis=0) @ c


def then(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Composes two steps `h -> a * h + b`, where `a` and `b` are complex numbers given by their parts."""
    p, q, x, y = first
    r, s, u, v = second
    return p * r - q * s, p * s + q * r, x * r - y * s + u, x * s + y * r + v


@fold.fuse
def resonator(u: Any, real: float, imaginary: float) -> Any:
    return fold.scan(then, (real, imaginary, u, 0.0))[2]


def compare(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    result, expected = ours(), theirs()
    scale = np.abs(expected).max()
    times = [min(timeit.repeat(call, number=1, repeat=10)) * 1e3 for call in (ours, theirs)]
    print(f"{name:12}{np.abs(result - expected).max() / scale:12.1e}{times[0]:12.2f}{times[1]:12.2f}")
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-11 * scale)


def main() -> None:
    rng = np.random.default_rng(0)
    u = rng.standard_normal(STEPS)
    a = np.exp(-np.geomspace(1e-4, 1, STATES))
    b, c = rng.standard_normal((2, STATES))
    pole = 0.999 * np.exp(0.1j)

    print(f"{'':12}{'difference':>12}{'Tilefold ms':>12}{'SciPy ms':>12}")
    compare(
        "diagonal",
        lambda: diagonal_model(u, a, b, c),
        lambda: sum(signal.lfilter([b[i] * c[i]], [1, -a[i]], u) for i in range(STATES)),
    )
    compare(
        "resonator",
        lambda: resonator(u, pole.real, pole.imag),
        lambda: signal.lfilter([1, -pole.real], [1, -2 * pole.real, abs(pole) ** 2], u),
    )


if __name__ == "__main__":
    main()
