"""A layer norm that was emitted for CPUs: the size of a C program that links it, and its time over the JIT's."""

import ctypes
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import tilefold as fold

NARROW = (300_000, 7)
SHAPES = [(8, 768), (512, 768), (4096, 4096), (100_000, 48), NARROW, (3000, 200), (16, 100_000)]
EXAMPLE = Path(__file__).parents[1] / "examples/c"


def norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return fold.layer_norm(x, weight, bias)


def emit_norm(shape: tuple[int, int], folder: str) -> None:
    row = fold.spec(shape[1], "float32")
    fold.emit(norm, fold.spec(shape, "float32"), row, row, directory=folder, target="cpu")


def linked(folder: str) -> ctypes.CDLL:
    subprocess.run(
        ["c++", "-shared", "run_norm.o", "tilefold/libtilefold_runtime.a", "-o", "norm.so"], cwd=folder, check=True
    )
    library = ctypes.CDLL(f"{folder}/norm.so")
    library.run_norm.restype = ctypes.c_char_p
    return library


def time_over_jit(library: ctypes.CDLL, shape: tuple[int, int]) -> float:
    rng = np.random.default_rng(0)
    x, weight, bias, y = (rng.standard_normal(each, np.float32) for each in (shape, shape[1], shape[1], shape))
    arguments = [
        part for array in (x, weight, bias, y) for part in (array.ctypes.data_as(ctypes.c_void_p), array.ctypes.shape)
    ]
    calls = partial(library.run_norm, *arguments), partial(fold.layer_norm, x, weight, bias, out=y)
    if calls[0]() is not None or not np.array_equal(y, norm(x, weight, bias)):
        raise SystemExit(f"the emitted code is wrong for {shape}")
    count = 1 + 20_000_000 // x.size
    emitted, jit = np.min([[timeit.timeit(call, number=count) for call in calls] for _ in range(15)], 0)
    return float(emitted / jit)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        emit_norm((512, 768), f"{folder}/norm")
        print(f"emitting took {time.perf_counter() - start:.1f} s")
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        run(["cmake", "-S", EXAMPLE, "-B", "build", f"-DNORM={folder}/norm", "-DCMAKE_BUILD_TYPE=Release"])
        run(["cmake", "--build", "build"])
        print(f"the C program has {Path(folder, 'build/normalise').stat().st_size:,} bytes")

        library = linked(f"{folder}/norm")
        for shape in SHAPES:
            print(f"{shape}: {time_over_jit(library, shape):.2f} of the JIT's time")
        emit_norm(NARROW, f"{folder}/narrow")
        print(f"{NARROW}, as the example: {time_over_jit(linked(f'{folder}/narrow'), NARROW):.2f} of the JIT's time")


if __name__ == "__main__":
    main()
