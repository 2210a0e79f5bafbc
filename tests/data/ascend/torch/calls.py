"""Calls the packages that test_ascend_torch.py has installed, in a process of its own."""

import sys

import pytest
import torch
import torch_npu
from torch.nn import functional
from torch.testing import assert_close


def traced_shapes(function, *arguments):
    """The shapes that torch.compile finds for the results, with symbolic sizes."""
    found = []

    def backend(graph, _):
        found.extend(node.meta["example_value"] for node in graph.graph.find_nodes(op="output")[0].args[0])
        return graph

    torch.compile(function, backend=backend, fullgraph=True, dynamic=True)(*arguments)
    return [(tuple(map(str, result.shape)), result.dtype) for result in found]


def call_norm():
    from norm_npu import norm

    def reference(x, weight, bias, eps):
        return functional.layer_norm(x, x.shape[1:], weight, bias, eps) * torch.sigmoid(x)

    for shape in [(7, 333), (130, 20), (0, 5)]:
        x, weight, bias, cotangent = (torch.randn(part) for part in (shape, shape[1], shape[1], shape))
        ours = [each.to("npu").requires_grad_() for each in (x, weight, bias)]
        theirs = [each.requires_grad_() for each in (x, weight, bias)]
        result, right = norm(*ours, eps=0.5), reference(*theirs, 0.5)
        assert result.device.type == "npu"
        assert_close(result.cpu(), right)
        found = torch.autograd.grad(result, ours, cotangent.to("npu"))
        assert_close(
            [each.cpu() for each in found], torch.autograd.grad(right, theirs, cotangent), rtol=1e-4, atol=1e-4
        )

    x, weight = torch.randn(40, 9), torch.randn(40)
    transposed, on_npu = x.to("npu").t(), weight.to("npu").requires_grad_()
    result, right = norm(transposed, on_npu), reference(x.t(), weight.requires_grad_(), None, 1e-5)
    assert_close(result.cpu(), right)
    (found,) = torch.autograd.grad(result, on_npu, transposed)
    assert_close(found.cpu(), torch.autograd.grad(right, weight, x.t())[0])

    with pytest.raises(ValueError, match=r"norm: weight is \[40\]: expected \[9\]"):
        norm(x.to("npu"), on_npu)
    with pytest.raises(TypeError, match="norm: x is int32: expected float32"):
        norm(x.int().to("npu"), on_npu)
    with pytest.raises(TypeError, match="norm: x has dtype Double, which the operator does not take"):
        norm(x.double().to("npu"), on_npu)
    with pytest.raises(ValueError, match="weight is on cpu; expected all tensors on one NPU"):
        norm(transposed, weight)
    ((shape, dtype),) = traced_shapes(
        lambda x, w: norm(x, w), torch.empty(4, 6, device="meta"), torch.empty(6, device="meta")
    )
    assert (len(set(shape)), all(extent.startswith("s") for extent in shape), dtype) == (2, True, torch.float32)


def call_peak():
    from peak_npu import peak

    for dtype in (torch.float16, torch.bfloat16):
        x = torch.randn(5, 70, 9).to(dtype)
        for options, right in [({}, x.max(-1)), ({"axes": [1], "keep_dims": True}, x.max(1, keepdim=True))]:
            assert_close([each.cpu() for each in peak(x.to("npu"), **options)], list(right))
            assert [(each.shape, each.dtype) for each in peak(x.to("meta"), **options)] == [
                (each.shape, each.dtype) for each in right
            ]
    with pytest.raises(ValueError, match="peak: axes is 3: out of range for rank 3"):
        peak(x.to("npu"), [3])


torch.manual_seed(0)
name, platform = sys.argv[1:]
simulation = torch_npu.run({"norm": call_norm, "peak": call_peak}[name], platform)
print(len(simulation.launches), "launches")
