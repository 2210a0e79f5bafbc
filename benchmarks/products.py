#!/usr/bin/env python3
"""Times matrix products beside NumPy's BLAS, and attention and distances beside PyTorch: the peer's time over ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from racing import Call, race

import tilefold as fold

# Rows, depth and columns.
PRODUCTS = [
    (1024, 1024, 1024),
    (777, 300, 1111),
    (2000, 2000, 2000),
    (200, 20_000, 200),
    (8, 4096, 4096),
    (4096, 4096, 8),
]
# Heads, queries, keys and features.
ATTENTIONS = [(96, 128, 128, 64), (10, 700, 700, 80), (12, 1024, 1024, 64), (1, 8192, 8192, 64), (1, 512, 262_144, 64)]
# OpenBLAS's threads spin for about this many seconds after a call.
PAUSE = 0.12

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def compare(name: str, ours: Call, theirs: Call, tolerance: float = 1e-3) -> None:
    found, expected = np.asarray(ours(), np.float64), np.asarray(theirs(), np.float64)
    assert np.isclose(found, expected, rtol=0, atol=tolerance * abs(expected).max()).mean() > 0.999, name
    own, peer = race(ours, theirs, pause=PAUSE, rounds=9)
    print(f"{name:48}{own * 1e3:8.1f} ms{peer / own:7.2f}", flush=True)


def products() -> None:
    product = fold.fuse(lambda a, b: a @ b)
    for dtype in ("float32", "float64"):
        for rows, depth, columns in PRODUCTS:
            a, b = normal(rows, depth).astype(dtype), normal(depth, columns).astype(dtype)
            compare(f"product {dtype} {rows}x{depth}x{columns}", partial(product, a, b), partial(np.matmul, a, b))
    # BLAS has none of these dtypes, so it is given the same numbers as float32s.
    widened = fold.fuse(lambda a, b: a.astype(np.int32) @ b.astype(np.int32))
    for dtype, function in [(np.float16, product), (ml_dtypes.bfloat16, product), (np.int8, widened)]:
        a, b = ((normal(1024, 1024) * 10).astype(dtype) for _ in range(2))
        in_float32 = partial(np.matmul, a.astype(np.float32), b.astype(np.float32))
        compare(f"product {a.dtype} 1024x1024x1024", partial(function, a, b), in_float32, tolerance=1e-2)


def beside_pytorch(name: str, formula: Callable[..., Any], peer: Callable[..., Any], *arrays: np.ndarray) -> None:
    compare(name, partial(fold.fuse(formula), *arrays), partial(peer, *map(torch.from_numpy, arrays)))


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    return fold.softmax(q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5) @ v


def main() -> None:
    products()
    for heads, queries, keys, features in ATTENTIONS:
        arrays = (normal(1, heads, length, features) for length in (queries, keys, keys))
        name = f"attention {heads}x{queries}x{keys}x{features}"
        beside_pytorch(name, attention, torch.nn.functional.scaled_dot_product_attention, *arrays)
    beside_pytorch(
        "nearest 4096x2048x128",
        lambda x, y: ((x[:, None] - y) ** 2).sum(-1).argmin(1),
        lambda x, y: torch.cdist(x, y).argmin(1),
        normal(4096, 128),
        normal(2048, 128),
    )
    beside_pytorch(
        "gaussians 4096x2048x3",
        lambda x, y: np.exp(-((x[:, None] - y) ** 2).sum(-1)).sum(1),
        lambda x, y: torch.exp(-(torch.cdist(x, y) ** 2)).sum(1),
        normal(4096, 3),
        normal(2048, 3),
    )


if __name__ == "__main__":
    main()
