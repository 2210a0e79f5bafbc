"""`emit` and `simulate` on direct-launch projects, from Python and from the command line."""

import os
import re
import resource
import shlex

import numpy as np
import pytest
from ascend_chips import shrunken

import tilefold as fold
from tilefold._cli.main import main

X = fold.spec((6, 50), "float32")


def row_sums(x):
    return x.sum(1)


def test_a_project_checks_itself_on_any_shape(tmp_path, capfd):
    def statistics(x, weight, gain=2.0):
        scaled = (x * weight).T[1:]
        return {"spread": x.std(1) * gain, "best": x.argmax(1), "running": fold.cumsum(scaled, 1, reverse=True)}

    fold.emit(statistics, X, fold.spec(50, "float32"), directory=tmp_path, dtypes=["float16", "float32"])
    assert "check_statistics [x.shape[0]]" in (tmp_path / "README.md").read_text()
    simulation = fold.simulate(tmp_path, 333, platform=shrunken(32 << 10))
    assert (simulation.status, simulation.warnings) == (0, [])
    out = capfd.readouterr().out
    assert "running float16 [49, 333] agrees" in out
    assert "best int64 [333] agrees" in out


def test_the_commands_and_a_check_that_can_fail(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        main(shlex.split("emit 'norm = sqrt(sum(x * x, axis=1)); norm' x=bfloat16:4x9 -o op --target ascend950")) == 0
    )
    assert main(["simulate", "op", "3", "70001"]) == 0
    out = capfd.readouterr().out
    assert "norm bfloat16 [3] agrees\npassed\nkernel formula_group on" in out
    (kernel,) = fold.explain(
        lambda x: np.sqrt((x * x).sum(1)), fold.spec((3, 70001), "bfloat16"), platform="ascend950"
    ).kernels
    assert {f"{key}={value}" for key, value in kernel.tiling_data} <= set(out.split())

    source = tmp_path / "op/formula_kernel.h"
    source.write_text(source.read_text().replace("Reg::Sqrt(", "Reg::Abs("))
    assert main(["simulate", "op"]) == 1
    assert "FAILED" in capfd.readouterr().out
    source.write_text("#error broken")
    assert main(["simulate", "op"]) == 1
    assert "does not compile for the model:\n  " in capfd.readouterr().err


@pytest.mark.parametrize(
    ("shape", "axis", "rank"), [((4, 5), 1, 3), ((4, 5), None, 2), ((3, 4, 5, 6), (1, 3), 4), ((3, 4, 5, 6), (0, 2), 5)]
)
def test_max_pattern_rank_follows_from_the_axes(shape, axis, rank, tmp_path):
    fold.emit(fold.sum, fold.spec(shape, "float32"), axis=axis, directory=tmp_path)
    assert f"MAX_PATTERN_RANK = {rank};" in (tmp_path / "sum_tiling_data.h").read_text()


def test_numbers_use_the_scalar_forms(tmp_path):
    fold.emit(lambda x, gain: (x * gain + 1 - 2).sum(1), X, 3.0, directory=tmp_path)
    kernel = (tmp_path / "formula_kernel.h").read_text()
    assert {"Muls", "Adds"} <= set(re.findall(r"Reg::(\w+)", kernel))
    assert set(re.findall(r"Duplicate\(\w+, (.*)\);", kernel)) == {"-0.0f"}  # The sum's identity.
    assert "gainAttr = 3" in (tmp_path / "formula_tiling.h").read_text()


def test_files_that_differ_are_kept_unless_asked(tmp_path):
    paths = fold.emit(row_sums, X, directory=tmp_path)
    assert fold.emit(row_sums, X, directory=tmp_path) == paths
    (tmp_path / "row_sums_kernel.h").write_text("mine")
    (tmp_path / "README.md").unlink()
    with pytest.raises(ValueError, match="there already"):
        fold.emit(row_sums, X, directory=tmp_path)
    assert ((tmp_path / "row_sums_kernel.h").read_text(), (tmp_path / "README.md").exists()) == ("mine", False)
    fold.emit(row_sums, X, directory=tmp_path, overwrite=True)
    assert (tmp_path / "row_sums_kernel.h").read_text() != "mine"
    with pytest.raises(NotADirectoryError):
        fold.emit(row_sums, X, directory=tmp_path / "README.md")


