"""A result's bits depend on the values, shape and strides alone."""

import os
import platform
from pathlib import Path

import numpy as np
import pytest

import tilefold as fold

FIRST = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TILEFOLD_TEST_CASES", "60")))
LAYOUTS = [
    ((700_001,), 0),
    ((5, 130_003), 1),
    ((2003, 301), 0),
    ((200_003, 3), 0),
    ((200_003, 3), 1),
    ((33, 7, 50, 51), (0, 2, 3)),
    ((11, 12, 13, 14, 15), (1, 3)),
]


@pytest.mark.parametrize("function", [fold.sum, fold.var])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
class TestSameBits:
    def test_on_any_thread_count(self, rng, function, shape, axis):
        x = rng.standard_normal(shape, np.float32)
        results = set()
        for threads in (1, 2, 3, 7, 64):
            with fold.options(threads=threads):
                results.add(function(x, axis).tobytes())
        assert len(results) == 1

    def test_with_any_tiles(self, rng, function, shape, axis):
        x = rng.standard_normal(shape, np.float32)
        tiny = fold.Platform(cores=5, local_bytes=4096, block_bytes=4, cache_line_bytes=4, vector_bytes=4)
        results = set()
        for chosen in ("host", "ascend950", tiny):
            with fold.options(platform=chosen):
                results.add(function(x, axis).tobytes())
        assert len(results) == 1

    def test_at_any_alignment(self, rng, function, shape, axis):
        x = rng.standard_normal(shape, np.float32)
        for offset in (1, 4, 36):
            moved = np.ndarray(shape, np.float32, bytearray(x.nbytes + offset), offset)
            moved[...] = x
            assert function(moved, axis).tobytes() == function(x, axis).tobytes()


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_a_sum_reads_reversed_axes_forwards(rng, shape, axis):
    x = rng.standard_normal(shape, np.float32)
    assert fold.sum(np.flip(x, axis), axis).tobytes() == fold.sum(x, axis).tobytes()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instruction sets are x86's")
def test_same_bits_on_any_instruction_set(run_python):
    code = f"""
        import hashlib, runpy

        for shape, axis in {LAYOUTS}:
            x = np.random.default_rng(0).standard_normal(shape, np.float32)
            print(hashlib.sha256(fold.sum(x, axis).tobytes() + fold.var(x, axis).tobytes()).hexdigest())
        runpy.run_path({str(Path(__file__).with_name("seeded_bits.py"))!r})["main"](rounds=2)
    """
    names = ["", "x86-64"] + (["x86-64-v3"] if " avx2 " in Path("/proc/cpuinfo").read_text() else [])
    assert len({run_python(code, TILEFOLD_CPU=name).stdout for name in names}) == 1


@pytest.mark.parametrize("function", [fold.sum, fold.var])
@pytest.mark.parametrize("length", [3, 8, 9, 16, 17, 100, 1025, 50_000])
def test_a_row_does_not_depend_on_the_others(rng, function, length):
    x = rng.standard_normal((67, length), np.float32)
    together = function(x, 1)
    assert function(x[:2], 1).tobytes() == together[:2].tobytes()
    assert [function(row) for row in x] == list(together)


def formula_with_many_results(rng, rank):
    """Reductions and scans of a value that is a result too, and of each other."""
    axes = tuple(rng.choice(rank, rng.integers(1, rank), replace=False).tolist())
    other = int(rng.integers(rank))
    statistic = [np.sum, np.mean, np.std, fold.logsumexp, fold.vector_norm][rng.integers(5)]
    kind, picks = rng.integers(4), rng.permutation(5)[: rng.integers(2, 5)]

    def formula(x, y):
        value = [x, x + 1, np.tanh(x) * y, x - x.max(other, keepdims=True)][kind]
        reduced = statistic(value, axes, keepdims=True)
        results = [statistic(value, axes), value + 0, value, np.cumsum(value, other), (value / reduced).sum(other)]
        return tuple(results[i] for i in picks)

    return formula


def in_another_layout(rng, like):
    order = rng.permutation(like.ndim)
    steps = rng.choice([1, 1, 1, 2, -1], like.ndim)
    memory = np.empty((np.array(like.shape, int) * abs(steps))[order], like.dtype).transpose(np.argsort(order))
    return memory[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_layout_of_out_changes_no_bit(seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([*rng.choice([2, 3, 4, 5], rng.integers(1, 4)), rng.choice([7, 20, 70, 128])])
    x, y = rng.random((2, *shape), [np.float32, np.float64][seed % 2])
    x = [x, x, x.copy("F"), x[..., ::-1]][rng.integers(4)]
    function = fold.fuse(formula_with_many_results(rng, len(shape)))
    # The interpreter has the same order, and compiles nothing.
    with fold.options(backend="interp"):
        expected = function(x, y)
        outs = function(x, y, out=tuple(in_another_layout(rng, result) for result in expected))
    for out, result in zip(outs, expected, strict=True):
        np.testing.assert_array_equal(out, result)


def test_a_transposed_out_beside_a_map(rng):
    x = rng.random((5, 4, 3, 128))
    function = fold.fuse(lambda x: (x.std((0, 3)), x + 1))
    outs = np.zeros((4, 3), order="F"), np.zeros(x.shape)
    np.testing.assert_array_equal(function(x, out=outs)[0], function(x)[0])
