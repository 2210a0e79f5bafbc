"""The interface of `onnx.backend`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from tilefold.onnx._errors import Unsupported
from tilefold.onnx._model import Model, Outputs
from tilefold.onnx._operators import NEWEST_OPSET


class Backend(base.Backend):  # type: ignore[misc]
    """ONNX's callers pass on keywords that are meant for others, so unknown ones are ignored."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """The arrays lie on the CPU. `tilefold.options` chooses what computes with them."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **_: Any) -> bool:
        try:
            Model(model)
        except Unsupported:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **_: Any) -> Model:
        if not cls.supports_device(device):
            raise ValueError(f"the device is {device!r}; expected CPU")
        return Model(model)

    @classmethod
    def run_node(cls, node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any) -> Outputs:
        """Takes an array for each input that the node names, and an `opset_version`."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise ValueError(f"{len(inputs)} inputs were given; the node takes {len(names)}")
        pairs = inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs, strict=True)
        arrays = {name: np.asarray(value) for name, value in pairs}
        version = options.get("opset_version", min(NEWEST_OPSET, onnx.defs.onnx_opset_version()))
        return cls.prepare(_model_of(node, arrays, version), device).run(arrays)


def _model_of(node: Any, arrays: Mapping[str, Any], version: int) -> Any:
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in arrays.items()
    ]
    # Inference gives the outputs their types. Where it fails, importing the node says why.
    graph = helper.make_graph([node], "node", inputs, [])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    types = {value.name: value.type.tensor_type.elem_type for value in inferred}
    model.graph.output.extend(
        helper.make_tensor_value_info(name, types.get(name) or onnx.TensorProto.FLOAT, [])
        for name in node.output
        if name
    )
    return model
