"""The cases of the group `vocabulary`, rewritten as loops for Numba, on all cores and with fast maths."""

import numba
import numpy as np
from numba import prange
from vocabulary import BINS, EARTH_KM

LOOPS = {}


def compiled(function):
    LOOPS[function.__name__] = numba.njit(parallel=True, fastmath=True)(function)


@compiled
def stencil_5(x):
    out = np.empty((x.shape[0] - 2, x.shape[1] - 2), x.dtype)
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.2 * (x[i + 1, j + 1] + x[i, j + 1] + x[i + 2, j + 1] + x[i + 1, j] + x[i + 1, j + 2])
    return out


@compiled
def stencil_27(x):
    out = np.empty((x.shape[0] - 2, x.shape[1] - 2, x.shape[2] - 2), x.dtype)
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                total = x.dtype.type(0)
                for a in range(3):
                    for b in range(3):
                        for c in range(3):
                            total += x[i + a, j + b, k + c]
                out[i, j, k] = total / 27
    return out


@compiled
def rotary(x, cos, sin):
    out, half = np.empty_like(x), x.shape[2] // 2
    for head in prange(x.shape[0]):
        for t in range(x.shape[1]):
            for i in range(half):
                out[head, t, i] = x[head, t, i] * cos[t, i] - x[head, t, half + i] * sin[t, i]
            for i in range(half):
                out[head, t, half + i] = x[head, t, half + i] * cos[t, half + i] + x[head, t, i] * sin[t, half + i]
    return out


@compiled
def haversine(lat1, lon1, lat2, lon2):
    out = np.empty_like(lat1)
    for i in prange(len(out)):
        a, b, turn = np.deg2rad(lat1[i]), np.deg2rad(lat2[i]), np.deg2rad(lon2[i] - lon1[i])
        h = np.sin((b - a) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin(turn / 2) ** 2
        out[i] = 2 * EARTH_KM * np.arcsin(np.sqrt(h))
    return out


@compiled
def histogram(x):
    parts = numba.get_num_threads()
    counts = np.zeros((parts, BINS), np.int64)
    for part in prange(parts):
        for value in x[part * len(x) // parts : (part + 1) * len(x) // parts]:
            if 0 <= value <= 1:
                counts[part, min(int(value * BINS), BINS - 1)] += 1
    return counts.sum(0)


@compiled
def label_loss(x, labels):
    loss = 0.0
    for i in prange(len(x)):
        top, total = x[i].max(), x.dtype.type(0)
        for value in x[i]:
            total += np.exp(value - top)
        loss += np.log(total) + top - x[i, labels[i]]
    return loss / len(x)


@compiled
def embedding_bag(table, ids):
    out = np.zeros((len(ids), table.shape[1]), table.dtype)
    share = table.dtype.type(1 / ids.shape[1])
    for bag in prange(len(ids)):
        for row in ids[bag]:
            for j in range(table.shape[1]):
                out[bag, j] += table[row, j] * share
    return out


@compiled
def coherence(x, y):
    parts, width = numba.get_num_threads(), x.shape[1]
    cross = np.zeros((parts, width), x.dtype)
    left, right = np.zeros((parts, width), x.real.dtype), np.zeros((parts, width), x.real.dtype)
    for part in prange(parts):
        for i in range(part * len(x) // parts, (part + 1) * len(x) // parts):
            for j in range(width):
                a, b = x[i, j], y[i, j]
                cross[part, j] += a * b.conjugate()
                left[part, j] += a.real * a.real + a.imag * a.imag
                right[part, j] += b.real * b.real + b.imag * b.imag
    return np.abs(cross.sum(0)) ** 2 / (left.sum(0) * right.sum(0))
