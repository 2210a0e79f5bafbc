"""What each command does, given its parsed arguments."""

import itertools
import json
import statistics
import time
import timeit
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold
from tilefold import _core, _platforms
from tilefold._cli.csv_text import Hints
from tilefold._cli.dimensions import Dimensions
from tilefold._cli.formats import open_archive
from tilefold._cli.formulas import is_model, read_formula
from tilefold._cli.operands import path_of
from tilefold._cli.plain_plan import in_plain_words
from tilefold._cli.printing import json_values, print_members, print_results
from tilefold._cli.replacing import replacing
from tilefold._cli.results import inputs_at, result_arrays
from tilefold._cli.running import prepared_run
from tilefold._functions.trace_cache import traced_once
from tilefold._tools.explain import inputs_of, traced_call

_BENCH_SAMPLES = 9
_BENCH_FORMULAS = [
    "sum(x, axis=1)",
    "var(x, axis=0)",
    "sqrt(sum(x * x, axis=1))",
    "(x - mean(x, axis=1, keepdims=True)) / std(x, axis=1, keepdims=True)",
    "cumsum(x, axis=1)",
]
_BENCH_OPERAND = "x=float32:4096x2048"


def _names_in(dimensions: Dimensions | None) -> list[str] | None:
    return None if dimensions is None else [dimension.name for dimension in dimensions]


def run(args: Namespace) -> None:
    formula = read_formula(args, needs_data=True)
    for name, operand in formula.operands.items():
        if isinstance(operand, fold.Spec):
            raise ValueError(f"{name} is only a shape, and run needs a file")
    fill = prepared_run(formula, args.threads)
    results = {
        name: {
            "dtype": spec.dtype.name,
            "shape": spec.shape,
            "dimensions": _names_in(formula.result_dimensions.get(name)),
        }
        for name, spec in formula.results.items()
    }
    if args.output is not None:
        with result_arrays(Path(args.output), formula.results, formula.result_dimensions, formula.files()) as arrays:
            fill(arrays)
    else:
        values = {name: np.empty(spec.shape, spec.dtype) for name, spec in formula.results.items()}
        fill(list(values.values()))
        if not args.json:
            print_results({name: array[()] for name, array in values.items()})
        else:
            results = {name: results[name] | {"values": json_values(array)} for name, array in values.items()}
    if args.json:
        print(json.dumps({"file": args.output, "results": results}, allow_nan=False))


def info(args: Namespace) -> None:
    with open_archive(path_of(args.file), Hints.of(args)) as archive:
        members = {key: x.describe() | {"dimensions": _names_in(x.dimensions)} for key, x in archive.members.items()}
    if args.json:
        print(json.dumps(members, indent=2))
    else:
        print_members(members)


def explain(args: Namespace) -> None:
    formula = read_formula(args)
    plan = fold.explain(traced_once(formula), formula.outlines(), platform=args.platform)
    if args.svg:
        platform_files = [] if args.platform in fold.Platform.names() else [Path(args.platform)]
        if same := inputs_at(Path(args.svg), itertools.chain(formula.files(), platform_files)):
            raise ValueError(f"--svg {args.svg} would replace the input {same[0]}; choose another file")
        with replacing(Path(args.svg)) as draft:
            draft.write_text(plan.to_svg(), encoding="utf-8")
    if args.json or args.details or not plan.kernels:
        print(plan.to_json() if args.json else plan)
        return
    shapes: dict[tuple[int, ...], list[str] | None] = {}
    for name, operand in formula.operands.items():
        shape, names = tuple(getattr(operand, "shape", ())), _names_in(formula.dimensions.get(name))
        # A transposed array would have the same shape if two extents were equal.
        shapes[shape] = names if shapes.get(shape, names) == names and len(set(shape)) == len(shape) else None
    print("\n\n".join(in_plain_words(kernel, shapes) for kernel in plan.kernels))


def _fills(words: list[str]) -> dict[str, float]:
    try:
        return {name: float(fill) for name, fill in (word.split("=") for word in words)}
    except ValueError:
        raise ValueError("--optional takes a name and a number, as in bias=0") from None


def emit(args: Namespace) -> None:
    if args.dtypes and is_model(args.expression):
        raise ValueError("a model fixes its own dtypes, so --dtypes is not for it")
    formula = read_formula(args)

    # Calling the formula reads the results' shapes, which would make their extents fixed instead of symbolic.
    def results_of(operands: dict[str, Any]) -> Any:
        results = formula.named_results(operands)
        return tuple(results.values()) if "arr_0" in results and not is_model(args.expression) else results

    results_of.__name__ = formula.__name__
    paths = fold.emit(
        results_of,
        formula.outlines(),
        directory=args.output,
        dtypes=args.dtypes and args.dtypes.split(","),
        optional=_fills(args.optional),
        **{key: getattr(args, key) for key in ("target", "name", "form", "axes", "noop_with_empty_axes", "overwrite")},
        gradient=args.gradient,
        instruction_sets=args.instruction_sets.split(",") if args.instruction_sets else (),
    )
    first = min(paths, key=lambda path: (path.name != "README.md", path.suffix != ".h", len(path.parts)))
    print(f"wrote {len(paths)} files; start at {first}")


def simulate(args: Namespace) -> None:
    simulation = fold.simulate(args.project, *map(str.lstrip, args.arguments), platform=args.platform)
    print(simulation, end="", flush=True)
    if simulation.status != 0:
        raise ValueError(f"the program ended with status {simulation.status}")


def tune(args: Namespace) -> None:
    formula = read_formula(args)
    report = fold.tune(traced_once(formula), formula.outlines(), candidates=args.candidates, samples=args.samples)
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


def _bench_one(args: Namespace) -> dict[str, Any]:
    formula = read_formula(args)
    operands = formula.examples()
    traced, values = traced_call(formula, inputs_of(formula, (operands,), {}), only_plans=False)
    seconds = _median_seconds(partial(_core.run_formula, traced, values))
    moved = sum(
        kernel.bytes_read + kernel.bytes_written for kernel in fold.explain(traced_once(formula), operands).kernels
    )
    try:
        with np.errstate(all="ignore"):
            numpy_seconds = _median_seconds(formula.in_numpy(operands))
    except (ValueError, TypeError, AttributeError, MemoryError):
        numpy_seconds = None
    return {"expression": args.expression, "seconds": seconds, "bytes": moved, "numpy_seconds": numpy_seconds}


def bench(args: Namespace) -> None:
    texts = [args.expression] if args.expression else _BENCH_FORMULAS
    given = vars(args) | ({} if args.expression else {"operands": [_BENCH_OPERAND]})
    rows = [_bench_one(Namespace(**given | {"expression": text})) for text in texts]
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
