"""Runs clang-tidy on each source file that has changed, with the headers it includes, since it last passed.

Usage: tidy.py BUILD_DIRECTORY STAMP_DIRECTORY FILE...
"""

import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

TOOL = "clang-tidy-19"
INCLUDE = re.compile(r'^#include ["<]([^">]+)', re.MULTILINE)


def with_headers(source: Path) -> list[Path]:
    found = [source]
    for path in found:
        for name in INCLUDE.findall(path.read_text()):
            candidates = [folder / name for folder in (path.parent, Path("src"), Path("include"))]
            found += [header for header in candidates if header.is_file() and header not in found]
    return found


def passes(build: str, stamps: Path, source: Path) -> bool:
    texts = [path.read_bytes() for path in (Path(".clang-tidy"), *with_headers(source))]
    stamp = stamps / hashlib.sha256(b"\0".join([TOOL.encode(), *texts])).hexdigest()
    if stamp.exists():
        return True
    done = subprocess.run([TOOL, "--quiet", "-p", build, source], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


if __name__ == "__main__":
    build, stamps, *sources = sys.argv[1:]
    Path(stamps).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, build, Path(stamps)), map(Path, sources)))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(not all(results))
