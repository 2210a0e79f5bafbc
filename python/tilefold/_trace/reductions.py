"""Reductions of tracers, under Tilefold's signatures and under NumPy's."""

from typing import Any

import numpy as np

from tilefold._arrays import conversion, encoding
from tilefold._core import REDUCTIONS, Tensor
from tilefold._trace.function_table import FunctionTable, stored_in
from tilefold._trace.recorder import current, refuse
from tilefold._trace.traced import (
    as_traced,
    elementwise,
    lift,
    lift_mask,
    static,
    wrap,
)

TABLE = FunctionTable()
implements = TABLE.implements


def unmasked(x: Any, where: Any) -> tuple[Tensor, Tensor | None]:
    """The data of `x`, and a `where` that also leaves out its masked elements and its nulls."""
    x, kept = as_traced(x), lift_mask(where)
    if x.origin is not None and x.origin.library == "pandas" and x.dtype.kind == "f":
        is_number = ~elementwise("isnan", wrap(x.data_tensor))
        kept = (is_number if kept is None else is_number & wrap(kept)).tensor
    if x.skipped is not None:
        kept = (~wrap(x.skipped) if kept is None else ~wrap(x.skipped) & wrap(kept)).tensor
    return x.data_tensor, kept


def reduction(name: str, arguments: dict[str, Any]) -> Any:
    """Records the reduction `name`, given its arguments by keyword."""
    arguments = {key: value for key, value in arguments.items() if value is not None}
    x, out, mask = as_traced(arguments.pop("x")), arguments.pop("out", None), arguments.pop("where", True)
    if encoding.is_encoded(x):
        options = arguments if mask is True else arguments | {"where": mask}
        return stored_in(out, current().dispatcher.reduce_encoded(name, x, options))
    if "ddof" in arguments:
        if "correction" in arguments:
            raise ValueError(f"{name}: correction and ddof were both given; they are one argument")
        arguments["correction"] = arguments.pop("ddof")
    tensors: dict[str, Tensor] = {
        key: lift(arguments.pop(key)) for key in ("initial", "correction", "min_count", "ord") if key in arguments
    }
    data, kept = unmasked(x, None if mask is True else mask)
    if kept is not None:
        tensors["where"] = kept
    options = {key: conversion.import_dtype(static(value)) for key, value in arguments.items()}
    return stored_in(out, wrap(Tensor.reduction(name, options | {"x": data}, **tensors)))


def _add_reduction(name: str, positional: str, *aliases: str) -> None:
    def reduce(a: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(positional.split()):
            refuse(f"{name} with {len(args)} positional arguments")
        if "fill_value" in kwargs:  # `numpy.ma` passes it to find out whether an array is a masked one.
            refuse(f"{name} with `fill_value`")
        return reduction(name, {"x": a} | dict(zip(positional.split(), args, strict=False)) | kwargs)

    functions = [getattr(np, known) for known in (name, *aliases) if hasattr(np, known)]
    implements(*functions, methods=" ".join((name, *aliases)))(reduce)


# The parameters that NumPy's function takes by position. A reduction that is not listed takes only `axis`.
_NUMPY_PARAMETERS = {
    name: positional
    for names, positional in {
        "sum prod nansum nanprod": "axis dtype out keepdims initial where",
        "mean nanmean": "axis dtype out keepdims",
        "var std nanvar nanstd": "axis dtype out ddof keepdims",
        "min max nanmin nanmax": "axis out keepdims initial where",
        "argmin argmax nanargmin nanargmax any all": "axis out keepdims",
    }.items()
    for name in names.split()
}
for _name in REDUCTIONS:
    _add_reduction(_name, _NUMPY_PARAMETERS.get(_name, "axis"), *["a" + _name] * (_name in ("min", "max")))


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    return reduction("vector_norm", {"x": x, "axis": axis, "keepdims": keepdims, "ord": ord})


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    is_matrix = np.ndim(x) > 1 if axis is None else isinstance(axis, tuple) and len(axis) > 1
    if is_matrix and ord is not None and ord != "fro":
        refuse("a matrix norm other than Frobenius's")
    return _vector_norm(x, axis=axis, keepdims=keepdims, ord=None if is_matrix else ord)
