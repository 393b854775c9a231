"""Progress of long work. The library only announces it; the command line draws it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# A rich.progress.Progress, when someone is watching.
display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def progress(label: str, total: float, unit: str = "steps") -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar of `total` steps, which are counted in `unit`."""
    bars = display.get()
    if bars is None or not label:
        yield lambda steps: None
        return
    task = bars.add_task(label, total=total, unit=unit)
    try:
        yield lambda steps: bars.advance(task, steps)
    finally:
        bars.remove_task(task)
