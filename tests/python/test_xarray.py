"""The accessor against xarray's own methods, in memory and over Dask."""

import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.callbacks
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from test_dask_moves import bytes_held, open_files

import tilefold as fold
import tilefold.xarray


@pytest.fixture(autouse=True)
def plain_xarray():
    plain = {"use_bottleneck": False, "use_numbagg": False, "use_flox": False}
    with xr.set_options(keep_attrs=True, **plain), dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def field(rng):
    values = rng.normal(size=(40, 3, 4))
    values[rng.random(values.shape) < 0.05] = np.nan
    coords = {
        "time": pd.date_range("2001-01-01", periods=40, freq="11D"),
        "lat": ("lat", [-30.0, 0.0, 60.0], {"units": "degrees"}),
        "basin": (("lat", "lon"), np.array(list("abbacabbacca")).reshape(3, 4)),
        "height": 2.0,
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "heat", {"units": "K"})


def weights(x):
    return np.cos(np.deg2rad(x.lat))


def assert_same(result, expected):
    xr.testing.assert_allclose(result, expected, rtol=1e-10, check_dim_order=isinstance(result, xr.DataArray))
    assert result.attrs == expected.attrs
    assert set(result.xindexes) == set(expected.xindexes)
    assert all(result[name].attrs == expected[name].attrs for name in result.coords)
    if isinstance(result, xr.DataArray):
        assert (result.name, result.dtype) == (expected.name, expected.dtype)


CALLS = [
    *(f"{name}('time', skipna={skipna})" for name in ("sum", "mean", "max", "argmin") for skipna in (None, False)),
    *("min()", "std(['lat', 'time'], ddof=1)", "var(...)", "prod('lon', min_count=4)", "count('lat')", "all('lon')"),
    *("mean('time', keep_attrs=False)", "cumsum('time')", "cumprod(['lat', 'lon'], skipna=False)"),
    *(f"rolling(time=4, min_periods=2, center=True).{name}()" for name in ("sum", "min", "max", "var", "count")),
    *("rolling(time=3, center={'time': False}).sum()", "rolling(time=3, center={'time': True}).sum()", "sum([])"),
    *("rolling({'time': 5}).mean()", "rolling(lon=3).std(ddof=1)"),
    *(f"groupby('time.month').{name}()" for name in ("sum", "mean", "min", "count", "var")),
    *("groupby('time.season').std(ddof=1, skipna=False)", "groupby('basin').max()"),
    *(f"weighted(weights(x)).{name}(('lat', 'lon'))" for name in ("sum", "mean", "std", "sum_of_weights")),
    *("weighted(weights(x)).mean(skipna=False)", "weighted(weights(x)).var('time')"),
]


@pytest.mark.parametrize("call", CALLS)
def test_as_xarray_does(field, call):
    for x in (field, xr.Dataset({"heat": field, "wind": field.T * 2}, attrs={"title": "made up"})):
        names = {"x": x, "weights": weights}
        expected = eval(f"x.{call}", names)
        assert_same(eval(f"x.fold.{call}", names), expected)
        lazy = eval(f"lazy.fold.{call}", names | {"lazy": x.chunk(time=9, lon=3).assign_coords(basin=x.basin)})
        assert dask.is_dask_collection(lazy)
        assert_same(lazy.compute(), expected)


def weather():
    t = np.random.default_rng(0).normal(280, 10, (800, 6, 8))
    t[::7, 0] = np.nan
    coords = {"time": pd.date_range("2001-01-01", periods=800), "lat": np.arange(6.0), "lon": np.arange(8.0)}
    return xr.DataArray(t, coords, name="t")


@pytest.mark.parametrize("chunks", [None, 100])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.groupby("time.month").mean("time"),
        lambda x: x.groupby("time.season").sum(min_count=1),
        lambda x: x.resample(time="MS").max(),
        lambda x: x.coarsen(lat=2, lon=4).mean(),
        lambda x: x.quantile([0.1, 0.9], "time"),
        lambda x: x.idxmax("time"),
    ],
)
def test_adding_fold_is_the_whole_migration(use, chunks):
    x = weather()
    xr.testing.assert_allclose(use((x.chunk(time=chunks) if chunks else x).fold), use(x))


