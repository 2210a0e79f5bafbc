"""Reads and writes .npy, .npz and .safetensors files."""

import errno
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilefold._cli.archive import WAY_OUT, Archive, Member, Unusable, library_for, usable

_SAFETENSORS_DTYPES = {"BOOL": "bool", "BF16": "bfloat16"} | {
    f"{kind[0].upper()}{bits}": f"{kind}{bits}"
    for kind, widths in (("float", (16, 32, 64)), ("int", (8, 16, 32, 64)), ("uint", (8, 16, 32, 64)))
    for bits in widths
}


def _header_of(file: Any) -> dict[str, Any]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (
        np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    )(file)
    return {"dtype": dtype.name, "shape": shape}


@contextmanager
def open_npy(path: Path) -> Iterator[Archive]:
    """Maps the file, which may therefore be larger than memory."""
    with path.open("rb") as file:
        member = Member(
            lambda: usable(np.asarray(np.lib.format.open_memmap(path, "r")), str(path)), lambda: _header_of(file)
        )
        yield Archive({path.stem: member})


@contextmanager
def open_npz(path: Path) -> Iterator[Archive]:
    with zipfile.ZipFile(path) as archive:

        def opened(key: str) -> Any:
            try:
                return archive.open(f"{key}.npy")
            except RuntimeError as error:  # It is encrypted, or compressed by a method that Python lacks.
                raise Unusable(f"{path}:{key} cannot be read: {error}") from None

        def member(key: str) -> Member:
            return Member(
                lambda: usable(np.lib.format.read_array(opened(key), allow_pickle=False), f"{path}:{key}"),
                lambda: _header_of(opened(key)),
            )

        names = archive.namelist()
        keys = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
        yield Archive({key: member(key) for key in keys}, [name for name in names if not name.endswith(".npy")])


@contextmanager
def open_safetensors(path: Path) -> Iterator[Archive]:
    with path.open("rb"), library_for("safetensors", "safetensors").safe_open(path, "np") as tensors:

        def read(key: str) -> Any:
            if (dtype := tensors.get_slice(key).get_dtype()) not in _SAFETENSORS_DTYPES:
                name = f"float8 ({dtype})" if dtype.startswith("F8") else dtype
                raise Unusable(f"{path}:{key} has dtype {name}; {WAY_OUT}")
            return tensors.get_tensor(key)

        def describe(key: str) -> dict[str, Any]:
            stored = tensors.get_slice(key)
            return {
                "dtype": _SAFETENSORS_DTYPES.get(stored.get_dtype(), stored.get_dtype()),
                "shape": stored.get_shape(),
            }

        keys = tensors.keys()
        yield Archive({key: Member(partial(read, key), partial(describe, key)) for key in keys}, (), tensors.metadata())


def save_npz(arrays: Mapping[str, Any], path: Path) -> None:
    """`numpy.savez` would take a result named `file` for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def save_safetensors(arrays: Mapping[str, Any], path: Path, metadata: dict[str, str] | None) -> None:
    try:
        library_for("safetensors", "safetensors.numpy").save_file(arrays, path, metadata)
    except library_for("safetensors", "safetensors").SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from None
