"""NumPy's functions that need a look at the data before they can be a step: to find a shape, or to choose a method."""

import functools
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._core import Callee, DeferredArray, Reading
from tilefold._trace import building, counting, indexing
from tilefold._trace.traced import Traced


def _is_numpys(x: Any) -> bool:
    """Whether it is a NumPy array, which may be deferred."""
    return type(x) is np.ndarray or (type(x) is DeferredArray and x._library is None)


def _has_host_integers(x: Any) -> bool:
    return _is_numpys(x) and x.dtype.kind in "iu"


_BINCOUNT = Callee(np.bincount, "numpy.bincount")
_BINCOUNT_OF_LENGTH = Callee(counting.bincount_of_length, "numpy.bincount")


def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if not (_has_host_integers(x) and isinstance(minlength, int | np.integer) and minlength >= 0):
        return _BINCOUNT.apply((x, weights, minlength), {})
    if x.size == 0:
        return np.bincount(
            np.zeros(x.shape, x.dtype), None if weights is None else np.zeros(np.shape(weights)), minlength
        )
    length = max(int(_core.settled(_core.max(x))) + 1, minlength)
    return _BINCOUNT_OF_LENGTH.apply((x, weights, length), {})


def _repeat_to_total(a: Any, repeats: Any, axis: Any, total: Any) -> Any:
    return (
        building.repeat(a, repeats, axis, total=total) if isinstance(repeats, Traced) else np.repeat(a, repeats, axis)
    )


_REPEAT = Callee(np.repeat, "numpy.repeat", only_moves=True)
_REPEAT_TO_TOTAL = Callee(_repeat_to_total, "numpy.repeat", only_moves=True)


def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    repeats = np.asarray(repeats) if type(repeats) in (tuple, list) else repeats
    if not _has_host_integers(repeats) or repeats.ndim != 1 or repeats.size < 2 or repeats.dtype == np.uint64:
        return _REPEAT.apply((a, repeats, axis), {})
    return _REPEAT_TO_TOTAL.apply((a, repeats, axis, int(_core.settled(_core.sum(repeats)))), {})


@functools.cache
def _callees_of_at(ufunc: np.ufunc) -> tuple[Callee, Callee]:
    name = f"{ufunc.__name__}.at"
    return Callee(ufunc.at, name), Callee(
        functools.partial(indexing.after_at, ufunc), f"{name} of a copy", Reading.INDEX
    )


def at(ufunc: np.ufunc, x: Any, key: Any, *values: Any) -> None:
    """A kernel rewrites all of `x`, so NumPy is quicker for a few indices into a large array."""
    in_place, of_copy = _callees_of_at(ufunc)
    counts = [np.size(part) for part in (key if type(key) is tuple else (key,)) if _has_host_integers(part)]
    is_dense = _is_numpys(x) and bool(counts) and x.ndim > 0 and 4 * max(counts) >= np.prod(x.shape[: len(counts)])
    if len(values) != 1 or not (is_dense or (_is_numpys(x) and (_core.is_in_strict_call() or _core.is_taping()))):
        return in_place.apply((x, key, *values), {})  # type: ignore[no-any-return]
    changed = of_copy.apply((x, key, *values), {})
    try:
        x[...] = _core.settled(changed) if type(x) is np.ndarray else changed
    except ValueError:
        # It is read-only, which some versions of NumPy overlook here.
        in_place.apply((x, key, *values), {})
    return None
