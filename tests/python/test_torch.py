"""The back end of torch.compile, against eager PyTorch."""

import threading
import warnings

import pytest

torch = pytest.importorskip("torch")
tree_map = torch.utils._pytree.tree_map
F = torch.nn.functional
INF, NAN = float("inf"), float("nan")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


class Compiled:
    def __init__(self, function, **options):
        self.function, self.reports = function, []
        self.run = torch.compile(function, backend="tilefold", options={"report": self.reports.append}, **options)

    @property
    def regions(self):
        return [region for report in self.reports for region in report.regions]

    @property
    def left(self):
        return dict(entry for report in self.reports for entry in report.left)

    def check(self, *arguments, **tolerances):
        """Compares values, dtypes, shapes and strides with eager's."""
        with torch.no_grad():
            found, expected = self.run(*arguments), self.function(*arguments)
        torch.testing.assert_close(found, expected, equal_nan=True, check_stride=True, **tolerances)
        return self


def check_each(functions, *arguments, **tolerances):
    """Checks all the functions in one graph, which is quicker. The copy gives each something to be fused with."""

    def all_of(first, *others):
        return {name: function(first.clone(), *others) for name, function in functions.items()}

    compiled = Compiled(all_of, fullgraph=True).check(*arguments, **tolerances)
    assert not compiled.left
    assert len(compiled.regions) >= len(functions)


def with_special_values(dtype):
    special = torch.tensor([0.0, -0.0, 1, -1, 0.5, 2.5, -3, 30, -30, INF, -INF, NAN])
    x = torch.cat([special.repeat_interleave(12), 3 * torch.randn(56)])
    return x.to(dtype), torch.cat([special.repeat(12), 3 * torch.randn(56)]).to(dtype)


UNARY = "abs neg sign reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tanh erf sigmoid relu"
UNARY += " floor ceil trunc round isnan isinf logical_not"
BINARY = "add sub mul div pow maximum minimum fmax fmin copysign logaddexp remainder fmod eq ne lt le gt ge"
BINARY += " logical_and logical_or logical_xor"
ACTIVATIONS = "gelu silu mish elu selu softplus leaky_relu hardtanh relu6 hardsigmoid hardswish"


def test_elementwise_functions():
    functions = {name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()}
    functions |= {name: getattr(torch, name) for name in BINARY.split()}
    functions |= {
        "alpha": lambda x, y: torch.sub(x, y, alpha=2),
        "reflected": lambda x, y: (1 - x) + 2**y,
        "powers": lambda x, y: x**3 + y**-0.5,
        "clamp": lambda x, y: x.clamp(y, y * 2).clamp(max=4),
        "where": lambda x, y: torch.where(x > y, x, 0.25),
        "masked_fill": lambda x, y: x.masked_fill(y < 0, -INF),
        "addcmul": lambda x, y: torch.addcmul(x, x, y, value=0.5),
        "addcdiv": lambda x, y: torch.addcdiv(x, x, y, value=0.5),
    }
    check_each(functions, *with_special_values(torch.float32))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_further_maths_functions(dtype):
    unary = "tan asin acos atan sinh cosh asinh acosh atanh sinc deg2rad rad2deg frac isposinf isneginf lgamma"
    special = "erfc erfinv ndtr ndtri log_ndtr entr logit"
    functions = {name: lambda x, y, name=name: getattr(torch, name)(x) for name in unary.split()}
    functions |= {name: lambda x, y, name=name: getattr(torch.special, name)(x) for name in special.split()}
    functions |= {name: getattr(torch, name) for name in ("atan2", "hypot", "logaddexp2", "heaviside", "nextafter")}
    functions |= {
        "xlogy": torch.xlogy,
        "xlog1py": torch.special.xlog1py,
        "xlogy of numbers": lambda x, y: torch.xlogy(2, x) + torch.xlogy(x, 3),
        "clamped logit": lambda x, y: torch.logit(x, 0.125),
    }
    check_each(functions, *with_special_values(dtype))


