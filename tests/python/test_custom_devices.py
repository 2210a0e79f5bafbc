"""Custom operations on every processor, beginning with the accuracy cases of AscendNPU-IR's sub-block binding."""

import functools
import re
import subprocess

import numpy as np
import pytest
import scipy.special
from ascend_chips import FULL, as_910b, ascend
from gpus import needs_a_card, small_gpu
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, bfloat16
from test_cuda_compilers import NVCC, either_nvrtc  # noqa: F401
from test_custom import softmax_along

import tilefold as fold

DEVICES = ["cuda-sim", "ascend-sim", "ascend910b", pytest.param("cuda", marks=needs_a_card)]
everywhere = pytest.mark.parametrize("backend", ["cpu", *DEVICES])
on_devices = pytest.mark.parametrize("backend", DEVICES)
in_each_float = pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])

# Each is `out = a + b` over a table, where a step of 0 broadcasts.
CUDA_LOOP = """
template <class Visit>
__device__ void each(int64_t rows, int64_t columns, Visit visit) {
  for (int64_t at = threadIdx.x; at < rows * columns; at += blockDim.x) visit(at / columns, at % columns);
}
"""
MEMBASE_LOOPS = """
/// out = a + b * factor, where b has the elements of a, or one for each column or, if IS_SPREAD, for each row.
template <bool IS_SPREAD = false, class T, int32_t RANK>
__aicore__ inline void AddTiles(Tile<T, 2> out, Tile<T, 2> a, Tile<T, RANK> b, float factor, const kit::Spare& spare) {
  kit::ToFloats(spare[0], a);
  kit::ToFloats(spare[1], b);
  AscendC::Muls(spare[1], spare[1], factor, kit::SizeOf(b));
  AscendC::PipeBarrier<PIPE_V>();
  if (RANK == 2) AscendC::Add(spare[0], spare[0], spare[1], kit::SizeOf(a));
  AscendC::PipeBarrier<PIPE_V>();
  if (RANK == 1 && IS_SPREAD) kit::WithRows<kit::Plus>(spare[0], spare[0], spare[1], kit::BlockOf(a), spare);
  if (RANK == 1 && !IS_SPREAD) kit::WithColumns<kit::Plus>(spare[0], spare[0], spare[1], kit::BlockOf(a));
  kit::FromFloats(out, spare[0]);
}

template <int AXIS, class T>
__aicore__ inline void SumTile(Tile<T, 1> out, Tile<T, 2> x, const kit::Spare& spare) {
  kit::ToFloats(spare[0], x);
  if (AXIS == 0) kit::FoldColumns<kit::Plus>(spare[1], spare[0], spare[2], kit::BlockOf(x));
  if (AXIS == 1) kit::FoldRows<kit::Plus>(spare[1], spare[0], spare[2], kit::BlockOf(x));
  kit::FromFloats(out, spare[1]);
}

#define ADD(...) AddTiles(__VA_ARGS__, spare)
#define ADD_TO_ROWS(...) AddTiles<true>(__VA_ARGS__, spare)
#define SUM_ALONG(axis, ...) SumTile<axis>(__VA_ARGS__, spare)
#define SPARE , kit::Spare spare
"""
REGBASE_LOOPS = """
/// dst = a + b * factor. If IS_SPREAD, b has one element for each row.
template <class T, bool IS_SPREAD>
__simd_vf__ inline void AddVf(__ubuf__ T* dst, __ubuf__ T* a, __ubuf__ T* b, float factor, uint16_t rows,
                              uint32_t dstPitch, uint32_t aPitch, uint32_t bPitch, uint32_t width) {
  Reg::RegTensor<float> first, second;
  const uint16_t vectors = kit::VectorCount(width);
  for (uint16_t row = 0; row < rows; ++row) {
    uint32_t left = width;
    for (uint16_t i = 0; i < vectors; ++i) {
      Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
      kit::LoadFloats(first, a + row * aPitch + i * LANES, mask);
      if constexpr (IS_SPREAD) {
        kit::SpreadFloat(second, b + row, mask);
      } else {
        kit::LoadFloats(second, b + row * bPitch + i * LANES, mask);
      }
      Reg::Muls(second, second, factor, mask);
      Reg::Add(first, first, second, mask);
      kit::StoreFloats(dst + row * dstPitch + i * LANES, first, mask);
    }
  }
}

template <bool IS_SPREAD = false, class T, int32_t RANK>
__aicore__ inline void AddTiles(Tile<T, 2> out, Tile<T, 2> a, Tile<T, RANK> b, float factor) {
  asc_vf_call<AddVf<T, IS_SPREAD>>(out.data, a.data, b.data, factor, static_cast<uint16_t>(out.shape[0]),
                                   out.strides[0], a.strides[0], RANK == 2 ? b.strides[0] : 0, out.shape[1]);
}

template <class T>
__simd_vf__ inline void SumRowsVf(__ubuf__ T* dst, __ubuf__ T* src, uint16_t rows, uint32_t pitch, uint32_t width) {
  Reg::RegTensor<float> value, total;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint16_t vectors = kit::VectorCount(width);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::Duplicate(total, 0.0F);
    uint32_t left = width;
    for (uint16_t i = 0; i < vectors; ++i) {
      Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
      kit::LoadFloats(value, src + row * pitch + i * LANES, mask);
      Reg::Adds(value, value, 0.0F, mask);
      Reg::Add(total, total, value, all);
    }
    Reg::Reduce<Reg::ReduceType::SUM>(value, total, all);
    kit::StoreFirstFloat(dst + row, value);
  }
}

template <class T>
__simd_vf__ inline void SumColumnsVf(__ubuf__ T* dst, __ubuf__ T* src, uint16_t rows, uint32_t pitch, uint32_t width) {
  Reg::RegTensor<float> value, total;
  const uint16_t vectors = kit::VectorCount(width);
  uint32_t left = width;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::Duplicate(total, 0.0F);
    for (uint16_t row = 0; row < rows; ++row) {
      kit::LoadFloats(value, src + row * pitch + i * LANES, mask);
      Reg::Add(total, total, value, mask);
    }
    kit::StoreFloats(dst + i * LANES, total, mask);
  }
}

template <int AXIS, class T>
__aicore__ inline void SumTile(Tile<T, 1> out, Tile<T, 2> x) {
  constexpr auto FUNCTION = AXIS == 1 ? SumRowsVf<T> : SumColumnsVf<T>;
  asc_vf_call<FUNCTION>(out.data, x.data, uint16_t(x.shape[0]), x.strides[0], x.shape[1]);
}

#define ADD(...) AddTiles(__VA_ARGS__)
#define ADD_TO_ROWS(...) AddTiles<true>(__VA_ARGS__)
#define SUM_ALONG(axis, ...) SumTile<axis>(__VA_ARGS__)
#define SPARE
"""
ASCEND_LOOPS = f"#ifdef TILEFOLD_MEMBASE\n{MEMBASE_LOOPS}#else\n{REGBASE_LOOPS}#endif\n"


