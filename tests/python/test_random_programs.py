"""Seeded random programs with views, writes, aliases, loops and breaks, fused and plain.

TILEFOLD_TEST_CASES lengthens the run. A failure prints the program.
"""

import os
import random

import numpy as np
import pytest

import tilefold as fold

FIRST = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TILEFOLD_TEST_CASES", "150")))
NAMES = ["a", "b", "c", "d", "e", "f"]

# Every step is exact on integers, so fused and plain results must be equal.
VALUES = [
    *("{x} + {y}", "{x} * 3 - {y}", "np.maximum({x}, {y})", "np.where({x} > {y}, {x}, 7)", "{x} % 11", "-{x}"),
    *("{x} ^ {n}", "{x}.copy()", "np.copy({x})", "np.zeros_like({x})", "{x}.astype(np.int32)", "np.cumsum({x}, 0)"),
    *(
        "{x} - {x}.sum(0)",
        "{x}.max(-1, keepdims=True)",
        "{x} + {y}.min()",
        "{x} + plain",
        "{x} @ {y}.T",
        "{x}.flatten()",
    ),
    *(
        "np.clip({x}, -{n}, 50)",
        "{x} + {y}[{key}]",
        "np.diff({x})",
        "({x} > 0).sum(0) + {y}",
        "np.full({x}.shape, {n})",
    ),
    *("np.roll({x}, {n}, 0)", "np.concatenate([{x}, {y}])[:9]", "{x}[[0, -1]]", "{x}[{y}[0] % 3 - 1]"),
    *("np.pad({x}, 1, 'edge')[1:]", "np.take({x}, {y} % 9)", "np.bincount({x}.ravel() % 5)"),
]
VIEWS = [
    *("{x}", "{x}[{key}]", "{x}[{key}]", "{x}.T", "{x}.ravel()", "{x}.reshape(-1)", "{x}.reshape({y}.shape)"),
    *("np.flip({x})", "{x}[None]", "{x}.squeeze()", "np.split({x}, [1])[1]", "np.broadcast_to({x}, {y}.shape)"),
    *("np.asarray({x})", "{x}.view()", "np.atleast_2d({x})", "np.rot90({x})", "{x}.astype(np.int64, copy=False)"),
    *("{x}.diagonal()", "np.lib.stride_tricks.sliding_window_view({x}, 2, 0)"),
]
BREAKS = [
    *("np.sort({x})", "np.unique({x})", "{x}[{x} > 0]", "np.array({x})"),
    *("{x} if {y}.sum() > 0 else {y} + 1", "{x} + int({y}.max())", "{x} + {y}.ravel()[0]"),
]
WRITES = [
    *("{x} += {y}", "{x} *= 3", "{x} -= {y} * 2", "{x}[{key}] = {y}", "{x}[{key}] = {n}", "{x}[...] = {y} + {x}"),
    *("{x}[{key}] += {y}[{key}]", "{x}[1:] = {x}[:-1] + 1", "{x}[{x} > {n}] = 0", "{x}[{x} < 0] *= 2", "{x}.fill({n})"),
    *("np.add({x}, {y}, out={z})", "np.negative({x}, out={y}, where={z} > 0)", "np.copyto({x}, {y})", "{x}.sort()"),
    *("{x}[0] = {y}.sum()", "np.asarray({x})[0] = {n}", "plain += {n}", "plain[...] = {x}", "{x}.flat[0] = {n}"),
    *("{x}[:] = {y}", "np.cumsum({x}, 0, out={y})", "kept.append({x})", "np.add.at({x}, 0, 1)", "{x} += {x}.T"),
    *("{x}[{y}[0] % 3] = {n}", "np.add.at({x}, {y} % 3, 1)", "{x}[1:-1] = {x}[2:] + {x}[:-2]"),
]
INDICES = [":", ":", "1:", ":-1", "::-1", "::2", "0", "-1", "..."]


def arguments_for(seed):
    """Three arrays, which may overlap."""
    rng = np.random.default_rng(seed)
    side = rng.choice([3, 4, 7, 80 if seed % 5 == 0 else 5])
    first, second = (rng.integers(-20, 20, (side, side)) for _ in range(2))
    second = np.asfortranarray(second) if rng.random() < 0.3 else second
    return first, second, [first[::-1], first[0], second.T, first.copy(), first][rng.integers(5)]


def checked(value):
    """Makes an array of a scalar, and stops a loop that doubles an array before it takes all memory."""
    assert value.size < 50_000
    return value if value.ndim else value[None]


class Program:
    """Built by trying each statement on real arrays. One that fails is sometimes kept, inside a handler."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = ["d, e, f = a * 2, b - c, c + 1", "plain = np.arange(a.shape[0])", "kept = []"]
        self.seed = seed
        for _ in range(self.random.randint(3, 16)):
            self.grow()
        self.lines.append(f"return {', '.join(self.random.sample(NAMES, 2))}, plain, kept")

    def statement(self):
        kind = self.random.choice([VALUES, VALUES, VALUES, VIEWS, VIEWS, BREAKS, WRITES, WRITES, WRITES])
        x, y, z = self.random.choices(NAMES, k=3)
        key = ", ".join(self.random.choices(INDICES, k=self.random.randint(1, 2)))
        text = self.random.choice(kind).format(x=x, y=y, z=z, key=key, n=self.random.randint(0, 9))
        return text if kind is WRITES else f"{self.random.choice(NAMES)} = checked({text})"

    def grow(self):
        for _ in range(10):
            added = [self.statement()]
            if self.random.random() < 0.15:
                rounds = self.random.choice([2, 3, 5, 150 if self.seed % 5 == 1 else 4])
                added = [f"for _ in range({rounds}):", *(f"    {self.statement()}" for _ in range(3))]
            try:
                self.function(self.lines + added)(*arguments_for(self.seed))
            except (AssertionError, MemoryError, OverflowError):
                continue
            except (ValueError, IndexError, TypeError):
                if self.random.random() < 0.9:
                    continue
                added = [
                    "try:",
                    *(f"    {line}" for line in added),
                    "except (ValueError, IndexError, TypeError):",
                    "    d = a - 1",
                ]
            self.lines += added
            return

    @staticmethod
    def function(lines):
        scope = {"np": np, "checked": checked}
        exec("def program(a, b, c):\n" + "".join(f"    {line}\n" for line in lines), scope)
        return scope["program"]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    program = Program(seed)
    function, text = program.function(program.lines), "\n".join(program.lines)
    ours, theirs = arguments_for(seed), arguments_for(seed)
    *got, got_kept = fold.fuse(function)(*ours)
    *right, right_kept = function(*theirs)
    for a, b in zip((*got, *got_kept, *ours), (*right, *right_kept, *theirs), strict=True):
        assert type(a) is type(b), text
        np.testing.assert_array_equal(a, b, text, strict=True)

    untouched = arguments_for(seed)
    fold.explain(function, *untouched)
    for a, b in zip(untouched, arguments_for(seed), strict=True):
        np.testing.assert_array_equal(a, b, text)
