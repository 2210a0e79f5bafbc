"""How deferred arrays behave: what they compile, what they keep, and what becomes of them."""

import collections
import copy
import ctypes
import functools
import gc
import json
import math
import os
import pickle
import subprocess
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from cpus import CPU
from numpy.testing import assert_allclose, assert_array_equal

import tilefold as fold


def kernels_made_by(call):
    before = fold.cache_info()
    call()
    after = fold.cache_info()
    return after.compilations + after.disk_hits - before.compilations - before.disk_hits


def breaks_of(function, *arguments):
    return [entry.operation for entry in fold.explain(function, *arguments).breaks]


class TestLoops:
    @pytest.mark.parametrize("dtype", [np.float32, np.float16])
    def test_a_loop_that_tests_its_array_does_not_grow_its_formula(self, dtype):
        def halve(x):
            while x.max() > 1:
                x = x * 0.875
            return x

        x = np.full(300, 3000, dtype)
        assert kernels_made_by(lambda: fold.fuse(halve)(x)) <= 10
        assert_allclose(fold.fuse(halve)(x), halve(x.astype(np.float32)), rtol=2e-3)

    def test_a_long_loop_is_cut_into_pieces_that_repeat(self):
        def iterate(x, rounds):
            for i in range(rounds):
                x = (x * 5 + i) ^ (x >> 3)
            return x

        x = np.arange(50)
        assert kernels_made_by(lambda: fold.fuse(iterate)(x, 20_000)) <= 12
        assert_array_equal(fold.fuse(iterate)(x, 20_000), iterate(x, 20_000))

    def test_a_loop_of_reductions_does_not_compile_each(self):
        def means(x):
            return [x[: 40_000 + 64 * i].mean() for i in range(200)]

        x = np.arange(60_000.0)
        assert kernels_made_by(lambda: fold.fuse(means)(x)) < 60
        assert_allclose(fold.fuse(means)(x), means(x))

    def test_ever_changing_shapes_are_left_to_numpy_and_explain_says_so(self):
        def prefixes(x):
            return np.array([(x[:i] * 2).sum() for i in range(1, len(x))])

        x = np.arange(3000)
        assert_array_equal(fold.fuse(prefixes)(x), prefixes(x))
        plan = fold.explain(prefixes, x)
        assert "small operations" in [entry.operation for entry in plan.breaks]
        assert len(plan.kernels) < 300

    def test_pending_steps_do_not_hoard_what_the_plain_function_frees(self, run_python):
        script = """
            def total(x):
                result = x * 0
                for shift in range(40):
                    result = result + np.roll(x, shift)
                return result
            x = np.ones(2**20)
            fold.fuse(total)(x[:2**17])
            before = peak_kib()
            assert (fold.fuse(total)(x) == 40).all()
            print(peak_kib() - before)
        """
        assert int(run_python(script).stdout) < 6 * 8 * 1024


