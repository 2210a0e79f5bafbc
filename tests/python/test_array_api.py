"""Calls as the array API standard spells them, on the namespace of a deferred array."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefold as fold

X = np.float32([[1, 4, 9], [2, 3, 7]])


def through_fuse(name, *args, **kwargs):
    return fold.fuse(lambda x: getattr(x.__array_namespace__(), name)(x, *args, **kwargs))(X)


@pytest.mark.parametrize(
    ("name", "args"), [("astype", [np.int8]), ("zeros_like", []), ("ones_like", []), ("full_like", [2.5])]
)
def test_a_device_of_none_is_the_arrays_own(name, args):
    assert_array_equal(through_fuse(name, *args, device=None), getattr(np, name)(X, *args), strict=True)
    with pytest.raises(ValueError, match="Device not understood"):
        through_fuse(name, *args, device="elsewhere")


@pytest.mark.parametrize("end", ["prepend", "append"])
def test_diff_takes_its_ends(end):
    assert_array_equal(through_fuse("diff", axis=0, **{end: None}), np.diff(X, axis=0), strict=True)
    assert_array_equal(through_fuse("diff", **{end: X}), np.diff(X, **{end: X}), strict=True)
