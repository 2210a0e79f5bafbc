"""Matrix products on Ascend's Cubes, the stages that they feed, and the triangular scan."""

import numpy as np
import pytest
import scipy.special
from ascend_chips import FULL, ascend, chip, on_chip, on_model, resized  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, bfloat16
from test_ascend_conformance import CASES
from test_custom_devices import ADD, doubling, exact, in_each_float, softmax, sums, wide

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
PLATFORMS = [FULL, ascend(2), ascend(7, 48 << 10)]


def cores():
    (launch,) = fold.last_simulation().launches
    return launch.cores


def cube_operations():
    return sum(core.cube_operations for core in cores())


def halves():
    return [sum(core.vector_operations for core in cores() if core.sub_block == half) for half in (0, 1)]


def feeding(function, *arrays, platform=FULL):
    """For each product, the lines that its Cubes hand to their sub-blocks, or None."""
    kernels = fold.explain(function, *arrays, platform=on_chip(platform)).to_dict()["kernels"]
    reasons = [" ".join(kernel["reasons"]) for kernel in kernels if kernel["template"] == "cube"]
    return [next((lines for lines in ("rows", "columns") if f"whole {lines}" in text), None) for text in reasons]


@in_each_float
def test_products_of_any_size(dtype, rng):
    for case in range(CASES):
        rows, depth, columns = rng.choice([16, 17, 33, 64, 130, 257, 600], 3)
        a, b = exact(rng, (rows, depth), dtype), exact(rng, (depth, columns), dtype)
        result = on_model(fold.fuse(np.matmul), a, b, platform=PLATFORMS[case % 3])
        assert_array_equal(result, (wide(a) @ wide(b)).astype(dtype), strict=True)
        assert (cube_operations() > 0, halves()) == (True, [0, 0])


@in_each_float
def test_either_factor_may_be_transposed(dtype, rng):
    for rows, depth, columns in [(1, 40, 300), (33, 21, 18), (140, 300, 150)]:
        a, b = exact(rng, (depth, rows), dtype), exact(rng, (columns, depth), dtype)
        result = on_model(fold.fuse(lambda a, b: a.T @ b.T), a, b, platform=ascend(2))
        assert_array_equal(result, (wide(a).T @ wide(b).T).astype(dtype), strict=True)
    assert cube_operations() > 0


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("ki,jk->ij", (70, 40), (90, 70)),
        ("ik,jk->ji", (40, 70), (90, 70)),
        ("bik,kj->bij", (3, 41, 70), (70, 50)),
        ("ik,bkj->bij", (41, 70), (3, 70, 50)),
        ("bihk,bjhk->bhij", (2, 33, 3, 24), (2, 50, 3, 24)),
        ("ikl,klj->ij", (40, 6, 9), (6, 9, 33)),
    ],
)
def test_any_order_of_the_axes(subscripts, left, right, rng):
    a, b = exact(rng, left, np.float16), exact(rng, right, np.float16)
    result = on_model(fold.fuse(lambda a, b: np.einsum(subscripts, a, b)), a, b)
    assert_array_equal(result, np.einsum(subscripts, wide(a), wide(b)).astype(np.float16))
    assert cube_operations() > 0


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a @ a.T,
        lambda a, b: a[3:, 1:] @ b[1:, :-2],
        lambda a, b: (2 * a) @ np.abs(b),
        lambda a, b: a.astype(np.float32) @ b,
        lambda a, b: a.astype(np.float32) @ b.astype(np.float32),
        lambda a, b: (a[:, :, None] * b).sum(1, dtype=np.float32),
        lambda a, b: (a @ b) @ b.T / 64,
        lambda a, b: (a @ b).T,
        lambda a, b: (a @ b).reshape(-1),
        lambda a, b: (a @ b).max(),
    ],
)
def test_what_surrounds_a_product_stays_on_the_vector_cores(formula, rng):
    a, b = exact(rng, (100, 48), np.float16), exact(rng, (48, 70), np.float16)
    assert_matches(on_model(fold.fuse(formula), a, b, platform=ascend(2)), wide(fold.fuse(formula)(a, b)))
    assert cube_operations() > 0


