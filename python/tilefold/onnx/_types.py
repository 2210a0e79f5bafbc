"""ONNX's element types and tensors, as NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from tilefold.onnx._errors import Unsupported, invalid, quoted

_Codes = onnx.TensorProto.DataType
_DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(bool),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float16": np.dtype(np.float16),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_SCHEMA_NAMES = {dtype: f"tensor({name})" for name, dtype in _DTYPES.items()}


def dtype_of(code: int) -> np.dtype[Any]:
    if code == onnx.TensorProto.UNDEFINED or code not in _Codes.values():
        raise invalid(f"there is no element type {code}")
    name = _Codes.Name(code).lower()
    if name not in _DTYPES:
        raise Unsupported([f"the type {name}"])
    return _DTYPES[name]


def schema_name(dtype: np.dtype[Any]) -> str:
    return _SCHEMA_NAMES[dtype]


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu"


def array_of(tensor: Any) -> NDArray[Any]:
    dtype = dtype_of(tensor.data_type)
    # ONNX would look for it in the working directory.
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError(f"the tensor {quoted(tensor.name)} lies in another file; give the model by its path")
    if any(extent < 0 for extent in tensor.dims):
        raise invalid(f"the tensor {quoted(tensor.name)} has a negative extent")
    try:
        array: NDArray[Any] = onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, OverflowError) as error:
        raise invalid(f"the tensor {quoted(tensor.name)} is damaged: {error}") from None
    # Older versions of ONNX have a bfloat16 of their own.
    return array.view(dtype)
