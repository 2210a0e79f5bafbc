"""Flattens a call's arguments into values that the extension takes, and traces a function on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, delegation, encoding, libraries, pytorch
from tilefold._core import GpuArray, Spec, Tensor
from tilefold._trace import recorder, trees
from tilefold._trace.dispatch import DISPATCHER
from tilefold._trace.encoded import Encoded
from tilefold._trace.traced import Traced, TracedResults, is_wide_integer, lift_result, static, wrap
from tilefold._trace.trees import Fixed, Leaf


class Variant(NamedTuple):
    """One trace of a function."""

    formula: _core.Formula
    captured: tuple[Any, ...]
    arrange: Callable[[list[Any]], Any] | None


def _is_integers(value: Any) -> bool:
    return all(type(item) is int and abs(item) < 2**63 for item in value)


def _is_data(items: list[Any]) -> bool:
    while items and isinstance(items[0], list | tuple):
        items = list(items[0])
    return not items or isinstance(items[0], int | float | np.number | np.bool_) or conversion.is_missing(items[0])


class Inputs:
    def __init__(self, name: str, arguments: tuple[Any, ...], may_delegate: bool = False) -> None:
        self.name = name
        self._may_delegate = may_delegate
        # If a library has to run the formula: its name, and its arrays by their index in `values`.
        self.delegate: str | None = None
        self.originals: dict[int, Any] = {}
        self._leaves: list[Any] = []
        self.export: Callable[[Any], Any] | None = None
        self.lazy: dict[int, Any] = {}  # The Dask arrays, by their index in `values`, where a spec replaces each.
        self._indexes: list[Any] = []
        self.has_encoded = False
        children = tuple(trees.flatten(argument, self._classify) for argument in arguments)
        self.structure = trees.Branch(tuple, None, children)
        self.values = tuple(self._leaves)
        self.result_structure: Any = None  # Set by `trace`.
        self.foreign_methods: list[str] = []  # Set by `trace`.

    def _classify(self, value: Any) -> Leaf | Fixed | None:
        if self._may_delegate and pytorch.is_tensor(value):
            self.originals[len(self._leaves)] = value
        if self._may_delegate and (delegate := delegation.library_of(value)) is not None:
            self.delegate, self.originals[len(self._leaves)] = delegate, value
            self._leaves.append(delegation.spec_of(value))
            return Leaf(1, libraries.origin_of(value, self._indexes))
        if encoding.is_encoded(value):
            self.has_encoded = True
            return self._classify_encoded(value)
        if conversion.is_lazy(value):
            parts = conversion.lazy_parts(value, f"{self.name}: an argument")
            self.lazy.update(enumerate(parts, len(self._leaves)))
            self._leaves += [Spec(part.shape, part.dtype) for part in parts]
            return Leaf(len(parts))
        if conversion.is_array(value) or (isinstance(value, list) and _is_data(value)):
            array = conversion.import_array(value, f"{self.name}: an argument")
            self.export = self.export or array.export
            self._leaves += [array.data] if array.skipped is None else [array.data, array.skipped]
            return Leaf(1 if array.skipped is None else 2, libraries.origin_of(value, self._indexes))
        is_flag = value is None or type(value) in (bool, str) or (type(value) is tuple and _is_integers(value))
        if is_flag or (isinstance(value, np.generic | Spec) and not isinstance(value, np.str_)):
            self._leaves.append(value)
        elif type(value) in (int, float):
            if is_wide_integer(value):
                return Fixed(int, value)
            self._leaves.append(value)
        elif isinstance(value, tuple | list | dict):
            return None
        elif getattr(value, "__hash__", None) is None:
            raise TypeError(f"{self.name}: an argument is a {type(value).__name__}, which is no array and has no hash")
        else:
            return Fixed(type(value), value)
        return Leaf()

    def _classify_encoded(self, value: Any) -> Leaf | Fixed:
        if isinstance(value, complex | np.generic):
            return Fixed(type(value), value)
        if type(value) is not np.ndarray and not conversion.is_lazy(value):
            raise TypeError(f"{self.name}: dtype {value.dtype} is supported only in arrays of NumPy and Dask")
        parts = encoding.parts_of(value)
        for part in parts:
            self._classify(part)
        return Leaf(len(parts), value.dtype)

    def trace(self, function: Callable[..., Any], only_plans: bool = False) -> Variant:
        recording = recorder.Recording(self.name, only_plans, DISPATCHER)
        recording.indexes += self._indexes

        def body() -> list[Tensor]:
            arguments = trees.unflatten(self.structure, iter(self.values), _tracer_for)
            results: list[Tensor] = []
            self.result_structure = trees.flatten(function(*arguments), lambda value: classify_result(value, results))
            recording.settle_captures()
            return results

        with recorder.activated(recording):
            formula = _core.record(self.name, body)
        self.foreign_methods = recording.foreign_methods
        formula.operations = recording.operations
        arrange = trees.arranger(self.result_structure, _decoded if recording.has_encoded else None)
        return Variant(formula, tuple(recording.captured), arrange)


def _tracer_for(origin: Any, value: Any, skipped: Any = None) -> Any:
    if isinstance(origin, np.dtype):
        return Encoded(origin, [_tracer_for(None, part) for part in (value, skipped) if part is not None])
    if isinstance(value, np.ndarray | GpuArray | Spec):
        data = Tensor.input("an argument", value)
        return Traced.of_caller(data, None if skipped is None else Tensor.input("a mask", skipped)).with_origin(origin)
    return wrap(Tensor.scalar(value)) if type(value) in (int, float) or isinstance(value, np.generic) else value


def _decoded(dtype: Any, *parts: Any) -> Any:
    return parts[0] if dtype is None else encoding.from_parts(dtype, *parts)


def classify_result(value: Any, results: list[Tensor]) -> Any:
    if isinstance(value, TracedResults):
        return trees.flatten(value.unpacked(), lambda part: classify_result(part, results))
    if isinstance(value, Encoded):
        results += [part.tensor.astype(part.dtype) for part in value.parts]
        return Leaf(len(value.parts), value.dtype)
    if isinstance(value, Traced) or conversion.is_array(value):
        results.append(lift_result(value))
        return Leaf()
    if isinstance(value, dict) and any(isinstance(key, Traced) for key in value):
        items = [(static(key), item) for key, item in value.items()]
        value.clear()
        value.update(items)
    if isinstance(value, tuple | list | dict):
        return None
    if value is None or isinstance(value, int | float | str | np.generic):
        return Fixed(type(value), value)
    raise TypeError(
        f"{recorder.current().name} returns a {type(value).__name__}; expected arrays, or a tuple or dict of them"
    )
