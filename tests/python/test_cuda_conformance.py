"""CUDA kernels against `interp`, on the model and on a card if there is one. TILEFOLD_TEST_CASES lengthens the run."""

import math
import os
import zlib

import numpy as np
import pytest
from gpus import needs_a_card, small_gpu
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, REDUCTIONS, assert_matches, bfloat16, is_float, sample
from test_elementwise import EXACT_BINARY, EXACT_UNARY, ROUNDED, edges, numpy_dtype
from test_normalisations import RIGHT
from test_random_graphs import Formula
from test_scans import LOOPS

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = int(os.environ.get("TILEFOLD_TEST_CASES", "2"))
SEED = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
# Few cores make long loops of small arrays, and little shared memory makes them stream or spill.
PLATFORMS = ["host", small_gpu(cores=1), small_gpu(cores=3, local_bytes=8 << 10)]


@pytest.fixture
def rng(request):
    return np.random.default_rng([SEED, zlib.crc32(request.node.name.encode())])


@pytest.fixture(params=["cuda-sim", pytest.param("cuda", marks=needs_a_card)])
def on_gpu(request):
    def run(function, *args, platform="host", **kwargs):
        with fold.options(backend=request.param, platform=platform):
            return function(*args, **kwargs)

    return run


@pytest.fixture
def check(on_gpu):
    """Also checks that a run with another thread order gives the same bits. 0 roundings demands interp's bits."""

    def run(function, *args, platform="host", roundings=8, **kwargs):
        with fold.options(backend="interp"):
            expected = function(*args, **kwargs)
        runs = [on_gpu(function, *args, platform=platform, **kwargs) for _ in range(2)]
        lists = ([x] if hasattr(x, "dtype") else x for x in (*runs, expected))
        for result, again, right in zip(*lists, strict=True):
            assert (result.dtype, result.tobytes()) == (right.dtype, again.tobytes())
            assert_matches(result, np.asarray(right, np.float64 if is_float(right.dtype) else None), roundings)

    return run


def random_array(rng, make, most=30_000):
    """Often dense; otherwise transposed, stepped, reversed or off its alignment."""
    while (
        math.prod(shape := rng.choice([1, 2, 3, 4, 8, 12, 33, 64, 130, 700, 1024, 5003], rng.integers(1, 5)).tolist())
        > most
    ):
        pass
    parts = [slice(None)] * 5 + [slice(1, None), slice(None, None, 2), slice(None, None, -1)]
    x = make(shape)[tuple(parts[rng.integers(len(parts))] if extent > 1 else slice(None) for extent in shape)]
    return x.transpose(rng.permutation(x.ndim)) if rng.random() < 0.3 else x


def random_cases(rng, make):
    """Arrays, axes and platforms."""
    for _ in range(CASES):
        x = random_array(rng, make)
        axes = tuple(axis for axis in range(x.ndim) if rng.random() < 0.5) or (x.ndim - 1,)
        yield x, axes, PLATFORMS[rng.integers(len(PLATFORMS))]


def planned(function, *args, platform="h100", **kwargs):
    (kernel,) = fold.explain(function, *args, platform=platform, **kwargs).kernels
    return kernel


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reductions(dtype, check, rng):
    names = [name for name in [*REDUCTIONS, "logsumexp"] if "prod" not in name]
    for x, axes, platform in random_cases(rng, lambda shape: sample(rng, "", shape, dtype)):
        chosen = rng.choice(names, 4, replace=False).tolist()
        check(fold.fuse(lambda x, c=chosen, a=axes: [getattr(fold, name)(x, a) for name in c]), x, platform=platform)


def test_every_reduction_with_nans_and_a_mask(check, rng):
    x, mask = sample(rng, "prod", (6, 300), np.float32), rng.random((6, 300)) < 0.7
    x[1::2, 1::7] = np.nan
    mask[:, 0] = True
    for where in (None, mask):
        function = fold.fuse(
            lambda x, where: [getattr(fold, name)(x, 1, where=where) for name in [*REDUCTIONS, "logsumexp"]]
        )
        check(function, x, where, roundings=60)


