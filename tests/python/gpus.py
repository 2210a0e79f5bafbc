"""What the tests of the CUDA back end share."""

import ctypes
import sys
from pathlib import Path

import pytest

import tilefold as fold


def has_a_card():
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


needs_a_card = pytest.mark.skipif(not has_a_card(), reason="needs an NVIDIA GPU")


def small_gpu(cores, local_bytes=48 << 10):
    sizes = {"block_bytes": 16, "cache_line_bytes": 128, "vector_bytes": 128}
    return fold.Platform(cores=cores, local_bytes=local_bytes, is_gpu=True, **sizes)


def in_wheels(pattern):
    """A file of one of NVIDIA's packages."""
    return next(path for folder in sys.path for path in Path(folder).glob(f"nvidia/{pattern}"))
