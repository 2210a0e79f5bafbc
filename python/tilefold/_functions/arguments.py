"""What the scan, window and group functions share: conversions of their arguments, and their public names."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion
from tilefold._trace.operations import as_data
from tilefold._trace.ordering import Parameters
from tilefold._trace.traced import Traced


def published(function: Callable[..., Any], name: str, text: str) -> Callable[..., Any]:
    """Names a generated function `tilefold.<name>`, which is where pickle will look for it."""
    function.__module__ = "tilefold"
    function.__name__ = function.__qualname__ = name
    function.__doc__ = text
    return function


def form_for(
    statistic: str, plain: Callable[..., Any], with_ddof: Callable[..., Any], *special: Callable[..., Any]
) -> Callable[..., Any]:
    """Chooses among a domain's signatures: the one that is named after the statistic, or else one of the first two.

    A statistic has `ddof` over windows and groups if its reduction along axes has.
    """
    takes_ddof = "ddof" in getattr(getattr(_core, statistic, None), "__text_signature__", "")
    return next((form for form in special if form.__name__ == statistic), with_ddof if takes_ddof else plain)


def as_integer(label: str, value: Any) -> Any:
    """Converts to a Python int, since a NumPy integer would be traced as an array."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value) > 0:
        raise TypeError(f"{label} is {value!r}; expected an integer")
    if abs(whole := value.__index__()) >= 2**63:
        raise ValueError(f"{label} is {whole}, which overflows 64 bits")
    return whole


def as_integer_or_none(label: str, value: Any) -> Any:
    return None if value is None else as_integer(label, value)


def as_real(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else as_data(value)


def converted_parameters(*given: Any) -> tuple[Any, ...]:
    """As many of `Parameters` as are given."""
    y, q, method, ddof, *flags = Parameters(*given)
    return (as_data(y), as_data(q), method, as_real(ddof), *flags)[: len(given)]


def as_masked(values: Any, mask: Any) -> Any:
    return (sys.modules["dask.array"].ma if conversion.is_lazy(values) else np.ma).masked_array(values, mask)
