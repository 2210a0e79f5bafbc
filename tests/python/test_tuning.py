"""What `tune` stores and what follows from it. No test depends on which candidate is the faster."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefold as fold

FUNCTIONS = {
    "rows": lambda x: fold.sum(x, axis=1),
    "columns": lambda x: fold.var(x, axis=0),
    "everything": fold.sum,
    "map": fold.sigmoid,
    "resident": fold.softmax,
    "streaming": lambda x: fold.layer_norm(x, axis=0),
    "scan": lambda x: fold.cumsum(x, 0),
}
X = np.random.default_rng(0).standard_normal((1500, 700), np.float32)


@pytest.fixture(autouse=True)
def no_tunings():
    with fold.options(threads=2):
        yield
    fold.clear_tunings()


@pytest.fixture
def file():
    return Path(fold.cache_info().tuning_file)


def store(file, text):
    """Plans that were made before stay in memory until tunings are cleared."""
    fold.clear_tunings()
    file.write_text(text)


def kernel_of(function):
    return fold.explain(function, X).to_dict()["kernels"][0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_candidate_is_followed_once_stored_and_changes_no_bit(file, name):
    function = FUNCTIONS[name]
    expected = function(X)
    trial = fold.tune(function, X, candidates=5, samples=1).trials[0]
    assert len(trial.seconds) == len(trial.candidates) > 1
    tilings = set()
    for candidate in trial.candidates:
        store(file, f"tilefold-tuning 1\n{trial.problem}\t{' '.join(map(str, candidate))}\n")
        kernel = kernel_of(function)
        assert kernel["is_tuned"]
        tilings.add(str(kernel["tiling_data"]) + kernel["form"])
        assert_array_equal(function(X), expected)
    assert len(tilings) > 1


def test_a_record_of_version_1_is_read(file):
    host = fold.Platform.named("host")
    problem = "sum of (1500, 700) along (1,), weight 0, on float32 (2800, 4), out float32 (4, 0)"
    store(file, f"tilefold-tuning 1\n2 cores of {host.local_bytes} bytes: {problem}\t7 1 1\n")
    assert kernel_of(FUNCTIONS["rows"])["tiling_data"]["aUbFactor"] == 7


def test_another_process_follows_it_in_a_plain_call(file, run_python):
    report = fold.tune(fold.sum, fold.spec(X.shape, X.dtype), axis=1, samples=1)
    assert report.file == str(file)
    assert min(report.tuned_seconds, report.untuned_seconds) > 0
    store(file, f"tilefold-tuning 1\n{report.trials[0].problem}\t7 1 1\n")
    done = run_python("fold.sum(np.ones((1500, 700), 'f4'), 1)", TILEFOLD_DUMP="tiling", TILEFOLD_THREADS=2)
    assert "aUbFactor=7," in done.stderr


def test_it_holds_for_one_shape_and_thread_count_and_outlasts_the_kernels():
    fold.tune(fold.softmax, X, samples=1)
    fold.clear_cache()
    assert "tuned" in str(fold.explain(fold.softmax, X))
    assert "tuned" not in str(fold.explain(fold.softmax, X[1:]))
    with fold.options(threads=3):
        assert "tuned" not in str(fold.explain(fold.softmax, X))
    fold.clear_tunings()
    assert "tuned" not in str(fold.explain(fold.softmax, X))


@pytest.mark.parametrize(
    "values", ["0 1 1\n", "-7 1 1\n", "1501 1 1\n", "7 1\n", "7 x 1\n", "9" * 30 + " 1 1\n", "\n", "7 1 1"]
)
def test_a_damaged_record_is_passed_over(file, values):
    problem = fold.tune(FUNCTIONS["rows"], X, samples=1).trials[0].problem
    store(file, f"tilefold-tuning 1\n\0garbage\n{problem}\t{values}")
    assert not kernel_of(FUNCTIONS["rows"])["is_tuned"]
    np.testing.assert_allclose(fold.sum(X, 1), X.sum(1), atol=1e-4)


def test_a_newer_file_is_neither_used_nor_overwritten(file):
    problem = fold.tune(FUNCTIONS["rows"], X, samples=1).trials[0].problem
    store(file, text := f"tilefold-tuning 2\n{problem}\t7 1 1\n")
    assert not kernel_of(FUNCTIONS["rows"])["is_tuned"]
    with pytest.raises(ValueError, match="has version 2"):
        fold.tune(FUNCTIONS["rows"], X)
    assert file.read_text() == text


def test_tunings_at_once_all_last_and_leave_no_draft(file):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda rows: fold.tune(fold.sum, X[rows:], axis=1, samples=1, candidates=2), range(6)))
    assert fold.cache_info().tunings == 6
    assert list(file.parent.glob("*.tuning*")) == [file]


def test_a_terminal_sees_a_progress_bar(run_python):
    code = "fold.tune(fold.sum, np.ones((999, 999)), samples=2{})"
    assert "Tuning" in run_python(code.format(""), FORCE_COLOR=1, TERM="xterm").stderr
    assert not run_python(code.format(", progress=False"), FORCE_COLOR=1, TERM="xterm").stderr


def test_errors(monkeypatch, tmp_path):
    with pytest.raises(ValueError, match="candidates is 0"):
        fold.tune(fold.sum, X, candidates=0)
    with fold.options(backend="interp"), pytest.raises(ValueError, match="only the cpu back end"):
        fold.tune(fold.sum, X)
    (tmp_path / "file").touch()
    with monkeypatch.context() as patch:
        patch.setenv("TILEFOLD_CACHE_DIR", str(tmp_path / "file"))
        with pytest.raises(ValueError, match="cannot be written"):
            fold.tune(fold.sum, X)
