"""Wraps other libraries' GPU arrays as `GpuArray`s, and returns results in the caller's array type.

PyTorch and CuPy have a current stream and free memory in its order, so a call runs on that stream, and takes its
temporaries from their pools. Any other library is asked through DLPack to make its array ready on the default stream,
and we hold the array until our work there is done.
"""

import atexit
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tilefold import _core
from tilefold._core import GpuArray, LentPool, Spec

DLPACK_DEVICES = (2, 13)  # CUDA, and CUDA's managed memory.
_LEGACY_STREAM = 1
_NO_STREAM = -1

# A background thread releases other libraries' arrays. It needs the interpreter, so it must finish before exit.
atexit.register(_core.finish_gpu_releases)


class Library(NamedTuple):
    allocate: Callable[[GpuArray, Spec], GpuArray]
    export: Callable[[GpuArray], Any]


def _memory_order(strides: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The axes from the largest stride to the smallest, and the inverse of that permutation."""
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return order, [order.index(axis) for axis in range(len(order))]


class TorchParts(NamedTuple):
    """What the extension needs to read and make tensors by itself."""

    tensor: type
    parameter: type
    dtype_named: Callable[[str], Any]
    current_stream: Callable[[int], int]
    is_grad_enabled: Callable[[], bool]
    is_unwatched: Callable[[], bool]
    library: Library
    pool: LentPool


def torch_parts() -> TorchParts:
    from tilefold._arrays import pytorch

    torch = sys.modules["torch"]
    return TorchParts(
        torch.Tensor,
        torch.nn.Parameter,
        functools.partial(getattr, torch),
        # Triton and Inductor ask this way too, since `torch.cuda.current_stream` takes microseconds to wrap the answer.
        # A build without CUDA lacks it.
        getattr(torch._C, "_cuda_getCurrentRawStream", int),
        torch.is_grad_enabled,
        pytorch.is_unwatched,
        _TORCH,
        _TORCH_POOL,
    )


def _take_from_torch(size: int, ordinal: int, stream: int) -> int:
    cuda = sys.modules["torch"].cuda
    try:
        return int(cuda.caching_allocator_alloc(size, ordinal, stream))
    except cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from error


def _take_from_cupy(size: int, ordinal: int, _: int) -> int:
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(ordinal):
        memory = cuda.alloc(size)
    _taken_from_cupy[memory.ptr] = memory
    return int(memory.ptr)


def from_cupy(array: Any) -> GpuArray:
    with array.device:
        stream = sys.modules["cupy"].cuda.get_current_stream().ptr
        return GpuArray(array.__dlpack__(stream=_NO_STREAM), stream, _CUPY_POOL, _CUPY, array)


def _allocate_cupy(like: GpuArray, spec: Spec) -> GpuArray:
    order, inverse = _memory_order(spec.strides)
    with like.source.device:
        return from_cupy(sys.modules["cupy"].empty([spec.shape[axis] for axis in order], spec.dtype).transpose(inverse))


def from_jax(array: Any) -> GpuArray:
    return GpuArray(array.__dlpack__(stream=_LEGACY_STREAM), _LEGACY_STREAM, None, _JAX, array)


def _allocate_jax(like: GpuArray, spec: Spec) -> GpuArray:
    """Allocates through JAX, since JAX may free a result while its stream still reads it.

    Only JAX's own allocator makes that safe.
    """
    jax = sys.modules["jax"]
    order, inverse = _memory_order(spec.strides)
    (device,) = like.source.devices()
    with jax.enable_x64(True):
        memory = jax.numpy.empty([spec.shape[axis] for axis in order], spec.dtype, device=device)
        # JAX may reuse one buffer for equal scalars, so a scalar is copied before we write to it.
        return from_jax(memory if order else memory.copy()).transposed(inverse)


def _to_jax(result: GpuArray) -> Any:
    jax = sys.modules["jax"]
    # JAX takes only row-major memory, and would cut 64 bits down to 32, silently.
    order, inverse = _memory_order(result.strides)
    with jax.enable_x64(True):
        imported = jax.dlpack.from_dlpack(result.transposed(order))
        return imported if order == sorted(order) else imported.transpose(inverse)


def from_dlpack(array: Any) -> GpuArray:
    """Results have the type of `array` if its library follows the array API, and are `GpuArray`s otherwise."""
    export = array.__array_namespace__().from_dlpack if hasattr(array, "__array_namespace__") else lambda result: result
    # A stream of None is the default one, and the only value that a library must take.
    try:
        capsule = array.__dlpack__(stream=None, max_version=(1, 0))
    except TypeError:  # The standard says to ask again, for a library that is older than its versions.
        capsule = array.__dlpack__(stream=None)
    return GpuArray(capsule, _LEGACY_STREAM, None, Library(GpuArray.allocate, export), array)


_taken_from_cupy: dict[int, Any] = {}
_TORCH_POOL = LentPool(_take_from_torch, lambda address: sys.modules["torch"].cuda.caching_allocator_delete(address))
_CUPY_POOL = LentPool(_take_from_cupy, lambda address: _taken_from_cupy.pop(address, None))
_TORCH = Library(_core.new_tensor_beside, operator.attrgetter("source"))
_CUPY = Library(_allocate_cupy, operator.attrgetter("source"))
_JAX = Library(_allocate_jax, _to_jax)
