"""Every function and method that a tracer supports with NumPy's meaning."""

from tilefold._trace import (
    building,
    contractions,
    counting,
    indexing,
    maths,
    numerics,
    numpy_functions,
    operations,
    ordering,
    reductions,
    rounding,
    scans,
)
from tilefold._trace.function_table import FunctionTable

_MODULES = (
    building,
    contractions,
    counting,
    indexing,
    maths,
    numerics,
    numpy_functions,
    operations,
    ordering,
    reductions,
    rounding,
    scans,
)
NUMPY = FunctionTable(*(module.TABLE for module in _MODULES))
