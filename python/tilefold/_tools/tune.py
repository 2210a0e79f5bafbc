"""`tune`: times the solver's best tilings on this machine, and keeps the winner."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefold import _core
from tilefold._arrays.pytorch import hidden_from_dynamo
from tilefold._core import Spec, TuneReport
from tilefold._deferred import calls
from tilefold._deferred.arguments import with_specs_replaced
from tilefold._tools.explain import layout_of, observe
from tilefold._tools.progress import progress_bar


def example_of(spec: Spec) -> NDArray[Any]:
    """Makes an array of values from 1 to 2, which are ordinary inputs to every maths function."""
    pattern = 1 + np.random.default_rng(0).random(65_521, np.float32)
    return np.resize(pattern.astype(spec.dtype), spec.shape)


@hidden_from_dynamo
def tune(
    function: Callable[..., Any],
    /,
    *args: Any,
    candidates: int = 8,
    samples: int = 15,
    progress: bool = True,
    **kwargs: Any,
) -> TuneReport:
    """Times up to `candidates` tilings of each kernel of `function`, and stores the best for this machine.

    Later calls with the same shapes, strides and thread count use it, in any process. On a CPU they give the same bits
    as before; on a GPU the winner may add in another order.
    A `spec` stands for an array of made-up values.
    """
    report = TuneReport()
    tuned: set[Hashable] = set()

    def on_flush(formula: _core.Formula, values: tuple[Any, ...], _: tuple[Spec, ...]) -> None:
        values = tuple(example_of(value) if isinstance(value, Spec) else value for value in values)
        if (layout := layout_of(formula, values)) not in tuned:
            tuned.add(layout)
            with progress_bar("Tuning", is_shown=progress) as show:
                report.add(_core.tune_fused(formula, values, candidates, samples, show))

    # A view of a real array is an input of its own, so a spec must be a real array too for the plans to be a call's.
    args, kwargs = with_specs_replaced((args, kwargs), example_of)
    observe(function, args, kwargs, calls.Observer(on_flush))
    return report
