"""Emitted kernels on the model, against NumPy on seeded random shapes. TILEFOLD_TEST_CASES lengthens the run."""

import math
import os
import zlib

import numpy as np
import pytest
import scipy.special
from ascend_chips import FULL, PLATFORMS, chip, on_chip, on_model, shrunken  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from reference import REDUCTIONS, assert_matches, bfloat16, expected, result_dtype, sample
from test_elementwise import EXACT_BINARY, EXACT_UNARY, ROUNDED, edges, numpy_dtype
from test_normalisations import RIGHT
from test_random_graphs import Formula
from test_scans import LOOPS, loop

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = int(os.environ.get("TILEFOLD_TEST_CASES", "6"))
SEED = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))


@pytest.fixture
def rng(request):
    return np.random.default_rng([SEED, zlib.crc32(request.node.name.encode())])


def random_shape(rng, most=12_000, least_rank=1):
    while True:
        shape = rng.choice([1, 2, 3, 5, 7, 8, 9, 16, 33, 64, 65, 130, 700, 5003], rng.integers(least_rank, 6))
        if math.prod(map(int, shape)) <= most and shape.max() > 1:
            return tuple(map(int, shape))


def random_cases(rng, most=12_000):
    """Shapes, axes and platforms."""
    for case in range(CASES):
        shape = random_shape(rng, most)
        axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5) or (len(shape) - 1,)
        yield shape, axes, PLATFORMS[case % len(PLATFORMS)]


def with_nans(rng, x, axes):
    """Each output keeps its first element."""
    is_lost = rng.random(x.shape) < 0.2
    is_lost[tuple(0 if axis in axes else slice(None) for axis in range(x.ndim))] = False
    return np.where(is_lost, x.dtype.type(np.nan), x)


def assert_tiled_as_explained(function, *args, platform):
    """The emitted host code's TilingData is the one that the library plans."""
    emitted = fold.last_simulation().tiling_data
    (kernel,) = fold.explain(function, *args, platform=on_chip(platform)).to_dict()["kernels"]
    shared = emitted[0].keys() & kernel["tiling_data"].keys()
    assert len(shared) >= (6 if kernel["template"] == "Empty" else 19)
    assert {key: emitted[0][key] for key in shared} == {key: kernel["tiling_data"][key] for key in shared}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_reduction(name, rng):
    for shape, axes, platform in random_cases(rng):
        x = sample(rng, name, shape, np.float32)
        x = with_nans(rng, x, axes) if name.startswith("nan") else x
        result = on_model(getattr(fold, name), x, axes, platform=platform)
        assert fold.last_simulation().input_bytes_read == [x.nbytes]
        assert fold.last_simulation().warnings == []
        assert_tiled_as_explained(getattr(fold, name), x, axes, platform=platform)
        assert result.dtype == result_dtype(name, x.dtype)
        assert_matches(result, expected(name, x, axes), roundings=x.size if "prod" in name else 4)


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        (np.float16, "sum mean std min argmax"),
        (np.float16, "nanmean nanmax nanargmin count_nonzero"),
        (bfloat16, "sum var max argmin vector_norm"),
        (bfloat16, "nansum nanstd nanmin nanargmax any"),
        (np.int32, "sum prod min max argmax all"),
        (np.bool_, "sum any all argmax max"),
        (np.int8, "sum min argmin"),
        (np.int64, "sum max argmin"),
    ],
)
def test_tuples_of_reductions_read_each_byte_once(dtype, names, rng):
    names = names.split()
    fused = fold.fuse(lambda x, axes: [getattr(fold, name)(x, axes) for name in names])
    for shape, axes, platform in random_cases(rng, most=6000):
        x = sample(rng, "", shape, dtype)
        x = with_nans(rng, x, axes) if names[0].startswith("nan") else x
        results = on_model(
            fused, x, axes, platform=platform if platform is FULL else shrunken(48 << 10, platform.cores)
        )
        assert fold.last_simulation().input_bytes_read == [x.nbytes]
        assert sum(core.bytes_read for core in fold.last_simulation().launches[0].cores) >= x.nbytes
        for name, result in zip(names, results, strict=True):
            assert result.dtype == result_dtype(name, x.dtype)
            assert_matches(result, expected(name, x, axes))


