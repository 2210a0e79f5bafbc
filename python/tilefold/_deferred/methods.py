"""The methods and attributes of deferred arrays and scalars, other than those that the extension defines."""

import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._core import DeferredArray, DeferredScalar
from tilefold._deferred import callees, data_shapes, lists
from tilefold._deferred.namespace import namespace_of
from tilefold._trace.dispatch import METHODS

# Through these, memory can be changed unseen.
_LENDING = {"flat", "data", "view", "getfield", "numpy"}
# These give an address, which nothing keeps track of.
_LENDING_FOR_GOOD = {"ctypes", "data_ptr", "untyped_storage"}
# These describe the real array, and must not be asked of a loan.
_DESCRIPTIONS = {"flags", "strides", "base"}


def _real_type(x: Any) -> Any:
    return x.__class__ if x._library is None else x._library.array_type()


def _method(name: str) -> Callable[..., Any]:
    callee = callees.method(name)
    apply = callee.apply

    def method(*args: Any, **kwargs: Any) -> Any:
        return _core.apply_numpy(callee, args, kwargs) if "out" in kwargs else apply(args, kwargs)

    method.__name__ = method.__qualname__ = name
    return method


def _getattr(x: Any, name: str) -> Any:
    """Finds what the real array has and no tracer does. Asking for what it lacks computes nothing."""
    if name in lists.METHODS and lists.is_list(x):
        return functools.partial(lists.call_method, x, name)
    kind = _real_type(x)
    if name.startswith("_") or not hasattr(kind, name):
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    if name in _LENDING_FOR_GOOD or (name in _LENDING and (x._library is None or name != "view")):
        return getattr(_core.lend(x, name, is_lasting=name in _LENDING_FOR_GOOD or x._library is not None), name)
    if name == "base":
        _core.lend(x, name, is_lasting=True)
    if name in _DESCRIPTIONS:
        real = _core.read(x, name)
        return getattr(real if _core.is_tracked(x) else _core.settled(x), name)
    if callable(getattr(kind, name)):
        return functools.partial(_method(name), x)
    return callees.attribute(name).apply((x,), {})


_SETATTR = _core.Callee(setattr, "setattr")


def _setattr(x: Any, name: str, value: Any) -> None:
    if name in ("real", "imag") and _is_complex(x):
        getattr(x, name)[...] = value
    else:
        _SETATTR.apply((x, name, value), {})