def test_activations():
    functions = {name: getattr(F, name) for name in ACTIVATIONS.split()}
    functions["tanh gelu"] = lambda x: F.gelu(x, approximate="tanh")
    functions["lerp"] = lambda x: torch.lerp(x, x * x, x.sigmoid())
    check_each(functions, torch.cat([4 * torch.randn(200), torch.tensor([0, 100, -100, NAN])]))


def test_reductions_and_scans_with_ties_and_special_values():
    x = torch.randint(-3, 4, (6, 5, 9)).float()
    x[0, 0, 3], x[0, 0, 6], x[1, 1, 2], x[2, 2] = NAN, NAN, INF, -INF
    functions = {
        "sum": lambda x: x.sum((0, 2), keepdim=True),
        "sum of all": lambda x: x[3:].sum([]),
        "nansum": lambda x: x.nansum(2),
        "mean": lambda x: x.mean(1, dtype=torch.float64),
        "prod": lambda x: x.prod(2),
        "amax": lambda x: x.amax((1, 2)),
        "min": lambda x: tuple(x.min(2)),
        "argmax": lambda x: x.argmax(-1),
        "flat argmin": lambda x: x[3:].argmin(keepdim=True),
        "any": lambda x: (x > 2).any(2),
        "all": lambda x: x.all(dim=()),
        "var": lambda x: x[3:].var(2),
        "std_mean": lambda x: torch.std_mean(x[3:], 1, correction=0),
        "norm": lambda x: torch.linalg.vector_norm(x, 3, dim=2),
        "logsumexp": lambda x: x.logsumexp(2),
        "softmax": lambda x: x.softmax(2),
        "log_softmax": lambda x: x.log_softmax(2),
        "safe softmax": lambda x: torch.ops.aten._safe_softmax(x, 2),
        "cumsum": lambda x: x.cumsum(2),
        "cumprod": lambda x: x.cumprod(0),
        "logcumsumexp": lambda x: x.logcumsumexp(2),
        "cummax": lambda x: tuple(x.cummax(2)),
        "cummin": lambda x: tuple(x.cummin(-2)),
    }
    check_each(functions, x)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_normalisations(memory_format):
    functions = {
        "layer": lambda x, w, b: F.layer_norm(x, (6,), w, b),
        "two axes": lambda x, w, b: F.layer_norm(x, (5, 6), eps=0.1),
        "rms": lambda x, w, b: F.rms_norm(x, (6,), w),
        "group": lambda x, w, b: F.group_norm(x, 2, w, b),
        "batch": lambda x, w, b: F.batch_norm(x, b, w * w + 1, w, b),
    }
    check_each(functions, torch.randn(2, 6, 5, 6).contiguous(memory_format=memory_format), *torch.randn(2, 6))


def test_views_and_new_tensors_join_a_region():
    functions = {
        "unsqueeze": lambda x: x - x.mean(1).unsqueeze(1).expand(-1, 6, -1),
        "squeeze": lambda x: x.sum(0, keepdim=True).squeeze((0, 1)).t() + 1,
        "reshape": lambda x: x.view(4, 2, 24).amax(2) * 2,
        "permute": lambda x: x.permute(2, 0, 1).transpose(0, -1) * 2,
        "slices": lambda x: x[:, 1::2, -3:] * x[0, :3, :3],
        "causal": lambda x: x.masked_fill(torch.arange(6)[:, None] < torch.arange(2, 18, 2), 0),
        "triangle": lambda x: x * torch.ones(6, 8).tril(1) + torch.full_like(x, 3).triu(-1) + x.new_zeros(8),
    }
    check_each(functions, torch.randn(4, 6, 8))


