"""Adversarial points in the data's own terms: as its rows, in words, and by the features that they use."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from elbowroom._arguments import budgets
from elbowroom._arrays import BoolArray, Device, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import EMPTY, Column, Dataset
from elbowroom._data.dataset import BLOCK_BYTES
from elbowroom._data.table import spelt_change
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike, atomic_write
from elbowroom._measure.store import by_blocks
from elbowroom._norm import Norm
from elbowroom._results.figures import Figure
from elbowroom._results.records import Record, private
from elbowroom._results.result import Frame, Result, Table, frame_of
from elbowroom._spec import ClassChange, Criterion, Perturbation, Rules, TargetClass, at_budgets
from elbowroom._spec.criteria.base import Words
from elbowroom._statistics import median
from elbowroom._style import enumerated, percent

_TOLD_FEATURES = 12  # of a row's changes, in words
_RANKED_FEATURES = 10
_FEWEST_CHANGES = 3  # behind a median. One change alone, down to 0, is its row's cell.
_RANKED_VALUES = 2_000_000  # larger arrays are not ranked merely to be saved


@dataclass(frozen=True, kw_only=True, eq=False)
class Given(Record):
    """The rows as their user gave them.

    Attributes:
        before: (n, n_features) as stored, but without any rescaling.
        after: The points likewise, where rescaling makes them more than a multiple of the result's.
        index, tensor_device: A pandas frame's index, or a tensor's device. Results are saved without them.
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
    tensor_device: str | None = field(default=None, metadata={"saved": False})

    @staticmethod
    def of(data: Dataset, points: FloatArray, memory: int | None) -> "Given":
        rescaled = data.spread is not None
        before = as_stored(data, memory)
        return Given(
            before=before.copy() if before.nbytes < BLOCK_BYTES else before,  # large data is not doubled
            after=_unscaled(data, points, memory) if rescaled else None,
            dtype="float64" if rescaled else data.features.dtype.name,
            divisor=1.0 if rescaled else data.divisor,
            spread=None if data.spread is None else np.ravel(data.spread),
            columns=data.columns,
            feature_names=data.feature_names,
            index=data.index,
            tensor_device=data.tensor_device,
        )

    def with_points(self, data: Dataset, points: FloatArray, memory: int | None) -> "Given":
        """The same rows, once their points have changed."""
        return self if self.after is None else replace(self, after=_unscaled(data, points, memory))


def as_stored(data: Dataset, memory: int | None) -> NDArray[Any]:
    """All rows as they are stored, without any rescaling. An array of the user's own is not copied."""
    if data.spread is not None:
        return by_blocks(data, lambda block: data.unscaled(data.read(block)), memory)
    if isinstance(data.features, np.ndarray):
        return data.stored()
    return by_blocks(data, data.stored, memory, data.features.dtype)


def _unscaled(data: Dataset, points: FloatArray, memory: int | None) -> FloatArray:
    flat = points.reshape(len(data), -1)
    return by_blocks(data, lambda block: data.unscaled(flat[block]), memory)


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranking(Record):
    """The columns of `feature_ranking()`. They hold no cell, so they are saved when the points are not."""

    features: IntArray
    names: tuple[str, ...] | None
    share: FloatArray
    changed: FloatArray
    raised: FloatArray
    lowered: FloatArray
    typical: FloatArray | None = None  # the median size of a feature's changes, in its own units


