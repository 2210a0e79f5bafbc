"""The command on NetCDF, Zarr, HDF5, Parquet and CSV files, and on named dimensions."""

import json
import re
import shlex
import sys
from decimal import Decimal
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from tilefold._cli import stores
from tilefold._cli.main import main

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore::zarr.errors.UnstableSpecificationWarning"
)

PACKING = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 280.0, "_FillValue": -999}


@pytest.fixture(autouse=True)
def weather(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = 280 + np.random.default_rng(0).integers(-40, 40, (12, 3, 5)) / 4
    values[::5, 1] = np.nan
    coords = {"time": pd.date_range("2001", periods=12), "lat": ("lat", [-30.0, 0, 60], {"units": "degrees"})}
    variables = {
        "tas": (("time", "lat", "lon"), values, {"units": "K"}),
        "area": (("lon", "lat"), np.arange(15.0).reshape(5, 3)),
    }
    data = xr.Dataset(variables | {"station": ("lat", ["a", "b", "c"])}, coords)
    data.to_netcdf("weather.nc", encoding={"tas": PACKING | {"chunksizes": (4, 3, 5)}})
    data.to_zarr("weather.zarr", encoding={"tas": PACKING | {"chunks": (4, 3, 5)}})
    return data


@pytest.fixture
def tilefold(capsys):
    def run(line):
        assert main(shlex.split(line)) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


@pytest.fixture
def value_of(tilefold):
    return lambda line: next(iter(json.loads(tilefold(f"run {line} --json"))["results"].values()))


@pytest.fixture
def refusal(capsys):
    def run(line):
        before = sorted(Path().iterdir())
        assert main(shlex.split(line)) == 1
        assert sorted(Path().iterdir()) == before
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


@pytest.fixture(params=["loaded", "chunked"])
def either_way(request, monkeypatch):
    if request.param == "chunked":
        monkeypatch.setattr(stores, "MAX_LOADED_BYTES", 100)
        monkeypatch.setattr(stores, "_CHUNK_BYTES", 500)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
@pytest.mark.parametrize("source", ["weather.nc", "weather.zarr/"])
def test_results_keep_their_dimensions_and_coordinates(tilefold, weather, source, output):
    formula = 'm = nanmean(tas, axis="time"); a = (tas - m) * area; hot = tas[2:, 0] > 280; n = m[0, 0]; m, a, hot, n'
    tilefold(f"run '{formula}' {source} -o {output}")
    with xr.open_dataset(output) as result:
        xr.testing.assert_allclose(result.m, weather.tas.mean("time"))
        xr.testing.assert_allclose(result.a, (weather.tas - weather.tas.mean("time")) * weather.area)
        assert result.lat.units == "degrees"
        assert_array_equal(result.hot, weather.tas[2:, 0] > 280, strict=True)
        assert_array_equal(result.hot_time, weather.time[2:])


@pytest.mark.parametrize(
    ("formula", "dimensions", "expected"),
    [
        ('tas.max("lon")', ["time", "lat"], lambda x: x.tas.max("lon", skipna=False)),
        ('nansum(tas, dim=("lon", "time"))', ["lat"], lambda x: x.tas.sum(["lon", "time"])),
        ('nanmean(nanmean(tas, 0), axis="lon")', ["lat"], lambda x: x.tas.mean("time").mean("lon")),
        ('tas - nanmean(tas, "lat")', ["time", "lat", "lon"], lambda x: x.tas - x.tas.mean("lat")),
        (
            'nanquantile(tas, [0.1, 0.9], "time")',
            ["quantile", "lat", "lon"],
            lambda x: x.tas.quantile([0.1, 0.9], "time"),
        ),
        ('nancumsum(tas.T, "time")', ["lon", "lat", "time"], lambda x: x.tas.T.cumsum("time")),
        ("where(area > 6, tas[..., :], 0)", ["time", "lat", "lon"], lambda x: x.tas.where(x.area > 6, 0)),
        ("isclose(area, area.T) * full_like(area.T, 2)", ["lon", "lat"], lambda x: np.full((5, 3), 2)),
        ('average(area, axis="lat", weights=lat + 40)', ["lon"], lambda x: x.area.weighted(x.lat + 40).mean("lat")),
        ('concatenate([area, area], axis="lat")', ["lon", "lat"], lambda x: np.tile(x.area, 2)),
        ("area.reshape(3, 5)", None, lambda x: x.area.values.reshape(3, 5)),
    ],
)
def test_dimensions_by_name(value_of, weather, formula, dimensions, expected):
    result = value_of(f"'{formula}' weather.nc")
    assert result["dimensions"] == dimensions
    assert_allclose(np.array(result["values"], float), expected(weather))


def test_plain_arrays_can_be_given_names(value_of):
    np.save("x.npy", np.arange(6).reshape(2, 3))
    np.save("w.npy", [1, 10])
    assert value_of("""'sum(x * w, axis="day")' x=x.npy w=w.npy --dims x=day,site --dims w=day""")["values"] == [
        30,
        41,
        52,
    ]


@pytest.mark.usefixtures("either_way")
def test_hdf5_and_plain_zarr_are_decoded(tilefold, value_of):
    packed, attributes = np.tile(np.int16([[1, -9], [3, 5]]), (50, 1)), {"_FillValue": -9, "scale_factor": 0.5}
    with h5py.File("scan.h5", "w") as file:
        file.create_dataset("run/counts", data=packed, chunks=(10, 2)).attrs.update(attributes)
    zarr.create_array("plain.zarr", data=packed, attributes=attributes)
    for operand in ("scan.h5:/run/counts", "scan.h5", "plain.zarr"):
        assert value_of(f"'nanmean(x, 0)' x={operand}")["values"] == [1, 2.5]
    tilefold("""run 'top = nanmax(tas, "time"); top' weather.nc -o top.h5""")
    assert value_of("'max(top, \"lon\")' top.h5")["dimensions"] == ["lat"]
    with h5py.File("top.h5") as file:
        assert (file["top"].shape, list(file["lat"])) == ((3, 5), [-30, 0, 60])


def test_a_store_is_not_held_in_memory_between_passes(run_python):
    store = zarr.create_array("large.zarr", shape=(160, 1 << 20), chunks=(16, 1 << 16), dtype="float32", fill_value=2)
    store[0, 0] = 162
    code = """
        from tilefold._cli import main, stores
        stores._CHUNK_BYTES = 4 << 20
        main.main(["run", "x[:2].sum()", "x=large.zarr", "--threads", "2"])
        before = peak_kib()
        main.main(["run", "max(x - mean(x, 0))", "x=large.zarr", "--threads", "2"])
        assert peak_kib() - before < 320 << 10, peak_kib() - before
    """
    assert run_python(code).stdout.split()[-1] == "159.0"


def test_parquet(tilefold, value_of, refusal):
    columns = {"n": [1, None, 3], "price": [Decimal("1.5")] * 3, "ok": [True, False, True], "name": list("xyz")}
    pyarrow.parquet.write_table(pa.table(columns), "sales.parquet")
    assert value_of("'n * price * ok' sales.parquet")["values"] == [1.5, None, 4.5]
    assert "sales.parquet:name has dtype string" in refusal("run name sales.parquet")
    tilefold("""run 'm = nanmean(tas, ("time", "lon")); both = area.T[:, :2]; m, both' weather.nc -o out.parquet""")
    assert list(pd.read_parquet("out.parquet")) == ["lat", "m", "both_0", "both_1"]


def test_csv_results_read_back_exactly(tilefold, value_of):
    np.save("x.npy", np.float32([0.1, np.nan, 1e-30, -np.inf]))
    tilefold("run 'y = x; y' x=x.npy -o out.csv")
    assert Path("out.csv").read_text() == "y\n0.1\nnan\n1e-30\n-inf\n"
    assert value_of("y out.csv")["values"] == value_of("x x=x.npy")["values"] == [0.1, None, 1e-30, "-inf"]


CLEAN = "item,price,count\ncafé,1234.5,2\ntea,-0.25,1000\njam,,3\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        "sep=;\nitem;price;count\ncafé;1.234,5;2\ntea;-0,25;1.000\njam;#N/A;3\n".encode(),
        "Sales,,,\n,,,\nitem, price ,count,\n"
        'café,"1,234.50",2,\n,,,\ntea,\N{MINUS SIGN}0.25,"1,000",\njam,NA,3,\n'.encode(),
        (CLEAN + "\nSource: the till\n\n").encode(),
        "item;price;count\ncafé;1\N{NO-BREAK SPACE}234,5;2\ntea;-2,5E-1;1000\njam;;3".encode(),
    ],
)
def test_csv_as_spreadsheets_save_it(value_of, saved):
    Path("sales.csv").write_bytes(saved)
    assert value_of("price sales.csv")["values"] == [1234.5, -0.25, None]
    count = value_of("x x=sales.csv:count")
    assert (count["values"], count["dtype"]) == ([2, 1000, 3], "int64")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a;b\n1,234;1\n", "line 2: '1,234' in the column 'a' may have decimals or thousands"),
        ("a;b\n1.234;1\n", "may have decimals or thousands"),
        ("a\n1,5\n2,25\n", "line 2 has 2 cells.*--decimal"),
        ("a;b\n1,5;1\n2.5;1\n", "line 3: '2.5' in the column 'a' has another decimal mark"),
        ("a,b\n12%,1\n", "line 2: '12%' in the column 'a' is not a number"),
        ("a,b\n1,2\n3,4\n5\n", "line 4 has 1 cells"),
        ("b,a\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("0,1,2\n1.5,2,3\n", "line 1 may hold names or numbers"),
        ("country,2019,2020\nx,2,3\n", "pass --header or --no-header"),
        ("a,b\n1,2\n,\n3,4\n", "line 3 has only empty cells.*--empty-rows"),
        ("a,b\n1,2\n,\n", "line 3 has only empty cells"),
        ('a\n1\n""\n', "line 3 has only empty cells"),
        ("\n\n", "is empty"),
    ],
)
def test_a_doubtful_csv_is_refused_with_its_line(refusal, text, words):
    Path("t.csv").write_text(text)
    assert re.search(words, refusal("run a t.csv"))


