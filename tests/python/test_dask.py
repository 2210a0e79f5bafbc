"""Results on Dask arrays are lazy, and match those on the whole array for any chunking."""

import itertools

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from reference import REDUCTIONS
from test_random_graphs import SEEDS, Formula

import tilefold as fold
from tilefold._dask import tasks

SHAPE = (13, 11, 7)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def cut(rng, x):
    """Splits into uneven chunks, some of them empty. Some axes stay in one chunk."""

    def lengths(extent):
        ends = sorted(rng.integers(0, extent + 1, rng.choice([0, 1, 3])).tolist())
        return tuple(b - a for a, b in itertools.pairwise([0, *ends, extent]))

    return da.from_array(x, tuple(map(lengths, x.shape)))


def assert_same(lazy, expected, rtol=1e-11):
    lazy, expected = (list(v) if isinstance(v, tuple) else [v] for v in (lazy, expected))
    for array, computed, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert isinstance(array, da.Array)
        assert (array.shape, array.dtype) == (computed.shape, computed.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(computed.astype(float), wanted.astype(float), rtol=rtol, atol=rtol)


@pytest.mark.parametrize("name", [*REDUCTIONS, "logsumexp"])
def test_reductions(rng, name):
    x = rng.integers(-3, 9, SHAPE) / 4 + 0.125  # With ties, for the positions.
    x[rng.random(SHAPE) < (0.1 if name.startswith("nan") else 0)] = np.nan
    function = getattr(fold, name)
    for axis, keepdims in [(None, False), (0, False), ((0, 2), True), (-1, False), ((), False)][
        : 4 + ("arg" not in name)
    ]:
        assert_same(function(cut(rng, x), axis, keepdims=keepdims), function(x, axis, keepdims=keepdims))


def affine(a, b):
    return a[0] * b[0], a[1] * b[0] + b[1]


LABELS = np.arange(13) * 7 % 5 - 1
FORMULAS = {
    "statistics": lambda x, y: (x.min(), x.max(0), x.mean((1, 2)), x.std(), (x * y).sum(1), np.argmax(y)),
    "standardised": lambda x, y: (x - x.mean(0)) / x.std(0) + y,
    "softmax": lambda x, y: (fold.softmax(x, 0), fold.log_softmax(x, (1, 2), where=y > 0)),
    "norms": lambda x, y: (fold.layer_norm(x, y[0], y[1]), fold.rms_norm(x, axis=1)),
    "twice": lambda x, y: ((x - y).max(2).argmin(), np.abs(x - x.mean()).sum(1).argmax()),
    "masked": lambda x, y: fold.mean(x, 0, where=y[0] > -1),
    "views": lambda x, y: (x[::-2, 3, None, 1:5].T.sum(0), np.diff(x, axis=1) * y[1:], x[:0].sum(0)),
    "transposed": lambda x, y: x[:7, :7] + x[:7, :7].T * (y[:7] - y[:7].T),
    "reshaped": lambda x, y: (x.reshape(11, -1).max(1), fold.cumsum(y)),
    "product": lambda x, y: (x @ y.T, ((x[:, :, None] - y) ** 2).sum(-1).argmin(-1)),
    "positions": lambda x, y: (np.tril(x).sum(1), x * x.shape[0] + fold.arange(x.shape[2]), np.ones_like(x) * 2),
    "passed through": lambda x, y: (x, y.T, x.sum() * 0 + x.size),
    "in order": lambda x, y: fold.reduce(affine, (np.sin(x), y), (1.0, 0.0), (0, 1)),
    "sums": lambda x, y: (fold.cumsum(x, 0), fold.cumsum(x, 1, reverse=True, exclusive=True), x.cumsum(0).cumsum(2)),
    "segments": lambda x, y: fold.cumsum(x, 1, reset=y > 1, where=x > -1, initial=y[0]),
    "other scans": lambda x, y: (fold.cumprod(x, 0), fold.logcumsumexp(x, 1), *fold.cummax(x, 0, return_indices=True)),
    "recurrence": lambda x, y: fold.linear_recurrence(np.sin(x), y, 1, initial=2.0, reverse=True),
    "user's scan": lambda x, y: (*fold.scan(affine, (np.sin(x), y), 0), *fold.scan(affine, (x, y), 1, reverse=True)),
    "scan of all": lambda x, y: (x.cumsum(0) / x.sum(0) ** 2).max(0) + y.cumsum(0),
    "fills": lambda x, y: (fold.ffill(g := np.where(x > 0.5, x, np.nan), limit=3, axis=0), fold.bfill(g, axis=1)),
    "decay": lambda x, y: fold.move_exp_mean(x, alpha=fold.sigmoid(y), axis=1),
    "windows": lambda x, y: (fold.move_mean(x, 3, axis=0) + y, fold.move_std(x, 4, 2, 1, center=True)),
    "windows of windows": lambda x, y: fold.move_max(x - fold.move_sum(x, 2, 1, 0), 3, 1, 0, center=True).sum(1),
    "windows and scans": lambda x, y: fold.move_min(x.cumsum(0), 3, 1, 0).cumsum(0) + fold.move_sum(x, 11, 1, 1),
    "groups": lambda x, y: tuple(
        f(x, LABELS, num_groups=5, axis=0) for f in (fold.group_sum, fold.group_var, fold.group_max)
    ),
    "computed groups": lambda x, y: fold.group_mean(x, (y * 2).astype(int), num_groups=9, axis=(1, 2)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_on_any_chunks(rng, name):
    function, x, y = fold.fuse(FORMULAS[name]), rng.normal(size=SHAPE), rng.normal(size=SHAPE[1:])
    expected = function(x, y)
    assert_same(function(da.from_array(x, (4, 4, 4)), y), expected)
    assert_same(function(x, da.from_array(y, -1)), expected)
    for _ in range(2):
        assert_same(function(cut(rng, x), cut(rng, y)), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed % 4 == 1])
def test_random_formulas(seed):
    formula, rng = Formula(seed), np.random.default_rng(seed)
    x, y, z = formula.inputs
    expected = tuple(formula.values[i] for i in formula.results)
    assert_same(fold.fuse(formula)(cut(rng, x), cut(rng, y), z), expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32, ">f4"])
def test_dtypes(rng, dtype):
    x = rng.integers(0, 3, (300, 3)).astype(dtype)
    function = fold.fuse(
        lambda x: (x.sum(0), x.mean(0), x.argmax(), x.cumsum(0), x[:9].cumprod(0), fold.linear_recurrence(x > 0, x, 0))
    )
    assert_same(function(da.from_array(x, ((5, 290, 5), 2))), function(x), rtol=1e-6)


def test_a_carry_keeps_its_digits():
    x = da.full(4_000_000, 0.1, dtype=np.float32, chunks=100_000)
    exact = 4_000_000 * float(np.float32(0.1))
    np.testing.assert_allclose(dask.compute(fold.cumsum(x)[-1], fold.sum(x)), exact, rtol=3e-7)


def test_chunks_of_nan_and_empty_arrays():
    x = da.from_array(np.array([np.nan, np.nan, 5, 1, np.nan, np.nan, 5, 2]), 2)
    assert dask.compute(fold.nanargmax(x), fold.nanmin(x), fold.nanmean(x), fold.argmax(x)) == (2, 1, 3.25, 0)
    assert_same(fold.sum(da.zeros((0, 4), chunks=2), 0), np.zeros(4))
    assert_same(fold.cumsum(da.zeros((0, 4), chunks=2), 1), np.zeros((0, 4)))
    with pytest.raises(ValueError, match="have no elements"):
        fold.max(da.zeros((0, 4), chunks=2), 0)


@pytest.mark.parametrize("chunks", [(1, 1), (1, 2), (2, 2)])
def test_a_condition_on_the_data_is_checked_when_computed(chunks):
    x = da.from_array(np.array([[1, np.nan], [np.nan, np.nan]]), chunks)
    with pytest.raises(ValueError, match="only NaN"):
        fold.nanargmax(x, 1).compute()
    with pytest.raises(ValueError, match="only NaN"):
        fold.fuse(lambda x: np.nanargmax(x, 1).sum())(x).compute()
    with pytest.raises(ValueError, match="alpha"):
        fold.move_exp_mean(x, alpha=2)


def test_masks(rng):
    x = np.ma.masked_less(rng.normal(size=(9, 4)), -0.5)
    assert_same(fold.mean(da.from_array(x, 3, asarray=False), 0), x.mean(0).data)
    assert_same(fold.sum(x.data, [0], where=da.from_array(~x.mask, 2)), x.sum(0).data)


def test_the_standards_scan():
    assert_same(fold.cumulative_sum(da.arange(5, chunks=2), include_initial=True), np.array([0, 0, 1, 3, 6, 10]))


def test_nothing_runs_until_asked_and_then_once_for_each_chunk(monkeypatch):
    made, runs, run_chunk = [], [], tasks.run_chunk
    monkeypatch.setattr(tasks, "run_chunk", lambda *given: runs.append(given[2].shape) or run_chunk(*given))
    x = da.ones((40, 6), chunks=(4, 6)).map_blocks(lambda block: made.append(1) or block, meta=np.empty((0, 0)))
    results = fold.fuse(lambda x: {"low": np.nanmin(x), "rows": x.mean(1), "columns": x.std(0), "twice": 2 * x})(x)
    assert made == runs == []
    assert dask.compute(results)[0]["low"] == 1
    assert (len(made), runs.count((4, 6))) == (10, 10)


@pytest.mark.parametrize(
    "made, passes",
    [
        (lambda x: x[1:], 2),
        (lambda x: x.rechunk((3, 5)), 2),
        (lambda x: x.reshape(10, 4, 6), 2),
        (lambda x: da.concatenate([x, x]), 2),
        (lambda x: x.map_overlap(np.negative, depth=1, boundary="none"), 1),
    ],
)
def test_a_median_reads_a_store_anew_through_dasks_own_layers(rng, made, passes):
    reads, values = [], rng.normal(size=(40, 6))

    class Store:
        shape, ndim, dtype = values.shape, values.ndim, values.dtype

        def __getitem__(self, index):
            reads.append(index)
            return values[index]

    x = made(da.from_array(Store(), (4, 6), name="store", meta=values))
    fold.median(x, 0).compute()
    assert len(reads) == 10 * passes
    function = fold.fuse(lambda a, b: a - np.median(a, 0) - b.max())
    other = da.arange(9, chunks=3)
    assert_same(function(x, other), function(x.compute(), other.compute()))


def test_names_tell_work_apart():
    x = da.ones(8, chunks=2)
    scaled = fold.fuse(lambda x, k: (x * k).sum())
    assert scaled(x, 2).name == scaled(x, 2).name
    assert dask.compute(scaled(x, 2), scaled(x, 3), scaled(x + 1, 3)) == (16, 24, 48)
    assert dask.compute(*(fold.move_sum(x, 3, 1, center=center)[0] for center in (False, True))) == (1, 2)


def test_tasks_start_no_threads(run_python):
    printed = run_python(
        """
        import os, dask.array as da
        x = da.ones((4096, 4096), chunks=(2048, -1))
        before = len(os.listdir("/proc/self/task"))
        fold.sum(x).compute(scheduler="synchronous")
        between = len(os.listdir("/proc/self/task"))
        fold.sum(np.ones((2048, 4096)))
        print(between - before, len(os.listdir("/proc/self/task")) - between)
        """,
        TILEFOLD_THREADS=2,
    )
    assert printed.stdout.split() == ["0", "1"]


LAZY = da.ones(4, chunks=2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fold.sum(LAZY, out=np.zeros(())), TypeError, "sum: out is given.*lazy"),
        (lambda: fold.sum(LAZY[LAZY > 0]), ValueError, "unknown size"),
        (lambda: fold.sum(LAZY, 1), np.exceptions.AxisError, "sum: "),
        (lambda: fold.sum(LAZY.astype(object)), TypeError, "object"),
        (lambda: fold.group_sum(LAZY, LAZY.astype(int)), TypeError, "num_groups is needed"),
        (lambda: fold.mergeable(lambda x: (x + LAZY).sum()).partial(np.ones(4)), TypeError, "pass it as an argument"),
        (lambda: fold.custom_op("i->i")(np.negative)(LAZY), TypeError, "map_blocks"),
        (lambda: fold.sum(LAZY.map_blocks(np.ma.array, meta=np.ones(0))).compute(), TypeError, "MaskedArray"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_cluster_outlives_a_worker_that_is_killed_midway(tmp_path):
    distributed = pytest.importorskip("distributed")
    killed = tmp_path / "killed"

    def chunk_of(block, block_id):
        import os
        import signal

        if block_id[0] == 20 and not killed.exists():
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    x = np.random.default_rng(1).normal(size=(4000, 50))
    lazy = da.from_array(x, (100, 25)).map_blocks(chunk_of, meta=x[:0, :0])
    function = fold.fuse(lambda x: (x.argmax(), x.std(0), fold.softmax(x, 0), x.cumsum(0), fold.move_mean(x, 9, 1, 0)))
    workers = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "local_directory": tmp_path}
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**workers, **addresses) as cluster, distributed.Client(cluster) as client:
        processes = client.run(lambda: __import__("os").getpid()).values()
        with dask.config.set(scheduler=client):
            assert_same(function(lazy), function(x))
    assert int(killed.read_text()) in processes


