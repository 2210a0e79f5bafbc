"""Each error names the operation, the value and what was expected."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import tilefold as fold

X = np.ones((3, 4), np.float32)
READ_ONLY = np.broadcast_to(np.float32(0), (4,))
OVERLAPPING = np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (4,), (0,))


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("sum", {"axis": 2}, AxisError, "axis 2"),
        ("sum", {"axis": -3}, AxisError, "axis -3"),
        ("sum", {"axis": 2**70}, ValueError, f"axis is {2**70}, which overflows"),
        ("sum", {"dtype": "nope"}, TypeError, "dtype is 'nope'"),
        ("argmax", {"out": np.empty((), np.float16)}, TypeError, "float16; expected an integer"),
        ("sum", {"axis": (0, 0, 5)}, AxisError, "axis 5"),
        ("sum", {"axis": (1, -1)}, ValueError, "axis"),
        ("sum", {"axis": 1.0}, TypeError, r"axis is 1\.0; expected an integer"),
        ("sum", {"axis": True}, TypeError, "axis is True"),
        ("sum", {"axes": 0}, TypeError, "no argument 'axes'"),
        ("max", {"dtype": float}, TypeError, "no argument 'dtype'"),
        ("sum", {"dtype": complex}, TypeError, "complex128"),
        ("var", {"dtype": int}, TypeError, "int64; expected a floating-point"),
        ("sum", {"where": np.ones(4)}, TypeError, "float64; expected bool"),
        ("sum", {"where": np.ones(3, bool)}, ValueError, r"\(3,\).*\(3, 4\)"),
        ("sum", {"where": np.ones((2, 3, 4), bool)}, ValueError, r"\(2, 3, 4\)"),
        ("sum", {"axis": 0, "out": np.empty(3)}, ValueError, r"\(3,\); expected \(4,\)"),
        ("sum", {"axis": 0, "out": np.empty(4, int)}, TypeError, "int64, which cannot hold a float32"),
        ("sum", {"axis": 0, "out": READ_ONLY}, ValueError, "read-only"),
        ("sum", {"axis": 0, "out": OVERLAPPING}, ValueError, "overlap"),
        ("sum", {"axis": 0, "out": [0] * 4}, TypeError, "out is a list"),
        ("sum", {"initial": "1"}, TypeError, "initial is '1'"),
        ("max", {"x": np.ones(2, np.uint8), "initial": 256}, ValueError, "256, which uint8 cannot hold"),
        ("sum", {"x": [1, 2], "initial": 0.5}, ValueError, r"0\.5, which int64 cannot hold"),
        ("std", {"ddof": 1, "correction": 1}, ValueError, "both"),
        ("nansum", {"min_count": -1}, ValueError, "min_count is -1"),
        ("vector_norm", {"ord": float("nan")}, ValueError, "ord is nan"),
        ("max", {"x": np.ones((0, 2)), "axis": 0}, ValueError, "no elements.*initial"),
        ("sum", {"x": [[1], [1, 2]]}, ValueError, "x is not an array"),
        ("sum", {"x": np.ones((1,) * 33)}, ValueError, "33 dimensions.*at most 32"),
        ("sum", {"x": np.broadcast_to(1.0, (2**55, 2)), "axis": 1}, MemoryError, "cannot allocate"),
    ],
)
def test_bad_argument(name, arguments, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(fold, name)(**{"x": X} | arguments)
    assert fold.sum(X) == 12


@pytest.mark.parametrize("dtype", ["clongdouble", "longdouble", "object", "U1", "V4"])
def test_unsupported_dtype_is_named(dtype):
    with pytest.raises(TypeError) as raised:
        fold.mean(np.zeros(3, dtype))
    assert str(raised.value).startswith(f"mean: dtype {np.dtype(dtype)} is not supported")


def test_only_x_and_axis_are_positional():
    with pytest.raises(TypeError, match="only x and axis"):
        fold.sum(X, 0, np.float64)
    with pytest.raises(TypeError, match="'x' is missing"):
        fold.sum()


def test_users_text_is_no_format_string():
    with pytest.raises(TypeError, match=r"'%s \{\} %n'"):
        fold.sum(X, axis="%s {} %n")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"threads": 0}, ValueError, "threads is 0; expected 1 to 1024"),
        ({"threads": 2**70}, ValueError, f"threads is {2**70}, which overflows"),
        ({"threads": 1.5}, TypeError, r"threads is 1\.5"),
        ({"backend": "gpu"}, ValueError, "no back end 'gpu'"),
        ({"platform": "tpu"}, ValueError, "no platform 'tpu'"),
        ({"platform": 3}, TypeError, "platform is 3"),
    ],
)
def test_bad_option(options, error, message):
    with pytest.raises(error, match=message):
        fold.set_options(**options)


@pytest.mark.parametrize(
    "variable", [{"TILEFOLD_THREADS": "many"}, {"TILEFOLD_BACKEND": "many"}, {"TILEFOLD_CPU": "many"}], ids=str
)
def test_bad_environment_variable(run_python, variable):
    code = "import pytest; pytest.raises(ValueError, fold.sum, [1]).match(\"'many'; expected\")"
    run_python(code, **variable)
