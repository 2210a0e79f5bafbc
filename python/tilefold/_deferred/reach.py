"""Reads a function's code to find what it can reach besides its arguments.

Two things depend on that. Compiled code tests a scalar's C type, so pandas, for one, would miss a NaN in a deferred
scalar; those stay deferred only if all the code that could meet them is known. And a global array may be an argument
under another name, through which the function could write unseen.
"""

import contextlib
import dis
import functools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

# These packages take a deferred scalar for what it stands for.
_KNOWN_PACKAGES = {
    *("tilefold", "numpy", "scipy", "torch", "ml_dtypes"),
    *("builtins", "math", "cmath", "operator", "_operator", "functools", "_functools", "itertools", "typing"),
}
_IMPURE_NAMES = {"random", "print", "open", "input", "globals", "eval", "exec"}
_MAX_VALUES_SEARCHED = 2000
_DATA = (int, float, complex, str, bytes, slice, range, types.NoneType, np.generic, np.dtype)


def _package_of(value: Any) -> str:
    module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    if module is None and not isinstance(value, types.FunctionType):
        module = type(value).__module__
    return str(module).partition(".")[0]


def _is_code(value: Any) -> bool:
    kinds = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc, type)
    return isinstance(value, kinds) or (callable(value) and _package_of(type(value)) in ("tilefold", "numpy"))


def with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from with_nested(constant)


def is_known(value: Any) -> bool:
    """Whether an argument is plain data, or a function or an object of a known package."""
    return isinstance(value, _DATA) or (type(value) is not functools.partial and _package_of(value) in _KNOWN_PACKAGES)


def arrays_in(value: Any) -> list[Any]:
    """The array itself, or those that are a container's items or an object's attributes."""
    if isinstance(value, np.ndarray):
        return [value]
    if hasattr(type(value), "__dlpack__"):
        return []  # Another library's array, whose attributes are its own business.
    members = value if type(value) in (tuple, list, dict) else getattr(value, "__dict__", ())
    if len(members) > _MAX_VALUES_SEARCHED:
        return []
    return [x for x in (members.values() if isinstance(members, dict) else members) if isinstance(x, np.ndarray)]


class Reach:
    """What a function names, directly or through the functions of its own package."""

    def __init__(self, function: Any) -> None:
        self.packages: set[str] = set()
        self._has_opaque_values = False
        # Each gives the present value of a variable that has held arrays.
        self._variables: list[Callable[[], Any]] = []
        # Each gives the present value of a variable that has held a number, a string or a tuple of those.
        self.constants: list[Callable[[], Any]] = []
        self._has_state = False
        self._seen: set[int] = set()
        self._home = _package_of(getattr(function, "func", function))
        self._visit(function, set())

    @property
    def is_all_known(self) -> bool:
        return self.packages <= _KNOWN_PACKAGES and not self._has_opaque_values

    @property
    def is_closed(self) -> bool:
        """Whether a call depends only on its arguments and `constants`, and leaves no trace of its own."""
        return self.is_all_known and not self._has_state

    @property
    def array_finder(self) -> Callable[[], list[Any]] | None:
        """Gives the arrays that the function can reach under other names than its parameters'."""
        return functools.partial(_arrays_in_variables, self._variables) if self._variables else None

    def _visit_variable(self, read: Callable[[], Any], names: set[str]) -> None:
        with contextlib.suppress(KeyError, ValueError):  # It may have no value yet.
            value = read()
            if not isinstance(value, types.ModuleType) and arrays_in(value):
                self._variables.append(read)
            if all(isinstance(item, _DATA) for item in (value if type(value) is tuple else (value,))):
                self.constants.append(read)
            elif not _is_code(value):
                self._has_state = True
            self._visit(value, names)

    def _visit(self, value: Any, names: set[str]) -> None:
        """`names` are those in the code that refers to the value, among which are the attributes that it takes."""
        if isinstance(value, _DATA) or (id(value) in self._seen and not isinstance(value, types.ModuleType)):
            return
        self._seen.add(id(value))
        if len(self._seen) > _MAX_VALUES_SEARCHED:
            self._has_opaque_values = True
        elif type(value) in (tuple, list, dict):
            for item in list(value.values() if type(value) is dict else value):
                self._visit(item, names)
        elif type(value) is functools.partial:
            for part in (value.func, *value.args, *value.keywords.values()):
                self._visit_variable(functools.partial(_itself, part), names)
        elif type(value).__module__.startswith("tilefold._functions") and hasattr(type(value), "_reach"):
            self._visit(value.__wrapped__, names)
        elif isinstance(value, types.MethodType):
            self._visit_variable(lambda: value.__self__, names)
            self._visit(value.__func__, names)
        elif (package := _package_of(value)) != self._home or package in _KNOWN_PACKAGES:
            self.packages.add(package)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.ModuleType):
            for name in names & vars(value).keys():
                self._visit_variable(functools.partial(operator.getitem, vars(value), name), names - {name})
        else:
            # A class or an object, whose methods may do anything.
            self._has_opaque_values = True
            self._visit(getattr(value, "__wrapped__", None), names)

    def _visit_function(self, function: types.FunctionType) -> None:
        codes = list(with_nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        steps = [step for code in codes for step in dis.get_instructions(code)]
        writes = {step.argval for step in steps if step.opname == "STORE_DEREF"} & set(function.__code__.co_freevars)
        if writes or names & _IMPURE_NAMES or any(step.opname in ("STORE_GLOBAL", "STORE_ATTR") for step in steps):
            self._has_state = True
        self.packages |= {step.argval.partition(".")[0] for step in steps if step.opname == "IMPORT_NAME"}
        for name in {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}:
            self._visit_variable(functools.partial(operator.getitem, function.__globals__, name), names)
        for cell in function.__closure__ or ():
            self._visit_variable(functools.partial(getattr, cell, "cell_contents"), names)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._visit_variable(functools.partial(_itself, default), names)


def _itself(value: Any) -> Any:
    return value


def _arrays_in_variables(variables: list[Callable[[], Any]]) -> list[Any]:
    arrays: list[Any] = []
    for read in variables:
        with contextlib.suppress(KeyError, ValueError):  # It may have been deleted.
            arrays += arrays_in(read())
    return arrays