@pytest.mark.parametrize(
    ("shape", "axis", "template", "order"),
    [
        ((9000, 3), 1, "base", "1 thread for each row"),
        ((500, 1000), 1, "base", "warp"),
        ((1, 8192), 1, "base", "a block for each row"),
        ((8, 70_000), 0, "base", "for each column"),
        ((400_003,), 0, "group", "for each row"),
        ((100_001, 3), 0, "group", "for each column"),
        ((12_000, 128), 0, "group", "for each column"),
        ((300, 2, 700), (0, 2), "group", "for each row"),
    ],
)
def test_each_way_to_share_a_reduction(shape, axis, template, order, check, rng):
    x = sample(rng, "", shape, np.float32)
    function = fold.fuse(lambda x: (x.var(axis), fold.argmax(x, axis)))
    kernel = planned(function, x)
    assert (kernel.template, order in kernel.order) == (template, True)
    check(function, x, platform="h100")


def test_a_long_sum_stays_accurate(on_gpu):
    x = np.full(3_000_000, 0.1, np.float32)
    for platform in PLATFORMS[:2]:
        assert_allclose(on_gpu(fold.sum, x, platform=platform), x.sum(dtype=np.float64), rtol=5e-7)


@pytest.mark.parametrize(("shape", "axis"), [((5000, 0), 1), ((0, 7), 1), ((3, 0, 5), 1), ((0,), 0)])
def test_empty_arrays(shape, axis, check):
    check(fold.fuse(lambda x: (x.sum(axis), x.mean(axis) + 1, x.cumsum(axis), x + 1)), np.zeros(shape, np.float32))


def test_a_reduction_that_is_not_commutative_keeps_its_order(check, rng):
    def compose(a, axes):
        return fold.reduce(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (a, a), (1, 0), axis=axes, commutative=False)

    def odd(shape):
        return rng.integers(0, 50, shape, np.int32) * 2 + 1

    for x, axes, platform in [*random_cases(rng, odd), (odd(300_001), (0,), "host"), (odd((40_000, 8)), (0,), "host")]:
        check(fold.fuse(compose), x, axes, platform=platform)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_element_wise_functions_have_the_interpreters_bits(dtype, check):
    x = edges(dtype)
    names = [*EXACT_UNARY, *EXACT_BINARY, *(ROUNDED if is_float(dtype) else ())]
    like = x.astype(np.float16) if dtype == bfloat16 else x
    calls = [f for f in map(np.__dict__.get, names) if numpy_dtype(f, *[like] * getattr(f, "nin", 1)) is not TypeError]
    function = fold.fuse(lambda *xs: [*(f(*xs[: getattr(f, "nin", 1)]) for f in calls), *map(xs[0].astype, DTYPES)])
    check(function, *(grid.ravel() for grid in np.meshgrid(x, x)), roundings=0)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_every_half_survives_a_round_trip(dtype, check):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    check(fold.fuse(lambda x: (x.astype(np.float32), x * 1.5, x * 2**-3)), x, roundings=0)


@pytest.mark.parametrize("name", RIGHT)
def test_normalisations(name, check, rng):
    for x, axes, platform in random_cases(rng, lambda shape: rng.standard_normal(shape, np.float32)):
        check(getattr(fold, name), x, axis=axes, platform=platform, roundings=16)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((70, 1024), 1, np.float32), ((1001, 37), 1, np.float16), ((3, 50, 203), 1, np.float32), ((3000,), 0, bfloat16)],
)
def test_rows_stay_in_registers(shape, axis, dtype, check, rng):
    x, weight = rng.standard_normal(shape).astype(dtype), rng.standard_normal(shape[-1]).astype(dtype)
    function = fold.fuse(lambda x, weight: fold.layer_norm(x, weight, axis=axis))
    kernel = planned(function, x, weight, platform=PLATFORMS[1])
    assert (kernel.form, kernel.bytes_read) == ("held", x.nbytes + weight.nbytes)
    check(function, x, weight, platform=PLATFORMS[1])


