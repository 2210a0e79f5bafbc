"""The report of which operations were fused and which were left to PyTorch."""

import collections
import dataclasses

from torch.fx import Node

from tilefold.torch._graphs import example, operation_name, picks_a_result, tensors_in
from tilefold.torch._partition import Region, kind_of
from tilefold.torch._rules import RuleKind


@dataclasses.dataclass(frozen=True)
class Report:
    """One graph's operations by their names in ATen. Views that a region could take are not listed."""

    regions: list[list[str]]
    """The operations of each fused region."""
    left: list[tuple[str, str]]
    """Each operation that stays with PyTorch, and why."""

    def __str__(self) -> str:
        fused = collections.Counter(", ".join(region) for region in self.regions)
        left = collections.Counter(f"{name} ({reason})" for name, reason in self.left)
        lines = [
            f"{verdict} {count} x {what}"
            for verdict, counts in (("fused", fused), ("left", left))
            for what, count in counts.items()
        ]
        return "\n".join(lines) or "no operations"


def report_on(regions: list[Region], reasons: dict[Node, str]) -> Report:
    return Report(
        [[operation_name(node) for node in region.nodes if _is_listed(node)] for region in regions],
        [(operation_name(node), reason) for node, reason in reasons.items() if _is_listed(node)],
    )


def _is_listed(node: Node) -> bool:
    if not node.op.startswith("call_") or kind_of(node) is RuleKind.VIEW or picks_a_result(node):
        return False
    return bool(tensors_in(node.meta.get("example_value", example(node))))
