"""What the gradient attacks ask of a model: the margin of a rival, and its gradient.

A rival is a target class, or in general one polytope of the failure set. Its margin, such as that class's
score less the row's own, is negative at the row and positive where the attack has succeeded. A step is a
perturbation of a row. A track is one restart on one rival of one row, so arrays are (rows, tracks) or
(rows, tracks, features).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import Array, like
from elbowroom._errors import ModelError
from elbowroom._models import Differentiable
from elbowroom._problem import Problem

EXACT = math.inf  # the sharpness at which the backward pass is not smoothed

_BATCH_VALUES = 600_000  # keeps a network's activations in the cache
_ORDINARY = 20  # scores within this many powers of two of 1 are far from overflow, and are left as they are
_ATTEMPTS = 4  # at a batch of gradients, as an outage may pass
_WINDOWS, _STRIDE = 4099, 331  # jitter is a window on one draw; primes keep windows from repeating
_NOISY_FEATURES = 200  # with fewer, much of the noise would point across the boundary, so there is less


@dataclass(frozen=True)
class Margins:
    """The margins of a problem's rows by the model that is `followed`: its model or a surrogate for it.

    Every query is counted, and every point at which the model itself fails is offered to the problem.
    """

    problem: Problem
    followed: Differentiable
    clean: Array  # the scores of the rows themselves
    scale: float  # margins are divided by this power of two, which changes no digit

    @staticmethod
    def of(problem: Problem, followed: Differentiable) -> "Margins":
        xp = problem.xp
        clean = followed.scores(problem.x)
        problem.queries += 1
        widest = xp.max(xp.clip(xp.abs(problem.failure.margin(clean)), None, 1e290))
        power = math.frexp(float(widest))[1]
        return Margins(problem, followed, clean, 2.0**power if abs(power) > _ORDINARY else 1.0)

    def on(self, part: Problem, rows: Array) -> "Margins":
        """The same for `problem.part(rows)`."""
        return replace(self, problem=part, clean=self.clean[rows])

    @property
    def is_surrogate(self) -> bool:
        return self.followed is not self.problem.model

    def scores(self, points: Array) -> Array:
        """(rows * tracks, outputs), with NaN where the model refuses a point."""
        self.problem.queries += points.shape[1]
        flat = self.problem.xp.reshape(points, (-1, points.shape[2]))
        return self.followed.scores(flat) if self.is_surrogate else self.problem.scores(flat)

    def of_scores(self, scores: Array, rivals: Array) -> Array:
        """The rivals' margins, from a row of scores for each track."""
        problem, xp = self.problem, self.problem.xp
        failure = problem.failure[xp.repeat(problem.rows, rivals.shape[1])]
        margin = failure.margin(scores, xp.reshape(rivals, (-1,))) / self.scale
        return xp.reshape(like(xp.clip(margin, -1e15, 1e15), problem.x), rivals.shape)

    def rounding(self, scores: Array) -> Array:
        """For each row of scores, how far rounding may move a margin."""
        problem = self.problem
        size = problem.xp.abs(problem.xp.max(scores, axis=1)) / self.scale
        return like(max(float(np.finfo(problem.model.dtype).eps), 1e-12) * size, problem.x)

    def with_gradients(self, points: Array, rivals: Array, sharpness: float = EXACT) -> tuple[Array, Array]:
        """The rivals' margins at the points, and their gradients. Both are 0 for a row that is settled."""
        xp, rows = self.problem.xp, self.problem.open
        if xp.all(rows):
            return self._evaluate(points, rivals, sharpness)
        margin, gradient = xp.zeros_like(points[..., 0]), xp.zeros_like(points)
        if xp.any(rows):
            with self.problem.part(rows) as part:
                margin[rows], gradient[rows] = self.on(part, rows)._evaluate(
                    points[rows], rivals[rows], sharpness
                )
        return margin, gradient

    def _evaluate(self, points: Array, rivals: Array, sharpness: float) -> tuple[Array, Array]:
        problem, xp = self.problem, self.problem.xp
        if not xp.all(xp.isfinite(xp.sum(points, axis=2))):  # an overflow must not reach the model
            points = xp.where(xp.isfinite(points), points, problem.x[:, None])
        refused = xp.zeros_like(rivals, dtype=xp.bool)
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                scores, gradient = self._differentiate(points, rivals, sharpness)
                break
            except ModelError:
                if self.is_surrogate or not attempts_left:
                    raise
            newly = xp.reshape(xp.isnan(self.scores(points)[:, 0]), rivals.shape)
            problem.offer(points, newly & problem.spec.criterion.includes_refusal)
            points = xp.where(newly[..., None], problem.x[:, None], points)
            refused |= newly
        margin = self.of_scores(scores, rivals)
        if not self.is_surrogate:
            # A margin within the scores' rounding might not survive another batch size or runtime.
            succeeded = margin > xp.reshape(self.rounding(scores), margin.shape)
            problem.offer(points, succeeded, gradient)
        # A refused point has the row's own margin turned round, which leads its track back.
        return xp.where(refused, -margin, margin), gradient

    def _differentiate(self, points: Array, rivals: Array, sharpness: float) -> tuple[Array, Array]:
        problem, xp = self.problem, self.problem.xp
        n_rows, n_tracks, d = points.shape
        problem.queries += n_tracks
        failure = problem.failure[xp.repeat(problem.rows, n_tracks)]
        flat, rival = xp.reshape(points, (-1, d)), xp.reshape(rivals, (-1,))
        size = max(1, _BATCH_VALUES * problem.model.device.batch_scale // d)
        parts = []
        for start in range(0, n_rows * n_tracks, size):
            batch = slice(start, start + size)
            cotangent = failure[batch].cotangent(rival[batch])
            if sharpness == EXACT:
                parts.append(self.followed.gradient(flat[batch], cotangent))
            else:
                parts.append(self.followed.smoothed_gradient(flat[batch], cotangent, sharpness))
        scores, gradient = (xp.concat(column) for column in zip(*parts, strict=True))
        return scores, xp.reshape(gradient / self.scale, points.shape)


class Jitter:
    """Gaussian noise that depends on the seed, the `stream` and each row's own values alone."""

    def __init__(self, problem: Problem, stream: int) -> None:
        self._problem = problem
        size = problem.x.shape[1] + _WINDOWS
        draws = [rng.standard_normal(size, np.float32) for rng in problem.generators(stream)]
        self._values = problem.array(np.stack(draws))
        self._n_drawn = 0

    def directions(self, n_tracks: int) -> Array:
        """New steps for each track, whose l2 length in the features' units is about 1."""
        problem, d = self._problem, self._problem.x.shape[1]
        starts = [_STRIDE * (self._n_drawn + k) % _WINDOWS for k in range(n_tracks)]
        self._n_drawn += n_tracks
        windows = problem.xp.stack([self._values[:, start : start + d] for start in starts], axis=1)
        return problem.perturbation.from_units(windows / math.sqrt(problem.perturbation.n_movable(d)))

    def around(self, steps: Array, size: float) -> Array:
        """The points that the steps lead to, moved by about `size` times the steps' l2 length."""
        problem = self._problem
        n_movable = problem.perturbation.n_movable(steps.shape[2])
        size *= math.sqrt(min(1, n_movable / _NOISY_FEATURES))
        lengths = size * problem.perturbation.l2_length(steps)
        return problem.at(steps + lengths[..., None] * self.directions(steps.shape[1]))


@dataclass(frozen=True, kw_only=True)
class Annealing:
    """How one run of an attack changes from its first iteration to its last.

    Attributes:
        iterations: How many there are. Each costs a pass.
        step_size: The first and the last. It falls geometrically.
        sharpness: The same for the smoothed backward pass, in which a ReLU's slope is
            sigmoid(sharpness z / sd(z)) (_models/adapters/torch_smoothing.py). None is the true gradient.
        noise: At first, the l2 length of the noise on the points at which gradients are taken, relative to
            the step's. It smooths over shallow optima, and has died out after `noisy_share` of the run.
    """

    iterations: int
    step_size: tuple[float, float]
    sharpness: tuple[float, float] | None = None
    noise: float = 0
    noisy_share: float = 0.65

    def scaled(self, factor: float) -> "Annealing":
        return replace(self, iterations=max(2, round(factor * self.iterations)))

    def at(self, i: int) -> tuple[float, float, float]:
        """The step size, the sharpness and the noise of iteration i."""
        progress = i / (self.iterations - 1)
        sharpness = EXACT if self.sharpness is None else _between(*self.sharpness, progress)
        noise = self.noise * max(0.0, 1 - progress / self.noisy_share)
        return _between(*self.step_size, progress), sharpness, noise


def _between(first: float, last: float, progress: float) -> float:
    """The geometric interpolation, as `progress` goes from 0 to 1."""
    return float(first * (last / first) ** progress)
