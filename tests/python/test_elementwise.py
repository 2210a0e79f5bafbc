"""Every element-wise function against NumPy: result dtypes, and values at the edges."""

import itertools
import operator
import os
import subprocess
import sys

import numpy as np
import pytest
from reference import DTYPES, FLOATS, bfloat16, finfo, is_float
from scipy import special

import tilefold as fold

pytestmark = [pytest.mark.conformance, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def names(*lines):
    return " ".join(lines).split()


EXACT_UNARY = names(
    "negative positive absolute fabs sign square sqrt floor ceil trunc rint",
    "isnan isinf isfinite signbit logical_not invert",
)
EXACT_BINARY = names(
    "add subtract multiply divide floor_divide remainder fmod copysign minimum maximum fmin fmax",
    "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor",
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift",
)
ROUNDED = names(
    "exp exp2 expm1 log log2 log10 log1p sin cos tanh power logaddexp logaddexp2 float_power cbrt hypot",
    "tan arcsin arccos arctan arctan2 sinh cosh arcsinh arccosh arctanh degrees rad2deg radians deg2rad",
)
OF_THE_FORMAT = names("heaviside nextafter spacing frexp modf divmod")
SPECIAL = names("erfc erfinv ndtr ndtri log_ndtr gammaln logit log_expit xlogy xlog1py entr rel_entr")
NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != bfloat16]


def edges(dtype):
    if dtype == np.bool_:
        return np.array([False, True])
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -7, limits.min, limits.min + 1, limits.max]
        return np.array([value for value in values if value >= limits.min], dtype)
    limits = finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1000.5, limits.max, limits.tiny, limits.smallest_subnormal, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], np.float64).astype(dtype)


def planned_dtype(function, *arguments):
    try:
        (kernel,) = fold.explain(function, *arguments).kernels
    except TypeError:
        return TypeError
    return kernel.result.dtype


def numpy_dtype(function, *arguments):
    try:
        return function(*arguments).dtype
    except TypeError:
        return TypeError


@pytest.mark.parametrize(
    "name",
    [*EXACT_UNARY, *EXACT_BINARY, *ROUNDED, *names("reciprocal heaviside nextafter spacing ldexp bitwise_count")],
)
def test_promotes_as_numpy_does(name):
    function = getattr(np, name)
    # NumPy refuses `+` of bools until 2.6, and it is a break from then on.
    arrays = [np.ones(2, dtype) for dtype in NUMPY_DTYPES if (name, np.dtype(dtype).kind) != ("positive", "b")]
    others = [[*arrays, True, 2, 2.0, np.float32(2), np.int16(2)]] * (function.nin - 1)
    for operands in itertools.product(arrays, *others):
        assert planned_dtype(function, *operands) == numpy_dtype(function, *operands), operands


def test_bfloat16_promotes_like_float16():
    x = np.ones(2, bfloat16)
    others = [2.5, x, np.int8(1), np.int16(1), np.float16(1), np.int32(1)]
    expected = [bfloat16, bfloat16, bfloat16, np.float32, np.float32, np.float64]
    assert [planned_dtype(operator.mul, x, other) for other in others] == expected


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "uint64", "float32", "float64"])
def test_exact_functions_at_the_edges(dtype):
    x = edges(np.dtype(dtype))
    calls = [(getattr(np, name), 1) for name in EXACT_UNARY] + [(getattr(np, name), 2) for name in EXACT_BINARY]
    calls = [(function, n) for function, n in calls if numpy_dtype(function, *[x] * n) is not TypeError]

    def apply_all(a, b):
        return {function.__name__: function(*(a, b)[:n]) for function, n in calls}

    a, b = (grid.ravel() for grid in np.meshgrid(x, x))
    results = fold.fuse(apply_all)(a, b)
    for name, right in apply_all(a, b).items():
        np.testing.assert_array_equal(results[name], right, err_msg=name, strict=True)
        if right.dtype.kind == "f" and name not in ("minimum", "maximum", "fmin", "fmax"):
            is_zero = right == 0
            np.testing.assert_array_equal(np.signbit(results[name][is_zero]), np.signbit(right[is_zero]), err_msg=name)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ROUNDED)
def test_rounded_functions_at_the_edges(name, dtype):
    function = getattr(np, name)
    operands = [grid.ravel() for grid in np.meshgrid(*[edges(dtype)] * function.nin)]
    result = fold.fuse(function)(*operands).astype(np.float64)
    right = function(*(x.astype(np.float64) for x in operands))
    right = right if name == "float_power" else right.astype(dtype).astype(np.float64)
    limits = finfo(dtype)
    # The two terms of logaddexp may cancel.
    floor = limits.eps if name.startswith("logaddexp") else limits.smallest_subnormal
    np.testing.assert_allclose(result, right, rtol=4 * float(limits.eps), atol=float(floor))
    np.testing.assert_array_equal(np.signbit(result[right == 0]), np.signbit(right[right == 0]))


def strictly(function, *operands):
    return fold.fuse(function, strict=True)(*operands)


