"""Arrays that say they are on one of the stand-in driver's GPUs, and the driver's notes."""

import ctypes
from typing import NamedTuple

import numpy as np

import tilefold as fold

driver = ctypes.CDLL("libcuda.so.1")
driver.fake_notes.restype = ctypes.c_char_p
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def notes(*calls):
    """Each is a call, its GPU and its stream. By default, all but loading modules and holding foreign arrays."""
    fold._core.finish_gpu_releases()
    lines = driver.fake_notes().decode().splitlines()
    if calls:
        return [line for line in lines if line.split()[0] in calls]
    return [line for line in lines if not line.startswith(("hold", "await", "load"))]


def moved(capsule, device):
    """A DLTensor's device follows its data pointer."""
    (ctypes.c_int * 2).from_address(_pointer_in(capsule, b"dltensor") + 8)[:] = device
    return capsule


class OnGpu:
    def __init__(self, data, ordinal=0):
        self.data, self.ordinal, self.streams = data, ordinal, []

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return moved(self.data.__dlpack__(), self.__dlpack_device__())


class _OnHost(NamedTuple):
    capsule: object

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        return self.capsule


def on_host(array, stream=-1):
    return np.from_dlpack(_OnHost(moved(array.__dlpack__(stream=stream), (1, 0))))
