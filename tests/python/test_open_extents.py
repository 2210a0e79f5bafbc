"""Which extents of an emitted Ascend operator stay open, and that the operator is right for other values of them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tilefold as fold

Shape = tuple[int, ...]


def open_extents(function: Callable[..., Any], shapes: list[Shape], directory: Path) -> str:
    """As in "x0 y1", for the first axis of x and the second of y."""
    fold.emit(function, *(fold.spec(shape, "float32") for shape in shapes), directory=directory)
    found = re.findall(r"(\w+)\.shape\[(\d)\]", (directory / "README.md").read_text())
    return " ".join(name + axis for name, axis in found)


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda x, y: x * y, [(5, 5), (5,)], "x0 x1"),
        (lambda x, y: x * y, [(5, 4), (1, 4)], "x0 x1"),
        (lambda x, y: x @ y, [(1, 1), (1, 1)], "x0 x1 y1"),
        (lambda x: x + x.T, [(4, 4)], "x0"),
        (lambda x: x[1:].sum(1), [(4, 5)], "x1"),
        (lambda x: x[1:].sum(1), [(101, 102)], "x1"),
        (lambda x: np.squeeze(x, 0), [(1, 5)], "x1"),
        (lambda x: x.reshape(-1, 4).sum(1), [(8, 3)], "x1"),
        (lambda x: x.reshape(x.shape[0] * x.shape[1], -1).sum(1), [(2, 3, 4)], "x0 x1 x2"),
        (lambda x, y: (x.ravel() + y.ravel(), x + y), [(2, 3), (2, 3)], "x0 x1"),
        (lambda x, y: x.ravel() + y, [(2, 3), (6,)], ""),
        (lambda x: x.ravel() * fold.arange(x.size).astype("float32"), [(2, 3)], "x0 x1"),
        (lambda x: (x.sum(1), fold.arange(x.shape[0] - 1)), [(4, 5)], "x1"),
        (lambda x: x.sum(1) if x.shape[0] > 2 else x, [(4, 5)], "x1"),
        (lambda x: x if x.ravel().shape[0] > 2 else -x, [(4, 5)], ""),
    ],
)
def test_an_extent_is_open_if_the_formula_holds_for_all_its_values(
    function: Callable[..., Any], shapes: list[Shape], expected: str, tmp_path: Path
) -> None:
    assert open_extents(function, shapes, tmp_path) == expected


def test_offsets_and_reshapes_follow_the_open_extents(tmp_path: Path) -> None:
    def formula(x: Any) -> Any:
        inner = x[:, 1:, :, 2:]
        return fold.cumsum(inner, 2, reverse=True), (inner * inner).reshape(x.shape[0], -1).max(1)

    assert open_extents(formula, [(3, 4, 3, 5)], tmp_path) == "x0 x2"
    assert fold.simulate(tmp_path, 2, 37).status == 0


def test_joints_and_windows_fix_only_their_own_axis(tmp_path: Path) -> None:
    def formula(x: Any) -> Any:
        joined = np.concatenate([x, -x], 1)
        windows = np.lib.stride_tricks.sliding_window_view(x, 3, 1)
        return joined * 2, joined.sum(1), np.roll(x, 1, 1) + x, np.pad(x, ((0, 0), (1, 2))), windows.max(-1)

    assert open_extents(formula, [(3, 8)], tmp_path) == "x0"
    assert fold.simulate(tmp_path, 37).status == 0
