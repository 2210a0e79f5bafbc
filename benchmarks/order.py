"""The `order` group: order statistics in each library. A table has the operations that its library can do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cases import Case

LEVELS = [0.1, 0.5, 0.9]
LEVEL = 0.9
Table = dict[str, Callable]


def clipped_mean(median: Callable, frames: Any) -> Any:
    deviations = abs(frames - median(frames, 0))
    is_kept = deviations <= 3 * 1.4826 * median(deviations, 0)
    return (frames * is_kept).sum(0) / is_kept.sum(0)


def in_numpy(case: Case) -> Table:
    axis = case.axis

    def top_k(x: np.ndarray) -> tuple:
        positions = np.take(np.argpartition(x, -case.size, axis), range(-case.size, 0), axis)
        values = np.take_along_axis(x, positions, axis)
        order = np.argsort(-values, axis)
        return np.take_along_axis(values, order, axis), np.take_along_axis(positions, order, axis)

    return {op: partial(getattr(np, op), axis=axis) for op in ("median", "nanmedian", "sort", "argsort")} | {
        "quantile": partial(np.quantile, q=LEVELS, axis=axis),
        "nanquantile": partial(np.nanquantile, q=LEVEL, axis=axis),
        "clipped_mean": partial(clipped_mean, np.median),
        "top_k": top_k,
    }


def in_pytorch(case: Case) -> Table:
    """Its `median` is the lower of the middle two, which is less work than theirs."""
    import torch

    dim = case.axis
    return {
        "median": lambda x: x.median() if dim is None else x.median(dim),
        "nanmedian": lambda x: x.nanmedian(dim),
        "quantile": lambda x: x.quantile(torch.tensor(LEVELS, dtype=x.dtype), dim),
        "nanquantile": lambda x: x.nanquantile(LEVEL, dim),
        "clipped_mean": partial(clipped_mean, lambda x, dim: x.median(dim).values),
        "top_k": lambda x: x.topk(case.size, dim),
        "sort": lambda x: x.sort(dim),
        "argsort": lambda x: x.argsort(dim),
    }


def in_bottleneck(case: Case) -> Table:
    import bottleneck as bn

    window = {"window": case.size, "min_count": 1, "axis": case.axis}
    return {
        "median": partial(bn.median, axis=case.axis),
        "nanmedian": partial(bn.nanmedian, axis=case.axis),
        "clipped_mean": partial(clipped_mean, bn.median),
        "move_median": partial(bn.move_median, **window),
        "move_rank": partial(bn.move_rank, **window),
    }


def in_numbagg(case: Case) -> Table:
    import numbagg as nb

    return {
        "median": partial(nb.nanmedian, axis=case.axis),
        "nanmedian": partial(nb.nanmedian, axis=case.axis),
        "quantile": partial(nb.nanquantile, quantiles=LEVELS, axis=case.axis),
        "nanquantile": partial(nb.nanquantile, quantiles=LEVEL, axis=case.axis),
    }


def _as_columns(case: Case, x: np.ndarray) -> np.ndarray | None:
    """With the axis first, unless a table would need too many columns."""
    axis = case.axis or 0
    if case.group != "order" or x.size > 5000 * x.shape[axis]:
        return None
    return np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)


def with_pandas(case: Case, arrays: list) -> Callable[[], Any] | None:
    import pandas as pd

    if (columns := _as_columns(case, arrays[0])) is None:
        return None
    frame = pd.DataFrame(np.asfortranarray(columns))
    return {
        "median": frame.median,
        "nanmedian": frame.median,
        "quantile": lambda: frame.quantile(LEVELS),
        "nanquantile": lambda: frame.quantile(LEVEL),
        "move_median": lambda: frame.rolling(case.size, min_periods=1).median(),
        "move_quantile": lambda: frame.rolling(case.size, min_periods=1).quantile(LEVEL),
        "move_rank": lambda: frame.rolling(case.size, min_periods=1).rank(),
        "group_median": lambda: frame.groupby(arrays[1]).median(),
    }.get(case.op)


def with_polars(case: Case, arrays: list) -> Callable[[], Any] | None:
    import polars as pl

    if (columns := _as_columns(case, arrays[0])) is None:
        return None
    frame, each = pl.from_numpy(np.asfortranarray(columns)).fill_nan(None).rechunk(), pl.all()
    if case.op == "group_median":
        labelled = frame.with_columns(label=arrays[1])
        return lambda: labelled.group_by("label").median()
    expressions = {
        "median": [each.median()],
        "nanmedian": [each.median()],
        "quantile": [each.quantile(q, "linear").name.suffix(str(q)) for q in LEVELS],
        "nanquantile": [each.quantile(LEVEL, "linear")],
        "top_k": [each.top_k(case.size)],
        "sort": [each.sort()],
        "argsort": [each.arg_sort()],
        "move_median": [each.rolling_median(case.size, min_samples=1)],
        "move_quantile": [each.rolling_quantile(LEVEL, "linear", case.size, min_samples=1)],
    }
    return partial(frame.select, expressions[case.op]) if case.op in expressions else None


def in_tilefold(case: Case) -> Table:
    import tilefold as fold

    axis, window = case.axis, {"window": case.size, "min_count": 1, "axis": case.axis}
    return {op: partial(getattr(fold, op), axis=axis) for op in ("median", "nanmedian", "sort", "argsort")} | {
        "quantile": partial(fold.quantile, q=np.array(LEVELS), axis=axis),
        "nanquantile": partial(fold.nanquantile, q=LEVEL, axis=axis),
        "clipped_mean": fold.fuse(lambda frames: clipped_mean(np.median, frames)),
        "top_k": partial(fold.top_k, k=case.size, axis=axis),
        "move_median": partial(fold.move_median, **window),
        "move_quantile": partial(fold.move_quantile, q=LEVEL, **window),
        "move_rank": partial(fold.move_rank, **window),
        "group_median": partial(fold.group_median, num_groups=case.groups, axis=axis),
    }


def reference(case: Case, arrays: list) -> Any:
    """Clipping has a threshold, so these are computed in the data's own dtype. Ties keep their order."""
    x, axis = arrays[0], case.axis
    if case.op in ("argsort", "top_k"):
        order = np.argsort(x if case.op == "argsort" else -x, axis, kind="stable")
        best = np.take(order, range(case.size), axis)
        return order if case.op == "argsort" else (np.take_along_axis(x, best, axis), best)
    if case.op == "clipped_mean":
        return clipped_mean(np.median, x).astype(x.dtype)
    if function := (in_bottleneck(case) | in_numpy(case)).get(case.op):
        return function(*arrays)
    return with_pandas(case, arrays)().to_numpy().reshape(-1, *x.shape[1:])
