"""Seeded random formulas against NumPy, and `cpu` against `interp`. TILEFOLD_TEST_CASES lengthens the run."""

import math
import os
import random

import numpy as np
import pytest

import tilefold as fold

FIRST = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TILEFOLD_TEST_CASES", "150")))
MOST_ELEMENTS = 6000

# Float steps are smooth and bounded, so that roundings stay small; integer steps are exact, and may be anything.
UNARY = {
    "float64": [np.tanh, np.sin, np.abs, lambda x: np.exp(-x * x), lambda x: np.log1p(x * x), lambda x: x / 3 - 1],
    "int64": [np.negative, np.invert, lambda x: x // 3, lambda x: x % 1009, lambda x: x >> 1, lambda x: x**2 // 7],
}
BINARY = {
    "float64": [
        np.add,
        np.subtract,
        np.maximum,
        np.logaddexp,
        lambda a, b: a * np.cos(b),
        lambda a, b: a / (1 + b * b),
    ],
    "int64": [np.add, np.multiply, np.minimum, np.bitwise_xor, np.floor_divide, lambda a, b: np.where(a < b, a, 5)],
}
REDUCTIONS = {"float64": [np.mean, np.max, np.min, np.var], "int64": [np.sum, np.max, np.argmin, np.count_nonzero]}


class Formula:
    """A formula built by trying each step on real arrays. For devices it has 32-bit values and no reversed views."""

    def __init__(self, seed, for_devices=False):
        self.for_devices = for_devices
        self.random = random.Random(seed)
        self.dtype = self.random.choice(list(UNARY))
        shape = [self.random.choice([1, 2, 3, 4, 6, 12, 17, 40]) for _ in range(self.random.randint(1, 3))]
        if math.prod(shape) < 60:
            shape[self.random.randrange(len(shape))] *= self.random.choice([1, 5, 25])
        shape = [min(extent, 12) for extent in shape] if math.prod(shape) > MOST_ELEMENTS else shape
        rng = np.random.default_rng(seed)
        self.inputs = [self.array(rng, shape), self.array(rng, shape), self.array(rng, shape[-1:])]
        self.values, self.steps = list(self.inputs), []
        for _ in range(self.random.randint(2, 14) if seed % 10 else 80):
            self.grow()
        last = len(self.values) - 1
        self.results = [last, *self.random.choices(range(last + 1), k=self.random.randint(0, 2))]

    def array(self, rng, shape):
        data = rng.standard_normal(shape) if self.dtype == "float64" else rng.integers(-50, 50, shape)
        return self.random.choice([np.asarray, np.asarray, np.asfortranarray, np.flip])(self.narrowed(data))

    def narrowed(self, x):
        return x.astype(self.dtype.replace("64", "32")) if self.for_devices else x

    def recent(self):
        return max(self.random.randrange(len(self.values)) for _ in range(3))

    def grow(self):
        first = self.recent()
        x = self.values[first]
        kind = self.random.choice(
            [self.unary, self.binary, self.binary, self.reduction, self.broadcast_back, self.view]
        )
        for _ in range(8):
            step, operands = kind(x), [first, self.recent()]
            try:
                with np.errstate(all="ignore"):
                    value = self.narrowed(np.asarray(step(*(self.values[i] for i in operands))))
            except (ValueError, IndexError):
                continue
            if value.size <= MOST_ELEMENTS and value.ndim <= 5:
                self.values.append(value)
                self.steps.append((step, operands))
                return

    def unary(self, _):
        function = self.random.choice(UNARY[self.dtype])
        return lambda x, _: function(x)

    def binary(self, _):
        function = self.random.choice(BINARY[self.dtype])
        return function if self.random.random() < 0.8 else lambda a, b: function(a[:, None], b[None])

    def reduction(self, x, keepdims=None):
        function = self.random.choice(REDUCTIONS[self.dtype])
        axes = tuple(axis for axis in range(x.ndim) if self.random.random() < 0.5)
        axis = None if self.random.random() < 0.2 else (axes or [-1])[0] if function is np.argmin else axes
        keepdims = keepdims or self.random.random() < 0.4
        return lambda x, _: function(x, axis=axis, keepdims=keepdims)

    def broadcast_back(self, x):
        reduce = self.reduction(x, keepdims=True)
        return lambda x, _: x - reduce(x, None)

    def view(self, x):
        order = self.random.sample(range(x.ndim), x.ndim)
        backwards = slice(None, None, 3 if self.for_devices else -1)
        parts = [slice(None), slice(None), slice(1, None), slice(-1), backwards, slice(None, None, 2), 0]
        key = tuple(self.random.choice(parts) for _ in range(x.ndim))
        factor = self.random.choice([1, 2, 3, 4, 6])
        return self.random.choice(
            [
                lambda x, _: np.transpose(x, order),
                lambda x, _: x[key],
                lambda x, _: x[1:] - x[:-1],
                lambda x, _: x.reshape(factor, -1),
                lambda x, _: x.reshape(*x.shape[:-1], -1, factor),
                lambda x, other: x.reshape(other.shape),
                lambda x, _: x + self.narrowed(fold.arange(x.shape[-1])) % 3,
            ]
        )

    def __call__(self, *values):
        values = list(values)
        for step, operands in self.steps:
            values.append(self.narrowed(step(*(values[i] for i in operands))))
        return tuple(values[i] for i in self.results)

    def platform(self):
        """Tiny budgets make small inputs take many tiles, and stream."""
        line = self.random.choice([1, 64])
        sizes = {"block_bytes": line, "cache_line_bytes": line, "vector_bytes": line}
        local_bytes = 2 ** self.random.randint(8, 20)
        return fold.Platform(cores=self.random.choice([1, 2, 7]), local_bytes=local_bytes, is_cpu=True, **sizes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_formula(seed):
    formula = Formula(seed)
    fused = fold.fuse(formula)
    with fold.options(backend="interp"):
        interpreted = fused(*formula.inputs)
    for result, right in zip(interpreted, (formula.values[i] for i in formula.results), strict=True):
        assert (result.dtype, result.shape) == (right.dtype, right.shape)
        if result.dtype.kind == "i":
            np.testing.assert_array_equal(result, right)
        else:
            np.testing.assert_allclose(result, right, rtol=1e-9, atol=1e-9)

    for platform in ("host", formula.platform(), formula.platform()):
        with fold.options(platform=platform, threads=formula.random.randint(1, 3)):
            for result, expected in zip(fused(*formula.inputs), interpreted, strict=True):
                np.testing.assert_array_equal(result, expected, strict=True)
    assert fold.explain(formula, *formula.inputs, platform="ascend950").kernels
