"""What every result offers: words, tables, a plot and JSON."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from elbowroom._records import Record
from elbowroom._style import figure
from elbowroom._version import VERSION

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 20


@dataclass(frozen=True)
class Table:
    """A few lines of formatted text, for the terminal, notebooks and the report."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @staticmethod
    def of_rows(columns: dict[str, Any]) -> "Table":
        """A line for each of the first rows, from arrays of numbers or words."""
        n = len(next(iter(columns.values())))
        lines = [
            (str(row), *(v[row] if isinstance(v[row], str) else figure(v[row]) for v in columns.values()))
            for row in range(min(n, _SHOWN_ROWS))
        ]
        more = [(f"+{n - _SHOWN_ROWS:,} more", *[""] * len(columns))] if n > _SHOWN_ROWS else []
        return Table(("row", *columns), (*lines, *more))

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def html(self) -> str:
        def line(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Record, ABC):
    """A measurement, with what is needed to repeat it. `notes` holds its assumptions and warnings."""

    method: str
    seed: int | None
    notes: tuple[str, ...] = ()
    version: str = VERSION

    @abstractmethod
    def summary(self) -> str:
        """What the figures mean, in plain sentences."""

    @abstractmethod
    def table(self) -> Table:
        """The main figures, formatted, in a screenful at most."""

    def tables(self) -> tuple[Table, ...]:
        """`table()`, and any that belong beside it."""
        return (self.table(),)

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """Every row's (or budget's) figures as a pandas frame."""

    @abstractmethod
    def plot(self, ax: Any = None) -> Any:
        """Draw on Matplotlib axes, new ones by default, and return them."""

    def __repr__(self) -> str:
        return "\n".join([type(self).__name__, *map(Table.text, self.tables()), self.summary()])

    def _repr_html_(self) -> str:
        paragraphs = (f"<p>{html.escape(line)}</p>" for line in self.summary().splitlines())
        return "".join([*map(Table.html, self.tables()), *paragraphs])