def test_the_decimal_mark_can_be_stated(value_of):
    Path("t.csv").write_text("a;b\n1,234;1\n")
    assert [value_of(f"a t.csv --decimal {mark}")["values"] for mark in ".,"] == [[1234], [1.234]]
    Path("t.csv").write_text("a\n1,5\n2,25\n")
    assert value_of("a t.csv --decimal ,")["values"] == [1.5, 2.25]


def test_a_whole_table_of_numbers_is_one_array(value_of):
    Path("grid.csv").write_text("1,2\n3,4.5\n")
    assert value_of("""'sum(x, "row")' x=grid.csv""")["values"] == [4, 6.5]


@pytest.mark.parametrize(
    ("text", "operands", "expected"),
    [
        ("a,b,\n1,2,x\n3,4,y\n5,6,z\n", "x=t.csv:b", [2, 4, 6]),
        ("ann,1\nbob,2\nTotal Recall,3\n", "x=t.csv:1", [1, 2, 3]),
        ("A,\nB,2\nC,3\n", "x=t.csv:1 --no-header", [None, 2, 3]),
        ("2019,2020\n1,2\n", "x=t.csv:2020 --header", [2]),
        (",a,b\n7,1,2\n3,3,4\n", "x=t.csv", [[1, 2], [3, 4]]),
        ("a,b\n,\n1,2\n\n,\n", "x=t.csv:b --empty-rows", [None, 2, None]),
        ("a,b\n,\n1,2\n\n,\n", "x=t.csv:b --no-empty-rows", [2]),
        ("a,b\n1,2\n\n3,4\n\n", "x=t.csv:b", [2, 4]),
    ],
)
def test_no_row_of_data_is_taken_for_another(value_of, text, operands, expected):
    Path("t.csv").write_text(text)
    assert value_of(f"x {operands}")["values"] == expected


