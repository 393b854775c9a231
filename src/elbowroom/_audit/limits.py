"""The part of an audit that measures the data: its ceiling, its floor and its concentration."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elbowroom._arrays import IntArray
from elbowroom._audit.sampling import ALLOWANCES, Scored, Subsets, places_in_class
from elbowroom._data import Dataset
from elbowroom._errors import ElbowroomWarning, InputError
from elbowroom._limits.ceiling import CeilingResult, measure_ceiling
from elbowroom._limits.concentration import ConcentrationResult, measure_concentration
from elbowroom._limits.floor import FloorResult, aligned, check_search, measure_floor, with_rival
from elbowroom._spec import Perturbation, Specification
from elbowroom._statistics import number_copies

_MOST_SHUFFLES = 10_000
# The floor's share of the effort, for all budgets together. It stays a small part of the audit's time.
_EFFORT = 0.1
_EFFORT_BESIDE_A_SEARCH = 0.8


def ceiling_of(subsets: Subsets, spec: Specification) -> CeilingResult:
    size = subsets.sizes.ceiling
    data = subsets.first(size)
    found = measure_ceiling(data, spec, balanced=subsets.balanced)
    return replace(found, pair_rows=subsets.numbers(size)[found.pair_rows])


def concentration_of(subsets: Subsets, spec: Specification, risk: float) -> ConcentrationResult:
    """Without the bounds, to which fitting a region takes many times as long."""
    unbounded = Perturbation(spec.perturbation.norm, rules=spec.perturbation.rules)
    rows = subsets.at_random(subsets.sizes.concentration)
    return measure_concentration(rows, replace(spec, perturbation=unbounded, notes=()), risk)


def _training_split(data: Dataset) -> Dataset | None:
    """The training split that goes with a test split, if it has the same columns and classes."""
    if data.read_training is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=ElbowroomWarning):  # the test split gave them
            training = data.read_training()
        if training is None or training.labels is None:
            return None
        return aligned(data, training)
    except InputError:  # the floor then trains on the audited rows, and its answer says on how many
        return None


@dataclass(frozen=True)
class FloorTask:
    """The floor within an audit: quickly trained, and proved on rows that the model is scored on.

    Attributes:
        n_scored: The first so many rows are held out. Where there is no training split, that is as far as
            half of the distinct rows stay to train on.
        searched: Whether the model's distances took a search, which makes the audit a long one.
    """

    subsets: Subsets
    spec: Specification
    n_scored: int
    searched: bool

    def measure(self, balanced: bool) -> FloorResult:
        held, search = self._rows
        check_search(search, np.arange(len(search)))
        share = _EFFORT_BESIDE_A_SEARCH if self.searched else _EFFORT
        spec = self.spec.with_effort(share / max(2, len(self.spec.budgets or ())))
        found = replace(measure_floor(search, self.subsets.take(held), spec, balanced=balanced), rows=held)
        if self._on_new_rows is None:  # the split may have put a row with many copies on the other side
            copies = number_copies(self.subsets.first(self.n_scored))
            return replace(found, largest_cluster=int(np.bincount(copies).max()))
        return replace(found, notes=("The floor was trained on the training split.", *found.notes))

    def with_model(self, floor: FloorResult, scored: Scored, name: str) -> FloorResult:
        """The rows of a test split are new to the model, so what is proved of it there is a floor too."""
        if self._on_new_rows is None or scored.correct is None or not scored.proved.any():
            return floor
        held = np.searchsorted(scored.rows, floor.rows)
        return with_rival(floor, name, scored.proved[held], scored.correct[held])

    @property
    def _n_training(self) -> int:
        return min(math.ceil(ALLOWANCES.training_rows * self.spec.run.effort), self.subsets.sizes.training)

    @property
    def _rows(self) -> tuple[IntArray, Dataset]:
        """The numbers of the held-out rows, and the rows to train on."""
        if self._on_new_rows is not None:
            return self._on_new_rows
        held, training = self._split()
        return held, self.subsets.take(training)

    @cached_property
    def _on_new_rows(self) -> tuple[IntArray, Dataset] | None:
        """The same for a test split: its rows that are not in the training split, and a sample of that."""
        training = _training_split(self.subsets.data)
        if training is None:
            return None
        seen, own = np.split(number_copies(training, self.subsets.first(self.n_scored)), [len(training)])
        held = self.subsets.numbers(self.n_scored)[~np.isin(own, seen)]
        if 2 * len(held) < len(own):  # what is left would not stand for the test split
            return None
        sample = np.random.default_rng(self.spec.run.seed).permutation(len(training))[: self._n_training]
        return held, training.take(np.sort(sample))

    def _split(self) -> tuple[IntArray, IntArray]:
        """The numbers of the held-out rows and of those to train on. Copies of a row stay on one side."""
        subsets, n_training = self.subsets, self._n_training
        order = subsets.order[: self.n_scored + max(self.n_scored, n_training)]
        place = np.argsort(order)  # of each row in the random order, from the lowest number up
        _, first_rows, copies = np.unique(
            number_copies(subsets.take(order[place])), return_index=True, return_inverse=True
        )
        # Copies take their turn with the first of them, so that many copies make no row likelier to be held.
        turns = place[first_rows][copies][np.argsort(place)]
        distinct = np.unique(turns)
        classes = np.zeros(len(distinct))
        if subsets.balanced:  # a rare class comes early in the order, and must not be held out whole
            classes = np.asarray(subsets.take(order[distinct]).labels)
        _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        scored = np.isin(distinct, turns[: self.n_scored])
        first_half = places_in_class(classes[scored]) < counts[codes[scored]] // 2
        held_out = np.isin(turns, distinct[scored][first_half])
        held = order[: self.n_scored][held_out[: self.n_scored]]
        return np.sort(held), np.sort(order[~held_out][:n_training])

    def learnable(self, floor: FloorResult) -> bool:
        """Whether the labels can be learned at all, by the floor's classifiers or by one for clean rows."""
        error = (1 - self.spec.confidence) / (len(floor.budget) + 1)
        if self._beats_chance(floor, error):
            return True
        # At large budgets, or with one common class, the best classifier is a constant however plain the
        # labels are.
        clean = replace(
            self,
            spec=replace(self.spec, budgets=(0.0,), budget_names=("0",)),
            n_scored=max(self.n_scored, ALLOWANCES.held_out_rows),
        )
        return self._beats_chance(clean.measure(balanced=True), error)

    def _beats_chance(self, floor: FloorResult, error: float) -> bool:
        """A permutation test: some classifier agrees with the held-out labels more than with any shuffle."""
        held = self.subsets.take(floor.rows)
        held = held.take(np.unique(number_copies(held), return_index=True)[1])  # a copy is no new evidence
        labels = np.asarray(held.labels)
        shuffles = math.ceil(min(2 / error, _MOST_SHUFFLES))
        rng = np.random.default_rng(self.spec.run.seed)
        for classifier in dict.fromkeys(floor.classifiers):
            if classifier.family == "constant":
                continue
            predicted = classifier.predict(held)
            by_chance = max(np.sum(predicted == rng.permutation(labels)) for _ in range(shuffles))
            if np.sum(predicted == labels) > by_chance:
                return True
        return False
