"""The model as one row's noise sees it: flips, margins and gradients as functions of the normals."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    clip_in_place,
    like,
    namespace,
    to_numpy,
    unit,
)
from elbowroom._errors import ModelError, option
from elbowroom._measure.noise.distributions import Normal
from elbowroom._measure.noise.sampling.normals import block_rows
from elbowroom._measure.noise.spec import NoisyRow, is_blank
from elbowroom._models import Differentiable, answers_or

_VISIBLE = 1e-4  # of the noise: a smaller rounding of the row moves no figure, and is not worth a pass


class Outcomes(NamedTuple):
    """What the model made of some noisy points."""

    flipped: BoolArray
    polytope: IntArray  # of the failure set, in which a point that flipped lies
    margins: FloatArray  # (n, polytopes), positive inside each; one column of NaN without gradients


class Oracle:
    """Asks the model about x + a v, and counts the queries. Noise stays on the model's device.

    Attributes:
        shape: How the first normals are laid out.
        block: How many points to ask about at once.
        slight_scale: A scale that should flip nothing, from which searches climb.
        typical_scale: That at which the noise is as large as the row.
        greatest_scale: Past this, clipped noise sits on the box's corners, and other noise overflows.
    """

    def __init__(self, row: NoisyRow) -> None:
        noise = row.noise
        assert noise is not None
        self.row = row
        self.model = row.model
        self.device = row.model.device
        self.has_gradients = isinstance(row.model, Differentiable)
        self.n_normals = noise.n_normals
        self.shape = row.shape if noise.n_normals >= len(row.x) else (noise.n_normals,)
        self.block = block_rows(max(noise.n_normals, len(row.x)))
        self.queries = 1
        self._failure = row.failure.on_host()
        self._refusal = (math.inf, "")  # the least scale that was refused, and why

        self.to_noise, self._pull_back = noise.maps(self.device)
        self._feature_sd = noise.feature_sd
        self._gain = 1.0
        if isinstance(noise, Normal) and noise.root.ndim == 1 and np.ptp(noise.root) == 0:
            # One variance for all features is folded into the scale, which saves a pass.
            self.to_noise = lambda z: z
            self._gain = noise.feature_sd

        rounded = row.x.astype(np.promote_types(row.model.dtype, np.float32))
        self._x = self.device.put(rounded)
        self._rounding = like(row.x - rounded, self._x)
        self._most_rounding = float(np.abs(row.x - rounded).max())
        self._box = None
        if row.bounds is not None:
            self._box = like(row.bounds.lower, self._x), like(row.bounds.upper, self._x)
        self.slight_scale, self.typical_scale, self.greatest_scale = _scales(row, noise.feature_sd)

    def _points(self, v: Array, scale: Any) -> Array:
        self.queries += len(v)
        points = v * like(self._gain * np.reshape(scale, (-1, 1)), self._x)
        if self._most_rounding > _VISIBLE * self._feature_sd * np.min(scale):
            points += self._rounding  # so that the noise is added to the row, and only their sum is rounded
        points += self._x
        return points if self._box is None else clip_in_place(points, *self._box)

    def _answers(self, ask: Any, blank: float, v: Array, scale: Any) -> tuple[Any, str]:
        points = self.row.whole(self._points(v, scale))
        answers, refusal = answers_or(blank, ask, points, self.row.whole(self._x[None])[0])
        return to_numpy(answers), refusal

    def ask(self, v: Array, scale: Any) -> Outcomes:
        """The outcomes at x + scale v. A point that the model refuses has not flipped."""
        if isinstance(self.model, Differentiable):
            scores, refusal = self._answers(self.model.scores, np.nan, v, scale)
            refused = np.isnan(scores[:, 0])
            answers = self._failure.answers(scores)
            margins = self._failure.margins(scores.astype(np.float64))
        else:
            predict = partial(self.model.answers_against, failure=self._failure)
            answers, refusal = self._answers(predict, self.model.blank, v, scale)
            refused = is_blank(self.model, answers)
            margins = np.full((len(v), 1), np.nan)
        if refused.any():
            least = float(np.broadcast_to(scale, len(v))[refused].min())
            self._refusal = min(self._refusal, (least, refusal or "The model returned NaN."))
        flipped = self._failure.contains(answers[None])[0] & ~refused
        return Outcomes(flipped, np.array(self._failure.polytope_of(answers[None])[0]), margins)

    def margins(self, v: Array, scale: FloatArray) -> tuple[FloatArray, IntArray]:
        """(n, polytopes) margins at x + scale v, NaN where the model refuses; and the polytopes' numbers."""
        assert isinstance(self.model, Differentiable)
        scores, _ = self._answers(self.model.scores, np.nan, v, scale)
        polytopes = np.flatnonzero(self._failure.possible(scores.shape[1])[0])
        return self._failure.margins(scores)[:, polytopes], polytopes

    def check_answered(self, scale: float) -> None:
        """Refused draws pass for unchanged, which does no harm only at scales beyond the figure."""
        least, cause = self._refusal
        if cause and least <= scale:
            raise ModelError(
                f"{cause.rstrip('.')}, on a noisy row. If it takes only a range of values, clip the noise to "
                f"that with {option('bounds')}."
            )

    def slopes(self, z: Array, scale: FloatArray, polytopes: IntArray) -> Array:
        """Unit directions among the normals in which each margin rises fastest; zero where it is flat."""
        assert isinstance(self.model, Differentiable)
        xp = namespace(z)
        points = self._points(self.to_noise(z), scale)
        repeated = self.row.failure[self.device.put(np.zeros(len(z), np.int64))]
        _, gradient = self.model.gradient(
            self.row.whole(points), repeated.cotangent(self.device.put(polytopes))
        )
        gradient = self.row.slopes(gradient)
        if self._box is not None:
            gradient = gradient * ((points > self._box[0]) & (points < self._box[1]))
        return unit(self._pull_back(xp.astype(unit(gradient), xp.float32)))


def _scales(row: NoisyRow, feature_sd: float) -> tuple[float, float, float]:
    """The oracle's slight, typical and greatest scales."""
    size = float(np.sqrt(np.mean(row.x**2))) if row.x.any() else 1.0
    span = math.inf if row.bounds is None else float(np.max(row.bounds.upper - row.bounds.lower))
    widest = min(1e3 * span, 1e9 * max(size, 1.0), math.sqrt(np.finfo(row.model.dtype).max))
    typical = min(size, widest) / feature_sd
    # In a table of mixed units, noise that is small for the row may already swamp its small features.
    small = float(np.quantile(np.abs(row.x[row.x != 0]), 0.1)) if row.x.any() else size
    slight = float(np.clip(small / 64 / feature_sd, typical / 2**24, typical / 256))
    return slight, typical, widest / feature_sd
