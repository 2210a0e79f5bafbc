"""The package's modules and folders import each other in one direction only."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "python/tilefold"


def import_graph(package):
    """For each module, those that it imports anywhere, also inside a function or only for a type checker."""
    paths = {path.relative_to(package.parent).with_suffix("").parts: path for path in package.rglob("*.py")}
    modules = {".".join(parts).removesuffix(".__init__"): parts for parts in paths}
    known = {*modules, f"{package.name}._core"}

    def imports_of(parts):
        for node in ast.walk(ast.parse(paths[parts].read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = ".".join([*parts[: -node.level], *filter(None, [node.module])])
                yield from (name if (name := f"{source}.{alias.name}") in known else source for alias in node.names)

    return {name: known.intersection(imports_of(parts)) for name, parts in modules.items()}


def by_folder(graph):
    """Merges the modules of each folder, so that `tilefold._trace.scans` counts as `tilefold._trace`."""
    merged = {}
    for module, imported in graph.items():
        own, *others = (".".join(name.split(".")[:2]) for name in (module, *imported))
        merged.setdefault(own, set()).update(set(others) - {own})
    return merged


def check_no_cycle(package):
    graph = import_graph(package)
    graphlib.TopologicalSorter(graph).prepare()
    graphlib.TopologicalSorter(by_folder(graph)).prepare()


def test_there_is_no_import_cycle():
    assert "tilefold._dask" in import_graph(PACKAGE)["tilefold._functions.trace_cache"]
    check_no_cycle(PACKAGE)


@pytest.mark.parametrize(
    "sources",
    [
        {"a": "import p.b", "b": "def f():\n    from p import a"},
        {"a": "from p.b import f", "b": "from .a import g"},
        {"__init__": "from p.a import f", "a": "from p import f"},
        {"a/x": "import p.b.x", "b/x": "", "b/y": "import p.a.y", "a/y": ""},
    ],
)
def test_a_cycle_is_found(tmp_path, sources):
    for name, text in sources.items():
        path = tmp_path / "p" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with pytest.raises(graphlib.CycleError):
        check_no_cycle(tmp_path / "p")
