"""The caller's rounding mode and flush-to-zero change no bit, and are still set after a call."""

import contextlib
import ctypes
import platform

import numpy as np
import pytest

import tilefold as fold

LIBM = ctypes.CDLL("libm.so.6")
# Which word of glibc's fenv_t has the modes (MXCSR, or FPCR), the bits of each, and `fesetround`'s code for up.
WORD, MODES, UPWARD = {
    "x86_64": (7, {"down": 0x2000, "up": 0x4000, "toward zero": 0x6000, "flush to zero": 0x8040}, 0x800),
    "aarch64": (0, {"down": 2 << 22, "up": 1 << 22, "toward zero": 3 << 22, "flush to zero": 1 << 24}, 1 << 22),
}[platform.machine()]


def environment():
    words = (ctypes.c_uint32 * 8)()
    LIBM.fegetenv(words)
    return words


@contextlib.contextmanager
def mode(bits):
    usual, changed = environment(), environment()
    changed[WORD] |= bits
    LIBM.fesetenv(changed)
    try:
        yield
        assert environment()[WORD] & ~0x3F == changed[WORD] & ~0x3F
    finally:
        LIBM.fesetenv(usual)


X = np.random.default_rng(0).random((3, 41), np.float32)
WIDE = X.astype(np.float64)
ZERO = np.zeros(2, np.float32)
TINY = np.float32(1e-40)
TINY_X = X * TINY
LABELS = np.arange(41) % 3
LARGE = 2**60 + 1


def in_pieces(function, x):
    mergeable = fold.mergeable(function)
    return mergeable.finish(mergeable.merge(mergeable.partial(x[:1]), mergeable.partial(x[1:])))


def constants(x):
    """Each is made anew, so that it is traced in the mode."""
    return x * 0 + 0.1, x * 0 + 0.7, x * 0 + 1e-40, x * 0 + TINY, x * 0 + LARGE, x / x.shape[1], x * (1 / x.shape[1])


CALLS = {
    "initial": lambda: [fold.sum(ZERO, initial=value) for value in (0.1, 0.7, 1e-40, TINY, 2**24 + 1, LARGE)],
    "initial of halves": lambda: [fold.max(np.zeros(1, "f2"), initial=value) for value in (0.1, 0.7, 1e-7)],
    "initial of doubles": lambda: [fold.sum(np.zeros(1), initial=value) for value in (LARGE, 2**70 + 1, TINY, 5e-324)],
    "arguments": lambda: [fold.var(X, correction=0.1), fold.vector_norm(X, ord=0.7), fold.vector_norm(WIDE, ord=3)],
    "constants": lambda: fold.fuse(lambda x: constants(x))(X),
    "numbers": lambda: [
        fold.fuse(lambda x, a: (x + a) / 3)(ZERO, a) for a in (0.1, 0.7, 1e-40, TINY, LARGE, 2**70 + 1)
    ],
    "maths": lambda: fold.fuse(lambda x: (np.exp(x), np.sin(x), x**0.3, np.round(x, 2), np.log10(x)))(X),
    "normalisations": lambda: [fold.layer_norm(X, eps=0.1), fold.rms_norm(X, eps=0.7), fold.softmax(X)],
    "scans": lambda: [fold.cumsum(ZERO, initial=0.1), fold.linear_recurrence(0.7, X, initial=0.1)],
    "series": lambda: [fold.move_exp_mean(WIDE, alpha=0.1), fold.move_std(X, 3), fold.group_mean(X, LABELS)],
    "identity": lambda: [fold.reduce(np.maximum, ZERO, value) for value in (0.1, 0.7, 1e-40)],
    "lists": lambda: [fold.sum([LARGE, 0.0]), fold.mean([TINY, TINY]), fold.sum([TINY, 0.0])],
    "subnormals": lambda: [fold.sum(TINY_X), fold.std(TINY_X), fold.cumsum(TINY_X)],
    "states": lambda: [in_pieces(lambda x: x.var() * 0.1 + 0.7, X), in_pieces(lambda x: x.mean(), TINY_X)],
}


@pytest.mark.parametrize("name", CALLS)
def test_no_mode_changes_a_bit(name):
    def bits():
        return [np.asarray(result).tobytes() for result in CALLS[name]()]

    usual = bits()
    for label, flags in MODES.items():
        with mode(flags):
            changed = bits()
        assert changed == usual, label


def test_nor_does_the_mode_of_a_first_call(run_python):
    code = """
        import ctypes, hashlib
        x = np.arange(1, 100, dtype=np.float32)
        ctypes.CDLL("libm.so.6").fesetround({})
        results = [fold.logsumexp(x), fold.var(x), fold.fuse(lambda x: np.tanh(np.log(x)))(x), fold.layer_norm(x)]
        print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
    """
    assert run_python(code.format(UPWARD)).stdout == run_python(code.format(0)).stdout
