"""A formula as a call through JAX's foreign function interface, which runs on XLA's own buffers."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tilefold import _core
from tilefold._delegates.formulas import FormulaCall

_TARGET = "tilefold_formula"

jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(True), platform="CUDA")

# The custom operations that compiled programs may call.
_OPERATIONS: dict[str, Any] = {}


def run(formula: _core.Formula, arrays: Sequence[Any], numbers: tuple[Any, ...]) -> list[Any]:
    return _apply(FormulaCall.of(formula, numbers), arrays, [np.shape(x) for x in arrays])


def _call_kernels(call: FormulaCall, arrays: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
    formula, reads = _core.formula_for_xla(call.formula, call.example(shapes), jax.config.jax_enable_x64)
    own = call._replace(formula=formula)
    given = [(x, shape) for x, shape, is_read in zip(arrays, shapes, reads, strict=True) if is_read]
    specs = _core.result_specs(formula, own.example(shape for _, shape in given))
    attribute = _core.xla_attribute(formula, call.numbers)
    if call.operations:
        _OPERATIONS[attribute] = call.operations
    types = [jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in specs]
    operands = [jax.numpy.asarray(x, dtype) for (x, _), dtype in zip(given, _core.input_dtypes(formula), strict=True)]
    return list(jax.ffi.ffi_call(_TARGET, types, vmap_method="expand_dims")(*operands, call=attribute))


def _apply(call: FormulaCall, arrays: Sequence[Any], shapes: list[Any]) -> list[Any]:
    """An array whose elements the formula does not read may be None."""
    example = call.example(shapes)
    function = jax.custom_vjp(lambda *values: _call_kernels(call, values, shapes))

    def forward(*primals: Any) -> tuple[list[Any], Any]:
        values = [None if x is None else x.value for x in primals]
        wanted = [x is not None and x.perturbed for x in primals]
        whole = call.with_residuals(example, wanted)
        results = _apply(whole, values, shapes)
        flows = _core.differentiable_results(call.formula, wanted)
        reads = whole.backward(example, wanted, flows + [False] * (len(results) - len(flows))).reads
        saved = [x if is_read else None for x, is_read in zip(values + results, reads)]  # noqa: B905
        # Only arrays can be passed on as they are.
        facts = jax.tree_util.Partial(lambda: (whole, wanted, shapes + [x.shape for x in results]))
        return results[: len(flows)], (facts, saved)

    def backward(residuals: Any, cotangents: list[Any]) -> tuple[Any, ...]:
        facts, saved = residuals
        whole, wanted, saved_shapes = facts()
        flows = _core.differentiable_results(whole.formula, wanted)
        is_given = [
            i < len(cotangents) and flow and isinstance(cotangents[i], jax.Array | np.ndarray | np.generic)
            for i, flow in enumerate(flows)
        ]
        given = [x for x, exists in zip(cotangents, is_given) if exists]  # noqa: B905
        gradient = whole.backward(example, wanted, is_given)
        found = (
            _apply(gradient.call, saved + given, saved_shapes + [x.shape for x in given]) if gradient.targets else []
        )
        return tuple(map(dict(zip(gradient.targets, found, strict=True)).get, range(len(shapes))))

    function.defvjp(forward, backward, symbolic_zeros=True)
    results: list[Any] = function(*arrays)
    return results