@pytest.mark.parametrize(
    "call",
    [
        *("mean(axis=0)", "sum('lat', keepdims=True)", "isel(lat=0)", "fillna(0).fold.argmax(['lat', 'lon'])['lat']"),
        *("groupby('time.month').map(abs)", "resample(time='5D').ffill()", "rolling(time=2).construct('within')"),
        "weighted(weights(x)).sum_of_squares()",
    ],
)
def test_the_rest_is_left_to_xarray(field, call):
    names = {"x": field, "weights": weights}
    xr.testing.assert_identical(eval(f"x.fold.{call}", names), eval(f"x.{call}", names))


def test_labels_that_only_pandas_holds(field):
    zoned = field[:, 0, 0].assign_coords(time=field.indexes["time"].tz_localize("CET"))
    xr.testing.assert_identical(zoned.fold.idxmax("time"), zoned.idxmax("time"))
    stacked = field[0].stack(place=["lat", "lon"])
    assert stacked.fold.idxmin("place").item() == stacked.idxmin("place").item()


def test_groups_on_the_right(field):
    means = field.groupby("time.month").mean()
    assert_same(means - field.fold.groupby("time.month"), means.copy() - field.groupby("time.month"))


def test_lazy_labels(field):
    whole = (field.fillna(0) * 9).astype(int)
    grouper = {"basin": xr.groupers.UniqueGrouper(labels=list("abcd"))}
    for name in ("mean", "max", "count"):
        result = getattr(whole.chunk(lon=3).fold.groupby(grouper), name)()
        assert dask.is_dask_collection(result)
        xr.testing.assert_allclose(
            result.compute(), getattr(whole.groupby("basin"), name)().reindex(basin=list("abcd"))
        )


def test_the_exponential_variance_of_one_element_is_nan():
    """xarray gives -3.4e9 for the fourth."""
    x = xr.DataArray(np.array([6.5334306, np.nan, np.nan, np.nan, -1.5087773, 1.2358096], np.float32), dims="x")
    result = x.fold.rolling_exp(x=0.3, window_type="alpha").var()
    np.testing.assert_allclose(result, x.to_series().ewm(alpha=0.3).var(), rtol=1e-6)


def long_series(years):
    days = pd.date_range("1900", periods=years * 365)
    return xr.DataArray(np.zeros((len(days), 64), np.float32), {"time": days}, ("time", "x")).chunk(time=200)


@pytest.mark.parametrize(
    "call",
    [
        *("resample(time='MS').mean()", "resample(time='MS').median()", "groupby('time.month').std()"),
        *("groupby('time.month') - x.fold.groupby('time.month').mean()", "coarsen(time=5).max()", "idxmax('time')"),
        *("rolling(time=9, x=3).median()", "rolling_exp(time=9).mean()", "quantile(0.9, 'time')"),
    ],
)
def test_the_graph_grows_linearly(call):
    tasks = [len(eval(f"x.fold.{call}", {"x": long_series(years)}).data.__dask_graph__()) for years in (10, 40)]
    assert tasks[1] < 4.3 * tasks[0]


@pytest.mark.parametrize("method", ["p2p", None])
@pytest.mark.parametrize("call", ["groups.median()", "groups.quantile(0.9, skipna=False)", "groups - groups.median()"])
def test_the_graph_of_a_median_of_interleaved_groups_grows_linearly(call, method):
    def tasks_per_chunk(years):
        x = long_series(years).expand_dims(y=32)
        return len(eval(call, {"groups": x.fold.groupby("time.month")}).data.__dask_graph__()) / x.data.npartitions

    with dask.config.set({"array.rechunk.method": method}):
        assert tasks_per_chunk(160) < 1.1 * tasks_per_chunk(10)


@pytest.mark.parametrize("call", ["resample(time='D').mean()", "groupby('time.month').median()"])
def test_no_task_outgrows_a_few_chunks(call):
    x = long_series(8)
    sizes = []

    def note_size(_key, result, *_):
        sizes.append(sum(getattr(part, "nbytes", 0) for part in (result if isinstance(result, list) else [result])))

    with dask.callbacks.Callback(posttask=note_size):
        dask.compute(eval(f"x.fold.{call}").max("x"), optimize_graph=False)
    assert 0 < max(sizes) <= 3 * x.data.blocks[0].nbytes


