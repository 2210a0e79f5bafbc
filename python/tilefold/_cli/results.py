"""Writes results to a file, and refuses to overwrite input data that the results do not replace."""

import errno
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tilefold._cli import array_files, stores, tables
from tilefold._cli.archive import library_for, listed
from tilefold._cli.dimensions import Dimension, Dimensions
from tilefold._cli.formats import FORMATS, SUFFIXES, open_archive
from tilefold._cli.replacing import replacing, replacing_store
from tilefold._core import Spec


def inputs_at(path: Path, inputs: Iterable[Path]) -> list[Path]:
    """Those of the inputs that are the same file as `path`, under whatever name, or lie within it."""
    if not path.exists():
        return []
    return [
        file for file in inputs if file.exists() and (file.samefile(path) or path.resolve() in file.resolve().parents)
    ]


@contextmanager
def result_arrays(
    path: Path, results: dict[str, Spec], dimensions: Mapping[str, Dimensions | None], inputs: Iterable[Path]
) -> Iterator[list[NDArray[Any]]]:
    """Yields an array for each result. A large one maps a file, so it may be larger than memory."""
    suffix = path.suffix.lower()
    _check(path, suffix, results)
    taken = results.keys() & {dimension.name for own in dimensions.values() for dimension in own or ()}
    if taken and FORMATS[suffix].save is not None:
        raise ValueError(f"the result {min(taken)} has the name of a dimension; give it another, as in `r = ...; r`")
    metadata = None
    for file in inputs_at(path, inputs):
        metadata = _check_replaceable(file, path, results)
    with (replacing_store if suffix == ".zarr" else replacing)(path) as draft:
        if suffix == ".npy":
            (spec,) = results.values()
            mapped = np.lib.format.open_memmap(draft, "w+", spec.dtype, spec.shape)
            with draft.open("r+b") as opened:
                _reserve(opened, draft.stat().st_size)
            yield [np.asarray(mapped)]
            mapped.flush()
            return
        arrays = {name: _room_for(spec, draft.parent) for name, spec in results.items()}
        yield list(arrays.values())
        if (save := FORMATS[suffix].save) is not None:
            save(_labelled(arrays, dimensions), draft)
        elif suffix == ".npz":
            array_files.save_npz(arrays, draft)
        else:
            array_files.save_safetensors(arrays, draft, metadata)


def _room_for(spec: Spec, folder: Path) -> NDArray[Any]:
    size = math.prod(spec.shape) * spec.dtype.itemsize
    if size <= stores.MAX_LOADED_BYTES:
        return np.empty(spec.shape, spec.dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        _reserve(file, size)
        return np.asarray(np.memmap(file, spec.dtype, "r+", shape=spec.shape))


def _labelled(arrays: Mapping[str, NDArray[Any]], dimensions: Mapping[str, Dimensions | None]) -> stores.Labelled:
    """A dimension without a name, or whose name another one has taken, is named after its result."""
    taken: dict[str, tuple[int, Any]] = {}
    labelled = {}
    for name, array in arrays.items():
        own = list(dimensions.get(name) or [Dimension(f"{name}_{axis}") for axis in range(array.ndim)])
        for axis, (dimension, length) in enumerate(zip(own, array.shape, strict=True)):
            # A coordinate that an operand of one element has been broadcast with no longer applies.
            values: Any = dimension.coordinate.values if dimension.coordinate else None
            if values is not None and len(values) != length:
                own[axis], values = Dimension(dimension.name), None
            first_length, first_values = taken.setdefault(dimension.name, (length, values))
            if first_length != length or not np.array_equal(first_values, values):
                own[axis] = own[axis]._replace(name=f"{name}_{dimension.name}")
        labelled[name] = array, tuple(own)
    return labelled


def _check_replaceable(file: Path, output: Path, results: dict[str, Spec]) -> dict[str, str] | None:
    """Raises unless the input is one array, or a result replaces each of its arrays. Returns its metadata."""
    # The formats with labels hold more than their arrays.
    if file.suffix.lower() != output.suffix.lower() or FORMATS[output.suffix.lower()].save is not None:
        raise ValueError(f"the output {output} is the input {file}; choose another file")
    if file.suffix.lower() == ".npy":
        return None
    with open_archive(file) as archive:
        lost = [key for key in archive.members if key not in results and len(archive.members) > 1]
        lost += archive.other_members
    if lost:
        raise ValueError(f"the output {output} is also an input, and would lose {listed(lost)}; choose another file")
    return archive.metadata


def _check(path: Path, suffix: str, results: dict[str, Spec]) -> None:
    if suffix not in FORMATS:
        raise ValueError(f"the output {path} must end in one of {SUFFIXES}")
    if (needs := FORMATS[suffix].needs) is not None:
        library_for(*needs)
    if suffix == ".safetensors":
        if "__metadata__" in results:
            raise ValueError("a .safetensors file keeps the name __metadata__ for itself")
    elif any(spec.dtype.name == "bfloat16" for spec in results.values()):
        raise ValueError(f"{suffix} has no bfloat16; write a .safetensors file, or use astype")
    if suffix == ".npy" and len(results) > 1:
        raise ValueError(f"a .npy file holds one array, and there are {len(results)} results; write a .npz file")
    if FORMATS[suffix].is_table:
        tables.check_columns({name: tuple(spec.shape) for name, spec in results.items()})


def _reserve(file: IO[bytes], size: int) -> None:
    """A full disk would otherwise kill the process at some store to the mapping."""
    try:
        os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
            raise
