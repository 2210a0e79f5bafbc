"""The device's model catches each pitfall, planted in a kernel that is right without it."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from ascend_chips import ascend, shrunken
from test_custom_devices import GENERAL

import tilefold as fold

DATA = Path(__file__).parents[1] / "data/ascend"
SOURCE = (DATA / "row_sums.asc").read_text()
IN_VECTOR_FUNCTION = "Reg::Duplicate(total, 0.0f);"
COPY = "copy = {1, COLUMNS * sizeof(half), 0, 0, 0}"
ADD = "Reg::Add<float, Reg::MaskMergeMode::MERGING>(total, total, wide, tail)"
MULS = "Reg::Muls(first, first, 2.0f, mask)"


@pytest.fixture
def planted(tmp_path):
    def run(right, wrong):
        assert SOURCE.count(right) == 1
        (tmp_path / "kernel.asc").write_text(SOURCE.replace(right, wrong))
        return fold.simulate(tmp_path / "kernel.asc")

    return run


def test_the_kernel_is_right_and_its_work_is_counted():
    simulation = fold.simulate(DATA / "row_sums.asc")
    assert (simulation.status, simulation.warnings) == (0, [])
    first, second = simulation.launches[0].cores
    assert (second.bytes_read, second.bytes_written, second.copies, second.bursts) == (420, 12, 2, 4)
    assert (second.vector_functions, second.vector_operations, second.local_bytes) == (1, 1 + 3 * (3 + 2 * 4), 512)
    assert (first.bytes_read, first.bytes_written) == (444, 36)


FAULTS = {
    "too much memory": ("buffer, 32)", "buffer, 253952)", "the Unified Buffer has 253952"),
    "too many buffers": ("queue, 1, ROWS", "queue, 64, ROWS", "more than 64 buffers"),
    "a copy past its buffer": ("ROWS * PITCH * sizeof", "ROWS * COLUMNS * sizeof", "a copy runs 32 bytes past the end"),
    "a store past its buffer": ("(sums + row, sum", "(sums + 7, sum, all); Reg::StoreAlign(sums, sum", "a store runs"),
    "a copy past its array": (
        "xGm[core * ROWS * COLUMNS]",
        "xGm[core * ROWS * COLUMNS + 1]",
        "a copy runs to byte 842",
    ),
    "an unaligned copy": ("(yGm, sums,", "(yGm, sums[1],", "not aligned to 32"),
    "the logical row as the pitch": ("rows + row * PITCH", "rows + row * COLUMNS", "not aligned to 32"),
    "an unaligned loop stride": ("PITCH * sizeof(half), 0, 0}", "COLUMNS * sizeof(half), 0, 0}", "not aligned to 32"),
    "too many rows": (COPY, "copy = {4096, 2, 0, 0, 0}", "blockCount is 4096"),
    "too long a row": (COPY, "copy = {1, 1 << 21, 0, 0, 0}", "blockLen is 2097152"),
    "part of an element": (COPY, "copy = {1, 139, 0, 0, 0}", "no multiple"),
    "lanes for bytes": (COPY, "copy = {1, COLUMNS, 0, 0, 0}", "never written|garbage"),
    "a stride out of range": (COPY, "copy = {1, 140, 0, 65536, 0}", "dstStride is 65536"),
    "rsv": (COPY, "copy = {1, 140, 0, 0, 1}", "rsv is 1"),
    "too much padding": ("pad = {false, 0, 0, 0}", "pad = {true, 0, 17, 0}", "rightPadding is 17"),
    "padding as data": ("left = COLUMNS", "left = PITCH", "padding, which holds garbage"),
    "DataCopy of part of a block": (
        "DataCopyPad(yGm, sums, {1, 2 * ROWS * sizeof(float), 0, 0, 0})",
        "DataCopy(yGm, sums, 6)",
        "use DataCopyPad",
    ),
    "an unused loop of size 0": ("loops = {ROWS, 1,", "loops = {ROWS, 0,", "never written"),
    "no reset of loop mode": ("ResetLoopModePara(DataCopyMVType::OUT_TO_UB);", "", "past the end|ResetLoopModePara"),
    "an unset register": (IN_VECTOR_FUNCTION, "", "register that was never set"),
    "an unwritten output": ("(yGm, sums, {1, 2 * ROWS", "(yGm, sums, {1, ROWS", "byte 12 .* was never written"),
    "global memory in a vector function": (
        "(__ubuf__ half*)rows.GetPhyAddr()",
        "(__ubuf__ half*)x",
        "lies in no buffer",
    ),
    "a copy in a vector function": (
        IN_VECTOR_FUNCTION,
        "DataCopyPad(GlobalTensor<float>(), LocalTensor<float>(), {});",
        "a copy is inside a vector",
    ),
    "SyncAll in a vector function": (IN_VECTOR_FUNCTION, "SyncAll();", "SyncAll is inside a vector"),
    "a flag in a vector function": (IN_VECTOR_FUNCTION, "SetFlag<HardEvent::V_MTE3>(1);", "SetFlag is inside a vector"),
    "nested vector functions": (MULS, "asc_vf_call<SumRows>(values, nullptr)", "asc_vf_call is inside a vector"),
    "a register across calls": ("TPipe pipe;", "TPipe pipe; Reg::RegTensor<float> kept;", "declared outside"),
    "no asc_vf_call": ("asc_vf_call<Scale>(", "Scale(", "outside a vector function"),
    "no LocalMemBar": ("Reg::LocalMemBar<Reg::MemType::VEC_STORE, Reg::MemType::VEC_LOAD>();", "", "needs LocalMemBar"),
    "no LoadUnAlignPre": ("Reg::LoadUnAlignPre(loaded, values);", "", "no LoadUnAlignPre"),
    "no EnQue": ("queue.EnQue(rows);", "", "an EnQue is missing"),
    "no DeQue": ("rows = queue.DeQue<half>();", "", "pipe V reads .* pipe MTE2 may still be writing"),
    "no FreeTensor": ("queue.FreeTensor(rows);", "", "no FreeTensor"),
    "no SetFlag": ("SetFlag<HardEvent::V_MTE3>(0);", "", "would hang"),
    "no WaitFlag": ("WaitFlag<HardEvent::V_MTE3>(0);", "", "pipe MTE3 reads .* pipe V may still be writing"),
    "a flag that nobody waits for": (
        "PipeBarrier<PIPE_ALL>();",
        "PipeBarrier<PIPE_ALL>(); SetFlag<HardEvent::V_MTE2>(2);",
        "no WaitFlag",
    ),
    "a flag's id": ("SetFlag<HardEvent::V_MTE3>(0)", "SetFlag<HardEvent::V_MTE3>(8)", "expected 0 to 7"),
    "a barrier within one pipe": ("PipeBarrier<PIPE_ALL>", "PipeBarrier<PIPE_V>", "nothing synchronises"),
    "no Unlock": ("Mutex::Unlock<PIPE_MTE2>(1);", "", "would hang"),
    "two cores, one output": ("partialsGm[core * ROWS]", "partialsGm[core * 2]", "also writes it, with no SyncAll"),
    "no SyncAll": ("SyncAll();", "PipeBarrier<PIPE_ALL>();", "reads it, with no SyncAll"),
    "a core misses SyncAll": ("SyncAll();", "if (core == 0) SyncAll();", "core 1 never reaches"),
    "SyncAll in __vector__": ("__mix__(0, 1)", "__vector__", "declare it __mix__"),
    "no batch mode": ("__schedmode__(1) ", "", "could deadlock"),
    "more blocks than cores": ("<<<2,", "<<<65,", "would hang: there are 65 blocks"),
    "no blocks": ("<<<2,", "<<<0,", "launched with 0 blocks"),
    # These do not compile.
    "Exp of bfloat16": (MULS, "Reg::RegTensor<bfloat16_t> b; Reg::Exp(b, b, mask)", "Exp does not take"),
    "Reduce of bfloat16": (MULS, "Reg::RegTensor<bfloat16_t> b; Reg::Reduce(b, b, mask)", "Reduce does not take"),
    "a call that does not exist": (MULS, "Reg::Subs(first, first, 2.0f, mask)", "Subs"),
    "MERGING where there is none": (ADD, ADD.replace("Add", "Mul"), "only MaskMergeMode::ZEROING"),
    "two dtypes": (ADD, "Reg::Select(total, wide, narrow, tail)", "Select"),
    "a cast without a layout": ("{Reg::RegLayout::ZERO", "{Reg::RegLayout::UNKNOWN", "needs a RegLayout"),
    "narrowing with the widening trait": (ADD, "Reg::Cast<half, float, WIDEN>(narrow, wide, all)", "needs a RoundMode"),
    "a mask that is no lvalue": (MULS, "Reg::Muls(first, first, 2.0f, Reg::CreateMask<float>())", "lvalue|Muls"),
    "a LocalTensor for a register": (MULS, "LocalTensor<float> t; Reg::Abs(t, t, mask)", "ActualT"),
    "a struct for a vector function": (
        "(__ubuf__ float*)sums.GetPhyAddr(), 2 * ROWS)",
        "sums, 6)",
        "only pointers and scalars",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(name, planted):
    right, wrong, message = FAULTS[name]
    with pytest.raises(fold.DeviceFault, match=message):
        planted(right, wrong)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (ADD, "Reg::Add(total, total, wide, tail)"),
        (
            "Reg::Cast<float, half, WIDEN>(wide, narrow, all);",
            "Reg::Cast<float, half, WIDEN>(wide, narrow, all); left -= left < LANES ? left : LANES;",
        ),
        ("Reg::StoreUnAlignPost(values, stored, 0);", ""),
        (
            MULS,
            "Reg::Muls(first, first, 0x1p-140f, mask); Reg::Duplicate(second, 0x1p-141f);"
            "Reg::Div(first, first, second, mask)",
        ),
    ],
    ids=[
        "inactive lanes are zeroed",
        "UpdateMask counts down itself",
        "an unaligned store needs its Post",
        "Div flushes subnormals",
    ],
)
def test_what_is_legal_but_wrong_gives_the_devices_wrong_answer(right, wrong, planted):
    assert planted(right, wrong).status == 1


def test_padding_has_its_value_only_if_it_has_a_width(tmp_path):
    for width, is_garbage in [(10, False), (0, True)]:
        (tmp_path / "kernel.asc").write_text(
            SOURCE.replace("left = COLUMNS", "left = PITCH").replace(
                "pad = {false, 0, 0,", f"pad = {{true, 0, {width},"
            )
        )
        if is_garbage:
            with pytest.raises(fold.DeviceFault, match="garbage"):
                fold.simulate(tmp_path)
        else:
            assert fold.simulate(tmp_path).status == 0


@pytest.mark.parametrize(
    ("right", "wrong", "warning"),
    [
        ("uint16_t i = 0", "int i = 0", "kernel.asc:22: a hardware loop needs a uint16_t counter"),
        (IN_VECTOR_FUNCTION, "if (row < 9) " + IN_VECTOR_FUNCTION, "a branch"),
        (IN_VECTOR_FUNCTION, "float spare[2]; " + IN_VECTOR_FUNCTION, "an array"),
        (IN_VECTOR_FUNCTION, "for (uint16_t k = 0; k < 1; ++k) " * 4 + IN_VECTOR_FUNCTION, "four deep"),
    ],
)
def test_a_loop_that_would_be_slow_gets_a_warning(right, wrong, warning, planted):
    (found,) = planted(right, wrong).warnings
    assert warning in found


PRODUCT = (DATA / "product.asc").read_text()
SET, WAIT = "CrossCoreSetFlag<2, PIPE_FIX>(3);", "CrossCoreWaitFlag<2, PIPE_MTE2>(3);"
CUBE_FAULTS = {
    "no wait for the Cube": (WAIT, "", "Cube 0 writes .* core 0 reads it, with no synchronisation"),
    "no flag from the Cube": (SET, "", "core 0: CrossCoreWaitFlag.3. has no CrossCoreSetFlag"),
    "a flag on the wrong pipe": (SET, SET.replace("FIX", "M"), "with no synchronisation"),
    "a wait on the wrong pipe": (WAIT, WAIT.replace("MTE2", "V"), "with no synchronisation"),
    "a pipe of the other core": (SET, SET.replace("FIX", "MTE3"), "which a Cube core lacks"),
    "a flag that is left over": (SET, SET * 2, "has no CrossCoreWaitFlag"),
    "a counter that overflows": (SET, SET * 16, "more than 15 ahead"),
    "a flag of SyncAll's": (SET, SET.replace("3", "12"), "SyncAll uses those"),
    "one sub-block answers": (SET, SET + "CrossCoreWaitFlag<2, PIPE_FIX>(4);", "Cube 0: .* would hang"),
    "both take the same half": ("GetSubBlockIdx() * COUNT / 2", "0", "core . also writes it"),
    "no Cube in the kernel": ("__mix__(1, 2)", "__mix__(0, 1)", "needs a __mix__.1, 2. kernel"),
    "the Cube's work on a vector core": ("if ASCEND_IS_AIC Multiply", "Multiply", "put it under `if ASCEND_IS_AIC`"),
    "vector work on the Cube": ("if ASCEND_IS_AIV CopyHalf", "CopyHalf", "put it under `if ASCEND_IS_AIV`"),
    "L1 is read too soon": ("Await<HardEvent::MTE2_MTE1>();", "", "pipe MTE1 reads .* of L1"),
    "L0A is read too soon": ("Await<HardEvent::MTE1_M>();", "", "pipe M reads .* of L0A"),
    "L0C is read too soon": ("Await<HardEvent::M_FIX>();", "", "pipe FIX reads .* of L0C"),
    "small sums overtake each other": ("PipeBarrier<PIPE_M>();", "", "pipe M writes .* of L0C"),
    "sums that start from nothing": ("SIDE, true}", "SIDE, false}", "never written"),
    "too much for L0A": ("left(TPosition::A2, 0,", "left(TPosition::A2, 65024,", "of L0A, which has 65536"),
    "part of a fractal": ("left(TPosition::A2, 0,", "left(TPosition::A2, 32,", "not aligned to 512"),
    "the factors swapped": (
        "Mmad(sums, left, right, {SIDE, SIDE, SIDE, true})",
        "Mmad(sums, right, left, {SIDE, SIDE, SIDE, true})",
        "no buffer of L0A",
    ),
    "too few fractals": ("LoadData(left, staged, {0, 0, 2, 2,", "LoadData(left, staged, {0, 0, 2, 1,", "never written"),
    "one row": ("{SIDE, SIDE, SIDE, true}", "{1, SIDE, SIDE, true}", "disableGemv"),
    "the wrong conversion": ("{SIDE, SIDE, SIDE, SIDE}", "{SIDE, SIDE, SIDE, SIDE, F322F16}", "quantPre"),
}


def test_a_cube_feeds_its_sub_blocks():
    simulation = fold.simulate(DATA / "product.asc")
    assert (simulation.status, simulation.warnings) == (0, [])
    work = [(core.sub_block, core.cube_operations, core.bytes_read) for core in simulation.launches[0].cores]
    assert work == [(0, 0, 2048), (1, 0, 2048), (-1, 16, 2048)]


@pytest.mark.parametrize("name", CUBE_FAULTS)
def test_a_fault_of_a_mixed_kernel_is_named(name, tmp_path):
    right, wrong, message = CUBE_FAULTS[name]
    assert PRODUCT.count(right) == 1
    (tmp_path / "kernel.asc").write_text(PRODUCT.replace(right, wrong))
    with pytest.raises(fold.DeviceFault, match=message):
        fold.simulate(tmp_path)


def test_the_pass_for_the_host_is_built_too(planted):
    (warning,) = planted(
        "using namespace AscendC;", "using namespace AscendC; static_assert(GetVecLen() > 0);"
    ).warnings
    assert "in the pass for the host" in warning


def test_an_emulated_instruction_counts_as_its_many(planted):
    def operations(call):
        return planted(MULS, call).launches[0].cores[0].vector_operations

    mode = "{Reg::MaskMergeMode::ZEROING, true, DivAlgo::PRECISION_0ULP_FTZ_FALSE}"
    exact = f"static constexpr Reg::DivSpecificMode EXACT = {mode};"
    plain = operations("Reg::Div(first, first, first, mask)")
    assert operations(exact + "Reg::Div<float, &EXACT>(first, first, first, mask)") == plain + 136


CALLS = (
    "Alloc|HandOver|Free|Receive|AllocTensor|EnQue|DeQue|FreeTensor|Await|SetFlag|WaitFlag|SyncAll|"
    "Swap|Close|PipeBarrier|CrossCoreSetFlag|CrossCoreWaitFlag|MeetAll"
)
SYNCHRONISATION = re.compile(
    rf"^ +(?:(?:if|for) \(.*?\) )?((?:[\w.:]+ = )?[\w.: ]*\b(?:{CALLS})[<(].*;)$", re.MULTILINE
)
KIT = Path(__file__).parents[2] / "device/ascend/kit"
MIXED_FILES = ("cube.h", "mixed.h", "triangles.h")
SITES = [
    (path.name, site)
    for path in sorted(KIT.glob("*.h"))
    for site in SYNCHRONISATION.finditer(path.read_text())
    if " void " not in site[0]
]
SMALL = shrunken(16 << 10, cores=4)


def driven(folder, driver, formulas):
    """Emits the formulas, each with its examples, into one project whose `main` is the driver."""
    for name, (formula, *examples) in formulas.items():
        fold.emit(formula, *examples, directory=folder, name=name, overwrite=True)
    for unit in folder.glob("*.asc"):
        unit.rename(unit.with_suffix(".inc"))
    shutil.copy(DATA / "launcher.h", folder)
    (folder / "driver.asc").write_text(driver)
    return folder


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """For the vector cores' templates and for the mixed ones, a project that reaches all their synchronisation."""
    x, column, row = (fold.spec(shape, "float32") for shape in [(5, 9), 5, 9])
    a, b = fold.spec((5, 9), "float16"), fold.spec((9, 7), "float16")
    plain = {
        "scan": (lambda x, w: fold.cumsum(x, 1, initial=x.sum(1) * w), x, column),
        "softmax": (lambda x, w: (fold.softmax(x * w) * w, x.min(1)), a, fold.spec(9, "float16")),
        "sums": (lambda x, w: (x * w).sum(1), x, row),
        "custom": (GENERAL["broadcast along 1"][0], x, column),
    }
    mixed = {"product": (lambda a, b: np.abs(a @ b), a, b), "triangle": (lambda a: fold.cumsum(a, 1), a)}
    kinds = [
        ("every_template", plain, SMALL, "scan_group scan_base softmax_base softmax_group sums_base custom_base"),
        ("every_mixed_template", mixed, ascend(4, 48 << 10), "product_mixed product_mixed triangle_mixed"),
    ]
    made = []
    for driver, formulas, platform, kernels in kinds:
        folder = driven(tmp_path_factory.mktemp("project"), (DATA / f"{driver}.asc").read_text(), formulas)
        simulation = fold.simulate(folder, platform=platform)
        assert ([launch.kernel for launch in simulation.launches], simulation.warnings) == (kernels.split(), [])
        made.append((folder, platform))
    assert len(SITES) >= 50
    return made


