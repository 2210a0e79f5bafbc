"""The back end of `torch.compile(model, backend="tilefold")`."""

from tilefold.torch._backend import compile_graph
from tilefold.torch._report import Report

__all__ = ["Report", "compile_graph"]
