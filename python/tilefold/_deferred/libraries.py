"""The libraries other than NumPy whose arrays can be deferred. Each runs the breaks on its own arrays."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tilefold._arrays import conversion, libraries, pytorch
from tilefold._core import GpuArray
from tilefold._trace import recorder


@dataclass(frozen=True, eq=False)
class Library:
    # Makes the library's array of a NumPy array or a GpuArray.
    export: Callable[[Any], Any]
    is_own: Callable[[Any], bool]
    # The class whose attributes a deferred array has.
    array_type: Callable[[], Any] = lambda: np.ndarray
    origin: libraries.Origin | None = None
    is_on_gpu: bool = False
    is_immutable: bool = False
    has_values: bool = True
    passes_for_numpy: bool = False

    def own_dtype(self, dtype: np.dtype[Any]) -> Any:
        return getattr(sys.modules["torch"], dtype.name) if self.origin == libraries.TORCH else dtype

    def data_of(self, array: Any) -> Any:
        return conversion.import_array(array, "an array").data

    def data_of_result(self, result: Any, has_plain_operands: bool) -> Any:
        """The memory of a break's result, or None if it is to stay as it is."""
        base = getattr(result, "_base", None) if pytorch.is_tensor(result) else getattr(result, "base", None)
        if not self.is_own(result) or (has_plain_operands and base is not None):
            return None
        return data_if_readable(result)

    def make_view(self, view_of: Callable[..., Any], base: Any, index: int | None) -> tuple[Any, Any]:
        """The memory of a view, and the library's array for it, or None if it was NumPy that could make the view."""
        try:
            view = view_of(base, index)
        except (TypeError, ValueError, AttributeError, RuntimeError):
            if self.is_on_gpu:
                raise
            view = view_of(self.data_of(base), index)
        return (view, None) if type(view) is np.ndarray else (self.data_of(view), view)

    def note_written(self, array: Any) -> None:
        conversion.note_written(array)


def data_if_readable(array: Any) -> Any:
    """None for an array that only its own library can work on, such as a tensor that requires gradients."""
    if pytorch.is_tensor(array) and (array.is_neg() or type(array).__name__ not in ("Tensor", "Parameter")):
        return None
    try:
        data = conversion.import_array(array, "an array").data
        return data if isinstance(data, GpuArray) or conversion.has_kernel_dtype(data) else None
    except pytorch.NoMemoryError:
        raise  # PyTorch would crash.
    except (TypeError, ValueError):
        return None


def _refuse_values(_: Any) -> NoReturn:
    raise TypeError(f"a spec has no values, so this step cannot run; pass a real array{recorder.users_line()}")


def _to_jax(array: Any) -> Any:
    return conversion.from_gpu(array) if isinstance(array, GpuArray) else conversion.to_jax(array, None)


def _to_tensor(array: Any) -> Any:
    """A tensor cannot run backwards through memory."""
    return pytorch.to_tensor(array.copy() if min(array.strides, default=0) < 0 else array)


TORCH = Library(_to_tensor, lambda x: pytorch.is_tensor(x) and not x.is_cuda, pytorch.tensor_class, libraries.TORCH)
TORCH_ON_GPU = Library(pytorch.to_tensor, pytorch.is_tensor, pytorch.tensor_class, libraries.TORCH, is_on_gpu=True)
JAX = Library(_to_jax, conversion.is_jax, lambda: sys.modules["jax"].Array, is_immutable=True)
GPU = Library(conversion.from_gpu, conversion.is_on_gpu, is_on_gpu=True)
SPEC = Library(_refuse_values, lambda _: False, has_values=False, passes_for_numpy=True)


def library_of(value: Any) -> Library | None:
    return next((library for library in (TORCH, TORCH_ON_GPU, JAX, GPU) if library.is_own(value)), None)
