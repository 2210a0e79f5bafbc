"""Everyday NumPy that must compile with no break."""

import dask.array as da
import numpy as np
import pytest
import scipy
from beside_numpy import assert_same, check, function_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tilefold as fold
from tilefold._trace.numpy_api import NUMPY

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": RNG.normal(size=(7, 40)),
    "y": RNG.normal(size=(7, 40)).astype(np.float32),
    "f": np.asfortranarray(RNG.normal(size=(7, 40))),
    "c": RNG.normal(size=(4, 5, 3)),
    "v": RNG.normal(size=40),
    "s": np.sort(RNG.normal(size=23)),
    "k": RNG.integers(-50, 50, (7, 40)).astype(np.int16),
    "b": RNG.random((7, 40)) < 0.5,
    "h": RNG.normal(size=(7, 40)).astype(np.float16),
    "swapped": RNG.normal(size=(7, 40)).astype(">f4"),
    "i": RNG.integers(-7, 7, 33),
    "j": RNG.integers(0, 40, 33).astype(np.uint8),
    "m": RNG.integers(-3, 3, (2, 6)).astype(np.int32),
    "none": np.zeros((0, 40)),
    "n": 3,
}

BUILDING = """
np.concatenate([x, y, k])
np.concatenate([-x[:, 25:], x[:, :25]], axis=1) * x
np.concatenate([f, f * 2], 1)[::-1, 3::7]
np.concatenate([x, none, x], None).sum()
np.concatenate([x, np.exp(x)], 1).max(1)
np.concatenate([h, h * 2]), np.concatenate([b, ~b], -1), np.concatenate([swapped, k], dtype=np.float64)
np.concatenate([v, [1, 2], v[:1]]).cumsum()
np.concatenate([x.reshape(-1), (f * 2).reshape(-1)]) + 1
np.concatenate([x, x]).reshape(4, -1).T * 2
np.concatenate([v[k : k + 1] * k for k in range(40)]) + v
np.stack([x + y, x - y], -1), np.stack([x.sum(0), x.max(0), v], n - 2)
np.hstack([x, y]), np.vstack([v, x]), np.dstack([x, y]), np.column_stack([v, x.T]), np.append(x, 1)
np.pad(x, 2), np.pad(k, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))), np.pad(y, n, constant_values=0.5)
[np.pad(x, (2, 3), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
[np.pad(x, (20, 9), mode) for mode in ("reflect", "symmetric", "wrap")]
[np.pad(k, 1, mode) for mode in ("maximum", "minimum", "mean")]
p = np.pad(x, 1, mode="edge"); p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * x
np.roll(x, 1, 0) + np.roll(x, -n, 1) + np.roll(x, (2, 50), (0, 1)) + np.roll(x, 11) + np.roll(x, 0, 0)
sum(np.roll(c, shift, axis) for shift in (1, -1, 2) for axis in range(3))
np.roll(none, 2, 0), np.roll(np.exp(x), 3, 1).sum(1)
np.tile(x, 2), np.tile(v, (2, 1, n)), np.tile(x, 0), np.repeat(x, n, 1), x.repeat(2), np.repeat(s, 2) + 1
np.repeat(x[:, :33], j % 3, axis=1)
np.gradient(x), np.gradient(y, 0.5, axis=1, edge_order=2), np.gradient(k, 2, 3)
np.gradient(x[:, :23], s, axis=1), np.gradient(x[:, :23], s, axis=1, edge_order=2)
np.diff(x, prepend=0), np.diff(k, 2, 0, prepend=k[:1], append=k[-2:]), np.diff(b, prepend=False)
np.meshgrid(v, s), np.meshgrid(v, i, s, indexing="ij"), np.meshgrid(v, s, sparse=True)
(x * 2).diagonal().copy(), np.diagonal(c + 1, -1, 2, 0) * 2, np.trace(x, n), k.trace(), np.trace(x, 99)
np.diag(v), np.diag(v, -2), np.diag(x * 2, 1) + 1
np.select([x < 0, y < 0], [x, y], -1), np.select([b], [k]), np.select([b, ~b], [1, 2.5])
np.isclose(x, x + y * 1e-5), np.isclose(k, 3, atol=2), np.isclose(x / 0, x / 0)
np.isclose(x * np.nan, np.nan, equal_nan=True)
np.polyval(s[:5], x), np.polyval([1, 2, 3], k), np.polyval((0.5, 2), y)
np.cross(c, c[::-1]), np.cross(c[0].T, v[:3], axisa=0, axisc=0)
np.trapezoid(x), np.trapezoid(y, dx=0.1, axis=0), np.trapezoid(x, v), np.trapezoid(k, x, axis=0)
windows(x * 2, (3, 3)).std((2, 3)), windows(v + 1, n).max(-1), windows(np.pad(x, 1), 3, 1) @ v[:3]
out = np.zeros_like(x); out[1:-1] = x[2:] - x[:-2]; out
out = x * 1; out[1:-1, 2:-2] = 7; out[0] = v; out[:, -1] = y[:, 0]; out[3, 3] = n; out
out = k + 1; out[::2, ::-3] = k[:4, :14] * 2; out[None, 5:2:-1] = 1; out[9:] = 0; out
np.gcd(k, k[::-1]), np.lcm(k, 6), np.gcd(j, 12), np.gcd(i * 2**40, 6**20), np.lcm(i, 0)
q, r = x * 0, x * 0; np.divmod(x, 0.3, out=(q, r)); q, r
"""

