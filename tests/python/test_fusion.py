"""Which kernels a formula becomes, and what they may cost."""

import numpy as np
import pytest
from cpus import CPU

import tilefold as fold


def kernels(function, *shapes, platform=CPU):
    specs = [fold.spec(shape, "float32") for shape in shapes]
    return fold.explain(function, *specs, platform=platform).to_dict()["kernels"]


def operations(kernel):
    return [name for sweep in kernel["sweeps"] for chain in sweep["chains"] for name in chain]


def summary(x):
    return x.min(1), x.max(1), x.mean(1), x.var(1)


def distances(points, centres):
    return ((points[:, None] - centres[None]) ** 2).sum(2)


@pytest.mark.parametrize("platform", [CPU, "ascend950"])
def test_tuple_reduce_reads_its_input_once(platform):
    (kernel,) = kernels(summary, (4096, 4096), platform=platform)
    assert kernel["bytes_read"] == 4096 * 4096 * 4


@pytest.mark.parametrize(("local_bytes", "reads"), [(2560, 1), (2048, 4)])
def test_tuple_reduce_takes_turns_when_the_states_do_not_fit_together(local_bytes, reads):
    sizes = {"block_bytes": 32, "cache_line_bytes": 32, "vector_bytes": 256}
    small = fold.Platform(cores=1, local_bytes=local_bytes, tree_bytes=512, **sizes)
    (kernel,) = kernels(lambda x: (x.min(1), x.max(1), x.sum(1), x.prod(1)), (8, 2**14), platform=small)
    assert kernel["bytes_read"] == reads * 8 * 2**14 * 4
    assert kernel["local_bytes"] <= local_bytes


def test_many_reductions_share_a_tile(rng):
    def moments(x):
        return [np.abs(x - k).sum(1) for k in range(30)]

    x = rng.integers(0, 30, (40, 50))
    np.testing.assert_array_equal(fold.fuse(moments)(x), moments(x))
    (kernel,) = kernels(moments, (4096, 512))
    assert (kernel["form"], kernel["bytes_read"]) == ("resident", 4096 * 512 * 4)


def test_steps_and_operands_join_after_a_reduction():
    (kernel,) = kernels(lambda x, y: np.sqrt((x * x).sum(1) + y), (64, 999), (64,))
    assert [sweep["chains"] for sweep in kernel["sweeps"]] == [[["mul"]], [["add", "add", "sqrt"]]]
    assert (kernel["bytes_read"], kernel["bytes_written"]) == (64 * 1000 * 4, 64 * 4)


def test_a_reduction_waits_for_a_later_one_that_reads_its_input(rng):
    def both(x, y):
        return y.min(0), (y * (x - x.mean(1, keepdims=True))).sum(0)

    *_, last = plans = kernels(both, (4096, 512), (4096, 512))
    assert len(plans) == 2 and last["bytes_read"] < 2.01 * 4096 * 512 * 4
    x, y = rng.standard_normal((2, 70, 33))
    np.testing.assert_allclose(fold.fuse(both)(x, y), both(x, y), atol=1e-12)


