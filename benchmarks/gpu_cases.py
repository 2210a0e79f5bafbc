"""The work that is timed on a GPU, as each library's users would write it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

import tilefold as fold

Shape = tuple[int, ...]


class Case(NamedTuple):
    name: str
    shapes: tuple[Shape, ...]
    dtype: str
    ours: Callable[..., Any]
    torch: Callable[..., Any]
    numpy: Callable[..., Any]  # Its first argument is the array module.
    cub: str = ""  # A function of cub.cu.
    # A large reduction, normalisation or row scan, which should come near the copy's bandwidth.
    is_bound_by_memory: bool = True


def _softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def _layer_norm(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


def _add_rms_norm(xp: Any, x: Any, skip: Any, weight: Any) -> Any:
    y = x + skip
    return y / xp.sqrt((y * y).mean(-1)[:, None] + 1e-6) * weight


def _cosine(xp: Any, a: Any, b: Any) -> Any:
    return (a * b).sum(-1) / xp.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def _label(name: str, shape: Shape, dtype: str) -> str:
    return f"{name} {dtype} {'x'.join(map(str, shape))}"


def _along(name: str, shape: Shape, axis: Any, dtype: str = "float32", **more: Any) -> Case:
    options = {"correction": 0} if name == "var" else {}
    return Case(
        f"{_label(name, shape, dtype)} axis={axis}".replace(", ", ","),
        (shape,),
        dtype,
        lambda x: getattr(fold, name)(x, axis),
        lambda x: getattr(torch, "amax" if name == "max" else name)(x, axis, **options),
        lambda xp, x: getattr(xp, name)(x, axis),
        **more,
    )


def _log_softmax(xp: Any, x: Any) -> Any:
    shifted = x - x.max(-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(-1, keepdims=True))


def _add_transposed(_: Any, a: Any, b: Any) -> Any:
    return a + b.T


def _softmax_case(shape: Shape, dtype: str, name: str = "softmax") -> Case:
    in_numpy = _softmax if name == "softmax" else _log_softmax
    return Case(
        _label(name, shape, dtype), (shape,), dtype, getattr(fold, name), lambda x: getattr(x, name)(-1), in_numpy
    )


def _layer_norm_case(shape: Shape, dtype: str) -> Case:
    def in_torch(x: Any, weight: Any, bias: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:], weight, bias)

    shapes = (shape, shape[-1:], shape[-1:])
    return Case(_label("layer_norm", shape, dtype), shapes, dtype, fold.layer_norm, in_torch, _layer_norm)


def _formula(formula: Callable[..., Any], *shapes: Shape) -> Case:
    name = _label(formula.__name__.strip("_"), shapes[0], "float32")
    ours = fold.fuse(lambda *arrays: formula(np, *arrays))
    return Case(name, shapes, "float32", ours, lambda *tensors: formula(torch, *tensors), formula)


ROWS = (32768, 4096)
CASES = [
    _along("sum", (2**27,), 0, cub="sum"),
    _along("sum", ROWS, 1, cub="row_sums"),
    _along("sum", ROWS, 0),
    _along("sum", (2**21, 64), 1, cub="row_sums"),
    _along("sum", (32768, 8192), 1, "float16"),
    _along("sum", (4096, 50257), 1, "bfloat16"),
    _along("max", ROWS, 1),
    _along("argmax", ROWS, 1),
    _along("var", ROWS, 1),
    _along("var", (256, 128, 56, 56), (0, 2, 3)),
    _softmax_case(ROWS, "float32"),
    _softmax_case((2**19, 256), "float32"),
    _softmax_case(ROWS, "bfloat16"),
    _softmax_case((8192, 32768), "bfloat16"),
    _softmax_case((4096, 32768), "float32"),
    _softmax_case((1024, 128256), "float32"),
    _softmax_case((2048, 128256), "bfloat16"),
    _softmax_case((4096, 50257), "bfloat16", "log_softmax"),
    _softmax_case((2**17, 1001), "float32"),
    _layer_norm_case((2**17, 1024), "float32"),
    _layer_norm_case((32768, 8192), "float16"),
    _layer_norm_case((32768, 4096), "bfloat16"),
    _layer_norm_case((2048, 65536), "bfloat16"),
    _formula(_add_transposed, (8192, 8192), (8192, 8192))._replace(is_bound_by_memory=False),
    _formula(_add_rms_norm, ROWS, ROWS, ROWS[-1:]),
    _formula(_cosine, (2**17, 768), (2**17, 768)),
    _along("cumsum", ROWS, 1),
    _along("cumsum", ROWS, 1, "bfloat16"),
    _along("cumsum", (32768, 4097), 1),
    _along("cumsum", ROWS, 0, is_bound_by_memory=False),
    _along("cumsum", (2**27,), 0, cub="cumsum"),
]
