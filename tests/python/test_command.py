"""The `tilefold` command."""

import json
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import tilefold as fold
from tilefold import _core
from tilefold._cli.main import main

X = np.random.default_rng(0).random((30, 50), np.float32)
COMMAND = [sys.executable, "-m", "tilefold"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("data.npy", X)
    np.savez_compressed("pair.npz", x=X, w=X[0])
    save_file({"layer.0.weight": X[0].astype(bfloat16), "x": X}, "model.safetensors")


@pytest.fixture
def tilefold(capsys):
    def run(line):
        assert main(shlex.split(line)) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def names_here():
    return sorted(path.name for path in Path().iterdir())


def test_the_readmes_commands_work_as_installed():
    lines = re.findall(r"^tilefold (.*)$", (Path(__file__).parents[2] / "README.md").read_text(), re.MULTILINE)
    outputs = [
        subprocess.check_output([Path(sys.executable).with_name("tilefold"), *shlex.split(line)]) for line in lines
    ]
    assert_allclose(np.load("norms.npy"), np.linalg.norm(X, axis=1), rtol=1e-6, strict=True)
    assert json.loads(outputs[1])["kernels"][0]["tiling_data"]["usedCoreNum"] == 64


class TestRun:
    @pytest.mark.parametrize(
        ("expression", "expected"),
        [
            ("-x.T[::2, None] ** 2", -(X.T[::2, None] ** 2)),
            ("np.where((x > 0.5) & ~(x >= 0.9), x, -inf).max(0)", np.where((X > 0.5) & (X < 0.9), X, -np.inf).max(0)),
            ("m = mean(x, axis=1, keepdims=True); (x - m) / x.shape[1]", (X - X.mean(1, keepdims=True)) / 50),
            ("fold.softmax(x * k)", fold.softmax(X * 2.5)),
            ("np.linalg.norm(x, axis=(0, 1))", np.linalg.norm(X)),
            ("(x * 100).astype(uint8) << 1", (X * 100).astype(np.uint8) << 1),
            ("scan(maximum, x, 0) @ x[0]", np.maximum.accumulate(X) @ X[0]),
            ("-ones_like(x) + log(0)", np.full(X.shape, -np.inf)),
            ("x[:0]", X[:0]),
            ("2 ** 10 * pi", np.float64(1024 * np.pi)),
        ],
    )
    def test_expressions(self, tilefold, expression, expected):
        assert tilefold(f"run '{expression}' x=data.npy -o out.npy k=2.5") == ""
        assert_allclose(np.load("out.npy"), expected, rtol=1e-5, atol=1e-8, strict=True)

    @pytest.mark.parametrize("array", [X.T, X.astype(">f8"), X > 0.5, np.array(3, np.int16), X[:, :0]], ids=range(5))
    def test_any_npy_file(self, tilefold, array):
        np.save("odd file.NPY.npy", array)
        tilefold("run 'x * x' 'x=odd file.NPY.npy' -o out.npy")
        assert_array_equal(np.load("out.npy"), array * array, strict=True)

    @pytest.mark.parametrize("operands", ["pair.npz", "x=pair.npz w=pair.npz:w", "model.safetensors w=pair.npz"])
    def test_archives_in_and_out(self, tilefold, operands):
        tilefold(f"run 'file = x * w; top = max(x); file, top' {operands} -o out.npz")
        with np.load("out.npz") as out:
            assert_array_equal(out["file"], X * X[0], strict=True)
            assert out["top"] == X.max()

    def test_bfloat16_goes_through_safetensors(self, tilefold):
        tilefold("run 'w + w, x.T' w=model.safetensors:layer.0.weight x=data.npy -o out.safetensors")
        out = load_file("out.safetensors")
        assert_array_equal(out["arr_0"], 2 * X[0].astype(bfloat16), strict=True)
        assert_array_equal(out["arr_1"], X.T)

    def test_prints_without_an_output(self, tilefold):
        assert tilefold("run 'argmax(x)' x=data.npy") == f"{X.argmax()}\n"

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    @pytest.mark.parametrize("shape", [(3, 4), (9000,), (2, 300, 4)])
    def test_redirected_output_has_every_element_and_digit(self, tilefold, rng, dtype, shape):
        np.save("x.npy", x := rng.standard_normal(shape, dtype))
        nested = json.loads(re.sub(r"(?<=[]\d])\s+(?=[-[\d])", ",", tilefold("run x x=x.npy")))
        assert_array_equal(np.array(nested, dtype), x, strict=True)

    def test_a_terminal_gets_a_summary(self, tilefold, monkeypatch):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert "..." in tilefold("run x x=data.npy")

    def test_may_replace_its_input_and_keeps_links_and_modes(self, tilefold):
        Path("data.npy").chmod(0o640)
        Path("link.npy").symlink_to("data.npy")
        tilefold("run 'x[::-1]' x=data.npy -o link.npy")
        assert_array_equal(np.load("data.npy"), X[::-1])
        assert Path("data.npy").stat().st_mode & 0o777 == 0o640

    @pytest.mark.parametrize(
        ("expression", "last"),
        [
            ("x + 1", [1, 8]),
            ("(x - x.min(1, keepdims=True)) * (nanargmax(x[:, -2:] / 2, axis=1) > 0)[:, None]", [0, 7]),
            ("full_like(0, 3, uint8, shape=x.shape) + 1", [4, 4]),
        ],
        ids=["plain", "with a check that may fail", "from a number"],
    )
    def test_files_may_be_larger_than_the_memory_allowed(self, expression, last):
        """The limit is on private memory, which a mapped file is not."""
        np.lib.format.open_memmap("large.npy", "w+", np.uint8, (2**15, 2**14))[-1, -1] = 7
        script = f'ulimit -d {400 * 1024}; OPENBLAS_NUM_THREADS=1 exec "$@" x=large.npy -o out.npy --threads 2'
        subprocess.run(["sh", "-c", script, "sh", *COMMAND, "run", expression], check=True)
        assert_array_equal(np.load("out.npy", "r")[-1, -2:], last)
        Path("out.npy").unlink()

    @pytest.mark.parametrize("output", ["out.npy", "out.npz", "out.safetensors"])
    def test_a_full_disk_leaves_the_old_result(self, output):
        Path(output).write_text("old")
        before = names_here()
        done = subprocess.run(
            [*COMMAND, "run", "x + 1", "x=data.npy", "-o", output],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert output in done.stderr
        assert (names_here(), Path(output).read_text()) == (before, "old")

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_being_stopped_leaves_nothing(self, number):
        before = names_here()
        words = ["run", "sum(sin(arange(10**15) * 1.0))", "-o", "out.npy"]
        with subprocess.Popen(
            [*COMMAND, *words], stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
        ) as process:
            while names_here() == before and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(number)
            assert process.communicate(timeout=60)[1] == b"tilefold: stopped\n"
        assert (process.returncode, names_here()) == (128 + number, before)

    def test_progress_follows_the_tasks_of_every_kernel(self):
        progress, x = _core.Progress(), np.ones((2000, 2000), np.float32)
        assert progress.fraction == 0
        with fold.options(threads=2):
            progress.watch(lambda: fold.fuse(lambda x: x - x.mean(0) - x.mean(1))(x))
        assert progress.fraction == pytest.approx(1)


class TestNothingIsLost:
    @pytest.mark.parametrize(
        ("line", "words"),
        [
            ("explain x x=data.npy --svg data.npy", "would replace the input data.npy"),
            ("explain x pair.npz --svg link.svg", "would replace the input pair.npz"),
            ("explain x x=int8:4 --platform board.toml --svg ./board.toml", "would replace the input board.toml"),
            ("explain x x=int8:4 --svg locked.npy", "read-only"),
            ("run x x=data.npy -o locked.npy", "read-only"),
            ("run 'x = x * 2; x' pair.npz -o pair.npz", "would lose w;"),
            ("run 'x + w' pair.npz -o pair.npz", "would lose x, w;"),
            ("run x x=model.safetensors -o model.safetensors", "would lose layer.0.weight;"),
            ("run x notes.npz -o notes.npz", "would lose notes.txt;"),
            ("run x pair.npz -o link.npy", "is the input pair.npz"),
        ],
    )
    def test_an_output_that_would_destroy_something_is_refused(self, capsys, line, words):
        for name in ("link.svg", "link.npy"):
            Path(name).symlink_to("pair.npz")
        Path("board.toml").write_text('base = "ascend950"')
        Path("locked.npy").touch(0o444)
        np.savez("notes.npz", x=X)
        with zipfile.ZipFile("notes.npz", "a") as archive:
            archive.writestr("notes.txt", "mine")
        before = {path: path.read_bytes() for path in Path().iterdir()}
        assert main(shlex.split(line)) == 1
        assert words in capsys.readouterr().err
        assert {path: path.read_bytes() for path in Path().iterdir()} == before

    def test_an_archive_may_be_replaced_whole_and_keeps_its_metadata(self, tilefold):
        save_file({"x": X, "w": X[0]}, "pair.safetensors", {"format": "pt"})
        tilefold("run 'x = x * w; w = -w; x, w' pair.safetensors -o pair.safetensors")
        with safe_open("pair.safetensors", "np") as archive:
            assert archive.metadata() == {"format": "pt"}
            assert_array_equal(archive.get_tensor("x"), X * X[0])

    @pytest.mark.parametrize("output", ["out.npy", "out.npz", "out.safetensors"])
    def test_a_replaced_file_keeps_its_group_and_mode(self, tilefold, other_group, output):
        Path(output).touch()
        os.chown(output, -1, other_group)
        Path(output).chmod(0o664)
        tilefold(f"run x x=data.npy -o {output}")
        status = Path(output).stat()
        assert (status.st_gid, status.st_mode & 0o777, status.st_size > X.nbytes) == (other_group, 0o664, True)


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os').mkdir('made')",
        "open('made', 'w')",
        "x.tofile('made')",
        "np.save('made', x)",
        "np.load('data.npy')",
        "x.__class__",
        "sum.__globals__",
        "x.dtype.type(1)",
        "x.dtype.T",
        "'{0.__class__}'.format(x)",
        "f'{x}'",
        "(lambda: 1)()",
        "[i for i in x]",
        "(y := x)",
        "import os; x",
        "x[0] = 1; x",
        "add(x, x, out=x)",
        "clear_cache()",
        "9 ** 9 ** 9",
        "1 << 10 ** 12",
        "'a' * 10 ** 12",
        "x.shape * 10 ** 12",
        "(" * 400 + "x" + ")" * 400,
        "-" * 9000 + "x",
        "x" + "+x" * 4900,
        "x" * 20_000,
    ],
    ids=lambda text: text[:30],
)
def test_an_expression_is_a_formula_and_nothing_else(capsys, expression):
    before = names_here()
    assert main(["run", " " + expression, "x=data.npy"]) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert names_here() == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run 'sum(x' x=data.npy", "cannot be read: '\\(' was never closed"),
        ("run '' x=data.npy", "must end with a value"),
        ("run 'sofmax(x)' x=data.npy", "no function `sofmax`; did you mean `softmax`"),
        ("run 'x + y' x=data.npy", "no operand `y`; give one as y=FILE"),
        ("run 'sum(x, axis=2)' x=data.npy", "axis 2"),
        ("run 'x + x.T' x=data.npy", r"\(30, 50\)"),
        ("run 'x[x > 0]' x=data.npy", "cannot be traced[^/]*$"),
        ("run 'x > 0 and x < 1' x=data.npy", "use & and |"),
        ("run 'cummax(x, return_indices=True)' x=data.npy", "take its members"),
        ("run 'nanargmax(x * nan)' x=data.npy -o out.npy", "NaN"),
        ("run x x=missing.npy", "missing.npy: No such file"),
        ("run x x=missing.npz", "missing.npz: No such file"),
        ("run x x=data.txt", "expected a number"),
        ("run x data.npy", "is no operand"),
        ("run x x=data.npy x=1", "given twice"),
        ("run x x=float32:4x4", "only a shape"),
        ("run y y=pair.npz", "no array 'y'.*x, w"),
        ("run x x=pickled.npy", "pickled objects"),
        ("run x x=pickled.npz", "pickled objects"),
        ("run x x=complex.npy", "complex.npy has dtype complex128"),
        ("run x x=float8.safetensors", "float8.safetensors:x has dtype float8"),
        ("run x x=e5m2.npy", "has dtype float8"),
        ("run x x=e4m3.npy", "how NumPy saves bfloat16 and float8"),
        ("run x x=encrypted.npz", "cannot be read: .*password"),
        ("run x x=lzma.npz", "damaged"),
        ("run x x=folder.npz", "not a regular file"),
        *(
            (f"run x x={kind}.{suffix}", "damaged")
            for kind in ("cut", "empty")
            for suffix in ("npy", "npz", "safetensors")
        ),
        ("run x x=data.npy -o out.txt", "must end in"),
        ("run 'x, -x' x=data.npy -o out.npy", "2 results"),
        ("run 'x.astype(bfloat16)' x=data.npy -o out.npy", "no bfloat16"),
        ("run x x=data.npy -o nowhere/out.npy", "nowhere/out.npy: No such file"),
        ("run '__metadata__ = x; __metadata__' x=data.npy -o out.safetensors", "keeps the name"),
        ("run x x=~nobody-at-all/a.npy", "No such file"),
        ("run x x=data.npy -o loop.npy", "not a regular file"),
        ("run 'sum(x, axis=0, axis=1)' x=data.npy", "repeats a keyword"),
        ("run x x=data.npy --threads 0", "threads is 0"),
        ("explain x x=float8:4", "no dtype float8"),
        ("explain x x=int8:99999999999x99999999999", "overflows"),
        ("explain x x=int8:4 --platform tpu", "no platform 'tpu'"),
        ("platforms missing.toml", "missing.toml cannot be read"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_file(capsys, line, words):
    np.save("pickled.npy", np.array([{}]))
    np.savez("pickled.npz", x=np.array([{}]))
    Path("loop.npy").symlink_to("loop.npy")
    np.save("complex.npy", X.astype(complex))
    save_file({"x": X.astype(float8_e4m3fn)}, "float8.safetensors")
    np.save("e5m2.npy", X.astype(float8_e5m2))
    np.save("e4m3.npy", X.astype(float8_e4m3fn))
    Path("folder.npz").mkdir()
    for name, field, value in [("encrypted.npz", "flag_bits", 1), ("lzma.npz", "compress_type", zipfile.ZIP_LZMA)]:
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("x.npy", bytes(100))
            setattr(archive.getinfo("x.npy"), field, value)
    for whole in map(Path, ("data.npy", "pair.npz", "model.safetensors")):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[:-100])
        whole.with_stem("empty").touch()
    before = names_here()
    assert main(shlex.split(line)) == 1
    out, err = capsys.readouterr()
    assert re.fullmatch(f"tilefold: .*({words}).*\n", err), err
    assert (out, names_here()) == ("", before)


