"""Under low memory, full disks and other resource failures, a call gives a right answer or a clear error."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilefold as fold

# Each power is another kernel.
POWERS = """
x = np.arange(1, 100)
for count in range(1, {}):
    assert fold.fuse(lambda x: sum([x] * count).sum())(x) == 4950 * count
"""


def test_processes_share_one_cache(run_python, tmp_path):
    code = POWERS.format(12) + "print(fold.cache_info().compilations)"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run_python(code, TILEFOLD_CACHE_DIR=tmp_path), range(4)))
    assert run_python(code, TILEFOLD_CACHE_DIR=tmp_path).stdout == "0\n"
    assert len(list(tmp_path.iterdir())) == 11


def test_a_process_is_killed_in_the_middle_of_writing_the_cache(run_python, tmp_path):
    # Past its limit on files, a write is cut short, and the next one ends the process.
    code = f"""
import resource, signal, numpy as np, tilefold as fold
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
{POWERS.format(2)}"""
    variables = os.environ | {"TILEFOLD_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert subprocess.run([sys.executable, "-c", code], env=variables).returncode == -signal.SIGXFSZ
    assert [path.name[:5] for path in tmp_path.iterdir()] == ["draft"]
    run_python(POWERS.format(2), TILEFOLD_CACHE_DIR=tmp_path)


def test_a_full_disk(run_python, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))\n"
    tune = """
try:
    fold.tune(fold.sum, np.ones((500, 500)), axis=0, candidates=2, samples=1)
except ValueError as error:
    print(error)
"""
    printed = run_python(full + POWERS.format(3) + tune, TILEFOLD_CACHE_DIR=tmp_path).stdout
    assert "cannot be written: No space left on device" in printed
    assert not list(tmp_path.iterdir())


def test_the_cache_keeps_to_its_size(run_python, tmp_path):
    for age in range(40):
        (tmp_path / f"{age}.tilefold-kernel").write_bytes(bytes(50_000))
        os.utime(tmp_path / f"{age}.tilefold-kernel", (0, time.time() - 100 - age))
    run_python(POWERS.format(3), TILEFOLD_CACHE_DIR=tmp_path, TILEFOLD_CACHE_MIB=1)
    assert 2**19 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2**20
    assert (tmp_path / "0.tilefold-kernel").exists()


def test_a_failed_allocation(run_python):
    printed = run_python("""
        import resource
        x, labels = np.ones(10**6), np.zeros(10**6, int)
        pairs = fold.fuse(lambda x: x[:, None] * x)
        calls = [lambda n: pairs(x[:n]), lambda n: fold.group_sum(x, labels, num_groups=1000 * n)]
        for call in calls:
            call(1000)
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**29,) * 2)
        for call in calls:
            try:
                call(10**5)
            except MemoryError as error:
                print(error)
        print(fold.sum(x))
    """).stdout.splitlines()
    assert ["cannot allocate" in line for line in printed[:2]] == [True, True]
    assert printed[2] == "1000000.0"


# Inside `short_of_memory(n)`, the process may grow by n bytes.
SHORT_OF_MEMORY = """
import contextlib, os, resource

def pages(field):
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()

@contextlib.contextmanager
def short_of_memory(room):
    usual = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (pages(0) + room, usual[1]))
    try:
        yield
    except MemoryError:
        pass
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)
"""


def test_low_memory_while_compiling_is_an_error_and_the_library_stays_usable(run_python, tmp_path):
    code = """
x = np.ones((100, 100), np.float32)
outcomes = set()
# Which allocation fails depends on the room, so each child has another amount, and no kernels yet.
for kib in [*range(0, 2100, 300), *range(4000, 17_000, 3000), 500_000]:
    if (child := os.fork()) == 0:
        os.environ["TILEFOLD_CACHE_DIR"] += f"/{kib}"
        done = 0
        for function in (fold.sum, fold.layer_norm):
            with short_of_memory(kib * 1024):
                function(x)
                done += 1
        os._exit(done if fold.sum(x) == x.size else 9)
    outcomes.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
