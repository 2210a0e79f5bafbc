"""Threads, the GIL and fork."""

import multiprocessing
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import REDUCTIONS

import tilefold as fold


def cores_planned():
    return dict(fold.explain(fold.sum, fold.spec(10**9, "float32")).kernels[0].tiling_data)["usedCoreNum"]


def test_concurrent_callers_compile_and_run(rng):
    x = rng.random((600, 600))
    calls = [(getattr(fold, name), axis) for name in REDUCTIONS for axis in (0, 1)]
    alone = [function(x, axis).tobytes() for function, axis in calls]
    fold.clear_cache()
    with ThreadPoolExecutor(8) as pool:
        together = pool.map(lambda call: call[0](x, call[1]).tobytes(), calls * 4)
    assert list(together) == alone * 4


def test_large_work_releases_the_gil():
    x = np.ones(10**7)
    fold.sum(x)
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only if this one lets go.
    try:
        go.set()
        assert any(fold.sum(x) and ran.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_compiling_releases_the_gil(run_python, tmp_path):
    code = """
        import sys, threading
        go, ran = threading.Event(), threading.Event()
        threading.Thread(target=lambda: (go.wait(), ran.set())).start()
        sys.setswitchinterval(1000)  # The other thread now runs only if this one lets go.
        arrays = [np.ones(3, dtype) for dtype in "bBhHiIlLefd"]
        functions = fold.sum, fold.prod, fold.max, fold.min, fold.mean, fold.logsumexp, fold.vector_norm
        go.set()
        assert any(function(x) and ran.is_set() for function in functions for x in arrays)
    """
    run_python(code, TILEFOLD_CACHE_DIR=tmp_path)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python always has a GIL")
def test_free_threaded_python_keeps_its_gil_off(run_python):
    run_python("import sys; fold.fuse(np.exp)(np.ones(3)); assert not sys._is_gil_enabled()")


def test_threads_make_their_first_fused_calls_together(run_python):
    run_python("""
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor

        def function(x, n):
            y = (x * 2 - n) % 5 + (x > 3) // 1
            y[1:] += abs(-x[[0, 1, 2, 3, 2]])
            return np.unwrap(y) if y.sum() > 0 else y

        fused, slope = fold.fuse(function), fold.grad(lambda x: (x * x).sum())
        start = threading.Barrier(6)

        def work(seed):
            x = np.random.default_rng(seed).integers(9, size=(6, 3)[: 1 + seed % 2]).astype("fd"[seed % 3 // 2])
            start.wait()
            for n in range(300):
                assert (fused(x, n) == function(x, n)).all() and (slope(x) == 2 * x).all()
                assert fold.max(x, axis=0, keepdims=True).sum() == x.max(0).sum()

        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    """)


def test_threads_use_and_drop_deferred_arrays_while_their_call_ends(run_python):
    run_python("""
        import sys
        from concurrent.futures import ThreadPoolExecutor

        def use(y):
            return [(len(y), y.shape, float((y + 1)[2]), float(y.T.sum() - np.sum(y))) for _ in range(5)]

        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(3) as pool:
            hand_out = fold.fuse(lambda x, futures: futures.extend(pool.submit(use, x * n) for n in range(4)))
            for _ in range(500):
                hand_out(np.arange(5.0), futures := [])
                assert [each.result() for each in futures] == [[(5, (5,), 2 * n + 1, 0)] * 5 for n in range(4)]
    """)


def test_a_fused_function_that_spins_holds_up_no_other(run_python):
    run_python("""
        import threading

        inside, done = [], []

        def spin(x):
            inside.append(True)
            while not done:
                pass
            return x + 1

        threading.Thread(target=fold.fuse(spin), args=(np.ones(3),)).start()
        while not inside:
            pass
        done.append(fold.fuse(lambda x: x * 2)(np.ones(3)))
    """)


def test_options_belong_to_their_thread_and_are_restored():
    usual = cores_planned()
    with pytest.raises(KeyError), fold.options(threads=usual + 3), ThreadPoolExecutor(1) as pool:
        assert cores_planned() == usual + 3
        assert pool.submit(cores_planned).result() == usual
        raise KeyError
    assert cores_planned() == usual


def test_threads_come_from_affinity_the_environment_and_set_options(run_python):
    show = "print(dict(fold.explain(fold.sum, fold.spec(10**9, 'int8')).kernels[0].tiling_data)['usedCoreNum'])"
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin + show, TILEFOLD_THREADS="").stdout == "1\n"
    assert run_python(show, TILEFOLD_THREADS=5).stdout == "5\n"
    assert run_python("fold.set_options(threads=6); " + show, TILEFOLD_THREADS=5).stdout == "6\n"


def test_omp_num_threads_lowers_the_default(run_python):
    show = "print(dict(fold.explain(fold.sum, fold.spec(10**10, 'int8')).kernels[0].tiling_data)['usedCoreNum'])"

    def threads(openmp, own=""):
        return int(run_python(show, OMP_NUM_THREADS=openmp, TILEFOLD_THREADS=own).stdout)

    assert [threads("1,4"), threads(1, own=3)] == [1, 3]
    assert threads("many") == threads(2000) == fold.Platform.named("host").cores


def test_a_forked_child_runs_and_compiles():
    x = np.ones(10**7, np.float32)
    fold.sum(x)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fold.sum, (x,)).get(timeout=60) == 1e7
        assert pool.apply_async(fold.nanprod, (x.astype(">f2"),)).get(timeout=60) == 1


def test_fork_while_another_thread_compiles_and_runs(run_python):
    run_python("""
        import os, signal, threading

        x = np.ones(10**6)

        def churn():
            while True:
                fold.clear_cache()
                fold.var(x)

        threading.Thread(target=churn, daemon=True).start()
        for _ in range(15):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(int(fold.sum(x) != x.size))
            assert os.waitpid(child, 0)[1] == 0
    """)
