#!/usr/bin/env python3
"""What Tilefold costs beside the work itself. Each figure is the median over new processes."""

import os
import statistics
import subprocess
import sys
import tempfile

PROCESSES = 9
PREAMBLE = """
from resource import RUSAGE_SELF, getrusage
from time import perf_counter
from timeit import repeat
import numpy as np

def ms(call):
    start = perf_counter()
    call()
    return (perf_counter() - start) * 1e3

def extra_mb(call):
    before = getrusage(RUSAGE_SELF).ru_maxrss
    call()
    return (getrusage(RUSAGE_SELF).ru_maxrss - before) / 1024
"""
TILEFOLD = "import tilefold as fold; "
SMALL = TILEFOLD + "x = np.ones((300, 300), np.float32); "
GIGABYTE = TILEFOLD + "x = np.ones((2**14, 2**14), np.float32); "
FIRST_CALLS = {
    "first sum of rows, ms": SMALL + "print(ms(lambda: fold.sum(x, 1)))",
    "first nanstd of columns, ms": SMALL + "print(ms(lambda: fold.nanstd(x, 0)))",
    "first sum of 1 GiB, extra MiB": GIGABYTE + "print(extra_mb(lambda: fold.sum(x)))",
    "first var of 1 GiB's columns, extra MiB": GIGABYTE + "print(extra_mb(lambda: fold.var(x, 0)))",
}
OTHERS = {
    "import after NumPy's, ms": "print(ms(lambda: __import__('tilefold')))",
    "warm sum of 16 elements, µs": SMALL + "v = x[0, :16]; print(min(repeat(lambda: fold.sum(v), number=10**4)) * 100)",
}


def median_of(code: str, shares_cache: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        caches = [folder if shares_cache else f"{folder}/{i}" for i in range(PROCESSES)]
        command = [sys.executable, "-c", PREAMBLE + code]
        return statistics.median(
            float(subprocess.check_output(command, env=os.environ | {"TILEFOLD_CACHE_DIR": cache})) for cache in caches
        )


if __name__ == "__main__":
    print(f"{'':42} {'compiling':>10} {'from disk':>10}")
    for name, code in FIRST_CALLS.items():
        print(f"{name:42} {median_of(code, False):10.1f} {median_of(code, True):10.1f}", flush=True)
    for name, code in OTHERS.items():
        print(f"{name:42} {'':10} {median_of(code, True):10.2f}")