assert {0, 2} <= outcomes <= {0, 1, 2}, outcomes
"""
    run_python(SHORT_OF_MEMORY + code, TILEFOLD_CACHE_DIR=tmp_path)


def test_out_is_untouched_when_a_later_kernel_runs_out_of_memory(run_python):
    code = """
@fold.fuse
def formula(x, y):
    sums = fold.cumsum(fold.cumsum(y[:, None] * y, 0), 1)
    return x + 1, (sums * sums.T).max()

x, y = np.ones(10**6), np.ones(4000)
right = formula(x, y, out=(np.zeros_like(x), np.zeros(())))
finished = set()
for mib in (4, 30, 100, 200, 270, 1000):
    fold.clear_cache()
    out = np.zeros_like(x), np.zeros(())
    is_finished = False
    with short_of_memory(mib << 20):
        formula(x, y, out=out)
        is_finished = True
    finished.add(is_finished)
    assert all((given == result * is_finished).all() for given, result in zip(out, right)), mib
assert finished == {False, True}
"""
    run_python(SHORT_OF_MEMORY + code, TILEFOLD_THREADS=2)


def test_clear_cache_frees_the_tables_that_any_thread_has_kept(run_python):
    code = """
from concurrent.futures import ThreadPoolExecutor

def group(groups):
    fold.group_var(np.ones((64, 1000)), np.arange(1000), num_groups=groups)

with ThreadPoolExecutor(1) as idle:
    for groups in (1000, 100_000):
        before = pages(1)
        group(groups)
        idle.submit(group, groups).result()
        kept = pages(1) - before
        fold.clear_cache()
    assert pages(1) - before < 2**23 < 2**25 < kept, (kept, pages(1) - before)
"""
    run_python(SHORT_OF_MEMORY + code, TILEFOLD_THREADS=2)


def test_the_largest_rank_is_planned(run_python):
    code = """
        for function in (fold.softmax, fold.layer_norm, fold.sum, fold.var):
            for first in (0, 1):
                axes = tuple(range(first, 32, 2))
                assert fold.explain(function, fold.spec((2,) * 32, "float32"), axis=axes).kernels
                # No two axes can be merged.
                sparse = np.lib.stride_tricks.as_strided(np.ones(600), (2,) * 32, range(8 * 32, 0, -8))
                assert fold.explain(function, sparse, axis=tuple(range(first, 31))).kernels
    """
    run_python(code)


def test_a_thread_with_a_small_stack_compiles_and_runs(run_python, tmp_path):
    code = """
        import threading
        x = np.ones((300, 300), np.float32)
        def work():
            print(fold.softmax(x).shape, fold.nanstd(x.T[::2]), fold.cumsum(x, 0)[-1, 0], fold.move_std(x, 9)[0, -1])
        threading.stack_size(128 << 10)
        threading.Thread(target=work).start()
    """
    assert run_python(code, TILEFOLD_CACHE_DIR=tmp_path).stdout == "(300, 300) 0.0 300.0 0.0\n"


HUGE = np.broadcast_to(np.float32(1), (2**40,))


@pytest.mark.parametrize(
    "call",
    [
        lambda: fold.fuse(lambda x: (x[:, None] * x).sum())(HUGE),
        lambda: fold.fuse(lambda x: np.broadcast_to(x[0], (2**32, 2**32)).max())(HUGE),
        lambda: fold.explain(fold.sum, fold.spec((2**31, 2**31, 4), "int8")),
        lambda: fold.group_sum(np.ones((8, 1)), [0], num_groups=2**62),
        lambda: fold.arange(2**62),
    ],
)
def test_sizes_whose_product_overflows_are_refused(call):
    with pytest.raises(ValueError, match=r"overflow|too large"):
        call()