@dataclass(frozen=True, eq=False)
class Moves:
    """The moves from some rows to their points, which are NaN where a row has none."""

    given: Given
    point: FloatArray
    norm: float
    rules: Rules | None

    def ends(self) -> tuple[FloatArray, FloatArray]:
        """Each row before and after, in its stored units."""
        given = self.given
        before = given.before.astype(np.float64)
        point = self.point.reshape(before.shape)
        after = point if given.after is None else given.after
        if given.divisor != 1:
            after = after * np.float64(given.divisor)
            levels = np.rint(after)
            # A sum of whole steps misses its level by a rounding.
            stepped = self.rules is not None and self.rules.step > 0
            whole = ((levels / given.divisor).astype(point.dtype) == point) | (
                stepped & (np.abs(after - levels) < 1e-9)
            )
            after = np.where(whole, levels, after)
            after = np.where(point == (before / given.divisor).astype(point.dtype), before, after)
        return before, np.where(np.isnan(after), before, after)

    def sizes(self) -> FloatArray:
        """(n, n_features): what each feature's change counts as. A group's columns share its swap."""
        given = self.given
        before, after = self.ends()
        steps = (after - before) / given.divisor / (1 if given.spread is None else given.spread)
        sizes = np.abs(Perturbation(Norm(self.norm), rules=self.rules).sizes(steps)[:, : steps.shape[1]])
        for choice in () if self.rules is None else self.rules.choices:
            moved: BoolArray = steps[:, choice.columns] != 0
            n_moved = np.maximum(1, moved.sum(axis=1, keepdims=True))
            sizes[:, choice.columns] = moved * choice.price / n_moved ** (1 / self._power)
        return np.sign(sizes) if Norm(self.norm).sparse else sizes

    def ranking(self, rows: BoolArray) -> Ranking:
        """Of the features, by the changes of some rows."""
        given = self.given
        before, after = self.ends()
        sizes = self.sizes()
        moved = rows & sizes.any(axis=1)
        sizes = sizes[moved]
        steps = (after - before)[moved]
        if given.columns:  # a category has no up or down
            steps[:, [column.coded for column in given.columns]] = 0

        def mean(values: NDArray[Any]) -> Any:
            return values.sum(axis=0) / max(1, len(values))

        parts = (sizes / sizes.max(axis=1, keepdims=True)) ** self._power
        share = mean(parts / parts.sum(axis=1, keepdims=True))
        changed = mean(sizes > 0)
        order = np.argsort(-share, kind="stable")
        order = order[changed[order] > 0]
        return Ranking(
            features=order,
            names=None if given.feature_names is None else tuple(given.feature_names[j] for j in order),
            share=share[order],
            changed=changed[order],
            raised=mean(steps > 0)[order],
            lowered=mean(steps < 0)[order],
            typical=np.array([_typical(steps[:, j]) for j in order]),
        )

    @property
    def _power(self) -> float:
        """That of the sizes whose sum the features share."""
        return self.norm if 0 < self.norm < np.inf else 2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Changes(Result):
    """What the results that have adversarial points share."""

    distance: FloatArray
    point: FloatArray | None = private()
    given: Given | None = private()
    ranking: Ranking | None = None
    norm: float
    rules: Rules | None = None
    criterion: Criterion = field(default_factory=ClassChange)
    target: LabelArray | None = None
    labels: LabelArray | None
    correct: BoolArray | None
    model_labels: LabelArray | None = None
    finished: BoolArray | None = None
    protocol: str = ""
    why_open: TextArray | None = None

    def _without_examples(self) -> Self:
        shared = super()._without_examples()
        if self.correct is None or not self.criterion.on_classes:  # labels that are no classes are cells
            shared = replace(shared, labels=None, model_labels=None)
        if self.point is None or self.given is None or self.ranking is not None:
            return shared
        if self._is_table or (self.point.ndim == 2 and self.point.size <= _RANKED_VALUES):
            return replace(shared, ranking=self._moves.ranking(self._ranked_rows))
        return shared

    @property
    def _words(self) -> Words:
        """Older files have a target, but no criterion."""
        return self.criterion.words if self.target is None else TargetClass(self.target).words

    def to_json(self, *, points: bool = False) -> str:
        """Strict JSON. The points are made from the data, so they are written only on request.

        Args:
            points: Include `point`, and the rows that `changed_rows()` needs, as `examples=True` does.
        """
        return Record.to_json(replace(self, with_examples=True) if points else self)

    def save(self, path: PathLike, *, points: bool = False) -> None:
        """Write `to_json(points=points)` to `path`, atomically.

        Args:
            path: The file to write, which `load_result` reads.
            points: Include `point`, and the rows that `changed_rows()` needs, as `examples=True` does.
        """
        with atomic_write(path) as file:
            file.write(self.to_json(points=points).encode())

    def changed_rows(self, budget: Any = None) -> Any:
        """The points, in the form in which the rows were given and with any rescaling undone.

        A column or an array keeps its type if its new values fit in it, and is float64 otherwise. So 8-bit
        images come back as uint8 under a step of 1/255, and as floats from 0 to 255 without one. A row for
        which no point was found is there unchanged.

        Args:
            budget: Leave the rows unchanged whose point is farther away, which gives a drop-in `x_adv`. For
                robust accuracy, the default is the largest budget that was measured.

        Returns:
            A pandas or polars frame with its columns, types and index, a tensor, or an array. A table that
            was read from a file gives a pandas frame.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]]).changed_rows().round(3).tolist()
        [[0.8, 0.6]]
        """
        given = self._moves.given
        before, after = self._moves.ends()
        after = np.where(self._changed_within(budget)[:, None], after, before)
        if given.columns and given.columns[0].name is not None:
            from elbowroom._data.frames import frame_from, library_of

            frame = frame_from(given.columns, after, library_of(given.columns))
            return frame if given.index is None else frame.set_axis(given.index)
        after = np.where(after == EMPTY, np.nan, after).reshape(self._moves.point.shape)
        with np.errstate(invalid="ignore"):
            typed = after.astype(given.dtype)
        rows = typed if np.array_equal(typed, after, equal_nan=True) else after
        return Device(given.tensor_device).put(rows)

    def _changed_within(self, budget: Any) -> BoolArray:
        if budget is None:
            return self._ranked_rows
        sizes = budgets(budget)
        if len(sizes) != 1:
            raise InputError(f"{option('budget')} has {len(sizes)} values, but changed rows are for one.")
        return at_budgets(self.distance, np.array(sizes))[:, 0]

    def feature_ranking(self) -> Frame:
        """The features that the changes use, most used first. Changes beyond the largest budget do not count.

        Returns:
            A pandas frame with a line for each. `share` is the feature's part of a change's length (of its
            p-th power, or of its square under l-inf), averaged over the changed rows. `changed`, `raised`
            and `lowered` are shares of those rows.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> ranking = adversarial_distance(LinearModel([3.0, -4.0]), [[2.0, -1.0]]).feature_ranking()
        >>> ranking["share"].round(2).to_dict()
        {1: 0.64, 0: 0.36}
        """
        ranking = self.ranking or self._moves.ranking(self._ranked_rows)
        columns = {name: getattr(ranking, name) for name in ("share", "changed", "raised", "lowered")}
        features = ranking.features if ranking.names is None else list(ranking.names)
        return frame_of(columns).set_axis(features).rename_axis("feature")

    @property
    def _ranked_rows(self) -> BoolArray:
        """The rows whose changes answer what was asked."""
        return np.ones(len(self._moves.point), bool)

    @property
    def _is_table(self) -> bool:
        if self.ranking is not None:
            return self.ranking.names is not None
        return self.point is not None and self.given is not None and self.given.feature_names is not None

    @property
    def _moves(self) -> Moves:
        if self.given is None or self.point is None:
            raise InputError(
                "This result has no rows or no points, as it was saved without them. Measure it again with "
                f"{option('examples', True)} to save them."
            )
        return Moves(self.given, self.point, self.norm, self.rules)

    def _in_words(self) -> list[str] | None:
        """Each change to a table's row, largest feature first."""
        if self.point is None or not self._is_table:
            return None
        given = self._moves.given
        before, after = self._moves.ends()
        assert given.feature_names is not None
        lines = []
        for start, end, sizes in zip(before, after, self._moves.sizes(), strict=True):
            moved = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            told = []
            for j in moved[:_TOLD_FEATURES]:
                old, new = spelt_change(given.columns[j] if given.columns else None, start[j], end[j])
                told.append(f"{given.feature_names[j]} {old} to {new}")
            if len(moved) > len(told):
                told.append(f"{len(moved) - len(told):,} more")
            lines.append("; ".join(told))
        return lines

    def _label_columns(self) -> tuple[Figure, Figure]:
        """`label` in the numbering of `predicted`; and `data_label`, if the data has another."""
        if self.model_labels is None:
            return Figure("label", self.labels), Figure("data_label", None)
        return Figure("label", self.model_labels), Figure("data_label", self.labels)

    def _why_open_column(self) -> Figure:
        told = self.why_open is not None and (self.why_open != "").any()
        return Figure("why_open", self.why_open if told else None)

    def tables(self) -> tuple[Table, ...]:
        ranking = self._most_used()
        if ranking is None:
            return (self.table(),)
        titles = ("share of the change", "rows changed", "raised", "lowered")
        columns = {title: map(percent, ranking[name]) for title, name in zip(titles, ranking, strict=True)}
        return (self.table(), Table.of_columns({"feature": ranking.index} | columns))

    def _most_used(self) -> "Frame | None":
        """The top of a table's `feature_ranking()`, if anything changed."""
        if not self._is_table:
            return None
        ranking = self.feature_ranking()[:_RANKED_FEATURES]
        return None if ranking.empty else ranking

    def _on_changes(self) -> list[str]:
        """Sentences on how the changes were sought, and on the features that they use."""
        sentences = [self.protocol] if self.protocol else []
        ranking = self._most_used()
        if ranking is not None:
            sentences.append(f"The changes use {enumerated(list(ranking.index[:3]))} most.")
        return sentences


def _typical(steps: FloatArray) -> float:
    """The median size of a feature's changes, to two digits; NaN where there are too few."""
    sizes = np.abs(steps[steps != 0])
    return float(f"{median(sizes):.2g}") if len(sizes) >= _FEWEST_CHANGES else np.nan