def test_equal_huge_values_have_no_variance_across_chunks():
    assert fold.var(da.from_array(np.full(82, 2.0**100, np.float32), 41)).compute(scheduler="sync") == 0


def test_a_result_that_is_merely_an_operand_has_the_native_byte_order():
    x = np.arange(12, dtype=">i4").reshape(3, 4)
    filled = fold.ffill(da.from_array(x, 2), axis=1)
    assert filled.dtype == np.int32
    np.testing.assert_array_equal(filled.compute(), x.astype(np.int32), strict=True)


def test_query_planning(run_python):
    code = """
        import dask, dask.array as da, tilefold.xarray, xarray as xr

        x = np.random.default_rng(0).normal(size=(60, 8))
        lazy = da.from_array(x, (25, 3)) * 1

        @fold.fuse
        def several(x):
            joined = np.concatenate([x, np.broadcast_to(x.max(0), (2, 8))]).reshape(-1, 4)
            return x - x.mean(0), x.cumsum(0), fold.move_max(x, 5, 1, 0), np.median(x, 0), np.nanargmax(joined)

        results = several(lazy)
        assert all(type(result) is da.Array and hasattr(result, "expr") for result in results)
        for result, expected in zip(dask.compute(*(result + 1 for result in results)), several(x), strict=True):
            np.testing.assert_allclose(result, expected + 1)
        np.testing.assert_allclose(fold.cumulative_sum(lazy[0], include_initial=True).compute(), [0, *x[0].cumsum()])

        times = {"time": np.datetime64("2001-01-01", "ns") + np.arange(60).astype("m8[W]")}
        ours, theirs = (xr.DataArray(data, times, ("time", "x")) for data in (lazy, x))
        for use in [
            lambda x: x.resample(time="MS").median(),
            lambda x: x.groupby("time.month") - x.groupby("time.month").mean(),
            lambda x: x.groupby("time.season").quantile(0.3),
            lambda x: x.rolling(time=3).std(),
            lambda x: x.idxmax("time"),
        ]:
            xr.testing.assert_allclose(use(ours.fold).compute(), use(theirs))
    """
    run_python(code, DASK_ARRAY__QUERY_PLANNING=True)


