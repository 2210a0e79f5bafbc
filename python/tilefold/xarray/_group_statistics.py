"""The statistics of groups, on arrays in memory or in chunks."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

import tilefold as fold
from tilefold._arrays.conversion import is_lazy
from tilefold.xarray._labels import with_nan
from tilefold.xarray._statistics import skips

Options = Mapping[str, Any]


@fold.fuse
def _by_group(
    name: str, x: Any, codes: Any, count: int, axes: tuple[int, ...], is_skipping: bool, options: Options
) -> Any:
    groups = {"labels": np.broadcast_to(codes, [x.shape[axis] for axis in axes]), "num_groups": count, "axis": axes}
    options = dict(options)
    min_count = options.pop("min_count", None)
    result = getattr(fold, f"group_{name}")(x != 0 if name in ("any", "all") else x, **groups, **options)
    if min_count:
        result = np.where(fold.group_count(x, **groups) >= min_count, result, np.nan)
    if is_skipping or x.dtype.kind in "biu":
        return result
    return np.where(fold.group_any(np.isnan(x), **groups), np.nan, result)


def grouped(
    name: str, x: Any, codes: Any, count: int, axes: tuple[int, ...], skipna: bool | None = None, **options: Any
) -> Any:
    """`codes` broadcast to the extents of `axes`. The groups take the lowest one's place, after any levels of `q`."""
    has_nulls = isinstance(x, np.ma.MaskedArray)
    # As in xarray, `min_count` applies only when missing elements are skipped.
    if not (skipna or (skipna is None and (has_nulls or x.dtype.kind not in "biu"))):
        options.pop("min_count", None)
    if has_nulls and name not in ("sum", "prod", "count"):
        # A group of only nulls gives NaN, so the data must be floats.
        x = (
            x
            if name in ("min", "max", "first", "last") and grouped("count", x, codes, count, axes).all()
            else with_nan(x)
        )
    if is_lazy(x) and not is_lazy(codes) and (cuts := _cuts_between_groups(name, x, codes, count, axes)) is not None:
        return _in_whole_groups(name, x, codes.reshape(-1), axes, cuts, {"skipna": skipna, **options})
    return _by_group(name, x, codes, count, axes, skips(skipna), options)


def _cuts_between_groups(name: str, x: Any, codes: Any, count: int, axes: tuple[int, ...]) -> Any:
    """If the groups follow each other along one axis, as in resampling: the starts of groups next to those of chunks.

    Otherwise each task would hold a state for every group of the whole array. That is better only if they are few.
    """
    if codes.size != codes.shape[0] or codes.size != x.shape[axes[0]]:
        return None
    places = np.flatnonzero(codes >= 0)
    steps = np.diff(codes.reshape(-1)[places], prepend=-1)
    if not len(places) or (steps < 0).any():
        return None
    starts, lengths = places[steps > 0], x.chunks[axes[0]]
    longest = np.diff(starts, append=codes.size).max()
    if name not in ("median", "quantile") and longest > max(2 * max(lengths), count):
        return None
    first_groups = np.unique([0, *np.searchsorted(starts, np.cumsum(lengths)).tolist(), count])
    return first_groups, np.array([0, *starts[first_groups[1:-1]], codes.size])


def _of_chunk(name: str, axes: tuple[int, ...], options: Options, x: Any, codes: Any) -> Any:
    first = codes[codes >= 0].min()
    own = np.where(codes < 0, -1, codes - first).reshape(-1, *[1] * (len(axes) - 1))
    # Dask already runs a task on each of its threads.
    with fold.options(threads=1):
        return grouped(name, np.asarray(x), own, int(own.max()) + 1, axes, **options)


def _in_whole_groups(name: str, x: Any, codes: Any, axes: tuple[int, ...], cuts: Any, options: Options) -> Any:
    import dask.array as da

    from tilefold._dask.cluster import check_scheduler

    check_scheduler(name)
    group_counts, lengths = (tuple(np.diff(ends).tolist()) for ends in cuts)
    x = x.rechunk({axes[0]: lengths} | dict.fromkeys(axes[1:], -1))
    work = functools.partial(_of_chunk, name, axes, options)
    example = work(np.ones((1,) * x.ndim, x.dtype), np.zeros(1, np.int64))
    levels = {x.ndim: len(options["q"])} if np.ndim(options.get("q", 0)) else {}
    kept = [axes[0] if axis == min(axes) else axis for axis in range(x.ndim) if axis == min(axes) or axis not in axes]
    operands = x, tuple(range(x.ndim)), da.from_array(codes, (lengths,)), axes[:1]
    layout = {"new_axes": levels, "adjust_chunks": {axes[0]: group_counts}, "concatenate": True}
    return da.blockwise(
        work, (*levels, *kept), *operands, **layout, dtype=example.dtype, meta=example, token=f"group_{name}"
    )
