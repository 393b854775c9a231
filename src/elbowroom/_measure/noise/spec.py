"""What a measurement under noise asks: of all rows, a `NoiseSpec`, and of each one, a `NoisyRow`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, like, namespace
from elbowroom._data import Bounds, Dataset
from elbowroom._errors import InputError
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.kinds import Noise
from elbowroom._measure.noise.signal import Signal
from elbowroom._models import Classifier, Forest
from elbowroom._results.result import Status
from elbowroom._spec import FailureSet, Perturbation, Rules, Specification
from elbowroom._spec.space import movable_cells

Shared = TypeVar("Shared")

_PROBE_ROWS = 16


@dataclass(frozen=True)
class NoiseSpec:
    """A specification whose changes are random. Noisy rows are clipped to its bounds, if it has any."""

    spec: Specification
    noise: Noise  # fitted to the data's rows
    signal: Signal  # what a signal-to-noise ratio compares the noise with

    @staticmethod
    def of(data: Dataset, spec: Specification, noise: Any, centre: bool | None = None) -> "NoiseSpec":
        """Check the documented arguments, and fit the noise to the data."""
        if not isinstance(noise, Noise):
            kinds = "a Noise, such as Gaussian(), UniformBall(p), ShotNoise() or RecordedNoise(samples)"
            raise InputError(f"noise is {noise!r}, but must be {kinds}.")
        signal = Signal.of(data, spec.perturbation.rules, centre)
        return NoiseSpec(spec, noise._fitted(data, signal), signal)

    def clipped(self, clip: bool) -> "NoiseSpec":
        """The same if `clip` is true, and otherwise without bounds."""
        if clip:
            return self
        unbounded = Perturbation(self.spec.perturbation.norm, rules=self.spec.perturbation.rules)
        return replace(self, spec=replace(self.spec, perturbation=unbounded, notes=()))

    def saving_to(self, folder: str) -> "NoiseSpec":
        return replace(self, spec=self.spec.saving_to(folder))

    def with_effort(self, share: float) -> "NoiseSpec":
        return replace(self, spec=self.spec.with_effort(share))

    @property
    def notes(self) -> tuple[str, ...]:
        return self.spec.notes + self.noise._notes + self.signal.notes

    def behaviour(self, data: Dataset) -> list[Any]:
        """What a checkpoint must match besides the fields. A covariance function is known by its draws."""
        numbers = np.linspace(0, len(data) - 1, min(len(data), _PROBE_ROWS)).astype(np.int64)
        distributions = [self.noise.at(row) for row in data.read(numbers)]
        draws = [v.draw(np.random.default_rng(0), 1).astype(np.float32) for v in distributions if v]
        return [self.spec.confidence, draws]

    @cached_property
    def shared(self) -> dict[Hashable, Any]:
        """See `NoisyRow.once`."""
        return {}


class NoisyRow:
    """One row, in the coordinates that its noise moves: its movable numbers, each in its unit.

    Methods work in these coordinates and so know nothing of feature rules. `whole` gives the model's rows.

    Attributes:
        given: The row as the data has it.
        free: Which of its cells get noise.
        x: Those cells, in their units.
        bounds: What noisy points are clipped to, in the same coordinates.
        noise: The distribution of v; None where it is undefined, or the row has nothing to move.
    """

    def __init__(self, model: Classifier, given: FloatArray, noisy: NoiseSpec) -> None:
        self.model = model
        self.given = given
        self.spec = noisy.spec
        self._noisy = noisy
        rules = self.spec.perturbation.rules
        self.free: BoolArray = movable_cells(rules, given)
        self._unit = None  # where the coordinates are the data's own, which saves passes over every draw
        self.x = given
        self.bounds = self.spec.perturbation.bounds
        if rules is not None and not (self.free.all() and (rules.unit == 1).all()):
            self._unit = rules.unit[self.free]
            self.x = self._own(given)
            if self.bounds is not None:
                self.bounds = Bounds(self._own(self.bounds.lower), self._own(self.bounds.upper))
        self.noise: Distribution | None = None
        if self.free.all():
            self.noise = noisy.noise.at(given)
        elif self.free.any():
            self.noise = noisy.noise._among(given, self.free)

    def _own(self, values: FloatArray) -> FloatArray:
        assert self._unit is not None
        return np.broadcast_to(values, self.given.shape)[self.free] / self._unit

    @property
    def shape(self) -> tuple[int, ...]:
        """How `x` is laid out."""
        return self.spec.shape if self.free.all() else self.x.shape

    @cached_property
    def answer(self) -> Array:
        """The model's answer to the row alone, since a batch may round a tie the other way."""
        return self.model.predict(self.model.device.put(self.given[None]))

    @cached_property
    def failure(self) -> FailureSet:
        """The outputs that count as a flip, on the model's device."""
        return self.spec.criterion.failure_set(self.model, self.answer)

    def whole(self, points: Array) -> Array:
        """The data's rows for (n, coordinates) points."""
        rows = points
        if self._unit is not None:
            xp = namespace(points)
            rows = xp.tile(like(self.given, points), (len(points), 1))
            rows[:, like(np.flatnonzero(self.free), points, xp.int64)] = points * like(self._unit, points)
        return on_steps(self.model, self.spec.perturbation.rules, self.given, rows)

    def slopes(self, gradient: Array) -> Array:
        """Gradients in these coordinates, from gradients in the data's features."""
        if self._unit is None:
            return gradient
        columns = like(np.flatnonzero(self.free), gradient, namespace(gradient).int64)
        return gradient[..., columns] * like(self._unit, gradient)

    def draw(self, rng: np.random.Generator, n: int) -> FloatArray:
        """(n, coordinates) draws of v."""
        assert self.noise is not None
        return self.noise.draw(rng, n)

    def with_noise(self, steps: FloatArray) -> FloatArray:
        """The data's rows at x + steps, clipped to the bounds."""
        points = self.x + steps
        if self.bounds is not None:
            np.clip(points, self.bounds.lower, self.bounds.upper, out=points)
        return self.whole(points)

    def once(self, key: Hashable, work: Callable[[], Shared]) -> Shared:
        """Work that is shared by all rows with the same coordinates, as on a linear model's weights."""
        key = (key, self.free.tobytes())
        if key not in self._noisy.shared:
            self._noisy.shared[key] = work()
        return self._noisy.shared[key]


