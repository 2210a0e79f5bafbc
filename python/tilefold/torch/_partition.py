"""Gathers nodes into regions.

A region grows until a node that stays with PyTorch needs one of its values, and runs just before that node. So
PyTorch's nodes keep their order, random ones included, and regions can form no cycle.
"""

import dataclasses
import math
from collections.abc import Iterable

from torch.fx import Graph, Node

from tilefold._arrays.delegation import example_shape
from tilefold.torch._graphs import example, may_write, operation_name, picks_a_result
from tilefold.torch._rules import RuleKind
from tilefold.torch._sizes import Sizes
from tilefold.torch._support import objection_to, rule_for

# Bounds a kernel's compile time, and the tensors that wait in memory for a region to run.
_MAX_NODES = 64
# Our kernels for these beat PyTorch's own, on tensors that are large enough to pay for the call.
_QUICKER_ALONE = {"mish", "elu", "softplus", "tanh", "lgamma", "asinh"}
_LEAST_ALONE = 1 << 16


@dataclasses.dataclass(eq=False)
class Region:
    nodes: list[Node]  # In topological order.
    runs_before: Node = None


def kind_of(node: Node) -> RuleKind | None:
    rule = rule_for(node)
    return None if rule is None else rule.kind


def partition(graph: Graph, sizes: Sizes) -> tuple[list[Region], dict[Node, str]]:
    """The regions in the order in which they run, and why each other node stays with PyTorch."""
    growing = _GrowingRegions()
    reasons = {}
    for node in graph.nodes:
        if picks_a_result(node):
            continue
        if objection := objection_to(node, sizes):
            reasons[node] = objection
            # A region that has yet to run may read what is about to be overwritten.
            growing.close(growing.all() if may_write(node) or node.op == "output" else growing.feeding(node), node)
            # One that only the graph's results wait for would keep its inputs in memory until then.
            growing.close(growing.finished(), node)
        else:
            if sum(len(region.nodes) for region in growing.feeding(node)) >= _MAX_NODES:
                growing.close(growing.feeding(node), node)
            if kind_of(node) is not RuleKind.VIEW or growing.holds(node.args[0]):
                growing.add(node)

    regions = []
    for region in growing.closed:
        if _saves_work(region):
            regions.append(region)
        else:
            reasons.update(dict.fromkeys(region.nodes, "there is nothing to fuse it with"))
    return regions, {node: reasons[node] for node in graph.nodes if node in reasons}


def _saves_work(region: Region) -> bool:
    kinds = [kind_of(node) for node in region.nodes]
    is_fused = RuleKind.FOLD in kinds or kinds.count(RuleKind.ELEMENTWISE) + kinds.count(RuleKind.MOVE) > 1
    return is_fused or any(map(_is_quicker_alone, region.nodes))


def _is_quicker_alone(node: Node) -> bool:
    return operation_name(node) in _QUICKER_ALONE and math.prod(example_shape(example(node))) >= _LEAST_ALONE


class _GrowingRegions:
    def __init__(self) -> None:
        self.closed: list[Region] = []
        self._region_of: dict[Node, Region] = {}

    def holds(self, node: Node) -> bool:
        return node in self._region_of

    def all(self) -> list[Region]:
        return list(dict.fromkeys(self._region_of.values()))

    def feeding(self, node: Node) -> list[Region]:
        return list(dict.fromkeys(self._region_of[source] for source in node.all_input_nodes if self.holds(source)))

    def finished(self) -> list[Region]:
        def has_no_more_users(region: Region) -> bool:
            return all(self.holds(user) or user.op == "output" for node in region.nodes for user in node.users)

        return list(filter(has_no_more_users, self.all()))

    def add(self, node: Node) -> None:
        """Merges the node with the regions that feed it.

        The `getitem` nodes that unpack its results join too, so that no tuple has to leave a region.
        """
        joined = Region([*(member for region in self.feeding(node) for member in region.nodes), node])
        joined.nodes += filter(picks_a_result, node.users)
        self._region_of.update(dict.fromkeys(joined.nodes, joined))

    def close(self, regions: Iterable[Region], before: Node) -> None:
        for region in regions:
            region.runs_before = before
            self.closed.append(region)
            for node in region.nodes:
                del self._region_of[node]