def assert_identical(result, right):
    """Values, dtypes and the signs of zeros, also of several results."""
    for ours, theirs in zip(*(x if type(x) is tuple else (x,) for x in (result, right)), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours.astype(np.float64), theirs.astype(np.float64), strict=True)
        np.testing.assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))


def any_floats(dtype, rng):
    return np.concatenate([edges(dtype), np.frombuffer(rng.bytes(2000 * dtype.itemsize), dtype)])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint32"])
@pytest.mark.parametrize("name", OF_THE_FORMAT)
def test_functions_of_the_format_are_exact(name, dtype, rng):
    function, dtype = getattr(np, name), np.dtype(dtype)
    operands = [grid.ravel() for grid in np.meshgrid(*[edges(dtype)] * function.nin)]
    if is_float(dtype):
        operands = [np.concatenate([x, any_floats(dtype, rng)]) for x in operands]
    expected = function(*operands)
    if name == "nextafter" and dtype == np.float16:  # Between the two zeros, NumPy before 2.5 gives the first.
        expected = np.where(operands[0] == operands[1], operands[1], expected)
    assert_identical(strictly(function, *operands), expected)


def test_neighbours_of_bfloat16(rng):
    x, y = any_floats(np.dtype(bfloat16), rng), rng.permutation(any_floats(np.dtype(bfloat16), rng))
    assert_identical(strictly(np.nextafter, x, y), np.nextafter(x, y))
    assert_identical(strictly(np.spacing, np.array([1, -3], bfloat16)), np.array([2**-7, -(2**-6)], bfloat16))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_ldexp_rounds_once(dtype, rng):
    x = any_floats(np.dtype(dtype), rng)
    reach = 3 * np.finfo(dtype).maxexp
    exponents = np.append(rng.integers(-reach, reach, 100), [0, 2**40, -(2**63)])[:, None]
    assert_identical(strictly(np.ldexp, x, exponents), np.ldexp(x, exponents))
    assert_identical(strictly(lambda n: np.ldexp(3, n), exponents), np.ldexp(3, exponents))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if not is_float(dtype)], ids=str)
def test_bitwise_count(dtype, rng):
    x = np.concatenate([edges(dtype), rng.integers(-(2**63), 2**63, 200).astype(dtype)])
    assert_identical(strictly(np.bitwise_count, x), np.bitwise_count(x))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "iu"], ids=str)
def test_integer_division_and_powers_of_any_size(dtype, rng):
    a, b = np.frombuffer(rng.bytes(8000 * dtype.itemsize), dtype).reshape(2, -1)
    b = b >> rng.integers(0, 8 * dtype.itemsize, b.size).astype(dtype)
    a, b = (np.concatenate([grid.ravel(), x]) for grid, x in zip(np.meshgrid(*[edges(dtype)] * 2), (a, b), strict=True))

    def apply_all(a, b):
        return a // b, a % b, np.fmod(a, b), a ** np.maximum(b, 0)

    assert_identical(strictly(apply_all, a, b), apply_all(a, b))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "float64"])
def test_functions_that_are_no_ufuncs(dtype):
    x = edges(np.dtype(dtype))
    for function in (np.fix, np.isposinf, np.isneginf):
        assert_identical(strictly(function, x), function(x))
    x = x[~(np.abs(x) > 1e4)]
    result, right = strictly(np.sinc, x), np.sinc(x)
    np.testing.assert_allclose(result, right, rtol=0, atol=2 * np.finfo(right.dtype).eps, strict=True)


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="new in NumPy 2.2")
def test_products_of_matrices_and_vectors(rng):
    matrix, vector = rng.integers(-9, 9, (2, 1, 4, 4)), rng.integers(-9, 9, (3, 4))
    assert_identical(strictly(np.matvec, matrix, vector), np.matvec(matrix, vector))
    assert_identical(strictly(np.vecmat, vector, matrix), np.vecmat(vector, matrix))
    with pytest.raises(ValueError, match="dimensions"):
        strictly(np.matvec, vector[0], vector[0])


def test_two_results_go_to_two_outs():
    def formula(x):
        whole, rest = x + 0, x * 0
        np.divmod(whole, 4, out=(whole, rest), where=x > 2)
        mantissa, exponent = np.frexp(x * 1.5, out=(None, np.zeros_like(x)))
        return whole, rest, mantissa, exponent

    x = np.arange(10)
    assert_identical(fold.fuse(formula)(x), formula(x))
    # For chunked arrays, the whole function runs on tracers.
    chunked = pytest.importorskip("dask.array").from_array(x, chunks=4)
    assert_identical(tuple(part.compute() for part in fold.fuse(formula)(chunked)), formula(x))


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_promote_as_scipy_does(name):
    function = getattr(special, name)
    arrays = [np.ones(2, dtype) for dtype in DTYPES]
    others = [[*arrays, True, 2, 2.0, np.float32(2)]] * (function.nin - 1)
    for operands in itertools.product(arrays, *others):
        for ordered in (operands, operands[::-1]):
            assert planned_dtype(function, *ordered) == numpy_dtype(function, *ordered), ordered


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_at_the_edges(name, dtype):
    function, limits, x = getattr(special, name), np.finfo(dtype), edges(np.dtype(dtype))
    if name == "gammaln":
        x = x[np.abs(x) != limits.smallest_subnormal]  # SciPy's overflows there.
    operands = [grid.ravel() for grid in np.meshgrid(*[x] * function.nin)]
    result, right = strictly(function, *operands), function(*(x.astype(np.float64) for x in operands)).astype(dtype)
    np.testing.assert_allclose(result, right, rtol=64 * limits.eps, atol=2 * limits.smallest_subnormal, strict=True)
    np.testing.assert_array_equal(np.signbit(result[right == 0]), np.signbit(right[right == 0]))


