#!/usr/bin/env python3
"""Times a C softmax bound to all threads against the same body run whole.

The method is that of the sub-block binding in AscendNPU-IR: 5 warm-ups, 30 samples that alternate between the two
sides, the lowest and highest 10% dropped, and the median of the rest. `limit` is the ratio that two plain
threads reach on the batch, if the second is already spinning; a shared machine keeps that below 2.
"""

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from racing import Call, race

import tilefold as fold

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/custom_softmax"))
from softmax import c_library, softmax_along

SHAPES = [((128, 64), 1), ((256, 64), 1), ((128, 128), 1), ((64, 128), 0), ((64, 256), 0), ((128, 128), 0)]
UNSEEN = [((37, 1000), 1), ((1001, 23), 1), ((300, 77), 0)]
DEPTH = 64

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def sides(shape: tuple[int, int], axis: int, batch: int, has_product: bool) -> list[Call]:
    arrays = (
        [normal(batch, shape[0], DEPTH), normal(batch, DEPTH, shape[1])] if has_product else [normal(batch, *shape)]
    )
    calls = []
    for op in (softmax_along(axis, bind=False), softmax_along(axis)):
        function = fold.fuse(lambda a, b, op=op: op(a @ b, 0.125)) if has_product else lambda x, op=op: op(x, 0.125)
        calls.append(partial(function, *arrays))
    np.testing.assert_array_equal(calls[0](), calls[1]())
    return calls


@cache
def seconds_for_pair() -> Callable[..., float]:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("spinning_pair.c"), Path(folder, "pair.so")
        subprocess.run(["cc", "-O2", "-pthread", "-shared", "-fPIC", source, "-o", built], check=True)
        function = ctypes.CDLL(str(built)).seconds_for_pair
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64] * 4
    return function


def limit(shape: tuple[int, int], axis: int, batch: int) -> float:
    body = getattr(c_library(), f"softmax_along_{axis}")
    x, out = fold.softmax(normal(batch, *shape)), fold.softmax(normal(batch, *shape))  # These start on a cache line.
    pair = partial(seconds_for_pair(), body, x.ctypes.data, out.ctypes.data, batch, *shape, axis)
    whole, shared = race(partial(softmax_along(axis, bind=False), x, 0.125, out=out), pair)
    return whole / shared


def binding(shapes: list[tuple[tuple[int, int], int]], has_product: bool, seconds: float) -> tuple[float, float]:
    """Gives the worst ratio of a single matrix, and the geometric mean of the batches'."""
    singles, batches, limits = [], [], []
    print(f"\n{'product, softmax' if has_product else 'softmax':18}     whole  ratio  batch     whole  ratio  limit")
    for shape, axis in shapes:
        whole, bound = race(*sides(shape, axis, 1, has_product))
        batch = int(np.ceil(seconds / (race(sides(shape, axis, 8, has_product)[0])[0] / 8)))
        all_whole, all_bound = race(*sides(shape, axis, batch, has_product))
        singles.append(whole / bound)
        batches.append(all_whole / all_bound)
        limits.append(limit(shape, axis, batch))
        single = f"{f'{shape[0]}x{shape[1]} along {axis}':18}{whole * 1e6:7.0f} us{singles[-1]:7.2f}"
        print(f"{single}{batch:7}{all_whole * 1e6:7.0f} us{batches[-1]:7.2f}{limits[-1]:7.2f}")
    mean, mean_limit = map(statistics.geometric_mean, (batches, limits))
    print(
        f"worst single {min(singles):.2f}; geometric mean of the batches {mean:.2f}, and of the limits {mean_limit:.2f}"
    )
    return min(singles), mean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--milliseconds", type=float, default=1, help="the minimum time of a batch when it is not tiled"
    )
    args = parser.parse_args()
    with fold.options(threads=2):
        worst, mean = binding(SHAPES, False, args.milliseconds / 1e3)
        binding(SHAPES, True, args.milliseconds / 1e3)
        binding(UNSEEN, False, args.milliseconds / 1e3)
    return 0 if worst >= 0.98 and mean >= 1.9 else 1


if __name__ == "__main__":
    sys.exit(main())
