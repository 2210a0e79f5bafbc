#!/usr/bin/env python3
"""Times the accessors beside xarray (with flox and numbagg), pandas and Polars, on data in memory.

Each figure is the best of four calls, or of those that start within ten seconds. A call starts from the labelled data,
so it pays for factorising its keys. Results are compared with xarray's or pandas'.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

import tilefold.pandas
import tilefold.xarray  # noqa: F401

VALUES = 10**7
WINDOW, ALPHA, GROUPS = 100, 0.1, 1000
Row = tuple[str, list[float]]


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    # Another library's threads may still be spinning.
    time.sleep(0.2)
    times: list[float] = []
    while len(times) < 4 and sum(times) < 10:
        result = None  # Its memory is free again before the next call.
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def climate_rows(wanted: str) -> Iterator[Row]:
    """Thirty years of days on a grid, 1 GB of float32, with 1% missing."""
    rng = np.random.default_rng(0)
    days = pd.date_range("1991", "2020-12-31")
    values = rng.random((len(days), 120, 190), np.float32)
    values[values < 0.01] = np.nan
    field = xr.DataArray(values, {"time": days}, ("time", "lat", "lon"), "temperature")
    cases = {
        "monthly climatology": lambda x: x.groupby("time.month").mean(),
        "anomalies": lambda x: x.groupby("time.month") - x.groupby("time.month").mean(),
        "resampling to months": lambda x: x.resample(time="MS").mean(),
        "day-of-year percentile": lambda x: x.groupby("time.dayofyear").quantile(0.9),
    }
    for name, use in cases.items():
        if wanted in name:
            # flox takes minutes over these quantiles, far longer than xarray's own loop.
            with xr.set_options(use_flox="percentile" not in name):
                (ours, result), (theirs, expected) = (timed(partial(use, x)) for x in (field.fold, field))
            xr.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, check_dim_order=False)
            yield name, [ours, theirs]


def table_rows(columns: int, wanted: str) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    rows = VALUES // columns
    times = pd.to_datetime(np.cumsum(rng.integers(1, 20, rows)) * 1000, unit="ms")
    table = pd.DataFrame(rng.normal(size=(rows, columns)), times).rename(columns=str)
    keys = rng.integers(0, GROUPS, rows)
    frame = (
        pl.from_pandas(table.reset_index(drop=True)).with_columns(key=keys, when=times.to_numpy()).set_sorted("when")
    )
    data = pl.exclude("key", "when")
    cases = {
        "rolling mean": (lambda x: x.rolling(WINDOW).mean(), data.rolling_mean(WINDOW)),
        "rolling std": (lambda x: x.rolling(WINDOW).std(), data.rolling_std(WINDOW)),
        "rolling max": (lambda x: x.rolling(WINDOW).max(), data.rolling_max(WINDOW)),
        "rolling median": (lambda x: x.rolling(WINDOW).median(), data.rolling_median(WINDOW)),
        "mean over uneven times": (lambda x: x.rolling("1000s").mean(), data.rolling_mean_by("when", "1000s")),
        "std over uneven times": (lambda x: x.rolling("1000s").std(), data.rolling_std_by("when", "1000s")),
        "exponential mean": (lambda x: x.ewm(alpha=ALPHA).mean(), data.ewm_mean(alpha=ALPHA)),
        "exponential std": (lambda x: x.ewm(alpha=ALPHA).std(), data.ewm_std(alpha=ALPHA)),
        "group mean": (lambda x: x.groupby(keys).mean(), data.mean()),
        "group std": (lambda x: x.groupby(keys).std(), data.std()),
        "group median": (lambda x: x.groupby(keys).median(), data.median()),
        "transform to the group mean": (lambda x: x.groupby(keys).transform("mean"), data.mean().over("key")),
    }
    for name, (use, expression) in cases.items():
        if wanted not in name:
            continue
        run = frame.group_by("key").agg if name.startswith("group") else frame.select
        (ours, result), (theirs, expected) = (timed(partial(use, x)) for x in (table.fold, table))
        np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-6)
        yield f"{name}, {rows}x{columns}", [ours, theirs, timed(partial(run, expression))[0]]


def report(rows: Iterator[Row], peers: list[str]) -> None:
    print(f"{'':46}{'ms':>8}" + "".join(f"{'x ' + peer:>10}" for peer in peers))
    ratios = []
    for name, (ours, *theirs) in rows:
        ratios.append([each / ours for each in theirs])
        print(f"{name:46}{ours * 1e3:8.1f}" + "".join(f"{ratio:10.2f}" for ratio in ratios[-1]), flush=True)
    for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        print(f"{label:54}" + "".join(f"{summary(column):10.2f}" for column in zip(*ratios, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=["xarray", "pandas"])
    parser.add_argument("-k", default="", help="only cases whose name holds this text")
    options = parser.parse_args()
    if "xarray" in options.libraries:
        report(climate_rows(options.k), ["xarray"])
    if "pandas" in options.libraries:
        report((row for columns in (1, 100) for row in table_rows(columns, options.k)), ["pandas", "Polars"])


if __name__ == "__main__":
    main()
