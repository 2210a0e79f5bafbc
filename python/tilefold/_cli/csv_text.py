"""Finds the table in a CSV file as spreadsheets save it, and reads its numbers. What is ambiguous is refused."""

import argparse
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
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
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


class Hints(NamedTuple):
    """What the user has stated of a file. None leaves it to be found out."""

    decimal: str | None = None
    has_header: bool | None = None
    keeps_empty_rows: bool | None = None

    @staticmethod
    def of(args: argparse.Namespace) -> "Hints":
        return Hints(args.decimal, args.header, args.empty_rows)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """Its width without the empty cells at its end."""
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @property
    def has_text(self) -> bool:
        return any(map(_is_text, self.cells))

    @property
    def numbers(self) -> list[str]:
        return [cell for cell in self.cells if _marks_of(cell)]


def _is_text(cell: str) -> bool:
    return not _marks_of(cell) and cell.lower() not in _MISSING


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


def _start_of_table(rows: list[Row], width: int) -> int:
    """Titles lie above it. They have text, and are narrower than the table."""
    first = next(place for place, row in enumerate(rows) if row.reach >= width or (row.reach and not row.has_text))
    above = rows[first - 1] if first > 0 else Row(0, [])
    # A narrow row just above the numbers is their header, unless it is one cell over many.
    is_header = above.reach > 0 and rows[first].numbers and (above.reach > 1 or width <= 2)
    return first - 1 if is_header else first


def _end_of_table(rows: list[Row], start: int) -> int:
    """Notes lie below it, after an empty row. Each is one cell of text."""
    end = len(rows)
    for place in range(end - 1, start, -1):
        if rows[place].reach > 1 or rows[place].numbers:
            break
        end = end if rows[place].reach else place
    return end


def _without_notes(rows: list[Row]) -> tuple[list[Row], bool]:
    """Also tells whether there were titles or notes."""
    widths = Counter(row.reach for row in itertools.islice((row for row in rows if row.reach), _SAMPLE_ROWS))
    width = max(widths, key=lambda each: (widths[each], each))
    start = _start_of_table(rows, width)
    end = _end_of_table(rows, start) if width > 1 else len(rows)
    has_notes = any(row.reach for row in rows[end:])
    return rows[start : end if has_notes else None], has_notes or any(row.reach for row in rows[:start])


def _with_empty_rows_settled(rows: list[Row], keeps: bool | None, path: Path) -> list[Row]:
    """A row of empty cells is a gap in a spreadsheet's layout, but pandas writes the same for a row of NaN."""
    last = max(place for place, row in enumerate(rows) if row.reach)
    is_one_column = all(row.reach <= 1 for row in rows)
    settled = []
    for place, row in enumerate(rows):
        if row.reach or (is_one_column and place < last):
            settled.append(Row(row.line, row.cells or [""]))
        elif len(row.cells) >= rows[0].reach:
            if keeps is None:
                raise Unusable(
                    f"{path}, line {row.line} has only empty cells, which may be missing values or a gap; "
                    "pass --empty-rows to keep such rows, or --no-empty-rows"
                )
            settled += [row] * keeps
    return settled


class Table:
    def __init__(self, path: Path, hints: Hints) -> None:
        self._path, self._decimal = path, hints.decimal
        text = library_for("csv", "charset_normalizer").from_path(path).best()
        if text is None:
            raise Unusable(f"{path} is not text; save it as CSV")
        text = str(text).lstrip("\N{BYTE ORDER MARK}").rstrip("\x1a")
        self._delimiter = _delimiter_of(text, hints.decimal)
        rows = _rows_of(text, self._delimiter)[text.startswith(("sep=", '"sep=')) :]
        if not any(row.reach for row in rows):
            raise Unusable(f"{path} is empty")
        rows, has_notes = _without_notes(rows)
        # Only a spreadsheet has titles or notes.
        keeps = bool(hints.keeps_empty_rows) if has_notes else hints.keeps_empty_rows
        rows = _with_empty_rows_settled(rows, keeps, path)
        has_header = self._starts_with_names(rows) if hints.has_header is None else hints.has_header
        header, self._rows = (rows[0].cells, rows[1:]) if has_header else ([], rows)
        self._check_rows(rows[0])
        # A column without a name or a value is only there because a cell of it was once formatted.
        places = [
            place for place in range(len(rows[0].cells)) if any(row.cells[place : place + 1] > [""] for row in rows)
        ]
        names = [header[place] if header and header[place] else str(place) for place in places]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Unusable(f"{path}, line {rows[0].line}: two columns are named {repeated[0]!r}")
        self.columns = dict(zip(names, places, strict=True))
        # pandas and R write the labels of the rows so.
        self.has_row_labels = bool(header) and not header[0] and places[:1] == [0]

    def __len__(self) -> int:
        return len(self._rows)

    def _starts_with_names(self, rows: list[Row]) -> bool:
        first, below = rows[0], rows[1:_SAMPLE_ROWS]
        numeric = {place for row in below for place, cell in enumerate(row.cells) if _marks_of(cell)}
        if not first.numbers or any(_is_text(cell) for place, cell in enumerate(first.cells) if place in numeric):
            return first.has_text
        whole = [int(cell) for cell in first.numbers if cell.isdigit()]
        are_years, are_places = all(1800 <= each <= 2200 for each in whole), whole == list(range(len(whole)))
        if len(whole) == len(first.numbers) and (are_years or (are_places and len(whole) > 1)):
            raise Unusable(f"{self._path}, line {first.line} may hold names or numbers; pass --header or --no-header")
        return False

    def _check_rows(self, first: Row) -> None:
        for row in self._rows:
            if row.reach > len(first.cells) or len(row.cells) < first.reach:
                advice = "; if its commas are decimal marks, pass --decimal ," if self._delimiter == "," else ""
                raise Unusable(
                    f"{self._path}, line {row.line} has {len(row.cells)} cells, and line {first.line} has "
                    f"{len(first.cells)}{advice if len(row.cells) > len(first.cells) else ''}"
                )
        last = next((row for row in reversed(self._rows) if row.reach), Row(0, []))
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
