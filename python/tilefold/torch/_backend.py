"""Takes a graph from Dynamo, and has AOTAutograd turn it into ATen operations without side effects."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule

from tilefold.torch._calls import cheapen_calls
from tilefold.torch._graphs import tensors_in
from tilefold.torch._partition import partition
from tilefold.torch._report import Report, report_on
from tilefold.torch._rewrite import rewrite
from tilefold.torch._sizes import Sizes

_Listener = Callable[[Report], object]


def compile_graph(
    module: GraphModule, example_inputs: list[Any], *, mode: str | None = None, options: dict[str, Any] | None = None
) -> Any:
    """Fuses what it can of a graph for inference. `options={"report": f}` calls `f` with each graph's `Report`."""
    listener = _listener_in(mode, options or {})
    if _records_gradients(module):
        return _left_for_gradients(module, listener)
    return aot_autograd(
        inference_compiler=lambda graph, _: make_boxed_func(_fused(graph, listener)),
        fw_compiler=lambda graph, _: make_boxed_func(_left_for_gradients(graph, listener)),
        bw_compiler=lambda graph, _: make_boxed_func(graph.forward),
        keep_inference_input_mutations=True,
    )(module, example_inputs)


def _listener_in(mode: str | None, options: dict[str, Any]) -> _Listener:
    if mode is not None:
        raise ValueError(f"tilefold: mode is {mode!r}; this back end has no modes")
    if unknown := sorted(options.keys() - {"report"}):
        raise ValueError(f"tilefold: options has {unknown}; the only option is 'report'")
    listener: _Listener = options.get("report", lambda report: None)
    if not callable(listener):
        raise TypeError(f"tilefold: the option 'report' is {listener!r}; expected a function, such as print")
    return listener


def _records_gradients(module: GraphModule) -> bool:
    """Whether any value in the graph needs gradients.

    The grad mode on entry would not tell, since the graph may change it.
    """
    computed = [node.meta.get("example_value") for node in module.graph.nodes if node.op != "placeholder"]
    return any(tensor.grad_fn is not None for tensor in tensors_in(computed))


@functools.cache
def _warn_of_gradients() -> None:
    warnings.warn(
        "tilefold: graphs that need gradients are left to PyTorch; for inference, call the model under torch.no_grad()",
        stacklevel=1,
    )


def _left_for_gradients(module: GraphModule, listener: _Listener) -> Any:
    _warn_of_gradients()
    listener(report_on([], dict.fromkeys(module.graph.nodes, "the graph needs gradients")))
    return module.forward


def _fused(module: GraphModule, listener: _Listener) -> Any:
    sizes = Sizes(module.graph)
    sizes.answer_queries()
    regions, reasons = partition(module.graph, sizes)
    listener(report_on(regions, reasons))
    rewrite(module.graph, regions, sizes)
    cheapen_calls(module.graph)
    module.graph.lint()
    return GraphModule(module, module.graph).forward