def test_rows_that_stages_see_differently_stay_in_shared_memory(check, rng):
    x = rng.standard_normal((70, 16, 64), np.float32)
    function = fold.fuse(lambda x: x / (x * x).sum(2, keepdims=True).max(1, keepdims=True))
    kernel = planned(function, x, platform=PLATFORMS[1])
    assert (kernel.form, '// "keep"' in kernel.source) == ("resident", True)
    check(function, x, platform=PLATFORMS[1])


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "order"),
    [
        ((3, 40_000), 1, np.float32, "a cluster"),
        ((3, 50_257), 1, bfloat16, "peeled"),
        ((3000, 24), 0, np.float32, "for each column"),
    ],
)
def test_a_cluster_holds_a_long_row(shape, axis, dtype, order, check, rng):
    x = rng.standard_normal(shape).astype(dtype)
    function = fold.fuse(lambda x: (fold.softmax(x, axis), fold.argmax(x, axis), x - x.mean(axis, keepdims=True)))
    kernel = planned(function, x)
    assert (kernel.form, "a cluster" in kernel.order, order in kernel.order) == ("held", True, True)
    check(function, x, platform="h100", roundings=16)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_row_that_no_block_holds_is_read_twice(name, is_masked, check, rng):
    x = rng.standard_normal((6, 40_001), np.float32) * 5
    x[1], x[2, 77], x[3, 5], x[4, :30_000] = -np.inf, np.inf, np.nan, -np.inf
    where = rng.random(x.shape) < [[0.5], [0.5], [1], [1], [0.9], [0]] if is_masked else None
    kernels = fold.explain(getattr(fold, name), x, where=where, platform=PLATFORMS[1]).kernels
    assert sum(kernel.bytes_read for kernel in kernels) < 2.01 * (x.nbytes + (x.size if is_masked else 0))
    check(getattr(fold, name), x, where=where, platform=PLATFORMS[1], roundings=16)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_only_a_shift_by_the_peak_waits_for_the_sum(dtype, check):
    x = np.zeros((2, 40_001), dtype)
    x[0, 3] = -np.inf
    by_peak = fold.fuse(lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1))
    assert sum(k.bytes_read for k in fold.explain(by_peak, x, platform=PLATFORMS[1]).kernels) < 1.1 * x.nbytes
    check(fold.fuse(lambda x: np.exp(x - x.min(1, keepdims=True)).sum(1)), x, platform=PLATFORMS[1])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_odd_rows_are_peeled(dtype, check, rng):
    x, weight = rng.integers(-3, 4, (19, 1027)).astype(dtype), rng.integers(-3, 4, 1027).astype(dtype)
    for function in (
        lambda x, w: (x.sum(1), x.argmin(1), (x * w).max(1)),
        lambda x, w: x * w + x[:, :1],
        lambda x, w: fold.cumsum(x, 1, exclusive=True, dtype=np.result_type(x, np.int8)),
        lambda x, w: (x - x.max(1, keepdims=True)) * w,
    ):
        assert "kPhase = -1" not in planned(function, x, weight).source
        check(fold.fuse(function), x, weight, roundings=0)


