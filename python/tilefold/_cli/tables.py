"""Reads and writes Parquet and CSV, whose arrays are columns."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilefold._cli.archive import WAY_OUT, Archive, Member, Unusable, library_for
from tilefold._cli.csv_text import Hints, Table
from tilefold._cli.dimensions import Coordinate, Dimension
from tilefold._cli.stores import Labelled

_ROWS = (Dimension("row"),)
_ROWS_PER_WRITE = 1 << 16
_COORDINATES_KEY = b"tilefold.coordinates"  # In a Parquet file's metadata.


@contextmanager
def open_parquet(path: Path) -> Iterator[Archive]:
    types = library_for("parquet", "pyarrow").types
    with library_for("parquet", "pyarrow.parquet").ParquetFile(path) as file:

        def read(field: Any) -> Any:
            kind = field.type.value_type if types.is_dictionary(field.type) else field.type
            if not any(
                test(kind) for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
            ):
                raise Unusable(f"{path}:{field.name} has dtype {kind}; {WAY_OUT}")
            column = file.read([field.name]).column(0).cast(kind)
            is_widened = types.is_decimal(kind) or (column.null_count > 0 and not types.is_floating(kind))
            return (column.cast("float64", safe=False) if is_widened else column).to_numpy()

        def member(field: Any) -> Member:
            dtype = {"double": "float64", "float": "float32", "halffloat": "float16"}.get(
                str(field.type), str(field.type)
            )
            return Member(partial(read, field), lambda: {"dtype": dtype, "shape": (file.metadata.num_rows,)}, _ROWS)

        members = {field.name: member(field) for field in file.schema_arrow}
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        index += json.loads((file.schema_arrow.metadata or {}).get(_COORDINATES_KEY, "[]"))
        yield Archive(members, columns=[name for name in members if name not in index])


@contextmanager
def open_csv(path: Path, hints: Hints | None = None) -> Iterator[Archive]:
    table = Table(path, hints or Hints())

    def describe(name: str) -> dict[str, Any]:
        try:
            return {"dtype": table.read(name).dtype.name, "shape": (len(table),)}
        except Unusable as reason:
            return {"dtype": "text", "shape": (len(table),), "reason": str(reason).removeprefix(f"{path}, ")}

    members = {name: Member(partial(table.read, name), partial(describe, name), _ROWS) for name in table.columns}
    names = list(members)
    # CSV cannot mark a coordinate, but only that comes before the command's first unnamed result.
    has_row_labels = table.has_row_labels or names[1:2] in (["arr_0"], ["arr_0_0"])
    yield Archive(members, columns=names[has_row_labels:])


def check_columns(shapes: dict[str, tuple[int, ...]]) -> None:
    if any(len(shape) > 2 for shape in shapes.values()) or len({shape[:1] or (1,) for shape in shapes.values()}) > 1:
        found = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"a table's results need equally many rows, and at most two dimensions; {found}")


def _labels_of(coordinate: Coordinate) -> Any:
    """A table has no attributes, so times are decoded."""
    values, attributes = coordinate
    if " since " in str(attributes.get("units")):
        from xarray.coding.times import decode_cf_datetime

        values = decode_cf_datetime(values, attributes["units"], attributes.get("calendar"), time_unit="s")
    return values if values.dtype.kind in "biufM" else np.array(list(map(str, values.tolist())))


def _coordinates_of(results: Labelled) -> dict[str, Coordinate]:
    rows = (dimension for _, dimensions in results.values() for dimension in dimensions[:1])
    return {name: coordinate for name, coordinate in rows if coordinate is not None}


def _columns_of(results: Labelled) -> dict[str, Any]:
    """The rows' coordinate comes first. A result of two dimensions gives `name_0`, `name_1`, ..."""
    columns = {name: _labels_of(coordinate) for name, coordinate in _coordinates_of(results).items()}
    for name, (array, _) in results.items():
        own = {name: array.reshape(-1)} if array.ndim < 2 else {f"{name}_{i}": x for i, x in enumerate(array.T)}
        if taken := [key for key in own if key != name and key in results]:
            raise ValueError(f"two columns would be named {taken[0]}; rename a result")
        columns |= own
    return columns


def save_parquet(results: Labelled, path: Path) -> None:
    metadata = {_COORDINATES_KEY: json.dumps(list(_coordinates_of(results)))}
    table = library_for("parquet", "pyarrow").table(_columns_of(results), metadata=metadata)
    library_for("parquet", "pyarrow.parquet").write_table(table, path)


def _as_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text


def _cells_of(values: Any) -> Any:
    """A float has just enough digits to be read back exactly."""
    return map(_as_text, values) if values.dtype.kind == "U" else values.astype(str)


def save_csv(results: Labelled, path: Path) -> None:
    columns = _columns_of(results)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, columns))
        for start in range(0, max(map(len, columns.values()), default=0), _ROWS_PER_WRITE):
            parts = (_cells_of(column[start : start + _ROWS_PER_WRITE]) for column in columns.values())
            writer.writerows(zip(*parts, strict=True))
