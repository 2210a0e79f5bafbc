"""softmax, the norms, logsumexp, p-norms and a user's reduction."""

import numpy as np
import pytest
import scipy.special
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from reference import FLOATS, assert_matches, bfloat16

import tilefold as fold

pytestmark = pytest.mark.conformance

RIGHT = {
    "softmax": scipy.special.softmax,
    "log_softmax": scipy.special.log_softmax,
    "logsumexp": scipy.special.logsumexp,
    "layer_norm": lambda x, axis: (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5),
    "rms_norm": lambda x, axis: x / np.sqrt((x * x).mean(axis, keepdims=True) + 1e-6),
}
LAYOUTS = [
    ((50, 3), 1),
    ((9, 130), -1),
    ((21, 70), 0),
    ((3, 5, 8), (0, 2)),
    ((4, 6), None),
    ((2, 70_000), 1),
    ((5, 1), 1),
]


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
@pytest.mark.parametrize("name", RIGHT)
def test_every_layout(name, shape, axis, rng):
    x = rng.standard_normal(shape, dtype=np.float32)
    assert_matches(getattr(fold, name)(x, axis=axis), np.asarray(RIGHT[name](x.astype(np.float64), axis)))


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype(np.uint8)], ids=str)
@pytest.mark.parametrize("name", RIGHT)
def test_every_dtype(name, dtype, rng):
    x = (rng.random((5, 100)) * 200).astype(dtype)
    result = getattr(fold, name)(x, axis=1)
    assert result.dtype == (dtype if dtype in FLOATS else np.float64)
    assert_matches(result, RIGHT[name](x.astype(np.float64), 1))


def test_weight_bias_and_eps(rng):
    x, (weight, bias) = rng.standard_normal((7, 33)), rng.standard_normal((2, 33))
    right = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5)
    assert_allclose(fold.layer_norm(x, weight, bias, eps=0.5), right * weight + bias)
    assert_allclose(fold.layer_norm(x, None, list(bias), eps=0.5), right + bias)
    assert_allclose(fold.rms_norm(x, weight), RIGHT["rms_norm"](x, 1) * weight)
    assert fold.rms_norm(np.float32([1]), eps=np.float64(1)).dtype == np.float32
    assert fold.layer_norm(np.float32([1]), 2.0, 0, axis=[0]).dtype == np.float32
    with pytest.raises(ValueError, match=r"layer_norm: weight .* \(2, 7, 33\), which does not broadcast to \(7, 33\)"):
        fold.layer_norm(x, np.ones((2, 7, 33)))


def test_layer_norm_far_from_zero(rng):
    assert_allclose(fold.layer_norm(np.float32([40000, 40001, 40002, 40003]))[:2], [-1.3416354, -0.4472118], rtol=1e-6)
    assert not fold.layer_norm(np.full((2, 777), [[1234], [0.1]], np.float32)).any()
    x = (1e6 + rng.standard_normal((4, 1000))).astype(np.float32)
    assert_matches(fold.layer_norm(x), RIGHT["layer_norm"](x.astype(np.float64), 1))


def test_logsumexp_edges():
    rows = [[-inf, -inf], [inf, 0], [inf, inf], [nan, inf], [0, nan], [-inf, 3], [1e308, 1e308]]
    assert_array_equal(fold.logsumexp(rows, axis=1), [-inf, inf, inf, nan, nan, 3, 1e308])
    assert fold.logsumexp(np.empty(0)) == fold.logsumexp([1.0], where=[False]) == -inf
    assert fold.logsumexp(np.zeros(151_936, bfloat16)) == bfloat16(np.log(151_936))


def test_small_terms_survive():
    assert_allclose(fold.logsumexp([0, -40.0]), 4.248354255291589e-18, rtol=1e-13)
    assert_allclose(fold.log_softmax([1000, 960.0]), [-4.248354255291589e-18, -40], rtol=1e-13)
    assert_allclose(fold.logsumexp(np.r_[np.full(9999, -40.0), 0]), 9999 * np.exp(-40), rtol=1e-13)


def test_masked_elements_have_no_say():
    x = np.float32([[1, nan, 1], [inf, 2, 3]])
    mask = np.array([[True, False, True], [False] * 3])
    assert_array_equal(fold.softmax(x, where=mask), [[0.5, 0, 0.5], [0, 0, 0]])
    assert_array_equal(fold.softmax(np.ma.array(x, mask=~mask)), [[0.5, 0, 0.5], [0, 0, 0]])
    assert_allclose(fold.log_softmax(x, where=mask), [[-np.log(2), -inf, -np.log(2)], [-inf] * 3])
    assert np.isnan(fold.softmax(x)).all()


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), ()])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm", "rms_norm"])
def test_without_elements_or_dimensions(name, shape):
    assert getattr(fold, name)(np.ones(shape)).shape == shape