def test_promotion_is_pytorchs():
    integers = torch.randint(-100, 100, (40,), dtype=torch.int32)
    functions = {
        "integer and half": lambda i: i + i.half(),
        "integer and number": lambda i: i * 0.1,
        "true division": lambda i: i / 7,
        "a 0-d double does not widen": lambda i: i.float() * i.double().sum(),
        "a 0-d long does not widen": lambda i: i.to(torch.int8) + i.long().amax(),
        "signed and unsigned": lambda i: i.to(torch.uint8) - i.to(torch.int8),
        "two halves": lambda i: i.half() * i.bfloat16(),
        "compared as float32": lambda i: (i + 2**24) == float(2**24),
        "compared as half": lambda i: (i / 10).half() == 0.1,
        "maths of integers": lambda i: i.to(torch.int8).sin(),
        "bools": lambda i: ((i > 0) + (i > 50)) ^ ~(i < -9),
        "bits": lambda i: (i & 12) | (i ^ 3),
        "quotients": lambda i: i // 7 + i.div(7, rounding_mode="trunc") * (i % 7) + i.fmod(5) ** 2,
        "negative floats wrap": lambda i: (i / 2).to(torch.uint8),
        "sum of bools": lambda i: (i > 0).sum(),
        "sum that wraps": lambda i: i.abs().sum(dtype=torch.int8),
        "cast before the sum": lambda i: (i / 8).cumsum(0, dtype=torch.int16),
    }
    check_each(functions, integers)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_are_rounded_after_every_operation(dtype):
    x, y = torch.randn(2, 8, 64).to(dtype)
    exact = {"chain": lambda x, y: (x * y + x) / y - 1000 + 1000, "numbers": lambda x, y: x * 0.1 + 0.3 - y / 0.7}
    check_each(exact, x, y, rtol=0, atol=0)
    torch.compiler.reset()
    close = {"sum": lambda x, y: x.sum(1), "norm": lambda x, y: F.layer_norm(x, (64,), y[0].float(), y[1].float())}
    check_each(close, x, y)


def assert_same_bits(functions, *arguments):
    """Compares every bit, except the payloads of NaNs."""
    compiled = Compiled(lambda x, *rest: {name: f(x.clone(), *rest) for name, f in functions.items()}, fullgraph=True)
    texts = [tree_map(lambda x: str(x.tolist()), run(*arguments)) for run in (compiled.run, compiled.function)]
    assert texts[0] == texts[1]
    assert not compiled.left


class TestEagerDecides:
    @pytest.mark.parametrize(
        ("function", "dtype"),
        [
            (lambda x: x.softmax(0), torch.int64),
            (lambda x: x.log_softmax(0), torch.int8),
            (lambda x: x.cumsum(0, dtype=torch.bool), torch.float32),
            (lambda x: x.masked_fill(x > 0, -1e9), torch.float16),
            (lambda x: x.masked_fill(x > 0, x.long().sum() * 300), torch.uint8),
            (lambda x: x + torch.full_like(x, 1e5), torch.float16),
            (lambda x: x[:0].max(), torch.float32),
        ],
    )
    def test_errors(self, function, dtype):
        x, compiled = torch.ones(4, dtype=dtype), Compiled(function)
        with pytest.raises(RuntimeError) as eager:
            function(x)
        with pytest.raises(RuntimeError) as ours:
            compiled.run(x)
        assert (ours.type, str(ours.value)) == (eager.type, str(eager.value))
        assert any(reason.startswith(("PyTorch raises", "PyTorch may raise")) for reason in compiled.left.values())

    def test_an_error_that_depends_on_a_symbolic_number(self):
        compiled = Compiled(lambda x, n: x + torch.full((4,), n, dtype=x.dtype), dynamic=True)
        compiled.check(torch.ones(4, dtype=torch.int8), 5)
        with pytest.raises(RuntimeError, match="overflow"):
            compiled.run(torch.ones(4, dtype=torch.int8), 500)
        assert len(compiled.reports) == 1

    def test_bounds_that_the_dtype_cannot_hold(self):
        x = torch.tensor([100, 3, 250], dtype=torch.uint8)
        compiled = Compiled(lambda x: (x.clamp(0, 256) + 1, x.clamp_min(-1) + 1, x.clamp(5, 255) + 1)).check(x)
        assert compiled.left["clamp"] == "a bound is beyond uint8"
        assert compiled.regions == [["clamp", "add"]]

    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
    def test_casts_of_floats_that_the_integer_cannot_hold(self, dtype):
        x = torch.tensor(
            [128, -129, 300.7, 40000, 2**31 - 0.5, 2**31, -3e9 - 7, 2**40 + 5, 2**63, -INF, NAN], dtype=dtype
        )
        kinds = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
        assert_same_bits({str(kind): lambda x, kind=kind: x.to(kind) for kind in kinds}, x.repeat(4))

    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
    def test_signed_zeros(self, dtype):
        functions = {name: getattr(torch, name) for name in ("maximum", "minimum", "fmax", "fmin", "clamp_min")}
        functions |= {
            "relu": lambda x, y: x.relu(),
            "clamp": lambda x, y: x.clamp(0, 0),
            "hardtanh": lambda x, y: F.hardtanh(x, -0.0),
            "gelu": lambda x, y: F.gelu(x),
            "elu": lambda x, y: F.elu(x, -1.0),
            "remainder": lambda x, y: (x - 2 * y.sign()).remainder(-2),
            "lerp": lambda x, y: x.lerp(y, 1.0),
            "root": lambda x, y: x**-0.5,
            "sum": lambda x, y: (-x.abs()).sum(1),
            "cumsum": lambda x, y: x.cumsum(1),
            "cummax": lambda x, y: tuple(x.cummax(1)),
            "max": lambda x, y: tuple(x.where(1 / y > 0, -1).max(1)),
            "layer_norm": lambda x, y: F.layer_norm(x, (64,)),
        }
        assert_same_bits(functions, *(torch.randn(2, 8, 64) * 0).to(dtype))

    def test_numbers_beside_halves(self):
        functions = {
            "rounded": lambda x, n: (x - 0.1, x == 0.1, x.clamp(max=0.1), x + 1e5),
            "in float32": lambda x, n: (x * 0.1, x / 1e5, x * n, F.leaky_relu(-x, 0.1)),
        }
        assert_same_bits(functions, torch.linspace(0.1, 9, 64).half(), torch.tensor([2049]))