INDEXING = """
x[i], x[:, j], x[i, j], v[j], x[m], x[..., m], k[[0, 2]], b[i], h[i, j], swapped[i, j], f[i]
c[m, :, m], c[1, :, m], c[:, 1, m], c[None, m, 1:], c[m[:, :, None], :, m[0]], c[m, ..., 0]
(np.exp(x) - v)[i, j].mean(), (x - x.max(1, keepdims=True))[np.arange(7), j[:7]]
x[i].sum(0), x[m].sum(1), x[i] @ v, x[i][m], x[i[i]], np.concatenate([x, y])[i * 2], np.concatenate([x, y], 1)[i]
(f * 2).reshape(-1)[j], x.T[::-1][j], fold.arange(100)[j], np.broadcast_to(v, (9, 40))[i, j], x[:1][i * 0]
v[v.argmax()], x[x[:, 0].argmin(), n], x[i[:0]], none[:, j], x[i].cumsum(1)
np.take(x, j), x.take(m, 1), np.take(v, i * 30, mode="wrap"), np.take(v, i * 30, mode="clip"), np.take(x * 2, n)
np.take_along_axis(x, j[:7, None], 1), np.take_along_axis(x, i[None, :1], 0), np.take_along_axis(x, j, None)
np.searchsorted(s, x), s.searchsorted(s, "right"), np.searchsorted(s, np.log(v)), np.searchsorted(s[:0], v)
np.searchsorted(s[:1], y), np.searchsorted(np.append(s, np.nan), np.log(v), side="right"), np.searchsorted(s * 9, n)
np.digitize(x, s), np.digitize(s, s, right=True), np.digitize(s, s[::-1]), np.digitize(k, [-9, 0, 9])
np.interp(x, s, s**2), np.interp(s, s, v[:23]), np.interp(np.log(v) * 3, s, s, -5, 5), np.interp(y, s[:1], v[:1])
out = x * 1; out[i] = v; out
out = x * 1; out[i, j] = fold.arange(33); out[1:, j[:4]] = y[1:, :4]; out
x[i, j] = v[:33] * 2; k[i] = 0; x
np.add.at(x, (i, j), v[:33]); np.add.at(k, i, 1); np.subtract.at(y, (slice(None), j), 2); x
out = np.zeros(40); np.add.at(out, j, v[:33]); np.maximum.at(k, m, 5); np.minimum.at(x, i, v); out
out = np.ones_like(v); np.multiply.at(out, j, v[:33]); np.add.at(b, i, b[0]); out
"""

