"""The `Threat`: attacks and proofs ask it, and know nothing of its constraints themselves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, FloatArray, namespace
from elbowroom._dataset import Bounds, BoundsLike, Dataset
from elbowroom._norm import Norm, NormLike
from elbowroom._norm.projection import least_step


@dataclass(frozen=True, eq=False)
class Threat:
    """The changes that are allowed, how they are measured, and the predictions that they aim at.

    Features lie along the last axis, and `x` broadcasts against the points or steps that start from it.
    Labels and scores have one entry along their first axis for each row that the threat is `against`.
    """

    norm: Norm
    bounds: Bounds | None = None
    _box: tuple[Array, Array] | None = None
    own: Array = None  # each row's class code

    @staticmethod
    def of(data: Dataset, norm: NormLike, bounds: BoundsLike = None) -> "Threat":
        """Check a public function's arguments against the data."""
        lp, box = Norm.of(norm), Bounds.of(bounds, data)
        return Threat(lp, box, None if box is None else (box.lower, box.upper))

    def on(self, device: Device, dtype: np.dtype[Any]) -> "Threat":
        """For arrays on `device`, whose points must stay allowed once a model rounds them to `dtype`."""
        if self.bounds is None:
            return self
        held = np.promote_types(dtype, np.float32)
        lower, upper = (device.put(limit.astype(held)) for limit in _representable(self.bounds, dtype))
        return replace(self, _box=(lower, upper))

    def against(self, own: Array) -> "Threat":
        """Aimed at rows that have these class codes."""
        return replace(self, own=own)

    def __getitem__(self, rows: Any) -> "Threat":
        return replace(self, own=self.own[rows])

    def length(self, steps: Array) -> Array:
        return self.norm.length(steps)

    def limits(self, x: Array) -> tuple[Array, Array]:
        """The least and the greatest value that each feature may take, shaped like `x`."""
        xp = namespace(x)
        lower, upper = self._box or (-xp.inf, xp.inf)
        return xp.zeros_like(x) + lower, xp.zeros_like(x) + upper

    def project(self, x: Array, points: Array) -> Array:
        """The nearest allowed points."""
        xp = namespace(points)
        return points if self._box is None else xp.minimum(xp.maximum(points, self._box[0]), self._box[1])

    def least_step(self, x: Array, w: Array, gap: Array) -> tuple[Array, Array]:
        """The shortest allowed steps s from x with w.s >= gap, and whether there is one."""
        if self._box is None:
            return least_step(self.norm, w, gap)
        xp = namespace(x)
        below, above = xp.clip(self._box[0] - x, None, 0), xp.clip(self._box[1] - x, 0, None)
        return least_step(self.norm, w, gap, below, above)

    def succeeded(self, labels: Array) -> Array:
        """Which of (rows, tries) class codes count as success."""
        return labels != self.own[:, None]

    def rivals(self, n_classes: int) -> Array:
        """(rows, classes): the classes that count as success."""
        return self.succeeded(namespace(self.own).arange(n_classes, device=self.own.device)[None])

    def lead(self, scores: Array) -> Array:
        """By how much the best rival outscores every other class, for (rows, classes) scores."""
        xp = namespace(scores)
        rivals, scores = self.rivals(scores.shape[1]), xp.clip(scores, -1e30, 1e30)
        best, rest = (xp.max(xp.where(among, scores, -xp.inf), axis=1) for among in (rivals, ~rivals))
        return best - rest


def _representable(bounds: Bounds, dtype: np.dtype[Any]) -> tuple[FloatArray, FloatArray]:
    """The bounds moved inwards to values of `dtype`, so that rounding a point keeps it inside them."""
    with np.errstate(over="ignore"):
        lower, upper = bounds.lower.astype(dtype), bounds.upper.astype(dtype)
        lower = np.where(lower < bounds.lower, np.nextafter(lower, dtype.type(np.inf)), lower)
        upper = np.where(upper > bounds.upper, np.nextafter(upper, dtype.type(-np.inf)), upper)
    return np.minimum(lower, upper), upper
