"""Scans against plain loops and NumPy, with every option, and inside fused functions."""

import pickle

import numpy as np
import pytest
import torch
from cpus import CPU
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import tilefold as fold

pytestmark = pytest.mark.conformance

# The step of a loop, and what it starts from.
LOOPS = {
    "cumsum": (np.add, 0.0),
    "cumprod": (np.multiply, 1.0),
    "cummax": (np.maximum, -np.inf),
    "cummin": (np.minimum, np.inf),
    "logcumsumexp": (np.logaddexp, -np.inf),
    "nancumsum": (lambda total, x: total + np.where(np.isnan(x), 0, x), 0.0),
    "nancumprod": (lambda total, x: total * np.where(np.isnan(x), 1, x), 1.0),
}
NUMPY = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "nancumsum": np.nancumsum,
    "nancumprod": np.nancumprod,
    "cummax": np.maximum.accumulate,
    "cummin": np.minimum.accumulate,
}
INTEGERS = [bool, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def loop(name, x, axis, reverse=False, exclusive=False, where=True, reset=False, initial=None):
    """One element at a time, in float64."""
    step, fresh = LOOPS[name]
    x, where, reset = (np.moveaxis(np.broadcast_to(a, x.shape), axis, 0) for a in (x.astype(np.float64), where, reset))
    result = np.empty(x.shape)
    state = np.broadcast_to(fresh if initial is None else initial, x.shape[1:])
    with np.errstate(all="ignore"):
        for t in range(len(x))[:: -1 if reverse else 1]:
            before = np.where(reset[t], fresh, state)
            state = np.where(where[t], step(before, x[t]), before)
            result[t] = before if exclusive else state
    return np.moveaxis(result, 0, axis)


def random_case(rng):
    shape = [int(rng.choice([1, 2, 3, 5, 8, 13, 16, 37])) for _ in range(rng.integers(1, 4))]
    axis = int(rng.integers(len(shape)))
    shape[axis] = int(rng.choice([shape[axis], 300, 1100]))
    x = (1 + 0.05 * rng.standard_normal(shape)) * rng.choice([-1, 1], shape)
    x = x.astype(rng.choice(["f4", "f8", ">f4"]), order=rng.choice(["C", "F"]))
    if rng.random() < 0.3:
        x[rng.random(shape) < 0.003] = rng.choice([np.nan, np.inf, -np.inf, 0])
    return np.flip(x) if rng.random() < 0.2 else x, axis


@pytest.mark.parametrize("seed", range(70))
def test_random_scans_agree_with_a_loop(seed):
    rng = np.random.default_rng(seed)
    name = list(LOOPS)[seed % len(LOOPS)]
    x, axis = random_case(rng)
    choices = {
        "reverse": True,
        "exclusive": True,
        "where": rng.random(x.shape[-1]) < 0.7,
        "reset": rng.random(x.shape) < 0.02,
        "initial": rng.standard_normal(np.delete(x.shape, axis)).astype(x.dtype),
    }
    options = {key: value for key, value in choices.items() if rng.random() < 0.35}
    result = getattr(fold, name)(x, axis, **options)
    eps = np.finfo(x.dtype).eps
    assert result.dtype == x.dtype.newbyteorder("=")
    assert_allclose(result, loop(name, x, axis, **options), rtol=30 * eps, atol=0 if "prod" in name else 300 * eps)


@pytest.mark.parametrize("name", NUMPY)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_and_wrap_as_in_numpy(rng, name, dtype):
    x = rng.integers(0, 256, (3, 600 * np.dtype(dtype).itemsize), np.uint8)
    x = x < 250 if dtype is bool else (x | 1).view(dtype)
    assert_array_equal(getattr(fold, name)(x, 1), NUMPY[name](x, 1), strict=True)


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
@pytest.mark.parametrize(
    ("given", "asked"), [("i1", "i1"), ("i1", "u8"), ("f4", "f8"), ("f8", "i4"), ("i4", "?"), ("?", "f4")]
)
def test_dtype_is_the_one_that_the_scan_is_done_in(name, given, asked):
    x = np.tile([1, -1, 3, 1, 0, 100], 20)[::-1].astype(given)
    assert_array_equal(getattr(fold, name)(x, dtype=asked), NUMPY[name](x, dtype=asked), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_halves_are_rounded_once(rng, dtype):
    x = (rng.integers(0, 16, (3000, 2)) / 16).astype(dtype)
    assert_array_equal(fold.cumsum(x, 0), np.cumsum(x.astype(np.float64), 0).astype(dtype), strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (3, 0), (1, 1), (2, 3, 4)])
def test_flattening_and_degenerate_shapes(rng, shape):
    x = rng.integers(0, 9, shape)
    for view in (x, x.T):
        for axis in (None, *range(-1, max(x.ndim, 1))):
            assert_array_equal(fold.cumsum(view, axis), np.cumsum(view, axis), strict=True)


def test_flattening_copies_nothing_and_takes_masks_of_the_same_shape(rng):
    x = rng.integers(0, 9, (70, 300)).T
    keep = x[0] > 3
    assert_array_equal(fold.cumsum(x, where=keep, reverse=True), np.cumsum((x * keep).ravel()[::-1])[::-1])
    (kernel,) = fold.explain(fold.cumsum, x, platform=CPU).to_dict()["kernels"]
    assert (kernel["bytes_read"], kernel["bytes_written"]) == (x.nbytes, x.nbytes)


def test_a_masked_array_skips_its_masked_elements():
    assert_array_equal(fold.cumsum(np.ma.array([1, 2, 3], mask=[0, 1, 0])), [1, 1, 4])


def test_signs_of_zero():
    zeros = np.array([-0.0] * 600 + [0.0])
    assert_array_equal(np.signbit(fold.cumsum(zeros)), np.signbit(np.cumsum(zeros)))
    assert not np.signbit(fold.cumsum(zeros, exclusive=True, reset=zeros == 0)).any()


@pytest.mark.parametrize("name", LOOPS)
def test_pieces_join_through_initial(rng, name):
    function, x = getattr(fold, name), 1 + rng.random((4, 500)) / 100
    first = function(x[:, :200], 1)
    for initial in (first[:, -1], first[:, -1:]):
        assert_allclose(function(x[:, 200:], 1, initial=initial), function(x, 1)[:, 200:], rtol=1e-14)


def test_a_new_initial_number_compiles_nothing():
    x = np.arange(5)
    fold.cumsum(x, initial=1)
    before = fold.cache_info().compilations
    assert_array_equal(fold.cumsum(x, initial=2**60 + 1), np.cumsum(x) + 2**60 + 1)
    assert fold.cache_info().compilations == before


class TestIndices:
    @pytest.mark.parametrize("axis", [0, 1])
    @pytest.mark.parametrize(("name", "find"), [("cummax", np.argmax), ("cummin", np.argmin)])
    def test_are_those_of_argmax_over_each_prefix(self, rng, name, find, axis):
        x = rng.integers(0, 50, (150, 150)).astype(np.float32)
        x[rng.random(x.shape) < 0.002] = np.nan
        values, indices = getattr(fold, name)(x, axis, return_indices=True)
        expected = np.stack([find(x.take(range(n + 1), axis), axis) for n in range(150)], axis)
        assert_array_equal(indices, expected, strict=True)
        assert_array_equal(values, NUMPY[name](x, axis), strict=True)

    @pytest.mark.parametrize(
        ("options", "expected"),
        [
            ({}, [0, 1, 1, 3]),
            ({"reverse": True}, [3, 3, 3, 3]),
            ({"exclusive": True}, [-1, 0, 1, 1]),
            ({"where": [0, 0, 1, 0]}, [-1, -1, 2, 2]),
            ({"reset": [0, 0, 1, 0]}, [0, 1, 2, 3]),
            ({"initial": 2}, [-1, -1, -1, 3]),
        ],
    )
    def test_with_options(self, options, expected):
        assert_array_equal(fold.cummax([-np.inf, 2, 1, 5], return_indices=True, **options)[1], expected)

    def test_of_bools(self):
        assert_array_equal(fold.cummax([False, True, True], return_indices=True), [[0, 1, 1], [0, 1, 1]])
        assert_array_equal(fold.cummin([True, False, True], return_indices=True), [[1, 0, 0], [0, 1, 1]])


class TestOut:
    @pytest.mark.parametrize("shape", [(300_000,), (5000, 3), (3, 5000), (700, 13), (40, 2000)])
    @pytest.mark.parametrize("reverse", [False, True])
    def test_in_place(self, rng, shape, reverse):
        for axis in range(len(shape)):
            x = rng.random(shape, np.float32)
            expected = fold.cumsum(x, axis, reverse=reverse, exclusive=True)
            assert fold.cumsum(x, axis, reverse=reverse, exclusive=True, out=x) is x
            assert_array_equal(x, expected)

    def test_in_place_takes_no_memory(self, run_python):
        run_python("""
            x = np.ones(2**24, np.float32)
            fold.cumsum(x[: 2**20], out=x[: 2**20], reverse=True)
            before = peak_kib()
            fold.cumsum(x, out=x, reverse=True)
            rows = x.reshape(2**12, -1)
            fold.cumsum(rows[:, 1:], 1, out=rows[:, 1:], initial=rows[:, 0])
            assert peak_kib() - before < 16 * 1024
        """)

    def test_other_overlaps_are_safe(self):
        for target in (slice(1, None), slice(-2, None, -1)):
            x = np.arange(1001.0)
            fold.cumsum(x[:-1], out=x[target])
            assert_array_equal(x[target], np.cumsum(np.arange(1000.0)))

    def test_initial_may_be_part_of_out(self):
        x = np.ones((600, 40))
        fold.cumsum(x, 0, initial=x[0], out=x)
        assert_array_equal(x[:, -1], np.arange(2, 602))


class TestStandardForms:
    @pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
    @pytest.mark.parametrize("include_initial", [False, True])
    def test_match_numpy(self, name, include_initial):
        table = np.arange(1, 13, dtype=np.int8).reshape(3, 4)
        for x, axis in ((table, 0), (table, -1), (table[0], None), (table[:0], 0), (np.array(2.0), None)):
            expected = getattr(np, name)(x, axis=axis, include_initial=include_initial)
            assert_array_equal(
                getattr(fold, name)(x, axis=axis, include_initial=include_initial), expected, strict=True
            )

    def test_give_the_kind_that_came_in(self):
        assert torch.equal(fold.cumulative_sum(torch.ones(2), include_initial=True), torch.arange(3.0))
        assert torch.equal(fold.cumsum(torch.ones(1, 2), dim=1, dtype=torch.int32), torch.tensor([[1, 2]]).int())


class TestRecurrence:
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("pole", [0.5, -0.9, 0.9999])
    def test_matches_lfilter(self, rng, dtype, pole):
        b = rng.random((3, 20_000)).astype(dtype)
        expected = signal.lfilter([1], [1, -pole], b.astype(np.float64))
        tolerance = np.abs(expected).max() * (1e-7 if dtype == np.float32 else 1e-12)
        for result in (fold.linear_recurrence(pole, b), fold.linear_recurrence(pole, b.T.copy(), 0).T):
            assert result.dtype == dtype
            assert_allclose(result, expected, rtol=0, atol=tolerance)

    @pytest.mark.parametrize("reverse", [False, True])
    @pytest.mark.parametrize("axis", [0, 1, 2])
    @pytest.mark.parametrize("dtype", [np.float64, np.int64])
    def test_matches_a_loop(self, rng, axis, reverse, dtype):
        a, b = rng.integers(-1, 2, (1, 200, 20)).astype(dtype), rng.integers(-9, 9, (5, 200, 20)).astype(dtype)
        state = initial = b.take(0, axis) * 3
        expected = np.empty_like(b)
        steps = zip(*(np.moveaxis(v, axis, 0) for v in (np.broadcast_to(a, b.shape), b, expected)), strict=True)
        for at, bt, slot in list(steps)[:: -1 if reverse else 1]:
            slot[...] = state = at * state + bt
        assert_array_equal(fold.linear_recurrence(a, b, axis, initial=initial, reverse=reverse), expected, strict=True)

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.not_on("ascend", reason="a product of gains has the range of float32")
    def test_zero_stays_zero_under_a_large_gain_and_infinity_stays(self, dtype):
        b = np.zeros(5000, dtype)
        b[-2] = 1
        assert_array_equal(fold.linear_recurrence(1e6, b)[-3:], [0, 1, 1e6])
        b[7] = np.inf
        assert (fold.linear_recurrence(0.5, b)[7:] == np.inf).all()


class TestUsersScan:
    @pytest.mark.parametrize("reverse", [False, True])
    @pytest.mark.parametrize(("shape", "axis"), [((200_000,), 0), ((300, 70), 0), ((70, 300), 1), ((500, 5), 1)])
    def test_products_of_matrices_keep_their_order(self, rng, shape, axis, reverse):
        """Wrapping integer arithmetic is exact, so any mistake shows."""

        def multiply(m, n):
            return m[0] * n[0], m[0] * n[1] + m[1]

        x = tuple(rng.integers(0, 2**62, shape) | 1 for _ in range(2))
        a, b = (np.flip(part, axis) if reverse else part for part in x)
        products = np.cumprod(a, axis)
        before = np.concatenate([np.ones_like(a.take([0], axis)), np.delete(products, -1, axis)], axis)
        for result, expected in zip(
            fold.scan(multiply, x, axis, reverse=reverse), (products, np.cumsum(before * b, axis)), strict=True
        ):
            assert_array_equal(np.flip(result, axis) if reverse else result, expected)

    def test_needs_no_identity(self, rng):
        x = np.where(rng.random(1000) < 0.9, np.nan, np.arange(1000.0))
        filled = fold.scan(lambda earlier, later: np.where(np.isnan(later), earlier, later), x)
        assert_array_equal(filled, np.fmax.accumulate(x))
        assert_array_equal(fold.scan(lambda earlier, later: earlier, np.arange(5, 900)), np.full(895, 5))

    def test_members_broadcast(self):
        counts, totals = fold.scan(lambda p, q: (p[0] + q[0], p[1] + q[1]), (1, np.ones((2, 3))))
        assert_array_equal(counts, totals)


FORMULAS = {
    "cdf": lambda x: np.cumsum(x, axis=1) / x.sum(axis=1, keepdims=True),
    "last": lambda x: (c := x.cumsum(1)) / c[:, -1:],
    "weighted mean": lambda x: np.cumsum(x * x, 1) / np.cumsum(x, 1),
    "drawdown": lambda x: (np.maximum.accumulate(x, axis=1) - x).max(axis=1),
    "twice": lambda x: np.cumsum(np.cumsum(x, 1), 1),
    "summed areas": lambda x: x.cumsum(0).cumsum(1),
    "flipped": lambda x: np.cumprod(x[:, ::-1] + 0.5, axis=-1)[:, ::-1],
    "of sums": lambda x: np.cumsum(x.sum(1)),
    "flat": lambda x: np.nancumsum(x.T * 2).reshape(x.shape),
    "standard": lambda x: np.cumulative_sum(x, axis=0, dtype=np.float64),
    "parity": lambda x: np.logical_xor.accumulate(x > 0.5, 1),
    "bits": lambda x: np.bitwise_or.accumulate((x * 99).astype(np.int16)),
    "logs": lambda x: np.logaddexp.accumulate(x, 1).sum(),
    "of ones": lambda x: np.ones_like(x).cumsum(1) + x,
}


class TestFusion:
    @pytest.mark.parametrize("name", FORMULAS)
    def test_numpy_formulas(self, rng, name):
        fused = fold.fuse(FORMULAS[name])
        for shape in ((40, 700), (300, 5), (1, 1)):
            x = rng.random(shape) + 0.01
            assert_allclose(fused(x), FORMULAS[name](x), rtol=1e-12, strict=True)

    @pytest.mark.parametrize(
        "function",
        [
            lambda x: fold.cumsum(fold.softmax(x), -1) < 0.9,
            *map(FORMULAS.get, ("cdf", "weighted mean", "drawdown", "twice")),
        ],
    )
    def test_one_kernel_reads_the_input_once(self, function):
        (kernel,) = fold.explain(function, fold.spec((512, 4096), "float32"), platform=CPU).to_dict()["kernels"]
        assert kernel["bytes_read"] == 512 * 4096 * 4
        assert kernel["workspace_bytes"] == 0

    def test_a_failed_check_leaves_out_alone(self):
        x = np.ones(400_000, np.int64)
        x[-1] = -(10**6)
        out = np.zeros_like(x)
        with pytest.raises(ValueError, match="negative"):
            fold.fuse(lambda x: 2 ** np.cumsum(x))(x, out=out)
        assert not out.any()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: fold.cumsum(x, 2), np.exceptions.AxisError, "cumsum.*2"),
        (lambda x: fold.cumsum(x, (0, 1)), TypeError, "cumsum.*axis"),
        (lambda x: fold.cumsum(x, 1, where=np.ones(5, bool)), ValueError, r"where has shape \(5,\)"),
        (lambda x: fold.cumsum(x, 1, reset=x), TypeError, "reset has dtype int64"),
        (lambda x: fold.cumsum(x, 1, initial=[1, 2, 3]), ValueError, r"initial has shape \(3,\)"),
        (lambda x: fold.cumsum(x, 1, initial=x), ValueError, r"initial has shape \(2, 3\)"),
        (lambda x: fold.cumsum(x, initial=0.5), TypeError, "initial.*int64"),
        (lambda x: fold.cummax(x.astype("u1"), initial=300), ValueError, "300 is out of bounds"),
        (lambda x: fold.cummin(x.astype("u1"), initial=np.int64(256)), ValueError, "256 is out of bounds"),
        (lambda x: fold.cummin(x.astype("u1"), 0, initial=-x[0]), ValueError, "element is out of bounds"),
        (lambda x: fold.cumulative_sum(x, axis=0.0, include_initial=True), TypeError, "cumulative_sum: axis"),
        (lambda x: fold.cumsum(x, out=x), ValueError, r"out has shape \(2, 3\); expected \(6,\)"),
        (lambda x: fold.cumsum(x.astype(object)), TypeError, "object"),
        (lambda x: fold.logcumsumexp(x, dtype=int), TypeError, "expected a float"),
        (lambda x: fold.cumulative_sum(x), ValueError, "axis is needed"),
        (lambda x: fold.linear_recurrence(np.ones(2), x), ValueError, "linear_recurrence.*broadcast"),
        (lambda x: fold.scan(3, x), TypeError, "combine is 3"),
        (lambda x: fold.scan(lambda a, b: a[0], (x, x)), TypeError, "tuples"),
        (lambda x: fold.fuse(np.subtract.accumulate, strict=True)(x), TypeError, "subtract.accumulate"),
        (
            lambda x: fold.fuse(lambda x: np.cumulative_sum(x[0], include_initial=True), strict=True)(x),
            TypeError,
            "include_initial",
        ),
        (lambda x: fold.set_options(block_length=0), ValueError, "block_length is 0"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call(np.ones((2, 3), np.int64))


def test_functions_pickle():
    for function in (fold.cummax, fold.move_var, fold.group_sum, fold.ffill):
        assert pickle.loads(pickle.dumps(function)) is function
