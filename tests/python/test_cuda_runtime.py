"""The runtime against a mock of the driver, and our declarations against NVIDIA's headers."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from gpus import has_a_card, in_wheels

import tilefold as fold

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data/cuda"


@pytest.fixture(scope="module")
def fake_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = ROOT / "tests/cpp/fake_cuda/fake_cuda.cpp"
    flags = ["-std=c++20", "-fPIC", "-shared", "-Wl,-soname,libcuda.so.1", f"-I{ROOT}/src"]
    subprocess.run(["c++", *flags, source, "-o", folder / "libcuda.so.1"], check=True)
    # As in a wheel, NVRTC and its built-ins lie in a folder that the linker does not know.
    (wheel := folder / "wheel").mkdir()
    subprocess.run(["c++", *flags[:3], flags[-1], source, "-o", wheel / "libnvrtc.so.13"], check=True)
    builtins = "libnvrtc-builtins.so.13.0"
    subprocess.run(["cc", "-shared", f"-Wl,-soname,{builtins}", "-xc", "/dev/null", "-o", wheel / builtins], check=True)
    return folder


@pytest.fixture
def on_fake(fake_folder, run_python):
    def run(code, **variables):
        fake = {
            "LD_LIBRARY_PATH": fake_folder,
            "TMPDIR": fake_folder,
            "TILEFOLD_CACHE_DIR": fake_folder / "cache",
            "TILEFOLD_NVRTC": fake_folder / "wheel/libnvrtc.so.13",
            "FAKE_CUDA_COMPILE": f"sh {DATA}/compile",
        }
        prelude = f"""
            import pytest, sys, types
            from numpy.testing import assert_array_equal
            sys.path.append({str(DATA)!r})
            from fake_arrays import *
            x = np.arange(24, dtype=np.float32).reshape(4, 6)
        """
        return run_python(textwrap.dedent(prelude) + textwrap.dedent(code), **fake | variables)

    return run


def test_our_declarations_are_nvidias():
    source = """
        #include <cuda.h>
        #include <nvrtc.h>
        #include <type_traits>
        #include "backend/cuda/driver/driver_api.h"
        using namespace tilefold::cuda;
        template <class A, class B> constexpr bool alike() {
          if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B> && !std::is_void_v<std::remove_pointer_t<A>>)
            return alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
          else return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>;
        }
        template <class R, class... A, class... B> constexpr bool agree(int (*)(A...), R (*)(B...)) {
          return (alike<int, R>() && ... && alike<A, B>());
        }
        #define CHECK(name, symbol, parameters) static_assert(agree((int(*) parameters) nullptr, symbol), #symbol);
        TILEFOLD_DRIVER_CALLS(CHECK)
        TILEFOLD_NVRTC_CALLS(CHECK)
        static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
        static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
        static_assert(offsetof(PoolProperties, ordinal) == offsetof(CUmemPoolProps, location.id));
    """
    constants = {
        "PoolProperties().allocation_type": "CU_MEM_ALLOCATION_TYPE_PINNED",
        "PoolProperties().location_type": "CU_MEM_LOCATION_TYPE_DEVICE",
        "kOutOfMemory": "CUDA_ERROR_OUT_OF_MEMORY",
        "kMultiprocessorCount": "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
        "kCapabilityMajor": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
        "kCapabilityMinor": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
        "kMaxSharedBytes": "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
        "kHasMemoryPools": "CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED",
        "kHasClusters": "CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH",
        "kStaticSharedBytes": "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
        "kMaxDynamicSharedBytes": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
        "kReleaseThreshold": "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD",
        "kRelaxedCapture": "CU_STREAM_CAPTURE_MODE_RELAXED",
        "kEventThatSleeps": "CU_EVENT_BLOCKING_SYNC",
        "kEventWithoutTiming": "CU_EVENT_DISABLE_TIMING",
    }
    source += "".join(f"static_assert({ours} == {theirs});\n" for ours, theirs in constants.items())
    headers = in_wheels("cu13/include/cuda.h").parent
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/src", f"-I{headers}", "-x", "c++", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(has_a_card(), reason="this machine has a GPU")
def test_without_a_gpu_the_error_says_so():
    message = r"sum: (NVIDIA's driver cannot be loaded|CUDA cannot start)"
    with pytest.raises(fold.DeviceError, match=message), fold.options(backend="cuda"):
        fold.sum(np.ones(3))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"FAKE_CUDA_INIT": 100}, "CUDA cannot start: no device is detected"),
        ({"FAKE_CUDA_VERSION": 11080}, "is for CUDA 11.8; 12.1 or later"),
        ({"FAKE_CUDA_ARCHITECTURE": 61}, "the Fake GPU is sm_61"),
        ({"FAKE_CUDA_ARCHITECTURE": 70}, "NVRTC 13.0 does not compile for sm_70.*tilefold.cuda12"),
        ({"TILEFOLD_NVRTC": "/no/such.so"}, "NVRTC for CUDA 13 cannot be loaded .*/no/such.so.*tilefold.cuda"),
    ],
)
def test_what_is_missing_is_named(variables, message, on_fake):
    on_fake(f"with pytest.raises(fold.DeviceError, match={message!r}): fold.sum(OnGpu(x))", **variables)


@pytest.mark.parametrize(
    ("architecture", "loaded"), [(70, "load_ELF 0 0"), (80, "load_ELF 0 0"), (990, "load_ptx 0 0")]
)
def test_the_real_nvrtc_is_found_and_its_code_is_cached(architecture, loaded, on_fake):
    """Of the two that are installed, only the older compiles for sm_70."""
    code = f"""
        fold.sum(OnGpu(x), 1), fold.sum(OnGpu(x[:3]), 1)
        assert notes("load_ELF", "load_ptx") == [{loaded!r}]
        print(fold.cache_info().compilations, fold.cache_info().disk_hits)
    """
    outputs = [on_fake(code, TILEFOLD_NVRTC="", FAKE_CUDA_ARCHITECTURE=architecture).stdout for _ in range(2)]
    assert outputs == ["1 0\n", "0 1\n"]


def test_dlpack_in_and_out_with_no_wait(on_fake):
    on_fake("""
        given = OnGpu(x, ordinal=1)
        result = fold.sum(given, 1)
        assert (given.streams, result.__dlpack_device__()) == ([None], (2, 1))
        assert notes("allocate", "launch", "hold", "await") == ["allocate 1 1", "launch 1 1", "hold 1 1", "await 1 0"]
        assert_array_equal(on_host(result, stream=77), x.sum(1))
        assert notes() == ["record 1 1", "follow 1 77"]
        del result
        assert notes() == ["free 1 1"]
        assert (driver.fake_allocation_count(), driver.fake_context_depth()) == (0, 0)
        assert sys.getrefcount(x) == 3

        fold.softmax(OnGpu(x))
        assert notes("allocate") == ["allocate 0 1"]

        weight = OnGpu(x[0])
        fused = fold.fuse(lambda x, gain: {"total": x.sum(), "scaled": x.T * gain, "dots": (x * weight).sum(1)})
        for gain in (2, 3):
            results = {key: on_host(value) for key, value in fused(OnGpu(x), gain).items()}
            np.testing.assert_equal(results, {"total": x.sum(), "scaled": x.T * gain, "dots": x @ x[0]})
        padded = fold.cumulative_prod(OnGpu(x[:, :3]), axis=1, include_initial=True)
        assert_array_equal(on_host(padded), np.cumulative_prod(x[:, :3], axis=1, include_initial=True))
        assert notes("wait", "download", "upload") == []
        assert fold.explain(fold.sum, OnGpu(x)).kernels[0].platform == "Fake GPU"
    """)


def test_an_array_is_kept_if_the_wait_for_it_fails(on_fake):
    code = """
        before = sys.getrefcount(x)
        fold.sum(OnGpu(x), 1), notes()
        assert sys.getrefcount(x) == before + 1
    """
    on_fake(code, FAKE_CUDA_AWAIT=900)


def test_constants_on_the_host_are_copied_over(on_fake):
    on_fake("""
        assert_array_equal(on_host(fold.sum(OnGpu(x), 1, where=True)), x.sum(1))
        assert_array_equal(on_host(fold.cumsum(OnGpu(x), 1, where=True)), x.cumsum(1))
        fused = fold.fuse(lambda gain, x: gain * x * np.arange(x.shape[1])[::-1])
        assert_array_equal(on_host(fused(np.array(2.0), OnGpu(x))), fused.__wrapped__(2, x))
        assert driver.fake_allocation_count() == 0
    """)


def test_writes_and_breaks_stay_on_the_gpu(on_fake):
    on_fake("""
        import contextlib
        def step(x):
            x += x.mean(1, keepdims=True)
            x[x > 30] = 0
            return x.sum()

        written, expected = x.copy(), x.copy()
        assert on_host(fold.fuse(step)(OnGpu(written))) == step(expected)
        assert_array_equal(written, expected)

        class CuPy(OnGpu):
            device = contextlib.nullcontext()

            def transpose(self, axes):
                return CuPy(self.data.transpose(axes))

            def __array_function__(self, function, types, args, kwargs):
                return CuPy(function(self.data))

        module = types.SimpleNamespace
        cuda = module(get_current_stream=lambda: module(ptr=33))
        sys.modules["cupy"] = module(ndarray=CuPy, cuda=cuda, empty=lambda *spec: CuPy(np.empty(*spec)))
        broken = fold.fuse(lambda x: np.linalg.pinv(x * 2) + 1)
        assert_array_equal(broken(CuPy(x)).data, broken.__wrapped__(x))
        assert notes("download", "upload") == []
    """)


def test_errors_leave_the_library_usable(on_fake):
    on_fake("""
        add = fold.fuse(lambda a, b: a + b)
        for other, place in [(x, "the host"), (OnGpu(x, 1), "GPU 1")]:
            with pytest.raises(ValueError, match=f"one array is on GPU 0 and another on {place}"):
                add(OnGpu(x), other)
        with pytest.raises(ValueError, match="another on the host"):
            fold.sum(OnGpu(x), 1, out=x[:, 0])
        with pytest.raises(fold.DeviceError, match="there is no GPU 5; CUDA sees 2 GPUs"):
            fold.sum(OnGpu(x, 5))
        with pytest.raises(ValueError, match="takes those on the host"), fold.options(backend="interp"):
            fold.sum(OnGpu(x))
        column = np.ones((9000, 1), np.float32)
        with pytest.raises(MemoryError, match="GPU 0 has no room for 324000000 bytes"):
            add(OnGpu(column), OnGpu(column.T))
        with pytest.raises(ValueError, match="only NaN"):
            fold.nanargmax(OnGpu(x * np.nan))
        with fold.options(backend="cuda"):
            assert_array_equal(fold.sum(x, 1), x.sum(1))
        fold.clear_cache()
        assert "trim 0 0" in notes()
        assert (driver.fake_allocation_count(), driver.fake_context_depth()) == (0, 0)

        import os
        if os.fork() == 0:
            with pytest.raises(fold.DeviceError, match="forked"):
                fold.sum(OnGpu(x))
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """)


def test_tensors_run_on_their_current_stream(on_fake):
    on_fake("""
        import torch

        Tensor, lent = pretend_tensors_are_on_the_gpu(stream=55)
        plain = torch.from_numpy(x).bfloat16()
        tensor = plain.clone().as_subclass(Tensor)
        for function in [fold.sum, *[fold.fuse(lambda t: fold.cumsum(t.T, 0))] * 2]:
            result = function(tensor)
            assert type(result) is Tensor and torch.equal(result, function(plain)) and result.dtype == torch.bfloat16
            assert notes() == ["launch 0 55"]

        fold.sum(tensor, 1, where=OnGpu(x > 3))
        assert notes() == ["record 0 1", "follow 0 55", "launch 0 55", "record 0 55", "follow 0 1"]

        # When `out` overlaps an input, the result goes to a temporary first.
        assert fold.fuse(lambda t: t[::-1] + 1)(tensor, out=tensor) is tensor
        assert torch.equal(tensor, plain.flip(0) + 1)
        assert notes() == ["launch 0 55", "launch 0 55"] and not lent
    """)


def test_temporaries_come_from_the_arrays_own_library(on_fake):
    on_fake("""
        import torch

        Tensor, lent = pretend_tensors_are_on_the_gpu(stream=55)
        long = torch.ones(400_000).as_subclass(Tensor)
        assert fold.explain(fold.sum, long, platform="h100").kernels[0].workspace_bytes > 0
        assert "__global__" in fold.explain(fold.sum, long).kernels[0].source
        assert fold.sum(long) == 400_000
        assert notes("allocate") == [] and not lent
        column = torch.ones(9000, 1).as_subclass(Tensor)
        with pytest.raises(MemoryError, match="CUDA out of memory"):
            fold.fuse(lambda a: (a * a.T).cumsum(0).cumsum(1).cumsum(0).sum())(column)
    """)


def test_no_kernel_gets_a_null_address(on_fake):
    on_fake("""
        import torch

        class Hollow(OnGpu):
            def __dlpack__(self, stream=None):
                return without_memory(super().__dlpack__())

        with pytest.raises(TypeError, match="no memory behind its elements"):
            fold.sum(Hollow(x), 1)

        class Wrapper(pretend_tensors_are_on_the_gpu(stream=55)[0]):
            @classmethod
            def __torch_dispatch__(cls, *_): raise NotImplementedError

        with pytest.raises(TypeError, match="tensor subclass with its own __torch_dispatch__"):
            fold.sum(torch.Tensor._make_wrapper_subclass(Wrapper, (4, 6)), 1)
        assert notes("launch") == []
    """)


def test_a_kernel_with_shared_memory_of_its_own_loads(on_fake):
    on_fake("assert_array_equal(on_host(fold.sum(OnGpu(x), 1)), x.sum(1))", FAKE_CUDA_STATIC_BYTES=32)


def test_what_a_graph_cannot_capture_is_refused_before_any_work(on_fake):
    on_fake("""
        import ctypes

        driver.fake_capture(ctypes.c_void_p(1))
        assert_array_equal(on_host(fold.sum(OnGpu(x), 1, where=True)), x.sum(1))
        for gain in (np.array(2.5), np.array(3, np.int16)):
            assert_array_equal(on_host(fold.fuse(np.multiply)(gain, OnGpu(x))), gain * x)
        assert notes("upload") == []
        with pytest.raises(ValueError, match="cannot be captured in a CUDA graph, since it waits to check its data"):
            fold.nanargmax(OnGpu(x))
        with pytest.raises(ValueError, match="cannot be captured in a CUDA graph, since it copies an array"):
            fold.fuse(lambda a: a * x[0])(OnGpu(x))
        assert notes("launch", "fill") == []
    """)


def test_dlpack_as_the_standard_has_it(on_fake):
    on_fake("""
        class Strict(OnGpu):
            def __dlpack__(self, *, stream=None, max_version=None):
                assert stream is None
                return moved(self.data.__dlpack__(max_version=max_version), (2, 0))

        frozen = x.copy()
        frozen.flags.writeable = False
        result = fold.sum(Strict(frozen), 1)
        assert "dltensor_versioned" in repr(result.__dlpack__(max_version=(1, 1)))
        assert_array_equal(on_host(result, max_version=(1, 0), dl_device=(2, 0)), x.sum(1))
        # The write is left to the array itself, which has no such operator.
        with pytest.raises(TypeError, match="unsupported operand"):
            fold.fuse(lambda a: a.__iadd__(1))(Strict(frozen))
        with pytest.raises(BufferError, match="makes no copy"):
            result.__dlpack__(dl_device=(1, 0))
        with pytest.raises(TypeError, match="the array is on a GPU"):
            np.asarray(result)
        assert_array_equal(frozen, x)
    """)


def test_cupy_and_jax_get_their_own_kind_back(on_fake):
    on_fake("""
        import contextlib

        class Array(OnGpu):
            device = contextlib.nullcontext()
            def devices(self): return [self.device]
            def transpose(self, axes): return type(self)(self.data.transpose(axes))

        class CuPy(Array): pass
        class Jax(Array): pass

        def from_dlpack(array):
            data = on_host(array, stream=9)
            assert data.flags.c_contiguous
            return Jax(data)

        module = types.SimpleNamespace
        cuda = module(get_current_stream=lambda: module(ptr=33))
        sys.modules["cupy"] = module(ndarray=CuPy, cuda=cuda, empty=lambda *spec: CuPy(np.empty(*spec)))
        dlpack = module(from_dlpack=from_dlpack)
        numpy = module(empty=lambda *spec, device: Jax(np.empty(*spec)))
        sys.modules["jax"] = module(Array=Jax, enable_x64=contextlib.nullcontext, dlpack=dlpack, numpy=numpy)
        turned = fold.fuse(lambda x: x.reshape(2, 3, 4).transpose(2, 0, 1) + 1)
        for kind, stream, asked in [(CuPy, 33, -1), (Jax, 1, 1)]:
            result = turned(given := kind(x))
            assert (type(result), given.streams, notes("launch")) == (kind, [asked], [f"launch 0 {stream}"])
            assert_array_equal(result.data, turned.__wrapped__(x))
    """)


def test_tuning_on_a_card(on_fake, tmp_path):
    code = """
        rows = OnGpu(np.ones((8, 512), np.float32))
        report = fold.tune(fold.softmax, rows, candidates=2, samples=1, progress=False)
        assert [len(trial.seconds) for trial in report.trials] == [2] and notes("wait")
        assert fold.explain(fold.softmax, rows).kernels[0].is_tuned
        assert_array_equal(on_host(fold.softmax(rows)), 1 / 512)
        with pytest.raises(ValueError, match="move them to the GPU"), fold.options(backend="cuda"):
            fold.tune(fold.softmax, x)
    """
    on_fake(code, TILEFOLD_CACHE_DIR=tmp_path)


def test_plain_tensors_take_the_quick_path_and_no_others_do(on_fake):
    on_fake("""
        import torch

        pretend_tensors_are_on_the_gpu(stream=55)
        tensor = torch.from_numpy(x)
        fused = fold.fuse(lambda a, b: (a * b).sum(1))
        both = fold.fuse(lambda a, b: (a.mean(1), a.T - 1, b is a))
        calls = [lambda t: fold.sum(t, axis=1, keepdims=True), lambda t: fold.argmax(t), lambda t: fold.cumsum(t, 1)]
        calls += [lambda t: fused(t, t), lambda t: both(t, t)]
        calls += [lambda t: fold.cummax(t[1:, ::2], 0, return_indices=True)]
        expected = [call(tensor) for call in calls]
        torch.Tensor.is_cuda, torch.Tensor.is_cpu, torch.Tensor.get_device = True, False, lambda _: 0
        for call, right in [*zip(calls, expected)] * 2:
            torch.testing.assert_close(call(tensor), right)
            assert set(notes()) == {"launch 0 55"}

        assert fold._core.with_plain_tensors((tensor, 1))[0] == (True, False)
        freed = tensor.clone()[1:]
        freed.untyped_storage().resize_(0)
        for other in (freed, tensor.to_sparse(), tensor.clone().requires_grad_(), tensor._neg_view(), tensor.cfloat()):
            assert fold._core.with_plain_tensors((other, 1)) is None
        with torch.autograd.forward_ad.dual_level():
            assert fold._core.with_plain_tensors((tensor, 1)) is None
    """)


@pytest.mark.skipif(has_a_card(), reason="this machine has a GPU")
def test_the_check_for_a_card_goes_on_past_a_failure(tmp_path):
    variables = os.environ | {"PYTHON": sys.executable, "REPORT": str(tmp_path / "report")}
    done = subprocess.run([ROOT / "scripts/gpu-check", "first", "bench"], env=variables, capture_output=True)
    report = (tmp_path / "report").read_text()
    assert (done.returncode, report.count("CUDA sees no GPU"), report.count(": FAILED")) == (1, 2, 2)


def test_the_tests_for_a_card_need_only_what_its_check_asks_for(run_python):
    run_python(f"""
        import sys
        sys.path.append({str(ROOT / "tests/python")!r})
        sys.modules.update(dict.fromkeys("dask numbagg bottleneck numba xarray zarr polars expecttest onnx".split()))
        import conftest, test_cuda_card, test_cuda_compilers, test_cuda_conformance
    """)
