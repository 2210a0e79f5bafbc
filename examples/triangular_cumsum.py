"""A running sum as a matrix product, which is how a chip with a matrix unit and no scan takes one.

Column j of an upper triangle of ones adds up the elements 0 to j. That serves sums alone: a product with a fixed matrix
is linear in x, and of the running reductions only the sum is. `cumprod` would need logarithms, and so positive
elements, and `cummax` and `logcumsumexp` have no such form. It also takes n times the arithmetic of `fold.cumsum`, and
since 0 * inf is NaN, one infinity spoils the results before it too. Emitted Ascend code takes this form by itself
where it is quicker, and scans such rows again.
"""

from typing import Any

import numpy as np

import tilefold as fold


@fold.fuse
def triangular_cumsum(x: Any) -> Any:
    places = fold.arange(x.shape[-1])
    return x @ (places[:, None] <= places).astype(x.dtype)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((8192, 128), np.float32)
    print(fold.explain(triangular_cumsum, x))
    print(f"largest difference from cumsum: {np.abs(triangular_cumsum(x) - fold.cumsum(x, axis=1)).max():.1e}")
