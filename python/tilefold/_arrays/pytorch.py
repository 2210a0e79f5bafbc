"""Reads PyTorch's tensors without a copy, and returns results as tensors."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from tilefold import _core
from tilefold._core import GpuArray

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NOT_TRANSFORMED = "here Tilefold needs its elements, so pass it from outside the transform"


class NoMemoryError(TypeError):
    """A tensor's storage has been freed."""


def tensor_class() -> Any:
    """`torch.Tensor`, for `isinstance`. If PyTorch has not been imported, an empty tuple, which matches nothing."""
    return getattr(sys.modules.get("torch"), "Tensor", ())


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def hidden_from_dynamo(function: _Function) -> _Function:
    """Makes `torch.compile` break its graph at the function, and run it and all that it calls as plain Python.

    This is `torch.compiler.disable`, put off until Dynamo is loaded so that we never import it.
    """
    disabled: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_dynamo_watching():
            return function(*args, **kwargs)
        if not disabled:
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return disabled[0](*args, **kwargs)

    return cast(_Function, call)


def is_dynamo_watching() -> bool:
    """Whether Dynamo is tracing this call, or would trace the next function that starts. True if unsure."""
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    find_hook = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)
    return find_hook is None or find_hook() is not None


def is_watched(tensor: Any) -> bool:
    """Whether autograd, a transform or a tracer of PyTorch's has to see each operation on the tensor."""
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return torch._C._functorch.is_functorch_wrapped_tensor(tensor) or is_fake(tensor) or is_making_a_graph()


def is_unwatched() -> bool:
    """Whether no tracer or transform is at work on this thread, and no tensor can have a tangent."""
    torch = sys.modules["torch"]
    return not (
        torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.utils._python_dispatch._is_in_torch_dispatch_mode
        or torch.autograd.forward_ad._current_level >= 0
        or is_dynamo_watching()
    )


def is_fake(tensor: Any) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_dense(tensor: Any) -> bool:
    is_strided = tensor.layout == sys.modules["torch"].strided and not tensor.is_nested
    return bool(is_strided and (tensor.is_cpu or tensor.is_cuda))


def tensor_data(tensor: Any, label: str) -> Any:
    """Views a tensor as a NumPy array or a GpuArray.

    The view must not outlive the call, since resizing the tensor frees its memory.
    """
    torch = sys.modules["torch"]
    if torch._C._is_tracing() or is_making_a_graph():
        raise TypeError(
            f"{label} is being traced by PyTorch, which would take Tilefold's result for a constant; {_NOT_TRANSFORMED}"
        )
    if not _has_own_memory(torch, tensor):
        _refuse_unless_empty(torch, tensor, label)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{label} requires gradients, which cannot flow through this use of it; "
            "call it under torch.no_grad(), or pass tensor.detach()"
        )
    forward = torch.autograd.forward_ad
    if getattr(forward, "_current_level", 0) >= 0 and forward.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{label} has a tangent, which Tilefold does not carry; pass tensor.detach()")
    plain = tensor.detach().resolve_neg() if tensor.is_neg() else tensor
    try:
        if tensor.is_cuda:
            return _core.array_of_tensor(plain)
        # Not `Tensor.numpy`, after which the tensor could never be resized.
        return _core.array_from_capsule(torch.to_dlpack(plain))
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from error
    except (TypeError, RuntimeError, BufferError) as error:
        raise TypeError(f"{label}, a {tensor.dtype} tensor, cannot be read: {error}") from error


def _has_own_memory(torch: Any, tensor: Any) -> bool:
    """A sparse tensor, and the wrappers of transforms, have no storage or one at a null address."""
    kind = type(tensor)
    if kind is not torch.Tensor and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    try:
        return bool((tensor.is_cpu or tensor.is_cuda) and not tensor.is_nested and tensor.untyped_storage().data_ptr())
    except RuntimeError:
        return False


def _refuse_unless_empty(torch: Any, tensor: Any, label: str) -> None:
    """Raises an error that says why the tensor has no memory of its own, unless it is empty and needs none."""
    if not is_dense(tensor):
        raise TypeError(
            f"{label} is a {tensor.layout} tensor on {tensor.device}; expected a dense one on the CPU or CUDA"
        )
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(tensor):
        raise TypeError(f"{label} is wrapped by a transform such as vmap, grad or functionalize; {_NOT_TRANSFORMED}")
    kind = type(tensor)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"{label} is a {kind.__name__}, a tensor subclass with its own __torch_dispatch__; "
            "pass the plain tensor that holds its elements"
        )
    if tensor.numel():
        raise NoMemoryError(f"{label} has no memory behind its elements; pass a tensor whose storage is allocated")


def is_making_a_graph() -> bool:
    """Whether make_fx or torch.export is recording this thread's operations."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is None or not sys.modules["torch"].utils._python_dispatch.is_in_torch_dispatch_mode():
        return False
    return proxies.get_proxy_mode() is not None


def to_tensor(result: Any) -> Any:
    if isinstance(result, GpuArray):
        return result.library.export(result)
    torch = sys.modules["torch"]
    data = np.asarray(result)
    if data.dtype.type.__name__ == "bfloat16":
        return torch.from_numpy(data.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(data)
