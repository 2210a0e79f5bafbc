"""The accessor beside xarray's own methods, on seeded awkward data. TILEFOLD_TEST_CASES lengthens the run."""

import os
import warnings
import zlib

import dask
import numpy as np
import pytest
import xarray as xr
from xarray.groupers import BinGrouper, SeasonGrouper, SeasonResampler, TimeResampler, UniqueGrouper

import tilefold.xarray  # noqa: F401

CASES = int(os.environ.get("TILEFOLD_TEST_CASES", "2"))
SEED = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
NAMES = {each.__name__: each for each in (BinGrouper, SeasonGrouper, SeasonResampler, TimeResampler, UniqueGrouper)}


@pytest.fixture(autouse=True)
def plain_xarray():
    plain = {"use_bottleneck": False, "use_numbagg": False, "use_flox": False}
    with xr.set_options(**plain), dask.config.set(scheduler="sync"), warnings.catch_warnings(action="ignore"):
        yield


def awkward_array(rng):
    """Times with gaps, in either kind of calendar; latitudes out of order; and whole rows of NaN."""
    calendar = rng.choice(["standard", "noleap", "360_day"])
    days = xr.date_range("1999-11-17", periods=70, freq="9D", calendar=calendar, use_cftime=calendar != "standard")
    is_kept = rng.random(len(days)) < 0.8
    is_kept[20 : 20 + rng.choice([0, 9])] = False
    dtype = rng.choice(["float64", "float64", "float32", "int64"])
    values = (rng.normal(size=(is_kept.sum(), 4, 6)) * 4).astype(dtype)
    if dtype != "int64":
        values[rng.random(values.shape) < 0.1] = np.nan
        values[:, 1, 2] = values[3] = np.nan
    coords = {
        "time": days[is_kept],
        "lat": ("lat", [10.0, -30, 60, 0], {"units": "degrees"}),
        "basin": (("lat", "lon"), rng.choice(list("abc"), (4, 6))),
        "flag": ("time", rng.choice([1, 2.5, np.nan], len(values))),
        "height": 2.0,
    }
    array = xr.DataArray(values, coords, ("time", "lat", "lon"), "heat", {"units": "K"})
    return array.transpose(*rng.permutation(array.dims).tolist())


def as_cf_holds_it(array, has_bounds):
    variables = {
        "heat": array,
        "wind": array.isel(lon=0, drop=True).drop_vars("basin", errors="ignore") * 2,
        "area": (("lat", "lon"), np.arange(24.0).reshape(4, 6), {"units": "m2"}),
        "crs": ((), np.int32(0), {"grid_mapping_name": "latitude_longitude"}),
    }
    if has_bounds:
        variables["time_bnds"] = (("time", "bnds"), np.stack([array.time.values] * 2, 1))
        variables["source"] = ("time", np.resize(["ship", "buoy", "ship"], array.sizes["time"]))
    return xr.Dataset(variables, attrs={"title": "made up"})


def in_chunks(x, chunks):
    """Only the data. xarray itself cannot do much with chunks of cftime's objects."""
    if isinstance(x, xr.DataArray):
        return x.copy(data=x.chunk(chunks).data)
    lazy = x.chunk(chunks)
    return x.copy(data={name: (x if x[name].dtype == object else lazy)[name].data for name in x})


def assert_same(result, expected):
    assert type(result) is type(expected)
    pairs = [(result, expected)]
    if isinstance(expected, xr.Dataset):
        assert (set(result), result.attrs) == (set(expected), expected.attrs)
        pairs = [(result[name], expected[name]) for name in expected]
    xr.testing.assert_identical(result.coords.to_dataset(), expected.coords.to_dataset())
    for ours, theirs in pairs:
        assert (ours.name, ours.dims, ours.dtype, ours.attrs) == (theirs.name, theirs.dims, theirs.dtype, theirs.attrs)
        xr.testing.assert_allclose(ours.variable, theirs.variable, rtol=1e-4, atol=1e-4)


