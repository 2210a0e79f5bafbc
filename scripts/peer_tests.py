#!/usr/bin/env python3
"""Runs bottleneck's and numbagg's own installed tests against Tilefold's medians, windows, fills and groups.

Each stand-in has the peer's signature, defaults, dtypes and wording of errors, and changes no value. Only tests that
reach one are counted. It fails unless those that fail are exactly the ones in EXCEPTIONS.
"""

import collections
import fnmatch
import importlib
import re
import sys
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tilefold as fold

EXCEPTIONS = {
    "move_test::test_move?move_argm*": "the position of an infinity is never that of a NaN beside it",
    "test_moving::test_move_pandas_comp?0-*": "min_count is 1 or more, as in bottleneck",
    "test_moving*::test_move_*axis_empty*": "a window along no axis is an error",
    "test_moving_exp::test_move_exp_inf": "an alpha of 1 forgets an infinity, where numbagg gives NaN",
    "test_moving_exp::test_move_exp_nanmean_nan": "the mean holds its value over a gap, as in pandas",
    "test_grouped::test_bool_input_with_supports_bool_false*": "bools have a variance",
}
WORDING = {
    "as min_count": "cannot be greater than window",
    "expected one axis": "only one axis can be passed, exactly one axis can be passed",
    "one for each of the axes": "axis required",
    "labels for axis": "must have same shape",
    "0 to 1": "quantiles must be in the range",
    "between 0 and 1": "quantiles must be in the range",
    "and num_groups is": "num_labels (that) must be greater than it",
}
FILES = {
    "bottleneck": "tests/{move,reduce,nonreduce_axis,list_input,scalar_input,input_modification}_test.py",
    "numbagg": "test/test_{moving,moving_exp,grouped,funcs,integer_fill,integer_extrema,property}.py",
}
OTHER_FUNCTIONS = re.compile("rankdata|matri|partition|squares|exp_nancount")
reached: list[str] = []


def replace(module_names: list[str], name: str, function: Callable[..., Any]) -> None:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        reached.append(name)
        try:
            return function(*args, **kwargs)
        except ValueError as error:
            theirs = [phrase for ours, phrase in WORDING.items() if ours in str(error)]
            raise ValueError("; ".join([str(error), *theirs])) from error

    modules = [importlib.import_module(module) for module in module_names]
    original = getattr(modules[0], name)
    vars(stand_in).update({key: value for key, value in getattr(original, "__dict__", {}).items() if "supports" in key})
    stand_in.__name__ = name
    for module in modules:
        setattr(module, name, stand_in)
    for listed in vars(modules[0]).values():
        if isinstance(listed, list) and original in listed:
            listed[listed.index(original)] = stand_in


def numbagg_groups(summary: str) -> Callable[..., Any]:
    def function(values: Any, labels: Any, *, axis: Any = None, num_labels: Any = None, **options: Any) -> Any:
        axes = np.atleast_1d(range(np.ndim(values)) if axis is None else axis) % np.ndim(values)
        options = ({"ddof": 1} if summary in ("var", "std") else {}) | options
        result = getattr(fold, f"group_{summary}")(values, labels, num_groups=num_labels, axis=tuple(axes), **options)
        return np.moveaxis(result, axes.min(), -1)

    return function


def in_dtype_of(a: Any, result: np.ndarray) -> np.ndarray:
    dtype = np.asarray(a).dtype
    return result.astype(dtype) if dtype.kind == "f" and dtype.itemsize <= result.itemsize else result


def bottleneck_window(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args, **kwargs: in_dtype_of(a, function(a, *args, **kwargs))


def numbagg_window(function: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    def widened(a: Any) -> Any:
        return a.astype(np.float32) if a.dtype == np.float16 else a

    return lambda *arrays, **options: function(*map(widened, arrays), **defaults | options)


def bottleneck_reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None: function(a, axis)


def numbagg_quantile(a: Any, quantiles: Any, axis: Any = None) -> Any:
    return fold.nanquantile(a, np.float64(quantiles), axis)


def install_stand_ins() -> None:
    for summary in ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax", "median", "rank"):
        replace(["bottleneck"], f"move_{summary}", bottleneck_window(getattr(fold, f"move_{summary}")))
    replace(["bottleneck"], "push", lambda a, n=None, axis=-1: in_dtype_of(a, fold.ffill(a, limit=n, axis=axis)))
    for name, defaults in [("move_sum", {}), ("move_mean", {}), ("move_var", {"ddof": 1}), ("move_std", {"ddof": 1})]:
        replace(["numbagg", "numbagg.moving"], name, numbagg_window(getattr(fold, name), **defaults))
    for name in ("move_cov", "move_corr"):
        replace(["numbagg", "numbagg.moving"], name, numbagg_window(getattr(fold, name)))
    for summary in ("sum", "mean", "var", "std", "cov", "corr"):
        replace(["numbagg", "numbagg.moving_exp"], f"move_exp_nan{summary}", getattr(fold, f"move_exp_{summary}"))
    for name in ("median", "nanmedian"):
        replace(["bottleneck"], name, bottleneck_reduction(getattr(fold, name)))
    replace(["numbagg", "numbagg.funcs"], "nanmedian", fold.nanmedian)
    replace(["numbagg", "numbagg.funcs"], "nanquantile", numbagg_quantile)
    for name in ("ffill", "bfill"):
        replace(["numbagg", "numbagg.funcs"], name, getattr(fold, name))
    for summary in (
        "sum",
        "mean",
        "var",
        "std",
        "min",
        "max",
        "count",
        "prod",
        "first",
        "last",
        "argmin",
        "argmax",
        "any",
        "all",
    ):
        replace(["numbagg", "numbagg.grouped"], f"group_nan{summary}", numbagg_groups(summary))


class Tally:
    def __init__(self) -> None:
        self.passed = 0
        self.failed: dict[str, str] = {}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if not OTHER_FUNCTIONS.search(item.name)]

    @pytest.hookimpl(wrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        reached.clear()
        try:
            yield
            self.passed += bool(reached)
        except (Exception, pytest.fail.Exception) as error:
            if reached and not item.get_closest_marker("xfail"):
                self.failed[f"{item.path.stem}::{item.name}"] = " ".join(str(error).split())[:200]


def main() -> int:
    install_stand_ins()
    tally = Tally()
    paths = []
    for package, pattern in FILES.items():
        before, names, after = re.split("[{}]", pattern)
        folder = Path(importlib.import_module(package).__path__[0])
        paths += [str(folder / f"{before}{name}{after}") for name in names.split(",")]
    status = pytest.main(["-qq", "-c/dev/null", "-pno:cacheprovider", "--disable-warnings", *paths], [tally])

    excused: collections.Counter[str] = collections.Counter()
    for test, message in tally.failed.items():
        if patterns := [pattern for pattern in EXCEPTIONS if fnmatch.fnmatch(test, pattern)]:
            excused[patterns[0]] += 1
        else:
            print(f"FAILED {test}: {message}")
    for pattern, reason in EXCEPTIONS.items():
        print(f"{excused[pattern]:4} {pattern}: {reason}")
    print(f"{tally.passed} passed, {excused.total()} excepted, {len(tally.failed) - excused.total()} failed")
    return int(status != 0 or not tally.passed or excused.total() < len(tally.failed) or len(excused) < len(EXCEPTIONS))


if __name__ == "__main__":
    sys.exit(main())