@pytest.mark.parametrize("rank", range(2, 10))
def test_every_pattern(rank, rng):
    shape = [2, 3, 2, 2, 3, 2, 2, 3, 2][: rank - 1]
    for last, platform in [(9, FULL), (2000 // rank**2, PLATFORMS[2]), (41, PLATFORMS[1])]:
        x, axes = sample(rng, "argmax", (*shape, last), np.float32), tuple(range(1, rank, 2))
        for name in ("sum", "argmax"):
            assert_matches(on_model(getattr(fold, name), x, axes, platform=platform), expected(name, x, axes))
            assert fold.last_simulation().tiling_data[0]["axisNum"] == rank


@pytest.mark.parametrize(
    ("shape", "axis"), [((200_000,), 0), ((3, 70_001), 1), ((30_001, 5), 0), ((300, 2, 301), (0, 2))]
)
def test_group_shares_a_reduction_among_the_cores(shape, axis, rng):
    x = sample(rng, "", shape, np.float32)
    for name in ("sum", "var", "argmax"):
        assert_matches(on_model(getattr(fold, name), x, axis), expected(name, x, axis))
        (launch,) = fold.last_simulation().launches
        assert (launch.kernel, len(launch.cores) > 0.625 * on_chip().cores) == ("formula_group", True)
        assert_tiled_as_explained(getattr(fold, name), x, axis, platform=FULL)


def test_the_tree_keeps_a_long_sum_accurate():
    x = np.full(1_000_000, 0.1, np.float32)
    result = on_model(fold.sum, x, platform=shrunken(4 << 10, cores=1))
    assert fold.last_simulation().tiling_data[0]["rLoopCntTotal"] > 1000
    assert fold.last_simulation().tiling_data[0]["bufferNum"] == 2
    assert_allclose(result, x.sum(dtype=np.float64), rtol=2e-7)


@pytest.mark.parametrize(("shape", "axis"), [((5000, 0), 1), ((0, 7), 1), ((3, 0, 5), 1), ((0,), 0), ((0, 0), 0)])
def test_empty_tensors(shape, axis):
    x = np.zeros(shape, np.float32)
    for name in ("sum", "mean", "prod"):
        assert_matches(on_model(getattr(fold, name), x, axis), expected(name, x, axis))
        assert [launch.kernel for launch in fold.last_simulation().launches] == ["formula_empty"]


def test_padding_gets_the_identity_after_the_pre_step(rng):
    fused = fold.fuse(lambda x, axes: (np.exp(x).sum(axes), (x - 9).max(axes), (x + 1).prod(axes)))
    for shape, axes, platform in random_cases(rng, most=3000):
        x = rng.uniform(-0.01, 0.01, shape).astype(np.float32)
        for result, right in zip(
            on_model(fused, x, axes, platform=platform), fused.__wrapped__(x.astype(np.float64), axes), strict=True
        ):
            assert_allclose(result, right, rtol=1e-4)


def test_post_reduce_inputs_masks_and_numbers(rng):
    def formula(x, scale, mask, shift, axes):
        return np.sum(x, axes, where=mask, keepdims=True) * scale + shift

    fused = fold.fuse(formula)
    for shape, axes, platform in random_cases(rng):
        x, mask, shift = sample(rng, "", shape, np.float32), rng.random(shape) < 0.5, rng.random()
        scale = sample(rng, "", x.sum(axes, keepdims=True).shape, np.float32)
        assert_matches(
            on_model(fused, x, scale, mask, shift, axes, platform=platform),
            formula(x.astype(np.float64), scale, mask, shift, axes),
        )
        assert fold.last_simulation().input_bytes_read == [x.nbytes, scale.nbytes, mask.nbytes]


def test_a_reduction_that_is_not_commutative_keeps_its_order(rng):
    def compose(a, b, axes):
        return fold.reduce(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (a, b), (1, 0), axis=axes, commutative=False)

    fused = fold.fuse(compose)
    for shape, axes, platform in random_cases(rng):
        a, b = rng.integers(0, 50, (2, *shape), np.int32) * 2 + 1
        assert_array_equal(on_model(fused, a, b, axes, platform=platform), fused(a, b, axes))


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "float32"])
def test_exact_functions_at_the_edges(dtype):
    x = edges(np.dtype(dtype))
    calls = [(getattr(np, name), 1) for name in EXACT_UNARY] + [(getattr(np, name), 2) for name in EXACT_BINARY]
    calls = [(function, n) for function, n in calls if numpy_dtype(function, *[x] * n) not in (TypeError, np.float64)]
    calls = [(function, n) for function, n in calls if (function, dtype) != (np.signbit, "int32")]

    def apply_all(a, b):
        return {function.__name__: function(*(a, b)[:n]) for function, n in calls}

    a, b = (grid.ravel() for grid in np.meshgrid(x, x))
    results = on_model(fold.fuse(apply_all), a, b)
    for name, right in apply_all(a, b).items():
        # The device's division gives no subnormals, so such a quotient is scaled down, and rounded a second time.
        if (name, dtype) == ("divide", "float32"):
            assert_allclose(results[name], right, rtol=0, atol=2.0**-149, strict=True)
        else:
            assert_array_equal(results[name], right, err_msg=name, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_integers_of_any_size(dtype, rng):
    def formula(a, b, bits):
        order = a < b, a <= b, np.maximum(a, b), np.minimum(a, b)
        return a // b, a % b, a ^ b, a * b, abs(a), a << bits, a >> bits, *order

    a, b = rng.integers(0, 2**32, (2, 20_000), np.uint32).astype(dtype)
    bits = rng.integers(0, 8 * a.itemsize, a.size).astype(dtype)
    b >>= rng.permutation(bits)
    # A multiple of the divisor, or one less, is where an estimated quotient would be off.
    a[::2] = (a // b * b - (bits & 1))[::2]
    assert_array_equal(on_model(fold.fuse(formula), a, b, bits), formula(a, b, bits))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_rows_that_are_not_contiguous(dtype, rng):
    fused = fold.fuse(lambda x, y, column: (x[:, ::3] + y.T[:, :300] * column, x[:, 1::2].max(0)))
    x, y, column = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(7, 900), (301, 7), (7, 1)])
    for platform in PLATFORMS[::2]:
        for result, right in zip(on_model(fused, x, y, column, platform=platform), fused(x, y, column), strict=True):
            assert_array_equal(result, right, strict=True)


