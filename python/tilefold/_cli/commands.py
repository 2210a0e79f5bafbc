"""What each command does, given its parsed arguments."""

import itertools
import json
import statistics
import threading
import time
import timeit
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold
from tilefold import _core, _platforms
from tilefold._cli.formulas import is_model, read_formula
from tilefold._cli.printing import print_results
from tilefold._cli.replacing import replacing
from tilefold._cli.results import inputs_at, result_arrays
from tilefold._functions.trace_cache import traced_once
from tilefold._tools.explain import inputs_of, traced_call
from tilefold._tools.progress import progress_bar

_QUIET_SECONDS = 0.5
_BENCH_SAMPLES = 9
_BENCH_FORMULAS = [
    "sum(x, axis=1)",
    "var(x, axis=0)",
    "sqrt(sum(x * x, axis=1))",
    "(x - mean(x, axis=1, keepdims=True)) / std(x, axis=1, keepdims=True)",
    "cumsum(x, axis=1)",
]
_BENCH_OPERAND = "x=float32:4096x2048"


def _with_progress(work: Callable[[], Any]) -> Any:
    """Runs `work` on another thread, so that this one can draw the progress bar and receive Ctrl-C."""
    progress = _core.Progress()
    outcome: list[Any] = []

    def watched() -> None:
        try:
            outcome.append(progress.watch(work))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=watched, daemon=True)
    thread.start()
    thread.join(_QUIET_SECONDS)
    if thread.is_alive():
        with progress_bar("Running") as show:
            while thread.is_alive():
                show(progress.fraction)
                thread.join(0.1)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def run(args: Namespace) -> None:
    formula = read_formula(args.expression, args.operands, needs_data=True)
    for name, operand in formula.operands.items():
        if isinstance(operand, fold.Spec):
            raise ValueError(f"{name} is only a shape, and run needs a file")
    if args.output is None:
        results = _with_progress(lambda: traced_once(formula)(formula.operands))
        print_results(dict(zip(formula.results, results, strict=True)))
        return
    traced, values = traced_call(formula, inputs_of(formula, (formula.operands,), {}), only_plans=False)
    with result_arrays(Path(args.output), formula.results, formula.files()) as arrays:
        _with_progress(lambda: _core.run_into_drafts(traced, values, tuple(arrays)))


def explain(args: Namespace) -> None:
    formula = read_formula(args.expression, args.operands)
    plan = fold.explain(traced_once(formula), formula.operands, platform=args.platform)
    if args.svg:
        platform_files = [] if args.platform in fold.Platform.names() else [Path(args.platform)]
        if same := inputs_at(Path(args.svg), itertools.chain(formula.files(), platform_files)):
            raise ValueError(f"--svg {args.svg} would replace the input {same[0]}; choose another file")
        with replacing(Path(args.svg)) as draft:
            draft.write_text(plan.to_svg(), encoding="utf-8")
    print(plan.to_json() if args.json else plan)


def _fills(words: list[str]) -> dict[str, float]:
    try:
        return {name: float(fill) for name, fill in (word.split("=") for word in words)}
    except ValueError:
        raise ValueError("--optional takes a name and a number, as in bias=0") from None


def emit(args: Namespace) -> None:
    if args.dtypes and is_model(args.expression):
        raise ValueError("a model fixes its own dtypes, so --dtypes is not for it")
    formula = read_formula(args.expression, args.operands)

    # Calling the formula reads the results' shapes, which would make their extents fixed instead of symbolic.
    def results_of(operands: dict[str, Any]) -> Any:
        results = formula.named_results(operands)
        return tuple(results.values()) if "arr_0" in results and not is_model(args.expression) else results

    results_of.__name__ = formula.__name__
    paths = fold.emit(
        results_of,
        formula.operands,
        directory=args.output,
        dtypes=args.dtypes and args.dtypes.split(","),
        optional=_fills(args.optional),
        **{key: getattr(args, key) for key in ("target", "name", "form", "axes", "noop_with_empty_axes", "overwrite")},
        gradient=args.gradient,
    )
    print(f"wrote {len(paths)} files; start at {Path(args.output, 'README.md')}")