def keeps_steps(model: Classifier, rules: Rules | None) -> bool:
    """Whether noise is rounded to whole steps.

    A tree may cut right beside a whole number, as LightGBM does at 1e-35, so that the faintest noise would
    turn a 0 into a 1. To a smooth model rounding matters little, and would cost the closed forms.
    """
    return isinstance(model, Forest) and rules is not None and bool(rules.step.any())


def on_steps(model: Classifier, rules: Rules | None, x: FloatArray, points: Array) -> Array:
    """Points made from the rows `x`, with their stepped features rounded if the model `keeps_steps`."""
    if rules is None or not keeps_steps(model, rules):
        return points
    xp = namespace(points)
    start, step = like(x, points), like(np.where(rules.step > 0, rules.step, 1), points)
    return xp.where(like(rules.step, points) > 0, start + xp.round((points - start) / step) * step, points)


def is_blank(model: Classifier, answers: Any) -> BoolArray:
    """Which of `model.predict`'s answers, on the host, stand for points that it refused."""
    first = answers.reshape(len(answers), -1)[:, 0]
    return np.asarray(np.isnan(first) | (first == model.blank))


class Estimate(NamedTuple):
    """A radius or a probability, and its interval."""

    value: float
    lower: float
    upper: float


class Finding(NamedTuple):
    """One row's figure, with its kind and its cost."""

    value: float
    lower: float
    upper: float
    status: Status
    queries: int = 1

    @staticmethod
    def single(value: float, status: Status = Status.EXACT) -> "Finding":
        """A figure whose interval has no width."""
        return Finding(value, value, value, status)
