"""The accessor beside pandas' own methods, on seeded awkward data. TILEFOLD_TEST_CASES lengthens the run."""

import os
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest

import tilefold as fold
import tilefold.pandas
from tilefold.pandas import _timed

CASES = int(os.environ.get("TILEFOLD_TEST_CASES", "2"))
SEED = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
DTYPES = [
    *("float64", "float64", "float32", "int64", "int8", "bool"),
    *("Float64", "Int64", "UInt8", "boolean", "double[pyarrow]", "int32[pyarrow]"),
]


def prices():
    table = pd.DataFrame(np.random.default_rng(0).random((500, 3)), pd.date_range("2020", periods=500), list("abc"))
    return table.mask(table < 0.05)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.rolling(21).std(),
        lambda x: x.rolling(600, min_periods=1).median(),
        lambda x: x.rolling(30, min_periods=10).corr(prices()["a"]),
        lambda x: x.ewm(span=10, adjust=False).mean(),
        lambda x: x.groupby(prices().index.day_name()).transform("mean"),
        lambda x: x.cummax(),
    ],
)
def test_adding_fold_is_the_whole_migration(use):
    pd.testing.assert_frame_equal(use(prices().fold), use(prices()), rtol=1e-9)


def awkward_column(rng, length, dtype):
    """It has a run of equal values, and if its dtype allows, single gaps and a long one."""
    values = rng.normal(size=length) * 9
    values[7:13] = 2
    dtype = pd.api.types.pandas_dtype(dtype)
    plain = getattr(dtype, "numpy_dtype", dtype)
    column = pd.Series(
        (values > 0 if plain.kind == "b" else np.abs(values) if plain.kind == "u" else values).astype(plain),
        dtype=dtype,
    )
    if plain.kind == "f" or plain is not dtype:
        column[rng.random(length) < 0.15] = column.iloc[20:29] = np.nan if plain is dtype else pd.NA
    return column


def awkward_table(rng):
    """Its times are evenly spaced, or have repeats and gaps, and may run backwards."""
    length = int(rng.integers(40, 70))
    dtypes = rng.choice(DTYPES, 3) if rng.random() < 0.7 else [rng.choice(DTYPES[:5])] * 3
    table = pd.DataFrame({name: awkward_column(rng, length, dtype) for name, dtype in zip("bac", dtypes, strict=True)})
    steps = rng.choice([0, 1, 1, 2, 3, 11], length) if rng.random() < 0.7 else np.full(length, 2)
    times = pd.DatetimeIndex(
        np.datetime64("2020-03-01", rng.choice(["s", "ns"])) + np.cumsum(steps).astype("m8[h]"), name="when"
    )
    table.index = times[::-1] if rng.random() < 0.2 else times
    return table.copy() if rng.random() < 0.5 else table


def keys_for(rng, table):
    length = len(table)
    return {
        "words": pd.Series(rng.choice(["x", "y", "z", None], length), table.index, "str", "words"),
        "numbers": rng.integers(-2, 3, length),
        "kinds": pd.Series(pd.Categorical(rng.choice(["low", "high"], length), ["low", "mid", "high"]), table.index),
        "runs": np.arange(length) // 7,
    }


def assert_same(result, expected):
    tolerances = {"rtol": 2e-4, "atol": 2e-4}
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(result, expected, **tolerances)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(result, expected, **tolerances)
    elif pd.isna(expected):
        assert pd.isna(result) and (result is pd.NA) == (expected is pd.NA)
    else:
        assert type(result) is type(expected)
        np.testing.assert_allclose(result, expected, **tolerances)


