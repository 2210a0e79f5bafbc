"""Custom operations on the host: bodies, tiles, effects, fallbacks and the checking mode."""

import ctypes
import gc
import pickle
import sys
import threading
import time
import weakref
from pathlib import Path

import cffi
import numba
import numpy as np
import pytest
import scipy.special
from cpus import cpu
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES

import tilefold as fold
from tilefold._functions.trace_cache import traced_once

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/custom_softmax"))
from softmax import softmax_along

THREE_CORES = cpu(3)
INTEGERS = ctypes.POINTER(ctypes.c_int64)
TileFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_void_p), INTEGERS, INTEGERS, INTEGERS)


@fold.custom_op("ij,->ij", reduction="j")
def scaled_softmax(x, scale, out):
    out[...] = scipy.special.softmax(x * scale, axis=1)


@pytest.fixture(autouse=True)
def three_threads():
    with fold.options(threads=3, platform=THREE_CORES):
        yield


@pytest.fixture
def x(rng):
    return rng.standard_normal((129, 65), np.float32)


def kernels_of(function, *args, platform=THREE_CORES):
    return fold.explain(function, *args, platform=platform).to_dict()["kernels"]


class Spy:
    """An operation that notes the shapes of its tiles."""

    def __init__(self, signature, body, **options):
        self.shapes = []

        def noting(*tile):
            self.shapes.append([np.shape(part) for part in tile])
            body(*tile)

        self.op = fold.custom_op(signature, **options)(noting)


def double(x, out, *_):
    out[...] = 2 * x


# Tiles


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(2, 2), (3, 7), (129, 65), (1000, 333)])
def test_only_the_parallel_axis_is_split_and_each_index_comes_once(rng, shape, axis):
    x = rng.standard_normal(shape, np.float32)
    spy = Spy("ij->ij", lambda x, out: np.cumsum(x, axis, out=out), reduction="ij"[axis])
    spy.op(x)  # The first call also checks the body on a sample.
    spy.shapes.clear()
    assert_array_equal(spy.op(x), np.cumsum(x, axis))
    assert len(spy.shapes) > 1
    assert {tile[0][axis] for tile in spy.shapes} == {shape[axis]}
    assert sum(tile[0][1 - axis] for tile in spy.shapes) == shape[1 - axis]


def test_tiles_run_on_several_threads(x):
    meeting = threading.Barrier(2, timeout=20)
    met = [True]

    @fold.custom_op("ij->ij")
    def op(x, out):
        if not met:
            meeting.wait()
            met.append(True)
        out[...] = x
        time.sleep(0.001)  # A quicker body would be kept on one thread.

    op(x)  # The first call checks the body, on this thread alone.
    met.clear()
    assert_array_equal(op(x), x)


def test_neighbours_share_the_tile_and_intermediates_stay_local(x, rng):
    def formula(x, w, bias):
        return np.tanh(scaled_softmax(np.exp(x @ w) + bias, 0.5)).sum(1), scaled_softmax(x, 2) - 1

    w, bias = rng.standard_normal((65, 40), np.float32) / 9, rng.standard_normal(40, np.float32)
    for result, right in zip(fold.fuse(formula)(x, w, bias), formula(x, w, bias), strict=True):
        assert_allclose(result, right, atol=1e-5)
    (kernel,) = kernels_of(formula, x, w, bias)
    assert (kernel["form"], kernel["sub_blocks"], kernel["workspace_bytes"]) == ("resident", 3, 0)
    assert kernel["bytes_read"] == x.nbytes + w.nbytes + bias.nbytes
    assert "fallback_reason" not in kernel


