"""`fuse`: a NumPy function, traced once and then run as kernels."""

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tilefold import _arrays, _core, _origins, _recording, _tensors, _trees
from tilefold._inputs import Inputs, Variant, inlined
from tilefold._tracing import as_traced, exported

_MOST_ENTRIES = 256
_TENSOR = _trees.Leaf(1, _origins.TORCH)
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Variants = dict[bytes, tuple[Variant, ...]]


def _remember(table: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    if len(table) >= _MOST_ENTRIES and key not in table:
        table.clear()
    table[key] = value
    return value


class Traces:
    """Runs a function of positional arguments, tracing it whenever no trace holds for them.

    `convert` may turn arguments that are not plain into others, and `check` first refuses pandas arguments that do not
    line up. Both are skipped if a trace holds for the arguments as they are.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        convert: Callable[..., tuple[Any, ...]] | None = None,
        check: Callable[[str, Any, list[Any]], None] | None = _origins.check_aligned,
    ) -> None:
        self._convert = convert
        self._check = check
        self._name = name
        self._function = function
        self._plain: _Variants = {}  # For arguments that are all plain values themselves.
        self._by_structure: dict[Hashable, _Variants] = {}
        self._captured_tensors: list[tuple[Any, tuple[Any, ...]]] = []

    def run(self, arguments: tuple[Any, ...], out: Any = None) -> Any:
        if self._captured_tensors:
            self._forget_if_tensors_moved()
        if out is None:
            result = _core.run_fused(self._plain, arguments, ())
            if result is not NotImplemented:
                return result
        elif type(out) is _arrays.ndarray and _core.run_fused(self._plain, arguments, (out,)) is None:
            return out
        return self._run_slowly(arguments, out)

    @_tensors.hidden_from_dynamo
    def _run_slowly(self, arguments: tuple[Any, ...], out: Any) -> Any:
        recording = _recording.active.recording
        if recording is None and (result := self._run_on_tensors(arguments, out)) is not NotImplemented:
            return result
        arguments = _origins.with_plain_axis(self._name, arguments)
        if self._check:
            self._check(self._name, arguments, [] if recording is None else recording.indexes)
        if self._convert:
            arguments = self._convert(*arguments)
        if recording is None:
            return self._run_any(Inputs(self._name, arguments), out)
        arguments = tuple(map(inlined, arguments))
        result = self._function(*arguments)
        if out is None:
            return exported(result, arguments)
        for target, value in zip(out, result, strict=True) if isinstance(out, tuple | list) else [(out, result)]:
            as_traced(target).assign(value)
        return out

    def _forget_if_tensors_moved(self) -> None:
        """A trace holds the address of a tensor that it captured, and resizing the tensor frees that memory."""
        if any(_tensors.placement_of(tensor) != placement for tensor, placement in self._captured_tensors):
            self._plain, self._by_structure, self._captured_tensors = {}, {}, []

    def _run_on_tensors(self, arguments: tuple[Any, ...], out: Any) -> Any:
        """A short cut for the commonest arguments that are not plain."""
        tensor = _tensors.tensor_class()
        are_tensors = tuple([isinstance(value, tensor) for value in arguments])
        variants = self._by_structure.get(are_tensors)
        if variants is None or not (out is None or isinstance(out, tensor)):
            return NotImplemented
        label = f"{self._name}: an argument"
        values = tuple([_tensors.tensor_data(x, label) if isinstance(x, tensor) else x for x in arguments])
        if out is None:
            result = _core.run_fused(variants, values, ())
            return result if result is NotImplemented else _exported(result, _tensors.to_tensor)
        if _core.run_fused(variants, values, (_arrays.import_output(out, f"{self._name}: out"),)) is NotImplemented:
            return NotImplemented
        _arrays.note_written(out)
        return out

    def _run_any(self, inputs: Inputs, out: Any) -> Any:
        if sum(isinstance(value, _core.Spec) for value in inputs.values) > len(inputs.lazy):
            raise TypeError(f"{self._name}: an argument is a spec, which has no data; only explain takes one")
        if inputs.lazy:
            if out is not None:
                raise TypeError(f"{self._name}: out is given, but the result of Dask arrays is lazy; use its `store`")
            from tilefold import _dask

            return _dask.run(self._function, inputs)
        given = () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        outs = tuple(_arrays.import_output(array, f"{self._name}: out") for array in given)
        variants = self._variants_for(inputs.structure)
        result = _core.run_fused(variants, inputs.values, outs)
        if result is NotImplemented:
            variant = inputs.trace(self._function)
            signature = _core.signature_of(inputs.values)
            if variant.is_reusable:
                _remember(variants, signature, (variant, *variants.get(signature, ()))[: _core.MOST_VARIANTS])
                if variant.tensors:
                    self._list_captured_tensors()
            result = _core.run_fused({signature: (variant,)}, inputs.values, outs)
        for array in given:
            _arrays.note_written(array)
        return out if outs else _exported(result, inputs.export)

    def _list_captured_tensors(self) -> None:
        tables = [self._plain, *self._by_structure.values()]
        variants = [variant for table in tables for known in list(table.values()) for variant in known]
        self._captured_tensors = list({id(pair[0]): pair for variant in variants for pair in variant.tensors}.values())

    def _variants_for(self, structure: _trees.Branch) -> _Variants:
        if all(child == _trees.Leaf() for child in structure.children):
            return self._plain
        key: Hashable = structure
        if all(child in (_trees.Leaf(), _TENSOR) for child in structure.children):
            key = tuple(child == _TENSOR for child in structure.children)  # As `_run_on_tensors` looks for it.
        known = self._by_structure.get(key)
        return _remember(self._by_structure, key, {}) if known is None else known


def _exported(result: Any, export: Callable[[Any], Any] | None) -> Any:
    if export is None:
        return result
    if type(result) in (_arrays.ndarray, _core.GpuArray):
        return export(result)
    leaves = []

    def classify(value: Any) -> _trees.Leaf | None:
        if isinstance(value, tuple | list | dict):
            return None
        leaves.append(export(value) if hasattr(value, "dtype") else value)
        return _trees.Leaf()

    return _trees.unflatten(_trees.flatten(result, classify), iter(leaves))


class Fused:
    """A function that `fuse` has wrapped. Unless it has a parameter of that name itself, a call may add `out`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"fuse: {function!r} is not callable")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._signature = _fixed_signature(function)
        self._parameters = [] if self._signature is None else list(self._signature.parameters.values())
        self._takes_out = any(parameter.name == "out" for parameter in self._parameters)
        self._pickers: dict[tuple[Any, ...], Callable[[tuple[Any, ...]], Any]] = {}
        self._defaults = tuple(parameter.default for parameter in self._parameters)
        keywords = tuple(p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY)
        self._plain_count = -1 if keywords or self._signature is None else len(self._parameters)
        self._traces = self._new_traces(keywords)
        self._by_keywords: dict[tuple[str, ...], Traces] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == self._plain_count:
            return self._traces.run(args)
        out = None if self._takes_out else kwargs.pop("out", None)
        if self._signature is None:
            return self._traces_for(tuple(kwargs)).run((*args, *kwargs.values()), out)
        pick = self._pickers.get((len(args), *kwargs)) or self._new_picker(self._signature, len(args), tuple(kwargs))
        return self._traces.run(pick((*args, *kwargs.values(), *self._defaults)), out)

    def _traces_for(self, keywords: tuple[str, ...]) -> Traces:
        return self._by_keywords.get(keywords) or _remember(self._by_keywords, keywords, self._new_traces(keywords))

    def _new_traces(self, keywords: tuple[str, ...]) -> Traces:
        # The arguments' indexes need agree only where the function combines them, and each operation checks that.
        return Traces(self._name, functools.partial(_call_with, self._function, keywords), check=None)

    def _new_picker(
        self, signature: inspect.Signature, count: int, keywords: tuple[str, ...]
    ) -> Callable[[tuple[Any, ...]], Any]:
        """Puts arguments and defaults in the parameters' order, so that all spellings of a call share a trace."""
        try:
            places = signature.bind(*range(count), **{key: count + i for i, key in enumerate(keywords)}).arguments
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        order = [places.get(p.name, count + len(keywords) + i) for i, p in enumerate(self._parameters)]
        pick = operator.itemgetter(*order) if len(order) > 1 else lambda values: tuple(values[i] for i in order)
        return _remember(self._pickers, (count, *keywords), pick)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<fused {self._name}>"

    def __reduce__(self) -> Any:
        function = self._function
        if not is_found_by_name(self, function):
            return Fused, (function,)
        name = function.__qualname__
        if function.__module__ != "__main__" or not isinstance(function, types.FunctionType):
            return name
        # Another process may lack this script, so cloudpickle must see the function. Plain pickle finds it by its name.
        if not hasattr(self, "_twin"):
            self._twin = types.FunctionType(
                function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
            )
            self._twin.__kwdefaults__ = function.__kwdefaults__
            self._twin.__qualname__ = f"{name}._twin"
        return Fused, (self._twin,)


def is_found_by_name(wrapper: object, function: Any) -> bool:
    """Whether the wrapper has taken the function's place in its module, as a decorator's does."""
    module: Any = sys.modules.get(getattr(function, "__module__", ""))
    path = getattr(function, "__qualname__", "").split(".")
    return functools.reduce(lambda scope, part: getattr(scope, part, None), path, module) is wrapper


def _fixed_signature(function: Callable[..., Any]) -> inspect.Signature | None:
    """None if the number of arguments is open."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    is_open = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values())
    return signature if isinstance(function, types.FunctionType) and not is_open else None


def _call_with(function: Callable[..., Any], keywords: tuple[str, ...], *values: Any) -> Any:
    count = len(values) - len(keywords)
    return function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))


def fuse(function: Callable[..., Any], /) -> Fused:
    """Compiles a function written in plain NumPy into as few passes over memory as it allows.

    It is traced once for each combination of ranks, dtypes, axes and flags; sizes and numbers arrive with each call.
    It may return an array, or a tuple or dict of them.
    """
    return function if isinstance(function, Fused) else Fused(function)
