"""How calls run: threads, back end, platform and a scan's blocks."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilefold import _core
from tilefold._platforms import PlatformLike, platform_from


def _checked(
    threads: int | None, backend: str | None, platform: PlatformLike | None, block_length: int | None
) -> _core.Options:
    if backend is not None and not isinstance(backend, str):
        raise TypeError(f"backend is {backend!r}; expected a name")
    return _core.Options(threads, backend, None if platform is None else platform_from(platform), block_length)


@contextmanager
def options(
    *,
    threads: int | None = None,
    backend: str | None = None,
    platform: PlatformLike | None = None,
    block_length: int | None = None,
) -> Iterator[None]:
    """Changes options for the calling thread, within a `with` block. On a CPU, none changes a result's bits."""
    previous = _core.change_thread_options(_checked(threads, backend, platform, block_length))
    try:
        yield
    finally:
        _core.restore_thread_options(previous)


def set_options(
    *,
    threads: int | None = None,
    backend: str | None = None,
    platform: PlatformLike | None = None,
    block_length: int | None = None,
) -> None:
    """Changes options for the whole process."""
    _core.set_options(_checked(threads, backend, platform, block_length))