GRADIENTS = {
    "softmax": lambda x, w: fold.softmax(x * w),
    "layer_norm": lambda x, w: fold.layer_norm(x, w, w),
    "cumsum": lambda x, w: fold.cumsum(x * w, 1),
    "linear_recurrence": lambda x, w: fold.linear_recurrence(fold.sigmoid(w), x, 1),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name, rng):
    fused = fold.fuse(lambda x, w, cotangent: fold.vjp(GRADIENTS[name], x, w)[1](cotangent))
    for shape in [(9, 333), (130, 7)]:
        arrays = [rng.standard_normal(part, np.float32) for part in (shape, shape[1], shape)]
        for result, right in zip(on_model(fused, *arrays), fused(*arrays), strict=True):
            assert_allclose(result, right, rtol=0, atol=1e-5 * np.abs(right).max())


def test_rounded_functions(rng):
    def apply_all(a, b):
        return {name: getattr(np, name)(*(a, b)[: getattr(np, name).nin]) for name in ROUNDED if name != "float_power"}

    a, b = np.concatenate(
        [np.meshgrid(*[edges(np.dtype(np.float32))] * 2), rng.uniform(-9, 9, (2, 29, 29))], axis=1
    ).astype(np.float32)
    results = on_model(fold.fuse(apply_all), a, b)
    for name, right in apply_all(a.astype(np.float64), b.astype(np.float64)).items():
        cancelled = 1e-7 if name == "logaddexp" else 3e-45
        assert_allclose(results[name], right.astype(np.float32), rtol=3e-6, atol=cancelled, err_msg=name)


def test_arguments_of_any_size(rng):
    a, b = rng.integers(0, 2**32, (2, 4000), np.uint32).view(np.float32)
    sines, cosines, rests = on_model(fold.fuse(lambda a, b: (np.sin(a), np.cos(a), np.fmod(a, b))), a, b)
    assert_allclose(sines, np.sin(a.astype(np.float64)), rtol=1.5e-7)
    assert_allclose(cosines, np.cos(a.astype(np.float64)), rtol=1.5e-7)
    assert_array_equal(rests, np.fmod(a, b))


def test_an_input_that_is_transposed_to_line_up(rng):
    x, column = sample(rng, "", (5, 9), np.float32), sample(rng, "", (9, 1), np.float32)
    assert_matches(on_model(fold.fuse(lambda x, w: (x * w.T).sum(1)), x, column), (x @ column)[:, 0])


