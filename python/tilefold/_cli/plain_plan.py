"""A plan in everyday words, with the axes as the expression numbers them."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.filesize import decimal as size_of

from tilefold._core import KernelPlan

# By shape: the names of the dimensions, where all the operands of that shape agree on them.
KnownNames = Mapping[tuple[int, ...], Sequence[str]]


def _listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _step(sweep: Any, names: KnownNames) -> str:
    shape = tuple(sweep.shape)
    array = f"{' x '.join(map(str, shape))} elements" if shape else "one element"
    if not sweep.reduced:
        return f"{'arithmetic on' if sweep.name == 'map' else f'{sweep.name} of'} {array}"
    axes = [f"{axis} ({names[shape][axis]})" if shape in names else str(axis) for axis in sweep.reduced]
    return f"{sweep.name} of {array}, along {'axes' if axes[1:] else 'axis'} {_listing(axes)}"


def _sharing(kernel: KernelPlan) -> str:
    cores = dict(kernel.tiling_data).get("usedCoreNum", 1)
    if cores <= 1:
        return "one core does it all"
    if not kernel.is_group:
        return f"each of {cores} cores computes its own share of the results"
    ending = "goes on from the totals before it" if kernel.is_scan else "the partial results are merged"
    return f"each of {cores} cores takes a share of the elements, and {ending}"


def in_plain_words(kernel: KernelPlan, names: KnownNames) -> str:
    lines = [f"waits for {size_of(cut.bytes)} that an earlier pass has to write out" for cut in kernel.cuts]
    lines += [_step(sweep, names) for sweep in kernel.sweeps if not sweep.name.startswith("after ")]
    lines += [_sharing(kernel), f"reads {size_of(kernel.bytes_read)}, and writes {size_of(kernel.bytes_written)}"]
    return "\n  ".join([str(kernel).partition("\n")[0], *lines])
