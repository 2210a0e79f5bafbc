"""Makes the calls that stay with PyTorch as cheap as they were in the model's own code.

Tracing spells a linear layer as four calls through `torch.ops`, each of which costs a few times what a method does.
On short inputs that would outweigh what fusion saves.
"""

import torch
from torch.fx import Graph, Node

from tilefold.torch._graphs import are_equal, example, is_row_major

aten = torch.ops.aten
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
# These take the same arguments as their operations.
_METHODS = {
    aten.view.default: "view",
    aten.t.default: "t",
    aten.transpose.int: "transpose",
    aten.permute.default: "permute",
    aten.unsqueeze.default: "unsqueeze",
    aten.expand.default: "expand",
    aten.split.Tensor: "split",
    aten.addmm.default: "addmm",
    aten.mm.default: "mm",
    aten.bmm.default: "bmm",
}


def cheapen_calls(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.addmm.default):
        _restore_linear(node)
    for node in graph.nodes:
        if node.target in _RESHAPES and node.args[0].target in _RESHAPES:
            node.update_arg(0, node.args[0].args[0])
    for node in reversed(graph.nodes):
        if node.target in (*_RESHAPES, aten.t.default) and not node.users:
            graph.erase_node(node)
        elif node.target in _METHODS:
            node.op, node.target = "call_method", _METHODS[node.target]


def _restore_linear(product: Node) -> None:
    bias, rows, weight = product.args
    if product.kwargs or weight.target is not aten.t.default or example(bias).ndim != 1 or len(product.users) != 1:
        return
    (result,) = product.users
    if rows.target not in _RESHAPES or result.target not in _RESHAPES or not _is_linear(rows.args[0], product, result):
        return
    graph = product.graph
    with graph.inserting_before(product):
        linear = graph.call_function(torch.nn.functional.linear, (rows.args[0], weight.args[0], bias))
    linear.meta["val"] = example(result)
    result.replace_all_uses_with(linear)
    graph.erase_node(result)
    graph.erase_node(product)


def _is_linear(x: Node, product: Node, result: Node) -> bool:
    """Whether the two views only merge the leading dimensions of a contiguous tensor, and split them again."""
    shape, (inner, columns) = example(x).shape, example(product.args[2]).shape
    return (
        is_row_major(example(x))
        and are_equal(shape[-1:], [inner])
        and are_equal(example(result).shape, [*shape[:-1], columns])
    )
