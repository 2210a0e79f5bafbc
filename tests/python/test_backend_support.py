"""What each back end declares that it lacks. `pytest --backend` skips a test only for one of these."""

import numpy as np
import pytest
from conftest import declared_refusal

import tilefold as fold

CUDA_LACKS = {"host_only_bodies", "checked_bodies"}
ASCEND_LACKS = CUDA_LACKS | {
    "groups",
    "sorts",
    "gathers",
    "moving_windows",
    "float64",
    "float64_arithmetic",
    "float_bitcasts",
    "int64_division",
    "int64_shifts",
    "backward_views",
    "no_arrays",
    "arrays_as_scalars",
    "long_maps",
    "common_divisors",
}


@pytest.mark.parametrize(
    ("backend", "lacks"),
    [("cpu", set()), ("interp", set()), ("cuda", CUDA_LACKS), ("cuda-sim", CUDA_LACKS), ("ascend-sim", ASCEND_LACKS)],
)
def test_no_back_end_has_lost_a_feature(backend: str, lacks: set[str]) -> None:
    assert set(fold._core.missing_features(backend)) == lacks


def test_a_refusal_excuses_only_a_back_end_that_declares_it() -> None:
    with fold.options(backend="ascend-sim"), pytest.raises(TypeError) as raised:
        fold.move_max(np.ones(4, np.float32), 2)
    assert declared_refusal("ascend-sim", str(raised.value)).startswith("Ascend does not support moving windows")
    assert declared_refusal("cuda-sim", str(raised.value)) is None
    assert declared_refusal("ascend-sim", "Ascend does not support scans") is None