COUNTING = """
np.histogram(x), np.histogram(y, 7), np.histogram(k, n), np.histogram(y, 5, (-1, 1)), np.histogram(b * 1, 2)
np.histogram(np.sqrt(x), 20, (0, 1.5), weights=x), np.histogram(x, weights=k), np.histogram(x, density=True)
np.histogram(x, s), np.histogram(s, s), np.histogram(k, [-9, 0, 9], weights=y)
np.histogram(x, (0.0, 1, 2), density=True)
np.histogram(none), np.histogram(x * 0), np.histogram(f.T[::2], 3, (np.float32(0), 1))
np.histogram2d(x[0], x[1]), np.histogram2d(y[0], y[1], (3, 4), ((-1, 1), (0, 2)), weights=v)
np.histogram2d(v, k[0], [s, 4], density=True), np.histogram2d(v, v, s)
np.bincount(j), np.bincount(i + 7, v[:33], 99), np.bincount(j[:0], minlength=n), np.bincount(j, weights=i)
"""

CONTRACTIONS = """
np.einsum("ij,kj,k->i", x, x, x[:, 0]), np.einsum("ij,kj", x, y), np.einsum("...j,j", c, v[:3]), np.einsum("ij->", k)
np.einsum("ii", x[:, :7]), np.einsum("iij->j", c[:, :4]), np.einsum("ji", x * 2) + 1, np.einsum("i,j->ji", v, i)
np.einsum("ab,cb,cd,ed->ae", x, y, x, f, optimize=True), np.einsum("ij,ij->i", b, b), np.einsum("i,", v, 2)
np.einsum("b...d,b...d->...b", c, c[:1]), np.einsum("ij,kl->il", x, k), np.einsum("ij,ij", k, k, dtype=np.int64)
np.tensordot(c, c, ([0, 2], [0, 2])), np.tensordot(x, f.T, 1), np.tensordot(v, s, 0), np.tensordot(x, k)
np.inner(x, y), np.inner(v, v), np.inner(v, 2), np.dot(c, c.mT), np.vdot(x, f), np.kron(m, x), np.kron(v, c)
np.cov(x), np.cov(x, y, rowvar=False), np.cov(v), np.cov(v, k[0], bias=True), np.cov(y, ddof=2, dtype=np.float32)
np.cov(x[:, :33], fweights=j), np.cov(x, aweights=v**2), np.cov(x[:, :33], fweights=j, aweights=v[:33] ** 2)
np.corrcoef(x), np.corrcoef(v, y[0]), np.corrcoef(v), np.corrcoef(k, rowvar=False)
"""


@pytest.mark.parametrize("backend", ["cpu", "interp"])
@pytest.mark.parametrize(
    "source", (BUILDING + INDEXING + COUNTING + CONTRACTIONS).replace("\n\n", "\n").strip().split("\n")
)
def test_compiles_whole_and_agrees_with_numpy(source, backend):
    with fold.options(backend=backend):
        check(source, ARRAYS)


