"""Every operator that can be imported."""

from tilefold.onnx import _elementwise, _indexing, _normalisations, _reductions, _sizes, _views
from tilefold.onnx._definition import Operator

# An operator that a later opset has changed is refused, since its meaning may differ.
NEWEST_OPSET = 29
OPERATORS = (
    _elementwise.OPERATORS
    | _indexing.OPERATORS
    | _normalisations.OPERATORS
    | _reductions.OPERATORS
    | _sizes.OPERATORS
    | _views.OPERATORS
)


def find(name: str, version: int) -> Operator | None:
    fitting = [entry for entry in OPERATORS.get(name, []) if entry.since <= version <= NEWEST_OPSET]
    return max(fitting, key=lambda entry: entry.since, default=None)
