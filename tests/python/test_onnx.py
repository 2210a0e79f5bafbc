"""ONNX models through `Model`: what the standard's node cases leave out."""

import re

import numpy as np
import onnx
import pytest
from cpus import CPU
from numpy.testing import assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_models import X, assert_same, hostile_model, norm_model, parse

import tilefold as fold
import tilefold.onnx as backend
from tilefold.onnx import Model, Unsupported


def function(text, opset=21):
    return f'<domain: "own", opset_import: ["": {opset}, "own": 1]> {text}'


def assert_like_reference(model, **inputs):
    assert_same(Model(model).run(inputs), ReferenceEvaluator(model).run(None, inputs))


class TestOpsets:
    @pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Hardmax"])
    def test_a_softmax_took_all_axes_from_its_own_before_13(self, name):
        x, text = X.reshape(6, 4, 10), f"(float[A, B, C] x) => (float[A, B, C] y) {{ y = {name}(x) }}"
        rows = {"Softmax": fold.softmax, "LogSoftmax": fold.log_softmax}.get(
            name, lambda x: (x == x.max(-1, keepdims=True)).astype(x.dtype)
        )
        assert_same(Model(parse(text, 12)).run(x), [rows(X).reshape(x.shape)])
        assert_same(Model(parse(text, 13)).run(x), [rows(x)])

    @pytest.mark.parametrize(
        ("opset", "node", "expected"),
        [
            (11, "y = ReduceSum<axes = [0], keepdims = 0>(x)", X.sum(0)),
            (17, "y = ReduceMax<axes = [-1]>(x)", X.max(1, keepdims=True)),
            (10, "y = Clip<min = -0.5>(x)", X.clip(-0.5)),
            (9, "y = Slice<starts = [1], ends = [-2], axes = [1]>(x)", X[:, 1:-2]),
            (11, "a = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(a)", X[..., None]),
            (11, "a, y = Split<split = [1, 5]>(x)", X[1:]),
            (9, "y = Dropout(x)", X),
            (7, "t = Unsqueeze<axes = [0]>(x) y = GlobalLpPool<p = 1>(t)", abs(X).sum(1)[None, :, None]),
            (6, "y = Add(x, x)", X + X),
        ],
    )
    def test_attributes_that_later_became_inputs(self, opset, node, expected):
        assert_same(Model(parse(f"(float[6, 40] x) => (float[?] y) {{ {node} }}", opset)).run(X), [expected])

    def test_batch_normalisation_before_14(self):
        text = (
            "(float[6, 40] x, float[40] a, float[40] v) => (float[6, 40] y) { %s = BatchNormalization(x, a, a, a, v) }"
        )
        expected = (X - X[0]) / np.sqrt(X[1] ** 2 + 1e-5) * X[0] + X[0]
        assert_same(Model(parse(text % "y", 9)).run([X, X[0], X[1] ** 2]), [expected], atol=1e-5)
        with pytest.raises(Unsupported, match="in training"):
            Model(parse(text % "y, b, c, d, e", 9)).run([X, X[0], X[1] ** 2])

    def test_an_opset_that_is_too_new(self, monkeypatch):
        text = "(float[2] x) => (float[2] y) { y = Relu(x) }"
        with pytest.raises(Unsupported, match="opset 999"):
            Model(parse(text, 999))
        monkeypatch.setattr("tilefold.onnx._operators.NEWEST_OPSET", 13)
        with pytest.raises(Unsupported, match="Relu of opset 14"):
            Model(parse(text))

    def test_every_attribute_of_every_version_since_7_is_understood(self):
        from tilefold.onnx._operators import NEWEST_OPSET, find

        for name in backend.OPERATORS - {"Constant", "If"}:
            for opset in range(7, min(NEWEST_OPSET, onnx.defs.onnx_opset_version()) + 1):
                if onnx.defs.has(name, opset) and not (schema := onnx.defs.get_schema(name, opset)).deprecated:
                    assert set(schema.attributes) <= set(find(name, schema.since_version).parameters), (name, opset)


