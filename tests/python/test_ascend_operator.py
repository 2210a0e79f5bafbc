"""Registered operators, built against a mock of CANN's framework and run on the model."""

import re
import runpy
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_matches, bfloat16
from test_normalisations import RIGHT

import tilefold as fold

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/euclidean_norm"
DTYPES = [np.dtype(kind) for kind in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", bfloat16, "f4", "f8")]
INSTANCES = {"FLOAT16": "half", "BF16": "bfloat16_t", "FLOAT": "float", "INT32": "int32_t"}


class Outcome(NamedTuple):
    log: str
    outputs: list


def write_array(path, x):
    """A tuple is the shape of a float32 input that has no data yet."""
    dtype, shape, data = (np.float32, x, b"") if isinstance(x, tuple) else (x.dtype, x.shape, x.tobytes())
    path.write_bytes(np.array([DTYPES.index(dtype), len(shape), *shape], np.int64).tobytes() + data)


def read_array(path):
    data = path.read_bytes()
    dtype, rank = map(int, np.frombuffer(data, np.int64, 2))
    shape, elements = (
        tuple(np.frombuffer(data, np.int64, rank, 16)),
        np.frombuffer(data[16 + 8 * rank :], DTYPES[dtype]),
    )
    return elements.reshape(shape) if elements.size or 0 in shape else shape


def main_source(folder, name, dtypes):
    definition = (folder / f"op_host/{name}_def.cpp").read_text()
    lines = [
        '#include "run_calls.h"',
        *(
            f'#include "{path.relative_to(folder)}"'
            for path in [*folder.glob("op_host/**/*.cpp"), *folder.glob("op_kernel/arch*/*.h")]
        ),
    ]
    launches = ""
    (entry,) = folder.glob("op_kernel/*.cpp")
    for dtype in dtypes:
        lines += [
            f"namespace as_{dtype} {{",
            f"#define DTYPE_X {INSTANCES[dtype]}",
            f'#include "op_kernel/{entry.name}"',
            "}",
        ]
        is_mixed = "isMixed" in entry.read_text()
        keys = [f"{key & 1}, {key >> 1 & 1}" + f", {key >> 2}" * is_mixed for key in range(5 if is_mixed else 3)]
        entries = ", ".join(f"as_{dtype}::{name}<{key}>" for key in keys)
        launches += f"if (dtype == ge::DT_{dtype}) Entries{{{entries}}}(key, addresses);"
    counts = f"{definition.count('Input(')}, {definition.count('Output(')}"
    run = f"RunCall(argv[i], {counts}, [](ge::DataType dtype, uint64_t key, GM_ADDR* addresses) {{ {launches} }});"
    return "\n".join([*lines, f"int main(int argc, char** argv) {{ for (int i = 1; i < argc; ++i) {run} return 0; }}"])


@pytest.fixture
def run_operator(tmp_path, capfd):
    """Takes the inputs and attributes of some calls, by name, and gives the definition and each call's outcome."""

    def run(name, dtypes, calls, platform=None):
        shutil.copytree(ROOT / "tests/data/ascend/cann", tmp_path, dirs_exist_ok=True)
        (tmp_path / "main.asc").write_text(main_source(tmp_path, name, dtypes))
        for label, groups in calls.items():
            (tmp_path / label).mkdir()
            for kind, arrays in zip(("input", "attribute"), groups, strict=True):
                for i, x in enumerate(arrays):
                    if x is not None:
                        write_array(tmp_path / label / f"{kind}{i}", x)
        fold.simulate(tmp_path, *(tmp_path / label for label in calls), platform=platform)
        definition, *logs = capfd.readouterr().out.split("== call\n")
        outputs = (list(map(read_array, sorted((tmp_path / label).glob("output*")))) for label in calls)
        return definition, dict(zip(calls, map(Outcome, logs, outputs), strict=True))

    return run


def emit_example(folder):
    runpy.run_path(str(EXAMPLE / "emit.py"))["emit"](folder)


def test_the_example_is_what_its_script_emits(tmp_path):
    emit_example(tmp_path)

    def own_files(folder):
        paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {path: (folder / path).read_text() for path in paths if "tilefold" not in path.parts}

    assert own_files(EXAMPLE / "operator") == own_files(tmp_path)


def test_an_operator_for_the_910b_and_the_910c_has_an_aclnn_interface(run_operator, tmp_path, rng):
    specs = fold.spec((70, 40), "float16"), fold.spec((50, 40), "float16")
    fold.emit(
        lambda x, k: fold.softmax(x @ k.T),
        *specs,
        directory=tmp_path,
        name="scores",
        target="ascend910b",
        form="operator",
    )
    build = " ".join((tmp_path / "CMakeLists.txt").read_text().split())
    assert "ACLNNTYPE aclnn COMPUTE_UNIT ascend910b ascend910_93 TILING_DIR arch22 arch22)" in build
    x, k = rng.standard_normal((2, 130, 33)).astype(np.float16)
    definition, outcomes = run_operator("scores", ["FLOAT16"], {"call": ([x, k], [])}, platform="ascend910b")
    assert definition.split()[-2:] == ["ascend910b", "ascend910_93"]
    assert_matches(outcomes["call"].outputs[0], RIGHT["softmax"](x.astype(float) @ k.astype(float).T, 1))


def test_euclidean_norm_with_its_axes_as_an_input(run_operator, tmp_path, rng):
    emit_example(tmp_path)
    x, long = rng.standard_normal((6, 40, 9), np.float32), rng.standard_normal((2, 90_000), np.float32)
    yes = np.array(True)
    good = {
        "base": (x, np.int32([0, -1]), [], (0, 2), 0),
        "half": (x.astype(np.float16), np.int64([1]), [yes], 1, 0),
        "bfloat": (x.astype(bfloat16), np.int64([]), [], None, 0),
        "integers": ((x * 99).astype(np.int32), np.int32([2]), [], 2, 0),
        "noop": (x, np.int32([]), [None, yes], (), 0),
        "scalar": (np.array(-3, np.float32), np.int32([]), [], None, 0),
        "group": (long, np.int64([1]), [], 1, 1),
        "empty": (x[:, :0], np.int32([1]), [], 1, 2),
        "nothing": (x[:0], np.int32([1]), [], 1, 2),
    }
    bad = {
        "range": (x, np.int32([3]), "VALUE axes 3: out of range for rank 3"),
        "twice": (x, np.int64([1, -2]), "VALUE axes -2: the axis is given twice"),
        "axes_dtype": (x, np.int16([1]), "DTYPE axes int16: expected int32, int64"),
        "dtype": (x.astype(np.float64), np.int32([1]), "DTYPE x another: expected float16, bfloat16, float32, int32"),
        "pattern": (np.ones((2,) * 10, np.float32), np.int32([1, 3, 5, 7, 9]), "more than MAX_PATTERN_RANK"),
        "no_cache_line": (x, np.int32([1]), "ARGUMENT platform.cacheLineSize: GetCacheLineSize gave 0"),
        "unknown_extent": ((-1, 7, 5), np.int32([1]), "an extent is negative"),
        "unknown_axes": (x, None, "ARGUMENT axes: tiling needs their values"),
        "unknown_rank": ((-2,), np.int32([0]), "an extent is negative"),
    }
    calls = {label: (case[:2], case[2]) for label, case in good.items()} | {
        label: (case[:2], []) for label, case in bad.items()
    }
    definition, outcomes = run_operator("euclidean_norm", INSTANCES, calls)

    assert "input axes required ValueDepend 8 dtypes" in definition
    for label, (given, _, attributes, axis, key) in good.items():
        log, (result,) = outcomes[label]
        right = np.sqrt(np.square(given.astype(np.float64)).sum(axis, keepdims=attributes == [yes]))
        assert result.dtype == given.dtype
        assert_matches(result, np.asarray(right.astype(np.int32) if label == "integers" else right))
        assert f"key {key}" in log
    for label, (*_, message) in bad.items():
        assert message in outcomes[label].log
        assert "key" not in outcomes[label].log
    assert [outcomes[f"unknown_{what}"].outputs for what in ("extent", "axes", "rank")] == [[(-1, 5)], [(-2,)], [(-2,)]]

    log = outcomes["group"].log
    assert "INFO input x float32 [2, 90000]\nnode: INFO attribute keep_dims 0\n" in log
    logged = {key: int(value) for key, value in re.findall(r"INFO stage 0 (\w+)=(\d+)", log)}
    plan = fold.explain(lambda x: np.sqrt((x * x).sum(1)), long, platform="ascend950").to_dict()["kernels"][0][
        "tiling_data"
    ]
    assert {key: logged[key] for key in plan.keys() & logged.keys()}.items() <= plan.items()
    assert logged["rGroupCnt"] == plan["rGroupCnt"] > 1


def test_the_cube_leaves_an_absent_input_to_the_vector_cores(run_operator, tmp_path, rng):
    def project(x, weight, y):
        return y @ weight + x

    x, weight = (rng.integers(-2, 3, (rows, 40)).astype(np.float16) for rows in (300, 40))
    fold.emit(project, x, weight, x, directory=tmp_path, form="operator", optional={"y": 1})
    _, outcomes = run_operator("project", ["FLOAT16"], {"given": ([x, weight, x], []), "absent": ([x, weight], [])})
    np.testing.assert_array_equal(outcomes["given"].outputs[0], x @ weight + x)
    np.testing.assert_array_equal(outcomes["absent"].outputs[0], weight.sum(0) + x)


def test_optional_inputs_and_attributes_with_defaults(run_operator, tmp_path, rng):
    def norm(x, weight, bias, eps=1e-5):
        return fold.layer_norm(x, weight, bias, eps=eps)

    x, (weight, bias) = rng.standard_normal((7, 130), np.float32), rng.standard_normal((2, 130), np.float32)
    fold.emit(
        norm, x, weight, bias, directory=tmp_path, form="operator", axes="attribute", optional={"weight": 1, "bias": 0}
    )
    calls = {
        "all": ([x, weight, bias], []),
        "bias": ([x, None, bias], []),
        "columns": ([x], [np.int64([0])]),
        "eps": ([x], [None, None, None, np.array(3, np.float32)]),
        "short": ([x, weight[1:]], []),
        "across": ([x[:, :7].copy(), weight[None, :7]], [np.int64([0])]),
        "mixed": ([x, weight.astype(np.float16)], []),
    }
    definition, outcomes = run_operator("norm", ["FLOAT"], calls)
    assert re.findall(r"(?:input|attribute) (\w+)", definition) == [
        "x",
        "weight",
        "bias",
        "axes",
        "keep_dims",
        "noop_with_empty_axes",
        "eps",
    ]
    wide = x.astype(np.float64)
    rows = RIGHT["layer_norm"](wide, 1)
    damped = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 3)
    for label, right in {
        "all": rows * weight + bias,
        "bias": rows + bias,
        "columns": RIGHT["layer_norm"](wide, 0),
        "eps": damped,
    }.items():
        assert_matches(outcomes[label].outputs[0], right, roundings=8)
    assert "INFO input weight absent" in outcomes["bias"].log
    assert "SHAPE weight [129]: expected [130]" in outcomes["short"].log
    assert "SHAPE weight [1, 7]: expected [7, 1]" in outcomes["across"].log
    assert "DTYPE weight float16: expected float32" in outcomes["mixed"].log


