"""Whether a node can be fused. This is judged from its types and shapes, before anything runs."""

from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from tilefold.torch import _elementwise, _folds, _indexing, _views
from tilefold.torch._eager import eager_objection
from tilefold.torch._graphs import DTYPES, example, tensors_in
from tilefold.torch._rules import Rule, RuleKind
from tilefold.torch._sizes import Sizes

RULES = _elementwise.RULES | _folds.RULES | _indexing.RULES | _views.RULES
# Tilefold allows 32 dimensions, and a group norm adds one.
_MAX_DIMENSIONS = 31


def rule_for(node: Node) -> Rule | None:
    return RULES.get(str(node.target)) if isinstance(node.target, torch._ops.OpOverload) else None


def objection_to(node: Node, sizes: Sizes) -> str | None:
    """The reason why the node must stay with PyTorch, or None if it can be fused."""
    rule = rule_for(node)
    if rule is None:
        return "Tilefold has no rule for it"
    tensors = tensors_in([example(source) for source in (node, *node.all_input_nodes)])
    if objection := next(filter(None, (_objection_to_tensor(tensor, sizes) for tensor in tensors)), None):
        return objection
    if any(isinstance(argument, complex) for argument in tree_leaves((node.args, node.kwargs))):
        return "an operand is complex"
    if node.kwargs.get("pin_memory"):
        return "its result is pinned"
    if rule.kind is RuleKind.FOLD and example(node.args[0]).ndim == 0:
        return "its operand has no dimensions"
    if rule.kind is RuleKind.MOVE and any(
        tensor.ndim == 0 for tensor in (tensors[0], *tensors_in(example(node.args[0])))
    ):
        return "it has no dimensions"
    if rule.objection and (objection := rule.objection(node)):
        return objection
    return None if rule.kind in (RuleKind.VIEW, RuleKind.MOVE) else eager_objection(node)


def _objection_to_tensor(tensor: Any, sizes: Sizes) -> str | None:
    if tensor.device.type != "cpu":
        return f"a tensor is on {tensor.device}"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
        return "a tensor's elements are not plainly in memory"
    if tensor.dtype not in DTYPES:
        return f"a tensor is of {tensor.dtype}"
    if tensor.ndim > _MAX_DIMENSIONS:
        return f"a tensor has more than {_MAX_DIMENSIONS} dimensions"
    if not all(map(sizes.can_compute, tensor.shape)):
        return "a size depends on data"
    return None