def test_a_product_that_is_also_a_result_is_stored_once(rng):
    def formula(a, b):
        scores = a @ b
        return scores, fold.softmax(scores)

    a, b = exact(rng, (2, 100, 100), np.float32)
    for result, right in zip(on_model(fold.fuse(formula), a, b, platform=ascend(2)), formula(a, b), strict=True):
        assert_matches(result, wide(right))
    assert (cores()[-1].cube_operations > 0, sum(core.bytes_written for core in cores())) == (True, 2 * a.nbytes)


@pytest.mark.parametrize(
    ("left", "right", "formula"),
    [
        ((2, 70_000), (70_000, 2), np.matmul),
        ((40, 6, 9), (9, 6, 33), lambda a, b: np.einsum("ikl,lkj->ij", a, b)),
        ((40, 0), (0, 30), np.matmul),
        ((0, 9), (9, 30), np.matmul),
        ((40, 60), (60,), np.matmul),
    ],
)
def test_what_the_cube_cannot_take_runs_on_the_vector_cores(left, right, formula, rng):
    a, b = exact(rng, left, np.float32), exact(rng, right, np.float32)
    assert_array_equal(on_model(fold.fuse(formula), a, b), formula(a, b))
    assert cube_operations() == 0
    assert {core.sub_block for core in cores()} == {-1}


def test_infinities_and_nans_are_kept():
    a, b = np.full((32, 32), 100, np.float16), np.full((32, 32), 100, np.float16)
    a[0], a[1, 0] = 0, np.nan
    assert_array_equal(on_model(fold.fuse(np.matmul), a, b), a @ b)
    assert cube_operations() > 0


CONSUMERS = {
    "softmax": (lambda s, w: fold.softmax(s * 0.125), "rows"),
    "softmax down the columns": (lambda s, w: fold.softmax(s, axis=-2), "columns"),
    "layer norm": (lambda s, w: fold.layer_norm(s, w, w), "rows"),
    "bias": (lambda s, w: np.maximum(s + w, 0), "rows"),
    "square": (lambda s, w: s * s, "rows"),
    "maximum": (lambda s, w: s.max(-1), "rows"),
    "sum of each column": (lambda s, w: s.sum(-2), "columns"),
    "scan": (lambda s, w: fold.cumsum(s, -1, reverse=True), "rows"),
    "custom": (lambda s, w: softmax(1)(s, 0.5), "rows"),
    "custom down the columns": (lambda s, w: softmax(0)(s, 0.5), "columns"),
    "custom sum": (lambda s, w: sums(1)(s), "rows"),
    "custom with neighbours": (lambda s, w: ADD(s * 2, -s) + 1, "rows"),
}


@pytest.mark.parametrize("name", CONSUMERS)
def test_a_product_feeds_both_sub_blocks(name, rng):
    consumer, lines = CONSUMERS[name]
    fused = fold.fuse(lambda a, b, w: consumer(a @ b, w))

    def run(batch, rows, columns, platform):
        arrays = [exact(rng, shape, np.float16) for shape in ((*batch, rows, 8), (*batch, 8, columns), columns)]
        assert_matches(on_model(fused, *arrays, platform=platform), wide(fused(*arrays)), roundings=2)
        return arrays

    arrays = run((), *((2048, 128) if lines == "rows" else (32, 4096)), ascend(4))
    assert feeding(fused, *arrays, platform=ascend(4)) == [lines]
    assert cube_operations() > 0
    assert min(halves()) >= 0.9 * max(halves()) > 0
    for case in range(CASES):
        batch = (3,) * (case % 2 * (name in ("softmax", "softmax down the columns", "bias", "custom")))
        run(batch, *rng.choice([17, 40, 129, 300, 700], 2), PLATFORMS[case % 3])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((128, 64), 1), ((256, 64), 1), ((128, 128), 1), ((64, 128), 0), ((64, 256), 0), ((128, 128), 0)],
)
def test_each_sub_block_does_half_of_what_one_would(shape, axis, rng):
    """The case and the shapes of AscendNPU-IR's sub-block binding."""
    a, b = exact(rng, (shape[0], 64), np.float16), exact(rng, (64, shape[1]), np.float16)

    def work(op, platform):
        result = on_model(fold.fuse(lambda a, b: op(a @ b, 0.5)), a, b, platform=platform)
        assert_matches(result, scipy.special.softmax(wide(a) @ wide(b) * 0.5, axis), roundings=2)
        assert [core.cube_operations > 0 for core in cores()] == [False, False, True]
        return halves()

    # A 910B has no room for all of a tile with its spare planes.
    whole, idle = work(softmax(axis, bind=False), ascend(2, 512 << 10))
    assert idle == 0
    assert_allclose(work(softmax(axis), ascend(2)), [whole / 2] * 2, rtol=0.01)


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
def test_a_fallback_waits_for_the_whole_product_and_runs_on_sub_block_0(options, rng):
    op, (a, b) = doubling(**options), exact(rng, (2, 64, 64), np.float32)
    fused = fold.fuse(lambda a, b: op(a @ b))
    assert_array_equal(on_model(fused, a, b, platform=ascend(4)), 2 * (a @ b))
    assert [(i, core.sub_block) for i, core in enumerate(cores()) if core.vector_operations > 0] == [(0, 0)]
    assert (cube_operations() > 0, feeding(fused, a, b, platform=ascend(4))) == (True, [None])