class TestShapes:
    def test_one_kernel_serves_every_size(self):
        model, reference = Model(norm_model()), ReferenceEvaluator(norm_model())
        assert len(model.explain(sizes={"batch": 4096}, platform=CPU).kernels) == 1
        for rows in (6, 3, 1):
            assert_same(model.run(X[:rows]), reference.run(None, {"x": X[:rows]}))
        assert model.run(X[:0])["y"].shape == (0, 40)

    def test_new_sizes_need_no_new_trace(self, monkeypatch):
        model = Model(norm_model())
        model.run(X)
        monkeypatch.setattr("tilefold.onnx._model.evaluate", None)
        assert model.run(X[:4])["best"].shape == (4,)

    @pytest.mark.parametrize(
        "nodes",
        [
            "s = Shape(x) n = ReduceProd(s) y = Reshape(x, n)",
            "s = Shape(x) r = Gather(s, swap) y = Reshape(x, r)",
            "s = Shape(x) r = Sub(s, s) y = Reshape(x, r)",
            "s = Shape(x) f = Cast<to = 1>(s) r = Sqrt(f) m = ReduceMax(r) y = Div(x, m)",
            "s = Shape(x) r = Mul(s, swap) c = Max(r, one) y = ConstantOfShape(c)",
            "s = Shape(x) n = Gather(s, one) r = Range(one, n, one) f = Cast<to = 1>(r) y = Neg(f)",
            "s = Shape(x) y = Cast<to = 1>(s)",
            "s = Shape(x) c = Add(swap, one) h = Div(s, c) y = Slice(x, swap, h)",
            "m = ReduceMax<keepdims = 1>(x) s = Shape(x) y = Expand(m, s)",
            "t = Neg(x) y = Concat<axis = 1>(t, x, t)",
            "a, b = Split<axis = 1>(x, parts) c = Neg(a) y = Concat<axis = 1>(b, c, x)",
            "y = Gather<axis = 1>(x, swap)",
        ],
    )
    def test_shape_arithmetic(self, nodes):
        constants = "int64 one = {1}, int64[2] swap = {1, 0}, int64[2] parts = {7, 33}"
        assert_like_reference(parse(f"(float[N, M] x) => (float[?] y) <{constants}> {{ {nodes} }}"), x=X)

    def test_a_backward_slice_from_before_the_start_takes_the_first_element(self):
        model = parse("""(float[N, M] x) => (float[?, M] y)
            <int64[1] a = {-99}, int64[1] b = {-999}, int64[1] axis = {0}, int64[1] step = {-1}>
            { y = Slice(x, a, b, axis, step) }""")
        assert_same(Model(model).run(X), [X[:1]])

    def test_axes_may_change_from_call_to_call(self):
        model = Model(parse("(float[N, M] x, int64[K] axes) => (float[?, ?] y) { y = ReduceSum(x, axes) }"))
        for axes in ([0], [1], [1, 0], [0]):
            assert_same(model.run([X, np.array(axes)]), [X.sum(tuple(axes), keepdims=True)])
        with pytest.raises(ValueError, match=r"'axes' decides .* its values are needed"):
            model.explain(sizes={"N": 2, "M": 2, "K": 1})

    def test_a_branch_on_a_size(self):
        model = Model(
            parse("""(float[N, 40] x) => (float[N, 40] y) <int64 limit = {200}> {
                n = Size(x)
                large = Greater(n, limit)
                y = If(large) <then_branch = a () => (float[N, 40] t) { t = Neg(x) },
                               else_branch = b () => (float[N, 40] e) { e = Abs(x) }>
            }""")
        )
        assert_same([*model.run(X), *model.run(X[:2])], [-X, abs(X[:2])])

    @pytest.mark.parametrize(
        ("inputs", "error", "message"),
        [
            ([X, X[:1]], ValueError, r"'b' has shape \(1, 40\); expected \('N' = 6, 40\)"),
            ([X[:, :1], X], ValueError, r"'a' has shape \(6, 1\)"),
            ([X[None], X], ValueError, r"'a' has shape \(1, 6, 40\)"),
            ([X, X.astype(np.float64)], TypeError, "'b' is float64; expected float32"),
            ([X], ValueError, "1 inputs were given; the model takes 'a', 'b'"),
            ({"a": X}, ValueError, "'b' was not given"),
            ({"a": X, "b": X, "c": X}, ValueError, "no input 'c'"),
        ],
    )
    def test_inputs_must_be_as_declared(self, inputs, error, message):
        with pytest.raises(error, match=message):
            Model(parse("(float[N, 40] a, float[N, 40] b) => (float[N, 40] y) { y = Add(a, b) }")).run(inputs)