def contents_of(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("form", ["direct", "operator"])
def test_a_full_disk_leaves_the_old_project(tmp_path, form):
    paths = fold.emit(row_sums, X, directory=tmp_path)
    largest = max(path.stat().st_size for path in paths)
    for path in paths:
        path.write_text("old")
    before, limits = contents_of(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest - 1, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            fold.emit(row_sums, X, directory=tmp_path, form=form, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents_of(tmp_path) == before


def test_a_read_only_file_leaves_the_old_project(tmp_path):
    paths = fold.emit(row_sums, X, directory=tmp_path)
    for path in paths:
        path.write_text("old")
    paths[-1].chmod(0o444)
    before = contents_of(tmp_path)
    with pytest.raises(ValueError, match="read-only"):
        fold.emit(row_sums, X, directory=tmp_path, overwrite=True)
    assert contents_of(tmp_path) == before


def test_a_replaced_file_keeps_its_group_and_mode(tmp_path, other_group):
    path = fold.emit(row_sums, X, directory=tmp_path)[0]
    before = contents_of(tmp_path)
    path.write_text("old")
    os.chown(path, -1, other_group)
    path.chmod(0o660)
    fold.emit(row_sums, X, directory=tmp_path, overwrite=True)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777, contents_of(tmp_path)) == (other_group, 0o660, before)


def test_odd_names_never_reach_the_code(tmp_path):
    odd = '"); exit(1); /*\n@name@ ../é'

    def function(arrays):
        return {odd: arrays[odd].sum(1), "int": arrays["x"].max(1)}

    function.__name__ = odd
    for path in fold.emit(function, {odd: X, "x": X}, directory=tmp_path):
        assert path.is_relative_to(tmp_path)
        assert "é" not in path.read_text() + path.name
    assert fold.simulate(tmp_path).status == 0


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (row_sums, {"name": "../up"}, ValueError, "will not do"),
        (row_sums, {"name": "main"}, ValueError, "is taken"),
        (row_sums, {"name": "kernel_operator"}, ValueError, "is taken"),
        (lambda x: x.sum() / (x > 0).sum(), {}, TypeError, r"float64, which .* needs.*astype\(float32\)"),
        (lambda x: x.sum(1) / x.shape[0], {"axes": "attribute"}, ValueError, "extent of a kept axis"),
        (lambda x: (x.sum(1, keepdims=True), x.max(1)), {"axes": "input"}, ValueError, "the same keepdims"),
        (lambda x: x.sum(1)[:, None, None], {"axes": "input"}, ValueError, "the same keepdims"),
        (row_sums, {"name": "float", "form": "operator"}, ValueError, "its own use"),
        (row_sums, {"target": "tpu"}, ValueError, "no target 'tpu'"),
        (row_sums, {"target": "ascend310p"}, ValueError, "there is no platform 'ascend310p'"),
        (row_sums, {"form": "other"}, ValueError, "expected one of direct, operator"),
        (row_sums, {"dtypes": ["float64"]}, TypeError, "does not support float64"),
        (row_sums, {"dtypes": ["f4", "float32"]}, ValueError, "float32 twice"),
        (row_sums, {"dtypes": "float32"}, TypeError, "expected a list"),
        (row_sums, {"optional": {"x": 0}}, ValueError, "cannot be optional"),
        (row_sums, {"optional": {"w": 0}}, ValueError, "the arrays are x"),
        (np.exp, {"axes": "input"}, ValueError, "no reduction or scan"),
        (lambda x: (x.sum(0), x.sum(1)), {"axes": "input"}, ValueError, "over the same axes"),
    ],
)
def test_a_bad_request_writes_nothing(function, arguments, error, message, tmp_path):
    with pytest.raises(error, match=message):
        fold.emit(function, X, directory=tmp_path, **arguments)
    assert not list(tmp_path.iterdir())


def test_simulate_names_what_is_missing(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError):
        fold.simulate(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"no \.asc or \.cpp file"):
        fold.simulate(tmp_path)
    (tmp_path / "main.asc").write_text("int main() { return 7; }")
    assert fold.simulate(tmp_path).status == 7
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(fold.DeviceFault, match="install g\\+\\+, or set CXX"):
        fold.simulate(tmp_path)


@pytest.mark.parametrize("fill", [float("nan"), 1e10, 0.5])
def test_a_fill_must_fit_its_dtype(fill, tmp_path):
    with pytest.raises(ValueError, match="int32 cannot hold"):
        fold.emit(lambda x, w: x * w, *[fold.spec(3, "int32")] * 2, directory=tmp_path, optional={"w": fill})


def test_a_project_may_have_a_system_headers_name(tmp_path):
    fold.emit(lambda x: x.mean(1), X, directory=tmp_path, name="math", axes="attribute")
    assert fold.simulate(tmp_path).status == 0
    assert fold.simulate(tmp_path, 2 * 10**9, 2 * 10**9).status == 2


def test_a_header_counts_once_however_old_it_is(tmp_path):
    (tmp_path / "k").mkdir()
    (tmp_path / "k/t.h").write_text("#pragma once\nstruct T {};\n")
    (tmp_path / "k/k.cpp").write_text('#include "t.h"\n')
    (tmp_path / "main.asc").write_text('#include "k/t.h"\n#include "k/k.cpp"\nint main() { return 3; }\n')
    os.utime(tmp_path / "k/t.h", (0, 0))
    assert fold.simulate(tmp_path).status == 3
