"""Keeps Tilefold's functions in the graphs of `torch.compile`. It is imported once Dynamo has been.

Dynamo cannot read a compiled function. So it is given a substitute for each of ours, which puts the whole call in the
graph. AOTAutograd later runs that on fake tensors, where it becomes the operator `tilefold::formula`.
"""

from collections.abc import Callable
from typing import Any

import torch

import tilefold
from tilefold._functions import fuse

_CONSTANTS = (int, float, str, torch.dtype, type(None))
# These do not compute arrays from arrays.
_OTHERS = {
    *("arange", "cache_info", "clear_cache", "clear_tunings", "custom_op", "emit", "explain", "fuse", "grad"),
    *("last_simulation", "mergeable", "options", "set_options", "simulate", "spec", "tune", "value_and_grad", "vjp"),
}


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple | list | dict):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(item)]
    return [value]


def _fits_a_graph(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    others = [leaf for leaf in _leaves((args, kwargs)) if not isinstance(leaf, _CONSTANTS)]
    return "out" not in kwargs and len(others) > 0 and all(isinstance(leaf, torch.Tensor) for leaf in others)


def _as_constant(number: Any) -> Any:
    return int(number) if isinstance(number, torch.SymInt) else float(number)


def _call_in_graph(name: str, _guarded: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function = fuse.BY_KEY.get(name) or getattr(tilefold, name)
    args, kwargs = torch.utils._pytree.tree_map_only((torch.SymInt, torch.SymFloat), _as_constant, (args, kwargs))
    try:
        return function(*args, **kwargs)
    except Exception as error:
        if any(type(leaf).__name__ == "FakeTensor" for leaf in _leaves((args, kwargs))):
            # On this error Dynamo ends its graph, and makes the call with real tensors.
            raise NotImplementedError(f"tilefold: {error}") from error
        raise


def _substitute(name: str, function: Callable[..., Any]) -> None:
    outside = torch.compiler.disable(lambda *args, **kwargs: function(*args, **kwargs))

    def substitute(*args: Any, **kwargs: Any) -> Any:
        return _call_in_graph(name, "", args, kwargs) if _fits_a_graph(args, kwargs) else outside(*args, **kwargs)

    torch.compiler.substitute_in_graph(function, skip_signature_check=True)(substitute)


def _way_into_graph(key: str) -> str:
    """A function may be traced once only if Dynamo can guard all that it depends on. Otherwise Dynamo reads it."""
    fused = fuse.BY_KEY[key]
    reach = fused._reach
    if reach.is_closed:
        return "whole"
    return "inline" if "numpy" not in reach.packages and type(fused) is fuse.Fused else "break"


def _call_fused(fused: fuse.Fused, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    way = _way_into_graph(fused._key)
    if way == "whole" and _fits_a_graph(args, kwargs):
        return _call_in_graph(fused._key, " ".join([f"{read()}" for read in fused._reach.constants]), args, kwargs)
    if way == "inline" and _fits_a_graph(tuple(x for x in args if not isinstance(x, torch.nn.Module)), kwargs):
        return fused.__wrapped__(*args, **kwargs)
    return _call_fused_outside(fused, args, kwargs)


_call_fused_outside = torch.compiler.disable(lambda fused, args, kwargs: fuse.call_slowly(fused, args, kwargs))
torch.compiler.allow_in_graph(_call_in_graph)
torch.compiler.assume_constant_result(_way_into_graph)
torch.compiler.substitute_in_graph(fuse.call_slowly, skip_signature_check=True)(_call_fused)
for _name in tilefold.__all__:
    if _name.islower() and _name not in _OTHERS and callable(getattr(tilefold, _name)):
        _substitute(_name, getattr(tilefold, _name))
