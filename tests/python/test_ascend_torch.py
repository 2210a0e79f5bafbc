"""Operators for PyTorch: built by pip under stand-ins for CANN's compiler and torch_npu, and launched on the model."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
import torch

import tilefold as fold

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data/ascend/torch"
MODEL = ROOT / "device/ascend/model"
TABLE, ROW = fold.spec((64, 256), "float32"), fold.spec(256, "float32")


def norm(x, weight, bias, eps=1e-5):
    return fold.layer_norm(x, weight, bias, eps=eps) * fold.sigmoid(x)


def peak(x):
    return x.max(-1), x.argmax(-1)


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, finished.stdout[-4000:] + finished.stderr[-4000:]
    return finished.stdout


def environment_with_stand_ins(folder):
    """A virtual environment that sees this one's packages. Gives its Python."""
    venv.create(folder / "venv")
    (packages,) = (folder / "venv/lib").glob("*/site-packages")
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    npu = shutil.copytree(DATA / "torch_npu", packages / "torch_npu")
    (npu / "lib").mkdir()
    paths = [f"-I{MODEL}", f"-I{npu}/include", f"-I{torch.__path__[0]}/include", f"-L{torch.__path__[0]}/lib"]
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,-soname,libtorch_npu.so", "-o", npu / "lib/libtorch_npu.so"]
    run("c++", *flags, *paths, npu / "device.cpp", "-ltorch_cpu", "-lc10")
    (folder / "cann").mkdir()
    (folder / "cann/include").symlink_to(MODEL)
    return folder / "venv/bin/python"


def test_packages_for_both_chips_build_and_run(tmp_path):
    python = environment_with_stand_ins(tmp_path)
    variables = os.environ | {"ASCEND_HOME_PATH": str(tmp_path / "cann"), "PATH": f"{DATA}:{os.environ['PATH']}"}
    cases = [
        (norm, (TABLE, ROW, ROW), "ascend910b", {"gradient": True, "optional": {"bias": 0}}, "8 launches"),
        (peak, (TABLE,), "ascend950", {"axes": "attribute", "dtypes": ["float16", "bfloat16"]}, "4 launches"),
    ]
    for function, examples, chip, options, launches in cases:
        package = tmp_path / function.__name__
        fold.emit(function, *examples, directory=package, target=chip, form="torch", **options)
        run(python, "-m", "pip", "install", "--no-build-isolation", "--no-index", ".", cwd=package, env=variables)
        assert run(python, "-P", DATA / "calls.py", function.__name__, chip).splitlines()[-1] == launches


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (peak, {"gradient": True, "form": "direct"}, "gradient is for the form torch alone"),
        (peak, {"axes": "input"}, "give axes='attribute'"),
        (peak, {"axes": "attribute", "gradient": True}, "gradient needs axes that are fixed"),
        (peak, {"name": "lambda"}, "its own use for the name lambda"),
        (peak, {"name": "torch"}, "its own use for the name torch"),
        (peak, {"target": "cuda"}, "for Ascend alone"),
        (np.argmax, {"gradient": True}, "no result has one"),
    ],
)
def test_what_cannot_be_a_package_is_refused(function, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fold.emit(function, TABLE, directory=tmp_path, **{"form": "torch"} | options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("function", "arrays"), [(fold.rms_norm, 2), (fold.layer_norm, 3), (fold.softmax, 1)])
def test_one_package_has_the_gradients_of_all_three_dtypes(function, arrays, tmp_path):
    options = {"name": "norm", "form": "torch", "gradient": True, "dtypes": ["float16", "float32", "bfloat16"]}
    fold.emit(function, *(TABLE, ROW, ROW)[:arrays], directory=tmp_path, target="ascend910b", **options)
    assert (tmp_path / "csrc/norm_backward.asc").read_text().count(") LaunchFor<") == 3


def test_the_build_says_what_it_lacks(tmp_path):
    fold.emit(peak, TABLE, directory=tmp_path, form="torch")
    variables = {key: value for key, value in os.environ.items() if key != "ASCEND_HOME_PATH"}
    for more, message in [({}, "source CANN's set_env.sh"), ({"ASCEND_HOME_PATH": "."}, "Install torch and torch_npu")]:
        command = [sys.executable, "setup.py", "build_ext"]
        finished = subprocess.run(
            command, cwd=tmp_path, env=variables | more, capture_output=True, text=True, check=False
        )
        assert (finished.returncode, message in finished.stderr) == (1, True)
