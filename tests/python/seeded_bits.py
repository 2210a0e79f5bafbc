"""Prints a digest of the results of seeded calls, one on each line. They must be the same on every processor.

Usage: seeded_bits.py [ROUNDS]
"""

import hashlib
import random
import sys

import ml_dtypes
import numpy as np

import tilefold as fold

REDUCTIONS = ["sum", "mean", "var", "max", "min", "argmax", "nanmean", "nanstd", "nanmax", "logsumexp", "median"]
ALONG_AXES = ["softmax", "log_softmax", "cumsum", "cummax", "logcumsumexp", "ffill", "sort"]
MATHS = [np.exp, np.log, np.sin, np.tanh, np.sqrt, np.arctan, np.expm1, np.rint]
FORMULAS = {name: lambda x, axis, name=name: getattr(fold, name)(x, axis=axis) for name in REDUCTIONS + ALONG_AXES}
FORMULAS |= {each.__name__: lambda x, axis, each=each: each(x) for each in MATHS}
FORMULAS |= {
    "maximum": lambda x, axis: np.maximum(x, -np.flip(x, axis)),
    "to_integers": lambda x, axis: (x * 40).astype(np.int8),
    "to_halves": lambda x, axis: x.astype(np.float16),
    "layer_norm": lambda x, axis: fold.layer_norm(x, axis=axis),
    "move_std": lambda x, axis: fold.move_std(x, 3, 1, axis=axis),
    "move_exp_mean": lambda x, axis: fold.move_exp_mean(x, alpha=0.25, axis=axis),
    "group_mean": lambda x, axis: fold.group_mean(x, labels=np.arange(x.shape[axis]) % 3, num_groups=3, axis=axis),
    "product": lambda x, axis: x[:40, :300] @ x[:30, :300].T,
}
DTYPES = [np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16]


def seeded_array(chance, is_awkward):
    """It is made from integers, since NumPy's normal numbers depend on the C library."""
    shape = chance.choice([(3, 5001), (700, 7), (41, 100), (12, 1030), (900, 33)])
    dtype = chance.choice(DTYPES)
    whole = np.random.default_rng(chance.getrandbits(32)).integers(-(2**20), 2**20, shape)
    x = whole / 2**18
    if is_awkward:
        limits = ml_dtypes.finfo(dtype)
        x *= chance.choice([1, 1, float(limits.max) / 8, float(limits.smallest_normal)])
        for remainder, special in enumerate([0.0, -0.0, np.nan, np.inf]):
            x[whole % (5 if special == 0 else 997) == remainder] = special
    return x.astype(dtype)[:, :: chance.choice([1, 1, -1, 2])]


def digest_of(result):
    """The sign and the payload of a NaN are left to the processor."""
    result = np.asarray(result)
    return hashlib.sha256(
        np.where(result != result, np.ones((), result.dtype), result).tobytes() + (result != result).tobytes()
    ).hexdigest()


def statistics(x):
    return x.sum(0), x.var(0), x.argmax(0), fold.logsumexp(x, axis=0)


def main(rounds):
    chance = random.Random(0)
    for turn in range(rounds):
        for name, formula in FORMULAS.items():
            x, axis = seeded_array(chance, is_awkward=turn % 2 == 1), chance.randrange(2)
            print(name, x.dtype, x.shape, x.strides, axis, digest_of(fold.fuse(formula, strict=True)(x, axis)))
        # States with equal bytes can move from either processor to the other.
        state = fold.mergeable(statistics).partial(seeded_array(chance, is_awkward=False))
        print("partial state", hashlib.sha256(state.to_bytes()).hexdigest())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8)
