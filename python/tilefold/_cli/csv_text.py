"""Finds the table in a CSV file as spreadsheets save it, and reads its numbers. What is ambiguous is refused."""

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilefold._cli.archive import Unusable, library_for

_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 200
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt)\b[^\d]{0,20}", re.IGNORECASE)
_GROUPING = "'\N{RIGHT SINGLE QUOTATION MARK} \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _number_pattern(point: str, other: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|\d+"
    digits = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+\N{{MINUS SIGN}}]?(?:(?:{digits})(?:e[-+]?\d+)?|inf(?:inity)?)", re.IGNORECASE | re.ASCII)


# By the decimal mark. The other mark may group thousands.
_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    point: str.maketrans(dict.fromkeys(other + _GROUPING) | {point: ".", "\N{MINUS SIGN}": "-"})
    for point, other in (".,", ",.")
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """Its width without the empty cells at its end."""
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @property
    def has_text(self) -> bool:
        return any(not _marks_of(cell) and cell.lower() not in _MISSING for cell in self.cells)


def _marks_of(cell: str) -> list[str]:
    """The decimal marks with which it is a number."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def _rows_of(text: str, delimiter: str, limit: int | None = None) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in itertools.islice(reader, limit)]


def _delimiter_of(text: str, decimal: str | None) -> str:
    """The one that cuts the most rows into equally many cells. A comma comes last, since numbers may have some."""
    if stated := re.match(r'"?sep=(.)"?\s', text):
        return stated[1]

    def agreement(delimiter: str) -> int:
        rows = _rows_of(text, delimiter, _SAMPLE_ROWS)
        is_cut_number = delimiter == decimal and all(_marks_of(",".join(row.cells)) for row in rows[1:] if row.cells)
        return 0 if is_cut_number else max(Counter(len(row.cells) for row in rows if row.cells[1:]).values(), default=0)

    return max(_DELIMITERS, key=agreement)


class Table:
    def __init__(self, path: Path, decimal: str | None) -> None:
        self._path, self._decimal = path, decimal
        text = library_for("csv", "charset_normalizer").from_path(path).best()
        if text is None:
            raise Unusable(f"{path} is not text; save it as CSV")
        text = str(text).lstrip("\N{BYTE ORDER MARK}").rstrip("\x1a")
        self._delimiter = _delimiter_of(text, decimal)
        rows = self._without_notes(_rows_of(text, self._delimiter)[text.startswith(("sep=", '"sep=')) :])
        header, self._rows = (rows[0].cells, rows[1:]) if rows[0].has_text else ([], rows)
        self._check_rows(rows[0])
        # A column without a name or a value is only there because a cell of it was once formatted.
        places = [
            place for place in range(len(rows[0].cells)) if any(row.cells[place : place + 1] > [""] for row in rows)
        ]
        names = [header[place] if header and header[place] else str(place) for place in places]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Unusable(f"{path}, line {rows[0].line}: two columns are named {repeated[0]!r}")
        self.columns = dict(zip(names, places, strict=True))

    def __len__(self) -> int:
        return len(self._rows)

    def _without_notes(self, rows: list[Row]) -> list[Row]:
        """Leaves out titles above the table, notes that an empty row sets apart below it, and empty rows."""
        filled = [place for place, row in enumerate(rows) if any(row.cells)]
        if not filled:
            raise Unusable(f"{self._path} is empty")
        # The most common width, and of several the widest.
        width = max(Counter(rows[place].reach for place in filled[:_SAMPLE_ROWS]).items(), key=lambda x: x[::-1])[0]
        first = next(place for place in filled if rows[place].reach >= width or not rows[place].has_text)
        # One column with decimal commas would look like two, under a title.
        if self._delimiter == "," and width == 2 and first > filled[0] and not rows[first].has_text:
            first = max(place for place in filled if place < first) if self._decimal != "." else first
        end = filled[-1] + 1
        for place in reversed(filled):
            if place <= first or rows[place].reach > 1 or not rows[place].has_text or width == 1:
                break
            end = end if any(rows[place - 1].cells) else place
        if width == 1:  # An empty row of a lone column is a missing value.
            return [Row(row.line, row.cells or [""] * len(rows[first].cells)) for row in rows[first:end]]
        return [row for row in rows[first:end] if any(row.cells)]

    def _check_rows(self, first: Row) -> None:
        for row in self._rows:
            if row.reach > len(first.cells) or len(row.cells) < first.reach:
                advice = "; if its commas are decimal marks, pass --decimal ," if self._delimiter == "," else ""
                raise Unusable(
                    f"{self._path}, line {row.line} has {len(row.cells)} cells, and line {first.line} has "
                    f"{len(first.cells)}{advice if len(row.cells) > len(first.cells) else ''}"
                )
        last = self._rows[-1] if self._rows else Row(0, [])
        if _TOTAL.fullmatch(next(filter(None, last.cells), "")):
            raise Unusable(f"{self._path}, line {last.line} looks like a row of totals; remove it")

    def _cells(self, place: int) -> list[str]:
        """A missing value is an empty one."""
        cells = (row.cells[place] if place < len(row.cells) else "" for row in self._rows)
        return ["" if cell.lower() in _MISSING else cell for cell in cells]

    @functools.cached_property
    def _marks_shown(self) -> set[str]:
        """The decimal marks that some number of the file can only be read with."""
        return {marks[0] for row in self._rows for cell in row.cells if len(marks := _marks_of(cell)) == 1}

    def _mark_for(self, name: str, cells: Sequence[str]) -> str:
        marks = list(self._decimal or ".,")
        for row, cell in zip(self._rows, cells, strict=True):
            if cell and not (marks := [mark for mark in marks if _NUMBER[mark].fullmatch(cell)]):
                problem = "has another decimal mark than the rest" if _marks_of(cell) else "is not a number"
                raise Unusable(f"{self._path}, line {row.line}: {cell!r} in the column {name!r} {problem}")
        doubtful = [(row, cell) for row, cell in zip(self._rows, cells, strict=True) if "," in cell or "." in cell]
        if len(marks) == 1 or not doubtful:
            return marks[0]
        if len(self._marks_shown) == 1:
            return min(self._marks_shown)
        row, cell = doubtful[0]
        if "." in cell and self._delimiter != ";":
            return "."
        raise Unusable(
            f"{self._path}, line {row.line}: {cell!r} in the column {name!r} may have decimals or thousands; "
            "pass --decimal . or --decimal ,"
        )

    def read(self, name: str) -> Any:
        """Bools, int64, or float64 with NaN for what is missing."""
        cells = self._cells(self.columns[name])
        if cells and all(cell.lower() in ("true", "false") for cell in cells):
            return np.array([cell.lower() == "true" for cell in cells])
        to_plain = _TO_PLAIN[self._mark_for(name, cells)]
        plain = [cell.translate(to_plain) or "nan" for cell in cells]
        try:
            return np.array(list(map(int, plain)), np.int64)
        except (ValueError, OverflowError):
            return np.array(list(map(float, plain)))
