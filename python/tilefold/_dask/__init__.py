"""Turns a call with Dask arrays into a graph of tasks. Dask does the scheduling.

`survey` decides which nodes of the traced graph become Dask arrays, `passes` groups the work that reads the same
chunks, and `assembly` builds the tasks. For example, `x - x.mean()` on four chunks is one pass of four tasks that give
partial states, a task that merges them, and a second pass of four tasks that subtract.
"""

from collections.abc import Callable
from typing import Any

from tilefold import _core
from tilefold._arrays import conversion
from tilefold._dask import cluster, expressions
from tilefold._dask.assembly import Assembly
from tilefold._dask.nodes import Node
from tilefold._dask.survey import survey_of
from tilefold._trace.inputs import Inputs


def run(function: Callable[..., Any], inputs: Inputs) -> Any:
    variant = inputs.trace(function)
    values = inputs.values + variant.captured
    bound = _core.BoundFormula(variant.formula, values)
    nodes = [Node(**fields) for fields in bound.nodes()]
    if any(node.kind == "custom" for node in nodes):
        raise TypeError(f"{inputs.name}: a custom operation cannot take Dask arrays; give it to map_blocks")
    cluster.check_scheduler(inputs.name)
    lazy = {place: expressions.as_graph(array) for place, array in inputs.lazy.items()}
    given = (lazy.get(place, value) for place, value in enumerate(values))
    arrays = [value for value in given if conversion.is_array(value)]
    if any(isinstance(array, _core.GpuArray) for array in arrays):
        raise TypeError(f"{inputs.name}: an array on a GPU cannot be mixed with Dask arrays")
    survey = survey_of(nodes, bound.outputs() + bound.requirements(), arrays)
    results = Assembly(inputs.name, bound, survey, arrays).outputs()
    if any(map(expressions.is_expression, inputs.lazy.values())):
        results = list(map(expressions.as_expression, results))
    return results[0] if variant.arrange is None else variant.arrange(results)
