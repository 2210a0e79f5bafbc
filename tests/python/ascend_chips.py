"""Runs tests on the models of both Ascend chips. A module asks for that by importing the fixture `chip`.

Tests describe their platforms as 950s, and `on_chip` gives the like of one for the chip whose turn it is.
"""

import pytest

import tilefold as fold
from tilefold._platforms import fields_of

CHIPS = ["ascend950", "ascend910b"]
FULL = fold.Platform.named("ascend950")
# What Ascend C and the kit keep of a 910B's Unified Buffer.
RESERVED_BYTES = (16 << 10) + 256
_turn = {"chip": CHIPS[0]}


@pytest.fixture(autouse=True, params=CHIPS)
def chip(request, monkeypatch):
    monkeypatch.setitem(_turn, "chip", request.param)
    return request.param


def as_910b(platform):
    """It gets three times a small memory, since what a 950 holds in registers takes planes there."""
    whole = fold.Platform.named("ascend910b")
    if platform is FULL:
        return whole
    local_bytes = min(3 * platform.local_bytes + RESERVED_BYTES, whole.local_bytes)
    if platform.local_bytes > FULL.local_bytes:
        local_bytes = platform.local_bytes
    return fold.Platform(**fields_of(platform) | {"local_bytes": local_bytes, "has_registers": False})


def on_chip(platform=FULL):
    return platform if _turn["chip"] == "ascend950" else as_910b(platform)


def on_model(function, *args, platform=FULL, **kwargs):
    with fold.options(backend="ascend-sim", platform=on_chip(platform)):
        return function(*args, **kwargs)


def resized(**fields):
    kept = {key: getattr(FULL, key) for key in ("block_bytes", "cache_line_bytes", "vector_bytes", "vector_ops")}
    return fold.Platform(**kept, **fields)


def shrunken(local_bytes, cores=64):
    return resized(cores=cores, local_bytes=local_bytes, tree_bytes=local_bytes // 8, max_bursts=FULL.max_bursts)


def ascend(cores, local_bytes=FULL.local_bytes):
    """With a Cube for every two cores."""
    return resized(cores=cores, local_bytes=local_bytes, sub_blocks=2)


PLATFORMS = [FULL, shrunken(12 << 10), shrunken(12 << 10, cores=3)]
