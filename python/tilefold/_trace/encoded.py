"""Tracers of complex numbers and of times. The graph has neither, so each is *encoded* in one or two real tracers.

An operation that only moves elements is applied to each of those *parts*. `complex_numbers` and `times` have the rest,
and anything that they lack is refused.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tilefold._arrays import encoding
from tilefold._core import Tensor, Times
from tilefold._trace import recorder
from tilefold._trace.numpy_functions import astype, broadcast_to
from tilefold._trace.recorder import refuse
from tilefold._trace.traced import Traced, as_traced, static, wrap

_SECOND = 10**18
_ATTOSECONDS = {"W": 604_800 * _SECOND, "D": 86_400 * _SECOND, "h": 3600 * _SECOND, "m": 60 * _SECOND, "s": _SECOND}
_ATTOSECONDS |= {f"{prefix}s": _SECOND // 1000**i for i, prefix in enumerate("munpfa", 1)}
_MONTHS = {"Y": 12, "M": 1}


class Encoded(Traced):
    __slots__ = ("_dtype", "_parts")

    def __init__(self, dtype: Any, parts: Sequence[Traced]) -> None:
        """The parts have one shape. It is a view of whatever the first is a view of."""
        super().__init__(parts[0].tensor, parts[0].memory)
        self._dtype: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")
        self._parts = [part.tensor for part in parts]
        self.is_writable = parts[0].is_writable
        recorder.current().has_encoded = True

    @property
    def parts(self) -> list[Any]:
        _ = super().data_tensor  # It may have been changed through a view.
        return [wrap(part) if part.is_weak else self.viewed(part) for part in self._parts]

    @property
    def data_tensor(self) -> NoReturn:
        refuse(f"this operation on {self._dtype}")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def is_weak(self) -> bool:
        return self._parts[0].is_weak

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return complex if self.is_weak else super().__class__

    @property
    def real(self) -> Any:
        return self.parts[0] if self._dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self[...] = complex_of(astype(value, self.real.dtype), self.imag) if self._dtype.kind == "c" else value

    @property
    def imag(self) -> Any:
        return self.parts[1] if self._dtype.kind == "c" else self.data_tensor

    @imag.setter
    def imag(self, value: Any) -> None:
        self[...] = complex_of(self.real, astype(value, self.imag.dtype))

    def detached(self) -> "Encoded":
        return Encoded(self._dtype, [Traced(part) for part in self._parts])

    def assign(self, value: Traced) -> Traced:
        self._check_assignment(value)
        self._parts = [broadcast_to(part, self.shape).tensor for part in converted(value, self._dtype).parts]
        self._replace_tensor(self._parts[0])
        return self

    def __eq__(self, other: object) -> Any:
        return np.equal(self, _comparable(other))

    def __ne__(self, other: object) -> Any:
        return np.not_equal(self, _comparable(other))

    def __getitem__(self, key: Any) -> Traced:
        return Encoded(self._dtype, [part[key] for part in self.parts])

    def __setitem__(self, key: Any, value: Any) -> None:
        parts = zip(self.parts, converted(value, self._dtype).parts, strict=True)
        self.assign(Encoded(self._dtype, [self._dispatcher.updated(own, key, new) for own, new in parts]))


def _comparable(other: Any) -> Any:
    if other is None or isinstance(other, str):
        refuse(f"a comparison with {other!r}")
    return other


def complex_of(real: Any, imag: Any) -> Encoded:
    """From floats that broadcast together."""
    real, imag = as_traced(real), as_traced(imag)
    both = real + imag
    if both.data_tensor.is_weak:
        return Encoded(np.complex128, [real, imag])
    parts = [astype(part, both.dtype) for part in (real, imag)]
    return Encoded(np.result_type(both.dtype, np.complex64), [wrap(broadcast_to(x, both.shape).tensor) for x in parts])


def as_encoded(value: Any) -> Encoded:
    """For a complex number or a time, or an array of them, that the function has found for itself."""
    return Encoded(encoding.dtype_of(value), [as_traced(part) for part in encoding.parts_of(value)])


def kind_of(x: Any) -> Any:
    """What NumPy's `resolve_dtypes` takes for an operand: the type of a weak number, and otherwise a dtype."""
    x = as_traced(x)
    is_weak = x.is_weak if isinstance(x, Encoded) else x.data_tensor.is_weak
    return x.__class__ if is_weak and x.dtype != bool else x.dtype


