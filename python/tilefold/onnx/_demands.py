"""Finds the values that must be host tensors, because a shape, an axis, an index or a branch depends on them."""

import math
from collections.abc import Iterator

from tilefold.onnx._graph import Block, Call, Choice, Graph
from tilefold.onnx._host_tensors import MAX_NUMBERS


def find_host_values(graph: Graph) -> tuple[frozenset[int], set[str]]:
    """Returns those values, and a description of each use that is unsupported because it needs an array's elements."""
    uses: dict[int, set[str]] = {}
    missing: set[str] = set()
    _visit(graph.body, uses, missing)
    counts = {value: float(array.size) for value, array in graph.constants.items()}
    for port in graph.inputs:
        # A vector of symbolic length is assumed short if it is a shape or axes, but not if it is Gather's indices.
        is_list = len(port.shape) == 1 and not any(use.startswith("Gather") for use in uses.get(port.value, ()))
        open_extent = 1 if is_list else math.inf
        counts[port.value] = math.prod(extent if isinstance(extent, int) else open_extent for extent in port.shape)
    for value, count in counts.items():
        if count > MAX_NUMBERS:
            missing |= uses.get(value, set())
    return frozenset(uses), missing


def _visit(block: Block, uses: dict[int, set[str]], missing: set[str]) -> None:
    for step in reversed(block.steps):
        if isinstance(step, Call):
            for value, use in _demands_of(step, uses, missing):
                uses.setdefault(value, set()).add(use)
            continue
        uses.setdefault(step.condition, set()).add("If with `cond` from an array")
        for branch in step.branches:
            for output, result in zip(step.outputs, branch.results, strict=True):
                if output in uses:
                    uses.setdefault(result, set()).update(uses[output])
            _visit(branch, uses, missing)


def _demands_of(step: Call, uses: dict[int, set[str]], missing: set[str]) -> Iterator[tuple[int, str]]:
    inherited = {use for output in step.outputs if output is not None for use in uses.get(output, ())}
    if not step.operator.can_run_on_host:
        missing |= inherited
    for place, value in enumerate(step.inputs):
        if value is not None and place in step.operator.numbers:
            yield value, f"{step.schema.name} with `{step.schema.inputs[place].name}` from an array"
        elif value is not None and step.operator.is_operand(place) and step.operator.can_run_on_host:
            yield from ((value, use) for use in inherited)


def used_values(block: Block) -> Iterator[int | None]:
    yield from block.results
    for step in block.steps:
        if isinstance(step, Choice):
            yield step.condition
            for branch in step.branches:
                yield from used_values(branch)
        else:
            yield from step.inputs
