"""Tracers: the objects that replace arrays and numbers inside a function that is being traced."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilefold._arrays import conversion, encoding, libraries
from tilefold._arrays.libraries import Origin
from tilefold._core import DeferredScalar, Tensor, read
from tilefold._trace import recorder
from tilefold._trace.recorder import refuse

# Powers that have cheaper forms, which only a constant exponent can choose.
_SPECIAL_EXPONENTS = (-2, -1, -0.5, 0.5, 1, 2, 3, 4)
# A null operand does not always make their result null: True | null is True.
_DECIDED_BESIDE_NULLS = ("bitwise_and", "bitwise_or", "logical_and", "logical_or", "fmin", "fmax")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class _Memory:
    """What an array shares with its views."""

    def __init__(self, is_callers: bool = False) -> None:
        self.is_callers = is_callers
        self.version = 0


def lift(value: Any) -> Tensor:
    """Converts a tracer, an array or a number to a node of the graph."""
    if isinstance(value, Traced):
        return value.tensor
    recording = recorder.current()
    if type(value) is DeferredScalar:
        value = read(value, "a number in a traced function")
    if isinstance(value, np.generic | bool):
        return Tensor.constant(value) if not recording.has_leaked or isinstance(value, bool) else _capture(value)
    if isinstance(value, int | float):
        number = conversion.plain_number(value)
        return _capture(number) if recording.has_leaked else Tensor.constant(number)
    if value is None or isinstance(value, str | complex):
        refuse(f"the operand {value!r}", "expected an array or a real number")
    return lift_array(value).tensor


def _capture(number: Any) -> Tensor:
    tensor = Tensor.scalar(number)
    recorder.current().captured.append(number)
    return tensor


def lift_array(value: Any) -> "Traced":
    recording = recorder.current()
    if id(value) in recording.lifted_arrays:
        _, places, known = recording.lifted_arrays[id(value)]
        if sum(map(recording.keep_if_changed, places)) == 0:
            return cast(Traced, known)
    array = conversion.import_array(value, f"{recording.name}: an operand")
    parts = [array.data] if array.skipped is None else [array.data, array.skipped]
    traced = Traced.of_caller(*(Tensor.input("a captured array", part) for part in parts))
    traced.origin = libraries.origin_of(value, recording.indexes)
    places = [recording.capture_array(part) for part in parts]
    if conversion.is_array(value):
        recording.lifted_arrays[id(value)] = (value, places, traced)
    return traced


def as_traced(value: Any) -> "Traced":
    if isinstance(value, Traced):
        return value
    if encoding.is_encoded(value):
        return cast(Traced, recorder.current().dispatcher.as_encoded(value))
    return lift_array(value) if conversion.is_array(value) or isinstance(value, list | tuple) else wrap(lift(value))


def wrap(tensor: Tensor) -> "Traced":
    return TracedNumber(tensor) if tensor.is_weak else Traced(tensor)


def lift_optional(value: Any) -> Tensor | None:
    return None if value is None else lift(value)


def lift_mask(value: Any) -> Tensor | None:
    """Lifts a `where` or `reset` argument.

    Python numbers, also in sequences, count as bools, and a masked element is false.
    """
    if value is None:
        return None
    mask = as_traced(value)
    data = mask.data_tensor
    if data.is_weak or mask.origin == libraries.LIST or isinstance(value, tuple):
        data = data.astype(np.dtype(bool))
    return data if mask.skipped is None or data.dtype != bool else (wrap(data) & ~wrap(mask.skipped)).tensor


def lift_result(value: Any) -> Tensor:
    """Lifts a result of the function. Results have no mask, so a null float becomes NaN."""
    if isinstance(value, Traced) and value.has_nulls and value.dtype.kind == "f":
        return cast(Tensor, value.skipped).where(Tensor.constant(math.nan), value.data_tensor)
    return lift(value)


def lift_host_scalar(value: Any, construct: str) -> Tensor:
    """Lifts an extent or an index, which must be computable without reading an array."""
    tensor = lift(value) if isinstance(value, Traced) else lift(operator.index(value))
    if not tensor.is_known:
        refuse(f"{construct} that is an array, or depends on the elements of one,")
    return tensor


def static(value: Any) -> Any:
    """Converts an axis or a flag to a Python value. A call in which that value differs gets a new trace."""
    if isinstance(value, tuple | list | range):
        return tuple(map(static, value))
    return value.host_value("an axis or a flag", "pass a number or a tuple") if isinstance(value, Traced) else value


def is_wide_integer(value: Any) -> bool:
    """Whether it is a Python integer that neither int64 nor uint64 can hold."""
    return issubclass(type(value), int) and not -(2**63) <= value < 2**64


def without_wide_integers(name: str, *operands: Any) -> tuple[Any, ...]:
    """Converts operands of the ufunc `name` that exceed 64 bits to floats.

    Raises if the ufunc's result would be an integer array.
    """
    if not any(map(is_wide_integer, operands)):
        return operands
    wide = next(filter(is_wide_integer, operands))
    tensors = [as_traced(1 if is_wide_integer(x) else x).data_tensor for x in operands]
    example = Tensor.elementwise(name, tensors)
    if example.dtype.kind in "iu" and not example.is_weak:
        raise ValueError(f"{recorder.current().name}: {wide} is out of bounds for {example.dtype}")
    # In a comparison with 64-bit integers, an infinity gives the same answer as the wide integer.
    is_exact = name in _COMPARISONS and all(tensor.dtype.kind in "biu" for tensor in tensors)
    infinity = math.inf if wide > 0 else -math.inf
    return tuple((infinity if is_exact else float(x)) if is_wide_integer(x) else x for x in operands)


def elementwise(name: str, *operands: Any) -> "Traced":
    if any(map(encoding.is_encoded, operands)):
        if not isinstance(ufunc := getattr(np, name, None), np.ufunc):
            refuse(f"{name} of complex numbers or times")
        return cast(Traced, recorder.current().dispatcher.call_ufunc(ufunc, "__call__", *operands))
    if name == "power" and type(operands[1]) in (int, float) and operands[1] in _SPECIAL_EXPONENTS:
        operands = (operands[0], wrap(Tensor.constant(operands[1])))
    traced = [as_traced(operand) for operand in without_wide_integers(name, *operands)]
    origins = [operand.origin for operand in traced]
    if len({origin.is_table for origin in origins if origin and origin.library == "polars"}) > 1:
        refuse("arithmetic between a Polars table and a Polars column", "pass .to_numpy() of them")
    # As in their libraries, the result is null wherever an operand is.
    nulls = [operand for operand in traced if operand.has_nulls and name not in _DECIDED_BESIDE_NULLS]
    result = wrap(Tensor.elementwise(name, [x.data_tensor if nulls and x.has_nulls else x.tensor for x in traced]))
    result.origin = libraries.combined(recorder.current().name, origins)
    if nulls:
        skipped = functools.reduce(operator.or_, (wrap(cast(Tensor, operand.skipped)) for operand in nulls))
        result.skipped = skipped.tensor.broadcast_to([extent.tensor for extent in result.shape])
    return result


def check_aligned(*operands: Any) -> None:
    recording = recorder.current()
    libraries.check_aligned(recording.name, operands, recording.indexes)


def of_origin(result: Any, origin: Origin | None) -> Any:
    """Marks the arrays of a result that has just been computed as belonging to a library."""
    if type(result) in (tuple, list):
        return type(result)(of_origin(part, origin) for part in result)
    if isinstance(result, Traced) and not isinstance(result, TracedNumber) and not result.has_nulls:
        result.origin = origin if result.ndim > 0 or origin == libraries.TORCH else None
    return result


def exported(result: Any, arguments: Any) -> Any:
    """Marks a result as a PyTorch tensor if an argument is one, and as a NumPy array otherwise."""
    members = (member for value in arguments for member in (value if type(value) is tuple else (value,)))
    has_tensor = any(isinstance(value, Traced) and value.origin == libraries.TORCH for value in members)

    def export(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(export, value))
        if type(value) is not Traced or value.has_nulls:
            return value
        return value.with_origin(libraries.TORCH if has_tensor else None)

    return export(result)


def stored_as(value: Any, dtype: Any) -> "Traced":
    """Converts to `dtype` as NumPy's assignment does: a Python integer must fit."""
    if isinstance(value, int) and np.dtype(dtype).kind in "iu":
        value = elementwise("add", value, wrap(Tensor.constant(np.dtype(dtype).type(0))))
    return wrap(lift(value).astype(dtype))


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """Makes the methods for one operator, such as `__add__`, `__radd__` and `__iadd__`."""

    def plain(self: "Traced", other: Any) -> "Traced":
        return _operate(name, self, other)

    def in_place(self: "Traced", other: Any) -> "Traced":
        # Numbers are immutable, in NumPy too.
        is_number = self.ndim == 0 and not self.memory.is_callers
        return plain(self, other) if is_number else self.assign(plain(self, other))

    return plain, lambda self, other: _operate(name, other, self), in_place