def test_special_functions_and_groups_fuse_with_indexing():
    x, labels = RNG.random((300, 200)), RNG.integers(0, 12, 300)
    for function in [
        lambda x, labels: np.arctan2(x, np.hypot(x, 1)) + np.tan(np.deg2rad(x)) + np.arcsin(x / 2),
        lambda x, labels: special.ndtr(x) + special.gammaln(x + 1) + special.xlogy(x, x),
        lambda x, labels: -(x - special.logsumexp(x, axis=1, keepdims=True))[np.arange(len(x)), labels].mean(),
        lambda x, labels: x - fold.group_mean(x, labels, num_groups=12, axis=0)[labels],
    ]:
        assert_allclose(fold.fuse(function, strict=True)(x, labels), function(x, labels), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "source",
    [
        "x[i + 1]",
        "x[i - 1]",
        "np.take(v, j * 6)",
        "x[:, j * np.uint64(2**63)]",
        "none[i]",
        "v[(v * 1).argmax() + 40]",
        "np.take_along_axis(x, i[:, None] * 9, 0)",
        "out = x * 1; out[i * 9] = 0; out",
        "np.add.at(x, i * 9, 1); x",
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_an_index_out_of_range_is_an_error(source, strict):
    arrays = {name: np.copy(value) for name, value in ARRAYS.items()}
    with pytest.raises(IndexError) as caught:
        fold.fuse(function_of(source, arrays), strict=strict)(*arrays.values())
    assert isinstance(caught.value, ValueError)
    assert_array_equal(arrays["x"], ARRAYS["x"])


@pytest.mark.parametrize(
    "source",
    [
        "np.concatenate([x, v])",
        "np.stack([x, x[1:]])",
        "np.pad(x, -1)",
        "np.pad(k * 1, 1, constant_values=np.nan)",
        "p = k * 1; p[i] = np.nan; p",
        "p = k * 1; p[k > 0] = np.nan; p",
        "np.searchsorted(s * 1, x, sorter=fold.arange(3))",
        "np.pad(none, 1, 'edge')",
        "np.tile(x, -1)",
        "np.histogram(x / 0)",
        "np.histogram(x, 0)",
        "np.histogram(x, range=(1, 0))",
        "np.histogram(x, s[::-1])",
        "np.histogram(x, weights=v)",
        "np.bincount(i)",
        "np.digitize(x, v)",
        "np.interp(x, s, v)",
        "np.einsum('ij,ij', x, c[0])",
        "np.einsum('ij->k', x)",
        "np.tensordot(x, x, 1)",
        "np.gradient(x[:1])",
        "np.repeat(v[:33], i)",
        "windows(v * 2, 41)",
        "np.average(x * 1, weights=x * 0)",
        "np.cov(x, aweights=v)",
        "x[v]",
        "np.gcd(x, x)",
        "np.select([x], [x])",
    ],
)
def test_bad_arguments_raise_what_numpy_raises(source):
    function = function_of(source, ARRAYS)
    with pytest.raises(Exception) as expected, np.errstate(all="ignore"):
        function(*ARRAYS.values())
    with pytest.raises(expected.type), np.errstate(all="ignore"):
        fold.fuse(function)(*ARRAYS.values())


class TestPlans:
    x = np.ones((600, 512), np.float32)

    def test_a_gather_reads_through_element_wise_steps(self):
        labels = np.arange(600) % 512
        plan = fold.explain(lambda x, i: np.take_along_axis(np.exp(x), i[:, None], 1), self.x, labels)
        assert sum(kernel.bytes_written for kernel in plan.kernels) < self.x.nbytes / 100

    @pytest.mark.parametrize(
        "source",
        [
            "np.roll(x, 1, 0) + np.roll(x, -1, 1)",
            "np.pad(x, 1)[2:, 1:-1] * x",
            "np.concatenate([-x[:, 256:], x[:, :256]], 1) * x",
            "out = np.zeros_like(x); out[1:-1, 1:-1] = x[2:, 1:-1] + x[:-2, 1:-1]; out",
        ],
    )
    def test_a_joined_array_is_written_once(self, source):
        plan = fold.explain(function_of(source, ["x"]), self.x)
        assert sum(kernel.bytes_written for kernel in plan.kernels) == self.x.nbytes


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    ("shape", "source"),
    [
        ((300_001,), "a[1:-1] = (a[:-2] + a[2:]) / 2; a[0]"),
        ((701, 300), "a[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 2:] * a[1:-1, :-2] + w; a[0]"),
        ((701, 300), "b = a.T[::-1, ::-1]; b[:, 40:] += b[:, :-40] * 2; a[0]"),
        ((40, 90, 100), "a[1:-1, 1:] = a[2:, :-1] - a[:-2, 1:]; a[0]"),
        ((701, 300), "a[:-1] = a[:0:-1] * 2; a[0]"),
    ],
)
def test_a_stencil_may_update_its_own_input(shape, source, threads):
    with fold.options(threads=threads):
        check(source, {"a": RNG.random(shape), "w": RNG.random(298)}, ulps=0)


def test_a_stencil_that_updates_its_input_needs_no_large_temporary(run_python):
    script = """
        @fold.fuse
        def smooth(a):
            a[1:-1] = (a[:-2] + a[2:]) / 2
        a = np.ones((4096, 2048))
        smooth(a[:128])
        before = peak_kib()
        smooth(a)
        print(peak_kib() - before)
    """
    assert int(run_python(script).stdout) < 16 * 1024


class TestCounting:
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize(("span", "bins"), [((0.7, 1.3), 12), ((-1e-3, 5e6), 1000), ((1, 1 + 1e-4), 77)])
    def test_a_histogram_agrees_with_its_own_edges(self, span, bins, dtype):
        edges = np.linspace(*span, bins + 1).astype(dtype)
        counts, returned = fold.histogram(edges, bins=bins, range=span)
        assert_array_equal(returned, edges)
        assert counts.tolist() == [1] * (bins - 1) + [2]
        assert fold.histogram(np.nextafter(edges, -np.inf), bins=bins, range=span)[0].tolist() == [1] * bins

    @pytest.mark.parametrize("bins", [7, 10, 100, 333])
    def test_halves_have_numpys_edges(self, bins):
        x = np.random.default_rng(bins).normal(size=5000).astype(np.float16)
        counts, edges = fold.histogram(x, bins)
        assert_array_equal(edges, np.histogram_bin_edges(x, bins), strict=True)
        assert_array_equal(counts, np.histogram(x, edges)[0])

    def test_threads_and_chunks_merge(self):
        x, w = RNG.normal(size=(2, 300_000))
        labels = (abs(x) * 9).astype(int)
        calls = [
            lambda library, x, w, _: library.histogram(x, 50, weights=w),
            lambda library, x, w, _: library.histogram(x, [-1, 0, 0.5, 9]),
            lambda library, x, w, _: library.histogram2d(x, w, (5, 6), [[-1, 1], [0, 2]]),
            lambda library, _, w, labels: (library.bincount(labels, w, 3),),
        ]
        for call in calls:
            with fold.options(threads=1):
                alone = call(fold, x, w, labels)
            assert_same(alone, call(np, x, w, labels), ulps=2000)
            with fold.options(threads=3):
                assert_same(call(fold, x, w, labels), alone, ulps=0)
            assert_same(da.compute(*call(fold, *(da.from_array(a, 70_000) for a in (x, w, labels)))), alone, ulps=2000)

    def test_bad_input_is_named(self):
        with pytest.raises(ValueError, match="negative"):
            fold.bincount([1, -1])
        with pytest.raises(TypeError, match="expected integers"):
            fold.bincount([1.0])
        with pytest.raises(ValueError, match="not finite"):
            fold.histogram([1, np.nan])
        with pytest.raises(TypeError, match="histogram_bin_edges"):
            fold.histogram([1, 2], "auto")


@pytest.mark.parametrize(
    "source",
    [
        "np.roll(x, 2, 0) + np.pad(x, 1, 'edge')[2:, 2:]",
        "np.concatenate([x * 2, y], 1).sum(0)",
        "windows(x, 3, 1).max(-1)",
        "x[i] * 2",
        "np.take_along_axis(x, j[:7, None], 1)",
        "np.interp(x, s, s * s)",
        "np.corrcoef(x)",
        "np.gradient(x, axis=0)",
        "out = x * 1; out[1:3, ::2] = 0; out",
        "np.einsum('ij,kj,k->i', x, x, x[:, 0])",
        "out = x * 1; out[2] = x[None, 0]; out",
        "z = x * (1 + 2j); z.imag = 3; z.real = x[0]; z",
    ],
)
def test_on_dask_arrays(source):
    function = function_of(source, ARRAYS)
    lazy = [da.from_array(value, 4) if name in "xyj" else value for name, value in ARRAYS.items()]
    assert_same(fold.fuse(function)(*lazy).compute(), function(*ARRAYS.values()))


@pytest.mark.parametrize("backend", ["cuda-sim", "ascend-sim"])
def test_devices_join_arrays(backend):
    with fold.options(backend=backend):
        check("np.roll(y, 3, 1) * y + np.pad(y, 1)[2:, 2:], windows(np.concatenate([y, y * 2]), 3, 1).sum(-1)", ARRAYS)


def test_ascend_refuses_to_gather():
    with fold.options(backend="ascend-sim"), pytest.raises(TypeError, match="does not support indexing by an array"):
        check("y[m]", ARRAYS)


def cross_entropy(x, labels):
    return -(x - special.logsumexp(x, axis=1, keepdims=True))[np.arange(len(x)), labels].mean()


def test_scipys_softmax_and_its_kin_compile():
    x = np.array([[1, 2, 3], [-np.inf, 0, 800], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1]])
    for function in (
        lambda x: (special.softmax(x, 1), special.softmax(x[:2]), special.log_softmax(x, axis=-1)),
        lambda x: (
            special.logsumexp(x, 1),
            special.logsumexp(x[:2]),
            scipy.special.logsumexp(x[:2], (0, 1), None, True),
        ),
    ):
        with np.errstate(all="ignore"):
            assert_same(fold.fuse(function, strict=True)(x), function(x))
    labels = np.array([0, 2])
    assert_same(fold.fuse(cross_entropy, strict=True)(x[:2], labels), cross_entropy(x[:2], labels))
    assert_same(fold.fuse(lambda x: special.logsumexp(x, b=x))(x[0]), special.logsumexp(x[0], b=x[0]))


