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
