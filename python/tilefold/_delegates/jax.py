"""A formula as a call through JAX's foreign function interface, which runs on XLA's own buffers."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tilefold import _core
from tilefold._delegates.formulas import FormulaCall, plan_for

_TARGET = "tilefold_formula"

jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(True), platform="CUDA")

# The custom operations that compiled programs may call.
_OPERATIONS: dict[str, Any] = {}


def run(formula: _core.Formula, arrays: Sequence[Any], numbers: tuple[Any, ...]) -> list[Any]:
    return _apply(FormulaCall(formula, numbers, formula.operations), arrays, tuple(map(np.shape, arrays)))


def _call_kernels(call: FormulaCall, arrays: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
    formula, reads = _core.formula_for_xla(call.formula, call.example(shapes), jax.config.jax_enable_x64)
    own = call.of(formula)
    given = [(x, shape) for x, shape, is_read in zip(arrays, shapes, reads, strict=True) if is_read]
    specs = _core.result_specs(formula, own.example(shape for _, shape in given))
    attribute = _core.xla_attribute(formula, call.numbers)
    if call.operations:
        _OPERATIONS[attribute] = call.operations
    types = [jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in specs]
    operands = [jax.numpy.asarray(x, dtype) for (x, _), dtype in zip(given, _core.input_dtypes(formula), strict=True)]
    return list(jax.ffi.ffi_call(_TARGET, types, vmap_method="expand_dims")(*operands, call=attribute))


def _apply(call: FormulaCall, arrays: Sequence[Any], shapes: tuple[tuple[int, ...], ...]) -> list[Any]:
    """An array whose elements the formula does not read may be None."""
    function = jax.custom_vjp(lambda *values: _call_kernels(call, values, shapes))

    def forward(*primals: Any) -> tuple[list[Any], Any]:
        values = [None if x is None else x.value for x in primals]
        wanted = tuple(x is not None and x.perturbed for x in primals)
        own = plan_for(call, shapes, wanted)
        whole = call.of(own.with_residuals())
        results = _apply(whole, values, shapes)
        plan, count = plan_for(whole, shapes, wanted), len(own.flows)
        at_most = own.flows + (False,) * (len(results) - count)
        reads = plan.backward(at_most).reads
        saved = [x if is_read else None for x, is_read in zip(values + results, reads, strict=False)]
        saved_shapes = shapes + tuple(x.shape for x in results)

        def backward(saved: list[Any], cotangents: list[Any]) -> tuple[Any, ...]:
            has_cotangent = tuple(
                flows and i < count and not isinstance(cotangents[i], jax.custom_derivatives.SymbolicZero)
                for i, flows in enumerate(plan.flows)
            )
            given = list(itertools.compress(cotangents, has_cotangent))
            formula, targets, _ = plan.backward(has_cotangent, at_most)
            found = (
                _apply(call.of(formula), saved + given, saved_shapes + tuple(map(np.shape, given))) if targets else []
            )
            return tuple(map(dict(zip(targets, found, strict=True)).get, range(len(shapes))))

        return results[:count], jax.tree_util.Partial(backward, saved)

    function.defvjp(forward, lambda backward, cotangents: backward(cotangents), symbolic_zeros=True)
    results: list[Any] = function(*arrays)
    return results


def stack(arrays: Sequence[Any]) -> Any:
    return jax.numpy.asarray(arrays)
