"""A progress bar that appears only on a terminal, and only once the work has proved long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 0.7


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the amount done so far."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Results are printed above the bar if they share its terminal, and are left alone if they go elsewhere.
    console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
    bar = Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    task = bar.add_task(description, total=total)
    timer = threading.Timer(_DELAY_SECONDS, bar.start)
    timer.start()
    try:
        yield lambda done: bar.update(task, completed=done)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()
