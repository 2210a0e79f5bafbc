"""NumPy's ufuncs on tracers: plain calls, `reduce`, `accumulate` and `outer`."""

import inspect
import itertools
import sys
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, encoding, libraries
from tilefold._arrays.libraries import TORCH
from tilefold._trace import encoded_calls, recorder
from tilefold._trace.encoded import kind_of
from tilefold._trace.indexing import after_at
from tilefold._trace.numpy_api import NUMPY
from tilefold._trace.numpy_functions import strongly_typed, where
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import reduction
from tilefold._trace.traced import (
    Traced,
    as_traced,
    check_aligned,
    elementwise,
    lift_mask,
    of_origin,
    stored_as,
    wrap,
)

_SCIPY_NAMES = (
    "erf erfc erfinv ndtr ndtri log_ndtr gammaln exp2 expm1 log1p logit log_expit xlogy xlog1py entr rel_entr"
)
SCIPY_UFUNCS = {name: name for name in _SCIPY_NAMES.split()} | {"expit": "sigmoid"}
_ALIASES = {"deg2rad": "radians", "rad2deg": "degrees"}
# Each result is an elementwise function of its own.
_TWO_RESULTS = {
    "divmod": ("floor_divide", "remainder"),
    "frexp": ("frexp_mantissa", "frexp_exponent"),
    "modf": ("modf_fraction", "modf_whole"),
}
_UFUNC_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "nanmin",
    "fmax": "nanmax",
    "logical_or": "any",
    "logical_and": "all",
    "logaddexp": "logsumexp",
}


def _name_of(ufunc: np.ufunc) -> str:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return _ALIASES.get(name, name)
    # In SciPy's array API mode, its names are of functions around the ufuncs.
    if name in SCIPY_UFUNCS and inspect.unwrap(getattr(sys.modules.get("scipy.special"), name, len)) is ufunc:
        return SCIPY_UFUNCS[name]
    refuse(f"the ufunc {name}")


def _converted(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> tuple[Any, ...]:
    """Casts inputs as the ufunc would, if the call has a `dtype` or the ufunc is SciPy's, which lacks halves."""
    if dtype is None and getattr(np, ufunc.__name__, None) is ufunc:
        return inputs
    kinds = tuple(map(kind_of, inputs))
    chosen = ufunc.resolve_dtypes(
        (*kinds, *[None] * ufunc.nout), signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout)
    )
    return tuple(
        x if isinstance(kind, np.dtype) and kind == wanted else stored_as(x, wanted)
        for x, kind, wanted in zip(inputs, kinds, chosen, strict=False)
    )


def _delivered(result: Any, out: Any, mask: Any) -> Any:
    kept = None if mask is True else lift_mask(mask)
    if out is None:
        return result
    return as_traced(out).assign(result if kept is None else where(wrap(kept), result, out))


def _apply_to_encoded(ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if getattr(np, ufunc.__name__, None) is not ufunc or ufunc.nout > 1 or options.keys() - {"axis"}:
        refuse(f"this call of {ufunc.__name__} on complex numbers or times")
    if ufunc.signature is not None:
        return encoded_calls.call_function(ufunc.__name__, NUMPY.functions[ufunc], inputs, options)
    return encoded_calls.call_ufunc(ufunc, inputs)


def _apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (None,), **options: Any) -> Any:
    name = _name_of(ufunc)
    if method == "reduce" and name in _UFUNC_REDUCTIONS:
        return reduction(_UFUNC_REDUCTIONS[name], {"x": inputs[0], "axis": 0, "out": out[0]} | options)
    if method == "accumulate":
        return NUMPY.functions[np.ufunc.accumulate](name, *inputs, out=out[0], **options)
    if method == "at" and len(inputs) == 3:
        as_traced(inputs[0]).assign(after_at(ufunc, *inputs))
        return None
    if method == "outer":
        inputs = (as_traced(inputs[0])[(..., *[None] * np.ndim(inputs[1]))], as_traced(inputs[1]).copy())
    elif method != "__call__":
        refuse(f"numpy.{name}.{method}")
    if any(map(encoding.is_encoded, inputs)):
        return _delivered(_apply_to_encoded(ufunc, inputs, options), out[0], True)
    inputs = _converted(ufunc, inputs, options.pop("dtype", None))
    mask = options.pop("where", True)
    if mask is not True and any(target is None for target in out):
        refuse(f"`where` without `out` in numpy.{name}", "use numpy.where")
    if ufunc in NUMPY.functions:
        return _delivered(NUMPY.functions[ufunc](*inputs, **options), out[0], mask)
    parts = _TWO_RESULTS.get(name, (name,))
    if options or not _core.has_elementwise(parts[0]):
        refuse(f"numpy.{name}" + "".join(f" with `{option}`" for option in options))
    # Every result is computed before any is stored, since `out` may be an operand.
    results = [strongly_typed(elementwise(part, *inputs)) for part in parts]
    stored = tuple(_delivered(result, target, mask) for result, target in zip(results, itertools.cycle(out)))
    return stored if len(stored) > 1 else stored[0]


def call_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Implements `__array_ufunc__`. The result belongs to its operands' library, as it does without `fuse`."""
    if ufunc is np.matmul or "out" in options or method == "at":
        return _apply_ufunc(ufunc, method, *inputs, **options)
    origins = [as_traced(x).origin for x in inputs if isinstance(x, Traced) or conversion.is_array(x)]
    if method == "__call__":
        origin = libraries.combined(recorder.current().name, origins)
        return of_origin(_apply_ufunc(ufunc, method, *inputs, **options), origin)
    check_aligned(inputs[0], options.get("where"))
    inputs = tuple(x.with_origin(None) if isinstance(x, Traced) else x for x in inputs)
    return of_origin(_apply_ufunc(ufunc, method, *inputs, **options), TORCH if TORCH in origins else None)