def test_xarrays_own_anomalies_from_our_medians_grow_linearly():
    def tasks_per_chunk(years):
        x = long_series(years).expand_dims(y=32)
        return len((x.groupby("time.month") - x.fold.groupby("time.month").median()).data.dask) / x.data.npartitions

    assert tasks_per_chunk(80) < 1.1 * tasks_per_chunk(10)


@pytest.mark.parametrize("scheduler", ["sync", "processes"])
def test_a_median_of_interleaved_groups_holds_few_chunks_and_leaves_no_file(tmp_path, scheduler):
    x = long_series(20)
    x = x.copy(data=da.random.default_rng(0).random(x.shape, np.float32, chunks=x.chunks))
    held, files = [], []

    def note(_key, _result, _graph, state, _worker):
        held.append(bytes_held(state))
        files.extend(open_files(tmp_path))

    with dask.config.set(temporary_directory=str(tmp_path)), dask.callbacks.Callback(posttask=note):
        medians = x.fold.groupby("time.month").median().compute(scheduler=scheduler, num_workers=1)
    assert_same(medians, x.compute().groupby("time.month").median())
    assert max(held) < x.nbytes / 4
    assert files and not open_files(tmp_path) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("call", ["quantile(0.9, 'time')", "median()", "median(['time', 'x'], keep_attrs=True)"])
def test_quantiles_of_files_need_no_temporary_file(tmp_path, call):
    x = long_series(2).rename("heat").expand_dims(y=3)
    for year, part in x.groupby("time.year"):
        part.to_netcdf(tmp_path / f"{year}.nc")
    with xr.open_mfdataset(str(tmp_path / "*.nc")) as files:
        result = eval(f"x.fold.{call}", {"x": (files.heat - 273.15).where(files.heat >= 0)})
        assert not any("aside" in layer for layer in result.data.dask.layers)
        np.testing.assert_allclose(result, -273.15, rtol=1e-6)


@pytest.mark.parametrize("prepare", [lambda x: x, np.exp])
def test_anomalies_of_a_store_hold_few_chunks_at_a_time(monkeypatch, prepare):
    monkeypatch.setattr("tilefold._dask.rereading._MAX_HELD_BYTES", 0)
    x = long_series(30)
    x = prepare(x.copy(data=da.from_zarr(zarr.zeros(x.shape, chunks=x.data.chunksize, dtype=x.dtype))))
    held = []

    def note_bytes(_key, _result, _graph, state, _worker):
        held.append(bytes_held(state))

    anomalies = x.fold.groupby("time.month") - x.fold.groupby("time.month").mean()
    with dask.callbacks.Callback(posttask=note_bytes):
        anomalies.fold.max().compute()
    assert max(held) < x.nbytes / 4


def test_fills(field):
    gaps = field.where(field > 0)[:, 0, 0]
    np.testing.assert_array_equal(gaps.fold.ffill("time", limit=2), gaps.to_series().ffill(limit=2))
    np.testing.assert_array_equal(gaps.chunk(time=7).fold.bfill("time"), gaps.to_series().bfill())


def test_summary(field):
    summary = field.chunk(time=9).fold.summary("time")
    assert list(summary) == ["count", "min", "max", "mean", "std"]
    for name in summary:
        assert_same(summary[name].compute(), getattr(field, name)("time").rename(name))
    assert_same(field.to_dataset().fold.summary(skipna=False)["heat_max"], field.max(skipna=False).rename("heat_max"))


def test_apply(field):
    field = field.fillna(0)
    centred = fold.fuse(lambda x, w, axis, k=1: (x - x.mean(axis, keepdims=True)) * w * k)
    expected = ((field - field.mean("time")) * weights(field) * 3).rename("heat").drop_attrs(deep=False)
    assert_same(field.fold.apply(centred, weights(field), dim="time", k=3, keep_attrs=False), expected)
    assert_same(field.chunk(time=9).fold.apply(fold.logsumexp, dim="time").compute(), np.log(np.exp(field).sum("time")))
    low, shifted = field.fold.apply(lambda x, by: (x.min(), x + by), 1.5)
    assert_same(low, field.min())
    assert_same(shifted, field + 1.5)
    named = field.to_dataset().fold.apply(lambda x, axis: {"range": np.ptp(x, axis)}, dim=["lat", "lon"])
    np.testing.assert_array_equal(named.heat_range, np.ptp(field.values, (1, 2)))