def simulate(args: Namespace) -> None:
    simulation = fold.simulate(args.project, *map(str.lstrip, args.arguments), platform=args.platform)
    print(simulation, end="", flush=True)
    if simulation.status != 0:
        raise ValueError(f"the program ended with status {simulation.status}")


def tune(args: Namespace) -> None:
    formula = read_formula(args.expression, args.operands)
    report = fold.tune(traced_once(formula), formula.operands, candidates=args.candidates, samples=args.samples)
    for trial in report.trials:
        print(trial.problem.partition(": ")[2].partition(", weight")[0].replace("kernel; ", "the kernel from "))
        for i, (candidate, seconds) in enumerate(zip(trial.candidates, trial.seconds, strict=True)):
            notes = ["the solver's"] * (i == 0) + ["kept"] * (i == trial.winner)
            print(f"  {_duration(seconds):>10}  {candidate}  {', '.join(notes)}".rstrip())
    print(
        f"{_duration(report.untuned_seconds)} untuned, {_duration(report.tuned_seconds)} tuned; stored in {report.file}"
    )


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def _median_seconds(call: Callable[[], Any]) -> float:
    call()
    start = time.perf_counter()
    call()
    runs = max(int(0.01 / (time.perf_counter() - start)), 1)
    return statistics.median(timeit.repeat(call, number=runs, repeat=_BENCH_SAMPLES)) / runs


def _bench_one(text: str, words: list[str]) -> dict[str, Any]:
    formula = read_formula(text, words)
    operands, fused = formula.examples(), traced_once(formula)
    seconds = _median_seconds(lambda: fused(operands))
    moved = sum(
        kernel.bytes_read + kernel.bytes_written for kernel in fold.explain(traced_once(formula), operands).kernels
    )
    try:
        with np.errstate(all="ignore"):
            numpy_seconds = _median_seconds(lambda: formula.in_numpy(operands))
    except (ValueError, TypeError, AttributeError, MemoryError):
        numpy_seconds = None
    return {"expression": text, "seconds": seconds, "bytes": moved, "numpy_seconds": numpy_seconds}


def bench(args: Namespace) -> None:
    texts = [args.expression] if args.expression else _BENCH_FORMULAS
    rows = [_bench_one(text, args.operands if args.expression else [_BENCH_OPERAND]) for text in texts]
    if args.json:
        print(json.dumps(rows, indent=2))
        return
    print(f"{'Tilefold':>11}{'GB/s':>7}{'NumPy':>11}{'ratio':>7}  {'' if args.expression else _BENCH_OPERAND}".rstrip())
    for row in rows:
        ours, theirs = row["seconds"], row["numpy_seconds"]
        beside = f"{_duration(theirs):>11}{theirs / ours:7.1f}" if theirs else f"{'cannot':>11}{'':7}"
        print(f"{_duration(ours):>11}{row['bytes'] / ours / 1e9:7.1f}{beside}  {row['expression']}")


def platforms(args: Namespace) -> None:
    chosen = [_platforms.platform_from(name) for name in ([args.platform] if args.platform else fold.Platform.names())]
    if args.json:
        print(json.dumps(list(map(_platforms.fields_of, chosen)), indent=2))
    elif args.platform:
        print(_platforms.to_toml(chosen[0]), end="")
    else:
        keys = ("cores", "local_bytes", "block_bytes", "cache_line_bytes", "vector_bytes")
        print(f"{'name':12}" + "  ".join(keys))
        for platform in chosen:
            print(f"{platform.name:12}" + "  ".join(f"{getattr(platform, key):{len(key)}}" for key in keys))


def cache(args: Namespace) -> None:
    if args.action == "clear":
        fold.clear_cache()
    if args.action == "clear-tunings":
        fold.clear_tunings()
    info = fold.cache_info()
    sizes = [path.stat().st_size for path in Path(info.directory).glob("*.tilefold-kernel")] if info.directory else []
    print(f"directory  {info.directory or 'none'}")
    print(f"kernels    {len(sizes)}, in {sum(sizes)} bytes")
    print(f"tunings    {info.tunings}")
