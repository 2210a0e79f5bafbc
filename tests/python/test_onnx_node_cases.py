"""The ONNX standard's own node cases."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from onnx_models import assert_same

import tilefold as fold
import tilefold.onnx as backend
from tilefold.onnx import Model, Unsupported


def operators_in(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def as_arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in values]


def check_case(case, rtol=0):
    model = backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        expected = as_arrays(outputs)
        # ONNX's own runner gives bfloat16 two units in the last place.
        least = 2**-6 if any(array.dtype.name == "bfloat16" for array in expected) else rtol
        assert_same(model.run(as_arrays(inputs)), expected, max(case.rtol, least), case.atol)


@pytest.fixture(scope="module")
def node_cases():
    """The cases that use only our operators, by their key in `EXCEPTIONS`. The rest are under None."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    groups = {pattern: [] for pattern in (None, *EXCEPTIONS)}
    for case in cases:
        if backend.OPERATORS.issuperset(operators_in(case.model.graph)):
            groups[next((pattern for pattern in EXCEPTIONS if re.search(pattern, case.name)), None)].append(case)
    return groups


def is_refused(missing):
    def check(case):
        with pytest.raises(Unsupported) as caught:
            check_case(case)
        assert all(re.fullmatch(missing, item) for item in caught.value.missing), case.name

    return check


def fails_like_the_reference(case):
    ((inputs, outputs),) = case.data_sets
    feeds = dict(zip((declared.name for declared in case.model.graph.input), inputs, strict=True))
    theirs = ReferenceEvaluator(case.model).run(None, feeds)
    assert not np.allclose(theirs[0], outputs[0], case.rtol, case.atol), case.name
    assert_same(Model(case.model).run(feeds), theirs, case.rtol, case.atol)


# Each has a check of its reason.
EXCEPTIONS = {
    # Tilefold has no types of under 8 bits, and no 8-bit floats.
    r"(?i)^test_cast.*(float8|float4|int4|int2)": is_refused(r"the type (float[48]\w+|u?int[24])"),
    # It has no strings, sequences or optionals either.
    r"_string|^test_(identity|if)_(seq|opt)": is_refused("the type (string|sequence|optional)"),
    # It draws no random numbers.
    r"^test_training_dropout": is_refused("Dropout in training"),
    # These expand to log(sum(exp)), which loses the small probability that the case is about.
    r"^test_logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?$": fails_like_the_reference,
    # The expected values were rounded to float16 on the way, and ours only at the end.
    r"^test_attention_4d_causal_fp16_expanded$": lambda case: check_case(case, rtol=2**-9),
}


class TestNodeCases:
    PARTS = 8

    @pytest.mark.parametrize("part", range(PARTS))
    def test_they_pass(self, node_cases, part):
        failures = []
        for case in node_cases[None][part :: self.PARTS]:
            try:
                check_case(case)
            except (AssertionError, TypeError, ValueError) as error:
                failures.append(f"{case.name}: {error}")
        assert not failures, "\n".join(failures)

    @pytest.mark.parametrize("pattern", EXCEPTIONS)
    def test_an_exception_has_its_reason(self, node_cases, pattern):
        assert node_cases[pattern]
        for case in node_cases[pattern]:
            EXCEPTIONS[pattern](case)

    def test_there_are_enough(self, node_cases):
        cases = node_cases[None]
        assert len(cases) >= 1150
        assert sum("_expanded" in case.name for case in cases) >= 400
        assert backend.OPERATORS - {name for case in cases for name in operators_in(case.model.graph)} <= {
            "GlobalLpPool"
        }

    @pytest.mark.parametrize(
        "name", ["argmax_keepdims_random_select_last_index", "layer_normalization_3d_axis1_epsilon_expanded"]
    )
    def test_on_the_model_of_ascend(self, node_cases, name):
        (case,) = (case for case in node_cases[None] if case.name == f"test_{name}")
        with fold.options(backend="ascend-sim"):
            check_case(case)

    def test_the_page_lists_the_operators(self):
        table = (Path(__file__).parents[2] / "docs/onnx.md").read_text().partition("| Kind | Operators |")[2]
        cells = re.findall(r"^\| [^|]+ \| (.*) \|$", table.partition("\n\n")[0], re.MULTILINE)
        assert set(re.findall(r"[A-Z]\w+", " ".join(cells))) == backend.OPERATORS
