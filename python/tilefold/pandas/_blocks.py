"""Reads the columns of a Series or a DataFrame where they lie, and builds results from arrays without a copy.

pandas keeps columns of one NumPy dtype together as a *block*, which has a row for each column. A nullable or an Arrow
column is a block by itself.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class Block(NamedTuple):
    data: Any  # Two dimensions. A null has an arbitrary value.
    nulls: Any  # None if there are none. NaN is not among them.
    dtype: Any  # pandas' own.

    @staticmethod
    def of(values: Any) -> "Block":
        if isinstance(values, np.ndarray):
            return Block(np.atleast_2d(values), None, values.dtype)
        if isinstance(values, _MASKED):
            data, nulls = values._data, values._mask if values._mask.any() else None
        elif values._hasna:
            data, nulls = values.to_numpy(values.dtype.numpy_dtype, na_value=values.dtype.type(0)), values.isna()
        else:
            data, nulls = values.to_numpy(values.dtype.numpy_dtype), None
        return Block(data[None], None if nulls is None else nulls[None], values.dtype)

    @property
    def is_float(self) -> bool:
        return bool(self.data.dtype.kind == "f")

    @property
    def masked(self) -> Any:
        """The data, in the form in which Tilefold's functions skip its nulls."""
        return self.data if self.nulls is None else np.ma.array(self.data, mask=self.nulls)


def is_real(dtype: Any) -> bool:
    """Halves are left out, since pandas has rules of its own for them."""
    is_known = isinstance(dtype, np.dtype | pd.ArrowDtype) or issubclass(dtype.construct_array_type(), _MASKED)
    plain = getattr(dtype, "numpy_dtype", dtype)
    return is_known and (plain.kind in "biu" or plain in (np.float32, np.float64)) and plain.isnative


def _arrays_of(table: Any) -> list[tuple[Any, Any]]:
    """Each block's values, and the places of its columns."""
    return [(block.values, block.mgr_locs.as_array) for block in table._mgr.blocks]


def is_ours(table: Any) -> bool:
    """Whether it has elements, and all are real numbers. pandas itself computes on any other."""
    return not table.empty and all(is_real(values.dtype) for values, _ in _arrays_of(table))


def blocks_of(table: Any) -> list[tuple[Block, Any]]:
    if table.ndim == 1:
        return [(Block.of(table._values), np.zeros(1, np.intp))]
    return [(Block.of(values), places) for values, places in _arrays_of(table)]


def as_extension(data: Any, dtype: Any, nulls: Any) -> Any:
    """A nullable or an Arrow column, from an array of one row. NaN stays NaN."""
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow

        return pd.arrays.ArrowExtensionArray(pyarrow.array(data[0], mask=None if nulls is None else nulls[0]))
    mask = np.zeros(data.shape[1], bool) if nulls is None else np.array(nulls[0])
    return _MASKED[{"f": 1, "b": 2}.get(data.dtype.kind, 0)](data[0], mask)


def _converted(data: Any, dtype: Any) -> Any:
    """Where NumPy's integers could not hold the results, they keep the dtype that they have."""
    converted = data.astype(dtype, copy=False)
    return converted if converted is data or dtype.kind not in "iu" or np.array_equal(converted, data) else data


def as_dtype(data: Any, dtype: Any, nulls: Any = None) -> Any:
    """The values of a block, from an array with a row for each column. NaN becomes null in an extension dtype."""
    plain = getattr(dtype, "numpy_dtype", dtype)
    if data.dtype.kind == "f" and (plain is not dtype or plain.kind != "f"):
        nulls = np.isnan(data) if nulls is None else nulls | np.isnan(data)
    if nulls is None or not nulls.any():
        return _converted(data, plain) if plain is dtype else as_extension(_converted(data, plain), dtype, None)
    if plain is dtype:
        return np.where(nulls, np.nan, data).astype(dtype if dtype.kind == "f" else np.float64, copy=False)
    return as_extension(
        _converted(data if plain.kind == "f" else np.where(nulls, data.dtype.type(0), data), plain), dtype, nulls
    )


def mapped(table: Any, function: Callable[[Block], Any], index: Any) -> Any:
    """A table with the same columns and this index. `function` gives each block's new values."""
    results = [(function(block), places) for block, places in blocks_of(table)]
    if table.ndim == 1:
        values = results[0][0]
        return table._constructor(values[0] if values.ndim == 2 else values, index, name=table.name, copy=False)
    frame = create_dataframe_from_blocks(results, index, table.columns)
    return frame if type(table) is pd.DataFrame else table._constructor(frame)
