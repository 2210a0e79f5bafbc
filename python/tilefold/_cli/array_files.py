"""Reads arrays from .npy, .npz and .safetensors files, and says plainly why one cannot be read."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilefold._cli.expression import DTYPES

_SAFETENSORS_DTYPES = {"BOOL", "BF16", "F16", "F32", "F64"} | {
    kind + bits for kind in "IU" for bits in ("8", "16", "32", "64")
}
_WAY_OUT = "expected bools, integers, or floats of 16 to 64 bits, so convert it first"


class Archive(NamedTuple):
    keys: list[str]
    read: Callable[[str], Any]  # Reads one array into memory.
    other_members: list[str]  # The files in an .npz that are not arrays.
    metadata: dict[str, str] | None


class _Unusable(ValueError):
    """The file is readable, but its contents cannot be used."""


def import_safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise ValueError(".safetensors files need a package: pip install safetensors") from None
    return safetensors


def read_npy(path: Path) -> Any:
    """Maps the file, which may therefore be larger than memory."""
    with _reading(path):
        return _usable(np.asarray(np.lib.format.open_memmap(path, "r")), str(path))


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    if path.suffix.lower() == ".npz":
        with _reading(path), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            keys = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
            others = [name for name in names if not name.endswith(".npy")]
            yield Archive(keys, lambda key: _npz_member(archive, key), others, None)
    else:
        safetensors = import_safetensors()
        # Opening it ourselves gives the usual errors for a missing file.
        with _reading(path), path.open("rb"), safetensors.safe_open(path, "np") as tensors:
            yield Archive(list(tensors.keys()), lambda key: _tensor(tensors, path, key), [], tensors.metadata())


def _npz_member(archive: zipfile.ZipFile, key: str) -> Any:
    label = f"{archive.filename}:{key}"
    try:
        member = archive.open(f"{key}.npy")
    except RuntimeError as error:  # It is encrypted, or compressed by a method that Python lacks.
        raise _Unusable(f"{label} cannot be read: {error}") from None
    return _usable(np.lib.format.read_array(member, allow_pickle=False), label)


def _tensor(tensors: Any, path: Path, key: str) -> Any:
    if (dtype := tensors.get_slice(key).get_dtype()) not in _SAFETENSORS_DTYPES:
        name = f"float8 ({dtype})" if dtype.startswith("F8") else dtype
        raise _Unusable(f"{path}:{key} has dtype {name}; {_WAY_OUT}")
    return tensors.get_tensor(key)


def _usable(array: Any, label: str) -> Any:
    if array.dtype.kind == "V" and array.dtype.names is None:
        raise _Unusable(
            f"{label} holds raw bytes, which is how NumPy saves bfloat16 and float8; "
            "save it as float32, or as bfloat16 in a .safetensors file"
        )
    if array.dtype.name not in DTYPES:
        raise _Unusable(f"{label} has dtype {array.dtype}; {_WAY_OUT}")
    return array


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    try:
        yield
    except (_Unusable, MemoryError):
        raise
    except Exception as error:  # Which one a damaged file raises depends on the parser that meets the damage.
        if isinstance(error, OSError) and error.filename:
            raise
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled objects, which are never loaded") from None
        if "f1'" in str(error):  # NumPy writes this descriptor for float8_e5m2, and cannot read it back.
            raise ValueError(f"{path} has dtype float8; {_WAY_OUT}") from None
        raise ValueError(f"{path} is damaged, or is no {path.suffix} file: {error}") from None
