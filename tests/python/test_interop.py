"""The arrays of PyTorch and JAX."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.fx.experimental.proxy_tensor import make_fx

import tilefold as fold


class TestTorch:
    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int16, torch.bool])
    @pytest.mark.parametrize("axis", [0, None])
    def test_a_tensor_comes_out(self, dtype, axis):
        x = (torch.arange(24).reshape(4, 6) % 5).to(dtype).T
        torch.testing.assert_close(fold.sum(x, axis), x.sum(axis), rtol=0, atol=0)

    def test_tensors_as_where_out_and_dtype(self):
        x, out = torch.arange(6.0).reshape(2, 3), torch.empty(3, dtype=torch.float64)
        assert fold.sum(x, 0, where=x > 1, dtype=torch.float64, out=out) is out
        assert out.tolist() == [3, 4, 7]

    def test_a_negated_view(self):
        assert fold.sum(torch.tensor([1j, 2j]).conj().imag) == -3

    def test_gradients_are_not_dropped_silently(self):
        x = torch.ones(3, requires_grad=True)
        assert fold.sum(x).requires_grad
        with pytest.raises(TypeError, match="no out"):
            fold.sum(x, out=torch.empty(()))
        with torch.no_grad():
            assert fold.sum(x) == 3

    @pytest.mark.filterwarnings("ignore:.*torch.jit.script")
    def test_nor_are_other_derivatives(self):
        assert fold.sum(torch.ones(2), initial=torch.tensor(1.0, requires_grad=True)).requires_grad
        for function in (fold.sum, fold.softmax, fold.median):
            assert function([torch.ones(2, requires_grad=True), torch.ones(2)]).requires_grad
        with pytest.raises(ValueError, match="requires grad"):
            fold.sum([[torch.ones(2, requires_grad=True)]])
        with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="tangent"):
            fold.sum(torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)))

    def test_autograd_sees_that_out_was_overwritten(self):
        saved = torch.ones(3)
        product = (torch.ones(3, requires_grad=True) * saved).sum()
        fold.sum(torch.ones(2, 3), 0, out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()

    def test_inference_mode(self):
        with torch.inference_mode():
            assert fold.sum(torch.ones(2, 3), 0, out=torch.empty(3)).tolist() == [2, 2, 2]

    @pytest.mark.parametrize(
        ("x", "message"),
        [
            (torch.ones(2, device="meta"), "meta"),
            (torch.ones(2).to_sparse(), "sparse"),
            (torch.ones(2, dtype=torch.complex64), "complex64"),
            (torch.ones(2, dtype=torch.float8_e5m2), "float8_e5m2"),
        ],
    )
    def test_what_cannot_be_read_is_named(self, x, message):
        with pytest.raises(TypeError, match=f"^sum: .*{message}"):
            fold.sum(x)


@pytest.mark.parametrize("call", [fold.sum, fold.softmax, fold.fuse(fold.cumsum), lambda x: fold.sum([x, x])])
class TestTensorsWithoutPlainElements:
    @pytest.fixture(autouse=True)
    def traced_already(self, call):
        call(torch.ones(3))

    @pytest.mark.parametrize(
        "transformed",
        [
            lambda f, x: torch.func.functionalize(f)(x),
            lambda f, x: torch.func.vmap(f)(x[None]),
            lambda f, x: torch.func.vjp(lambda x: f(x.detach()), x)[0],
            lambda f, x: make_fx(lambda x: f(x))(x),
            lambda f, x: make_fx(lambda x: f(x), pre_dispatch=True)(x),
            lambda f, x: make_fx(lambda x: f(x), tracing_mode="fake")(x),
            lambda f, x: make_fx(lambda x: f(x), tracing_mode="symbolic")(x),
        ],
    )
    def test_a_transform_sees_the_call(self, call, transformed):
        x = torch.tensor([1.0, 2, 4])
        result = transformed(call, torch.ones(3) if "make_fx" in transformed.__code__.co_names else x)
        torch.testing.assert_close(
            (result(x) if callable(result) else result).reshape(call(x).shape), torch.as_tensor(call(x))
        )

    @pytest.mark.parametrize("device", ["cpu", "cuda"])
    def test_a_wrapper_subclass_is_refused(self, call, device):
        class Wrapper(torch.Tensor):
            is_cuda = device == "cuda"

            @classmethod
            def __torch_dispatch__(cls, *_, **__):
                raise NotImplementedError

        with pytest.raises(TypeError, match="is a Wrapper"):
            call(torch.Tensor._make_wrapper_subclass(Wrapper, (3,), (1,), 4))

    def test_a_tensor_without_memory_is_refused(self, call):
        freed = torch.ones(5)[2:]
        freed.untyped_storage().resize_(0)
        for x in (freed, torch._efficientzerotensor(3)):
            with pytest.raises(TypeError, match="no memory"):
                call(x)


def test_a_fused_function_runs_under_a_transform():
    cubes = fold.fuse(lambda x: (x**3).sum())
    x = torch.tensor([[1.0, 2], [3, 4]])
    assert torch.func.vmap(cubes)(x).tolist() == [9, 91]
    assert torch.func.grad(cubes)(x[0]).tolist() == [3, 12]


def test_a_function_of_ours_may_be_the_body_of_a_torch_custom_op():
    @torch.library.custom_op("tilefold_tests::softmax", mutates_args=())
    def softmax(x: torch.Tensor) -> torch.Tensor:
        return fold.softmax(x)

    softmax.register_fake(torch.empty_like)
    x = torch.arange(3.0)
    for function in (make_fx(lambda x: softmax(x))(torch.ones(3)), torch.func.functionalize(softmax)):
        torch.testing.assert_close(function(x), x.softmax(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_that_was_used_can_be_resized(dtype):
    x, out, listed = (torch.ones(3, dtype=dtype) for _ in range(3))
    kept, labels = torch.ones(3, dtype=torch.bool), torch.zeros(3, dtype=torch.int64)
    fold.sum(x, where=kept), fold.cumsum(x, out=out), fold.sum([listed]), fold.group_sum(x, labels)
    for tensor in (x, out, listed, kept, labels):
        assert len(tensor.resize_(1000)) == 1000


def test_a_captured_tensor_is_read_where_it_is_now():
    weights = torch.ones(3)
    total = fold.fuse(lambda x: (x * weights).sum())
    for x in (np.ones(1), torch.ones(1)):
        assert total(x) == weights.sum()
        weights.resize_(100 * len(weights)).fill_(2)
        assert total(x) == weights.sum()


def test_first_calls_inside_torch_compile():
    """Each of these functions is new, or is traced at every call."""
    centred = fold.fuse(lambda x: fold.softmax(x) - x.mean(0))
    doubled = fold.custom_op("i->i")(lambda x, out: np.multiply(x, 2, out=out))
    total = fold.mergeable(lambda x: x.sum())

    def model(x):
        y = fold.cumulative_sum(doubled(centred(x + 1)), include_initial=True)
        y = torch.from_numpy(fold.group_sum(y.numpy(), np.array([0, 1, 0, 1])))
        return y * fold.reduce(np.add, x, 0) + float(total.finish(total.partial(x)))

    torch.compiler.reset()
    x = torch.arange(3.0)
    assert torch.equal(torch.compile(model, backend="tilefold")(x), model(x))


def test_the_first_call_of_a_process_inside_torch_compile(run_python):
    code = "import torch; print(torch.compile(lambda x: fold.softmax(x), backend='eager')(torch.zeros(2)).tolist())"
    assert run_python(code).stdout == "[0.5, 0.5]\n"


class TestJax:
    @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
    def test_a_jax_array_comes_out(self, dtype):
        result = fold.max(jax.numpy.arange(6, dtype=dtype).reshape(2, 3), 1)
        assert isinstance(result, jax.Array)
        assert result.dtype == dtype
        assert_array_equal(result, [2, 5])

    def test_a_64_bit_result_is_not_cut(self):
        assert fold.sum(jax.numpy.full(4, 2**30, "int32")).item() == 2**32

    def test_a_list_of_tracers_is_stacked(self):
        assert_array_equal(jax.jit(lambda x: fold.sum([x, 2 * x], 0))(np.ones(3)), [3, 3, 3])

    def test_an_older_version_is_named(self, monkeypatch):
        x = jax.numpy.ones(3)
        monkeypatch.delattr(jax, "enable_x64")
        with pytest.raises(TypeError, match=r"upgrade to JAX 0\.8"):
            fold.sum(x)

    def test_a_sharded_array_is_gathered(self, run_python):
        code = """
            import jax
            from jax.sharding import Mesh, NamedSharding, PartitionSpec

            mesh = Mesh(jax.devices("cpu"), "rows")
            x = jax.device_put(np.arange(8.0).reshape(4, 2), NamedSharding(mesh, PartitionSpec("rows")))
            print(len(x.devices()), fold.sum(x, 0, where=x > 0), isinstance(fold.softmax(x), jax.Array))
        """
        assert run_python(code, XLA_FLAGS="--xla_force_host_platform_device_count=2").stdout == "2 [12. 16.] True\n"


def test_importing_loads_no_optional_library(run_python):
    code = "import sys; fold.sum([1]); print({'torch', 'jax', 'ml_dtypes', 'numpy.ma'} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"
