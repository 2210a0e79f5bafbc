"""Each test reaches the CPU loop form that it names, and there `cpu` has the bits of `interp`, and NumPy's values."""

import numpy as np
import pytest
from cpus import CPU
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

LENGTHS = [16, 17, 23, 24, 31, 32, 47, 48, 63, 64, 65, 95, 96, 128, 129, 255, 256, 257]
SMALL_CACHES, LARGE_CACHES = (
    fold.Platform(cores=cores, local_bytes=size, block_bytes=64, cache_line_bytes=64, vector_bytes=64, is_cpu=True)
    for cores, size in [(2, 32 << 10), (1, 1 << 20)]
)
VIEWS = {"dense": lambda x: x, "reversed": lambda x: x[..., ::-1], "stepped": lambda x: x.repeat(2, -1)[..., ::2]}
FORMULAS = {
    "sum": lambda x: x.sum(-1),
    "max": lambda x: x.max(-1),
    "argmin": lambda x: x.argmin(-1),
    "mean and var": lambda x: x.mean(-1) + x.var(-1),
    "var of several runs": lambda x: x.var((0, 2)),
    "cumsum": lambda x: x.cumsum(-1),
    "cummax": lambda x: np.maximum.accumulate(x, -1),
    "spread operands": lambda x: np.exp(x[0] - x[1, :, :1]) * x[1, 0],
}


def loop_form(function, *arguments, platform=LARGE_CACHES) -> str:
    """Of the first stage. A fixed platform keeps this machine's caches and cores out of the choice."""
    with fold.options(backend="cpu"):
        return fold.explain(function, *arguments, platform=platform).kernels[0].loop_forms[0]


def expected_loops(name, view, dtype) -> dict[str, int]:
    """Each loop that the rows take, and the first of LENGTHS that takes it."""
    lanes = 64 // np.dtype(dtype).itemsize
    # A reversed row is read forwards, unless the fold needs positions.
    is_dense = view == "dense" or (view == "reversed" and name != "argmin")
    if name == "spread operands":
        return {"along rows": 16} if view == "reversed" else {"packed rows": 16, "along rows": 64}
    if name in ("cumsum", "cummax"):
        return {"across runs in pieces": 16, "along rows": 4 * lanes}
    if name in ("sum", "max"):
        return {"across outputs": 16, "along rows": 4 * lanes} if is_dense else {"along rows": 16}
    if is_dense:
        return {"across outputs": 16, "rowwise": 6 * lanes, "along rows": 16 * lanes + 1}
    return {"along rows": 16, "rowwise": 17}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", FORMULAS)
