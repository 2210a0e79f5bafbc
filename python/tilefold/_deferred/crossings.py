"""What becomes of a step that needs the values of an array which is being differentiated."""

import dis
import re
import sys
from types import FrameType
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import delegation, pytorch
from tilefold._trace import recorder

# What these give changes only in steps, or is text.
_HARMLESS_READINGS = {"bool", "int", "index", "round", "trunc", "floor", "ceil", "in", "hash", "repr", "str", "format"}
_HARMLESS_READINGS |= {"flags", "strides"}
_DECISION = re.compile(r"(LOAD_\w+ (LOAD_ATTR )*)?(COMPARE_OP|FORMAT_)|TO_BOOL|UNARY_NOT|POP_JUMP_")


def describe(operation: str, reason: str) -> str:
    return (
        f"a gradient would have to cross {operation}, which is a break: {reason}. "
        f"To take a value as a constant, pass it through tilefold.stop_gradient first{recorder.users_line()}"
    )


def _only_decides(frame: FrameType) -> bool:
    """Whether the result of the call that the frame is making goes straight into a comparison or a condition."""
    steps = list(dis.get_instructions(frame.f_code))
    later = [step.opname for step in steps[sum(step.offset <= frame.f_lasti for step in steps) - 1 :]]
    # Python 3.11 may make a call from the instruction before it.
    after = " ".join(later[2:] if later[0] == "PRECALL" else later[1:])
    return _DECISION.match(after) is not None


def check_reading(operation: str) -> None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("tilefold."):
        frame = frame.f_back
    is_number = operation in ("float", "item")
    if operation not in _HARMLESS_READINGS and not (is_number and frame is not None and _only_decides(frame)):
        raise TypeError(describe(operation, "Python gets the values, and a plain array or number carries no gradient"))


def _counts_rows(index: Any, length: int) -> bool:
    is_readable = type(index) is np.ndarray or (
        pytorch.is_tensor(index) and index.is_cpu and not delegation.library_of(index)
    )
    return (
        is_readable
        and tuple(index.shape) == (length,)
        and index.dtype != bool
        and np.array_equal(index, np.arange(length))
    )


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == bool and part.ndim > 0


def positions_for_masks(x: Any, key: Any) -> Any:
    """The subscript with the positions of each mask, which a gradient can go back through. None if it has no mask."""
    parts = key if type(key) is tuple else (key,)
    if not any(map(_is_mask, parts)):
        return None
    np.broadcast_to(False, x.shape)[tuple(map(_core.settled, parts))]  # NumPy checks the masks' shapes.
    return tuple(index for part in parts for index in (np.nonzero(part) if _is_mask(part) else (part,)))


def index_for_gradient(x: Any, key: Any) -> Any:
    """`x[key]` in a form that has a gradient, or a cheaper one. None if the subscript will do as it is."""
    if _core.is_tracked(x) and (positions := positions_for_masks(x, key)) is not None:
        return x[positions]
    # One element of each row, as of a class's logit. A general subscript's gradient adds into an array of zeros.
    if type(key) is tuple and len(key) == x.ndim == 2 and _counts_rows(key[0], len(x)):
        columns = key[1]
        if getattr(columns, "shape", None) == (len(x),) and "int" in str(columns.dtype):
            return np.take_along_axis(x, columns[:, None], 1)[:, 0]
    return None
