"""Where a reduction goes when one of its arrays is not a plain `numpy.ndarray`, or a keyword is not NumPy's."""

from typing import Any

import numpy as np

from tilefold import _arrays, _core, _numpy, _origins, _recording, _tables, _tensors, _torch_spellings
from tilefold._fuse import Traces
from tilefold._operations import as_data
from tilefold._tracing import Traced, check_aligned, exported

_SIMPLE = {"x", "axis", "keepdims"}


def _has_nan_for_null(value: Any, data: Any) -> bool:
    kind = _tables.kind_of(value)
    return kind is not None and kind.library == "pandas" and data.dtype.kind == "f"


def _skipping_nan(name: str, x: _arrays.Imported) -> tuple[str, _arrays.Imported]:
    """A reduction that skips NaN by itself needs no mask, and so no second pass."""
    if name.startswith("nan") or hasattr(_core, f"nan{name}"):
        return f"nan{name.removeprefix('nan')}", x
    return name, x._replace(skipped=np.isnan(x.data) if x.skipped is None else np.isnan(x.data) | x.skipped)


@_tensors.hidden_from_dynamo
def dispatch(name: str, arguments: dict[str, Any]) -> Any:
    """`arguments` has all that the caller gave, so an `axis` of None differs from none at all."""
    arguments = _torch_spellings.respelled(name, arguments)
    if arguments.keys() <= _SIMPLE and _tensors.is_tensor(arguments["x"]) and _recording.active.recording is None:
        # A short cut for the commonest call that comes here.
        arguments["x"] = _tensors.tensor_data(arguments["x"], f"{name}: x")
        return _tensors.to_tensor(_core.run(name, arguments, None))
    if "axis" not in arguments:
        _origins.check_no_table(name, arguments["x"])
    arguments = {key: value for key, value in arguments.items() if value is not None or key == "x"}
    if any(isinstance(value, Traced) for value in arguments.values()):
        check_aligned(arguments["x"], arguments.get("where"))
        result = _numpy.reduction(name, arguments)
        return result if "out" in arguments else exported(result, arguments.values())
    if isinstance(arguments["x"], np.matrix) and ("axis" not in arguments or arguments.get("keepdims")):
        # Only then does its own reduction have the shape that an array's has.
        arguments["x"] = np.asarray(arguments["x"])
    if "dtype" in arguments:
        arguments["dtype"] = _arrays.import_dtype(arguments["dtype"])
    if "where" in arguments:
        _origins.check_aligned(name, (arguments["x"], arguments["where"]), [])
        arguments["where"] = _arrays.import_mask(arguments["where"], f"{name}: where")
    if _arrays.is_lazy(arguments["x"]) or _arrays.is_lazy(arguments.get("where")):
        out = arguments.pop("out", None)
        arguments["x"] = as_data(arguments["x"])
        arguments["axis"] = _arrays.as_axes(arguments.get("axis"))
        return Traces(name, lambda given: _numpy.reduction(name, given)).run((arguments,), out)

    x = _arrays.import_array(arguments["x"], f"{name}: x")
    if _has_nan_for_null(arguments["x"], x.data):
        name, x = _skipping_nan(name, x)
    arguments["x"] = x.data
    if "out" not in arguments:
        result = _core.run(name, arguments, x.skipped)
        return x.export(result) if x.export else result

    out = arguments["out"]
    arguments["out"] = _arrays.import_output(out, f"{name}: out")
    _core.run(name, arguments, x.skipped)
    _arrays.note_written(out)
    return out
