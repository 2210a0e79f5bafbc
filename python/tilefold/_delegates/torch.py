"""A formula as one node of PyTorch's autograd. Its backward pass is another, so any order of derivative works."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tilefold import _core
from tilefold._arrays import pytorch
from tilefold._delegates import torch_operator
from tilefold._delegates.formulas import FormulaCall, plan_for
from tilefold._delegates.torch_operator import BatchedCall


def run(formula: _core.Formula, arrays: Sequence[Any], numbers: tuple[Any, ...]) -> list[Any]:
    device = next((x.device for x in arrays if isinstance(x, torch.Tensor) and not x.is_cpu), None)
    batched = BatchedCall(FormulaCall(formula, numbers, formula.operations), 0)
    if torch.is_grad_enabled():
        return _apply(batched, [_as_tensor(x, device) for x in arrays])
    # A fused function may ask for a value under `no_grad` that it had computed outside.
    with torch.enable_grad():
        return _apply(batched, [_as_tensor(x, device) for x in arrays])


def stack(arrays: Sequence[Any]) -> Any:
    return torch.stack(list(map(torch.as_tensor, arrays)))


def _as_tensor(array: Any, device: Any) -> Any:
    if not isinstance(array, torch.Tensor):
        # A copy, since autograd would not notice a later change to NumPy's memory.
        data = np.array(array)
        return pytorch.to_tensor(data.astype(data.dtype.newbyteorder("="), copy=False)).to(device)
    return array.to(device) if device is not None and array.ndim == 0 else array


def _apply(batched: BatchedCall, tensors: Sequence[Any]) -> list[Any]:
    wanted = tuple([x.requires_grad for x in tensors]) if torch.is_grad_enabled() else ()
    is_transformed = torch._C._are_functorch_transforms_active()
    if is_transformed and torch._C._functorch.peek_interpreter_stack().key().name == "Functionalize":
        # It has no rule for a node of autograd. The operator has no gradient, and says so if it is asked for one.
        return torch_operator.run_as_operator(batched, tensors)
    if not any(wanted):
        return list(
            _TransformedNode.apply(batched, *tensors) if is_transformed else torch_operator.run(batched, tensors)
        )
    plan = plan_for(batched.call, batched.shapes(tensors), wanted)
    forward = BatchedCall(batched.call.of(plan.with_residuals()), batched.batch_rank)
    return list((_TransformedNode if is_transformed else _Node).apply(forward, *tensors)[: len(plan.flows)])


def _prepare_backward(context: Any, inputs: tuple[Any, ...], results: tuple[Any, ...]) -> None:
    batched, *tensors = inputs
    plan = plan_for(batched.call, batched.shapes(tensors), context.needs_input_grad[1:])
    context.batched, context.plan = batched, plan
    context.set_materialize_grads(False)
    context.mark_non_differentiable(*[x for x, flows in zip(results, plan.flows, strict=True) if not flows])
    tensors += results
    reads = plan.backward(plan.flows).reads
    context.save_for_backward(*[x if is_read else None for x, is_read in zip(tensors, reads, strict=False)])
    context.outlines = [(x.shape, x.dtype) for x in tensors]


def _backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
    batched, gradients = context.batched, [None] * len(context.needs_input_grad)
    given = [x for x in cotangents if x is not None]
    formula, targets, _ = context.plan.backward(tuple([x is not None for x in cotangents]), context.plan.flows)
    if not targets:
        return tuple(gradients)
    saved = [
        torch.empty_strided(shape, [0] * len(shape), dtype=dtype, device=given[0].device) if x is None else x
        for x, (shape, dtype) in zip(context.saved_tensors, context.outlines, strict=True)
    ]
    results = _apply(BatchedCall(batched.call.of(formula), batched.batch_rank), saved + given)
    for target, gradient in zip(targets, results, strict=True):
        gradients[1 + target] = gradient.sum_to_size(context.outlines[target][0]) if batched.batch_rank else gradient
    return tuple(gradients)


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, *inputs: Any) -> tuple[Any, ...]:
        results = tuple(torch_operator.run(inputs[0], inputs[1:]))
        _prepare_backward(context, inputs, results)
        return results

    backward = staticmethod(_backward)


class _TransformedNode(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that `torch.func` needs, which costs twice as much to call."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Any, ...]:
        return tuple(torch_operator.run(inputs[0], inputs[1:]))

    setup_context = staticmethod(_prepare_backward)
    backward = staticmethod(_backward)

    @staticmethod
    def vmap(_: Any, dims: tuple[int | None, ...], batched: BatchedCall, *tensors: Any) -> tuple[Any, ...]:
        moved = [x[None] if dim is None else x.movedim(dim, 0) for x, dim in zip(tensors, dims[1:], strict=True)]
        results = _apply(BatchedCall(batched.call, batched.batch_rank + 1), moved)
        return tuple(results), (0,) * len(results)
