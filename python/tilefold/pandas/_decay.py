"""`ewm`."""

from typing import Any

import numpy as np
import pandas as pd

import tilefold as fold
from tilefold.pandas._blocks import Block
from tilefold.pandas._window_base import Kernel, Options, WindowMethods, observed, present, statistic


@fold.fuse
def _decayed(name: str, arrays: tuple[Any, ...], alpha: Any, least: int, ignores_gaps: bool, options: Options) -> Any:
    """`arrays` has the data and the nulls of one block, or of two."""
    variables = [observed(*arrays[place : place + 2]) for place in range(0, len(arrays), 2)]
    is_seen = present(sum(variables[1:], variables[0] * 0), None)
    alpha = alpha * is_seen if ignores_gaps else alpha
    result = getattr(fold, f"move_exp_{name}")(*variables, alpha=alpha, axis=1, **options)
    return np.where(fold.cumsum(is_seen, 1) >= least, result, np.nan) if least > 1 else result


class ExponentialMovingWindow(WindowMethods, pd.api.typing.ExponentialMovingWindow):  # type: ignore[misc]
    def __init__(self, obj: Any, *args: Any, **kwargs: Any) -> None:
        # Without times, pandas would fill an array with the steps between the rows, which are all 1.
        has_times = len(args) > 7 or kwargs.get("times") is not None
        super().__init__(obj if has_times else obj.iloc[:0], *args, **kwargs)
        if not has_times:
            self.obj, self._on, self._deltas = obj, obj.index, np.broadcast_to(1.0, max(len(obj) - 1, 0))

    sum = statistic("sum")
    mean = statistic("mean")
    var = statistic("var")
    std = statistic("std")
    cov = statistic("cov")
    corr = statistic("corr")

    def _kernel_for(self, name: str, options: Options) -> Kernel | None:
        alpha: Any = 1 / (1 + self._com)
        # pandas has no such sum, and for `com=1` its mean has a rule of its own for gaps.
        if not self.adjust and (name == "sum" or (name == "mean" and self._com == 1)):
            return None
        if self.times is not None:
            if name != "mean" or self.ignore_na or alpha == 1 or (self._deltas < 0).any():
                return None
            alpha = -np.expm1(np.log1p(-alpha) * np.append(1, self._deltas))
        options = options | {"adjust": bool(self.adjust)}

        def kernel(*blocks: Block) -> Any:
            arrays = tuple(array for block in blocks for array in (block.data, block.nulls))
            return _decayed(name, arrays, alpha, self.min_periods, bool(self.ignore_na), options)

        return kernel
