"""Runs clang-tidy on the sources that have changed, with the headers they include, since they last passed.

Most of its time goes on the standard headers, so the files of a folder are checked as one translation unit.

Usage: tidy.py BUILD_DIRECTORY STAMP_DIRECTORY FILE...
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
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


def batches(build: str, sources: list[Path]) -> list[list[Path]]:
    """Files stay apart if their flags differ, if they define a macro for the headers that follow, or if they only
    include headers, which may be rivals."""
    commands = json.loads(Path(build, "compile_commands.json").read_text())
    flags = {Path(entry["file"]).resolve(): entry["command"].partition(" -o ")[0] for entry in commands}
    groups = defaultdict(list)
    for source in sorted(sources):
        text = source.read_text()
        kind = text.startswith("#define") if "{" in text else source
        groups[source.parent, flags.get(source.resolve()), kind].append(source)
    return sorted(groups.values(), key=len, reverse=True)


def passes(build: str, stamps: Path, batch: list[Path]) -> bool:
    texts = [path.read_bytes() for path in (Path(".clang-tidy"), *with_headers(batch))]
    stamp = stamps / hashlib.sha256(b"\0".join([TOOL.encode(), *texts])).hexdigest()
    if stamp.exists():
        return True
    others = [f"--extra-arg=-include{source.resolve()}" for source in batch[1:]]
    done = subprocess.run([TOOL, "--quiet", "-p", build, *others, batch[0]], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


if __name__ == "__main__":
    build, stamps, *sources = sys.argv[1:]
    Path(stamps).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, build, Path(stamps)), batches(build, list(map(Path, sources)))))
    print(f"clang-tidy: {sum(results)} of {len(results)} batches are clean")
    sys.exit(not all(results))