def test_rows_of_every_length(rng, name, view, dtype):
    function = fold.fuse(FORMULAS[name])
    loops = {}
    for length in LENGTHS:
        # Rounding makes ties for argmin.
        x = VIEWS[view](rng.random((2, 19, length)).round(2).astype(dtype))
        x[0, 3, length // 2] = np.nan
        with fold.options(backend="interp"):
            defined = function(x)
        assert_array_equal(function(x), defined, strict=True)
        assert_allclose(defined, FORMULAS[name](x.astype(np.float64)), rtol=20 * np.finfo(dtype).eps)
        loops.setdefault(loop_form(function, x).split(",")[0], length)
    assert loops == expected_loops(name, view, dtype)


@pytest.mark.parametrize("name", ["sum", "var", "argmax", "logsumexp"])
@pytest.mark.parametrize("columns", [3, 11])
def test_a_few_reversed_columns_are_read_forwards(rng, name, columns):
    x = rng.standard_normal((3000, columns), np.float32)
    assert loop_form(getattr(fold, name), x[:, ::-1], 0) == "packed rows"
    assert_array_equal(getattr(fold, name)(x[:, ::-1], 0), getattr(fold, name)(x, 0)[::-1])


@pytest.mark.parametrize("name", ["sum", "var", "argmax", "logsumexp"])
@pytest.mark.parametrize("rows", [9, 16])
def test_short_columns_in_cache_are_unrolled(rng, name, rows):
    function = getattr(fold, name)
    x = rng.standard_normal((rows, 30_011), np.float32)
    assert loop_form(function, x, 0, platform=LARGE_CACHES) == "across outputs, unrolled"
    assert loop_form(function, x, 0, platform=SMALL_CACHES) == "across outputs"
    with fold.options(platform=SMALL_CACHES):
        rolled = function(x, 0)
    with fold.options(platform=LARGE_CACHES):
        assert_array_equal(rolled, function(x, 0), strict=True)


@pytest.mark.parametrize("name", ["sum", "max", "argmin"])
@pytest.mark.parametrize(
    ("shape", "axis", "form", "form_of_argmin"),
    [
        ((300_007,), 0, "along rows, 4 streams", "along rows, 2 streams"),
        ((3, 100_003), 1, "along rows, 4 streams", "along rows, 2 streams"),
        ((301, 1100), 1, "along rows, 4 streams", "along rows, 2 streams"),
        ((1501, 200), 1, "along rows, 4 streams", "rowwise"),
        ((100_003, 3), 0, "packed rows, 2 streams", "packed rows"),
        ((9001, 37), 0, "across outputs, 2 streams", "across outputs"),
        ((151, 70, 32), 1, "across outputs, 2 streams", "across outputs"),
        ((901, 12, 32), 1, "across outputs, 2 streams", "across outputs"),
        # A row's last vector of states would overlap those of the next row, which another stream writes.
        ((901, 12, 37), 1, "across outputs", "across outputs"),
    ],
)
def test_an_array_that_outgrows_the_caches_is_read_in_several_streams(rng, name, shape, axis, form, form_of_argmin):
    function = getattr(fold, name)
    x = rng.standard_normal(shape, np.float32)
    assert loop_form(function, x, axis, platform=SMALL_CACHES) == (form_of_argmin if name == "argmin" else form)
    assert "streams" not in loop_form(function, x, axis)
    with fold.options(platform=SMALL_CACHES):
        streamed = function(x, axis)
    with fold.options(platform=LARGE_CACHES):
        assert_array_equal(streamed, function(x, axis), strict=True)


@pytest.mark.parametrize("scale", [1, 1e30])
def test_several_folds_of_two_operands_are_read_in_several_streams(rng, scale):
    function = fold.fuse(lambda x, y: ((x + y).sum(1), np.linalg.norm(x, axis=1), y.max(1)))
    x, y = rng.standard_normal((2, 301, 1100), np.float32) * np.float32(scale)
    assert loop_form(function, x, y, platform=SMALL_CACHES) == "along rows, 2 streams"
    with fold.options(platform=SMALL_CACHES):
        streamed = function(x, y)
    assert np.isfinite(streamed).all()
    assert_array_equal(streamed, function(x, y), strict=True)


def labelled_means(groups):
    return lambda x: fold.group_mean(x, np.arange(x.shape[-1]) % 7, num_groups=groups)


@pytest.mark.parametrize(
    ("form", "formula", "shape"),
    [
        ("packed rows, unrolled", lambda x: x - x[0], (1000, 3)),
        ("packed rows", lambda x: x - x[0], (100, 3)),
        ("along rows, short", lambda x: x[:, 1:] + 1, (100, 30)),
        ("packed rows", lambda x: x.var(0), (5000, 17)),
        ("packed rows", lambda x: x.argmax(0), (5000, 34)),
        ("across outputs, transposed", lambda x: x.sum(1), (100, 3)),
        ("along rows, in stretches", lambda x: fold.logcumsumexp(x, 1), (3, 700)),
        ("along rows, in stretches", lambda x: fold.move_exp_mean(x, alpha=0.1), (3, 2059)),
        ("across runs in pieces, transposed", lambda x: fold.move_exp_mean(x, alpha=0.1), (20, 259)),
        ("across outputs, unrolled, interleaved", lambda x: x.sum(1), (1000, 3)),
        ("across outputs, unrolled, transposed", lambda x: x.sum(1), (1000, 12)),
        ("along rows, buffered", lambda x: np.tanh(np.exp(x)).var(1), (3, 700)),
        ("blocked", lambda x: x @ x, (30, 30)),
        ("blocked, transposed", lambda x: x @ x.T, (30, 30)),
        ("across runs", lambda x: x.cumsum(0), (100, 20)),
        ("across runs in pieces", lambda x: x.cumsum(0), (9, 1024)),
        ("across runs in pieces, interleaved", lambda x: x.cumsum(1), (1000, 5)),
        ("across runs", lambda x: fold.move_max(x, 20, axis=0), (100, 20)),
        ("across runs, transposed", lambda x: fold.move_max(x, 20), (20, 100)),
        ("across runs, transposed", labelled_means(7), (20, 100)),
        ("one run", labelled_means(7), (300,)),
        ("one run, prefetched table", labelled_means(40_000), (300,)),
    ],
)
def test_the_other_forms(rng, form, formula, shape):
    function = fold.fuse(formula)
    x = rng.standard_normal(shape, np.float32)
    assert loop_form(function, x, platform=CPU) == form
    with fold.options(backend="interp"):
        defined = function(x)
    with fold.options(backend="cpu", platform=CPU):
        assert_array_equal(function(x), defined, strict=True)


@pytest.mark.parametrize(
    ("formula", "rows", "most"),
    [
        (lambda x: x.sum(1), 50, 3),
        (lambda x: x.sum(0), 5000, 2),
        (lambda x: x * x[0], 50, 1),
        (lambda x: x.cumsum(1), 50, 1),
    ],
)
def test_small_widths_share_their_code(rng, formula, rows, most):
    function = fold.fuse(formula)
    fold.clear_cache()
    before = fold.cache_info()
    with fold.options(backend="cpu", platform=CPU):
        for width in range(2, 16):
            x = rng.integers(0, 9, (rows, width)).astype(np.float32)
            assert_array_equal(function(x), formula(x))
    assert 0 < fold.cache_info().compilations - before.compilations <= most


def test_code_does_not_depend_on_sizes_or_the_number_of_groups(rng):
    with fold.options(backend="cpu", platform=LARGE_CACHES):
        labelled_means(7)(rng.standard_normal((20, 100)))
        before = fold.cache_info()
        labelled_means(50)(rng.standard_normal((33, 257)))
    assert (fold.cache_info().compilations, fold.cache_info().disk_hits) == (before.compilations, before.disk_hits)


def test_large_results_of_one_call_start_far_apart_in_their_pages():
    x = np.ones(1 << 19, np.float32)
    results = fold.fuse(lambda x: (x + 1, x + 2, x + 3))(x)
    offsets = sorted(result.ctypes.data % 4096 for result in results)
    assert np.diff([*offsets, offsets[0] + 4096]).min() >= 1024
    assert [result[-1] for result in results] == [2, 3, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_extreme_gives_a_nan_without_a_sign(dtype):
    x = np.where(np.arange(300) == 7, np.nan, 1).astype(dtype)
    assert not np.signbit([fold.max(x), fold.min(x)]).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("columns", [17, 32, 33, 64, 100, 128, 300])
def test_picked_rows_of_any_width(columns, dtype):
    rng = np.random.default_rng(columns)
    table, ids = rng.integers(-9, 9, (50, columns)).astype(dtype), rng.integers(-50, 50, (7, 11))
    plan = fold.explain(lambda table, ids: table[ids].sum(1), table, ids, platform=LARGE_CACHES)
    assert plan.kernels[-1].loop_forms[0].startswith("across outputs")
    for function in (lambda table, ids: table[ids].sum(1), lambda table, ids: table[ids] * 2):
        assert_array_equal(fold.fuse(function, strict=True)(table, ids), function(table, ids), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", ">f4", "int64"])
@pytest.mark.parametrize("short", [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 70, 300, 401])
def test_transposed_blocks(short, dtype, rng):
    def between_guards(function, *arguments):
        expected = function(*arguments)
        memory = np.full(expected.size + 64, 77, expected.dtype)
        fold.fuse(function)(*arguments, out=memory[32:-32].reshape(expected.shape))
        assert_array_equal(memory, np.pad(expected.ravel(), 32, constant_values=77))

    def to_planes(x, scale):
        return (x * scale).transpose(0, 2, 1).copy()

    pixels, scale = (rng.integers(0, 9, shape).astype(dtype) for shape in [(2, 531, short), short])
    planes = pixels.transpose(0, 2, 1).copy()
    assert loop_form(to_planes, pixels, scale) == loop_form(to_planes, planes, scale[:, None]) == "transposed blocks"
    between_guards(to_planes, pixels, scale)
    between_guards(to_planes, planes, scale[:, None])
    between_guards(to_planes, planes[:, ::-1, 3:], scale[:, None])
    between_guards(lambda a, b, c: a.T + b - c.T + np.arange(531), pixels[0], planes[1], pixels[1].astype(np.int8))


def test_a_map_in_place_with_a_transposed_operand(rng):
    x, y = rng.random((2, 203, 203))
    expected = x + y.T
    assert_array_equal(fold.fuse(lambda x, y: x + y.T)(x, y, out=x), expected)
    assert_array_equal(fold.fuse(lambda x: x.T * 2)(x, out=x), expected.T * 2)


def test_ascontiguousarray_is_fused_and_copies_only_if_numpy_would(rng):
    def planes(x):
        np.ascontiguousarray(x)[0] = 0
        np.ascontiguousarray(x.T)[1] = 0
        return np.ascontiguousarray((x * 2).transpose(2, 0, 1))

    x = rng.random((40, 50, 3))
    same = x.copy()
    result = fold.fuse(planes, strict=True)(x)
    assert_array_equal(result, planes(same))
    assert_array_equal(x, same)
    assert result.flags.c_contiguous
    assert fold.fuse(lambda x: (np.ascontiguousarray(x), np))(x)[1] is np
