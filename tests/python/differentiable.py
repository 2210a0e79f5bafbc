"""Functions of two tables that cover each rule for a gradient, and finite differences to check those by."""

import numpy as np
from scipy import special

import tilefold as fold

SHAPE = (4, 7)
MASK = np.random.default_rng(1).random(SHAPE) < 0.75
MASK[:, :3] = MASK[:3] = True
MASK[1, 4] = MASK[0, 5] = False
RESET = np.arange(7) % 3 == 1
LABELS = np.array([0, 1, 0, 1, 1, 0, -1])
ROWS = np.array([3, 0, 3, -1, 1])
PLACES = np.array([[1, 1, 6], [0, 2, 3], [5, 4, 5], [6, 6, 6]])


def gappy(x):
    return np.where(MASK, x, np.nan)


def known(x):
    return np.where(np.isnan(x), 0, x)


def assigned(x, y):
    z = x * y
    z[1:, ::2] = y[:-1, ::2] ** 2
    z[0] += z[2]
    z[ROWS[:2], 1] = x[0, :2]
    z[MASK] *= 2
    return z


def written_through_views(x, y):
    z = x * 2
    row, table = z[1], z.T
    row *= y[0]
    table[2:4] -= x[:, :2].T * y[:, 5]
    z.reshape(-1)[3] = y[2, 2]
    return z * row + table.T


def scattered(update):
    def function(x, y):
        z = x.copy()
        update.at(z, ROWS, np.concatenate([y, y[:1] * 0.9]))
        return z

    return function


def affine(a, b):
    return a[0] * b[0], b[0] * a[1] + b[1]


def counted_mean(a, b):
    return a[0] + b[0], (a[0] * a[1] + b[0] * b[1]) / (a[0] + b[0])


_UNARY = """negative positive abs fabs square reciprocal sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan tanh
arcsin arccos arctan sinh cosh arcsinh arctanh cbrt degrees radians sinc
erf erfc erfinv ndtr ndtri log_ndtr gammaln logit expit log_expit entr"""
_BINARY = """add subtract multiply divide power float_power remainder fmod logaddexp logaddexp2 copysign
minimum maximum fmin fmax arctan2 hypot xlogy xlog1py rel_entr"""


def ufunc(name):
    return getattr(np, name, None) or getattr(special, name)


