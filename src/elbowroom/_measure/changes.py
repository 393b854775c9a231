"""Adversarial points in the data's own terms: as its rows, in words, and by the features that they use."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import EMPTY, Column, Dataset
from elbowroom._data.dataset import BLOCK_BYTES
from elbowroom._data.table import spelt_change
from elbowroom._errors import InputError
from elbowroom._norm import Norm
from elbowroom._results.records import Record
from elbowroom._results.result import Frame, Table, frame_of
from elbowroom._spec import Perturbation, Rules
from elbowroom._style import enumerated, percent

_TOLD_FEATURES = 12  # of a row's changes, in words
_RANKED_FEATURES = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Given(Record):
    """The rows as their user gave them.

    Attributes:
        before: (n, n_features) as stored, but without any rescaling.
        after: The points likewise, where rescaling makes them more than a multiple of the result's.
        index: A pandas frame's index. Results are saved without it.
        divisor, spread, columns, feature_names: The data's.
    """

    before: NDArray[Any]
    after: FloatArray | None
    dtype: str
    divisor: float
    spread: FloatArray | None
    columns: tuple[Column, ...] | None
    feature_names: tuple[str, ...] | None
    index: Any = field(default=None, metadata={"saved": False})

    @staticmethod
    def of(data: Dataset, points: FloatArray) -> "Given":
        rescaled, flat = data.spread is not None, points.reshape(len(data), -1)
        before = data.unscaled(data.read()) if rescaled else data.stored()
        return Given(
            before=before.copy() if before.nbytes < BLOCK_BYTES else before,  # large data is not doubled
            after=data.unscaled(flat) if rescaled else None,
            dtype="float64" if rescaled else data.features.dtype.name,
            divisor=1.0 if rescaled else data.divisor,
            spread=None if data.spread is None else np.ravel(data.spread),
            columns=data.columns,
            feature_names=data.feature_names,
            index=data.index,
        )


class Changes:
    """What a result with points offers. It has these attributes."""

    point: Any
    given: Given | None
    rules: Rules | None
    norm: float

    def changed_rows(self) -> Any:
        """The points, in the form in which the rows were given and with any rescaling undone.

        A column or an array keeps its type if its new values fit in it, and is float64 otherwise. So 8-bit
        images come back as uint8 under a step of 1/255, and as floats from 0 to 255 without one. A row for
        which no point was found is there unchanged, so select rows by their `distance`.

        Returns:
            A pandas or polars frame with its columns, types and index, or an array. A table that was read
            from a file gives a pandas frame.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]]).changed_rows().round(3).tolist()
        [[0.8, 0.6]]
        """
        given, _, after = self._ends()
        if given.columns and given.columns[0].name is not None:
            from elbowroom._data.frames import frame_from, library_of

            frame = frame_from(given.columns, after, library_of(given.columns))
            return frame if given.index is None else frame.set_axis(given.index)
        after = np.where(after == EMPTY, np.nan, after).reshape(self.point.shape)
        with np.errstate(invalid="ignore"):
            typed = after.astype(given.dtype)
        return typed if np.array_equal(typed, after, equal_nan=True) else after

    def feature_ranking(self) -> Frame:
        """The features that the changes use, most used first.

        Returns:
            A pandas frame with a line for each. `share` is the feature's part of a change's length (of its
            p-th power, or of its square under l-inf), averaged over the changed rows. `changed`, `raised`
            and `lowered` are shares of those rows.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> ranking = adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]]).feature_ranking()
        >>> ranking["share"].round(2).to_dict()
        {1: 0.64, 0: 0.36}
        """
        given, before, after = self._ends()
        sizes, steps = self._sizes(), after - before
        sizes, steps = sizes[sizes.any(axis=1)], steps[sizes.any(axis=1)]
        parts = (sizes / sizes.max(axis=1, keepdims=True)) ** (self.norm if self.norm < np.inf else 2)
        numeric = ~np.array([column.coded for column in given.columns or ()] or False)
        shares = {"share": parts / parts.sum(axis=1, keepdims=True), "changed": sizes > 0}
        shares |= {"raised": (steps > 0) & numeric, "lowered": (steps < 0) & numeric}
        frame = frame_of({name: values.sum(axis=0) / max(1, len(values)) for name, values in shares.items()})
        frame = frame.set_axis(given.feature_names or frame.index).rename_axis("feature")
        return frame[frame["changed"] > 0].sort_values("share", ascending=False, kind="stable")

    @property
    def _is_table(self) -> bool:
        return self.point is not None and self.given is not None and self.given.feature_names is not None

    def _ends(self) -> tuple[Given, FloatArray, FloatArray]:
        """Each row before and after, in its stored units."""
        if (given := self.given) is None or self.point is None:
            raise InputError("This result was saved without its rows or its points. Measure it again.")
        before, point = given.before.astype(np.float64), self.point.reshape(given.before.shape)
        after = point if given.after is None else given.after
        if given.divisor != 1:
            after, levels = after * given.divisor, np.rint(after * given.divisor)
            # A sum of whole steps misses its level by a rounding.
            stepped = self.rules is not None and self.rules.step > 0
            whole = (levels / given.divisor == point) | (stepped & (np.abs(after - levels) < 1e-9))
            after = np.where(whole, levels, after)
            after = np.where(point == before / given.divisor, before, after)
        return given, before, np.where(np.isnan(after), before, after)

    def _sizes(self) -> FloatArray:
        """(n, n_features): what each feature's change counts as. A group's columns share its swap."""
        given, before, after = self._ends()
        steps = (after - before) / given.divisor / (1 if given.spread is None else given.spread)
        sizes = np.abs(Perturbation(Norm(self.norm), rules=self.rules).sizes(steps)[:, : steps.shape[1]])
        for choice in () if self.rules is None else self.rules.choices:
            moved: BoolArray = steps[:, choice.columns] != 0
            n_moved = np.maximum(1, moved.sum(axis=1, keepdims=True))
            sizes[:, choice.columns] = (
                moved * choice.price / n_moved ** (1 / self.norm if self.norm < np.inf else 0.5)
            )
        return sizes

    def _told(self) -> dict[str, list[str]]:
        """A table's changes in words, largest first, as a column for `to_frame`."""
        if not self._is_table:
            return {}
        (given, before, after), lines = self._ends(), []
        assert given.feature_names is not None
        for start, end, sizes in zip(before, after, self._sizes(), strict=True):
            moved = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            told = [
                f"{given.feature_names[j]} "
                f"{' to '.join(spelt_change(given.columns and given.columns[j], start[j], end[j]))}"
                for j in moved[:_TOLD_FEATURES]
            ]
            lines.append("; ".join(told + [f"{len(moved) - len(told):,} more"] * (len(moved) > len(told))))
        return {"changes": lines}

    def _ranking_tables(self) -> tuple[Table, ...]:
        if not self._is_table or (ranking := self.feature_ranking()[:_RANKED_FEATURES]).empty:
            return ()
        titles = ("share of the change", "rows changed", "raised", "lowered")
        columns = {title: map(percent, ranking[name]) for title, name in zip(titles, ranking, strict=True)}
        return (Table.of_columns({"feature": ranking.index} | columns),)

    def _ranking_sentences(self) -> list[str]:
        tables = self._ranking_tables()
        return [
            f"The changes use {enumerated([line[0] for line in table.rows[:3]])} most." for table in tables
        ]
