"""Mangled text and files get an answer or a clear error. TILEFOLD_TEST_CASES lengthens the run."""

import contextlib
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from test_platforms import INI, TOML

import tilefold as fold
from tilefold._cli.main import main

FIRST = int(os.environ.get("TILEFOLD_TEST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TILEFOLD_TEST_CASES", "300")))
ODD_WORDS = ["0", "-1", "1", "3", "1e999", "nan", "9223372036854775807", "-9223372036854775808", "2**64"]
ODD_WORDS += ["None", "True", "''", "[]", "()", "\0", "é", "\ud800", " "]
FILES = {"board.toml": TOML, "board.ini": INI}
EXPRESSIONS = [
    "m = mean(x, axis=1, keepdims=True); (x - m) / sqrt(var(x, axis=(1,), keepdims=True) + 1e-5)",
    "where(x[::-1, 2:, None] > 0, exp(x.T @ x).sum(), -inf).astype(float16).reshape(-1, x.shape[0])",
    "cumsum(x, axis=0, reverse=True), move_mean(x, 3, min_count=1), group_sum(x, arange(6) % 2, num_groups=2)",
    "np.linalg.norm(softmax(x * 2 ** -3, axis=-1), ord=3, axis=0) // (1 << 2), clip(tril(x, 1), 0, x.size)",
]


def mangled(text, seed, vocabulary=""):
    """The text with a few of its words dropped, repeated or replaced."""
    chance, words = random.Random(seed), re.findall(r"\w+|\s+|.", text)
    others = words + vocabulary.split()
    for _ in range(chance.choice([1, 1, 2, 4])):
        names = [i for i, word in enumerate(words) if word[:1].isalnum()]
        place = chance.choice(names) if chance.random() < 0.7 else chance.randrange(len(words))
        words[place] = chance.choice(["", words[place] * 2, chance.choice(others), *chance.choices(ODD_WORDS, k=2)])
    return "".join(words)


def encoded(text):
    return text.encode(errors="surrogatepass")


def test_expressions(capsys):
    statuses = set()
    for seed in SEEDS:
        text = mangled(EXPRESSIONS[seed % len(EXPRESSIONS)], seed, " ".join(fold.__all__))
        statuses.add(status := main(["explain", "--", text, "x=float32:6x6"]))
        complaint = capsys.readouterr().err
        assert (status, complaint.count("\n")) in [(0, 0), (1, 1)], (seed, text, complaint)
    assert statuses == {0, 1}


@pytest.mark.parametrize("name", FILES)
def test_platform_files(tmp_path, name):
    planned = 0
    for seed in SEEDS:
        (tmp_path / name).write_bytes(encoded(mangled(FILES[name], seed)))
        with contextlib.suppress(ValueError):
            planned += len(
                fold.explain(fold.softmax, fold.spec((300, 5000), "float32"), platform=tmp_path / name).kernels
            )
    assert 0 < planned < len(SEEDS)


def test_tuning_files(rng):
    x, file = rng.standard_normal((300, 700), np.float32), Path(fold.cache_info().tuning_file)
    functions = [lambda x: fold.var(x, 0), fold.softmax]
    expected = [function(x).tobytes() for function in functions]
    for function in functions:
        fold.tune(function, x, candidates=3, samples=1)
    text = file.read_text()
    try:
        for seed in SEEDS:
            fold.clear_tunings()
            file.write_bytes(encoded(mangled(text, seed, "2 7 64 299 701 100000")))
            assert [function(x).tobytes() for function in functions] == expected, seed
    finally:
        fold.clear_tunings()


def test_cache_entries(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEFOLD_CACHE_DIR", str(tmp_path))
    fold.clear_cache()
    fold.sum(np.arange(100))
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    for seed in SEEDS[::10]:
        chance = random.Random(seed)
        start = chance.randrange(chance.choice([90, len(whole)]))
        damaged = whole[:start] + chance.randbytes(chance.randrange(4)) + whole[start + chance.choice([1, 4, 10**6]) :]
        fold.clear_cache()
        entry.write_bytes(damaged)
        assert fold.sum(np.arange(100)) == 4950
        assert entry.read_bytes() == whole, seed