CASES = {name: lambda x, y, name=name: ufunc(name)(x) for name in _UNARY.split()}
CASES |= {name: lambda x, y, name=name: ufunc(name)(x[:, :1], y[0]) for name in _BINARY.split()}
CASES |= {
    "arccosh": lambda x, y: np.arccosh(1 + x),
    "tails": lambda x, y: special.log_ndtr(-20 * x) + special.gammaln(-3 - y) + np.sinc(x / 5) + fold.rsqrt(y),
    "floats' parts": lambda x, y: np.ldexp(x, 3) * np.frexp(y * 9)[0] * np.modf(x * 5)[0] * np.floor(y * 3),
    "where and clip": lambda x, y: np.where(x > y, x, y[1] ** 2) * np.clip(x, y[0, 0] / 2, 0.7),
    "complex": lambda x, y: np.abs(np.exp(x + 1j * y) * (y - 2j * x)) + np.angle(x / (y + 1j)),
    "views": lambda x, y: x.T[::-1].reshape(2, 14)[1, 3:11:2] * np.broadcast_to(y[:, 2, None], (2, 4, 4))[..., ::-2, :],
    "joining": lambda x, y: np.pad(np.concatenate([x, y[:2]]), 2, "reflect") * np.roll(np.tile(x[0, :1], 11), 2),
    "sliding": lambda x, y: np.lib.stride_tricks.sliding_window_view(x, 3, 1) ** 2 * y[0, :3],
    "differences": lambda x, y: np.gradient(x, axis=1) * np.diff(y, axis=0, prepend=0) + np.trace(x),
    "rows": lambda x, y: x[ROWS] * y[ROWS, 2:3],
    "elements": lambda x, y: x[ROWS, ROWS] * y[np.arange(4), PLACES[:, 0]].prod(),
    "along an axis": lambda x, y: np.take_along_axis(x, PLACES, 1) * np.take_along_axis(y, PLACES[:, :1], 1),
    "mask": lambda x, y: x[MASK] * y[y > 0.5].sum(),
    "interp": lambda x, y: np.interp(x, np.sort(y[0]), y[1]),
    "bincount": lambda x, y: np.bincount(PLACES.ravel(), (x * y)[:, :3].ravel()),
    "assignment": assigned,
    "writes through views": written_through_views,
    "matmul": lambda x, y: (x @ y.T) @ x[:, 0] + y[0] @ y[1],
    "einsum": lambda x, y: np.einsum("ij,kj,k->ji", x, y, x[:, 0]) + np.cov(x)[0] + np.outer(y[0], x[:, 1]),
    "softmax": lambda x, y: fold.softmax(x * 3, 0) * fold.softmax(y, where=MASK),
    "log_softmax": lambda x, y: fold.log_softmax(x * 3) * np.exp(fold.log_softmax(y, (0, 1), where=MASK)),
    "layer_norm": lambda x, y: fold.layer_norm(x, y[0], y[1], eps=y[2, 2]) + fold.layer_norm(y, axis=0),
    "rms_norm": lambda x, y: fold.rms_norm(x, y[0], eps=y[2, 2]) + fold.rms_norm(y, axis=(0, 1)),
    "initial": lambda x, y: x.max(1, initial=y[0, 0] + 0.3) * x.sum(1, initial=y[1, 1]) * y.prod(1, initial=2.0),
    "sort": lambda x, y: np.sort(x, 0) * np.partition(y, 3)[:, 3:4] * fold.top_k(y, 3)[0].prod(1, keepdims=True),
    "quantile's q": lambda x, y: np.quantile(x, y[0, :2], 1) * np.percentile(x, y[1, 1] * 90, method="weibull"),
    "fills": lambda x, y: known(fold.ffill(gappy(x)) * 1) * known(fold.bfill(np.where(RESET, y, np.nan), limit=1)),
    "group_cumsum": lambda x, y: known(fold.group_cumsum(x, LABELS)) ** 2,
    "recurrence": lambda x, y: fold.linear_recurrence(x, y) * fold.linear_recurrence(x[0, 0], y, 0),
    "recurrence from": lambda x, y: fold.linear_recurrence(x[0], y, initial=x[:, 1], reverse=True),
    "user's scan": lambda x, y: fold.scan(lambda a, b: a + b + a * b, x) * fold.scan(np.logaddexp, y, 0, reverse=True),
    "user's scan of pairs": lambda x, y: fold.scan(affine, (x, y[0]))[1],
    "user's reduce": lambda x, y: fold.reduce(counted_mean, (x, y), (0, 0), 1)[1] * fold.reduce(np.hypot, x, 0),
    "user's window": lambda x, y: fold.move_reduce(affine, (x, y), (1, 0), 3, center=True)[1],
}
CASES |= {f"{name}.at": scattered(getattr(np, name)) for name in ("add", "multiply", "minimum", "maximum")}
CASES |= {
    f"vector_norm {order}": lambda x, y, order=order: fold.vector_norm(x - 0.5, 1, ord=order, where=MASK)
    for order in (1, 2, 3.5, -1, np.inf, -np.inf)
}
for _name in "sum prod mean var std min max logsumexp median skew kurtosis".split():  # noqa: SIM905
    _f, _nan = getattr(fold, _name), getattr(fold, f"nan{_name}", fold.logsumexp)
    CASES[_name] = lambda x, y, f=_f: f(x, 0) * f(y, 1, keepdims=True) * f(x * y) * f(y, 0, where=MASK)
    if _name != "logsumexp":
        CASES[f"nan{_name}"] = lambda x, y, f=_nan: f(gappy(x), 1)
for _name in ("covariance", "correlation"):
    CASES[_name] = lambda x, y, n=_name: getattr(fold, n)(x, y[0], 1) * getattr(fold, f"nan{n}")(gappy(x), y, 1)
