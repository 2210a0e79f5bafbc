"""Gathers the nodes to compute into passes, each of which is one task for each chunk."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tilefold._dask.footprints import Footprint
from tilefold._dask.survey import Survey


class Job(NamedTuple):
    node: int
    footprint: Footprint
    check: int | None = None  # If the node is the condition of a run-time check, that check's index.


@dataclass
class Pass:
    """Jobs that run in the same tasks.

    The grid has only the dimensions with several chunks, so jobs of different ranks can share it.
    """

    depth: int
    grid: Footprint
    jobs: list[Job] = field(default_factory=list)

    def admit(self, depth: int, grid: Footprint, job: Job) -> bool:
        shared = self.grid.reads.keys() & grid.reads.keys()
        if (depth, grid.chunks, grid.halos) != (self.depth, self.grid.chunks, self.grid.halos) or not shared:
            return False
        if any(self.grid.reads[node] != grid.reads[node] for node in shared):
            return False
        self.grid = Footprint(grid.chunks, {**self.grid.reads, **grid.reads}, halos=grid.halos)
        self.jobs.append(job)
        return True


def passes_for(survey: Survey, outputs: Iterable[int], checks: Iterable[Job]) -> list[Pass]:
    """Groups the work into passes, each after those that it reads from."""
    wanted = {*outputs, *(operand for node in survey.stored - survey.work.keys() for operand in _viewed(survey, node))}
    work = {node: survey.footprints[node] for node in wanted - survey.stored} | survey.work
    depths: dict[int, int] = {}

    def depth_of(footprint: Footprint) -> int:
        return 1 + max((depths[node] for node in footprint.reads), default=0)

    for node in sorted(survey.stored | work.keys()):
        sources = _viewed(survey, node) or survey.nodes[node].operands[:1]
        depths[node] = depth_of(work[node]) if node in work else max((depths.get(n, 0) for n in sources), default=0)

    passes: list[Pass] = []
    for job in [*(Job(node, work[node]) for node in sorted(work)), *checks]:
        axes = job.footprint.cut_axes
        shape = [sum(job.footprint.chunks[axis]) for axis in axes]
        depth, grid = depth_of(job.footprint), job.footprint.moved({a: i for i, a in enumerate(axes)}, shape)
        if not any(earlier.admit(depth, grid, job) for earlier in passes):
            passes.append(Pass(depth, grid, [job]))
    return sorted(passes, key=lambda each: each.depth)


def _viewed(survey: Survey, place: int) -> tuple[int, ...]:
    node = survey.nodes[place]
    if node.kind == "concatenate":
        return node.operands
    if node.kind == "state" and node.operands[0] in survey.selections:
        return survey.nodes[node.operands[0]].operands[1:]
    return node.operands[:1] if node.kind in ("view", "reshape", "broadcast", "slide") else ()
