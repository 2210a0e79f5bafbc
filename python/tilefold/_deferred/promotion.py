"""Refuses a step to which its library would give another dtype than NumPy's rules do. That library then runs it."""

import operator
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold._arrays import libraries
from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._deferred.libraries import JAX, TRACED_JAX
from tilefold._trace import recorder
from tilefold._trace.traced import Traced, TracedNumber

ARITHMETIC = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.floordiv,
    operator.mod,
    operator.pow,
)

# Makes a call's arguments, with each operand replaced by what the given function makes of it.
Fill = Callable[[Callable[[Any], Any]], tuple[tuple[Any, ...], dict[str, Any]]]


def _zeros_like(x: Any) -> Any:
    return np.broadcast_to(np.zeros((), x._dtype), x.shape)


def check_torch_dtype(function: Callable[..., Any], args: tuple[Any, ...], result: Traced) -> None:
    """PyTorch promotes in its own way: an integer tensor times 0.5 is float32. It must then run the operator."""
    torch = sys.modules["torch"]

    def example(x: Any) -> Any:
        if type(x) is TracedNumber:
            return x.__class__(1)
        if not isinstance(x, Traced):
            return x
        if x.origin != libraries.TORCH:
            # To PyTorch, a scalar of NumPy's is just a number.
            return x if x.ndim else x.dtype.type(1)
        return torch.ones((1,) * x.ndim, dtype=getattr(torch, x.dtype.name))

    examples = list(map(example, args))
    if not any(type(x) is Traced for x in examples) and function(*examples).dtype != getattr(torch, result.dtype.name):
        recorder.refuse("an operator that PyTorch promotes differently")


def check_autocast(function: Callable[..., Any], fill: Fill, result: Traced) -> None:
    """Under autocast, PyTorch runs some operations in another dtype. Fake tensors show which, and compute nothing."""
    import torch
    from torch._subclasses import FakeTensorMode
    from torch.utils._python_dispatch import _disable_current_modes

    def example(x: Any) -> Any:
        if type(x) not in DEFERRED_TYPES:
            return x
        if x._library is None or x._library.origin != libraries.TORCH:
            return _zeros_like(x)
        return torch.empty(x.shape, dtype=getattr(torch, x._dtype.name), device=x._library.device_type)

    with _disable_current_modes(), FakeTensorMode(allow_non_fake_inputs=True), warnings.catch_warnings(action="ignore"):
        args, kwargs = fill(example)
        # It fails for a function of NumPy's, which asks for the elements, and which autocast does not affect.
        try:
            theirs = function(*args, **kwargs)
        except (TypeError, RuntimeError):
            return
    first = theirs[0] if isinstance(theirs, tuple | list) else theirs
    if isinstance(first, torch.Tensor) and first.dtype != getattr(torch, result.dtype.name):
        recorder.refuse("an operation whose dtype autocast changes")


def check_jax_dtype(function: Callable[..., Any], fill: Fill, result: Traced) -> None:
    """JAX promotes in its own way too, and by default has no 64-bit dtypes."""
    jax = sys.modules["jax"]

    def example(x: Any) -> Any:
        if getattr(x, "_library", None) in (JAX, TRACED_JAX):
            return jax.numpy.zeros(x.shape, x.dtype)
        return _zeros_like(x) if type(x) in DEFERRED_TYPES else x

    def call() -> Any:
        args, kwargs = fill(example)
        return function(*args, **kwargs)

    # It fails for a function of NumPy's, which converts JAX's arrays and has NumPy's dtypes.
    try:
        dtype = jax.eval_shape(call).dtype
    except (TypeError, AttributeError):
        return
    if dtype != result.dtype:
        recorder.refuse("an operation that JAX promotes differently")
