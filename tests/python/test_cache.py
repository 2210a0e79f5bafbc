"""A cache that is damaged or cannot be written costs a compilation, and nothing more."""

import numpy as np
import pytest

import tilefold as fold

SUM = "assert fold.sum(np.ones(100)) == 100; info = fold.cache_info(); print(info.compilations, info.disk_hits)"
COMPILED, LOADED = "1 0\n", "0 1\n"


@pytest.fixture
def run_sum(run_python, tmp_path):
    return lambda directory=tmp_path, **variables: run_python(SUM, TILEFOLD_CACHE_DIR=directory, **variables).stdout


def test_a_second_process_loads_the_kernel(run_sum):
    assert [run_sum(), run_sum()] == [COMPILED, LOADED]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-40], lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:]],
    ids=["emptied", "cut", "flipped"],
)
def test_a_damaged_entry_is_replaced(run_sum, tmp_path, damage):
    run_sum()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_sum(), run_sum()] == [COMPILED, LOADED]


def test_a_directory_that_cannot_be_made(run_sum, tmp_path):
    (tmp_path / "file").touch()
    assert [run_sum(tmp_path / "file/cache") for _ in range(2)] == [COMPILED, COMPILED]


def test_clearing_removes_kernels_and_nothing_else(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEFOLD_CACHE_DIR", str(tmp_path))
    (tmp_path / "notes.txt").touch()
    before = fold.cache_info().compilations
    for _ in range(2):
        fold.clear_cache()
        assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
        fold.sum(np.ones(100))
    assert fold.cache_info().compilations == before + 2
    assert fold.cache_info().directory == str(tmp_path)


def test_a_new_length_does_not_recompile(run_python, tmp_path):
    # In a process of its own, since a kernel that another test left would not be counted.
    code = """
        assert [fold.sum(np.ones(n, np.float32)) for n in range(17, 1000)] == list(range(17, 1000))
        print(fold.cache_info().compilations)
    """
    assert int(run_python(code, TILEFOLD_CACHE_DIR=tmp_path).stdout) <= 2


def test_dumps_show_only_the_stages_named(run_python):
    text = run_python("fold.sum(np.ones(100))", TILEFOLD_DUMP="tiling,llvm").stderr
    assert "usedCoreNum" in text
    assert "define i64 @leaves" in text
    assert "leaf pass" not in text
