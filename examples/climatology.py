#!/usr/bin/env python3
"""A monthly climatology and its anomalies, from a Zarr store that is larger than the workers' memory.

The temperatures are made up: a season that grows with latitude, a warming trend, and noise.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from distributed import Client, LocalCluster

import tilefold.xarray  # noqa: F401

WORKERS = 2
WORKER_BYTES = 600 * 10**6
KELVIN_PER_DECADE = 0.2
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def write(array: Any, path: Path) -> None:
    array.drop_encoding().to_zarr(path, consolidated=False, encoding={array.name: {"compressors": None}})


def made_up_temperatures(years: int) -> Any:
    coords = {"time": pd.date_range("1991", f"{1990 + years}-12-31"), "lat": np.arange(-89.5, 90), "lon": range(360)}
    shape = tuple(map(len, coords.values()))
    noise = xr.DataArray(da.random.default_rng(0).random(shape, np.float32, chunks=(240, 45, -1)), coords)
    year = noise.time.copy(data=np.arange(shape[0]) / 365.25).astype(np.float32).chunk(240)
    season = np.cos(2 * np.pi * year) * (noise.lat / -6).astype(np.float32)
    return (noise + 287.5 + season + year * KELVIN_PER_DECADE / 10).rename("temperature").assign_attrs(units="K")


def analyse(folder: Path) -> None:
    temperature = xr.open_zarr(folder / "temperature", consolidated=False).temperature
    print(f"The store has {temperature.nbytes / 1e9:.1f} GB, and the workers {WORKERS * WORKER_BYTES / 1e9:.1f} GB")

    start = time.perf_counter()
    # Stored first: while the means are unfinished, every chunk that waits for them would stay in memory.
    write(temperature.fold.groupby("time.month").mean().astype(np.float32), folder / "climatology")
    climatology = xr.open_zarr(folder / "climatology", consolidated=False).temperature
    print(f"Climatology {dict(climatology.sizes)} in {time.perf_counter() - start:.1f} s")

    start = time.perf_counter()
    anomaly = temperature.fold.groupby("time.month") - climatology
    world = anomaly.fold.weighted(np.cos(np.deg2rad(anomaly.lat))).mean(["lat", "lon"])
    yearly = world.fold.groupby("time.year").mean().compute()
    trend = 10 * np.polyfit(yearly.year, yearly, 1)[0]
    print(f"Anomalies in {time.perf_counter() - start:.1f} s: they rise by {trend:.2f} K a decade")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=30)
    years = parser.parse_args().years
    with tempfile.TemporaryDirectory() as folder:
        write(made_up_temperatures(years), Path(folder, "temperature"))
        workers = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
        with LocalCluster(local_directory=folder, **workers, **LOOPBACK) as cluster, Client(cluster):
            analyse(Path(folder))


if __name__ == "__main__":
    main()
