"""Finds the values that must be host tensors, because a shape, an axis, an index or a branch depends on them."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tilefold.onnx._graph import Block, Call, Choice, Graph, Port
from tilefold.onnx._host_tensors import MAX_NUMBERS


def find_host_values(graph: Graph) -> tuple[frozenset[int], set[str]]:
    """Returns those values, and a description of each use that is unsupported because it needs an array's elements."""
    uses: dict[int, set[str]] = {}
    missing: set[str] = set()
    counts = {value: float(array.size) for value, array in graph.constants.items()}
    counts |= {port.value: _count_of(port, math.inf) for port in graph.inputs}
    _give_arrays_their_operators(graph.body, {value for value, count in counts.items() if count <= MAX_NUMBERS})
    _visit(graph.body, uses, missing)
    # A vector of symbolic length is assumed short if it is a shape or axes.
    counts |= {port.value: _count_of(port, 1) for port in graph.inputs if len(port.shape) == 1}
    for value, count in counts.items():
        if count > MAX_NUMBERS:
            missing |= uses.get(value, set())
    return frozenset(uses), missing


def _count_of(port: Port, open_extent: float) -> float:
    return math.prod(extent if isinstance(extent, int) else open_extent for extent in port.shape)


def _give_arrays_their_operators(block: Block, small: set[int]) -> None:
    """Follows the values that can be small host tensors, and changes each step that needs an operator for arrays.

    The operators that take numbers are preferred, since they need no indexing of a device.
    """
    for place, step in enumerate(block.steps):
        if isinstance(step, Choice):
            for branch in step.branches:
                _give_arrays_their_operators(branch, small)
            results = zip(step.outputs, *(branch.results for branch in step.branches), strict=True)
            small.update(output for output, *sources in results if output is not None and small.issuperset(sources))
            continue
        operator = step.operator
        large = {i for i, x in enumerate(step.inputs) if x is not None and x not in small} - operator.unread
        if operator.on_arrays and large & operator.numbers:
            block.steps[place] = replace(step, operator=operator.for_arrays())
        elif operator.can_run_on_host and not large and not operator.grows:
            small.update(output for output in step.outputs if output is not None)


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