def wide(value):
    return np.asarray(value, np.float64)


def operation(signature, formula, cuda, ascend, extras=(), **options):
    """Its parameters are x, y and so on, then out and more, then the extras."""
    inputs, results = (side.split(",") for side in signature.split("->"))
    names = [*"xyz"[: len(inputs)], *["out", "more"][: len(results)]]
    tied = options.get("in_place", {})

    def parameters(qualifier):
        types = [
            f"Tile<{qualifier * (i < len(inputs) and i not in tied)}T, {len(letters)}>" if letters else "float"
            for i, letters in enumerate(letters.lstrip(".") for letters in inputs + results)
        ]
        return ", ".join([*map(" ".join, zip(types, names, strict=True)), *extras])

    def body(*tile):
        values = formula(*map(wide, tile[: len(inputs)]))
        for target, value in zip(tile[len(inputs) :], values if len(results) > 1 else [values], strict=False):
            target[...] = value

    op = fold.custom_op(
        signature,
        cuda=f"{CUDA_LOOP}template <class T>\n__device__ void body({parameters('const ')}) {{ {cuda} }}",
        ascend=f"{ASCEND_LOOPS}template <class T>\n__aicore__ inline void body({parameters('')} SPARE) {{ {ascend} }}",
        **options,
    )(body)
    op.formula = formula
    return op


def table(statement):
    return f"each(x.shape[0], x.shape[1], [&](int64_t i, int64_t j) {{ {statement}; }});"


def sums(axis):
    element = "x(i, j)" if axis else "x(j, i)"
    cuda = f"""each(out.shape[0], 1, [&](int64_t i, int64_t) {{
      float total = 0;
      for (int64_t j = 0; j < x.shape[{axis}]; ++j) total += {element};
      out(i) = total; }});"""
    ascend = f"SUM_ALONG({axis}, out, x);"
    return operation(f"ij->{'ji'[axis]}", lambda x: x.sum(axis), cuda, ascend, reduction="ij"[axis])


