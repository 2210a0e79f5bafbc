"""Samples text from distilgpt2, keeping at each step the likeliest tokens that together have probability p.

The model comes from the Hugging Face hub, or from the folder given as the argument. Fails if PyTorch, in float64,
would keep other tokens.
"""

import sys
import timeit
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilefold as fold

PROMPTS = [
    "The fastest way to add numbers is",
    "A river carries everything that came",
    "She opened the old notebook and",
]
TOP_P = 0.9
NEW_TOKENS = 20


@fold.fuse
def nucleus(sorted_logits: Any, p: float) -> Any:
    """True for each token whose betters sum to less than p. One kernel."""
    return fold.cumsum(fold.softmax(sorted_logits), axis=-1, exclusive=True) < p


@fold.fuse
def draw(sorted_logits: Any, kept: Any, uniform: Any) -> Any:
    """The place at which the running sum, which never steps down, passes a uniform number."""
    running = fold.cumsum(fold.softmax(sorted_logits, where=kept), axis=-1)
    return np.sum(running < uniform * running[:, -1:], axis=-1, keepdims=True)


def nucleus_in_pytorch(sorted_logits: Any, p: float) -> Any:
    probabilities = sorted_logits.softmax(-1)
    return probabilities.cumsum(-1) - probabilities < p


def main(source: str = "distilbert/distilgpt2") -> None:
    model = AutoModelForCausalLM.from_pretrained(source).eval()
    tokenizer = AutoTokenizer.from_pretrained(source)
    torch.manual_seed(0)
    for prompt in PROMPTS:
        tokens = tokenizer(prompt, return_tensors="pt").input_ids
        for _ in range(NEW_TOKENS):
            sorted_logits, order = model(tokens).logits[:, -1].sort(descending=True)
            kept = nucleus(sorted_logits, TOP_P)
            least, most = (nucleus_in_pytorch(sorted_logits.double(), TOP_P + slack) for slack in (-1e-6, 1e-6))
            if (least & ~kept).any() or (kept & ~most).any():
                sys.exit(f"{int(kept.sum())} tokens were kept; expected {int(least.sum())} to {int(most.sum())}")
            tokens = torch.cat([tokens, order.gather(1, draw(sorted_logits, kept, torch.rand(1, 1)))], 1)
        print(repr(tokenizer.decode(tokens[0])))

    batch = model(tokens).logits[0].sort(descending=True).values
    print(f"\n{fold.explain(nucleus, batch, TOP_P)}\n")
    for name, function in (("Tilefold", nucleus), ("PyTorch", nucleus_in_pytorch)):
        seconds = min(timeit.repeat(partial(function, batch, TOP_P), number=1, repeat=50))
        print(f"{name:9}{seconds * 1e6:7.0f} µs for {len(batch)} positions of {batch.shape[1]} tokens")


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
