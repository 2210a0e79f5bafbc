#!/usr/bin/env python3
"""Whole NumPy programs, with loops, writes and breaks, beside the same programs under `fuse`.

Rounds alternate, and each figure is the best of them. Results and arguments are compared before anything is timed.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"

import copy
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import stats

import tilefold as fold

ROUNDS = 7
# BLAS's threads spin for about this long after a product, and would slow whatever is timed next.
REST_SECONDS = 0.15


def wave(now: Any, before: Any, steps: int) -> None:
    for _ in range(steps):
        inner = now[1:-1, 1:-1]
        curvature = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * inner
        before[1:-1, 1:-1] = 2 * inner - before[1:-1, 1:-1] + 0.2 * curvature
        now, before = before, now


def k_means(points: Any, centres: Any, rounds: int) -> Any:
    for _ in range(rounds):
        labels = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        for k in range(len(centres)):
            centres[k] = points[labels == k].mean(0)
    return labels


def logistic_regression(x: Any, y: Any, steps: int) -> Any:
    weights = np.zeros_like(x[0])
    for _ in range(steps):
        error = 1 / (1 + np.exp(-(x @ weights))) - y
        weights -= 0.1 * (error @ x) / len(x)
    return weights


def newton_roots(targets: Any) -> Any:
    roots = targets + 1
    while np.abs(roots**3 - targets).max() > 1e-9:
        roots = roots - (roots**3 - targets) / (3 * roots**2)
    return roots


def band_power(signals: Any) -> Any:
    centred = signals - signals.mean(1, keepdims=True)
    spectra = np.fft.rfft(centred / centred.std(1, keepdims=True))
    return np.log1p(spectra.real**2 + spectra.imag**2).mean(0)


def clipped_mean(x: Any, rounds: int) -> Any:
    for _ in range(rounds):
        x = x[np.abs(x - x.mean()) < 2.5 * x.std()]
    return x.mean()


def back_substitution(upper: Any, b: Any) -> None:
    for i in reversed(range(len(b))):
        b[i] = (b[i] - upper[i, i + 1 :] @ b[i + 1 :]) / upper[i, i]


def edit_distance(a: Any, b: Any, table: Any) -> Any:
    for i in range(1, len(a)):
        for j in range(1, len(b)):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (a[i] != b[j]))
    return table[-1, -1]


def oscillators(position: Any, speed: Any, steps: int) -> Any:
    for _ in range(steps):
        speed = speed - 0.01 * (position + 0.1 * position**3) - 0.001 * speed
        position = position + 0.01 * speed
    return position


def programs() -> Iterator[tuple[Callable[..., Any], tuple[Any, ...]]]:
    rng = np.random.default_rng(0)
    yield wave, (*rng.random((2, 400, 500)), 30)
    yield k_means, (rng.random((50_000, 8)), rng.random((12, 8)), 3)
    yield logistic_regression, (rng.normal(size=(100_000, 30)), rng.random(100_000).round(), 10)
    yield newton_roots, (rng.random(500_000) + 1,)
    yield band_power, (rng.normal(size=(1000, 2048)),)
    yield clipped_mean, (rng.normal(size=2_000_000), 4)
    yield back_substitution, (np.triu(rng.random((1500, 1500))) + 1500 * np.eye(1500), rng.random(1500))
    yield edit_distance, (*rng.integers(0, 4, (2, 120)), np.add.outer(np.arange(120), np.arange(120)))
    yield oscillators, (*rng.random((2, 32)), 3000)
    x, y = rng.random((2, 1500, 2500))
    yield from ((function, (x,)) for function in (stats.skew, stats.zscore, stats.entropy))
    yield from ((function, (x, y)) for function in (stats.pearsonr, stats.ttest_ind))


def timed(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[float, list[Any]]:
    arguments = copy.deepcopy(arguments)
    time.sleep(REST_SECONDS)
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, [result, *arguments]


if __name__ == "__main__":
    speedups = []
    print(f"{'program':22} {'NumPy':>9} {'fused':>9} {'speed-up':>9} {'breaks':>7}  (ms)")
    for function, arguments in programs():
        fused = fold.fuse(function)
        for got, right in zip(timed(fused, arguments)[1], timed(function, arguments)[1], strict=True):
            if right is not None:
                np.testing.assert_allclose(got, right, rtol=1e-6, atol=1e-9)
        rounds = [(timed(function, arguments)[0], timed(fused, arguments)[0]) for _ in range(ROUNDS)]
        plain, ours = map(min, zip(*rounds, strict=True))
        speedups.append(plain / ours)
        breaks = len(fold.explain(function, *arguments).breaks)
        print(f"{function.__name__:22} {plain * 1e3:9.2f} {ours * 1e3:9.2f} {speedups[-1]:9.2f} {breaks:7}", flush=True)
    print(f"speed-up: geomean {statistics.geometric_mean(speedups):.2f}, worst {min(speedups):.2f}")
