"""Parses the command line, and turns errors into a message and an exit status."""

import argparse
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

import tilefold as fold
from tilefold._cli import commands
from tilefold._cli.formats import FORMATS

_OPERANDS = """\
operands:
  x=data.npy              memory-mapped, so it may be larger than memory
  t=weather.nc:tas        one array of a NetCDF, Zarr, HDF5, .npz or .safetensors file
  p=sales.csv:price       one column of a CSV or Parquet file
  weather.nc              every array that the expression names
  eps=1e-5                a number
  x=float16:4096x4096     only a dtype and a shape; not for run
  batch=8                 a symbolic dimension of an ONNX model

examples:
  tilefold run 'm = mean(x, axis=0); s = std(x, axis=0); m, s' x=data.npy -o stats.npz
  tilefold info weather.nc
  tilefold run 'mean(tas, axis="time")' weather.nc -o mean.nc
  tilefold emit model.onnx batch=8 -o project"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {_one_line(message)} (see --help)\n")


def _one_line(message: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in message).split())


def _add_csv_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether a CSV file starts with names")
    parser.add_argument(
        "--empty-rows", action=argparse.BooleanOptionalAction, help="whether a CSV file's rows of empty cells are data"
    )
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help=". or , for a CSV file that leaves it open"
    )


def _add_emit_options(emit: argparse.ArgumentParser) -> None:
    emit.add_argument("-o", "--output", required=True, metavar="DIRECTORY")
    emit.add_argument("--target", default="ascend950", help="ascend950 (the default), ascend910b, cuda or cpu")
    emit.add_argument("--instruction-sets", metavar="A,B", help="for cpu: some of x86-64, x86-64-v3 and x86-64-v4")
    emit.add_argument("--name", default="formula", help="of the operator (default: formula)")
    emit.add_argument("--dtypes", metavar="A,B", help="an instance for each, in place of the first array's dtype")
    emit.add_argument(
        "--form",
        choices=["direct", "operator", "torch"],
        default="direct",
        help="launched by a program, registered with CANN, or a package for PyTorch",
    )
    emit.add_argument("--gradient", action="store_true", help="with --form torch: register a backward operator too")
    emit.add_argument(
        "--axes", choices=["fixed", "attribute", "input"], default="fixed", help="unless fixed, each call gives its own"
    )
    emit.add_argument("--noop-with-empty-axes", action="store_true", help="an empty list means no axes, not all")
    emit.add_argument(
        "--optional", action="append", default=[], metavar="NAME=FILL", help="an array that a call may leave out"
    )
    emit.add_argument("--overwrite", action="store_true", help="replace files that differ")


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="tilefold",
        description="Array formulas at memory speed.",
        epilog=_OPERANDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tilefold {fold.__version__}")
    group = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        own = group.add_parser(
            function.__name__, help=summary, description=summary, formatter_class=parser.formatter_class
        )
        own.set_defaults(function=function, threads=None, block_length=None)
        return own

    def formula_command(function: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        own = command(function, summary)
        own.epilog = _OPERANDS
        own.add_argument(
            "expression",
            nargs="?" if function is commands.bench else None,
            help="a formula in NumPy's and Tilefold's functions, or a .onnx file",
        )
        own.add_argument("operands", nargs="*", default=[], metavar="NAME=VALUE", help="see below")
        own.add_argument("--dims", action="append", default=[], metavar="NAME=A,B", help="name an operand's dimensions")
        _add_csv_options(own)
        own.add_argument("--threads", type=int, metavar="N", help="instead of one for each core")
        own.add_argument("--block-length", type=int, metavar="N", help="the elements in each block of a scan")
        return own

    run = formula_command(commands.run, "evaluate an expression on files")
    run.add_argument("-o", "--output", metavar="FILE", help="in any of the operands' formats; without one, print")
    info = command(commands.info, "list the arrays in a file")
    info.add_argument("file")
    _add_csv_options(info)
    explain = formula_command(commands.explain, "show how an expression would run, and why")
    explain.add_argument("--platform", default="host", help="a name, a .toml file, or one of CANN's .ini files")
    explain.add_argument("--details", action="store_true", help="show tiles, loops and local memory")
    explain.add_argument("--svg", metavar="FILE", help="also draw the plan")
    tune = formula_command(commands.tune, "time the best tilings on this machine, and keep the winner")
    tune.add_argument("--candidates", type=int, default=8, metavar="N", help="for each kernel (default: 8)")
    tune.add_argument("--samples", type=int, default=15, metavar="N", help="of each candidate (default: 15)")
    bench = formula_command(commands.bench, "time an expression, or a few typical ones, beside NumPy")
    _add_emit_options(formula_command(commands.emit, "write an expression as a project for a device"))
    simulate = command(commands.simulate, "run a direct-launch Ascend C project on the model of the device")
    simulate.add_argument("project", help="a directory, or one source file")
    simulate.add_argument("arguments", nargs="*", default=[], help="for its main")
    simulate.add_argument(
        "--platform", help="a name, a .toml file, or one of CANN's .ini files (default: the project's)"
    )
    platforms = command(commands.platforms, "list the built-in platforms, or print one as a .toml file")
    platforms.add_argument("platform", nargs="?", help="a name or a file")
    cache = command(commands.cache, "show or clear the compiled kernels and the tunings")
    cache.add_argument("action", nargs="?", choices=["info", "clear", "clear-tunings"], default="info")
    for own in (run, info, explain, bench, platforms):
        own.add_argument("--json", action="store_true", help="print JSON")
    return parser, group.choices


def _parse(words: list[str]) -> argparse.Namespace:
    parser, by_name = _parsers()
    if not words or words[0] not in by_name:
        return parser.parse_args(words)
    return by_name[words[0]].parse_intermixed_args([" " + word if _is_negation(word) else word for word in words[1:]])


def _is_negation(word: str) -> bool:
    """An expression may start with a minus, and a space in front then keeps it from looking like an option."""
    is_output = word.startswith("-o") and word.endswith(tuple(FORMATS))
    return not is_output and re.fullmatch(r"-(?!-[a-z]|-$|[ho]$).+", word, re.DOTALL) is not None


def _message_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) and not str(error):
        return "there is not enough memory"
    if isinstance(error, RecursionError):
        return "the expression is nested too deeply"
    # A tracing error ends with a line of Python source, which here is ours and not the user's.
    return re.sub("^the (expression|model): ", "", str(error).partition("\n  /")[0]) or type(error).__name__


def _stop(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def main(words: list[str] | None = None) -> int:
    args = _parse(sys.argv[1:] if words is None else words)
    if words is None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _stop)
    try:
        fold.set_options(threads=args.threads, block_length=args.block_length)
        # Tilefold warns of nothing, but NumPy would, of the constants in an expression.
        with warnings.catch_warnings(action="ignore"):
            args.function(args)
        print(end="", flush=True)
    except KeyboardInterrupt as interrupt:
        print("tilefold: stopped", file=sys.stderr, flush=True)
        # A kernel may still be running on memory that an orderly exit would unmap.
        os._exit(128 + (interrupt.args[0] if interrupt.args else signal.SIGINT))
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except fold.DeviceFault as fault:
        print("tilefold:", "\n  ".join(map(_one_line, _message_of(fault).splitlines())), file=sys.stderr)
        return 1
    except Exception as error:
        print(f"tilefold: {_one_line(_message_of(error))}", file=sys.stderr)
        return 1
    return 0
