"""Flattens a model into a list of calls: functions inlined, versions resolved, defaults filled in, values numbered."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from tilefold.onnx import _operators
from tilefold.onnx._definition import Operator
from tilefold.onnx._errors import Unsupported, invalid, quoted
from tilefold.onnx._types import array_of, dtype_of

# Functions that call each other can make a small file stand for any number of nodes.
_MAX_NODES = 50_000
_MAX_DEPTH = 50
_CONSTANT_DTYPES = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}


@dataclass(frozen=True)
class Call:
    label: str
    schema: Any
    operator: Operator
    inputs: tuple[int | None, ...]
    outputs: tuple[int | None, ...]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Choice:
    """An If."""

    label: str
    condition: int
    branches: tuple["Block", "Block"]
    outputs: tuple[int | None, ...]


class Block(NamedTuple):
    steps: list[Call | Choice]
    results: list[int]


class Port(NamedTuple):
    """An input or an output. An extent is a number, a symbol, or None."""

    name: str
    value: int
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]


@dataclass
class Graph:
    """A flattened model. It is incomplete if `missing` lists anything."""

    body: Block = field(default_factory=lambda: Block([], []))
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    constants: dict[int, NDArray[Any]] = field(default_factory=dict)  # Also the inputs' defaults.
    names: list[str] = field(default_factory=list)
    missing: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Scope:
    values: ChainMap[str, int]
    opsets: Mapping[str, int]
    attributes: Mapping[str, Any]  # The attributes of the function call that is being inlined.
    depth: int

    def value(self, name: str) -> int:
        if name not in self.values:
            raise invalid(f"{quoted(name)} is used, but nothing before has made it")
        return self.values[name]


def flattened(model: Any) -> Graph:
    """Accepts an unchecked model, so that every unsupported feature is reported before any other error."""
    return _Flattener(model).graph


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that it cannot decode."""
    if not isinstance(name, str):
        raise invalid(f"the name {quoted(name)} is not UTF-8")
    return name


def _title(node: Any) -> str:
    title = f"{_text(node.domain)}.{_text(node.op_type)}" if _domain(node.domain) else _text(node.op_type)
    return title if title.replace(".", "_").isidentifier() and len(title) < 80 else quoted(title)


class _Flattener:
    def __init__(self, model: Any) -> None:
        self.graph = Graph()
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._node_count = 0
        scope = _Scope(ChainMap(), self._opsets(model), {}, 0)
        for declared in model.graph.input:
            self.graph.inputs += self._ports(declared, self._define(declared.name, scope))
        self.graph.body = self._block(model.graph, scope)
        for declared, value in zip(model.graph.output, self.graph.body.results, strict=True):
            self.graph.outputs += self._ports(declared, value)

    @contextmanager
    def _noting_what_is_missing(self) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            self.graph.missing.update(error.missing)

    def _opsets(self, owner: Any) -> dict[str, int]:
        opsets = {_domain(entry.domain): entry.version for entry in owner.opset_import}
        if (version := opsets.get("", 1)) < 1:
            raise invalid(f"there is no opset {version}")
        if version > (newest := onnx.defs.onnx_opset_version()):
            raise Unsupported([f"opset {version}, since the package onnx knows only {newest}"])
        return opsets

    def _define(self, name: str, scope: _Scope) -> int:
        scope.values[name] = len(self.graph.names)
        self.graph.names.append(_text(name))
        return scope.values[name]

    def _ports(self, declared: Any, value: int) -> list[Port]:
        kind = declared.type.WhichOneof("value")
        if kind is None:
            raise invalid(f"{quoted(declared.name)} has no type")
        with self._noting_what_is_missing():
            if kind != "tensor_type":
                raise Unsupported([f"the type {kind.removesuffix('_type')}"])
            tensor = declared.type.tensor_type
            # Some exporters write -1 for an extent that is open.
            shape = tuple(
                d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else _text(d.dim_param) or None
                for d in tensor.shape.dim
            )
            return [Port(declared.name, value, dtype_of(tensor.elem_type), shape)]
        return []

    def _block(self, graph: Any, scope: _Scope) -> Block:
        for tensor in graph.initializer:
            is_default = tensor.name in scope.values.maps[0]
            value = scope.values[tensor.name] if is_default else self._define(tensor.name, scope)
            with self._noting_what_is_missing():
                self.graph.constants[value] = array_of(tensor)
        for sparse in graph.sparse_initializer:
            self._define(sparse.values.name, scope)
            self.graph.missing.add("the type sparse_tensor")
        steps = self._steps(graph.node, scope)
        return Block(steps, [scope.value(output.name) for output in graph.output])

    def _steps(self, nodes: Sequence[Any], scope: _Scope) -> list[Call | Choice]:
        self._node_count += len(nodes)
        if scope.depth > _MAX_DEPTH:
            raise ValueError(f"the model's functions call themselves, or it is nested more than {_MAX_DEPTH} deep")
        if self._node_count > _MAX_NODES:
            raise ValueError(f"the model has more than {_MAX_NODES} nodes, with its functions inlined")
        steps: list[Call | Choice] = []
        for node in nodes:
            inputs = tuple(scope.value(name) if name else None for name in node.input)
            attributes = _given_attributes(node, scope)
            if function := self._functions.get((_domain(node.domain), node.op_type, node.overload)):
                steps += self._inlined(node, function, inputs, attributes, scope)
                continue
            branches = {
                name: self._branch(attribute.g, scope)
                for name, attribute in attributes.items()
                if attribute.HasField("g")
            }
            outputs = tuple(self._define(name, scope) if name else None for name in node.output)
            with self._noting_what_is_missing():
                steps += self._of_node(node, inputs, outputs, attributes, branches, scope)
        return steps

    def _branch(self, graph: Any, outer: _Scope) -> Block:
        scope = replace(outer, values=outer.values.new_child(), depth=outer.depth + 1)
        for declared in graph.input:
            self._define(declared.name, scope)
        return self._block(graph, scope)

    def _inlined(
        self, node: Any, function: Any, inputs: tuple[int | None, ...], attributes: dict[str, Any], outer: _Scope
    ) -> list[Call | Choice]:
        if len(inputs) > len(function.input) or len(node.output) > len(function.output):
            raise invalid(f"a call of {_title(node)} has more inputs or outputs than the function")
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        # An input that the call leaves out is left out wherever the function passes it on.
        values: dict[str, Any] = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        scope = _Scope(ChainMap(values), self._opsets(function), defaults | attributes, outer.depth + 1)
        if any(attribute.HasField("g") for attribute in scope.attributes.values()):
            raise Unsupported(["a graph as a function's attribute"])
        steps = self._steps(function.node, scope)
        for name, own in zip(node.output, function.output, strict=False):
            if scope.values.get(own) is None:
                raise invalid(f"the function {_title(node)} does not make its output {quoted(own)}")
            if name:
                outer.values[name] = scope.values[own]
        return steps

    def _of_node(
        self,
        node: Any,
        inputs: tuple[int | None, ...],
        outputs: tuple[int | None, ...],
        attributes: dict[str, Any],
        branches: dict[str, Block],
        scope: _Scope,
    ) -> list[Call | Choice]:
        title = _title(node)
        label = f"{title} {quoted(node.name or next(iter(node.output), ''))}"
        if _domain(node.domain) or not (title in _operators.OPERATORS or title in ("Constant", "If")):
            raise Unsupported([title])
        if "" not in scope.opsets or not onnx.defs.has(title, scope.opsets[""]):
            raise invalid(f"{title} is in none of the opsets that the model imports")
        schema = onnx.defs.get_schema(title, scope.opsets[""])
        _check_against(schema, label, inputs, outputs, attributes)
        if title == "Constant":
            constant = _constant(label, attributes)
            self.graph.constants.update({value: constant for value in outputs if value is not None})
            return []
        if title == "If":
            pair = branches["then_branch"], branches["else_branch"]
            if inputs[0] is None or any(len(branch.results) != len(outputs) for branch in pair):
                raise invalid(f"the branches of {label} do not have its {len(outputs)} outputs")
            return [Choice(label, inputs[0], pair, outputs)]
        if (operator := _operators.find(title, schema.since_version)) is None:
            raise Unsupported([f"{title} of opset {schema.since_version}"])
        return [Call(label, schema, operator, inputs, outputs, _arguments(schema, operator, attributes, len(outputs)))]


