"""Replaces each region of a graph by one call."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from tilefold.torch._graphs import example
from tilefold.torch._partition import Region, kind_of
from tilefold.torch._region_function import RegionFunction
from tilefold.torch._rules import RuleKind
from tilefold.torch._running import runner_of
from tilefold.torch._sizes import Sizes


def rewrite(graph: Graph, regions: list[Region], sizes: Sizes) -> None:
    for number, region in enumerate(regions):
        # An earlier region's end may be this one's first node, so all calls are placed before any node is erased.
        _insert_call(graph, region, f"region_{number}", sizes)
    for region in reversed(regions):
        for node in reversed(region.nodes):
            graph.erase_node(node)


def _insert_call(graph: Graph, region: Region, name: str, sizes: Sizes) -> None:
    members = set(region.nodes)
    exported = _needed_outside(region)
    # PyTorch makes the views again, of the stored results, so that they alias what they should.
    views = [node for node in exported if kind_of(node) is RuleKind.VIEW]
    results = [node for node in exported if kind_of(node) is not RuleKind.VIEW]
    if not results:
        return
    steps = _needed_for(results, region)
    inputs = list(dict.fromkeys(source for node in steps for source in node.all_input_nodes if source not in members))
    layouts = tuple(_layout(example(node), sizes) for node in results)
    run = runner_of(name, RegionFunction(inputs, steps, results), [example(node).dtype for node in results])

    replacements: dict[Node, Node] = {}
    with graph.inserting_before(region.runs_before):
        call = graph.call_function(run, (layouts, *inputs))
        for place, node in enumerate(results):
            replacements[node] = graph.call_function(operator.getitem, (call, place))
            replacements[node].meta["val"] = example(node)
        for node in views:
            replacements[node] = graph.node_copy(node, lambda source: replacements.get(source, source))
    for node, replacement in replacements.items():
        node.replace_all_uses_with(replacement, lambda user: user not in members)


def _needed_outside(region: Region) -> list[Node]:
    """The nodes that are used outside the region, and the base of each view among them."""
    members = set(region.nodes)
    needed = {node for node in region.nodes if not node.users.keys() <= members}
    for node in reversed(region.nodes):
        if node in needed and kind_of(node) is RuleKind.VIEW:
            needed.add(node.args[0])
    return [node for node in region.nodes if node in needed]


def _needed_for(results: list[Node], region: Region) -> list[Node]:
    needed = set(results)
    for node in reversed(region.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in region.nodes if node in needed]


def _layout(tensor: torch.Tensor, sizes: Sizes) -> tuple[Any, Any]:
    """Later views, and the caller, count on the strides that PyTorch would have chosen."""
    return tuple(map(sizes.argument_for, tensor.shape)), tuple(map(sizes.argument_for, tensor.stride()))
