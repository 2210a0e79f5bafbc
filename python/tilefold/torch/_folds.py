"""ATen's reductions, normalisations and scans."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch.fx import Node

from tilefold._functions import composites, formulas, scans
from tilefold._functions.reductions import reduce
from tilefold._trace.reductions import reduction
from tilefold._trace.scans import last_position_so_far
from tilefold.torch._graphs import example, result_dtype
from tilefold.torch._rules import Objection, RuleKind, RuleTable, is_float, operand, widened

RULES = RuleTable()


def _fold(overloads: str, objection: Objection | None = None) -> Callable[[Callable[..., Any]], Any]:
    return RULES.rule(RuleKind.FOLD, overloads, objection)


def _reduced(name: str, x: Any, dim: Any, keepdim: bool, **options: Any) -> Any:
    """An empty list of dimensions means all of them."""
    axis = (tuple(dim) or None) if isinstance(dim, list | tuple) else dim
    return reduction(name, {"x": x, "axis": axis, "keepdims": keepdim} | options)


def _if_nans_would_be_cast(node: Node) -> str | None:
    loses_nans = example(node.args[0]).is_floating_point() and not is_float(result_dtype(node))
    return "its dtype cannot hold the NaNs that it skips" if loses_nans else None


def _add_reduction(name: str, overloads: str, objection: Objection | None = None) -> None:
    @_fold(overloads, objection)
    def lower(node: Node, x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        return _reduced(name, operand(node, x), dim, keepdim)


_add_reduction("sum", "sum sum.dim_IntList")
_add_reduction("nansum", "nansum", _if_nans_would_be_cast)
_add_reduction("prod", "prod prod.dim_int")
_add_reduction("max", "amax max")
_add_reduction("min", "amin min")
_add_reduction("logsumexp", "logsumexp")


@_fold("mean mean.dim")
def _mean(node: Node, x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return _reduced("mean", widened(node, x), dim, keepdim)


def _add_test(name: str) -> None:
    @_fold(f"{name} {name}.dim {name}.dims")
    def lower(node: Node, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        # Only in `any` and `all` does an empty list mean no dimensions.
        return reduction(name, {"x": x, "axis": dim, "keepdims": keepdim})


def _add_extreme(name: str, pick: Callable[[Any, Any], Any], identity: float) -> None:
    """Adds the rules for `min` or `max`. Of equal operands `pick` returns the second, which decides a zero's sign."""

    @_fold(f"arg{name}")
    def position(node: Node, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return _reduced(f"arg{name}", x, dim, keepdim)

    @_fold(f"{name}.dim")
    def with_position(node: Node, x: Any, dim: Any, keepdim: bool = False) -> Any:
        if is_float(x.dtype):
            first = reduce(lambda a, b: pick(b, a), x, identity, dim, keepdims=keepdim)
        else:
            first = _reduced(name, x, dim, keepdim)
        return first, position(node, x, dim, keepdim)

    @_fold(f"cum{name}")
    def running(node: Node, x: Any, dim: int) -> Any:
        # PyTorch gives the last of equals, where our own scans give the first.
        values = scans.scan(pick, x, dim) if is_float(x.dtype) else getattr(scans, f"cum{name}")(x, dim)
        return values, last_position_so_far(x, values, dim)


def _add_spread(name: str) -> None:
    @_fold(f"{name}.correction")
    def spread(node: Node, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
        return _reduced(name, operand(node, x), dim, keepdim, correction=1 if correction is None else correction)

    @_fold(f"{name}_mean.correction")
    def with_mean(node: Node, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
        return spread(node, x, dim, correction, keepdim), _mean(node, x, dim, keepdim)


for _name in ("any", "all"):
    _add_test(_name)
for _name in ("var", "std"):
    _add_spread(_name)
_add_extreme("max", np.maximum, -np.inf)
_add_extreme("min", np.minimum, np.inf)


@_fold("linalg_vector_norm")
def _norm(node: Node, x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return _reduced("vector_norm", operand(node, x), dim, keepdim, ord=ord)


# PyTorch's sum starts from +0, so it never gives -0. Adding 0 does the same.
_fold("cumsum")(lambda node, x, dim, dtype=None: scans.cumsum(operand(node, x), dim) + 0)
_fold("cumprod")(lambda node, x, dim, dtype=None: scans.cumprod(operand(node, x), dim))
_fold("logcumsumexp")(lambda node, x, dim: scans.logcumsumexp(operand(node, x), dim))
_fold("_softmax")(lambda node, x, dim, half_to_float: formulas.softmax(operand(node, x), dim))
_fold("_log_softmax")(lambda node, x, dim, half_to_float: formulas.log_softmax(operand(node, x), dim))


@_fold("_safe_softmax")
def _safe_softmax(node: Node, x: Any, dim: int, dtype: Any = None) -> Any:
    """The softmax inside attention: a row that is all masked gives zeros."""
    x = operand(node, x)
    return formulas.softmax(x, dim, where=x != -np.inf)


def _if_statistics_are_used(node: Node) -> str | None:
    return "its statistics are used" if any(user.args[1] != 0 and user.users for user in node.users) else None


def _all_widened(node: Node, *values: Any) -> list[Any]:
    return [None if value is None else widened(node, value) for value in values]


def _gives_statistics(node: Node) -> bool:
    """A region has only the nodes that its results need."""
    return any(user.args[1] != 0 for user in node.users)


def _statistics(x: Any, axis: Any, keepdims: bool, eps: Any) -> tuple[Any, ...]:
    """The means and the reciprocal deviations, which a backward graph needs."""
    return _reduced("mean", x, axis, keepdims), formulas.rsqrt(_reduced("var", x, axis, keepdims) + eps)


@_fold("native_layer_norm")
def _layer_norm(node: Node, x: Any, normalized_shape: Any, weight: Any, bias: Any, eps: Any) -> Any:
    x, weight, bias = _all_widened(node, x, weight, bias)
    bias = 0.0 if bias is None else bias  # As in PyTorch, it turns -0 into 0.
    axis = tuple(range(-len(normalized_shape), 0))
    statistics = _statistics(x, axis, True, eps) if _gives_statistics(node) else ()
    return formulas.layer_norm(x, weight, bias, axis=axis, eps=eps), *statistics


@_fold("native_group_norm")
def _group_norm(node: Node, x: Any, weight: Any, bias: Any, *sizes_and_eps: Any) -> Any:
    *_, groups, eps = sizes_and_eps
    x, weight, bias = _all_widened(node, x, weight, bias)
    statistics: tuple[Any, ...] = ()
    if _gives_statistics(node):
        grouped = composites.in_groups(x, groups)
        statistics = _statistics(grouped, composites.spatial_axes(grouped), False, eps)
    return composites.group_norm(x, groups, weight, bias, eps), *statistics


@RULES.rule(RuleKind.ELEMENTWISE, "_native_batch_norm_legit_no_training", _if_statistics_are_used)
def _batch_norm(node: Node, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: Any, eps: Any) -> Any:
    return (composites.batch_norm(*_all_widened(node, x, weight, bias, mean, variance, eps)),)