REDUCTIONS = [
    "sum()",
    "mean()",
    "median()",
    "min()",
    "max()",
    "var()",
    "std(ddof=0)",
    "sem()",
    "skew()",
    "kurt()",
    "count()",
]
WINDOWS = [
    *("rolling(5)", "rolling(4, min_periods=0, closed='left')", "rolling(6, min_periods=2, center=True, step=3)"),
    *("rolling(200, min_periods=3, center=True, closed='both')", "expanding()", "expanding(0)", "expanding(6)"),
    *("rolling('7h')", "rolling('6h', center=True, min_periods=0)", "rolling('4h', closed='left', min_periods=2)"),
    *("rolling('6h', closed='both')", "rolling('8h', center=True, closed='neither')"),
]
DECAYS = ["ewm(span=5)", "ewm(alpha=0.2, adjust=False, min_periods=4)", "ewm(halflife=3, ignore_na=True)"]
GROUPS = [
    *("groupby(words)", "groupby([numbers, words], dropna=False)", "groupby(kinds, observed=False)"),
    *("groupby(runs, sort=False)", "groupby([kinds, runs], observed=False)"),
]
CALLS = [
    *REDUCTIONS,
    *("sum(min_count=39)", "mean(skipna=False)", "max(skipna=False)", "head(9).fold.prod()", "quantile(0.3)"),
    *("quantile([0.2, 0.9], interpolation='nearest')", "sum(axis=1)", "std(axis=1)", "median(axis='columns')"),
    *("cumsum()", "head(9).fold.cumprod()", "cummin()", "cummax(skipna=False)", "cumsum(axis=1)", "abs()"),
    *(f"{window}.agg(['sum', 'mean', 'min', 'max', 'std', 'count'])" for window in WINDOWS),
    *(f"{window}.agg(['median', 'skew', 'kurt', 'sem'])" for window in WINDOWS[::3]),
    *(f"{window}.cov(y)" for window in WINDOWS[::4]),
    *("rolling(7, min_periods=1).quantile(0.3, 'higher')", "expanding().quantile(0.8)", "rolling(3).var(ddof=0)"),
    *("rolling(6, min_periods=2).rank()", "expanding().rank(ascending=False, pct=True)", "rolling(15, 8).corr(y)"),
    *("rolling(9, min_periods=3).cov()", "rolling(9, min_periods=3).cov(y.to_frame('a'))", "rolling(2).apply(sum)"),
    *(f"{decay}.{call}" for decay in DECAYS for call in ("mean()", "std()", "var(bias=True)", "cov(y)")),
    *("ewm(com=2).sum()", "ewm(com=4, ignore_na=True).sum()", "ewm(span=9, min_periods=9).corr(y)"),
    *("ewm(com=1, adjust=False).mean()", "ewm(halflife='5h', times=x.index).mean()"),
    *(f"{groups}.agg(['sum', 'mean', 'median', 'min', 'last', 'std', 'count'])" for groups in GROUPS),
    *(f"{groups}.transform('mean')" for groups in GROUPS),
    *(f"groupby(runs).{call}" for call in ("skew()", "kurt()", "sem()", "var(ddof=0)", "prod()", "first()", "max()")),
    *("groupby(runs).sum(min_count=5)", "groupby(words).quantile([0.1, 0.5])", "groupby(numbers).quantile(0.7)"),
    *("groupby(runs).mean(skipna=False)", "groupby(words).transform('count')", "groupby(numbers).cumsum()"),
    "groupby(pd.Grouper(freq='9h')).mean()",
]


@pytest.mark.parametrize("call", CALLS)
def test_as_pandas_does(call):
    compared = 0
    for case in range(CASES):
        rng = np.random.default_rng([SEED, case, zlib.crc32(call.encode())])
        table = awkward_table(rng)
        names = keys_for(rng, table) | {"pd": pd, "y": awkward_column(rng, len(table), "float64").set_axis(table.index)}
        for x in (table, table["a"]):
            try:
                with warnings.catch_warnings(action="ignore"):
                    expected = eval(f"x.{call.replace('.fold', '')}", names | {"x": x})
            except (TypeError, ValueError, NotImplementedError):
                continue  # pandas has no result, such as for the rows of a Series.
            compared += 1
            with warnings.catch_warnings(action="ignore"):
                assert_same(eval(f"x.fold.{call}", names | {"x": x}), expected)
    assert compared > 0


@pytest.fixture
def trades(rng):
    columns = {"ticker": rng.choice(list("xyz"), 60), "price": rng.random(60), "size": rng.integers(0, 9, 60)}
    return pd.DataFrame(columns | {"when": pd.Timestamp("2021") + pd.to_timedelta(np.cumsum(columns["size"]), "s")})


@pytest.mark.parametrize(
    "call",
    [
        *("mean(numeric_only=True)", "max()", "groupby('ticker').price.std()", "groupby('ticker').first()"),
        "groupby('ticker', as_index=False)[['price', 'size']].mean()",
        "groupby(['ticker', 'size']).mean(numeric_only=True)",
        "groupby('ticker').agg(top=('price', 'max'), volume=('size', 'sum'), last=('when', 'last'))",
        "groupby('ticker').agg({'price': ['mean', lambda x: x.max()], 'size': 'median'})",
        "groupby('ticker')['price'].transform('std')",
        "groupby('ticker')['price'].rolling(3).mean()",
        *("rolling('9s', on='when')[['price', 'when']].mean()", "rolling(3).sum(numeric_only=True)"),
        *("rolling('9s', on='when').price.std()", "ewm(span=3)['price'].mean()", "head(0).price.fold.rolling(2).sum()"),
    ],
)
def test_a_table_with_text_and_times(trades, call):
    assert_same(eval(f"trades.fold.{call}"), eval(f"trades.{call.replace('.fold', '')}"))


