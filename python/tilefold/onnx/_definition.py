"""How an ONNX operator is defined.

An operator is a function. It gets a node's inputs by position and its attributes by name, so one parameter serves
for what was an attribute in one opset and is an input in another. `output_count` is the node's number of outputs.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class HostMode(Enum):
    """How an operator works when all its operands are host tensors."""

    ARRAYS = auto()  # Converts them to arrays, unless it has `on_host`.
    MAP = auto()  # Works number by number.
    VIEW = auto()  # Rearranges the numbers. Such an operator must also work on NumPy arrays.


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    since: int
    host_mode: HostMode
    parameters: tuple[str, ...]
    numbers: frozenset[int]  # The inputs that must be host tensors.
    unread: frozenset[int]  # The inputs of which only the shape and the dtype matter.
    on_host: Callable[..., Any] | None
    grows: bool  # Its result may be large, so it is a host tensor only where one is required.
    # Takes the same inputs, all as arrays. It is used where `numbers` cannot be host tensors.
    on_arrays: Callable[..., Any] | None

    def for_arrays(self) -> "Operator":
        function = self.on_arrays or self.function
        return replace(self, function=function, host_mode=HostMode.ARRAYS, numbers=frozenset(), on_arrays=None)

    @property
    def can_run_on_host(self) -> bool:
        return self.host_mode is not HostMode.ARRAYS or self.on_host is not None

    def is_operand(self, place: int) -> bool:
        return place not in self.numbers and place not in self.unread


class OperatorTable(dict[str, list[Operator]]):
    """Each operator's versions, by name. Each module of operators fills a table of its own."""

    def operator(
        self,
        name: str,
        host_mode: HostMode = HostMode.ARRAYS,
        *,
        since: int = 1,
        numbers: str = "",
        unread: str = "",
        on_host: Callable[..., Any] | None = None,
        grows: bool = False,
        on_arrays: Callable[..., Any] | None = None,
    ) -> Callable[[_Function], _Function]:
        """A decorator that defines the operator from opset `since` on, until a later definition takes over."""

        def add(function: _Function) -> _Function:
            parameters = tuple(inspect.signature(function).parameters)
            host_inputs, shaped = (frozenset(map(parameters.index, names.split())) for names in (numbers, unread))
            entry = Operator(function, since, host_mode, parameters, host_inputs, shaped, on_host, grows, on_arrays)
            self.setdefault(name, []).append(entry)
            return function

        return add
