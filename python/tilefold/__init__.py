"""Array formulas at memory speed, accurate on every axis, with the same bits on any thread count."""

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
    nancumprod,
    nancumsum,
    scan,
)
from tilefold._functions.windows import bfill, ffill, move_exp_mean, move_reduce
from tilefold._functions.windows import moving as _moving
from tilefold._options import options, set_options
from tilefold._tools.emit import emit, simulate
from tilefold._tools.explain import Plan, explain, spec
from tilefold._tools.tune import tune

# The statistics are defined in the extension. These lines only give them their Python names.
move_sum = _moving("sum", "The sum of each window.")
move_mean = _moving("mean", "The mean of each window.")
move_min = _moving("min", "The smallest element of each window.")
move_max = _moving("max", "The largest element of each window.")
move_count = _moving("count", "The number of elements in each window that are not NaN.")
move_var = _moving("var", "The variance of each window. The divisor is the number of elements minus `ddof`.")
move_std = _moving("std", "The square root of `move_var`.")

group_sum = _grouped("sum", "The sum of each group.")
group_mean = _grouped("mean", "The mean of each group, or NaN for an empty one.")
group_min = _grouped("min", "The smallest element of each group. An empty one gives NaN, or for integers an error.")
group_max = _grouped("max", "The largest element of each group. An empty one gives NaN, or for integers an error.")
group_count = _grouped("count", "The number of elements in each group.")
group_var = _grouped("var", "The variance of each group. The divisor is the number of elements minus `ddof`.")
group_std = _grouped("std", "The square root of `group_var`.")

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
    "bfill",
    "bincount",
    "cache_info",
    "clear_cache",
    "clear_tunings",
    "count_nonzero",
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
    "group_count",
    "group_max",
    "group_mean",
    "group_min",
    "group_std",
    "group_sum",
    "group_var",
    "histogram",
    "histogram2d",
    "last_simulation",
    "layer_norm",
    "linear_recurrence",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "mergeable",
    "min",
    "move_count",
    "move_exp_mean",
    "move_max",
    "move_mean",
    "move_min",
    "move_reduce",
    "move_std",
    "move_sum",
    "move_var",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "options",
    "prod",
    "reduce",
    "rms_norm",
    "rsqrt",
    "scan",
    "set_options",
    "sigmoid",
    "simulate",
    "softmax",
    "spec",
    "std",
    "sum",
    "tune",
    "var",
    "vector_norm",
]
