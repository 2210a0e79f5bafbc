"""A formula on arrays of given shapes, and the formulas of its gradient."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tilefold import _core
from tilefold._core import Formula, Spec

_MAX_PLANS = 1024


class FormulaCall(NamedTuple):
    formula: Formula
    numbers: tuple[Any, ...]
    # Keeps the bodies of its custom operations alive.
    operations: Any

    def of(self, formula: Formula) -> "FormulaCall":
        """The same call of a formula that is derived from this one."""
        return FormulaCall(formula, self.numbers, self.operations)

    def example(self, shapes: Iterable[Sequence[int]]) -> tuple[Any, ...]:
        """Its values, with a spec for each array."""
        return (*map(Spec, shapes, _core.input_dtypes(self.formula)), *self.numbers)


class Backward(NamedTuple):
    """It takes the forward call's arrays, its results, and the cotangents that there are."""

    formula: Formula
    # The arrays whose gradients it gives. Those of the others are zero.
    targets: list[int]
    # Whether it, or its own gradient, reads the elements of each of its own arrays.
    reads: list[bool]


class GradientPlan:
    """How to differentiate a call for the `wanted` ones among its arrays."""

    def __init__(self, formula: Formula, example: tuple[Any, ...], wanted: tuple[bool, ...]) -> None:
        self._formula, self._example, self._wanted = formula, example, wanted
        # For each result, whether a gradient flows from it.
        self.flows = tuple(_core.differentiable_results(formula, wanted))
        self._backwards: dict[Any, Backward] = {}
        self._with_residuals: Formula | None = None

    def with_residuals(self) -> Formula:
        """The formula with more results: those that its gradient should not have to compute again."""
        self._with_residuals = self._with_residuals or _core.forward_formula(self._formula, self._example, self._wanted)
        return self._with_residuals

    def backward(self, has_cotangent: tuple[bool, ...], at_most: tuple[bool, ...] | None = None) -> Backward:
        """The caller has saved only what the backward pass for the cotangents `at_most` reads."""
        key = has_cotangent, at_most or has_cotangent
        if (known := self._backwards.get(key)) is None:
            first = len(self._wanted)
            reads = [] if key[1] == has_cotangent else self.backward(key[1]).reads[first : first + len(self.flows)]
            is_lost = [not is_read for is_read in reads]
            known = Backward(
                *_core.backward_formula(self._formula, self._example, self._wanted, has_cotangent, is_lost)
            )
        return self._backwards.setdefault(key, known)


_PLANS: dict[Any, GradientPlan] = {}


def plan_for(call: FormulaCall, shapes: tuple[tuple[int, ...], ...], wanted: tuple[bool, ...]) -> GradientPlan:
    key = call.formula.identity, call.numbers, shapes, wanted
    if (plan := _PLANS.get(key)) is None:
        if len(_PLANS) >= _MAX_PLANS:
            _PLANS.clear()
        plan = _PLANS[key] = GradientPlan(call.formula, call.example(shapes), wanted)
    return plan