def doubling(signature="ij->ij", **options):
    cuda, ascend = table("out(i, j) = 2 * x(i, j)"), "ADD(out, x, x, 1);"
    return operation(signature, lambda x: 2 * x, cuda, ascend, **options)


ADD = operation("ij,ij->ij", np.add, table("out(i, j) = x(i, j) + y(i, j)"), "ADD(out, x, y, 1);")
# Each has the shapes of its further inputs.
GENERAL = {
    "add": (ADD, [(37, 70)]),
    "broadcast along 0": (
        operation("ij,j->ij", np.add, table("out(i, j) = x(i, j) + y(j)"), "ADD(out, x, y, 1);"),
        [(70,)],
    ),
    "broadcast along 1": (
        operation(
            "ij,i->ij",
            lambda x, y: x + y[:, None],
            table("out(i, j) = x(i, j) + y(i)"),
            "ADD_TO_ROWS(out, x, y, 1);",
        ),
        [(37,)],
    ),
    "scalar": (
        operation("ij,->ij", np.multiply, table("out(i, j) = x(i, j) * y"), "ADD(out, x, x, y - 1);"),
        [()],
    ),
    "reduction along 1": (sums(1), []),
    "reduction along 0": (sums(0), []),
    "two results": (
        operation(
            "ij,ij->ij,ij",
            lambda x, y: (x + y, x - y),
            table("out(i, j) = x(i, j) + y(i, j); more(i, j) = x(i, j) - y(i, j)"),
            "ADD(out, x, y, 1); ADD(more, x, y, -1);",
        ),
        [(37, 70)],
    ),
}


@functools.cache
def softmax(axis, **options):
    def body(x, scale, out):
        out[...] = scipy.special.softmax(wide(x) * scale, axis)

    return softmax_along(axis, body, **options)


def exact(rng, shape, dtype):
    """Values so small that a sum of eight of their products is exact in every float dtype."""
    return (rng.integers(-4, 5, shape) / 4).astype(dtype)


def run(backend, function, *args, platform=None):
    if backend == "ascend910b":
        backend, platform = "ascend-sim", as_910b(platform or FULL)
    with fold.options(backend=backend, platform=platform):
        return fold.fuse(function)(*args)


def small(backend):
    return ascend(4, 72 << 10) if backend.startswith("ascend") else small_gpu(cores=2, local_bytes=8 << 10)


@everywhere
@in_each_float
@pytest.mark.parametrize("case", GENERAL)
def test_the_general_cases(rng, case, dtype, backend):
    op, shapes = GENERAL[case]
    a, b = exact(rng, (37, 8), dtype), exact(rng, (8, 70), dtype)
    others = [exact(rng, shape, dtype) if shape else 1.5 for shape in shapes]
    results = run(backend, lambda a, b, *others: op(a @ b, *others), a, b, *others)
    right = op.formula(wide(a) @ wide(b), *map(wide, others))
    assert np.asarray(results).dtype == dtype
    assert_matches(np.asarray(results), np.asarray(right), roundings=1)


@everywhere
@in_each_float
@pytest.mark.parametrize(
    ("rows", "columns", "axis"),
    [(64, 64, 1), (128, 64, 1), (256, 64, 1), (128, 128, 1), (64, 128, 0), (64, 256, 0), (128, 128, 0)],
)
def test_the_softmax_shapes(rng, rows, columns, axis, dtype, backend):
    a, b = exact(rng, (rows, 8), dtype), exact(rng, (8, columns), dtype)
    result = wide(run(backend, lambda a, b: softmax(axis)(a @ b, 0.75), a, b))
    slack = {np.float32: 2e-6, np.float16: 1e-3, bfloat16: 8e-3}[dtype]
    assert_allclose(result, scipy.special.softmax(wide(a) @ wide(b) * 0.75, axis), rtol=slack, atol=1e-7)
    assert_allclose(result.sum(axis), 1, rtol=slack)


@everywhere
@in_each_float
def test_simplified_attention(rng, dtype, backend):
    q, k, v = (exact(rng, (2, 65, 8), dtype) for _ in range(3))
    result = run(backend, lambda q, k, v: softmax(1)(q @ k.swapaxes(1, 2), 0.35) @ v, q, k, v)
    assert result.dtype == dtype
    assert_matches(result, scipy.special.softmax(wide(q) @ wide(k).swapaxes(1, 2) * 0.35, 2) @ wide(v), roundings=2)


