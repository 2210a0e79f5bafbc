"""What the tests of ONNX share: small models, their input, and a comparison of results."""

import numpy as np
import onnx
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

X = np.random.default_rng(0).standard_normal((6, 40)).astype(np.float32)


def parse(graph, opset=21, functions=""):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> g {graph} {functions}')


def assert_same(results, expected, rtol=1e-5, atol=1e-6):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            assert_array_equal(result, wanted)
        else:
            assert_allclose(result.astype(np.float64), wanted.astype(np.float64), rtol=rtol, atol=atol)


def norm_model():
    """Layer norm over heads and a softmax, with its shapes computed as exporters compute them."""
    model = parse("""(float[batch, 40] x) => (float[batch, 40] y, int64[batch] best)
        <int64 zero = {0}, int64[1] first = {0}, int64[2] heads = {4, 10}, int64[1] last = {-1}, float two = {2},
         float[1] eps = {0.00001}> {
        shape = Shape(x)
        count = Gather(shape, zero)
        counts = Unsqueeze(count, first)
        split = Concat<axis = 0>(counts, heads)
        parts = Reshape(x, split)
        mean = ReduceMean(parts, last)
        centred = Sub(parts, mean)
        squares = Pow(centred, two)
        variance = ReduceMean(squares, last)
        padded = Add(variance, eps)
        deviation = Sqrt(padded)
        normal = Div(centred, deviation)
        joined = Reshape(normal, shape)
        scaled = Mul(joined, weight)
        y = Softmax(scaled)
        best = ArgMax<axis = 1, keepdims = 0>(scaled)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(X[0], "weight"))
    return model


def hostile_model():
    names = ['*/ #error "INJECTED\n', "../../INJECTED", "$(INJECTED)", "class", "a.b", "a/b"]
    inputs, outputs = (
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, [names[0], 40]) for n in part]
        for part in (names[3:], names[:2])
    )
    nodes = [
        helper.make_node("Sum", names[2:], names[:1], name=names[0]),
        helper.make_node("Neg", names[:1], names[1:2]),
    ]
    graph = helper.make_graph(nodes, names[1] + names[0], inputs, outputs, [numpy_helper.from_array(X[0], names[2])])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
