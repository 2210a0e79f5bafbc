"""Host tensors: small tensors that are computed without reading an array, such as shapes, axes and single constants.

Each element is a host scalar of the trace, so a model can compute with a shape, and the shape still stays symbolic.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold._core import Tensor
from tilefold._trace.building import positions
from tilefold._trace.traced import Traced, TracedNumber, static, wrap

MAX_NUMBERS = 128
INT64 = np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class HostTensor:
    """A number is a NumPy scalar if it is constant, and a TracedNumber if it is an extent or a product of extents."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    numbers: tuple[Any, ...]

    @staticmethod
    def of_array(array: NDArray[Any]) -> "HostTensor":
        check_count(array.size)
        return HostTensor(array.dtype, array.shape, tuple(array.flat))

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
    """Converts a number to a tracer with a fixed dtype, so that it is not promoted like a Python number."""
    return wrap(Tensor.constant(number)) if is_constant(number) else np.copy(number)


def integers(numbers: Iterable[Any]) -> tuple[int, ...]:
    """Converts to Python integers. A call in which they differ gets a new trace."""
    return tuple(int(static(number)) for number in numbers)


def computed(function: Callable[..., Any], *numbers: Any) -> Any:
    result = function(*map(in_trace, numbers))
    if all(map(is_constant, numbers)):
        return result.dtype.type(static(result.astype(result.dtype)))
    return result


def mapped(function: Callable[..., Any], *tensors: HostTensor) -> HostTensor:
    """Broadcasts the tensors. `function` takes a number from each."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    check_count(math.prod(shape))
    columns = [[tensor.numbers[place] for place in np.broadcast_to(tensor.places(), shape).flat] for tensor in tensors]
    numbers = tuple(function(*row) for row in zip(*columns, strict=True))
    example = numbers[0] if numbers else function(*(tensor.dtype.type(1) for tensor in tensors))
    return HostTensor(example.dtype, shape, numbers)


def moved(function: Callable[..., Any], *tensors: HostTensor) -> list[HostTensor]:
    """Rearranges numbers with `function`, which takes NumPy arrays of their indices and returns a list of arrays."""
    numbers: list[Any] = []
    places = []
    for tensor in tensors:
        places.append(tensor.places(len(numbers)))
        numbers += tensor.numbers
    results = function(*places)
    check_count(max(result.size for result in results))
    return [
        HostTensor(tensors[0].dtype, result.shape, tuple(numbers[place] for place in result.flat)) for result in results
    ]
