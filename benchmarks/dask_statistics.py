#!/usr/bin/env python3
"""Minimum, maximum, mean and deviation of 4 GB of float32 with NaN, beside Dask's own; then a worker's memory.

Fails if Tilefold is under 3 times as fast, or if ten times the chunks take a worker over 1.25 times the memory.
"""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import tilefold as fold

CHUNK = (1000, 10_000)  # 40 MB.
CHUNK_COUNT = 100
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def summary(x: Any, axis: int | None) -> tuple[Any, ...]:
    return np.nanmin(x, axis), np.nanmax(x, axis), np.nanmean(x, axis), np.nanstd(x, axis)


def made_up(count: int) -> Any:
    def chunk(block_id: tuple[int, ...]) -> Any:
        values = np.random.default_rng(block_id[0]).random(CHUNK, np.float32)
        values[values < 0.01] = np.nan
        return values

    return da.map_blocks(chunk, chunks=((CHUNK[0],) * count, (CHUNK[1],)), meta=np.empty((0, 0), np.float32))


def speed_up(scheduler: str, x: Any, axis: int | None) -> float:
    """Building the graph counts, but making the data does not."""
    seconds: list[list[float]] = [[], []]
    results: list[Any] = [None, None]
    for _ in range(3):
        for i, function in enumerate((summary, fold.fuse(summary))):
            start = time.perf_counter()
            results[i] = dask.compute(*function(x, axis))
            seconds[i].append(time.perf_counter() - start)
    np.testing.assert_allclose(*results, rtol=1e-3)
    theirs, ours = map(statistics.median, seconds)
    print(
        f"{scheduler:10} axis={axis!s:5} Dask {theirs:6.2f} s   Tilefold {ours:5.2f} s {theirs / ours:6.1f}", flush=True
    )
    return theirs / ours


def cluster() -> Any:
    return LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK)


def peak_kib() -> int:
    """Not `ru_maxrss`, which a process inherits from its parent."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def peak_bytes(count: int) -> int:
    """The higher peak memory of two new workers, which make each chunk as it is needed."""
    with cluster() as workers, Client(workers) as client:
        dask.compute(*fold.fuse(summary)(made_up(count), 0))
        peak: int = 1024 * max(client.run(peak_kib).values())
    print(f"{count:5} chunks of 40 MB: a worker peaks at {peak / 1e6:.0f} MB", flush=True)
    return peak


def main() -> int:
    # First, since a new process inherits the peak of its parent.
    few, many = peak_bytes(CHUNK_COUNT), peak_bytes(10 * CHUNK_COUNT)
    with cluster() as workers, Client(workers):
        ratios = [speed_up("processes", made_up(CHUNK_COUNT).persist(), None)]
    x = made_up(CHUNK_COUNT).persist()
    ratios += [speed_up("threads", x, axis) for axis in (None, 0, 1)]
    return int(min(ratios) < 3 or many > 1.25 * few)


if __name__ == "__main__":
    sys.exit(main())
