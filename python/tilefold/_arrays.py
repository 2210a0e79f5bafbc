"""Other libraries' arrays as NumPy views of the same memory, and results as arrays of the kind that came in."""

import array
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilefold import _gpu
from tilefold._core import GpuArray

_DLPACK_CPU = 1
ndarray = np.ndarray


class Imported(NamedTuple):
    data: Any  # A NumPy array, or a GpuArray.
    skipped: NDArray[np.bool_] | None = None
    export: Callable[[Any], Any] | None = None


def _is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value cannot come from a library that has not been loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_lazy(value: object) -> bool:
    return _is_instance(value, "dask.array", "Array")


def is_array(value: object) -> bool:
    """Whether it is some library's array, rather than a number or a sequence."""
    kind = type(value)
    if kind is GpuArray:
        return True
    if issubclass(kind, np.generic | type) or kind.__module__.startswith("tilefold."):
        return False
    protocols = ("__array__", "__dlpack__", "__array_interface__")
    return any(hasattr(kind, name) for name in protocols) or isinstance(value, memoryview | bytearray | array.array)


def as_axes(axis: Any) -> Any:
    """A list would be taken for an array."""
    return tuple(axis) if isinstance(axis, list) else axis


def plain_number(number: int | float) -> int | float:
    """An integer that 64 bits cannot hold is good only as a float."""
    return int(number) if isinstance(number, int) and -(2**63) <= number < 2**64 else float(number)


def import_array(value: Any, label: str) -> Imported:
    """`label` names the operation and the argument in errors."""
    if is_tensor(value):
        return Imported(tensor_data(value, label), export=to_tensor)
    if (on_gpu := _gpu_array(value, label)) is not None:
        return Imported(on_gpu, export=_from_gpu)
    if _is_instance(value, "numpy.ma", "MaskedArray"):
        return Imported(np.asarray(value.data), None if value.mask is np.ma.nomask else np.asarray(value.mask))
    _check_convertible(value, label)
    if _is_instance(value, "jax", "Array"):
        return Imported(np.asarray(value), export=lambda result: _to_jax(result, value.device))
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return Imported(np.from_dlpack(value))
    try:
        # NumPy would take bytes for one string.
        return Imported(np.asarray(memoryview(value) if isinstance(value, bytes) else value))
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{label} is not an array: {error}") from error


def lazy_parts(array: Any, label: str) -> list[Any]:
    """A Dask array's data, and its mask if it has one."""
    if not all(type(extent) is int for extent in array.shape):
        raise ValueError(f"{label} has chunks of unknown size; call its compute_chunk_sizes() first")
    if _is_instance(array._meta, "numpy.ma", "MaskedArray"):
        masked = sys.modules["dask.array"].ma
        return [masked.getdata(array), masked.getmaskarray(array)]
    if not isinstance(array._meta, np.ndarray | np.generic):
        kind = type(array._meta)
        raise TypeError(f"{label} has chunks of {kind.__module__}.{kind.__name__}; expected NumPy arrays")
    return [array]


def _gpu_array(value: Any, label: str) -> GpuArray | None:
    if isinstance(value, GpuArray):
        return value
    if isinstance(value, np.ndarray) or not hasattr(type(value), "__dlpack_device__"):
        return None
    is_jax = _is_instance(value, "jax", "Array")
    if is_jax and len(devices := value.devices()) > 1 and any(device.platform != "cpu" for device in devices):
        raise ValueError(f"{label} is spread over {len(devices)} devices; expected it on one")
    if value.__dlpack_device__()[0] not in _gpu.DLPACK_DEVICES:
        return None
    if _is_instance(value, "cupy", "ndarray"):
        return _gpu.from_cupy(value)
    return _gpu.from_jax(value) if is_jax else _gpu.from_dlpack(value)


def _from_gpu(result: Any) -> Any:
    return result.library.export(result) if isinstance(result, GpuArray) else result


