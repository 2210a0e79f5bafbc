"""Tilefold's functions under PyTorch's autograd, transforms and compiler."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import torch._dynamo.testing
import torch.utils.checkpoint
from differentiable import CASES, tables, weighted

import tilefold as fold

F = torch.nn.functional
assert_close = torch.testing.assert_close
SCALE = 2.0


@fold.fuse
def gated_norm(x, weight):
    return fold.rms_norm(x * fold.sigmoid(x), weight)


def plain_gated_norm(x, weight):
    return F.rms_norm(F.silu(x), weight.shape, weight, 1e-6)


def inputs(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(shape, dtype=dtype, generator=generator, requires_grad=True) for shape in shapes or [(3, 7), 7]]


def assert_same_gradients(ours, theirs, *tensors, variables=()):
    found, expected = ours(*tensors), theirs(*tensors)
    assert_close(found, expected)
    cotangent, variables = torch.rand_like(expected), [*(x for x in tensors if x.requires_grad), *variables]
    assert_close(*(torch.autograd.grad(y, variables, cotangent, allow_unused=True) for y in (found, expected)))


@pytest.mark.parametrize(
    "function",
    [
        gated_norm,
        fold.layer_norm,
        lambda x, w: fold.layer_norm(x) * w,
        lambda x, w: fold.rms_norm(x) * w,
        lambda x, w: fold.layer_norm(x, w, eps=w[:3, None]),
        lambda x, w: fold.rms_norm(x, w, eps=w[0]),
        fold.fuse(lambda x, w: (x + w, fold.rms_norm(x + w))),
        lambda x, w: fold.softmax(x) * fold.log_softmax(w),
        lambda x, w: fold.linear_recurrence(w, x),
        lambda x, w: fold.move_std(x * w, 3)[:, 2:],
    ],
)
def test_first_and_second_order(function):
    assert torch.autograd.gradcheck(function, inputs())
    assert torch.autograd.gradgradcheck(function, inputs())


def test_products_pass_through_a_zero():
    x = torch.tensor([3.0, 0, 5, 2], requires_grad=True)
    assert torch.autograd.grad(fold.prod(x), x)[0].tolist() == [0, 30, 0, 0]
    assert torch.autograd.grad(fold.cumprod(x).sum(), x)[0].tolist() == [1, 48, 0, 0]


# These use methods or dtypes of NumPy's that tensors lack, or PyTorch's own meaning of one.
NOT_FOR_TENSORS = ("complex", "writes through views", "initial", "unbiased", "mask", "bincount", "assignment", ".at")


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith(NOT_FOR_TENSORS)])
def test_each_rule_as_a_forward_and_a_backward_call(name):
    arrays = tables()
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    with fold.options(backend="interp"):
        function = weighted(CASES[name], *arrays)
        found = torch.autograd.grad(fold.fuse(function)(*tensors), tensors, allow_unused=True, materialize_grads=True)
        assert_close(found, tuple(map(torch.from_numpy, fold.grad(function, (0, 1))(*arrays))))


def test_every_public_function_takes_a_tensor_that_requires_gradients():
    x, labels = inputs((2, 6))[0], torch.tensor([0, 1, 1, 0, 1, 0])
    calls = {"linear_recurrence": (x, x), "top_k": (x, 2), "scan": (np.add, x), "reduce": (np.add, x, 0)}
    calls |= {"move_reduce": (np.add, x, 0, 2), "bincount": (labels, x[0]), "cumulative_sum": (x[0],)}
    calls["cumulative_prod"] = (x[0],)
    others = "arange cache_info clear_cache clear_tunings custom_op emit explain fuse grad histogram histogram2d"
    others += " last_simulation mergeable options set_options simulate spec tune value_and_grad vjp __version__"
    for name in sorted({name for name in fold.__all__ if name.islower()} - set(others.split())):
        pair = (x, x * x) if name.endswith(("cov", "corr", "covariance", "correlation")) else (x,)
        is_windowed = name.startswith("move_") and "exp" not in name
        args = calls.get(name) or (*pair, *[labels] * name.startswith("group_"), *[3] * is_windowed)
        options = {"alpha": 0.5} if "move_exp" in name else {"q": 0.5} if name.endswith("ntile") else {}
        with fold.options(backend="interp"):
            result = getattr(fold, name)(*args, **options)
            expected = getattr(fold, name)(*(a.detach() if torch.is_tensor(a) else a for a in args), **options)
        result, expected = (each[0] if isinstance(each, tuple) else each for each in (result, expected))
        assert_close(result, expected, equal_nan=True, msg=name)
        assert result.requires_grad == (result.is_floating_point() and name != "stop_gradient"), name


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(7, 7, dtype=torch.float64)
        self.weight = torch.nn.Parameter(torch.rand(7, dtype=torch.float64))

    def forward(self, x):
        h = self.linear(x * self.weight) + x
        h += self.weight
        return fold.layer_norm(torch.tanh(h), self.weight) * 2


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_captured_parameters_and_breaks(needs_gradient):
    block, x = Block(), inputs()[0].detach().requires_grad_(needs_gradient)
    assert_same_gradients(fold.fuse(block.forward), block, x, variables=list(block.parameters()))


def branches(x, w):
    y = x * w
    return y.exp() if y.sum() > 1 else y


def stops(x, w):
    y = x * w
    with torch.no_grad():
        scale = (y * y).mean()
        assert float(y.sum()) > 0
    return y * scale + (x * 2).detach()


def writes(x, w):
    y = x * 2
    row, before = y[0], y + 1
    y[1:] *= w.detach()
    row += w
    buffer = torch.zeros(3, 7, dtype=x.dtype)
    buffer[1] = row * 3
    return y + before + buffer + row


@pytest.mark.parametrize("function", [branches, stops, writes, lambda x, w: x.T[w.argmax()] * x[x > 0.5].sum()])
def test_a_fused_function_has_the_plain_one_s_gradient(function):
    assert_same_gradients(fold.fuse(function), function, *inputs())


def test_a_write_to_an_argument_reaches_autograd():
    def add(buffer, x):
        row = buffer[0]
        row += x * 2

    (x,), buffer = inputs(7), torch.zeros(2, 7, dtype=torch.float64)
    fold.fuse(add)(buffer, x)
    assert torch.autograd.grad(buffer.sum(), x)[0].tolist() == [2] * 7


def test_numpy_never_gets_the_values_unseen():
    with pytest.raises(RuntimeError, match="requires grad"):
        fold.fuse(lambda x: np.fft.fft(np.exp(x)))(inputs()[0])


def saved_bytes(function, *tensors):
    saved = {}
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.setdefault(x.data_ptr(), x), lambda x: x):
        function(*tensors)
    return sum(x.nbytes for x in saved.values() if all(x is not each for each in tensors))


def test_only_statistics_of_rows_are_saved():
    x, weight = inputs((50, 400), 400)
    labels = torch.randint(400, (50,))
    losses = [
        lambda x, labels: (fold.logsumexp(x, 1) - x[torch.arange(50), labels]).mean(),
        lambda x, labels: -np.take_along_axis(fold.log_softmax(x), labels[:, None], 1).mean(),
    ]
    for loss in map(fold.fuse, losses):
        assert_same_gradients(loss, F.cross_entropy, x, labels)
        assert 0 < saved_bytes(loss, x, labels) <= 4 * 50 * 8
    assert saved_bytes(fold.layer_norm, x, weight) == 4 * 50 * 8
    assert saved_bytes(gated_norm, x, weight) == 2 * 50 * 8


def test_a_changed_input_is_noticed():
    x = inputs()[0] * 1
    y = fold.layer_norm(x)
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_keep_their_statistics_in_float32(dtype):
    x = (inputs((4, 300))[0].detach() * 8 + 30).to(dtype).requires_grad_()
    (found,) = torch.autograd.grad(fold.fuse(lambda x: fold.logsumexp(x * 3, 1).sum())(x), x)
    assert_close(found, (3 * (x.double() * 3).softmax(1)).to(dtype), rtol=torch.finfo(dtype).eps, atol=1e-7)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: (x @ w) * 2,
        lambda x, w: x.matmul(w).sum(1),
        lambda x, w: (x @ w).relu() @ w,
        lambda x, w: (x * np.float32(2) + np.float64(1)) / np.int64(3),
        lambda x, w: (x * 2).prod(1),
        lambda x, w: x[0].dot(w[0]) + 1,
        lambda x, w: (x * w[0]).softmax(1).max(1)[0],
    ],
)
def test_autocast_gives_pytorchs_dtypes_and_ends_with_its_block(function, dtype, requires_grad):
    x, w = (each.detach().requires_grad_(requires_grad) for each in inputs((3, 7), (7, 7), dtype=dtype))
    fused = fold.fuse(function)
    for low in (None, torch.bfloat16, torch.float16, None):
        with torch.autocast("cpu", low, enabled=low is not None):
            assert_close(fused(x, w), function(x, w), rtol=0.02, atol=0.05)


def test_autocast_breaks_only_at_what_it_casts():
    x, w = (each.detach() for each in inputs((3, 7), (7, 7), dtype=torch.float32))
    with torch.autocast("cpu"):
        assert fold.fuse(lambda x: (x * 2).softmax(1).sum(1), strict=True)(x).dtype == torch.float32
        with pytest.raises(TypeError, match="autocast"):
            fold.fuse(lambda x, w: x @ w, strict=True)(x, w)


def test_autocast_under_compile():
    def function(x, w):
        return ((x @ w) * 2).sum(1)

    x, w = inputs((3, 7), (7, 7), dtype=torch.float32)
    fused = fold.fuse(function)
    compiled = torch.compile(lambda x, w: fused(x, w), backend="aot_eager", fullgraph=True)
    with torch.autocast("cpu"):
        found, expected = compiled(x, w), function(x, w)
    assert_close(found, expected, rtol=0.02, atol=0.05)
    assert_close(*(torch.autograd.grad(y.sum(), (x, w)) for y in (found, expected)), rtol=0.02, atol=0.05)


def test_autocast_and_checkpoints():
    x, weight, matrix = inputs((3, 7), 7, (7, 7), dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found, expected = (
            f(x @ matrix, weight).sum() for f in (gated_norm, lambda h, w: plain_gated_norm(h.float(), w))
        )
    assert_close(
        *(torch.autograd.grad(y, (weight, matrix), retain_graph=True) for y in (found, expected)), atol=0.02, rtol=0
    )
    for reentrant in (False, True):
        x, weight = inputs()
        torch.utils.checkpoint.checkpoint(gated_norm, x, weight, use_reentrant=reentrant).sum().backward()
        assert_close((x.grad, weight.grad), torch.autograd.grad(plain_gated_norm(x, weight).sum(), (x, weight)))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.func.vmap(f, (1, None), 1),
        lambda f: torch.func.vmap(torch.func.vmap(f, (0, None)), (0, None)),
        lambda f: torch.func.vmap(torch.func.grad(lambda x, w: f(x, w).sum(), 1), (0, None)),
        lambda f: torch.func.grad(lambda x, w: torch.func.vmap(f, (0, None))(x, w).square().sum(), 1),
        lambda f: torch.func.jacrev(torch.func.jacrev(lambda x, w: f(x, w).square().sum(), 1), 1),
    ],
)
def test_transforms(transform):
    assert_same_gradients(transform(gated_norm), transform(plain_gated_norm), *inputs((2, 3, 7), 7))


def test_a_batch_that_is_shared_among_threads():
    (x,) = inputs((3000, 50))
    assert_same_gradients(torch.func.vmap(fold.logsumexp), lambda x: x.logsumexp(1), x)


def test_a_custom_operation_runs_once():
    calls = []

    @fold.custom_op("i->i", gradient=lambda x, y, dy: y * dy, side_effects=True)
    def exponential(x, out):
        calls.append(np.exp(x, out=out))

    assert_same_gradients(fold.fuse(lambda x: exponential(x * 2) + 1), lambda x: (x * 2).exp() + 1, *inputs(7))
    assert len(calls) == 1


class TestCompile:
    @pytest.fixture(autouse=True)
    def fresh_compiler(self):
        torch.compiler.reset()

    @pytest.mark.parametrize("backend", ["eager", "aot_eager", "tilefold"])
    def test_without_a_break(self, backend):
        def ours(x, w):
            return gated_norm(x, w) + fold.logsumexp(x, axis=1, keepdims=True) * fold.top_k(fold.softmax(x), 1)[0]

        def theirs(x, w):
            return plain_gated_norm(x, w) + x.logsumexp(1, True) * x.softmax(1).amax(1, True)

        assert_same_gradients(torch.compile(ours, backend=backend, fullgraph=True), theirs, *inputs())

    def test_new_sizes_keep_the_graph(self):
        counter = torch._dynamo.testing.CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(
            lambda x, w: fold.cumsum(gated_norm(x, w), 1), backend=counter, fullgraph=True, dynamic=True
        )
        for rows, width in [(3, 7), (5, 9), (4, 4)]:
            assert_same_gradients(
                compiled, lambda x, w: plain_gated_norm(x, w).cumsum(1), *inputs((rows, width), width)
            )
        assert counter.frame_count == 1

    def test_a_changed_global_is_seen(self, monkeypatch):
        scaled = fold.fuse(lambda x: np.exp(x * SCALE))
        compiled = torch.compile(lambda x: scaled(x) + 1, backend="aot_eager", fullgraph=True)
        for scale in (2.0, 3.0, 4.0):
            monkeypatch.setitem(globals(), "SCALE", scale)
            assert_same_gradients(compiled, lambda x, scale=scale: (x * scale).exp() + 1, inputs()[0])

    def test_captured_parameters(self):
        block = Block()
        fused = fold.fuse(block.forward)
        compiled = torch.compile(lambda x: fused(x), backend="aot_eager", fullgraph=True)
        assert_same_gradients(compiled, block, inputs()[0], variables=list(block.parameters()))

    def test_what_no_graph_can_hold_ends_it(self):
        fused, (x, weight) = fold.fuse(branches), inputs()
        in_numpy = fold.fuse(lambda x: np.exp(x * weight))
        compiled = torch.compile(lambda x, w: fused(x, w) + in_numpy(x), backend="aot_eager")
        assert_same_gradients(compiled, lambda x, w: branches(x, w) + (x * w).exp(), x, weight)
        with pytest.raises(np.exceptions.AxisError):
            torch.compile(lambda x: fold.sum(x, 5), backend="aot_eager")(x)

    @pytest.mark.parametrize("first", ["", "import torch._dynamo"])
    def test_either_may_be_imported_first(self, first):
        script = f"""{first}
