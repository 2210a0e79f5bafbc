"""Sorts, partitions and top-k."""

import dask.array as da
import numpy as np
import pytest
import torch
from cpus import cpu
from numpy import nan
from numpy.testing import assert_array_equal
from ordered import DTYPES, PATTERNS, forms_of, same_bits, values_of

import tilefold as fold


def stable_order(x, axis=-1, descending=False):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def check(x, axis, ks=()):
    for descending in (False, True):
        order = stable_order(x, axis, descending)
        values = np.take_along_axis(x, order, axis)
        assert_array_equal(fold.argsort(x, axis, descending=descending), order, strict=True)
        same_bits(fold.sort(x, axis, descending=descending), values)
        for k in ks:
            best, positions = fold.top_k(x, k, axis, largest=descending)
            assert_array_equal(positions, np.take(order, range(k), axis), strict=True)
            same_bits(best, np.take(values, range(k), axis))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_sorted_stably(dtype, rng):
    x = values_of(rng, dtype, (5, 1500))
    if dtype.kind == "f":
        x[rng.random(x.shape) < 0.01] = -nan
        x[4] = rng.choice([0, -0.0, 1, -1], 1500, p=[0.49, 0.49, 0.01, 0.01])
    check(x, 1, (1, 40, 1000))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_short_length(dtype, rng):
    for length in range(1, 270):
        x = rng.standard_normal((3, length)).astype(dtype)
        assert_array_equal(fold.sort(x), np.sort(x))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((300, 37), 0), ((6, 70, 3), 1), ((9, 4, 5), 0), ((150_001,), 0), ((70_001, 3), 0), ((3, 70_001), 1)],
)
def test_layouts(shape, axis, rng):
    with fold.options(platform=cpu(4), threads=4):
        check(rng.standard_normal(shape).round(3).astype(np.float32)[::-1], axis, (0, 5, shape[axis] // 2, shape[axis]))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns(pattern):
    x = PATTERNS[pattern](np.arange(100_000)).astype(np.float64)
    assert forms_of(lambda x: fold.top_k(x, 50), x) == ["best of each piece"]
    with fold.options(platform=cpu(4), threads=4):
        check(x, 0, (50,))
    check(x[:9000], 0, (50,))


def test_top_k_of_unsigned_integers_takes_the_first_of_equals():
    values, indices = fold.top_k(np.uint8([0, 200, 7, 200]), 3)
    assert (values.tolist(), indices.tolist()) == ([200, 200, 7], [1, 3, 2])


def test_masked_elements_come_last():
    floats = np.ma.array([3, nan, 9, 1, 5], mask=[0, 0, 1, 0, 0])
    assert fold.argsort(floats).tolist() == [3, 0, 4, 1, 2]
    assert fold.top_k(floats, 5)[1].tolist() == [1, 4, 0, 3, 2]
    assert_array_equal(fold.sort(floats), [1, 3, 5, nan, nan])
    whole = np.ma.array([[7, 2**62, -5, 4]], mask=[[1, 0, 0, 0]])
    assert fold.sort(whole).tolist() == [[-5, 4, 2**62, None]]
    assert fold.sort(whole, None).tolist() == [-5, 4, 2**62, None]
    assert [part.tolist() for part in fold.top_k(whole, 2)] == [[[2**62, 4]], [[1, 3]]]
    assert fold.argsort(np.ma.array([0, 2**31 - 1], "i4", mask=[1, 0])).tolist() == [1, 0]
    with pytest.raises(ValueError, match="cannot be told from one that is left out"):
        fold.argsort(np.ma.array([0, 2**63 - 1], mask=[1, 0]))


def test_in_place_flattened_and_empty(rng):
    x = rng.standard_normal((50, 70))
    assert_array_equal(fold.sort(x.T, None), np.sort(x, None))
    expected = np.sort(x, 0)
    assert fold.sort(x, 0, out=x) is x
    assert_array_equal(x, expected)
    assert fold.fuse(lambda x: fold.top_k(x.cumsum(1), 0)[1], strict=True)(x).shape == (50, 0)
    assert fold.sort(np.empty((3, 0))).shape == (3, 0)
    assert fold.argsort(np.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("k", [-1, 4])
def test_k_must_fit(k):
    with pytest.raises(ValueError, match=f"top_k: k is {k}; expected 0 to 3"):
        fold.top_k(np.ones(3), k)


@pytest.mark.parametrize("kth", [0, 17, -1, (3, 40)])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_partitions(kth, axis, rng):
    x = rng.integers(0, 30, (90, 50)).astype(np.float32)
    x[5, :9] = nan
    parted, positions = fold.fuse(lambda x: (np.partition(x, kth, axis), np.argpartition(x, kth, axis)), strict=True)(x)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    assert_array_equal(np.take_along_axis(x, positions, axis), parted)
    assert_array_equal(np.sort(positions, axis), np.indices(x.shape)[axis])
    for rank in np.ravel(kth) % x.shape[axis]:
        parts = np.split(parted, [rank, rank + 1], axis)
        assert_array_equal(np.concatenate([np.sort(part, axis) for part in parts], axis), np.sort(x, axis))
    with pytest.raises(ValueError, match="out of bounds"):
        fold.fuse(lambda x: np.partition(x, 5000))(x)


def test_nearest_neighbours_keep_their_distances_in_cache(rng):
    def nearest(queries, points):
        return fold.top_k(((queries[:, None] - points) ** 2).sum(-1), 5, largest=False)[1]

    queries, points = rng.standard_normal((600, 3)), rng.standard_normal((2000, 3))
    expected = np.argsort(((queries[:, None] - points) ** 2).sum(-1))[:, :5]
    assert_array_equal(fold.fuse(nearest, strict=True)(queries, points), expected)
    with fold.options(platform=cpu(2)):
        (kernel,) = fold.explain(nearest, queries, points).to_dict()["kernels"]
    assert kernel["bytes_written"] == expected.nbytes


def test_numpys_spellings(rng):
    def spellings(x):
        y = x * 2
        y.sort(0)
        return y, np.sort(x, kind="stable"), x.argsort(0), np.argsort(x, None, stable=True), np.sort(x, 0)[-2:].sum(0)

    x = rng.standard_normal((8, 30))
    for ours, numpys in zip(fold.fuse(spellings, strict=True)(x), spellings(x), strict=True):
        assert_array_equal(ours, numpys, strict=True)
    with pytest.raises(ValueError, match="sort kind"):
        fold.fuse(lambda x: np.sort(x, kind="bubble"))(x)


def test_other_libraries_keep_their_meanings(rng):
    x = torch.from_numpy(rng.standard_normal((4, 6)))

    def methods(x):
        return x.median(), x.sort(0).values, x.argsort(0, descending=True), x.argsort(1)

    for ours, theirs in zip(fold.fuse(methods)(x), methods(x), strict=True):
        assert torch.equal(ours, theirs)
    assert torch.equal(fold.top_k(x, 2)[1], torch.topk(x, 2).indices)


def test_dask_arrays(rng):
    x = rng.standard_normal((40, 30))
    lazy = da.from_array(x, chunks=(7, 8))
    assert_array_equal(fold.sort(lazy, 0).compute(), np.sort(x, 0))
    assert_array_equal(fold.top_k(lazy, 3)[1].compute(), np.argsort(-x)[:, :3])
    assert_array_equal(fold.fuse(lambda x: np.sort(x, 1) - x)(lazy).compute(), np.sort(x, 1) - x)


def test_the_loops_for_older_processors(run_python):
    run_python(
        """
        from numpy.lib.stride_tricks import sliding_window_view
        for dtype in "fd":
            x = np.random.default_rng(0).standard_normal(80_000).astype(dtype)
            assert all((fold.sort(x[:n]) == np.sort(x[:n])).all() for n in [*range(1, 140), 80_000])
            assert (fold.top_k(x, 9, largest=False)[0] == np.sort(x)[:9]).all() and fold.median(x) == np.median(x)
            assert (fold.move_median(x, 6)[5:] == np.median(sliding_window_view(x, 6), 1)).all()
        """,
        TILEFOLD_CPU="x86-64-v2",
    )
