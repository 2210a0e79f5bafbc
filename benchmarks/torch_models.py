#!/usr/bin/env python3
"""Pretrained models in eager PyTorch, under our back end and under Inductor: compile time, error and latency.

Each compile time is a first call in a new process with empty caches. Latencies are taken in one more process, in which
the contenders take turns, so that a change in the machine's speed touches all alike.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

MODELS = {"distilbert/distilgpt2": "AutoModelForCausalLM", "distilbert/distilbert-base-uncased": "AutoModel"}
BACKENDS = ("tilefold", "inductor")
# Batch and tokens. The first is the one that is compiled for; its batch is not 1, which PyTorch would specialise on.
SHAPES = ((2, 16), (2, 128))


def load(name: str) -> tuple[Callable[..., Any], list[Any]]:
    """The model as a function of tokens, and tokens of each shape."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = getattr(transformers, MODELS[name]).from_pretrained(name).eval()
    model.config.use_cache = False
    return lambda tokens: model(tokens)[0], [torch.randint(model.config.vocab_size, shape) for shape in SHAPES]


def compiled(model: Callable[..., Any], backend: str) -> Any:
    import torch

    return torch.compile(model, backend=backend, dynamic=True)


def seconds(call: Callable[..., Any], tokens: Any) -> float:
    start = time.perf_counter()
    call(tokens)
    return time.perf_counter() - start


def first_call(name: str, backend: str) -> float:
    model, batches = load(name)
    model(batches[0])  # Reads the weights from disk.
    return seconds(lambda tokens: compiled(model, backend)(tokens), batches[0])


def on_own_pool(call: Callable[..., Any], tokens: Any) -> Any:
    """What borrowing PyTorch's threads is worth."""
    with mock.patch("tilefold.torch._team._TEAM", (0, 0)):
        return call(tokens)


def latencies(name: str, backends: list[str], budget_seconds: float) -> list[dict[str, Any]]:
    model, batches = load(name)
    contenders = {"eager": model} | {backend: compiled(model, backend) for backend in backends}
    if "tilefold" in backends:
        contenders["tilefold, own pool"] = functools.partial(on_own_pool, contenders["tilefold"])
    rows = []
    for tokens in batches:
        expected = model(tokens)
        errors = {label: (call(tokens) - expected).abs().max().item() for label, call in contenders.items()}
        times: dict[str, list[float]] = {label: [] for label in contenders}
        deadline = time.perf_counter() + budget_seconds
        while time.perf_counter() < deadline:
            for label, call in contenders.items():
                times[label].append(seconds(call, tokens))
        for label, taken in times.items():
            ratios = [ours / eager for ours, eager in zip(taken, times["eager"], strict=True)]
            rows.append(
                {
                    "shape": "x".join(map(str, tokens.shape)),
                    "contender": label,
                    "ms": statistics.median(taken) * 1e3,
                    "ratios": statistics.quantiles(ratios, n=4),
                    "rounds": len(taken),
                    "error": errors[label],
                    "largest": expected.abs().max().item(),
                }
            )
    return rows


def in_new_process(cache: str, *call: Any) -> Any:
    # Inductor keeps its precompiled headers under TMPDIR, whatever its cache directory is.
    variables = dict.fromkeys(("TILEFOLD_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), cache)
    command = [sys.executable, __file__, "--call", json.dumps(call)]
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--only", choices=("compile", "latency"))
    parser.add_argument("--seconds", type=float, default=30, help="spent on the latencies of each shape")
    parser.add_argument("--cache", help="a directory in which the latency runs keep their kernels")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        function, *arguments = options.call
        print(json.dumps(globals()[function](*arguments)))
        return

    for name in options.models:
        print(name)
        for backend in options.backends if options.only != "latency" else ():
            with tempfile.TemporaryDirectory() as cache:
                print(f"  {backend} compiles in {in_new_process(cache, 'first_call', name, backend):.1f} s", flush=True)
        if options.only == "compile":
            continue
        with contextlib.nullcontext(options.cache) if options.cache else tempfile.TemporaryDirectory() as cache:
            for row in in_new_process(cache, "latencies", name, options.backends, options.seconds):
                print(
                    "  {shape:6} {contender:19} {ms:7.1f} ms, {ratios[1]:.3f} of eager (quartiles {ratios[0]:.3f} and "
                    "{ratios[2]:.3f} of {rounds}), error {error:.1e} in values up to {largest:.0f}".format(**row)
                )


if __name__ == "__main__":
    main()
