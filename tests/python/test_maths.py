"""The maths functions keep to the bounds in docs/accuracy.md. `scripts/measure_ulps.py` tries every float32."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import tilefold as fold

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "scripts"))
from measure_ulps import BY_MPMATH, FUNCTIONS, OF_TWO, samples, worst_error  # noqa: E402


def stated_bound(name):
    rows = re.findall(r"^\| (`.*`) \| ([\d.]+) \|", (ROOT / "docs/accuracy.md").read_text(), re.MULTILINE)
    (bound,) = (float(bound) for names, bound in rows if f"`{name}`" in names)
    return bound


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_stated_bound(name, dtype, rng):
    count = 200 if name in BY_MPMATH and dtype == np.float64 else 40_000
    assert worst_error(name, samples(name, dtype, count, rng)) <= stated_bound(name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_code_has_the_bits_of_the_interpreter(name, dtype, rng):
    function, operands = FUNCTIONS[name][0], samples(name, dtype, 100, rng)
    with fold.options(backend="interp"):
        right = function(*operands)
    np.testing.assert_array_equal(function(*operands), right)


@pytest.mark.parametrize("backend", ["cuda-sim", "ascend-sim"])
def test_on_models_of_accelerators(backend, rng):
    names = ("arctan2", "arcsin", "sinh", "arccosh", "cbrt", "hypot", "log_ndtr", "ndtri", "gammaln", "rel_entr")

    @fold.fuse(strict=True)
    def apply_all(x, y):
        return [FUNCTIONS[name][0](*(x, y)[: 1 + (name in OF_TWO)]) for name in names]

    (x,) = samples("exp", np.float32, 30, rng)
    right = apply_all(x, x[::-1].copy())
    with fold.options(backend=backend):
        results = apply_all(x, x[::-1].copy())
    for name, result, expected in zip(names, results, right, strict=True):
        # These two use the logarithm, for which Ascend has an instruction.
        is_close = backend == "ascend-sim" and name in ("ndtri", "gammaln")
        np.testing.assert_allclose(result, expected, rtol=1e-6 * is_close, atol=1e-6 * is_close, err_msg=name)


def test_roots_of_whole_powers_are_exact():
    for x in (np.arange(-255, 256, dtype=np.float32), np.arange(200_000.0)):
        np.testing.assert_array_equal(FUNCTIONS["cbrt"][0](x * x * x), x)
        np.testing.assert_array_equal(FUNCTIONS["hypot"][0](3 * x, 4 * x), 5 * np.abs(x))


def test_sine_and_cosine_next_to_multiples_of_a_quarter_turn():
    # The last is the float64 that lies closest to one.
    angles = np.append(np.pi / 2 * np.outer(np.arange(1, 200), 10.0 ** np.arange(16)), 6381956970095103 * 2.0**797)
    for name in ("sin", "cos", "tan"):
        assert worst_error(name, [angles]) <= stated_bound(name)
        assert worst_error(name, [np.float32(np.pi / 2 * np.arange(200_000))]) <= stated_bound(name)
