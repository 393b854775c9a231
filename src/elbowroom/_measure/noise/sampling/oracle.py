"""The model as one row's noise sees it: labels and gradients as functions of the normals."""

import math
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, clip_in_place, like, namespace, to_numpy, unit
from elbowroom._errors import ModelError, option
from elbowroom._measure.noise.distributions import Distribution, Normal
from elbowroom._measure.noise.sampling.normals import block_rows
from elbowroom._measure.noise.settings import Settings
from elbowroom._models import Classifier, Differentiable, answers_or
from elbowroom._spec import OtherClass


class Oracle:
    """Asks the model about x + a v, and counts the queries. Noise stays on the model's device."""

    def __init__(
        self, model: Classifier, x: FloatArray, own: int, noise: Distribution, settings: Settings
    ) -> None:
        bounds = settings.bounds
        self.model, self.device, self.n_normals = model, model.device, noise.n_normals
        self.shape = settings.shape if self.n_normals >= len(x) else (self.n_normals,)  # of the first normals
        self.to_noise, self._pull_back = noise.maps(self.device)
        self._unit = 1.0
        if isinstance(noise, Normal) and noise.root.ndim == 1 and np.ptp(noise.root) == 0:
            # One variance for all features is folded into the scale, which saves a pass.
            self.to_noise, self._unit = (lambda z: z), noise.feature_sd
        self.x = self.device.put(x.astype(np.promote_types(model.dtype, np.float32)))
        self._box = None if bounds is None else (like(bounds.lower, self.x), like(bounds.upper, self.x))
        self.own, self.block = own, block_rows(max(self.n_normals, len(x)))
        self.queries, self._refusal = 1, (math.inf, "")  # the least scale that was refused, and why
        self.smooth = isinstance(model, Differentiable)

        size = float(np.sqrt(np.mean(x**2))) or 1.0
        span = math.inf if bounds is None else float(np.max(bounds.upper - bounds.lower))
        # Past this, clipped noise sits on the box's corners, and unclipped noise overflows in the model.
        widest = min(1e3 * span, 1e9 * max(size, 1.0), math.sqrt(np.finfo(model.dtype).max))
        self.typical = min(size, widest) / noise.feature_sd
        # In a table of mixed units, noise that is small for the row may already swamp its small features.
        small = float(np.quantile(np.abs(x[x != 0]), 0.1)) if x.any() else size
        self.slight = float(np.clip(small / 64 / noise.feature_sd, self.typical / 2**24, self.typical / 256))
        self.cap = widest / noise.feature_sd

    def _points(self, v: Array, scale: Any) -> Array:
        self.queries += len(v)
        points = v * like(self._unit * np.reshape(scale, (-1, 1)), self.x)
        points += self.x
        return points if self._box is None else clip_in_place(points, *self._box)

    def ask(self, v: Array, scale: Any) -> tuple[IntArray, FloatArray]:
        """Class codes at x + scale v; and the best rival's lead over the own class, NaN without gradients."""
        points = self._points(v, scale)
        ask, blank = (
            (self.model.scores, np.nan)
            if isinstance(self.model, Differentiable)
            else (self.model.predict, -1)
        )
        answers, refusal = answers_or(blank, ask, points, self.x)
        answers = np.array(to_numpy(answers))
        refused = np.isnan(answers[:, 0]) if self.smooth else answers < 0
        if refused.any():
            least = float(np.broadcast_to(scale, len(v))[refused].min())
            self._refusal = min(self._refusal, (least, refusal or "The model returned NaN."))
        if not self.smooth:
            return np.where(refused, self.own, answers), np.full(len(v), np.nan)
        scores = answers.astype(np.float64)
        codes, own = np.where(refused, self.own, scores.argmax(axis=1)), scores[:, self.own].copy()
        scores[:, self.own] = -np.inf
        return codes, scores.max(axis=1) - own

    def leads(self, v: Array, scale: FloatArray) -> FloatArray:
        """(n, rivals): each rival's lead over the own class at x + scale v; NaN where the model refuses."""
        assert isinstance(self.model, Differentiable)
        scores = to_numpy(answers_or(np.nan, self.model.scores, self._points(v, scale), self.x)[0])
        return np.delete(scores - scores[:, [self.own]], self.own, axis=1)

    def check_answered(self, scale: float) -> None:
        """Refused draws pass for unchanged, which does no harm only at scales beyond the figure."""
        if self._refusal[1] and self._refusal[0] <= scale:
            raise ModelError(
                f"{self._refusal[1].rstrip('.')}, on a noisy row. If it takes only a range of values, clip "
                f"the noise to that with {option('bounds')}."
            )

    def slopes(self, z: Array, scale: FloatArray, rivals: IntArray) -> Array:
        """Unit directions among the normals in which each rival gains fastest; zero where it is flat."""
        assert isinstance(self.model, Differentiable)
        xp, points = namespace(z), self._points(self.to_noise(z), scale)
        own, rival = (self.device.put(codes) for codes in (np.full(len(z), self.own), rivals))
        gradient = self.model.gradient(points, OtherClass(own).cotangent(rival))[1]
        if self._box is not None:
            gradient = gradient * ((points > self._box[0]) & (points < self._box[1]))
        return unit(self._pull_back(xp.astype(unit(gradient), xp.float32)))