@on_devices
@pytest.mark.parametrize("axis", [0, 1])
def test_odd_shapes_and_neighbours_in_a_small_memory(rng, axis, backend):
    def formula(x, row, column):
        weights = softmax(axis)(x * row + column[:, None] - fold.arange(x.shape[2]).astype(np.float32) / 99, 0.5)
        return (weights * x).astype(np.float16), weights, weights > 0.02

    for shape in [(1, 2, 3), (3, 37, 5), (2, 9, 131), (1, 67, 65)]:
        arrays = [rng.standard_normal(part, np.float32) for part in (shape, shape[2], shape[1])]
        results = run(backend, formula, *arrays, platform=small(backend))
        for result, right in zip(results[:2], run("cpu", formula, *arrays), strict=False):
            assert_matches(result, wide(right))
        assert_array_equal(results[2], results[1] > np.float32(0.02))


@on_devices
def test_a_row_too_long_for_a_tile_is_cut_too(rng, backend):
    x, y = rng.standard_normal((2, 3, 20_001), np.float32)
    assert_array_equal(run(backend, lambda x, y: ADD(ADD(x, y), -y), x, y, platform=small(backend)), x + y - y)


@on_devices
@pytest.mark.parametrize(
    "options",
    [
        {"side_effects": True},
        {"in_place": {0: 0}},
        {"scratch_bytes": 100, "sync_slots": 3, "extras": ["Tile<uint8_t, 1>", "Tile<int32_t, 1>"]},
        {"signature": "ii->ii"},
    ],
    ids=str,
)
def test_fallbacks_run_on_one_core(rng, options, backend):
    op = doubling(**options)
    x = rng.standard_normal((50, 50), np.float32)
    assert_array_equal(run(backend, lambda x: op(x), x), 2 * x)
    if backend.startswith("ascend"):
        (launch,) = fold.last_simulation().launches
        assert [core.bytes_written for core in launch.cores] == [x.nbytes]


@on_devices
def test_slots_start_at_zero_for_each_matrix(backend):
    op = fold.custom_op(
        "...i->...i",
        sync_slots=8,
        cuda="""__device__ void body(Tile<const int32_t, 1> x, Tile<int32_t, 1> out, Tile<int32_t, 1> slots) {
          if (const int i = threadIdx.x; i < 8) out(i) = slots(i) += x(i);
        }""",
        ascend="""#ifdef TILEFOLD_MEMBASE
        __aicore__ inline void body(Tile<int32_t, 1> x, Tile<int32_t, 1> out, Tile<int32_t, 1> slots, kit::Spare) {
          AscendC::Add(slots.tensor, slots.tensor, x.tensor, 8);
          AscendC::PipeBarrier<PIPE_V>();
          AscendC::Adds(out.tensor, slots.tensor, 0, 8);
        }
        #else
        __simd_vf__ inline void AddVf(__ubuf__ int32_t* x, __ubuf__ int32_t* out, __ubuf__ int32_t* slots) {
          Reg::RegTensor<int32_t> a, b;
          uint32_t count = 8;
          Reg::MaskReg mask = Reg::UpdateMask<int32_t>(count);
          Reg::LoadAlign(a, x);
          Reg::LoadAlign(b, slots);
          Reg::Add(a, a, b, mask);
          Reg::StoreAlign(slots, a, mask);
          Reg::StoreAlign(out, a, mask);
        }
        __aicore__ inline void body(Tile<int32_t, 1> x, Tile<int32_t, 1> out, Tile<int32_t, 1> slots) {
          asc_vf_call<AddVf>(x.data, out.data, slots.data);
        }
        #endif
        """,
    )(None)
    x = np.arange(24, dtype=np.int32).reshape(3, 8)
    assert_array_equal(run(backend, lambda x: op(x), x), x)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((128, 64), 1), ((256, 64), 1), ((128, 128), 1), ((64, 128), 0), ((64, 256), 0), ((128, 128), 0)],
)
def test_each_sub_block_does_half_the_vector_work(rng, shape, axis):
    def work(op, platform):
        run("ascend-sim", lambda x: op(x, 0.5), rng.standard_normal(shape, np.float32), platform=platform)
        return np.array([core.vector_operations for core in fold.last_simulation().launches[0].cores])

    (whole,) = work(softmax(axis, bind=False), ascend(2))
    assert_allclose(work(softmax(axis), ascend(2)), [whole / 2] * 2, rtol=0.01)
    blocks = work(softmax(axis), FULL).reshape(-1, 2)
    assert_array_equal(blocks[:, 0], blocks[:, 1])


