"""Traces a graph's nodes. Each value is a tracer or a host tensor."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilefold._trace import recorder
from tilefold._trace.traced import static
from tilefold.onnx._definition import HostMode
from tilefold.onnx._errors import Unsupported
from tilefold.onnx._graph import Block, Call
from tilefold.onnx._host_tensors import HostTensor, computed, in_trace, integers, mapped, moved
from tilefold.onnx._types import schema_name


def as_array(value: Any) -> Any:
    return value.as_array() if isinstance(value, HostTensor) else value


def evaluate(block: Block, values: dict[int, Any], host_values: frozenset[int]) -> list[Any]:
    """Evaluates a block into `values`, and returns its results. The values in `host_values` must be host tensors."""
    for step in block.steps:
        if isinstance(step, Call):
            with _naming(step.label):
                inputs = [None if value is None else values[value] for value in step.inputs]
                results = _apply(step, inputs, not host_values.isdisjoint(step.outputs))
        else:
            with _naming(step.label):
                is_true = static(values[step.condition].only("cond"))
            results = evaluate(step.branches[0 if is_true else 1], values, host_values)
        values.update(
            (value, result) for value, result in zip(step.outputs, results, strict=False) if value is not None
        )
    return [values[value] for value in block.results]


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        reason = str(error).removeprefix(f"{recorder.current().name}: ")
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{label}: {reason}") from None


def _check_types(schema: Any, inputs: list[Any]) -> None:
    bound: dict[str, np.dtype[Any]] = {}
    for place, value in enumerate(inputs):
        formal = schema.inputs[min(place, len(schema.inputs) - 1)]
        if value is None:
            continue
        if schema_name(value.dtype) not in formal.types:
            raise TypeError(f"{formal.name} is {value.dtype}, which version {schema.since_version} does not take")
        if (expected := bound.setdefault(formal.type_str, value.dtype)) != value.dtype:
            raise TypeError(f"{formal.name} is {value.dtype}; expected {expected}, like the input before it")


def _apply(step: Call, inputs: list[Any], needs_host: bool) -> list[Any]:
    _check_types(step.schema, inputs)
    operator = step.operator
    operands = {place: value for place, value in enumerate(inputs) if value is not None and operator.is_operand(place)}
    are_on_host = all(isinstance(operand, HostTensor) for operand in operands.values())
    # Unless a host tensor is required, make one only if it will be no larger than the operands.
    is_small = not operator.grows and all(len(operand) <= 1 for operand in list(operands.values())[1:] if are_on_host)
    if are_on_host and operator.can_run_on_host and (needs_host or is_small):
        results = _apply_on_host(step, inputs, operands)
    else:
        results = _call(step, inputs, dict(zip(operands, _arrays(step, list(operands.values())), strict=True)))
    if any(output is not None for output in step.outputs[len(results) :]):
        raise ValueError(f"it has {len(step.outputs)} outputs; expected {len(results)}")
    return results


def _call(step: Call, inputs: list[Any], replacements: dict[int, Any]) -> list[Any]:
    arguments = [replacements.get(place, value) for place, value in enumerate(inputs)]
    result = step.operator.function(*arguments, **step.attributes)
    return list(result) if type(result) is tuple else [result]


def _arrays(step: Call, operands: list[Any]) -> list[Any]:
    """Converts operands to tracers. In an element-wise operator a single number becomes a scalar constant."""
    ranks = [operand.ndim for operand in operands if not isinstance(operand, HostTensor)]
    rank = max(ranks, default=0) if step.operator.host_mode is HostMode.MAP else 0
    return [
        in_trace(x.numbers[0]) if isinstance(x, HostTensor) and len(x) == 1 and x.ndim <= rank else as_array(x)
        for x in operands
    ]


def _apply_on_host(step: Call, inputs: list[Any], operands: dict[int, HostTensor]) -> list[HostTensor]:
    operator = step.operator
    if operator.on_host:
        return [operator.on_host(*inputs, **step.attributes)]

    def call(*replacements: Any) -> list[Any]:
        return _call(step, inputs, dict(zip(operands, replacements, strict=True)))

    if operator.host_mode is HostMode.MAP:
        return [mapped(functools.partial(computed, lambda *numbers: call(*numbers)[0]), *operands.values())]
    inputs = [_settled(x) if place in operator.numbers and x is not None else x for place, x in enumerate(inputs)]
    return moved(call, *operands.values())


def _settled(tensor: HostTensor) -> HostTensor:
    return HostTensor(tensor.dtype, tensor.shape, integers(tensor))