class TestWhatABreakComputes:
    def test_small_results_share_its_pass_and_large_ones_stay_pending(self):
        def function(x):
            large, low, high = np.exp(x), x.min(), x.max()
            return (large * high).sum() if low < 5 else None

        first, second = fold.explain(function, np.ones(10**5), platform=CPU).kernels
        assert first.bytes_written == 8 + 8 + 1
        assert second.bytes_written == 8

    def test_it_never_rounds_a_half_that_later_steps_use(self):
        def function(x, peeks):
            thirds = x / 3
            for _ in range(peeks):
                np.unwrap(thirds), bool(thirds.max() > 0)
            return (thirds * 3 - x) * 1024

        x = np.arange(1, 200, dtype=np.float16)
        assert ((x / 3).astype(np.float32) * 3 != x).any()
        for peeks in (0, 1, 3):
            assert_allclose(fold.fuse(function)(x, peeks), 0, atol=0.1)

    def test_a_view_that_it_makes_of_a_half_is_a_view(self):
        def function(x):
            doubled = x * 2
            np.rot90(doubled)[0] = 0
            return doubled

        x = np.ones((3, 3), np.float16)
        assert_array_equal(fold.fuse(function)(x), function(x))

    def test_a_repeated_step_is_shared(self):
        (kernel,) = fold.explain(lambda x: np.exp(x * 0.5) + np.exp(x * 0.5), np.ones(99), platform=CPU).kernels
        assert [op for chain in kernel.sweeps[0].chains for op in chain].count("exp") == 1

    def test_only_a_literal_divisor_has_code_of_its_own(self):
        x = np.arange(-40, 40, dtype=np.int32)
        by_variable = fold.fuse(lambda x, n: x // n + x % n)
        by_variable(x, 5)
        assert kernels_made_by(lambda: by_variable(x, 6)) == 0
        by_literals = [lambda x: x // 11 + x**5, lambda x: x // 13 + x**5]
        for function in by_literals:
            assert kernels_made_by(functools.partial(fold.fuse(function), x)) == 1
            assert_array_equal(fold.fuse(function)(x), function(x), strict=True)

    def test_numbers_that_happen_to_be_equal_are_not_shared(self):
        scaled, x = fold.fuse(lambda x, a, b: np.sin(x * a) - np.sin(x * b)), np.ones(77)
        scaled(x, float("0.5"), float("0.5"))
        assert kernels_made_by(lambda: scaled(x, 0.5, 0.25)) == 0


class TestExplain:
    def test_a_break_has_its_line_and_is_in_the_picture(self):
        def function(x):
            return np.unwrap(x * 2) + 1

        plan = fold.explain(function, np.ones(9))
        line = function.__code__.co_firstlineno + 1
        reason = "numpy.unwrap is not compiled"
        assert plan.to_dict()["breaks"] == [
            {"operation": "numpy.unwrap", "file": __file__, "line": line, "reason": reason}
        ]
        assert f"line {line}: numpy.unwrap" in str(plan)
        assert "numpy.unwrap" in plan.to_svg()
        assert len(plan.kernels) == 2

    def test_it_writes_to_copies_that_overlap_as_the_arguments_do(self):
        def function(a, b):
            a += 1
            return np.unwrap(a) if b[0] == 1 else a

        x = np.zeros(10)
        assert breaks_of(function, x[:6], x[3:]) == ["numpy.unwrap"]
        assert not x.any()

    def test_a_spec_has_no_values_to_break_on(self):
        with pytest.raises(TypeError, match=r"spec has no values(.|\n)*np.unwrap"):
            fold.explain(lambda x: np.unwrap(x), fold.spec(9, "f4"))

    @pytest.mark.parametrize("step", [np.asarray, lambda x: x[x > 0], lambda x: bool(x.sum()), lambda x: x.tolist()])
    def test_strict_refuses_what_it_lists(self, step):
        assert len(breaks_of(step, np.ones(3))) == 1
        with pytest.raises(TypeError, match="strict=True"):
            fold.fuse(strict=True)(step)(np.ones(3))

    def test_writes_are_no_breaks(self):
        @fold.fuse(strict=True)
        def relax(grid):
            grid[1:-1] = (grid[:-2] + grid[2:]) / 2
            grid[0] = 0
            grid[grid > 3] = 3

        x = np.array([1.0, 0, 9, 9])
        pickle.loads(pickle.dumps(fold.fuse(np.exp, strict=True)))(x)
        relax(x)
        assert x.tolist() == [0, 3, 3, 3]


class TestMemoryThatChangesUnseen:
    @pytest.mark.parametrize(
        "borrow",
        [
            np.asarray,
            np.frombuffer,
            lambda x: np.asarray(memoryview(x)),
            np.from_dlpack,
            lambda x: x.flat,
            lambda x: (ctypes.c_double * 4).from_address(x.ctypes.data),
            lambda x: (ctypes.c_double * 4).from_address(x.__array_interface__["data"][0]),
            lambda x: x[(None,) * 40],
            lambda x: x.reshape(4, *[1] * 40),
        ],
    )
    def test_a_loan_may_be_written_at_any_time(self, borrow):
        def function(x):
            h = x + 1
            before, loan = h * 2, borrow(h)
            between = h * 3
            loan[0] = 50
            return before + between + h

        assert_array_equal(fold.fuse(function)(np.ones(4)), function(np.ones(4)))

    def test_an_argument_may_be_changed_under_a_name_that_the_function_uses(self):
        state = np.zeros(9)
        holder = types.SimpleNamespace(state=state)
        table = {"state": state}

        def in_closure(x):
            doubled = x * 2
            state[1] += 1
            return doubled

        def in_attribute(x, owner):
            doubled = x * 2
            owner.state[1] += 1
            return doubled

        def bump():
            table["state"][1] += 1

        assert fold.fuse(in_closure)(state)[1] == 0
        assert fold.fuse(in_attribute)(state, holder)[1] == 2
        assert fold.fuse(lambda x: (x * 2, bump())[0])(state)[1] == 4

    def test_a_change_under_a_hidden_name_is_noticed(self):
        state = np.zeros(9)
        fill = state.fill
        with pytest.raises(ValueError, match="changed through another name"):
            fold.fuse(lambda x: (x * 2, fill(1))[0])(state)


class TestTheEndOfACall:
    def test_what_is_kept_becomes_real_in_place(self):
        kept = {}

        def function(x):
            kept.update(array=x * 2, view=(x + 1)[::2], total=x.sum(), any=x.any(), argument=x)
            kept["weak"] = weakref.ref(kept["array"])

        x = np.arange(4.0)
        fold.fuse(function)(x)
        assert [type(kept[name]) for name in ("array", "view", "total")] == [np.ndarray, np.ndarray, np.float64]
        assert (kept["array"].tolist(), kept["view"].tolist(), kept["total"]) == ([0, 2, 4, 6], [1, 3], 6)
        assert kept["any"] & True
        assert np.shares_memory(kept["argument"], x)
        assert kept["weak"]() is kept["array"]
        del kept["array"]
        assert kept["weak"]() is None

    def test_an_exception_leaves_the_writes_before_it_and_real_locals(self):
        def function(x):
            x += 1
            doubled = x * 2
            raise KeyError(doubled)

        x = np.zeros(3)
        with pytest.raises(KeyError) as raised:
            fold.fuse(function)(x)
        assert type(raised.value.args[0]) is np.ndarray
        assert (x.tolist(), raised.value.args[0].tolist()) == ([1, 1, 1], [2, 2, 2])

    def test_results_share_no_memory(self):
        weights, x = np.ones(3), np.ones(3)
        arrays = [x, weights, *fold.fuse(lambda x: (x, weights, h := x * 2, h, h[1:], np.asarray(x)))(x)]
        assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])

    def test_any_object_may_be_returned(self):
        result = fold.fuse(lambda x: collections.OrderedDict(total=x.sum(), rest={1, 2}))(np.ones(3))
        assert (type(result), type(result["total"]), result["total"]) == (collections.OrderedDict, np.float64, 3)

    def test_nothing_is_leaked(self):
        def function(x):
            x[1:] += np.unwrap(x * 2)[1:]
            return np.asarray(x + 1).sum(), (x * 2).T

        x = np.zeros(5)
        fused = fold.fuse(function)

        def blocks_after(calls):
            for _ in range(calls):
                fused(x)
            gc.collect()
            return sys.getallocatedblocks()

        # Python's and NumPy's own caches fill over the first few thousand calls.
        blocks, references = blocks_after(4000), sys.getrefcount(x)
        assert blocks_after(500) - blocks < 100
        assert sys.getrefcount(x) == references