@pytest.mark.parametrize("shape", [(300, 500), (200, 3), (1, 200_000)])
def test_in_place(shape, rng):
    x = rng.standard_normal(shape, dtype=np.float32)
    for function in (fold.softmax, fold.layer_norm):
        right = function(x)
        assert function(x, out=x) is x
        assert_array_equal(x, right)


@pytest.mark.parametrize("order", [3, 0.5, -2, 30])
def test_any_order_of_norm(order, rng):
    x = rng.standard_normal((5, 70), dtype=np.float32) * 100
    assert_matches(fold.vector_norm(x, axis=1, ord=order), np.linalg.norm(x.astype(np.float64), order, 1))
    assert fold.vector_norm([0.0, 0.0], ord=order) == 0


def test_reduce_keeps_row_major_order_unless_told_otherwise(rng):
    def append_digits(a, b):
        return (a[0] * b[1] + b[0]) % 1009, a[1] * b[1] % 1009

    digits = rng.integers(0, 10, (40, 100))
    for x in (digits, digits.T, digits[::-1]):
        value, _ = fold.reduce(append_digits, (x, 10), (0, 1))
        assert value == int("".join(map(str, x.ravel()))) % 1009
    values, _ = fold.reduce(append_digits, (digits, 10), (0, 1), axis=0, keepdims=True)
    assert values.tolist() == [[int("".join(map(str, column))) % 1009 for column in digits.T]]
    assert fold.reduce(np.bitwise_xor, digits, 0, commutative=True) == np.bitwise_xor.reduce(digits, None)


@pytest.mark.parametrize("commutative", [False, True])
def test_reduce_with_a_formula_that_fails_on_two_identities(commutative, rng):
    def merge_means(a, b):
        count = a[0] + b[0]
        return count, (a[0] * a[1] + b[0] * b[1]) / count

    x = rng.standard_normal((3, 37))
    count, mean = fold.reduce(merge_means, (1, x), (0, 0), axis=1, commutative=commutative)
    assert count.tolist() == [37] * 3
    assert_allclose(mean, x.mean(1))
    assert fold.reduce(merge_means, (1, x[:0]), (0, 0), commutative=commutative) == (0, 0)


def test_reduce_sees_what_its_function_reads_now():
    caps = [1]

    def capped(a, b):
        return np.minimum(a + b, caps[0])

    assert fold.reduce(capped, np.ones(5), 0) == 1
    caps[0] = 2
    assert fold.reduce(capped, np.ones(5), 0) == 2


def test_reduce_fuses_and_may_use_an_argument():
    capped = fold.fuse(lambda x, cap: fold.reduce(lambda a, b: np.minimum(a + b, cap), x * x, 0))
    assert [capped(np.arange(4), cap) for cap in (100, 9)] == [14, 9]


@pytest.mark.parametrize(
    ("combine", "identity", "message"),
    [
        (lambda a, b: (a, b), 0, "tuples"),
        (np.add, np.ones(2), "identity is an array"),
        (lambda a, b: a + np.ones(2), 0, "element-wise"),
    ],
)
def test_reduce_refuses_misuse(combine, identity, message):
    with pytest.raises(TypeError, match=message):
        fold.reduce(combine, np.ones(3), identity)


@pytest.mark.parametrize(
    "bounds",
    [
        (5,),
        (0,),
        (2, 11, 3),
        (5, -1, -2),
        (0, 1, 0.25),
        (3, 1),
        (0, np.uint16(10), 2),
        (np.uint8(5), np.uint8(2)),
        (np.int8(-100), np.int8(100)),
    ],
)
def test_arange(bounds):
    # NumPy's own arithmetic on narrow bounds wraps.
    expected = np.arange(*(np.asarray(bound).item() for bound in bounds))
    assert_array_equal(fold.arange(*bounds), expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((4200, 1001), 1), ((4100, 1024), 1), ((850_001, 5), 1), ((170_000, 25), 1), ((70, 61, 1000), 1)],
)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.not_on("cuda", reason="a GPU shares a row among threads according to the whole shape")
def test_a_large_softmax_stores_one_tile_while_it_computes_the_next(rng, shape, axis, threads):
    x = rng.standard_normal(shape, np.float32)
    # Results as small as these are stored by a stage of their own.
    expected = np.concatenate([fold.softmax(part, axis) for part in np.array_split(x, 3)])
    with fold.options(threads=threads):
        np.testing.assert_array_equal(fold.softmax(x, axis), expected)
        np.testing.assert_array_equal(fold.softmax(x, axis, out=x), expected)
