"""NumPy's ufuncs on tracers: plain calls, `reduce`, `accumulate` and `outer`."""

import inspect
import sys
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, libraries
from tilefold._arrays.libraries import TORCH
from tilefold._trace import recorder
from tilefold._trace.numpy_api import NUMPY
from tilefold._trace.numpy_functions import strongly_typed, where
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import reduction
from tilefold._trace.traced import (
    Traced,
    TracedNumber,
    as_traced,
    check_aligned,
    elementwise,
    lift_mask,
    of_origin,
    stored_as,
    wrap,
)

_SCIPY_UFUNCS = {"erf": "erf", "expit": "sigmoid", "exp2": "exp2", "expm1": "expm1", "log1p": "log1p", "entr": "entr"}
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
        return name
    # In SciPy's array API mode, its names are of functions around the ufuncs.
    if name in _SCIPY_UFUNCS and inspect.unwrap(getattr(sys.modules.get("scipy.special"), name, len)) is ufunc:
        return _SCIPY_UFUNCS[name]
    refuse(f"the ufunc {name}")


def _converted(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> tuple[Any, ...]:
    """Casts inputs as the ufunc would, if the call has a `dtype` or applies one of SciPy's ufuncs to integers."""
    dtypes = (
        [as_traced(x).dtype for x in inputs] if dtype is not None or ufunc.__name__ in ("erf", "expit", "entr") else []
    )
    if not dtypes or (dtype is None and dtypes[0].kind not in "biu"):
        return inputs
    is_weak = [type(x) in (int, float) or isinstance(x, TracedNumber) for x in inputs]
    kinds = [x.__class__ if weak else d for x, weak, d in zip(inputs, is_weak, dtypes, strict=True)]
    chosen = ufunc.resolve_dtypes((*kinds, None), signature=(*[None] * len(inputs), dtype))
    return tuple(stored_as(x, wanted) for x, wanted in zip(inputs, chosen, strict=False))


def _entr(x: Any) -> Any:
    return where(x < 0, -np.inf, where(x == 0, 0, -x * np.log(x)))


def _apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (None,), **options: Any) -> Any:
    name = _name_of(ufunc)
    if method == "reduce" and name in _UFUNC_REDUCTIONS:
        return reduction(_UFUNC_REDUCTIONS[name], {"x": inputs[0], "axis": 0, "out": out[0]} | options)
    if method == "accumulate":
        return NUMPY.functions[np.ufunc.accumulate](name, *inputs, out=out[0], **options)
    if method == "outer":
        inputs = (as_traced(inputs[0])[(..., *[None] * np.ndim(inputs[1]))], strongly_typed(as_traced(inputs[1])))
    elif method != "__call__":
        refuse(f"numpy.{name}.{method}")
    inputs = _converted(ufunc, inputs, options.pop("dtype", None))
    mask = options.pop("where", True)
    if mask is not True and out[0] is None:
        refuse(f"`where` without `out` in numpy.{name}", "use numpy.where")
    if ufunc in NUMPY.functions:
        result = NUMPY.functions[ufunc](*inputs, **options)
    elif name == "entr" and not options:
        result = _entr(as_traced(inputs[0]))
    elif options or not _core.has_elementwise(name):
        refuse(f"numpy.{name}" + "".join(f" with `{option}`" for option in options))
    else:
        result = strongly_typed(elementwise(name, *inputs))
    kept = None if mask is True else lift_mask(mask)
    if out[0] is None:
        return result
    return as_traced(out[0]).assign(result if kept is None else where(wrap(kept), result, out[0]))


def call_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Implements `__array_ufunc__`. The result belongs to its operands' library, as it does without `fuse`."""
    if ufunc is np.matmul or "out" in options:
        return _apply_ufunc(ufunc, method, *inputs, **options)
    origins = [as_traced(x).origin for x in inputs if isinstance(x, Traced) or conversion.is_array(x)]
    if method == "__call__":
        origin = libraries.combined(recorder.current().name, origins)
        return of_origin(_apply_ufunc(ufunc, method, *inputs, **options), origin)
    check_aligned(inputs[0], options.get("where"))
    inputs = tuple(x.with_origin(None) if isinstance(x, Traced) else x for x in inputs)
    return of_origin(_apply_ufunc(ufunc, method, *inputs, **options), TORCH if TORCH in origins else None)
