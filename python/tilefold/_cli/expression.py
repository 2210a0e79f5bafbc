"""Formulas as text. Python's parser reads one, and only what is listed here is ever run."""

import ast
import difflib
import math
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import tilefold as fold
from tilefold import _core
from tilefold._cli.dimensions import Names
from tilefold._trace import numpy_api
from tilefold._trace.dispatch import METHODS
from tilefold._trace.traced import as_traced

MAX_CHARACTERS = 10_000
_MAX_INTEGER_BITS = 1024
_NOT_FORMULAS = {
    "cache_info",
    "clear_cache",
    "clear_tunings",
    "custom_op",
    "emit",
    "explain",
    "fuse",
    "last_simulation",
    "mergeable",
    "options",
    "set_options",
    "simulate",
    "spec",
    "tune",
}

Library = Mapping[str, Callable[..., Any]]

NUMPY: Library = {
    name: value
    for module in (np.linalg, np)
    for name, value in vars(module).items()
    if callable(value)
    and not isinstance(value, type)
    and (
        value in numpy_api.NUMPY.functions
        or (isinstance(value, np.ufunc) and (_core.has_elementwise(value.__name__) or name == "matmul"))
    )
}
_OURS: Library = {name: getattr(fold, name) for name in fold.__all__ if name[0].islower() and name not in _NOT_FORMULAS}
TILEFOLD: Library = {**NUMPY, **_OURS}

