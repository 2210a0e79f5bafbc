"""What the scan, window and group functions share: conversions of their arguments, and their public names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._trace.operations import as_data
from tilefold._trace.traced import Traced


def published(function: Callable[..., Any], name: str, text: str) -> Callable[..., Any]:
    """Names a generated function `tilefold.<name>`, which is where pickle will look for it."""
    function.__module__ = "tilefold"
    function.__name__ = function.__qualname__ = name
    function.__doc__ = text
    return function


def takes_ddof(statistic: str) -> bool:
    """A statistic has `ddof` over windows and groups if its reduction along axes has."""
    return "ddof" in getattr(getattr(_core, statistic, None), "__text_signature__", "")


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