@pytest.mark.parametrize(("declared", "actual"), [("float64", "float32"), ("float32", "float64"), ("int32", "int64")])
def test_chunks_of_another_dtype_than_the_meta(declared, actual):
    x = da.arange(10, chunks=4).map_blocks(lambda chunk: chunk.astype(actual), dtype=declared)
    assert fold.sum(x).compute() == x.sum().compute() == 45
    assert fold.median(x).compute() == 4.5


def test_chunks_that_the_metas_dtype_cannot_hold_are_refused():
    x = da.arange(10, chunks=4).map_blocks(lambda chunk: chunk / 4, dtype=np.int64)
    with pytest.raises(TypeError, match="float64 values that its Dask array's dtype, int64, cannot hold"):
        fold.sum(x).compute()


@pytest.mark.parametrize(
    ("package", "words"), [("raise ImportError", "lacks Tilefold"), ("__version__ = '0.0.1'", "has Tilefold 0.0.1")]
)
def test_a_scheduler_without_this_tilefold_is_named(run_python, tmp_path, package, words):
    (tmp_path / "tilefold.py").write_text(package)
    run_python(f"""
        import dask.array as da, distributed, pytest, subprocess, sys

        # The scheduler finds the module that is written here before any that is installed.
        start = "import runpy, sys; sys.path.insert(0, {str(tmp_path)!r}); "
        start += "sys.meta_path[:] = [each for each in sys.meta_path if isinstance(each, type)]; "
        start += "runpy.run_module('distributed.cli.dask_scheduler', run_name='__main__')"
        address = {str(tmp_path / "scheduler.json")!r}
        options = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        scheduler = subprocess.Popen([sys.executable, "-c", start, *options, "--scheduler-file", address])
        try:
            with distributed.Client(scheduler_file=address):
                pytest.raises(RuntimeError, fold.sum, da.ones(4)).match("sum: Dask's scheduler {words}; install")
        finally:
            scheduler.kill()
    """)
