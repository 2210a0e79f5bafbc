"""`grad`, `value_and_grad` and `vjp` of plain NumPy functions."""

import ctypes
import math
import os
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from differentiable import assert_matches_differences
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

X = np.array([1.0, 2, 4])


def squares(x):
    return (x * x).sum()


def test_grad_of_plain_numpy():
    assert_allclose(fold.grad(lambda x: np.log(np.exp(x).sum()))(X), np.exp(X) / np.exp(X).sum())


def test_arguments_may_be_numbers_and_containers():
    def loss(parameters, scale, unused, *, shift):
        return squares(parameters["w"] * scale + parameters["b"][0] + shift), {"count": 3}

    function = fold.value_and_grad(loss, (0, 1, -1), has_aux=True)
    (value, aux), (tree, scale, unused) = function({"w": X, "b": (1.0, None)}, 2.0, X.astype("f4"), shift=1)
    assert (value, aux, scale, tree["b"]) == (152, {"count": 3}, 112, (40, None))
    assert tree["w"].tolist() == [16, 24, 40]
    assert (unused.dtype, unused.tolist()) == (np.float32, [0, 0, 0])
    assert fold.grad(squares)([1.0, 2]).tolist() == [2, 4]
    assert fold.grad(np.sin)(np.array(0.0)) == 1


def test_higher_derivatives_and_closures_over_an_outer_variable():
    assert_allclose(fold.grad(fold.grad(fold.grad(np.sin)))(0.5), -math.cos(0.5))
    # The inner derivative is 1, whatever `x` is.
    assert fold.grad(lambda x: x * fold.grad(lambda y: x + y)(x))(3.0) == 1
    assert fold.grad(lambda x: fold.grad(lambda y: x * y * y)(2.0))(3.0) == 4
    assert fold.grad(lambda x: fold.fuse(lambda y: y * x)(X).sum())(3.0) == 7


def test_branches_and_loops_follow_the_values():
    def root(a):
        x = a
        while np.abs(x * x - a).max() > 1e-13:
            x = (x + a / x) / 2
        return x.sum() if float(x[0]) > 0.5 and np.linalg.norm(np.fft.fft(x)) < 99 else -x.sum()

    assert_allclose(fold.grad(root)(X), 0.5 / np.sqrt(X))
    assert_allclose(fold.grad(root)(X / 8), -0.5 / np.sqrt(X / 8))


def test_a_long_loop():
    def decay(x):
        for _ in range(3000):
            x = x * 0.999 + 1
        return x.sum()

    assert_allclose(fold.grad(decay)(X), 0.999**3000)


def test_the_function_runs_on_every_call():
    settings = {"power": 2}
    function = fold.grad(lambda x: (x ** settings["power"]).sum())
    assert function(X).tolist() == [2, 4, 8]
    settings["power"] = 3
    assert function(X).tolist() == [3, 12, 48]
    assert fold.grad(lambda w, x: (w * x).sum())(X[:1], X) == 7
    assert fold.grad(lambda w, x: (w * x).sum())(X, X).tolist() == X.tolist()


def fill_plain(x):
    plain = np.zeros(3)
    plain[0] = x[0]
    return plain.sum()


def add_to_plain(x):
    plain = np.zeros(3)
    plain += x
    return plain.sum()


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (lambda x: np.abs(np.fft.fft(x)).sum(), "np.fft.fft"),
        (lambda x: np.linalg.eigh(np.outer(x, x))[0].sum(), "np.linalg.eigh"),
        (lambda x: np.linalg.det(np.outer(x, x)), "np.linalg.det"),
        (lambda x: math.exp(x[0]) + x.sum(), "math.exp"),
        (lambda x: float(x.sum()) * x.sum(), "float"),
        (lambda x: x.sum().item() * x.sum(), "item"),
        (lambda x: sum(x.tolist()) * x.sum(), "tolist"),
        (lambda x: (np.asarray(x) * x).sum(), "np.asarray"),
        (lambda x: np.array([x[0], x[1]]).sum(), "np.array"),
        (fill_plain, r"plain\[0\] ="),
        (add_to_plain, r"plain \+="),
    ],
)
def test_a_break_on_the_gradient_s_way_names_its_line(function, line):
    with pytest.raises((TypeError, ValueError)) as caught:
        fold.grad(function)(X)
    error = caught.value.__cause__ or caught.value
    assert "gradient would have to cross" in str(error)
    assert re.search(rf"test_grad.py, line \d+: .*{line}", str(error))


def test_a_break_off_the_gradient_s_way_is_none():
    def loss(x, signal):
        np.fft.fft(x)
        order = np.unique(x, return_inverse=True)[1]
        return (x * np.fft.fft(signal).real * order).sum() * float(fold.stop_gradient(x[1]))

    assert_allclose(fold.grad(loss)(X, X), np.fft.fft(X).real * [0, 2, 4])


