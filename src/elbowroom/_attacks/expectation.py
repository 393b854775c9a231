"""The attack on a model that answers at random: PGD on the expected margin (Athalye et al. 2018).

    maximise E[margin(f(x + s))]  subject to  ||s||_p <= budget

This is expectation over transformation (EOT): each gradient is a mean over fresh draws of the model. No
single answer breaks a row, so the search never stops early, and looks for the point with most wrong answers.
Without gradients, they are estimated from the margins at pairs of probes (NES; Ilyas et al. 2018).
"""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models import Classifier, Differentiable, Scorer
from elbowroom._spec import FailureSet, Perturbation


@dataclass(frozen=True)
class ExpectationSettings:
    """The work for a row and a budget at effort 1, which scales the draws.

    Attributes:
        rivals: How many get a short run of their own, beside a run on the greatest margin of each draw.
        short, long: The steps of each short run, and of the long one that continues the best.
        step_sizes: The first and the last of a run, in diameters of the ball.
        sharpness: Of the smoothed backward pass, likewise. Hardened networks have flat margins.
        memory: The weight of the earlier gradients against a new one, which averages over more draws.
        draws: For a gradient, in a short run and in the long one.
        judging: Draws that rank a point.
        probes: Without gradients, this many times the draws are needed for a direction as good.
    """

    rivals: int = 4
    short: int = 12
    long: int = 60
    step_sizes: tuple[float, float] = (0.5, 0.02)
    sharpness: tuple[float, float] = (2, 10)
    memory: float = 0.75
    draws: tuple[int, int] = (6, 16)
    judging: int = 48
    probes: int = 16


_SETTINGS = ExpectationSettings()
_BATCH_VALUES = 2**21


@dataclass
class RandomRows:
    """Some rows, on the host, and the outputs that make each of them wrong."""

    model: Classifier
    x: FloatArray
    perturbation: Perturbation
    failure: FailureSet
    rng: np.random.Generator
    effort: float
    queries: int = 0  # for each row

    def share_right(self, points: FloatArray, draws: int) -> FloatArray:
        """(rows,) the share of the model's own answers at one point for each row that are no failure."""
        wrong = np.zeros(len(points))
        for n in self._batches(draws):
            answers = self.model.predict(np.repeat(points, n, axis=0))
            wrong += self.failure.contains(answers.reshape(len(points), n, *answers.shape[1:])).sum(axis=1)
        return 1 - wrong / draws

    def worst_points(self, budget: float, start: FloatArray) -> FloatArray:
        """The allowed points within the budget that get most wrong answers, among `start` and those found."""
        short_draws, long_draws = (max(1, round(n * self.effort)) for n in _SETTINGS.draws)
        rivals = self._rivals()
        runs = [self._ascend(self.x, budget, rival, _SETTINGS.short, short_draws) for rival in rivals]
        runs.append(self._ascend(self.x, budget, None, _SETTINGS.short, short_draws))
        best = self._worst_of([start, *runs])
        final = self._ascend(best, budget, None, _SETTINGS.long, long_draws)
        return self._worst_of([best, final])

    def _worst_of(self, candidates: list[FloatArray]) -> FloatArray:
        """Judged by a smooth count of wrong answers, which still ranks points that get none."""
        merits = []
        for points in candidates:
            margins = self._margins(np.repeat(points[:, None], _SETTINGS.judging, axis=1))
            merits.append(margins.mean(axis=1) / (margins.std(axis=1) + 1e-9))
        return np.array(candidates)[np.argmax(merits, axis=0), np.arange(len(self.x))]

    def _rivals(self) -> list[IntArray]:
        if not isinstance(self.model, Scorer):
            return []
        margins = np.mean([self.failure.margins(self.model.scores(self.x)) for _ in range(8)], axis=0)
        self.queries += 8
        n_possible = np.isfinite(margins[0]).sum()
        return (
            list(np.argsort(-margins, axis=1).T[: min(_SETTINGS.rivals, n_possible)])
            if n_possible > 1
            else []
        )

    def _ascend(
        self, start: FloatArray, budget: float, rival: IntArray | None, n_steps: int, draws: int
    ) -> FloatArray:
        # Rounding to the model's precision must not take a point outside the ball.
        radius = budget - np.finfo(self.model.dtype).eps * (self.perturbation.length(self.x) + 4 * budget)
        step, slope = start - self.x, np.zeros_like(start)
        sizes = np.geomspace(*_SETTINGS.step_sizes, n_steps)
        for size, sharpness in zip(sizes, np.geomspace(*_SETTINGS.sharpness, n_steps), strict=True):
            points = self.perturbation.project(self.x, self.x + step)
            gradient = self._gradient(points, budget, rival, draws, sharpness)
            slope = gradient + _SETTINGS.memory * (slope - gradient)
            step = self.perturbation.ascend(self.x, step, slope, np.maximum(radius, 0), size)
        points = self.perturbation.project(self.x, self.x + step)
        for _ in range(40):  # whole steps may round a point out of the ball
            step[self.perturbation.length(points - self.x) > budget] *= 0.9
            points = self.perturbation.project(self.x, self.x + step)
        return np.where((self.perturbation.length(points - self.x) <= budget)[:, None], points, self.x)

    def _gradient(
        self, points: FloatArray, budget: float, rival: IntArray | None, draws: int, sharpness: float
    ) -> FloatArray:
        smooth = next(
            (m for m in (self.model, *self.model.surrogates) if isinstance(m, Differentiable)), None
        )
        if smooth is None:
            return self._estimated_gradient(points, budget, rival, _SETTINGS.probes * draws // 2)
        total = np.zeros_like(points)
        for n in self._batches(draws):
            rows = np.repeat(np.arange(len(points)), n)
            cotangent = self.failure[rows].cotangent(None if rival is None else rival[rows])
            gradients = smooth.smoothed_gradient(points[rows], cotangent, sharpness)[1]
            total += gradients.reshape(len(points), n, -1).sum(axis=1)
        return total

    def _estimated_gradient(
        self, points: FloatArray, budget: float, rival: IntArray | None, pairs: int
    ) -> FloatArray:
        total = np.zeros_like(points)
        for n in self._batches(pairs, counted=False):
            probes = self.perturbation.from_units(self.rng.standard_normal((n, points.shape[1])))
            probes *= budget / self.perturbation.length(probes)[:, None]
            ahead, behind = (
                self.perturbation.project(self.x[:, None], points[:, None] + v) for v in (probes, -probes)
            )
            rise = self._margins(ahead, rival) - self._margins(behind, rival)
            total += self.perturbation.from_units(rise @ probes, -2)
        return total

    def _margins(self, points: FloatArray, rival: IntArray | None = None) -> FloatArray:
        """One draw at each of (rows, tries) points. Labels alone give -1 or 1."""
        n, tries, d = points.shape
        self.queries += tries
        if not isinstance(self.model, Scorer):
            return (
                2.0 * self.failure.contains(self.model.predict(points.reshape(-1, d)).reshape(n, tries)) - 1
            )
        rows = np.repeat(np.arange(n), tries)
        scores = self.model.scores(points.reshape(-1, d))
        return self.failure[rows].margin(scores, None if rival is None else rival[rows]).reshape(n, tries)

    def _batches(self, draws: int, counted: bool = True) -> list[int]:
        """The draws for each row in each call of the model."""
        if counted:
            self.queries += draws
        size = max(1, _BATCH_VALUES // self.x.size)
        return [min(size, draws - start) for start in range(0, draws, size)]
