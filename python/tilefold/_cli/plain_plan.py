"""A plan in everyday words, with the axes as the expression numbers them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rich.filesize import decimal as size_of

from tilefold._core import KernelPlan

Shape = tuple[int, ...]
# The operands' shapes. Each has the names of its dimensions, if it says for certain which axis is which.
Shapes = Mapping[Shape, Sequence[str] | None]


def _listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _unmerged(sweep: Any, shapes: Shapes) -> tuple[Shape, list[int]]:
    """Fusion joins neighbouring axes into one of them, and leaves the others with one element. This undoes that."""
    merged, reduced = tuple(sweep.shape), list(sweep.reduced)
    for shape in () if merged in shapes else shapes:
        if len(shape) != len(merged) or math.prod(shape) != math.prod(merged):
            continue
        hosts = [axis for axis, extent in enumerate(shape) if merged[axis] > extent]
        joined = [axis for axis, extent in enumerate(shape) if merged[axis] < extent]
        if hosts and all(merged[axis] == 1 for axis in joined):
            host_of = {axis: next((host for host in hosts if host > axis), hosts[-1]) for axis in joined}
            return shape, [axis for axis in range(len(shape)) if host_of.get(axis, axis) in reduced]
    return merged, reduced


def _step(sweep: Any, shapes: Shapes) -> str:
    shape, reduced = _unmerged(sweep, shapes)
    array = f"{' x '.join(map(str, shape))} elements" if shape else "one element"
    if not reduced:
        return f"{'arithmetic on' if sweep.name == 'map' else f'{sweep.name} of'} {array}"
    names = shapes.get(shape)
    axes = [f"{axis} ({names[axis]})" if names else str(axis) for axis in reduced]
    return f"{sweep.name} of {array}, along {'axes' if axes[1:] else 'axis'} {_listing(axes)}"


def _sharing(kernel: KernelPlan) -> str:
    cores = dict(kernel.tiling_data).get("usedCoreNum", 1)
    if cores <= 1:
        return "one core does it all"
    if not kernel.is_group:
        return f"each of {cores} cores computes its own share of the results"
    ending = "goes on from the totals before it" if kernel.is_scan else "the partial results are merged"
    return f"each of {cores} cores takes a share of the elements, and {ending}"


def in_plain_words(kernel: KernelPlan, shapes: Shapes) -> str:
    lines = [f"waits for {size_of(cut.bytes)} that an earlier pass has to write out" for cut in kernel.cuts]
    lines += [_step(sweep, shapes) for sweep in kernel.sweeps if not sweep.name.startswith("after ")]
    lines += [_sharing(kernel), f"reads {size_of(kernel.bytes_read)}, and writes {size_of(kernel.bytes_written)}"]
    return "\n  ".join([str(kernel).partition("\n")[0], *lines])
