"""`mergeable`: a function of arrays that arrive in pieces."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold import _core
from tilefold._arrays import conversion, libraries
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._core import PartialState, Spec
from tilefold._trace.inputs import Inputs
from tilefold._trace.trees import Leaf


class Mergeable:
    """A function in three steps, as `mergeable` returns it."""

    def __init__(self, function: Callable[..., Any], axis: int = 0) -> None:
        if not callable(function):
            raise TypeError(f"mergeable: {function!r} is not callable")
        if isinstance(axis, bool) or not hasattr(axis, "__index__"):
            raise TypeError(f"mergeable: axis is {axis!r}; expected an integer")
        self._function = function
        self._axis = axis.__index__()
        self._name: str = getattr(function, "__name__", "mergeable function")

    @hidden_from_dynamo
    def partial(self, *pieces: Any) -> PartialState:
        """Computes the state of one piece of each array. The pieces may be empty."""
        libraries.check_aligned(self._name, pieces, [])
        arrays = [self._imported(piece) for piece in pieces]
        specs = [Spec(array.shape, array.dtype) for array in arrays]
        self._check_methods_are_numpys(pieces, specs)
        formula, _ = self._split(specs)
        return formula.partial(arrays)

    @hidden_from_dynamo
    def merge(self, earliest: PartialState, /, *later: PartialState) -> PartialState:
        """Combines states, which must be in the order of their pieces."""
        states = [self._checked(state) for state in (earliest, *later)]
        formula, _ = self._split(earliest.arguments)
        # Pairwise, so that the error grows with the logarithm of the count.
        while len(states) > 1:
            states = [functools.reduce(formula.merge, states[i : i + 2]) for i in range(0, len(states), 2)]
        return states[0]

    @hidden_from_dynamo
    def finish(self, state: PartialState) -> Any:
        """Returns what the function would return on all the pieces concatenated, as NumPy arrays."""
        formula, arrange = self._split(self._checked(state).arguments)
        results = [result if result.ndim else result[()] for result in formula.finish(state)]
        return results[0] if arrange is None else arrange(results)

    def __repr__(self) -> str:
        return f"<mergeable {self._name} along axis {self._axis}>"

    def _imported(self, piece: Any) -> NDArray[Any]:
        array = conversion.import_array(piece, f"{self._name}: a piece")
        if array.skipped is not None:
            raise TypeError(f"{self._name}: a piece is masked; pass its data and its mask as two arrays")
        if not isinstance(array.data, np.ndarray):
            raise TypeError(f"{self._name}: a piece is on a GPU; expected it on the host")
        return array.data

    def _check_methods_are_numpys(self, pieces: Sequence[Any], specs: Sequence[Spec]) -> None:
        """A state does not record which library its pieces came from, so it must not depend on that."""
        indexes: list[Any] = []
        origins = [libraries.origin_of(piece, indexes) for piece in pieces]
        if all(origin in (None, libraries.LIST) for origin in origins):
            return
        inputs = Inputs(self._name, tuple(_core.examples_for(self._name, specs, self._axis)))
        inputs.structure = inputs.structure._replace(children=tuple(Leaf(1, origin) for origin in origins))
        inputs.trace(self._function)
        if inputs.foreign_methods:
            raise TypeError(
                f"{self._name}: the method {inputs.foreign_methods[0]} means something else to a piece's library than "
                "to NumPy; call NumPy's function of that name, or pass the pieces as NumPy arrays"
            )

    def _checked(self, state: Any) -> PartialState:
        if not isinstance(state, PartialState):
            raise TypeError(f"{self._name}: a state is a {type(state).__name__}; expected a PartialState")
        return state

    def _split(self, pieces: Sequence[Spec]) -> tuple[_core.SplitFormula, Callable[[list[Any]], Any] | None]:
        inputs = Inputs(self._name, tuple(_core.examples_for(self._name, pieces, self._axis)))
        variant = inputs.trace(self._function)
        bound = _core.BoundFormula(variant.formula, inputs.values + variant.captured)
        others = [value for value in variant.captured if conversion.is_array(value)]
        return _core.SplitFormula(bound, others, self._axis), variant.arrange


def mergeable(function: Callable[..., Any], /, axis: int = 0) -> Mergeable:
    """Splits a function of arrays, written as for `fuse`, into `partial`, `merge` and `finish`.

    The arrays come in pieces along `axis`, which every result must reduce. States can be stored, and sent elsewhere.
    """
    return Mergeable(function, axis)
