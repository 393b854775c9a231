"""Training each family of classifiers at one budget, within the work and the memory allowed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import FloatArray, LabelArray
from elbowroom._data import Dataset
from elbowroom._errors import option
from elbowroom._limits.floor.classifier import FloorClassifier
from elbowroom._limits.floor.encoding import Encoding
from elbowroom._limits.floor.reach import Reach
from elbowroom._limits.floor.selection import standardised, thresholded
from elbowroom._limits.floor.training import SHARP, Plan, trained
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import has_square_balls, is_euclidean
from elbowroom._parallel import Run
from elbowroom._spec.allowance import Allowance

_SAMPLE_ROWS, _SAMPLE_VALUES, _LEAST_ROWS = 2000, 2_000_000, 16  # from which features are selected
_EPOCHS, _LINEAR_EPOCHS, _BATCH = 30, 5, 256
_LEAST_STEPS = 100  # few rows still need this many to converge
_WORK = 2e12  # products in one classifier's training: about a minute on one core
_ROW_COST = 300  # finding a row's worst point costs as much as comparing it with so many prototypes
_PIECES = 1.5  # times the square root of a class's rows; three times as many overfit
# Few rows need a higher temperature, at which a linear model nears the difference of the classes' means.
_LINEAR_WARMTH = 5  # added, times the square root of the features for each row
_MANY_ROWS, _WARMTH_POWER = 50_000, 0.15  # for prototypes, it grows as this power of how few the rows are
_SMOOTH = 1.4  # times that temperature
_RANK = 160  # of the smooth prototypes, which generalise better where most components are noise
_BYTES_A_WEIGHT = (
    200  # for each weight or pair of prototypes, a few copies of which share a third of the memory
)
_LEVELS = 2**13  # weights are rounded to whole numbers this large, which keeps saved results small
_DESCRIPTION = ("sample_shape", "feature_names", "class_names", "columns", "offset", "spread")


@dataclass(frozen=True, eq=False)
class Search:
    data: Dataset  # the rows to train on, in random order
    run: Run
    memory: int
    notes: list[str]

    def candidates(self, allowance: Allowance) -> Iterator[FloorClassifier]:
        """Simplest first."""
        data, labels = self.data, np.asarray(self.data.labels)
        classes, counts = np.unique(labels, return_counts=True)
        blank = Encoding(np.zeros(1, np.int64), np.zeros(1), np.ones(1), thresholded=False)
        commonest = np.eye(len(classes))[:, [counts.argmax()]]
        yield self._classifier("constant", classes, blank, np.zeros((len(classes), 1, 1)), commonest)
        values = min(_SAMPLE_VALUES * min(1, self.run.effort), self.memory / _BYTES_A_WEIGHT)
        x = data.read(slice(max(_LEAST_ROWS, min(_SAMPLE_ROWS, int(values / data.n_features)))))
        codes = np.searchsorted(classes, labels[: len(x)])
        for encoding in standardised(x, data.coded, allowance), thresholded(x, codes, data.coded, allowance):
            if len(encoding):
                yield from self._trained(
                    encoding, self._pool(encoding, allowance), allowance.perturbation.norm
                )

    def _trained(self, encoding: Encoding, pool: Reach, norm: Norm) -> Iterator[FloorClassifier]:
        (n, d), effort = pool.x.shape, self.run.effort
        classes, labels = np.unique(np.asarray(self.data.labels)[:n], return_inverse=True)
        if len(classes) < 2:
            return
        work, batch = (
            _WORK * effort / d,
            min(n, _BATCH, max(_LEAST_ROWS, self.memory // (_BYTES_A_WEIGHT * d))),
        )
        for family, plan in self._plans(encoding, pool, len(classes), norm).items():
            epochs = (_EPOCHS if plan.pieces > 1 else _LINEAR_EPOCHS) * effort
            wanted = max(epochs * n / batch, _LEAST_STEPS * math.sqrt(effort))
            steps = math.ceil(min(wanted, work / (plan.pieces * len(classes) + _ROW_COST) / batch))
            rng = np.random.default_rng(self.run.seed)
            order = np.concatenate([rng.permutation(n) for _ in range(math.ceil(steps * batch / n))])
            centres, bonus = trained(pool, labels, order[: steps * batch].reshape(steps, batch), plan, rng)
            gain = _LEVELS / (np.abs(centres).max() or 1)
            weights = np.rint(centres * gain)
            intercept = gain * bonus - np.vecdot(weights, weights) / (2 * gain)
            yield self._classifier(family, classes, encoding, weights, intercept)

    def _plans(self, encoding: Encoding, pool: Reach, n_classes: int, norm: Norm) -> dict[str, Plan]:
        (n, d), room = pool.x.shape, self.memory / _BYTES_A_WEIGHT
        most = min(max(_ROW_COST, _WORK / (_EPOCHS * n * d)), math.sqrt(room), room / d) / n_classes
        pieces = int(min(most, _PIECES * math.sqrt(n / n_classes) * min(1, self.run.effort) ** 0.25))
        linear = Plan(1, SHARP + _LINEAR_WARMTH * math.sqrt(d / n))
        several = Plan(pieces, SHARP * max(1, _MANY_ROWS / n) ** _WARMTH_POWER)
        if encoding.thresholded:
            # Under another norm each threshold is granted the whole budget, which pays for simple rules only.
            more = {"thresholded prototypes": several} if pieces > 1 and has_square_balls(norm) else {}
            return {"thresholded linear": linear} | more
        plans = {"linear": linear} | ({"prototypes": several} if pieces > 1 else {})
        if pieces > 1 and is_euclidean(norm) and min(n, d) > 2 * _RANK:
            plans["smooth prototypes"] = Plan(pieces, _SMOOTH * several.temperature, _RANK)
        return plans

    def _pool(self, encoding: Encoding, allowance: Allowance) -> Reach:
        """As many rows as fit in two thirds of the memory, encoded and on the device."""
        data, put = self.data, self.run.device.put
        first = encoding.reach(data.read(slice(1)), allowance)
        names = ("x",) if first.up is None else ("x", "down", "up")
        n = min(len(data), max(_LEAST_ROWS, self.memory // (6 * len(names) * len(encoding))))
        if n < len(data):
            self.notes.append(
                f"Only {n:,} of the {len(data):,} rows to train on fitted in memory for some classifiers. "
                f"Raise {option('memory')} to use more."
            )
        parts = {name: np.empty((n, len(encoding)), np.float32) for name in names}
        for rows, x in data.take(slice(n)).blocks(min(2**20, self.memory // _BYTES_A_WEIGHT)):
            reach = encoding.reach(x, allowance)
            for name, part in parts.items():
                part[rows] = getattr(reach, name)
        parts["radius"] = first.radius.astype(np.float32)
        return replace(first, **{name: put(part) for name, part in parts.items()})

    def _classifier(
        self, family: str, classes: LabelArray, encoding: Encoding, weights: FloatArray, intercept: FloatArray
    ) -> FloorClassifier:
        return FloorClassifier(
            family=family,
            classes=classes,
            encoding=encoding,
            weights=weights.astype(np.int64),
            intercept=intercept,
            **{name: getattr(self.data, name) for name in _DESCRIPTION},
        )