class TestValues:
    def test_an_initializer_is_its_inputs_default(self):
        model = Model(parse("(float[2] x, float[2] w) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"))
        x = np.float32([1, 10])
        assert_array_equal(
            [*model.run([x]), *model.run([x, x]), *model.run({"x": x, "w": -x})], [[2, 30], x * x, -x * x]
        )

    def test_outputs_may_be_inputs_constants_and_each_other(self):
        model = parse("""(float[6, 40] x) => (float[6, 40] x, float[6, 40] a, float[6, 40] b, int32[2] c, float d)
            <int32[2] c = {4, 5}, float d = {7}> { a = Neg(x) b = Identity(a) }""")
        results = Model(model).run(X)
        assert_same(results, [X, -X, -X, np.int32([4, 5]), np.array(7, np.float32)])
        assert not np.shares_memory(results["x"], X) and not np.shares_memory(results["a"], results["b"])

    @pytest.mark.parametrize(
        ("node", "expected"),
        [
            ("Div(a, b)", [-3, -3, 2**62 // 3, 2]),
            ("Mod<fmod = 1>(a, b)", [-2, 1, 1, -1]),
            ("ReduceMean(a)", [(2**62 - 9) // 4]),
            ("ReduceL1(a)", [2**62 + 23]),
        ],
    )
    def test_integers_stay_exact(self, node, expected):
        model = Model(parse(f"(int64[4] a, int64[4] b) => (int64[?] y) {{ y = {node} }}"))
        assert_same(model.run([np.array([-11, 7, 2**62, -5]), np.array([3, -2, 3, -2])]), [np.array(expected)])

    def test_gemm_keeps_integers_exact(self):
        node, a = helper.make_node("Gemm", ["a", "b"], ["y"], alpha=-2.0), np.array([[2**60 + 1]])
        assert_same(backend.run_node(node, [a, np.array([[3]])]), [-6 * a])

    def test_tensors_come_back_as_tensors(self):
        import torch

        results = Model(norm_model()).run(torch.from_numpy(X))
        assert_same([result.numpy() for result in results], Model(norm_model()).run(X))

    def test_the_back_ends_functions(self):
        assert_same(backend.run_node(helper.make_node("Less", ["a", "b"], ["y"]), [X, X[0]]), [X[0] > X])
        assert_same(
            backend.run_node(helper.make_node("Clip", ["a", "", "b"], ["y"]), [X, X[0, 0]]), [X.clip(None, X[0, 0])]
        )
        node = helper.make_node("ReduceMin", ["x"], ["y"], axes=[0])
        assert_same(backend.run_node(node, [X], opset_version=13), [X.min(0, keepdims=True)])
        assert_same(backend.run_model(norm_model().SerializeToString(), [X]), Model(norm_model()).run(X))
        assert backend.is_compatible(norm_model()) and not backend.is_compatible(norm_model(), "CUDA")
        assert not backend.is_compatible(parse("(float[2, 2] x) => (float y) { y = Det(x) }"))
        with pytest.raises(Unsupported, match="Det"):
            backend.run_node(helper.make_node("Det", ["x"], ["y"]), [X[:, :6]])
        with pytest.raises(ValueError, match="expected CPU"):
            backend.prepare(norm_model(), "CUDA")


class TestFunctions:
    def test_attributes_defaults_nesting_and_inputs_left_out(self):
        functions = function("""Leak <slope: float = 0.5> (x, least) => (y) {
            t = LeakyRelu<alpha: float = @slope>(x)
            y = Clip(t, least)
        }""") + function("Outer <rate> (x) => (y) { t = own.Leak<slope: float = @rate>(x) y = Neg(t) }")
        model = parse(
            """(float[6, 40] x) => (float[6, 40] a, float[6, 40] b, float[6, 40] t) <float floor = {-0.25}>
            { a = own.Outer<rate = 2.0>(x) b = own.Outer(x) t = own.Leak(x, floor) }""",
            functions=functions,
        )
        leak = np.where(X < 0, X / 2, X)
        assert_same(Model(model).run(X), [-np.where(X < 0, 2 * X, X), -leak, leak.clip(-0.25)])

    def test_overloads(self):
        functions = function("F (x) => (y) { y = Neg(x) }") + function("F (x) => (y) { y = Abs(x) }")
        model = parse(
            "(float[6, 40] x) => (float[6, 40] a, float[6, 40] b) { a = own.F(x) b = own.F(x) }", 21, functions
        )
        model.functions[1].overload = model.graph.node[1].overload = "other"
        assert_same(Model(model).run(X), [-X, abs(X)])

    @pytest.mark.parametrize(
        ("functions", "message"),
        [
            (["F0 (x) => (y) { y = own.F0(x) }"], "call themselves"),
            (
                [f"F{i} (x) => (y) {{ t = own.F{i + 1}(x) y = own.F{i + 1}(t) }}" for i in range(40)],
                "more than 50000 nodes",
            ),
            (["F0 (x, z) => (y) { y = Add(x, z) }"], "lacks its input B"),
            (["F0 (x) => (y) { t = Neg(x) }"], "does not make its output 'y'"),
        ],
    )
    def test_bad_ones(self, functions, message):
        with pytest.raises(ValueError, match=message):
            Model(parse("(float[2] x) => (float[2] y) { y = own.F0(x) }", 21, "".join(map(function, functions))))


def test_an_embedding_takes_any_number_of_indices():
    model = parse("(float[V, M] x, int64[B, N] ids) => (float[B, N, M] y) { rows = Gather(x, ids) y = Relu(rows) }")
    ids = np.arange(600).reshape(2, 300) % 12 - 6
    assert_like_reference(model, x=X, ids=ids)
    with pytest.raises(ValueError, match="an index is out of bounds"):
        Model(model).run([X, ids + 1])


def test_gather_nd_takes_a_single_row():
    model = parse("(float[V, M] x, int64[1] ids) => (float[M] y) { y = GatherND(x, ids) }")
    assert_like_reference(model, x=X, ids=np.array([1]))


class TestRefusals:
    def test_all_that_is_missing_is_named_at_once(self):
        model = parse(
            """(float[N, 8] x, int64[N] ids, string[1] words) => (float[N, 8] y) {
                a = Det(x)
                b = own.Mystery(a)
                c = own.F(b)
                d = Gather(c, ids)
                e = ArgMax(d)
                f = Reshape(d, e)
                y = Cast<to = 17>(f)
            }""",
            functions=function("F (x) => (y) { y = Conv(x, x) }"),
        )
        with pytest.raises(Unsupported) as caught:
            Model(model)
        assert caught.value.missing == (
            "Conv",
            "Det",
            "Reshape with `shape` from an array",
            "own.Mystery",
            "the type float8e4m3fn",
            "the type string",
        )
        assert all(item in str(caught.value) for item in caught.value.missing)

    def test_the_old_way_to_broadcast(self):
        with pytest.raises(Unsupported, match="Add with the attribute broadcast"):
            Model(parse("(float[2, 2] x, float[2] b) => (float[2, 2] y) { y = Add<broadcast = 1, axis = 0>(x, b) }", 6))

    @pytest.mark.parametrize(
        ("nodes", "error", "message"),
        [
            ("y = Neg(z)", ValueError, "'z' is used, but nothing before"),
            ("t = Neg(x)", ValueError, "'y' is used"),
            ("y = Neg(x) y = Abs(x)", ValueError, "not valid.*SSA"),
            ("y = Neg(x, x)", ValueError, "Neg 'y' has 2 inputs"),
            ("y = Softmax<axis = 1.5>(x)", ValueError, "attribute 'axis'"),
            ("y = Cast(x)", ValueError, "lacks its attribute to"),
            ("y = Cast<to = 999>(x)", ValueError, "no element type 999"),
            ("y = Cast<to = 7>(x)", ValueError, "'y' is int64, but is declared as float32"),
            ("y = Softmax<axis = 2>(x)", ValueError, "Softmax 'y': axis 2 is out of bounds"),
            ("y = Add(x, k)", TypeError, "Add 'y': B is int64; expected float32"),
            ("y = Not(x)", TypeError, "X is float32, which version 1 does not take"),
            ("y = Reshape(x, k)", ValueError, r"\(6, 40\) cannot be reshaped to \(7,\)"),
            ("y = Gather(x, k)", ValueError, "index 7 is out of bounds"),
            ("y = MatMul(x, x)", ValueError, "40"),
            ('y = Gelu<approximate = "fast">(x)', ValueError, "approximate is 'fast'; expected none or tanh"),
            ("y, z = Split<num_outputs = 3>(x)", ValueError, "cannot be split"),
            ("s = ConstantOfShape<value = int64[1] {1}>(huge) y = Reshape(x, s)", ValueError, "at most 128"),
        ],
    )
    def test_a_bad_graph(self, nodes, error, message):
        model = parse(
            f"(float[6, 40] x) => (float[6, 40] y) <int64[1] k = {{7}}, int64[1] huge = {{{2**40}}}> {{ {nodes} }}"
        )
        with pytest.raises(error, match=message):
            Model(model).run(X)

    @pytest.mark.parametrize("data", [b"", b"not a model", norm_model().SerializeToString()[:200]], ids=len)
    def test_what_is_no_model(self, data):
        with pytest.raises(ValueError, match="is damaged, or is no ONNX model"):
            Model(data)

    def test_a_tensor_with_too_little_data(self):
        model = norm_model()
        model.graph.initializer[-1].dims[0] = 2**40
        with pytest.raises(ValueError, match="the tensor 'weight' is damaged"):
            Model(model)

    def test_damage_gives_nothing_but_a_refusal(self, rng):
        data, refused = norm_model().SerializeToString(), 0
        for _ in range(1500):
            damaged = bytearray(data)
            damaged[rng.integers(len(data))] ^= 1 << rng.integers(8)
            try:
                Model(bytes(damaged)).explain(sizes={"batch": 6})
            except (ValueError, TypeError) as error:
                assert re.match("the |g: |[A-Za-z]+ '", str(error)), error
                refused += 1
        assert 750 < refused < 1500

    def test_external_data_comes_only_from_the_models_folder(self, tmp_path, monkeypatch):
        path = tmp_path / "inner/model.onnx"
        path.parent.mkdir()
        onnx.save(norm_model(), path, save_as_external_data=True, location="weights", size_threshold=100)
        assert_same(Model(path).run(X), Model(norm_model()).run(X))
        monkeypatch.chdir(path.parent)
        with pytest.raises(ValueError, match="lies in another file; give the model by its path"):
            Model(path.read_bytes())

        (path.parent / "weights").rename(tmp_path / "weights")
        model = onnx.load(path, load_external_data=False)
        for location in ("weights", "../weights", str(tmp_path / "weights")):
            model.graph.initializer[-1].external_data[0].value = location
            path.write_bytes(model.SerializeToString())
            with pytest.raises(ValueError, match="the model is not valid"):
                Model(path)


class TestDevices:
    def test_a_model_runs_on_the_model_of_ascend(self):
        with fold.options(backend="ascend-sim"):
            results = Model(norm_model()).run(X)
        assert fold.last_simulation().launches
        assert_same(results, ReferenceEvaluator(norm_model()).run(None, {"x": X}))

    def test_an_emitted_project_keeps_a_symbolic_dimension_open(self, tmp_path, capfd):
        model = Model(norm_model())
        model.emit(sizes={"batch": 8}, directory=tmp_path, target="ascend950")
        assert fold.simulate(tmp_path, 37).status == 0
        assert "passed" in capfd.readouterr().out
        assert list(model.weights) == ["weight"]
        assert_array_equal(model.weights["weight"], X[0])

    @pytest.mark.parametrize(
        ("target", "form"), [("ascend950", "direct"), ("ascend950", "operator"), ("cuda", "direct")]
    )
    def test_names_stay_text(self, tmp_path, target, form):
        project = tmp_path / "a/b/project"
        paths = Model(hostile_model()).emit([X, X, X], directory=project, target=target, form=form)
        assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(paths)
        assert all(re.fullmatch(r"[\w/]+(\.\w+)?", str(path.relative_to(project))) for path in paths)
        text = "".join(path.read_text() for path in paths)
        assert "injected" in text.lower()
        assert not re.search(r'#error "INJ|\./INJECTED\b|\$\(INJ', text)
        if (target, form) == ("ascend950", "direct"):
            assert fold.simulate(project).status == 0


def test_tensors_as_inputs_leave_the_operators_their_meanings():
    import torch

    nodes = "t = Transpose <perm = [0, 1]> (x) y = ReduceMax <axes = [1], keepdims = 0> (t)"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 13]> g (float[2, 2] x) => (float[2] y) {{ {nodes} }}'
    )
    assert Model(model).run([torch.tensor([[1.0, 4], [2, 3]])])[0].tolist() == [4, 3]