for _method in ("linear", "nearest", "midpoint", "hazen"):
    CASES[f"quantile {_method}"] = lambda x, y, m=_method: np.nanquantile(gappy(x), [0.3, 1], 1, method=m)
CASES["unbiased"] = lambda x, y: fold.skew(x, 1, bias=False) * fold.kurtosis(y, 1, bias=False) * x.std(1, ddof=2)
for _name in ("cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"):
    _f = getattr(fold, _name)
    CASES[_name] = lambda x, y, f=_f: f(x, 1) * f(y, 0, reverse=True, where=MASK, initial=x[0])
    CASES[f"{_name} in segments"] = lambda x, y, f=_f: np.exp(
        -(f(x, 1, reset=RESET, exclusive=True, initial=y[:, 0]).clip(-9, 9) ** 2)
    )
    if _name != "logcumsumexp":
        CASES[f"nan{_name}"] = lambda x, y, n=_name: getattr(fold, f"nan{n}")(gappy(x), 1)
for _name in "sum mean var std min max median skew kurtosis".split():  # noqa: SIM905
    _f = getattr(fold, f"move_{_name}")
    CASES[f"move_{_name}"] = lambda x, y, f=_f: known(f(gappy(x), 5, 4)) + known(f(y.T, 4, axis=0, center=True)).T
    CASES[f"group_{_name}"] = lambda x, y, n=_name: getattr(fold, f"group_{n}")(
        x.reshape(2, 14), np.tile(LABELS, 2), num_groups=2
    )
for _name in ("prod", "first", "last", "mean"):
    CASES[f"group_{_name} of tables"] = lambda x, y, n=_name: getattr(fold, f"group_{n}")(
        gappy(x), PLACES[:, :1] % 3 * RESET, num_groups=3, axis=(0, 1)
    )
for _name in ("cov", "corr"):
    CASES[f"move_{_name}"] = lambda x, y, n=_name: known(getattr(fold, f"move_{n}")(gappy(x), y, 4, 3))
    CASES[f"group_{_name}"] = lambda x, y, n=_name: getattr(fold, f"group_{n}")(x, y, LABELS, num_groups=2)
CASES["move_quantile"] = lambda x, y: known(fold.move_quantile(x, 4, q=[0.2, 0.7]))
CASES["group_quantile"] = lambda x, y: fold.group_quantile(gappy(x), LABELS, q=[0.2, 0.7], num_groups=2)
for _adjust in (True, False):
    for _name in ("sum", "mean", "var", "std", "cov", "corr"):
        CASES[f"move_exp_{_name}, adjust={_adjust}"] = lambda x, y, n=_name, adjust=_adjust: known(
            getattr(fold, f"move_exp_{n}")(gappy(x), *[y][: n in ("cov", "corr")], alpha=y[0] / 2, adjust=adjust)
        )[:, 2:]


def tables(seed=0):
    return tuple(np.random.default_rng(seed).uniform(0.1, 0.9, (2, *SHAPE)))


def weighted(function, *arguments):
    """A function to one number, in which each element of the result counts differently."""
    weights = np.random.default_rng(2).uniform(0.5, 1.5, np.shape(fold.fuse(function)(*arguments)))
    return lambda *values: (function(*values) * weights).sum()


def assert_matches_differences(function, *arguments, step=1e-6):
    """Compares each gradient with central differences in some directions. Gives the gradients."""
    gradients = fold.grad(function, tuple(range(len(arguments))))(*arguments)
    rng, fused = np.random.default_rng(3), fold.fuse(function)
    for place, gradient in [*enumerate(gradients)] * 2:
        direction = rng.standard_normal(gradient.shape)
        ahead, behind = (
            [x + sign * step * direction if i == place else x for i, x in enumerate(arguments)] for sign in (1, -1)
        )
        value, slope = fused(*ahead), (gradient * direction).sum()
        assert np.isfinite(slope)
        tolerance = 1e-6 * np.abs(gradient).sum() + 1e-8 * (1 + abs(value))
        np.testing.assert_allclose(slope, (value - fused(*behind)) / (2 * step), rtol=0, atol=tolerance)
    return gradients
