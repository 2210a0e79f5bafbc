#!/usr/bin/env python3
"""How much longer each element takes with an awkward layout, data or machine load than without it."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tilefold as fold

OPERATIONS = ("sum", "var", "argmax", "logsumexp", "softmax", "cumsum")
ROUNDS = 5
ROUND_SECONDS = 0.05


class Side(NamedTuple):
    shape: tuple[int, int]
    axis: int
    scale: float = 1
    surroundings: Callable[[], AbstractContextManager[Any]] = nullcontext

    def seconds_per_element(self, op: str) -> float:
        x = np.random.default_rng(0).random(self.shape, np.float32) * np.float32(self.scale)
        call = partial(getattr(fold, op), x, axis=self.axis)
        call()
        with self.surroundings():
            # A mean, since a median would hide the calls that wait for a core.
            start, calls = time.perf_counter(), 0
            while (seconds := time.perf_counter() - start) < ROUND_SECONDS:
                call()
                calls += 1
        return seconds / calls / x.size


@contextmanager
def busy_core() -> Iterator[None]:
    spinning = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(spinning, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


ROWS, SMALL = Side((2000, 1000), 1), Side((200, 1000), 1)
ONE_THREAD = partial(fold.options, threads=1)
CLIFFS = {
    "Columns 4,096 apart, over 4,000": (Side((500, 4096), 0), Side((500, 4000), 0)),
    "Columns 2^17 apart, over 130,000": (Side((24, 1 << 17), 0), Side((24, 130_000), 0)),
    "Rows of 17, over 16": (Side((40_000, 17), 1), Side((40_000, 16), 1)),
    "Rows of 129, over 128": (Side((8000, 129), 1), Side((8000, 128), 1)),
    "Rows of 1,025, over 1,024": (Side((1000, 1025), 1), Side((1000, 1024), 1)),
    "17 columns, over 16": (Side((40_000, 17), 0), Side((40_000, 16), 0)),
    "Subnormals, over normal data": (ROWS._replace(scale=1e-39), ROWS),
    "One thread, over all": (ROWS._replace(surroundings=ONE_THREAD), ROWS),
    "A busy core, over one thread": (ROWS._replace(surroundings=busy_core), ROWS._replace(surroundings=ONE_THREAD)),
    "The same, for 0.8 MB": (SMALL._replace(surroundings=busy_core), SMALL._replace(surroundings=ONE_THREAD)),
}


def main() -> None:
    print(f"{'':36}", *(f"{op:>9}" for op in OPERATIONS))
    for title, sides in CLIFFS.items():
        print(f"{title:36}", end="")
        for op in OPERATIONS:
            rounds = [[side.seconds_per_element(op) for side in sides] for _ in range(ROUNDS)]
            with_it, without = np.median(rounds, axis=0)
            print(f" {with_it / without:9.2f}", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
