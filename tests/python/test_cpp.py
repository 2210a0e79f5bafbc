"""The installed C++ library as its users meet it: the manual's snippets, and what compilers say of mistakes."""

import os
import re
import subprocess
from pathlib import Path

import pytest

PREFIX = os.environ.get("TILEFOLD_PREFIX")
pytestmark = pytest.mark.skipif(PREFIX is None, reason="needs TILEFOLD_PREFIX, which `make test-python` sets")
PAGE = Path(__file__).parents[2] / "docs/cpp.md"
PRELUDE = "#include <tilefold/tilefold.h>\n#include <iostream>\nnamespace fold = tilefold;\nusing fold::Tensor;\n"


def package_flags(*options):
    (folder,) = Path(PREFIX).glob("lib*/**/pkgconfig")
    return subprocess.check_output(
        ["pkg-config", *options], env=os.environ | {"PKG_CONFIG_PATH": str(folder)}, text=True
    ).split()


def compiled(folder, source, compiler, *flags):
    (folder / "a.cpp").write_text(source)
    command = [compiler, "-std=c++20", "a.cpp", *flags, *package_flags("--cflags", "tilefold", "eigen3")]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def output_of(folder, source, compiler, *flags):
    (libraries,) = package_flags("--variable=libdir", "tilefold")
    built = compiled(folder, source, compiler, *flags, *package_flags("--libs", "tilefold"), f"-Wl,-rpath,{libraries}")
    assert built.returncode == 0, built.stderr[:4000]
    return subprocess.check_output([folder / "a.out"], cwd=folder, text=True)


def count_of_errors(text):
    return len(re.findall(r":\d+: (fatal )?error:", text))


def as_program(snippets):
    """Gives the source, and what its comments say that it prints."""
    text = "\n".join(f"{{\n{snippet}}}" for snippet in snippets)
    includes = "".join(re.findall(r"^#include .*\n", text, re.MULTILINE))
    body = re.sub(r"^(#include|namespace fold|using fold::Tensor).*\n", "", text, flags=re.MULTILINE)
    return f"{PRELUDE}{includes}int main() {{\n{body}}}", "".join(re.findall(r"std::cout.*;  // (.*)", text))


def snippets_of_the_page(with_mdspan):
    return [x for x in re.findall(r"```cpp\n(.*?)```", PAGE.read_text(), re.DOTALL) if ("<mdspan>" in x) == with_mdspan]


def assert_prints(expected, printed):
    assert expected
    assert "".join(printed.split()) == "".join(expected.split())


def test_the_manuals_snippets_print_what_they_say(tmp_path):
    source, expected = as_program(snippets_of_the_page(False))
    assert_prints(expected, output_of(tmp_path, source, "g++", "-fopenmp", "-Wall", "-Werror"))


def test_the_standards_mdspan(tmp_path):
    """Here only libc++ has it. Its ABI is not our library's, so the snippet is only compiled, and views are run."""
    flags = ["-std=c++23", "-stdlib=libc++"]
    built = compiled(tmp_path, as_program(snippets_of_the_page(True))[0], "clang++-19", "-c", *flags)
    assert built.returncode == 0, built.stderr[:4000]
    snippet = """#include <mdspan>
#include <tilefold/mdspan.h>
        float six[] = {1, 2, 3, 4, 5, 6};
        const fold::MutableView columns = std::mdspan<float, std::extents<int, 2, 3>, std::layout_left>(six);
        const fold::View rows = std::mdspan(std::as_const(six), 3, 2);
        const auto back = fold::to_mdspan<std::mdspan<float, std::dextents<int, 2>, std::layout_stride>>(columns);
        std::cout << columns.stride_bytes[1] << ' ' << rows.shape[0] << ' ' << back[1, 1];  // 8 3 4
        static_assert(!std::is_convertible_v<std::mdspan<const float, std::dextents<int, 1>>, fold::MutableView>);
    """
    source, expected = as_program([snippet])
    assert_prints(expected, output_of(tmp_path, source, "clang++-19", *flags))


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("[](Tensor x) { return x.no_such_member(); }", "a.cpp:5"),
        ("[](auto x) { return expp(x); }", "a.cpp:5"),
        ("[](Tensor x) { x[0] = 1; return x; }", "with_part"),
        ("[](Tensor) { return 1.0; }", "must return a Tensor"),
        ("[](auto x, float) { return x; }", "takes only Tensors"),
    ],
)
def test_a_mistake_in_a_formula_gets_one_short_error(compiler, body, phrase, tmp_path):
    source = f"{PRELUDE}int main() {{ std::cout << fold::fuse({body})(std::vector<float>(3)); }}"
    errors = compiled(tmp_path, source, compiler, "-c").stderr
    assert (count_of_errors(errors), phrase in errors) == (1, True), errors[:4000]
    assert len(errors) < 5000


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_an_older_standard_is_told_so(compiler, tmp_path):
    for header in ("tilefold", "fuse", "dtype", "emit", "view", "options", "times"):
        errors = compiled(tmp_path, f"#include <tilefold/{header}.h>", compiler, "-c", "-std=c++17").stderr
        assert (count_of_errors(errors), "needs C++20" in errors) == (1, True), header


def test_the_licences_are_installed():
    texts = {path.stem: path.read_text() for path in Path(PREFIX).glob("share/doc/tilefold/third-party/*")}
    assert texts.keys() == {"boost", "dlpack", "fmt", "llvm", "xxhash"}
    assert "LLVM Exceptions" in texts["llvm"]
