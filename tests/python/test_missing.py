"""Masks and nulls in every kind of container: a missing element is never read as a number."""

import collections

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

BIG = 2**53 + 1


class Variable:
    """Gives a masked array, as netCDF4's variables do."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return masked(self.values)


def masked(values):
    filler = next(value for value in values if value is not None)
    return np.ma.array([filler if value is None else value for value in values], mask=[v is None for v in values])


COLUMNS = {
    "list": lambda values: [np.ma.masked if value is None else value for value in values],
    "list of NA": lambda values: [pd.NA if value is None else value for value in values],
    "__array__": Variable,
    "extension array": pd.array,
    "Series": lambda values: pd.Series(pd.array(values)),
    "Index": lambda values: pd.Index(pd.array(values)),
    "objects": lambda values: pd.Series(values, dtype=object),
    "Categorical": lambda values: pd.Series(values, dtype=object).astype("category"),
    "Arrow in pandas": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "Polars": pl.Series,
    "Arrow": pa.array,
    "Arrow slice": lambda values: pa.array([None, *values])[1:],
    "Arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "Arrow chunks": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
}
TABLES = {
    "pandas": lambda columns: pd.DataFrame({name: pd.array(values) for name, values in columns.items()}),
    "Polars": pl.DataFrame,
    "Polars rows": lambda columns: pl.Series(list(zip(*columns.values(), strict=True)), dtype=pl.Array(pl.Int64, 2)),
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
}


@pytest.fixture(params=COLUMNS)
def column(request):
    return COLUMNS[request.param]


def test_integers_stay_integers(column):
    x = column([None, BIG, None, 2])
    assert (fold.sum(x).item(), fold.nanmax(x).item(), fold.argmin(x)) == (BIG + 2, BIG, 3)
    assert fold.cumsum(x).tolist() == [0, BIG, BIG, BIG + 2]
    assert fold.group_sum(x, [0, 0, 1, 1]).tolist() == [BIG, 2]
    assert fold.fuse(lambda x: fold.sum(x))(x).item() == BIG + 2


def test_floats(column):
    x = column([1.0, None, 1.0, 4.0])
    assert fold.mean(x) == 2
    assert_allclose(fold.softmax(x, where=[1, 1, 1, 0]), [0.5, 0, 0.5, 0])
    assert_array_equal(fold.move_sum(x, 2, 1), [1, 1, 1, 5])
    assert_array_equal(fold.bfill(x), [1, 1, 1, 4])


def test_bools_stay_bools_and_a_missing_condition_is_false(column):
    x, kept = np.array([1, 2, 4]), column([True, None, False])
    assert fold.max(kept) is np.True_
    assert fold.sum(x, where=kept) == fold.fuse(lambda x, kept: fold.sum(x * 1, where=kept))(x, kept) == 1
    assert fold.cumsum(x, reset=kept).tolist() == [1, 3, 7]


def test_a_missing_label_is_in_no_group(column):
    labels = column([1, None, 0])
    assert_array_equal(fold.group_sum([1.0, 2, 4], labels), [4, 1])
    assert_array_equal(fold.fuse(lambda x, k: fold.group_sum(x, k, num_groups=2))([1.0, 2, 4], labels), [4, 1])


def test_without_missing_elements_it_is_a_plain_array(column):
    assert fold.scan(np.maximum, column([2, BIG]) if column is not Variable else [2, BIG]).tolist() == [2, BIG]


def test_what_cannot_skip_elements_refuses_them(column):
    x = column([1.0, None, 3.0])
    copy = fold.custom_op("i->i")(lambda x, out: np.copyto(out, x))
    for function in (
        copy,
        fold.layer_norm,
        lambda x: fold.reduce(np.add, x, 0),
        lambda x: fold.linear_recurrence(x, x),
    ):
        with pytest.raises(TypeError, match="masked array, or of a column with nulls"):
            function(x)


@pytest.mark.parametrize("table", TABLES)
def test_tables(table):
    x = TABLES[table]({"a": [BIG, None, 2], "b": [1, 2, 4]})
    assert fold.sum(x, 0).tolist() == [BIG + 2, 7]
    assert fold.min(x, 1).tolist() == [1, 2, 2]


def test_a_table_of_bools_and_numbers():
    assert fold.sum(pd.DataFrame({"a": [True, True], "b": [1, 2]}), 0).tolist() == [2, 3]


@pytest.mark.parametrize("library", [pl.Series, pa.array])
def test_nan_is_no_null(library):
    assert np.isnan(fold.sum(library([1.0, nan, None])))


@pytest.mark.parametrize("library", [pd.Series, pd.Index])
def test_nan_is_a_null_to_pandas(library):
    x = library([1.0, None, 0, 5])

    def summary(x):
        return fold.mean(x), fold.argmax(x), fold.count_nonzero(x), fold.cumsum(x)[-1]

    assert summary(x) == fold.fuse(summary)(x) == (2, 3, 2, 6)
    assert fold.cumulative_sum(x, include_initial=True).tolist() == [0, 1, 1, 1, 6]
    assert_array_equal(fold.fuse(lambda x: np.where(np.isnan(x), 7, x))(x), [1, 7, 0, 5])


@pytest.mark.parametrize("sequence", [list, tuple, collections.deque])
def test_masks_inside_a_sequence(sequence):
    days = sequence([np.ma.masked_equal([1.0, -999], -999), np.array([3.0, 5])])
    assert_array_equal(fold.mean(days, axis=0), [2, 5])
    nested = [days, [Variable([None, 1.0]), (np.ma.masked, 3)]]
    assert_array_equal(fold.mean(nested, axis=(0, 1)), [2, 3])
    assert fold.sum(nested, where=da.ones(2, dtype=bool)).compute() == 13
    assert_array_equal(fold.cumsum(nested, 1)[:, 1], [[4, 5], [0, 4]])


def test_masked_arrays_among_objects_are_refused():
    with pytest.raises(TypeError, match="dtype object"):
        fold.sum(pd.Series([masked([1, None]), masked([None, 2])]))


def test_a_list_that_contains_itself():
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="sum: x is not an array"):
        fold.sum(endless)


@pytest.mark.parametrize("name", ["Series", "Polars", "Arrow"])
def test_a_function_of_a_null_is_nan(name):
    assert_allclose(fold.rsqrt(COLUMNS[name]([1, 2, 4, None])), [1, 0.5**0.5, 0.5, nan])


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 0],
        [1, nan, 0],
        pd.Series([1, None, 0]),
        np.ma.array([1, 255, 0], np.uint8, mask=[0, 1, 0]),
        np.ma.array([1, 2**64 - 1, 0], np.uint64, mask=[0, 1, 0]),
        np.ma.masked_invalid([1, nan, 0]),
    ],
)
def test_other_spellings_of_a_missing_label(labels):
    assert_array_equal(fold.group_sum([1.0, 2, 4], labels), [4, 1])
    assert_array_equal(fold.group_sum(da.from_array(np.array([1.0, 2, 4]), 2), labels).compute(), [4, 1])


def test_labels_that_are_all_missing_or_not_whole():
    assert fold.group_sum([1.0, 2], [None, None]).shape == (0,)
    with pytest.raises(TypeError, match="expected integers"):
        fold.group_sum([1.0, 2], [0.5, nan])


@pytest.mark.parametrize("kept", [[1, 0, 1], (1, 0, 1), [1.0, 0.0, 2.0], [1, np.ma.masked, 1]])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x, kept: np.mean(x, where=kept),
        lambda x, kept: x.sum(where=kept),
        lambda x, kept: np.add.reduce(x, where=kept),
        lambda x, kept: np.add(x, 1, out=x * 0, where=kept),
        lambda x, kept: fold.var(x, where=kept),
        lambda x, kept: fold.softmax(x, where=kept),
        lambda x, kept: fold.cumsum(x, where=kept),
        lambda x, kept: fold.cumsum(x, reset=kept),
    ],
)
def test_where_as_a_list_of_zeros_and_ones(formula, kept):
    x = np.array([1.0, 2, 5])
    expected = formula(x, np.array([True, False, True]))
    # In NumPy's own functions, a masked constant means what it does to NumPy.
    if kept[1] is np.ma.masked and "fold" not in formula.__code__.co_names:
        expected = formula(x, kept)
    assert_allclose(fold.fuse(formula)(x, kept), expected)
    assert_allclose(fold.fuse(lambda x: formula(x, kept))(x), expected)
