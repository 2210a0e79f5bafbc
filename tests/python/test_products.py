"""Matrix products and the other folds over pairs, in every shape of block and panel."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from cpus import CPU
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from triangular_cumsum import triangular_cumsum

product = fold.fuse(lambda a, b: a @ b)


@fold.fuse
def attention(q, k, v, scale):
    return fold.softmax(q @ k.swapaxes(-1, -2) * scale) @ v


@pytest.mark.parametrize("seed", range(30))
def test_products_of_integers_are_exact_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    rows, depth = rng.choice([4, 5, 7, 33, 130]), rng.choice([1, 3, 64, 65, 200, 1500])
    columns = rng.choice([4, 15, 17, 63, 80, 129, 256, 257, 600, 1100])
    dtype = rng.choice(["float32", "float32", "float64", "int32", "int8"])
    turned = lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2) if rng.random() < 0.5 else x  # noqa: E731
    batch = (3,) * rng.integers(2)
    a, b = (turned(rng.integers(-5, 5, (*batch, *shape)).astype(dtype)) for shape in [(rows, depth), (depth, columns)])
    out = turned(np.zeros((*batch, rows + seed % 2, columns + seed % 3), dtype)[..., :rows, :columns])
    with fold.options(threads=1 + seed % 4):
        assert_array_equal(product(a, b), a @ b)
        assert_array_equal(product(a, b, out=out), a @ b)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_blocks_have_the_interpreters_bits_on_any_thread_count(rng, dtype):
    @fold.fuse
    def formula(x, y):
        gaps = x[:, None] - y
        return x @ y.T, (gaps**2).sum(-1), gaps.var(-1), np.nansum(gaps * y, axis=-1), abs(gaps).argmin(-1)

    x, y = rng.standard_normal((6, 70)).astype(dtype), rng.standard_normal((270, 70)).astype(dtype)
    with fold.options(backend="interp"):
        defined = formula(x, y)
    for threads in (1, 5):
        with fold.options(threads=threads):
            for result, right in zip(formula(x, y), defined, strict=True):
                assert_array_equal(result, right)


@pytest.mark.parametrize("right", ["int8", "uint8"])
@pytest.mark.parametrize("left", ["int8", "uint8"])
@pytest.mark.parametrize("wide", ["int8", "int16", "uint16", "int32", "uint32", "int64"])
@pytest.mark.parametrize("total", [None, "int16", "int64", "float64"])
def test_products_of_bytes_are_exact_and_wrap_as_numpys_do(rng, left, right, wide, total):
    def formula(a, b):
        return (a.astype(wide)[:, :, None] * b.astype(wide)).sum(1, dtype=total or wide)

    a, b = (rng.integers(0, 256, shape).astype(dtype) for shape, dtype in [((7, 900), left), ((900, 21), right)])
    a[0], a[1], b[:, 0], b[:, 1] = (limit for x in (a, b) for limit in (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max))
    assert_array_equal(fold.fuse(formula)(a, b), formula(a, b), strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(5, 300, 5), (13, 131, 150), (70, 16, 33), (70, 50, 33), (4, 1000, 1030)]
)
def test_what_a_row_or_a_column_alone_decides_is_computed_for_it(rng, order, rows, depth, columns):
    def formula(a, b, weights, scale):
        terms = np.where(a > 0, a * weights, scale)[:, :, None] * (b.astype(np.float32) + 1)
        return terms.sum(1), np.where((a > 0)[:, :, None] & (b < 0), terms, 0).max(1)

    a = rng.integers(-5, 5, (rows, 2 * depth)).astype(np.float32, order=order)[:, ::2]
    b = rng.integers(-5, 5, (depth, columns)).astype(np.float16, order=order)
    weights = rng.integers(-3, 3, depth).astype(np.float32)
    assert_array_equal(fold.fuse(formula)(a, b, weights, 2.0), formula(a, b, weights, 2.0))


def test_a_product_and_its_sum_round_once():
    a = np.tile(np.float32([1, 1 + 2**-12]), (4, 1))
    b = np.tile(np.float32([[-1 - 2**-11], [1 + 2**-12]]), (1, 4))
    assert_array_equal(product(a, b), np.float32(2**-24))


def test_attention_is_one_kernel_that_stores_only_its_result(rng):
    q, k, v = rng.standard_normal((3, 2, 3, 333, 40), np.float32)
    right = scipy.special.softmax(q.astype(np.float64) @ k.swapaxes(-1, -2) * 0.2, axis=-1) @ v
    assert_allclose(attention(q, k, v, 0.2), right, atol=2e-6)
    heads = [fold.spec((12, 2048, 64), "float32")] * 3
    (kernel,) = fold.explain(attention, *heads, 0.125, platform=CPU).to_dict()["kernels"]
    assert (kernel["form"], kernel["workspace_bytes"], kernel["bytes_written"]) == ("resident", 0, 12 * 2048 * 64 * 4)


def test_attention_over_16384_tokens_takes_little_memory(run_python):
    done = run_python(
        """
        attention = fold.fuse(lambda q, k, v: fold.softmax(q @ k.T * 0.125) @ v)
        q, k, v = np.random.default_rng(0).standard_normal((3, 16384, 64), np.float32)
        attention(q[:512], k[:512], v[:512])
        before = peak_kib()
        result = attention(q, k, v)
        print((peak_kib() - before) * 1024 - result.nbytes)
        weights = np.exp(q[-1].astype(float) @ k.T * 0.125)
        np.testing.assert_allclose(result[-1], weights @ v / weights.sum(), atol=1e-6)
        """,
        TILEFOLD_THREADS=2,
    )
    assert int(done.stdout) < 64e6


@pytest.mark.conformance
def test_the_triangular_form_of_cumsum(rng):
    x = rng.standard_normal((8192, 128), np.float32)
    assert_allclose(triangular_cumsum(x), np.cumsum(x.astype(np.float64), axis=1), atol=2e-5)


@pytest.mark.parametrize("narrow", [np.int8, np.float16])
def test_narrow_rows_beside_wide_ones(rng, narrow):
    a, b = rng.integers(-9, 9, (7, 40)).astype(np.float64), rng.integers(-9, 9, (33, 40)).astype(narrow)
    assert_array_equal(fold.fuse(lambda a, b: a @ b.T)(a, b), a @ b.T)


def test_a_factor_of_ones_is_no_product():
    a, b = np.arange(40.0).reshape(8, 1, 5), np.arange(30.0).reshape(6, 5)
    function = lambda a, b: ((a + b) * np.ones_like(b)).sum(2)  # noqa: E731
    np.testing.assert_array_equal(fold.fuse(function)(a, b), function(a, b))


def spelt_out_attention(q, k, v, bias):
    scores = q @ k.swapaxes(-1, -2) * 0.3 + bias
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True) @ v


def attention_with_bias(q, k, v, bias):
    return fold.softmax(q @ k.swapaxes(-1, -2) * 0.3 + bias) @ v


def long_attention_operands(rng, keys, dtype=np.float32, batch=()):
    shapes = [(*batch, 64, 8), (*batch, keys, 8), (*batch, keys, 20), (64, keys)]
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def longest_row_of_scores(function, *operands):
    """The longest axis that any sweep has."""
    text = str(fold.explain(function, *operands, platform=CPU))
    return max(int(n) for shape in re.findall(r"sweep .* over \((.*?)\)", text) for n in re.findall(r"\d+", shape))


@pytest.mark.parametrize("formula", [spelt_out_attention, attention_with_bias])
@pytest.mark.parametrize(
    ("keys", "dtype", "batch"),
    [(4096, "float32", ()), (5003, "float64", (2,)), (4225, "float16", ()), (70_001, "float32", ())],
)
def test_long_attention_holds_no_full_row_of_scores(rng, formula, keys, dtype, batch):
    operands = long_attention_operands(rng, keys, dtype, batch)
    assert longest_row_of_scores(formula, *operands) <= max(1024, keys // 60)
    function = fold.fuse(formula)
    found = function(*operands)
    expected = spelt_out_attention(*(x.astype(np.longdouble) for x in operands))
    assert_allclose(found, expected, rtol=0, atol=4 * np.finfo(dtype).eps)
    with fold.options(threads=5):
        assert_array_equal(function(*operands), found, strict=True)


@pytest.mark.parametrize("formula", [spelt_out_attention, attention_with_bias])
def test_long_attention_keeps_the_meaning_of_masks_and_special_values(rng, formula):
    q, k, v, bias = long_attention_operands(rng, 5000)
    bias[0] = bias[1, :4000] = bias[2, 1:] = bias[3, 900:4900] = bias[4, :3000] = -np.inf
    bias[4, 7], bias[5, 4999], bias[6, 2500] = np.nan, np.nan, np.inf
    bias[7] += np.linspace(-3e4, 3e4, 5000)
    bias[8] -= 1e30
    bias[9, :2000] = -np.inf
    bias[9] -= 500
    v[:, 0] = 3e38
    with np.errstate(invalid="ignore"):
        expected = spelt_out_attention(*(x.astype(np.float64) for x in (q, k, v, bias)))
    found = fold.fuse(formula)(q, k, v, bias)
    assert np.flatnonzero(np.isnan(found).all(1)).tolist() == [0, 4, 5, 6]
    assert_allclose(found, expected, rtol=1e-5, atol=5e-3)


def test_long_attention_with_a_mask_gives_zeros_for_an_empty_row(rng):
    def formula(q, k, v, keep):
        return fold.softmax(q @ k.T, where=keep) @ v

    q, k, v, bias = long_attention_operands(rng, 5000)
    keep = bias > 0
    keep[0] = keep[1, :4500] = keep[2, 100:] = False
    assert longest_row_of_scores(formula, q, k, v, keep) == 1024
    found = fold.fuse(formula)(q, k, v, keep)
    assert not found[0].any()
    assert_allclose(found, fold.softmax(q.astype(np.float64) @ k.T, where=keep) @ v, atol=1e-5)


def test_long_attentions_in_turn_and_their_gradient(rng):
    def twice(q, k, v, bias):
        return attention_with_bias(attention_with_bias(q, k, v, bias)[:, :8] + q, k, v, bias).sum()

    def whole_rows(q, k, v, bias):
        attend = lambda q: (fold.softmax(q @ k.T * 0.3 + bias) + 0 * bias) @ v  # noqa: E731
        return attend(attend(q)[:, :8] + q).sum()

    operands = long_attention_operands(rng, 4200, np.float64)
    assert longest_row_of_scores(twice, *operands) <= 1024 < longest_row_of_scores(whole_rows, *operands)
    for found, expected in zip(*(fold.value_and_grad(f)(*operands) for f in (twice, whole_rows)), strict=True):
        assert_allclose(found, expected, atol=1e-12)


def test_weights_that_are_also_a_result_keep_their_rows(rng):
    def formula(q, k, v):
        weights = fold.softmax(q @ k.T)
        return weights, weights @ v

    q, k, v, _ = long_attention_operands(rng, 4200)
    assert longest_row_of_scores(formula, q, k, v) == 4200
    weights, result = fold.fuse(formula)(q, k, v)
    assert_allclose(result, weights @ v, atol=1e-5)


def test_values_that_depend_on_the_peak_see_the_whole_rows_peak(rng):
    def divergences(s, log_q):
        return (fold.softmax(s) * (fold.log_softmax(s) - log_q[:, None, :])).sum(-1)

    def mean_shifts(s, log_q):
        shifted = s - s.max(-1, keepdims=True)
        e = np.exp(shifted)
        return (e / e.sum(-1, keepdims=True) * (shifted - log_q[:, None, :])).sum(-1)

    s, log_q = rng.standard_normal((64, 4096)), rng.standard_normal((3, 4096))
    for formula in (divergences, mean_shifts):
        assert_allclose(fold.fuse(formula)(s, log_q), formula(s, log_q), atol=1e-13)


def test_many_long_attentions_side_by_side(rng):
    def heads(scores, v):
        return sum(fold.softmax(s) @ v for s in scores)

    scores, v = rng.standard_normal((32, 64, 4096), np.float32), rng.standard_normal((4096, 8), np.float32)
    assert_allclose(fold.fuse(heads)(list(scores), v), heads(scores, v), atol=1e-5)
