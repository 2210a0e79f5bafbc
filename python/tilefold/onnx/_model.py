"""A model as one fused function."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx.backend.base import BackendRep

import tilefold as fold
from tilefold._arrays import conversion
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._functions.trace_cache import traced_once
from tilefold._platforms import PlatformLike
from tilefold._trace.traced import Traced
from tilefold.onnx import _files, _signature
from tilefold.onnx._demands import find_host_values, used_values
from tilefold.onnx._errors import Unsupported, invalid, quoted
from tilefold.onnx._evaluation import as_array, evaluate
from tilefold.onnx._graph import Port, flattened
from tilefold.onnx._host_tensors import HostTensor, check_count


class Outputs(tuple[Any, ...]):
    """A model's results in their order. A name works as an index too."""

    names: list[str]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        return dict(zip(self.names, self, strict=True))[key]


class Model(BackendRep):  # type: ignore[misc]
    """An ONNX model, given as a ModelProto, its bytes or its path.

    Its methods take `inputs` as a dict by name, or as a list in the model's order.
    """

    def __init__(self, source: Any) -> None:
        model = _files.read(source)
        self._graph = graph = flattened(model)
        self._host_values, missing = find_host_values(graph)
        if missing or graph.missing:
            raise Unsupported(missing | graph.missing)
        _files.check(model, source)
        if not graph.outputs:
            raise invalid("it has no output")

        self._required = [port for port in graph.inputs if port.value not in graph.constants]
        self._literals: dict[int, HostTensor] = {}
        self._weights: dict[int, Any] = {}
        used = set(used_values(graph.body)) - {port.value for port in graph.inputs}
        for value, array in graph.constants.items():
            if value in used and (array.size == 1 or value in self._host_values):
                self._literals[value] = HostTensor.of_array(array)
            elif value in used:
                self._weights[value] = array
        self._arguments = [*(port.value for port in graph.inputs), *self._weights]
        self._argument_names = _signature.plain_names((graph.names[value] for value in self._arguments), "x")
        self._result_names = _signature.plain_names(self.output_names, "y")
        (self._name,) = _signature.plain_names([model.graph.name if isinstance(model.graph.name, str) else ""], "model")
        self._traced = traced_once(self._named(lambda *arguments: self._trace(*arguments)))

    @property
    def input_names(self) -> list[str]:
        """Also those that have an initializer, and so may be left out."""
        return [port.name for port in self._graph.inputs]

    @property
    def output_names(self) -> list[str]:
        return [port.name for port in self._graph.outputs]

    @property
    def symbols(self) -> set[str]:
        """The inputs' symbolic dimensions."""
        return {extent for port in self._graph.inputs for extent in port.shape if isinstance(extent, str)}

    @property
    def weights(self) -> dict[str, Any]:
        """The constant arrays, under the names that they have as inputs of emitted code."""
        constants, pairs = self._graph.constants, zip(self._argument_names, self._arguments, strict=True)
        return {
            name: constants[value] for name, value in pairs if value in constants and value not in self._host_values
        }

    @hidden_from_dynamo
    def run(self, inputs: Any = ()) -> Outputs:
        results = self._traced(*self.arguments(inputs, allows_specs=False).values())
        outputs = Outputs(np.asarray(result) if isinstance(result, np.generic) else result for result in results)
        outputs.names = self.output_names
        return outputs

    def explain(
        self, inputs: Any = None, *, sizes: Mapping[str, int] | None = None, platform: PlatformLike = "host"
    ) -> fold.Plan:
        """As `tilefold.explain`. An input that is left out has its declared shape, with `sizes` for the symbols."""
        return fold.explain(self.function, self.arguments(inputs, sizes), platform=platform)

    def emit(self, inputs: Any = None, *, sizes: Mapping[str, int] | None = None, **options: Any) -> list[Path]:
        """As `tilefold.emit`, with inputs as in `explain`."""
        if options.get("dtypes") is not None:
            raise ValueError("a model fixes its own dtypes, so emit takes none for it")
        return fold.emit(self.function, self.arguments(inputs, sizes), **options)

    @functools.cached_property
    def function(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """The function to trace. It takes the dict from `arguments`, and returns the results under sanitised names."""

        def function(arguments: dict[str, Any]) -> dict[str, Any]:
            results = self._traced(*(arguments[name] for name in self._argument_names))
            return dict(zip(self._result_names, results, strict=True))

        return self._named(function)

    def arguments(
        self, inputs: Any, sizes: Mapping[str, int] | None = None, allows_specs: bool = True
    ) -> dict[str, Any]:
        """Returns the checked inputs and the weights.

        With `allows_specs`, a spec replaces an input that is left out.
        """
        graph = self._graph
        given = _signature.by_name({} if inputs is None else inputs, self._required, graph.inputs)
        if unknown := (sizes or {}).keys() - self.symbols:
            raise ValueError(f"the model has no symbolic dimension {quoted(min(unknown))}")
        known = dict(sizes or {})
        values = {
            port.value: _signature.checked(port, given.get(port.name, graph.constants.get(port.value)), known)
            for port in graph.inputs
            if port.name in given or port.value in graph.constants
        }
        for port in graph.inputs:
            if port.value not in values and not allows_specs:
                raise ValueError(f"the input {quoted(port.name)} was not given")
            if port.value not in values:
                values[port.value] = _signature.declared_spec(port, known)
            if port.value in self._host_values:
                values[port.value] = _as_numbers(port, values[port.value])
        values |= self._weights
        return {name: values[value] for name, value in zip(self._argument_names, self._arguments, strict=True)}

    def _named(self, function: Callable[..., Any]) -> Callable[..., Any]:
        function.__name__ = self._name
        return function

    def _trace(self, *arguments: Any) -> tuple[Any, ...]:
        # The operators are written with NumPy's methods, whichever library the inputs came from.
        arguments = tuple(value.with_origin(None) if isinstance(value, Traced) else value for value in arguments)
        values: dict[int, Any] = self._literals | dict(zip(self._arguments, arguments, strict=True))
        for port in self._graph.inputs:
            if port.value in self._host_values:
                shape, *numbers = values[port.value]
                values[port.value] = HostTensor(port.dtype, shape, tuple(numbers))
        results = tuple(map(as_array, evaluate(self._graph.body, values, self._host_values)))
        for port, result in zip(self._graph.outputs, results, strict=True):
            if result.dtype != port.dtype:
                raise invalid(f"the output {quoted(port.name)} is {result.dtype}, but is declared as {port.dtype}")
        return results


def _as_numbers(port: Port, value: Any) -> tuple[Any, ...]:
    """Returns the shape and then the elements. `fuse` takes them as numbers, so most new values need no new trace."""
    label = f"the input {quoted(port.name)}"
    if isinstance(value, fold.Spec):
        raise ValueError(f"{label} decides a shape, an axis, an index or a branch, so its values are needed")
    array = np.asarray(conversion.import_array(value, label).data)
    check_count(array.size)
    return array.shape, *array.flat
