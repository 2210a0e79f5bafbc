"""The gradient of each operation, against finite differences and at its awkward points."""

import ml_dtypes
import numpy as np
import pytest
from differentiable import CASES, SHAPE, assert_matches_differences, tables, weighted

import tilefold as fold

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    x, y = tables()
    with fold.options(backend="interp"):
        function = weighted(CASES[name], x, y)
        gradients = assert_matches_differences(function, x, y)
        assert any(gradient.any() for gradient in gradients)
        directions = np.random.default_rng(4).standard_normal((2, *SHAPE))

        def slope(x, y):
            return (np.stack(fold.grad(function, (0, 1))(x, y)) * directions).sum()

        assert_matches_differences(slope, x, y)


def gradient(function, *values, dtype=np.float64):
    return fold.grad(lambda x: function(x).sum())(np.array(values, dtype)).tolist()


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (np.max, (3, 1, 3), [0.5, 0, 0.5]),
        (np.max, (3, NAN, 1), [0, 1, 0]),
        (fold.nanmin, (NAN, 2, 2, 5), [0, 0.5, 0.5, 0]),
        (lambda x: np.maximum(x, 0), (-1, 0, 1), [0, 0.5, 1]),
        (lambda x: np.fmax(x, 0), (NAN, 0, -1), [0, 1, 0]),
        (lambda x: np.clip(x, 0, 1), (-1, 0, 1, 2), [0, 1, 1, 0]),
        (np.abs, (-2, 0, 3), [-1, 0, 1]),
        (fold.cummax, (2, 2, 1), [1, 2, 0]),
        (np.median, (4, 1, 4, 9, 0), [0.5, 0, 0.5, 0, 0]),
        (np.sort, (2, 2, 1), [1, 1, 1]),
        (np.prod, (3, 0, 5, 2), [0, 30, 0, 0]),
        (np.prod, (0, 0, 5), [0, 0, 0]),
        (np.cumprod, (3, 0, 5, 2), [1, 48, 0, 0]),
        (lambda x: fold.group_prod(x, np.array([0, 0, 1, 1]), num_groups=2), (3, 0, 0, 0), [0, 3, 0, 0]),
        (np.std, (2, 2, 2), [0, 0, 0]),
        (fold.vector_norm, (0, 0), [0, 0]),
        (lambda x: x**0 + 0.0**x, (0, 2), [0, 0]),
        (lambda x: np.hypot(x, x), (0,), [0]),
        (fold.logsumexp, (-INF, 7, 7), [0, 0.5, 0.5]),
        (fold.logcumsumexp, (-INF, 7), [0, 1]),
        (lambda x: fold.logsumexp(x, where=x > 9), (1, 2), [0, 0]),
        (lambda x: fold.softmax(x, where=x > 9) * np.arange(2), (NAN, 2), [0, 0]),
        (fold.nanmean, (NAN, 1, 3), [0, 0.5, 0.5]),
        (lambda x: fold.move_sum(x, 2)[1:], (1, 2, NAN, 4, 5), [1, 1, 0, 1, 1]),
        (lambda x: np.floor(x) + x.argmax() + fold.move_rank(x, 1), (0.5, 1.5), [0, 0]),
        (lambda x: x * fold.stop_gradient(x), (2, 3), [2, 3]),
    ],
)
def test_ties_kinks_and_skipped_elements(function, values, expected):
    assert gradient(function, *values) == expected


@pytest.mark.parametrize(
    ("function", "offset", "scale"),
    [
        (fold.logsumexp, 1e6, 1),
        (lambda x: fold.softmax(x) * np.arange(64), 1e6, 1),
        (lambda x: fold.layer_norm(x) * np.arange(64), 1e6, 1),
        (lambda x: fold.layer_norm(x) * np.arange(64), 0, 1e30),
        (lambda x: fold.rms_norm(x, eps=0) * np.arange(64), 0, 1e-30),
        (np.var, 1e6, 1),
        (np.std, 1e6, 1),
        (np.std, 0, 1e30),
        (fold.skew, 1e6, 1),
        (fold.vector_norm, 0, 1e30),
        (fold.vector_norm, 0, 1e-30),
        (lambda x: fold.move_std(x, 8)[7:], 1e6, 1),
        (lambda x: fold.move_exp_var(x, alpha=0.1)[1:], 1e6, 1),
        (lambda x: np.prod(x[:2]), 0, 1e-30),
        (fold.sigmoid, 40, 1),
        (np.tanh, 20, 1),
    ],
)
def test_gradients_have_the_forward_pass_s_accuracy_and_range(function, offset, scale, rng):
    x = (offset + scale * rng.standard_normal(64)).astype(np.float32)
    found, exact = (np.array(gradient(function, *x, dtype=dtype)) for dtype in (np.float32, np.float64))
    assert np.abs(found - exact).max() < 2e-6 * np.abs(exact).max()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["layer_norm", "logsumexp", "erf", "max", "log_softmax"])
def test_halves_are_rounded_once(name, dtype):
    x, y = (table.astype(dtype) for table in tables())
    function = fold.grad(lambda x, y: (getattr(fold, name)(x * 9 - y) ** 2).sum() / 2**12)
    found, exact = function(x, y), function(x.astype(np.float64), y.astype(np.float64))
    assert found.dtype == dtype
    np.testing.assert_allclose(found.astype(float), exact, rtol=ml_dtypes.finfo(dtype).eps, atol=2e-7)


@pytest.mark.parametrize("name", ["layer_norm", "recurrence", "rows", "move_std", "group_var", "matmul", "sort"])
def test_kernels_agree_with_the_interpreter(name):
    x, y = tables()
    function = fold.grad(weighted(CASES[name], x, y), (0, 1))
    with fold.options(backend="interp"):
        expected = function(x, y)
    np.testing.assert_array_equal(function(x, y), expected)


def test_any_thread_count_gives_the_same_bits(rng):
    x, weight, rows = (
        rng.standard_normal((3000, 300), np.float32),
        rng.random(300, np.float32),
        rng.integers(0, 9, 5000),
    )

    def loss(x, weight):
        return fold.logsumexp(fold.layer_norm(x, weight).cumsum(0)) + (x[rows] ** 2).sum()

    results = []
    for threads in (1, 3):
        with fold.options(threads=threads):
            results.append(np.concatenate([each.ravel() for each in fold.grad(loss, (0, 1))(x, weight)]))
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1)])
def test_arrays_of_no_elements_or_one(shape):
    def loss(x, w):
        parts = fold.layer_norm(x, w), fold.linear_recurrence(x, w, initial=w.sum()), x.prod(1), x[::2].cumsum(1)
        return sum(part.sum() for part in parts)

    x, w = np.full(shape, 0.5), np.ones(shape[1])
    assert [each.shape for each in fold.grad(loss, (0, 1))(x, w)] == [x.shape, w.shape]
