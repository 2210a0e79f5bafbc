"""`gradcheck` of our rules on the samples that PyTorch tests its own with.

Each of PyTorch's operations is traced to ATen, and written with ours as the back end of `torch.compile` would write it.
The gradient is then that of our operations. `TILEFOLD_TEST_CASES` sets how many samples of each are taken.
"""

import itertools
import os

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db

import tilefold as fold
from tilefold._functions.trace_cache import traced_once
from tilefold.torch._graphs import picks_a_result
from tilefold.torch._region_function import RegionFunction
from tilefold.torch._sizes import Sizes
from tilefold.torch._support import objection_to

SAMPLES = int(os.environ.get("TILEFOLD_TEST_CASES", 3))

# The back end leaves these to PyTorch, and Tilefold has functions for them.
OUR_FUNCTIONS = {
    "matmul": fold.fuse(lambda a, b: a @ b),
    "sort": lambda x, dim=-1, descending=False, stable=False: fold.sort(x, dim, descending=descending),
    "topk": lambda x, k, dim=-1, largest=True, ordered=True: fold.top_k(x, k, dim, largest=largest)[0],
    "quantile": lambda x, q, dim=None, keepdim=False, interpolation="linear": fold.quantile(
        x, q, dim, keepdims=keepdim, method=interpolation
    ),
}


def floats_in(results):
    return [x for x in torch.utils._pytree.tree_leaves(results) if torch.is_tensor(x) and x.is_floating_point()]


def with_our_operations(function, tensors):
    """None unless there is a rule for each step."""
    try:
        graph = make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)(*tensors).graph
    except Exception:
        return None
    graph.eliminate_dead_code()
    sizes, inputs = Sizes(graph), graph.find_nodes(op="placeholder")
    steps = [node for node in graph.nodes if node.op not in ("placeholder", "output")]
    if not steps or any(objection_to(node, sizes) for node in steps if not picks_a_result(node)):
        return None
    return traced_once(RegionFunction(inputs, steps, list(graph.output_node().args[0])), "sample")


def as_function_of_tensors(operation, sample):
    leaves, structure = torch.utils._pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        args, kwargs = torch.utils._pytree.tree_unflatten([given.get(i, x) for i, x in enumerate(leaves)], structure)
        return floats_in(operation(*args, **kwargs))

    return function, [leaves[i] for i in places]


def check_samples(info):
    """Gives the number of samples that it has checked."""
    count = 0
    samples = info.sample_inputs("cpu", torch.float64, requires_grad=True)
    for sample in itertools.islice(samples, SAMPLES):
        function, tensors = as_function_of_tensors(OUR_FUNCTIONS.get(info.name, info.op), sample)
        if info.name not in OUR_FUNCTIONS:
            function = with_our_operations(function, tensors)
        elif sample.input.ndim == 0:
            continue
        if function is not None and any(x.requires_grad for x in tensors):
            assert torch.autograd.gradcheck(lambda *x, f=function: tuple(f(*x)), tensors, fast_mode=True), sample
            count += 1
    return count


# Differences say nothing of a cast to fewer digits, or of samples whose result is NaN.
UNCHECKABLE = {"half", "bfloat16", "float", "__rpow__"}
DIFFERENTIABLE = [
    x
    for x in op_db
    if x.supports_autograd and torch.float64 in x.supported_backward_dtypes("cpu") and x.name not in UNCHECKABLE
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(4))
def test_gradcheck_on_pytorch_s_samples(part):
    counts, failures = {}, {}
    with fold.options(backend="interp"):
        for info in DIFFERENTIABLE[part::4]:
            try:
                counts[info.full_name] = check_samples(info)
            except Exception as error:
                failures[info.full_name] = f"{type(error).__name__}: {str(error)[:150]}"
    print(f"{sum(counts.values())} samples of {sum(map(bool, counts.values()))} operations")
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())
    assert sum(map(bool, counts.values())) > 40