import tilefold as fold, torch
assert torch.compile(lambda x: fold.sum(x), backend="eager", fullgraph=True)(torch.ones(3)) == 3"""
        subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize(
    "pick",
    [
        lambda v: fold.median(v, 1, keepdims=True),
        lambda v: fold.max(fold.max(v, 1, keepdims=True), 0),
        lambda v: np.where(v == fold.max(v, 1, keepdims=True), v, 0),
        lambda v: np.where(v >= fold.top_k(v, 2)[0][:, 1:], v, 0),
        lambda v: fold.move_max(v, 2, min_count=1),
    ],
)
def test_a_picked_element_is_found_among_those_that_are_computed_again(pick, rng):
    """The backward pass sums a layer norm's rows beside other sums, which may change their last bits."""

    def function(x):
        v = np.roll(x + fold.layer_norm(np.cos(x)), 1, 0)
        return v - pick(np.sin(v))

    fused, expected = fold.fuse(function), fold.grad(lambda x: function(x).sum())
    for x in rng.standard_normal((60, 3, 4)):
        tensor = torch.tensor(x, requires_grad=True)
        fused(tensor).sum().backward()
        np.testing.assert_allclose(tensor.grad, expected(x), atol=1e-9)


def test_a_pass_with_fewer_cotangents_reads_only_what_was_saved(rng):
    def function(x):
        y = np.exp(x)
        return y, y.max()

    x = torch.tensor(rng.standard_normal(5), requires_grad=True)
    fold.fuse(function)(x)[0].sum().backward()
    torch.testing.assert_close(x.grad, x.detach().exp())
