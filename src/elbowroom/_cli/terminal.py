"""What a command shows: results on standard output; progress, warnings and notes on standard error."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console

from elbowroom._errors import ElbowroomWarning
from elbowroom._style import escaped

if TYPE_CHECKING:
    from elbowroom._results.result import Table

_notes: ContextVar[list[str]] = ContextVar("notes")


class Forgiving:
    """A standard stream that keeps its first error rather than raising it, so that the work goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            # Python flushes the stream again as it exits: see "Note on SIGPIPE" in its manual.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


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


def note(messages: Iterable[str]) -> None:
    """Keep the messages for the end of `noting`, so that the answer comes first."""
    _notes.get().extend(messages)


@contextmanager
def noting() -> Iterator[None]:
    """Print warnings at once, and notes at the end, whatever the end. Each message is said once."""
    notes: list[str] = []
    warned = set()

    def show_warning(message: Any, *origin: Any, **stream: Any) -> None:
        if str(message) not in warned:
            warned.add(str(message))
            say(f"Warning: {message}", "yellow")

    keeping = _notes.set(notes)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ElbowroomWarning)
            warnings.showwarning = show_warning
            yield
    finally:
        _notes.reset(keeping)
        for message in dict.fromkeys(notes):
            if message not in warned:
                say(message, "dim")


def show(blocks: Iterable["str | Table"], *, stderr: bool = False) -> None:
    """Print paragraphs and tables. A paragraph that comes first is the answer, and is bold."""
    from rich import box
    from rich.table import Column
    from rich.table import Table as Grid

    console = _console(stderr)
    if not console.is_terminal:
        console.width = 200  # a log file has no edge at which to fold figures
    for place, block in enumerate(blocks):
        if place:
            console.print()
        if isinstance(block, str):
            console.print(_printable(block, console), style=None if place else "bold")
            continue
        header, *rows = (
            [_printable(escaped(c), console) for c in row] for row in (block.header, *block.rows)
        )
        columns = (Column(title, overflow="fold") for title in header)
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False)
        for row in rows:
            grid.add_row(*row)
        console.print(grid, soft_wrap=False)


@contextmanager
def working() -> Iterator[None]:
    """Show progress, and keep what a model prints out of the results."""
    from elbowroom._cli.progress import Bars
    from elbowroom._parallel import display

    bars = Bars(_console(stderr=True))
    watching = display.set(bars)
    try:
        with bars, redirect_stdout(sys.stderr):
            yield
    finally:
        display.reset(watching)
