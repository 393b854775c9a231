"""Criteria for a model whose greatest score wins: any change of class, or a change to a target."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, LabelArray, namespace, to_numpy
from elbowroom._errors import InputError, option
from elbowroom._spec.criteria.base import Criterion, FailureSet, Labelling, Words


@dataclass(frozen=True, eq=False)
class ClassChange(Criterion):
    """A failure is any class but the one that the row has."""

    @property
    def words(self) -> Words:
        return Words("change of prediction", "changes its prediction", "change their prediction")

    def failure_set(self, model: Labelling, answers: Array) -> FailureSet:
        return OtherClass(answers)


@dataclass(frozen=True, eq=False)
class TargetClass(Criterion):
    """A failure is the class that `labels` names for the row."""

    includes_refusal: ClassVar[bool] = False

    labels: LabelArray

    @staticmethod
    def of(target: Any, n_rows: int) -> "TargetClass":
        """From one label for all rows, or one for each."""
        labels = np.array(to_numpy(target).tolist())
        if labels.shape not in ((), (1,), (n_rows,)):
            raise InputError(
                f"{option('target')} has shape {labels.shape}, but must be one class, or one for each of the "
                f"{n_rows:,} rows."
            )
        return TargetClass(np.resize(labels, n_rows))

    def failure_set(self, model: Labelling, answers: Array) -> FailureSet:
        return GivenClass(model.device.put(model.encode(self.labels)))

    @property
    def words(self) -> Words:
        return Words("change to the target", "reaches its target", "reach their target")

    @property
    def targets(self) -> LabelArray:
        return self.labels

    def take(self, rows: IntArray) -> Self:
        return replace(self, labels=self.labels[rows])

    def check(self, model: Labelling) -> None:
        model.encode(self.labels)


@dataclass(frozen=True, eq=False)
class _ByClass(FailureSet):
    """Polytope k is that in which class k wins. Each row's set is defined by one class code."""

    codes: Array

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    def on_host(self) -> Self:
        return replace(self, codes=to_numpy(self.codes))

    def polytope_of(self, answers: Array) -> Array:
        return answers

    def answers(self, scores: Array) -> Array:
        return namespace(scores).argmax(scores, axis=1)

    def possible(self, n_outputs: int) -> Array:
        return self.contains(self._classes(n_outputs)[None])

    def faces(self, values: FloatArray) -> FloatArray:
        failing = self.possible(len(values))[0]
        return values[failing][:, None] - values[~failing][None]

    def offsets(self, n_outputs: int) -> FloatArray:
        return self.faces(np.zeros(n_outputs))

    def groups(self) -> IntArray:
        return self.codes

    def _classes(self, n_outputs: int) -> Array:
        return namespace(self.codes).arange(n_outputs, device=self.codes.device)

    def margins(self, scores: Array) -> Array:
        """Each failing class's score, less that of the best class that is no failure."""
        xp, failing = namespace(scores), self.possible(scores.shape[1])
        to_beat = xp.max(xp.where(failing, -xp.inf, scores), axis=1, keepdims=True)
        return xp.where(failing, scores - to_beat, -xp.inf)

    def _binding_face(self, scores: Array, polytope: Array) -> Array:
        xp, classes = namespace(scores), self._classes(scores.shape[1])
        to_beat = xp.argmax(xp.where(self.possible(scores.shape[1]), -xp.inf, scores), axis=1)
        raised = xp.astype(classes == polytope[:, None], xp.float64)
        return raised - xp.astype(classes == to_beat[:, None], xp.float64)


class OtherClass(_ByClass):
    """`codes` are the rows' own classes. Each other class is a polytope with one face."""

    def contains(self, answers: Array) -> Array:
        return (answers != self.codes[:, None]) & (answers >= 0)


class GivenClass(_ByClass):
    """`codes` are the targets. A row's one polytope has a face for each other class."""

    def contains(self, answers: Array) -> Array:
        return answers == self.codes[:, None]
