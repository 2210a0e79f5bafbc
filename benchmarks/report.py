#!/usr/bin/env python3
"""Prints a table for each group and draws the docs' chart, from the medians of `run.py --json` files."""

import argparse
import json
import statistics
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
from cases import CASES

CHARTED = {"reduce": "Reductions", "fuse": "Fused formulas", "scan": "Scans", "series": "Windows and groups"}
PEERS = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "inductor": "torch.compile",
    "jax": "JAX",
    "bottleneck": "bottleneck",
    "numbagg": "numbagg",
    "numba": "Numba",
    "numexpr": "numexpr",
    "pandas": "pandas",
    "polars": "Polars",
}
WINS, LOSES, CEILING = "#2a6fb0", "#c8452c", "#555555"

Run = dict[str, dict[str, float]]


class Row(NamedTuple):
    """Each figure is a peer's or the stream's time over Tilefold's."""

    case: str
    numpy: float | None
    peer: float
    which: str
    stream: float


def row_of(case: str, runs: list[Run]) -> Row:
    seconds = [run[case] for run in runs if case in run]
    ratios = {name: statistics.median(s[name] / s["tilefold"] for s in seconds) for name in seconds[0]}
    best = min(ratios.keys() & PEERS.keys(), key=ratios.__getitem__)
    return Row(case, ratios.get("numpy"), ratios[best], PEERS[best], ratios["stream"])


def print_table(rows: list[Row]) -> None:
    print("| Case | NumPy | Fastest peer | Which | Stream |\n|---|--:|--:|---|--:|")
    for row in rows:
        numpy = f"{row.numpy:.1f}" if row.numpy else ""
        print(f"| {row.case} | {numpy} | {row.peer:.2f} | {row.which} | {row.stream:.2f} |")
    mean, over_numpy = statistics.geometric_mean, [row.numpy for row in rows if row.numpy]
    numpy = f"**{mean(over_numpy):.1f}**" if len(over_numpy) == len(rows) else ""
    peer, stream = mean(row.peer for row in rows), mean(row.stream for row in rows)
    print(f"| **Geometric mean** | {numpy} | **{peer:.2f}** | | **{stream:.2f}** |")


def draw(groups: dict[str, list[Row]], path: Path) -> None:
    # Text stays text, and equal figures give an equal file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilefold", "font.size": 8})
    heights = [len(rows) for rows in groups.values()]
    figure, panels = plt.subplots(
        len(groups), sharex=True, squeeze=False, height_ratios=heights, figsize=(8.5, 1.5 + 0.17 * sum(heights))
    )
    for panel, (group, rows) in zip(panels.flat, groups.items(), strict=True):
        names = [row.case for row in rows]
        panel.barh(names, [row.peer - 1 for row in rows], left=1, color=[WINS if r.peer >= 1 else LOSES for r in rows])
        panel.plot([row.peer / row.stream for row in rows], names, "|", color=CEILING, markersize=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(CHARTED[group], loc="left", fontweight="bold")
        panel.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
        panel.tick_params(axis="y", length=0)
        panel.spines[["top", "right", "left"]].set_visible(False)
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]
    panels.flat[-1].set_xticks(ticks, [f"{tick}x" for tick in ticks])
    panels.flat[-1].set_xlabel("Tilefold's speed over the fastest peer's. A tick marks the plain memory stream.")
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="where to draw it")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in options.runs]
    groups: dict[str, list[Row]] = {}
    for case in CASES:
        if any(case.name in run for run in runs):
            groups.setdefault(case.group, []).append(row_of(case.name, runs))
    for group, rows in groups.items():
        print(f"\n## {CHARTED.get(group, group)}\n")
        print_table(rows)
    if options.chart:
        draw({group: rows for group, rows in groups.items() if group in CHARTED}, options.chart)


if __name__ == "__main__":
    main()
