"""Platforms from files, as people save them."""

from pathlib import Path

import numpy as np
import pytest

import tilefold as fold
from tilefold._platforms import fields_of, platform_from, to_toml

TOML = """\
version = 1
name = "board"
cores = 12
local_bytes = 65536
block_bytes = 32
cache_line_bytes = 128
vector_bytes = 64
"""
# The sections and keys that CANN's files have, with numbers of our own.
INI = """\
# [Platform Info configuration begin]
[version]
SoC_version=Board1

[SoCInfo]
ai_core_cnt=6
cube_core_cnt=6
vector_core_cnt=12
memory_type=
cube_vector_combine=split

[AICoreSpec]
vec_calc_size=32
ub_size=65536
ubblock_size=32

[AICoreintrinsicDtypeMap]
0=Intrinsic_vrelu|float16,float32
"""
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "comments": lambda text: ("# 昇腾\n" + text.replace("\n", "  # 100%\n")).encode("gbk"),
    "spaces": lambda text: text.replace("=", "\t = ").replace("\n", " \n\n   ").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return platform_from(tmp_path / name)


@pytest.mark.parametrize("saving", SAVED_AS)
@pytest.mark.parametrize(("name", "text"), [("a.toml", TOML), ("a.INI", INI)], ids=["toml", "ini"])
def test_files_load_alike_however_they_are_saved(tmp_path, name, text, saving):
    platform = read(tmp_path, name, SAVED_AS[saving](text))
    assert (platform.cores, platform.local_bytes, platform.block_bytes, platform.vector_bytes) == (12, 65536, 32, 64)
    assert fields_of(platform) == fields_of(read(tmp_path, name, text))


def test_a_file_serves_wherever_a_name_does(tmp_path):
    read(tmp_path, "a.ini", INI)
    (kernel,) = fold.explain(fold.sum, fold.spec((999, 999), "f4"), axis=1, platform=str(tmp_path / "a.ini")).kernels
    assert (kernel.platform, len(kernel.core_tiles), kernel.local_capacity) == ("Board1", 12, 65536)
    with fold.options(platform=tmp_path / "a.ini"):
        assert fold.sum([1, 2]) == 3


@pytest.mark.parametrize(("name", "has_registers"), [("ascend910b", False), ("ascend950", True)])
def test_a_file_of_the_first_release_is_for_the_same_chip(name, has_registers):
    """The files are as that release prints them, and do not say whether the chip has registers."""
    platform = platform_from(Path(__file__).parents[1] / f"data/platforms/{name}.toml")
    assert (platform.name, platform.has_registers) == (name, has_registers)
    with fold.options(backend="ascend-sim", platform=platform):
        assert fold.sum(np.ones(100, np.float32)) == 100


@pytest.mark.parametrize("name", fold.Platform.names())
def test_a_built_in_platform_survives_as_a_file(tmp_path, name):
    platform = fold.Platform.named(name)
    assert fields_of(read(tmp_path, "a.toml", to_toml(platform))) == fields_of(platform)


def test_a_file_may_change_a_built_in_platform(tmp_path):
    changed = read(tmp_path, "small.toml", 'base = "ascend950"\ncores = 56')
    assert fields_of(changed) == fields_of(fold.Platform.named("ascend950")) | {"name": "small", "cores": 56}


def test_cann_cores_are_the_vector_cores_only_if_those_stand_apart(tmp_path):
    assert read(tmp_path, "a.ini", INI).sub_blocks == 2
    shared = INI.replace("cube_core_cnt=6\n", "").replace("cube_vector_combine=split\n", "").replace("=12", "=0")
    assert (read(tmp_path, "a.ini", shared).cores, read(tmp_path, "a.ini", shared).sub_blocks) == (6, 1)
    assert read(tmp_path, "a.ini", INI.replace("ub_size", "vector_reg_width=256\nub_size")).vector_bytes == 256


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.toml", TOML.replace("12", "0", 1), "cores is 0"),
        ("a.toml", TOML.replace("12", "100000", 1), "cores is 100000"),
        ("a.toml", TOML.replace("12", '"12"', 1), "cores is '12'; expected a whole number"),
        ("a.toml", TOML.replace("12", "true", 1), "cores is True"),
        ("a.toml", TOML.replace("65536", "8"), "local_bytes is 8"),
        ("a.toml", TOML.replace("65536", "9" * 30), "local_bytes"),
        ("a.toml", TOML.replace("= 32", "= 24"), "block_bytes is 24; expected a power of two"),
        ("a.toml", TOML.replace("cores = 12\n", ""), "lacks cores"),
        ("a.toml", TOML.replace("cores", "core"), "no key 'core'"),
        ("a.toml", TOML.replace("= 1\n", "= 2\n"), "version is 2"),
        ("a.toml", TOML + 'vector_ops = ["addd"]', "'addd'"),
        ("a.toml", TOML + 'base = "tpu"', "no platform 'tpu'"),
        ("a.toml", TOML + "cores\n", "line 8"),
        ("a.toml", TOML.replace("board", r"\u001b[2J"), "printable"),
        ("a.toml", TOML.encode("utf-16"), "UTF-8"),
        ("a.toml", "#" * 2**21, "longer than"),
        ("a.ini", INI.replace("=12", "=0"), r"vector_core_cnt in \[SoCInfo\] is '0'"),
        ("a.ini", INI.replace("65536", "64K"), r"ub_size in \[AICoreSpec\] is '64K'"),
        ("a.ini", INI.replace("65536", "192"), r"ub_size in \[AICoreSpec\] is '192'"),
        ("a.ini", INI.replace("ubblock_size=32", "ubblock_size=33"), "ubblock_size .* power of two"),
        ("a.ini", INI.replace("ub_size=65536", ""), "lacks ub_size"),
        ("a.ini", "", "lacks vector_core_cnt"),
        ("a.ini", TOML, "no INI file"),
        ("a.json", "{}", r"\.toml or \.ini"),
    ],
    ids=lambda value: "" if len(value) > 50 else None,
)
def test_a_fault_is_named_with_its_file(tmp_path, name, text, words):
    with pytest.raises(ValueError, match=f"{name}: .*{words}"):
        read(tmp_path, name, text)


def test_what_is_not_there(tmp_path):
    with pytest.raises(ValueError, match=r"no platform 'ascend'.*ascend950"):
        platform_from("ascend")
    with pytest.raises(ValueError, match="No such file"):
        platform_from(tmp_path / "a.toml")
