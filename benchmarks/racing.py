"""Times calls against each other, in turn."""

import statistics
import time
from collections.abc import Callable

Call = Callable[[], object]


def race(*calls: Call, pause: float = 0, rounds: int = 30) -> list[float]:
    """A call that returns a float has timed itself. `pause` lets one side's threads stop before the other's turn."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(5 + rounds):
        for call, own in zip(calls, samples, strict=True):
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            result = call()
            own.append(result if type(result) is float else time.perf_counter() - start)
            del result
    return [statistics.median(own[5:]) for own in samples]
