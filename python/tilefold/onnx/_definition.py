"""How an ONNX operator is defined.

An operator is a function. It gets a node's inputs by position and its attributes by name, so one parameter serves
for what was an attribute in one opset and is an input in another. `output_count` is the node's number of outputs.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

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


class OperatorTable(dict[str, list[Operator]]):
    """Each operator's versions, by name. Each module of operators fills a table of its own."""

    def operator(
        self,
        name: str,
        form: Form = Form.ARRAYS,
        *,
        since: int = 1,
        numbers: str = "",
        unread: str = "",
        on_tables: Callable[..., Any] | None = None,
        grows: bool = False,
    ) -> Callable[[_Function], _Function]:
        """A decorator that defines the operator from opset `since` on, until a later definition takes over."""

        def add(function: _Function) -> _Function:
            parameters = tuple(inspect.signature(function).parameters)
            on_host, shaped = (frozenset(map(parameters.index, names.split())) for names in (numbers, unread))
            entry = Operator(function, since, form, parameters, on_host, shaped, on_tables, grows)
            self.setdefault(name, []).append(entry)
            return function

        return add