def test_what_a_step_has_read_survives_a_later_write():
    def loss(x, scratch):
        plain, total = np.zeros(3), 0
        for i in range(3):
            scratch[...] = plain[...] = i
            total = total + (x * x * scratch).sum() + (x * x * plain).sum()
        x *= 2
        return total + x.sum()

    x, scratch = X.copy(), np.zeros(3)
    assert_array_equal(fold.grad(loss)(x, scratch), 12 * X + 2)
    assert (x.tolist(), scratch.tolist()) == (X.tolist(), [2, 2, 2])


def test_a_gradient_cannot_be_written_to_another_argument():
    def loss(x, out):
        out[...] = x
        return out.sum()

    with pytest.raises(TypeError, match="memory that other arrays share"):
        fold.grad(loss)(X, np.zeros(3))


def test_vjp_can_be_pulled_back_later_and_often():
    x = X.copy()
    (exponentials, total), pull_back = fold.vjp(lambda x, w: (np.exp(x) * w, squares(x)), x, 2.0)
    x[...] = exponentials[...] = 0
    assert total == 21
    for scale in (1, 3):
        dx, dw = pull_back((np.full(3, scale), 1.0))
        assert_allclose(dx, 2 * scale * np.exp(X) + 2 * X)
        assert_allclose(dw, scale * np.exp(X).sum())
    with pytest.raises(ValueError, match=r"shape \(2,\); expected \(3,\)"):
        pull_back((np.ones(2), 1.0))


def test_inside_a_fused_function_and_under_pickle():
    @fold.fuse
    def descend(x):
        for _ in range(2):
            x -= 0.25 * fold.grad(squares)(x)

    descend(x := X.copy())
    assert_array_equal(x, X / 4)
    assert_array_equal(pickle.loads(pickle.dumps(fold.grad(squares)))(X), 2 * X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fold.grad(np.exp)(X), r"gives float64 of shape \(3,\)"),
        (lambda: fold.grad(np.argmax)(X), "gives int64"),
        (lambda: fold.grad(lambda x: (x.sum(), 1))(X), "no array"),
        (lambda: fold.grad(squares)(np.arange(3)), "argument of int64"),
        (lambda: fold.grad(lambda x: (x * 1j).sum())(X), "complex"),
        (lambda: fold.grad(squares, 1)(X), "argnums is 1"),
        (lambda: fold.grad(squares, "x"), "expected an integer"),
        (lambda: fold.grad(squares, has_aux=True)(X), "a pair"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()


class TestCustomOperations:
    @staticmethod
    def scaled_cube(**options):
        @fold.custom_op("i,->i", name="scaled_cube", **options)
        def body(x, scale, out):
            out[...] = scale * x**3

        return body

    def test_a_declared_gradient_is_used_and_differentiated(self):
        cube = self.scaled_cube(gradient=lambda x, scale, y, dy: (3 * y / x * dy, x**3 * dy))
        assert_matches_differences(lambda x, scale: squares(cube(np.sin(x), scale)), X, np.array(0.5))
        assert_matches_differences(lambda x: squares(fold.grad(lambda x: cube(x, 2.0).sum())(x)), X)

    def test_without_one_it_is_refused_by_name(self):
        cube = self.scaled_cube()
        with pytest.raises(TypeError, match="scaled_cube has no gradient"):
            fold.grad(lambda x: cube(x, 1.0).sum())(X)
        assert_array_equal(fold.grad(lambda x, c: (x * cube(c, 1.0)).sum())(X, X), X**3)

    def test_a_wrong_gradient_is_named(self):
        for gradient, message in [(lambda *_: None, "0 values for 2 inputs"), (lambda x, *_: (x[:2], None), "shape")]:
            with pytest.raises(ValueError, match=message):
                fold.grad(lambda x, cube=self.scaled_cube(gradient=gradient): cube(x, 1.0).sum())(X)  # noqa: B008


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, labels: (fold.logsumexp(x, 1) - x[np.arange(len(x)), labels]).mean(),
        lambda x, labels: -np.take_along_axis(fold.log_softmax(x), labels[:, None], 1).mean(),
    ],
)
def test_cross_entropy_reads_its_logits_once_and_writes_only_their_gradient(loss):
    logits = fold.spec((256, 20000), "float32")
    kernels = fold.explain(fold.value_and_grad(loss), logits, np.zeros(256, int)).to_dict()["kernels"]
    for traffic in ("bytes_read", "bytes_written"):
        assert 1 <= sum(kernel[traffic] for kernel in kernels) / (256 * 20000 * 4) < 1.01


def layer_norm_backward(x, weight, bias, dy):
    return fold.vjp(fold.layer_norm, x, weight, bias)[1](dy)


@pytest.fixture
def layer_norm_operands(rng):
    return [rng.standard_normal(shape, np.float32) for shape in [(10, 70), 70, 70, (10, 70)]]


