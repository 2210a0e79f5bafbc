"""Checks a call's inputs against what the model declares, and names them for emitted code."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tilefold._arrays import conversion
from tilefold._core import Spec
from tilefold.onnx._errors import quoted
from tilefold.onnx._graph import Port

_LONGEST_NAME = 48


def plain_names(names: Iterable[str], stem: str) -> list[str]:
    """Makes distinct identifiers that resemble the names, and are safe in source code and in archives."""
    taken: dict[str, None] = {}
    for name in names:
        words = "_".join(re.findall(r"[A-Za-z0-9]+", name))[-_LONGEST_NAME:].lstrip("_")
        base = plain = words if words[:1].isalpha() else stem + words
        number = len(taken)
        while plain in taken:
            plain, number = f"{base}_{number}", number + 1
        taken[plain] = None
    return list(taken)


def by_name(inputs: Any, required: Sequence[Port], ports: Sequence[Port]) -> dict[str, Any]:
    """`inputs` is a mapping, a list in the order of the `required` inputs or of all, or the only input."""
    if isinstance(inputs, Mapping):
        if unknown := [name for name in inputs if all(name != port.name for port in ports)]:
            raise ValueError(f"the model has no input {quoted(str(unknown[0]))}; it takes {_listed(required)}")
        return dict(inputs)
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) not in (len(required), len(ports)):
        raise ValueError(f"{len(values)} inputs were given; the model takes {_listed(required)}")
    named = required if len(values) == len(required) else ports
    return {port.name: value for port, value in zip(named, values, strict=True)}


def _listed(ports: Sequence[Port]) -> str:
    return ", ".join(quoted(port.name) for port in ports) or "none"


def checked(port: Port, value: Any, sizes: dict[str, int]) -> Any:
    """Checks an input, and returns it as an array or a spec. New symbols' values are added to `sizes`."""
    label = f"the input {quoted(port.name)}"
    if type(value) in (bool, int, float):
        value = _of_number(port, value, label)
    elif not isinstance(value, Spec) and not conversion.is_array(value):
        value = np.asarray(value)
    data = value if isinstance(value, Spec) or type(value) is np.ndarray else conversion.import_array(value, label).data
    if data.dtype != port.dtype and data.dtype.newbyteorder() != port.dtype:
        raise TypeError(f"{label} is {data.dtype}; expected {port.dtype}")
    wanted = tuple(
        sizes.setdefault(extent, given) if isinstance(extent, str) else given if extent is None else extent
        for extent, given in zip(port.shape, data.shape, strict=False)
    )
    if len(data.shape) != len(port.shape) or wanted != data.shape:
        raise ValueError(f"{label} has shape {data.shape}; expected {_shape_text(port, sizes)}")
    return value


def _of_number(port: Port, number: float, label: str) -> Any:
    if port.dtype.kind in "biu":
        lowest, highest = (0, 1) if port.dtype.kind == "b" else (np.iinfo(port.dtype).min, np.iinfo(port.dtype).max)
        if isinstance(number, float) or not lowest <= number <= highest:
            raise ValueError(f"{label} is {number}, which {port.dtype} cannot hold")
    return np.full([1] * len(port.shape), number, port.dtype)


def _shape_text(port: Port, sizes: Mapping[str, int]) -> str:
    def text(extent: int | str | None) -> str:
        if not isinstance(extent, str):
            return "any" if extent is None else str(extent)
        return quoted(extent) + (f" = {sizes[extent]}" if extent in sizes else "")

    return f"({', '.join(map(text, port.shape))})"


def declared_spec(port: Port, sizes: Mapping[str, int]) -> Spec:
    shape = [sizes.get(extent) if isinstance(extent, str) else extent for extent in port.shape]
    if None in shape:
        raise ValueError(
            f"the input {quoted(port.name)} has shape {_shape_text(port, sizes)}; give it, or a size for each symbol"
        )
    return Spec([extent for extent in shape if extent is not None], port.dtype)
