#!/usr/bin/env python3
"""A monthly climatology and its anomalies, from NetCDF files that are larger than the workers' memory.

The temperatures are made up: a season that grows with latitude, a warming trend, and noise.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from distributed import Client, LocalCluster
from matplotlib.figure import Figure

import tilefold.xarray  # noqa: F401

WORKERS = 2
WORKER_BYTES = 10**9
FIRST_YEAR = 1991
KELVIN_PER_DECADE = 0.2
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def made_up_year(year: int) -> Any:
    """As a climate model writes it, with the bounds of each day."""
    days = pd.date_range(str(year), f"{year}-12-31")
    coords = {"time": ("time", days, {"bounds": "time_bnds"}), "lat": np.arange(-89.5, 90), "lon": np.arange(360.0)}
    noise = xr.DataArray(np.random.default_rng(year).random((len(days), 180, 360), np.float32), coords)
    years = noise.time.copy(data=(days - pd.Timestamp(str(FIRST_YEAR))).days / 365.25).astype(np.float32)
    season = np.cos(2 * np.pi * years) * (noise.lat / -6).astype(np.float32)
    temperature = (
        (noise + 287.5 + season + years * KELVIN_PER_DECADE / 10).drop_attrs(deep=False).assign_attrs(units="K")
    )
    bounds = ("time", "bnds"), np.stack([days, days + pd.Timedelta(days=1)], 1)
    return xr.Dataset({"temperature": temperature, "time_bnds": bounds})


def analyse(folder: Path) -> tuple[Any, Any]:
    """Gives the climatology, and the world's mean anomaly in each month."""
    data = xr.open_mfdataset(sorted(folder.glob("*.nc")), chunks={"time": 46}, data_vars="minimal")
    print(f"The files have {data.nbytes / 1e9:.1f} GB, and the workers {WORKERS * WORKER_BYTES / 1e9:.1f} GB")

    start = time.perf_counter()
    climatology = data.fold.groupby("time.month").mean().temperature.compute()
    print(f"Climatology {dict(climatology.sizes)} in {time.perf_counter() - start:.1f} s")

    start = time.perf_counter()
    anomaly = data.temperature.fold.groupby("time.month") - climatology
    world = anomaly.fold.weighted(np.cos(np.deg2rad(anomaly.lat))).mean(["lat", "lon"])
    monthly = world.fold.resample(time="MS").mean().compute()
    yearly = monthly.fold.groupby("time.year").mean()
    trend = 10 * np.polyfit(yearly.year, yearly, 1)[0]
    print(f"Anomalies in {time.perf_counter() - start:.1f} s: they rise by {trend:.2f} K a decade")
    return climatology, monthly


def draw(climatology: Any, monthly: Any, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    seasons, trend = figure.subplots(1, 2)
    climatology.fold.mean("lon").plot(ax=seasons, x="month")
    seasons.set_title("Climatology, by latitude")
    monthly.plot(ax=trend)
    trend.set(title="The world's mean anomaly", xlabel="")
    figure.savefig(path)
    print(f"Drew {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=30)
    parser.add_argument("--picture", type=Path, default=Path("climatology.png"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for year in range(FIRST_YEAR, FIRST_YEAR + options.years):
            made_up_year(year).to_netcdf(
                Path(folder, f"{year}.nc"), encoding={"time": {"units": "days since 1900-01-01"}}
            )
        workers = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
        with LocalCluster(local_directory=folder, **workers, **LOOPBACK) as cluster, Client(cluster):
            draw(*analyse(Path(folder)), options.picture)


if __name__ == "__main__":
    main()
