"""What only a real GPU can show."""

import numpy as np
import pytest
import torch
from gpus import needs_a_card
from numpy.testing import assert_allclose

import tilefold as fold

pytestmark = needs_a_card

spread = fold.fuse(lambda x: (x.std(0), fold.softmax(x.T, 0), fold.cumsum(x, None), x.argmax(1)))


@pytest.fixture(autouse=True)
def on_the_card():
    with fold.options(backend="cuda"):
        yield


@pytest.fixture
def x(rng):
    return rng.standard_normal((300, 1000), np.float32)


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_the_same_kind_comes_out_with_the_models_bits(library, x):
    module = pytest.importorskip(library)
    given = torch.from_numpy(x).cuda() if library == "torch" else module.asarray(x)
    with fold.options(platform="h100"):
        results = spread(given)
        with fold.options(backend="cuda-sim"):
            expected = spread(x)
    # The model's exponential is not the hardware's, which errs by 2 ulp.
    for result, right, tolerance in zip(results, expected, (0, 1e-6, 0, 0), strict=True):
        assert (type(result), result.__dlpack_device__()) == (type(given), given.__dlpack_device__())
        assert_allclose(result.tolist(), right, rtol=tolerance, atol=0)


def test_a_reversed_cupy_view(x):
    assert_allclose(fold.cumsum(pytest.importorskip("cupy").asarray(x)[::-1], 0).get(), x[::-1].cumsum(0), atol=1e-4)


def test_a_call_follows_the_current_stream_and_does_not_wait():
    x = torch.zeros(300, 1000, device="cuda")
    spread(x.add_(0))  # Loading a kernel may wait for the GPU.
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(2 * 10**9)
        sums = spread(x.add_(1))[2]
        assert not stream.query()
        assert sums[-1].item() == x.numel()


def test_a_call_can_be_captured_in_a_graph():
    x = torch.zeros(2**22, device="cuda")
    fold.sum(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total = fold.sum(x)
    x.add_(1)
    graph.replay()
    assert total.item() == 2**22


def test_a_graph_keeps_a_number_and_survives_a_refusal():
    x = torch.ones(4, 1000, device="cuda")
    scaled = fold.fuse(lambda x, gain: x * gain)
    scaled(x, np.array(2, np.float32)), fold.nanargmax(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(ValueError, match="cannot be captured"):
            fold.nanargmax(x)
        y = scaled(x, gain := np.array(3, np.float32))
    gain[...] = 0
    graph.replay()
    assert y.sum().item() == 12_000


def test_gradients_of_tensors(x):
    given = torch.from_numpy(x).cuda().requires_grad_()
    weights = torch.randn_like(given)
    (ours,) = torch.autograd.grad(fold.softmax(fold.layer_norm(given)), given, weights)
    (theirs,) = torch.autograd.grad(torch.nn.functional.layer_norm(given, (1000,)).softmax(1), given, weights)
    torch.testing.assert_close(ours, theirs)


def test_a_long_scan_repeats_its_bits():
    x = torch.rand(2**26, device="cuda")
    first = fold.cumsum(x)
    assert all(torch.equal(fold.cumsum(x), first) for _ in range(20))
    assert bool((first.diff() >= 0).all())
    torch.testing.assert_close(first.double(), x.double().cumsum(0), rtol=1e-6, atol=0)


def test_more_elements_than_32_bits_count():
    x = torch.ones(2**32 + 5, dtype=torch.int8, device="cuda")
    x[-2] = 3
    assert (fold.sum(x).item(), fold.argmax(x).item()) == (2**32 + 7, 2**32 + 3)


def test_exhausted_memory_and_mixed_devices():
    column = np.ones((2**19, 1), np.float32)
    with pytest.raises(MemoryError, match="no room"):
        fold.fuse(lambda a: (a * a.T).cumsum(0).cumsum(1).cumsum(0).sum())(column)
    with pytest.raises(ValueError, match="on GPU 0 and another on the host"):
        fold.fuse(np.add)(torch.ones(3, device="cuda"), torch.ones(3))
    assert fold.sum(column) == 2**19