@pytest.mark.parametrize("backend", ["cuda-sim", "ascend-sim"])
def test_layer_norm_s_backward_pass_runs_on_the_models(backend, layer_norm_operands):
    with fold.options(backend=backend):
        found = fold.fuse(layer_norm_backward)(*layer_norm_operands)
    for ours, right in zip(found, layer_norm_backward(*layer_norm_operands), strict=True):
        assert_allclose(ours, right, atol=1e-5)


@pytest.mark.parametrize("backend", ["cpu", "cuda-sim", "ascend-sim"])
@pytest.mark.parametrize("key", np.s_[1::3, ::-2, -2:2:-4, 3 :: 10**12, 5:2:2, -99:99:7, 99:-99:-5], ids=str)
def test_a_strided_slice_has_a_gradient_on_every_back_end(backend, key, rng):
    if backend == "ascend-sim" and key.step < 0:
        pytest.skip("Ascend takes no view that runs backwards")
    gradient = fold.grad(lambda x: (x[:, key] ** 2).sum())
    for length in (20, 4, 33):
        x = rng.standard_normal((3, length), np.float32)
        expected = np.zeros_like(x)
        expected[:, key] = 2 * x[:, key]
        with fold.options(backend=backend):
            assert_allclose(gradient(x), expected)


def test_its_project_for_ascend_checks_itself(layer_norm_operands, tmp_path):
    fold.emit(layer_norm_backward, *layer_norm_operands, target="ascend950", directory=tmp_path)
    simulation = fold.simulate(tmp_path)
    assert (simulation.status, simulation.warnings) == (0, []) and simulation.launches


def test_its_project_for_cuda_runs_on_the_hosts_threads(layer_norm_operands, tmp_path):
    fold.emit(layer_norm_backward, *layer_norm_operands, target="cuda", directory=tmp_path)
    flags = ["-std=c++20", "-w", "-fPIC", "-shared", f"-I{Path(__file__).parents[1]}/data/cuda", "-x", "c++"]
    subprocess.run(["c++", *flags, "layer_norm_backward.cu", "-o", "built.so"], cwd=tmp_path, check=True)
    launch = ctypes.CDLL(tmp_path / "built.so").launch_layer_norm_backward
    launch.restype = ctypes.c_char_p
    expected = layer_norm_backward(*layer_norm_operands)
    found = list(map(np.zeros_like, expected))
    assert launch(*(ctypes.c_void_p(x.ctypes.data) for x in layer_norm_operands + found), None) is None
    for ours, right in zip(found, expected, strict=True):
        assert_allclose(ours, right, atol=1e-5)


def test_over_dask_chunks(rng):
    import dask.array as da

    x = rng.random((8, 6))
    function = fold.grad(lambda x: fold.logsumexp(x - x.mean(0), 1).sum())
    assert_allclose(function(da.from_array(x, (3, 4))).compute(), function(x), atol=1e-14)


def random_formula(rng):
    """Smooth steps on the last few values, with broadcasts, reductions, scans and views among them."""
    steps = [
        lambda a, b, k: a * b,
        lambda a, b, k: np.tanh(a - b),
        lambda a, b, k: a / (1 + b * b),
        lambda a, b, k: np.logaddexp(a, b[::-1]),
        lambda a, b, k: np.sin(a @ b.T @ a / 4) * np.ones((3, 4)),
        lambda a, b, k: np.roll(a, 1, k) + b[:1],
    ]
    for name in ("sum", "mean", "var", "max", "prod", "logsumexp", "vector_norm", "median"):
        steps.append(lambda a, b, k, name=name: a - getattr(fold, name)(np.sin(b), k, keepdims=True))
    for name in ("softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp", "sort", "layer_norm", "rms_norm"):
        steps.append(lambda a, b, k, name=name: b + getattr(fold, name)(np.cos(a), axis=k))
    program = [
        (steps[rng.integers(len(steps))], *rng.integers(0, i + 2, 2), int(rng.integers(-2, 0)))
        for i in range(rng.integers(2, 7))
    ]

    def formula(x, y):
        values = [x, x * 0 + y]
        for step, a, b, axis in program:
            values.append(step(values[a], values[b], axis))
        return values[-1] + values[-2]

    return formula


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEFOLD_TEST_CASES", 40))))
def test_gradcheck_on_random_formulas(seed):
    import torch

    rng = np.random.default_rng(seed)
    function = fold.fuse(random_formula(rng))
    x, y = rng.standard_normal((3, 4)), rng.standard_normal([(3, 4), (4,), (3, 1)][seed % 3])
    tensors = [torch.tensor(each, requires_grad=True) for each in (x, y)]
    with fold.options(backend="interp" if seed % 8 else "cpu"):
        assert torch.autograd.gradcheck(function, tensors)
        assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True, atol=1e-4)
        expected = torch.autograd.grad(function(*tensors).sum(), tensors, materialize_grads=True)
        for found, right in zip(fold.grad(lambda x, y: function(x, y).sum(), (0, 1))(x, y), expected, strict=True):
            assert_allclose(found, right, atol=1e-10)
