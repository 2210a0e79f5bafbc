"""Sorts and medians of groups move data between all chunks. The graph stays linear and the tasks small."""

import gc
import pickle
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from dask.graph_manipulation import bind
from dask.utils import key_split
from test_dask import assert_same, cut

import tilefold as fold
from tilefold._dask import tasks
from tilefold._dask.moves import rechunked
from tilefold._dask.spool import Slot, Spool, deferred


def months(x):
    return np.arange(len(x)) % 12


FORMULAS = {
    "sort": lambda x: fold.sort(x, 0),
    "top_k": lambda x: fold.top_k(x, 3, 0)[0],
    "group_median": lambda x: fold.group_median(x, months(x), axis=0, num_groups=12),
    "anomaly": lambda x: x - fold.group_median(x, months(x), axis=0, num_groups=12)[months(x)],
    "displacement": lambda x: x - fold.sort(x, 0),
    "both_axes": lambda x: fold.sort(fold.sort(x, 0), 1),
    "after_a_mean": lambda x: fold.sort(x - x.mean(1, keepdims=True), 0),
    "after_a_scan": lambda x: fold.sort(fold.cumsum(x, 1), 0),
    "after_a_window": lambda x: fold.sort(fold.move_mean(x, 3, 1, 1), 0),
    "beside_a_column": lambda x: fold.sort(x, 0) * x[:, :1],
    "beside_a_mean": lambda x: fold.sort(x, 0) - x.mean(1, keepdims=True),
    "selection_of_sorted": lambda x: np.median(fold.sort(x, 0), 1),
}


def series(count):
    return da.random.default_rng(0).random((count * 12, 256), chunks=(12, -1))


def bytes_held(state):
    return sum(value.nbytes for value in state["cache"].values() if isinstance(value, np.ndarray))


def open_files(folder):
    return [link for link in Path("/proc/self/fd").iterdir() if link.resolve().is_relative_to(folder)]


@pytest.mark.parametrize("name", FORMULAS)
def test_any_chunks(rng, name):
    x, function = rng.normal(size=(29, 11, 7)), fold.fuse(FORMULAS[name])
    for lazy in [*(cut(rng, x) for _ in range(4)), da.from_array(x, (2, -1, -1))]:
        assert_same(function(lazy), function(x))


@pytest.mark.parametrize("name", FORMULAS)
def test_the_graph_grows_linearly(name):
    few, many = (len(fold.fuse(FORMULAS[name])(series(count)).dask) / count for count in (16, 128))
    assert many < 1.1 * few


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("chunks", [(12, -1), (12, 127)])
def test_no_task_reads_many_chunks(monkeypatch, name, chunks):
    x, sizes, run_chunk = series(32).rechunk(chunks), [], tasks.run_chunk
    monkeypatch.setattr(
        tasks, "run_chunk", lambda *given: sizes.extend(tasks.loaded(x).size for x in given[2:]) or run_chunk(*given)
    )
    fold.fuse(FORMULAS[name])(x).compute(scheduler="sync")
    assert 0 < max(sizes) <= 2 * x.blocks[0].size


def test_a_column_that_ends_in_an_empty_chunk_needs_no_other_column():
    x = np.random.default_rng(0).random((8, 8))
    assert_same(fold.sort(da.from_array(x, ((4, 4, 0), (4, 4))), 0)[:, :4], np.sort(x, 0)[:, :4])


def test_rows_and_columns_do_not_multiply():
    x = np.arange(64.0 * 64).reshape(64, 64)
    result = fold.fuse(lambda a, b: a * b)(da.from_array(x, (1, -1)), da.from_array(x, (-1, 1)))
    assert result.npartitions == 64
    assert_same(result, x * x)


