"""One call of a fused function: its arguments are deferred, it runs, and its results are computed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, delegation
from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._core import FusedCall, FusedFunction
from tilefold._deferred.arguments import MAX_DEPTH, Arguments, is_container, items_of
from tilefold._deferred.reach import Reach
from tilefold._trace import recorder, trees

_PLAIN = object()  # In place of a library, for a result that was never deferred.
_NUMBERS = (int, float, np.number, np.bool_)


class Observer(NamedTuple):
    """Watches a call for `explain` or `tune`. The function then writes to copies, and its results are not computed."""

    # Takes a formula, its values, and its results' specs if NumPy's rules fix their layouts.
    on_flush: Callable[[_core.Formula, tuple[Any, ...], tuple[_core.Spec, ...]], None]
    on_break: Callable[[str, str], None] | None = None


def _add_results(call: FusedCall, value: Any, takes_numbers: bool, depth: int = 0) -> Any:
    """Gives the structure of a result, and hands its arrays to the call."""
    if type(value) in DEFERRED_TYPES or _core.is_deferrable(value):
        call.add_result(value)
        return trees.Leaf(origin=getattr(value, "_library", _PLAIN))
    if takes_numbers and (isinstance(value, _NUMBERS) or conversion.is_array(value)):
        call.add_result(np.array(value))
        return trees.Leaf()
    if is_container(value) and depth < MAX_DEPTH:
        children = tuple([_add_results(call, item, takes_numbers, depth + 1) for item in items_of(value)])
        if any(type(child) is not trees.Fixed for child in children):
            return trees.Branch(type(value), tuple(value) if type(value) is dict else None, children)
    return trees.Fixed(type(value), value)


def describe(reach: Reach, name: str) -> FusedFunction:
    # JAX's functions take only JAX's arrays.
    return FusedFunction(name, not reach.is_all_known, "jax" in reach.packages, reach.array_finder)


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
    if is_strict and observer is None:
        on_break = lambda operation, reason: _refuse_break(name, operation, reason)  # noqa: E731
    call = FusedCall(shared, is_strict, on_break, on_flush)
    arguments = None
    try:
        try:
            if kwargs or (deferred := call.defer_all(args)) is None:
                has_delegated = delegation.has_any((*args, *kwargs.values()))
                arguments = Arguments(call, shared, observer is not None, has_delegated)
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
        if library is _PLAIN or (library is not None and library.runs_formulas):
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
        if is_searched and depth < 3 and has_deferred(items_of(value), depth + 1):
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