def test_ascends_sub_blocks_share_an_odd_size_and_keep_intermediates_local(rng):
    def formula(x):
        return softmax(1)(np.tanh(x) * 3, 1.0) + 1

    x = rng.standard_normal((101, 40), np.float32)
    assert_matches(run("ascend-sim", formula, x, platform=ascend(2)), wide(run("cpu", formula, x)))
    (launch,) = fold.last_simulation().launches
    assert [(core.bytes_read, core.bytes_written) for core in launch.cores] == [(rows * 160,) * 2 for rows in (51, 50)]
    (kernel,) = fold.explain(formula, x, platform="ascend950").to_dict()["kernels"]
    assert [kernel[key] for key in ("sub_blocks", "form", "workspace_bytes", "bytes_read")] == [
        2,
        "resident",
        0,
        x.nbytes,
    ]


def test_on_a_gpu_the_scores_stay_in_shared_memory(either_nvrtc):  # noqa: F811
    def attention(q, k, v):
        return softmax(1)(q @ k.swapaxes(1, 2), 0.125) @ v

    heads = [fold.spec((12, 1024, 64), "float16")] * 3
    (kernel,) = fold.explain(attention, *heads, platform="h100").to_dict()["kernels"]
    assert (kernel["form"], kernel["workspace_bytes"]) == ("resident", 0)
    assert kernel["sub_blocks"] >= 132
    (plan,) = fold.explain(attention, *heads, platform="h100").kernels
    _, log = fold._core.compile_for_gpu(re.sub('#include "custom.*', softmax(1)._options["cuda"], plan.source), 90)
    assert "registers" in log and "warning" not in log


@on_devices
def test_what_a_device_cannot_run_is_refused_by_name(backend):
    x = np.ones((9, 9), np.float32)
    with pytest.raises(TypeError, match="does not support mine, which was given no source"):
        run(backend, fold.custom_op("ij->ij", name="mine")(lambda x, out: None), x)
    with pytest.raises(TypeError, match="does not support checking"):
        run(backend, doubling(check=True), x)
    with pytest.raises((fold.DeviceFault, ValueError), match=r"(?s)does not compile.*nonsense"):
        run(backend, fold.custom_op("ij->ij", cuda="nonsense x;", ascend="nonsense x; kit::Spare y;")(None), x)


def test_a_body_of_vector_functions_alone_is_refused_for_the_910b():
    op = fold.custom_op("ij->ij", name="twice", ascend=REGBASE_LOOPS)(None)
    with pytest.raises(TypeError, match="twice has no body for ascend910b, which has no vector registers"):
        run("ascend910b", op, np.ones((2, 2), np.float32))


def test_the_models_watch_a_body_too():
    x = np.ones((9, 9), np.float32)
    faulty = operation("ij->ij", None, "out(-1, 0) = 1;", "out.shape[0] = 5000; ADD(out, out, x, 1);")
    for backend in ("cuda-sim", "ascend-sim"):
        with pytest.raises(fold.DeviceFault) as caught:
            run(backend, faulty, x)
        assert "compile" not in str(caught.value)


def test_ascend_refuses_a_whole_operation_that_overflows_its_buffer():
    with pytest.raises(ValueError, match=r"runs whole, since it has side effects.*bytes of local memory"):
        run("ascend-sim", doubling(side_effects=True), np.ones((500, 500), np.float32))


def test_emitted_projects_carry_the_source_as_it_was_given(tmp_path, capfd):
    text = "// @name@ {0} é " + "long, " * 40 + "\n"
    options = doubling()._options
    op = fold.custom_op("ij->ij", name='odd */ "\n../x', cuda=text + options["cuda"], ascend=text + options["ascend"])(
        None
    )
    x = fold.spec((70, 33), "float32")
    for target, form in (("cuda", "direct"), ("ascend950", "direct"), ("ascend950", "operator")):
        folder = tmp_path / f"{target}-{form}"
        paths = fold.emit(
            lambda x: op(x + 1),
            x,
            target=target,
            form=form,
            directory=folder,
            name="twice",
            dtypes=["float16", "float32"],
        )
        assert sum(path.read_bytes().startswith(text.encode()) for path in paths) == 1
        assert not any(b"odd */" in path.read_bytes() for path in paths)
    assert fold.simulate(tmp_path / "ascend950-direct", 301, 17).status == 0
    assert "are not checked" in capfd.readouterr().out
    if NVCC is not None:
        command = [NVCC, "-std=c++17", "-c", "twice.cu"]
        done = subprocess.run(command, cwd=tmp_path / "cuda-direct", capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
