"""A region as a function that `fuse` can trace."""

from collections.abc import Callable
from typing import Any

from torch.fx import Graph, Node, map_arg

from tilefold.torch._graphs import DTYPES, example, picks_a_result
from tilefold.torch._rules import RuleKind, converted
from tilefold.torch._support import RULES


class RegionFunction:
    def __init__(self, inputs: list[Node], nodes: list[Node], results: list[Node]) -> None:
        # Tracing waits for the first call, and by then the nodes have been erased.
        self._graph = Graph()
        copies = {node: self._graph.placeholder(node.name) for node in inputs}
        for node in inputs:
            copies[node].meta["val"] = example(node)
        for node in nodes:
            copies[node] = self._graph.node_copy(node, copies.__getitem__)
        self._results = [copies[node] for node in results]

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        return self._evaluate(_lowered, arguments)

    def run_eagerly(self, *arguments: Any) -> tuple[Any, ...]:
        return self._evaluate(lambda node, args, kwargs: node.target(*args, **kwargs), arguments)

    def _evaluate(self, apply: Callable[[Node, Any, Any], Any], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        values = dict(zip(self._graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in self._graph.nodes:
            if node.op == "call_function":
                values[node] = apply(node, *map_arg((node.args, node.kwargs), values.__getitem__))
        return tuple(values[node] for node in self._results)


def _lowered(node: Node, args: Any, kwargs: Any) -> Any:
    if picks_a_result(node):
        value = args[0][args[1]]
    else:
        rule = RULES[str(node.target)]
        value = rule.lower(node, *args, **kwargs)
        if rule.kind is RuleKind.VIEW or isinstance(value, tuple):
            return value
    return converted(value, DTYPES[example(node).dtype])
