"""The arrays of PyTorch and JAX."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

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
        with pytest.raises(ValueError, match=r"sum: x requires gradients.*no_grad"):
            fold.sum(x)
        with torch.no_grad():
            assert fold.sum(x) == 3

    @pytest.mark.filterwarnings("ignore:.*torch.jit.script")
    def test_nor_are_other_derivatives(self):
        with pytest.raises(TypeError, match="without gradients"):
            fold.sum(torch.ones(2), initial=torch.tensor(1.0, requires_grad=True))
        with pytest.raises(ValueError, match="requires grad"):
            fold.sum([torch.ones(2, requires_grad=True)])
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


class TestJax:
    @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
    def test_a_jax_array_comes_out(self, dtype):
        result = fold.max(jax.numpy.arange(6, dtype=dtype).reshape(2, 3), 1)
        assert isinstance(result, jax.Array)
        assert result.dtype == dtype
        assert_array_equal(result, [2, 5])

    def test_a_64_bit_result_is_not_cut(self):
        assert fold.sum(jax.numpy.full(4, 2**30, "int32")).item() == 2**32

    def test_a_tracer_is_refused(self):
        with pytest.raises(TypeError):
            jax.jit(fold.sum)(np.ones(3))


def test_importing_loads_no_optional_library(run_python):
    code = "import sys; fold.sum([1]); print({'torch', 'jax', 'ml_dtypes', 'numpy.ma'} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"