def import_mask(value: Any, label: str) -> Any:
    if is_lazy(value):
        data, *skipped = lazy_parts(value, label)
        return data & ~skipped[0] if skipped and data.dtype == bool else data
    mask = import_array(value, label)
    if isinstance(value, int | list | tuple) and mask.data.dtype.kind in "iuf":
        return mask.data.astype(bool)
    return mask.data if mask.skipped is None or mask.data.dtype != bool else np.asarray(mask.data & ~mask.skipped)


def import_output(value: Any, label: str) -> Any:
    if is_tensor(value):
        if value.is_neg():
            raise ValueError(f"{label} is a negated view, which cannot be written")
        return tensor_data(value, label)
    if isinstance(value, GpuArray) or _is_instance(value, "cupy", "ndarray"):
        return _gpu_array(value, label)
    if not isinstance(value, np.ndarray) or _is_instance(value, "numpy.ma", "MaskedArray"):
        raise TypeError(f"{label} is a {type(value).__name__}; expected a NumPy array without a mask, or a tensor")
    _check_convertible(value, label)
    return np.asarray(value)


def note_written(output: Any) -> None:
    """Lets autograd notice that a tensor it has saved was overwritten."""
    if is_tensor(output):
        sys.modules["torch"].autograd.graph.increment_version(output)


def import_dtype(dtype: Any) -> Any:
    return str(dtype).removeprefix("torch.") if _is_instance(dtype, "torch", "dtype") else dtype


def _check_convertible(value: Any, label: str) -> None:
    """Refuses what would lose its laziness, labels, units or device on the way to NumPy."""
    if is_lazy(value):
        raise TypeError(f"{label} is a Dask array, which cannot stay lazy here; pass it as an argument, or compute it")
    kind = type(value)
    if kind.__module__.startswith("xarray."):
        raise TypeError(
            f"{label} is an xarray.{kind.__name__}, whose labels would be lost; "
            "import tilefold.xarray and use its accessor `fold`, or pass its `data`"
        )
    overrides_numpy = getattr(kind, "__array_function__", None) not in (None, np.ndarray.__array_function__)
    if overrides_numpy or kind.__module__.startswith("dask."):
        raise TypeError(
            f"{label} is a {kind.__module__}.{kind.__name__}, which is more than its numbers; "
            "pass numpy.asarray(...) of it if those are all you need"
        )
    if hasattr(kind, "__dlpack_device__") and (device := value.__dlpack_device__()[0]) != _DLPACK_CPU:
        raise TypeError(f"{label} is on DLPack device type {int(device)}; expected the CPU or a CUDA GPU")


def tensor_data(tensor: Any, label: str) -> Any:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{label} requires gradients, which Tilefold does not record; "
            "call it under torch.no_grad(), or pass tensor.detach()"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{label} has a tangent, which Tilefold does not carry; pass tensor.detach()")
    if not (tensor.is_cpu or tensor.is_cuda) or tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(
            f"{label} is a {tensor.layout} tensor on {tensor.device}; expected a dense one on the CPU or CUDA"
        )
    plain = tensor.detach().resolve_neg() if tensor.requires_grad or tensor.is_neg() else tensor
    if tensor.is_cuda:
        return _gpu.from_tensor(plain)
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return np.asarray(plain.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    try:
        return np.asarray(plain.numpy())
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{label}, a {tensor.dtype} tensor, cannot be read: {error}") from error


def to_tensor(result: Any) -> Any:
    if isinstance(result, GpuArray):
        return _from_gpu(result)
    torch = sys.modules["torch"]
    data = np.asarray(result)
    if data.dtype.type.__name__ == "bfloat16":
        return torch.from_numpy(data.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(data)


def _to_jax(result: Any, device: Any) -> Any:
    jax = sys.modules["jax"]
    # JAX would otherwise cut a 64-bit result down to 32 bits, silently.
    with jax.enable_x64(True):
        return jax.device_put(result, device if isinstance(device, jax.Device) else None)
