"""Reduces a photograph, a stack of frames and NIST's reference sets, and prints time and error beside NumPy's."""

import csv
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table
from skimage import data

import tilefold as fold

NIST = Path(__file__).parents[1] / "tests/data/nist"


def seconds(call: Callable[[], object]) -> float:
    call()
    calls = max(1, int(1e-3 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=calls, repeat=9)) / calls


def compared(name: str, x: NDArray[Any], right: Any, **arguments: Any) -> list[str]:
    """Both libraries' times, the speed-up, and both libraries' largest errors as a share of the largest value."""
    calls = [partial(getattr(library, name), x, **arguments) for library in (np, fold)]
    times = [seconds(call) for call in calls]
    errors = [np.max(np.abs(np.float64(call()) - right)) / (np.max(np.abs(right)) or 1) for call in calls]
    return [
        *(f"{time * 1e6:,.1f}" for time in times),
        f"{times[0] / times[1]:.1f}x",
        *(f"{error:.0e}" if error else "0" for error in errors),
    ]


def new_table(title: str) -> Table:
    table = Table("", title=title)
    for heading in ("NumPy\nµs", "Tilefold\nµs", "speed-\nup", "NumPy\nerror", "Tilefold\nerror"):
        table.add_column(heading, justify="right")
    return table


def photograph_table() -> Table:
    pixels = data.hubble_deep_field()
    image = pixels.astype(np.float32) / 255
    table = new_table(f"NASA's Hubble Deep Field, {' x '.join(map(str, image.shape))}, against float64")
    for label, name, x, axis in [
        ("colour means", "mean", image, (0, 1)),
        ("colour deviations", "std", image, (0, 1)),
        ("colour means, uint8", "mean", pixels, (0, 1)),
        ("grey image", "mean", image, 2),
        ("strongest colour", "argmax", image, 2),
        ("column variances", "var", image, 0),
        ("total light", "sum", image, None),
    ]:
        table.add_row(label, *compared(name, x, getattr(np, name)(x.astype(np.float64), axis=axis), axis=axis))
    return table


def stack_table() -> Table:
    """Exposures of one field, with noise and cosmic rays, as an astronomer would combine them."""
    sky = data.hubble_deep_field().mean(2, dtype=np.float32)[:500, :500]
    rng = np.random.default_rng(0)
    frames = sky + 8 * rng.standard_normal((25, *sky.shape), np.float32)
    frames[rng.random(frames.shape) < 0.01] = 4000
    table = new_table(f"A stack of noisy copies of it, {' x '.join(map(str, frames.shape))}, against float64")
    rows: list[tuple[str, str, dict[str, Any]]] = [
        ("median stack", "median", {"axis": 0}),
        ("90th percentiles", "percentile", {"q": 90, "axis": 0}),
        ("background of each", "median", {"axis": (1, 2)}),
    ]
    for label, name, arguments in rows:
        table.add_row(
            label, *compared(name, frames, getattr(np, name)(frames.astype(np.float64), **arguments), **arguments)
        )
    return table


def nist_table() -> Table:
    table = new_table("Standard deviations of NIST's sets, in float32, against exact arithmetic")
    for row in csv.DictReader((NIST / "certified.csv").read_text().splitlines()):
        numbers = (NIST / f"{row['name']}.dat").read_text().rpartition("---")[2]
        x = np.array(numbers.split(), np.float32)
        table.add_row(f"{row['name']} ({len(x)})", *compared("std", x, statistics.stdev(x.tolist()), ddof=1))
    return table


if __name__ == "__main__":
    Console().print(photograph_table(), stack_table(), nist_table())
