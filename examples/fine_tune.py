"""Fine-tunes distilgpt2 for some steps: eagerly, with Inductor, and through Tilefold's back end.

The model comes from the Hugging Face hub, or from the folder given as the argument. Each way runs in a process of its
own, so that its peak memory is its own. Fails unless Tilefold's losses follow eager's.
"""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

STEPS = 8
BATCH, LENGTH = 4, 128
TOLERANCE = 1e-3
TEXT = (
    "A formula that is written for whole arrays makes a temporary array at every step. Memory, not arithmetic, then "
    "sets its speed, and a compiler that fuses the steps can read each number once. The gradient of a sum is a "
    "broadcast, and the gradient of a broadcast is a sum. "
)


class Run(NamedTuple):
    losses: list[float]
    first_seconds: float
    step_seconds: float
    peak_megabytes: float


def fine_tune(source: str, backend: str) -> Run:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    # Without dropout, the three runs do the same arithmetic.
    model = AutoModelForCausalLM.from_pretrained(source, use_cache=False).eval()
    tokens = AutoTokenizer.from_pretrained(source)(TEXT, return_tensors="pt").input_ids[0]
    batches = tokens.repeat(STEPS * BATCH * LENGTH // len(tokens) + 1)[: STEPS * BATCH * LENGTH]
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)

    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        return model(batch, labels=batch).loss

    compiled = loss_of if backend == "eager" else torch.compile(loss_of, backend=backend)
    losses, seconds = [], []
    for batch in batches.view(STEPS, BATCH, LENGTH):
        start = time.perf_counter()
        loss = compiled(batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    # Not `ru_maxrss`, which a process inherits from its parent.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return Run(losses, seconds[0], statistics.median(seconds[1:]), peak)


def main(source: str = "distilbert/distilgpt2") -> None:
    runs = {}
    print(f"{'':10}{'first, s':>10}{'step, s':>10}{'peak, MiB':>11}  losses")
    for backend in ("eager", "inductor", "tilefold"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            run = runs[backend] = process.submit(fine_tune, source, backend).result()
        losses = " ".join(f"{loss:.4f}" for loss in run.losses)
        print(f"{backend:10}{run.first_seconds:10.1f}{run.step_seconds:10.2f}{run.peak_megabytes:11.0f}  {losses}")
    difference = max(
        abs(ours - theirs) for ours, theirs in zip(runs["tilefold"].losses, runs["eager"].losses, strict=True)
    )
    print(f"Tilefold's losses are within {difference:.1e} of eager's")
    sys.exit(difference > TOLERANCE)


if __name__ == "__main__":
    main(*sys.argv[1:])
