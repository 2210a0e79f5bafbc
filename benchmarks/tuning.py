#!/usr/bin/env python3
"""How far the solver's plans are from tuned ones, on the groups of cases that are named. Nothing is stored."""

import argparse
import os
import statistics
import tempfile
from collections import defaultdict

import contenders
from cases import CASES

import tilefold as fold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["reduce", "fuse", "scan"])
    parser.add_argument("-k", default="", help="only cases whose name holds this text")
    parser.add_argument("--candidates", type=int, default=12)
    parser.add_argument("--trials", action="store_true", help="show every candidate, for calibrating the costs")
    options = parser.parse_args()

    gains = defaultdict(list)
    print(f"{'case':52} {'untuned':>9} {'tuned':>9} {'gain':>6}  (µs)")
    for case in (c for c in CASES if c.group in options.groups and options.k in c.name):
        call = contenders.tilefold(case, case.inputs())
        report = fold.tune(call.func, *call.args, **call.keywords, candidates=options.candidates)
        gains[case.group].append(gain := report.untuned_seconds / report.tuned_seconds)
        print(
            f"{case.name:52} {report.untuned_seconds * 1e6:9.1f} {report.tuned_seconds * 1e6:9.1f} {gain:6.2f}",
            flush=True,
        )
        for trial in report.trials if options.trials else ():
            print(
                "   ",
                *(
                    f"{c}:{s / trial.seconds[0]:.2f}".replace(" ", "")
                    for c, s in zip(trial.candidates, trial.seconds, strict=True)
                ),
            )
    gains["all"] = [gain for group in gains.values() for gain in group]
    for group, values in gains.items():
        print(f"{group}: geomean {statistics.geometric_mean(values):.3f}, largest {max(values):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILEFOLD_CACHE_DIR"] = folder
        main()