def test_fixed_axes_and_a_check_on_the_data(run_operator, tmp_path):
    x = np.array([[1, 5, 2], [np.nan] * 3], np.float32)
    fold.emit(fold.nanargmax, x, axis=1, directory=tmp_path, form="operator")
    _, outcomes = run_operator(
        "nanargmax", ["FLOAT"], {"nan": ([x], []), "rank": ([x[0]], []), "empty": ([x[:, :0]], [])}
    )
    positions, is_valid = outcomes["nan"].outputs
    assert positions[0] == 1
    assert_array_equal(is_valid.ravel(), [True, False])
    assert "SHAPEDIM x 1: expected rank 2" in outcomes["rank"].log
    assert "no identity" in outcomes["empty"].log


def test_a_mixed_operator_has_a_key_for_its_cubes(run_operator, tmp_path, rng):
    def dense(x, w):
        return np.maximum(x @ w, 0)

    x, w = (rng.integers(-4, 5, shape).astype(np.float16) for shape in [(300, 200), (200, 90)])
    fold.emit(dense, x, w, directory=tmp_path, form="operator")
    _, outcomes = run_operator("dense", ["FLOAT16"], {"cube": ([x, w], []), "vector": ([x[:, :0], w[:0]], [])})
    assert_array_equal(outcomes["cube"].outputs[0], dense(x, w))
    assert_array_equal(outcomes["vector"].outputs[0], np.zeros((300, 90)))
    assert ["key 4" in outcome.log for outcome in outcomes.values()] == [True, False]
