#!/usr/bin/env python3
"""Seeded random operations, shapes, axes, layouts and dtypes, beside NumPy and the memory stream.

Prints the slowest cases, and fails if one of over 10,000 elements is slower than NumPy.
"""

import argparse
import math
import random
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from run import stream_of
from scipy import special

import tilefold as fold

LEAST_ELEMENTS = 10_000
FLOATS = ("float32", "float32", "float64", "float16")
NUMBERS = (*FLOATS, "int32", "int64", "uint8", "int16")
OPERATIONS = {
    **dict.fromkeys(("sum", "mean", "var", "max", "argmax"), NUMBERS),
    **dict.fromkeys(("nanmean", "nanmin", "nanstd", "vector_norm", "logsumexp", "softmax"), FLOATS),
    **dict.fromkeys(("cumsum", "cummax"), NUMBERS),
    "any": ("bool",),
}
IN_NUMPY = {
    "vector_norm": np.linalg.vector_norm,
    "logsumexp": special.logsumexp,
    "softmax": special.softmax,
    "cummax": np.maximum.accumulate,
}
ONE_AXIS = ("argmax", "cumsum", "cummax")


class Case(NamedTuple):
    op: str
    dtype: str
    shape: tuple[int, ...]
    layout: str
    axis: Any

    def __str__(self) -> str:
        return f"{self.op} {self.dtype} {'x'.join(map(str, self.shape))} {self.layout} axis={self.axis}"

    def array(self) -> np.ndarray:
        def made(shape: tuple[int, ...]) -> np.ndarray:
            values = np.random.default_rng(0).random(shape, np.float32)
            # NumPy's `any` stops at the first true.
            return (
                values < 0 if self.dtype == "bool" else (values * (4 if "f" in self.dtype else 99)).astype(self.dtype)
            )

        *outer, last = self.shape
        match self.layout:
            case "transposed":
                return made(self.shape[::-1]).T
            case "stepped":
                return made((*outer, 2 * last))[..., ::2]
            case "cropped":
                return made((*outer, last + 3))[..., 1:-2]
            case "reversed":
                return made(self.shape)[..., ::-1]
        return made(self.shape)


def random_case(seed: int) -> Case:
    """Extents are often powers of two, or just past one."""
    chance = random.Random(seed)
    cuts = sorted(chance.random() for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3])))
    bits = chance.uniform(13.5, 23.5)
    shape = []
    for start, end in zip([0, *cuts], [*cuts, 1], strict=True):
        share = (end - start) * bits
        shape.append(chance.choice([round(2**share), round(2**share), 2 ** round(share), 2 ** round(share) + 1]))
    op = chance.choice(list(OPERATIONS))
    axes = chance.sample(range(len(shape)), 1 if op in ONE_AXIS else chance.randint(1, max(len(shape) - 1, 1)))
    layout = chance.choice(["dense"] * 4 + ["transposed", "stepped", "cropped", "reversed"])
    return Case(op, chance.choice(OPERATIONS[op]), tuple(shape), layout, tuple(sorted(axes)) if axes[1:] else axes[0])


def seconds(call: Callable[[], Any]) -> float:
    """The median of 20 ms of calls, after a pause in which other threads stop spinning."""
    time.sleep(0.01)
    samples: list[float] = []
    while sum(samples) < 0.02 or (len(samples) < 5 and sum(samples) < 0.2):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def measure(case: Case) -> tuple[float, float, float]:
    """Tilefold's seconds, and the ratios of NumPy's and the stream's to them."""
    x, theirs = case.array(), IN_NUMPY.get(case.op) or getattr(np, case.op)
    ours = partial(getattr(fold, case.op), x, axis=case.axis)
    result, right = np.asarray(ours()), theirs(x.astype(float) if "f" in case.dtype else x, axis=case.axis)
    tolerance = 16 * np.finfo(result.dtype).eps if result.dtype.kind == "f" else 0
    np.testing.assert_allclose(result, right.astype(result.dtype), rtol=max(tolerance, 1e-10), atol=tolerance / 100)
    own = seconds(ours)
    stream = stream_of([x if x.base is None else x.base], [result])
    return own, seconds(partial(theirs, x, axis=case.axis)) / own, seconds(stream) / own


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(400))
    parser.add_argument("--show", type=int, default=12, help="how many of the slowest cases")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = {seed: case for seed in options.seeds if math.prod((case := random_case(seed)).shape) > LEAST_ELEMENTS}
    rows = {seed: measure(case) for seed, case in cases.items()}
    for column, title in ((1, "NumPy"), (2, "the stream")):
        ratios = sorted((row[column], seed) for seed, row in rows.items())
        print(f"Over {title}: geometric mean {statistics.geometric_mean(r for r, _ in ratios):.2f} of {len(rows)}")
        for _, seed in ratios[: options.show]:
            own, over_numpy, over_stream = rows[seed]
            print(f"{seed:5} {cases[seed]!s:64}{own * 1e6:9.0f} µs{over_numpy:8.2f}{over_stream:7.2f}")
    return int(any(row[1] < 1 for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
