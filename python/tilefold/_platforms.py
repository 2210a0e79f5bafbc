"""Platforms by name, from a TOML file of ours, or from one of CANN's `platform_config` files."""

import os
from typing import Any

from tilefold._core import Platform

PlatformLike = str | os.PathLike[str] | Platform

FORMAT_VERSION = 1
_MAX_FILE_BYTES = 2**20
_REQUIRED = ("cores", "local_bytes", "block_bytes", "cache_line_bytes", "vector_bytes")
_COUNTS = (*_REQUIRED, "tree_bytes", "min_core_bytes", "max_bursts", "sub_blocks", "max_chain", "spare_buffers")
_FLAGS = ("is_cpu", "is_gpu", "has_registers")
_KINDS: dict[str, type] = (
    {"name": str} | dict.fromkeys(_COUNTS, int) | dict.fromkeys(_FLAGS, bool) | {"vector_ops": list}
)
_KIND_NAMES = {str: "a string", int: "a whole number", bool: "true or false", list: "a list of strings"}


def platform_from(platform: PlatformLike) -> Platform:
    if isinstance(platform, Platform):
        return platform
    if not isinstance(platform, str | os.PathLike):
        raise TypeError(f"platform is {platform!r}; expected a name, a path or a tilefold.Platform")
    path = os.fspath(platform)
    if isinstance(platform, str) and (path in Platform.names() or not set(path) & {".", os.sep}):
        return Platform.named(path)
    try:
        return _read(path)
    except OSError as error:
        raise ValueError(f"the platform file {path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def fields_of(platform: Platform) -> dict[str, Any]:
    return {key: getattr(platform, key) for key in _KINDS}


def to_toml(platform: Platform) -> str:
    import json

    fields = {"version": FORMAT_VERSION} | fields_of(platform)
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())


def _read(name: str) -> Platform:
    from pathlib import Path

    path = Path(name)
    readers = {".toml": _toml_fields, ".ini": _cann_fields}
    if path.suffix.lower() not in readers:
        raise ValueError("expected a platform's name, or a file that ends in .toml or .ini")
    # Comments may be in any encoding.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_FILE_BYTES + 1)
    if len(text) > _MAX_FILE_BYTES:
        raise ValueError(f"it is longer than the {_MAX_FILE_BYTES} characters that a platform file may have")
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; save it as that")
    fields: dict[str, Any] = {"name": path.stem} | readers[path.suffix.lower()](text)
    if not fields["name"].isprintable():
        raise ValueError(f"name is {fields['name']!r}; expected printable text")
    return Platform(**fields)


def _toml_fields(text: str) -> dict[str, Any]:
    import tomllib

    try:
        fields = tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if type(version := fields.pop("version", FORMAT_VERSION)) is not int or version != FORMAT_VERSION:
        raise ValueError(f"version is {version!r}, and this Tilefold reads only the number {FORMAT_VERSION}")
    for key, value in fields.items():
        kind = str if key == "base" else _KINDS.get(key)
        if kind is None:
            raise ValueError(f"there is no key {key!r}; expected one of base, {', '.join(_KINDS)}")
        if type(value) is not kind or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
            raise ValueError(f"{key} is {value!r}; expected {_KIND_NAMES[kind]}")
    if "base" in fields:
        fields = _unnamed(fields.pop("base")) | fields
    fields.setdefault("has_registers", fields.get("name") != "ascend910b")
    if missing := [key for key in _REQUIRED if key not in fields]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return fields


def _unnamed(base: str) -> dict[str, Any]:
    return {key: value for key, value in fields_of(Platform.named(base)).items() if key != "name"}


def _cann_fields(text: str) -> dict[str, Any]:
    import configparser

    parser = configparser.ConfigParser(inline_comment_prefixes=("#", ";"), interpolation=None, strict=False)
    try:
        # An indented line would continue the value before it.
        parser.read_file(map(str.strip, text.splitlines()))
    except configparser.Error as error:
        raise ValueError(f"it is no INI file: {' '.join(str(error).split())[:200]}") from None

    def count(section: str, key: str, maximum: int, minimum: int = 1) -> int:
        if not parser.has_option(section, key):
            raise ValueError(f"it lacks {key} in [{section}]")
        value = parser[section][key]
        if not (value.isascii() and value.isdigit() and len(value) < 20 and minimum <= int(value) <= maximum):
            raise ValueError(f"{key} in [{section}] is {value!r}; expected a whole number from {minimum} to {maximum}")
        return int(value)

    def size(key: str) -> int:
        value = count("AICoreSpec", key, 2**15)
        if value.bit_count() != 1:
            raise ValueError(f"{key} in [AICoreSpec] is {value}; expected a power of two")
        return value

    # Where vector and cube units share a core, that core is what runs a kernel.
    is_split = parser.has_option("SoCInfo", "cube_core_cnt") or not parser.has_option("SoCInfo", "ai_core_cnt")
    is_split = "split" in parser.get("SoCInfo", "cube_vector_combine", fallback="split" if is_split else "")
    cores = count("SoCInfo", "vector_core_cnt" if is_split else "ai_core_cnt", 1024)
    blocks = count("SoCInfo", "ai_core_cnt", 1024) if parser.has_option("SoCInfo", "ai_core_cnt") else cores
    has_registers = parser.has_option("AICoreSpec", "vector_reg_width")
    fields = _unnamed("ascend950" if has_registers else "ascend910b")
    fields |= {"cores": cores, "sub_blocks": max(cores // blocks, 1)}
    fields |= {"local_bytes": count("AICoreSpec", "ub_size", 2**32, minimum=4096), "block_bytes": size("ubblock_size")}
    fields["tree_bytes"] = min(fields["tree_bytes"], fields["local_bytes"] // 4)
    # `vec_calc_size` is in float16 elements.
    fields["vector_bytes"] = size("vector_reg_width") if has_registers else 2 * size("vec_calc_size")
    return fields | ({"name": name} if (name := parser.get("version", "SoC_version", fallback="")) else {})
