"""Where a reduction goes when one of its arrays is not a plain `numpy.ndarray`."""

from typing import Any

from tilefold import _arrays, _core
from tilefold._tracing import Traced


def dispatch(name: str, arguments: dict[str, Any]) -> Any:
    if "dtype" in arguments:
        arguments["dtype"] = _arrays.import_dtype(arguments["dtype"])
    for value in arguments.values():
        if isinstance(value, Traced):
            return value.trace.record(name, arguments)

    x = _arrays.import_array(arguments["x"], f"{name}: x")
    arguments["x"] = x.data
    if "where" in arguments:
        arguments["where"] = _arrays.import_mask(arguments["where"], f"{name}: where")
    if "out" not in arguments:
        return x.export(_core.run(name, arguments, x.skipped))

    out = arguments["out"]
    arguments["out"] = _arrays.import_output(out, f"{name}: out")
    _core.run(name, arguments, x.skipped)
    _arrays.note_written(out)
    return out