@pytest.mark.parametrize(
    "call",
    [
        *("std()", "cumsum()", "rolling(3).max()", "rolling('3h').mean()", "expanding().var()", "ewm(span=3).mean()"),
        *("groupby(keys).agg(['mean', 'max'])", "groupby(keys)['a'].transform('sum')"),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
def test_the_work_is_tilefolds(call, dtype, rng):
    """Ascend has no float64, so its back end refuses whatever reaches Tilefold."""
    table = pd.DataFrame({"a": awkward_column(rng, 40, dtype)}).set_axis(pd.to_datetime(np.arange(40) ** 2, unit="m"))
    with fold.options(backend="ascend-sim"), pytest.raises(TypeError, match="does not support"):
        eval(f"table.fold.{call}", {"table": table, "keys": np.arange(40) % 3})


def test_a_selection_keeps_the_accessor():
    table = pd.DataFrame({"x": [1e16, 1, 1, -1e16, 1, 1], "y": range(6)})
    assert table.fold["x"].rolling(2).sum().tolist()[-1] == 2
    assert type(table.fold[["x"]].rolling(2)) is type(table.fold.rolling(2))
    assert table.fold[table.y > 3].sum().tolist() == [2, 9]
    assert (table.y.fold[4], list(table.fold)) == (4, ["x", "y"])


def test_attributes_go_where_pandas_takes_them():
    x = prices()
    x.attrs = {"currency": "EUR"}
    for call in ("sum()", "quantile(0.3)", "cumsum()", "groupby(x.index.month).transform('sum')"):
        assert eval(f"x.fold.{call}", {"x": x}).attrs == eval(f"x.{call}", {"x": x}).attrs, call


def test_windows_skip_infinities_but_count_them():
    x = pd.Series([1, np.inf, 3, -np.inf, 5, 6])
    for name in ("sum", "max", "count"):
        assert_same(getattr(x.fold.rolling(3, min_periods=1), name)(), getattr(x.rolling(3, min_periods=1), name)())


def test_long_integers_keep_their_digits():
    x = pd.Series([2**60 + 1, None, 2], dtype="Int64")
    assert (x.fold.sum(), x.fold.max(), x.fold.cumsum()[2]) == (2**60 + 3, 2**60 + 1, 2**60 + 3)
    assert x.fold.groupby([0, 0, 1]).max().tolist() == [2**60 + 1, 2]
    assert pd.Series([100, 100], dtype="int8").fold.groupby([0, 0]).sum().tolist() == [200]


def test_what_has_left_a_window_has_no_effect():
    x = pd.Series([1e18, 1, 2, 3, 4], pd.to_datetime([0, 5, 6, 8, 9], unit="s"))
    assert x.fold.rolling("4s").sum().tolist() == [1e18, 1, 3, 6, 9]
    assert x.fold.rolling("4s").var().tolist()[2:] == [0.5, 1, 1]


@pytest.mark.parametrize("shift", [-1060, -700, -450, 0, 450, 700, 1018])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "std"])
def test_timed_windows_at_every_scale(name, shift, rng):
    times = pd.to_datetime(np.cumsum(rng.choice([1, 2, 3], 60)), unit="h")
    x = pd.Series(rng.integers(-31, 32, 60).astype(float), times)
    with np.errstate(over="ignore", under="ignore"):
        expected = np.ldexp(getattr(x.fold.rolling("9h"), name)(), shift * (2 if name == "var" else 1))
    np.testing.assert_array_equal(getattr(np.ldexp(x, shift).fold.rolling("9h"), name)(), expected)


def test_timed_windows_keep_their_rounding_errors(rng):
    times = pd.to_datetime(np.cumsum(rng.choice([1, 2], 3000)), unit="s")
    assert (pd.Series(0.1, times).fold.rolling("20min").mean() == 0.1).all()
    assert pd.Series([1e17, 1, -1e17, 0], pd.to_datetime([0, 1, 3, 4])).fold.rolling("1s").sum().iloc[-1] == 1


@pytest.mark.parametrize("dtype", ["Float64", "double[pyarrow]"])
def test_a_cumulative_nan_is_no_null(dtype):
    x = pd.Series([np.inf, None, -np.inf, 1], dtype=dtype)
    assert x.fold.cumsum().isna().tolist() == x.cumsum().isna().tolist()


@pytest.mark.parametrize("window", ["rolling('9h')", "rolling('3h', closed='left')", "rolling('40h', center=True)"])
def test_timed_windows_in_many_pieces(window, rng, monkeypatch):
    monkeypatch.setattr(_timed, "_PIECE_ELEMENTS", 8)
    times = pd.to_datetime(np.cumsum(rng.choice([0, 1, 2, 11], 300)), unit="h")
    x = pd.DataFrame(rng.normal(size=(300, 3)), times)
    assert_same(eval(f"x.fold.{window}.sum()", {"x": x}), eval(f"x.{window}.sum()", {"x": x}))


def test_results_share_no_memory_with_the_table():
    x = pd.Series([1.0, None, 3], dtype="Float64")
    result = x.fold.cummax()
    result[1] = result[0] = 7
    assert x.tolist() == [1, pd.NA, 3]
    assert isinstance(x.fold, tilefold.pandas.Accessor)
