"""PyTorch's keywords, and the tensor methods that NumPy's arrays lack or give another meaning."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilefold._trace import numpy_functions
from tilefold._trace.numpy_api import NUMPY
from tilefold._trace.recorder import refuse
from tilefold._trace.reductions import reduction
from tilefold._trace.scans import last_position_so_far
from tilefold._trace.traced import Traced, TracedResults, static

_NUMPY_NAMES = {"dim": "axis", "keepdim": "keepdims"}
_OWN_KEYWORDS = {*_NUMPY_NAMES, "unbiased", "dims", "dim0", "dim1", "start_dim", "end_dim", "other"}
_NUMPY_KEYWORDS = {"axis", "axes", "keepdims", "ddof", "where", "initial", "order"}

# The methods whose meaning in PyTorch differs from that in NumPy.
TENSOR_METHODS: dict[str, Callable[..., Any]] = {}


def is_meant(name: str, is_tensor: bool, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Whether a method call has PyTorch's meaning.

    An argument that only one library takes decides. Without one, the array's library does.
    """
    if name not in TENSOR_METHODS:
        return False
    # After the axis, PyTorch's reductions take a flag, and NumPy's a dtype or `out`.
    has_dtype_or_out = len(args) > 1 and not isinstance(args[1], int | np.integer) and not name.endswith("softmax")
    is_numpys = has_dtype_or_out or bool(keywords.keys() & _NUMPY_KEYWORDS)
    return bool(keywords.keys() & _OWN_KEYWORDS) or (is_tensor and not is_numpys)


