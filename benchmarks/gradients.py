"""The `gradients` group: a forward and a backward pass, which give the results and every float input's gradient.

Tilefold runs inside PyTorch's autograd, as eager PyTorch and Inductor do. JAX compiles the two passes as one program.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from cases import Case

Call = Callable[[], Any]
Table = dict[str, Callable]
EPS = 1e-6


def in_pytorch(case: Case) -> Table:
    import torch
    from torch.nn import functional

    def recurrence(a: Any, b: Any) -> Any:
        state, states = 0, []
        for factor, term in zip(a.unbind(case.axis), b.unbind(case.axis), strict=True):
            states.append(state := factor * state + term)
        return torch.stack(states, case.axis)

    return {
        "layer_norm": lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        "add_rms_norm": lambda x, r, w: (h := x + r, functional.rms_norm(h, w.shape, w, EPS)),
        "swiglu": lambda gate, up: functional.silu(gate) * up,
        "softmax": lambda x: x.softmax(case.axis),
        "label_loss": functional.cross_entropy,
        "logcumsumexp": lambda x: x.logcumsumexp(case.axis),
        "linear_recurrence": recurrence,
    }


def in_jax(case: Case) -> Table:
    import jax
    from jax import numpy as jnp

    def recurrence(a: Any, b: Any) -> Any:
        a, b = (jnp.moveaxis(x, case.axis, 0) for x in (a, b))
        _, states = jax.lax.scan(lambda h, step: (step[0] * h + step[1],) * 2, jnp.zeros_like(b[0]), (a, b))
        return jnp.moveaxis(states, 0, case.axis)

    def label_loss(x: Any, labels: Any) -> Any:
        return (jax.nn.logsumexp(x, 1) - jnp.take_along_axis(x, labels[:, None], 1)[:, 0]).mean()

    return {
        "layer_norm": lambda x, w, b: jax.nn.standardize(x, epsilon=1e-5) * w + b,
        "add_rms_norm": lambda x, r, w: (h := x + r, h * jax.lax.rsqrt((h * h).mean(-1, keepdims=True) + EPS) * w),
        "swiglu": lambda gate, up: jax.nn.silu(gate) * up,
        "softmax": lambda x: jax.nn.softmax(x, case.axis),
        "label_loss": label_loss,
        "logcumsumexp": lambda x: jax.lax.cumlogsumexp(x, case.axis),
        "linear_recurrence": recurrence,
    }


def in_tilefold(case: Case) -> Table:
    import tilefold as fold

    def label_loss(x: Any, labels: Any) -> Any:
        return (fold.logsumexp(x, 1) - np.take_along_axis(x, labels[:, None], 1)[:, 0]).mean()

    return {
        "layer_norm": fold.layer_norm,
        "add_rms_norm": fold.fuse(lambda x, r, w: (h := x + r, fold.rms_norm(h, w, eps=EPS))),
        "swiglu": fold.fuse(lambda gate, up: gate * fold.sigmoid(gate) * up),
        "softmax": lambda x: fold.softmax(x, case.axis),
        "label_loss": fold.fuse(label_loss),
        "logcumsumexp": lambda x: fold.logcumsumexp(x, case.axis),
        "linear_recurrence": lambda a, b: fold.linear_recurrence(a, b, case.axis),
    }


def _cotangents(case: Case, dtype: Any) -> tuple[np.ndarray, ...]:
    shapes = {"label_loss": [()], "add_rms_norm": [case.shape] * 2}.get(case.op, [case.shape])
    rng = np.random.default_rng(1)
    return tuple(np.asarray(rng.standard_normal(shape, np.float32), dtype) for shape in shapes)


def through_autograd(function: Callable, case: Case, arrays: list) -> Call:
    import torch

    tensors = [torch.from_numpy(x).requires_grad_(x.dtype.kind == "f") for x in arrays]
    variables = [x for x in tensors if x.requires_grad]
    cotangents = tuple(map(torch.from_numpy, _cotangents(case, arrays[0].dtype)))

    def call() -> tuple:
        results = function(*tensors)
        results = results if isinstance(results, tuple) else (results,)
        return *(x.detach() for x in results), *torch.autograd.grad(results, variables, cotangents)

    return call


def with_pytorch(case: Case, arrays: list, compiled: bool = False) -> Call | None:
    import torch

    if compiled and case.op == "linear_recurrence":
        return None  # Dynamo would unroll the loop.
    torch._dynamo.reset()
    function = in_pytorch(case)[case.op]
    return through_autograd(torch.compile(function, dynamic=False) if compiled else function, case, arrays)


def with_jax(case: Case, arrays: list) -> Call:
    import jax

    function = in_jax(case)[case.op]

    @jax.jit
    def both(variables: list, others: list, cotangents: tuple) -> tuple:
        results, pull_back = jax.vjp(lambda *values: function(*values, *others), *variables)
        return results, pull_back(cotangents if isinstance(results, tuple) else cotangents[0])

    floats, others = ([x for x in arrays if (x.dtype.kind == "f") == wanted] for wanted in (True, False))
    operands = jax.device_put((floats, others, _cotangents(case, arrays[0].dtype)))
    return lambda: jax.block_until_ready(both(*operands))


def with_tilefold(case: Case, arrays: list) -> Call:
    return through_autograd(in_tilefold(case)[case.op], case, arrays)


def read_arrays(case: Case, arrays: list) -> list:
    return [*arrays, *_cotangents(case, arrays[0].dtype)]


def reference(case: Case, arrays: list) -> tuple:
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays]
    return through_autograd(in_pytorch(case)[case.op], case, wide)()
