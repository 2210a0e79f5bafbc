"""Small tensors whose elements are known without reading an array: shapes, axes, bounds and single constants.

Each element is a number of the trace, so a shape may be computed with and yet stay open. The core does the arithmetic.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold._core import Tensor
from tilefold._trace.traced import Traced, TracedNumber, static, wrap

MAX_NUMBERS = 128
INT64 = np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class Table:
    """A number is a NumPy scalar if it is constant, and a TracedNumber if it is an extent or a product of extents."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    numbers: tuple[Any, ...]

    @staticmethod
    def of_array(array: NDArray[Any]) -> "Table":
        check_count(array.size)
        return Table(array.dtype, array.shape, tuple(array.flat))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, label: str) -> Any:
        if len(self) != 1:
            raise ValueError(f"{label} has {len(self)} elements; expected one")
        return self.numbers[0]

    def places(self, first: int = 0) -> NDArray[Any]:
        return np.arange(first, first + len(self)).reshape(self.shape)

    def as_array(self) -> Any:
        if len(self) == 1:
            return in_trace(self.numbers[0])[(None,) * self.ndim]
        places = positions(len(self))
        array = np.zeros_like(places, self.dtype)
        for place, number in enumerate(self):
            array = np.where(places == place, in_trace(number), array)
        return array.reshape(self.shape)


def check_count(count: int) -> None:
    if count > MAX_NUMBERS:
        raise ValueError(f"{count} numbers decide a shape, an axis or an index; at most {MAX_NUMBERS} may")


def is_constant(number: Any) -> bool:
    return not isinstance(number, Traced)


def is_size(number: Any) -> bool:
    return type(number) is TracedNumber


def in_trace(number: Any) -> Any:
    """With its own dtype, which no other operand changes."""
    return wrap(Tensor.constant(number)) if is_constant(number) else np.copy(number)


def positions(length: Any) -> Any:
    return wrap((Tensor.constant(int(length)) if is_constant(length) else length.tensor).arange())


def integers(numbers: Iterable[Any]) -> tuple[int, ...]:
    """As plain values. A call in which they differ is traced anew."""
    return tuple(int(static(number)) for number in numbers)


def computed(function: Callable[..., Any], *numbers: Any) -> Any:
    result = function(*map(in_trace, numbers))
    if all(map(is_constant, numbers)):
        return result.dtype.type(static(result.astype(result.dtype)))
    return result


def mapped(function: Callable[..., Any], *tables: Table) -> Table:
    """Broadcasts the tables. `function` takes a number from each."""
    shape = np.broadcast_shapes(*(table.shape for table in tables))
    check_count(math.prod(shape))
    columns = [[table.numbers[place] for place in np.broadcast_to(table.places(), shape).flat] for table in tables]
    numbers = tuple(function(*row) for row in zip(*columns, strict=True))
    example = numbers[0] if numbers else function(*(table.dtype.type(1) for table in tables))
    return Table(example.dtype, shape, numbers)


def moved(function: Callable[..., Any], *tables: Table) -> list[Table]:
    """`function` rearranges NumPy arrays, and gives a list of them. It gets the numbers' places to work on."""
    numbers: list[Any] = []
    places = []
    for table in tables:
        places.append(table.places(len(numbers)))
        numbers += table.numbers
    results = function(*places)
    check_count(max(result.size for result in results))
    return [Table(tables[0].dtype, result.shape, tuple(numbers[place] for place in result.flat)) for result in results]
