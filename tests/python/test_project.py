"""The docs' examples, the generated type stub and the folder check."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilefold as fold
from tilefold import _core

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("series", "gradients", "libraries", "dask", "xarray", "torch", "onnx")),
        *("docs/pandas.md", "docs/statistics.md"),
    ],
)
def test_a_pages_example_prints_what_it_says(run_python, page):
    example = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    promised = re.findall(r"^print\(.*  # (.*)$", example, re.MULTILINE)
    assert promised
    assert run_python(example).stdout.splitlines() == promised


@pytest.mark.parametrize("page", ["docs/planning.md", "docs/ascend.md"])
def test_a_pages_session_shows_what_happens(page):
    session = re.search(r"```pycon\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(session, {"fold": fold, "np": np}, page, page, 0)
    )
    assert outcome.attempted and not outcome.failed


def test_the_table_of_what_compiles_is_current():
    done = subprocess.run([sys.executable, ROOT / "scripts/write_vocabulary.py"], capture_output=True, text=True)
    assert "`arctan2`" in done.stdout
    assert done.stdout in (ROOT / "docs/vocabulary.md").read_text()


def test_every_statistic_of_the_extension_is_public():
    for name in _core.SUMMARIES:
        assert {name, f"move_{name}", f"group_{name}"} & {*fold.__all__}
    series = [name for name in dir(fold) if name.startswith(("move_", "group_"))]
    for name in [*_core.REDUCTIONS, *_core.SCANS, *series]:
        assert name in fold.__all__
        assert getattr(fold, name).__name__ == name


def test_the_generated_stub_types_every_parameter_of_a_reduction(tmp_path):
    pytest.importorskip("nanobind")
    subprocess.run([sys.executable, ROOT / "python/write_stub.py", _core.__file__, tmp_path / "stub"], check=True)
    stubs = {node.name: node for node in ast.parse((tmp_path / "stub").read_text()).body if hasattr(node, "name")}
    for name in _core.REDUCTIONS:
        typed = [a.arg for a in stubs[name].args.args + stubs[name].args.kwonlyargs if a.annotation]
        assert typed == list(inspect.signature(getattr(fold, name)).parameters)


@pytest.mark.parametrize(
    ("source", "header", "fault"),
    [
        ("src/backend/registry.cpp", '"backend/cpu/cpu.h"', ""),
        ("src/engine/a.cpp", '"backend/cpu/cpu.h"', "private"),
        ("src/shape/a.h", '"kernel/kernel.h"', "shape lies above kernel"),
        ("include/tilefold/a.h", '"support/fail.h"', "tilefold lies above support"),
        ("src/backend/interp/a.cpp", '"backend/cpu/plan/form.h"', "private"),
        ("src/backend/cpu/a.cpp", "<llvm/IR/Module.h>", "LLVM"),
        ("src/misc/a.cpp", '"support/fail.h"', "no place"),
    ],
)
def test_the_folder_check(tmp_path, source, header, fault):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f"#include {header}\n")
    done = subprocess.run([sys.executable, ROOT / "scripts/check_folders.py", tmp_path], capture_output=True, text=True)
    assert done.returncode == bool(fault)
    assert fault in done.stderr
