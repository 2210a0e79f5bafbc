"""Several results in `out`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefold as fold

FORMULAS = {
    "folds": lambda x: (x.min(1), x.max(1), x.sum(1)),
    "maps": lambda x: (x[:, 0] + 1, x[:, 1] * 2, -x[:, 2]),
    "kernels": lambda x: (np.cumsum(x[:, 0]), x[:, 1] - x.max(), x.max(1)),
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
@pytest.mark.parametrize("rows", [3, 100_003])
def test_outputs_may_be_columns_of_one_table(rng, formula, rows):
    x = rng.integers(0, 9, (rows, 4)).astype(np.float32)
    right = np.stack(formula(x), 1)
    for table in (np.zeros((rows, 3), np.float32), x.copy(), x):
        last = table[:, 3:].copy()
        fold.fuse(formula)(x, out=(table[:, 0], table[:, 1], table[:, 2]))
        assert_array_equal(table, np.hstack([right, last]))


def test_or_blocks_of_it_or_fields_of_a_record(rng):
    x = rng.random((5000, 3))
    both = fold.fuse(lambda x: (x + 1, x > 0.5))
    table = np.zeros((5000, 6))
    records = np.zeros(x.shape, [("sum", "f8"), ("flag", "?")])
    for out in [(table[:, :3], table[:, 3:]), (table[:, ::2], table[::-1, ::-2]), (records["sum"], records["flag"])]:
        both(x, out=out)
        assert_array_equal(out, (x + 1, x > 0.5))


def test_outputs_that_share_a_byte_are_refused():
    x, table = np.ones((500, 2)), np.zeros((501, 4))
    shifted = np.ndarray(x.shape, float, table, offset=12, strides=table.strides)
    for other in (table[:-1, :2], table[:-1, 1:3], table[1:, ::3], shifted):
        with pytest.raises(ValueError, match="out overlap: those of results 0 and 1"):
            fold.fuse(lambda x: (x + 1, x * 2))(x, out=(table[:-1, :2], other))
    assert not table.any()
