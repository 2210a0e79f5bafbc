"""What a fused function may contain, take and return."""

import collections
import gc
import math
import operator
import pickle
import re
import weakref

import cloudpickle
import dask.array as da
import numpy as np
import pytest
import scipy.special
import torch
from cpus import CPU

import tilefold as fold

WEIGHTS = np.linspace(1, 2, 6)


def in_place(x, y):
    h = x - y
    alias = h
    h *= 2
    h[h < 0] = 0
    np.add(h, y, out=h, where=x > 0)
    return alias


def with_namespace(x, _):
    xp = x.__array_namespace__()
    return xp.sum(xp.exp(xp.asarray(x)) * xp.arange(x.shape[-1]) + xp.ones(x.shape, dtype=xp.float32), axis=-1)


def group_norm(x, y):
    groups = x.reshape(x.shape[0], 2, -1)
    normal = (groups - groups.mean(-1, keepdims=True)) / groups.std(-1, keepdims=True)
    return normal.reshape(x.shape) * y


def changing_constants(x, _):
    coefficients, total = np.ones(6), 0
    for k in range(1, 4):
        coefficients /= k
        total = total + coefficients * x**k
    coefficients[:] = 0
    return total


FORMULAS = [
    changing_constants,
    lambda x, y: (np.greater(x, 1, dtype=bool), np.add(x > 0, 2, dtype=np.int8), scipy.special.erf(x > y)),
    lambda x, y: (np.tril(x[0, 0]), np.average(x[0], (1, 0), y[0].T ** 2), np.dot(np.sign(x).astype("f4"), 2.5)),
    lambda x, y: x if isinstance(x, np.ndarray) and np.isscalar(x.sum()) else y,
    in_place,
    with_namespace,
    group_norm,
    lambda x, y: (1 - x) / (2 + abs(y)) % 0.3 + -x // 0.25 + 2**y,
    lambda x, y: (x > y) & ~(x < 0) | (y == 0) ^ (x >= 1),
    lambda x, y: np.where(x > 0, x.clip(max=1), np.clip(y, -0.5, 0.5)).round(2),
    lambda x, y: x[None, 1:, ::-2, ..., 2] * y[-1, 0, None, :1],
    lambda x, y: x[x.shape[0] // 2 :, :, -100 : x.shape[2] - 1].sum((0, 2)),
    lambda x, y: x.T.reshape(4, -1)[1:] + y.transpose(2, 0, 1).ravel()[:18],
    lambda x, y: np.moveaxis(x, 0, -1).swapaxes(0, 1).mT + np.flip(np.expand_dims(y, 1), 0).squeeze().sum(),
    lambda x, y: np.broadcast_to(x[0, 0], (2, *y.shape)).var(ddof=1) / x.size,
    lambda x, y: (x @ y.mT, x[0] @ y[0, 0], x[0, :, 0] @ y, np.dot(x[0, 0], y[0, 0]), np.vecdot(x, y, axis=1)),
    lambda x, y: (
        np.outer(x[0], y[0, 0]),
        np.subtract.outer(x[0], y[0, 0]),
        np.maximum.reduce(x),
        np.add.reduce(y, None),
    ),
    lambda x, y: (np.linalg.norm(x), np.linalg.norm(x, 3, 1), np.linalg.vector_norm(x, axis=(0, 2), ord=-1.5)),
    lambda x, y: (np.nanmax(np.log(x), axis=(1, 2)), np.nan_to_num(np.log(y)), np.ptp(x, 1), np.count_nonzero(x > y)),
    lambda x, y: (x.sum(1, where=y > 0), x.max(0, initial=0.5), np.argmin(x * y, 2), (x > 1).any(1), np.amax(x)),
    lambda x, y: (np.average(x, 2, WEIGHTS), np.average(x, weights=y * y), np.diff(x, 2, axis=1)),
    lambda x, y: (np.tril(x, 1), np.triu(y), np.zeros_like(x) + np.full_like(y, 3, dtype=np.int8)),
    lambda x, y: operator.mul(*np.split(x * WEIGHTS + [1, 2, 3, 4, 5, 6], 2, axis=-1)),
    lambda x, y: (scipy.special.erf(x), scipy.special.expit(y), sum(row for row in x) / len(x) / math.sqrt(x.shape[1])),
    lambda x, y: x.astype(np.float32) / np.sqrt(x.shape[-1]) + y.astype(np.float32) * x.shape[0] ** -1,
    lambda x, y: (x, x, x[::-1], x.sum() * 0 + x.ndim),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("formula", FORMULAS)
def test_agrees_with_numpy(formula, rng):
    x, y = rng.standard_normal((2, 3, 4, 6))
    results, rights = (
        r if isinstance(r, tuple) else (r,) for r in (fold.fuse(formula, strict=True)(x, y), formula(x, y))
    )
    for result, right in zip(results, rights, strict=True):
        assert type(result) is type(right)
        assert not np.shares_memory(result, x)
        np.testing.assert_allclose(result, right, rtol=1e-12, atol=1e-14, strict=True)


def test_sizes_and_numbers_cost_no_compilation():
    @fold.fuse
    def scaled(x, factor=2.0, *, skip=1):
        return (x[skip:] - x.sum() / x.shape[0]) * (1 - factor)

    scaled(np.arange(50.0))
    before = fold.cache_info().compilations
    for length in range(40, 60):
        x = np.arange(float(length))
        right = (x[length // 8 :] - x.mean()) * (1 - length / 4)
        np.testing.assert_allclose(scaled(x, length / 4, skip=length // 8), right)
        np.testing.assert_allclose(scaled(skip=length // 8, factor=length / 4, x=x), right)
    assert fold.cache_info().compilations == before


def test_a_size_that_python_has_seen_costs_no_compilation():
    scaled = fold.fuse(lambda x: x / math.sqrt(len(x)))
    scaled(np.ones(20))
    before = fold.cache_info().compilations
    assert [scaled(np.ones(n * n))[0] for n in (5, 6, 5)] == [1 / 5, 1 / 6, 1 / 5]
    assert fold.cache_info().compilations == before


def test_axes_flags_and_branches_may_change():
    @fold.fuse
    def total(x, axis, keepdims=False, limit=0):
        return x.sum(axis, keepdims=keepdims) if limit < 10 else x.max(axis)

    x = np.arange(6.0).reshape(2, 3)
    for limit in (1, 2):
        for axis in (0, 1, np.int64(1), (0, 1), None):
            np.testing.assert_array_equal(total(x, axis, True, limit), x.sum(axis, keepdims=True), strict=True)
        np.testing.assert_array_equal(total(x, 0, True, 10 * limit), x.max(0), strict=True)


def test_takes_and_returns_containers():
    Pair = collections.namedtuple("Pair", "low high")
    function = fold.fuse(
        lambda tree, *more, **named: {"range": Pair(tree["x"].min(), more[0][1] * named["k"]), "no": None}
    )
    assert function({"x": [[3.0, 1.0]]}, (np.ones(1), 4), k=2) == {"range": Pair(1.0, 8), "no": None}


def test_a_list_of_numbers_is_an_array_wherever_it_stands():
    assert fold.fuse(lambda x, a, b: x * (a + b).sum())(1, [1, 2], [3, 4]) == 10


def test_numbers_may_name_results():
    powers = fold.fuse(lambda x, ks: {str(k): x**k for k in ks} | {ks[0]: x})
    assert powers(4.0, (0.5, 1.5)) == {"0.5": 2, "1.5": 8, 0.5: 4}


def test_methods_with_dim_mean_what_they_do_in_pytorch():
    def formula(x):
        values, indices = x.min(dim=0)
        return x - x.max(dim=-1, keepdim=True)[0], values, indices, x.max(dim=1).values, x.var(dim=1)

    x = torch.tensor([[1.0, 20], [10, 2]])
    torch.testing.assert_close(fold.fuse(formula)(x), formula(x))


def test_a_captured_array_is_read_at_each_call():
    weights = np.ones(3)
    weighted = fold.fuse(lambda x: (x * weights).sum())
    assert weighted(np.ones(3)) == 3
    weights[:] = 2
    assert weighted(np.ones(3)) == 6


def test_tensors_stay_tensors_and_may_use_their_own_words():
    x = torch.arange(6.0, dtype=torch.bfloat16).reshape(2, 3)
    centred, total = fold.fuse(lambda x: (x - x.mean(dim=1, keepdim=True), fold.sum(x, dim=0)))(x)
    assert torch.equal(centred, x - x.mean(1, keepdim=True))
    assert torch.equal(total, x.sum(0))
    assert fold.softmax(torch.ones(2, requires_grad=True)).requires_grad


def test_a_masked_array_stays_one():
    x = np.ma.array([1.0, 5.0, 3.0], mask=[0, 1, 0])
    assert fold.fuse(lambda x: (x.max(), np.mean(x), fold.mean(x)))(x) == (3, 2, 2)
    assert fold.fuse(lambda x, y: y * 2 + x)(x, np.ones(3)).tolist() == [3, None, 5]


@fold.fuse
def centred(x, axis=-1):
    return x - x.mean(axis, keepdims=True)


def test_calls_another_fused_function_within_one_kernel():
    outer = fold.fuse(lambda x: fold.softmax(centred(x) * 2).max(-1))
    assert len(fold.explain(outer, np.ones((4, 5)), platform=CPU).kernels) == 1
    np.testing.assert_allclose(outer(np.ones((4, 5))), 0.2)


def test_may_be_a_method():
    class Layer:
        weight = np.full(2, 3.0)

        @fold.fuse
        def forward(self, x):
            return x * self.weight

    assert Layer().forward(np.ones(2)).tolist() == [3, 3]


def test_pickles(run_python):
    assert pickle.loads(pickle.dumps(centred)) is centred
    assert pickle.loads(pickle.dumps(fold.fuse(np.exp)))(0.0) == 1
    assert pickle.loads(cloudpickle.dumps(fold.fuse(lambda x: x * 3)))(2) == 6
    script = """
        import cloudpickle, pickle
        @fold.fuse
        def twice(x, *, factor=2):
            return np.multiply(x, factor)
        assert pickle.loads(pickle.dumps(twice))(4) == 8
        print(cloudpickle.dumps(twice).hex())
    """
    assert pickle.loads(bytes.fromhex(run_python(script).stdout))(5) == 10


def test_out_may_overlap_the_arguments():
    x = np.arange(4000.0)
    shifted = fold.fuse(lambda x: x[::-1] + x.max())
    assert shifted(x, out=x) is x
    np.testing.assert_array_equal(x, np.arange(4000.0)[::-1] + 3999)
    both = fold.fuse(lambda a, b: (b, a))
    a, b = np.zeros(100), np.ones(100)
    both(a, b, out=(a, b))
    assert (a.sum(), b.sum()) == (100, 0)
    with pytest.raises(ValueError, match="two arrays of out overlap"):
        both(a, b, out=(a, a))
    with pytest.raises(ValueError, match="out has 1 arrays; expected 2"):
        both(a, b, out=a)


def test_a_failed_check_leaves_out_alone():
    out = np.zeros(3, np.int64)
    with pytest.raises(ValueError, match="negative power"):
        fold.fuse(np.power)(np.arange(3), np.array([1, 1, -1]), out=out)
    assert not out.any()


def stale_view(x):
    h = x + 1
    view = h[1:]
    h += 1
    return view


@pytest.mark.parametrize(
    ("formula", "construct"),
    [
        (lambda x: np.unwrap(x), "numpy.unwrap"),
        (lambda x: np.i0(x), "numpy.i0"),
        (lambda x: np.hypot.at(x, 0, 1), "numpy.hypot.at"),
        (lambda x: np.asarray(x), "conversion to a NumPy array"),
        (lambda x: x if x.sum() > 0 else -x, "a condition that depends"),
        (lambda x: float(x.max()), "a Python float"),
        (lambda x: x[x > 0], "indexing with an array"),
        (lambda x: x[None][x.argmax()], "an index that"),
        (lambda x: x.tolist(), "the attribute 'tolist'"),
        (lambda x: x.reshape(-1, order="F"), "order 'F'"),
        (lambda x: np.nan_to_num(x, copy=False), "'copy'"),
        (lambda x: (x * 1j).max(), "max of complex"),
    ],
)
def test_what_cannot_be_emitted_is_named_with_its_line(formula, construct, tmp_path):
    with pytest.raises((TypeError, AttributeError)) as raised:
        fold.emit(formula, np.ones(3), directory=tmp_path)
    assert construct in str(raised.value)
    assert f"{__file__}, line {formula.__code__.co_firstlineno}: (lambda x: " in str(raised.value)


def test_a_view_of_an_array_that_has_changed_cannot_be_emitted(tmp_path):
    with pytest.raises(TypeError, match="changed through a view"):
        fold.emit(stale_view, np.ones(3), directory=tmp_path)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: x + np.ones(3), r"\(2,\) and \(3,\) do not broadcast"),
        (lambda x: x.reshape(3, -1), r"\(2,\) cannot be reshaped to \(3, -1\)"),
        (lambda x: x[2], "index 2 is out of bounds"),
        (lambda x: x[2:].max(), "no elements"),
        (lambda x: x[1:] @ np.ones(2), "inner extent"),
    ],
)
@pytest.mark.parametrize("is_traced", [False, True])
def test_shapes_are_checked_at_every_call(formula, message, is_traced):
    fused = fold.fuse(formula)
    if is_traced:
        fused(np.ones(3))
    with pytest.raises((ValueError, IndexError)) as plain:
        formula(np.ones(2))
    with pytest.raises(ValueError, match=re.escape(str(plain.value))) as raised:
        fused(np.ones(2))
    assert isinstance(raised.value, plain.type)
    with pytest.raises(ValueError, match="^<lambda>: .*" + message):
        fold.explain(formula, fold.spec(2, "f8"))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x[2],
        lambda x: x[2:].max(),
        lambda x: x + np.ones(3),
        lambda x: fold.move_mean(x, 3),
        lambda x: fold.cumsum(x, where=np.ones(3, bool)),
        lambda x: fold.scan(lambda a, b: a, (x, np.ones(3)))[0],
    ],
)
def test_a_shape_error_reaches_its_handler_but_fails_a_trace(step, tmp_path):
    @fold.fuse
    def careful(x):
        try:
            return step(x)
        except ValueError:
            return -x

    with pytest.raises(ValueError):
        fold.emit(careful, np.ones(2), directory=tmp_path)
    np.testing.assert_array_equal(careful(np.ones(2)), [-1, -1])
    np.testing.assert_array_equal(careful(np.ones(3)), step(np.ones(3)))


def test_a_cycle_through_a_trace_is_collected():
    def cycle():
        op = fold.custom_op("i->i")(lambda x, out: out.fill(fused is None))
        fused = fold.fuse(lambda x: op(x))
        fused(np.ones(2))
        return weakref.ref(fused)

    reference = cycle()
    gc.collect()
    assert reference() is None


def test_a_traced_array_is_useless_afterwards():
    kept = []
    fold.fuse(lambda x: kept.append(x) or x)(da.ones(1))
    for use in (lambda: kept[0] + 1, lambda: fold.fuse(lambda y: y + kept[0])(da.ones(1))):
        with pytest.raises(TypeError, match="outside"):
            use()
