"""A progress bar on standard error, where that is a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, is_shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the fraction done. The bar is drawn only in that call, so it disturbs no timing."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    is_shown = is_shown and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, auto_refresh=False, transient=True, disable=not is_shown) as bar:
        task = bar.add_task(label, total=100)

        def show(done: float) -> None:
            if int(100 * done) != bar.tasks[0].completed:
                bar.update(task, completed=int(100 * done), refresh=True)

        yield show