def _array(x: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    if copy or type(x) is DeferredScalar:
        return np.array(_core.read(x, "numpy.array"), dtype)
    return np.asarray(_core.lend(x, "numpy.asarray", is_lasting=x._library is not None), dtype, copy=copy)


def _array_wrap(x: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    return array[()] if return_scalar else array


def _iterate(x: Any) -> Iterator[Any]:
    if x.ndim == 0:
        raise TypeError("iteration over a 0-d array")
    if x.ndim == 1 and x._library is None and not _core.is_tracked(x):
        _core.settled(x)
    return map(operator.getitem, itertools.repeat(x), range(len(x)))


def _on_real(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    return lambda x, *args: function(_core.read(x, name), *args)


def _dlpack(x: Any, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None) -> Any:
    lent = _core.lend(x, "__dlpack__", is_lasting=x._library is not None)
    options = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
    return lent.__dlpack__(**{name: value for name, value in options.items() if value is not None})


def _to_device(x: Any, device: Any, /, *, stream: Any = None) -> Any:
    return x if stream is None and device == x.device else _getattr(x, "to_device")(device, stream=stream)


class _Size(int):
    """`x.size` is a number to NumPy and a method to PyTorch, and this is both."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


def _size(x: Any) -> int:
    if x._library is None or x._library.origin is None:
        return int(x._size)
    size = _Size(x._size)
    size.shape = x.shape
    return size


def _device(x: Any) -> Any:
    return "cpu" if x._library is None or not x._library.has_values else _core.settled(x).device


def _torch_function(_: type, function: Any, _types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
    return _core.apply_numpy(function, args, kwargs or {})


def _is_complex(x: Any) -> bool:
    return bool(x._dtype.kind == "c")


def _imag(x: Any) -> Any:
    if _is_complex(x) or x._library is not None or type(x) is DeferredScalar:
        return _getattr(x, "imag")
    # NumPy's zeros are read-only, as any result of `broadcast_to` is.
    return np.broadcast_to(np.zeros_like(x), x.shape)


def _repeat(x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return (data_shapes.repeat if x._library is None else _method("repeat"))(x, *args, **kwargs)


def _in_place(name: str) -> Callable[..., None]:
    """NumPy's `sort` and `partition` methods store what its functions of those names give."""

    def method(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_numpys = x._library is None and type(x) is DeferredArray and not lists.is_list(x)
        if not is_numpys or any(each is None for each in (*args, kwargs.get("axis", 0))):
            return _getattr(x, name)(*args, **kwargs)
        x[...] = getattr(np, name)(x, *args, **kwargs)
        return None

    return method


def _view_property(name: str) -> property:
    apply = callees.attribute(name).apply
    return property(lambda x: apply((x,), {}))


def _copy(x: Any, _memo: Any = None) -> Any:
    return np.copy(x) if type(x) is DeferredArray and x._library is None else copy.deepcopy(_core.read(x, "copy"))


def install() -> None:
    common: dict[str, Any] = {name: _method(name) for name in METHODS}
    common |= {
        "T": _view_property("T"),
        "mT": _view_property("mT"),
        "size": property(_size),
        "itemsize": property(lambda x: x.dtype.itemsize),
        "nbytes": property(lambda x: x._size * x.dtype.itemsize),
        "device": property(_device),
        "to_device": _to_device,
        "real": property(lambda x: _getattr(x, "real") if _is_complex(x) else x),
        "imag": property(_imag),
        "repeat": _repeat,
        "sort": _in_place("sort"),
        "partition": _in_place("partition"),
        "__getattr__": _getattr,
        "__array_priority__": 0.0,
        # `numpy.ma` would otherwise take our type for the class of its data.
        "_baseclass": np.ndarray,
        "__array__": _array,
        "__array_wrap__": _array_wrap,
        "__array_namespace__": namespace_of,
        "__torch_function__": classmethod(_torch_function),
        "__divmod__": lambda x, y: (x // y, x % y),
        "__rdivmod__": lambda x, y: (y // x, y % x),
        "__copy__": _copy,
        "__deepcopy__": _copy,
        "__reduce_ex__": lambda x, protocol: copy.copy(_core.read(x, "pickle")).__reduce_ex__(protocol),
        "__repr__": _on_real(repr, "repr"),
        "__str__": _on_real(str, "str"),
        "__format__": _on_real(format, "format"),
        "__complex__": _on_real(complex, "complex"),
    }
    of_arrays = {
        "__setattr__": _setattr,
        "__iter__": _iterate,
        "__contains__": _on_real(operator.contains, "in"),
        "__dlpack__": _dlpack,
        "__dlpack_device__": lambda x: (1, 0) if x._library is None else _core.settled(x).__dlpack_device__(),
        "__array_interface__": property(
            lambda x: _core.lend(x, "__array_interface__", is_lasting=True).__array_interface__
        ),
    }
    of_scalars = {
        "__hash__": _on_real(hash, "hash"),
        "__round__": _on_real(round, "round"),
        "__trunc__": _on_real(math.trunc, "trunc"),
        "__floor__": _on_real(math.floor, "floor"),
        "__ceil__": _on_real(math.ceil, "ceil"),
    }
    for kind, own in ((DeferredArray, of_arrays), (DeferredScalar, of_scalars)):
        for name, member in (common | own).items():
            setattr(kind, name, member)
