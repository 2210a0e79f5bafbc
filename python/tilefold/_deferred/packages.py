"""Finds out whether a function uses a package that does not work on deferred arrays."""

import contextlib
import sys
import types
from typing import Any

_MAX_FUNCTIONS_SEARCHED = 200


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)))


def _package_of(value: Any) -> str:
    module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0]


def uses(package: str, function: Any) -> bool:
    """Whether it names the package, or a function of its own package that does."""
    return package in sys.modules and _uses(package, function, set())


def _uses(package: str, function: Any, seen: set[Any]) -> bool:
    function = getattr(function, "__func__", function)
    if not isinstance(function, types.FunctionType) or function in seen or len(seen) > _MAX_FUNCTIONS_SEARCHED:
        return False
    seen.add(function)
    names = _names_in(function.__code__)
    values = [function.__globals__[name] for name in names & function.__globals__.keys()]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It may be empty.
            values.append(cell.cell_contents)
    helpers = [value for value in values if _package_of(value) == _package_of(function)]
    helpers += [vars(each).get(name) for each in helpers if isinstance(each, types.ModuleType | type) for name in names]
    return package in {*names, *map(_package_of, values)} or any(_uses(package, each, seen) for each in helpers)
