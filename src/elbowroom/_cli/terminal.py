"""What a command shows: figures on standard output; progress and assumptions on standard error."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from rich.console import Console

from elbowroom._errors import ElbowroomWarning
from elbowroom._style import escaped

if TYPE_CHECKING:
    from elbowroom._result import Table

_said: ContextVar[set[str]] = ContextVar("said")


def _console(stderr: bool) -> Console:
    # Users' names are text, never Rich markup.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.soft_wrap = not console.is_terminal
    return console


def _printable(text: str, console: Console) -> str:
    """Users' labels must neither steer the terminal nor stop at what its encoding lacks."""
    return escaped(text, keep="\n").encode(console.encoding, "backslashreplace").decode(console.encoding)


def say(message: str, style: str | None = None) -> None:
    console = _console(stderr=True)
    console.print(_printable(message, console), style=style)


def note(messages: Iterable[str], prefix: str = "", style: str = "dim") -> None:
    """Say each message once in a run, though it reaches us as a warning and again among a result's notes."""
    said = _said.get(set())
    for message in messages:
        if message not in said:
            said.add(message)
            say(prefix + message, style)


def show(tables: Iterable["Table"], summary: str, *, stderr: bool = False) -> None:
    from rich import box
    from rich.table import Column
    from rich.table import Table as Grid

    console = _console(stderr)
    if not console.is_terminal:
        console.width = 200  # a log file has no edge at which to fold figures
    for table in tables:
        header, *rows = (
            [_printable(escaped(c), console) for c in row] for row in (table.header, *table.rows)
        )
        grid = Grid(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD)
        for row in rows:
            grid.add_row(*row)
        console.print(grid, soft_wrap=False)
    console.print(_printable(summary, console))


@contextmanager
def working() -> Iterator[None]:
    """Draw progress bars, print warnings plainly, and keep what a model prints out of the results."""
    from rich.progress import Progress

    from elbowroom._parallel.progress import display

    def show_warning(message: Any, *origin: Any, **stream: Any) -> None:
        note([str(message)], "Warning: ", "yellow")

    console = _console(stderr=True)
    bars = Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    watching, saying = display.set(bars), _said.set(set())
    try:
        with warnings.catch_warnings(), bars, redirect_stdout(sys.stderr):
            warnings.simplefilter("always", ElbowroomWarning)
            warnings.showwarning = show_warning
            yield
    finally:
        display.reset(watching)
        _said.reset(saying)
