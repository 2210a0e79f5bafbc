"""Spells the operations of backward graphs with those that regions have rules for."""

from typing import Any

import torch
from torch._decomp import get_decompositions

aten = torch.ops.aten

_MEAN = 1  # ATen's number for that reduction of a loss.
_SPELLED_BY_PYTORCH = """
    _log_softmax_backward_data _softmax_backward_data native_layer_norm_backward native_group_norm_backward
    native_dropout_backward mse_loss_backward elu_backward gelu_backward hardsigmoid_backward hardswish_backward
    hardtanh_backward leaky_relu_backward logit_backward mish_backward sigmoid_backward silu_backward softplus_backward
    tanh_backward threshold_backward select_backward slice_backward
"""


def _nll_loss_backward(
    cotangent: Any, x: Any, labels: Any, weight: Any, reduction: int, ignored: int, total_weight: Any
) -> Any:
    """As a comparison, which fuses with the softmax's gradient. PyTorch's own spelling fills an array with zeros."""
    if x.ndim != 2:
        return NotImplemented
    is_kept = labels != ignored
    share = cotangent / total_weight if reduction == _MEAN else cotangent
    if weight is not None:
        share = share * weight[torch.where(is_kept, labels, 0)]
    is_label = torch.arange(x.shape[1], device=x.device) == labels[:, None]
    return torch.where(is_label, torch.where(is_kept, -share, 0)[:, None], 0)


def _on_cpu(decomposition: Any) -> Any:
    """Regions run only on a CPU, and elsewhere PyTorch's own kernel is quicker than its parts."""
    return lambda x, *args, **kwargs: decomposition(x, *args, **kwargs) if x.device.type == "cpu" else NotImplemented


_ALL = get_decompositions([getattr(aten, name) for name in _SPELLED_BY_PYTORCH.split()])
DECOMPOSITIONS = {
    key: _on_cpu(each) for key, each in (_ALL | {aten.nll_loss_backward.default: _nll_loss_backward}).items()
}
