"""The cases of the group `vocabulary`: stencils, joins, indexing, counting and complex numbers, in each library."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

BINS = 100
BAGS, BAG_SIZE = 20_000, 20
EARTH_KM = 6371.0
Table = dict[str, Callable]


def inputs(op: str, shape: tuple[int, ...], dtype: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0)

    def uniform(*extents: int) -> np.ndarray:
        return rng.random(extents, np.finfo(dtype).dtype)

    match op:
        case "rotary":
            angles = np.arange(shape[-2])[:, None] * 1e-4 ** np.tile(np.linspace(0, 1, shape[-1] // 2), 2)
            return [uniform(*shape), np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)]
        case "haversine":
            return [(uniform(*shape) - 0.5) * span for span in (180, 360, 180, 360)]
        case "label_loss":
            return [uniform(*shape) * 10, rng.integers(0, shape[1], shape[0])]
        case "embedding_bag":
            return [uniform(*shape), rng.integers(0, shape[0], (BAGS, BAG_SIZE))]
        case "coherence":
            return [uniform(*shape) + 1j * uniform(*shape) for _ in range(2)]
    return [uniform(*shape)]


def _neighbours(x):
    rows, columns, depth = (n - 2 for n in x.shape)
    return [x[i : i + rows, j : j + columns, k : k + depth] for i, j, k in itertools.product(range(3), repeat=3)]


def formulas(xp: Any) -> Table:
    """As a NumPy user writes them; `xp` is numpy, jax.numpy or torch."""

    def stencil_27(x):
        total, *others = _neighbours(x)
        for other in others:
            total = total + other
        return total / 27

    def rotary(x, cos, sin):
        half = x.shape[-1] // 2
        return x * cos + xp.concatenate([-x[..., half:], x[..., :half]], -1) * sin

    def haversine(*degrees):
        lat1, lon1, lat2, lon2 = map(xp.deg2rad, degrees)
        h = xp.sin((lat2 - lat1) / 2) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
        return 2 * EARTH_KM * xp.arcsin(xp.sqrt(h))

    def label_loss(x, labels):
        low = x - x.max(1, keepdims=True)
        log_p = low - xp.log(xp.exp(low).sum(1, keepdims=True))
        return -log_p[xp.arange(len(x)), labels].mean()

    def coherence(x, y):
        return abs((x * y.conj()).mean(0)) ** 2 / ((abs(x) ** 2).mean(0) * (abs(y) ** 2).mean(0))

    return {
        "stencil_5": lambda x: 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]),
        "stencil_27": stencil_27,
        "rotary": rotary,
        "haversine": haversine,
        "histogram": lambda x: xp.histogram(x, BINS, (0, 1))[0],
        "label_loss": label_loss,
        "embedding_bag": lambda table, ids: table[ids].mean(1),
        "coherence": coherence,
    }


def in_pytorch() -> Table:
    import torch
    from torch.nn import functional

    return formulas(torch) | {
        "histogram": lambda x: torch.histc(x, BINS, 0, 1),
        "label_loss": functional.cross_entropy,
        "embedding_bag": lambda table, ids: functional.embedding_bag(ids, table),
    }


def in_numexpr() -> Table:
    """It has no indexing, and its reductions run on one thread, so NumPy does those."""
    from numexpr import evaluate

    def total(parts, weight):
        names = {f"x{i}": part for i, part in enumerate(parts)}
        return evaluate(f"weight * ({' + '.join(names)})", names | {"weight": parts[0].dtype.type(weight)})

    def rotary(x, cos, sin):
        half = x.shape[-1] // 2
        turned = np.concatenate([-x[..., half:], x[..., :half]], -1)
        return evaluate("x * c + turned * s", {"x": x, "c": cos, "turned": turned, "s": sin})

    def haversine(a, b, c, d):
        h = "sin((c - a) * r / 2)**2 + cos(a * r) * cos(c * r) * sin((d - b) * r / 2)**2"
        return evaluate(f"{2 * EARTH_KM} * arcsin(sqrt({h}))", {"a": a, "b": b, "c": c, "d": d, "r": np.pi / 180})

    def label_loss(x, labels):
        top = x.max(1, keepdims=True)
        sums = evaluate("exp(x - top)", {"x": x, "top": top}).sum(1)
        return (np.log(sums) + top[:, 0] - x[np.arange(len(x)), labels]).mean()

    return {
        "stencil_5": lambda x: total([x[1:-1, 1:-1], x[:-2, 1:-1], x[2:, 1:-1], x[1:-1, :-2], x[1:-1, 2:]], 0.2),
        "stencil_27": lambda x: total(_neighbours(x), 1 / 27),
        "rotary": rotary,
        "haversine": haversine,
        "label_loss": label_loss,
    }