@pytest.mark.parametrize("name", ["sort", "group_median", "both_axes"])
def test_few_chunks_are_held_and_no_file_is_left(tmp_path, name):
    x, function = series(64), fold.fuse(lambda x: FORMULAS[name](x).sum())
    held, files = [], []

    def note(_key, _result, _graph, state, _worker):
        held.append(bytes_held(state))
        files.extend(open_files(tmp_path))

    lazy = function(x)
    with dask.config.set(temporary_directory=str(tmp_path)), dask.callbacks.Callback(posttask=note):
        result = lazy.compute(scheduler="sync")
    assert result == pytest.approx(function(x.compute()))
    assert max(held) < x.nbytes / 8
    assert files and not open_files(tmp_path) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "function", [lambda x, y: x + y, lambda x, y: np.sort(x, 0) + y, lambda x, y: np.sort(y, 1) + x]
)
@pytest.mark.parametrize("chunks", [(12, -1), (-1, 4)])
def test_a_moved_operand_is_not_held_for_another(function, chunks):
    x, y = series(64), da.random.default_rng(1).random((64 * 12, 256), chunks=chunks)
    held = []

    def note(_key, _result, _graph, state, _worker):
        held.append(bytes_held(state))

    with dask.callbacks.Callback(posttask=note):
        result = fold.fuse(function)(x, y).sum().compute(scheduler="sync")
    assert result == pytest.approx(function(x.compute(), y.compute()).sum())
    assert max(held) < x.nbytes / 8


def test_other_processes_share_the_file():
    x, sizes = series(16), []

    def note(key, result, *_):
        if "write" in key_split(key) or "cell" in key_split(key):
            sizes.append(len(pickle.dumps(result)))

    with dask.callbacks.Callback(posttask=note):
        result = fold.sort(x, 0).compute(scheduler="processes", num_workers=1)
    np.testing.assert_array_equal(result, np.sort(x.compute(), 0))
    assert 0 < max(sizes) < x.blocks[0].nbytes / 8


def test_a_task_on_another_machine_leaves_that_machines_file_alone(tmp_path):
    other = tmp_path / "other"
    other.write_bytes(bytes(100))
    for path in (other, tmp_path / "missing"):
        slot = Slot(Spool((path, b"m" * 16)), 0, np.dtype(float), (slice(0, 2),), [0])
        np.testing.assert_array_equal(slot.fill(np.ones(2)), np.ones(2))
        with pytest.raises(RuntimeError, match="make the client before"):
            deferred(slot.region, [slot.region], [slot])()
    assert other.read_bytes() == bytes(100)


def test_flattened_graphs_may_share_a_move_and_outlive_it():
    x = series(4).rechunk((12, 128))
    result, expected = fold.sort(x, 0), np.sort(x.compute(), 0)
    for columns in (slice(4), slice(200, None)):
        graphs = [dask.optimize(each)[0] for each in (result, result[:, columns])]
        for order in (1, -1):
            np.testing.assert_equal(dask.compute(*graphs[::order])[::order], (expected, expected[:, columns]))
    stored = cloudpickle.dumps(dask.optimize(result)[0])
    gc.collect()
    np.testing.assert_array_equal(pickle.loads(stored).compute(), expected)


@pytest.mark.parametrize("width", [10, 13, 30])
def test_a_result_has_its_operands_chunks(width):
    x = da.ones((48, 34), chunks=(16, width))
    assert fold.sort(x, 0).chunks == fold.fuse(FORMULAS["both_axes"])(x).chunks == x.chunks
    assert fold.fuse(lambda x: fold.sort(x, 0).T)(x).chunks == x.T.chunks
    assert fold.top_k(x, 3, 0)[1].chunks == ((3,), x.chunks[1])
    assert fold.fuse(lambda x, row: x * np.sort(row))(x, da.ones(34, chunks=2)).chunks == x.chunks


