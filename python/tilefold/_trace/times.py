"""NumPy's arithmetic, comparisons and reductions for tracers of datetime64 and timedelta64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._core import Times
from tilefold._trace.encoded import Encoded, common_dtype, converted, kind_of, plain_axis
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import Traced, as_traced, lift, wrap

_NAT = np.iinfo(np.int64).min
_TESTS: dict[str, Callable[[Any], Any]] = {
    "isnat": lambda ticks: ticks == _NAT,
    "isnan": lambda ticks: ticks == _NAT,
    "isfinite": lambda ticks: ticks != _NAT,
    "isinf": np.isinf,
}


def _ticks(x: Any, dtype: np.dtype[Any]) -> Any:
    """A date that meets a duration takes its unit, and stays a date."""
    return converted(x, dtype).parts[0]


def _result(tensor: Any, dtype: np.dtype[Any]) -> Any:
    return Encoded(dtype, [Traced(tensor)]) if dtype.kind in "mM" else wrap(tensor)


def call_ufunc(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    name = ufunc.__name__
    if name in _TESTS:
        return _TESTS[name](as_traced(inputs[0]).parts[0])
    *loop, result = ufunc.resolve_dtypes((*map(kind_of, inputs), None))
    times = [lift(_ticks(x, dtype)) for x, dtype in zip(inputs, loop, strict=True) if dtype.kind in "mM"]
    numbers = [lift(x) for x, dtype in zip(inputs, loop, strict=True) if dtype.kind not in "mM"]
    if name == "sign" and result.kind == "f":  # From NumPy 2.5 on.
        return np.where(wrap(times[0]) == _NAT, np.nan, np.sign(wrap(times[0])))
    if not numbers:
        return _result(Times.apply(name, times), result)
    if name not in ("multiply", "divide", "floor_divide"):
        refuse(f"{name} of times")
    return _result((Times.multiplied if name == "multiply" else Times.divided)(times[0], numbers[0]), result)


def reduce(name: str, x: Encoded, options: dict[str, Any]) -> Any:
    if name in ("sum", "mean") and x.dtype.kind == "M":
        refuse(f"the {name} of dates")
    result = Times.reduce(name, x.parts[0].tensor, *plain_axis(options, name))
    return wrap(result) if name.startswith("arg") else _result(result, x.dtype)


def scan(name: str, x: Encoded, axis: int) -> Any:
    if name != "cumsum" or x.dtype.kind == "M":
        refuse(f"{name} of {x.dtype}")
    return _result(Times.cumsum(x.parts[0].tensor, axis), x.dtype)


def _searchsorted(real: Callable[..., Any], a: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
    """Subtracting 1 wraps NaT round to the end, where a sort puts it."""
    dtype = common_dtype([a, v])
    return real(_ticks(a, dtype) - 1, _ticks(v, dtype) - 1, *args, **kwargs)


def _clip(_: Any, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a_min, a_max = a_min if min is None else min, a_max if max is None else max
    raised = a.copy() if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


# By NumPy's name. Each takes the implementation for reals first.
FUNCTIONS: dict[str, Callable[..., Any]] = {"searchsorted": _searchsorted, "clip": _clip}
