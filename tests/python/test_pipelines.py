"""Successive steps of a stencil, which keep only a few rows of their intermediates."""

import numpy as np
import pytest
from cpus import cpu
from numpy.testing import assert_array_equal

import tilefold as fold

PLATFORM = cpu(cores=2, local_bytes=128 << 10)


def shrinking(x):
    return 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def with_fixed_edges(x):
    y = x.copy()
    y[1:-1, 1:-1] = shrinking(x)
    return y


def periodic(x):
    return x + 0.1 * (np.roll(x, 1, 0) + np.roll(x, -2, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1) - 4 * x)


def padded(x):
    return shrinking(np.pad(x, 1, "edge"))


def wrapped(x):
    return shrinking(np.pad(x, 1, "wrap"))


STEPS = [shrinking, with_fixed_edges, periodic, padded, wrapped]


def repeated(x, steps):
    for step in steps:
        x = step(x)
    return x


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "steps", [[step] * 3 for step in STEPS] + [STEPS * 2], ids=lambda x: f"{x[0].__name__}{len(x)}"
)
def test_steps_take_turns(steps, order, threads, rng):
    x = np.asarray(rng.random((611, 603)), order=order)
    assert "pipelined" in [kernel.form for kernel in fold.explain(repeated, x, steps, platform=PLATFORM).kernels]
    with fold.options(platform=PLATFORM, threads=threads):
        assert_array_equal(fold.fuse(repeated, strict=True)(x, steps), repeated(x, steps))


def test_the_intermediates_never_reach_memory():
    kernels = fold.explain(repeated, fold.spec((611, 603), "f8"), [shrinking] * 3, platform=PLATFORM).kernels
    assert sum(kernel.bytes_written for kernel in kernels) == 605 * 597 * 8
    assert not any(kernel.cuts for kernel in kernels)


def test_the_result_may_replace_the_input(rng):
    def twice(x):
        return shrinking(padded(np.pad(x, 1))) + x

    x = rng.random((611, 603))
    expected = twice(x)
    with fold.options(platform=PLATFORM):
        assert_array_equal(fold.fuse(twice)(x, out=x), expected)
