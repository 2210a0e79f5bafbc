"""Takes distilgpt2's real weights and activations through layer norm and log-softmax, beside PyTorch.

The model comes from the Hugging Face hub, or from the folder given as the argument. Fails if the two disagree.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilefold as fold

TEXT = (
    "A formula that is written for whole arrays makes a temporary array at every step. Memory, not arithmetic, then "
    "sets its speed, and a compiler that fuses the steps can read each number once. "
) * 8
TOLERANCE = 1e-5  # Of the largest value.


@fold.fuse
def mean_loss(logits: Any, targets: Any) -> Any:
    """The cross-entropy of the next tokens, which reads the logits once and stores no probability."""
    is_target = fold.arange(logits.shape[-1]) == targets[:, None]
    return np.mean(fold.logsumexp(logits, axis=-1) - np.sum(logits, axis=-1, where=is_target))


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=20)) * 1e6


def compare(name: str, ours: Callable[..., Any], theirs: Callable[..., Any], *operands: Any) -> None:
    """Prints both errors against PyTorch in float64, and both times."""
    right = theirs(*(x.double() if x.is_floating_point() else x for x in operands))
    results = [function(*operands) for function in (ours, theirs)]
    errors = [float((result - right).abs().max() / right.abs().max()) for result in results]
    times = [microseconds(partial(function, *operands)) for function in (ours, theirs)]
    print(f"{name:22}{errors[0]:10.1e}{errors[1]:10.1e}{times[0]:10.0f}{times[1]:10.0f}")
    torch.testing.assert_close(*results, rtol=0, atol=TOLERANCE * float(right.abs().max()))


def main(source: str = "distilbert/distilgpt2") -> None:
    model = AutoModelForCausalLM.from_pretrained(source).eval()
    tokens = AutoTokenizer.from_pretrained(source)(TEXT, return_tensors="pt").input_ids
    norms = {name: module for name, module in model.named_modules() if isinstance(module, torch.nn.LayerNorm)}
    activations: dict[Any, Any] = {}
    for module in norms.values():
        module.register_forward_pre_hook(lambda module, inputs: activations.update({module: inputs[0]}))
    logits = model(tokens).logits[0]

    print(f"{f'{len(logits)} tokens':22}{'error':>20}{'µs':>20}\n{'':22}" + f"{'Tilefold':>10}{'PyTorch':>10}" * 2)
    for name, module in norms.items():
        compare(
            name,
            partial(fold.layer_norm, eps=module.eps),
            lambda x, weight, bias, eps=module.eps: functional.layer_norm(x, weight.shape, weight, bias, eps),
            activations[module],
            module.weight,
            module.bias,
        )
    compare("log-softmax", fold.log_softmax, lambda x: x.log_softmax(-1), logits)
    compare("loss, fused", mean_loss, functional.cross_entropy, logits[:-1], tokens[0, 1:])


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
