"""What `NAME=...` on the command line stands for: a number, a shape, or an array in a file."""

import keyword
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

import tilefold as fold
from tilefold._cli.expression import DTYPES

_SHAPE = re.compile(r"(\w+):((?:\d+(?:[x,]\d+)*)?)", re.ASCII)
_MEMBER = re.compile(r"(.*?\.(?:npz|safetensors))(?::(.+))?", re.IGNORECASE | re.DOTALL)
_FORMS = "a number, DTYPE:SHAPE such as float32:64x128, or a .npy, .npz or .safetensors file"


def read_operands(words: list[str], wanted: Collection[str], takes_any_name: bool = False) -> dict[str, Any]:
    """An archive without a name lends those of its arrays that are `wanted`. A model's names need not be Python's."""
    operands: dict[str, Any] = {}
    for word in words:
        name, equals, source = word.partition("=")
        if takes_any_name and (fitting := [known for known in wanted if word.startswith(f"{known}=")]):
            name = max(fitting, key=len)
            found = {name: _operand(name, word[len(name) + 1 :])}
        elif equals and name.isidentifier() and not keyword.iskeyword(name):
            # As Python reads the names in the expression.
            found = {unicodedata.normalize("NFKC", name): _operand(name, source)}
        elif (member := _MEMBER.fullmatch(word)) and not member[2]:
            with _archive(Path(word)) as (keys, read):
                found = {key: read(key) for key in keys if key in wanted}
        elif takes_any_name and equals:
            raise ValueError(f"the model has no input {name!r}")
        else:
            raise ValueError(f"{word!r} is no operand; expected NAME= and then {_FORMS}")
        if repeated := found.keys() & operands.keys():
            raise ValueError(f"the operand {min(repeated)} is given twice")
        operands |= found
    return operands


def import_safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise ValueError(".safetensors files need a package: pip install safetensors") from None
    return safetensors


def _path(text: str) -> Path:
    """Most shells leave a tilde alone after `=`."""
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _operand(name: str, source: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(source)
    if shape := _SHAPE.fullmatch(source):
        if shape[1] not in DTYPES:
            raise ValueError(f"{name}: there is no dtype {shape[1]}; expected one of {', '.join(DTYPES)}")
        return fold.spec([int(extent) for extent in re.findall(r"\d+", shape[2])], DTYPES[shape[1]])
    if source.lower().endswith(".npy"):
        return _npy(_path(source))
    if not (member := _MEMBER.fullmatch(source)):
        raise ValueError(f"{name} is {source!r}; expected {_FORMS}")
    with _archive(_path(member[1])) as (keys, read):
        key = member[2] or (keys[0] if len(keys) == 1 else name)
        if key in keys:
            return read(key)
    shown = ", ".join(keys[:8]) + (", ..." if len(keys) > 8 else "")
    raise ValueError(f"{member[1]} has no array {key!r}; write {name}={member[1]}:KEY with one of: {shown}")


@contextmanager
def _reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    faults += (ValueError, TypeError, EOFError, SyntaxError, TokenError, OverflowError)
    try:
        yield
    except faults as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled objects, which are never loaded") from None
        raise ValueError(f"{path} is damaged, or is no {path.suffix} file: {error}") from None


def _npy(path: Path) -> Any:
    with _reading(path):
        return np.asarray(np.lib.format.open_memmap(path, "r"))


@contextmanager
def _archive(path: Path) -> Iterator[tuple[list[str], Callable[[str], Any]]]:
    """The keys, and a function that reads one array into memory."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            with _reading(path, zipfile.BadZipFile, zlib.error, NotImplementedError), zipfile.ZipFile(file) as archive:
                keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
                yield keys, lambda key: np.lib.format.read_array(archive.open(f"{key}.npy"), allow_pickle=False)
        else:
            safetensors = import_safetensors()
            with (
                _reading(path, safetensors.SafetensorError, AttributeError),
                safetensors.safe_open(path, "np") as tensors,
            ):
                yield list(tensors.keys()), tensors.get_tensor
