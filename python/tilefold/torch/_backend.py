"""Takes a graph from Dynamo, and has AOTAutograd turn it into ATen operations without side effects."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen
from torch.utils.checkpoint import CheckpointPolicy

from tilefold.torch._calls import cheapen_calls
from tilefold.torch._decompositions import DECOMPOSITIONS
from tilefold.torch._partition import partition
from tilefold.torch._report import Report, report_on
from tilefold.torch._rewrite import rewrite
from tilefold.torch._sizes import Sizes

_Listener = Callable[[Report], object]
_COMPARISONS = {getattr(torch.ops.aten, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def compile_graph(
    module: GraphModule, example_inputs: list[Any], *, mode: str | None = None, options: dict[str, Any] | None = None
) -> Any:
    """Fuses what it can of a graph and of its backward graph. `options={"report": f}` calls `f` with each `Report`."""
    listener = _listener_in(mode, options or {})
    return aot_autograd(
        fw_compiler=lambda graph, _: _fused(graph, listener),
        partition_fn=_forward_and_backward,
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )(module, example_inputs)


def _forward_and_backward(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Cuts the joint graph so that cheap values are computed again, unless they are compared with each other.

    A median's gradient goes to the elements that equal it. If PyTorch computed those in one graph and Tilefold in the
    other, their last bits could differ, and none would be found.
    """
    for node in joint.graph.nodes:
        if getattr(node.target, "overloadpacket", None) in _COMPARISONS and len(node.all_input_nodes) == 2:
            for operand in filter(_is_computed_float, node.all_input_nodes):
                operand.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def _is_computed_float(node: Node) -> bool:
    value = node.meta.get("val")
    return node.op == "call_function" and isinstance(value, torch.Tensor) and value.is_floating_point()


def _listener_in(mode: str | None, options: dict[str, Any]) -> _Listener:
    if mode is not None:
        raise ValueError(f"tilefold: mode is {mode!r}; this back end has no modes")
    if unknown := sorted(options.keys() - {"report"}):
        raise ValueError(f"tilefold: options has {unknown}; the only option is 'report'")
    listener: _Listener = options.get("report", lambda report: None)
    if not callable(listener):
        raise TypeError(f"tilefold: the option 'report' is {listener!r}; expected a function, such as print")
    return listener


def _fused(module: GraphModule, listener: _Listener) -> Any:
    sizes = Sizes(module.graph)
    sizes.answer_queries()
    regions, reasons = partition(module.graph, sizes)
    listener(report_on(regions, reasons))
    rewrite(module.graph, regions, sizes)
    cheapen_calls(module.graph)
    module.graph.lint()
    # The graph takes its inputs out of a list, so that it can free each saved tensor after its last use.
    module.graph.set_codegen(_BoxedCodeGen())
    forward = GraphModule(module, module.graph).forward

    def run(inputs: list[Any]) -> Any:
        return forward(inputs)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
