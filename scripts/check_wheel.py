#!/usr/bin/env python3
"""Installs a wheel in a fresh virtual environment, and uses it there.

Usage: check_wheel.py WHEEL. numba, JAX and PyTorch are lent by the environment that runs this script.
"""

import email
import importlib.metadata
import itertools
import re
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAX_BYTES = 25_000_000
EXTRAS = {"csv", "cuda", "dask", "hdf5", "netcdf", "onnx", "pandas", "parquet", "torch", "xarray", "zarr"}
APACHE = "TERMS AND CONDITIONS FOR USE"
BSD = "Redistributions in binary form"
MIT = "Permission is hereby granted"
# For each library, a phrase that identifies its licence file, and a phrase from the terms themselves.
LICENCES = {
    "boost": ("Boost Software License", MIT),
    "dlpack": ("DLPack Contributors", APACHE),
    "fmt": ("Victor Zverovich", MIT),
    "llvm": ("LLVM Exceptions", APACHE),
    "nanobind": ("Wenzel Jakob", BSD),
    "robin-map": ("Thibaut Goetghebuer-Planchon", MIT),
    "xxhash": ("Yann Collet", BSD),
    "zlib": ("Mark Adler", "Altered source versions"),
    "zstd": ("Zstandard", BSD),
}
MANYLINUX_LIBRARY = re.compile(r"(ld-linux[\w-]*|lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+|z))\.so")
PRINT_MAPS = "print(*{line.split(None, 5)[5].strip() for line in open('/proc/self/maps') if '.so' in line}, sep='\\n')"

# Each sums the squares of `x`. All but PyTorch compile for a new dtype, so every use runs that library's LLVM.
USES = {
    "tilefold": "tilefold.fuse(lambda x: (x * x).sum())(x)",
    "numba": "numba.njit(lambda x: (x * x).sum())(x)",
    "jax": "jax.jit(lambda x: (x * x).sum())(x)",
    "torch": "torch.from_numpy(x).square().sum()",
}
PEERS = [name for name in USES if name != "tilefold"]


