"""Array formulas at memory speed, accurate on every axis, with the same bits on any thread count."""

from importlib import import_module as _import_module

from tilefold._arrays.import_hook import when_imported as _when_imported
from tilefold._core import (
    CacheInfo,
    DeviceError,
    DeviceFault,
    KernelPlan,
    PartialState,
    Platform,
    Simulation,
    Spec,
    TuneReport,
    __version__,
    all,
    any,
    argmax,
    argmin,
    cache_info,
    clear_cache,
    clear_tunings,
    count_nonzero,
    last_simulation,
    logsumexp,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    prod,
    std,
    sum,
    var,
    vector_norm,
)
from tilefold._functions.counting import bincount, histogram, histogram2d
from tilefold._functions.custom import CustomOp, custom_op
from tilefold._functions.formulas import arange, erf, layer_norm, log_softmax, rms_norm, rsqrt, sigmoid, softmax
from tilefold._functions.fuse import Fused, fuse
from tilefold._functions.gradients import grad, stop_gradient, value_and_grad, vjp
from tilefold._functions.groups import group_cumsum
from tilefold._functions.groups import grouped as _grouped
from tilefold._functions.mergeable import Mergeable, mergeable
from tilefold._functions.reductions import reduce
from tilefold._functions.scans import (
    cummax,
    cummin,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    linear_recurrence,
    logcumsumexp,
    nancummax,
    nancummin,
    nancumprod,
    nancumsum,
    scan,
)
from tilefold._functions.statistics import along_axes as _along_axes
from tilefold._functions.statistics import argsort, sort, top_k
from tilefold._functions.windows import bfill, ffill, move_reduce
from tilefold._functions.windows import decaying as _decaying
from tilefold._functions.windows import moving as _moving
from tilefold._options import options, set_options
from tilefold._tools.emit import emit, simulate
from tilefold._tools.explain import Plan, explain, spec
from tilefold._tools.tune import tune

# The statistics are defined in the extension. These lines only give them their Python names.
median = _along_axes("median", "median", "The median.")
nanmedian = _along_axes("nanmedian", "median", "The median.")
quantile = _along_axes("quantile", "quantile", "The quantiles `q`, from 0 to 1, by one of NumPy's methods.")
nanquantile = _along_axes("nanquantile", "quantile", "The quantiles `q`, from 0 to 1, by one of NumPy's methods.")
percentile = _along_axes("percentile", "percentile", "The percentiles `q`, from 0 to 100, by one of NumPy's methods.")
nanpercentile = _along_axes(
    "nanpercentile", "percentile", "The percentiles `q`, from 0 to 100, by one of NumPy's methods."
)
skew = _along_axes("skew", "skew", "The skewness, as in SciPy.")
nanskew = _along_axes("nanskew", "skew", "The skewness, as in SciPy.")
kurtosis = _along_axes("kurtosis", "kurtosis", "The kurtosis, as in SciPy.")
nankurtosis = _along_axes("nankurtosis", "kurtosis", "The kurtosis, as in SciPy.")
covariance = _along_axes("covariance", "cov", "The covariance of `x` and `y`, which broadcast.")
nancovariance = _along_axes("nancovariance", "cov", "The covariance of `x` and `y`, which broadcast.")
correlation = _along_axes("correlation", "corr", "Pearson's correlation of `x` and `y`, which broadcast.")
nancorrelation = _along_axes("nancorrelation", "corr", "Pearson's correlation of `x` and `y`, which broadcast.")

move_sum = _moving("sum", "The sum of each window.")
move_mean = _moving("mean", "The mean of each window.")
move_min = _moving("min", "The smallest element of each window.")
move_max = _moving("max", "The largest element of each window.")
move_count = _moving("count", "The number of elements in each window that are not NaN.")
move_var = _moving("var", "The variance of each window. The divisor is the number of elements minus `ddof`.")
move_std = _moving("std", "The square root of `move_var`.")
move_median = _moving("median", "The median of each window.")
move_quantile = _moving("quantile", "The quantiles `q` of each window, whose dimensions come first.")
move_rank = _moving("rank", "The rank of each element in its window, from -1 to 1. Ties share their mean rank.")
move_argmin = _moving("argmin", "How far each window's last smallest element lies from its end.")
move_argmax = _moving("argmax", "How far each window's last largest element lies from its end.")
move_skew = _moving("skew", "The skewness of each window, as in SciPy.")
move_kurtosis = _moving("kurtosis", "The kurtosis of each window, as in SciPy.")
move_cov = _moving("cov", "The covariance of `x` and `y` in each window.")
move_corr = _moving("corr", "Pearson's correlation of `x` and `y` in each window.")

