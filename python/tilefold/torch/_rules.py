"""How a rule for an ATen operation is defined, and PyTorch's conversions between dtypes."""

import enum
import platform
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch.fx import Node

from tilefold._trace import numpy_functions
from tilefold._trace.traced import as_traced
from tilefold.torch._graphs import result_dtype

_Function = TypeVar("_Function", bound=Callable[..., Any])
Objection = Callable[[Node], str | None]
_IS_X86 = platform.machine() == "x86_64"


class RuleKind(enum.Enum):
    VIEW = enum.auto()  # Free in PyTorch, so it only joins a region that computes its base.
    SOURCE = enum.auto()  # Reads no elements.
    ELEMENTWISE = enum.auto()
    MOVE = enum.auto()  # Copies elements to other places.
    FOLD = enum.auto()  # A reduction, a normalisation or a scan.


class Rule(NamedTuple):
    kind: RuleKind
    # Called with the node and then its arguments, with tracers in place of nodes. The caller casts the results.
    lower: Callable[..., Any]
    # Why this use of the operation must stay with PyTorch, if it must.
    objection: Objection | None


class RuleTable(dict[str, Rule]):
    """Rules by the full name of an ATen overload. Each module of rules fills a table of its own."""

    def rule(
        self, kind: RuleKind, overloads: str, objection: Objection | None = None
    ) -> Callable[[_Function], _Function]:
        """`overloads` are space-separated names such as `aten.add.Tensor`. `aten.` and `.default` may be left out."""

        def add(lower: _Function) -> _Function:
            for name in overloads.split():
                full_name = (f"aten.{name}.default", f"aten.{name}", name)[name.count(".")]
                self[full_name] = Rule(kind, lower, objection)
            return lower

        return add


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.name in ("float16", "bfloat16")


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_half(dtype)


def arithmetic_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if is_half(dtype) else dtype


def converted(value: Any, dtype: np.dtype[Any]) -> Any:
    """Casts a tensor or a number. 16-bit floats are rounded, as PyTorch rounds them after every operation."""
    if dtype.kind in "iu" and is_float((value := as_traced(value)).dtype):
        value = _truncated(value, np.dtype(np.int64 if dtype in (np.int64, np.uint8) else np.int32))
    return numpy_functions.astype(value, dtype)


def _truncated(x: Any, dtype: np.dtype[Any]) -> Any:
    """PyTorch takes a float to int32 or int64 with the processor's instruction, and wraps that to narrower dtypes."""
    whole = numpy_functions.astype(x, dtype)
    if not _IS_X86:
        return whole  # Others saturate, as we do.
    # x86 gives the lowest integer for NaN and for whatever is out of range.
    lowest = np.iinfo(dtype).min
    return np.where(numpy_functions.astype(x, arithmetic_dtype(x.dtype)) < -float(lowest), whole, lowest)


def promoted(value: Any, dtype: np.dtype[Any]) -> Any:
    """Casts an operand to the operation's `dtype`, and then to the dtype in which the arithmetic is done."""
    return numpy_functions.astype(converted(value, dtype), arithmetic_dtype(dtype))


def operand(node: Node, value: Any) -> Any:
    return promoted(value, result_dtype(node))


def widened(node: Node, value: Any) -> Any:
    """Casts straight to the arithmetic dtype, for a factor or weight that PyTorch does not round to 16 bits."""
    return numpy_functions.astype(value, arithmetic_dtype(result_dtype(node)))
