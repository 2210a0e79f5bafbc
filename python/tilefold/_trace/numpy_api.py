"""Every function and method that a tracer supports with NumPy's meaning."""

from tilefold._trace import maths, numpy_functions, operations, reductions, rounding, scans
from tilefold._trace.function_table import FunctionTable

NUMPY = FunctionTable(
    maths.TABLE, numpy_functions.TABLE, operations.TABLE, reductions.TABLE, rounding.TABLE, scans.TABLE
)
