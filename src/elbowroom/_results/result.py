"""What every result offers: words, tables, a plot and JSON."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, TextArray
from elbowroom._results.figures import Declared
from elbowroom._results.records import Record
from elbowroom._statistics import rank_of
from elbowroom._style import count, escaped, figure
from elbowroom._version import VERSION

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"

_SHOWN_ROWS = 20  # in a table of rows
_TOLD = 4  # figures in an answer
_QUARTILES = {"least": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "greatest": 1}


class Status(StrEnum):
    """What a row's figure is, in any measurement. A result's `status` holds these as plain words.

    >>> from elbowroom import LinearModel, adversarial_distance
    >>> (adversarial_distance(LinearModel([1.0]), [[2.0]]).status == Status.EXACT).tolist()
    [True]
    """

    EXACT = "exact"
    """From a closed form, a proof, or trying every case."""
    CLOSED = "closed"
    """A proof and an attack agree on the figure to 0.1%. `lower` and the figure are the two ends."""
    COMPUTED = "computed"
    """From a linear model's weights, by a numerical integral or series that is close to exact."""
    ESTIMATE = "estimate"
    """Sampled. The result gives its interval, or says which way it errs."""
    PREDICTED = "predicted"
    """From the fast noise method's few hundred queries, with a wide interval."""
    RAYS_RETURN = "rays return"
    """More noise can restore the prediction, so scales were tested one by one; the interval is wider."""
    UPPER_BOUND = "upper bound"
    """The true figure is this or less."""
    LOWER_BOUND = "lower bound"
    """The true figure is this or more, at the result's confidence."""
    ABSTAINED = "abstained"
    """No class had a clear majority under the noise. The radius is 0."""
    NOT_FLAT = "not flat"
    """The boundary strays by its whole distance or more, so the theorems say nothing. Gamma is 1."""
    NOT_FOUND = "not found"
    """The search ended without what it looked for. A distance, a radius or a depth is then inf."""
    UNDEFINED = "noise undefined"
    """The noise has no distribution at this row. The figure is NaN."""
    MODEL_FAILED = "model failed"
    """The model raised, or answered NaN. The figure is NaN."""


def caveats(status: TextArray, words: dict[Status, str]) -> list[str]:
    """A sentence on the rows of each status that has `words`, and on those where the model failed."""
    return [
        f"For {np.sum(status == kind):,} of {count(len(status), 'row')} {text}."
        for kind, text in (words | {Status.MODEL_FAILED: "the model failed"}).items()
        if kind in status
    ]


def ranked_rows(values: FloatArray) -> dict[str, int]:
    """The rows at the ends and quartiles of `values`, NaN aside."""
    order = np.argsort(values, kind="stable")[: np.sum(~np.isnan(values))]
    if len(order) == 0:
        return {}
    shares = _QUARTILES if len(order) > 1 else {"only row": 1}
    return {name: int(order[rank_of(share, len(order)) - 1]) for name, share in shares.items()}


def ends_or_all(order: IntArray) -> IntArray:
    """Which of some ordered figures an answer gives. The table has them all."""
    return order if len(order) <= _TOLD else order[[0, -1]]


def frame_of(columns: Any) -> Frame:
    import pandas as pd  # slow to import

    return pd.DataFrame(columns)


def distinct(*notes: tuple[str, ...]) -> tuple[str, ...]:
    """The notes of several results, each once."""
    return tuple(dict.fromkeys(note for group in notes for note in group if note))