move_exp_sum = _decaying("sum", "The exponentially weighted sum.")
move_exp_mean = _decaying("mean", "The exponentially weighted mean.")
move_exp_var = _decaying("var", "The exponentially weighted variance.")
move_exp_std = _decaying("std", "The square root of `move_exp_var`.")
move_exp_cov = _decaying("cov", "The exponentially weighted covariance of `x` and `y`.")
move_exp_corr = _decaying("corr", "The exponentially weighted correlation of `x` and `y`.")

group_sum = _grouped("sum", "The sum of each group.")
group_mean = _grouped("mean", "The mean of each group, or NaN for an empty one.")
group_min = _grouped("min", "The smallest element of each group. An empty one gives NaN, or for integers an error.")
group_max = _grouped("max", "The largest element of each group. An empty one gives NaN, or for integers an error.")
group_count = _grouped("count", "The number of elements in each group.")
group_var = _grouped("var", "The variance of each group. The divisor is the number of elements minus `ddof`.")
group_std = _grouped("std", "The square root of `group_var`.")
group_prod = _grouped("prod", "The product of each group.")
group_first = _grouped("first", "The first element of each group. An empty one is as for `group_min`.")
group_last = _grouped("last", "The last element of each group. An empty one is as for `group_min`.")
group_argmin = _grouped("argmin", "The row-major position along `axis` of each group's first smallest element, or -1.")
group_argmax = _grouped("argmax", "The row-major position along `axis` of each group's first largest element, or -1.")
group_any = _grouped("any", "Whether any element of each group is true.")
group_all = _grouped("all", "Whether every element of each group is true.")
group_median = _grouped("median", "The median of each group.")
group_quantile = _grouped("quantile", "The quantiles `q` of each group, whose dimensions come first.")
group_skew = _grouped("skew", "The skewness of each group, as in SciPy.")
group_kurtosis = _grouped("kurtosis", "The kurtosis of each group, as in SciPy.")
group_cov = _grouped("cov", "The covariance of `x` and `y` in each group.")
group_corr = _grouped("corr", "Pearson's correlation of `x` and `y` in each group.")

__all__ = [
    "CacheInfo",
    "CustomOp",
    "DeviceError",
    "DeviceFault",
    "Fused",
    "KernelPlan",
    "Mergeable",
    "PartialState",
    "Plan",
    "Platform",
    "Simulation",
    "Spec",
    "TuneReport",
    "__version__",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "bfill",
    "bincount",
    "cache_info",
    "clear_cache",
    "clear_tunings",
    "correlation",
    "count_nonzero",
    "covariance",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "custom_op",
    "emit",
    "erf",
    "explain",
    "ffill",
    "fuse",
    "grad",
    "group_all",
    "group_any",
    "group_argmax",
    "group_argmin",
    "group_corr",
    "group_count",
    "group_cov",
    "group_cumsum",
    "group_first",
    "group_kurtosis",
    "group_last",
    "group_max",
    "group_mean",
    "group_median",
    "group_min",
    "group_prod",
    "group_quantile",
    "group_skew",
    "group_std",
    "group_sum",
    "group_var",
    "histogram",
    "histogram2d",
    "kurtosis",
    "last_simulation",
    "layer_norm",
    "linear_recurrence",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "median",
    "mergeable",
    "min",
    "move_argmax",
    "move_argmin",
    "move_corr",
    "move_count",
    "move_cov",
    "move_exp_corr",
    "move_exp_cov",
    "move_exp_mean",
    "move_exp_std",
    "move_exp_sum",
    "move_exp_var",
    "move_kurtosis",
    "move_max",
    "move_mean",
    "move_median",
    "move_min",
    "move_quantile",
    "move_rank",
    "move_reduce",
    "move_skew",
    "move_std",
    "move_sum",
    "move_var",
    "nanargmax",
    "nanargmin",
    "nancorrelation",
    "nancovariance",
    "nancummax",
    "nancummin",
    "nancumprod",
    "nancumsum",
    "nankurtosis",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanskew",
    "nanstd",
    "nansum",
    "nanvar",
    "options",
    "percentile",
    "prod",
    "quantile",
    "reduce",
    "rms_norm",
    "rsqrt",
    "scan",
    "set_options",
    "sigmoid",
    "simulate",
    "skew",
    "softmax",
    "sort",
    "spec",
    "std",
    "stop_gradient",
    "sum",
    "top_k",
    "tune",
    "value_and_grad",
    "var",
    "vector_norm",
    "vjp",
]

_when_imported("torch._dynamo", lambda: _import_module("tilefold._delegates.dynamo"))