def _given_attributes(node: Any, scope: _Scope) -> dict[str, Any]:
    found = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def _check_against(
    schema: Any, label: str, inputs: Sequence[int | None], outputs: Sequence[int | None], attributes: dict[str, Any]
) -> None:
    """ONNX's checker does not see what a call passes into a function."""
    if not (
        schema.min_input <= len(inputs) <= schema.max_input and schema.min_output <= len(outputs) <= schema.max_output
    ):
        raise invalid(f"{label} has {len(inputs)} inputs and {len(outputs)} outputs")
    for place, value in enumerate(inputs):
        formal = schema.inputs[min(place, len(schema.inputs) - 1)]
        if value is None and formal.option != formal.option.Optional:
            raise invalid(f"{label} lacks its input {formal.name}")
    for name, attribute in attributes.items():
        if name not in schema.attributes or attribute.type != schema.attributes[name].type.value:
            raise invalid(f"{label} has an attribute {quoted(name)} that it does not take, or not of that type")
        if attribute.type == onnx.AttributeProto.GRAPH and not attribute.HasField("g"):
            raise invalid(f"the attribute {name} of {label} is empty")
    for name, formal in schema.attributes.items():
        if formal.required and name not in attributes:
            raise invalid(f"{label} lacks its attribute {name}")


def _constant(label: str, attributes: dict[str, Any]) -> NDArray[Any]:
    if len(attributes) != 1:
        raise invalid(f"{label} has {len(attributes)} values")
    ((name, attribute),) = attributes.items()
    if name == "value":
        return array_of(attribute.t)
    if name not in _CONSTANT_DTYPES:
        raise Unsupported([f"the type {'sparse_tensor' if name == 'sparse_value' else 'string'}"])
    return np.array(onnx.helper.get_attribute_value(attribute), _CONSTANT_DTYPES[name])


def _arguments(schema: Any, operator: Operator, given: dict[str, Any], output_count: int) -> dict[str, Any]:
    # `consumed_inputs` was only a hint about memory.
    if unknown := given.keys() - {*operator.parameters, "consumed_inputs"}:
        raise Unsupported(f"{schema.name} with the attribute {name}" for name in unknown)
    defaults = {name: formal.default_value for name, formal in schema.attributes.items() if formal.default_value.type}
    arguments = {name: _plain(value) for name, value in (defaults | given).items() if name in operator.parameters}
    if "to" in arguments:
        arguments["to"] = dtype_of(arguments["to"])
    return arguments | ({"output_count": output_count} if "output_count" in operator.parameters else {})


def _plain(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return array_of(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return tuple(value) if isinstance(value, list) else value
