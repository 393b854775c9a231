"""Criteria on a model's outputs themselves: a regressor's tolerance, and independent tags."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elbowroom._arguments import listed, number
from elbowroom._arrays import Array, BoolArray, FloatArray, IntArray, LabelArray, like, namespace, to_numpy
from elbowroom._errors import InputError, option
from elbowroom._spec.criteria.base import Criterion, FailureSet, Labelling, Words


@dataclass(frozen=True, eq=False)
class Polytopes(FailureSet):
    """Any union of polytopes {f : C f >= d}, for a model whose answers are its outputs.

    Attributes:
        matrix: C, shaped (polytopes, faces, outputs) and shared by the rows.
        limits: d, shaped (rows, polytopes, faces). A polytope that a row does not have is at inf.
        closed: Whether outputs on a face are inside.
    """

    matrix: Array
    limits: Array
    closed: bool = False

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, limits=self.limits[rows])

    def on_host(self) -> Self:
        return replace(self, matrix=to_numpy(self.matrix), limits=to_numpy(self.limits))

    def contains(self, answers: Array) -> Array:
        margins = self._margins_of(answers)
        return namespace(margins).any(margins >= 0 if self.closed else margins > 0, axis=-1)

    def polytope_of(self, answers: Array) -> Array:
        return namespace(answers).argmax(self._margins_of(answers), axis=-1)

    def _margins_of(self, answers: Array) -> Array:
        return namespace(answers).min(self._combined(answers) - self.limits[:, None], axis=-1)

    def answers(self, scores: Array) -> Array:
        return scores

    def possible(self, n_outputs: int) -> Array:
        return namespace(self.limits).all(self.limits < np.inf, axis=2)

    def margins(self, scores: Array) -> Array:
        return namespace(scores).min(self._combined(scores) - self.limits, axis=2)

    def _binding_face(self, scores: Array, polytope: Array) -> Array:
        xp = namespace(scores)
        slack = (self._combined(scores) - self.limits)[xp.arange(len(scores), device=scores.device), polytope]
        return self.matrix[polytope, xp.argmin(slack, axis=1)]

    def faces(self, values: FloatArray) -> FloatArray:
        return np.tensordot(self.matrix[self.possible(len(values))[0]], values, axes=1)

    def offsets(self, n_outputs: int) -> FloatArray:
        return self.limits[0, self.possible(n_outputs)[0]]

    def groups(self) -> IntArray:
        return np.unique(self.possible(self.matrix.shape[2]), axis=0, return_inverse=True)[1]

    def _combined(self, outputs: Array) -> Array:
        """C f, shaped (..., polytopes, faces)."""
        xp, (n_polytopes, n_faces, n_outputs) = namespace(outputs), self.matrix.shape
        flat = like(outputs, self.matrix) @ xp.reshape(self.matrix, (-1, n_outputs)).T
        return xp.reshape(flat, (*outputs.shape[:-1], n_polytopes, n_faces))


def outside(low: Array, high: Array) -> tuple[Array, Array]:
    """C and d for "some output is below `low` or above `high`", which are (rows, outputs)."""
    xp = namespace(low)
    identity = xp.eye(low.shape[1], dtype=xp.float64, device=low.device)
    return xp.concat([identity, -identity])[:, None], xp.concat([high, -low], axis=1)[:, :, None]


class OnOutputs(Criterion):
    """A criterion for a model that answers with a row of numbers, which its labels are too."""

    on_classes: ClassVar[bool] = False

    def is_right(self, predicted: LabelArray, labels: LabelArray) -> BoolArray:
        """(rows,) whether decoded answers agree with the data's labels. No answer agrees with none."""
        predicted = np.asarray(predicted, np.float64).reshape(len(labels), -1)
        if labels.dtype.kind not in "fiub" or labels.size != predicted.size:
            raise InputError(
                f"The model gives {predicted.shape[1]} values a row, so each label must be as many numbers, "
                f"but the labels have shape {labels.shape} and type {labels.dtype}."
            )
        return np.asarray(
            self._agree(predicted, labels.reshape(predicted.shape).astype(np.float64)).all(axis=1)
        )

    @abstractmethod
    def _agree(self, predicted: FloatArray, labels: FloatArray) -> BoolArray:
        """Output by output."""


