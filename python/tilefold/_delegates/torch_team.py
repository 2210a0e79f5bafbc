"""Runs our kernels on PyTorch's OpenMP threads.

Those spin for milliseconds after each of PyTorch's operations, on the cores that our own workers would need.
"""

import ctypes

import torch

from tilefold import _core

_NO_TEAM = (0, 0)


def _entry_points() -> tuple[int, ...]:
    """GNU's, LLVM's and Intel's runtimes all export these two."""
    if torch.backends.openmp.is_available():
        # In the dynamic linker's order, so that a preloaded runtime wins here as it does for PyTorch.
        for library in (ctypes.CDLL(None), ctypes.CDLL(torch._C.__file__)):
            functions = [getattr(library, name, None) for name in ("GOMP_parallel", "omp_get_thread_num")]
            if all(functions):
                return tuple(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in filter(None, functions))
    return _NO_TEAM


_TEAM = _entry_points()


def borrow() -> None:
    """Runs the calling thread's kernels on PyTorch's threads, until `give_back`."""
    torch.get_num_threads()  # In a new thread, this is what hands `torch.set_num_threads` on to OpenMP.
    _core.borrow_team(*_TEAM)


def give_back() -> None:
    _core.borrow_team(*_NO_TEAM)