def test_new_sizes_and_numbers_need_no_new_graph():
    def function(x, scale):
        h = (x.transpose(0, 1) * scale + torch.arange(x.shape[2])).softmax(-1)
        return h, h.reshape(-1, x.shape[2]).sum(0) / h.shape[0], (h[:, 1:] * 2).cumsum(1)

    compiled = Compiled(function, dynamic=True, fullgraph=True)
    for shape, scale in [((4, 5, 6), 3), ((7, 3, 33), 9), ((3, 40, 2), 2)]:
        compiled.check(torch.randn(shape), scale)
    assert len(compiled.reports) == 1
    assert not compiled.left


def test_empty_tensors_and_those_without_dimensions():
    compiled = Compiled(lambda x: ((x * 2 + 1).sum(0), (x + 1).softmax(-1), (x - 1).mean()), dynamic=False)
    for shape in [(0, 3), (3, 0)]:
        assert not compiled.check(torch.randn(shape)).left
    compiled.check(torch.tensor(2.5))
    assert compiled.reports[-1].regions == [["mul", "add"]]
    assert compiled.left["sum"] == "its operand has no dimensions"


def test_writes_reach_the_callers_tensors_in_order():
    def function(x, y):
        before = x * 2 + y
        x[1:].mul_(3).add_(1)
        y.sub_(x.mean(0)).relu_()
        return before, x, y[2:]

    x, y = torch.randn(4, 6), torch.randn(6)
    copies = x.clone(), y.clone()
    compiled = Compiled(function, fullgraph=True)
    found = compiled.run(x, y)
    torch.testing.assert_close((found, x, y), (function(*copies), *copies))
    assert found[1] is x
    assert found[2].data_ptr() == y[2:].data_ptr()
    assert x._version > 0
    assert ["mean", "sub", "relu"] in [region[-3:] for region in compiled.regions]


def test_arguments_that_overlap():
    def function(a, b):
        a.mul_(2).add_(1)
        return (b + 1).cumsum(0)

    base = torch.randn(10)
    copy = base.clone()
    compiled = Compiled(function)
    torch.testing.assert_close((compiled.run(base[:7], base[3:]), base), (function(copy[:7], copy[3:]), copy))
    assert ["add", "cumsum"] in compiled.regions


