"""Plans, including those for which Ascend's reduction templates give the expected answer."""

import json
import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from cpus import CPU

import tilefold as fold


def sum_plan(shape, axis, platform="ascend950"):
    plan = fold.explain(lambda x: fold.sum(x, axis=axis), fold.spec(shape, "float32"), platform=platform)
    (kernel,) = plan.to_dict()["kernels"]
    return kernel


@pytest.mark.parametrize(
    ("shape", "axis", "pattern", "merged"),
    [
        ((2, 3, 4, 5, 6), (1, 3), "ARARA", [2, 3, 4, 5, 6]),
        ((1, 1, 1), (0, 1, 2), "AR", [1, 1]),
        ((8, 16, 7, 7), (0, 2, 3), "ARAR", [1, 8, 16, 49]),
        ((5, 1, 9), 1, "ARA", [1, 1, 45]),
    ],
)
def test_canonical_axes(shape, axis, pattern, merged):
    kernel = sum_plan(shape, axis)
    assert kernel["pattern"] == pattern
    assert kernel["tiling_data"]["axisShape"] == merged


def test_empty_r_fills_every_output():
    kernel = sum_plan((3, 0, 4), 1)
    assert kernel["tiling_key"] == {"isGroup": False, "isEmptyTensor": True}
    assert kernel["tiling_data"]["aTotal"] == 12


def test_empty_a_wins_and_uses_no_core():
    assert sum_plan((0, 0, 4), 1)["tiling_data"]["usedCoreNum"] == 0


@pytest.mark.parametrize(("platform", "local_bytes"), [("ascend950", 253_952), ("ascend910b", 196_608)])
def test_group_when_a_cannot_fill_the_cores(platform, local_bytes):
    assert sum_plan((4096, 4096), 1, platform)["template"] == "base"
    kernel = sum_plan((8, 1_000_000), 1, platform)
    assert kernel["template"] == "group"
    assert kernel["tiling_data"]["rGroupCnt"] > 1
    assert kernel["workspace_bytes"] > 0
    assert 0 < kernel["local_bytes"] <= local_bytes


def test_tiles_follow_the_platform():
    def platform(local_bytes):
        return fold.Platform(cores=4, local_bytes=local_bytes, block_bytes=32, cache_line_bytes=64, vector_bytes=64)

    small, large = (sum_plan((64, 10**6), 1, platform(size))["tiling_data"] for size in (2**14, 2**18))
    assert small["rUbFactor"] < large["rUbFactor"]
    with pytest.raises(ValueError, match="smallest tile needs"):
        sum_plan((64, 10**6), 1, platform(64))


def test_a_device_refuses_more_than_nine_axes():
    with pytest.raises(ValueError, match="at most 9"):
        sum_plan((2,) * 10, (1, 3, 5, 7, 9))


def test_follows_several_calls_and_runs_nothing():
    before = fold.cache_info().compilations
    plan = fold.explain(lambda x: fold.max(fold.mean(x, 1)), fold.spec((10**6, 10**6), "bfloat16"), platform=CPU)
    mean, largest = json.loads(json.dumps(plan.to_dict()))["kernels"]
    assert (mean["bytes_read"], mean["bytes_written"]) == (2 * 10**12, 4 * 10**6)
    assert (largest["bytes_read"], largest["bytes_written"]) == (4 * 10**6, 2)
    assert str(plan).startswith("mean on cpu: base template")
    assert fold.cache_info().compilations == before


def test_an_array_is_planned_with_its_strides():
    x = np.ones((40, 50))
    assert [fold.explain(fold.sum, view, axis=1, platform=CPU).kernels[0].pattern for view in (x, x.T)] == ["AR", "ARA"]
    assert fold.explain(fold.sum, np.broadcast_to(x, (9, 40, 50)), platform=CPU).kernels[0].bytes_read == x.nbytes


@pytest.mark.parametrize(
    ("shape", "message"), [((3, -1), "-1"), ((2**40, 2**40), "overflows"), ((2**70,), "overflows")]
)
def test_an_impossible_shape_is_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        sum_plan(shape, 0)


def test_the_text_says_why_and_how_memory_and_cores_are_spent():
    plan = fold.explain(fold.sum, fold.spec((100_000, 40), "float32"), axis=0, platform="ascend950")
    (kernel,) = json.loads(plan.to_json())["kernels"]
    assert sum(kernel["local_uses"].values()) == kernel["local_bytes"] <= kernel["local_capacity"] == 253_952
    assert sum(kernel["core_tiles"]) == kernel["tiling_data"]["rLoopCntTotal"]
    for words in ("so R is split too", "sized before R", r"local   \[#+=+\++\.*\]", r"load    \d+ cores of"):
        assert re.search(words, str(plan))