DTYPES: dict[str, Any] = {
    "bool": np.bool_,
    "bfloat16": ml_dtypes.bfloat16,
    **{f"float{bits}": getattr(np, f"float{bits}") for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": getattr(np, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, **DTYPES}
# Given a plain number, these would have NumPy make an array of any size in memory.
_TAKE_A_SHAPE = (np.broadcast_to, np.empty_like, np.full_like, np.ones_like, np.zeros_like)
_PREFIXES = ("np", "numpy", "fold", "tilefold")
_PROPERTIES = ("T", "mT", "shape", "size", "ndim", "dtype")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ADVICE: dict[type, str] = {
    ast.BoolOp: "use & and |",
    ast.UnaryOp: "use ~",
    ast.IfExp: "use where",
    ast.Compare: "compare two values at a time, with ==, !=, <, <=, > or >=",
}


class Expression:
    """Assignments to plain names, separated by semicolons, and then a value or a tuple of values."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"the expression has {len(text)} characters; at most {MAX_CHARACTERS} are taken")
        try:
            *steps, last = ast.parse(text.strip()).body or [ast.Pass()]
        except SyntaxError as error:
            raise ValueError(f"the expression cannot be read: {error.msg}, at column {error.offset}") from None
        except (RecursionError, MemoryError):
            raise ValueError("the expression is nested too deeply") from None
        if not isinstance(last, ast.Expr):
            raise ValueError("the expression must end with a value")
        self._steps = [_assignment(step) for step in steps]
        results = last.value.elts if isinstance(last.value, ast.Tuple) and last.value.elts else [last.value]
        self._results = dict(zip(_result_names(results), results, strict=True))
        self.names = {node.id for step in (*steps, last) for node in ast.walk(step) if isinstance(node, ast.Name)}

    @property
    def result_names(self) -> list[str]:
        return list(self._results)

    def evaluate(self, operands: Mapping[str, Any], names: Names, library: Library = TILEFOLD) -> list[Any]:
        scope = _Scope(dict(operands), names, library)
        for name, value in self._steps:
            scope.variables[name] = scope.value_of(value)
        return [scope.value_of(result) for result in self._results.values()]


def _assignment(step: ast.stmt) -> tuple[str, ast.expr]:
    match step:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name, value
    raise _refusal(step, "only `name = value` may come before the result")


def _result_names(results: list[ast.expr]) -> list[str]:
    """The variables' names if each result is a different variable, and otherwise the names that `numpy.savez` gives."""
    names = [result.id for result in results if isinstance(result, ast.Name)]
    return names if len(set(names)) == len(results) else [f"arr_{i}" for i in range(len(results))]


def _refusal(node: ast.AST, advice: str = "") -> ValueError:
    text = ast.unparse(node)
    return ValueError(f"`{text[:60]}` has no place in an expression" + (f"; {advice}" if advice else ""))


def _unknown(kind: str, name: str, known: Any, advice: str = "") -> ValueError:
    near = difflib.get_close_matches(name, known, 1, 0.7)
    return ValueError(f"there is no {kind} `{name}`" + (f"; did you mean `{near[0]}`?" if near else advice))


def _operator_for(node: ast.expr, kind: ast.AST, *operands: Any) -> Callable[..., Any]:
    """Arithmetic on Python's own values could take any time and memory, so it is kept to small numbers."""
    if any(type(operand) in (str, tuple, list) or callable(operand) for operand in operands):
        raise _refusal(node, "operators take numbers and arrays")
    if all(type(operand) in (int, bool) for operand in operands):
        grows = isinstance(kind, ast.LShift) or (isinstance(kind, ast.Pow) and abs(operands[0]) > 1)
        if max(map(int.bit_length, operands)) > _MAX_INTEGER_BITS or (grows and operands[1] > _MAX_INTEGER_BITS):
            raise ValueError(f"`{ast.unparse(node)[:60]}` is too large a number")
    return _OPERATORS[type(kind)]


def _call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


class _Scope:
    def __init__(self, variables: dict[str, Any], names: Names, library: Library) -> None:
        self.variables = variables
        self._names = names
        self._library = library

    def value_of(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value=value) if not isinstance(value, bytes | complex):
                return value
            case ast.Name(id=name) if name in self.variables:
                return self.variables[name]
            case ast.Name(id=name):
                return self._built_in(name)
            case ast.Attribute(value=ast.Name(id=prefix), attr=name) if self._is_prefix(prefix):
                return self._built_in(name)
            case ast.Attribute(value=array, attr="T"):
                return self._names.transposed(self._array(array))
            case ast.Attribute(value=array, attr=name) if name in _PROPERTIES:
                return self._names.unfollowed(operator.attrgetter(name), self._array(array))
            case ast.Tuple(elts=items) | ast.List(elts=items):
                values = [self.value_of(item) for item in items]
                return tuple(values) if isinstance(node, ast.Tuple) else values
            case ast.Subscript(value=array, slice=index):
                return self._names.indexed(self.value_of(array), self.value_of(index))
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*map(self.value_of, (lower, upper, step)))
            case ast.UnaryOp(op=kind, operand=operand) if type(kind) in _OPERATORS:
                value = self.value_of(operand)
                return self._names.elementwise(_operator_for(node, kind, value), value)
            case ast.BinOp(left=a, op=kind, right=b) | ast.Compare(left=a, ops=[kind], comparators=[b]) if (
                type(kind) in _OPERATORS
            ):
                operands = self.value_of(a), self.value_of(b)
                apply = self._names.unfollowed if type(kind) is ast.MatMult else self._names.elementwise
                return apply(_operator_for(node, kind, *operands), *operands)
            case ast.Call(func=callee, args=args, keywords=keywords) if all(
                k.arg not in (None, "out") for k in keywords
            ):
                if len({k.arg for k in keywords}) < len(keywords):
                    raise _refusal(node, "it repeats a keyword")
                return self._call(callee, args, keywords)
        raise _refusal(node, _ADVICE.get(type(node), ""))

    def _is_prefix(self, name: str) -> bool:
        return name in _PREFIXES and name not in self.variables

    def _built_in(self, name: str) -> Any:
        if name in _CONSTANTS or name in self._library:
            return _CONSTANTS[name] if name in _CONSTANTS else self._library[name]
        raise _unknown("operand", name, self.variables, f"; give one as {name}=FILE")

    def _array(self, node: ast.expr) -> Any:
        value = self.value_of(node)
        if not isinstance(value, np.ndarray | np.generic):
            raise _refusal(node, "only an array has methods and properties")
        return value

    def _call(self, callee: ast.expr, args: list[ast.expr], keywords: list[ast.keyword]) -> Any:
        name, library = self._function(callee)
        values = list(map(self.value_of, args))
        function: Callable[..., Any]
        if library is None:
            assert isinstance(callee, ast.Attribute)
            values.insert(0, self._array(callee.value))
            function, like = partial(_call_method, name), getattr(np, name, None)
        else:
            function = like = library[name]
        if function in _TAKE_A_SHAPE and self._library is TILEFOLD:
            values[:1] = map(as_traced, values[:1])
        return self._names.call(name, function, like, values, {str(k.arg): self.value_of(k.value) for k in keywords})

    def _function(self, callee: ast.expr) -> tuple[str, Library | None]:
        """Its name, and the library that has it. A method has none."""
        match callee:
            case ast.Attribute(value=ast.Name(id=prefix), attr=name) if self._is_prefix(prefix):
                library = NUMPY if prefix in ("np", "numpy") else self._library
            case ast.Attribute(value=ast.Attribute(value=ast.Name(id=prefix), attr="linalg"), attr=name) if (
                self._is_prefix(prefix)
            ):
                library = NUMPY
            case ast.Attribute(attr=name):
                if name not in METHODS:
                    raise _unknown("method", name, METHODS)
                return name, None
            case ast.Name(id=name):
                library = self._library
            case _:
                raise _refusal(callee, "only a named function can be called")
        if name not in library:
            raise _unknown("function", name, library)
        return name, library