def _operate(name: str, a: Any, b: Any) -> "Traced":
    if name == "matmul" and not (encoding.is_encoded(a) or encoding.is_encoded(b)):
        a, b = as_traced(a), as_traced(b)
        origin = libraries.of_product(recorder.current().name, a.origin, b.origin)
        return wrap(a.tensor.matmul(b.tensor)).with_origin(origin)
    if name == "power" and type(b) is int and b == 2 and a.origin is None and a.ndim > 0 and a.dtype == bool:
        return elementwise("square", a)  # NumPy's operator takes this short cut, which gives int8.
    if isinstance(a, int) and isinstance(b, int):
        # Between Python's own integers, bools count and negative powers are floats.
        if name == "power" and b < 0:
            a = a * 1.0
        elif isinstance(a, bool) and isinstance(b, bool) and not name.startswith("bitwise"):
            a = elementwise("add", a, 0)
    return elementwise(name, a, b)


class Traced(libraries.HasOrigin):
    """A tracer: an array with a dtype and dimensions, but no data. Operations on it add nodes to the graph."""

    __slots__ = ("_dispatcher", "_tensor", "_version", "is_writable", "memory", "ndim", "skipped")

    def __init__(self, tensor: Tensor, memory: _Memory | None = None, skipped: Tensor | None = None) -> None:
        self._dispatcher = recorder.current().dispatcher
        self._tensor = tensor
        self.ndim = tensor.rank
        self.memory = memory or _Memory()
        self._version = self.memory.version
        self.skipped = skipped
        self.origin = None
        self.is_writable = True

    @staticmethod
    def of_caller(tensor: Tensor, skipped: Tensor | None = None) -> "Traced":
        return Traced(tensor, _Memory(is_callers=True), skipped)

    def with_origin(self, origin: Origin | None) -> "Traced":
        """A view of this array that behaves like an array of the library `origin`."""
        if origin == self.origin:
            return self
        twin = Traced(self.data_tensor, self.memory, self.skipped)
        twin.origin, twin.is_writable = origin, self.is_writable
        return twin

    @property
    def has_nulls(self) -> bool:
        """Whether its mask marks the nulls of a column or a table, rather than coming from `numpy.ma`."""
        return self.skipped is not None and self.origin is not None and bool(self.origin.labels)

    @property
    def data_tensor(self) -> Tensor:
        """The graph node of the data, ignoring any mask."""
        if self._version != self.memory.version:
            refuse("reading an array that was changed through a view of it", "assign the result to a new name")
        return self._tensor

    @property
    def tensor(self) -> Tensor:
        if self.skipped is not None:
            refuse(
                "this use of a masked array, or of a column with nulls,",
                "fill the missing elements first, or pass its data and its mask as two arrays",
            )
        return self.data_tensor

    def viewed(self, tensor: Tensor, is_writable: bool = True) -> "Traced":
        view = Traced(tensor, self.memory)
        view.is_writable = is_writable and self.is_writable
        return view

    def detached(self) -> "Traced":
        """A copy that can be assigned to."""
        return Traced(self.tensor).with_origin(self.origin)

    def assign(self, value: "Traced") -> "Traced":
        self._check_assignment(value)
        tensor = value.tensor if value.dtype == self.dtype else value.tensor.astype(self.dtype)
        self._replace_tensor(tensor.broadcast_to([self.tensor.extent(axis) for axis in range(self.ndim)]))
        return self

    def _check_assignment(self, value: "Traced") -> None:
        if not self.is_writable:
            raise ValueError(f"{recorder.current().name}: assignment destination is read-only")
        if self.memory.is_callers and not recorder.current().only_plans:
            refuse("writing to an argument, or to a plain NumPy array,", "return a new value, or start from zeros_like")
        if not np.can_cast(value.dtype, self.dtype, "same_kind") and self.dtype.name != "bfloat16":
            refuse(f"storing {value.dtype} in an array of {self.dtype}")

    def _replace_tensor(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self._version = self.memory.version = self.memory.version + 1

    def host_value(self, construct: str, advice: str = "") -> Any:
        if not self.tensor.is_known:
            refuse(f"{construct} that depends on the elements of an array", advice)
        value = self.tensor.value()
        return bool(value) if self.dtype == bool else value

    def _leaked(self, construct: str) -> Any:
        value = self.host_value(construct, "keep it as an array")
        recorder.current().has_leaked = True
        return value

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._tensor.dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` see the type that the tracer replaces."""
        if self._tensor.is_weak:
            return {"b": bool, "f": float}.get(self.dtype.kind, int)
        return np.ndarray if self.ndim > 0 or self.memory.is_callers else self.dtype.type

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(wrap(self._tensor.extent(axis)) for axis in range(self.ndim))

    @property
    def size(self) -> Any:
        return TracedSize(math.prod(self.shape), self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> "Traced":
        return self

    @real.setter
    def real(self, value: Any) -> None:
        self[...] = value

    @property
    def imag(self) -> Any:
        zeros = np.zeros_like(self)
        return zeros.viewed(zeros.tensor, is_writable=False)  # type: ignore[attr-defined]

    @imag.setter
    def imag(self, _: Any) -> None:
        raise TypeError("array does not have imaginary part to set")

    device = "cpu"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._dispatcher.method_names:
            return functools.partial(self._dispatcher.call_method, name, self)
        is_users = not name.startswith("_") and recorder.active.recording is not None
        raise AttributeError(recorder.refusal(f"the attribute {name!r}") if is_users else name)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._dispatcher.call_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Callable[..., Any], _types: Any, args: Any, kwargs: Any) -> Any:
        return self._dispatcher.call_function(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return self._dispatcher.namespace

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if not self._tensor.is_known:
            refuse("conversion to a NumPy array, as by numpy.asarray,", "use the array as it is")
        return np.asarray(self._leaked(""), dtype or self.dtype)

    def __bool__(self) -> bool:
        return bool(self.host_value("a condition", "use numpy.where"))

    def __float__(self) -> float:
        return float(self._leaked("a Python float"))

    def __int__(self) -> int:
        return int(self._leaked("a Python int"))

    def __index__(self) -> int:
        return operator.index(self._leaked("a Python int"))

    def item(self) -> Any:
        return self._leaked("a Python number")

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __trunc__(self) -> int:
        return int(self)

    def __str__(self) -> str:
        return str(self.item()) if recorder.active.recording and self._tensor.is_known else repr(self)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of an array without dimensions")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Traced"]:
        if self.ndim == 0:
            raise TypeError("iteration over an array without dimensions")
        return (self[i] for i in range(static(self.shape[0])))

    def __getitem__(self, key: Any) -> "Traced":
        return cast(Traced, self._dispatcher.get_item(self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.assign(self._dispatcher.updated(self, key, value))

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __gt__ = _operators("less")[:2]
    __le__, __ge__ = _operators("less_equal")[:2]

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else elementwise("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else elementwise("not_equal", self, other)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> "Traced":
        return elementwise("negative", self)

    def __pos__(self) -> "Traced":
        return elementwise("positive", self)

    def __abs__(self) -> "Traced":
        return elementwise("absolute", self)

    def __invert__(self) -> "Traced":
        return elementwise("invert", self)

    def __reduce__(self) -> NoReturn:
        refuse("pickling or copying an array", "use its method copy")


class TracedNumber(Traced):
    """A tracer for a Python number or a size. Its value may differ in each call."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification)

    def __mul__(self, other: Any) -> Any:
        return other * self.item() if isinstance(other, tuple | list | str) else _operate("multiply", self, other)

    __rmul__ = __mul__

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, tuple | list) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, tuple | list) else super().__ne__(other)


class TracedSize(TracedNumber):
    """`x.size` is a number to NumPy and a method to PyTorch, and this is both."""

    __slots__ = ("_shape",)

    def __init__(self, count: Any, shape: tuple[Any, ...]) -> None:
        super().__init__(lift(count))
        self._shape = shape

    def __call__(self, dim: Any = None) -> Any:
        return self._shape if dim is None else self._shape[normalize_axis_index(static(dim), len(self._shape))]


class TracedResults(Traced):
    """A tracer that acts as one array when used as an operand, and unpacks into several when returned."""

    __slots__ = ()

    def unpacked(self) -> tuple[Any, ...]:
        raise NotImplementedError
