"""complex64, complex128, datetime64 and timedelta64."""

import dask.array as da
import numpy as np
import pytest
from beside_numpy import assert_same, check, function_of
from numpy.testing import assert_array_equal

import tilefold as fold

RNG = np.random.default_rng(1)


def complexes(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


def with_nat(values):
    values[RNG.random(values.shape) < 0.1] = "NaT"
    return values


ARRAYS = {
    "z": complexes(6, 20),
    "w": complexes(6, 20).astype(np.complex64),
    "u": complexes(20),
    "swapped": np.asfortranarray(complexes(6, 20)).astype(">c16"),
    "x": RNG.normal(size=(6, 20)),
    "y": RNG.normal(size=20).astype(np.float32),
    "i": RNG.integers(-6, 6, 9),
    "gain": 0.5 - 2j,
    "t": with_nat(RNG.integers(-(2**61), 2**61, (6, 20)).astype("M8[ns]")),
    "days": with_nat(RNG.integers(-1_000_000, 1_000_000, (6, 20)).astype("M8[D]")),
    "d": with_nat(RNG.integers(-(10**6), 10**6, (6, 20)).astype("m8[s]")),
    "start": np.datetime64("2020-02-29T12"),
}

COMPLEX = """
z + w, z - x, w * y, w / u, 1 / w, -z, +w, z * gain, w * 1j, 2j + y, np.complex64(1j) * y, i * 1j, swapped * 2
z**2, w**3, z**-2, z**0.5, z**w, 2**z, z**1.5, z**0, (z * 0) ** x, np.square(w), np.reciprocal(z), np.sign(z)
abs(z), abs(w), np.angle(z), np.angle(x), z.conj(), np.conj(w), (z * 2).real + 1, np.imag(z * w) * 2, z == w, z != z
np.isnan(z / 0), np.isinf(z / 0), np.isfinite(w), np.isclose(z, z + 1e-9), np.round(z, 1), np.logical_not(z), np.rint(w)
z.astype(np.complex64), x.astype(complex), w.astype(bool), np.where(x > 0, z, 0), np.where(x > 0, y, 1j)
np.zeros_like(z) + 1, np.ones_like(x, dtype=complex), np.full_like(w, 2j), np.zeros_like(z, dtype=float)
z.sum(), w.sum(0), z.mean(1, keepdims=True), z.var(), w.std(1, ddof=1), z.prod(0), z.any(), np.count_nonzero(w, 1)
np.nansum(np.log(x) * z, 0), np.nanmean(np.log(x) * z), np.nanvar(np.log(x) * z, 1), z.sum(where=x > 0)
np.linalg.norm(z), np.linalg.norm(w, 1, axis=1), np.average(z, 1, y * y), np.trace(z), np.trapezoid(z), np.gradient(u)
z.cumsum(1), w.cumsum(), z.cumprod(0), np.nancumsum(np.log(x) * z, 1), np.diff(z, prepend=1j), np.polyval(u[:4], w)
z @ u, z @ w.T, x @ u, z.conj().T @ x, np.dot(u, u), np.vdot(z, w), np.vecdot(z, w), np.outer(u, y), np.kron(u, w)
np.einsum("ij,kj,k->i", z, w, x[:, 0]), np.inner(z, z), np.tensordot(z, w), np.multiply.outer(u, y), np.add.reduce(z)
(z * 2).T[::2].copy(), (z + 1).reshape(4, -1) * 2, z[i], np.concatenate([z, x]), np.roll(w, 1)
np.pad(z, 1), np.stack([u, u]), z.conj() * 2, np.conj(w), abs(z) ** 2
(np.abs(np.exp(1j * x).mean(0)) ** 2).sum(), z.sum() * 2, z - z.mean(), z[0, 0] * u, np.split(z * 2, 2)[1] + 1
z *= w; z[1:] += z[:-1]; w[:] = z * 2; z[x > 1] = 0; z.real *= 2; np.exp(u, out=u); z
out = z * 2; out += 1; out[1:-1] = x[1:-1]; out[x > 0] = 1j; out.imag[0] = 0; out
"""

TIMES = """
t - t[::-1], t + d, days + 1, days - start, d + d[0], d - np.timedelta64(1, "h"), -d, abs(d), np.sign(d)
d * 3, d * x, 0.5 * d, d / 7, d // -7, d / 0, d / x, d / d[0], d // d[0], d % d[0], d / np.timedelta64(1, "D")
t < start, t == t, t != t[0], d >= d[0], np.isnat(t), np.isnan(d), np.isfinite(days)
np.maximum(t, t[0]), np.minimum(d, d[0]), np.fmax(t, t[0]), np.fmin(days, start), np.where(x > 0, days, start)
[t.astype(f"M8[{unit}]") for unit in ("us", "s", "15m", "D", "W", "M", "Y")]
days.astype("M8[M]"), days.astype("M8[M]").astype("M8[D]"), days.astype("M8[Y]").astype("M8[h]")
days.astype("M8[M]") < start
t.astype(np.int64), i.astype("M8[D]"), d.astype("m8[m]"), d.astype(float), i.astype("m8[Y]").astype("m8[M]")
t.min(0), t.max(0), t.max(), t.argmin(0), t.argmax(0), np.nanmax(t, 1), np.nanmin(t), np.ptp(t, 0)
d.sum(0), d.mean(0), d.cumsum(0), np.diff(t), np.clip(days, start, None), np.zeros_like(d)
t[i], np.concatenate([t, t]), np.roll(days, 1, 1), np.searchsorted((fold.arange(99) * 999).astype("M8[D]"), days)
t += d; days[0] = days[1] + 1; d *= 2; t
"""


@pytest.mark.parametrize("source", (COMPLEX + TIMES).replace("\n\n", "\n").strip().split("\n"))
def test_compiles_whole_and_agrees_with_numpy(source):
    check(source, ARRAYS)


MATHS = (
    "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"
)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", [*MATHS.split(), "sign", "reciprocal"])
def test_maths_over_the_whole_plane(name, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny * 8, 1e-20, 1e-5, 0.3, 0.99, 1, 1.01, 2.5, 15, 40, 1e5, 1e15, limits.max / 2, np.inf]
    parts = np.array([*sizes, *(-size for size in map(float, sizes)), np.nan], limits.dtype)
    z = np.empty((len(parts),) * 2, dtype)
    z.real, z.imag = parts[:, None], parts
    function = getattr(np, name)
    with np.errstate(all="ignore"):
        # Before NumPy 2.6, the reciprocal of zero has no infinite part.
        expected = np.where(z == 0, 1 / z, function(z)) if name == "reciprocal" else function(z)
        actual = fold.fuse(function, strict=True)(z)
        size = np.fmax(*(np.where(np.isfinite(part), abs(part), 0) for part in (expected.real, expected.imag)))
        size = np.fmax(size, name == "log1p")  # NumPy adds the 1 first, and so loses the digits of a small number.
        tolerance = 16 * limits.eps * size + limits.tiny
        for ours, theirs in ((actual.real, expected.real), (actual.imag, expected.imag)):
            agrees = (abs(ours - theirs) <= tolerance) | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            # Beside a NaN, C99 leaves the sign of the other part open.
            agrees |= np.isnan(expected) & (abs(ours) == abs(theirs))
            assert agrees.all(), list(zip(z[~agrees], actual[~agrees], expected[~agrees], strict=True))[:6]


def test_log1p_keeps_the_digits_of_a_small_number():
    found = fold.fuse(np.log1p, strict=True)(np.array([1e-20 + 1e-30j]))
    assert_same((found.real, found.imag), (np.array([1e-20]), np.array([1e-30])), ulps=2)


def test_named_functions_take_complex_numbers():
    z = np.array([2j, -2j, 1, -1])
    assert fold.var(z) == fold.var(da.from_array(z, chunks=3)).compute() == 2.5
    z = ARRAYS["z"]
    assert_same((fold.sum(z), fold.mean(z, 0), fold.cumsum(z, 1)), (z.sum(), z.mean(0), z.cumsum(1)))
    assert_same(fold.sum(z, 0, out=np.empty(20, complex)), z.sum(0))
    lazy = fold.fuse(lambda z: (z - z.mean(0)) * 1j)(da.from_array(z, 4))
    assert_same(lazy.compute(), (z - z.mean(0)) * 1j)


def test_times_keep_their_nanoseconds_beside_nat():
    times = np.array(["NaT", "2031-07-09T01:02:03.987654321", "2031-07-09T01:02:03.987654320"], "datetime64[ns]")
    assert fold.nanmax(times) == fold.nanmax(da.from_array(times, 2)).compute() == times[1]
    assert np.isnat(fold.max(times))


def test_what_has_no_meaning_for_them_is_refused_by_name():
    with pytest.raises(TypeError, match="max of complex numbers"):
        fold.max(ARRAYS["z"])
    with pytest.raises(TypeError, match="complex128"):
        fold.softmax(ARRAYS["z"])
    with pytest.raises(TypeError):
        fold.fuse(lambda t: t + t)(ARRAYS["t"])


def test_breaks_and_results_keep_the_dtypes():
    check(
        "np.fft.ifft(np.fft.fft(x) * u).real * 2, np.sort(t + d) - start, (z * 2).max(), (t + d)[0, 0]",
        ARRAYS,
        strict=False,
    )
    out = np.empty((6, 20), np.complex64)
    assert fold.fuse(lambda z: z * 2)(ARRAYS["z"], out=out) is out
    assert_array_equal(out, (ARRAYS["z"] * 2).astype(np.complex64))
    assert fold.explain(lambda z, t: (z * z, t - t), ARRAYS["z"], ARRAYS["t"]).to_dict()["breaks"] == []


@pytest.mark.parametrize("source", ["a + 1j", "a[:, None] + 1j * b", "np.concatenate([a * 1j, b])", "(a * 1j).sum()"])
def test_the_parts_of_a_lazy_result_may_have_different_chunks(source):
    function, a = function_of(source, "ab"), np.arange(6.0)
    assert_same(fold.fuse(function)(da.from_array(a, 3), da.from_array(a, 2)).compute(), function(a, a))


def test_lazy_dates_are_not_quietly_unequal_to_text():
    with pytest.raises(TypeError, match="a comparison with '1970-01-02'"):
        fold.fuse(lambda t: t == "1970-01-02")(da.from_array(np.arange(6).astype("M8[D]")))


def test_complex_numbers_at_the_ends_of_the_range():
    arrays = {"z": np.array([complex(np.inf, np.nan), 1]), "w": np.array([1e-320, -128.0001], complex)}
    check(
        "np.linalg.norm(z), np.reciprocal(w).imag, (w**-1).imag, np.isclose(w, k)", arrays | {"k": np.int8([0, -128])}
    )


def test_a_product_that_overflows_is_infinite():
    z = np.array([1e200 + 1e100j, 1e200 + 1e200j, -1e300 + 1e10j])
    square = fold.fuse(lambda z: z * z, strict=True)(z)
    assert square.real.tolist() == [np.inf, -np.inf, np.inf]
    assert square.imag.tolist() == [2e300, np.inf, -np.inf]


def test_numpy_takes_over_a_long_loop_on_a_few_complex_numbers():
    def turn(z, w):
        for _ in range(600):
            z *= w

    z = np.ones(3, complex)
    assert [found.operation for found in fold.explain(turn, z, z * 1j).breaks] == ["small operations"]
    fold.fuse(turn)(z, z * 1j)
    assert_same(z, np.ones(3, complex), ulps=0)