def common_dtype(operands: Sequence[Any], keeps_weak: bool = True) -> np.dtype[Any]:
    kinds = [kind_of(x) if keeps_weak else as_traced(x).dtype for x in operands]
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def _rescaled(ticks: Tensor, old: int, new: int) -> Tensor:
    """From a unit of the length `old` to one of the length `new`."""
    common = np.gcd(np.array(old, object), new)
    if max(old, new) // common >= 2**63:
        refuse("a conversion between units of time that are so far apart")
    return Times.rescaled(ticks, new // common, old // common)


def _in_unit(x: Encoded, dtype: np.dtype[Any]) -> Tensor:
    ticks: Tensor = x.parts[0].tensor
    (old, old_count), (new, new_count) = np.datetime_data(x.dtype), np.datetime_data(dtype)
    if old == "generic":
        return ticks
    for lengths in (_ATTOSECONDS, _MONTHS):
        if old in lengths and new in lengths:
            return _rescaled(ticks, lengths[old] * old_count, lengths[new] * new_count)
    if new == "generic" or x.dtype.kind == "m":
        refuse(f"a conversion from {x.dtype} to {dtype}")
    if old in _MONTHS:
        days = Times.first_day_of_month(_rescaled(ticks, _MONTHS[old] * old_count, 1))
        return _rescaled(days, _ATTOSECONDS["D"], _ATTOSECONDS[new] * new_count)
    months = Times.month_of_day(_rescaled(ticks, _ATTOSECONDS[old] * old_count, _ATTOSECONDS["D"]))
    return _rescaled(months, 1, _MONTHS[new] * new_count)


def converted(value: Any, dtype: Any) -> Any:
    """As `astype`, where the value or the dtype is encoded. It is the value itself if that has the dtype."""
    x, dtype = as_traced(value), np.dtype(dtype)
    kinds = x.dtype.kind + dtype.kind
    if x.dtype == dtype and kind_of(x) is not complex:
        return x
    if dtype.kind == "c" and encoding.is_encoded_dtype(dtype) and x.dtype.kind not in "mM":
        part = encoding.part_dtype(dtype)
        real, imag = x.parts if isinstance(x, Encoded) else (x, broadcast_to(part.type(0), x.shape))
        return Encoded(dtype, [astype(real, part), astype(imag, part)])
    if not (isinstance(x, Encoded) or dtype.kind in "cmM"):
        return astype(x, dtype)
    if isinstance(x, Encoded) and kinds == "cb":
        return (x.real != 0) | (x.imag != 0)
    if isinstance(x, Encoded) and kinds in ("mm", "MM"):
        return Encoded(dtype, [Traced(_in_unit(x, dtype))])
    if isinstance(x, Encoded) and kinds[0] in "mM" and kinds[1] in "biuf":
        return astype(x.parts[0], dtype)
    if kinds[0] in "biu" and kinds[1] in "mM":
        return Encoded(dtype, [astype(x, np.int64)])
    # From complex to real, NumPy warns.
    refuse(f"a conversion from {x.dtype} to {dtype}")


def joined(results: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    """Encodes the results that a function has given for each part. A complex result may have grown wider."""
    if type(results[0]) in (tuple, list):
        return type(results[0])(joined(each, dtype) for each in zip(*results, strict=True))
    return Encoded(np.result_type(results[0].dtype, np.complex64) if dtype.kind == "c" else dtype, results)


def on_each_part(function: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
    """`x` is an array, or a list of arrays that are to get one dtype."""
    if not isinstance(x, tuple | list):
        x = as_traced(x)
        if not isinstance(x, Encoded):
            refuse("this mixture of real and other operands")
        return joined([function(part, *args, **kwargs) for part in x.parts], x.dtype)
    dtype = common_dtype(x, keeps_weak=False)
    by_part = zip(*(converted(each, dtype).parts for each in x), strict=True)
    return joined([function(list(parts), *args, **kwargs) for parts in by_part], dtype)


def plain_axis(options: dict[str, Any], name: str, allowed: str = "") -> tuple[Any, bool]:
    """The `axis` and `keepdims` of a reduction that takes nothing else."""
    if unknown := options.keys() - {"axis", "keepdims", *allowed.split()}:
        refuse(f"{name} of this dtype with `{min(unknown)}`")
    return static(options.get("axis")), bool(options.get("keepdims", False))