def test_results_alias_what_they_do_in_pytorch():
    def function(x):
        h = x.exp() + 1
        return h, h.t()[1:], h.clone(), x[0]

    x = torch.randn(4, 6)
    compiled = Compiled(function).check(x)
    h, view, clone, row = compiled.run(x)
    h.zero_()
    assert not view.any()
    assert clone.all()
    assert row.data_ptr() == x.data_ptr()
    assert compiled.regions[0] == ["exp", "add", "clone"]
    for tensor in (x, h):
        tensor.resize_(1000)  # Raises once a tensor has been lent to NumPy.


@pytest.mark.parametrize(
    "arrange", [lambda x: x.permute(2, 0, 1), lambda x: x[1:, ::2, 3:], lambda x: x[:, :1].expand(-1, 3, -1)]
)
def test_strided_arguments(arrange):
    compiled = Compiled(lambda x: (x * 2 + 1, (x + 1).sum(1), (x + 1).softmax(0)))
    assert len(compiled.check(arrange(torch.randn(4, 6, 8))).regions) == 3


def test_a_transformer_layer():
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.dropout = torch.nn.LayerNorm(16), torch.nn.Dropout()
            self.qkv, self.up, self.down = torch.nn.Linear(16, 48), torch.nn.Linear(16, 32), torch.nn.Linear(32, 16)

        def forward(self, x):
            q, k, v = self.qkv(x).chunk(3, -1)
            future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
            x = self.norm(x + self.dropout((q @ k.mT / 4).masked_fill(future, -INF).softmax(-1) @ v))
            h = self.up(x)
            return x + self.down(h * h.sigmoid())

    compiled = Compiled(Layer().eval(), dynamic=True, fullgraph=True)
    compiled.check(torch.randn(2, 7, 16)).check(torch.randn(3, 20, 16))
    assert [region[-1] for region in compiled.regions] == ["_softmax", "native_layer_norm", "mul"]
    assert compiled.left["addmm"] == "Tilefold has no rule for it"
    assert "left 1 x add (there is nothing to fuse it with)" in str(compiled.reports[0]).splitlines()


def test_products_between_views_keep_their_meaning():
    def function(x, w, b):
        product = torch.addmm(b, x.view(12, 8), w.t())
        return (
            F.linear(x, w, b).view(3, 4, 2, 4).view(3, -1),
            F.linear(x.transpose(0, 1), w, b),
            torch.addmm(b, x.view(12, 8), w.t()).view(4, 3, 8),
            torch.addmm(b, x.view(12, 8), w.t(), alpha=2).view(3, 4, 8),
            torch.addmm(b, x.view(24, 4), w[:, :4].t()).view(3, 8, 8),
            torch.addmm(product, x.view(12, 8), w.t()).view(3, 4, 8),
            product.view(3, 4, 8),
        )

    Compiled(function).check(torch.randn(3, 4, 8), torch.randn(8, 8), torch.randn(8), rtol=0, atol=0)


def test_a_long_chain_is_cut_into_regions():
    def function(x):
        for _ in range(50):
            x = (x * 0.9 + 0.1).t()
        return x

    compiled = Compiled(function).check(torch.randn(5, 7))
    assert len(compiled.regions) > 1
    assert sum(map(len, compiled.regions)) == 100


def test_random_numbers_are_drawn_in_the_same_order():
    def function(x):
        a, b = torch.rand_like(x * 2 + 1), torch.randn(5)
        return (b * 2 + a).sum() + torch.rand(5)

    compiled, x, results = Compiled(function), torch.ones(5), []
    for run in (compiled.run, function):
        torch.manual_seed(1)
        results.append(run(x))
    torch.testing.assert_close(*results)
    assert compiled.regions


