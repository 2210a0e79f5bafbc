"""Runs a region on tensors."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tilefold import _core
from tilefold._delegates import torch_team
from tilefold._functions.trace_cache import TraceCache
from tilefold._trace.operations import Operation
from tilefold.torch._graphs import DTYPES
from tilefold.torch._region_function import RegionFunction

_CPU = torch.device("cpu")
# glibc maps a block of this size anew each time, so that every page of it faults.
_FRESH_BYTES = 32 << 20


class _TracesWithOuts(TraceCache):
    def run_into(self, values: tuple[Any, ...], outs: tuple[NDArray[Any], ...]) -> None:
        """Like `run`, but skips classifying the values, which are always NumPy arrays or numbers."""
        if self._plain.run(values, outs) is NotImplemented:
            self.run(values, outs)


def runner_of(name: str, formula: RegionFunction, dtypes: list[torch.dtype]) -> Callable[..., list[Any]]:
    """Makes the function that runs a region. It takes the results' shapes and strides, and then the region's inputs."""
    traces = _TracesWithOuts(Operation(name, formula))

    def run(layouts: tuple[tuple[Any, Any], ...], *arguments: Any) -> list[Any]:
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
            for (shape, strides), dtype in zip(layouts, dtypes, strict=True)
        ]
        for result in results:
            if result.nbytes >= _FRESH_BYTES:
                _core.ask_for_huge_pages(result.data_ptr(), result.nbytes)
        values = tuple([_elements(value) if isinstance(value, torch.Tensor) else value for value in arguments])
        torch_team.borrow()
        try:
            traces.run_into(values, tuple(map(_elements, results)))
        except ValueError:
            formula.run_eagerly(*arguments)  # An index is out of range, and the caller expects PyTorch's own error.
            raise
        finally:
            torch_team.give_back()
        return results

    run.__name__ = run.__qualname__ = name
    return run


def _elements(tensor: torch.Tensor) -> NDArray[Any]:
    """Views a tensor's memory. After `Tensor.numpy`, the tensor could never be resized."""
    return _view_at(tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())


# A view owns no memory, so it is valid for any later tensor with the same address and layout. The cache hits often,
# since weights do not move and activations reuse addresses.
@functools.lru_cache(maxsize=4096)
def _view_at(address: int, kind: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
    dtype = DTYPES[kind]
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": dtype.str,
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface)).view(dtype)
