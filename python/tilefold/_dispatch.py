"""Where a reduction goes when one of its arrays is not a plain `numpy.ndarray`."""

from typing import Any

from tilefold import _arrays, _core, _numpy
from tilefold._fuse import Traces
from tilefold._tracing import Traced


def dispatch(name: str, arguments: dict[str, Any]) -> Any:
    if any(isinstance(value, Traced) for value in arguments.values()):
        return _numpy.reduction(name, arguments)
    if "dtype" in arguments:
        arguments["dtype"] = _arrays.import_dtype(arguments["dtype"])
    if "where" in arguments:
        arguments["where"] = _arrays.import_mask(arguments["where"], f"{name}: where")
    if _arrays.is_lazy(arguments["x"]) or _arrays.is_lazy(arguments.get("where")):
        out = arguments.pop("out", None)
        arguments["axis"] = _arrays.as_axes(arguments.get("axis"))
        return Traces(name, lambda given: _numpy.reduction(name, given)).run((arguments,), out)

    x = _arrays.import_array(arguments["x"], f"{name}: x")
    arguments["x"] = x.data
    if "out" not in arguments:
        result = _core.run(name, arguments, x.skipped)
        return x.export(result) if x.export else result

    out = arguments["out"]
    arguments["out"] = _arrays.import_output(out, f"{name}: out")
    _core.run(name, arguments, x.skipped)
    _arrays.note_written(out)
    return out