def test_special_functions_in_scipys_array_api_mode():
    code = f"""
import numpy as np, tilefold as fold
from scipy import special
def formula(x):
    return sum(getattr(special, name)(*[x, x * x][: 1 + (name[0] in "xr")]) for name in {SPECIAL})
x = np.linspace(0.1, 0.9, 9)
np.testing.assert_allclose(fold.fuse(formula, strict=True)(x), formula(x), rtol=1e-12)
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_of_any_size_are_exact(dtype, rng):
    a, b = (rng.standard_normal((2, 5000)) * 2.0 ** rng.integers(-40, 40, (2, 5000))).astype(dtype)
    for function in (np.fmod, np.remainder, np.floor_divide):
        np.testing.assert_array_equal(fold.fuse(function)(a, b), function(a, b))


@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4])
def test_constant_powers(exponent):
    x = edges(np.dtype(np.float32))
    np.testing.assert_allclose(fold.fuse(lambda x: x**exponent)(x), x**exponent, rtol=3e-7, atol=2e-45)


def test_whole_results_are_exact():
    powers = 10.0 ** np.arange(23)
    np.testing.assert_array_equal(fold.fuse(np.log10)(powers), np.arange(23))
    np.testing.assert_array_equal(fold.fuse(np.log10)(np.float32(powers[:11])), np.arange(11))
    np.testing.assert_array_equal(fold.fuse(np.power)(10.0, np.arange(23.0)), powers)
    np.testing.assert_array_equal(fold.fuse(np.power)(np.arange(999.0), 3.0), np.arange(999) ** 3)
    np.testing.assert_array_equal(fold.fuse(np.log2)(2.0 ** np.arange(-1074, 1024)), np.arange(-1074, 1024))


def test_integer_powers():
    x, y = np.arange(-5, 6)[:, None], np.arange(70)
    np.testing.assert_array_equal(fold.fuse(np.power)(x, y), x**y)
    for exponent in (-1, y - 1):
        with pytest.raises(ValueError, match=r"negative.* power"):
            fold.fuse(np.power)(x, exponent)


@pytest.mark.parametrize("compare", [np.less, np.less_equal, np.equal, np.not_equal, np.greater])
def test_integers_compare_exactly(compare):
    unsigned, signed = edges(np.dtype(np.uint64))[:, None], edges(np.dtype(np.int64))
    for a, b in [(unsigned, signed), (signed, unsigned), (unsigned, -1), (np.uint8([0, 44]), 300), (signed, 2**63)]:
        np.testing.assert_array_equal(fold.fuse(compare)(a, b), compare(a, b))
    np.testing.assert_array_equal(fold.fuse(lambda x: compare(x, 300))(np.uint8([44])), compare(np.uint8([44]), 300))


def test_a_python_integer_must_fit():
    add = fold.fuse(operator.add)
    assert add(np.int8([1]), 126) == 127
    with pytest.raises(ValueError, match="300 out of bounds for int8"):
        add(np.int8([1]), 300)
    np.testing.assert_array_equal(fold.fuse(np.clip)(np.uint8([0, 255]), -5, 300), [0, 255])


def test_casts_saturate():
    x = np.array([np.nan, -np.inf, -129, -128.9, -0.9, 127.9, 128, 3e9, 1e30])
    narrow, wide = fold.fuse(lambda x: (x.astype(np.int8), x.astype(np.uint32)))(x)
    assert narrow.tolist() == [0, -128, -128, -128, 0, 127, 127, 127, 127]
    assert wide.tolist() == [0, 0, 0, 0, 0, 127, 128, 3 * 10**9, 2**32 - 1]


def test_halves_are_rounded_only_at_an_output_or_a_cast():
    x = np.float16([1000])
    assert fold.fuse(lambda x: x * x / x)(x) == 1000
    assert fold.fuse(lambda x: (x * x).astype(np.float16) / x)(x) == np.inf
    assert fold.fuse(lambda x: (x * x).sum() / 1000)(x).dtype == np.float16
    assert fold.fuse(lambda x: x == 0.1)(np.float16([0.1]))
    assert fold.fuse(lambda x, top: np.clip(x, 0, top) == top)(x, 0.1)
    assert fold.fuse(lambda x: np.nan_to_num(x * x))(x) == 65504
