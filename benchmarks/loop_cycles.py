#!/usr/bin/env python3
"""Estimates the main loop of each form of kernel with llvm-mca, for NEON and for AVX2. Nothing is timed.

Usage: loop_cycles.py AARCH64_PYTHON [--show]. scripts/check-aarch64 makes that Python.

A figure is the cycles for 16 elements, or multiply-adds, if all is in the first cache. The *main loops* of a function
are the shortest of the innermost ones that take most elements: one for each pass. `--show` prints them.
"""

import collections
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple


class Case(NamedTuple):
    call: str
    function: str
    passes: int = 1
    item_bytes: int = 4
    # If the loop also loads states: matches the instructions that are run once for each element.
    yardstick: str | None = None


WIDENING = r"fcvtl|fcvt\sd|vcvt[ps]s2[ps]d"
CASES = {
    "map": Case("fold.fuse(lambda a: a * 2 + 1)(x(9000))", "map"),
    "map of exp": Case("fold.fuse(np.exp)(x(9000))", "map"),
    "map of float16": Case("fold.fuse(lambda a: a * 2 + 1)(x(9000).astype('float16'))", "map", item_bytes=2),
    "map of packed rows": Case("fold.fuse(np.multiply)(x(9000, 3), x(3))", "map", yardstick="v?f?mul(ps|\\sv)"),
    "sum along rows": Case("fold.sum(x(64, 4096), 1)", "leaves"),
    "max along rows": Case("fold.max(x(64, 4096), 1)", "leaves"),
    "argmax along rows": Case("fold.argmax(x(64, 4096), 1)", "leaves"),
    "var along rows": Case("fold.var(x(64, 4096), 1)", "leaves", passes=2),
    "sum of float16": Case("fold.sum(x(64, 4096).astype('float16'), 1)", "leaves", item_bytes=2),
    "sum of short rows": Case("fold.sum(x(9000, 8), 1)", "leaves"),
    "sum down columns": Case("fold.sum(x(400, 1000), 0)", "leaves"),
    "sum of packed columns": Case("fold.sum(x(9000, 3), 0)", "leaves"),
    "var down columns": Case("fold.var(x(400, 1000), 0)", "leaves", passes=2),
    "matrix product": Case("fold.fuse(np.matmul)(x(200, 200), x(200, 200))", "leaves", yardstick="fmla|vfmadd"),
    "cumsum along rows": Case("fold.cumsum(x(16, 4096), 1)", "scan"),
    "cumsum down columns": Case("fold.cumsum(x(400, 1000), 0)", "scan"),
    "moving mean": Case("fold.move_mean(x(400, 1000), 20, axis=0)", "slide", yardstick="fdiv|vdiv"),
    "groups of rows": Case("fold.group_sum(x(400, 1000), np.arange(400) % 7, axis=0)", "scatter", yardstick=WIDENING),
    "groups of elements": Case("fold.group_sum(x(40000), np.arange(40000) % 7)", "scatter", yardstick=WIDENING),
}
PREAMBLE = "import sys, numpy as np, tilefold as fold; x = lambda *shape: np.random.rand(*shape).astype('float32')"
MARK = "== case"


class Core(NamedTuple):
    triple: str
    name: str
    variables: dict[str, str]
    stack: str  # Matches an address on the stack.
    mask: str  # Matches an instruction that makes or uses a mask of lanes.


NEON = Core("aarch64", "neoverse-v2", {}, r"\[(sp|x29)", r"\bcmgt")
AVX2 = Core("x86_64", "znver3", {"TILEFOLD_CPU": "x86-64-v3"}, r"\(%rsp|\(%rip", "maskmov")


def assemblies(python: str, core: Core) -> list[str]:
    lines = [PREAMBLE, *(f"print({MARK!r}, file=sys.stderr, flush=True); {case.call}" for case in CASES.values())]
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | core.variables | {"TILEFOLD_DUMP": "asm", "TILEFOLD_CACHE_DIR": cache}
        done = subprocess.run(
            [python, "-c", "\n".join(lines)], env=variables, check=True, capture_output=True, text=True
        )
    return done.stderr.split(MARK)[1:]