GROUPINGS = [
    "groupby('time.month')",
    "groupby('basin')",
    "groupby('flag')",
    "groupby(['time.year', 'time.season'])",
    "groupby(lat=BinGrouper([-40, 5, 20, 30, 90]), time=TimeResampler('YS'))",
    "groupby(time=SeasonGrouper(['DJFM', 'MAMJ', 'SON']))",
    "groupby_bins('lat', [-40, 5, 20, 30, 50], labels=list('wxyz'))",
    "resample(time='MS')",
    "resample(time='2QE', closed='left', label='left')",
    "resample(time=SeasonResampler(['DJF', 'MAM', 'JJA', 'SON']))",
]
EXPONENTIAL_VARIANCE = "rolling_exp(lon=0.3, window_type='alpha').var()"
CALLS = [
    *("mean('time')", "max(['time', 'lon'], skipna=False)", "count()", "median('time')", "std('lat', ddof=1)"),
    *("sum('time', min_count=2)", "quantile([0.1, 0.9], 'time')", "quantile(0.3, ['lon', 'time'], method='lower')"),
    *("idxmax('time')", "idxmin('lat', fill_value=-99.0)", "cumsum('time', keep_attrs=False)"),
    *(f"{grouping}.mean()" for grouping in GROUPINGS),
    *(f"{grouping}.quantile([0.2, 0.5])" for grouping in GROUPINGS[::3]),
    *(f"resample(time='MS').{call}" for call in ("count()", "max()", "median()", "first()", "sum(min_count=3)")),
    *("resample(time='YS').std(['lon', 'time'], ddof=1)", "resample(time='QS').quantile(0.9, skipna=False)"),
    *(f"groupby('time.season').{call}" for call in ("var(...)", "last()", "min(skipna=False)", "any()", "prod()")),
    *("groupby('time.month').sum('lat')", "groupby('time.month').mean(('time', 'lat'), keep_attrs=False)"),
    *("coarsen(lat=2, lon=3).mean()", "coarsen(time=7, boundary='pad', side='right').max()"),
    *("coarsen(time=4, lon=4, boundary='trim').median()", "coarsen(lon=2).count()"),
    *(f"rolling(time=5, lon=2, min_periods=3, center=True).{name}()" for name in ("mean", "max", "std", "median")),
    *(f"rolling(time=4, min_periods=2).{name}()" for name in ("median", "prod", "argmax", "count")),
    *("rolling(lat=2, lon=9, min_periods=1, center={'lon': True}).sum()", "rolling(time=2, lat=3).count()"),
    # For equal elements, numbagg takes the root of a negative rounding error.
    *(f"rolling_exp(time=5).{call}" for call in ("mean()", "sum()", "std().fillna(0)")),
    *(EXPONENTIAL_VARIANCE, "rolling_exp(time=3, window_type='halflife').cov(x * x)"),
    *(f"groupby({by}) - x.groupby({by}).mean()" for by in ("'time.month'", "'basin'", "'flag'")),
    "groupby('time.month') > x.groupby('time.month').median().isel(month=slice(2, None), lat=[2, 0])",
    "weighted(x.lat[[3, 0, 2]] + 5).mean('lat')",
]


def without_noise(variance, x):
    """xarray's exponential variance of a single element may be rounding noise, such as -3.4e9. pandas gives NaN."""
    if isinstance(x, xr.Dataset):
        return variance.assign({name: without_noise(variance[name], x[name]) for name in x if "lon" in x[name].dims})
    return variance.copy(data=variance.where(x.notnull().cumsum("lon") > 1).data)


@pytest.mark.parametrize("call", CALLS)
def test_as_xarray_does(call):
    compared = 0
    for case in range(CASES):
        rng = np.random.default_rng([SEED, case, zlib.crc32(call.encode())])
        array = awkward_array(rng)
        # xarray would take the mean of its names.
        array = array.drop_vars("basin") if call.startswith("coarsen") else array
        for x in (array, as_cf_holds_it(array, has_bounds=case % 2 == 0)):
            try:
                expected = eval(f"x.{call}", NAMES | {"x": x})
            except (TypeError, ValueError, KeyError, NotImplementedError):
                continue  # xarray has no result, such as for the sum of times.
            compared += 1
            expected = without_noise(expected, x) if call == EXPONENTIAL_VARIANCE else expected
            assert_same(eval(f"x.fold.{call}", NAMES | {"x": x}), expected)
            chunked = in_chunks(x, {"time": int(rng.integers(3, 30)), "lon": int(rng.integers(3, 7))})
            lazy = eval(f"chunked.fold.{call}", NAMES | {"x": x, "chunked": chunked})
            assert dask.is_dask_collection(lazy)
            assert_same(lazy.compute(), expected)
    assert compared >= CASES // 2


@pytest.mark.parametrize("name", ["cov", "corr"])
@pytest.mark.parametrize("dim", [None, "time", ["lat", "lon"]])
def test_pairs(name, dim):
    rng = np.random.default_rng([SEED, zlib.crc32(f"{name}{dim}".encode())])
    x = awkward_array(rng)
    y = (x * x).isel(lon=0, time=slice(5, None), drop=True).rename("wind")
    expected = getattr(xr, name)(x, y, dim)
    assert_same(getattr(x.fold, name)(y, dim), expected)
    assert_same(getattr(x.chunk(time=9).fold, name)(y, dim).compute(), expected)
    xr.testing.assert_allclose(
        getattr(as_cf_holds_it(x, True).fold, name)(y, dim).heat.variable, expected.variable, 1e-4, 1e-4
    )