@pytest.mark.parametrize("shape", [(64, 96), (37, 301), (3, 40, 9)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
def test_mixed_layouts_are_mapped_crosswise(shape, dtype, check, on_gpu, rng):
    a = rng.integers(0, 9, shape).astype(dtype)
    b = rng.integers(0, 9, a.mT.shape).astype(dtype)
    function = fold.fuse(lambda a, b: a + b.mT)
    assert "crosswise" in planned(function, a, b).order
    check(function, a, b, roundings=0)
    assert_array_equal(on_gpu(fold.fuse(lambda a: a * 2), a, out=b.mT), a * 2)


def test_indexing_by_arrays(check, on_gpu, rng):
    table, rows = rng.standard_normal((50, 24), np.float32), rng.integers(-50, 50, (7, 9))
    check(
        fold.fuse(lambda t, i: (t[i], t[i].sum(1), np.take_along_axis(t[:7], i % 24, 1), (t * 2 > 0)[i])), table, rows
    )
    with pytest.raises(IndexError, match="out of"):
        on_gpu(fold.fuse(lambda t, i: t[i + 1]), table, np.array([49]))


@pytest.mark.parametrize(
    ("shape", "axis", "groups"),
    [((9000,), 0, 7), ((9000,), 0, 5000), ((700, 70), 0, 12), ((90, 40), 0, 900), ((5, 3, 300), 2, 4)],
)
def test_groups(shape, axis, groups, check, on_gpu, rng):
    x, labels = rng.standard_normal(shape, np.float32), rng.integers(-1, groups, shape[axis])
    names = ("sum", "std", "max", "first", "last", "median")
    function = fold.fuse(
        lambda x, labels: [getattr(fold, f"group_{name}")(x, labels, axis=axis, num_groups=groups) for name in names]
    )
    check(function, x, labels, platform=PLATFORMS[2])
    with pytest.raises(ValueError, match=f"there is a label {groups + 4}, and num_groups is {groups}"):
        on_gpu(fold.group_sum, x, np.r_[groups, groups + 4, labels[2:]], axis=axis, num_groups=groups)


def test_a_histogram(check, rng):
    check(fold.fuse(lambda x: np.histogram(x, 20, (-2, 2))[0]), rng.standard_normal(20_000, np.float32))


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_order_statistics(dtype, check, rng):
    def statistics(x, axis):
        k = min(x.shape[axis], 5)
        quantiles = fold.nanquantile(x, [0.1, 0.75], axis)
        return (
            fold.median(x, axis),
            quantiles,
            np.sort(x, axis),
            np.argsort(x, axis, stable=True),
            *fold.top_k(x, k, axis=axis),
        )

    def with_ties(shape):
        x = rng.integers(-40, 40, shape).astype(dtype)
        return np.where(rng.random(shape) < 0.001, np.nan, x).astype(dtype) if is_float(x.dtype) else x

    for x, axes, platform in [*random_cases(rng, with_ties), (with_ties((2, 5003)), (1,), PLATFORMS[2])]:
        check(fold.fuse(statistics), x, axes[0], platform=platform)


def test_order_statistics_of_windows(check, rng):
    x = np.where(rng.random((3, 2500)) < 0.1, np.nan, rng.integers(-9, 9, (3, 2500))).astype(np.float32)
    check(fold.fuse(lambda x: (fold.move_median(x, 10, 1, center=True), fold.move_rank(x, 7, 1))), x)


@pytest.mark.parametrize(("centres", "spills"), [(400, False), (2200, True)])
def test_a_nested_reduction_never_holds_its_whole_table(centres, spills, check, rng):
    a, b = rng.standard_normal((250, 3), np.float32), rng.standard_normal((centres, 3), np.float32)
    nearest = fold.fuse(lambda a, b: ((a[:, None] - b) ** 2).sum(-1).min(1))
    kernel = planned(nearest, a, b, platform=PLATFORMS[2])
    assert (kernel.form, kernel.workspace_bytes > 0) == ("resident", spills)
    assert kernel.workspace_bytes < 250 * centres * 4 / 10
    check(nearest, a, b, platform=PLATFORMS[2])


@pytest.mark.parametrize("name", LOOPS)
def test_scans(name, check, rng):
    for x, axes, platform in random_cases(rng, lambda shape: sample(rng, name, shape, np.float32)):
        options = {"reverse": rng.random() < 0.4, "exclusive": rng.random() < 0.4}
        options |= {
            key: rng.random(x.shape) < odds for key, odds in [("reset", 0.01), ("where", 0.9)] if rng.random() < 0.3
        }
        axis = None if len(axes) > 2 else axes[0]
        check(getattr(fold, name), x, axis, platform=platform, roundings=32, **options)


@pytest.mark.parametrize(("shape", "axis"), [((600_001,), 0), ((2, 290_000), 1), ((60_000, 3), 0), ((20_000, 8), 0)])
def test_one_long_axis_is_scanned_in_groups(shape, axis, check, on_gpu, rng):
    x = (rng.random(shape) ** 8 * (rng.random(shape) < 0.5)).astype(np.float32)
    kernel = planned(fold.cumsum, x, axis)
    assert (kernel.template, kernel.bytes_read // x.nbytes) == ("group", 1 if axis == x.ndim - 1 else 2)
    sums = on_gpu(fold.cumsum, x, axis, platform="h100")
    assert_allclose(sums, x.cumsum(axis, np.float64), rtol=5e-7)
    assert np.all(np.diff(sums, axis=axis) >= 0)
    first = x.take(0, axis)
    check(
        fold.fuse(
            lambda x, h: (fold.linear_recurrence(1 - x, x, axis, initial=h), *fold.cummax(x, axis, return_indices=True))
        ),
        x,
        first,
    )


def test_gains_past_the_range_of_float64_leave_zero_and_infinity_alone(on_gpu):
    late, infinite = np.zeros((2, 9000))
    late[-2], infinite[7] = 1, np.inf
    both = fold.fuse(lambda a, b: (fold.linear_recurrence(1e6, a), fold.linear_recurrence(-0.5, b)))
    grown, decayed = on_gpu(both, late, infinite)
    assert_array_equal(grown[-3:], [0, 1, 1e6])
    assert_array_equal(decayed[7:], np.inf * (-1) ** np.arange(8993))


def test_small_integers_do_not_overflow_within_a_group(on_gpu):
    x = np.full(1_000_000, 65535, np.uint16)
    for platform in (small_gpu(cores=16), "h100"):
        assert planned(fold.cumsum, x, platform=platform).template == "group"
        assert_array_equal(on_gpu(fold.cumsum, x, platform=platform), x.cumsum())


def test_a_users_scan_and_a_scan_between_reductions(check, rng):
    a = rng.integers(0, 50, (5, 2500), np.int64) * 2 + 1
    check(fold.fuse(lambda a: fold.scan(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (a, a))), a)
    check(fold.fuse(lambda a: ((a - a.min(1, keepdims=True)).cumsum(1) % 3).sum(1)), a)


@pytest.mark.parametrize("name", ["move_sum", "move_std", "move_max"])
def test_windows(name, check, rng):
    for x, axes, platform in random_cases(
        rng, lambda shape: np.where(rng.random(shape) < 0.1, np.nan, 1 + rng.random(shape))
    ):
        window = int(rng.integers(1, x.shape[axes[0]] + 1))
        check(getattr(fold, name), x, window, 1, axes[0], center=rng.random() < 0.5, platform=platform, roundings=64)


@pytest.mark.parametrize("window", [4, 9, 23])
def test_a_users_centred_window_keeps_its_order(window, check, rng):
    def formula(a, b):
        return (
            b - fold.move_reduce(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (a, b), (1, 0), window, center=True)[1]
        )

    check(fold.fuse(formula), *rng.integers(-3, 4, (2, 3, 23)), roundings=0)


def test_fills_and_exponential_means(check, rng):
    x = np.where(rng.random((3, 5000)) < 0.7, np.nan, 1 + rng.random((3, 5000))).astype(np.float32)
    check(fold.bfill, x, limit=2, roundings=0)
    check(fold.move_exp_mean, x, alpha=0.01)


@pytest.mark.parametrize("seed", range(4 * SEED * CASES + 1, 4 * (SEED + 1) * CASES + 1))
def test_random_formulas(seed, check):
    formula = Formula(seed)
    check(fold.fuse(formula), *formula.inputs, platform=PLATFORMS[seed % 3], roundings=2**22)


def test_alignment_and_byte_order_change_no_bit(on_gpu, rng):
    x = rng.standard_normal((40, 1024), np.float32)
    expected = on_gpu(fold.sum, x, 1)
    for offset, dtype in [(4, "<f4"), (1, "<f4"), (0, ">f4")]:
        moved = np.zeros(x.nbytes + 16, np.uint8)[offset:][: x.nbytes].view(dtype).reshape(x.shape)
        moved[...] = x
        assert_array_equal(on_gpu(fold.sum, moved, 1), expected)
        assert_array_equal(on_gpu(fold.fuse(np.negative), x, out=moved), -x)


def test_outs_with_gaps_and_in_place(on_gpu, rng):
    x, out = rng.integers(0, 9, (40, 900)).astype(np.float32), np.ones(80, np.float32)
    on_gpu(fold.sum, x, 1, out=out[::2])
    assert_array_equal(out, np.stack([x.sum(1), np.ones(40)], 1).ravel())
    for function in (lambda x, **out: fold.cumsum(x, 1, **out), fold.fuse(lambda x: x - x.max(1, keepdims=True))):
        expected = function(x)
        assert_array_equal(on_gpu(function, x, out=x), expected)


def test_indices_are_wide_where_they_must_be(check, rng):
    x = rng.integers(0, 9, (3, 500))
    function = fold.fuse(lambda x: (x + fold.arange(2**40)[: 3 << 36 : 1 << 36, None]).sum(1))
    assert "Index = uint64_t" in planned(function, x).source
    assert "Index = uint64_t" in planned(fold.sum, fold.spec(2**29 + 1, "float32")).source
    assert "Index = uint32_t" in planned(fold.sum, fold.spec(2**28, "float32")).source
    check(function, x)
    check(fold.fuse(lambda x: x + fold.arange(2**40)[: 3 << 36 : 1 << 36, None]), x)


def test_a_failed_check_names_its_cause_and_leaves_out_alone(on_gpu):
    out = np.full(2, 7)
    with pytest.raises(ValueError, match="only NaN"):
        on_gpu(fold.nanargmax, np.array([[1, 2], [np.nan, np.nan]], np.float32), 1, out=out)
    assert_array_equal(out, 7)


def test_a_launch_past_cudas_limit_is_refused():
    with pytest.raises(ValueError, match="CUDA launches at most"):
        planned(np.negative, fold.spec(2**50, "float32"))


@pytest.mark.parametrize("name", ["mean", "std", "nanstd", "vector_norm", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("length", [24, 1500, 30_000])
def test_statistics_survive_overflow_on_the_way(name, length, on_gpu, rng):
    function = getattr(fold, name)
    scales = np.resize([3e38, 1, 1e25, 1e-30, 1, 1e-38], (6 if length > 2000 else 40, 1))
    x = (rng.uniform(0.5, 1, (len(scales), length)) * scales).astype(np.float32)
    right = function(x.astype(np.float64), axis=1).astype(np.float32)
    platform = "h100" if length > 2000 else PLATFORMS[1]
    assert_allclose(
        on_gpu(function, x, axis=1, platform=platform), right, rtol=2e-6, atol=2e-6 * (right.ndim - 1) + 3e-45
    )


@pytest.mark.parametrize("name", ["mean", "std", "nanstd", "vector_norm", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("axis", [1, 0])
def test_float64_statistics_survive_it_too(name, axis, on_gpu, rng):
    function = getattr(fold, name)
    scales = np.array([1e306, 1.7e308, 1, 1e160, 1e-160, 1e-290, 1e-305, 1e-140])[:, None]
    x = rng.uniform(0.5, 1, (8, 700)) * scales
    x = x if axis == 1 else np.ascontiguousarray(x.T)
    options = {"eps": 0} if name in ("layer_norm", "rms_norm") else {}
    right = function(x, axis=axis, **options)
    result = on_gpu(function, x, axis=axis, platform=PLATFORMS[1], **options)
    assert_allclose(result, right, rtol=1e-14, atol=1e-14 * (right.ndim - 1))


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64"])
def test_long_quantiles_are_selected(dtype, check, rng):
    x = (rng.standard_normal((3, 17_001)) * 40).astype(np.int64 if "int" in dtype else dtype).astype(dtype)
    if is_float(x.dtype):
        x[0, ::3], x[1] = np.nan, np.nan
        x[2, :4] = -np.inf, np.inf, -0.0, 0.0
    keeps = rng.random(x.shape) < 0.9
    assert "count the keys' bytes" in str(planned(fold.median, x, axis=1))
    check(fold.median, x, axis=1, roundings=0)
    check(fold.nanquantile, x, [0, 0.3, 1], axis=1, where=keeps, roundings=0)


def test_only_a_doubtful_row_takes_the_scaled_sums(on_gpu, rng):
    x = rng.standard_normal((40, 4096), np.float32)
    assert "computed again with scaled sums" in " ".join(planned(fold.layer_norm, x).reasons)
    ordinary = on_gpu(fold.layer_norm, x, eps=0)
    x[::3] *= 2.0**100
    assert_allclose(on_gpu(fold.layer_norm, x, eps=0, out=x), ordinary, atol=1e-6)
    assert_array_equal(x[1::3], ordinary[1::3])
