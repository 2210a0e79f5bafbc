"""Finds the trace that fits a call's arguments, or records one, and runs it."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, delegation, libraries, pytorch
from tilefold._deferred import calls
from tilefold._trace import recorder, trees
from tilefold._trace.inputs import Inputs
from tilefold._trace.operations import Operation

_MAX_ENTRIES = 256
_ARRAYS = (np.ndarray, _core.GpuArray, _core.Spec)
_FLAGS = (int, float, bool, str, type(None), type(libraries.LAST_AXIS))
_TENSOR = trees.Leaf(1, libraries.TORCH)
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def remember(table: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    if len(table) >= _MAX_ENTRIES and key not in table:
        table.clear()
    table[key] = value
    return value


class TraceCache:
    """Runs a pure operation, and traces it whenever no stored trace fits the arguments.

    A call whose arguments fit a trace as they are skips the operation's `check` and `convert`.
    """

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._name = operation.name
        self._plain = _core.TracedFunction()  # For calls with only NumPy arrays, numbers and flags.
        self._by_structure: dict[Hashable, _core.TracedFunction] = {}

    def run(self, arguments: tuple[Any, ...], out: Any = None) -> Any:
        if out is None:
            result = self._plain.run(arguments, ())
            if result is not NotImplemented:
                return result
            # CUDA tensors, on which even this module's other paths would take longer than a small kernel.
            found = _core.with_plain_tensors(arguments)
            variants = found and self._by_structure.get(found[0])
            if variants is not None and (result := variants.run(found[1], ())) is not NotImplemented:
                return result.source if type(result) is _core.GpuArray else _exported(result, pytorch.to_tensor)
        elif type(out) is conversion.ndarray and self._plain.run(arguments, (out,)) is None:
            return out
        return self._run_slowly(arguments, out)

    @pytorch.hidden_from_dynamo
    def _run_slowly(self, arguments: tuple[Any, ...], out: Any) -> Any:
        if recorder.active.recording is not None:
            return self._operation.inline(arguments, out)
        if _core.is_in_observed_call() or calls.has_deferred((*arguments, out)):
            return self.run_deferred(arguments, out)
        if delegation.has_any(arguments):
            if out is None and (result := self._delegate_tensors(arguments)) is not NotImplemented:
                return result
            return self._run_delegated(Inputs(self._name, self._operation.prepared(arguments, []), True), out)
        if (result := self._run_on_tensors(arguments, out)) is not NotImplemented:
            return result
        return self._run_any(Inputs(self._name, self._operation.prepared(arguments, [])), out)

    @functools.cached_property
    def _callee(self) -> _core.Callee:
        operation = self._operation
        return _core.Callee(lambda *arguments: operation.inline(arguments), self._name, is_ours=True)

    def run_deferred(self, arguments: tuple[Any, ...], out: Any = None) -> Any:
        """Runs the operation as a step of the fused function that has called it."""
        result = self._callee.apply(libraries.with_plain_axis(self._name, arguments), {})
        if result is NotImplemented:
            inputs = Inputs(self._name, self._operation.prepared(calls.real(arguments), []), True)
            result = (self._run_delegated if inputs.delegate else self._run_any)(inputs, None)
        return result if out is None else calls.stored(result, out)

    def _run_on_tensors(self, arguments: tuple[Any, ...], out: Any) -> Any:
        """A fast path for calls whose arrays are PyTorch tensors."""
        tensor = pytorch.tensor_class()
        are_tensors = tuple([isinstance(value, tensor) for value in arguments])
        variants = self._by_structure.get(are_tensors)
        if variants is None or not (out is None or isinstance(out, tensor)):
            return NotImplemented
        label = f"{self._name}: an argument"
        values = tuple([pytorch.tensor_data(x, label) if isinstance(x, tensor) else x for x in arguments])
        if out is None:
            result = variants.run(values, ())
            return result if result is NotImplemented else _exported(result, pytorch.to_tensor)
        if variants.run(values, (conversion.import_output(out, f"{self._name}: out"),)) is NotImplemented:
            return NotImplemented
        conversion.note_written(out)
        return out

    def _delegate_tensors(self, arguments: tuple[Any, ...]) -> Any:
        """The same for tensors of which some are delegated."""
        tensor = pytorch.tensor_class()
        variants = self._by_structure.get(tuple([isinstance(value, tensor) for value in arguments]))
        if variants is None or not all(type(x) in _FLAGS or isinstance(x, tensor) for x in arguments):
            return NotImplemented
        values = tuple([delegation.spec_of(x) if isinstance(x, tensor) else x for x in arguments])
        if (variant := variants.find(values)) is None:
            return NotImplemented
        return _delegated_results("torch", variant, [x for x in arguments if isinstance(x, tensor)], values)

    def _run_delegated(self, inputs: Inputs, out: Any) -> Any:
        if inputs.delegate is None:
            return self._run_any(inputs, out)
        if out is not None or inputs.lazy:
            raise TypeError(
                f"{self._name}: {inputs.delegate} is differentiating or tracing an argument, "
                f"so there can be no {'Dask array' if inputs.lazy else 'out'}"
            )
        variants = self._variants_for(inputs.structure)
        if (variant := variants.find(inputs.values)) is None:
            variant = inputs.trace(self._operation.trace)
            variants.remember(inputs.values, variant)
        values = inputs.values + variant[1]
        arrays = [inputs.originals.get(i, x) for i, x in enumerate(values) if isinstance(x, _ARRAYS)]
        return _delegated_results(inputs.delegate, variant, arrays, values)

    def _run_any(self, inputs: Inputs, out: Any) -> Any:
        if sum(isinstance(value, _core.Spec) for value in inputs.values) > len(inputs.lazy):
            raise TypeError(f"{self._name}: an argument is a spec, which has no data; only explain takes one")
        if inputs.lazy:
            if out is not None:
                raise TypeError(f"{self._name}: out is given, but the result of Dask arrays is lazy; use its `store`")
            from tilefold import _dask

            return _dask.run(self._operation.trace, inputs)
        if out is not None and inputs.has_encoded:
            return calls.stored(self._run_any(inputs, None), out)
        given = () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        outs = tuple(conversion.import_output(array, f"{self._name}: out") for array in given)
        variants = self._variants_for(inputs.structure)
        result = variants.run(inputs.values, outs)
        if result is NotImplemented:
            variants.remember(inputs.values, inputs.trace(self._operation.trace))
            result = variants.run(inputs.values, outs)
        for array in given:
            conversion.note_written(array)
        return out if outs else _exported(result, inputs.export)

    def _variants_for(self, structure: trees.Branch) -> _core.TracedFunction:
        if all(child == trees.Leaf() for child in structure.children):
            return self._plain
        key: Hashable = structure
        if all(child in (trees.Leaf(), _TENSOR) for child in structure.children):
            key = tuple(child == _TENSOR for child in structure.children)  # The key that `_run_on_tensors` uses.
        known = self._by_structure.get(key)
        return remember(self._by_structure, key, _core.TracedFunction()) if known is None else known


def _delegated_results(library: str, variant: Any, arrays: list[Any], values: tuple[Any, ...]) -> Any:
    formula, _, arrange = variant
    numbers = [x for x in values if isinstance(x, int | float | np.generic) and type(x) is not bool]
    results = delegation.run_formula(library, formula, arrays, numbers)
    return results[0] if arrange is None else arrange(results)


def _exported(result: Any, export: Callable[[Any], Any] | None) -> Any:
    if export is None:
        return result
    if type(result) in (conversion.ndarray, _core.GpuArray):
        return export(result)
    leaves = []

    def classify(value: Any) -> trees.Leaf | None:
        if isinstance(value, tuple | list | dict):
            return None
        leaves.append(export(value) if hasattr(value, "dtype") else value)
        return trees.Leaf()

    return trees.unflatten(trees.flatten(result, classify), iter(leaves))


def traced_once(function: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """For a pure function of Tilefold's own, with positional arguments. Later calls replay its trace."""
    traces = TraceCache(Operation(name or function.__name__, function, check=None))

    @functools.wraps(function)
    def call(*arguments: Any, out: Any = None) -> Any:
        return traces.run(arguments, out)

    return call
