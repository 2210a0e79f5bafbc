"""Writes results to a file, and refuses to overwrite input data that the results do not replace."""

import errno
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold._cli.array_files import import_safetensors, open_archive
from tilefold._cli.operands import listed
from tilefold._cli.replacing import replacing
from tilefold._core import Spec


def inputs_at(path: Path, inputs: Iterable[Path]) -> list[Path]:
    """Those of the inputs that are the same file as `path`, under whatever name."""
    return [file for file in inputs if file.exists() and file.samefile(path)] if path.exists() else []


@contextmanager
def result_arrays(path: Path, results: dict[str, Spec], inputs: Iterable[Path]) -> Iterator[list[NDArray[Any]]]:
    """Yields an array for each result. For a .npy file it maps the file, so it may be larger than memory."""
    suffix = path.suffix.lower()
    _check(path, suffix, results)
    metadata = None
    for file in inputs_at(path, inputs):
        metadata = _check_replaceable(file, path, results)
    with replacing(path) as draft:
        if suffix == ".npy":
            (spec,) = results.values()
            mapped = np.lib.format.open_memmap(draft, "w+", spec.dtype, spec.shape)
            _reserve(draft)
            yield [np.asarray(mapped)]
            mapped.flush()
            return
        arrays = {name: np.empty(spec.shape, spec.dtype) for name, spec in results.items()}
        yield list(arrays.values())
        if suffix == ".npz":
            _save_npz(arrays, draft)
        else:
            _save_safetensors(arrays, draft, metadata)


def _check_replaceable(file: Path, output: Path, results: dict[str, Spec]) -> dict[str, str] | None:
    """Raises unless the input is one array, or a result replaces each of its arrays. Returns its metadata."""
    if file.suffix.lower() != output.suffix.lower():
        raise ValueError(f"the output {output} is the input {file}; choose another file")
    if file.suffix.lower() == ".npy":
        return None
    with open_archive(file) as archive:
        lost = [key for key in archive.keys if key not in results and len(archive.keys) > 1] + archive.other_members
    if lost:
        raise ValueError(f"the output {output} is also an input, and would lose {listed(lost)}; choose another file")
    return archive.metadata


def _check(path: Path, suffix: str, results: dict[str, Spec]) -> None:
    if suffix not in (".npy", ".npz", ".safetensors"):
        raise ValueError(f"the output {path} must end in .npy, .npz or .safetensors")
    if suffix == ".safetensors":
        import_safetensors()
        if "__metadata__" in results:
            raise ValueError("a .safetensors file keeps the name __metadata__ for itself")
    elif any(spec.dtype.name == "bfloat16" for spec in results.values()):
        raise ValueError(f"{suffix} has no bfloat16; write a .safetensors file, or use astype")
    if suffix == ".npy" and len(results) > 1:
        raise ValueError(f"a .npy file holds one array, and there are {len(results)} results; write a .npz file")


def _reserve(path: Path) -> None:
    """A full disk would otherwise kill the process at some store to the mapping."""
    with path.open("r+b") as file:
        try:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise


def _save_npz(arrays: dict[str, NDArray[Any]], path: Path) -> None:
    """`numpy.savez` would take a result named `file` for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _save_safetensors(arrays: dict[str, NDArray[Any]], path: Path, metadata: dict[str, str] | None) -> None:
    safetensors = import_safetensors()
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from None