def respelled(name: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Renames PyTorch's keywords to NumPy's. A variance along `dim` gets PyTorch's default correction, 1."""
    if not keywords.keys() & _OWN_KEYWORDS:
        return keywords
    for theirs, ours in _NUMPY_NAMES.items():
        if theirs in keywords and ours in keywords:
            raise TypeError(f"{name}: the argument '{ours}' was given twice, once as '{theirs}'")
    result = {_NUMPY_NAMES.get(key, key): value for key, value in keywords.items()}
    if name in ("var", "std") and "dim" in keywords:
        _set_correction(result)
    return result


def _set_correction(options: dict[str, Any]) -> None:
    is_unbiased = options.pop("unbiased", True)
    if options.get("correction") is None and options.get("ddof") is None:
        options["correction"] = int(is_unbiased)


class ValuesAndIndices(NamedTuple):
    values: Any
    indices: Any


class TracedPair(TracedResults):
    """The `(values, indices)` of PyTorch's `x.max(1)` or `x.cummax(1)`. As an operand it acts as the values."""

    __slots__ = ("_find_indices",)

    def __init__(self, values: Traced, find_indices: Callable[[], Traced]) -> None:
        super().__init__(values.tensor)
        self._find_indices = find_indices

    @property
    def values(self) -> Traced:
        return Traced(self.tensor).with_origin(self.origin)

    @property
    def indices(self) -> Traced:
        return self._find_indices().with_origin(self.origin)

    def unpacked(self) -> ValuesAndIndices:
        return ValuesAndIndices(self.values, self.indices)

    def __iter__(self) -> Any:
        return iter(self.unpacked())

    def __len__(self) -> int:
        return 2

    def __getitem__(self, key: Any) -> Any:
        return self.unpacked()[static(key)] if isinstance(key, int | slice) else self.values[key]


def _options(name: str, positional: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Converts a tensor method's arguments to keywords with NumPy's names."""
    names = positional.split()
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        refuse(f"this call of {name}", f"a tensor's takes {', '.join(names)}")
    return respelled(name, dict(zip(names, args, strict=False)) | kwargs)


def _accumulates_in_int64(name: str, x: Traced, options: dict[str, Any]) -> None:
    """PyTorch sums unsigned integers in int64. With NumPy's unsigned result, a difference of two sums would wrap."""
    if name.endswith(("sum", "prod")) and x.dtype.kind == "u" and options.get("dtype") is None:
        options["dtype"] = np.int64


def _reduce(name: str, x: Traced, options: dict[str, Any]) -> Any:
    # In PyTorch an empty `dim` means all dimensions, except in `any` and `all`.
    if isinstance(axis := options.get("axis"), tuple | list) and not axis and name not in ("any", "all"):
        options["axis"] = None
    _accumulates_in_int64(name, x, options)
    return reduction(name, {"x": x} | options)


def _reduction(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    return _reduce(name, x, _options(name, "dim keepdim", args, kwargs))


def _count_nonzero(x: Traced, /, *dims: Any, **kwargs: Any) -> Any:
    return _reduction("count_nonzero", x, *([dims] if len(dims) > 1 else dims), **kwargs)


def _spread(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    positional = "unbiased" if args and isinstance(args[0], bool) else "dim unbiased keepdim"
    options = dict(_options(name, positional, args, kwargs))
    _set_correction(options)
    return _reduce(name, x, options)


def _extreme(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    if "other" in kwargs or (len(args) == 1 and not isinstance(args[0], int | np.integer | tuple | list | None)):
        return (np.maximum if name == "max" else np.minimum)(x, *args, *kwargs.values())
    options = _options(name, "dim keepdim", args, kwargs)
    values = reduction(name, {"x": x} | options)
    # PyTorch has no such call with several axes, so that can only be NumPy's.
    if isinstance(options.get("axis"), tuple | list | None):
        return values
    return TracedPair(values, lambda: reduction(f"arg{name}", {"x": x} | options))


def _scan(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    options = dict(_options(name, "dim dtype", args, kwargs))
    _accumulates_in_int64(name, x, options)
    return NUMPY.methods[name](x, **options)


def _running_extreme(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    options = _options(name, "dim", args, kwargs)
    values = NUMPY.methods[name](x, **options)
    if options.get("axis") is None:
        return values
    return TracedPair(values, lambda: last_position_so_far(x, values, static(options["axis"])))


def _transpose(x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    dims = (*args, *(kwargs.pop(key) for key in ("dim0", "dim1") if key in kwargs))
    return NUMPY.methods["swapaxes" if len(dims) == 2 else "transpose"](x, *dims, **kwargs)


def _flatten(x: Traced, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    first, last = (normalize_axis_index(static(dim), max(x.ndim, 1)) for dim in (start_dim, end_dim))
    if first > last:
        raise ValueError(f"flatten: start_dim is {first}, which is after end_dim, {last}")
    joined = functools.reduce(lambda a, b: a * b, x.shape[first : last + 1], 1)
    return x.reshape(*x.shape[:first], joined, *x.shape[last + 1 :])


def _squeeze(x: Traced, dim: Any = None) -> Any:
    """Unlike NumPy, PyTorch ignores a dimension whose length is not 1."""
    if dim is None or x.ndim == 0:
        return x.squeeze()
    return x.squeeze(tuple(axis for axis in normalize_axis_tuple(static(dim), x.ndim) if x.shape[axis] == 1))


def _softmax(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    options = dict(_options(name, "dim dtype", args, kwargs))
    dtype = options.pop("dtype", None)
    return NUMPY.methods[name](x if dtype is None else x.astype(dtype), **options)


def _to(x: Traced, dtype: Any, *, copy: bool = False) -> Any:
    return numpy_functions.astype(x, dtype.dtype if isinstance(dtype, Traced) else dtype, copy=copy)


for _method, _names in {
    _reduction: "sum prod nansum mean nanmean any all argmin argmax logsumexp",
    _spread: "var std",
    _extreme: "min max",
    _softmax: "softmax log_softmax",
    _scan: "cumsum cumprod",
    _running_extreme: "cummin cummax",
}.items():
    TENSOR_METHODS.update({name: functools.partial(_method, name) for name in _names.split()})
TENSOR_METHODS["count_nonzero"] = _count_nonzero
TENSOR_METHODS.update(
    amin=functools.partial(_reduction, "min"),
    amax=functools.partial(_reduction, "max"),
    transpose=_transpose,
    flatten=_flatten,
    squeeze=_squeeze,
)

# These names are PyTorch's alone, so they mean the same on any array.
EXTRA_METHODS: dict[str, Callable[..., Any]] = dict(
    clamp=NUMPY.methods["clip"],
    unsqueeze=lambda x, axis: np.expand_dims(x, axis),
    permute=lambda x, *order, dims=None: NUMPY.methods["transpose"](x, *order, axes=dims),
    dim=lambda x: x.ndim,
    to=_to,
)
