"""Runs clang-tidy on the sources that have changed, with the headers they include, since they last passed.

The files of a folder are checked as one translation unit, as they are built (cmake/unity.cmake).

Usage: tidy.py BUILD_DIRECTORY STAMP_DIRECTORY FILE...
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

TOOL = "clang-tidy-19"
FOLDERS = (
    "src",
    "include",
    "device",
    "device/ascend",
    "device/ascend/kit",
    "device/ascend/kit/membase",
    "device/ascend/kit/regbase",
    "device/ascend/model",
    "device/cuda",
    "device/cuda/kit",
    "device/cuda/model",
)
INCLUDE = re.compile(r'^#include ["<]([^">]+)', re.MULTILINE)


def with_headers(sources: list[Path]) -> list[Path]:
    found = list(sources)
    for path in found:
        for name in INCLUDE.findall(path.read_text()):
            candidates = [folder / name for folder in (path.parent, *map(Path, FOLDERS))]
            found += [header for header in candidates if header.is_file() and header not in found]
    return found


def batches(build: str, sources: list[Path]) -> dict[Path, list[Path]]:
    """Each translation unit, with the sources that it consists of."""
    units = [Path(entry["file"]) for entry in json.loads(Path(build, "compile_commands.json").read_text())]
    joined = {
        unit: [Path(name).resolve().relative_to(Path.cwd()) for name in INCLUDE.findall(unit.read_text())]
        for unit in units
        if unit.parent.name == "Unity"
    }
    alone = {source: [source] for source in sources if not any(source in batch for batch in joined.values())}
    return dict(sorted((joined | alone).items(), key=lambda item: -len(item[1])))


def flags_of(build: str, unit: Path) -> list[str]:
    """CMake does not know the stand-in for torch_npu, which a test builds against PyTorch's headers."""
    if "xtensor.h>" in unit.read_text():
        # Debian's xtensor is older than a rule of templates that clang 19 turned on.
        return ["-p", build, "--extra-arg=-fno-relaxed-template-template-args", "--extra-arg=-Wno-deprecated"]
    if unit.parent.name != "torch_npu":
        return ["-p", build]
    torch = Path(sysconfig.get_path("platlib"), "torch/include")
    return ["--", "-std=c++20", "-Idevice/ascend/model", f"-I{unit.parent}/include", f"-isystem{torch}"]


def passes(build: str, stamps: Path, unit: Path, batch: list[Path]) -> bool:
    texts = [path.read_bytes() for path in (Path(".clang-tidy"), *with_headers(batch))]
    stamp = stamps / hashlib.sha256(b"\0".join([TOOL.encode(), *texts])).hexdigest()
    if stamp.exists():
        return True
    command = [TOOL, "--quiet", "--config-file=.clang-tidy", str(unit), *flags_of(build, unit)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


if __name__ == "__main__":
    build, stamps, *sources = sys.argv[1:]
    Path(stamps).mkdir(parents=True, exist_ok=True)
    units = batches(build, list(map(Path, sources)))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, build, Path(stamps)), units, units.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} batches are clean")
    sys.exit(not all(results))
