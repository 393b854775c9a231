"""A result declares each of its figures once, and its frame, CSV, table and report follow from that.

To give a result a new figure, add one `Figure` to the list that its `_columns` returns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from elbowroom._arrays import TextArray
from elbowroom._style import bracket, figure, percent

_SHARES = bracket  # the usual format of a `Range`, whose own `bracket` hides that name


class FigureKind(Enum):
    """How a figure stands to the true value."""

    EXACT = "exact", "true of the rows measured, up to rounding"
    UPPER_BOUND = "upper bound", "the true value is this or less"
    LOWER_BOUND = "lower bound", "the true value is this or more"
    ESTIMATE = "estimate", "from sampling or a formula, and may err either way"
    LOWER_LIMIT = "lower confidence limit", "the true value is this or more, at the result's confidence"
    UPPER_LIMIT = "upper confidence limit", "the true value is this or less, at the result's confidence"

    def __init__(self, word: str, meaning: str) -> None:
        self.word = word
        self.meaning = meaning

    @staticmethod
    def of(status: TextArray, otherwise: "FigureKind") -> "FigureKind":
        """The kind of a figure that has a `status` for each row: it is exact only if every row's is."""
        return FigureKind.EXACT if np.all(status == "exact") else otherwise


def plain(value: Any) -> str:
    """Words as they are, and numbers to three significant digits."""
    return value if isinstance(value, str) else figure(value)


@dataclass(frozen=True)
class Figure:
    """One column of a result: a value for each row of the data, or for each budget or level.

    Attributes:
        name: Its name in the frame and the CSV. None keeps it out of them.
        values: None, for what was not measured, leaves it out everywhere.
        kind: None for what is no measurement, such as a label, a budget or a count of queries.
        format: From one value to its cell in a table.
        title: Its heading in the table and the report. None keeps it out of them.
        remarks: Small print under each of its cells in the report.
    """

    name: str | None
    values: Any
    kind: FigureKind | None = None
    format: Callable[[Any], str] = plain
    title: str | None = None
    remarks: Sequence[str] | None = None

    def parts(self) -> list["Figure"]:
        """What it adds to the frame. Values with a second axis, as of several outputs, add several."""
        if self.name is None or self.values is None:
            return []
        if getattr(self.values, "ndim", 1) == 1:
            return [self]
        if self.values.shape[1] == 1:
            return [replace(self, values=self.values[:, 0])]
        return [
            replace(self, name=f"{self.name}_{j}", values=column) for j, column in enumerate(self.values.T)
        ]

    def cells(self) -> list[str] | None:
        """What it adds to the table."""
        if self.title is None or self.values is None:
            return None
        return [self.format(value) for value in self.values]


@dataclass(frozen=True)
class Range:
    """Two figures that share one cell of a table, as "a to b". `bracket` and `interval` make one."""

    lower: Figure
    upper: Figure
    title: str | None
    format: Callable[[Any, Any], str] = _SHARES

    @staticmethod
    def bracket(
        lower: Any,
        upper: Any,
        title: str | None,
        names: tuple[str | None, str | None] = ("lower", "upper"),
        format: Callable[[Any, Any], str] = _SHARES,
    ) -> "Range":
        """A proved end and a found one, which enclose the true value on the rows measured."""
        if np.array_equal(lower, upper):
            kinds = FigureKind.EXACT, FigureKind.EXACT
        else:
            kinds = FigureKind.LOWER_BOUND, FigureKind.UPPER_BOUND
        return Range(Figure(names[0], lower, kinds[0]), Figure(names[1], upper, kinds[1]), title, format)

    @staticmethod
    def interval(
        lower: Any,
        upper: Any,
        confidence: float,
        names: tuple[str | None, str | None] = ("lower", "upper"),
        format: Callable[[Any, Any], str] = _SHARES,
    ) -> "Range":
        """The confidence interval of the figure before it, under which the report prints it."""
        return Range(
            Figure(names[0], lower, FigureKind.LOWER_LIMIT),
            Figure(names[1], upper, FigureKind.UPPER_LIMIT),
            f"{percent(confidence, 0)} interval",
            format,
        )

    @property
    def is_interval(self) -> bool:
        return self.upper.kind is FigureKind.UPPER_LIMIT

    @property
    def kind(self) -> FigureKind | None:
        """None where the cells show two ends, which speak for themselves."""
        if self.is_interval:
            return None
        if self.upper.kind is FigureKind.EXACT or not np.any(self.lower.values):
            return self.upper.kind
        return None

    def parts(self) -> list[Figure]:
        return [*self.lower.parts(), *self.upper.parts()]

    def cells(self) -> list[str] | None:
        if self.title is None:
            return None
        return [self.format(*ends) for ends in zip(self.lower.values, self.upper.values, strict=True)]


Declared: TypeAlias = Figure | Range
