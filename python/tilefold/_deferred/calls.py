"""One call of a fused function: its arguments are deferred, it runs, and its results are computed."""

import contextlib
import operator
import sys
import types
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion
from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._core import FusedCall, FusedFunction, Spec
from tilefold._deferred import libraries, lists
from tilefold._trace import recorder, trees

# A container may contain itself.
_MAX_DEPTH = 8
_MAX_FUNCTIONS_SEARCHED = 200
_PLAIN = object()  # In place of a library, for a result that was never deferred.
_NUMBERS = (int, float, np.number, np.bool_)


class Observer(NamedTuple):
    """Watches a call for `explain` or `tune`. The function then writes to copies, and its results are not computed."""

    on_flush: Callable[[_core.Formula, tuple[Any, ...]], None]
    on_break: Callable[[str, str], None] | None = None


class NeedsTracer(Exception):
    """An argument is a Dask array, which has no values to break on."""


def _is_container(value: Any) -> bool:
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


def _items_of(container: Any) -> list[Any]:
    return list(container.values() if type(container) is dict else container)


def with_specs_replaced(value: Any, replace: Callable[[Spec], Any], depth: int = 0) -> Any:
    if type(value) is Spec:
        return replace(value)
    if not _is_container(value) or depth == _MAX_DEPTH:
        return value
    return _rebuilt(value, [with_specs_replaced(item, replace, depth + 1) for item in _items_of(value)])


class _Arguments:
    """Defers the arrays among arguments. A list or a dict that has any is copied, and `write_back` updates it."""

    def __init__(self, call: FusedCall, name: str, is_observed: bool) -> None:
        self._call = call
        self._name = name
        self._is_observed = is_observed
        self._originals: dict[int, tuple[Any, Any]] = {}  # By the id of what replaces each, which is kept alive.
        self._replacements: dict[int, Any] = {}
        self._copies: list[tuple[Any, Any, Any]] = []
        self._lists: list[Any] = []
        # Results have the type of the first array that is not NumPy's.
        self.export: Callable[[Any], Any] | None = None

    def deferred(self, value: Any, depth: int = 0) -> Any:
        if type(value) is Spec:
            if not self._is_observed:
                raise TypeError(f"{self._name}: an argument is a spec, which has no data; only explain takes one")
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
        if _is_container(value) and depth < _MAX_DEPTH:
            items = _items_of(value)
            replaced = [self.deferred(item, depth + 1) for item in items]
            if all(new is old for new, old in zip(replaced, items, strict=True)):
                return value
            copy = _rebuilt(value, replaced)
            if type(value) in (list, dict):
                self._copies.append((value, copy, copy.copy()))
            return copy
        if conversion.is_lazy(value):
            raise NeedsTracer
        self._call.expose(value)
        if type(value).__module__.startswith("pandas"):
            self._call.use_real_scalars()
        library = libraries.library_of(value)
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


def _add_results(call: FusedCall, value: Any, takes_numbers: bool, depth: int = 0) -> Any:
    """Gives the structure of a result, and hands its arrays to the call."""
    if type(value) in DEFERRED_TYPES or _core.is_deferrable(value):
        call.add_result(value)
        return trees.Leaf(origin=getattr(value, "_library", _PLAIN))
    if takes_numbers and (isinstance(value, _NUMBERS) or conversion.is_array(value)):
        call.add_result(np.array(value))
        return trees.Leaf()
    if _is_container(value) and depth < _MAX_DEPTH:
        children = tuple([_add_results(call, item, takes_numbers, depth + 1) for item in _items_of(value)])
        if any(type(child) is not trees.Fixed for child in children):
            return trees.Branch(type(value), tuple(value) if type(value) is dict else None, children)
    return trees.Fixed(type(value), value)


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)))


def _package_of(value: Any) -> str:
    module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0]


def _uses_pandas(function: Any, seen: set[Any]) -> bool:
    """Whether it names pandas, or a function of its own package that does."""
    function = getattr(function, "__func__", function)
    if not isinstance(function, types.FunctionType) or function in seen or len(seen) > _MAX_FUNCTIONS_SEARCHED:
        return False
    seen.add(function)
    names = _names_in(function.__code__)
    values = [function.__globals__[name] for name in names & function.__globals__.keys()]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It may be empty.
            values.append(cell.cell_contents)
    helpers = [value for value in values if _package_of(value) == _package_of(function)]
    helpers += [vars(each).get(name) for each in helpers if isinstance(each, types.ModuleType | type) for name in names]
    return "pandas" in {*names, *map(_package_of, values)} or any(_uses_pandas(each, seen) for each in helpers)


