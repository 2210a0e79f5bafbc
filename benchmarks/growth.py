#!/usr/bin/env python3
"""Memory over 100,000 shapes and 2,000 graphs, and time and memory at ten times the size.

Fails if the second half of either run adds over 16 MiB, or if an element of the larger arrays takes half as long again.
"""

import itertools
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold

STEPS = [np.abs, np.negative, np.square, np.floor, lambda x: x + 1, lambda x: x * 3, lambda x: np.minimum(x, 2)]
OPERATIONS: dict[str, Callable[..., Any]] = {
    "sum of rows": partial(fold.sum, axis=1),
    "var of columns": partial(fold.var, axis=0),
    "softmax": fold.softmax,
    "cumsum": fold.cumsum,
    "move_mean": partial(fold.move_mean, window=50),
}


def status_mib(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def stays_bounded(title: str, calls: Iterable[Callable[[], Any]], count: int) -> bool:
    sizes = [status_mib("VmRSS")]
    for done, call in enumerate(itertools.islice(calls, count), 1):
        call()
        if done % (count // 4) == 0:
            sizes.append(status_mib("VmRSS"))
    print(f"{count} {title}: {', '.join(f'{size:.0f}' for size in sizes)} MiB at each quarter", flush=True)
    return sizes[-1] - sizes[2] <= 16


def shapes() -> Iterable[Callable[[], Any]]:
    ones = np.ones(400 * 400, np.float32)
    functions = itertools.cycle([partial(fold.sum, axis=0), fold.softmax, partial(fold.cumsum, axis=1)])
    for shape in itertools.product(range(20, 400), repeat=2):
        yield partial(next(functions), ones[: math.prod(shape)].reshape(shape))


def graphs() -> Iterable[Callable[[], Any]]:
    for steps in itertools.product(STEPS, repeat=4):
        yield partial(fold.fuse(lambda x, steps=steps: reduce(lambda x, step: step(x), steps, x).sum()), np.ones(100))


def cost(function: Callable[..., Any], rows: int) -> tuple[float, float]:
    """Seconds for each element, and the MiB beyond the input and the result."""
    x = np.ones((rows, 4096), np.float32)
    result_mib = function(x).nbytes / 2**20
    fold.clear_cache()
    function(x[:1000])
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident size.
    before, samples = status_mib("VmRSS"), []
    out = function(x)
    extra = status_mib("VmHWM") - before - result_mib
    for _ in range(5):
        start = time.perf_counter()
        function(x, out=out)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) / x.size, extra


def main() -> int:
    with tempfile.TemporaryDirectory() as os.environ["TILEFOLD_CACHE_DIR"]:
        holds = [stays_bounded("shapes", shapes(), 100_000), stays_bounded("graphs", graphs(), 2000)]
        for name, function in OPERATIONS.items():
            (small, small_extra), (large, large_extra) = cost(function, 8192), cost(function, 81920)
            print(f"{name:16} 1.3 GB over 0.13 GB: {large / small:.2f} for each element; ", end="")
            print(f"{max(small_extra, 0):.0f} and {max(large_extra, 0):.0f} MiB extra", flush=True)
            holds.append(large <= 1.5 * small)
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
