"""Plans for machines of many cores, which are counted and not timed."""

import numpy as np
import pytest

import tilefold as fold


def floats(*shape):
    return fold.spec(shape, "float32")


TABLE = floats(30_000, 4001)
# Their cores pass on partial states or carries.
COOPERATING = {
    "sum of all": (np.sum, floats(2**27)),
    "sums of few rows": (lambda x: x.sum(1), floats(37, 3_000_001)),
    "sums of columns": (lambda x: x.sum(0), TABLE),
    "variances of three columns": (lambda x: x.var(0), floats(4 * 10**7, 3)),
    "means of channels": (lambda x: x.mean((0, 2, 3)), floats(256, 96, 56, 56)),
    "argmax": (lambda x: x.argmax(1), floats(200, 500_000)),
    "softmax of few rows": (fold.softmax, floats(20, 5_000_000)),
    "softmax of columns": (lambda x: fold.softmax(x, 0), TABLE),
    "one running sum": (fold.cumsum, floats(10**8)),
    "few running sums": (lambda x: fold.cumsum(x, 1), floats(10, 10**7)),
    "running sums of columns": (lambda x: fold.cumsum(x, 0), floats(10**5, 1000)),
    "groups": (lambda x, labels: fold.group_mean(x, labels, num_groups=100), floats(10**8), fold.spec(10**8, "int32")),
}
INDEPENDENT = {
    "sums of rows": (lambda x: x.sum(1), TABLE),
    "variances of a wide table": (lambda x: x.var(0), floats(200, 600_000)),
    "softmax": (fold.softmax, TABLE),
    "layer norm": (fold.layer_norm, floats(100_000, 768)),
    "a map": (lambda x: np.tanh(x) * x, floats(10**8)),
    "a product": (lambda x: x @ x, floats(4000, 4000)),
    "a product of few rows": (np.matmul, floats(64, 4096), floats(4096, 16_000)),
    "one window": (lambda x: fold.move_mean(x, 50), floats(10**8)),
    "windows down columns": (lambda x: fold.move_std(x, 50, axis=0), floats(10**5, 1000)),
    "medians": (lambda x: fold.median(x, 1), TABLE),
    "one median": (fold.median, floats(10**8)),
}


@pytest.fixture(params=[16, 64, 128])
def machine(request):
    sizes = {"local_bytes": 1 << 20, "block_bytes": 64, "cache_line_bytes": 64, "vector_bytes": 64}
    return fold.Platform(name="many", cores=request.param, min_core_bytes=256 << 10, is_cpu=True, max_chain=0, **sizes)


def largest_kernel(call, machine):
    return max(fold.explain(*call, platform=machine).to_dict()["kernels"], key=lambda kernel: kernel["bytes_read"])


@pytest.mark.parametrize("name", COOPERATING | INDEPENDENT)
def test_no_core_has_much_more_than_its_share(name, machine):
    tiles = largest_kernel((COOPERATING | INDEPENDENT)[name], machine)["core_tiles"]
    assert sum(tiles) / machine.cores >= 0.9 * max(tiles)


@pytest.mark.parametrize("name", COOPERATING)
def test_the_states_that_must_be_merged_in_turn_are_few_beside_a_core_s_elements(name, machine):
    kernel = largest_kernel(COOPERATING[name], machine)
    serial_bytes = kernel["tiling_data"]["rGroupCnt"] * kernel["tiling_data"]["postBufSize"]
    assert 0 < serial_bytes <= 0.25 * kernel["bytes_read"] / machine.cores


def test_a_hundred_thousand_groups_have_a_table_for_each_of_64_cores(machine):
    call = lambda x, labels: fold.group_sum(x, labels, num_groups=10**5), floats(10**8), fold.spec(10**8, "int32")
    assert np.count_nonzero(largest_kernel(call, machine)["core_tiles"]) >= min(machine.cores, 64)
