#!/usr/bin/env python3
"""Runs a sample of the tests on a wheel, with the C library of the toolchain's sysroot in place of the system's.

Usage: check_old_libc.py TOOLCHAIN WHEEL. It must be run by conda-forge's Python, which needs no newer C library.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
OLDEST_LIBC = "glibc 2.28"
TESTS = ["against_numpy", "concurrency", "determinism", "errors", "groups", "interrupts", "quantiles", "windows"]
TEST_PACKAGES = ["pytest", "pytest-xdist", "hypothesis", "mpmath", "scipy", "bottleneck", "dask[array]"]
# Loading them first keeps a library with a search path of its own from finding the system's.
PRELOADED = ["librt.so.1", "libdl.so.2", "libz.so.1", "libgcc_s.so.1", "libstdc++.so.6"]
REPORT = """
import os, tilefold
tilefold.sum([1.0, 2.0])
print(os.confstr("CS_GNU_LIBC_VERSION"))
print(*{line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if ".so" in line}, sep="\\n")
"""


def move_to_sysroot(python: Path, toolchain: Path) -> None:
    """Changes the program itself, so that its child processes have the same C library."""
    libraries = toolchain / "x86_64-conda-linux-gnu/sysroot/lib64"
    changes = [
        ["--set-interpreter", str(libraries / "ld-linux-x86-64.so.2")],
        ["--force-rpath", "--set-rpath", f"{libraries}:{sys.base_prefix}/lib"],
        *(["--add-needed", name] for name in PRELOADED),
    ]
    for change in changes:
        subprocess.run(["patchelf", *change, python], check=True)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    toolchain, wheel = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, symlinks=False)
        python = Path(folder, "bin/python")
        move_to_sysroot(python, toolchain)
        # pip asks that Python which wheels suit its C library.
        pip = [sys.executable, "-m", "pip", "--python", str(python)]
        subprocess.run([*pip, "install", "--quiet", wheel, *TEST_PACKAGES], check=True)

        libc, *mapped = subprocess.check_output([python, "-c", REPORT], text=True).splitlines()
        own = (Path(folder), toolchain, Path(sys.base_prefix))
        foreign = [path for path in mapped if not any(map(Path(path).is_relative_to, own))]
        if libc != OLDEST_LIBC or foreign:
            sys.exit(f"FAILED: the process has {libc}, and maps {foreign}; expected {OLDEST_LIBC} and nothing else")
        tests = [ROOT / f"tests/python/test_{name}.py" for name in TESTS]
        subprocess.run([python, "-m", "pytest", "--quiet", "--numprocesses=auto", *tests], check=True, cwd=ROOT)
        print(f"{wheel.name} works on {libc}")


if __name__ == "__main__":
    main()
