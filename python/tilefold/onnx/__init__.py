"""ONNX models as fused functions. The module is also a back end, in the sense of `onnx.backend`."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError("ONNX models need a package: pip install 'tilefold[onnx]'", name="onnx")

from tilefold.onnx._backend import Backend
from tilefold.onnx._errors import Unsupported
from tilefold.onnx._model import Model
from tilefold.onnx._operators import OPERATORS as _OPERATORS

OPERATORS = frozenset({*_OPERATORS, "Constant", "If"})

is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

__all__ = [
    "OPERATORS",
    "Backend",
    "Model",
    "Unsupported",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]