@pytest.mark.parametrize("name", ["ascend910b", "ascend950"])
@pytest.mark.parametrize("function", [fold.softmax, lambda x: x.sum(1).max(), lambda x: x - x.mean(0)])
@pytest.mark.parametrize("rows", [1, 33, 47, 700, 2**20])
def test_large_fused_reductions_use_most_cores(name, function, rows):
    kernel = fold.explain(function, fold.spec((rows, 2**24 // rows + 1), "float32"), platform=name).kernels[0]
    assert sum(map(bool, kernel.core_tiles)) >= 0.75 * len(kernel.core_tiles)
    assert kernel.local_bytes <= kernel.local_capacity


@pytest.mark.parametrize(
    ("shape", "dtype", "count"), [((10**6, 1354), "u1", 1), ((255_897, 1049), "i1", 3), ((22_983, 730), "f2", 6)]
)
def test_so_do_large_states_on_narrow_elements(shape, dtype, count):
    plan = fold.explain(
        lambda x: [(x * k).var(0) for k in range(1, count + 1)], fold.spec(shape, dtype), platform="ascend950"
    )
    assert sum(map(bool, plan.kernels[0].core_tiles)) >= 48


@pytest.mark.parametrize("shape", [(64, 2, 4096), (10**6, 1, 3), (5, 2, 9), (300, 70, 500)])
@pytest.mark.parametrize("function", [fold.softmax, lambda x: fold.softmax(x, 1), lambda x: x.sum(1).max(0)])
def test_the_fields_of_a_kernel_of_several_stages_agree_with_each_other(function, shape):
    kernel = fold.explain(function, fold.spec(shape, "float32"), platform="ascend950").to_dict()["kernels"][0]
    data = kernel["tiling_data"]
    extents, split = data["axisShape"], data["aSplitIdx"]
    assert data["aLoopCntTotal"] == math.prod(extents[0:split:2]) * -(-extents[split] // data["aUbFactor"])
    padded = [*extents[:-1], -(-extents[-1] // 8) * 8]
    assert data["innerAProdAlign"] == math.prod(padded[split + 2 :: 2])
    outputs = data["aUbFactor"] * data["innerAProdAlign"]
    assert data["preBufSize"] >= 4 * outputs * data["rUbFactorAlign"] * data["innerRProdAlign"]


def test_a_weight_for_each_row_does_not_shorten_the_bursts():
    x, w = fold.spec((4096, 4096), "float16"), fold.spec((4096, 1), "float16")
    (kernel,) = fold.explain(lambda x, w: (x * w).sum(1), x, w, platform="ascend950").to_dict()["kernels"]
    assert (kernel["template"], kernel["tiling_data"]["rUbFactor"] >= 256) == ("base", True)


class TestPicture:
    @pytest.mark.parametrize("platform", [CPU, "ascend950"])
    @pytest.mark.parametrize("function", [fold.sum, lambda x: x.sum(0), fold.softmax, fold.cumsum])
    @pytest.mark.parametrize("shape", [(8, 10**6), (10**7, 10**3), (3, 5)])
    def test_the_cores_cover_the_grid_once_in_a_small_file(self, platform, function, shape):
        plan = fold.explain(function, fold.spec(shape, "float32"), platform=platform)
        boxes = [
            box for box in ElementTree.fromstring(plan.to_svg()) if re.fullmatch(r"core \d+", "".join(box.itertext()))
        ]
        assert sum(float(box.get("width")) * float(box.get("height")) for box in boxes) == pytest.approx(
            400 * 200, 0.02
        )
        assert len({box[0].text for box in boxes}) == sum(map(bool, plan.kernels[0].core_tiles))
        assert len(plan._repr_svg_()) < 100_000

    def test_names_stay_text(self):
        name = '<script>"&</script>'
        platform = fold.Platform(
            name=name, cores=2, local_bytes=2**16, block_bytes=32, cache_line_bytes=64, vector_bytes=64
        )
        for shape in ((5, 5), (5, 0)):
            picture = ElementTree.fromstring(fold.explain(fold.sum, fold.spec(shape, "f4"), platform=platform).to_svg())
            assert name in "".join(picture.itertext())
