"""A few rows under search, with the nearest change of prediction seen so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._dataset import Bounds
from elbowroom._models import Classifier
from elbowroom._norm import Norm
from elbowroom._norm.projection import least_step
from elbowroom._statistics import row_generator

_GIVEN = ("x", "own", "farthest")
_FOUND = ("distance", "point", "normal", "queries")


@dataclass
class Problem:
    """Arrays live on the model's device, in the model's precision or float32, whichever is finer.

    Searches work on steps shaped (rows, tries, features), and `offer` those that change the prediction.
    """

    classifier: Classifier
    norm: Norm
    seed: int
    lower: Array | None
    upper: Array | None
    x: Array
    own: Array
    farthest: Array  # no search goes beyond this distance, so that the model does not overflow
    distance: Array
    point: Array
    normal: Array  # of any length; zero where there is none
    queries: Array

    @staticmethod
    def of(
        classifier: Classifier, rows: FloatArray, norm: Norm, bounds: Bounds | None, seed: int
    ) -> "Problem":
        dtype, put = np.promote_types(classifier.dtype, np.float32), classifier.device.put
        x = put(rows.astype(dtype))
        xp, own = namespace(x), classifier.predict(x)
        lower = upper = None
        if bounds is not None:
            limits = representable(bounds, classifier.dtype)
            lower, upper = (put(np.broadcast_to(v, rows.shape[1:]).astype(dtype)) for v in limits)
            x = xp.minimum(xp.maximum(x, lower), upper)
        size = xp.clip(norm.length(x), 1, None)
        return Problem(
            classifier,
            norm,
            seed,
            lower,
            upper,
            x,
            own,
            farthest=size * min(1e6, float(np.finfo(classifier.dtype).max) ** 0.25),
            distance=xp.full_like(size, xp.inf),
            point=xp.asarray(x, copy=True),
            normal=xp.zeros_like(x),
            queries=xp.ones_like(own),
        )

    @property
    def xp(self) -> Any:
        return namespace(self.x)

    @property
    def rows(self) -> Array:
        return self.xp.arange(self.x.shape[0], device=self.x.device)

    @property
    def batch_scale(self) -> int:
        return batch_scale(self.classifier)

    def generators(self, stream: int) -> list[np.random.Generator]:
        return [row_generator(self.seed, row, stream) for row in to_numpy(self.x)]

    @contextmanager
    def part(self, rows: Array) -> Iterator["Problem"]:
        """Some of the rows as a problem of their own, whose findings are copied back."""
        part = replace(self, **{name: getattr(self, name)[rows] for name in _GIVEN + _FOUND})
        yield part
        for name in _FOUND:
            getattr(self, name)[rows] = getattr(part, name)

    def array(self, values: Any) -> Array:
        return like(values, self.x)

    def clip(self, points: Array) -> Array:
        if self.lower is None:
            return points
        return self.xp.minimum(self.xp.maximum(points, self.lower), self.upper)

    def at(self, steps: Array) -> Array:
        """The points that (rows, tries, features) steps lead to, inside the bounds."""
        return self.clip(self.x[:, None] + steps)

    def least_steps(self, w: Array, gap: Array, start: Array | None = None) -> Array:
        """The shortest steps s from x, or from `start`, with w.s >= gap, for (rows, tries) half spaces."""
        if self.lower is None:
            return least_step(self.norm, w, gap)[0]
        x = self.x[:, None] if start is None else start
        return least_step(self.norm, w, gap, self.lower - x, self.upper - x)[0]

    def shorten(self, steps: Array, limit: Array) -> Array:
        """The steps, scaled down where they are longer than `limit`."""
        xp, length = self.xp, self.norm.length(steps)
        long = length > limit
        return steps * (xp.where(long, limit, 1) / xp.where(long, length, 1))[..., None]

    def flips(self, points: Array) -> Array:
        """(rows, tries): which points the model labels otherwise than their row."""
        n, tries, d = points.shape
        self.queries += tries
        labels = self.classifier.predict(self.xp.reshape(points, (-1, d)))
        return self.xp.reshape(labels, (n, tries)) != self.own[:, None]

    def try_points(self, rows: IntArray, points: FloatArray, normals: FloatArray) -> None:
        """Ask the model about one point from the host for each of some rows, and offer those that flip."""
        with self.part(self.classifier.device.put(rows)) as part:
            inside = part.clip(part.array(points))[:, None]
            part.offer(inside, part.flips(inside), part.array(normals)[:, None])

    def offer(self, points: Array, flipped: Array, normals: Array | None = None) -> None:
        """Keep each row's nearest flipped point, if it beats the one held."""
        xp, rows = self.xp, self.rows
        lengths = xp.full_like(points[..., 0], xp.inf)
        which = xp.nonzero(flipped)
        lengths[which] = self.norm.length(points[which] - self.x[which[0]])
        best = xp.argmin(lengths, axis=1)
        better = lengths[rows, best] < self.distance
        rows, best = rows[better], best[better]
        self.distance[rows], self.point[rows] = lengths[rows, best], points[rows, best]
        self.normal[rows] = 0 if normals is None else normals[rows, best]


def batch_scale(model: Classifier) -> int:
    """How many times larger batches should be than on a CPU."""
    return 1 if model.device.name in (None, "cpu") else 8


def representable(bounds: Bounds, dtype: np.dtype[Any]) -> tuple[FloatArray, FloatArray]:
    """The bounds moved inwards to values of `dtype`, so that rounding a point keeps it inside them."""
    with np.errstate(over="ignore"):
        lower, upper = bounds.lower.astype(dtype), bounds.upper.astype(dtype)
        lower = np.where(lower < bounds.lower, np.nextafter(lower, dtype.type(np.inf)), lower)
        upper = np.where(upper > bounds.upper, np.nextafter(upper, dtype.type(-np.inf)), upper)
    return np.minimum(lower, upper).astype(np.float64), upper.astype(np.float64)


def margins(scores: Array, own: Array) -> Array:
    """By how much the best other class leads each row's own."""
    xp = namespace(scores)
    mine = xp.arange(scores.shape[1], device=scores.device) == own[:, None]
    scores = xp.clip(scores, -1e30, 1e30)
    return xp.max(xp.where(mine, -xp.inf, scores), axis=1) - scores[mine]


def unit(vectors: Array) -> Array:
    """Scaled to l2 length 1 along the last axis; zero stays zero."""
    length = Norm(2).length(vectors)[..., None]
    return vectors / namespace(vectors).where(length > 0, length, 1)
