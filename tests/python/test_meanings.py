"""Code that means something else to its argument's own library gets that library's answer, or is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold

CUBE = torch.tensor([[[1.0, 2], [3, 5]], [[5, 2], [3, 4]]])


def formula(source):
    return eval(f"lambda x, y=None: {source}")


class TestTensors:
    @pytest.mark.parametrize(
        "source",
        [
            *("x @ x.transpose(-2, -1)", "x[0].transpose(0, 1)", "x.transpose(dim0=0, dim1=2)", "x.permute(2, 0, 1)"),
            *("x.max()", "x.max(1)", "x.max(1)[0]", "x.min(0, True).indices", "x.max(dim=2)", "x.max(x.mT)"),
            *("x.max(1)[-1]", "x.amax(1, True)", "x.amin(())", "x.argmax(1, True)", "x.sum(1, True)", "x.sum([])"),
            *(
                "x.std()",
                "x.std(0)",
                "x.var((0, 1))",
                "x.var(False)",
                "x.var(1, False, True)",
                "x.std(0, correction=0)",
            ),
            *("x.cummax(0)", "x.cummin(1).indices", "x.cummax(dim=2)[0]", "x.cumsum(1)", "x.logcumsumexp(0)"),
            *(
                "x / x.size(1)",
                "x.reshape(x.size())",
                "x.flatten(1)",
                "x.flatten(0, 1)",
                "x.flatten()",
                "x.sum().flatten()",
            ),
            *("x.squeeze(0)", "x[:1].squeeze((0, 1))", "x.unsqueeze(1)", "x.logsumexp(1, True)", "x.any(1, True)"),
            *("x.softmax(0, torch.float64)", "x.clamp(min=3)", "x.to(torch.uint8).sum(0) - 9", "x.to(x > 1)"),
            *(
                "(x * 2).sum(0)[:, 1].std()",
                "(x @ x).mT.var(0)",
                "fold.softmax(x).std(0)",
                "abs(-x).max(1).values.std()",
            ),
        ],
    )
    def test_methods_are_pytorchs(self, source):
        function = formula(source)
        torch.testing.assert_close(fold.fuse(function)(CUBE), function(CUBE))

    def test_running_extremes_of_nan(self):
        x = torch.tensor([1, 1, nan, 3, nan, 0])
        torch.testing.assert_close(fold.fuse(lambda x: x.cummax(0))(x), x.cummax(0), equal_nan=True)

    @pytest.mark.parametrize(
        "source",
        [
            "x.std(axis=0)",
            "x.max(axis=1)[0]",
            "x.var(0, ddof=0)",
            "np.std(x, 0)",
            "np.where(x > 2, x, 0).std(0)",
            "np.ptp(x, 1)",
            "x * x.size",
            "x.transpose(2, 0, 1)",
        ],
    )
    def test_numpys_spellings_are_numpys(self, source):
        assert_allclose(fold.fuse(formula(source))(CUBE), formula(source)(CUBE.numpy()), rtol=1e-6)

    @pytest.mark.parametrize(
        "source", ["x.std(dim=0)", "x.var(0, keepdim=True)", "x.var(unbiased=True)", "x.cummax(dim=0)"]
    )
    def test_pytorchs_spellings_are_pytorchs(self, source):
        assert_allclose(fold.fuse(formula(source))(CUBE.numpy()), np.asarray(formula(source)(CUBE)), rtol=1e-6)

    def test_each_argument_has_its_own_meanings(self):
        spreads, array = fold.fuse(lambda x, y: (x.std(), y.std())), CUBE.numpy()
        for x, y in [(array, array), (CUBE, array), (array, CUBE), (CUBE, CUBE)] * 2:
            assert_allclose(spreads(x, y), (x.std(), y.std()), rtol=1e-6)

    @pytest.mark.parametrize(
        "source",
        [
            *("(x * 2).split(1)", "x.repeat(2, 1, 1) + 1", "(x + 1).view(-1).std()", "torch.sort(-x, 1).values * 2"),
            *("torch.cat([x, x * 2]).mean(0)", "(x + 1).mul_(2).sum()", "CUBE * x", "x[x > 2].sum()", "x[0, 1, 1] + 1"),
        ],
    )
    def test_pytorch_runs_what_is_not_compiled(self, source):
        function = formula(source)
        torch.testing.assert_close(fold.fuse(function)(CUBE), function(CUBE))

    def test_writes_reach_the_tensor_and_autograd_hears_of_them(self):
        def update(x):
            before = x * 2
            x[0] += 1
            x.transpose(0, 1)[1].zero_()
            return before - x

        ours, theirs = CUBE.clone(), CUBE.clone()
        torch.testing.assert_close((fold.fuse(update)(ours), ours), (update(theirs), theirs))
        assert ours._version > 0

    def test_dim_in_a_reduction(self):
        torch.testing.assert_close(fold.std(CUBE, dim=0, keepdim=True), CUBE.std(0, keepdim=True))
        torch.testing.assert_close(fold.var(CUBE, dim=0, correction=0), fold.var(CUBE, axis=0))
        assert fold.sum(np.ones((2, 3)), dim=1, keepdim=True).tolist() == [[3], [3]]
        with pytest.raises(TypeError, match="'axis' was given twice"):
            fold.sum(CUBE, 0, dim=1)

    @pytest.mark.parametrize("norm", [fold.layer_norm, fold.rms_norm])
    @pytest.mark.parametrize("shape", [(2,), [2], 2, (2, 2), (np.int64(2),), CUBE.shape[1:]])
    def test_a_shape_is_not_a_weight(self, norm, shape):
        torch.testing.assert_close(norm(CUBE, 3), 3 * norm(CUBE))
        for function in (
            lambda x: norm(x, shape),
            fold.fuse(lambda x: norm(x, shape)),
            fold.fuse(lambda x: norm(x, x.shape[-1:])),
        ):
            with pytest.raises(TypeError, match="normalized_shape"):
                function(CUBE)
        assert_allclose(norm(CUBE.numpy(), (1, 2)), norm(CUBE.numpy()) * [1, 2], rtol=1e-6)


SERIES = pd.Series([1.0, nan, 2, 7], list("abcd"))
SHUFFLED = pd.Series([0, 0, 1, 1], list("dcba"))
FRAME = pd.DataFrame([[1.0, 2, 4], [8, nan, 3], [5, 9, 7]], list("abc"), list("xyz"))


class TestPandas:
    @pytest.mark.parametrize("x", [SERIES, SERIES.astype("Float64"), FRAME], ids=["Series", "nullable", "DataFrame"])
    @pytest.mark.parametrize(
        "source",
        ["x.cumsum()", "(x - x.mean()) / x.std()", "x[1:] - x[:-1]", "np.exp(x) * y.sum()", "x.T * (y + 1)", "y * x.T"],
    )
    def test_pandas_runs_its_own_objects_in_a_fused_function(self, x, source):
        function, y = formula(source), np.arange(float(len(x)))
        assert fold.fuse(function)(x, y).equals(function(x, y))

    @pytest.mark.parametrize(
        "source",
        [
            *("fold.group_sum(x, y, num_groups=2)", "fold.sum(x, where=y > 0)", "fold.cumsum(x, reset=y > 0)"),
            *("fold.softmax(x, where=y > 0)", "fold.layer_norm(x, y)", "fold.linear_recurrence(x, y)"),
            *("fold.move_exp_mean(x, alpha=y)", "fold.scan(lambda a, b: b, (x, y))"),
            "fold.custom_op('i,i->i')(lambda a, b, out: np.add(a, b, out=out))(x, y)",
        ],
    )
    @pytest.mark.parametrize("is_fused", [False, True])
    def test_indexes_must_be_equal(self, source, is_fused):
        function = fold.fuse(formula(source)) if is_fused else formula(source)
        x = SERIES.fillna(0)
        function(x[::-1], SHUFFLED)
        with pytest.raises(ValueError, match=r"indexes .* differ.*align"):
            function(x, SHUFFLED)

    def test_indexes_inside_a_list(self):
        with pytest.raises(ValueError, match=r"indexes .* differ"):
            fold.mean([SERIES, SHUFFLED], 0)

    def test_a_series_lines_up_with_the_right_axis_of_a_frame(self):
        rows = pd.Series([0, 1, 0], FRAME.index)
        assert_array_equal(fold.group_sum(FRAME, rows, axis=0), FRAME.groupby(rows).sum())
        with pytest.raises(ValueError, match=r"indexes .* differ"):
            fold.group_sum(FRAME, rows, axis=1)


def test_polars_runs_its_own_objects_in_a_fused_function():
    x, function = pl.Series([1.0, None, 2, 7]), formula("x - x.mean() * float(y.sum())")
    assert fold.fuse(function)(x, np.arange(4.0)).equals(function(x, np.arange(4.0)))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "call",
    [
        *("sum(x", "std(x", "cumsum(x", "cummax(x", "softmax(x", "log_softmax(x", "layer_norm(x", "rms_norm(x"),
        *("move_sum(x, 2", "move_var(x, 2", "ffill(x", "move_exp_mean(x, alpha=0.5", "linear_recurrence(0.5, x"),
        *("group_sum(x, [0, 0]", "scan(np.add, x", "reduce(np.add, x, 0", "move_reduce(np.add, x, 0, 2"),
    ],
)
def test_a_table_has_no_default_axis(table, call):
    x = table({"a": [1.0, 2], "b": [4.0, 8]})
    for function in (formula(f"fold.{call})"), fold.fuse(formula(f"fold.{call})"))):
        with pytest.raises(TypeError, match=r"no default axis.*axis=0"):
            function(x)
    along = formula(f"fold.{call}, axis=-1)")
    assert_allclose(along(x), along(np.array([[1.0, 4], [2, 8]])))


@pytest.mark.parametrize("library", [torch.tensor, pd.Series, pl.Series])
def test_a_partial_state_does_not_depend_on_the_library(library):
    piece, spread = library([1.0, 3]), fold.mergeable(lambda x: (x.sum(), np.var(x, ddof=1)))
    assert spread.finish(spread.partial(piece)) == (4, 2)
    with pytest.raises(TypeError, match="method var means something else"):
        fold.mergeable(lambda x: x.var()).partial(piece)


def test_all_of_a_table_may_be_reduced_when_asked():
    assert fold.nansum(FRAME, None) == fold.nansum(FRAME, axis=(0, 1)) == 39


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_refused_unless_it_means_the_same():
    x = np.matrix([[1, 2], [3, 4]])
    assert fold.sum(x) == 10
    assert_array_equal(fold.sum(x, 0, keepdims=True), x.sum(0))
    assert_array_equal(fold.fuse(lambda y: (y + 1) * x)(np.ones(2)), np.full(2, 2) * x)
    for function in (fold.cumsum, lambda x: fold.sum(x, 1)):
        with pytest.raises(TypeError, match=r"numpy\.matrix.*asarray"):
            function(x)
