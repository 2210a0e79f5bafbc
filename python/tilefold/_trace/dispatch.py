"""Routes a method or a NumPy function on a tracer to the implementation with the meaning of the array's library.

The implementations get arrays without an origin, so that inside them every method is NumPy's.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tilefold._arrays import libraries
from tilefold._arrays.libraries import TORCH, Origin
from tilefold._core import Tensor
from tilefold._trace import dataframe_methods, encoded, encoded_calls, indexing, namespace, recorder, torch_methods
from tilefold._trace.numpy_api import NUMPY
from tilefold._trace.traced import Traced, TracedResults, as_traced, check_aligned, of_origin, wrap
from tilefold._trace.ufuncs import call_ufunc

METHODS = NUMPY.methods | torch_methods.EXTRA_METHODS
# Methods whose result has its operand's elements in the same places. NumPy's functions of these names call them.
_ELEMENTWISE = ("astype", "copy", "clip", "round", "around")
# Given a tensor, NumPy's other functions give a NumPy array.
_KEEP_A_TENSOR = (
    "clip",
    "round",
    "around",
    "reshape",
    "squeeze",
    "swapaxes",
    "cumsum",
    "cumprod",
    "argmin",
    "argmax",
    "take",
    "repeat",
    "searchsorted",
)
# Other libraries have methods of these names, with other meanings.
_ONLY_NUMPYS = ("repeat", "take", "searchsorted", "trace")


def _bare(value: Any) -> Any:
    """Removes a tracer's origin. A list keeps its origin, which allows it to be a `where` of 0 and 1."""
    return value.with_origin(None) if isinstance(value, Traced) and value.origin != libraries.LIST else value


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kwargs = {key: value if key == "out" else _bare(value) for key, value in kwargs.items()}
    return function(*map(_bare, args), **kwargs)


def _call_encoded(name: str, real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return encoded_calls.call_function(name, real, args, kwargs)


def _origin_after(name: str, x: Traced, others: tuple[Any, ...]) -> Origin | None:
    """The origin of the result of the method `name`."""
    origin = x.origin
    if origin is None or origin == libraries.LIST:
        return None
    if name == "dot" and others:
        return libraries.of_product(recorder.current().name, origin, as_traced(others[0]).origin)
    if origin == TORCH or name in _ELEMENTWISE:
        return origin
    if name == "squeeze":
        squeezed = tuple(labels for labels, extent in zip(origin.labels, x.shape, strict=False) if extent != 1)
        return Origin(origin.library, squeezed)
    return Origin(origin.library, origin.labels[::-1]) if name == "transpose" else None


def _beside_nulls(name: str, x: Traced, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Traced:
    """Applies a method to the data, and keeps each null with its element."""
    data, nulls = _call(METHODS[name], (wrap(x.data_tensor), *args), kwargs), wrap(cast(Tensor, x.skipped))
    moved: Any = nulls.transpose(*args, **kwargs) if name == "transpose" else np.broadcast_to(nulls, data.shape)
    return Traced(data.tensor, skipped=moved.tensor)


def _has_default_correction(name: str, kwargs: dict[str, Any]) -> bool:
    return name in ("var", "std") and not kwargs.keys() & {"ddof", "correction"}


def call_method(name: str, x: Traced, /, *args: Any, **kwargs: Any) -> Any:
    if name in _ONLY_NUMPYS and x.origin not in (None, libraries.LIST):
        recorder.refuse(f"{x.origin.library}'s method {name}")
    if encoded_calls.is_involved(name, (x, *args), kwargs):
        return _call(functools.partial(_call_encoded, name, METHODS[name]), (x, *args), kwargs)
    if name != "dot":
        check_aligned(x, *args, *kwargs.values())
    origin = _origin_after(name, x, args)
    if name == "clip" and origin is not None and origin.library == "pandas":
        args, kwargs = dataframe_methods.pandas_bounds(args, kwargs)
    if torch_methods.is_meant(name, x.origin == TORCH, args, kwargs):
        result = _call(torch_methods.TENSOR_METHODS[name], (x, *args), kwargs)
        differs = _has_default_correction(name, kwargs) or name == "transpose" or isinstance(result, TracedResults)
        if differs and not torch_methods.is_meant(name, False, args, kwargs):
            recorder.current().foreign_methods.append(name)
        return of_origin(result, origin)
    if x.origin is not None and (method := dataframe_methods.method_for(name, x.origin, kwargs)):
        if _has_default_correction(name, kwargs) or (x.origin.is_table and not args and "axis" not in kwargs):
            recorder.current().foreign_methods.append(name)
        return _call(method, (x, *args), kwargs)
    if x.has_nulls and name in (*_ELEMENTWISE, "transpose") and "out" not in kwargs:
        return _beside_nulls(name, x, args, kwargs).with_origin(origin)
    result = _call(METHODS[name], (x, *args), torch_methods.respelled(name, kwargs))
    return result if origin is None or "out" in kwargs else of_origin(result, origin)


def call_function(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function not in NUMPY.functions:
        recorder.refuse(f"{function.__module__}.{function.__name__}")
    name = {"amin": "min", "amax": "max"}.get(function.__name__, function.__name__)
    if encoded_calls.is_involved(name, args, kwargs):
        return _call(functools.partial(_call_encoded, name, NUMPY.functions[function]), args, kwargs)
    x = args[0] if args else kwargs.get("a")
    if name == "dot" and len(args) > 1:
        libraries.of_product(recorder.current().name, *(as_traced(value).origin for value in args[:2]))
    elif name != "outer":
        check_aligned(*args, *kwargs.values())
    origin = x.origin if isinstance(x, Traced) else None
    if origin is not None and origin.library == "pandas" and name in dataframe_methods.DELEGATED:
        options = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
        del options["a"]
        if options.get("axis") is None and not name.startswith("arg"):
            libraries.check_no_table(f"{recorder.current().name}: numpy.{name}", x)
        if method := dataframe_methods.method_for(name, origin, options):
            return _call(method, (x,), ({"ddof": 0} if name in ("var", "std") else {}) | options)
    if isinstance(x, Traced) and origin is not None and origin.labels and name in ("clip", "round") and args:
        return call_method(name, *args, **kwargs)
    result = _call(NUMPY.functions[function], args, kwargs)
    if origin is None or "out" in kwargs or not isinstance(x, Traced):
        return result
    is_kept = name in _KEEP_A_TENSOR if origin == TORCH else name in ("around", "transpose", "squeeze")
    return of_origin(result, _origin_after(name, x, ())) if is_kept else result


DISPATCHER = recorder.Dispatcher(
    METHODS,
    call_method,
    call_function,
    call_ufunc,
    indexing.get_item,
    indexing.updated,
    encoded.as_encoded,
    encoded_calls.reduce,
    encoded_calls.scan,
    namespace,
)
