"""`tilefold run`, `explain` and `emit` on ONNX models."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx_models import X, assert_same, hostile_model, norm_model, parse

from tilefold._cli.main import main
from tilefold.onnx import Model


class TestCommand:
    @pytest.fixture(autouse=True)
    def files(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        onnx.save(norm_model(), "model.onnx")
        np.save("x.npy", X)

    def test_run(self):
        assert main(shlex.split("run model.onnx x=x.npy -o out.npz")) == 0
        with np.load("out.npz") as results:
            assert_same([results["y"], results["best"]], Model("model.onnx").run(X), rtol=0, atol=0)

    def test_any_name_may_come_in_and_only_plain_ones_go_out(self):
        onnx.save(hostile_model(), "odd.onnx")
        np.savez("rest.npz", **{"class": X})
        assert main(shlex.split("run odd.onnx a.b=x.npy a/b=x.npy rest.npz -o out.npz")) == 0
        with np.load("out.npz") as results:
            assert list(results) == ["error_INJECTED", "INJECTED"]
            assert_allclose(results["INJECTED"], -3 * X - X[0], atol=1e-5)

    def test_numbers_are_inputs_too(self, capsys):
        onnx.save(parse("(int32 a, float[1] b) => (float[1] y) { y = Pow(b, a) }"), "power.onnx")
        assert main(shlex.split("run power.onnx a=3 b=2")) == 0
        assert capsys.readouterr().out == "[8.]\n"

    @pytest.mark.parametrize("operand", ["batch=4096", "x=float32:4096x40"])
    def test_explain(self, capsys, operand):
        assert main(shlex.split(f"explain model.onnx {operand} --platform ascend950 --json")) == 0
        expected = Model("model.onnx").explain(sizes={"batch": 4096}, platform="ascend950")
        assert (
            json.loads(capsys.readouterr().out)["kernels"][0]["tiling_data"]
            == expected.to_dict()["kernels"][0]["tiling_data"]
        )

    def test_emit(self):
        assert main(shlex.split("emit model.onnx batch=8 -o project --name norm --form operator")) == 0
        expected = Model("model.onnx").emit(sizes={"batch": 8}, directory="twin", name="norm", form="operator")
        assert len(expected) == sum(path.is_file() for path in Path("project").rglob("*"))
        (definition,) = Path("project").rglob("norm_def.cpp")
        assert re.findall(r'(?:In|Out)put\("(\w+)"\)', definition.read_text()) == ["x", "weight", "y", "best"]

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            ("run absent.onnx", "absent.onnx: No such file"),
            ("run damaged.onnx", "damaged.onnx is damaged"),
            ("run lacking.onnx", "lacks: Det; RandomNormalLike"),
            ("run model.onnx", "'x' was not given"),
            ("run model.onnx x=x.npy batch=5", "expected ('batch' = 5, 40)"),
            ("run model.onnx x=float32:6x40", "only a shape"),
            ("explain model.onnx", "give it, or a size for each symbol"),
            ("explain model.onnx batch=1.5", "expected a size"),
            ("explain model.onnx z.0=x.npy", "no input 'z.0'"),
            ("emit model.onnx batch=8 -o project --dtypes float16", "fixes its own dtypes"),
        ],
    )
    def test_mistakes(self, capsys, line, message):
        Path("damaged.onnx").write_bytes(Path("model.onnx").read_bytes()[:100])
        onnx.save(parse("(float[2, 2] x) => (float y) { t = RandomNormalLike(x) y = Det(t) }"), "lacking.onnx")
        assert main(shlex.split(line)) == 1
        (complaint,) = capsys.readouterr().err.splitlines()
        assert message in complaint

    @pytest.mark.parametrize("victim", ["split.onnx", "weights.bin"])
    def test_a_picture_replaces_no_file_of_the_model(self, capsys, victim):
        onnx.save(norm_model(), "split.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
        before = Path(victim).read_bytes()
        assert main(shlex.split(f"explain split.onnx batch=8 --svg {victim}")) == 1
        assert f"would replace the input {victim}" in capsys.readouterr().err
        assert Path(victim).read_bytes() == before

    def test_without_the_package(self):
        code = "import sys; sys.modules['onnx'] = None; from tilefold._cli.main import main; sys.exit(main())"
        done = subprocess.run([sys.executable, "-c", code, "run", "model.onnx"], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (
            1,
            "tilefold: ONNX models need a package: pip install 'tilefold[onnx]'\n",
        )
