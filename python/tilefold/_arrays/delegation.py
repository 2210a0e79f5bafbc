"""Arrays whose library differentiates, batches or traces what is computed from them.

Kernels cannot simply read those. A formula on them is *delegated*: it becomes one operation of that library, which runs
it when and how it likes.
"""

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from tilefold import _core
from tilefold._arrays import pytorch


def library_of(value: object) -> str | None:
    """The name of the library that formulas on this value are delegated to, if they are."""
    if pytorch.is_tensor(value):
        return "torch" if pytorch.is_watched(value) else None
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", ())
    return "jax" if isinstance(value, tracer) else None


def has_any(values: Any) -> bool:
    """Whether there is such an array among the values, or in a tuple, a list or a dict among them."""
    if "torch" not in sys.modules and "jax" not in sys.modules:
        return False
    for value in values:
        kind = type(value)
        is_searched = kind is dict or (kind in (tuple, list) and value and type(value[0]) not in (int, float))
        if any(map(library_of, (value.values() if kind is dict else value) if is_searched else (value,))):
            return True
    return False


def stacked(value: Any) -> Any:
    """A sequence with such arrays in it becomes one array of their library. Anything else stays as it is."""
    if not isinstance(value, tuple | list) or not has_any((value,)):
        return value
    return _module_for(next(filter(None, map(library_of, value)))).stack(value)


def has_symbolic_shape(array: Any) -> bool:
    return not all(type(extent) is int for extent in array.shape)


def example_shape(array: Any) -> tuple[int, ...]:
    """A symbolic size counts as the one that PyTorch has seen, and is not tied to that."""
    return tuple([extent if type(extent) is int else int(extent.node.hint) for extent in array.shape])


def spec_of(array: Any) -> _core.Spec:
    return _spec(example_shape(array), array.dtype)


@functools.lru_cache(maxsize=1024)
def _spec(shape: tuple[int, ...], dtype: Any) -> _core.Spec:
    return _core.Spec(shape, str(dtype).removeprefix("torch."))


@functools.cache
def _module_for(library: str) -> Any:
    return importlib.import_module(f"tilefold._delegates.{library}")


def run_formula(library: str, formula: _core.Formula, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    """Some of the arrays may be NumPy's."""
    results: list[Any] = _module_for(library).run(formula, arrays, tuple(numbers))
    return results