@pytest.mark.parametrize("file", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("formula", ["area[0]", "area.T"])
def test_a_result_reads_back_without_its_coordinate(tilefold, value_of, refusal, formula, file):
    expected = value_of(f"{formula} weather.nc")["values"]
    tilefold(f"run {formula} weather.nc -o {file}")
    assert value_of(f"x x={file}")["values"] == expected
    tilefold(f"run 'y = {formula}; y' weather.nc -o {file}")
    assert [value_of(line)["values"] for line in (f"y {file}", f"y y={file}", f"x x={file}:y")] == [expected] * 3
    if file == "out.parquet":
        assert value_of(f"x x={file}")["values"] == expected
    elif formula == "area.T":
        assert "'lat' may be data, or label the rows of 'y'" in refusal(f"run x x={file}")


def test_tables_keep_their_rows_and_labels(tilefold, value_of, weather):
    pd.DataFrame({"a": [1, 2], "b": [3, 4]}, [7, 3]).to_parquet("indexed.parquet")
    assert value_of("x x=indexed.parquet")["values"] == [[1, 3], [2, 4]]
    tilefold("run 'y = tas[:2, 1, :2]; y' weather.nc -o out.csv")
    assert Path("out.csv").read_text().splitlines()[:2] == ["time,y_0,y_1", "2001-01-01T00:00:00,nan,nan"]
    weather.assign_coords(lat=["=1+1", "b", "c"]).to_netcdf("named.nc")
    tilefold("run 'y = area[0]; y' named.nc -o out.csv")
    assert Path("out.csv").read_text().splitlines()[:2] == ["lat,y", "'=1+1,0.0"]


@pytest.mark.usefixtures("either_way")
def test_netcdfs_default_fill_values_are_missing(value_of):
    with netCDF4.Dataset("gaps.nc", "w") as file:
        file.createDimension("n", 60)
        for name, dtype in [("f", "f4"), ("i", "i4"), ("whole", "i4")]:
            file.createVariable(name, dtype, ["n"])[: 60 if name == "whole" else 2] = 3
    assert [value_of(f"'nansum({name})' gaps.nc")["values"] for name in "fi"] == [6, 6]
    assert value_of("whole gaps.nc")["dtype"] == "int32"


def test_info(tilefold):
    assert re.search(
        r"tas +float64 +time=12 x lat=3 x lon=5 +chunks \[4, 3, 5\], units K.*0.25", tilefold("info weather.nc")
    )
    assert json.loads(tilefold("info weather.zarr --json"))["area"]["dimensions"] == ["lon", "lat"]
    np.savez("two.npz", a=np.ones((2, 3), np.int8), b=1.0)
    assert tilefold("info two.npz").split() == ["a", "int8", "2", "x", "3", "b", "float64", "scalar"]
    Path("t.csv").write_text("na\x1b[2Jme,n\nx,1\n")
    assert re.fullmatch(r"na\\x1b\[2Jme +text .*not a number\nn +int64 +row=1\n", tilefold("info t.csv"))


def test_a_store_is_replaced_whole_or_not_at_all(tilefold, refusal):
    tilefold("run 'old = area; old' weather.nc -o out.zarr")
    assert "NaN" in refusal("run 'nanargmax(tas * nan)' weather.nc -o out.zarr")
    assert "old" in tilefold("info out.zarr")
    tilefold("run 'new = area; new' weather.nc -o out.zarr")
    assert sorted(json.loads(tilefold("info out.zarr --json"))) == ["lat", "new"]
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("""run 'mean(tas, axis="depth")' weather.nc""", "no dimension 'depth'; it has time, lat, lon"),
        ("""run 'mean(tas.ravel(), axis="time")' weather.nc""", "its dimensions have no names"),
        ("run 'tas - x' weather.nc x=flipped.nc:tas", "different coordinates along lat"),
        ("run 'area[:3] - transpose(area[:3])' weather.nc", "lost its names"),
        ("run 'area[:3] - squeeze(mean(area[:3], 1, keepdims=True))' weather.nc", "lost its names"),
        ("run 'lat = mean(area, 0); lat' weather.nc -o out.nc", "has the name of a dimension"),
        ("run 'tas - x' weather.nc x=flipped.h5:tas", "different coordinates along lat"),
        ("run tas weather.nc --dims tas=a,b", "tas has 3 dimensions"),
        ("run station weather.nc", "weather.nc:station has dtype"),
        ("run x x=weather.nc", "no array 'x'.*tas, area"),
        ("run tas weather.nc -o out.csv", "at most two dimensions"),
        ("run tas weather.nc -o weather.nc", "is the input"),
        ("run tas weather.zarr -o weather.zarr/", "is the input"),
        ("run tas weather.nc -o photos.zarr", "is not a Zarr store"),
        ("run x x=photos.zarr", "no .zarr file"),
        ("info missing.nc", "missing.nc: No such file"),
        ("info notes.txt", "must end in"),
        *((f"info cut.{suffix}", "damaged") for suffix in ("nc", "h5", "parquet")),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_file(refusal, weather, line, words):
    weather.isel(lat=slice(None, None, -1)).to_netcdf("flipped.nc")
    Path("flipped.h5").write_bytes(Path("flipped.nc").read_bytes())
    Path("photos.zarr").mkdir()
    for suffix in ("nc", "h5", "parquet"):
        Path(f"cut.{suffix}").write_bytes(Path("weather.nc").read_bytes()[:900])
    assert re.search(words, refusal(line))


def test_a_missing_library_is_named_with_its_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install 'tilefold[hdf5]'" in refusal("run tas weather.nc -o out.h5")


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ('mean(tas, axis=("time", "lon"))', "mean of 12 x 3 x 5 elements, along axes 0 (time) and 2 (lon)"),
        ("tas - mean(tas, (1, 2), keepdims=True)", "mean of 12 x 3 x 5 elements, along axes 1 (lat) and 2 (lon)"),
        ("tas / sum(tas, 2, keepdims=True)", "sum of 12 x 3 x 5 elements, along axis 2 (lon)"),
        ("median(tas, axis=1)", "of 12 x 3 x 5 elements, along axis 1 (lat)"),
        ("quantile(tas, [0.1, 0.2], axis=0)", "of 12 x 3 x 5 elements, along axis 0 (time)"),
        ("sort(tas, axis=1)", "of 12 x 3 x 5 elements, along axis 1 (lat)"),
        ("move_mean(tas, 2, axis=-1)", "move_mean of 12 x 3 x 5 elements, along axis 2 (lon)"),
        ("var(tas.T, axis=0)", "var of 5 x 3 x 12 elements, along axis 0\n"),
    ],
)
def test_explain_speaks_of_the_users_axes(tilefold, formula, words):
    assert words in tilefold(f"explain '{formula}' weather.nc")
    assert "tiles" in tilefold(f"explain '{formula}' weather.nc --details")
