"""Seeded random formulas that join, shift, index, count, sort and contract, compiled whole and beside NumPy.

TILEFOLD_TEST_CASES lengthens the run. A failure prints the formula.
"""

import os
import random
import warnings

import numpy as np
import pytest
from beside_numpy import check, function_of

import tilefold as fold

FIRST = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TILEFOLD_TEST_CASES", "150")))

# The data are small whole numbers, so that every step is exact in every dtype. `i` holds indices.
FOR_ANY_DTYPE = """
np.concatenate([{x}, {y}], {axis}); np.stack([{x}, {y}], {axis})[{key}]; np.roll({x}, {n}, {axis}); np.roll({x}, -{n})
np.pad({x}, ({n}, 1), 'edge'); np.pad({x}, 1, 'reflect'); np.pad({x}, (0, {n}), 'wrap'); np.tile({x}, (2, 1))
np.repeat({x}, 2, {axis}); {x}[{key}]; {x}.T; {x}[i]; {x}[:, i]; {x}[i, i[::-1]]; {x}[i[:, None], i]; {x}.take(i)
np.take_along_axis({x}, i[:, None], {axis}); {x}.diagonal(); windows({x}, 2, {axis})[..., {key}]; {x}.reshape(-1, 1)
np.where({x} == {y}, {x}, {y}); {x} + {y}; {x} - {y}[{key}]; np.diff({x}, axis={axis}); {x}.cumsum({axis})
{x}.sum({axis}, keepdims=True); windows({x}, 2, {axis}).sum(-1); np.append({x}, {y})
"""
FOR_NUMBERS = """
{x} * {y}; {x}.conj() * 2; np.pad({x}, {n}); np.kron({x}[:2], {y}[:3]); np.einsum('ij,kj->ik', {x}, {y})
np.einsum('ij,ji,j->i', {x}, {y}, {x}[0]); np.trace({x}) + {y}; np.inner({x}, {y}); np.polyval([1, 2], {x})
"""
FOR_REALS = """
np.searchsorted(i * 0 + fold.arange(len(i)), {x}); np.digitize({x}, [-1, 0, 4]); np.histogram({x}, 8, (-4, 4))[0]
np.bincount(i % 3, {x}[0, :1].repeat(len(i))); np.select([{x} > 1, {y} < 0], [{x}, {y}]); np.maximum({x}, {y})
np.median({x}, {axis}, keepdims=True) + {y}; np.nanmedian({x} * {y}, {axis}); np.sort({x} - {y}, {axis})[{key}]
np.quantile({x} * 1.0, (0.25, 1), {axis}); np.percentile({x}, i % 100, {axis}, method='lower'); np.sort({x}, None)
np.argsort({x}, {axis}, 'stable'); fold.top_k({x} + {y}, 2, {axis})[{n} % 2]; np.median(windows({x}, 2, {axis}), -1)
fold.move_median({x}, 2, 1, {axis}) - {y}; fold.group_median({x}, i % 2, num_groups=2, axis={axis})
{x} - np.median({y})
"""
WRITES = """
{x}[{key}] = {y}[{key}]; {x}[1:] += {x}[:-1]; {x}[1:-1] = {x}[2:] - {x}[:-2]; {x}[i] = {y}[i]; {x}[:, i] += {y}[:, i]
{x}[:, 1:] = {x}[:, :-1]; {x}[...] = np.roll({x}, 1, {axis})
"""
# The copy can be written and can hold the values. Anything else would be a break.
SCATTERS = [
    "{x} = {x}.astype(np.result_type({x}, {y})); np.add.at({x}, i, {y}[0])",
    "{x} = {x} + 0; np.maximum.at({x}, (i, i), 1)",
]
KEYS = [":", "1:", ":-1", "::-1", "::2", "0", "-1"]


def templates(text):
    return text.strip().replace("\n", "; ").split("; ")


def arrays_for(seed):
    rng = np.random.default_rng(seed)
    side = rng.choice([2, 3, 8, 19, 70])
    dtype = np.dtype(rng.choice(["i1", "i4", "i8", "f4", "f8", "c8", "c16", "m8[s]"]))

    def table():
        real, imag = rng.integers(-2, 3, (2, side, 2 * side))
        values = (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
        if dtype.kind == "m":
            values[rng.random(values.shape) < 0.02] = "NaT"
        return np.array(values[:, :side], order=rng.choice(["C", "F"]))

    return {"a": table(), "b": table(), "i": rng.integers(-side, side, side).astype(rng.choice(["i1", "i8"]))}


def formula_for(seed, arrays):
    """Built by trying each statement in NumPy."""
    choices, kind = random.Random(seed), arrays["a"].dtype.kind
    values = templates(FOR_ANY_DTYPE + (kind != "m") * FOR_NUMBERS.lstrip() + (kind in "if") * FOR_REALS.lstrip())
    updates = templates(WRITES) + (kind in "if") * SCATTERS
    lines = ["c = a + b"]
    for _ in range(choices.randint(3, 12)):
        x, y, target = choices.choices("abc", k=3)
        fields = dict(x=x, y=y, key=choices.choice(KEYS), axis=choices.randint(-1, 1), n=choices.randint(0, 3))
        line = choices.choice(updates) if choices.random() < 0.2 else f"{target} = {choices.choice(values)}"
        line = line.format(**fields)
        try:
            with warnings.catch_warnings(action="error"):
                results = function_of("; ".join([*lines, line, "a, b, c"]), arrays)(*map(np.copy, arrays.values()))
        except (ValueError, IndexError, TypeError, MemoryError, Warning):
            continue
        if all(x.ndim and 0 < x.size < 30_000 and (kind == "m" or abs(x).max() < 100) for x in results):
            lines.append(line)
    return "; ".join([*lines, "a, b, c"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_formula(seed):
    arrays = arrays_for(seed)
    source = formula_for(seed, arrays)
    print(arrays["a"].dtype, arrays["a"].shape, source)
    with fold.options(backend="interp" if seed % 4 == 0 and len(arrays["i"]) < 20 else "cpu"):
        check(source, arrays, ulps=0)
