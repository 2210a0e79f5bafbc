"""The libraries other than NumPy whose arrays can be deferred. Each runs the breaks on its own arrays."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from tilefold._arrays import conversion, delegation, libraries, pytorch
from tilefold._core import Formula, GpuArray
from tilefold._trace import recorder

_KERNEL_DTYPES = {"bool", "bfloat16", *(np.dtype(code).name for code in "bhilBHILefd")}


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
    runs_formulas: ClassVar[bool] = False

    def own_dtype(self, dtype: np.dtype[Any]) -> Any:
        return getattr(sys.modules["torch"], dtype.name) if self.origin == libraries.TORCH else dtype

    @property
    def device_type(self) -> str:
        return "cuda" if self.is_on_gpu else "cpu"

    def autocast_dtype(self) -> Any:
        """None unless PyTorch's autocast is on for these arrays. A step is traced once for each answer."""
        # The question for one device has to parse its name, which takes ten times as long.
        if self.origin is not libraries.TORCH or not sys.modules["torch"]._C._is_any_autocast_enabled():
            return None
        torch, device = sys.modules["torch"], self.device_type
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None

    def data_of(self, array: Any) -> Any:
        return conversion.import_array(array, "an array").data

    def deferred_result(self, result: Any, has_plain_operands: bool) -> tuple[Any, "Library"] | None:
        """The memory and the library of a break's result, or None if it is to stay as it is."""
        base = getattr(result, "_base", None) if pytorch.is_tensor(result) else getattr(result, "base", None)
        if not self.is_own(result) or (has_plain_operands and base is not None):
            return None
        return None if (data := data_if_readable(result)) is None else (data, self)

    def make_view(self, view_of: Callable[..., Any], base: Any, index: int | None) -> tuple[Any, Any] | None:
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

    def after_write(self, array: Any, is_shared: bool) -> "Library":
        """The library of an array that a break has changed."""
        if self.runs_formulas or (delegate := delegate_for(array)) is None:
            return self
        if is_shared:
            raise TypeError(
                "a tensor comes to require gradients by a write, which its views would not pass on; "
                f"pass the tensors that require them as arguments{recorder.users_line()}"
            )
        return delegate


@dataclass(frozen=True, eq=False)
class Delegate(Library):
    """A library that is differentiating or tracing its arrays, and so runs the formulas on them (delegation.py)."""

    runs_formulas: ClassVar[bool] = True
    name: str = ""

    def is_recording(self) -> bool:
        """False where the library's own operations would pass no gradient, as under `torch.no_grad`."""
        return self.name != "torch" or sys.modules["torch"].is_grad_enabled()

    def data_of(self, array: Any) -> Any:
        return delegation.spec_of(array)

    def run_formula(self, formula: Formula, arrays: list[Any], numbers: list[Any]) -> list[Any]:
        return delegation.run_formula(self.name, formula, arrays, numbers)

    def deferred_result(self, result: Any, has_plain_operands: bool) -> tuple[Any, Library] | None:
        if (delegate := delegate_for(result, is_beside_others=True)) is not None:
            return None if delegation.has_symbolic_shape(result) else (self.data_of(result), delegate)
        plain = library_of(result)
        return None if plain is None else plain.deferred_result(result, has_plain_operands)

    def make_view(self, view_of: Callable[..., Any], base: Any, index: int | None) -> tuple[Any, Any] | None:
        """None if the library has no such view, so that a formula must copy the elements."""
        try:
            with sys.modules["torch"].enable_grad() if self.name == "torch" else contextlib.nullcontext():
                view = view_of(base, index)
        except (TypeError, ValueError, AttributeError, RuntimeError):
            return None
        return (self.data_of(view), view) if self.is_own(view) else None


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

WATCHED_TORCH = Delegate(pytorch.to_tensor, pytorch.is_tensor, pytorch.tensor_class, libraries.TORCH, name="torch")
WATCHED_TORCH_ON_GPU = dataclasses.replace(WATCHED_TORCH, is_on_gpu=True)
TRACED_JAX = Delegate(_to_jax, conversion.is_jax, JAX.array_type, is_immutable=True, name="jax")


def delegate_for(value: Any, is_beside_others: bool = False) -> Delegate | None:
    """Beside such an array, any tensor of floats may come to require gradients, by a write to it or to a view."""
    name = delegation.library_of(value)
    if name is None and is_beside_others and pytorch.is_tensor(value) and value.is_floating_point():
        name = "torch"
    if name is None or str(value.dtype).removeprefix("torch.") not in _KERNEL_DTYPES:
        return None
    if name == "jax":
        return TRACED_JAX
    if type(value).__name__ not in ("Tensor", "Parameter", "FakeTensor", "FunctionalTensor") or not pytorch.is_dense(
        value
    ):
        return None
    return WATCHED_TORCH_ON_GPU if value.is_cuda else WATCHED_TORCH


def with_captures_deferred(args: tuple[Any, ...], kwargs: dict[str, Any], defer: Callable[..., Any]) -> Any:
    """A step's arguments, with the delegated arrays that the function has captured deferred. None if it has none."""
    if not delegation.has_any((*args, *kwargs.values())):
        return None
    found = []

    def deferred(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(deferred, value))
        if (delegate := delegate_for(value)) is None or delegation.has_symbolic_shape(value):
            return value
        found.append(value)
        return defer(delegate.data_of(value), delegate, value)

    changed = deferred(args), {key: deferred(value) for key, value in kwargs.items()}
    return changed if found else None


def library_of(value: Any) -> Library | None:
    return next((library for library in (TORCH, TORCH_ON_GPU, JAX, GPU) if library.is_own(value)), None)