@pytest.mark.parametrize("group", ["time.month", "basin"])
def test_anomalies(field, group):
    means = field.groupby(group).mean()
    expected = field.groupby(group) - means.copy()
    shuffled = means.sortby(group.removeprefix("time."), ascending=False)
    assert_same(field.fold.groupby(group) - shuffled, expected)
    lazy = field.chunk(time=9, lon=3).assign_coords(basin=field.basin)
    result = lazy.to_dataset().fold.groupby(group) - lazy.to_dataset().fold.groupby(group).mean()
    assert result.heat.chunks == lazy.chunks
    assert_same(result.heat.compute(), expected)


STATISTICS = ("sum", "mean", "var", "std", "min", "count")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("keep_attrs", [True, False])
@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}('time')" for name in (*STATISTICS, "prod", "any", "cumsum")),
        *("std('time', ddof=1)", "sum('time', min_count=1)", "rolling(time=2).std()"),
        *(f"groupby('parity').{name}()" for name in STATISTICS),
        *(f"weighted(x.time).{name}('time')" for name in ("sum", "mean", "std", "sum_of_weights")),
    ],
)
def test_variables_without_the_dimension(call, keep_attrs):
    variables = {"t": ("time", [1.0, 3, 4]), "height": ("x", [500, np.nan]), "floors": ("x", [0, 2]), "gap": np.nan}
    x = xr.Dataset(variables, {"time": [1, 2, 3], "parity": ("time", [1, 0, 1])}, {"title": "made up"})
    x.t.attrs = x.height.attrs = {"units": "m"}
    with xr.set_options(keep_attrs=keep_attrs):
        expected = eval(f"x.{call}")
        for source in (x, x.chunk(1).assign_coords(parity=x.parity)):
            result = eval(f"source.fold.{call}", {"x": x, "source": source}).compute()
            assert_same(result, expected)
            assert [result[name].attrs for name in x] == [expected[name].attrs for name in x]


def test_what_xarray_lacks_takes_one_element_along_an_absent_dimension():
    x = xr.Dataset({"t": ("time", [1.0, 3]), "height": ("x", [500.0, 900])})
    summary = x.fold.summary("time")
    assert [summary[f"height_{name}"].values.tolist() for name in ("count", "max", "std")] == [
        [1, 1],
        [500, 900],
        [0, 0],
    ]
    assert x.fold.argmax("time").height.values.tolist() == [0, 0]
    xr.testing.assert_identical(x.fold.apply(np.std, dim="time"), x.std("time"))
    xr.testing.assert_identical(x.fold.apply(fold.cumsum, dim="time"), x.cumsum("time"))


def test_arithmetic_with_groups_spreads_a_variable_without_the_dimension():
    x = xr.Dataset({"t": ("time", [1.0, 3, 4]), "height": ("x", [5.0, 9])}, {"parity": ("time", [1, 0, 1])})
    xr.testing.assert_identical(
        x.fold.groupby("parity") - x.fold.groupby("parity").mean(), x.groupby("parity") - x.groupby("parity").mean()
    )


def test_text_without_the_dimension_stays(field):
    data = xr.Dataset({"heat": field, "note": "text"})
    for result in (data.fold.std("time"), data.fold.cumsum("time"), data.fold.rolling(time=2).sum()):
        xr.testing.assert_identical(result.note, data.note)
    assert data.fold.groupby("time.year").sum().note.values.tolist() == ["text", "text"]
    assert data.fold.count("time").note == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(
    ("window", "min_periods"), [(5, 1), (6, 2), (7, 4), (8, 1), (50, 3), (5, None), (2, 3), (9, 5)]
)
def test_a_window_longer_than_its_axis(window, min_periods, center):
    x = xr.DataArray([[1, 2, 4, 8], [3, 5, 7, 6]], dims=("x", "t"))
    for source in (x, x.where(x != 5), x.chunk(t=2)):
        for name in ("sum", "var"):
            result = getattr(source.fold.rolling(t=window, min_periods=min_periods, center=center), name)()
            expected = getattr(source.compute().rolling(t=window, min_periods=min_periods, center=center), name)()
            assert_same(result.compute(), expected)


def test_a_window_on_one_element_or_none():
    assert xr.DataArray([1.0], dims="t").fold.rolling(t=5, center=True, min_periods=1).mean().item() == 1
    assert xr.DataArray(np.ones(0), dims="t").fold.rolling(t=5).mean().shape == (0,)


