"""A formula on arrays of given shapes, and the formulas of its gradient."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tilefold import _core
from tilefold._core import Formula, Spec


class Backward(NamedTuple):
    """It takes the forward call's arrays, its results, and the cotangents that there are."""

    call: "FormulaCall"
    # The arrays whose gradients it gives. Those of the others are zero.
    targets: list[int]
    # Whether it reads the elements of each of its own arrays.
    reads: list[bool]


class FormulaCall(NamedTuple):
    formula: Formula
    numbers: tuple[Any, ...]
    # Keeps the bodies of its custom operations alive.
    operations: Any

    @staticmethod
    def of(formula: Formula, numbers: tuple[Any, ...]) -> "FormulaCall":
        return FormulaCall(formula, numbers, formula.operations)

    def example(self, shapes: Iterable[Sequence[int]]) -> tuple[Any, ...]:
        """Its values, with a spec for each array."""
        return (*map(Spec, shapes, _core.input_dtypes(self.formula)), *self.numbers)

    def with_residuals(self, example: tuple[Any, ...], wanted: Sequence[bool]) -> "FormulaCall":
        """The same call with more results: those that its gradient should not have to compute again."""
        return self._replace(formula=_core.forward_formula(self.formula, example, wanted))

    def backward(self, example: tuple[Any, ...], wanted: Sequence[bool], has_cotangent: Sequence[bool]) -> Backward:
        formula, targets, reads = _core.backward_formula(self.formula, example, wanted, has_cotangent)
        return Backward(self._replace(formula=formula), targets, reads)
