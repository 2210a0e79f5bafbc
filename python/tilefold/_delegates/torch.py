"""A formula as one node of PyTorch's autograd. Its backward pass is another, so any order of derivative works."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tilefold import _core
from tilefold._arrays import pytorch
from tilefold._delegates import torch_operator
from tilefold._delegates.formulas import FormulaCall
from tilefold._delegates.torch_operator import BatchedCall


def run(formula: _core.Formula, arrays: Sequence[Any], numbers: tuple[Any, ...]) -> list[Any]:
    device = next((x.device for x in arrays if isinstance(x, torch.Tensor) and not x.is_cpu), None)
    tensors = [_as_tensor(x, device) for x in arrays]
    # A fused function may ask for a value under `no_grad` that it had computed outside.
    with torch.enable_grad():
        return _apply(BatchedCall(FormulaCall.of(formula, numbers), 0), tensors)


def _as_tensor(array: Any, device: Any) -> Any:
    if not isinstance(array, torch.Tensor):
        # A copy, since autograd would not notice a later change to NumPy's memory.
        data = np.array(array)
        return pytorch.to_tensor(data.astype(data.dtype.newbyteorder("="), copy=False)).to(device)
    return array.to(device) if device is not None and array.ndim == 0 else array


def _apply(batched: BatchedCall, tensors: Sequence[Any]) -> list[Any]:
    wanted = [x.requires_grad and torch.is_grad_enabled() for x in tensors]
    if not any(wanted):
        is_wrapped = any(map(torch._C._functorch.is_functorch_wrapped_tensor, tensors))
        return list(_Formula.apply(batched, *tensors) if is_wrapped else torch_operator.run(batched, tensors))
    count = len(_core.differentiable_results(batched.call.formula, wanted))
    forward = BatchedCall(batched.call.with_residuals(batched.example(tensors), wanted), batched.batch_rank)
    return list(_Formula.apply(forward, *tensors)[:count])


class _Formula(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(*inputs: Any) -> tuple[Any, ...]:
        return tuple(torch_operator.run(inputs[0], inputs[1:]))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        batched, *tensors = inputs
        context.set_materialize_grads(False)
        context.batched, context.example = batched, batched.example(tensors)
        wanted = context.needs_input_grad[1:]
        is_differentiable = _core.differentiable_results(batched.call.formula, wanted)
        context.mark_non_differentiable(*(x for x, flows in zip(output, is_differentiable, strict=True) if not flows))
        reads = batched.call.backward(context.example, wanted, is_differentiable).reads
        context.save_for_backward(*(x if is_read else None for x, is_read in zip((*tensors, *output), reads)))  # noqa: B905
        context.outlines = [(x.shape, x.dtype) for x in (*tensors, *output)]

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        call, batch_rank = context.batched.call, context.batched.batch_rank
        gradients = [None] * len(context.needs_input_grad)
        given = [x for x in cotangents if x is not None]
        backward = call.backward(context.example, context.needs_input_grad[1:], [x is not None for x in cotangents])
        if not backward.targets:
            return tuple(gradients)
        saved = [
            torch.empty((), dtype=dtype, device=given[0].device).expand(shape) if x is None else x
            for x, (shape, dtype) in zip(context.saved_tensors, context.outlines, strict=True)
        ]
        results = _apply(BatchedCall(backward.call, batch_rank), saved + given)
        for target, gradient in zip(backward.targets, results, strict=True):
            gradients[1 + target] = gradient.sum_to_size(context.outlines[target][0]) if batch_rank else gradient
        return tuple(gradients)

    @staticmethod
    def vmap(_: Any, dims: tuple[int | None, ...], batched: BatchedCall, *tensors: Any) -> tuple[Any, ...]:
        moved = [x[None] if dim is None else x.movedim(dim, 0) for x, dim in zip(tensors, dims[1:], strict=True)]
        results = _apply(BatchedCall(batched.call, batched.batch_rank + 1), moved)
        return tuple(results), (0,) * len(results)