def test_the_square_of_a_length_keeps_an_infinity_beside_nan():
    arrays = {"x": np.array([3, np.inf, np.nan, 1e200, 1e200]), "y": np.array([4, np.nan, 1, 1, np.nan])}
    check("np.hypot(x, y) ** 2, np.square(np.hypot(y, x))", arrays)


def test_a_step_that_only_numpy_accepts_is_a_break(monkeypatch):
    """Tracing took it for the user's error, so nothing is reported until NumPy has run it."""

    def fail(*args, **kwargs):
        raise ValueError("this looks wrong")

    monkeypatch.setitem(NUMPY.functions, np.trim_zeros, fail)
    (found,) = fold.explain(np.trim_zeros, ARRAYS["v"]).breaks
    assert found.reason == "this looks wrong"


def test_a_gradient_between_even_coordinates_skips_its_own_point():
    check("np.gradient(y, x)", {"y": np.array([1, 2, np.nan, 4, 5]), "x": np.arange(5.0)})


def test_dtypes_in_odd_calls_are_numpys():
    check("np.concatenate([y * 1, 1.0], None), np.bincount(j[:0], v[:0], 3)", ARRAYS, strict=False)


@pytest.mark.parametrize("make", [np.asarray, da.from_array])
@pytest.mark.parametrize(
    "view",
    ["h.imag", "np.imag(h)", "windows(h, 2, 0)", "windows(h, 2, 0)[1:]", "h.diagonal()", "np.broadcast_to(h, h.shape)"],
)
def test_a_read_only_view_takes_no_write(view, make):
    with pytest.raises(ValueError, match="read-only"):
        fold.fuse(function_of(f"h = x * 2; view = {view}; view[...] = 1; view", "x"))(make(ARRAYS["x"]))


@pytest.mark.parametrize("make", [np.asarray, da.from_array])
def test_an_empty_axis_has_no_mean_to_pad_with(make):
    with pytest.raises(ValueError, match="empty"):
        fold.fuse(lambda x: np.pad(x[:0] * 2, 1, "mean"))(make(ARRAYS["x"]))


@pytest.mark.parametrize(
    ("source", "operation"),
    [("x[k] = 1; x", "assignment"), ("h = x * 2; h[k] = 1; h", "assignment"), ("np.add.at(x, k, 1); x", "add.at")],
)
def test_a_sparse_write_is_a_listed_break_or_a_kernel(source, operation):
    arrays = {"x": np.arange(100.0), "k": np.array([3, 5, 3])}
    function = function_of(source, arrays)
    assert [each["operation"] for each in fold.explain(function, *arrays.values()).to_dict()["breaks"]] == [operation]
    plan = fold.explain(fold.fuse(function, strict=True), *arrays.values())
    assert plan.kernels
    assert plan.to_dict()["breaks"] == []
    check(source, arrays)
