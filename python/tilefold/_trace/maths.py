"""NumPy's mathematical functions that are no element-wise ufuncs, implemented for tracers."""

from typing import Any

import numpy as np

from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import strongly_typed
from tilefold._trace.traced import Traced, as_traced, elementwise

TABLE = FunctionTable()


@TABLE.implements(np.sinc)
def _sinc(x: Any) -> Any:
    return strongly_typed(elementwise("sinc", x))


@TABLE.implements(np.fix)
def _fix(x: Any) -> Any:
    return strongly_typed(elementwise("trunc", x))


@TABLE.implements(np.isposinf)
def _is_positive_infinity(x: Any) -> Any:
    return strongly_typed(elementwise("isinf", x) & elementwise("greater", x, 0))


@TABLE.implements(np.isneginf)
def _is_negative_infinity(x: Any) -> Any:
    return strongly_typed(elementwise("isinf", x) & elementwise("less", x, 0))


def _with_dimensions(name: str, value: Any, count: int) -> Traced:
    array = as_traced(value)
    if array.ndim < count:
        raise ValueError(f"{name}: an operand has {array.ndim} dimensions; expected at least {count}")
    return array


def _matvec(matrix: Any, vector: Any) -> Any:
    return (_with_dimensions("matvec", matrix, 2) @ _with_dimensions("matvec", vector, 1)[..., None])[..., 0]


def _vecmat(vector: Any, matrix: Any) -> Any:
    return (_with_dimensions("vecmat", vector, 1)[..., None, :] @ _with_dimensions("vecmat", matrix, 2))[..., 0, :]


# NumPy has had these since 2.2.
for _name, _function in (("matvec", _matvec), ("vecmat", _vecmat)):
    if hasattr(np, _name):
        TABLE.implements(getattr(np, _name))(_function)
