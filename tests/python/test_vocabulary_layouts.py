"""A result lies in memory as NumPy's does, so that `reshape` and `ravel` give a view exactly where NumPy's do."""

import numpy as np
import pytest
from beside_numpy import check, function_of

import tilefold as fold

SOURCES = """
np.concatenate([x, y]); np.concatenate([x, y], 1); np.concatenate([x, y], -1)*2; np.concatenate([x[:1], y])
np.stack([x, y]); np.stack([x, y], -1); np.stack([x, y], 1); np.vstack([x, y]); np.hstack([x, y])
np.dstack([x, y]); np.append(x, y, 0); np.roll(x, 1); np.roll(x, 1, 0); np.roll(x, (1, 1), (0, 1)); np.pad(x, 1)
np.pad(x, 1, 'edge'); np.pad(x, 1, 'wrap'); np.pad(x, 1, 'mean'); np.tile(x, 2); np.tile(x, 1); np.repeat(x, 2, 0)
np.gradient(x, axis=0); np.gradient(x, axis=1); np.diff(x, prepend=0); np.diff(x, axis=0, append=y)
np.select([x>0], [y]); np.isclose(x, y); np.polyval([1, 2], x); np.cross(x[..., :3], y[..., :3])
np.trapezoid(x[..., None]*y[..., None], axis=0); x[i]; x[:, i]; x[..., i]; x[k]; x[k, k]; x[:, k]; x[k, 0]
x[i, None]; x[i, ..., i]; x.ravel()[k]; np.take(x, k); np.take(x, i, 1)
np.take_along_axis(x, k if x.ndim==2 else k[None], 1); np.searchsorted(i*0, x); np.digitize(x, [0, 1])
np.interp(x, [0, 1], [0, 1]); np.einsum('i...->...i', x*2); np.einsum('i..., i...->...i', x, y)
np.einsum('ij, jk->ik', k, k); np.einsum('ij, kj->ki', k, k); np.einsum('ij, kj->ki', k, k, optimize=True)
np.tensordot(x, y, 1); np.inner(x, y); np.kron(x, y); np.cov(k); np.corrcoef(k)
np.trace(x[..., None]*y[..., None]); x*1j; (x*1j).conj(); abs(x*1j); (x*1j).sum(0); np.frexp(x)[0]; np.angle(x*1j)
np.histogram2d(i, i)[0]; np.diag(i); np.meshgrid(i, i)[0]; np.meshgrid(i, i)[1]; k.astype('M8[s]')+k
"""
# Of `x`, and of `y` and `k`.
ORDERS = [((0, 1), (0, 1)), ((1, 0), (1, 0)), ((1, 0), (0, 1)), ((0, 1), (1, 0)), ((1, 2, 0), (1, 2, 0))]


def laid_out(array, order):
    return array.transpose(order).copy().transpose(np.argsort(order))


def order_of(array):
    return [axis for axis in np.argsort([-stride for stride in array.strides]) if array.shape[axis] > 1]


@pytest.mark.parametrize("source", SOURCES.strip().replace("\n", "; ").split("; "))
def test_layout_is_numpys(source, rng):
    function = function_of(source, "xyik")
    for first, second in ORDERS:
        x, y = (laid_out(rng.random((5,) * len(first)), order) for order in (first, second))
        arguments = x, y, rng.integers(0, 5, 5), laid_out(rng.integers(0, 5, (5, 5)), np.argsort(second[:2]))
        with fold.options(backend="interp"):
            assert order_of(fold.fuse(function, strict=True)(*arguments)) == order_of(function(*arguments))


def test_a_reshape_of_picked_columns_is_a_copy():
    check("c = x[:, i]; r = c.reshape(-1); c += 1; r", {"x": np.ones((3, 4)), "i": np.array([2, 0])})
