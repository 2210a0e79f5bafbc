"""What is particular to the 910B: the mistakes that its model catches, and the work that its kernels do."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import bfloat16

import tilefold as fold
from tilefold._platforms import fields_of

SOURCE = (Path(__file__).parents[1] / "data/ascend/centred_rows.asc").read_text()
DOUBLING = "Muls(pairs, rows, 2.0f, COLUMNS)"
PAIRING = "64, ROWS, {1, 1, 1, 8, 16, 16}"
COPY = "{ROWS, COLUMNS * sizeof(half), 0, 0, 0}"
INTEGERS = "rows.ReinterpretCast<int32_t>()"


def simulated(source, folder):
    (folder / "kernel.asc").write_text(source)
    return fold.simulate(folder / "kernel.asc", platform="ascend910b")


def test_the_kernel_is_right_and_its_calls_and_repeats_are_counted(tmp_path):
    simulation = simulated(SOURCE, tmp_path)
    assert (simulation.status, simulation.warnings) == (0, [])
    ((core,),) = (launch.cores for launch in simulation.launches)
    assert (core.vector_functions, core.vector_operations) == (9, 6 + 3 + 3 + 1 + 2 + 2 * 3 + 2 + 2)


FAULTS = {
    "no barrier before a read": ("PipeBarrier<PIPE_V>();  // after the cast", "", "reads .* PipeBarrier<PIPE_V> is"),
    "no barrier before a write": (
        "Brcb(blocks, largest, 1, {1, 8});",
        "Brcb(blocks, largest, 1, {1, 8}); Duplicate(largest, 0.0f, 8);",
        "writes .* may still be reading: a PipeBarrier",
    ),
    "operands a block apart": (DOUBLING, "Muls(rows[8], rows, 2.0f, 64)", "must coincide or lie apart"),
    "operands a repeat apart": (DOUBLING, "Muls(rows[64], rows, 2.0f, 128)", "reads what an earlier one has written"),
    "a widening cast in place": ("Cast(rows, halves,", "Cast(halves.ReinterpretCast<float>(), halves,", "overlap"),
    "Brcb in place": ("Brcb(blocks, largest", "Brcb(largest, largest", "does not work in place"),
    "too many repeats": (PAIRING, "64, 256, {1, 1, 1, 0, 0, 0}", "repeatTime of 256; expected 0 to 255"),
    "too long a repeat stride": (PAIRING, "64, ROWS, {1, 1, 1, 8, 256, 16}", "repeat stride of 256"),
    "too long a block stride": (PAIRING, "64, ROWS, {1, 256, 1, 8, 16, 16}", "block stride of 256"),
    "a target's block stride of 0": (PAIRING, "64, ROWS, {0, 1, 1, 8, 16, 16}", "block stride of 0; expected 1"),
    "too wide a mask": (PAIRING, "65, ROWS, {1, 1, 1, 8, 16, 16}", "count of 65; expected 0 to 64"),
    "an unaligned operand": ("rows[64], 64", "rows[63], 64", "not aligned to 32"),
    "a call past its buffer": ("CAST_NONE, COUNT)", "CAST_NONE, COUNT + 16)", "Cast runs 32 bytes past the end"),
    "part of a repeat compared": ("CMPMODE::GT, COLUMNS", "CMPMODE::GT, 100", "would leave out the last 36"),
    "a mask that is too short": ("CMPMODE::GT, COLUMNS", "CMPMODE::GT, 64", "never written"),
    "integers in order": ("bits, rows, 0.0f,", f"bits, {INTEGERS}, 0,", "int32_t only for equality"),
    "a mode that a cast lacks": ("RoundMode::CAST_NONE", "RoundMode::CAST_RINT", "does not take that RoundMode"),
    "a division of integers": (DOUBLING, f"Div({INTEGERS}, {INTEGERS}, {INTEGERS}, 8)", "Div does not take this"),
    "And on words": (DOUBLING, f"And({INTEGERS}, {INTEGERS}, {INTEGERS}, 8)", "And does not take this element"),
    "arithmetic on bfloat16": (
        DOUBLING,
        "auto x = rows.ReinterpretCast<bfloat16_t>(); Add(x, x, x, 16)",
        "Add does not take this element type",
    ),
    "the reserved part": (
        "buffer, 4096)",
        "buffer, 186000)",
        "the last 8448 of the Unified Buffer, which are reserved",
    ),
    "a gap of 4 GiB": (COPY, "{1, 2, int64_t{1} << 32, 0, 0}", "srcStride is 4294967296"),
    "rows that overlap": (COPY, "{ROWS, COLUMNS * sizeof(half), -2, 0, 0}", "srcStride is -2"),
    "a compact copy": ("DataCopyPad(halves", "DataCopyPad<half, PaddingMode::Compact>(halves", "DataCopyPad"),
    "a register": (DOUBLING, "Reg::RegTensor<float> value", "Reg"),
    "a scalar with no flag": (DOUBLING, "Muls(pairs, rows, rows.GetValue(0), COLUMNS)", "pipe S reads"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_planted_fault_is_caught(name, tmp_path):
    right, wrong, message = FAULTS[name]
    assert SOURCE.count(right) == 1
    with pytest.raises(fold.DeviceFault, match=message):
        simulated(SOURCE.replace(right, wrong), tmp_path)


def test_a_call_may_accumulate_through_its_second_source(tmp_path):
    accumulation = "Add(blocks, rows, blocks, 8, ROWS, {1, 1, 1, 0, 16, 0}); " + DOUBLING
    assert simulated(SOURCE.replace(DOUBLING, accumulation), tmp_path).status == 0


@pytest.mark.parametrize("width", [40, 64, 130])
def test_a_tile_may_have_more_rows_than_a_call_has_repeats(width, rng):
    x = rng.integers(-9, 9, (2000, width)).astype(np.float32)
    roomy = fold.Platform(**fields_of(fold.Platform.named("ascend910b")) | {"cores": 1, "local_bytes": 1 << 20})
    with fold.options(backend="ascend-sim", platform=roomy):
        assert_array_equal(fold.fuse(lambda x: x - x.sum(1, keepdims=True))(x), x - x.sum(1, keepdims=True))
    assert fold.last_simulation().tiling_data[0]["aUbFactor"] > 255


# The repeats that Huawei's operators make for each 64 elements, in halves and in float32 (docs/ascend.md).
HUAWEI = {fold.softmax: (7, 5), fold.rms_norm: (7, 4), fold.layer_norm: (11, 9)}


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
@pytest.mark.parametrize(("function", "weights"), [(fold.softmax, 0), (fold.rms_norm, 1), (fold.layer_norm, 2)])
def test_normalisations_do_little_more_than_huaweis(function, weights, dtype, rng):
    for width in (1024, 3000, 4096):
        x = rng.standard_normal((720, width)).astype(dtype)
        arrays = [x, *[rng.standard_normal(width).astype(dtype)] * weights]
        with fold.options(backend="ascend-sim", platform="ascend910b"):
            result = function(*arrays).astype(float)
        right = function(*arrays).astype(float)
        assert_allclose(result, right, rtol=0, atol=8e-3 * np.abs(right).max())
        (launch,) = fold.last_simulation().launches
        repeats = sum(core.vector_operations for core in launch.cores) * 64 / x.size
        assert repeats <= 1.3 * HUAWEI[function][dtype == np.float32]
        assert sum(core.bytes_read for core in launch.cores) <= 1.15 * x.nbytes


def test_only_a_tile_that_leaves_the_range_pays_for_scaled_sums(rng):
    def repeats_by_core(x):
        with fold.options(backend="ascend-sim", platform="ascend910b"):
            assert_allclose(fold.rms_norm(x, eps=0), x / np.sqrt(np.mean(x.astype(float) ** 2, 1, keepdims=True)), 1e-6)
        return np.array([core.vector_operations for core in fold.last_simulation().launches[0].cores])

    x = rng.standard_normal((96, 4096), np.float32)
    usual = repeats_by_core(x)
    x[0] *= 1e30
    x[-1] *= 1e-30
    assert np.flatnonzero(repeats_by_core(x) > usual).tolist() == [0, len(usual) - 1]
