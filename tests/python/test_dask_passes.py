"""Between passes, chunks are read again if they repeat, and are computed only once if they might not."""

import errno
import io
import pickle
import weakref
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from test_dask import assert_same, cut
from test_dask_moves import open_files

import tilefold as fold
from tilefold._dask import rereading
from tilefold._dask.spool import Spool

COUNT, LENGTH = 100, 10_000


class Store:
    """Makes each chunk when it is read, and notes how many were alive then."""

    shape, ndim, dtype = (COUNT * LENGTH,), 1, np.dtype(float)

    def __init__(self, changes=False):
        self.changes, self.alive, self.counts = changes, weakref.WeakValueDictionary(), []

    def __getitem__(self, index):
        (span,) = index
        made = np.random.default_rng(len(self.counts) if self.changes else span.start).standard_normal(LENGTH)
        self.alive[id(made)] = made
        self.counts.append(len(self.alive))
        return made

    def __dask_tokenize__(self):
        return id(self)

    def lazy(self):
        return da.from_array(self, LENGTH, meta=np.empty(0))


def simulation(runs):
    def chunk():
        runs.append(None)
        return np.random.default_rng(len(runs)).standard_normal(LENGTH)

    return da.map_blocks(chunk, chunks=((LENGTH,) * COUNT,), dtype=float, meta=np.empty(0))


def deviation(x):
    return np.median(np.abs(x - np.median(x)))


def largest_anomaly(x):
    return (x - np.median(x)).max()


def with_most_held(lazy):
    held = []

    def note(_key, _result, _graph, state, _worker):
        held.append(sum(getattr(value, "size", 0) >= LENGTH for value in state["cache"].values()))

    with dask.callbacks.Callback(posttask=note):
        return lazy.compute(scheduler="sync"), max(held)


@pytest.mark.parametrize("function, passes", [(deviation, 4), (largest_anomaly, 3)])
@pytest.mark.parametrize("prepare", [lambda x: x, lambda x: np.where(x > -3, x * 1.8 + 32, 0)[::-1].astype("f4")])
def test_a_store_is_read_again_and_not_kept(prepare, function, passes):
    store = Store()
    result = fold.fuse(function)(prepare(store.lazy()))
    assert not any(key_split(layer) in ("aside", "rechunk-merge") for layer in result.dask.layers)
    found, held = with_most_held(result)
    assert len(store.counts) == passes * COUNT and max(*store.counts, held) < 20
    assert found == function(prepare(store.lazy()).compute())


@pytest.mark.parametrize("function", [deviation, largest_anomaly])
def test_other_chunks_are_computed_once_and_not_kept(tmp_path, function):
    runs = []
    with dask.config.set(temporary_directory=str(tmp_path)):
        _, held = with_most_held(fold.fuse(function)(simulation(runs)))
    assert len(runs) == COUNT and held < 20
    assert not open_files(tmp_path)


@pytest.mark.parametrize("function", [lambda x, y: ((x - np.median(x)) * y).max(), lambda x, y: np.median(x) + x @ y])
def test_an_operand_beside_the_median_is_computed_once_and_not_kept(function):
    runs = []
    x = simulation(runs)
    _, held = with_most_held(fold.fuse(function)(x, np.sin(x)))
    assert len(runs) == COUNT and held < 20


@pytest.mark.parametrize("fits", [False, True])
def test_a_normalisation_holds_computed_chunks_only_if_they_fit(monkeypatch, fits):
    runs = []
    x = simulation(runs)
    monkeypatch.setattr(rereading, "_MAX_HELD_BYTES", x.nbytes if fits else x.nbytes - 1)
    total, held = with_most_held(fold.fuse(lambda x: ((x - x.mean()) / x.std()).sum())(x))
    assert abs(total) < 1e-8 and len(runs) == COUNT and (held > 20) == fits
    streamed = fold.fuse(lambda x, y: x - y.mean())(simulation([]), da.ones(9, chunks=3))
    assert not any("aside" in layer for layer in streamed.dask.layers)


