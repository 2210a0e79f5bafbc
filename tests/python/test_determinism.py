"""A result's bits depend on the values, shape and strides alone."""

import platform
from pathlib import Path

import numpy as np
import pytest

import tilefold as fold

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
        import hashlib

        for shape, axis in {LAYOUTS}:
            x = np.random.default_rng(0).standard_normal(shape, np.float32)
            print(hashlib.sha256(fold.sum(x, axis).tobytes() + fold.var(x, axis).tobytes()).hexdigest())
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
