"""`emit` and `simulate`: a function as source code for a device, and a run of such code on the device's model."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._core import GpuArray, Simulation, Spec
from tilefold._platforms import PlatformLike, platform_from
from tilefold._tools.explain import inputs_of, spec, traced_call
from tilefold._trace import trees
from tilefold._trace.inputs import Inputs

_Choice = TypeVar("_Choice", bound=Enum)


def _with_defaults(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[str], tuple[Any, ...], dict[str, Any]]:
    """Returns the positional parameters' names, and the arguments with defaults filled in.

    The defaults then become attributes of the emitted operator too.
    """
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function)
        bound = signature.bind(*args, **kwargs)
        if (getattr(function, "__module__", None) or "").partition(".")[0] not in ("tilefold", "numpy"):
            bound.apply_defaults()
        names = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return names, bound.args, bound.kwargs
    return [], args, kwargs


def _leaf_names(structure: Any, name: str) -> Iterator[str]:
    """Names each leaf by its key or field, or else by its container's name and its index."""
    if isinstance(structure, trees.Leaf):
        yield from (name, f"{name}_mask")[: structure.size]
    elif isinstance(structure, trees.Branch):
        keys = structure.keys or getattr(structure.kind, "_fields", None)
        if not keys and len(structure.children) == 1:
            keys = (name,)
        for i, child in enumerate(structure.children):
            yield from _leaf_names(child, str(keys[i]) if keys else f"{name}{i}")


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | GpuArray | Spec)


def _names_of(inputs: Inputs, positional: list[str]) -> tuple[list[str], list[str]]:
    """Returns the names of the array arguments, and the names of the number arguments."""
    names = (
        leaf
        for i, child in enumerate(inputs.structure.children)
        for leaf in _leaf_names(child, positional[i] if i < len(positional) else f"x{i}")
    )
    pairs = list(zip(names, inputs.values, strict=True))
    numbers = [name for name, value in pairs if type(value) in (int, float) or isinstance(value, np.generic)]
    return [name for name, value in pairs if _is_array(value)], numbers


def _instances(inputs: Inputs, dtypes: Sequence[Any] | None) -> list[tuple[Any, ...]]:
    first = next(filter(_is_array, inputs.values), None)
    if dtypes is None or first is None:
        return [inputs.values]
    if isinstance(dtypes, str) or not isinstance(dtypes, Sequence) or not dtypes:
        raise TypeError(f"emit: dtypes is {dtypes!r}; expected a list of one or more")
    return [
        tuple(spec(x.shape, dtype) if _is_array(x) and x.dtype == first.dtype else x for x in inputs.values)
        for dtype in map(conversion.import_dtype, dtypes)
    ]


def _choice(name: str, value: Any, choices: type[_Choice]) -> _Choice:
    if not isinstance(value, str) or value not in choices.__members__:
        raise ValueError(f"emit: {name} is {value!r}; expected one of {', '.join(choices.__members__)}")
    return choices[value]


@hidden_from_dynamo
def emit(
    function: Callable[..., Any],
    /,
    *args: Any,
    directory: str | os.PathLike[str],
    target: str = "ascend950",
    name: str | None = None,
    dtypes: Sequence[Any] | None = None,
    form: Literal["direct", "operator", "torch"] = "direct",
    gradient: bool = False,
    axes: Literal["fixed", "attribute", "input"] = "fixed",
    noop_with_empty_axes: bool = False,
    optional: Mapping[str, float] | None = None,
    instruction_sets: Sequence[str] = (),
    overwrite: bool = False,
    **kwargs: Any,
) -> list[Path]:
    """Writes `function` as a project for a device, and gives its files.

    The arguments are examples, for which a `spec` will do, and numbers stay parameters. `target` is "ascend950",
    "ascend910b", "cuda" or "cpu". Each of `dtypes` gets an instance, in which it replaces the first array's dtype. On
    Ascend, unless `axes` are fixed, each call chooses them and the rank; `optional` has, for each array that a call may
    leave out, the value that its elements then have; and the `form` "torch" is a package for PyTorch, which with
    `gradient` has a backward operator too. For a CPU, `instruction_sets` has some of "x86-64", "x86-64-v3" and
    "x86-64-v4", and by default the last two.
    """
    for label, text in (("target", target), ("name", "" if name is None else name)):
        if not isinstance(text, str):
            raise TypeError(f"emit: {label} is {text!r}; expected a string")
    if isinstance(instruction_sets, str) or not all(isinstance(each, str) for each in instruction_sets):
        raise TypeError(f"emit: instruction_sets is {instruction_sets!r}; expected a list of names")
    positional, args, kwargs = _with_defaults(function, args, kwargs)
    inputs = inputs_of(function, args, kwargs)
    arrays, numbers = _names_of(inputs, positional)
    calls = []
    for values in _instances(inputs, dtypes):
        inputs.values = values
        calls.append(traced_call(function, inputs, only_plans=True))

    settings = _core.EmitArgs()
    settings.target, settings.directory, settings.name = target, Path(directory), name or ""
    settings.form, settings.axes = (
        _choice("form", form, _core.EmitArgs.Form),
        _choice("axes", axes, _core.EmitArgs.Axes),
    )
    settings.noop_with_empty_axes, settings.overwrite = bool(noop_with_empty_axes), bool(overwrite)
    settings.gradient, settings.instruction_sets = bool(gradient), list(instruction_sets)
    settings.result_names = list(_leaf_names(inputs.result_structure, "y"))
    settings.optional = {str(key): float(value) for key, value in dict(optional or {}).items()}
    return _core.emit_fused(calls, arrays, numbers, settings)


def simulate(project: str | os.PathLike[str], *arguments: object, platform: PlatformLike | None = None) -> Simulation:
    """Builds a direct-launch Ascend C project for the device model, and runs its `main` in this process.

    `project` is a directory or one source file. Anything that would fail on the device raises a `DeviceFault`.
    The platform is by default the one that the project's CMakeLists.txt names, or else "ascend950".
    """
    sys.stdout.flush()
    return _core.simulate(
        Path(project), list(map(str, arguments)), None if platform is None else platform_from(platform)
    )
