"""Seeded random cases, so that no threshold is fitted to a list. Tune on some seeds, and judge on another."""

import random

from cases import WINDOW, Case

CASES_PER_GROUP = 20
LEAST_BITS, MOST_BITS = 19, 24.5

FLOATS = ("float32", "float32", "float64")
HALVES_TOO = (*FLOATS, "float32", "float16")
NUMBERS = (*HALVES_TOO, "int32", "uint8")
GROUPS = {
    "reduce": dict.fromkeys(("sum", "mean", "max", "argmax"), NUMBERS)
    | dict.fromkeys(("var", "vector_norm", "nanmean", "nanstd", "nanmax"), FLOATS),
    "fuse": dict.fromkeys(("softmax", "log_softmax", "layer_norm", "rms_norm"), HALVES_TOO)
    | dict.fromkeys(("logsumexp", "add_rms_norm", "zscore", "summary", "cosine", "rmse", "gelu"), FLOATS),
    "series": dict.fromkeys(("cumsum", "cummax"), (*FLOATS, "int32"))
    | dict.fromkeys(("logcumsumexp", "linear_recurrence", "move_mean", "move_std", "move_max"), FLOATS)
    | dict.fromkeys(("move_exp_mean", "ffill", "group_mean", "group_std"), FLOATS),
}
# Their weights lie along the last axis.
OF_ROWS = ("layer_norm", "rms_norm", "add_rms_norm")


def random_shape(chance: random.Random) -> tuple[int, ...]:
    """The logarithm of its size is uniform, and is cut at random. No extent is under 3."""
    bits = chance.uniform(LEAST_BITS, MOST_BITS)
    while True:
        cuts = sorted(chance.random() for _ in range(chance.choice([1, 1, 1, 2])))
        shares = [(end - start) * bits for start, end in zip([0, *cuts], [*cuts, 1], strict=True)]
        shape = tuple(chance.choice([round(2**share), round(2**share), 2 ** round(share)]) for share in shares)
        if min(shape) >= 3:
            return shape


def random_case(group: str, op: str, chance: random.Random) -> Case:
    dtype = chance.choice(GROUPS[group][op])
    shortest = 2 * WINDOW if op.startswith(("move_", "group_")) else 0
    while True:
        shape = random_shape(chance)
        axis = len(shape) - 1 if op in OF_ROWS else chance.randrange(len(shape))
        # NumPy takes a Python step for each element of a recurrence, and a sum of halves overflows.
        longest = 20_000 if op == "linear_recurrence" or dtype == "float16" else 2**31
        if shortest <= shape[axis] <= longest:
            return Case(group, op, shape, axis, dtype, groups=chance.choice([4, 12, 50]))


def drawn(seed: int) -> list[Case]:
    """The operations of a group take turns."""
    chance = random.Random(seed)
    cases = []
    for group, table in GROUPS.items():
        operations = chance.sample(list(table), len(table))
        cases += [random_case(group, operations[i % len(table)], chance) for i in range(CASES_PER_GROUP)]
    return cases
