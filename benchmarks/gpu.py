"""Times Tilefold on a GPU beside PyTorch (eager and compiled), CuPy, CUB and a copy. Exits 1 if a target is missed.

Usage: gpu.py CUB_LIBRARY [WORD]    With a word, only the cases whose names have it are run.
"""

import ctypes
import math
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import torch
from gpu_cases import CASES, Case

LEAST_SHARE_OF_COPY = 0.85
LEAST_GEOMEAN = 1.2
LEAST_RATIO = 0.9
TOLERANCES = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 2e-2}
ROUNDS, CALLS = 7, 5
PEERS = ("eager", "compiled", "cupy", "cub")


def milliseconds(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The contenders take turns. A first call that is not timed keeps the queue full, so the host's time is hidden."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            call()
            start.record()
            for _ in range(CALLS):
                call()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) / CALLS)
    return {name: statistics.median(times) for name, times in samples.items()}


def cub_call(function: Any, x: torch.Tensor, like: torch.Tensor) -> Callable[[], torch.Tensor]:
    scratch, y = torch.empty(2**26, dtype=torch.uint8, device=x.device), torch.empty_like(like)
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_void_p] * 2, *[ctypes.c_int] * 2]

    def call() -> torch.Tensor:
        rows = x.numel() // x.shape[-1]
        if status := function(scratch.data_ptr(), scratch.numel(), x.data_ptr(), y.data_ptr(), rows, x.shape[-1]):
            raise RuntimeError(f"CUB fails with status {status}")
        return y

    return call


def can_run(name: str, call: Callable[[], Any]) -> bool:
    """A peer may lack a dtype, or fail to compile."""
    try:
        call()
    except Exception as error:
        print(f"    {name} is left out: {type(error).__name__}: {str(error)[:200]}")
        return False
    return True


def measure(case: Case, cub: ctypes.CDLL | None) -> tuple[dict[str, float], float]:
    """Each contender's time, and our share of the copy's bandwidth."""
    tensors = [torch.rand(shape, device="cuda").to(getattr(torch, case.dtype)) for shape in case.shapes]
    result = case.ours(*tensors)
    right = case.torch(*(tensor.double() for tensor in tensors))
    tolerance = TOLERANCES[case.dtype]
    torch.testing.assert_close(result, right.to(result.dtype), rtol=tolerance, atol=tolerance)
    torch.compiler.reset()
    calls = {
        "copy": partial(torch.empty_like(tensors[0]).copy_, tensors[0]),
        "ours": partial(case.ours, *tensors),
        "eager": partial(case.torch, *tensors),
        "compiled": partial(torch.compile(case.torch, dynamic=False), *tensors),
        "cupy": lambda: case.numpy(cupy, *map(cupy.from_dlpack, tensors)),
    }
    if case.cub and cub:
        calls["cub"] = cub_call(getattr(cub, f"cub_{case.cub}"), tensors[0], result)
    times = milliseconds({name: call for name, call in calls.items() if name not in PEERS or can_run(name, call)})
    moved = sum(tensor.nbytes for tensor in [*tensors, result])
    return times, moved / times["ours"] / (2 * tensors[0].nbytes / times["copy"])


def main(library: str, word: str = "") -> bool:
    cub = ctypes.CDLL(library) if Path(library).exists() else None
    print(f"{torch.cuda.get_device_name()}, in ms")
    print(f"{'':44}" + "".join(f"{name:>10}" for name in ("copy", "ours", *PEERS, "of copy", "vs best")))
    ratios, slow, failed = [], [], []
    for case in (case for case in CASES if word in case.name):
        try:
            times, share = measure(case, cub)
        except Exception as error:
            print(f"{case.name} FAILS: {type(error).__name__}: {str(error)[:1000]}", flush=True)
            failed.append(case.name)
            continue
        ratios.append(min(times.get(peer, math.inf) for peer in PEERS) / times["ours"])
        cells = (f"{times[name]:10.3f}" if name in times else " " * 10 for name in ("copy", "ours", *PEERS))
        print(f"{case.name:44}{''.join(cells)}{share:10.0%}{ratios[-1]:10.2f}", flush=True)
        if case.is_bound_by_memory and share < LEAST_SHARE_OF_COPY:
            slow.append(case.name)
    geomean = statistics.geometric_mean(ratios)
    print(f"geometric mean against the fastest peer: {geomean:.2f} (target {LEAST_GEOMEAN})")
    print(f"worst: {min(ratios):.2f} (target {LEAST_RATIO}); failed: {'; '.join(failed) or 'none'}")
    print(f"under {LEAST_SHARE_OF_COPY:.0%} of the copy's bandwidth: {'; '.join(slow) or 'none'}")
    return geomean >= LEAST_GEOMEAN and min(ratios) >= LEAST_RATIO and not slow and not failed


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]) if 1 < len(sys.argv) < 4 else __doc__)
