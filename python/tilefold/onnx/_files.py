"""Reads a model, and has ONNX check it."""

import os
from pathlib import Path
from typing import Any

import onnx

from tilefold.onnx._errors import invalid


def read(source: Any) -> Any:
    """Returns a ModelProto.

    For a file it also loads the external data, which ONNX takes only from the file's folder.
    """
    if isinstance(source, onnx.ModelProto):
        return source
    if isinstance(source, bytes):
        return _parsed(source, "the model")
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"the model is a {type(source).__name__}; expected a ModelProto, its bytes, or a path")
    path = Path(source)
    model = _parsed(path.read_bytes(), str(path))
    try:
        onnx.load_external_data_for_model(model, str(path.absolute().parent))
    except (onnx.checker.ValidationError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise invalid(error) from None
    return model


def files_of(path: Path) -> set[Path]:
    """The model's file, and those of its external data."""
    helper = onnx.external_data_helper
    external = filter(helper.uses_external_data, helper._get_all_tensors(_parsed(path.read_bytes(), str(path))))
    return {path, *(path.parent / helper.ExternalDataInfo(tensor).location for tensor in external)}


def _parsed(data: bytes, label: str) -> Any:
    try:
        model = onnx.load_model_from_string(data)
    except MemoryError:
        raise
    except Exception:  # Which one depends on protobuf's implementation.
        model = None
    if model is None or not model.HasField("graph"):
        raise ValueError(f"{label} is damaged, or is no ONNX model")
    return model


def check(model: Any, source: Any) -> None:
    # Only by its path can a model of over 2 GiB be checked.
    is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
    try:
        try:
            onnx.checker.check_model(os.fspath(source) if is_file else model)
        except onnx.checker.ValidationError as error:
            if "GroupNormalization is deprecated" not in str(error):
                raise
            if model.ByteSize() <= onnx.checker.MAXIMUM_PROTOBUF:
                onnx.checker.check_model(_without_group_normalization(model))
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError) as error:
        raise invalid(error) from None


def _without_group_normalization(model: Any) -> Any:
    """A copy for the checker, which refuses GroupNormalization before opset 21. Sum takes its place."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graphs = [copy.graph, *copy.functions]
    while graphs:
        for node in graphs.pop().node:
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            if node.op_type == "GroupNormalization" and node.domain in ("", "ai.onnx"):
                node.op_type = "Sum"
                node.ClearField("attribute")
    return copy
