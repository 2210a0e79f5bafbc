"""Reads other libraries' arrays through NumPy views, and returns results in the caller's array type."""

import array
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilefold import _core
from tilefold._arrays import dataframes, delegation, gpu, libraries
from tilefold._arrays.pytorch import is_tensor, tensor_data, to_tensor
from tilefold._core import GpuArray

DEFERRED_TYPES = (_core.DeferredArray, _core.DeferredScalar)
_DLPACK_CPU = 1
ndarray = np.ndarray


class Imported(NamedTuple):
    data: Any  # A NumPy array, or a GpuArray.
    skipped: NDArray[np.bool_] | None = None
    export: Callable[[Any], Any] | None = None


def _is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional library, without importing that library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_lazy(value: object) -> bool:
    """Under Dask's query planning, these are two classes."""
    return _is_instance(value, "dask.array", "Array") or _is_instance(value, "dask.array.core", "Array")


def is_jax(value: object) -> bool:
    return _is_instance(value, "jax", "Array")


def is_on_gpu(value: Any) -> bool:
    if type(value) is GpuArray:
        return True
    is_candidate = hasattr(type(value), "__dlpack_device__") and not isinstance(value, np.ndarray | _core.DeferredArray)
    return is_candidate and not is_jax(value) and value.__dlpack_device__()[0] in gpu.DLPACK_DEVICES


def has_kernel_dtype(array: NDArray[Any]) -> bool:
    return array.dtype.kind not in "cmM" and _core.is_deferrable(array.reshape(1) if array.ndim == 0 else array)


def exporter_for(value: Any, data: Any) -> Callable[[Any], Any]:
    """Gives results the type of an array of PyTorch, JAX or a GPU library, whose memory is `data`."""
    if is_tensor(value):
        return to_tensor
    return from_gpu if isinstance(data, GpuArray) else lambda result: to_jax(result, value.device)


def is_array(value: object) -> bool:
    """Whether `value` is an array of any library, rather than a number or a sequence."""
    kind = type(value)
    if kind is GpuArray:
        return True
    if issubclass(kind, np.generic | type) or kind.__module__.startswith("tilefold."):
        return False
    protocols = ("__array__", "__dlpack__", "__array_interface__")
    return any(hasattr(kind, name) for name in protocols) or isinstance(value, memoryview | bytearray | array.array)


def is_missing(value: object) -> bool:
    """Whether `value` is `pandas.NA` or `numpy.ma.masked`."""
    return type(value).__name__ == "NAType" or _is_instance(value, "numpy.ma.core", "MaskedConstant")


def as_axes(axis: Any) -> Any:
    """Makes a tuple of a list or an array of axes, which would otherwise be read as an array argument."""
    if type(axis) is np.ndarray:
        axis = axis.tolist()
    return tuple(axis) if isinstance(axis, list) else axis


def plain_number(number: int | float) -> int | float:
    """Converts to `int`, or to `float` if it is not an integer that fits 64 bits."""
    return int(number) if isinstance(number, int) and -(2**63) <= number < 2**64 else float(number)


def import_array(value: Any, label: str) -> Imported:
    """Makes a view of any supported array. `label` names the operation and the argument in error messages."""
    if type(value) is ndarray:
        return Imported(value)
    if type(value) in DEFERRED_TYPES:
        return import_array(_core.lend(value, label), label)
    if type(value) is list:
        return _import_through_numpy(value, label)
    if is_tensor(value):
        return Imported(tensor_data(value, label), export=to_tensor)
    if (kind := dataframes.kind_of(value)) is not None:
        return Imported(*dataframes.read(value, kind))
    if (on_gpu := _gpu_array(value, label)) is not None:
        return Imported(on_gpu, export=from_gpu)
    if isinstance(value, np.matrix):
        raise TypeError(
            f"{label} is a numpy.matrix, whose products and reductions differ from an array's; "
            "pass numpy.asarray(...) of it"
        )
    if _is_instance(value, "numpy.ma", "MaskedArray"):
        return Imported(*_data_and_mask(value))
    _check_convertible(value, label)
    if is_jax(value):
        return Imported(np.asarray(value), export=lambda result: to_jax(result, value.device))
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return Imported(np.from_dlpack(value))
    return _import_through_numpy(value, label)


def _import_through_numpy(value: Any, label: str) -> Imported:
    """Imports a number, a sequence, or anything else that NumPy can convert."""
    try:
        # NumPy would take bytes for one string.
        return Imported(*_read(memoryview(value) if isinstance(value, bytes) else value, label, []))
    except (ValueError, RuntimeError) as error:
        if str(error).startswith(label):
            raise
        raise ValueError(f"{label} is not an array: {error}") from error


def _data_and_mask(value: Any) -> dataframes.Masked:
    is_masked = _is_instance(value, "numpy.ma", "MaskedArray") and value.mask is not np.ma.nomask
    return np.asarray(value), np.asarray(value.mask) if is_masked else None


