"""The functions that are traced formulas themselves: normalisations, a user's reduction, and what NumPy lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _arrays, _numpy, _origins, _recording, _torch_spellings
from tilefold._core import Tensor
from tilefold._fuse import Traces
from tilefold._origins import LAST_AXIS
from tilefold._tensors import hidden_from_dynamo
from tilefold._tracing import METHODS, Traced, as_traced, elementwise, lift, lift_optional, static, wrap


def as_data(value: Any) -> Any:
    """Sequences of numbers are arrays here, wherever they stand."""
    return _arrays.as_numpy(value, "a sequence") if isinstance(value, list | tuple) else value


def as_mask(value: Any, label: str) -> Any:
    return value if value is None or isinstance(value, Traced) else _arrays.import_mask(value, label)


class StateForm:
    """The states of a user's `combine` are all tuples, or all single values. The core has lists of tensors."""

    def __init__(self, example: Any, complaint: str) -> None:
        self._is_tuple = isinstance(example, tuple)
        self._complaint = complaint

    def listed(self, state: Any) -> list[Tensor]:
        if isinstance(state, tuple) != self._is_tuple:
            raise TypeError(self._complaint)
        return [lift(part) for part in (state if self._is_tuple else (state,))]

    def packed(self, tensors: list[Tensor]) -> Any:
        return tuple(map(wrap, tensors)) if self._is_tuple else wrap(tensors[0])

    def on_lists(self, combine: Callable[[Any, Any], Any]) -> Callable[[list[Tensor], list[Tensor]], list[Tensor]]:
        return lambda a, b: self.listed(combine(self.packed(a), self.packed(b)))


def _softmax_traces(name: str) -> Traces:
    def trace(x: Any, axis: Any, where: Any) -> Traced:
        data, kept = _numpy.unmasked(x, where)
        return wrap(getattr(data, name)(static(axis), kept))

    def convert(x: Any, axis: Any, where: Any) -> tuple[Any, ...]:
        return as_data(x), _arrays.as_axes(axis), as_mask(where, f"{name}: where")

    return Traces(name, trace, convert)


def _norm_traces(name: str) -> Traces:
    def trace(x: Any, weight: Any, bias: Any, axis: Any, eps: Any) -> Traced:
        _torch_spellings.check_no_normalized_shape(name, x, weight)
        return wrap(getattr(lift(x), name)(static(axis), lift_optional(weight), lift_optional(bias), lift(eps)))

    def convert(x: Any, weight: Any, bias: Any, axis: Any, eps: Any) -> tuple[Any, ...]:
        _torch_spellings.check_no_normalized_shape(name, x, weight)
        # A NumPy float64 would widen the result.
        return (
            as_data(x),
            as_data(weight),
            as_data(bias),
            _arrays.as_axes(axis),
            float(eps) if isinstance(eps, np.generic) else eps,
        )

    return Traces(name, trace, convert)


_softmax = _softmax_traces("softmax")
_log_softmax = _softmax_traces("log_softmax")
_layer_norm = _norm_traces("layer_norm")
_rms_norm = _norm_traces("rms_norm")


def softmax(x: Any, axis: Any = LAST_AXIS, *, where: Any = None, out: Any = None, dim: Any = None) -> Any:
    """Exponentials that sum to 1 along `axis`. Elements where `where` is false give 0, also a whole row of them."""
    return _softmax.run((x, axis if dim is None else dim, where), out)


def log_softmax(x: Any, axis: Any = LAST_AXIS, *, where: Any = None, out: Any = None, dim: Any = None) -> Any:
    """The logarithm of `softmax`, accurate for probabilities near 0 and near 1."""
    return _log_softmax.run((x, axis if dim is None else dim, where), out)


def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, *, axis: Any = LAST_AXIS, eps: Any = 1e-5, out: Any = None
) -> Any:
    """`(x - mean) / sqrt(var + eps) * weight + bias` along `axis`. `weight` and `bias` broadcast to `x`."""
    return _layer_norm.run((x, weight, bias, axis, eps), out)


def rms_norm(x: Any, weight: Any = None, *, axis: Any = LAST_AXIS, eps: Any = 1e-6, out: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` along `axis`. `weight` broadcasts to `x`."""
    return _rms_norm.run((x, weight, None, axis, eps), out)


def _trace_reduce(
    x: Any, combine: Callable[[Any, Any], Any], identity: Any, axis: Any, keepdims: Any, commutative: Any
) -> Any:
    form = StateForm(x, "reduce: x, identity and what combine returns must all be tuples, or none of them")
    operands = form.on_lists(combine), form.listed(x), form.listed(identity)
    return form.packed(Tensor.reduce(*operands, static(axis), bool(keepdims), bool(commutative)))


@hidden_from_dynamo
def reduce(
    combine: Callable[[Any, Any], Any],
    x: Any,
    identity: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    commutative: bool = False,
) -> Any:
    """Folds `x` with an associative function of two states, the earlier first, written in element-wise NumPy.

    `x` and `identity` may be tuples, for a state of several values. Elements are combined in row-major order unless
    `commutative`, which lets vectors run along a row.
    """
    if not callable(combine):
        raise TypeError(f"reduce: combine is {combine!r}; expected a function")
    if axis is None:
        _origins.check_no_table("reduce", x)
    x = tuple(map(as_data, x)) if isinstance(x, tuple) else as_data(x)
    # Traced at every call, since `combine` may read variables that have changed. Its plans and code are kept.
    return Traces("reduce", _trace_reduce).run((x, combine, identity, _arrays.as_axes(axis), keepdims, commutative))


def _trace_arange(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    if stop is None:
        start, stop = 0, start
    is_plain = type(start) is int and type(step) is int and (start, step) == (0, 1)
    start, stop, step = map(as_traced, (start, stop, step))
    if not all(bound.tensor.is_known for bound in (start, stop, step)):
        _recording.refuse("a range whose bounds are arrays, or depend on the elements of one,")
    if step == 0:
        raise ValueError("arange: step is 0")
    is_whole = all(bound.dtype.kind in "iu" for bound in (start, stop, step))
    start, stop, step = (_numpy.astype(bound, np.int64 if is_whole else np.float64) for bound in (start, stop, step))
    length = -((start - stop) // step) if is_whole else _numpy.astype(np.ceil((stop - start) / step), np.int64)
    values = wrap(length.tensor.arange())
    if not (is_plain and is_whole):
        values = start + values * step
    return values if dtype is None else _numpy.astype(values, dtype)


_arange = Traces("arange", _trace_arange)


def arange(start: Any, stop: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    """As `numpy.arange`. Inside a fused function its bounds may be sizes, and it takes no memory."""
    return _arange.run((start, stop, step, dtype))


def _elementwise_traces(name: str) -> Traces:
    return Traces(name, lambda x: elementwise(name, x), lambda x: (as_data(x),))


_erf = _elementwise_traces("erf")
_sigmoid = _elementwise_traces("sigmoid")
_rsqrt = _elementwise_traces("rsqrt")


def erf(x: Any, *, out: Any = None) -> Any:
    """The error function."""
    return _erf.run((x,), out)


def sigmoid(x: Any, *, out: Any = None) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""
    return _sigmoid.run((x,), out)


def rsqrt(x: Any, *, out: Any = None) -> Any:
    """`1 / sqrt(x)`."""
    return _rsqrt.run((x,), out)


METHODS.update(softmax=softmax, log_softmax=log_softmax)
