"""The maths functions keep to the bounds in docs/accuracy.md. `scripts/measure_ulps.py` tries every float32."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "scripts"))
from measure_ulps import FUNCTIONS, samples, worst_error  # noqa: E402


def stated_bound(name):
    rows = re.findall(r"^\| (`.*`) \| ([\d.]+) \|", (ROOT / "docs/accuracy.md").read_text(), re.MULTILINE)
    (bound,) = (float(bound) for names, bound in rows if f"`{name}`" in names)
    return bound


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_stated_bound(name, dtype, rng):
    assert worst_error(name, samples(name, dtype, 40_000, rng)) <= stated_bound(name)


def test_sine_and_cosine_next_to_multiples_of_a_quarter_turn():
    # The last is the float64 that lies closest to one.
    angles = np.append(np.pi / 2 * np.outer(np.arange(1, 200), 10.0 ** np.arange(16)), 6381956970095103 * 2.0**797)
    for name in ("sin", "cos"):
        assert worst_error(name, [angles]) <= stated_bound(name)
        assert worst_error(name, [np.float32(np.pi / 2 * np.arange(200_000))]) <= stated_bound(name)
