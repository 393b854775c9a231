"""What a model's outputs mean: labels, logits or probabilities, one or several."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import Array, FloatArray, namespace
from elbowroom._errors import InputError, ModelError, option

# Fewer logits than this can all fall between 0 and 1 by chance.
_ENOUGH_ROWS = 8


@dataclass(frozen=True)
class Reading:
    """Turns outputs into scores on the scale of logits. `threshold` is set for a single output."""

    probabilities: bool
    threshold: float | None = None

    def scores(self, outputs: Array) -> Array:
        xp = namespace(outputs)
        values = xp.astype(outputs, xp.float64)
        if xp.any(xp.isnan(values)):
            raise ModelError("The model returned NaN.")
        if self.probabilities:
            values = _log(values) if self.threshold is None else _log(values) - _log(1 - values)
        values = xp.clip(values, -1e300, 1e300)
        if self.threshold is None:
            return values
        cut = logit(self.threshold) if self.probabilities else self.threshold
        return xp.concat([xp.zeros_like(values), values - cut], axis=1)

    def affine(self, width: int) -> tuple[FloatArray, FloatArray]:
        """(matrix, offset) such that the class is argmax(outputs @ matrix + offset), for `width` outputs."""
        if self.threshold is None:
            return np.eye(width), np.zeros(width)
        return np.array([[0.0, 1.0]]), np.array([0.0, -self.threshold])

    def weights(self, outputs: Array, own: Array, rival: Array | None = None) -> Array:
        """The derivative of score[rival] - score[own] with respect to the outputs."""
        xp = namespace(outputs)
        scores = self.scores(outputs)
        classes = xp.arange(scores.shape[1], device=scores.device)
        is_own = classes == own[:, None]
        if rival is None:
            rival = xp.argmax(xp.where(is_own, -math.inf, scores), axis=1)
        weights = xp.astype(classes == rival[:, None], xp.float64) - xp.astype(is_own, xp.float64)
        if self.threshold is not None:
            weights = weights[:, 1:]
        if self.probabilities:
            slope = outputs if self.threshold is None else outputs * (1 - outputs)
            weights = weights / xp.clip(xp.astype(slope, xp.float64), 1e-30, None)
        return weights


def logit(p: float) -> float:
    return math.log(p) - math.log1p(-p)


def _log(p: Array) -> Array:
    xp = namespace(p)
    return xp.log(xp.clip(p, 1e-300, None))


def infer_reading(near: NDArray[Any], far: NDArray[Any], threshold: float | None) -> Reading | None:
    """The reading of outputs on the data (`near`) and far from it; None where they are labels."""
    seen = np.concatenate([near, far])
    if seen.dtype.kind not in "fiub" and seen.shape[1] > 1:
        raise InputError(f"The model returned several {seen.dtype} values a row, not a label or scores.")
    if seen.shape[1] > 1:
        if threshold is not None:
            raise InputError(f"threshold is for a model with one output, but this one has {seen.shape[1]}.")
        return Reading(bool((seen >= 0).all() and np.allclose(seen.sum(axis=1), 1, atol=1e-2)))
    if seen.dtype.kind != "f" or (threshold is None and (seen % 1 == 0).all() and np.abs(seen).max() < 2**20):
        return None
    bounded = bool(((seen >= 0) & (seen <= 1)).all())
    if threshold is not None:
        return Reading(bounded and 0 < threshold < 1, threshold)
    if bounded and seen.min() < 0.5 < seen.max():
        return Reading(True, 0.5)
    if not bounded and (near.min() < 0 or near.max() > 1 or len(np.unique(near)) < _ENOUGH_ROWS):
        return Reading(False, 0.0)
    raise InputError(
        f"The model returns one number, from {near.min():.3g} to {near.max():.3g} on these rows, which "
        f"may be a logit or a probability. Say where the class changes with {option('threshold', 0)} or "
        f"{option('threshold', 0.5)}."
    )
