"""Windows of a duration, over times that need not be evenly spaced.

Cut the time axis into *stretches* of that duration. A window is then the end of one stretch and the start of the next,
so two scans that restart at each stretch give all the windows, and nothing is ever subtracted.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tilefold as fold
from tilefold._functions.spans import Span
from tilefold._functions.trace_cache import traced_once
from tilefold.pandas._blocks import Block
from tilefold.pandas._window_base import observed, present

STATISTICS = ("sum", "mean", "min", "max", "var", "std", "count")
# Columns are taken in pieces of about this many elements, so that the scans' results stay in the cache.
_PIECE_ELEMENTS = 1 << 18
# Within this many binary orders of 1, no sum of squares leaves the range. Other data is also taken scaled by 2**_SHIFT.
_SAFE_EXPONENT, _SHIFT = 400, 600

State = tuple[Any, ...]


@fold.fuse
def _extreme_steps(times: Any) -> tuple[Any, Any]:
    steps = times[1:] - times[:-1]
    return steps.min(), steps.max()


def span_if_regular(times: Any, duration: int, is_centred: bool, closed: str | None) -> Span | None:
    """Over evenly spaced times, every window has the same elements around it."""
    step, largest = map(int, _extreme_steps(times)) if len(times) > 1 else (1, 1)
    if step != largest or step <= 0 or (is_centred and duration % 2):
        return None
    back, ahead = (duration // 2,) * 2 if is_centred else (duration, 0)
    return Span((back - (closed not in ("left", "both"))) // step, (ahead - (closed in ("left", "neither"))) // step)


@fold.fuse
def _longest(starts: Any, ends: Any) -> Any:
    return (ends - starts).max()


@fold.fuse
def _stretch_starts(times: Any, duration: int) -> Any:
    stretches = np.abs(times - times[0]) // duration
    return np.concatenate([np.ones(1, bool), stretches[1:] != stretches[:-1], np.ones(1, bool)])


class Windows(NamedTuple):
    starts: Any
    ends: Any  # One past each window's last element.
    is_first: Any  # Whether each element is the first of its stretch. There is one more at the end.

    @staticmethod
    def of(times: Any, duration: int, starts: Any, ends: Any) -> "Windows":
        return Windows(starts, ends, _stretch_starts(times, duration))


def _merged_moments(a: State, b: State) -> State:
    """(count, origin, the sum of deviations from it, the sum of their squares). The origin is one of the elements."""
    origin = np.where(a[0] > 0, a[1], b[1])
    shift = b[1] - origin
    deviations = b[2] + b[0] * shift
    return a[0] + b[0], origin, a[2] + deviations, a[3] + b[3] + shift * (b[2] + deviations)


def _merged_sums(a: State, b: State) -> State:
    """(count, sum, its rounding error)."""
    total = a[1] + b[1]
    from_b = total - a[1]
    return a[0] + b[0], total, (a[2] + b[2]) + ((a[1] - (total - from_b)) + (b[1] - from_b))


def _monoid_of(name: str) -> tuple[Callable[[State, State], State], State]:
    """The first scalar of each state is a count."""
    if name in ("var", "std"):
        return _merged_moments, (0.0,) * 4
    if name in ("sum", "mean"):
        return _merged_sums, (0.0,) * 3
    operation, identity = {"min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}.get(name, (np.add, 0.0))
    return lambda a, b: (a[0] + b[0], operation(a[1], b[1])), (0.0, identity)


def _finished(name: str, state: State, ddof: int) -> Any:
    count = state[0]
    if name in ("var", "std"):
        squares = np.maximum(state[3] - state[2] * state[2] / count, 0)
        variance = np.where(count > ddof, squares / (count - ddof), np.nan)
        return np.sqrt(variance) if name == "std" else variance
    if name == "mean":
        # The halves of the rough mean's digits have exact products, so the mean of equal values is that value.
        rough = state[1] / count
        spread = rough * (2.0**27 + 1)
        high = spread - (spread - rough)
        return rough + (((state[1] - high * count) - (rough - high) * count) + state[2]) / count
    return state[1] + state[2] if name == "sum" else state[1]


def _scanned(merge: Callable[[State, State], State], elements: State, restarts: Any, reverse: bool) -> State:
    def combine(a: State, b: State) -> State:
        merged = merge(a[1:], b[1:])
        return np.maximum(a[0], b[0]), *(np.where(b[0] > 0, own, both) for own, both in zip(b[1:], merged, strict=True))

    flags = np.broadcast_to(restarts.astype(np.float64), elements[0].shape)
    scanned: State = fold.scan(combine, (flags, *elements), 1, reverse=reverse)
    return scanned[1:]


def _of_piece(
    name: str, data: Any, nulls: Any, starts: Any, ends: Any, is_first: Any, first: int, least: int, ddof: int
) -> Any:
    merge, identity = _monoid_of(name)
    x = present(data, nulls) if name == "count" else observed(data, nulls)
    counts = present(x, None)
    elements = counts, np.where(counts > 0, x, identity[1]), *[np.zeros_like(x)] * (len(identity) - 2)
    prefixes, suffixes = _scanned(merge, elements, is_first[:-1], False), _scanned(merge, elements, is_first[1:], True)

    stretches = fold.cumsum(is_first[:-1], 0)
    start, last = np.minimum(starts - first, x.shape[1] - 1), np.maximum(ends - first - 1, 0)
    is_split, has_elements = stretches[start] != stretches[last], ends > starts
    # A window within one stretch reaches its start, or else its end.
    has_prefix = has_elements & (is_split | is_first[start])
    has_suffix = has_elements & (is_split | ~is_first[start])
    state = merge(
        tuple(np.where(has_suffix, part[:, start], none) for part, none in zip(suffixes, identity, strict=True)),
        tuple(np.where(has_prefix, part[:, last], none) for part, none in zip(prefixes, identity, strict=True)),
    )
    is_defined = (state[0] >= least) & ((state[0] > 0) | (name in ("sum", "count")))
    return np.where(is_defined, _finished(name, state, ddof), np.nan)


_traced_piece = traced_once(_of_piece)


def _in_pieces(name: str, block: Block, windows: Windows, least: int, ddof: int) -> Any:
    columns, length = block.data.shape
    result = np.empty((columns, length))
    # A piece is several windows long, since it also reads the window before it.
    longest = int(_longest(windows.starts, windows.ends))
    rows = min(max(_PIECE_ELEMENTS, 4 * longest), length)
    height = max(_PIECE_ELEMENTS // rows, 1)
    for begin in range(0, length, rows):
        outputs = slice(begin, begin + rows)
        starts, ends = windows.starts[outputs], windows.ends[outputs]
        first = min(int(starts[0]), length - 1)
        read = slice(first, max(int(ends[-1]), first + 1))
        is_first = windows.is_first[first : read.stop + 1]
        for top in range(0, columns, height):
            own = slice(top, top + height)
            nulls = None if block.nulls is None else block.nulls[own, read]
            _traced_piece(
                name, block.data[own, read], nulls, starts, ends, is_first, first, least, ddof, out=result[own, outputs]
            )
    return result


@fold.fuse
def _has_extremes(data: Any) -> Any:
    size = np.abs(data)
    return np.any(((size > 2.0**_SAFE_EXPONENT) & (size < np.inf)) | ((size < 2.0**-_SAFE_EXPONENT) & (size > 0)))


@fold.fuse
def _chosen(plain: Any, down: Any, up: Any, degree: int) -> Any:
    """From the statistics of the data as it is, scaled down and scaled up, each that stayed in range."""
    is_huge = np.abs(down) > 2.0 ** ((_SAFE_EXPONENT - _SHIFT) * degree)
    is_tiny = (np.abs(plain) < 2.0 ** (-_SAFE_EXPONENT * degree)) & np.isfinite(up)
    for _ in range(degree):
        down, up = down * 2.0**_SHIFT, up * 2.0**-_SHIFT
    return np.where(is_huge | ~np.isfinite(plain), down, np.where(is_tiny, up, plain))


def of_windows(name: str, block: Block, windows: Windows, least: int, ddof: int) -> Any:
    plain = _in_pieces(name, block, windows, least, ddof)
    if name in ("min", "max", "count") or block.data.dtype != np.float64 or not _has_extremes(block.data):
        return plain

    def scaled_by(shift: int) -> Any:
        with np.errstate(over="ignore", under="ignore"):
            return _in_pieces(name, block._replace(data=np.ldexp(block.data, shift)), windows, least, ddof)

    # Additions lose nothing to underflow.
    up = scaled_by(_SHIFT) if name in ("var", "std") else np.nan
    return _chosen(plain, scaled_by(-_SHIFT), up, 2 if name == "var" else 1)
