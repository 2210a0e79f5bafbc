"""Times the host's side of a warm call on CUDA tensors, with no GPU. Exits 1 if a target is missed.

The tests' stand-in for the driver takes each launch and runs nothing, and tensors on the host pass for CUDA's. So the
time includes PyTorch's allocation of a result on the host, and leaves out the real driver's launch.
"""

import ctypes
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import torch

import tilefold as fold

MAX_MICROSECONDS = 10
ROOT = Path(__file__).parents[1]


def load_the_stand_in() -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++20", "-O2", "-fPIC", "-shared", "-Wl,-soname,libcuda.so.1", f"-I{ROOT}/src"]
        built = Path(folder, "libcuda.so.1")
        subprocess.run(["c++", *flags, ROOT / "tests/cpp/fake_cuda/fake_cuda.cpp", "-o", built], check=True)
        ctypes.CDLL(built).fake_stop_notes()
    torch.Tensor.is_cuda, torch.Tensor.is_cpu = True, False
    torch.Tensor.get_device = lambda _: 0
    torch._C._cuda_getCurrentRawStream = lambda _: 0


def main() -> bool:
    load_the_stand_in()
    x, weight, bias = torch.ones(64, 256), torch.ones(256), torch.ones(256)
    calls = {
        "sum": partial(fold.sum, x, 1),
        "softmax": partial(fold.softmax, x),
        "cumsum": partial(fold.cumsum, x, 1),
        "layer_norm": partial(fold.layer_norm, x, weight, bias),
        "fused": partial(fold.fuse(lambda x, weight: (x * weight).sum(1)), x, weight),
    }
    times = {name: min(timeit.repeat(call, number=2000, repeat=7)) / 2000 * 1e6 for name, call in calls.items()}
    for name, microseconds in times.items():
        print(f"{name:12}{microseconds:6.1f} µs")
    return max(times.values()) <= MAX_MICROSECONDS


if __name__ == "__main__":
    sys.exit(not main())
