"""NumPy's gradients, integrals, polynomials and piecewise choices, implemented for tracers."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold._core import Arrays
from tilefold._trace.building import as_array
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import strongly_typed
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import as_traced, lift, static, wrap

TABLE = FunctionTable()
implements = TABLE.implements

# A longer polynomial would be a long formula to compile.
_MAX_COEFFICIENTS = 128


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = as_array(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else static(axis), f.ndim)
    if not spacings or (len(spacings) == 1 and np.ndim(spacings[0]) == 0):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes) or not axes:
        refuse(f"numpy.gradient with {len(spacings)} spacings for {len(axes)} axes")
    slopes = tuple(
        wrap(Arrays.gradient(f.tensor, own, lift(spacing), static(edge_order)))
        for own, spacing in zip(axes, spacings, strict=True)
    )
    return slopes if len(slopes) > 1 else slopes[0]


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y, axis = as_array(y), static(axis)
    if x is not None and (x := as_array(x)).ndim == 1:
        dx = np.diff(x)[(..., *[None] * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return wrap(Arrays.trapezoid(y.tensor, lift(dx), axis))


def coefficients_of(p: Any) -> list[Any]:
    """They have the dtype of an array of them all, even if they are Python's numbers."""
    if isinstance(p, tuple) and p:
        p = np.stack([as_array(x) for x in p])
    p = as_array(p)
    if p.ndim == 0 or p.shape[0] > _MAX_COEFFICIENTS:
        refuse(f"numpy.polyval without 0 to {_MAX_COEFFICIENTS} coefficients")
    return list(p)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    return wrap(Arrays.polyval([each.tensor for each in coefficients_of(p)], as_array(x).tensor))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not isinstance(condlist, tuple | list) or not isinstance(choicelist, tuple | list):
        refuse("numpy.select on anything but lists")
    return wrap(Arrays.select(list(map(lift, condlist)), list(map(lift, choicelist)), lift(default)))


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return strongly_typed(wrap(Arrays.isclose(lift(a), lift(b), lift(rtol), lift(atol), bool(as_traced(equal_nan)))))
