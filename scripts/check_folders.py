"""Checks that each folder includes only those above it, and that LLVM stays in two files."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The public headers are included as tilefold/..., and the rest by their folder under src.
ORDER = (  # noqa: SIM905
    "tilefold support scalar algebra shape platform runtime graph ops transforms kernel fusion solver backend engine "
    "report api standalone"
).split()
BACK_ENDS = {"interp", "cpu", "cuda", "ascend"}
REGISTRY = Path("backend/registry.cpp")
LLVM_FILES = (Path("backend/cpu/jit/jit.cpp"), Path("backend/cpu/jit/llvm_passes.cpp"))
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">\s]+)[">]', re.MULTILINE)


def fault_in(source: Path, header: Path, is_ours: bool) -> str | None:
    if not is_ours:
        is_stray = header.parts[0] == "llvm" and source not in LLVM_FILES
        return f"only {' and '.join(map(str, LLVM_FILES))} may touch LLVM" if is_stray else None
    if header.parts[0].endswith("_sim"):
        is_its_own = source.parts[:2] == ("backend", header.parts[0].removesuffix("_sim"))
        return None if is_its_own else "a model's headers are its own back end's"
    for folder in (source.parts[0], header.parts[0]):
        if folder not in ORDER:
            return f"{folder} has no place in the order of folders"
    if ORDER.index(header.parts[0]) > ORDER.index(source.parts[0]):
        return f"{source.parts[0]} lies above {header.parts[0]}"
    is_in_a_back_end = header.parts[0] == "backend" and header.parts[1] in BACK_ENDS
    if (
        is_in_a_back_end
        and source != REGISTRY
        and source.parts[0] != "standalone"
        and source.parts[:2] != header.parts[:2]
    ):
        return "a back end is private to itself, the registry and the stand-alone runtime"
    return None


def faults(root: Path) -> Iterator[str]:
    for base in (root / "include", root / "src"):
        for path in sorted([*base.rglob("*.h"), *base.rglob("*.cpp")]):
            for bracket, header in INCLUDE.findall(path.read_text()):
                if fault := fault_in(path.relative_to(base), Path(header), bracket == '"'):
                    yield f"{path.relative_to(root)} includes {header}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])) or 0)
