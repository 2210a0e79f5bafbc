"""Counts the machine instructions that an H100 would issue for each element, beside a plain Triton kernel's.

It needs no GPU. Neither kernel has a loop, so the count is that of the code up to its last exit, which leaves out the
subroutines for rare operands. Exits 1 if a target is missed.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import triton
from triton_kernels import cubin_of

import tilefold as fold

MAX_RATIO = 1.3
ROWS = 32768
LENGTHS = (1024, 4096, 8192)
TRITON_WARPS = (4, 8)
FORMULAS = {"softmax": fold.softmax, "layer_norm": fold.layer_norm, "cumsum": lambda x: fold.cumsum(x, 1)}


def instructions_of(cubin: bytes) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(cubin)
        tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
        listing = subprocess.run([tool, "-sass", path], capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?) ?;", listing)
    lines = lines[: max(i for i, (_, text) in enumerate(lines) if text == "EXIT") + 1]
    for address, text in lines:
        if (target := re.search(r"\bBRA\b.*0x([0-9a-f]+)$", text)) and int(target[1], 16) <= int(address, 16):
            raise ValueError(f"the kernel has a loop, at {address}")
    return [text for _, text in lines]


def ours(name: str, dtype: str, length: int) -> tuple[list[str], float, str]:
    """The instructions, the threads that run them for each row, and the compiler's log."""
    arrays = [fold.spec((ROWS, length), dtype)] + [fold.spec(length, dtype)] * (2 if name == "layer_norm" else 0)
    (kernel,) = fold.explain(FORMULAS[name], *arrays, platform="h100").kernels
    cubin, log = fold._core.compile_for_gpu(kernel.source, 90)
    team, cluster = (int(re.findall(rf"{constant} = (\d+)", kernel.source)[0]) for constant in ("kTeam", "kCluster"))
    return instructions_of(cubin), team * cluster, log


def main() -> bool:
    print(f"{'':28}{'ours':>8}{'Triton':>8}{'ratio':>8}{'registers':>11}{'spills':>8}")
    passes = True
    for name in FORMULAS:
        for dtype in ("float32", "bfloat16"):
            for length in LENGTHS:
                code, threads, log = ours(name, dtype, length)
                own = len(code) * threads / length
                peer = min(len(instructions_of(cubin_of(name, dtype, length, n))) * 32 * n for n in TRITON_WARPS)
                registers = re.findall(r"Used (\d+) registers", log)[0]
                spills = sum(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill stores)", log)))
                ratio = own / (peer / length)
                label = f"{name} {dtype} {length}"
                print(f"{label:28}{own:8.1f}{peer / length:8.1f}{ratio:8.2f}{registers:>11}{spills:8}")
                passes = passes and ratio <= MAX_RATIO and spills == 0
    return passes


if __name__ == "__main__":
    sys.exit(not main())
