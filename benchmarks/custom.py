#!/usr/bin/env python3
"""Times a C softmax bound to all threads against the same body run whole, and products beside PyTorch.

The method is that of the sub-block binding in AscendNPU-IR: 5 warm-ups, 30 samples that alternate between the two
sides, the lowest and highest 10% dropped, and the median of the rest.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import tilefold as fold

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/custom_softmax"))
from softmax import softmax_along

SHAPES = [((128, 64), 1), ((256, 64), 1), ((128, 128), 1), ((64, 128), 0), ((64, 256), 0), ((128, 128), 0)]
UNSEEN = [((37, 1000), 1), ((1001, 23), 1), ((300, 77), 0)]
DEPTH = 64
Call = Callable[[], object]

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def race(*calls: Call, pause: float = 0) -> list[float]:
    """`pause` lets one side's threads stop spinning before the other's turn."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(5 + 30):
        for call, own in zip(calls, samples, strict=True):
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(sorted(own[5:])[3:-3]) for own in samples]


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


def binding(shapes: list[tuple[tuple[int, int], int]], has_product: bool, seconds: float) -> tuple[float, float]:
    """Gives the worst ratio of a single matrix, and the geometric mean of the batches'."""
    singles, batches = [], []
    print(
        f"\n{'product, softmax' if has_product else 'softmax':18}{'whole':>10}{'ratio':>7}{'batch':>7}{'whole':>10}{'ratio':>7}"
    )
    for shape, axis in shapes:
        whole, bound = race(*sides(shape, axis, 1, has_product))
        each = race(sides(shape, axis, 8, has_product)[0])[0] / 8
        batch = int(np.ceil(seconds / each))
        all_whole, all_bound = race(*sides(shape, axis, batch, has_product))
        singles.append(whole / bound)
        batches.append(all_whole / all_bound)
        label = f"{shape[0]}x{shape[1]} along {axis}"
        print(f"{label:18}{whole * 1e6:7.0f} us{singles[-1]:7.2f}{batch:7}{all_whole * 1e6:7.0f} us{batches[-1]:7.2f}")
    print(f"worst single {min(singles):.2f}, geometric mean of the batches {statistics.geometric_mean(batches):.2f}")
    return min(singles), statistics.geometric_mean(batches)


def products() -> float:
    """Gives how many times as fast as PyTorch's unfused formula the first attention is."""
    import torch

    def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
        return (q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5).softmax(-1) @ v

    def nearest(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((x[:, None] - y) ** 2).sum(-1).argmin(1)

    def gaussian(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.exp(-((x[:, None] - y) ** 2).sum(-1)).sum(1)

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a @ b

    attention_peers = {"unfused": attention, "sdpa": torch.nn.functional.scaled_dot_product_attention}
    cases = [
        (attention, [(1, 12, 1024, 64)] * 3, attention_peers),
        (attention, [(2, 5, 700, 80)] * 3, attention_peers),
        (product, [(1024, 1024)] * 2, {"matmul": product}),
        (product, [(777, 300), (300, 1111)], {"matmul": product}),
        (nearest, [(4096, 128), (2048, 128)], {"cdist": lambda x, y: torch.cdist(x, y).argmin(1)}),
        (gaussian, [(4096, 3), (2048, 3)], {"cdist": lambda x, y: torch.exp(-(torch.cdist(x, y) ** 2)).sum(1)}),
    ]
    print("\nPyTorch's time over Tilefold's")
    ratios = []
    for formula, shapes, peers in cases:
        arrays = [normal(*shape) for shape in shapes]
        calls = [partial(fold.fuse(formula), *arrays)]
        calls += [partial(peer, *map(torch.from_numpy, arrays)) for peer in peers.values()]
        assert np.isclose(calls[0](), calls[1]().numpy(), rtol=1e-3, atol=1e-3).mean() > 0.999
        ours, *theirs = race(*calls, pause=0.02)
        ratios.append(theirs[0] / ours)
        against = "  ".join(f"{name} {seconds / ours:.2f}" for name, seconds in zip(peers, theirs, strict=True))
        print(f"{formula.__name__:10}{'x'.join(map(str, shapes[0])):14}{ours * 1e3:7.1f} ms  {against}")
    return ratios[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["binding", "products"])
    parser.add_argument("--milliseconds", type=float, default=1, help="the least that a batch takes when it runs whole")
    args = parser.parse_args()
    passes = True
    if args.only != "products":
        with fold.options(threads=2):
            worst, mean = binding(SHAPES, False, args.milliseconds / 1e3)
            binding(SHAPES, True, args.milliseconds / 1e3)
            binding(UNSEEN, False, args.milliseconds / 1e3)
        passes = worst >= 0.98 and mean >= 1.9
    if args.only != "binding":
        passes = products() > 1 and passes
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
