"""The operators that can be imported, and what each makes of its inputs.

An operator is a function. It gets a node's inputs by position and its attributes by name, so one parameter serves
for what was an attribute in one opset and is an input in another. `output_count` is the node's number of outputs.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

# An operator that a later opset has changed is refused, since its meaning may be another.
NEWEST_OPSET = 29

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Form(Enum):
    """What it does if all its operands are tables."""

    ARRAYS = auto()  # Makes arrays of them, unless it has `on_tables`.
    MAP = auto()  # Works number by number.
    VIEW = auto()  # Moves the numbers. Such an operator must also work on NumPy's own arrays.


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    since: int
    form: Form
    parameters: tuple[str, ...]
    numbers: frozenset[int]  # The inputs that must be tables.
    unread: frozenset[int]  # Those of which only the shape and the dtype count.
    on_tables: Callable[..., Any] | None
    grows: bool  # Its result may be large, so it is a table only where one is needed.

    @property
    def gives_tables(self) -> bool:
        return self.form is not Form.ARRAYS or self.on_tables is not None

    def is_operand(self, place: int) -> bool:
        return place not in self.numbers and place not in self.unread


OPERATORS: dict[str, list[Operator]] = {}


def operator(
    name: str,
    form: Form = Form.ARRAYS,
    *,
    since: int = 1,
    numbers: str = "",
    unread: str = "",
    on_tables: Callable[..., Any] | None = None,
    grows: bool = False,
) -> Callable[[_Function], _Function]:
    """Registers a function for the operator's versions from `since` on, until a later one takes over."""

    def register(function: _Function) -> _Function:
        parameters = tuple(inspect.signature(function).parameters)
        known, shaped = (frozenset(map(parameters.index, names.split())) for names in (numbers, unread))
        entry = Operator(function, since, form, parameters, known, shaped, on_tables, grows)
        OPERATORS.setdefault(name, []).append(entry)
        return function

    return register


def find(name: str, version: int) -> Operator | None:
    fitting = [entry for entry in OPERATORS.get(name, []) if entry.since <= version <= NEWEST_OPSET]
    return max(fitting, key=lambda entry: entry.since, default=None)
