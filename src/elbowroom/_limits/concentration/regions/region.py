"""The `Region`: a 1-Lipschitz score and a threshold."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Column, Dataset, as_dataset, recoded
from elbowroom._errors import InputError
from elbowroom._limits.concentration.regions.scores import Cut, HalfSpace, Score
from elbowroom._norm import Norm
from elbowroom._results.records import Record
from elbowroom._spec.space import stretched


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Region(Record):
    """The set {x : score(x) <= threshold}, for a score that is 1-Lipschitz in the lp norm.

    Everything within `budget` of it lies in {score <= threshold + budget}, and for a half space or a union
    of balls nothing else does. Methods take rows as `concentration` does, so uint8 counts as value / 255.

    Attributes:
        function: The score's family and parameters.
        threshold: The largest score inside the region.
        norm: p.
        sample_shape: The shape of one row.
        gain: Under feature rules, what each feature is multiplied by before it is scored.
        columns: Those of the table whose words the score knows.

    >>> region = Region.half_space([0.6, -0.8], 0, norm=1)
    >>> region.distance([[2, -1]]).round(6).tolist(), region.nearest([[2, -1]]).round(6).tolist()
    ([2.5], [[2.0, 1.5]])
    """

    function: Score
    threshold: float
    norm: float
    sample_shape: tuple[int, ...]
    gain: FloatArray | None = None
    columns: tuple[Column, ...] | None = None

    @staticmethod
    def half_space(weights: Any, intercept: float, *, norm: float | str) -> "Region":
        """{x : w.x + b <= 0}.

        Args:
            weights: w, in the shape of one row.
            intercept: b.
            norm: p, from 1 to inf, in which distances are measured.

        Returns:
            The region, with its weights scaled to a dual length of 1.

        >>> Region.half_space([3, -4], 10, norm=2)
        Region(a half space, l2, threshold -2)
        """
        w, lp = np.atleast_1d(np.asarray(weights, np.float64)), Norm.of(norm)
        if not (np.isfinite(w).all() and w.any() and math.isfinite(intercept)):
            raise InputError("A half space needs a finite intercept and finite weights, not all of them 0.")
        threshold = float(-intercept / lp.dual.length(w.ravel()))
        return Region(
            function=HalfSpace.along(w.ravel(), lp), threshold=threshold, norm=lp.p, sample_shape=w.shape
        )

    def __repr__(self) -> str:
        return f"Region({self.function.describe()}, {Norm(self.norm)}, threshold {self.threshold:.6g})"

    def score(self, x: Any) -> FloatArray:
        """Each row's score, which is at most `threshold` inside the region.

        Args:
            x: Rows, each of `sample_shape`.

        Returns:
            The scores, shaped (rows,).

        >>> Region.half_space([2, 0], -2, norm=2).score([[0.5, 7], [3, 7]]).tolist()
        [0.5, 3.0]
        """
        data = self._rows(x) if self.gain is None else stretched(self._rows(x), self.gain)
        return np.concatenate([self.function(block, Norm(self.norm)) for _, block in data.blocks()])

    def contains(self, x: Any) -> BoolArray:
        """Whether each row is inside.

        Args:
            x: Rows, each of `sample_shape`.

        Returns:
            Booleans, shaped (rows,).

        >>> Region.half_space([2, 0], -2, norm=2).contains([[0.5, 7], [3, 7]]).tolist()
        [True, False]
        """
        if isinstance(self.function, Cut) and self.threshold == 0:  # the same rows, without their distances
            return replace(self, function=self.function.function, threshold=self.function.level).contains(x)
        return self.score(x) <= self.threshold

    def distance(self, x: Any) -> FloatArray:
        """max(0, score - threshold): a lower bound on each row's distance to the region.

        For a half space it is exact: max(0, w.x + b) / ||w||_q (Prescott et al., Lemma 4.1). So it is for a
        half space cut to bounds, and for an additive region.

        Args:
            x: Rows, each of `sample_shape`.

        Returns:
            The distances, shaped (rows,), and 0 inside.

        >>> Region.half_space([2, 0], -2, norm=2).distance([[0.5, 7], [3, 7]]).tolist()
        [0.0, 2.0]
        """
        return np.maximum(self.score(x) - self.threshold, 0)

    def nearest(self, x: Any) -> FloatArray:
        """x - distance(x) u, the nearest points of a half space. Other regions are refused.

        u_j = sign(w_j) (|w_j| / ||w||_q)^(q - 1) (Prescott et al., Lemma 4.1, with the signs restored).
        For a half space cut to bounds, they are the nearest points inside those.

        Args:
            x: Rows, each of `sample_shape`.

        Returns:
            The points, shaped (rows, *sample_shape).

        >>> Region.half_space([2, 0], -2, norm=2).nearest([[0.5, 7], [3, 7]]).tolist()
        [[0.5, 7.0], [1.0, 7.0]]
        """
        if self.gain is not None:
            raise InputError(
                "Nearest points are not known under feature rules. Use distance() for a lower bound."
            )
        cut, norm = self.function, Norm(self.norm)
        if isinstance(cut, Cut) and isinstance(cut.function, HalfSpace) and self.threshold == 0:
            rows = self._rows(x).read()
            return (rows + cut.function.step(rows, norm, cut.level, cut.bounds)).reshape(
                -1, *self.sample_shape
            )
        if not isinstance(self.function, HalfSpace):
            raise InputError(
                f"Nearest points are known for a half space, but this is {self!r}. "
                'Search with method="half-space", or use distance() for a lower bound.'
            )
        data = self._rows(x)
        step = np.outer(self.distance(data), norm.steepest(self.function.weights))
        return (data.read() - step).reshape(-1, *self.sample_shape)

    def plot(self, x: Any = None, *, examples: int = 8) -> Any:
        """Draw the region's weights or centres, and some rows that lie inside.

        Args:
            x: Rows from which to pick those inside. By default none are drawn.
            examples: How many to draw, from the deepest to the edge.

        Returns:
            The Matplotlib figure.

        >>> Region.half_space([2, 0], -2, norm=2).plot([[0.5, 7], [3, 7]]).savefig("region.png")
        """
        from elbowroom._limits.concentration.plot import draw_region

        inside = np.empty((0, math.prod(self.sample_shape)))
        if x is not None:
            data = self._rows(x)
            ranked = np.flatnonzero(self.contains(data))
            if len(ranked):
                ranked = ranked[np.argsort(self.score(data.take(ranked)))]
            inside = data.read(ranked[np.linspace(0, len(ranked) - 1, min(examples, len(ranked)), dtype=int)])
        return draw_region(repr(self), self.function.pictures(), inside, self.sample_shape)

    def _rows(self, x: Any) -> Dataset:
        data, wanted = as_dataset(x), math.prod(self.sample_shape)
        if data.n_features == wanted:
            return recoded(data, self.columns)
        raise InputError(
            f"The region takes rows of shape {self.sample_shape}, but these have shape {data.sample_shape}. "
            "For a single row, pass x[None]."
        )
