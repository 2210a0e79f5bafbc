#!/usr/bin/env python3
"""What Tilefold costs beside the work itself. Each figure is the median over new processes."""

import os
import statistics
import subprocess
import sys
import tempfile

PROCESSES = 9
PREAMBLE = """
from time import perf_counter
from timeit import repeat
import numpy as np

def ms(call):
    start = perf_counter()
    call()
    return (perf_counter() - start) * 1e3

def warm_us(call):
    return min(repeat(call, number=10**4)) * 100

def peak_kib():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

def extra_mb(call):
    before = peak_kib()
    call()
    return (peak_kib() - before) / 1024
"""
TILEFOLD = "import tilefold as fold; "
SMALL = TILEFOLD + "x = np.ones((300, 300), np.float32); "
GIGABYTE = TILEFOLD + "x = np.ones((2**14, 2**14), np.float32); "
FORMULA = (
    "norm = fold.fuse(lambda x, w, b: "
    "(x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b); "
)
POINTS = TILEFOLD + (
    "p = np.ones((200_000, 16), np.float32); "
    "nearest = fold.fuse(lambda p, c: ((p[:, None] - c[None]) ** 2).sum(2).min(1)); "
)
TINY = SMALL + FORMULA + "v = x[0, :16]; "
FIRST_CALLS = {
    "first sum of rows, ms": SMALL + "print(ms(lambda: fold.sum(x, 1)))",
    "first nanstd of columns, ms": SMALL + "print(ms(lambda: fold.nanstd(x, 0)))",
    "first layer_norm, ms": SMALL + "print(ms(lambda: fold.layer_norm(x, x[0], x[1])))",
    "first fused layer norm formula, ms": SMALL + FORMULA + "print(ms(lambda: norm(x, x[0], x[1])))",
    "first softmax, ms": SMALL + "print(ms(lambda: fold.softmax(x)))",
    "first cumsum of rows, ms": SMALL + "print(ms(lambda: fold.cumsum(x, 1)))",
    "first nearest of 200000x1000x16, extra MiB": POINTS + "print(extra_mb(lambda: nearest(p, p[:1000])))",
    "first sum of 1 GiB, extra MiB": GIGABYTE + "print(extra_mb(lambda: fold.sum(x)))",
    "first var of 1 GiB's columns, extra MiB": GIGABYTE + "print(extra_mb(lambda: fold.var(x, 0)))",
    "first cumsum of 1 GiB in place, extra MiB": GIGABYTE + "print(extra_mb(lambda: fold.cumsum(x, out=x.ravel())))",
}
OTHERS = {
    "import after NumPy's, ms": "print(ms(lambda: __import__('tilefold')))",
    "warm sum of 16 elements, µs": TINY + "print(warm_us(lambda: fold.sum(v)))",
    "warm cumsum of 16, µs": TINY + "print(warm_us(lambda: fold.cumsum(v)))",
    "warm layer_norm of 16, µs": TINY + "print(warm_us(lambda: fold.layer_norm(v, v, v)))",
    "warm fused layer norm formula of 16, µs": TINY + "print(warm_us(lambda: norm(v, v, v)))",
    "warm ten element-wise operations on 16, µs": TINY
    + "ten = fold.fuse(lambda x, y: np.sqrt(np.abs((x * y + 1) * (x - y) / 2 + x * x) + 3))\n"
    + "print(warm_us(lambda: ten(v, v)))",
}


def median_of(code: str, shares_cache: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        caches = [folder if shares_cache else f"{folder}/{i}" for i in range(PROCESSES)]
        command = [sys.executable, "-c", PREAMBLE + code]
        # An installed package has its bytecode.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        return statistics.median(
            float(subprocess.check_output(command, env=environment | {"TILEFOLD_CACHE_DIR": cache})) for cache in caches
        )


if __name__ == "__main__":
    print(f"{'':42} {'compiling':>10} {'from disk':>10}")
    for name, code in FIRST_CALLS.items():
        print(f"{name:42} {median_of(code, False):10.1f} {median_of(code, True):10.1f}", flush=True)
    for name, code in OTHERS.items():
        print(f"{name:42} {'':10} {median_of(code, True):10.2f}")
