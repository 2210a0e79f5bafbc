"""ReduceMean, ReduceL2 and ReduceLogSumExp of integers, whose results are integers too, rounded toward zero.

A float64 would lose the last digits of large values, and a 64-bit sum would wrap.
"""

import math
from typing import Any

import numpy as np

import tilefold as fold
from tilefold.onnx._elementwise import divide

# A third of 64 bits, so that 2**40 such digits can be summed.
_DIGIT_BITS = 22


def mean(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    count = math.prod(x.shape[i] for i in axis)
    if x.dtype.itemsize < 8:
        return divide(fold.sum(x, axis, keepdims=keepdims), count)
    # Long division of the total, which is held as the sums of the elements' digits in base 2**22.
    mask = 2**_DIGIT_BITS - 1
    quotient: Any = 0
    rest: Any = 0
    for digit in (x >> 2 * _DIGIT_BITS, (x >> _DIGIT_BITS) & mask, x & mask):
        step, rest = divmod((rest << _DIGIT_BITS) + fold.sum(digit, axis, keepdims=keepdims), count)
        quotient = (quotient << _DIGIT_BITS) + step
    return quotient + ((quotient < 0) & (rest != 0))


def _square_over_2_32(x: Any) -> Any:
    """Bits 32 to 95 of the square of a uint64."""
    high, low = x >> 32, x & 0xFFFF_FFFF
    return (high * high << 32) + 2 * high * low + (low * low >> 32)


def norm(x: Any, **options: Any) -> Any:
    """Corrects the float64 norm by one step of Newton's method. That needs only the low bits of the squares."""
    size = abs(x).astype(f"uint{8 * x.dtype.itemsize}").astype(np.uint64)
    squares, upper_squares = fold.sum(size * size, **options), fold.sum(_square_over_2_32(size), **options)

    def excess(root: Any) -> Any:
        """The sum of squares less the square of `root`, as a float64 with the right sign."""
        upper = (upper_squares - _square_over_2_32(root)).astype(np.int64)
        return np.where(abs(upper) < 2**30, (squares - root * root).astype(np.int64), upper * 2.0**32)

    estimate = fold.vector_norm(x, **options)
    root = estimate.astype(np.uint64)
    step = np.minimum(np.rint(excess(root) / np.maximum(2 * estimate, 1)), ~root)
    root = root + step.astype(np.int64).astype(np.uint64)
    root = root - (excess(root) < 0)
    highest = np.iinfo(x.dtype).max
    return np.where(estimate > 2.0**64, highest, np.minimum(root, highest))


def log_sum_exp(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    limits = np.iinfo(x.dtype)
    top = fold.max(x, axis, keepdims=True, initial=limits.min)
    gaps = (top.astype(np.uint64) - x.astype(np.uint64)).astype(np.float64)
    above = np.maximum(fold.logsumexp(-gaps, axis, keepdims=True), 0)
    whole = above.astype(x.dtype)
    result = np.minimum(top, limits.max - whole) + whole
    # Any second element adds something, even if it is too little for a float64.
    result = result + ((result < 0) & (math.prod(x.shape[i] for i in axis) > 1))
    return result if keepdims else result.squeeze(axis)
