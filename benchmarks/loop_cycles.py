#!/usr/bin/env python3
"""Estimates the main loops of the forms of folds with llvm-mca, for NEON and for AVX2. Nothing is timed.

Usage: loop_cycles.py AARCH64_PYTHON [--show]. scripts/check-aarch64 makes that Python.

A figure is the cycles for each 64 bytes of input, if all of it is in the first cache. The *main loops* are those of
the function `leaves` that load most, leaving out the stack: one for each pass over a leaf. `--show` prints them.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

CASES = {
    "sum along rows": "fold.sum(x(64, 4096), 1)",
    "max along rows": "fold.max(x(64, 4096), 1)",
    "argmax along rows": "fold.argmax(x(64, 4096), 1)",
    "var along rows": "fold.var(x(64, 4096), 1)",
    "sum of float16": "fold.sum(x(64, 4096).astype('float16'), 1)",
    "sum down columns": "fold.sum(x(400, 1000), 0)",
    "sum of packed columns": "fold.sum(x(9000, 3), 0)",
    "var down columns": "fold.var(x(400, 1000), 0)",
}
PREAMBLE = "import sys, numpy as np, tilefold as fold; x = lambda *shape: np.random.rand(*shape).astype('float32')"
MARK = "== case"


class Core(NamedTuple):
    triple: str
    name: str
    variables: dict[str, str]
    stack: str  # Matches an address on the stack.


NEON = Core("aarch64", "neoverse-v2", {}, r"\[(sp|x29)")
AVX2 = Core("x86_64", "znver3", {"TILEFOLD_CPU": "x86-64-v3"}, r"\(%rsp|\(%rip")


def assemblies(python: str, core: Core) -> list[str]:
    lines = [PREAMBLE, *(f"print({MARK!r}, file=sys.stderr, flush=True); {call}" for call in CASES.values())]
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | core.variables | {"TILEFOLD_DUMP": "asm", "TILEFOLD_CACHE_DIR": cache}
        done = subprocess.run(
            [python, "-c", "\n".join(lines)], env=variables, check=True, capture_output=True, text=True
        )
    return done.stderr.split(MARK)[1:]


def loops_in(assembly: str) -> Iterator[list[str]]:
    leaves = assembly.partition("\nleaves:")[2].partition("\nmerge:")[0]
    for label, body in re.findall(r"^(\.LBB\w+):.*\n((?:\t.*\n)+)", leaves, re.MULTILINE):
        lines = [line.strip() for line in body.splitlines() if not line.startswith("\t.")]
        ends = [place for place, line in enumerate(lines) if line.endswith(label)]
        if ends:
            yield [f"{label}:", *lines[: ends[0] + 1]]


def bytes_loaded_by(line: str, core: Core) -> int:
    name, _, operands = line.partition("\t")
    if re.search(core.stack, operands):
        return 0
    if core is NEON:
        sizes = re.findall(r"\b([qds])\d+|\bv\d+\.", operands) if name.startswith("ld") else []
        return sum({"d": 8, "s": 4}.get(size, 16) for size in sizes)
    # The copy of a loop that has masks serves only the last columns.
    if not name.startswith("v") or "maskmov" in name or "(" not in operands or operands.endswith(")"):
        return 0
    if name.endswith("ss"):
        return 4
    return 32 if "ymm" in operands and not name.startswith(("vinsert", "vcvtph", "vcvtps2pd")) else 16


def cycles_of(loop: list[str], core: Core) -> float:
    rounds = 200
    command = ["llvm-mca-19", f"-mtriple={core.triple}", f"-mcpu={core.name}", f"-iterations={rounds}"]
    report = subprocess.run(command, input="\n".join(loop), check=True, capture_output=True, text=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / rounds


def cycles_per_line(assembly: str, core: Core) -> float:
    loops = [(sum(bytes_loaded_by(line, core) for line in loop), loop) for loop in loops_in(assembly)]
    most = max(loaded for loaded, _ in loops)
    main_loops = [loop for loaded, loop in loops if loaded == most]
    if "--show" in sys.argv:
        print(*(line for loop in main_loops for line in loop), sep="\n")
    return sum(cycles_of(loop, core) for loop in main_loops) * 64 / most


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(f"{'':26}{NEON.name:>12}{AVX2.name:>8}")
    for name, neon, avx2 in zip(CASES, assemblies(sys.argv[1], NEON), assemblies(sys.executable, AVX2), strict=True):
        print(f"{name:26}{cycles_per_line(neon, NEON):12.1f}{cycles_per_line(avx2, AVX2):8.1f}")


if __name__ == "__main__":
    main()
