"""Groups, bins and resampling. xarray's groupers make the labels, and its own steps put them on the results."""

import copy
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from tilefold._arrays.conversion import is_lazy
from tilefold.xarray import _statistics
from tilefold.xarray._group_arithmetic import Operation, combined
from tilefold.xarray._group_statistics import grouped
from tilefold.xarray._labels import (
    Dims,
    Forwarding,
    Names,
    arranged,
    axes_of,
    coords_without,
    data_of,
    dims_of,
    for_each,
    is_real,
    labelled,
    lacks,
    reduced_over_nothing,
    with_nan,
)
from tilefold.xarray._order import levels_of, with_levels

_FLOX_OPTIONS = ("method", "engine")  # They only choose among flox's algorithms.


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: "Groups", dim: Dims = None, *, keep_attrs: bool | None = None, **given: Any) -> Any:
        options = {key: value for key, value in given.items() if key not in _FLOX_OPTIONS}
        dims = self._reduced_dims(name, dim)
        if dims is None or options.keys() - (_statistics.OPTIONS[name] - {"dtype"}):
            return getattr(self._theirs, name)(dim, keep_attrs=keep_attrs, **given)
        return self._run(name, dims, keep_attrs, options)

    method.__name__, method.__doc__ = name, f"As xarray's `{name}`."
    return method


def _arithmetic(operation: Operation, is_reflected: bool = False) -> Callable[["Groups", Any], Any]:
    in_order = (lambda x, y: operation(y, x)) if is_reflected else operation
    return lambda self, other: self._combine(in_order, other)


