"""Training each family of classifiers at one budget, within the work and the memory allowed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, LabelArray
from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._limits.floor.classifier import FloorClassifier
from elbowroom._limits.floor.encoding import Encoding, Reach, Selection
from elbowroom._limits.floor.training import Plan, Training
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import has_square_balls, is_euclidean
from elbowroom._parallel import Run, progress
from elbowroom._spec.allowance import Allowance
from elbowroom._statistics import class_weights

_BYTES_A_VALUE = 200  # of memory for each value in a batch or a sample, and each pair of prototypes
_BYTES_A_WEIGHT = 100  # a weight is held in several types, and by each candidate
_DESCRIPTION = ("sample_shape", "feature_names", "class_names", "columns", "offset", "spread")


@dataclass(frozen=True)
class Settings:
    """How much is trained. The constants were tuned on MNIST, Fashion-MNIST and small tables.

    Attributes:
        sample_rows, sample_values: The most from which features are selected.
        least_rows: In a sample or a batch, however little memory there is.
        epochs, linear_epochs, batch: At an effort of 1.
        least_steps: Few rows still need this many to converge.
        work: Products in one classifier's training, which is about a minute on one core.
        row_cost: Finding a row's worst point costs as much as comparing it with so many prototypes.
        pieces: Times the square root of a class's rows. Three times as many overfit.
        temperature: For `many_rows` or more.
        many_rows, warming: With fewer rows, prototypes' temperature grows as this power of how few.
        linear_warming: Added for a linear model, times the square root of the features for each row. When
            warm, it nears the difference of the classes' means.
        smooth_rank, smooth_warming: Of the smooth prototypes, which generalise better where most principal
            components are noise.
        levels: Weights are rounded to whole numbers this large, which keeps saved results small.
    """

    sample_rows: int = 2000
    sample_values: int = 2_000_000
    least_rows: int = 16
    epochs: int = 30
    linear_epochs: int = 5
    batch: int = 256
    least_steps: int = 100
    work: float = 2e12
    row_cost: int = 300
    pieces: float = 1.5
    temperature: float = 0.35
    many_rows: int = 50_000
    warming: float = 0.15
    linear_warming: float = 5
    smooth_rank: int = 160
    smooth_warming: float = 1.4
    levels: int = 2**13


SETTINGS = Settings()


@dataclass(frozen=True, eq=False)
class Search:
    data: Dataset  # the rows to train on, in random order
    run: Run
    memory: int
    balanced: bool = False
    pool_sizes: list[int] = field(default_factory=list)  # how many rows fitted in memory, for each encoding

    def __post_init__(self) -> None:
        if self._weights_bytes(self.data.n_features) > self.memory:
            raise InputError(
                f"A classifier for {len(np.unique(self._labels)):,} classes and {self.data.n_features:,} "
                f"features needs {math.ceil(self._weights_bytes(self.data.n_features) / 1e6):,} MB, but "
                f"{option('memory')} is {self.memory / 1e6:,.0f} MB. Raise it, or give fewer of either."
            )

    @property
    def _labels(self) -> LabelArray:
        return np.asarray(self.data.labels)

    def _weights_bytes(self, n_features: int) -> int:
        return _BYTES_A_WEIGHT * len(np.unique(self._labels)) * n_features

    def candidates(self, allowance: Allowance) -> Iterator[FloorClassifier]:
        """Simplest first."""
        yield self._constant()
        for encoding in self._encodings(allowance):
            if len(encoding) > 0 and self._weights_bytes(len(encoding)) <= self.memory:
                yield from self._trained(encoding, self._pool(encoding, allowance), allowance.norm)

    def _constant(self) -> FloorClassifier:
        classes, counts = np.unique(self._labels, return_counts=True)
        intercept = np.zeros((len(classes), 1))
        intercept[counts.argmax()] = 1
        blank = Encoding(np.zeros(1, np.int64), np.zeros(1), np.ones(1), thresholded=False)
        return self._classifier("constant", classes, blank, np.zeros((len(classes), 1, 1)), intercept)

    def _encodings(self, allowance: Allowance) -> list[Encoding]:
        data = self.data
        values = min(SETTINGS.sample_values * min(1, self.run.effort), self.memory / _BYTES_A_VALUE)
        n = min(SETTINGS.sample_rows, int(values / data.n_features))
        n = min(n, self.memory // (40 * len(np.unique(self._labels[:n])) + 1))  # a value for each class
        n = min(len(data), max(SETTINGS.least_rows, n))
        labels = self._labels[:n]
        # The proof covers no swap, and an id or a copy of the label is there only because a model takes it.
        unread = allowance.swapped | data.fixed
        selection = Selection(data.read(slice(n)), data.coded, unread, allowance)
        weights = class_weights(labels) if self.balanced else np.ones(n)
        return [selection.standardised(), selection.thresholded(labels, weights)]

    def _trained(self, encoding: Encoding, pool: Reach, norm: Norm) -> Iterator[FloorClassifier]:
        classes, labels = np.unique(self._labels[: len(pool.x)], return_inverse=True)
        if len(classes) < 2:
            return
        for family, plan in self._plans(encoding, len(labels), len(classes), norm).items():
            rng = np.random.default_rng(self.run.seed)
            batches = self._batches(labels, len(encoding), plan, rng)
            with progress(f"Training ({family})", len(batches)) as advance:
                centres, bonus = Training(pool, labels, plan, rng).run(batches, advance)
            # The nearest centre has the greatest x.centre - |centre|^2 / 2 + bonus, which is linear in x.
            gain = SETTINGS.levels / max(np.abs(centres).max(), 1e-30)
            weights = np.rint(centres * gain)
            intercept = gain * bonus - np.vecdot(weights, weights) / (2 * gain)
            yield self._classifier(family, classes, encoding, weights, intercept)

    def _plans(self, encoding: Encoding, n: int, n_classes: int, norm: Norm) -> dict[str, Plan]:
        """The families that suit the encoding and the norm, by name."""
        d, values = len(encoding), self.memory / _BYTES_A_VALUE
        affordable = max(SETTINGS.row_cost, SETTINGS.work / (SETTINGS.epochs * n * d))
        useful = SETTINGS.pieces * math.sqrt(n / n_classes) * min(1, self.run.effort) ** 0.25
        pieces = int(min(useful, min(affordable, math.sqrt(values), values / d) / n_classes))
        linear = Plan(1, SETTINGS.temperature + SETTINGS.linear_warming * math.sqrt(d / n))
        several = Plan(pieces, SETTINGS.temperature * max(1, SETTINGS.many_rows / n) ** SETTINGS.warming)
        if encoding.thresholded:
            plans = {"thresholded linear": linear}
            # Under another norm each threshold is granted the whole budget, which pays for simple rules only.
            if pieces > 1 and has_square_balls(norm):
                plans["thresholded prototypes"] = several
            return plans
        plans = {"linear": linear}
        if pieces > 1:
            plans["prototypes"] = several
        if pieces > 1 and is_euclidean(norm) and min(n, d) > 2 * SETTINGS.smooth_rank:
            temperature = SETTINGS.smooth_warming * several.temperature
            plans["smooth prototypes"] = Plan(pieces, temperature, SETTINGS.smooth_rank)
        return plans

    def _batches(self, labels: IntArray, d: int, plan: Plan, rng: np.random.Generator) -> IntArray:
        """(steps, rows) places in the pool. If `balanced`, every class is drawn as often."""
        n, effort = len(labels), self.run.effort
        n_prototypes = plan.pieces * (int(labels.max()) + 1)
        fitting = self.memory // (_BYTES_A_VALUE * max(d, n_prototypes))
        batch = min(n, SETTINGS.batch, max(SETTINGS.least_rows, fitting))
        epochs = SETTINGS.epochs if plan.pieces > 1 else SETTINGS.linear_epochs
        wanted = max(effort * epochs * n / batch, SETTINGS.least_steps * math.sqrt(effort))
        affordable = effort * SETTINGS.work / (d * (n_prototypes + SETTINGS.row_cost) * batch)
        steps = math.ceil(min(wanted, affordable))
        if self.balanced:
            return rng.choice(n, (steps, batch), p=class_weights(labels) / n)
        order = np.concatenate([rng.permutation(n) for _ in range(math.ceil(steps * batch / n))])
        return order[: steps * batch].reshape(steps, batch)

    def _pool(self, encoding: Encoding, allowance: Allowance) -> Reach:
        """As many rows as fit in two thirds of the memory that the weights leave, encoded, on the device."""
        data, d = self.data, len(encoding)
        first = encoding.reach(data.read(slice(1)), allowance)
        names = ("x",) if first.up is None else ("x", "down", "up")
        spare = 2 * (self.memory - self._weights_bytes(d)) // 3
        n = min(len(data), max(SETTINGS.least_rows, spare // (4 * len(names) * d)))
        self.pool_sizes.append(n)
        parts = {name: np.empty((n, d), np.float32) for name in names}
        for rows, x in data.take(slice(n)).blocks(min(2**20, self.memory // _BYTES_A_VALUE)):
            reach = encoding.reach(x, allowance)
            for name, part in parts.items():
                part[rows] = getattr(reach, name)
        parts["radius"] = first.radius.astype(np.float32)
        return replace(first, **{name: self.run.device.put(part) for name, part in parts.items()})

    def notes(self) -> tuple[str, ...]:
        n = min(self.pool_sizes, default=len(self.data))
        if n == len(self.data):
            return ()
        return (
            f"Only {n:,} of the {len(self.data):,} rows to train on fitted in memory for some classifiers. "
            f"Raise {option('memory')} to use more.",
        )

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
