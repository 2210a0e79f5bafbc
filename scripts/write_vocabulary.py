#!/usr/bin/env python3
"""Prints the tables of docs/vocabulary.md that say which of NumPy's functions compile. `--write` puts them there."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold
from tilefold._trace import complex_numbers, encoded_calls, times, ufuncs
from tilefold._trace.numpy_api import NUMPY

PAGE = Path(__file__).parents[1] / "docs/vocabulary.md"
START, END = "<!-- Written by scripts/write_vocabulary.py -->\n", "<!-- End -->\n"
KINDS = {
    "numpy_functions": "Views, casts, selection and others",
    "building": "Building arrays",
    "indexing": "Indexing by arrays",
    "counting": "Counting",
    "contractions": "Contractions",
    "numerics": "Differences and integrals",
    "maths": "Maths",
    "rounding": "Rounding",
    "reductions": "Reductions",
    "scans": "Scans",
    "ordering": "Order statistics",
}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names)))


def name_of(function: Any) -> str:
    return ("linalg." if getattr(function, "__module__", "") == "numpy.linalg" else "") + str(function.__name__)


def compiles(ufunc: np.ufunc, codes: str) -> bool:
    """Tries one of the ufunc's loops whose first operand has one of these dtypes."""
    for code in codes:
        for loop in (loop for loop in ufunc.types if loop[0] == code):
            operands = [np.ones((2, 2), f"{each}8[s]" if each in "mM" else each) for each in loop[: ufunc.nin]]
            return not fold.explain(lambda *arrays: ufunc(*arrays), *operands).breaks
    return False


def table(heading: str, rows: Mapping[str, Iterable[str]]) -> str:
    return f"| {heading} | Names |\n|---|---|\n" + "".join(f"| {kind} | {listed(rows[kind])} |\n" for kind in rows)


def tables() -> str:
    every = {x for x in vars(np).values() if isinstance(x, np.ufunc)}
    takers = {
        kind: {x.__name__ for x in every if compiles(x, codes)}
        for kind, codes in (("Reals or integers", "dl"), ("Complex numbers", "D"), ("Times", "m"))
    }
    by_kind = defaultdict(list)
    for module, title in KINDS.items():
        own = sys.modules[f"tilefold._trace.{module}"].TABLE.functions
        by_kind[title] = [name_of(x) for x in own if not isinstance(x, np.ufunc) and x is not np.ufunc.accumulate]
    by_kind["Counting"].append("bincount")
    functions = {
        **{title: names for title, names in by_kind.items() if names},
        "On complex numbers and on times": encoded_calls.FOR_EVERY_ENCODING,
        "Also on complex numbers": complex_numbers.FUNCTIONS,
        "Also on times": times.FUNCTIONS,
        "Methods": [name for name in NUMPY.methods if hasattr(np.ndarray, name)],
    }
    rest = {
        "Breaks": {x.__name__ for x in every}.difference(*takers.values()),
        "Of `scipy.special`": ufuncs.SCIPY_UFUNCS,
    }
    by_dtype = {kind: names for kind, names in (takers | rest).items() if names}
    return f"{table('Ufuncs', by_dtype)}\n{table('Functions', functions)}"


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        before, _, rest = PAGE.read_text().partition(START)
        PAGE.write_text(before + START + tables() + END + rest.partition(END)[2])
    else:
        print(tables(), end="")
