"""Means over a result's rows, with intervals: over all of them, by class, or by the user's own groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, LabelArray, TextArray, to_numpy
from elbowroom._errors import InputError
from elbowroom._results.figures import Declared
from elbowroom._results.result import Frame, Table, frame_of
from elbowroom._statistics import class_weights, mean_upper

_MOST_GROUPS = 1000  # more are ids or amounts rather than groups, and each costs an interval
_EMPTY = "(empty)"
_ENOUGH_ROWS = 20  # to judge a class: with fewer, the interval of its share can be 45 points wide
_IMBALANCE = 3  # beyond this ratio of rows, the commonest class can hide what happens to another


def is_imbalanced(classes: LabelArray) -> bool:
    """Whether the commonest class has over three times the rows of another that has enough to be judged.

    >>> is_imbalanced(np.repeat([0, 1], [100, 30])), is_imbalanced(np.repeat([0, 1], [100, 3]))
    (True, False)
    """
    counts = np.unique(classes, return_counts=True)[1]
    judged = counts[counts >= _ENOUGH_ROWS]
    return len(judged) > 1 and bool(judged.max() > _IMBALANCE * judged.min())


def upper_limit(
    values: FloatArray,
    top: float,
    error: float,
    clusters: IntArray | None,
    classes: LabelArray | None,
    repeats: float = 1,
    largest: int = 1,
) -> float:
    """`mean_upper`; or, with `classes`, that of the mean of the classes' means.

    Each class's weight is then fixed, so only the spread inside a class is sampling error. The classes that
    have enough rows to place their means are therefore moved onto one mean, and `top` moves with the lowest.
    """
    values = np.asarray(values, float)
    if classes is None or (classes == classes[0]).all():
        return mean_upper(values, top, error, repeats, clusters=clusters, largest=largest)
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    draws = counts
    if clusters is not None:
        draws = np.bincount(np.unique(np.stack([codes, clusters]), axis=1)[0])
    placed = draws >= _ENOUGH_ROWS
    moved, moved_top = values, top
    if placed.any():
        means = np.bincount(codes, values) / counts
        widening = np.sqrt(draws / np.maximum(draws - 1, 1))  # Bessel's correction
        common = means[placed].mean()
        moved = np.where(placed[codes], common + (values - means[codes]) * widening[codes], values)
        moved_top = max(top, common + ((top - means) * widening)[placed].max())
    weights = class_weights(classes)
    return min(
        top, mean_upper(moved, moved_top, error, repeats, clusters=clusters, weights=weights, largest=largest)
    )


def group_names(values: Any, origin: str) -> Any:
    """Each row's group, from a column that `origin` names in an error."""
    empty = frame_of(values).isna().to_numpy()[:, 0]
    if values.dtype == object or empty.any():  # mixed kinds of values have no order
        values = np.where(empty, _EMPTY, values.astype(str))
    if (n_groups := len(np.unique(values))) > _MOST_GROUPS:
        raise InputError(
            f"{origin} has {n_groups:,} distinct values, and the limit is {_MOST_GROUPS:,}. Put amounts into "
            "bands first, as pandas.cut does."
        )
    return values


@dataclass(frozen=True)
class RowSet:
    """Some rows of a result, and how a mean over them is taken. Values are given for all of its rows.

    Attributes:
        numbers: The rows that belong to the set.
        classes: (n,) what each row's class is called.
        clusters: (n,) rows with one number are copies, which an interval counts as one draw.
        balanced: Whether each class in the set weighs the same. Otherwise each row does.
    """

    numbers: IntArray
    classes: TextArray
    clusters: IntArray | None
    balanced: bool
    confidence: float

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def weights(self) -> FloatArray | None:
        return class_weights(self.classes[self.numbers]) if self.balanced else None

    def mean(self, values: Any) -> Any:
        """Of (n,) values, or of each column of (n, k) values."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        # Summed alike, so that a share of all rows is exactly 1.
        return np.ascontiguousarray(values[self.numbers].T * weights).sum(axis=-1) / weights.sum()

    def interval(self, values: Any, least: float = 0.0) -> tuple[FloatArray, FloatArray]:
        """The (k,) lower and upper limits of `mean`, for (n, k) values between `least` and 1."""
        clusters = None if self.clusters is None else self.clusters[self.numbers]
        classes = self.classes[self.numbers] if self.balanced else None
        error = (1 - self.confidence) / 2
        columns = np.asarray(values[self.numbers], float).T
        lower = [0.0 - upper_limit(-column, -least, error, clusters, classes) for column in columns]
        upper = [upper_limit(column, 1.0, error, clusters, classes) for column in columns]
        return np.array(lower), np.array(upper)

    def by_class(self) -> dict[Any, "RowSet"]:
        return self._split(self.classes)

    @property
    def uneven(self) -> bool:
        """Whether the classes matter one by one, so that an answer names the worst."""
        return self.balanced or is_imbalanced(self.classes[self.numbers])

    def worst_class(self, values: FloatArray) -> tuple[str, "RowSet"]:
        """The class with the lowest mean of (n,) values, among those with enough rows to be judged."""
        classes = self.by_class()
        judged = [name for name, rows in classes.items() if len(rows) >= _ENOUGH_ROWS]
        if len(judged) < 2:
            judged = list(classes)
        worst = min(judged, key=lambda name: classes[name].mean(values))
        return str(worst), classes[worst]

    def by(self, groups: Any) -> dict[Any, "RowSet"]:
        """From one value for each of the result's rows, in their order. Empty cells form a group."""
        values = to_numpy(groups)
        if values.shape != self.classes.shape:
            found = f"is {groups!r}" if values.ndim == 0 else f"has shape {values.shape}"
            raise InputError(
                f"groups {found}, but must hold one value for each of the {len(self.classes):,} rows that "
                "were measured, such as frame['region']."
            )
        return self._split(group_names(values, "groups"))

    def _split(self, values: Any) -> dict[Any, "RowSet"]:
        own = values[self.numbers]
        return {name: replace(self, numbers=self.numbers[own == name]) for name in np.unique(own)}


def frame_by(title: str, groups: dict[Any, RowSet], declare: Callable[[RowSet], list[Declared]]) -> Frame:
    """A line for each group and each budget or level. `declare` gives one group's figures, a value a line."""
    blocks = [[part for figure in declare(rows) for part in figure.parts()] for rows in groups.values()]
    columns = {title: np.repeat(list(groups), len(blocks[0][0].values))}
    kinds = {}
    for parts in zip(*blocks, strict=True):
        name = str(parts[0].name)
        columns[name] = np.concatenate([part.values for part in parts])
        words = sorted({part.kind.word for part in parts if part.kind is not None})
        if words:  # a column that is exact in some groups only is a bound
            kinds[name] = words[-1]
    frame = frame_of(columns)
    frame.attrs["kinds"] = kinds
    return frame


def table_by(title: str, groups: dict[Any, RowSet], declare: Callable[[RowSet], list[Declared]]) -> Table:
    """The lines of `frame_by`, formatted: the figures that have a title."""
    tables = {name: Table._of_figures(declare(rows)) for name, rows in groups.items()}
    header = next(iter(tables.values())).header
    lines = [
        (f"{name:.15g}" if isinstance(name, float) else str(name), *line)
        for name, table in tables.items()
        for line in table.rows
    ]
    return Table((title, *header), tuple(lines))