class Groups(Forwarding):
    def __init__(self, source: Any, theirs: Any, is_resampling: bool = False) -> None:
        self._source = source
        self._theirs = theirs
        self._is_resampling = is_resampling
        self._keys = theirs.encoded.coords
        (self._name,) = theirs.encoded.unique_coord.dims
        self._count = theirs.encoded.unique_coord.size
        self._codes = theirs.encoded.codes
        if not is_lazy(self._codes.data) and self._count < len(theirs.encoded.full_index):
            # As in xarray, groups without elements are left out, and put back as NaN at the end.
            codes = self._codes.values
            is_used = np.bincount(codes.ravel() + 1, minlength=1)[1:] > 0
            self._codes = self._codes.copy(data=np.append(np.cumsum(is_used) - 1, -1)[codes])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A DataArray leaves `means - groups` to its right operand only if that passes for xarray's own class."""
        return type(self._theirs)

    def __iter__(self) -> Any:
        return iter(self._theirs)

    def __len__(self) -> int:
        return len(self._theirs)

    def __getitem__(self, key: Hashable) -> Any:
        return self._theirs[key]

    def __repr__(self) -> str:
        return repr(self._theirs)

    sum = _reduction("sum")
    prod = _reduction("prod")
    mean = _reduction("mean")
    median = _reduction("median")
    var = _reduction("var")
    std = _reduction("std")
    min = _reduction("min")
    max = _reduction("max")
    count = _reduction("count")
    any = _reduction("any")
    all = _reduction("all")

    def first(self, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._at_an_end("first", skipna, keep_attrs)

    def last(self, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        return self._at_an_end("last", skipna, keep_attrs)

    def quantile(
        self,
        q: Any,
        dim: Dims = None,
        *,
        method: str = "linear",
        keep_attrs: bool | None = None,
        skipna: bool | None = None,
    ) -> Any:
        dims, levels = self._reduced_dims("quantile", dim), levels_of(q)
        if dims is None:
            return self._theirs.quantile(q, dim, method=method, keep_attrs=keep_attrs, skipna=skipna)
        result = self._run("quantile", dims, keep_attrs, {"q": levels, "method": method, "skipna": skipna})
        return with_levels(result, self._source, levels)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __floordiv__, __mod__, __pow__ = map(_arithmetic, (operator.floordiv, operator.mod, operator.pow))
    __lt__, __le__, __gt__, __ge__ = map(_arithmetic, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_arithmetic, (operator.eq, operator.ne))
    __and__, __or__, __xor__ = map(_arithmetic, (operator.and_, operator.or_, operator.xor))

    def _combine(self, operation: Operation, other: Any) -> Any:
        codes = self._codes
        if len(self._theirs.groupers) > 1 or is_lazy(codes.data) or self._name not in getattr(other, "xindexes", ()):
            return operation(self._theirs, other)
        if not set(codes.dims) <= set(self._source.dims) or (codes.ndim > 1 and (codes < 0).any()):
            return operation(self._theirs, other)
        return combined(operation, self._source, codes, self._keys, other)

    def _at_an_end(self, name: str, skipna: bool | None, keep_attrs: bool | None) -> Any:
        if not _statistics.skips(skipna):
            return getattr(self._theirs, name)(skipna, keep_attrs)
        return self._run(name, self._codes.dims, keep_attrs, {})

    def _reduced_dims(self, name: str, dim: Dims) -> Names | None:
        """The labels' dimensions come first. None unless `dim` has them all."""
        spanned: Names = self._codes.dims
        if dim is None:
            return spanned
        dims = dims_of(name, dim, self._source.dims)
        is_whole = all(each in dims or each not in self._source.dims for each in spanned)
        return tuple(dict.fromkeys((*spanned, *dims))) if is_whole else None

    def _run(self, name: str, dims: Names, keep_attrs: bool | None, options: dict[str, Any]) -> Any:
        def on_array(array: Any) -> Any:
            if lacks(array, self._codes.dims):
                values, kept = self._repeated(name, array, dims, options)
            else:
                values, kept = self._summarised(name, array, dims, options)
            coords = (
                coords_without(array, dims)
                .to_dataset()
                .drop_vars(self._keys, errors="ignore")
                .assign_coords(self._keys)
            )
            if name in ("first", "last") or isinstance(self._source, xr.DataArray):
                coords = coords.assign_coords(self._coords_of_lone_elements(array, dims))
            return self._finished(name, labelled(values, kept, coords.coords, array, keep_attrs), array)

        def in_xarray(other: Any) -> Any:
            own = [each for each in dims if each in other.dims]
            along = {} if name in ("first", "last") or dims == self._codes.dims else {"dim": own}
            return getattr(self._regrouped(other), name)(keep_attrs=keep_attrs, **along, **options)

        # A variable that labels the groups becomes their coordinate.
        labels = [each.name for each in self._theirs.groupers if each.name in getattr(self._source, "data_vars", ())]
        source = self._source.drop_vars(labels)
        return for_each(source, dims, on_array, keep_attrs=keep_attrs, stays=lambda _: False, in_xarray=in_xarray)

    def _coords_of_lone_elements(self, array: Any, dims: Names) -> dict[Hashable, xr.Variable]:
        """If a dimension groups itself and no label repeats, xarray keeps the other coordinates along it."""
        codes = self._codes
        if codes.dims != (self._name,) or is_lazy(codes.data) or codes.size != self._count or (codes < 0).any():
            return {}
        return {
            name: coord.variable.isel({self._name: np.argsort(codes.values)})
            for name, coord in array.coords.items()
            if name not in self._keys and set(coord.dims) & set(dims) == {self._name}
        }

    def _regrouped(self, other: Any) -> Any:
        """xarray's object for the same groups of one variable."""
        if isinstance(other, xr.DataArray):
            return self._theirs
        theirs = copy.copy(self._theirs)
        theirs._obj, theirs._original_obj = (
            each.drop_vars(each.data_vars.keys() - other.data_vars.keys())
            for each in (theirs._obj, theirs._original_obj)
        )
        return theirs

    def _summarised(self, name: str, array: Any, dims: Names, options: dict[str, Any]) -> tuple[Any, list[Hashable]]:
        """The groups' results, and their dimensions."""
        spanned = self._codes.dims
        own = tuple(dict.fromkeys((*array.dims, *spanned)))
        data = arranged(data_of(name, array, masks=_statistics.skips(options.get("skipna"))), array.dims, own)
        if len(own) > array.ndim:
            data = np.broadcast_to(with_nan(data), [{**self._codes.sizes, **array.sizes}[dim] for dim in own])
        reduced = [dim for dim in dims if dim in own]
        axes, codes = axes_of(reduced, own), arranged(self._codes.data, spanned, reduced)
        if is_lazy(codes) and data.dtype.kind in "biu" and name in ("min", "max", "first", "last"):
            data = with_nan(data).astype(np.float64)  # A group may turn out empty.
        result = grouped(name, data, codes, self._count, axes, **options)
        kept: list[Hashable] = [dim for dim in own if dim not in reduced]
        kept.insert(min(axes), self._name)
        kept = ["quantile"] * np.ndim(options.get("q", 0)) + kept
        if is_lazy(codes):
            sizes = grouped("count", self._codes.data, self._codes.data, self._count, tuple(range(len(spanned))))
            result = np.where(arranged(sizes, [self._name], kept) > 0, result, np.nan)
        return result, kept

    def _repeated(self, name: str, array: Any, dims: Names, options: dict[str, Any]) -> tuple[Any, list[Hashable]]:
        """A variable without the labels' dimensions has the same result for every group."""
        if not lacks(array, dims) or (name == "quantile" and array.ndim == 0 and is_real(array)):
            once = getattr(array.fold, name)(dim=[dim for dim in dims if dim in array.dims], **options)
        elif name in ("quantile", "first", "last") or not (is_real(array) or name in ("count", "any", "all")):
            once = array
        else:
            once = xr.Variable(array.dims, reduced_over_nothing(name, array, **options))
        data = once.data if is_lazy(once.data) else once.values
        return np.broadcast_to(data, (self._count, *once.shape)), [self._name, *once.dims]

    def _finished(self, name: str, result: Any, array: Any) -> Any:
        theirs = self._theirs
        result = result.transpose(self._name, ...)
        if isinstance(self._source, xr.DataArray):
            result = theirs._restore_dim_order(result)
        result = theirs._maybe_reindex(theirs._maybe_unstack(result))
        if not self._is_resampling:
            return result
        result = result.rename({self._name: self._codes.dims[-1]})
        return result.transpose(*array.dims) if name in ("first", "last") and result.ndim == array.ndim else result
