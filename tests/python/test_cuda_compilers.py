"""NVIDIA's compilers take our kernels, and an emitted project runs."""

import ctypes
import math
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from gpus import in_wheels, needs_a_card, small_gpu
from reference import DTYPES, assert_matches, is_float
from test_elementwise import ROUNDED
from test_random_graphs import Formula

import tilefold as fold
from tilefold._cli.main import main

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "benchmarks"))
from gpu_cases import CASES  # noqa: E402

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


@pytest.fixture(params=["newest", "oldest"])
def either_nvrtc(request, monkeypatch):
    if request.param == "oldest":
        monkeypatch.setenv("TILEFOLD_NVRTC", str(in_wheels("cuda_nvrtc/lib/libnvrtc.so.12")))


def logs_of(function, *args, platform="h100"):
    kernels = fold.explain(function, *args, platform=platform).kernels
    jobs = [(kernel.source, architecture) for kernel in kernels for architecture in (80, 90)]
    jobs = [(source, architecture) for source, architecture in jobs if architecture >= 90 or "__cluster" not in source]
    with ThreadPoolExecutor(2) as pool:
        logs = list(pool.map(lambda job: fold._core.compile_for_gpu(*job)[1], jobs))
    assert all("registers" in log and "warning" not in log for log in logs), logs
    return logs


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_benchmarks_kernels_keep_to_their_registers(case):
    for log in logs_of(case.ours, *(fold.spec(shape, case.dtype) for shape in case.shapes)):
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)) == {"0"}, log
        assert max(map(int, re.findall(r"Used (\d+) registers", log))) <= 128


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_benchmarks_peers_compute_the_same(case, rng):
    arrays = [rng.random([min(extent, 9) for extent in shape], np.float32) for shape in case.shapes]
    assert_matches(case.ours(*arrays), case.torch(*map(torch.from_numpy, arrays)).numpy(), roundings=16)
    assert_matches(case.ours(*arrays), np.asarray(case.numpy(np, *arrays)), roundings=16)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_benchmarks_plans_move_the_least_bytes(case):
    arrays = [fold.spec(shape, case.dtype) for shape in case.shapes]
    (kernel,) = fold.explain(case.ours, *arrays, platform="h100").kernels
    least = sum(math.prod(x.shape) * x.dtype.itemsize for x in [*arrays, kernel.result])
    assert kernel.bytes_read + kernel.bytes_written + 2 * kernel.workspace_bytes <= 1.05 * least


