"""The functions whose partial states are kept in tests/data/partial-states, in an archive for each version.

`python stored_states.py VERSION` writes the archive of a new format. Old ones are never written again.
"""

import sys
from pathlib import Path

import numpy as np
from reference import REDUCTIONS

import tilefold as fold

FOLDER = Path(__file__).parents[1] / "data/partial-states"
STORED_ROWS = 7
DTYPES = ["float16", "float32", "float64", "uint8", "int32", "int64"]
GROUPS = ["sum", "mean", "var", "std", "min", "max", "count"]


def table(dtype, has_nan=False):
    x = (np.arange(36).reshape(12, 3) * 7 % 5 + 1).astype(dtype)
    if x.dtype.kind == "f":
        x *= 0.3
        x[2, 1] = np.nan if has_nan else x[2, 1]
    return x


def cases():
    """For each name: a function, and its whole arrays. The stored state is of their first rows."""
    found = {}
    for dtype in DTYPES:
        for name in [*REDUCTIONS, "logsumexp"]:
            x, reduction = table(dtype, name.startswith("nan")), getattr(fold, name)
            found[f"{name} {dtype}"] = (lambda x, f=reduction: f(x, 0)), (x,)
        for name in GROUPS:
            arrays, grouped = (table(dtype, True), np.arange(12) % 2), getattr(fold, f"group_{name}")
            found[f"group_{name} {dtype}"] = (lambda x, labels, f=grouped: f(x, labels, num_groups=2, axis=0)), arrays
    x = table("float64")
    for name in ["sum", "prod", "mean", "std", "max", "vector_norm"]:
        reduction = getattr(fold, name)
        found[f"{name} where"] = (lambda x, f=reduction: f(x, 0, where=x > 0.4)), (x,)
        found[f"{name} of all axes"] = (lambda x, f=reduction: f(x)), (x,)
        found[f"{name} in two steps"] = (lambda x, f=reduction: f(x / x.max(1, keepdims=True))), (x,)
    for order in [0, 1, 3, np.inf]:
        found[f"norm of order {order}"] = (lambda x, p=order: fold.vector_norm(x, 0, ord=p)), (x,)
    found["reduce"] = (lambda x: fold.reduce(lambda a, b: a + b + a * b, x, 0, 0)), (x,)
    found["several"] = (lambda x: np.sum(x, 0) + np.mean(x, 0) * np.std(x, 0) - np.var(x, 0) + np.min(x, 0)), (x,)
    return found


if __name__ == "__main__":
    states = {
        name: fold.mergeable(function).partial(*(x[:STORED_ROWS] for x in arrays)).to_bytes()
        for name, (function, arrays) in cases().items()
    }
    with (FOLDER / f"version-{sys.argv[1]}.npz").open("xb") as file:
        np.savez_compressed(file, **{name: np.frombuffer(data, np.uint8) for name, data in states.items()})