def describe(function: Any, name: str) -> FusedFunction:
    return FusedFunction(name, "pandas" in sys.modules and _uses_pandas(function, set()))


def _refuse_break(name: str, operation: str, reason: str) -> None:
    raise TypeError(f"{name}: {operation} is a break, which strict=True forbids: {reason}{recorder.users_line()}")


def run(
    function: Callable[..., Any],
    shared: FusedFunction,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any = None,
    is_strict: bool = False,
    observer: Observer | None = None,
) -> Any:
    name = shared.name
    on_flush, on_break = observer or (None, None)
    if is_strict:
        on_break = lambda operation, reason: _refuse_break(name, operation, reason)  # noqa: E731
    call = FusedCall(shared, is_strict, on_break, on_flush)
    arguments = None
    try:
        try:
            if kwargs or (deferred := call.defer_all(args)) is None:
                arguments = _Arguments(call, name, is_observed=observer is not None)
                deferred = tuple([arguments.deferred(value) for value in args])
                kwargs = {key: arguments.deferred(value) for key, value in kwargs.items()}
            result = function(*deferred, **kwargs)
        finally:
            deferred, kwargs = None, {}
            if arguments is not None:
                if observer is None:
                    arguments.write_back()
                arguments.release()
        # From here on, nothing but the call refers to a result, unless the function has kept it somewhere.
        structure = _add_results(call, result, takes_numbers=out is not None)
        del result
        return _finish(call, name, structure, out, arguments and arguments.export, observer is not None)
    except BaseException as error:
        call.abandon(isinstance(error, Exception))
        raise


def finish_result(call: FusedCall, box: list[Any]) -> Any:
    """Ends a call that the extension has made by itself."""
    return _finish(call, "", _add_results(call, box.pop(), takes_numbers=False), None, None, only_plans=False)


def _finish(call: FusedCall, name: str, structure: Any, out: Any, export: Any, only_plans: bool) -> Any:
    if out is not None:
        given = tuple(out) if isinstance(out, tuple | list) else (out,)
        call.finish(tuple(conversion.import_output(array, f"{name}: out") for array in given))
        for array in given:
            conversion.note_written(array)
        return out
    results = call.finish(())
    if only_plans:
        return None

    def exported(library: Any, result: Any) -> Any:
        if library is _PLAIN:
            return result
        return export(result) if export else result if library is None else library.export(result)

    return trees.unflatten(structure, iter(results), exported)


def has_deferred(values: Any, depth: int = 0) -> bool:
    """Whether there is a deferred array among the values, or in a tuple, a list or a dict among them."""
    if not _core.is_in_fused_call() and depth == 1:
        return False
    for value in values:
        kind = type(value)
        if kind in DEFERRED_TYPES:
            return True
        is_searched = kind is dict or (kind in (tuple, list) and value and type(value[0]) not in (int, float))
        if is_searched and depth < 3 and has_deferred(_items_of(value), depth + 1):
            return True
    return False


def run_inline(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
    """Runs a function as a part of the fused function that calls it."""
    result = function(*args, **kwargs)
    return result if out is None else stored(result, out)


def stored(result: Any, out: Any) -> Any:
    """Copies a result, or each of several, to `out`."""
    pairs = list(zip(out, result, strict=True)) if isinstance(out, tuple | list) else [(out, result)]
    for target, value in pairs:
        if tuple(target.shape) != np.shape(value):
            raise ValueError(f"out has shape {tuple(target.shape)}; expected {np.shape(value)}")
        if (
            isinstance(target.dtype, np.dtype)
            and target.dtype.kind in "biu"
            and not np.can_cast(value.dtype, target.dtype, "same_kind")
        ):
            raise TypeError(f"out has dtype {target.dtype}, which cannot hold a {value.dtype} result")
    # A result may be an argument that an earlier target overwrites.
    for target, value in [(target, np.copy(value)) for target, value in pairs] if len(pairs) > 1 else pairs:
        target[...] = value
    return out


def real(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """The values, with real arrays in place of deferred ones."""
    return tuple(
        _core.settled(value) if type(value) in DEFERRED_TYPES else real(value) if type(value) is tuple else value
        for value in values
    )
