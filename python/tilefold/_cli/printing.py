"""Prints results. A terminal gets NumPy's summary, and a file or a pipe every element and every digit."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

# NumPy aligns the columns of an array up to this size. On more elements its time would grow with their square.
_MAX_ALIGNED_SIZE = 1000
_ELEMENTS_PER_WRITE = 4096


def print_results(results: dict[str, Any]) -> None:
    for name, result in results.items():
        if len(results) > 1:
            print(f"{name}:")
        if sys.stdout is None or sys.stdout.isatty():
            print(result)
        elif result.size <= _MAX_ALIGNED_SIZE:
            with np.printoptions(threshold=_MAX_ALIGNED_SIZE, floatmode="unique"):
                print(result)
        else:
            sys.stdout.writelines(_pieces(result, depth=1))
            print()


def _pieces(array: Any, depth: int) -> Iterator[str]:
    """In NumPy's brackets, with a line for each row."""
    yield "["
    if array.ndim == 1:
        for start in range(0, len(array), _ELEMENTS_PER_WRITE):
            yield " " * (start > 0) + " ".join(map(str, array[start : start + _ELEMENTS_PER_WRITE]))
    else:
        for index, part in enumerate(array):
            yield ("\n" * (array.ndim - 1) + " " * depth) * (index > 0)
            yield from _pieces(part, depth + 1)
    yield "]"


def json_values(array: Any) -> Any:
    """Nested lists. JSON has no NaN, which becomes null, and no infinities, which become "inf" and "-inf"."""
    if array.dtype.kind in "biu":
        return array.tolist()
    # A narrower float's own digits, without those that widening it would add.
    text = (array if array.dtype.kind == "f" else array.astype(np.float32)).astype(str)
    values = text.astype(np.float64)
    return np.where(
        np.isfinite(values), values.astype(object), np.where(np.isnan(values), None, text.astype(object))
    ).tolist()


def _printable(text: str) -> str:
    """A file's own text must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_members(members: dict[str, dict[str, Any]]) -> None:
    """A line for each array of a file."""
    rows = []
    for name, member in members.items():
        notes = dict(member)
        dtype, shape, names = notes.pop("dtype"), notes.pop("shape"), notes.pop("dimensions")
        extents = map(str, shape) if names is None else map("{}={}".format, names, shape)
        rows.append(
            [name, dtype, " x ".join(extents) or "scalar", ", ".join(f"{key} {value}" for key, value in notes.items())]
        )
    rows = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