def test_a_few_rows_are_dealt_by_tiles_and_feed_nothing(rng):
    fused = fold.fuse(lambda x, w, bias: np.maximum(x @ w + bias, 0))
    arrays = [exact(rng, shape, np.float16) for shape in ((16, 256), (256, 4096), 4096)]
    assert_matches(on_model(fused, *arrays), wide(fused(*arrays)))
    assert feeding(fused, *arrays) == [None]
    assert sum(core.cube_operations > 0 for core in cores()) == on_chip().cores // 2


def test_attention_is_two_products_around_one_resident_stage(rng):
    fused = fold.fuse(lambda q, k, v: fold.softmax(q @ k.swapaxes(1, 2) * 0.125) @ v)
    q, k, v = rng.standard_normal((3, 16, 200, 64)).astype(np.float16)
    assert_matches(on_model(fused, q, k, v), wide(fused(q, k, v)), roundings=2)
    assert len(fold.last_simulation().tiling_data) == 1
    assert feeding(fused, q, k, v) == ["rows", None]


def test_an_emitted_project_checks_itself_with_and_without_the_cubes(tmp_path):
    specs = fold.spec((70, 40), "float16"), fold.spec((50, 40), "float16")
    fold.emit(
        lambda q, k: fold.softmax(q @ k.T),
        *specs,
        directory=tmp_path,
        target=on_chip().name,
        dtypes=["float16", "float32"],
    )
    for extents, kernel in [((), "formula_mixed"), ((70, 0, 50), "formula_base")]:
        simulation = fold.simulate(tmp_path, *extents)
        assert (simulation.status, simulation.warnings) == (0, [])
        assert [launch.kernel for launch in simulation.launches] == [kernel] * 2


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("dtype", "length"), [(np.float16, 128), (bfloat16, 50), (np.float32, 33)])
def test_short_rows_are_scanned_by_a_triangle(dtype, length, reverse, exclusive, rng):
    def scanned(x, platform):
        result = on_model(fold.cumsum, x, 1, reverse=reverse, exclusive=exclusive, platform=platform)
        assert_array_equal(wide(result), wide(fold.cumsum(x, 1, reverse=reverse, exclusive=exclusive)))
        return sum(core.vector_operations for core in cores())

    x = exact(rng, (3001, length), dtype)
    without_cubes = scanned(x, resized(cores=4, local_bytes=FULL.local_bytes))
    assert cube_operations() == 0
    with_cubes = scanned(x, ascend(4))
    assert 0 < cube_operations() + with_cubes < without_cubes
    x[[5, 2000, 3000], [length // 2, 0, length - 1]] = np.inf, np.nan, -np.inf
    assert with_cubes < scanned(x, ascend(4))


@pytest.mark.parametrize(
    ("shape", "dtype", "template"),
    [
        ((8192, 128), "float16", "triangular"),
        ((8192, 128), "float32", "base"),
        ((8, 128), "float16", "base"),
        ((8192, 4096), "float16", "base"),
    ],
)
def test_the_triangle_is_used_only_where_it_is_cheaper(shape, dtype, template):
    (kernel,) = fold.explain(fold.cumsum, fold.spec(shape, dtype), 1, platform=on_chip()).to_dict()["kernels"]
    assert kernel["template"].lower() == template