def test_broadcasts_transposes_and_slices(rng):
    def formula(x, row, column):
        return np.where(x > row, x * column, fold.arange(x.shape[1]).astype(np.float16)), (x.T + x[:, 0])[::2, 1:]

    fused = fold.fuse(formula)
    x, row, column = (rng.standard_normal(shape).astype(np.float16) for shape in [(67, 131), (131,), (67, 1)])
    for platform in PLATFORMS:
        for result, right in zip(
            on_model(fused, x, row, column, platform=platform), fused(x, row, column), strict=True
        ):
            assert_array_equal(result, right, strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, np.float32) for name in RIGHT), ("softmax", np.float16), ("layer_norm", bfloat16)]
)
def test_normalisations(name, dtype, rng):
    long_rows = [((2, 70_001), (1,), FULL), ((3, 5003), (1,), PLATFORMS[2])]
    for shape, axes, platform in [*random_cases(rng), *long_rows]:
        x = rng.standard_normal(shape).astype(dtype)
        assert_matches(
            on_model(getattr(fold, name), x, axis=axes, platform=platform),
            np.asarray(RIGHT[name](x.astype(np.float64), axes)),
            roundings=8,
        )


def test_rows_that_fit_are_read_once_and_longer_ones_once_for_each_stage(rng):
    for shape, reads in [((128, 500), 1), ((2, 70_001), 3)]:
        x, (weight, bias) = rng.standard_normal(shape, np.float32), rng.standard_normal((2, shape[1]), np.float32)
        assert_matches(
            on_model(fold.layer_norm, x, weight, bias),
            RIGHT["layer_norm"](x.astype(np.float64), 1) * weight + bias,
            roundings=8,
        )
        assert fold.last_simulation().input_bytes_read[0] == reads * x.nbytes


@pytest.mark.parametrize("name", LOOPS)
def test_scans(name, rng):
    flags = {"reverse": bool(rng.integers(2)), "exclusive": bool(rng.integers(2))}
    for shape, axes, platform in random_cases(rng, most=6000):
        x = ((1 + 0.01 * rng.standard_normal(shape)) * rng.choice([-1, 1], shape)).astype(np.float32)
        x = with_nans(rng, x, axes) if name.startswith("nan") else x
        assert_allclose(
            on_model(getattr(fold, name), x, axes[0], platform=platform, **flags),
            loop(name, x, axes[0], **flags),
            rtol=1e-4,
            atol=1e-4,
        )
        is_split = fold.last_simulation().tiling_data[0]["rGroupCnt"] > 0
        assert fold.last_simulation().input_bytes_read == [x.nbytes * (2 if is_split else 1)]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.int32, np.bool_])
def test_scans_of_other_dtypes_with_resets_and_a_first_carry(dtype, rng):
    for shape, (axis, *_), platform in random_cases(rng, most=6000):
        x = sample(rng, "", shape, dtype)
        extras = {"reset": rng.random(shape) < 0.02, "initial": x.take(0, axis)}
        assert_matches(on_model(fold.cumsum, x, axis, platform=platform, **extras), loop("cumsum", x, axis, **extras))


@pytest.mark.parametrize("reverse", [False, True])
def test_the_totals_of_stretches_keep_the_order_of_a_scan_that_needs_it(reverse, rng):
    x, gain, reset = rng.integers(0, 9, 9000, np.int32), rng.choice(np.int32([-1, 1]), 9000), rng.random(9000) < 0.004
    for scan in [
        lambda: fold.cumsum(np.float32(x), 0, reset=reset, reverse=reverse),
        lambda: fold.linear_recurrence(gain, x, 0, reverse=reverse),
        lambda: fold.cummax(np.float32(x * reset), 0, reverse=reverse, return_indices=True),
    ]:
        assert_array_equal(on_model(scan, platform=PLATFORMS[1]), scan())
        assert reverse or fold.last_simulation().tiling_data[0]["rGroupCnt"] > 1


@pytest.mark.parametrize("block_length", [8, 100, 500])
def test_a_recurrence_carries_across_blocks(block_length, rng):
    for shape, axis in [((5, 1000), 1), ((1000, 5), 0)]:
        a, b = rng.uniform(0.5, 1, (2, *shape)).astype(np.float32)
        with fold.options(block_length=block_length):
            result = on_model(fold.linear_recurrence, a, b, axis=axis)
        assert fold.last_simulation().tiling_data[0]["rLoopCntTotal"] >= 1000 // block_length
        assert_allclose(
            result, fold.linear_recurrence(a.astype(np.float64), b.astype(np.float64), axis=axis), rtol=2e-6
        )


