"""Symbolic sizes and strides, computed from the numbers that a graph is called with."""

from typing import Any

import torch
from torch.fx import Graph, Proxy
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tilefold.torch._graphs import example


class Sizes:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        tracer = GraphAppendingTracer(graph)
        self._symbols = {
            size.node.expr: Proxy(node, tracer)
            for node in graph.find_nodes(op="placeholder")
            if isinstance(size := example(node), torch.SymInt) and size.node.expr.is_Symbol
        }
        self._computed: dict[Any, Any] = {}

    def can_compute(self, size: Any) -> bool:
        return isinstance(size, int) or size.node.expr.free_symbols <= self._symbols.keys()

    def argument_for(self, size: Any) -> Any:
        """The size as an integer, or as a node that computes it at the start of the graph."""
        if isinstance(size, int):
            return size
        expression = size.node.expr
        if expression.is_number:
            return int(expression)
        if expression not in self._computed:
            first = next(node for node in self._graph.nodes if node.op != "placeholder")
            with self._graph.inserting_before(first):
                node = sympy_interp(PythonReferenceAnalysis, self._symbols, expression).node
            node.meta["val"] = size
            self._computed[expression] = node
        return self._computed[expression]

    def answer_queries(self) -> None:
        """Computes queried sizes from symbols, so that a tensor is not stored just to be asked its size."""
        for query in (torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default):
            for node in self._graph.find_nodes(op="call_function", target=query):
                if self.can_compute(size := example(node)):
                    answer = self.argument_for(size)
                    for user in list(node.users):
                        user.args, user.kwargs = _replaced((user.args, user.kwargs), node, answer)
                    self._graph.erase_node(node)


def _replaced(arguments: Any, old: Any, new: Any) -> Any:
    return torch.fx.map_arg(arguments, lambda node: new if node is old else node)
