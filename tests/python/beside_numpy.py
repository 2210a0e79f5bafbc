"""Compares a function that must compile whole with the same function in plain NumPy."""

import copy
import re
import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold


def function_of(source, names):
    """The source is statements, of which the last is the expression to return."""
    *statements, last = source.split("; ")
    scope = {"np": np, "fold": fold, "windows": sliding_window_view}
    exec(f"def function({', '.join(names)}): {'; '.join([*statements, f'return {last}'])}", scope)
    return scope["function"]


def assert_same(actual, expected, ulps=64):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, ulps)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    if expected.dtype.kind not in "fc":
        assert_array_equal(actual, expected)
        return
    tolerance = ulps * np.finfo(expected.dtype).eps
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


def check(source, arrays, ulps=64, strict=True):
    """Checks the result, and what has become of the arguments."""
    names = [name for name in arrays if re.search(rf"(?<![.\w]){name}\b", source)]
    function = function_of(source, names)
    ours, theirs = (copy.deepcopy([arrays[name] for name in names]) for _ in range(2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = function(*theirs)
    assert_same(fold.fuse(function, strict=strict)(*ours), expected, ulps)
    for after, right in zip(ours, theirs, strict=True):
        if isinstance(right, np.ndarray):
            assert_same(after.astype(after.dtype.newbyteorder("=")), right, ulps)