LAYOUTS = {
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "upside down": lambda x: x[::-1].copy()[::-1],
    "stepped": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "padded": lambda x: np.pad(x, 3)[3:-3, 3:-3],
    "swapped": lambda x: x.astype(">f4"),
    "misaligned": lambda x: np.frombuffer(bytearray(b"." + x.tobytes()), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("bind", [True, False])
def test_a_body_sees_aligned_native_rows_whatever_the_layout(x, layout, bind):
    @fold.custom_op("ij->ij", reduction="j", bind=bind)
    def op(x, out):
        assert all(part.flags.aligned and part.dtype.isnative and part.strides[1] == 4 for part in (x, out))
        out[...] = x[:, ::-1]

    assert_array_equal(op(layout(x)), x[:, ::-1])
    out = layout(np.zeros_like(x))
    assert op(x, out=out) is out
    assert_array_equal(out, x[:, ::-1])
    both = layout(x.copy())
    assert_array_equal(op(both, out=both), x[:, ::-1])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_passes_through(rng, dtype):
    x = rng.integers(0, 9, (50, 7)).astype(dtype)
    result = fold.custom_op("ij->ij", reduction="j")(lambda x, out: np.copyto(out, x[:, ::-1]))(x)
    assert result.dtype == dtype
    assert_array_equal(result, x[:, ::-1])


def test_several_results_of_their_own_dtypes(x):
    @fold.custom_op("ij->i,i,ij", reduction="j", out_dtypes=("float32", "int64", bool))
    def peaks(x, values, places, flags):
        values[...], places[...], flags[...] = x.max(1), x.argmax(1), x > 0

    for result, right in zip(peaks(x), (x.max(1), x.argmax(1), x > 0), strict=True):
        assert_array_equal(result, right, strict=True)
    assert_array_equal(fold.fuse(lambda x: peaks(x)[1] + 1)(x), x.argmax(1) + 1)


def test_leading_dimensions_broadcast_and_the_body_does_not_see_them(rng):
    a, b = rng.standard_normal((3, 1, 9, 5)), rng.standard_normal((4, 5, 6))
    spy = Spy("...ik,...kj->...ij", lambda a, b, out: np.matmul(a, b, out=out), reduction="k")
    assert_allclose(spy.op(a, b), a @ b)
    assert {len(shape) for tile in spy.shapes for shape in tile} == {2}
    assert spy.op(a[:0], b).shape == (0, 4, 9, 6)


def test_scalars_ranges_and_computed_numbers_are_inputs(x):
    @fold.custom_op("ij,i,,->ij", reduction="j", out_dtypes="float32")
    def op(x, rows, count, peak, out):
        assert (type(count), type(peak)) == (int, float)
        out[...] = x * count + rows[:, None] - peak

    fused = fold.fuse(lambda x, count: op(x, fold.arange(x.shape[0]), count, x.max()))
    for count in (2, 3):
        assert_allclose(fused(x, count), x * count + np.arange(129)[:, None] - x.max(), atol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_random_signatures_agree_with_einsum(seed):
    rng = np.random.default_rng(seed)
    extents = dict(zip("ijkl", rng.choice([1, 2, 3, 17, 40], 4), strict=True))
    pick = lambda letters: "".join(letter for letter in letters if rng.random() < 0.7)  # noqa: E731
    maps = [pick(rng.permutation(list("ijkl")) if seed % 5 == 0 else "ijkl") for _ in range(rng.integers(1, 4))]
    given = sorted(set("".join(maps)))
    result = pick(given)
    signature = ",".join(maps) + "->" + result
    op = fold.custom_op(signature, reduction="".join(sorted(set(given) - set(result))))(
        lambda *tile: np.copyto(tile[-1], np.einsum(signature, *tile[:-1]))
    )
    arrays = [np.asarray(rng.integers(-5, 5, [extents[letter] for letter in letters])) for letters in maps]
    changes = [(lambda x: x, lambda x: x + 1, lambda x: np.flip(x))[i] for i in rng.integers(0, 3, len(maps) + 1)]

    def formula(apply, *arrays):
        return changes[-1](apply(*(change(array) for change, array in zip(changes, arrays, strict=False))))

    right = formula(lambda *inputs: np.einsum(signature, *inputs), *arrays)
    for backend in ("cpu", "interp"):
        with fold.options(backend=backend):
            assert_array_equal(fold.fuse(lambda *arrays: formula(op, *arrays))(*arrays), right, signature)


# Bodies


def test_a_c_body_runs_between_two_products(rng):
    softmax = softmax_along(1)
    q, k, v = rng.standard_normal((3, 5, 77, 24), np.float32)
    result = fold.fuse(lambda q, k, v: softmax(q @ k.swapaxes(1, 2), 0.2) @ v)(q, k, v)
    assert_allclose(result, scipy.special.softmax(q @ k.swapaxes(1, 2) * 0.2, axis=2) @ v, atol=1e-5)
    assert softmax(q.astype(np.float64), 1).dtype == np.float32


def numba_body():
    integers = numba.types.CPointer(numba.int64)

    @numba.cfunc(numba.intc(numba.types.CPointer(numba.types.voidptr), integers, integers, integers))
    def negate(data, shapes, strides, ranks):
        numba.carray(data[1], shapes[1], np.float64)[:] = -numba.carray(data[0], shapes[0], np.float64)
        return 0

    return negate


def cffi_body():
    ffi = cffi.FFI()

    @ffi.callback("int(double**, int64_t*, int64_t*, int64_t*)")
    def negate(data, shapes, strides, ranks):
        data[1][0 : shapes[1]] = [-value for value in data[0][0 : shapes[0]]]
        return 0

    return negate


def ctypes_body():
    @TileFunction
    def negate(data, shapes, strides, ranks):
        x, out = (np.ctypeslib.as_array((ctypes.c_double * shapes[i]).from_address(data[i])) for i in (0, 1))
        out[...] = -x
        return int(strides[:2] != [1, 1] or ranks[:2] != [1, 1])

    return negate


@pytest.mark.parametrize("make_body", [numba_body, cffi_body, ctypes_body])
def test_function_pointers(make_body):
    op = fold.custom_op("i->i", in_dtypes="float64")(make_body())
    gc.collect()
    assert_array_equal(op(np.arange(1001)), -np.arange(1001.0), strict=True)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(op)


def test_a_status_other_than_zero_fails_the_call(x):
    op = fold.custom_op("ij->ij", in_dtypes="float32", name="picky")(TileFunction(lambda *_: 7))
    with pytest.raises(ValueError, match="body of picky has failed with status 7"):
        op(x)


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_an_exception_reaches_the_caller_and_the_pool_survives(x, error):
    @fold.custom_op("ij->ij")
    def failing(x, out):
        raise error

    for _ in range(3):
        with pytest.raises(type(error)) as caught:
            fold.fuse(lambda x: failing(x + 1) * 2)(x)
        assert caught.value is error
        assert_allclose(scaled_softmax(x, 1), scipy.special.softmax(x, axis=1), rtol=1e-5)


def test_views_that_a_body_keeps_stay_valid():
    kept = []

    @fold.custom_op("ij->ij")
    def hoarding(x, out):
        out[...] = x
        kept.extend([x[1:], out[1:]])

    hoarding(np.full((600, 2000), 7.0))
    fold.fuse(lambda x: hoarding(x + 1).sum())(np.full((600, 2000), 6.0))
    fold.clear_cache()
    fold.fuse(lambda x: scaled_softmax(x + 1, 1).sum())(np.zeros((600, 2000)))
    assert all((view == 7).all() for view in kept)


def test_a_body_may_call_tilefold(rng):
    x = rng.standard_normal((500, 700), np.float32)
    inner = fold.fuse(lambda x: scaled_softmax(fold.layer_norm(x) + 1, 1) + 1)
    outer = fold.custom_op("ij->ij", reduction="j")(lambda x, out: np.add(inner(x), x, out=out))
    assert_allclose(fold.fuse(lambda x: outer(x * 2) - 1)(x), inner(x * 2) + x * 2 - 1, atol=1e-5)


def test_an_operation_lives_as_long_as_a_trace_that_uses_it(x):
    fused = fold.fuse(lambda x: fold.custom_op("ij->ij")(double)(x))
    fused(x)
    gc.collect()
    assert_array_equal(fused(x), 2 * x)
    op = fold.custom_op("ij->ij")(double)
    op(x)
    watch = weakref.ref(op)
    del op
    gc.collect()
    assert watch() is None


def test_it_pickles(x):
    assert pickle.loads(pickle.dumps(scaled_softmax)) is scaled_softmax
    assert_array_equal(pickle.loads(pickle.dumps(fold.custom_op("ij->ij")(double)))(x), 2 * x)


# Effects


def test_declared_results_are_written_before_anything_reads_them(x):
    op = fold.custom_op("ij->ij")(double)

    @fold.fuse
    def formula(x):
        once = op(x)
        return once.sum(0), op(once.T), once

    for result, right in zip(formula(x), ((2 * x).sum(0), 4 * x.T, 2 * x), strict=True):
        assert_allclose(result, right, atol=1e-4)


def test_equal_calls_with_side_effects_are_told_apart():
    draws = iter(range(4))
    draw = fold.custom_op("i->i", side_effects=True)(lambda x, out: out.fill(next(draws)))

    @fold.fuse
    def difference(x, is_forward):
        a, b = draw(x), draw(x)
        return b - a if is_forward else a - b

    assert [difference(np.zeros(1), is_forward)[0] for is_forward in (True, False)] == [1, -1]


def test_side_effects_happen_once_for_each_call_and_in_order(x):
    log = []

    @fold.custom_op("ij,->ij", side_effects=True)
    def note(x, label, out):
        log.append(label)
        out[...] = x

    @fold.fuse
    def formula(x):
        early = x.sum(1, keepdims=True)
        note(fold.softmax(fold.softmax(x, 0), 1), 1)
        second = note(x, 2)
        note(x, 2)
        return (second - early).sum(1), note(x, 3)

    formula(x)
    assert log == [1, 2, 2, 3]
    with pytest.raises(ValueError, match="note has side effects"):
        fold.tune(formula, x)


# Fallbacks


def updated(x, out):
    assert np.shares_memory(x, out)
    x *= 2


def scratched(x, out, scratch):
    assert (scratch.dtype, scratch.shape) == (np.uint8, (100,))
    out[...] = 2 * x


def synchronised(x, out, slots):
    assert slots.tolist() == [0, 0]
    slots += 1
    out[...] = 2 * x


def mismatched(x, out, sums):
    out[...], sums[...] = 2 * x, x.sum(1)


def directly(op, x, n):
    return op(x)


FALLBACKS = {
    "side effects": ("ij->ij", double, {"side_effects": True}, directly),
    "scratch buffer": ("ij->ij", scratched, {"scratch_bytes": 100}, directly),
    "synchronisation slots": ("ij->ij", synchronised, {"sync_slots": 2}, directly),
    "in place": ("ij->ij", updated, {"in_place": {0: 0}}, directly),
    "run-time slice": ("ij->ij", double, {}, lambda op, x, n: (op(x) + 0)[:n]),
    "maps are missing": (None, double, {}, directly),
    "maps are incomplete": ("ij,?->ij", lambda x, y, out: np.add(x, y, out=out), {}, lambda op, x, n: op(x, x)),
    "transposed axis": ("ij->ji", lambda x, out: np.copyto(out, 2 * x.T), {}, lambda op, x, n: op(x).T),
    "repeated axis": ("ii->ii", double, {}, directly),
    "only reduction axes": ("ij->ij", double, {"reduction": "ij"}, directly),
    "outputs are mismatched": ("ij->ij,i", mismatched, {}, lambda op, x, n: op(x)[0]),
    "too small": ("hij->hij", double, {"reduction": "ij"}, lambda op, x, n: op(x[None])[0]),
    "leaf with no store": ("ij->ij", double, {}, lambda op, x, n: (op(x), 2 * x)[1]),
    "switched off": ("ij->ij", double, {"bind": False}, directly),
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_a_fallback_runs_whole_and_once_and_says_why(rng, reason):
    signature, body, options, use = FALLBACKS[reason]
    spy = Spy(signature, body, **options)
    x = rng.standard_normal((96, 96), np.float32)
    before = x.copy()
    # Only a trace, as `emit` makes, has slices with open bounds and operations whose results nothing uses.
    compile_ = traced_once if reason in ("run-time slice", "leaf with no store") else fold.fuse
    fused = compile_(lambda x, n: use(spy.op, x, n))
    for calls in (1, 2):
        assert_array_equal(fused(x, 96), 2 * before)
        assert [tile[0][-2:] for tile in spy.shapes] == [x.shape] * calls
    assert_array_equal(x, before)
    for platform in (THREE_CORES, "h100", "ascend950"):
        (kernel,) = (k for k in kernels_of(fused, x, 96, platform=platform) if "sub_blocks" in k)
        assert (kernel["sub_blocks"], kernel["tiling_data"]["usedCoreNum"]) == (1, 1)
        assert reason in kernel["fallback_reason"]
        plan = fold.explain(fused, x, 96, platform=platform)
        assert reason in str(plan)
        assert plan.to_svg()


def test_a_fixed_slice_does_not_keep_it_whole(x):
    assert kernels_of(lambda x: scaled_softmax(x, 1)[:50], x)[0]["sub_blocks"] == 3


def test_one_thread_is_a_reason_too(x):
    assert kernels_of(scaled_softmax, x, 1, platform=cpu(1))[0]["fallback_reason"] == "the platform has one core"


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_an_empty_array_is_passed_whole(shape):
    spy = Spy("ij->i", lambda x, out: np.sum(x, 1, out=out), reduction="j")
    assert_array_equal(spy.op(np.ones(shape)), np.zeros(shape[0]))
    assert spy.shapes == [[shape, shape[:1]]]


# Checking


@pytest.mark.parametrize(
    ("body", "reduction", "complaint"),
    [
        (lambda x, out: np.copyto(out, scipy.special.softmax(x, 1)), "", r"at \(0, 0\) .* once 'j' is split"),
        (lambda x, out: np.copyto(out, x - x.mean(0)), "j", "once 'i' is split"),
        (lambda x, out: np.copyto(out, np.arange(len(x))[:, None] + x), "j", r"at \(1, 0\) .* once 'i' is split"),
        (lambda x, out: np.copyto(out[:, 1:], x[:, 1:]), "j", r"leaves result 0 unwritten at \(0, 0\)"),
        (lambda x, out: np.add(out, x, out=out), "j", "reads a result before writing it|unwritten"),
    ],
)
def test_checking_reports_a_signature_that_lies(x, body, reduction, complaint):
    out = np.zeros_like(x)
    with pytest.raises(ValueError, match=complaint):
        fold.custom_op("ij->ij", reduction=reduction, check=True)(body)(x, out=out)
    assert not out.any()


def test_checking_passes_an_honest_body_and_catches_one_that_writes_an_input(rng):
    x = rng.standard_normal((2, 33, 40), np.float32)
    for axis in (0, 1):
        assert_array_equal(softmax_along(axis, check=True)(x, 0.5), softmax_along(axis)(x, 0.5))
    scribble = TileFunction(lambda data, *_: ctypes.memset(data[0], 1, 4) and 0)
    with pytest.raises(ValueError, match="writes to input 0"):
        fold.custom_op("hij->hij", in_dtypes="float32", check=True)(scribble)(x)


# Errors


@pytest.mark.parametrize(
    ("signature", "options", "error", "message"),
    [
        ("ij", {}, ValueError, "has no '->'"),
        ("i1->i", {}, ValueError, "has the map 'i1'"),
        ("i...->i", {}, ValueError, "has the map 'i...'"),
        ("i->j", {}, ValueError, "no input has it"),
        ("...i->i", {}, ValueError, "every result begin with"),
        ("i->i", {"reduction": "k"}, ValueError, "reduction is 'k'"),
        ("i->i", {"reduction": 0}, TypeError, "reduction is a int"),
        ("i->i", {"out_dtypes": ("f4", "f4")}, ValueError, "out_dtypes has 2"),
        ("i->i", {"in_dtypes": complex}, TypeError, "complex128 is not supported"),
        ("i->i", {"scratch_bytes": -1}, ValueError, "scratch_bytes is -1"),
        ("i->i", {"sync_slots": 2**70}, ValueError, "out of range"),
        ("i->i", {"sync_slots": 1.5}, TypeError, "expected an integer"),
        ("i->i", {"in_place": {1: 0}}, ValueError, "does not exist"),
        ("ij->i", {"in_place": {0: 0}}, ValueError, "another map"),
        ("i," * 40 + "->i", {}, ValueError, "number of operands"),
        (double, {}, TypeError, "the signature is a function"),
    ],
)
def test_bad_definitions(signature, options, error, message):
    with pytest.raises(error, match=message):
        fold.custom_op(signature, **options)(double)


def test_bad_bodies_and_calls(x):
    pair = fold.custom_op("ij,j->ij", in_dtypes=("float32", "int32"), name="pair")(double)
    for call, error, message in [
        (lambda: fold.custom_op("i->i")("text"), TypeError, "expected a Python function"),
        (lambda: fold.custom_op("i->i")(ctypes_body()), ValueError, "in_dtypes"),
        (lambda: fold.custom_op("i->i", in_dtypes="f4")(TileFunction()), ValueError, "null pointer"),
        (lambda: fold.custom_op("ij->ij")(None)(x), TypeError, "no body for the host"),
        (lambda: fold.custom_op("ij->ij")(lambda x, out: x + 1)(x), TypeError, "must write its results"),
        (lambda: fold.custom_op("ij->ij")(lambda x, out: x.fill(0))(x), ValueError, "read-only"),
        (lambda: pair(x), TypeError, "takes 2 inputs, and was given 1"),
        (lambda: pair(x, np.arange(64)), ValueError, "'j' already has the extent 65"),
        (lambda: pair(x[0], np.arange(65)), ValueError, "has 1 dimension, and its map is 'ij'"),
        (lambda: pair(x, x[0]), TypeError, "input 1 of pair is float32; expected int32"),
    ]:
        with pytest.raises(error, match=message):
            call()