@pytest.mark.parametrize(("file", "site"), SITES, ids=[f"{file} {site[1]}" for file, site in SITES])
def test_removing_any_one_synchronisation_is_caught(file, site, projects, tmp_path):
    project, platform = projects[file in MIXED_FILES]
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    assert (tmp_path / "tilefold" / file).read_text() == site.string
    (tmp_path / "tilefold" / file).write_text(site.string[: site.start(1)] + "{}" + site.string[site.end(1) :])
    with pytest.raises(fold.DeviceFault, match=r"^kernel "):
        fold.simulate(tmp_path, platform=platform)


def test_the_tiling_offers_its_best_candidates(tmp_path):
    driver = """
        #include "sums.inc"
        #include "launcher.h"
        int main() {
          int32_t count = 1;
          for (int32_t i = 0; i < count; ++i) count = RUN(NsSums, FLOAT32, {{300, 700}}, i);
          RUN(NsSums, FLOAT32, {{300, 700}});
          return count;
        }"""
    simulation = fold.simulate(driven(tmp_path, driver, {"sums": (lambda x: x.sum(1), fold.spec((5, 9), "float32"))}))
    *candidates, unasked = [[(core.copies, core.bytes_read) for core in run.cores] for run in simulation.launches]
    assert simulation.status == len(candidates) == 8
    assert candidates[0] == unasked
    assert len(set(map(tuple, candidates))) == 8
