"""Every function and method that a tracer supports with NumPy's meaning."""

from tilefold._trace import numpy_functions, operations, reductions, rounding, scans
from tilefold._trace.function_table import FunctionTable

NUMPY = FunctionTable(numpy_functions.TABLE, operations.TABLE, reductions.TABLE, rounding.TABLE, scans.TABLE)