def test_axes_of_equal_length_are_told_apart():
    x = da.ones((20, 20, 20), chunks=(10, -1, 1))
    assert fold.fuse(lambda x: np.sort(x)[..., 5:-5].mean(-1))(x).chunks == x.chunks[:2]
    assert fold.fuse(lambda x: np.sort(x)[:, 1:].mean(0))(x).chunks == ((19,), x.chunks[2])
    assert fold.fuse(lambda x: np.sort(x.T, 0))(x).chunks == x.T.chunks
    assert fold.fuse(lambda x: np.sort(x).reshape(20, 4, 5, 20))(x).chunks[::3] == x.chunks[::2]


@pytest.mark.parametrize(
    "expression",
    [
        lambda x: fold.sort(x, 0) - x,
        lambda x: fold.fuse(lambda x: fold.sort(x, 0)[1:, 1:])(x) - x[1:, 1:],
        lambda x: x - fold.top_k(x, 3, 0)[0][0],
        lambda x: x - FORMULAS["group_median"](x)[months(x)],
    ],
)
def test_dasks_own_operators_do_not_cross_a_result_with_its_operand(expression):
    few, many = (len(expression(series(count)).dask) / count for count in (16, 128))
    assert many < 1.1 * few
    assert_same(expression(series(16)), expression(series(16).compute()))


def test_a_move_between_any_chunks(rng):
    x = rng.normal(size=(29, 11, 7))
    for _ in range(40):
        regular = da.core.normalize_chunks(tuple(rng.integers(1, np.add(x.shape, 1)).tolist()), x.shape)
        for chunks in (regular, cut(rng, x).chunks):
            moved = rechunked(cut(rng, x), chunks)
            assert moved.chunks == chunks
            assert_same(moved, x)


def test_a_sort_along_a_whole_axis_keeps_the_chunks():
    x = da.ones((5, 102), chunks=(5, (2, 100)))
    assert fold.sort(x, 0).chunks == x.chunks


@pytest.mark.parametrize("method, step, count", [(None, "write-move", 4), ("tasks", "rechunk-split", 16)])
def test_a_move_can_be_bound(method, step, count):
    x, done = series(4), []
    first = dask.delayed(done.append)("first")

    def note(key, *_):
        if key_split(key) == step:
            done.append(step)

    with dask.config.set({"array.rechunk.method": method}), dask.callbacks.Callback(pretask=note):
        result = bind(rechunked(x, ((48,), (64,) * 4)), first, omit=x).compute(scheduler="sync", optimize_graph=False)
    np.testing.assert_array_equal(result, x.compute())
    assert done == ["first", *[step] * count]


@pytest.mark.parametrize("has_planning", [False, True])
def test_a_cluster_that_is_made_after_the_call_moves_the_data_itself(run_python, tmp_path, has_planning):
    code = f"""
        import sys, dask, dask.array as da, distributed
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from test_dask_moves import FORMULAS

        x = np.random.default_rng(0).random((384, 256))
        functions = [fold.fuse(FORMULAS[name]) for name in (*[*FORMULAS][::2], "selection_of_sorted")]
        results = [function(da.from_array(x, (12, -1))) for function in functions]
        results[0].compute()
        dask.config.set(temporary_directory={str(tmp_path)!r})
        where = dict(host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0")
        with distributed.Client(n_workers=2, threads_per_worker=1, processes=False, **where) as client:
            for function, result in zip(functions, results):
                np.testing.assert_allclose(result.compute(), function(x))
                np.testing.assert_allclose(result[..., 40:50].compute(), function(x)[..., 40:50])
            print(*client.cluster.scheduler.task_prefixes)
            if not {has_planning}:
                shuffled = da.from_array(x, (12, -1)).rechunk((-1, 8), method="p2p")
                for source in (shuffled, shuffled.persist()[:, ::-1]):
                    np.testing.assert_allclose(fold.median(source, 1).compute(), np.median(x, 1))
                np.testing.assert_array_equal(results[0].compute(scheduler="sync"), np.sort(x, 0))
    """
    names = run_python(code, DASK_ARRAY__QUERY_PLANNING=has_planning).stdout
    assert "shuffle-barrier" in names and "write-move" not in names
