"""Writes results so that the file is either as it was or whole."""

import errno
import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold._cli.operands import import_safetensors
from tilefold._core import Spec


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives an empty file beside `path`, which takes its place if the block ends well."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not target.is_file():
        raise ValueError(f"{path} is not a regular file")
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        draft.touch(exist_ok=False)
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        draft.chmod(mode | stat.S_IWUSR)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def result_arrays(path: Path, results: dict[str, Spec]) -> Iterator[list[NDArray[Any]]]:
    """Gives an array to store each result in. That of a .npy file is the file itself, so it may exceed memory."""
    suffix = path.suffix.lower()
    _check(path, suffix, results)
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
        (_save_npz if suffix == ".npz" else _save_safetensors)(arrays, draft)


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


def _save_safetensors(arrays: dict[str, NDArray[Any]], path: Path) -> None:
    safetensors = import_safetensors()
    try:
        safetensors.numpy.save_file(arrays, path)
    except safetensors.SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from None
