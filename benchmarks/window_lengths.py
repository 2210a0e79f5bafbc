#!/usr/bin/env python3
"""Times a window of 5,000 against one of 50, in alternating calls, and fails if it costs over 1.5 times as much."""

import sys
from functools import partial

from cases import CASES
from custom import race

import tilefold as fold


def main() -> int:
    ratios = []
    for case in CASES:
        if case.op in ("move_mean", "move_std", "move_max") and case.shape[case.axis] > 5000:
            function = partial(getattr(fold, case.op), *case.inputs(), min_count=1, axis=case.axis)
            short, long = race(partial(function, 50), partial(function, 5000))
            ratios.append(long / short)
            print(f"{case.name:52}{short * 1e3:7.1f} ms{long * 1e3:7.1f} ms{ratios[-1]:7.2f}", flush=True)
    return int(max(ratios) > 1.5)


if __name__ == "__main__":
    sys.exit(main())
