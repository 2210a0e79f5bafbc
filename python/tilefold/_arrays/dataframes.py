"""Reads the columns and tables of pandas, Polars and Arrow as NumPy arrays, with a mask for their nulls."""

import contextlib
import functools
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilefold import _core

# The data, and a mask that is true at its nulls; None if it has none.
Masked = tuple[NDArray[Any], NDArray[np.bool_] | None]


class TableKind(NamedTuple):
    library: str
    is_table: bool = False  # It has columns, as a DataFrame does.
    has_index: bool = False  # Its library matches elements by their labels.


_KINDS = {
    ("pandas", "Series"): TableKind("pandas", has_index=True),
    ("pandas", "DataFrame"): TableKind("pandas", is_table=True, has_index=True),
    ("pandas", "Index"): TableKind("pandas"),
    ("pandas.api.extensions", "ExtensionArray"): TableKind("pandas"),
    ("polars", "Series"): TableKind("polars"),
    ("polars", "DataFrame"): TableKind("polars", is_table=True),
    ("pyarrow", "Array"): TableKind("pyarrow"),
    ("pyarrow", "ChunkedArray"): TableKind("pyarrow"),
    ("pyarrow", "Table"): TableKind("pyarrow", is_table=True),
    ("pyarrow", "RecordBatch"): TableKind("pyarrow", is_table=True),
}


@functools.lru_cache(maxsize=256)
def _kind_of_class(cls: type) -> TableKind | None:
    for (module, name), kind in _KINDS.items():
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return kind
    return None


def kind_of(value: object) -> TableKind | None:
    """Classifies a column or table of these libraries, without importing them. None for any other value."""
    cls: type = type(value)
    return None if cls.__module__ in ("builtins", "numpy", "torch") else _kind_of_class(cls)


def read(value: Any, kind: TableKind) -> Masked:
    """Returns the data and the null mask. Integers and bools keep their dtype, unlike in `numpy.asarray`.

    pandas also treats NaN as null. The mask omits those, since finding them costs a pass; the callers skip them.
    """
    read_column = {"pandas": _pandas_column, "polars": _polars_column, "pyarrow": _arrow_column}[kind.library]
    if not kind.is_table:
        return read_column(value)
    if kind.library == "pandas":
        # One block of numbers is read in place.
        if all(isinstance(dtype, np.dtype) for dtype in value.dtypes) and (data := np.asarray(value)).dtype != object:
            return data, None
        columns = [column for _, column in value.items()]
    else:
        columns = value.get_columns() if kind.library == "polars" else value.columns
    if not columns:
        return np.empty((len(value), 0)), None
    parts = [read_column(column) for column in columns]
    if any(data.dtype.kind not in "biuf" for data, _ in parts):
        return np.asarray(value), None
    data, nulls = stacked(parts)
    return data.swapaxes(0, 1), None if nulls is None else nulls.swapaxes(0, 1)


def stacked(parts: list[Masked]) -> Masked:
    """Stacks arrays and their masks along a new first axis."""
    data = np.asarray([part for part, _ in parts])
    if all(mask is None for _, mask in parts):
        return data, None
    return data, np.asarray([np.zeros(part.shape, bool) if mask is None else mask for part, mask in parts])


def _with_nulls(present: Any, nulls: Any) -> Masked:
    """Builds a full column from its non-null elements, `present`, and its null mask."""
    present, nulls = np.asarray(present), np.asarray(nulls)
    if present.dtype == object and _core.is_plain_data(items := present.tolist()):
        with contextlib.suppress(ValueError):  # Lists of unequal lengths stay objects, which the call refuses.
            present = np.asarray(items)
    if not nulls.any():
        return present, None
    data = np.zeros(nulls.shape + present.shape[1:], present.dtype)
    data[~nulls] = present
    return data, np.broadcast_to(np.expand_dims(nulls, tuple(range(1, data.ndim))), data.shape)


def _pandas_column(column: Any) -> Masked:
    if isinstance(column, sys.modules["pandas"].MultiIndex):
        return np.asarray(column), None
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return np.asarray(column), None
    values = getattr(column, "array", column)
    nulls = np.asarray(values.isna())
    dtype = getattr(column.dtype, "numpy_dtype", None)
    if dtype is not None and dtype.kind in "biuf" and type(values).__name__ != "NumpyExtensionArray":
        if not nulls.any():
            return values.to_numpy(dtype), None
        return values.to_numpy(dtype, na_value=dtype.type(0).item()), nulls
    if dtype is not None and dtype.kind in "biuf":
        return np.asarray(values), None
    return _with_nulls(values[~nulls], nulls)


def _polars_column(column: Any) -> Masked:
    polars = sys.modules["polars"]
    if column.dtype == polars.Struct:
        return read(column.struct.unnest(), _KINDS["polars", "DataFrame"])
    if column.dtype == polars.Array:
        rows = [_polars_column(column.arr.get(place)) for place in range(column.dtype.size)]
        data, nulls = stacked(rows)
        return data.swapaxes(0, 1), None if nulls is None else nulls.swapaxes(0, 1)
    if not column.null_count():
        return np.asarray(column), None
    return _with_nulls(column.drop_nulls(), column.is_null())


def _arrow_column(column: Any) -> Masked:
    if sys.modules["pyarrow"].types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not column.null_count:
        return np.asarray(column), None
    return _with_nulls(column.drop_null(), column.is_null())
