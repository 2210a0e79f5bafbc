"""What a command works on: an expression or an ONNX model, with its operands."""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import tilefold as fold
from tilefold._arrays.conversion import is_lazy
from tilefold._cli import expression as expressions
from tilefold._cli.csv_text import Hints
from tilefold._cli.dimensions import Dimensions, Names, Replay
from tilefold._cli.operands import Operands
from tilefold._tools.tune import example_of
from tilefold._trace.traced import as_traced, static

_Names = TypeVar("_Names", bound=Names)


class CommandFormula(ABC):
    """A function of `operands` that `fuse`, `explain`, `tune` and `emit` can trace."""

    def __init__(self, name: str, operands: dict[str, Any], operand_files: list[Path]) -> None:
        self.__name__ = name
        self._operand_files = operand_files
        self.operands = operands
        self.results: dict[str, fold.Spec] = {}
        self.dimensions: dict[str, Dimensions | None] = {}  # Those of the operands.
        self.result_dimensions: dict[str, Dimensions | None] = {}

    @abstractmethod
    def named_results(self, operands: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def in_numpy(self, operands: dict[str, Any]) -> Callable[[], object]:
        """A function that makes NumPy's calls for it. Raises if NumPy alone cannot compute it."""

    def __call__(self, operands: dict[str, Any]) -> tuple[Any, ...]:
        # Python's own integers never wrap, as a tracer's would in `10**k`.
        results = self.named_results({name: static(x) if isinstance(x, int) else x for name, x in operands.items()})
        self.results = {name: fold.spec(static(result.shape), result.dtype) for name, result in results.items()}
        return tuple(results.values())

    def files(self) -> Iterator[Path]:
        """Every file that it was read from."""
        yield from self._operand_files

    def outlines(self) -> dict[str, Any]:
        """The operands, with a spec for each one that stays on the disk."""
        return {name: fold.spec(x.shape, x.dtype) if is_lazy(x) else x for name, x in self.operands.items()}

    def examples(self) -> dict[str, Any]:
        return {name: example_of(x) if isinstance(x, fold.Spec) else x for name, x in self.outlines().items()}


class _Expression(CommandFormula):
    def __init__(self, args: Namespace) -> None:
        self._expression = expressions.Expression(args.expression)
        operands = Operands(args.operands, self._expression.names, Hints.of(args))
        operands.name_dimensions(args.dims)
        super().__init__("the expression", operands.values, operands.files)
        self.dimensions = operands.dimensions

    def _names_of(self, operands: dict[str, Any], names: _Names) -> _Names:
        for name, value in operands.items():
            names.give(value, self.dimensions[name])
        return names

    def named_results(self, operands: dict[str, Any]) -> dict[str, Any]:
        names = self._names_of(operands, Names())
        values = self._expression.evaluate(operands, names)
        self.result_dimensions = dict(zip(self._expression.result_names, map(names.of, values), strict=True))
        if len(values) == 1 and type(values[0]) is tuple:
            raise ValueError("the result is a tuple; take its members, as in `pair = ...; pair[0], pair[1]`")
        return dict(zip(self._expression.result_names, map(as_traced, values), strict=True))

    def in_numpy(self, operands: dict[str, Any]) -> Callable[[], object]:
        # Walking the expression's tree at each call would take longer than a small formula.
        names = self._names_of(operands, Replay())
        self._expression.evaluate(operands, names, expressions.NUMPY)
        return names.run


class _Model(CommandFormula):
    def __init__(self, args: Namespace, needs_data: bool) -> None:
        try:
            from tilefold.onnx import Model
        except ModuleNotFoundError as error:
            raise ValueError(str(error)) from None
        self._model = model = Model(args.expression)
        self._path = Path(args.expression)
        operands = Operands(args.operands, {*model.input_names, *model.symbols}, Hints.of(args), takes_any_name=True)
        inputs, files = operands.values, operands.files
        sizes = {name: inputs.pop(name) for name in sorted(model.symbols.difference(model.input_names) & inputs.keys())}
        for name, size in sizes.items():
            if type(size) is not int or not 0 <= size < 2**63:
                raise ValueError(f"{name} is a dimension of the model; expected a size, as in {name}=8")
        super().__init__("the model", model.arguments(inputs, sizes, allows_specs=not needs_data), files)

    def files(self) -> Iterator[Path]:
        from tilefold.onnx._files import files_of

        yield from super().files()
        yield from files_of(self._path)

    def named_results(self, operands: dict[str, Any]) -> dict[str, Any]:
        return self._model.function(operands)

    def in_numpy(self, operands: dict[str, Any]) -> Callable[[], object]:
        raise TypeError("NumPy runs no ONNX model")


def is_model(text: str) -> bool:
    return text.lower().endswith(".onnx")


def read_formula(args: Namespace, needs_data: bool = False) -> CommandFormula:
    return _Model(args, needs_data) if is_model(args.expression) else _Expression(args)
