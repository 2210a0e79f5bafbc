"""Checks that a cluster can run Tilefold's tasks. Dask would only say that it failed to deserialise a graph."""

import sys
import weakref
from typing import Any

from tilefold import _core

_checked: weakref.WeakSet[Any] = weakref.WeakSet()


def check_scheduler(name: str) -> None:
    """Asks the scheduler of the current client, if there is one, once."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return
    try:
        client = distributed.default_client()
    except ValueError:
        return
    if client in _checked or client.asynchronous:
        return

    # A nested function is pickled by value, and so needs no Tilefold where it runs.
    def version_there() -> str | None:
        try:
            return str(__import__("tilefold").__version__)
        except ImportError:
            return None

    if (version := client.run_on_scheduler(version_there)) != _core.__version__:
        has = "lacks Tilefold" if version is None else f"has Tilefold {version}"
        raise RuntimeError(
            f"{name}: Dask's scheduler {has}; install Tilefold {_core.__version__} there, and on the workers"
        )
    _checked.add(client)