@pytest.mark.parametrize(
    "call",
    [
        *("mean('t')", "cumsum('t')", "ffill('t')", "rolling(t=2).sum()", "groupby(x > 2).sum()", "apply(np.exp)"),
        *("weighted(x).mean()", "groupby(x > 2) - x.groupby(x > 2).mean()"),
    ],
)
def test_a_lazy_array_without_a_name_gets_none(call):
    x = xr.DataArray([1.0, 2, 3, 4], dims="t")
    assert eval(f"x.chunk(2).fold.{call}", {"x": x, "np": np}).name is None


def test_the_argument_keep_attrs_outranks_the_option(field):
    with xr.set_options(keep_attrs=False):
        assert field.fold.mean().attrs == field.fold.apply(np.exp).attrs == {}
        assert field.fold.mean(keep_attrs=True).attrs == field.attrs


@pytest.mark.parametrize("is_lazy", [False, True])
def test_apply_broadcasts_by_name(field, is_lazy):
    field, w = field.fillna(0), weights(field)
    source = field.chunk(time=9) if is_lazy else field

    def average(x, w, axis):
        return (x * w).sum(axis) / w.sum(axis)

    expected = field.weighted(w).mean(["lat", "lon"])
    assert_same(source.fold.apply(average, w, dim=["lat", "lon"]).compute(), expected)
    assert_same(source.fold.apply(average, w=w, dim=["lat", "lon"]).compute(), expected)
    assert_same(
        source.to_dataset().fold.apply(average, w.to_dataset(name="heat"), dim=["lat", "lon"]).heat.compute(), expected
    )
    counted = w.fold.apply(lambda w, x, axis: w.sum(axis), source, dim="time")
    xr.testing.assert_allclose(counted.compute(), 40 * w + xr.zeros_like(counted))


def test_nulls_are_skipped_and_integers_stay_integers():
    big = 2**53 + 1
    x = xr.DataArray(pd.Series([big, None, 2], dtype="Int64"), dims="t")
    labels = xr.DataArray([0, 1, 0], dims="t")
    assert (x.fold.sum().item(), x.fold.max().item(), x.fold.count().item()) == (big + 2, big, 2)
    assert (x.fold.argmin().item(), x.fold.summary()["max"].item()) == (2, big)
    assert x.fold.cumsum().values.tolist() == [big, big, big + 2]
    assert x.fold.groupby(labels).sum().values.tolist() == [big + 2, 0]
    np.testing.assert_array_equal(x.fold.groupby(labels).min(), [2, np.nan])
    np.testing.assert_array_equal(x.fold.rolling(t=2, min_periods=1).count(), [1, 1, 1])
    assert np.isnan([x.fold.sum(skipna=False), x.fold.sum(min_count=3), x[1:2].fold.max()]).all()
    small = xr.DataArray(pd.Series([1, None, 2], dtype="Int64"), dims="t")
    assert small.fold.mean() == small.fold.weighted(labels + 1).mean() == 1.5


def test_too_few_elements_for_min_count(field):
    assert_same(field.fold.groupby("time.month").sum(min_count=3), field.groupby("time.month").sum(min_count=3))
    assert np.isnan(xr.DataArray([1, 2, 4]).fold.sum(skipna=True, min_count=5))


def test_missing_labels_belong_to_no_group():
    data = xr.Dataset({"v": ("i", [1, 2, 4, 8]), "key": ("i", [0.5, np.nan, -1, 0.5])})
    xr.testing.assert_identical(data.fold.groupby("key").sum(), xr.Dataset({"v": ("key", [4, 9])}, {"key": [-1, 0.5]}))
    groups = data.v.fold.groupby(data.key)
    np.testing.assert_array_equal(groups * groups.sum(), [9, 16, 72])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.fold.mean("depth"), ValueError, "mean: 'depth' is not among"),
        (lambda x: x.to_dataset().assign(day=x.time).fold.sum("time"), TypeError, "the variable 'day', of dtype date"),
        (lambda x: x.fold.weighted(x), ValueError, "a weight is NaN"),
        (lambda x: x.fold.apply(np.add, weights(x)[::-1]), ValueError, "add: cannot align"),
        (lambda x: x.fold.groupby(x.basin.chunk()), ValueError, "pass `labels`"),
        (lambda x: x.fold.rolling_exp(time=0.5), ValueError, "span is 0.5"),
        (lambda x: x.fold.quantile(1.5), ValueError, "quantile"),
        (lambda x: x.fold.apply(lambda x: x[1:]), ValueError, r"shape \(39, 3, 4\)"),
        (fold.sum, TypeError, "sum: x is an xarray.DataArray.*tilefold.xarray"),
    ],
)
def test_refusals(field, call, error, message):
    with pytest.raises(error, match=message):
        call(field)


