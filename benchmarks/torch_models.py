#!/usr/bin/env python3
"""Pretrained models in eager PyTorch, under our back end and under Inductor: compile time, error and latency.

Each compile time is a first call in a new process with empty caches. Latencies are taken in one more process, in which
the contenders take turns, so that a change in the machine's speed touches all alike.
"""

import argparse
import contextlib
import json
import operator
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

MODELS = {"distilbert/distilgpt2": "AutoModelForCausalLM", "distilbert/distilbert-base-uncased": "AutoModel"}
BACKENDS = ("tilefold", "inductor")
# Batch and tokens. The first is the one that is compiled for; its batch is not 1, which PyTorch would specialise on.
SHAPES = ((2, 16), (2, 128))
REGION_SHAPE = (1024, 768)
PARTS = ("compile", "latency", "regions")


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


def on_own_pool(call: Callable[..., Any]) -> Callable[..., Any]:
    """Shows what borrowing PyTorch's threads is worth."""
    from tilefold.torch import _team

    def run(x: Any) -> Any:
        team, _team._TEAM = _team._TEAM, _team._NO_TEAM
        result = call(x)
        _team._TEAM = team
        return result

    return run


def contenders_for(function: Callable[..., Any], backends: list[str]) -> dict[str, Callable[..., Any]]:
    contenders = {"eager": function} | {backend: compiled(function, backend) for backend in backends}
    if "tilefold" in backends:
        contenders["tilefold, own pool"] = on_own_pool(contenders["tilefold"])
    return contenders


def race(title: str, contenders: dict[str, Callable[..., Any]], x: Any, budget_seconds: float) -> list[str]:
    import torch

    expected, square, order = contenders["eager"](x), torch.ones(128, 128), random.Random(0)
    errors = {label: (call(x) - expected).abs().max().item() for label, call in contenders.items()}
    times: dict[str, list[float]] = {label: [] for label in contenders}
    deadline = time.perf_counter() + budget_seconds
    while time.perf_counter() < deadline or len(times["eager"]) < 3:
        for label in order.sample(list(contenders), len(contenders)):
            square @ square  # Leaves PyTorch's threads spinning, as they are all through a model.
            times[label].append(seconds(contenders[label], x))
    lines = [f"  {title} {tuple(x.shape)}: {len(times['eager'])} rounds, values up to {expected.abs().max():.0f}"]
    for label, taken in times.items():
        low, middle, high = statistics.quantiles(map(operator.truediv, taken, times["eager"]), n=4)
        lines.append(
            f"    {label:19}{statistics.median(taken) * 1e3:8.2f} ms, {middle:.3f} of eager "
            f"(quartiles {low:.3f} and {high:.3f}), error {errors[label]:.1e}"
        )
    return lines


def model_latencies(name: str, backends: list[str], budget_seconds: float) -> list[str]:
    model, batches = load(name)
    contenders = contenders_for(model, backends)
    return [line for tokens in batches for line in race("tokens", contenders, tokens, budget_seconds)]


def region_latencies(backends: list[str], budget_seconds: float) -> list[str]:
    import torch

    torch.manual_seed(0)
    regions = {
        "scaled softmax": lambda x: (x * 0.125).softmax(-1),
        "RMS norm, spelled out": lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6),
        "GELU, spelled out": lambda x: 0.5 * x * (1 + torch.tanh(0.79788456 * (x + 0.044715 * x**3))),
    }
    x = torch.randn(REGION_SHAPE)
    return [
        line for title, f in regions.items() for line in race(title, contenders_for(f, backends), x, budget_seconds)
    ]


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
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seconds", type=float, default=30, help="spent on the latencies of each shape")
    parser.add_argument("--cache", help="a directory in which the latency runs keep their kernels")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        function, *arguments = options.call
        print(json.dumps(globals()[function](*arguments)))
        return

    with contextlib.nullcontext(options.cache) if options.cache else tempfile.TemporaryDirectory() as cache:
        for name in options.models:
            print(name, flush=True)
            for backend in options.backends if "compile" in options.parts else ():
                with tempfile.TemporaryDirectory() as empty:
                    print(f"  {backend} compiles in {in_new_process(empty, 'first_call', name, backend):.1f} s")
            if "latency" in options.parts:
                print(*in_new_process(cache, "model_latencies", name, options.backends, options.seconds), sep="\n")
        if "regions" in options.parts:
            lines = in_new_process(cache, "region_latencies", options.backends, options.seconds / 10)
            print("single regions", *lines, sep="\n")


if __name__ == "__main__":
    main()
