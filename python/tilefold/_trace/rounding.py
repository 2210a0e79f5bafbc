"""`numpy.round` on traced arrays."""

import operator
from typing import Any

import numpy as np

from tilefold._core import Arrays
from tilefold._trace.function_table import FunctionTable
from tilefold._trace.numpy_functions import strongly_typed
from tilefold._trace.traced import as_traced, lift, static, wrap

TABLE = FunctionTable()


@TABLE.implements(np.round, np.around, methods="round")
def _round(a: Any, decimals: Any = 0) -> Any:
    # Python's integers have no limit, and any number of places beyond a float's is like another.
    places = max(-(2**31), min(operator.index(static(decimals)), 2**31))
    return strongly_typed(wrap(Arrays.round(lift(as_traced(a)), places)))
