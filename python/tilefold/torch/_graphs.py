"""Queries on the nodes of an ATen graph."""

import operator
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

DTYPES: dict[Any, np.dtype[Any]] = {torch.bfloat16: np.dtype(ml_dtypes.bfloat16)} | {
    getattr(torch, name): np.dtype(name)
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
}


def example(argument: Any) -> Any:
    """The fake tensor or symbolic number that describes a node's value. A constant is returned as it is."""
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def tensors_in(values: Any) -> list[Any]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def result_dtype(node: Node) -> np.dtype[Any]:
    """The dtype of the node's result, or of its first result if it has several."""
    return DTYPES[tensors_in(example(node))[0].dtype]


def picks_a_result(node: Node) -> bool:
    return node.target is operator.getitem


def may_write(node: Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def operation_name(node: Node) -> str:
    if isinstance(node.target, torch._ops.OpOverload):
        return str(node.target.overloadpacket).removeprefix("aten.")
    return str(getattr(node.target, "__name__", node.target))


def is_row_major(tensor: Any) -> bool:
    strides = [1]
    for extent in reversed(tensor.shape[1:]):
        strides.insert(0, strides[0] * extent)
    return are_equal(tensor.stride(), strides)


def are_equal(a: Any, b: Any) -> bool:
    """Whether two lists of sizes are equal for all values of their symbols, so that no guard is added."""
    return len(a) == len(b) and all(statically_known_true(i == j) for i, j in zip(a, b, strict=True))


def has_one_element(argument: Any) -> bool:
    """Whether a node's value, or a constant, is a number or a tensor of one element."""
    shape = getattr(example(argument), "shape", ())
    return are_equal(shape, [1] * len(shape))