@pytest.mark.parametrize(
    "labels",
    [
        pd.DatetimeIndex(["2001-01-02", "2001-01-01", "2001-01-01"], tz="Asia/Tokyo"),
        pd.CategoricalIndex(["high", "low", "low"], ["low", "high"], ordered=True),
        pd.MultiIndex.from_tuples([(1, 5), (0, 6), (0, 6)], names=["y", "x"]),
    ],
    ids=["zones", "categories", "levels"],
)
def test_groups_keep_their_pandas_type(labels):
    has_levels = isinstance(labels, pd.MultiIndex)
    coords = xr.Coordinates.from_pandas_multiindex(labels, "t") if has_levels else {"t": labels}
    x = xr.DataArray([30.0, 1, 2], coords, "t")
    totals = x.fold.groupby("t").sum()
    xr.testing.assert_identical(totals, x.groupby("t").sum())
    assert (x.fold.groupby("t") - totals).values.tolist() == [0, -2, -1]


@pytest.mark.parametrize("name", ["sum", "median", "first"])
@pytest.mark.parametrize("as_dataset", [False, True])
def test_groups_of_one_element_keep_their_coordinates(name, as_dataset):
    grid = xr.DataArray(np.arange(6.0).reshape(2, 3), {"y": [0, 1], "x": [4, 5, 6], "c": ("x", [7, 8, 9])}, ("y", "x"))
    for x in (grid.stack(p=("y", "x")), grid[0].rename(x="p")):
        own = x.to_dataset(name="v") if as_dataset else x
        with xr.set_options(use_flox=False):
            xr.testing.assert_identical(getattr(own.fold.groupby("p"), name)(), getattr(own.groupby("p"), name)())
    assert grid[0, [1, 2, 0]].fold.groupby("x").sum().c.values.tolist() == [7, 8, 9]


def test_weights_on_narrow_data_neither_wrap_nor_overflow():
    halves, small = xr.DataArray(np.full(70_000, 0.5, np.float16)), xr.DataArray(np.full(3, 100, np.int8))
    mean = halves.fold.weighted(halves > 0).mean()
    assert (mean.item(), mean.dtype) == (0.5, np.float16)
    assert small.fold.weighted(small).sum() == 30_000


def test_integers_have_nothing_to_skip_or_count():
    assert xr.DataArray([1, 2, 4]).fold.sum(min_count=5) == 7


def test_the_accessor_is_ours(field):
    assert isinstance(field.fold, tilefold.xarray.Accessor)


def test_the_climatology_example_finds_the_trend(tmp_path):
    command = [sys.executable, Path(__file__).parents[2] / "examples/climatology.py", "--years", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=tmp_path)
    assert "rise by 0.20 K a decade" in done.stdout, done.stderr
    assert (tmp_path / "climatology.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("values", "mean", "std"),
    [
        (np.float32([3e38, 3e38, -3e38]), 1.5e38, 0.75**0.5 * 3e38),
        (np.array([1e-200, 1e-200, 5e-200]), 2e-200, 3**0.5 * 1e-200),
        (np.full(3, 0.1), 0.1, 0),
        (17 * 10**17 + np.array([1, 1, 5]), 1.7e18, 3**0.5),
    ],
)
def test_weighted_statistics_over_the_whole_range(values, mean, std):
    weighted = xr.DataArray(values, dims="t").fold.weighted(xr.DataArray(np.float32([2, 7, 3]), dims="t"))
    tolerance = 1e-6 if values.dtype == np.float32 else 1e-15
    np.testing.assert_allclose([weighted.mean(), weighted.std()], [mean, std], rtol=tolerance)


def test_a_fill_keeps_nullable_integers():
    filled = xr.DataArray(pd.array([None, 2**60 + 1, None], dtype="Int64"), dims="t").fold.ffill("t")
    assert filled.data.tolist() == [pd.NA, 2**60 + 1, 2**60 + 1]
