"""Hypothesis over the public functions against NumPy, with any values. TILEFOLD_TEST_CASES lengthens the run."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.lib.stride_tricks import sliding_window_view
from reference import REDUCTIONS, numpy_function

import tilefold as fold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
cases = settings(max_examples=int(os.environ.get("TILEFOLD_TEST_CASES", "80")))
DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", ">f4", "f8"]


@st.composite
def views(draw, dtypes=DTYPES, min_side=0):
    """Floats are quarters, whose sums are exact, and special values."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    quarters = st.integers(-16, 16).map(lambda n: n / 4) | st.sampled_from([np.nan, np.inf, -np.inf, -0.0])
    shape = draw(arrays.array_shapes(max_dims=3, min_side=min_side, max_side=draw(st.sampled_from([4, 21]))))
    x = draw(arrays.arrays(dtype, shape, elements=quarters if dtype.kind == "f" else None))
    x = x[tuple(slice(None, None, draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape)]
    return x.transpose(draw(st.permutations(range(x.ndim))))


def widened(x):
    return x.astype(np.float64) if x.dtype.kind == "f" else x


def assert_agrees(result, right, dtype=None, scale=1):
    result, right = np.asarray(result), np.asarray(right)
    assert (result.shape, result.dtype) == (right.shape, dtype or result.dtype)
    if result.dtype.kind != "f":
        return np.testing.assert_array_equal(result, right)
    slack = 16 * float(np.finfo(result.dtype).eps)
    np.testing.assert_allclose(widened(result), widened(right.astype(result.dtype)), rtol=slack, atol=slack * scale)


def magnitude(x):
    return max(np.abs(x[np.isfinite(x)].astype(float)).max(initial=0), 1)


@cases
@given(st.sampled_from([name for name in REDUCTIONS if "prod" not in name]), views(), st.booleans(), st.data())
def test_reductions(name, x, keepdims, data):
    axis = data.draw(
        st.none() | (st.integers(-x.ndim, x.ndim - 1) if "arg" in name else arrays.valid_tuple_axes(x.ndim))
    )
    options = {"axis": axis, "keepdims": keepdims}
    if name in ("sum", "mean", "any", "all") and data.draw(st.booleans()):
        options["where"] = data.draw(arrays.arrays(bool, x.shape[-1:]))
    try:
        dtype = np.asarray(numpy_function(name)(x, **options)).dtype.newbyteorder("=")
    except ValueError:
        if name != "vector_norm" or x.size:
            with pytest.raises(ValueError, match=name):
                getattr(fold, name)(x, **options)
        return
    result, right = getattr(fold, name)(x, **options), numpy_function(name)(widened(x), **options)
    if name.startswith("nanarg") and x.dtype.kind == "f" and np.isinf(x).any():
        return  # NumPy may give the place of a NaN then.
    assert_agrees(result, right, dtype, magnitude(x) ** (2 if "var" in name else 1))


@cases
@given(st.sampled_from(["cumsum", "nancumsum", "cummax", "cummin"]), views(), st.booleans(), st.data())
def test_scans(name, x, reverse, data):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    function = {"cummax": np.maximum.accumulate, "cummin": np.minimum.accumulate}.get(name) or getattr(np, name)
    turned = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    right, dtype = turned(function(turned(widened(x)), axis)), function(x, axis).dtype.newbyteorder("=")
    assert_agrees(getattr(fold, name)(x, axis, reverse=reverse), right, dtype)


@cases
@given(views(["f2", "f4", "f8"], min_side=1), st.data())
def test_normalisations(x, data):
    axis, wide = data.draw(arrays.valid_tuple_axes(x.ndim, min_size=1)), widened(x)
    exponentials = np.exp(wide - wide.max(axis, keepdims=True))
    assert_agrees(fold.softmax(x, axis), exponentials / exponentials.sum(axis, keepdims=True), x.dtype)
    centred = wide - wide.mean(axis, keepdims=True)
    assert_agrees(fold.layer_norm(x, axis=axis, eps=1), centred / np.sqrt(wide.var(axis, keepdims=True) + 1), x.dtype)
    squares = (wide * wide).mean(axis, keepdims=True)
    assert_agrees(fold.rms_norm(x, axis=axis, eps=1), wide / np.sqrt(squares + 1), x.dtype)


@cases
@given(st.sampled_from(["sum", "mean", "min", "max", "var"]), views(["i1", "f4", "f8"], min_side=1), st.data())
def test_windows_and_groups(name, x, data):
    function, scale = getattr(np, f"nan{name}"), magnitude(x) ** 2
    window = data.draw(st.integers(1, x.shape[-1]))
    windows = sliding_window_view(x.astype(float), window, -1)
    right = np.where(np.isnan(windows).all(-1), np.nan, function(windows, -1))
    assert_agrees(getattr(fold, f"move_{name}")(x, window, 1)[..., window - 1 :], right, scale=scale)

    labels = np.unique(data.draw(arrays.arrays(int, x.shape[-1], elements=st.integers(0, 3))), return_inverse=True)[1]
    right = np.stack([function(widened(x)[..., labels == group], -1) for group in range(labels.max() + 1)], -1)
    assert_agrees(getattr(fold, f"group_{name}")(x, labels), right, scale=scale)


UFUNCS = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder"]
UFUNCS += ["minimum", "maximum", "less", "equal", "logical_xor", "copysign"]


@cases
@given(st.sampled_from(UFUNCS), st.sampled_from(DTYPES), st.sampled_from(DTYPES), st.data())
def test_arithmetic_and_promotion(name, first, second, data):
    shapes = data.draw(arrays.mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=3, max_side=9))
    a, b = (data.draw(arrays.arrays(*given)) for given in zip((first, second), shapes.input_shapes, strict=True))
    function = fold.fuse(lambda a, b: getattr(np, name)(a, b))
    try:
        right = getattr(np, name)(a, b)
    except TypeError:
        with pytest.raises(TypeError):
            function(a, b)
        return
    np.testing.assert_array_equal(function(a, b), right, strict=True)
