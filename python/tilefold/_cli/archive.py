"""What the readers of all the formats share."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tilefold._cli.dimensions import Dimensions
from tilefold._cli.expression import DTYPES

WAY_OUT = "expected bools, integers, or floats of 16 to 64 bits, so convert it first"


class Member(NamedTuple):
    """One array of a file."""

    read: Callable[[], Any]  # Gives a NumPy array, or a Dask array if it is large and stored in chunks.
    describe: Callable[[], dict[str, Any]]  # Gives its "dtype" and "shape", and whatever else is worth listing.
    dimensions: Dimensions | None = None


class Archive(NamedTuple):
    members: Mapping[str, Member]
    other_members: Sequence[str] = ()  # The files in an .npz that are not arrays.
    metadata: dict[str, str] | None = None
    columns: Sequence[str] = ()  # For a table: its members, but for the labels of its rows.


class Unusable(ValueError):
    """The file is readable, but its contents cannot be used."""


def library_for(extra: str, module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise Unusable(f"such files need the package {package}: pip install 'tilefold[{extra}]'") from None


def listed(keys: Sequence[str]) -> str:
    return ", ".join(keys[:8]) + (", ..." if len(keys) > 8 else "")


def usable(array: Any, label: str) -> Any:
    if array.dtype.kind == "V" and array.dtype.names is None:
        raise Unusable(
            f"{label} holds raw bytes, which is how NumPy saves bfloat16 and float8; "
            "save it as float32, or as bfloat16 in a .safetensors file"
        )
    if array.dtype.name not in DTYPES:
        raise Unusable(f"{label} has dtype {array.dtype}; {WAY_OUT}")
    return array


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Says plainly why a file cannot be read."""
    is_folder = path.suffix.lower() == ".zarr"
    path.stat()  # Gives the usual errors for a missing file.
    if not (path.is_dir() if is_folder else path.is_file()):
        raise ValueError(f"{path} is not a {'folder' if is_folder else 'regular file'}")
    try:
        yield
    except (Unusable, MemoryError):
        raise
    except Exception as error:  # Which one a damaged file raises depends on the parser that meets the damage.
        if isinstance(error, PermissionError) and error.filename:
            raise
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled objects, which are never loaded") from None
        if "f1'" in str(error):  # NumPy writes this descriptor for float8_e5m2, and cannot read it back.
            raise ValueError(f"{path} has dtype float8; {WAY_OUT}") from None
        raise ValueError(f"{path} is damaged, or is no {path.suffix} file: {error}") from None
