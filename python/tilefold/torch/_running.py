"""Runs a region on tensors."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tilefold import _core
from tilefold._fuse import Traces
from tilefold.torch import _team
from tilefold.torch._graphs import DTYPES

_CPU = torch.device("cpu")


class _TracesWithOuts(Traces):
    def run_into(self, values: tuple[Any, ...], outs: tuple[NDArray[Any], ...]) -> None:
        """The values are known to be plain, which spares `run` from sorting them at every call."""
        if _core.run_fused(self._plain, values, outs) is NotImplemented:
            self.run(values, outs)


def runner_of(name: str, formula: Callable[..., Any], dtypes: list[torch.dtype]) -> Callable[..., list[Any]]:
    """A function of the results' shapes and strides, and of the formula's arguments."""
    traces = _TracesWithOuts(name, formula)

    def run(layouts: tuple[tuple[Any, Any], ...], *arguments: Any) -> list[Any]:
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
            for (shape, strides), dtype in zip(layouts, dtypes, strict=True)
        ]
        values = tuple([_elements(value) if isinstance(value, torch.Tensor) else value for value in arguments])
        _team.borrow()
        try:
            traces.run_into(values, tuple(map(_elements, results)))
        finally:
            _team.give_back()
        return results

    run.__name__ = run.__qualname__ = name
    return run


def _elements(tensor: torch.Tensor) -> NDArray[Any]:
    """A view that must not outlive the tensor. `Tensor.numpy` would forbid resizing the tensor ever after."""
    dtype, address = DTYPES[tensor.dtype], tensor.data_ptr()
    if tensor.numel() == 0:
        return np.empty(tensor.shape, dtype)
    size = dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": dtype.str,
        "shape": tensor.shape,
        "strides": None if tensor.is_contiguous() else tuple([stride * size for stride in tensor.stride()]),
    }
    array = np.asarray(types.SimpleNamespace(__array_interface__=interface))
    return array.view(dtype) if dtype.kind == "V" else array
