"""What `NAME=...` on the command line stands for: a number, a shape, or an array in a file."""

import itertools
import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import tilefold as fold
from tilefold._cli.archive import Archive, Unusable, listed
from tilefold._cli.csv_text import Hints
from tilefold._cli.dimensions import Dimension, Dimensions
from tilefold._cli.expression import DTYPES
from tilefold._cli.formats import FORMATS, SUFFIXES, open_archive

_SHAPE = re.compile(r"(\w+):((?:\d+(?:[x,]\d+)*)?)", re.ASCII)
_MEMBER = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, FORMATS))}))/?(?::(.+))?", re.IGNORECASE | re.DOTALL)
_FORMS = f"a number, DTYPE:SHAPE such as float32:64x128, or a file that ends in one of {SUFFIXES}"


def path_of(text: str) -> Path:
    """Most shells leave a tilde alone after `=`."""
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


class Operands:
    """An archive given without `NAME=` supplies its arrays whose names are in `wanted`.

    With `takes_any_name`, as for a model's inputs, a name need not be a Python identifier.
    """

    def __init__(
        self, words: Sequence[str], wanted: Collection[str], hints: Hints, takes_any_name: bool = False
    ) -> None:
        self.values: dict[str, Any] = {}
        self.dimensions: dict[str, Dimensions | None] = {}
        self.files: list[Path] = []
        self._hints = hints
        for word in words:
            name, equals, source = word.partition("=")
            if takes_any_name and (fitting := [known for known in wanted if word.startswith(f"{known}=")]):
                name = max(fitting, key=len)
                self._add(name, *self._operand(name, word[len(name) + 1 :]))
            elif equals and name.isidentifier() and not keyword.iskeyword(name):
                # Python's parser normalises the names in the expression in the same way.
                self._add(unicodedata.normalize("NFKC", name), *self._operand(name, source))
            elif (member := _MEMBER.fullmatch(word)) and not member[2] and not word.lower().endswith(".npy"):
                self._add_all(Path(word), wanted)
            elif takes_any_name and equals:
                raise ValueError(f"the model has no input {name!r}")
            else:
                raise ValueError(f"{word!r} is no operand; expected NAME= and then {_FORMS}")

    def name_dimensions(self, words: Sequence[str]) -> None:
        """Each word is like `x=time,lat,lon`."""
        for word in words:
            name, _, listing = word.partition("=")
            names = [each.strip() for each in listing.split(",")]
            rank = len(getattr(self.values.get(name), "shape", ()))
            if (
                name not in self.values
                or not all(map(str.isidentifier, names))
                or not len(set(names)) == len(names) == rank
            ):
                has = f"{name} has {rank} dimensions" if name in self.values else f"there is no operand {name}"
                raise ValueError(f"--dims {word} must give each dimension a name of its own, as in x=time,lat; {has}")
            self.dimensions[name] = tuple(map(Dimension, names))

    def _add(self, name: str, value: Any, dimensions: Dimensions | None) -> None:
        if name in self.values:
            raise ValueError(f"the operand {name} is given twice")
        self.values[name], self.dimensions[name] = value, dimensions

    def _add_all(self, path: Path, wanted: Collection[str]) -> None:
        self.files.append(path)
        with open_archive(path, self._hints) as archive:
            found = [
                (key, member.read(), member.dimensions) for key, member in archive.members.items() if key in wanted
            ]
            found += [
                (stem, *_side_by_side(archive, numbered))
                for stem in wanted
                if stem not in archive.members and (numbered := _numbered(archive, stem))
            ]
        for each in found:
            self._add(*each)

    def _operand(self, name: str, source: str) -> tuple[Any, Dimensions | None]:
        for kind in (int, float):
            with suppress(ValueError):
                return kind(source), None
        if shape := _SHAPE.fullmatch(source):
            if shape[1] not in DTYPES:
                raise ValueError(f"{name}: there is no dtype {shape[1]}; expected one of {', '.join(DTYPES)}")
            return fold.spec([int(extent) for extent in re.findall(r"\d+", shape[2])], DTYPES[shape[1]]), None
        if not (member := _MEMBER.fullmatch(source)):
            raise ValueError(f"{name} is {source!r}; expected {_FORMS}")
        self.files.append(path_of(member[1]))
        with open_archive(self.files[-1], self._hints) as archive:
            return _chosen(archive, member[1], name, member[2])


def _numbered(archive: Archive, stem: str) -> list[str]:
    """The columns `stem_0`, `stem_1`, ... of a table, which is how the command writes two dimensions."""
    return list(itertools.takewhile(set(archive.columns).__contains__, (f"{stem}_{i}" for i in itertools.count())))


def _side_by_side(archive: Archive, columns: Sequence[str]) -> tuple[Any, Dimensions]:
    return np.stack([archive.members[each].read() for each in columns], 1), (Dimension("row"), Dimension("column"))


def _chosen(archive: Archive, file: str, name: str, key: str | None) -> tuple[Any, Dimensions | None]:
    """Without a key: the array of the operand's name, or the only one that is no coordinate, or a whole table."""
    members = archive.members
    data = archive.columns or [
        each for each, member in members.items() if [each] != [own.name for own in member.dimensions or ()]
    ]
    only = data[0] if len(data) == 1 and name not in members else name
    if (wanted := only if key is None else key if key in members else key.lstrip("/")) in members:
        return members[wanted].read(), members[wanted].dimensions
    if numbered := _numbered(archive, wanted):
        return _side_by_side(archive, numbered)
    advice = f"write {name}={file}:KEY with one of: {listed(list(members))}"
    if key is not None or not archive.columns:
        raise Unusable(f"{file} has no array {wanted!r}; {advice}")
    if _numbered(archive, stem := data[1].removesuffix("_0")) == list(data[1:]):
        raise Unusable(f"{file}: {data[0]!r} may be data, or label the rows of {stem!r}; write {name}={file}:{stem}")
    try:
        return _side_by_side(archive, archive.columns)
    except Unusable as reason:
        raise Unusable(f"{reason}; to take one column, {advice}") from None