@dataclass(frozen=True, eq=False)
class Tolerance(OnOutputs):
    """A failure is an output that is more than its width from the row's own, or from its label.

    Attributes:
        width: One for all outputs, or one for each. An infinite one leaves that output free.
        relative: For each width, whether it is a share of the centre's size.
        centres: The labels, if accuracy is asked.
    """

    width: FloatArray
    relative: BoolArray
    centres: FloatArray | None = None

    @staticmethod
    def of(tolerance: Any) -> "Tolerance":
        """From 5 or "5%", or one such for each output."""
        typed = listed(tolerance)
        relative = np.array([isinstance(v, str) and v.rstrip().endswith("%") for v in typed], bool)
        sizes = [v.rstrip().removesuffix("%") if isinstance(v, str) else v for v in typed]
        width = np.array([number("tolerance", size) for size in sizes]) / np.where(relative, 100, 1)
        if not (width > 0).all() or not np.isfinite(width).any():
            raise InputError(
                f"{option('tolerance')} is {tolerance!r}, but must be positive, such as 5 or '5%'. With one "
                "for each output, some may be inf."
            )
        return Tolerance(width, relative)

    @property
    def words(self) -> Words:
        sizes = [
            f"{100 * w:g}%" if share else f"{w:g}" for w, share in zip(self.width, self.relative, strict=True)
        ]
        size = sizes[0] if len(sizes) == 1 else f"its tolerance ({', '.join(sizes)})"
        return Words(
            change=f"move of an output by more than {size}",
            one=f"has an output move by more than {size}",
            many=f"have an output move by more than {size}",
            right=f"within {size} of the label",
        )

    def failure_set(self, model: Labelling, answers: Array) -> FailureSet:
        centres = to_numpy(answers) if self.centres is None else self.centres
        width = self.widths(centres)
        return Polytopes(*outside(like(centres - width, answers), like(centres + width, answers)))

    def for_accuracy(self, labels: LabelArray) -> Self:
        return replace(self, centres=labels.reshape(len(labels), -1).astype(np.float64))

    def take(self, rows: IntArray) -> Self:
        return self if self.centres is None else replace(self, centres=self.centres[rows])

    def _agree(self, predicted: FloatArray, labels: FloatArray) -> BoolArray:
        width = self.widths(labels)
        return (labels - width <= predicted) & (predicted <= labels + width)

    def widths(self, centres: FloatArray) -> FloatArray:
        """How far each of (rows, outputs) values may move."""
        if len(self.width) not in (1, centres.shape[1]):
            raise InputError(
                f"{option('tolerance')} has {len(self.width)} values, but the model gives {centres.shape[1]} "
                "a row. Give one for all, or one for each."
            )
        return self.width * np.where(self.relative & np.isfinite(self.width), np.abs(centres), 1)


@dataclass(frozen=True, eq=False)
class TagChange(OnOutputs):
    """A failure is a change of any tag. A tag is 1 where its score is positive, and 0 elsewhere."""

    @property
    def words(self) -> Words:
        return Words("change of a tag", "changes a tag", "change a tag", "right in every tag")

    def failure_set(self, model: Labelling, answers: Array) -> FailureSet:
        xp, zero = namespace(answers), 0 * answers
        return _FlippedTags(
            *outside(xp.where(answers > 0, zero, -xp.inf), xp.where(answers > 0, xp.inf, zero))
        )

    def _agree(self, predicted: FloatArray, labels: FloatArray) -> BoolArray:
        if not np.isin(labels, (0, 1)).all():
            raise InputError("The model gives independent tags, so each label must be a row of 0 and 1.")
        return np.asarray(predicted == labels)


class _FlippedTags(Polytopes):
    def _margins_of(self, answers: Array) -> Array:
        return super()._margins_of(answers - 0.5)

    def answers(self, scores: Array) -> Array:
        return like(scores > 0, scores)