@dataclass(frozen=True)
class Table:
    """A few lines of formatted text, for the terminal, notebooks and the report.

    Attributes:
        header: The columns' titles.
        rows: The cells of each line. Their wording may change between versions.

    >>> Table(("budget", "ceiling"), (("0.5", "75%"),)).rows[0]
    ('0.5', '75%')
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @staticmethod
    def of_columns(columns: dict[str, Any]) -> "Table":
        """From columns of text.

        Args:
            columns: Each column's cells, by its title.

        Returns:
            A table with a line for each cell of a column.

        >>> Table.of_columns({"budget": ["0.5", "1"], "ceiling": ["75%", "50%"]}).rows
        (('0.5', '75%'), ('1', '50%'))
        """
        return Table(tuple(columns), tuple(zip(*columns.values(), strict=True)))

    @staticmethod
    def _of_figures(figures: Sequence[Declared]) -> "Table":
        """From the declared figures that have a title."""
        columns = {str(declared.title): declared.cells() for declared in figures}
        return Table.of_columns({title: cells for title, cells in columns.items() if cells is not None})

    @staticmethod
    def of_rows(columns: dict[str, Any]) -> "Table":
        """From figures for each row of some data.

        Args:
            columns: Arrays of numbers or words, by their titles.

        Returns:
            A table that numbers the first rows, and counts the rest.

        >>> Table.of_rows({"radius": [0.12345]}).rows
        (('0', '0.123'),)
        """
        n = len(next(iter(columns.values())))
        lines = [
            (str(row), *(v[row] if isinstance(v[row], str) else figure(v[row]) for v in columns.values()))
            for row in range(min(n, _SHOWN_ROWS))
        ]
        more = [(f"+{n - _SHOWN_ROWS:,} more", *[""] * len(columns))] if n > _SHOWN_ROWS else []
        return Table(("row", *columns), (*lines, *more))

    def text(self) -> str:
        """Lay the table out for a terminal.

        Returns:
            Lines of aligned columns, with control characters escaped.

        >>> print(Table(("budget", "ceiling"), (("0.5", "75%"),)).text())
        budget  ceiling
        0.5     75%
        """
        lines = [[*map(escaped, line)] for line in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def html(self) -> str:
        """Lay the table out for a page.

        Returns:
            One HTML element, in which the cells stay text.

        >>> "<td>a&lt;b</td>" in Table(("label",), (("a<b",),)).html()
        True
        """

        def line(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Record, ABC):
    """A measurement, with what is needed to repeat it. Every measurement returns one of its subclasses.

    A result also keeps the settings of its call under the arguments' names, such as `norm`, `bounds`,
    `confidence` and `effort`. Its feature rules, where it has any, are `rules`.

    Attributes:
        method: How the figures were obtained.
        seed: The seed of the call, or None where nothing is random.
        notes: Its assumptions and warnings, as sentences.
        version: The version of elbowroom that made it.
        with_examples: Whether its JSON, CSV and report may hold the data's cells, ids, pictures and points.
            It is the measurement's `examples`, and True of a result that was loaded.

    >>> from elbowroom import accuracy_ceiling
    >>> isinstance(accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1), Result)
    True
    """

    _PER_ROW: ClassVar[bool] = True  # whether its columns run over the data's rows, or over budgets or levels

    method: str
    seed: int | None
    notes: tuple[str, ...] = ()
    version: str = VERSION
    with_examples: bool = field(default=False, metadata={"saved": False, "once loaded": True})

    def _to_share(self) -> Self:
        return self if self.with_examples else self._without_examples()

    @abstractmethod
    def _columns(self) -> Sequence[Declared]:
        """Each of its figures, declared once, in the order of the frame and the table."""

    @abstractmethod
    def answer(self) -> str:
        """What was found, in one or two plain sentences. Every display of the result opens with it.

        Returns:
            The sentences, which can be read without the table.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]]).answer()
        'The row changes its prediction within an l2 distance of 2.'
        """

    def _details(self) -> list[str]:
        """The sentences that follow the tables: what kind of figures they are, and what was assumed."""
        return []

    def summary(self) -> str:
        """The `answer`, then what kind of figures it rests on and what was assumed.

        Returns:
            The text that `print(result)` shows with the tables. Its wording may change between versions.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]]).summary().split(". ")[1]
        'The distances are exact'
        """
        return " ".join([self.answer(), *self._details()])

    def _blocks(self) -> list[str | Table]:
        """What every display shows, in order. The notes follow."""
        answer = self.answer()
        blocks: list[str | Table] = [answer, *self.tables(), self.summary().removeprefix(answer).strip()]
        return [block for block in blocks if block]

    def table(self) -> Table:
        """The main figures, formatted, in a screenful at most.

        Returns:
            A table with a `header` and `rows` of text. Its `text()` and `html()` lay it out.

        >>> from elbowroom import accuracy_ceiling
        >>> result = accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=[0.25, 1])
        >>> [row[0] for row in result.table().rows]
        ['0.25', '1']
        """
        table = Table._of_figures(self._columns())
        if self._PER_ROW:
            return Table.of_rows(dict(zip(table.header, zip(*table.rows, strict=True), strict=True)))
        return table

    def tables(self) -> tuple[Table, ...]:
        """`table()`, and any that belong beside it.

        Returns:
            The tables that `print(result)` shows, in order.

        >>> from elbowroom import accuracy_ceiling
        >>> result = accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=[0.25, 1])
        >>> result.tables()[0] == result.table()
        True
        """
        return (self.table(),)

    def to_frame(self) -> Frame:
        """Every row's (or budget's) figures in full precision.

        Returns:
            A pandas frame, which is what `write_csv` writes. Its `attrs["kinds"]` says of each measured
            column whether it is exact, a bound, an estimate or a confidence limit.

        >>> from elbowroom import accuracy_ceiling
        >>> result = accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=[0.25, 1])
        >>> result.to_frame()["ceiling"].tolist()
        [1.0, 0.5]
        """
        figures = [part for declared in self._columns() for part in declared.parts()]
        frame = frame_of({part.name: part.values for part in figures})
        frame.attrs["kinds"] = {part.name: part.kind.word for part in figures if part.kind is not None}
        return frame.rename_axis("row") if self._PER_ROW else frame

    @abstractmethod
    def plot(self, ax: Any = None) -> Any:
        """Draw the main figures.

        Args:
            ax: The Matplotlib axes to draw on. New ones are made by default.

        Returns:
            The axes.

        >>> from elbowroom import accuracy_ceiling
        >>> result = accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=[0.25, 1])
        >>> result.plot().figure.savefig("ceiling.png")
        """

    def __repr__(self) -> str:
        blocks = filter(None, [*self._blocks(), "\n".join(self.notes)])
        return "\n\n".join(escaped(b, "\n") if isinstance(b, str) else b.text() for b in blocks)

    def _repr_html_(self) -> str:
        def paragraphs(text: str) -> str:
            return "".join(f"<p>{html.escape(line)}</p>" for line in text.splitlines())

        return "".join(
            paragraphs(b) if isinstance(b, str) else b.html() for b in [*self._blocks(), *self.notes]
        )