def _read(value: Any, label: str, labelled: list[Any]) -> dataframes.Masked:
    """Like `numpy.asarray`, but keeps the masks of arrays inside a sequence or behind `__array__`.

    `labelled` has the last pandas object that was met in the sequence, if any.
    """
    if _core.is_plain_data(value):
        return np.asarray(value), None
    if is_missing(value):
        # A placeholder of dtype bool, which does not widen the dtype of the other elements.
        return np.asarray(False), np.asarray(True)
    if is_tensor(value):
        if not isinstance(data := tensor_data(value, label), np.ndarray):
            raise TypeError(f"{label} is a sequence of tensors on a GPU; join them with torch.stack")
        return data, None
    if (kind := dataframes.kind_of(value)) is not None:
        if kind.has_index:
            libraries.check_aligned(label, (*labelled, value), [])
            labelled[:] = [value]
        return dataframes.read(value, kind)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | range) and not is_array(value):
        return dataframes.stacked([_read(item, label, labelled) for item in value])
    return _data_and_mask(np.asanyarray(value.compute() if is_lazy(value) else value))


def as_numpy(value: Any, label: str) -> Any:
    """Converts a sequence to a NumPy array, which is masked if elements are missing."""
    data, skipped, _ = import_array(value, label)
    return data if skipped is None else np.ma.array(data, mask=skipped)


def lazy_parts(array: Any, label: str) -> list[Any]:
    """A Dask array's data, and its mask if it has one."""
    if not all(type(extent) is int for extent in array.shape):
        raise ValueError(f"{label} has chunks of unknown size; call its compute_chunk_sizes() first")
    if _is_instance(array._meta, "numpy.ma", "MaskedArray"):
        data, mask = np.ma.getdata(array._meta), np.ma.getmaskarray(array._meta)
        return [array.map_blocks(np.ma.getdata, meta=data), array.map_blocks(np.ma.getmaskarray, meta=mask)]
    if not isinstance(array._meta, np.ndarray | np.generic):
        kind = type(array._meta)
        raise TypeError(f"{label} has chunks of {kind.__module__}.{kind.__name__}; expected NumPy arrays")
    return [array]


def _gpu_array(value: Any, label: str) -> GpuArray | None:
    if isinstance(value, GpuArray):
        return value
    if isinstance(value, np.ndarray) or not hasattr(type(value), "__dlpack_device__"):
        return None
    is_jaxs = is_jax(value)
    if is_jaxs and not hasattr(sys.modules["jax"], "enable_x64"):
        raise TypeError(
            f"{label} is an array of JAX {sys.modules['jax'].__version__}; "
            "upgrade to JAX 0.8 or later, or pass numpy.asarray(...) of it"
        )
    if is_jaxs and len(devices := value.devices()) > 1:
        if _is_jax_on_host(value):
            return None
        raise ValueError(f"{label} is spread over {len(devices)} devices; expected it on one")
    if value.__dlpack_device__()[0] not in gpu.DLPACK_DEVICES:
        return None
    if _is_instance(value, "cupy", "ndarray"):
        return gpu.from_cupy(value)
    return gpu.from_jax(value) if is_jaxs else gpu.from_dlpack(value)


def _is_jax_on_host(value: Any) -> bool:
    """Asks JAX, since DLPack cannot describe an array that is sharded."""
    return is_jax(value) and all(device.platform == "cpu" for device in value.devices())


def from_gpu(result: Any) -> Any:
    return result.library.export(result) if isinstance(result, GpuArray) else result


def import_mask(value: Any, label: str) -> Any:
    if type(value) in DEFERRED_TYPES or delegation.library_of(value):
        return value
    if is_lazy(value):
        data, *masks = lazy_parts(value, label)
        return data & ~masks[0] if masks and data.dtype == bool else data
    mask, skipped, _ = import_array(value, label)
    if isinstance(value, int | list | tuple) and mask.dtype.kind in "iuf":
        mask = mask.astype(bool)
    return mask if skipped is None or mask.dtype != bool else np.asarray(mask & ~skipped)


def import_output(value: Any, label: str) -> Any:
    if type(value) is _core.DeferredArray:
        return import_output(_core.lend(value, label), label)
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
    """Raises for an array that would lose its laziness, labels, units or device if converted to NumPy."""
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
    may_be_elsewhere = hasattr(kind, "__dlpack_device__") and not _is_jax_on_host(value)
    if may_be_elsewhere and (device := value.__dlpack_device__()[0]) != _DLPACK_CPU:
        raise TypeError(f"{label} is on DLPack device type {int(device)}; expected the CPU or a CUDA GPU")


def to_jax(result: Any, device: Any) -> Any:
    jax = sys.modules["jax"]
    # JAX would otherwise cut a 64-bit result down to 32 bits, silently.
    with jax.enable_x64(True):
        return jax.device_put(result, device if isinstance(device, jax.Device) else None)
