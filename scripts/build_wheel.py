#!/usr/bin/env python3
"""Builds the sdist, and from it a repaired wheel that carries the licences of all that it holds.

Usage: build_wheel.py TOOLCHAIN WORK_FOLDER OUTPUT_FOLDER

TOOLCHAIN is the conda environment of packaging/toolchain.yml. The wheel is for the Python that runs this script.
"""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLATFORM = "manylinux_2_28_x86_64"
# The conda package that each comes from. The licences of the other libraries are in the tree.
COMPRESSORS = {"zstd": "zstd-static", "zlib": "zlib"}


def run_module(*arguments: str | Path, **variables: str) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, env=os.environ | variables)


def only(folder: Path, pattern: str) -> Path:
    found = list(folder.glob(pattern))
    if len(found) != 1:
        sys.exit(f"{folder} has {len(found)} of {pattern}; expected one")
    return found[0]


def cmake_options(toolchain: Path) -> dict[str, str | Path]:
    return {
        "CMAKE_CXX_COMPILER": toolchain / "bin/x86_64-conda-linux-gnu-g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        "CMAKE_LIBRARY_PATH": toolchain / "lib",
        # The libstdc++ of systems with this C library is older than C++20.
        "CMAKE_MODULE_LINKER_FLAGS": "-static-libstdc++",
        "TILEFOLD_HEADERS": toolchain / "include",
        "TILEFOLD_LLVM_CONFIG": toolchain / "bin/llvm-config",
        "TILEFOLD_ZLIB": toolchain / "lib/libz.a",
        "TILEFOLD_ZSTD": toolchain / "lib/libzstd.a",
    }


def build(toolchain: Path, work: Path) -> tuple[Path, Path]:
    """Builds without isolation, and always in the same folders, since ccache would miss on new paths."""
    run_module("build", "--no-isolation", "--sdist", "--outdir", work, ROOT)
    sdist = only(work, "*.tar.gz")
    (work / "source").mkdir()
    subprocess.run(["tar", "-xf", sdist, "-C", work / "source", "--strip-components=1"], check=True)
    settings = [f"-Ccmake.define.{name}={value}" for name, value in cmake_options(toolchain).items()]
    settings.append(f"-Cbuild-dir={work / 'cmake'}")
    run_module("build", "--no-isolation", "--wheel", "--outdir", work / "plain", *settings, work / "source")
    return sdist, only(work / "plain", "*.whl")


def conda_licence(toolchain: Path, package: str) -> str:
    record = json.loads(only(toolchain / "conda-meta", f"{package}-[0-9]*.json").read_text())
    return Path(record["extracted_package_dir"], "info/licenses/LICENSE").read_text()


def nanobind_licences() -> Iterator[tuple[str, str]]:
    files = {file.name: file for file in importlib.metadata.files("nanobind") or []}
    yield "nanobind", files["LICENSE"].read_text()
    # nanobind ships robin-map's licence only as the comment that opens its headers.
    comment = files["robin_map.h"].read_text().partition("*/")[0]
    yield "robin-map", re.sub(r"^(/\*\*| \*) ?", "", comment, flags=re.MULTILINE).strip() + "\n"


def licences(toolchain: Path) -> dict[str, str]:
    texts = {name: conda_licence(toolchain, package) for name, package in COMPRESSORS.items()}
    texts.update((path.stem, path.read_text()) for path in (ROOT / "licences").glob("*.txt"))
    return texts | dict(nanobind_licences())


def add_licences(info: Path, texts: dict[str, str]) -> None:
    (info / "licenses/third-party").mkdir()
    fields = ""
    for name, text in sorted(texts.items()):
        (info / f"licenses/third-party/{name}.txt").write_text(text)
        fields += f"License-File: third-party/{name}.txt\n"
    ours = "License-File: LICENSE\n"
    (info / "METADATA").write_text((info / "METADATA").read_text().replace(ours, ours + fields, 1))


def finish(toolchain: Path, work: Path, plain: Path, output: Path) -> None:
    repair = ["repair", "--plat", PLATFORM, "--only-plat", "--wheel-dir", str(work / "repaired")]
    run_module("auditwheel", *repair, plain, AUDITWHEEL_LD_LIBRARY_PATH=str(toolchain / "lib"))
    run_module("wheel", "unpack", "--dest", work / "unpacked", only(work / "repaired", "*.whl"))
    unpacked = only(work / "unpacked", "*")
    add_licences(only(unpacked, "*.dist-info"), licences(toolchain))
    run_module("wheel", "pack", "--dest-dir", output, unpacked)


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    toolchain, work, output = (Path(argument).resolve() for argument in sys.argv[1:])
    if work.exists():
        shutil.rmtree(work)
    output.mkdir(parents=True, exist_ok=True)
    sdist, plain = build(toolchain, work)
    finish(toolchain, work, plain, output)
    shutil.copy(sdist, output)


if __name__ == "__main__":
    main()