def test_what_stays_with_pytorch_has_a_reason():
    def function(x, z, i):
        return (z * 2).abs(), (x * 1j).conj(), (i + 1) // i, x[x > 0].exp().sum()

    compiled = Compiled(function, fullgraph=True)
    x, z = torch.randn(9), torch.randn(9, dtype=torch.complex64)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True), torch.no_grad():
        compiled.check(x, z, torch.arange(1, 5))
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            compiled.run(x, z, torch.arange(4))
    assert compiled.left["abs"] == "a tensor is of torch.complex64"
    assert "divisor" in compiled.left["floor_divide"]
    assert compiled.left["sum"] == "a size depends on data"
    assert not compiled.regions


def assert_trains_as_eager(function, *tensors, **options):
    compiled = Compiled(function, fullgraph=True, **options)
    variables = [x for x in tensors if x.requires_grad]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found, expected = (torch.autograd.grad(f(*tensors).square().sum(), variables) for f in (compiled.run, function))
    assert not [warning for warning in caught if "tilefold" in str(warning.message)]
    torch.testing.assert_close(found, expected)
    return compiled


def test_backward_graphs_are_fused():
    def block(x, weight, bias, labels):
        h = F.layer_norm(F.gelu(x, approximate="tanh"), weight.shape, weight, bias)
        return F.cross_entropy(F.silu(h).softmax(0) + h.relu().tanh(), labels, weight.detach().abs(), ignore_index=2)

    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(6, 9), 9, 9]]
    for dynamic in (False, True):
        torch.compiler.reset()
        compiled = assert_trains_as_eager(block, *tensors, torch.tensor([0, 2, 8, 3, 3, 1]), dynamic=dynamic)
        _, backward = compiled.reports
        assert backward.regions and not [name for name, _ in backward.left if "backward" in name]


def test_the_gradients_of_activations_and_group_norm():
    def each(x):
        results = [getattr(F, name)(x) for name in ACTIVATIONS.split()]
        return torch.cat([*results, F.group_norm(x, 2), x.sigmoid().logit(), x.log_softmax(1)])[1:, 2] * x[0, 1]

    assert_trains_as_eager(each, (3 * torch.randn(2, 4, 5, dtype=torch.float64)).requires_grad_())


def test_the_elements_that_a_gradient_compares_are_saved():
    """PyTorch computes a lone sine, whose bits a region of the backward graph would not repeat."""

    def middle(x):
        return x.sin().median()

    compiled = torch.compile(middle, backend="tilefold")
    for x in torch.randn(150, 5, 7, generator=torch.Generator().manual_seed(0)):
        x = x.clone().requires_grad_()
        torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compiled, middle)))


def test_a_lone_activation_is_ours_if_that_is_quicker():
    assert Compiled(lambda x: F.mish(x)).check(torch.randn(300, 300)).regions == [["mish"]]
    assert Compiled(lambda x: F.mish(x)).check(torch.randn(30, 30)).regions == []
    assert Compiled(lambda x: F.relu(x)).check(torch.randn(300, 300)).regions == []


def test_a_large_result_is_an_ordinary_tensor():
    result = torch.compile(lambda x: x * 2 + 1, backend="tilefold")(torch.ones(9 << 20))
    assert result.eq(3).all() and len(result.resize_(10 << 20)) == 10 << 20


