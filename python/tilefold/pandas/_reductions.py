"""Reductions and cumulative functions of whole columns, or of rows."""

from typing import Any

import numpy as np
import pandas as pd

import tilefold as fold
from tilefold.pandas._blocks import Block, as_dtype, as_extension, blocks_of, is_ours, mapped

# The options that each takes here, beside `axis`, `skipna` and `numeric_only`.
OPTIONS = {
    **dict.fromkeys(("sum", "prod"), frozenset({"min_count"})),
    **dict.fromkeys(("var", "std", "sem"), frozenset({"ddof"})),
    **dict.fromkeys(("mean", "median", "min", "max", "skew", "kurt", "count"), frozenset()),
}
INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
LEAST_COUNT = {"skew": 3, "kurt": 4}


def with_gaps(data: Any, nulls: Any) -> Any:
    """Floats, with NaN for the nulls."""
    data = data if data.dtype.kind == "f" else data.astype(np.float64)
    return data if nulls is None else np.where(nulls, np.nan, data)


def is_present(data: Any, nulls: Any) -> Any:
    return ~np.isnan(data) if nulls is None else ~(nulls | np.isnan(data))


@fold.fuse
def _reduced(name: str, data: Any, nulls: Any, axis: int, options: dict[str, Any]) -> tuple[Any, Any]:
    """Skips what is missing. Gives the counts too."""
    counts, ddof = fold.count_nonzero(is_present(data, nulls), axis), options.get("ddof", 1)
    kept = {} if nulls is None else {"where": ~nulls}
    if name == "count":
        return counts, counts
    if name in ("sum", "prod", "mean"):
        return getattr(fold, f"nan{name}")(data, axis, **kept), counts
    if name in ("min", "max") and data.dtype.kind != "f":
        limits = (False, True) if data.dtype.kind == "b" else (np.iinfo(data.dtype).min, np.iinfo(data.dtype).max)
        return getattr(fold, name)(data, axis, initial=limits[name == "min"], **kept), counts
    if name in ("var", "std", "sem"):
        spread = (fold.nanvar if name == "var" else fold.nanstd)(data, axis, ddof=ddof, **kept)
        return (spread / np.sqrt(counts) if name == "sem" else spread), counts
    x = with_gaps(data, nulls)
    if name in LEAST_COUNT:
        result = (fold.nanskew if name == "skew" else fold.nankurtosis)(x, axis, bias=False)
        return np.where(counts < LEAST_COUNT[name], np.nan, result), counts
    return getattr(fold, f"nan{name}")(x, axis), counts


def _of_block(name: str, block: Block, axis: int, skipna: bool, options: dict[str, Any]) -> tuple[Any, Any]:
    """The results, and which of them are null."""
    result, counts = _reduced(name, block.data, block.nulls, axis, options)
    least = options.get("min_count", 0 if name in ("sum", "prod", "count") else 1)
    return result, counts < (least if skipna else max(least, block.data.shape[axis]))


def _sample_of(block: Block) -> Any:
    return as_dtype(np.tile([0, 1, 1, 1], (len(block.data), 1)).astype(block.data.dtype), block.dtype)


def quantiles(table: Any, axis: int, q: Any = 0.5, interpolation: str = "linear") -> Any:
    levels = np.atleast_1d(np.asarray(q, np.float64))
    table = table.T if axis == 1 else table
    is_plain = is_ours(table) and all(block.dtype == block.data.dtype != bool for block, _ in blocks_of(table))
    if not is_plain or interpolation not in INTERPOLATIONS:
        return NotImplemented

    def of_block(block: Block) -> Any:
        result = fold.nanquantile(block.data, levels, 1, method=interpolation).T
        # pandas keeps float32 only beside NaN.
        return result.astype(np.float32) if block.dtype == np.float32 and np.isnan(fold.max(block.data)) else result

    result = mapped(table, of_block, pd.Index(levels))
    result = result.__finalize__(table) if table.ndim == 2 else result
    return result if np.ndim(q) > 0 else result.iloc[0]


def reduced(table: Any, name: str, axis: int, skipna: bool, options: dict[str, Any]) -> Any:
    """Gives NotImplemented if pandas' rules for these dtypes are not followed here."""
    blocks = blocks_of(table)
    if axis == 1 and (len(blocks) > 1 or not isinstance(blocks[0][0].dtype, np.dtype)):
        return NotImplemented
    parts = [_of_block(name, block, 1 - axis, skipna, options) for block, _ in blocks]
    has_nulls = any(nulls.any() for _, nulls in parts)
    # pandas shows the dtype and the labels, on a few made-up rows.
    sample = mapped(table, _sample_of, pd.RangeIndex(4))
    like = getattr(sample, name)(**({"axis": axis} if table.ndim == 2 else {}), **({} if skipna else {"skipna": False}))
    if table.ndim == 1:
        return _of_series(*parts[0], like, table.dtype)
    if like.dtype == object or (has_nulls and like.dtype.kind != "f"):
        return NotImplemented
    plain = getattr(like.dtype, "numpy_dtype", like.dtype)
    results, nulls = (
        np.concatenate(each) for each in zip(*((x.astype(plain), gaps) for x, gaps in parts), strict=True)
    )
    if axis == 0:
        order = np.argsort(np.concatenate([places for _, places in blocks]))
        results, nulls = results[order], nulls[order]
    values = as_dtype(results[None], like.dtype, nulls[None])
    return like._constructor(
        values[0] if values.ndim == 2 else values, table.axes[1 - axis], name=like.name, copy=False
    )


def _of_series(result: Any, nulls: Any, like: Any, dtype: Any) -> Any:
    if not isinstance(dtype, np.dtype) and (nulls[0] or np.isnan(result[0])):
        return pd.NA
    if nulls[0]:
        return type(like)(np.nan) if isinstance(like, float | np.floating) else np.nan
    return type(like)(result[0])


@fold.fuse
def _accumulated(name: str, data: Any, nulls: Any, axis: int, skipna: bool) -> tuple[Any, Any]:
    kept = {} if nulls is None else {"where": ~nulls}
    if not skipna:
        return getattr(fold, name)(data, axis), None if nulls is None else fold.cummax(nulls, axis)
    result = getattr(fold, f"nan{name}")(data, axis, **kept)
    return (np.where(np.isnan(data), data, result) if data.dtype.kind == "f" else result), nulls


def accumulated(table: Any, name: str, axis: int, skipna: bool) -> Any:
    """A missing element stays missing. Without `skipna`, so are all that follow it."""
    blocks = blocks_of(table)
    is_one_block = len(blocks) == 1 and isinstance(blocks[0][0].dtype, np.dtype)
    if axis == 1 and not (is_one_block and (np.diff(blocks[0][1]) == 1).all()):
        return NotImplemented
    # Arrow's sums keep the dtype of narrow integers, and refuse to overflow.
    if any(isinstance(block.dtype, pd.ArrowDtype) and not block.is_float for block, _ in blocks):
        return NotImplemented

    def of_block(block: Block) -> Any:
        result, nulls = _accumulated(name, block.data, block.nulls, 1 - axis, skipna)
        if isinstance(block.dtype, np.dtype):
            return result
        dtype = getattr(pd.Series([1], dtype=block.dtype), name)().dtype
        return as_extension(result.astype(dtype.numpy_dtype, copy=False), dtype, nulls)

    return mapped(table, of_block, table.index).__finalize__(table)