def test_changes_to_a_list_of_numbers_reach_the_caller():
    def step(x, history, counts):
        history.append(float(x.sum()) + len(history))
        counts[0] += 1
        return len(history)

    history, counts = [], [0, 0]
    assert [fold.fuse(step)(np.ones(2), history, counts) for _ in range(3)] == [1, 2, 3]
    assert (history, counts) == ([2, 3, 4], [3, 0])


def test_threads_may_share_a_calls_arrays():
    def function(x):
        doubled, out = x * 2, np.zeros_like(x)

        def fill(row):
            out[row] = doubled[row] - doubled.sum(0)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(len(x))))
        return out

    x = np.arange(16 * 50_000).reshape(16, -1)
    assert_array_equal(fold.fuse(function)(x), function(x))


def test_an_inner_call_on_plain_arrays_may_use_the_outer_ones():
    def outer(x):
        h = x + 1
        inner = fold.fuse(lambda y: y * h + h.sum())(np.arange(3.0))
        h += 1
        return inner + h

    assert_array_equal(fold.fuse(outer)(np.ones(3)), [9, 11, 13])


def test_scipy_is_fused_in_its_array_api_mode():
    code = """
import numpy as np, tilefold as fold
from scipy import stats
x, y = np.random.default_rng(0).random((2, 300, 200))
of_pairs = (lambda x: stats.pearsonr(x, x + y)[1], lambda x: stats.ttest_ind(x, x + y)[0])
for function in (stats.skew, stats.zscore, stats.entropy, *of_pairs):
    np.testing.assert_allclose(fold.fuse(function)(x), function(x), rtol=1e-7, atol=1e-12)
    plan = fold.explain(function, x)
    assert plan.kernels and "numpy.asarray" not in [entry.operation for entry in plan.breaks][:1], plan.breaks
np.testing.assert_allclose(fold.fuse(stats.ttest_ind)(x, y, trim=0.1), stats.ttest_ind(x, y, trim=0.1))
# This sorts ties, and counts on the standard's stable sort.
ties = (x[0].round(), y[0])
np.testing.assert_allclose(fold.fuse(stats.chatterjeexi)(*ties)[0], stats.chatterjeexi(*ties)[0])
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


def run_both(source, *arguments):
    """Runs the statements plain and fused. Gives each one's `result`, and then its arguments."""
    scope = {"np": np, "pd": pd, "torch": torch}
    exec(f"def function(x, y=None):\n    result = None\n    {source}\n    return result", scope)
    runs = []
    for function in (fold.fuse(scope["function"]), scope["function"]):
        copies = copy.deepcopy(arguments)
        runs.append((function(*copies), *copies))
    return runs


