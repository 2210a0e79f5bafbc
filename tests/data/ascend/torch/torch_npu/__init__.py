"""A stand-in for torch_npu. Its tensors live on a model of the device, for as long as `run` lasts."""

import ctypes
import types
from pathlib import Path

import torch

import tilefold as fold

HERE = Path(__file__).parent


def _start(machine):
    # All the libraries that are loaded after this one share its pointer to the model.
    library = ctypes.CDLL(HERE / "lib/libtorch_npu.so", ctypes.RTLD_GLOBAL)
    ctypes.c_void_p.in_dll(library, "ascend_sim_machine").value = machine
    torch.utils.rename_privateuse1_backend("npu")
    module = types.SimpleNamespace(is_available=lambda: True, device_count=lambda: 1, current_device=lambda: 0)
    torch._register_device_module("npu", module)


def run(function, platform):
    errors = []

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def with_machine(machine):
        try:
            _start(machine)
            function()
        except BaseException as error:
            errors.append(error)

    address = ctypes.cast(with_machine, ctypes.c_void_p).value
    simulation = fold.simulate(HERE / "lend_machine.asc", address, platform=platform)
    if errors:
        raise errors[0]
    return simulation