@pytest.mark.parametrize("shape", [(40_000,), (9000, 2)])
def test_carries_do_not_drift(shape):
    tenths, near_one = np.full(shape, 0.1, np.float32), np.full(shape, 1.0001, np.float32)
    sums = fold.fuse(lambda x: (fold.cumsum(x, 0), fold.linear_recurrence(1, x, 0), fold.scan(np.add, x, 0)))
    for result in on_model(sums, tenths):
        assert_allclose(result, tenths.cumsum(0, np.float64), rtol=3e-7)
    decayed = fold.linear_recurrence(0.9999, tenths.astype(np.float64), 0)
    assert_allclose(on_model(fold.linear_recurrence, 0.9999, tenths, 0), decayed, rtol=3e-7)
    assert_allclose(on_model(fold.cumprod, near_one, 0), near_one.cumprod(0, np.float64), rtol=1.2e-7)


def test_an_expensive_operand_of_a_scan_may_be_broadcast(rng):
    def formula(x, w):
        gain = np.broadcast_to(fold.sigmoid(w), x.shape)
        return fold.linear_recurrence(fold.sigmoid(w), x, 1), fold.cumprod(gain, 0), fold.scan(np.add, gain, 0)

    fused, x, w = fold.fuse(formula), rng.standard_normal((9, 70), np.float32), rng.standard_normal(70, np.float32)
    assert_allclose(on_model(fused, x, w), fused(x, w), rtol=1e-5, atol=1e-6)


def test_a_scan_between_reductions(rng):
    x = rng.standard_normal((9, 700), np.float32)
    result = on_model(fold.fuse(lambda x: (fold.cumsum(fold.softmax(x, axis=1), axis=1) < 0.5).sum(1)), x)
    assert_array_equal(result, (scipy.special.softmax(x, 1).cumsum(1) < 0.5).sum(1))


@pytest.mark.parametrize("seed", range(SEED * CASES + 1, (SEED + 1) * CASES + 1))
def test_random_formulas(seed):
    formula = Formula(seed, for_devices=True)
    fused = fold.fuse(formula)
    for platform in (FULL, shrunken(32 << 10, cores=5)):
        for result, right in zip(
            on_model(fused, *formula.inputs, platform=platform), fused(*formula.inputs), strict=True
        ):
            assert_matches(result, right, roundings=200)


def test_strided_inputs_and_outputs(rng):
    x = rng.integers(-99, 99, (40, 90)).astype(">f4")[::-1, ::3]
    out = np.zeros(80, np.float32)
    on_model(fold.sum, x, 1, out=out[::2])
    assert_array_equal(out, np.stack([x.sum(1, np.float64), np.zeros(40)], 1).ravel())


def test_a_check_on_the_data_fails_as_on_the_cpu():
    with pytest.raises(ValueError, match="only NaN"):
        on_model(fold.nanargmax, np.array([[1, 2], [np.nan, np.nan]], np.float32), 1)


@pytest.mark.parametrize(
    ("function", "dtype", "refused"),
    [
        (np.sum, np.float64, "float64"),
        (np.mean, np.int32, "float64"),
        (lambda x: x // x, np.int64, "division of int64"),
        (lambda x: (x + 1)[::-1] + x, np.float32, "a view that runs backwards"),
    ],
)
def test_what_the_device_lacks_is_refused_by_name(function, dtype, refused):
    with pytest.raises(TypeError, match=f"{on_chip().name} does not support {refused}"):
        on_model(fold.fuse(function), np.ones(5, dtype))


def test_limits_are_refused_by_name():
    with pytest.raises(ValueError, match="takes at most 9"):
        on_model(fold.sum, np.ones((2,) * 10, np.float32), (1, 3, 5, 7, 9))
    with pytest.raises(ValueError, match="smallest tile needs"):
        on_model(fold.var, np.ones((9, 9), np.float32), 0, platform=shrunken(128))


@pytest.mark.parametrize("limit", [None, 2])
def test_fills(limit):
    x = np.where(np.random.default_rng(0).random((5, 300)) < 0.7, np.nan, np.arange(300)).astype(np.float32)
    with fold.options(backend="ascend-sim", platform=on_chip()):
        result = fold.ffill(x, limit=limit)
        with pytest.raises(TypeError, match="does not support float64"):
            fold.move_exp_mean(x, alpha=0.5)
    np.testing.assert_array_equal(result, fold.ffill(x, limit=limit))