def test_every_dtype_and_maths_function_compiles(either_nvrtc):
    def formula(*arrays):
        results = [(x // x, x.max(), np.where(x > 1, x, arrays[-1]).astype(x.dtype)) for x in arrays]
        wide = [x for x in arrays if is_float(x.dtype) and x.dtype.itemsize > 2]
        return results, [getattr(np, name)(*[x] * getattr(np, name).nin) for name in [*ROUNDED, "fmod"] for x in wide]

    assert logs_of(formula, *(fold.spec(99, dtype) for dtype in DTYPES))


def test_compiling_keeps_the_callers_locale(either_nvrtc, run_python):
    # In a process of its own, since only the first compilation may show it.
    program = """
        import locale

        locale.setlocale(locale.LC_ALL, "C.UTF-8")
        plan = fold.explain(fold.sum, fold.spec(99, "float32"), platform="h100")
        fold._core.compile_for_gpu(plan.kernels[0].source, 80)
        print(locale.getencoding(), locale.setlocale(locale.LC_NUMERIC))
    """
    assert run_python(program).stdout.split() == ["UTF-8", "C.UTF-8"]


def test_every_form_compiles(either_nvrtc):
    x = np.ones((300, 2001), ">f4")
    assert logs_of(lambda x: (fold.cumprod(x, 1, reverse=True), fold.nanargmax(x, 0)), x)
    assert logs_of(lambda x: fold.logcumsumexp(x, reverse=True, exclusive=True), fold.spec(2**33 + 1, "float64"))
    points = fold.spec((10**5, 3), "float32")
    assert logs_of(lambda a, b: ((a[:, None] - b) ** 2).sum(-1).argmin(1), points, points)
    table, labels = fold.spec((5000, 70), "float32"), fold.spec(5000, "int64")
    assert logs_of(lambda x, labels: (fold.group_std(x, labels, axis=0, num_groups=9), x[labels]), table, labels)
    assert logs_of(lambda x, labels: np.bincount(labels, x[:, 0], minlength=9), table, np.arange(5000) % 9)
    assert logs_of(lambda x: (fold.nanmedian(x, 0), np.argsort(x), fold.move_median(x, 99, axis=0)), table)
    assert logs_of(lambda x: fold.nanmedian(x, 1), fold.spec((3, 10**6), "float32"))
    assert logs_of(fold.softmax, fold.spec((999, 50_257), "bfloat16"))
    for formula in map(Formula, (3, 4, 7)):
        assert logs_of(formula, *formula.inputs, platform=small_gpu(cores=2))


def statistics(x, weight, gain=2.0):
    centred = (x - x.mean(1, keepdims=True)) * weight * gain
    return {"best": fold.nanargmax(x, 0), "centred": centred.T, "running": fold.cumsum(centred, None)}


def check_launchers(path, rng, to_device, to_host, address, captured=None):
    library = ctypes.CDLL(path)
    for dtype in ("float16", "float32"):
        launch = getattr(library, f"launch_statistics_{dtype}")
        launch.restype = ctypes.c_char_p
        x, weight = rng.integers(0, 4, (3, 128)).astype(dtype), rng.integers(-1, 2, 128).astype(dtype)
        with fold.options(backend="interp"):
            expected = list(fold.fuse(statistics)(x, weight, 0.5).values())

        def run(x, shift=0, stream=None, launch=launch, weight=weight, expected=expected):
            arrays = list(map(to_device, [x, weight, *(np.zeros(y.shape, y.dtype) for y in expected)]))
            error = launch(*(ctypes.c_void_p(address(a) + shift) for a in arrays), ctypes.c_double(0.5), stream)
            return error, list(map(to_host, arrays[2:]))

        # Two rows of the three, in arrays of their own.
        with fold.options(backend="interp"):
            fewer = list(fold.fuse(statistics)(x[:2], weight, 0.5).values())
        arrays = list(map(to_device, [x[:2], weight, *(np.zeros(y.shape, y.dtype) for y in fewer)]))
        launch_open = getattr(library, f"launch_statistics_{dtype}_open")
        extents = ctypes.c_int64(2), ctypes.c_int64(128)
        assert launch_open(*(ctypes.c_void_p(address(a)) for a in arrays), *extents, ctypes.c_double(0.5), None) == 0
        for result, right in zip(arrays[2:], fewer, strict=True):
            assert_matches(to_host(result), right)

        error, results = run(x)
        assert error is None
        for result, right in zip(results, expected, strict=True):
            assert_matches(result, right)
        assert b"only NaN" in run(x * np.nan)[0]
        assert b"not aligned" in run(x, shift=4)[0]
        if captured is not None:
            assert b"cannot be captured" in run(x, stream=captured)[0]


@pytest.fixture
def project(tmp_path):
    x, weight = fold.spec((3, 128), "float32"), fold.spec(128, "float32")
    fold.emit(statistics, x, weight, target="cuda", directory=tmp_path, dtypes=["float16", "float32"])
    return tmp_path


def built_by_cmake(project):
    if NVCC is None:
        pytest.skip("needs nvcc")
    subprocess.run(["cmake", "-B", "build", f"-DCMAKE_CUDA_COMPILER={NVCC}"], cwd=project, check=True)
    done = subprocess.run(["cmake", "--build", "build"], cwd=project, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return project / "build/liblaunch_statistics.so"


def test_nvcc_builds_an_emitted_project(project):
    assert ctypes.CDLL(built_by_cmake(project)).launch_statistics_float16
    assert "sm_75" in "".join(path.read_text() for path in project.glob("build/CMakeFiles/*.dir/flags.make"))
    headers = f"-I{Path(NVCC).resolve().parents[1]}/include"
    subprocess.run(["cc", "-fsyntax-only", headers, "-x", "c", "launch_statistics.h"], cwd=project, check=True)


def test_an_emitted_launcher_runs_on_the_hosts_threads(project, rng):
    flags = ["-std=c++20", "-w", "-fPIC", "-shared", f"-I{ROOT}/tests/data/cuda", "-x", "c++"]
    subprocess.run(["c++", *flags, "statistics.cu", "-o", "built.so"], cwd=project, check=True)
    check_launchers(
        project / "built.so", rng, np.array, np.asarray, lambda array: array.ctypes.data, ctypes.c_void_p(1)
    )


@needs_a_card
def test_an_emitted_launcher_runs_on_the_card(project, rng):
    moves = (lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy(), torch.Tensor.data_ptr)
    check_launchers(built_by_cmake(project), rng, *moves)


def test_the_command_and_odd_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split("emit 'softmax(x)' x=bfloat16:64x4096 --target cuda --name math -o op")) == 0
    assert "launch_math(const void* x_data, void* y_data, cudaStream_t stream);" in Path("op/launch_math.h").read_text()
    odd = '"); exit(1); /*\n@name@ ../é'
    for path in fold.emit(lambda xs: {odd: xs[odd] + 1}, {odd: np.ones(3)}, target="cuda", directory="odd"):
        assert "é" not in path.read_text() + path.name
    with pytest.raises(ValueError, match="for Ascend alone"):
        fold.emit(fold.sum, np.ones(3), target="cuda", directory="other", form="operator")
