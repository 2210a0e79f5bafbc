"""Reads and writes Parquet and CSV, whose arrays are columns."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilefold._cli.archive import WAY_OUT, Archive, Member, Unusable, library_for
from tilefold._cli.csv_text import Table
from tilefold._cli.dimensions import Dimension
from tilefold._cli.stores import Labelled

_ROWS = (Dimension("row"),)
_ROWS_PER_WRITE = 1 << 16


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

        yield Archive({field.name: member(field) for field in file.schema_arrow}, is_table=True)


@contextmanager
def open_csv(path: Path, decimal: str | None = None) -> Iterator[Archive]:
    table = Table(path, decimal)

    def describe(name: str) -> dict[str, Any]:
        try:
            return {"dtype": table.read(name).dtype.name, "shape": (len(table),)}
        except Unusable as reason:
            return {"dtype": "text", "shape": (len(table),), "reason": str(reason).removeprefix(f"{path}, ")}

    members = {name: Member(partial(table.read, name), partial(describe, name), _ROWS) for name in table.columns}
    yield Archive(members, is_table=True)


def check_columns(shapes: dict[str, tuple[int, ...]]) -> None:
    if any(len(shape) > 2 for shape in shapes.values()) or len({shape[:1] or (1,) for shape in shapes.values()}) > 1:
        found = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"a table's results need equally many rows, and at most two dimensions; {found}")


def _columns_of(results: Labelled) -> dict[str, Any]:
    """The rows' coordinate comes first, if it is numbers. A result of two dimensions gives `name_0`, `name_1`, ..."""
    columns: dict[str, Any] = {}
    for name, coordinate in (dimension for _, dimensions in results.values() for dimension in dimensions[:1]):
        # A spreadsheet might take any other text for a formula.
        if coordinate is not None and coordinate.values.dtype.kind in "iuf" and name.isidentifier():
            columns.setdefault(name, coordinate.values)
    for name, (array, _) in results.items():
        own = {name: array.reshape(-1)} if array.ndim < 2 else {f"{name}_{i}": x for i, x in enumerate(array.T)}
        if taken := [key for key in own if key != name and key in results]:
            raise ValueError(f"two columns would be named {taken[0]}; rename a result")
        columns |= own
    return columns


def save_parquet(results: Labelled, path: Path) -> None:
    table = library_for("parquet", "pyarrow").table(_columns_of(results))
    library_for("parquet", "pyarrow.parquet").write_table(table, path)


def save_csv(results: Labelled, path: Path) -> None:
    """NaN is an empty cell. Other floats have just enough digits to be read back exactly."""
    columns = _columns_of(results)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, max(map(len, columns.values()), default=0), _ROWS_PER_WRITE):
            parts = (column[start : start + _ROWS_PER_WRITE] for column in columns.values())
            writer.writerows(zip(*(np.where(np.isnan(part), "", part.astype(str)) for part in parts), strict=True))
