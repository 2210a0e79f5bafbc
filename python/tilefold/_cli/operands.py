"""What `NAME=...` on the command line stands for: a number, a shape, or an array in a file."""

import keyword
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import tilefold as fold
from tilefold._cli.array_files import open_archive, read_npy
from tilefold._cli.expression import DTYPES

_SHAPE = re.compile(r"(\w+):((?:\d+(?:[x,]\d+)*)?)", re.ASCII)
_MEMBER = re.compile(r"(.*?\.(?:npz|safetensors))(?::(.+))?", re.IGNORECASE | re.DOTALL)
_FORMS = "a number, DTYPE:SHAPE such as float32:64x128, or a .npy, .npz or .safetensors file"


def read_operands(
    words: list[str], wanted: Collection[str], takes_any_name: bool = False
) -> tuple[dict[str, Any], list[Path]]:
    """The operands, and the files that they come from.

    An archive given without `NAME=` supplies its arrays whose names are in `wanted`. With `takes_any_name`, as for a
    model's inputs, a name need not be a Python identifier.
    """
    operands: dict[str, Any] = {}
    files: list[Path] = []
    for word in words:
        name, equals, source = word.partition("=")
        if takes_any_name and (fitting := [known for known in wanted if word.startswith(f"{known}=")]):
            name = max(fitting, key=len)
            found = {name: _operand(name, word[len(name) + 1 :], files)}
        elif equals and name.isidentifier() and not keyword.iskeyword(name):
            # Python's parser normalises the names in the expression in the same way.
            found = {unicodedata.normalize("NFKC", name): _operand(name, source, files)}
        elif (member := _MEMBER.fullmatch(word)) and not member[2]:
            files.append(Path(word))
            with open_archive(files[-1]) as archive:
                found = {key: archive.read(key) for key in archive.keys if key in wanted}
        elif takes_any_name and equals:
            raise ValueError(f"the model has no input {name!r}")
        else:
            raise ValueError(f"{word!r} is no operand; expected NAME= and then {_FORMS}")
        if repeated := found.keys() & operands.keys():
            raise ValueError(f"the operand {min(repeated)} is given twice")
        operands |= found
    return operands, files


def _path(text: str) -> Path:
    """Most shells leave a tilde alone after `=`."""
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _operand(name: str, source: str, files: list[Path]) -> Any:
    """Adds the file that it reads, if any, to `files`."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(source)
    if shape := _SHAPE.fullmatch(source):
        if shape[1] not in DTYPES:
            raise ValueError(f"{name}: there is no dtype {shape[1]}; expected one of {', '.join(DTYPES)}")
        return fold.spec([int(extent) for extent in re.findall(r"\d+", shape[2])], DTYPES[shape[1]])
    if source.lower().endswith(".npy"):
        files.append(_path(source))
        return read_npy(files[-1])
    if not (member := _MEMBER.fullmatch(source)):
        raise ValueError(f"{name} is {source!r}; expected {_FORMS}")
    files.append(_path(member[1]))
    with open_archive(files[-1]) as archive:
        key = member[2] or (archive.keys[0] if len(archive.keys) == 1 else name)
        if key in archive.keys:
            return archive.read(key)
    raise ValueError(
        f"{member[1]} has no array {key!r}; write {name}={member[1]}:KEY with one of: {listed(archive.keys)}"
    )


def listed(keys: list[str]) -> str:
    return ", ".join(keys[:8]) + (", ..." if len(keys) > 8 else "")
