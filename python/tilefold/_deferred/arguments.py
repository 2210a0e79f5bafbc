"""Puts deferred arrays in place of the arrays among a call's arguments, also inside containers."""

import operator
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, delegation, pytorch
from tilefold._core import FusedCall, FusedFunction, Spec
from tilefold._deferred import libraries, lists, reach

# A container may contain itself.
MAX_DEPTH = 8


class NeedsTracer(Exception):
    """An argument is a Dask array, or has a symbolic shape, and so has no values to break on."""


def is_container(value: Any) -> bool:
    """Whether we can rebuild it from its items, and lose nothing."""
    kind = type(value)
    return (
        kind in (tuple, list, dict)
        or kind.__module__ == "torch.return_types"
        or (issubclass(kind, tuple) and hasattr(kind, "_make") and not hasattr(value, "__dict__"))
    )


def _rebuilt(container: Any, items: list[Any]) -> Any:
    kind = type(container)
    return dict(zip(container, items, strict=True)) if kind is dict else getattr(kind, "_make", kind)(items)


def items_of(container: Any) -> list[Any]:
    return list(container.values() if type(container) is dict else container)


def with_specs_replaced(value: Any, replace: Callable[[Spec], Any], depth: int = 0) -> Any:
    if type(value) is Spec:
        return replace(value)
    if not is_container(value) or depth == MAX_DEPTH:
        return value
    return _rebuilt(value, [with_specs_replaced(item, replace, depth + 1) for item in items_of(value)])


class Arguments:
    """Defers the arrays among arguments. A list or a dict that has any is copied, and `write_back` updates it."""

    def __init__(self, call: FusedCall, function: FusedFunction, is_observed: bool, has_delegated: bool) -> None:
        self._call = call
        self._function = function
        self._is_observed = is_observed
        self._has_delegated = has_delegated
        self._originals: dict[int, tuple[Any, Any]] = {}  # By the id of what replaces each, which is kept alive.
        self._replacements: dict[int, Any] = {}
        self._copies: list[tuple[Any, Any, Any]] = []
        self._lists: list[Any] = []
        # Results have the type of the first array that is not NumPy's.
        self.export: Callable[[Any], Any] | None = None

    def deferred(self, value: Any, depth: int = 0) -> Any:
        if type(value) is Spec:
            if not self._is_observed:
                raise TypeError(
                    f"{self._function.name}: an argument is a spec, which has no data; only explain takes one"
                )
            return self._call.defer(value, libraries.SPEC, None)
        if id(value) not in self._replacements:
            replacement = self._replacement(value, depth)
            if replacement is value:
                return value
            self._replacements[id(value)] = replacement
            self._originals[id(replacement)] = (replacement, value)
        return self._replacements[id(value)]

    def _replacement(self, value: Any, depth: int) -> Any:
        if _core.is_deferrable(value):
            return self._call.defer(value, None, None)
        if (data := lists.as_array(value)) is not None:
            self._lists.append(self._call.defer(data, None, value))
            lists.register(self._lists[-1], deepcopy(value) if self._is_observed else value, data)
            return self._lists[-1]
        if type(value) is np.memmap and _core.is_deferrable(data := np.asarray(value)):
            return self._call.defer(data, None, None)
        if is_container(value) and depth < MAX_DEPTH:
            items = items_of(value)
            replaced = [self.deferred(item, depth + 1) for item in items]
            if all(new is old for new, old in zip(replaced, items, strict=True)):
                return value
            copy = _rebuilt(value, replaced)
            if type(value) in (list, dict):
                self._copies.append((value, copy, copy.copy()))
            return copy
        if conversion.is_lazy(value):
            raise NeedsTracer
        if self._is_observed and pytorch.is_tensor(value):
            value = value.detach()
        elif (delegate := libraries.delegate_for(value, self._has_delegated)) is not None:
            if delegate is libraries.TRACED_JAX and self._function.uses_jax:
                return value
            if delegation.has_symbolic_shape(value):
                raise NeedsTracer
            self.export = self.export or delegate.export
            return self._call.defer(delegate.data_of(value), delegate, value)
        library = libraries.library_of(value)
        if library is None:
            for array in reach.arrays_in(value):
                self._call.expose(array)
            if not reach.is_known(value):
                self._call.use_real_scalars()
        if library is libraries.JAX and self._function.uses_jax:
            return value
        if library is None or (data := libraries.data_if_readable(value)) is None:
            return value
        self.export = self.export or conversion.exporter_for(value, data)
        return self._call.defer(data, library, value)

    def _restored(self, value: Any, depth: int = 0) -> Any:
        if id(value) in self._originals:
            return self._originals[id(value)][1]
        if type(value) is _core.DeferredScalar and value.dtype == bool:
            return _core.settled(value)  # It could not be made real in place.
        if type(value) in (list, dict) and depth < 2:
            for key in value if type(value) is dict else range(len(value)):
                value[key] = self._restored(value[key], depth + 1)
        return value

    def write_back(self) -> None:
        """Repeats on the caller's lists and dicts what the function did to their copies."""
        for each in self._lists:
            lists.write_back(each)
        for original, copy, before in self._copies:
            if type(original) is dict:
                for key in before.keys() - copy.keys():
                    original.pop(key, None)
                original.update(
                    {key: self._restored(item) for key, item in copy.items() if before.get(key, copy) is not item}
                )
            elif len(copy) != len(before) or any(map(operator.is_not, copy, before)):
                original[:] = map(self._restored, copy)

    def release(self) -> None:
        while self._lists:
            lists.unregister(self._lists.pop())
        self._originals, self._replacements, self._copies = {}, {}, []