def innermost_loops(assembly: str, function: str) -> list[list[str]]:
    body = re.findall(rf"^{function}:.*?^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)[-1]
    lines = [line.strip() for line in body.splitlines() if not line.startswith("\t.")]
    labels = {line[:-1]: place for place, line in enumerate(lines) if line.startswith(".LBB")}

    def successors(place: int) -> Iterator[int]:
        words = lines[place].split()
        if words[-1] in labels:
            yield labels[words[-1]]
        if words[0] not in ("b", "jmp", "ret", "retq") and place + 1 < len(lines):
            yield place + 1

    def shortest_way_back(start: int) -> list[int]:
        ways, seen = collections.deque([[start]]), set()
        while ways:
            way = ways.popleft()
            for place in set(successors(way[-1])) - seen:
                if place == start:
                    return way
                seen.add(place)
                ways.append([*way, place])
        return []

    # A loop with branches inside is found from each of its labels.
    loops = {frozenset(way): way for way in map(shortest_way_back, labels.values()) if way}
    return [
        [lines[place] for place in way if not lines[place].endswith(":")]
        for own, way in loops.items()
        if not any(min(own) < min(other) and max(other) < max(own) and own.isdisjoint(other) for other in loops)
    ]


def bytes_loaded_by(line: str, core: Core) -> int:
    name, _, operands = line.partition("\t")
    if re.search(core.stack, operands):
        return 0
    if core is NEON:
        sizes = re.findall(r"\b([qds])\d+|\bv\d+\.", operands) if name.startswith("ld") else []
        return sum({"d": 8, "s": 4}.get(size, 16) for size in sizes)
    if not name.startswith("v") or "(" not in operands or operands.endswith(")"):
        return 0
    if name.endswith("ss"):
        return 4
    return 32 if "ymm" in operands and not name.startswith(("vinsert", "vcvtph", "vcvtps2pd")) else 16


def cycles_of(loop: list[str], core: Core) -> float:
    rounds = 200
    command = ["llvm-mca-19", f"-mtriple={core.triple}", f"-mcpu={core.name}", f"-iterations={rounds}"]
    report = subprocess.run(command, input="\n".join(loop), check=True, capture_output=True, text=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / rounds


def lanes_of(line: str) -> int:
    if shape := re.search(r"\.(\d+)[sd]\b", line):
        return int(shape[1])
    return (32 if "ymm" in line else 16) // {"ps": 4, "pd": 8}.get(line.split()[0][-2:], 16)


def elements_in(loop: list[str], case: Case, core: Core) -> int:
    if case.yardstick is None:
        return sum(bytes_loaded_by(line, core) for line in loop) // case.item_bytes
    return sum(lanes_of(line) for line in loop if re.match(case.yardstick, line))


def cycles_per_16(assembly: str, case: Case, core: Core) -> float:
    # The copy of a loop that has masks serves only the last columns.
    loops = [loop for loop in innermost_loops(assembly, case.function) if not re.search(core.mask, "\n".join(loop))]
    main_loops = sorted(loops, key=lambda loop: (-elements_in(loop, case, core), len(loop)))[: case.passes]
    if "--show" in sys.argv:
        print(*(line for loop in main_loops for line in loop), sep="\n")
    return sum(cycles_of(loop, core) * 16 / elements_in(loop, case, core) for loop in main_loops)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(f"{'':26}{NEON.name:>12}{AVX2.name:>8}")
    listings = zip(assemblies(sys.argv[1], NEON), assemblies(sys.executable, AVX2), strict=True)
    for (name, case), (neon, avx2) in zip(CASES.items(), listings, strict=True):
        print(f"{name:26}{cycles_per_16(neon, case, NEON):12.1f}{cycles_per_16(avx2, case, AVX2):8.1f}")


if __name__ == "__main__":
    main()
