#!/usr/bin/env python3
"""Builds the sdist, and from it a repaired wheel that carries the licences of all that it holds.

Usage: build_wheel.py WORK_FOLDER OUTPUT_FOLDER
"""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The CMake variable that says where each was found. The libraries that are compiled in have their licences in the tree.
SYSTEM_LIBRARIES = {"zstd": "TILEFOLD_ZSTD", "zlib": "TILEFOLD_ZLIB"}


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def only(folder: Path, pattern: str) -> Path:
    found = list(folder.glob(pattern))
    if len(found) != 1:
        sys.exit(f"{folder} has {len(found)} of {pattern}; expected one")
    return found[0]


def build(work: Path) -> tuple[Path, Path]:
    """Builds without isolation, and always in the same folders, since ccache would miss on new paths."""
    run_module("build", "--no-isolation", "--sdist", "--outdir", work, ROOT)
    sdist = only(work, "*.tar.gz")
    (work / "source").mkdir()
    subprocess.run(["tar", "-xf", sdist, "-C", work / "source", "--strip-components=1"], check=True)
    settings = [
        f"-Cbuild-dir={work / 'cmake'}",
        f"-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER={shutil.which('ccache') or ''}",
    ]
    run_module("build", "--no-isolation", "--wheel", "--outdir", work / "plain", *settings, work / "source")
    return sdist, only(work / "plain", "*.whl")


def debian_licence(file: Path) -> str:
    """The copyright file of the package that installed `file`, followed by the licences that it refers to."""
    # dpkg may know a library by its path from before /lib was merged into /usr/lib.
    paths = [str(file.resolve()), str(file.resolve()).removeprefix("/usr")]
    owners = subprocess.run(["dpkg-query", "--search", *paths], capture_output=True, text=True).stdout
    if not owners:
        sys.exit(f"No Debian package owns {file}, so its licence is unknown")
    text = Path("/usr/share/doc", owners.split(":")[0], "copyright").read_text()
    cited = sorted(set(re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text)))
    return text + "".join(f"\n\n{path}:\n\n{Path(path).read_text()}" for path in cited)


def nanobind_licences() -> Iterator[tuple[str, str]]:
    files = {file.name: file for file in importlib.metadata.files("nanobind") or []}
    yield "nanobind", files["LICENSE"].read_text()
    # nanobind ships robin-map's licence only as the comment that opens its headers.
    comment = files["robin_map.h"].read_text().partition("*/")[0]
    yield "robin-map", re.sub(r"^(/\*\*| \*) ?", "", comment, flags=re.MULTILINE).strip() + "\n"


def licences(cmake: Path, unpacked: Path) -> dict[str, str]:
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (cmake / "CMakeCache.txt").read_text(), re.MULTILINE))
    texts = {name: debian_licence(Path(cache[variable])) for name, variable in SYSTEM_LIBRARIES.items()}
    texts.update((path.stem, path.read_text()) for path in (ROOT / "licences").glob("*.txt"))
    texts.update(nanobind_licences())

    needed = subprocess.run(["ldd", only(cmake, "python/_core.*.so")], check=True, capture_output=True, text=True)
    originals = {Path(path).name.split(".")[0]: Path(path) for path in re.findall(r"=> (/\S+)", needed.stdout)}
    for grafted in unpacked.glob("tilefold.libs/*"):
        name = grafted.name.split(".")[0].rpartition("-")[0]  # Without auditwheel's hash.
        texts[name.removeprefix("lib")] = debian_licence(originals[name])
    return texts


def add_licences(info: Path, texts: dict[str, str]) -> None:
    (info / "licenses/third-party").mkdir()
    fields = ""
    for name, text in sorted(texts.items()):
        (info / f"licenses/third-party/{name}.txt").write_text(text)
        fields += f"License-File: third-party/{name}.txt\n"
    ours = "License-File: LICENSE\n"
    (info / "METADATA").write_text((info / "METADATA").read_text().replace(ours, ours + fields, 1))


def finish(work: Path, plain: Path, output: Path) -> None:
    """Licences come last, because only the repair shows what is bundled."""
    run_module("auditwheel", "repair", "--wheel-dir", work / "repaired", plain)
    run_module("wheel", "unpack", "--dest", work / "unpacked", only(work / "repaired", "*.whl"))
    unpacked = only(work / "unpacked", "*")
    add_licences(only(unpacked, "*.dist-info"), licences(work / "cmake", unpacked))
    run_module("wheel", "pack", "--dest-dir", output, unpacked)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    work, output = (Path(argument).resolve() for argument in sys.argv[1:])
    if work.exists():
        shutil.rmtree(work)
    output.mkdir(parents=True, exist_ok=True)
    for earlier in [*output.glob("tilefold-*.whl"), *output.glob("tilefold-*.tar.gz")]:
        earlier.unlink()
    sdist, plain = build(work)
    finish(work, plain, output)
    shutil.copy(sdist, output)


if __name__ == "__main__":
    main()