def test_a_reduction_that_another_needs_does_not_wait(rng):
    def chained(x):
        lowest = x.min(0)
        return lowest.sum(), (x - x.mean(1, keepdims=True)).max(0), (x - lowest).sum(1)

    x = rng.standard_normal((70, 33))
    for ours, theirs in zip(fold.fuse(chained)(x), chained(x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_a_reduction_does_not_join_a_scan():
    x = np.arange(12.0).reshape(3, 4)
    np.testing.assert_equal(fold.fuse(lambda x: (x.sum(0), x.cumsum(0)))(x), (x.sum(0), x.cumsum(0)))


def test_a_large_softmax_stores_beside_its_exponentials():
    def is_paired(rows):
        with fold.options(backend="cpu"):
            (kernel,) = kernels(fold.softmax, (rows, 1024))
        return any("with the stores of the tile before" in form for form in kernel["loop_forms"])

    assert is_paired(65536) and not is_paired(64)


def test_common_subexpressions_are_computed_once():
    (kernel,) = kernels(lambda x: np.exp(x).sum(1) * np.exp(x).sum(1) / np.exp(x).max(1), (64, 999))
    assert operations(kernel).count("exp") == 1


@pytest.mark.parametrize("platform", [CPU, "ascend950"])
def test_a_row_that_fits_is_read_once_and_a_longer_one_streams(platform):
    (short,) = kernels(fold.softmax, (4096, 1024), platform=platform)
    assert (short["form"], short["bytes_read"], sum(op.startswith("exp") for op in operations(short))) == (
        "resident",
        4096 * 1024 * 4,
        1,
    )
    (long,) = kernels(fold.softmax, (4, 10**8), platform=platform)
    assert long["form"] == "streaming"
    assert long["workspace_bytes"] < 2**20


def test_normalises_groups_through_reshapes():
    def group_norm(x, weight):
        return fold.layer_norm(x.reshape(x.shape[0], 8, -1)).reshape(x.shape) * weight[:, None, None]

    (kernel,) = kernels(group_norm, (32, 64, 28, 28), (64,))
    assert (kernel["form"], kernel["bytes_read"]) == ("resident", (32 * 64 * 28 * 28 + 64) * 4)


@pytest.mark.parametrize(
    "outer", [lambda d: d.min(1), lambda d: d.argmin(1), lambda d: d.min(), lambda d: d.argmin(), fold.softmax]
)
def test_a_large_intermediate_never_exists(outer):
    plan = kernels(lambda p, c: outer(np.sqrt(distances(p, c))), (200_000, 16), (1000, 16))
    assert plan[0]["form"] == "resident"
    assert sum(cut["bytes"] for kernel in plan for cut in kernel["cuts"]) <= 200_000 * 12
    assert max(kernel["workspace_bytes"] + kernel["local_bytes"] for kernel in plan) < 2**20


def test_nearest_centres_take_little_memory(run_python):
    script = """
        points, centres = np.ones((200_000, 16), np.float32), np.zeros((1000, 16), np.float32)
        nearest = fold.fuse(lambda p, c: ((p[:, None] - c[None]) ** 2).sum(2).min(1))
        before = peak_kib()
        assert (nearest(points, centres) == 16).all()
        print(peak_kib() - before)
    """
    assert int(run_python(script, TILEFOLD_THREADS=2).stdout) < 32 * 1024


def test_the_cheapest_cut_is_explained():
    def formula(p, c):
        return np.sqrt((p * p).sum(1)[:, None] + (c * c).sum(1) - 2 * p @ c.T).min(1)

    first, second = kernels(formula, (5000, 32), (700, 32))
    assert not first["cuts"]
    ((cut,),) = [second["cuts"]]
    assert cut["bytes"] == 700 * 4
    assert "no axis in common" in cut["reason"]
    assert "passes through 2800 bytes" in str(
        fold.explain(formula, *(fold.spec((n, 32), "f4") for n in (5000, 700)), platform=CPU)
    )


def test_a_broadcast_operand_is_never_expanded():
    small, large = kernels(lambda x, w: (x * np.exp(w)).sum(1), (10**5, 512), (512,))
    assert (small["bytes_written"], operations(small)) == (512 * 4, ["exp"])
    assert large["bytes_read"] == (10**5 + 1) * 512 * 4


def test_explain_shows_the_chains_and_the_peak():
    def formula(x):
        return (np.tanh((((x * 2 + 1) * x + 3) * x + 4) * x + 5) * 2).sum(1)

    plan = fold.explain(formula, fold.spec((64, 64), "float32"), platform="ascend950")
    sweep = plan.kernels[0].sweeps[0]
    assert "[mul add mul add mul add mul], [add abs " in str(plan)
    assert f"mul]; {sweep.peak_buffers} buffers" in str(plan)
    # The device has no tanh, so that is spelled out in operations that it has.
    assert {op for chain in sweep.chains for op in chain} <= set(fold.Platform.named("ascend950").vector_ops)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(37, 50, 16), (9, 5, 3), (130, 19, 200), (4, 700, 1)])
def test_pairwise_blocks_of_any_size(rows, columns, depth, rng):
    p, c = rng.integers(-9, 9, (rows, depth)).astype("f4"), rng.integers(-9, 9, (columns, depth)).astype("f4")
    for formula in (distances, lambda p, c: p @ c.T, lambda p, c: distances(p, c).argmin()):
        for layout in (np.ascontiguousarray, np.asfortranarray):
            np.testing.assert_array_equal(fold.fuse(formula)(p, layout(c)), formula(p, c))


def test_a_rows_bits_do_not_depend_on_the_other_rows(rng):
    x = rng.standard_normal((300, 777), dtype=np.float32)
    for function in (fold.softmax, fold.log_softmax, fold.layer_norm, fold.rms_norm):
        whole = function(x)
        for rows in (slice(1), slice(7, 12), 5):
            np.testing.assert_array_equal(function(x[rows]), whole[rows])


def test_a_deep_chain_and_many_operands():
    def chain(x):
        for _ in range(3000):
            x = x * 3 + 1
        return x

    x = np.arange(100)
    np.testing.assert_array_equal(fold.fuse(chain)(x), chain(x))
    np.testing.assert_array_equal(fold.fuse(lambda *terms: sum(terms).max())(*[x + i for i in range(200)]), 39700)


def test_a_long_iteration_is_cut_into_few_stages():
    def iterate(a, b):
        for _ in range(300):
            a, b = a * a - b * b + 1, 2 * a * b + 3
        return a ^ b

    a, b = np.arange(200).reshape(2, 100)
    np.testing.assert_array_equal(fold.fuse(iterate)(a, b), iterate(a, b))
    pieces = fold.explain(iterate, a, b, platform=CPU).kernels
    assert len(pieces) <= 4
    assert all(len(kernel.sweeps) < 10 for kernel in pieces)


@pytest.mark.parametrize("start", [lambda x: x, lambda _: fold.arange(3)])
def test_an_endless_trace_is_refused(start, tmp_path):
    def endless(x):
        x = start(x)
        while True:
            x = x + 1

    with pytest.raises(ValueError, match="more than 10000 operations"):
        fold.emit(endless, np.ones(3), directory=tmp_path)


def test_a_scaled_factor_of_a_product_is_computed_once():
    (kernel,) = kernels(lambda a, b: 2 * a @ b, (1000, 1200), (1200, 1100))
    assert [sweep["chains"] for sweep in kernel["sweeps"]][:2] == [[["mul"]], [["mul"]]]


def test_maps_that_share_only_their_rows_do_not_cut_them():
    def diffuse(x):
        h = np.exp(x)
        return h[2:, 1:-1] + h[:-2, 1:-1] + h[1:-1, 2:] + h[1:-1, :-2] - 4 * h[1:-1, 1:-1]

    assert [kernel["form"] for kernel in kernels(diffuse, (130, 130, 60))] == ["streaming"]