@pytest.mark.parametrize(
    "source",
    [
        "result = (row * 2 for row in x); result = list(result)",
        "h = x.copy(); np.random.default_rng(0).shuffle(h); result = h",
        "h = np.zeros_like(x.T); h.T.reshape(-1)[:] = 1; result = h",
        "h = x + x.T.copy().T; h.reshape(-1)[:] = 1; result = h",
        "result = [0] * (x > 3).sum()",
        "result = np.ma.sqrt(x).mean()",
        "result = x.sum().squeeze()",
        "result = x.astype('>f8').copy().tobytes()",
        "result = pd.Series([x.sum() * np.nan, x.max()]).isna().tolist()",
        "h = x * 2; result = sum(h[k % 3, 0] + h[k % 3].sum() for k in range(200))",
    ],
)
@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_corners_of_numpy(source):
    got, right = run_both(source, np.arange(6.0).reshape(3, 2))
    assert type(got[0]) is type(right[0])
    np.testing.assert_equal(got, right)


@pytest.mark.parametrize(
    ("source", "items"),
    [
        ("x[0], x[1] = x[1], x[0]", [[1, 2], [3, 4]]),
        ("x[0][1] = 7", [[1, 2], [3, 4]]),
        ("x[0] = 0.5", [2, 3]),
        ("part = x[:]; part[0] = 9", [2, 3]),
        ("x += [4]; del x[0]; x.sort(reverse=True); result = bool(x)", [2, 3]),
        ("x[0] = 5", [0.5, 2**60 + 1]),
        ("result = x[0] ** 70", [2, 3]),
        ("x.append(y.sum()); result = len(x)", [1.0]),
    ],
)
def test_a_list_of_numbers_changes_as_a_list(source, items):
    got, right = run_both(source, items, np.ones(2))
    assert got[:2] == right[:2]


@pytest.mark.parametrize(
    "source",
    [
        "result = x / 2, x * 0.5, x * x.float()",
        "result = torch.zeros(2, dtype=x.dtype) + int(x.dtype == torch.int64)",
        "result = torch.topk(x * 2, 1)",
        "part = x[1:]; part.t_(); result = part + 1",
    ],
)
def test_corners_of_pytorch(source):
    got, right = run_both(source, torch.arange(6).reshape(3, 2))
    assert type(got[0]) is type(right[0])
    torch.testing.assert_close(got, right)


def is_missing(value):
    return pd.isna(value)


def test_pandas_in_a_helper_gets_real_scalars():
    assert fold.fuse(lambda x: is_missing(x.mean()))(np.array([1, np.nan]))


class Checker:
    def check(self, value):
        return pd.isna(value)


def test_code_that_cannot_be_seen_gets_real_scalars():
    x, checker = np.array([1, np.nan]), Checker()
    assert fold.fuse(lambda x: checker.check(x.mean()))(x)
    assert fold.fuse(lambda x, owner: owner.check(x.mean()))(x, checker)
    assert fold.fuse(lambda x, check: check(x.mean()))(x, is_missing)
    assert fold.fuse(lambda x: json.dumps(x[:1].sum()))(x) == "1.0"


def test_scalars_stay_deferred_beside_known_packages():
    plan = fold.explain(lambda x: np.hypot(math.pi, 1) * (x.max() - x.min()), np.ones(100))
    assert len(plan.kernels) == 1


@pytest.mark.parametrize(
    "function", [lambda x: (x > 1) ** 2, lambda x: (x > 1) ** 3, lambda x: np.ma.max(x, 1), lambda x: np.ma.min(x, 1)]
)
def test_odd_corners_of_numpy_keep_their_types(function):
    x = np.arange(6.0).reshape(2, 3)
    actual, expected = fold.fuse(function)(x), function(x)
    assert (type(actual), actual.dtype, actual.tolist()) == (type(expected), expected.dtype, expected.tolist())


@pytest.mark.parametrize("function", [lambda i: i * 0.5, lambda i: i.sum(0), lambda i: i * i.astype("float16"), abs])
def test_jax_arrays_promote_as_they_do_in_jax(function):
    i = jnp.arange(6).reshape(2, 3)
    actual, expected = fold.fuse(function)(i), function(i)
    assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist())