@pytest.mark.parametrize("line", ["", "frob", "run", "run x --frob", "explain x --threads many", "cache burn"])
def test_a_mistake_of_usage_gets_one_line(capsys, line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert capsys.readouterr().err.count("\n") == 1


def test_explain_prints_and_draws(tilefold):
    Path("board.toml").write_text(tilefold("platforms ascend950").replace("cores = 64", "cores = 5"))
    assert "group template, 5 cores" in tilefold(
        "explain 'sum(x)' x=float32:9999x9999 --platform board.toml --svg plan.svg"
    )
    assert ElementTree.parse("plan.svg").getroot().tag.endswith("svg")


def test_platforms_are_listed(tilefold):
    assert re.search(r"ascend910b +48 +196608", tilefold("platforms"))
    assert [platform["name"] for platform in json.loads(tilefold("platforms --json"))] == fold.Platform.names()


def test_tune_and_cache(tilefold, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEFOLD_CACHE_DIR", str(tmp_path / "cache"))
    assert "kept" in tilefold("tune 'sum(x * 1.375, axis=1)' x=float32:999x999 --samples 1 --candidates 3")
    assert "tuned" in tilefold("explain 'sum(x * 1.375, axis=1)' x=float32:999x999")
    assert re.search(r"kernels +1,.*\ntunings +1", tilefold("cache"))
    assert re.search(r"kernels +0,.*\ntunings +1", tilefold("cache clear"))
    assert re.search(r"tunings +0", tilefold("cache clear-tunings"))


def test_bench_times_numpy_where_it_can(tilefold):
    (row,) = json.loads(tilefold("bench 'sum(x, axis=0)' x=data.npy --json"))
    assert min(row["seconds"], row["numpy_seconds"]) > 0
    assert row["bytes"] == X.nbytes + 200
    assert "cannot" in tilefold("bench 'softmax(x)' x=float32:8x8")


def test_integers_in_an_expression_do_not_wrap(tilefold):
    tilefold("run 'x / 10**k' x=data.npy k=20 -o small.npy")
    assert_allclose(np.load("small.npy"), X / 10**20, rtol=1e-6)