def test_inference_mode_and_autocast():
    layer = torch.nn.Linear(8, 8)
    compiled = Compiled(lambda x: (layer(x) * 2).relu() + x)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert compiled.check(torch.randn(3, 8)).regions == [["mul", "relu", "add"]]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"mode": "max-autotune"}, "no modes"),
        ({"options": {"x": 1}}, "only option"),
        ({"options": {"report": 1}}, "fun"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(Exception, match=f"tilefold: .*{complaint}"):
        torch.compile(lambda x: x + 1, backend="tilefold", **options)(torch.ones(2))


def test_calls_from_several_threads():
    compiled, x, found = Compiled(lambda x: (x * 2).softmax(1)), torch.randn(512, 512), []
    expected = compiled.run(x)
    threads = [threading.Thread(target=lambda: found.extend(compiled.run(x) for _ in range(5))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [torch.equal(result, expected) for result in found] == [True] * 15
    assert compiled.regions == [["mul", "_softmax"]]


@pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="PyTorch has no OpenMP threads to lend")
def test_regions_run_on_pytorchs_threads(run_python):
    code = """
        import os, torch
        x, results = torch.randn(2048, 1024), []
        function = torch.compile(lambda x: (x * x).sum(0), backend="tilefold")
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            results.append(function(x))
        before = set(os.listdir("/proc/self/task"))
        results.append(fold.fuse(lambda x: (x * x).sum(0))(x))
        started = set(os.listdir("/proc/self/task")) - before
        print(len(started), torch.get_num_threads(), all(torch.equal(result, results[0]) for result in results))
    """
    # Only the last call, which is outside the graph, starts our own two workers.
    assert run_python(code, TILEFOLD_THREADS=3).stdout.split() == ["2", "5", "True"]


def test_composites_keep_their_digits_and_range_where_eager_does_not():
    def function(x, huge):
        normalised = F.batch_norm(huge.clone()[None], -huge, huge)
        return F.gelu(x.clone(), approximate="tanh"), F.hardswish(huge.clone()), normalised

    x, huge = torch.linspace(-8, -4, 9), torch.tensor([3e38, 2e38])
    expected = [result.float() for result in function(x.double(), huge.double())]
    expected[0] = (x.double() * torch.sigmoid(1.5957691216057308 * (x.double() + 0.044715 * x.double() ** 3))).float()
    torch.testing.assert_close(Compiled(function).run(x, huge), expected, rtol=2e-5, atol=0)


def assigned(x, y, i):
    x[1:-1] = y[2:] - y[:-2]
    x[:, 0] = 7
    return x


MOVES = {
    "cat": lambda x, y, i: torch.cat([-x[:, 3:], y[:, :3], i[:, None]], -1),
    "stack": lambda x, y, i: torch.stack([x, y * 2], 1),
    "repeat": lambda x, y, i: x.repeat(2, 1, 3),
    "flip": lambda x, y, i: x.flip(0, -1),
    "roll": lambda x, y, i: x.roll((1, -2), (0, 1)) + x.roll(5),
    "pad": lambda x, y, i: F.pad(x, (1, 2, 3, 0), value=0.5),
    "reflect": lambda x, y, i: F.pad(x, (2, 1), "reflect"),
    "replicate": lambda x, y, i: F.pad(x[None], (1, 2, 3, 0), "replicate"),
    "windows": lambda x, y, i: x.unfold(1, 3, 2).sum(-1),
    "diagonal": lambda x, y, i: x.diagonal(1) * 2,
    "assigned": assigned,
    "embedding": lambda x, y, i: F.embedding(i.view(2, -1), x).mean(1),
    "index_select": lambda x, y, i: x.index_select(1, i),
    "index": lambda x, y, i: x[i - 3, -i] + x[:, i].sum(1),
    "gather": lambda x, y, i: x.log_softmax(1).gather(1, i[:4, None]),
    "index_put": lambda x, y, i: x.index_put((i,), y, accumulate=True),
    "scatter_add": lambda x, y, i: x.scatter_add(1, i.view(2, 3), y),
    "index_add": lambda x, y, i: x.index_add(0, i, y, alpha=2),
}


@pytest.mark.parametrize("dynamic", [False, True])
def test_joining_padding_and_indexing(dynamic):
    def all_of(x, y, i):
        return {name: function(x + 1, y, i) for name, function in MOVES.items()}

    arguments = torch.randn(6, 8), torch.randn(6, 8), torch.tensor([5, 0, 2, 2, 3, 1])
    assert not Compiled(all_of, fullgraph=True, dynamic=dynamic).check(*arguments).left


@pytest.mark.parametrize("index", [6, -1])
def test_a_wrong_index_raises_eagers_error(index):
    with torch.no_grad(), pytest.raises(IndexError, match="index out of range in self"):
        Compiled(lambda x, i: F.embedding(i, x) * 2).run(torch.ones(6, 8), torch.tensor([0, index]))