def test_two_operands_are_read_again_side_by_side():
    x, y = Store().lazy(), Store().lazy()
    assert with_most_held(fold.fuse(lambda x, y: ((x - x.mean()) * (y - y.std())).max())(x, y))[1] < 20
    assert with_most_held(fold.fuse(lambda x, y: ((x - np.median(x)) * y).max())(x, np.sin(x)))[1] < 20


def noisy(chunk):
    return np.random.default_rng().normal(chunk)


SOURCES = {
    "plain": lambda x: x,
    "sliced": lambda x: x[5:].rechunk(7_000) - 1,
    "flattened": lambda x: dask.optimize(x[5:])[0],
    "named_as_a_store": lambda _: da.from_array(np.ones(900), 9).map_blocks(noisy, dtype=float, name="array-noisy"),
    "bootstrap": lambda _: da.random.default_rng(0).choice(10**9, 100_000, chunks=LENGTH),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("function", [deviation, largest_anomaly, lambda x: (x - x.mean()).max()])
def test_a_source_that_never_repeats_gives_the_answer_for_its_one_run(source, function):
    x = SOURCES[source](simulation([]))
    found, values = dask.compute(fold.fuse(function)(x), x, scheduler="sync", optimize_graph=False)
    assert found == pytest.approx(function(values), rel=1e-14)


@pytest.mark.parametrize("has_planning", [False, True])
def test_such_a_source_on_every_scheduler(run_python, has_planning):
    code = """
        import dask.array as da, distributed

        x = da.zeros(40_000, chunks=5_000).map_blocks(lambda x: np.random.default_rng().random(x.shape), dtype=float)
        below = fold.fuse(lambda x: (x < np.median(x)).sum())(x[2:])
        print(below.compute(), below.compute(scheduler="processes", num_workers=1))
        where = dict(host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0")
        with distributed.Client(n_workers=2, threads_per_worker=1, processes=False, **where):
            print(below.compute(), below.compute(scheduler="sync"))
    """
    assert run_python(code, DASK_ARRAY__QUERY_PLANNING=has_planning).stdout.split() == ["19999"] * 4


def test_any_chunks_can_be_set_aside(rng):
    def computed(x):
        return x.map_blocks(lambda chunk: chunk)

    x, scale = np.ma.masked_greater(rng.normal(size=(29, 11, 7)), 2), np.array(3.0)
    assert_same(fold.median(computed(cut(rng, x)), (0, 1)), fold.median(x, (0, 1)))
    function = fold.fuse(lambda x, scale: fold.quantile(x * scale, [0.2, 0.5], (0, 1)))
    for _ in range(4):
        assert_same(function(computed(cut(rng, x.data)), computed(da.from_array(scale))), function(x.data, scale))


def test_chunks_in_memory_are_not_set_aside():
    for x in (simulation([]).persist(), da.from_array(np.ma.masked_equal(np.arange(9), 4), 2)):
        assert not any("aside" in layer for layer in fold.median(x).dask.layers)


def test_a_store_is_read_again_under_query_planning(run_python):
    code = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from test_dask_passes import Store

        store = Store()
        fold.median(store.lazy()).compute(scheduler="sync")
        print(len(store.counts))
    """
    assert int(run_python(code, DASK_ARRAY__QUERY_PLANNING=True).stdout) == 2 * COUNT


def test_a_chain_of_calls_does_not_double_the_graph():
    x, sizes = da.ones(100, chunks=10), []
    for _ in range(6):
        x = fold.fuse(lambda x: x - np.median(x))(x)
        sizes.append(len(x.dask))
    assert len({*np.diff(sizes)}) == 1
    assert not pickle.loads(pickle.dumps(x)).compute().any()


def test_a_store_that_changes_between_the_passes_is_an_error():
    with pytest.raises(RuntimeError, match="store changed"):
        fold.median(Store(changes=True).lazy()).compute(scheduler="sync")


def test_a_full_disk_names_the_setting(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Spool, "open", lambda *_: Full())
    with pytest.raises(OSError, match="temporary-directory"):
        fold.median(simulation([])).compute(scheduler="sync")
