"""Traces one call of an operator or a function, the first time that deferred arrays meet its signature."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilefold import _core
from tilefold._arrays import conversion, encoding, libraries, pytorch
from tilefold._arrays.conversion import DEFERRED_TYPES
from tilefold._core import Spec, Step, Tensor
from tilefold._deferred import layouts, lists, promotion
from tilefold._deferred.libraries import JAX, TRACED_JAX
from tilefold._deferred.promotion import Fill
from tilefold._trace import recorder, trees
from tilefold._trace.dispatch import DISPATCHER
from tilefold._trace.encoded import Encoded
from tilefold._trace.inputs import classify_result
from tilefold._trace.traced import Traced, TracedNumber, TracedResults, wrap

# NumPy makes the results of these row-major, whatever their operands' layout.
_ROW_MAJOR = {
    *("copy", "flatten", "matmul", "dot", "take", "repeat"),
    *(f"numpy.{name}" for name in "matmul dot outer tril triu take repeat tile meshgrid diag".split()),  # noqa: SIM905
    *(f"numpy.{name}" for name in "tensordot inner kron cov corrcoef searchsorted digitize interp".split()),  # noqa: SIM905
}
# Without dimensions, the results of these are arrays and not scalars.
_ARRAY_MAKERS = {f"numpy.{name}" for name in ("where", "copy", "zeros_like", "ones_like", "full_like", "empty_like")}
_LIKE_OPERAND = {"copy", "flatten", *(_ARRAY_MAKERS - {"numpy.where"})}
_ARRAY_MAKERS |= {"numpy.tensordot", "numpy.cov", "numpy.select"}
_PLAIN = (np.dtype, type, int, float, str, slice, range, Traced)


def _encoded_tracer_for(operand: Any) -> Traced:
    dtype = encoding.dtype_of(operand)
    if type(operand) not in (*DEFERRED_TYPES, np.ndarray):
        return Encoded(dtype, [wrap(Tensor.scalar(part)) for part in encoding.parts_of(operand)])
    spec = Spec(operand.shape, encoding.part_dtype(dtype))
    tracer = Traced if type(operand) is _core.DeferredScalar else Traced.of_caller
    return Encoded(
        dtype, [tracer(Tensor.input("an argument", spec)) for _ in range(dtype.itemsize // spec.dtype.itemsize)]
    )


def _tracer_for(operand: Any) -> Traced:
    if encoding.is_encoded(operand):
        return _encoded_tracer_for(operand)
    if type(operand) not in (*DEFERRED_TYPES, np.ndarray):
        return wrap(Tensor.scalar(operand))
    tensor = Tensor.input("an argument", Spec(operand.shape, getattr(operand, "_dtype", operand.dtype)))
    if type(operand) is _core.DeferredScalar:
        return Traced(tensor)
    library = getattr(operand, "_library", None)
    origin = libraries.LIST if lists.is_list(operand) else None if library is None else library.origin
    return Traced.of_caller(tensor).with_origin(origin)


def _check_is_plain(value: Any) -> None:
    """Refuses a Series, a masked array or the like, whose own library must decide what the call means."""
    if type(value) in (tuple, list):
        if not _core.is_plain_data(value):
            for item in value:
                _check_is_plain(item)
        return
    if (type(value) is str and value.startswith(">")) or (isinstance(value, np.dtype) and not value.isnative):
        recorder.refuse("a result in the other byte order")
    is_flag = value is None or value is Ellipsis or value is np._NoValue or type(value).__name__ == "dtype"
    is_captured = pytorch.is_tensor(value) or conversion.is_jax(value) or conversion.is_on_gpu(value)
    if not (is_flag or is_captured or issubclass(type(value), _PLAIN)):
        recorder.refuse(f"an operand of type {type(value).__name__}")


def _gives_scalars(name: str, args: tuple[Any, ...], is_view: bool) -> bool:
    if name == "indexing":
        return not any(part is Ellipsis for part in (args[1] if type(args[1]) is tuple else (args[1],)))
    if name == "numpy.einsum":
        return True
    if is_view or name in ("astype", "numpy.astype", "copy"):
        return bool(args) and not args[0].memory.is_callers and name != "numpy.broadcast_to"
    return name not in _ARRAY_MAKERS


def trace_step(scope_name: str, function: Callable[..., Any], name: str, is_ours: bool, fill: Fill) -> Step | str:
    """Gives the step, or the reason why there is none. `fill` makes the call's arguments from a maker of tracers."""
    recording = recorder.Recording(scope_name, False, DISPATCHER, takes_snapshots=False)
    structure: Any = None
    traits: dict[str, Any] = {}
    operand_libraries = set()

    def tracer_for(operand: Any) -> Traced:
        operand_libraries.add(getattr(operand, "_library", None))
        return _tracer_for(operand)

    encoded_dtypes = []

    def classify(value: Any, tensors: list[Tensor]) -> Any:
        """The extension puts the parts of a complex result together by itself."""
        leaf = classify_result(value, tensors)
        if type(leaf) is not trees.Leaf:
            return leaf
        encoded_dtypes.append(leaf.origin)
        return trees.Leaf()

    def body() -> list[Tensor]:
        nonlocal structure
        args, kwargs = fill(tracer_for)
        if not is_ours:
            _check_is_plain((args, tuple(kwargs.values())))
        result = function(*args, **kwargs)
        tensors: list[Tensor] = []
        structure = trees.flatten(result, lambda value: classify(value, tensors))
        if recording.has_encoded and operand_libraries - {None}:
            recorder.refuse("an operation on complex numbers or times that are not NumPy's")
        first = result[0] if type(result) in (tuple, list) and result else result
        if not isinstance(first, Traced) or type(first) is TracedNumber:
            recorder.refuse("a call that gives no array")
        operands = [each for each in (*args, *kwargs.values()) if isinstance(each, Traced)]
        is_shared = any(first.memory is each.memory for each in operands)
        is_view = is_shared and not is_ours and not isinstance(first, TracedResults)
        gives_scalars = _gives_scalars(name, args, is_view)
        is_tensor = any(each.origin == libraries.TORCH for each in operands)
        if is_tensor and function in promotion.ARITHMETIC:
            promotion.check_torch_dtype(function, args, first)
        if not is_ours and not is_view and any(each and each.autocast_dtype() for each in operand_libraries):
            promotion.check_autocast(function, fill, first)
        if operand_libraries & {JAX, TRACED_JAX} and not is_ours:
            promotion.check_jax_dtype(function, fill, first)
        traits.update(
            # A NumPy scalar is a copy, even if it is picked from an array.
            is_view=is_view and (is_tensor or first.ndim > 0 or not gives_scalars),
            is_like_operand=name in _LIKE_OPERAND and bool(args) and isinstance(args[0], Traced),
            is_row_major=name in _ROW_MAJOR,
            gives_scalars=gives_scalars,
            drops_library=is_tensor and first.origin != libraries.TORCH,
            order=[] if is_view or operand_libraries - {None} else layouts.numpys_order(function, fill, first.ndim),
        )
        return tensors

    try:
        with recorder.activated(recording):
            operations = _core.record_operations(scope_name, body)
    except (TypeError, AttributeError) as error:
        if is_ours:
            raise
        if isinstance(error, AttributeError):
            return f"{name} is not compiled"
        return getattr(error, "reason", None) or str(error).removeprefix(f"{scope_name}: ")
    dtypes = tuple(encoded_dtypes) if any(dtype is not None for dtype in encoded_dtypes) else ()
    return Step(operations, tuple(recording.captured), trees.arranger(structure), dtypes, **traits)
