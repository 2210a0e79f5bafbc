"""ONNX's operators on large, tiny and constant values, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx_models import parse

from tilefold.onnx import Model, run_node


def run(name, *inputs, outputs=1, opset=21, **attributes):
    node = helper.make_node(
        name, [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)], **attributes
    )
    results = run_node(node, list(inputs), opset_version=opset)
    return results if outputs > 1 else results[0]


def integer_rows(dtype, rng):
    """Rows of every magnitude, with the ends of the range, exact roots and their neighbours."""
    limits = np.iinfo(dtype)
    rows = rng.integers(limits.min, limits.max, (200, 3), dtype) >> rng.integers(0, limits.bits, (200, 1), dtype)
    multiples = abs(rows[:, :1] // 5) * np.array([3, 4, 0], dtype)
    ends = [[limits.max] * 3, [limits.min] * 3, [limits.min, limits.max, 0], [0, 0, limits.max - 1], [0, 0, 0]]
    return np.vstack([rows, multiples, multiples + np.array([0, 0, 1], dtype), np.array(ends, dtype)])


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
class TestIntegerReductions:
    def test_mean(self, dtype, rng):
        x = integer_rows(dtype, rng)
        expected = [math.trunc(Fraction(sum(row), 3)) for row in x.tolist()]
        assert_array_equal(run("ReduceMean", x, opset=13, axes=[1], keepdims=0), np.array(expected, dtype), strict=True)

    def test_norm(self, dtype, rng):
        x = integer_rows(dtype, rng)
        expected = [min(math.isqrt(sum(n * n for n in row)), np.iinfo(dtype).max) for row in x.tolist()]
        assert_array_equal(run("ReduceL2", x, opset=13, axes=[1], keepdims=0), np.array(expected, dtype), strict=True)

    def test_logarithms(self, dtype):
        most = np.iinfo(dtype).max
        assert run("ReduceLogSum", np.full(6, most, dtype), opset=13) == int(math.log(6 * most))
        x = np.array([[most - 7] * 3, [0, 1, most - 2], [most] * 3], dtype)
        assert run("ReduceLogSumExp", x, opset=13, axes=[1], keepdims=0).tolist() == [most - 6, most - 2, most]


def test_a_negative_log_sum_exp_is_rounded_toward_zero():
    assert run("ReduceLogSumExp", np.int64([[-9, -9, -9], [-5, -99, -99]]), opset=13, axes=[1]).tolist() == [[-7], [-4]]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_odd_power_keeps_the_sign(dtype):
    x, y = np.array([[-1], [-0.0], [-2], [1]], dtype), np.int64([2**53 + 1, -(2**53) - 1, 2**53 + 2])
    expected = np.array([[-1, -1, 1], [-0.0, -np.inf, 0], [-np.inf, -0.0, np.inf], [1, 1, 1]], dtype)
    assert run("Pow", x, y).tobytes() == expected.tobytes()


def test_powers_of_integers():
    result = run("Pow", np.int32([[-1], [1], [-3]]), np.int64([-3, -2, 0, 3]))
    assert_array_equal(result, np.int32([[-1, 1, 1, -1], [1, 1, 1, 1], [0, 0, 1, -27]]), strict=True)
    assert run("Pow", np.int64([-3]), np.uint64([39])) == -(3**39)


def test_a_mean_of_huge_operands():
    x = np.float32([3e38, 1e-45, np.inf])
    assert_allclose(run("Mean", x, x, x * 0.7), x * 0.9, rtol=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mean_of_equal_operands(rng, dtype):
    x = np.append(rng.normal(size=100), np.finfo(dtype).max).astype(dtype)
    assert_array_equal(run("Mean", x, x, x), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_logarithm_of_a_sum_that_overflows(dtype):
    most = np.finfo(dtype).max
    x = np.array([[most, most], [1, 2], [np.inf, 1]], dtype)
    expected = [math.log(most) + math.log(2), math.log(3), np.inf]
    assert_allclose(run("ReduceLogSum", x, opset=13, axes=[1], keepdims=0), expected, rtol=4 * np.finfo(dtype).eps)


def test_attributes_keep_their_digits_beside_halves():
    x = np.linspace(-9, 0, 500).astype(bfloat16)
    for name in ("LeakyRelu", "Selu", "Gelu", "HardSigmoid"):
        assert_array_equal(run(name, x, opset=22), run(name, x.astype(np.float32), opset=22).astype(bfloat16))


def test_group_normalization_before_opset_21(tmp_path):
    text = """(float[1, 4, 1] x) => (float[1, 4, 1] y) <float[2] scale = {2, 3}, float[2] bias = {2, 0}> {
        y = GroupNormalization<num_groups = 2, epsilon = 0.0>(x, scale, bias) }"""
    onnx.save(model := parse(text, 18), tmp_path / "model.onnx")
    for source in (model, tmp_path / "model.onnx"):
        assert Model(source).run(np.float32([[[1], [3], [9], [5]]]))[0].ravel().tolist() == [0, 4, 3, -3]
    assert model.graph.node[0].op_type == "GroupNormalization"
    model.graph.node.append(model.graph.node[0])
    with pytest.raises(ValueError, match="static assignment"):
        Model(model)


def exact_normalisations(row):
    """Each normalisation of a row of moderate float64 numbers, without an epsilon."""
    standard = (row - row.mean()) / row.std()
    return {
        "LayerNormalization": standard,
        "InstanceNormalization": standard,
        "GroupNormalization": standard,
        "BatchNormalization": standard,
        "MeanVarianceNormalization": standard,
        "RMSNormalization": row / np.sqrt(np.mean(row * row)),
        "L1": row / abs(row).sum(),
        "L2": row / np.linalg.norm(row),
    }


def normalised(name, row, epsilon):
    one, zero = np.ones(1, row.dtype), np.zeros(1, row.dtype)
    x = row[None, None]
    if name in ("L1", "L2"):
        return run("LpNormalization", row, p=int(name[1]))
    if name == "MeanVarianceNormalization":
        return run(name, row, axes=[0])
    if name == "BatchNormalization":
        return run(name, x, one, zero, zero, one, epsilon=epsilon, training_mode=1, outputs=3)[0][0, 0]
    if name == "RMSNormalization":
        return run(name, row, one, epsilon=epsilon, opset=23)
    groups = {"num_groups": 1} if name == "GroupNormalization" else {}
    return run(name, x, one, zero, epsilon=epsilon, **groups)[0, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
class TestNormalisations:
    ROW = np.array([-7.0, 7, 6, 7, 5])

    @staticmethod
    def exponents(dtype):
        limits = np.finfo(dtype)
        return [limits.minexp - limits.nmant, limits.minexp * 2 // 3, 0, limits.maxexp * 2 // 3, limits.maxexp - 3]

    @pytest.mark.parametrize("name", exact_normalisations(ROW))
    def test_the_whole_range(self, name, dtype):
        for exponent in self.exponents(dtype):
            expected = exact_normalisations(self.ROW)[name]
            if name == "MeanVarianceNormalization":  # Its epsilon is fixed, and is added to the deviation.
                deviation = np.ldexp(self.ROW.std(), exponent)
                expected = expected * (deviation / (deviation + 1e-9))
            result = normalised(name, np.ldexp(self.ROW, exponent).astype(dtype), 0.0)
            assert_allclose(result, expected, 1e-6, 1e9 * np.finfo(dtype).smallest_subnormal, err_msg=str(exponent))

    @pytest.mark.parametrize("kind", ["Layer", "Instance", "Group", "Batch", "MeanVariance"])
    def test_a_constant_has_no_deviations(self, kind, dtype):
        for value in (300.1, 1e-30, np.finfo(dtype).max / 1.1):
            assert_array_equal(normalised(f"{kind}Normalization", np.full(19, value, dtype), 1e-5), 0)

    def test_zeros_have_no_direction(self, dtype):
        for name in ("L1", "L2"):
            assert_array_equal(normalised(name, np.zeros(5, dtype), 0.0), 0)


@pytest.mark.parametrize(("scale", "epsilon"), [(1e30, 1e-5), (1e-30, 0.0), (1e-3, 1e-5)])
def test_the_statistics_of_layer_normalization(scale, epsilon):
    x = np.float32([1, 2, 3, 4]) * np.float32(scale)
    _, mean, inverse = run("LayerNormalization", x, np.float32([1]), epsilon=epsilon, outputs=3)
    assert_allclose([mean[0], inverse[0]], [2.5 * scale, (1.25 * scale**2 + epsilon) ** -0.5], rtol=1e-6)


def test_batch_normalization_far_from_a_huge_mean():
    x, parameters = np.float32([[3e38, 3]]), np.float32([[1, 1], [0, 0], [-3e38, 1], [1e38, 4]])
    assert_allclose(run("BatchNormalization", x, *parameters, epsilon=0.0), [[6e19, 1]], rtol=1e-6)