def require(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {fault}")


class Environment:
    """A virtual environment whose programs see no compiler, no TILEFOLD_ variables and an empty kernel cache."""

    def __init__(self, folder: Path, wheel: Path) -> None:
        self.folder = folder
        venv.create(folder, symlinks=True)
        (self.packages,) = folder.glob("lib/python*/site-packages")
        # numba may refuse a newer NumPy than the one it was installed with.
        pins = folder / "constraints.txt"
        pins.write_text(f"numpy=={importlib.metadata.version('numpy')}\n")
        pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin/python")]
        subprocess.run([*pip, "install", "--quiet", "--constraint", pins, wheel], check=True)

    def run(self, program: str, *arguments: str) -> list[str]:
        variables = {
            "PATH": str(self.folder / "bin"),
            "HOME": tempfile.mkdtemp(dir=self.folder),
            "JAX_PLATFORMS": "cpu",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        command = [program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=600)
        require(done.returncode == 0, f"{' '.join(command)}\nended with status {done.returncode}:\n{done.stderr}")
        return done.stdout.splitlines()

    def python(self, *lines: str) -> list[str]:
        return self.run("python", "-c", "\n".join(lines))

    def borrow_peers(self) -> None:
        """Adds the peers' folders last on the path. Their .pth files, such as an editable install's, are not read."""
        folders = {importlib.metadata.distribution(name).locate_file("") for name in PEERS}
        (self.packages / "peers.pth").write_text("".join(f"{folder}\n" for folder in folders))


def check_archive(wheel: Path) -> None:
    size = wheel.stat().st_size
    require(size < MAX_BYTES, f"the wheel has {size:,} bytes; expected fewer than {MAX_BYTES:,}")
    require("-manylinux_2_28_" in wheel.name, f"{wheel.name} is not for manylinux_2_28")
    with zipfile.ZipFile(wheel) as archive:
        files = {re.sub(r"^.*\.dist-info/", "", name): archive.read(name) for name in archive.namelist()}
    metadata = email.message_from_bytes(files["METADATA"])
    extras = EXTRAS - set(metadata.get_all("Provides-Extra", []))
    require(not extras, f"the wheel lacks the extras {sorted(extras)}")
    for source in (ROOT / "python").glob("tilefold/**/*.py"):
        require(str(source.relative_to(ROOT / "python")) in files, f"the wheel lacks {source}")

    require("tilefold/_core.pyi" in files, "the wheel lacks the type stub")

    grafted = re.findall(r"^tilefold\.libs/(?:lib)?([a-z0-9+]+)\w*-[0-9a-f]{8}\.", "\n".join(files), re.MULTILINE)
    wanted = {f"third-party/{name}.txt": LICENCES.get(name, ("Copyright",)) for name in [*LICENCES, *grafted]}
    for name, phrases in (wanted | {"LICENSE": (APACHE,)}).items():
        text = " ".join(files.get(f"licenses/{name}", b"").decode().split())
        require(all(phrase in text for phrase in phrases), f"licenses/{name} is missing, or lacks one of {phrases}")
        require(name in metadata.get_all("License-File", []), f"the metadata does not list {name}")
    print(f"{wheel.name}: {size:,} bytes, {len(wanted)} third-party licences, bundles {', '.join(grafted)}")


def readme_example() -> str:
    return str(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0])


def check_readme(environment: Environment) -> None:
    promised = re.findall(r"^print\(.*  # (.*)$", readme_example(), re.MULTILINE)
    printed = environment.python(readme_example())
    require(promised and printed == promised, f"the README's example printed {printed}; expected {promised}")

    environment.python("import numpy", "numpy.save('data.npy', numpy.float32([[3, 4], [5, 12]]))")
    environment.run("tilefold", "run", "sqrt(sum(x*x, axis=1))", "x=data.npy", "-o", "norms.npy")
    norms = environment.python("import numpy", "print(numpy.load('norms.npy').tolist())")
    require(norms == ["[5.0, 13.0]"], f"tilefold run gave {norms}; expected 5 and 13")
    softmax = ("softmax(x, axis=1)", "x=float16:4096x4096")
    plan = environment.run("tilefold", "explain", *softmax, "--platform", "ascend950", "--json")
    require("ascend950" in "".join(plan), f"tilefold explain printed {plan}")
    environment.run("tilefold", "emit", *softmax, "--target", "ascend950", "-o", "softmax")
    require(any(environment.folder.glob("softmax/*.asc")), "tilefold emit wrote no source")
    print("The README's example and commands work")


def check_libraries(environment: Environment) -> None:
    use = ("import sys, tilefold", "tilefold.sum([1.0, 2.0])")
    # Python's own modules map libraries too, such as libffi, which are not the wheel's to bring.
    (modules,) = environment.python(*use, "print(*sys.stdlib_module_names & sys.modules.keys(), sep=', ')")
    pythons = environment.python(f"import {modules}", PRINT_MAPS)
    mapped = {Path(path) for path in environment.python(*use, PRINT_MAPS) if path not in pythons}
    require(
        any(path.parent == environment.packages / "tilefold" for path in mapped), "the wheel's module is not mapped"
    )
    outside = sorted(path.name for path in mapped if not path.is_relative_to(environment.packages))
    foreign = [name for name in outside if not MANYLINUX_LIBRARY.match(name)]
    require(not foreign, f"the process maps the system's {', '.join(foreign)}")
    print(f"Beyond what Python maps, the system gives only {', '.join(outside)}")


def check_import_order(environment: Environment, order: tuple[str, ...]) -> None:
    """Uses each library before the next is loaded, and again once all are."""
    lines = ["import numpy", "x = numpy.arange(100, dtype='float32')"]
    for name in order:
        lines += [f"import {name}", f"print(int({USES[name]}))"]
    lines += ["x = x.astype('int32')", *(f"print(int({USES[name]}))" for name in order)]
    lines += [f"print(int(tilefold.sum({array} ** 2)))" for array in ("torch.from_numpy(x)", "jax.numpy.asarray(x)")]
    lines += ["print(tilefold.cache_info().compilations)", "print(tilefold._core.__file__)"]
    *sums, compilations, module = environment.python(*lines)
    label = ", ".join(order)
    require(sums == ["328350"] * (2 * len(order) + 2), f"{label}: the sums are {sums}; expected 328350")
    require(int(compilations) >= 2, f"{label}: Tilefold compiled {compilations} kernels; expected one for each dtype")
    require(Path(module).is_relative_to(environment.packages), f"{label}: Tilefold came from {module}")
    print(f"Imported and used: {label}", flush=True)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    wheel = Path(sys.argv[1]).resolve()
    check_archive(wheel)
    with tempfile.TemporaryDirectory() as folder:
        environment = Environment(Path(folder).resolve(), wheel)
        check_readme(environment)
        check_libraries(environment)
        environment.borrow_peers()
        for order in itertools.permutations(USES):
            check_import_order(environment, order)


if __name__ == "__main__":
    main()
