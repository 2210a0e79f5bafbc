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
    (ctypes.c_int * 2).from_address(_tensor_in(capsule) + 8)[:] = device
    return capsule


def without_memory(capsule):
    ctypes.c_void_p.from_address(_tensor_in(capsule)).value = None
    return capsule


def _tensor_in(capsule):
    if "dltensor_versioned" in repr(capsule):
        return _pointer_in(capsule, b"dltensor_versioned") + 32
    return _pointer_in(capsule, b"dltensor")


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


def on_host(array, stream=-1, **options):
    return np.from_dlpack(_OnHost(moved(array.__dlpack__(stream=stream, **options), (1, 0))))


def pretend_tensors_are_on_the_gpu(stream):
    """Gives a class of PyTorch's tensors, and the addresses that its stand-in allocator has lent."""
    import torch

    class Tensor(torch.Tensor):
        is_cuda, is_cpu = True, False
        __torch_function__ = torch._C._disabled_torch_function_impl

        def get_device(self):
            return 0

        def detach(self):
            return torch.Tensor.detach(self).as_subclass(Tensor)

        def new_empty_strided(self, *args, **kwargs):
            return torch.Tensor.new_empty_strided(self, *args, **kwargs).as_subclass(Tensor)

    def take(size, ordinal, on_stream):
        assert (ordinal, on_stream) == (0, stream)
        if size > 2**26:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        memory = np.empty(size + 256, np.uint8)
        lent[address := memory.ctypes.data + -memory.ctypes.data % 256] = memory
        return address

    lent = {}
    torch._C._cuda_getCurrentRawStream = lambda ordinal: stream
    torch.cuda.caching_allocator_alloc, torch.cuda.caching_allocator_delete = take, lent.pop
    return Tensor, lent
