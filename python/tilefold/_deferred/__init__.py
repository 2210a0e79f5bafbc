"""Runs a fused function on deferred arrays, which record what is done to them and compute it in few passes.

The extension (python/src/deferred) has the arrays and their graph. This package tells it what each of NumPy's functions
is (`callees`), traces one the first time that it is called (`steps`), gives the arrays their methods (`methods`), and
runs a call (`calls`) on its deferred `arguments`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _extobj_contextvar  # type: ignore[import-not-found]

from tilefold import _core
from tilefold._deferred import callees, crossings, libraries, lists, methods, steps
from tilefold._deferred.errors import IndexOutOfRange, IntegerOutOfRange


def _bind_view(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
    return functools.partial(_call_on, function, args[1:], kwargs)


def _call_on(
    function: Callable[..., Any], rest: tuple[Any, ...], kwargs: dict[str, Any], first: Any, index: int | None
) -> Any:
    views = function(first, *rest, **kwargs)
    return views if index is None else views[index]


_HOOKS = dict(
    trace_step=steps.trace_step,
    callee_for=callees.callee_for,
    assigned=callees.ASSIGNED,
    assigned_in_part=callees.ASSIGNED_IN_PART,
    call_with_outs=callees.call_with_outs,
    cast=callees.method("astype"),
    updated_out=callees.updated_out,
    ask_list=lists.ask,
    with_captures_deferred=libraries.with_captures_deferred,
    index_for_gradient=crossings.index_for_gradient,
    positions_for_masks=crossings.positions_for_masks,
    describe_crossing=crossings.describe,
    check_reading=crossings.check_reading,
    may_write=callees.may_write,
    bind_view=_bind_view,
    raises_on_float_errors=lambda: not {"ignore", "warn"}.issuperset(np.geterr().values()),
    float_error_state=_extobj_contextvar,
    range_errors={IndexError: IndexOutOfRange, OverflowError: IntegerOutOfRange},
)
_core.set_hooks(_HOOKS)
methods.install()
