"""The progress bar, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str | None, n_epochs: int, n_done: int = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each epoch's loss. The bar shows only in a terminal or a notebook."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    if label is None or not (screen.is_terminal or screen.is_jupyter):
        yield lambda loss: None
        return
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("loss {task.fields[loss]:.4f}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=screen, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=n_epochs, completed=n_done, loss=float("nan"))
        yield lambda loss: bar.update(task, advance=1, loss=loss)
