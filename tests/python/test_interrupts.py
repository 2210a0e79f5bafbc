"""Ctrl-C, other signals, and the interpreter's exit in the middle of a call."""

import pytest

# `interrupt` sends a signal just after the call starts, and returns whether that ended the call.
INTERRUPT = """
import signal

def endless(*shape):
    return np.broadcast_to(np.float32(0.5), shape)

def interrupt(call):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.15)
        call()
    except KeyboardInterrupt:
        return True
    signal.setitimer(signal.ITIMER_REAL, 0)
    return False
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_calls_that_would_take_hours(run_python, threads):
    code = """
idle = fold.custom_op("...i->...", reduction="i")(lambda x, out: out.fill(0))
calls = [
    lambda: fold.sum(endless(2**48)),
    lambda: fold.var(endless(3, 2**46), 1),
    lambda: fold.group_sum(endless(2**44), np.broadcast_to(0, 2**44), num_groups=1),
    lambda: fold.fuse(lambda x: fold.softmax(x).max())(endless(2**22, 2**22)),
    lambda: fold.fuse(lambda a, b: a @ b)(endless(300, 2**34), endless(2**34, 300)),
    lambda: fold.fuse(lambda x: idle(x).sum(1))(endless(2**10, 2**24, 1)),
    lambda: fold.mergeable(lambda x: x.sum()).partial(endless(2**48)),
    lambda: fold.options(backend="interp")(fold.sum)(endless(2**26)),
]
print([interrupt(call) for call in calls], fold.sum(np.ones(10**6)))
"""
    assert run_python(INTERRUPT + code, TILEFOLD_THREADS=threads).stdout == f"{[True] * 8} 1000000.0\n"


def test_ctrl_c_ends_a_single_long_row_before_its_result_is_filled(run_python):
    code = """
def slow(x):
    return np.sin(np.cos(np.sin(x)))

for function in (slow, lambda x: fold.cumprod(slow(x)), lambda x: fold.move_std(slow(x), len(x) // 2)):
    fused = fold.fuse(function)
    fused(endless(2**20))
    assert interrupt(lambda: fused(endless(2**30)))
print(peak_kib() * 1024)
"""
    assert int(run_python(INTERRUPT + code, TILEFOLD_THREADS=1).stdout) < 4 * 2**30 / 2


def test_ctrl_c_ends_a_long_compilation(run_python, tmp_path):
    code = """
from tilefold._functions.trace_cache import traced_once

# A trace is one plan however long it is, whereas `fuse` would finish a first piece.
@traced_once
def many_kernels(x):
    return [fold.cumsum(x**0.3 + i) for i in range(300)]

def interrupt_once_compiling(*_):
    if fold.cache_info().compilations:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt_once_compiling)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    many_kernels(np.ones(10))
except KeyboardInterrupt:
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(fold.cache_info().plans, fold.sum([1, 2]))
"""
    assert run_python(INTERRUPT + code, TILEFOLD_CACHE_DIR=tmp_path).stdout == "0 3\n"


def test_ctrl_c_does_not_wait_for_one_large_kernel(run_python, tmp_path):
    code = """
def combine(a, b):
    for _ in range(60):
        a = np.logaddexp(a, b)
    return a

assert interrupt(lambda: fold.scan(combine, np.ones((100, 100)), 1))
print(fold.cache_info().compilations)
"""
    assert run_python(INTERRUPT + code, TILEFOLD_CACHE_DIR=tmp_path).stdout == "0\n"


def test_a_signal_handler_may_make_calls_of_its_own(run_python):
    code = """
x = np.broadcast_to(np.arange(64), (2**26, 64))
handled = []
signal.signal(signal.SIGALRM, lambda *_: handled.append(fold.sum(-x[:5000], 0)))
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
result = fold.sum(x, 0)
signal.setitimer(signal.ITIMER_REAL, 0)
assert (result == x[0] * len(x)).all()
assert all((sums == -5000 * x[0]).all() for sums in handled)
"""
    run_python(INTERRUPT + code, TILEFOLD_THREADS=1)


def test_a_signal_never_leaves_out_half_written(run_python):
    code = """
out = np.zeros(64, np.float32)
fused = fold.fuse(lambda x: np.sin(x).max(1))
fused(endless(64, 100), out=out.copy())
interrupt(lambda: fused(endless(64, 2**23), out=out))
assert len(set(out)) == 1
"""
    run_python(INTERRUPT + code, TILEFOLD_THREADS=1)


DAEMONS = {
    "running": "lambda: fold.softmax(x)",
    "compiling": "lambda: (fold.clear_cache(), fold.var(x[0]))",
    "tracing": "lambda: fold.fuse(lambda x: time.sleep(0.001) or x + 1)(x[0])",
    "converting": "lambda: fold.sum(Slow())",
    "in a body": "lambda: body(x)",
    "in a body that raises": "lambda: failing(x)",
}


@pytest.mark.parametrize("call", DAEMONS.values(), ids=DAEMONS)
def test_exit_while_daemon_threads_call(run_python, tmp_path, call):
    code = f"""
        import contextlib, threading, time
        x = np.random.default_rng(0).random((500, 500))
        body = fold.custom_op("ij->ij")(lambda x, out: time.sleep(0.001) or np.exp(x, out=out))
        failing = fold.custom_op("ij->ij")(lambda x, out: time.sleep(0.001) or 1 / 0)

        class Slow:
            def __array__(self, dtype=None, copy=None):
                return time.sleep(0.001) or x

        class Linger:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)  # The threads ask for the GIL while the interpreter is being torn down.

        def loop(call={call}):
            while True:
                with contextlib.suppress(ZeroDivisionError):
                    call()
                started.set()

        started = threading.Event()
        for _ in range(2):
            threading.Thread(target=loop, daemon=True).start()
        started.wait()
        contextlib.linger = Linger()
    """
    assert not run_python(code, TILEFOLD_CACHE_DIR=tmp_path, TILEFOLD_THREADS=2).stderr