def test_a_tensor_counts_over_several_positional_axes():
    assert fold.fuse(lambda t: t.count_nonzero(0, 1))(torch.ones(2, 3)).tolist() == 6


def test_explain_lists_the_hand_over_of_a_function_that_keeps_changing():
    rng = np.random.default_rng(0)

    @fold.fuse
    def wander(x):
        for adds in rng.random(40) < 0.5:
            x = x + 1 if adds else x - 1
        return x

    for _ in range(34):
        wander(np.ones(4))
    assert [each["operation"] for each in fold.explain(wander, np.ones(4)).to_dict()["breaks"]] == ["small operations"]


def test_bound_methods_may_outlive_the_call():
    rows, length, pick = fold.fuse(lambda x: (iter(x * 2), x.__len__, (x + 1).__getitem__))(np.eye(2))
    assert (np.array(list(rows)).tolist(), length(), pick((0, 1))) == ([[2, 0], [0, 2]], 2, 1)


@pytest.mark.parametrize("alias", [lambda x: x[1, ...], lambda x: x.view(complex), np.ma.array])
def test_an_argument_that_is_not_deferred_may_write_to_one_that_is(alias):
    def function(a, b):
        doubled = a * 2
        b += 1
        return doubled

    x = np.arange(4.0)
    assert fold.fuse(function)(x, alias(x)).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("key", [(..., ...), (slice(None),) * 3])
def test_assignment_to_a_pending_array_checks_its_key(key):
    with pytest.raises(IndexError):
        fold.fuse(lambda x: (x * 2).__setitem__(key, 1))(np.ones((2, 2)))


def test_a_read_only_flag_holds_for_slices():
    def function(x):
        x.flags.writeable = False
        x[1:] += 1

    x = np.zeros(3)
    with pytest.raises(ValueError, match="read-only"):
        fold.fuse(function)(x)
    assert not x.any()


def test_a_dict_keeps_what_was_written_under_another_name():
    state = {"w": np.ones(2), "old": 1}

    def function(given):
        given["w"] = given["w"] + given.pop("old")
        given["is_large"] = given["w"].sum() > 3
        state["n"] = 5

    fold.fuse(function)(state)
    assert (state.pop("w").tolist(), state.pop("is_large") is np.True_, state) == ([2, 2], True, {"n": 5})


def test_a_thread_may_still_be_in_a_break_when_the_call_ends():
    inside, may_leave = threading.Event(), threading.Event()

    def wait(row):
        inside.set()
        may_leave.wait()
        return row.sum()

    with ThreadPoolExecutor(1) as pool:
        future = fold.fuse(lambda x: (pool.submit(np.apply_along_axis, wait, 0, x * 2), inside.wait())[0])(
            np.ones((2, 2))
        )
        may_leave.set()
        assert future.result().tolist() == [4, 4]


def test_a_function_with_ever_new_formulas_stops_compiling():
    @fold.fuse
    def wander(x, rng):
        for _ in range(40):
            x = x + 1 if rng.random() < 0.5 else -x
        return x

    rng, x = np.random.default_rng(0), np.arange(9)
    for _ in range(40):
        wander(x, rng)
    assert kernels_made_by(lambda: [wander(x, rng) for _ in range(20)]) == 0


def test_jax_runs_a_function_that_names_it():
    x = jnp.arange(3.0)
    assert fold.fuse(lambda x: jnp.sort(-x) * 2)(x).tolist() == [-4, -2, 0]
    plan = fold.explain(lambda x: (x * 2).at[0].set(1), x)
    assert (len(plan.kernels), [entry.reason for entry in plan.breaks]) == (1, ["at is not compiled"])


def test_a_repeated_pointwise_call_still_heeds_its_operands():
    def formula(x, y):
        return x * y + y

    fused = fold.fuse(formula)
    table = np.arange(12, dtype=np.float32).reshape(3, 4)
    others = [table + 1, np.asfortranarray(table), table[:1], table[0], 2, 2.5, np.float64(2.5), np.float32(2.5), 2**63]
    for x in (table, np.asfortranarray(table), table.astype(np.float64)):
        for y in others * 2:
            result, expected = fused(x, y), formula(x, y)
            np.testing.assert_array_equal(result, expected, strict=True)
            assert result.strides == expected.strides
    with pytest.raises(FloatingPointError), np.errstate(over="raise"):
        fused(table + 3e38, 2.0)
    with pytest.raises(ValueError, match="broadcast"):
        fused(table, table.reshape(4, 3))
