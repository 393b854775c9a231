"""From a model's outputs to scores, and from those to its answer."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from elbowroom._arrays import Array, FloatArray, like, namespace
from elbowroom._errors import ModelError


@dataclass(frozen=True)
class Reading:
    """Turns outputs into scores on the scale of logits.

    With a `threshold` there are two classes, and the second wins where the output `column`, less the output
    `against` if there is one, is above it. With `lowest`, every comparison is turned round.
    """

    gives_classes: ClassVar[bool] = True
    probabilities: bool
    threshold: float | None = None
    column: int = 0
    against: int | None = None
    lowest: bool = False

    def scores(self, outputs: Array) -> Array:
        xp = namespace(outputs)
        values = xp.astype(self.value(outputs), xp.float64)
        if xp.any(xp.isnan(values)):
            raise ModelError("The model returned NaN.")
        if self.threshold is None:
            values = xp.clip(_log(values) if self.probabilities else values, -1e300, 1e300)
            return -values if self.lowest else values
        if self.probabilities:  # as ratios, so that a probability at the threshold gives exactly 0
            values = _log(values / self.threshold) - _log((1 - values) / (1 - self.threshold))
        else:
            values = xp.clip(values, -1e300, 1e300) - self.threshold
        return xp.concat([xp.zeros_like(values), -values if self.lowest else values], axis=1)

    def answers(self, scores: Array) -> Array:
        """The class with the greatest score."""
        return namespace(scores).argmax(scores, axis=1)

    def value(self, outputs: Array) -> Array:
        """The outputs that decide: all of them, or the one number that the threshold cuts."""
        if self.threshold is None:
            return outputs
        value = outputs[:, self.column, None]
        return value if self.against is None else value - outputs[:, self.against, None]

    def affine(self, width: int) -> tuple[FloatArray, FloatArray]:
        """(matrix, offset) such that `width` outputs @ matrix + offset decide as the scores do."""
        sign, matrix = -1 if self.lowest else 1, self.value(np.eye(width))
        if self.threshold is None:
            return sign * matrix, np.zeros(width)
        return sign * np.hstack([0 * matrix, matrix]), sign * np.array([0.0, -self.threshold])

    def pullback(self, outputs: Array, weights: Array) -> Array:
        """From weights on the scores to weights on the outputs."""
        xp = namespace(outputs)
        if self.threshold is not None:
            weights = weights[:, 1:] * self.value(xp.eye(outputs.shape[1], device=weights.device)).T
        if self.probabilities:
            slope = outputs if self.threshold is None else outputs * (1 - outputs)
            weights = weights / _at_least_tiny(slope)
        return -weights if self.lowest else weights


@dataclass(frozen=True)
class Values(Reading):
    """A regressor's outputs are its scores, and its answer too."""

    gives_classes: ClassVar[bool] = False
    probabilities: bool = False

    def answers(self, scores: Array) -> Array:
        return scores


@dataclass(frozen=True)
class Tags(Reading):
    """Each output is a tag of its own, which is 1 above the `threshold`. So it has one score for each."""

    gives_classes: ClassVar[bool] = False

    def scores(self, outputs: Array) -> Array:
        return super().scores(outputs)[:, outputs.shape[1] :]

    def answers(self, scores: Array) -> Array:
        return like(scores > 0, scores)

    def value(self, outputs: Array) -> Array:
        return outputs

    def affine(self, width: int) -> tuple[FloatArray, FloatArray]:
        assert self.threshold is not None
        return np.eye(width), np.full(width, -self.threshold)

    def pullback(self, outputs: Array, weights: Array) -> Array:
        return weights / _at_least_tiny(outputs * (1 - outputs)) if self.probabilities else weights


def _at_least_tiny(slope: Array) -> Array:
    xp = namespace(slope)
    return xp.clip(xp.astype(slope, xp.float64), 1e-30, None)


def logit(p: float) -> float:
    return math.log(p) - math.log1p(-p)


def _log(p: Array) -> Array:
    xp = namespace(p)
    return xp.log(xp.clip(p, 1e-300, None))
