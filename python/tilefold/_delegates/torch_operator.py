"""Runs a formula on tensors: at once, or as the operator `tilefold::formula` where PyTorch is making a graph."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

from tilefold import _core
from tilefold._arrays import delegation, pytorch
from tilefold._delegates import torch_team
from tilefold._delegates.formulas import FormulaCall


@dataclasses.dataclass(frozen=True)  # PyTorch's transforms would take a tuple apart.
class BatchedCall:
    call: FormulaCall
    # All the tensors have so many dimensions of `vmap` in front.
    batch_rank: int

    def shapes(self, tensors: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
        return tuple([delegation.example_shape(x)[self.batch_rank :] for x in tensors])


# A graph may run at any later time, so these stay for good.
_BY_NAME: dict[str, BatchedCall] = {}


def run(batched: BatchedCall, tensors: Sequence[Any]) -> Sequence[Any]:
    if not (pytorch.is_making_a_graph() or any(map(pytorch.is_fake, tensors))):
        return _run_now(batched, tensors, is_row_major=batched.batch_rank > 0)
    return run_as_operator(batched, tensors)


def run_as_operator(batched: BatchedCall, tensors: Sequence[Any]) -> list[Any]:
    # The same in every process, as Inductor's cache needs.
    name = f"{batched.call.formula.identity.hex()} {batched.call.numbers} {batched.batch_rank}"
    _BY_NAME[name] = batched
    results: list[Any] = _formula(list(tensors), name)
    return results


def _run_now(batched: BatchedCall, tensors: Sequence[Any], is_row_major: bool) -> list[Any]:
    formula, numbers, _ = batched.call
    values = (*(pytorch.tensor_data(x, "an argument") for x in tensors), *numbers)
    torch_team.borrow()
    try:
        if not is_row_major:
            return list(map(pytorch.to_tensor, _core.run_formula(formula, values)))
        results = _new_results(batched, tensors)
        _core.run_batched(
            formula, values, tuple(pytorch.tensor_data(x, "a result") for x in results), batched.batch_rank
        )
        return results
    finally:
        torch_team.give_back()


def _new_results(batched: BatchedCall, tensors: Sequence[Any]) -> list[Any]:
    formula, rank, example = batched.call.formula, batched.batch_rank, batched.call.example(batched.shapes(tensors))
    specs = _core.result_specs(formula, example)
    shapes: Sequence[Sequence[Any]] = [spec.shape for spec in specs]
    if any(map(delegation.has_symbolic_shape, tensors)):
        shapes = _symbolic_shapes(formula, example, [extent for x in tensors for extent in x.shape[rank:]])
    batch = torch.broadcast_shapes(*(x.shape[:rank] for x in tensors)) if rank else ()
    return [
        torch.empty((*batch, *shape), dtype=getattr(torch, spec.dtype.name), device=tensors[0].device)
        for spec, shape in zip(specs, shapes, strict=True)
    ]


def _symbolic_shapes(formula: _core.Formula, example: tuple[Any, ...], sizes: list[Any]) -> list[list[Any]]:
    def value_of(polynomial: list[tuple[int, list[int]]]) -> Any:
        return sum(coefficient * math.prod(sizes[i] for i in symbols) for coefficient, symbols in polynomial)

    shapes, differences = _core.open_shapes(formula, example)
    # Each comparison makes PyTorch guard its graph.
    if any(value_of(difference) != 0 for difference in differences):
        raise ValueError("tilefold::formula was traced for other shapes")
    return [list(map(value_of, shape)) for shape in shapes]


def _named(name: str) -> BatchedCall:
    if name not in _BY_NAME:
        raise ValueError("tilefold::formula: this graph was traced in another process; trace it again")
    return _BY_NAME[name]


def _run_named(tensors: list[torch.Tensor], name: str) -> list[torch.Tensor]:
    return _run_now(_named(name), tensors, is_row_major=True)


_formula = torch.library.custom_op("tilefold::formula", _run_named, mutates_args=())
_formula.register_fake(lambda tensors, name: _new_results(_named(name), tensors))
