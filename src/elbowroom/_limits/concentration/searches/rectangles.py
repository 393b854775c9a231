"""The complement of a union of rectangles (Mahloujifar, Zhang, Mahmoody and Evans, 2019, Algorithm 1)."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._limits.concentration.regions.scores import Rectangles
from elbowroom._limits.concentration.searches.clusters import l1_clusters
from elbowroom._limits.concentration.searches.density import densest_first
from elbowroom._limits.concentration.searches.task import MOST_FITTED, Goal, Task
from elbowroom._statistics import rank_of

_FEW = (1, 2, 5, 10)  # the paper's T
_MANY = (*_FEW, 30, 80)  # large budgets need many, and the values in between do not foretell that
_ROUGH_REFERENCES, _REFERENCES = 2000, 12_000
_CLUSTERED = 2 / 3  # the densest share of the rows, which places the clusters; the paper's q is near it
_SKETCH = 256  # random features on which rows are clustered

_Boxes = tuple[FloatArray, FloatArray]  # lower and upper corners, shaped (rectangles, features)


def tight(task: Task) -> list[list[Rectangles]]:
    """For each goal and a few T, the smallest rectangles around as many dense rows as the risk allows."""
    dense = _Dense(task, densest_first(task, task.split()[0], _ROUGH_REFERENCES))
    groups = [dense.clusters(number) for number in _FEW]
    return [[dense.restored(dense.largest(goal, each)[0]) for each in groups] for goal in task.goals]


def tuned(task: Task) -> list[Rectangles]:
    """For each goal, rectangles around the densest search rows, with T chosen on rows that they leave out.

    The paper's are centred on their clusters' means, which takes one face of each pair away from the rows.
    Tight ones sometimes do better, so both kinds compete.
    """
    ranked, judged = densest_first(task, task.order[:MOST_FITTED], _REFERENCES), task.split()[1]
    dense, fitted = _Dense(task, ranked), ~np.isin(ranked, judged)
    clusters = cache(dense.clusters)

    def fit(goal: Goal, number: int, centred: bool, used: BoolArray | None) -> tuple[_Boxes, IntArray]:
        return dense.largest(goal, clusters(number), dense.means(clusters(number)) if centred else None, used)

    def cost(goal: Goal, kind: tuple[int, bool]) -> float:
        boxes, inside = fit(goal, *kind, fitted)
        return float(dense.beyond(boxes, 0, judged).mean()) + task.shortfall_of(inside)

    kinds = [(number, True) for number in _MANY] + [(number, False) for number in _FEW]
    best = [min(kinds, key=partial(cost, goal)) for goal in task.goals]
    return [dense.restored(fit(goal, *kind, None)[0]) for goal, kind in zip(task.goals, best, strict=True)]


class _Dense:
    """Rows from the densest, `ranked`, and the rectangles that cover the first of them."""

    def __init__(self, task: Task, ranked: IntArray) -> None:
        self.task, self.rows, self.ranked = task, task.rows, ranked
        self.core = max(1, int(_CLUSTERED * len(ranked)))
        self.rng = np.random.default_rng(task.seed)
        size = max(1, min(_SKETCH, self.rows.memory // (16 * len(ranked))))
        features = np.sort(self.rng.permutation(self.rows.width)[:size])
        self.sketch: Array = np.empty((len(ranked), len(features)), np.float32)
        for places, x in self._blocks(np.arange(len(ranked))):
            self.sketch[places] = x[:, features]

    def clusters(self, number: int) -> IntArray:
        """Each row's cluster. There are no more clusters than memory holds rectangles."""
        return l1_clusters(self.sketch, self.core, min(number, self.rows.fitting(8, 1 / 16)), self.rng)

    def means(self, members: IntArray) -> FloatArray:
        """Each cluster's mean, from a few thousand of the densest rows."""
        sums = np.zeros((members.max() + 1, self.rows.width), np.float32)
        some = np.union1d(np.arange(0, self.core, 1 + self.core // 8000), np.unique(members, True)[1])
        for places, x in self._blocks(some):
            sums += (members[places] == np.arange(len(sums))[:, None]).astype(np.float32) @ x
        return sums / np.maximum(1, np.bincount(members[some])).astype(np.float32)[:, None]

    def largest(
        self, goal: Goal, members: IntArray, centres: FloatArray | None = None, used: BoolArray | None = None
    ) -> tuple[_Boxes, IntArray]:
        """Bisection on the paper's q: cover the most rows that leave the risk beyond the budget.

        Only `used` rows are covered. The search rows beyond the budget are returned too.
        """
        places = np.arange(len(members)) if used is None else np.flatnonzero(used)
        far = np.full((members.max() + 1, self.rows.width), np.inf, np.float32)
        boxes = self._grown((far, -far), places[:1], members, centres)
        reach = self.task.reach(goal) + 2 * goal.slack / self.rows.unit
        wanted, undecided = rank_of(goal.risk, len(self.task.order)), np.sort(self.task.order)
        low, high, settled = 1, len(places) + 1, undecided[:0]
        while high - low > max(1, len(places) // 1000):
            middle = (low + high) // 2
            trial = self._grown(boxes, places[low:middle], members, centres)
            beyond = ~np.isin(undecided, self.ranked[places[:middle]])
            beyond[beyond] = self.beyond(trial, reach, undecided[beyond])
            # Rectangles only grow with q, so each trial settles the rows on one side for good.
            if len(settled) + np.count_nonzero(beyond) >= wanted:
                boxes, low, undecided = trial, middle, undecided[beyond]
            else:
                high, settled, undecided = middle, np.r_[settled, undecided[beyond]], undecided[~beyond]
        return boxes, np.r_[settled, undecided]

    def beyond(self, boxes: _Boxes, reach: float, index: IntArray) -> BoolArray:
        """Whether each of these rows is further than `reach` from every rectangle."""
        if not len(index):
            return np.zeros(0, bool)
        return to_numpy(self.rows.map(partial(_outside, boxes[0] - reach, boxes[1] + reach), index))

    def restored(self, boxes: _Boxes) -> Rectangles:
        return Rectangles(*(self.rows.restore(corners[np.isfinite(boxes[0][:, 0])]) for corners in boxes))

    def _grown(
        self, boxes: _Boxes, places: IntArray, members: IntArray, centres: FloatArray | None
    ) -> _Boxes:
        lower, upper = boxes[0].copy(), boxes[1].copy()
        for j in np.unique(members[places]):
            for _, x in self._blocks(places[members[places] == j]):
                lower[j], upper[j] = np.minimum(lower[j], x.min(axis=0)), np.maximum(upper[j], x.max(axis=0))
        if centres is None:
            return lower, upper
        return np.minimum(lower, 2 * centres - upper), np.maximum(upper, 2 * centres - lower)

    def _blocks(self, places: IntArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Some of the ranked rows, on the host, in the order in which they are stored."""
        places = places[np.argsort(self.ranked[places])]
        step = min(self.rows.fitting(4, 1 / 16), max(16, 400_000 // self.rows.width))
        for i in range(0, len(places), step):
            yield places[i : i + step], to_numpy(self.rows.load(self.ranked[places[i : i + step]]))


def _outside(lower: FloatArray, upper: FloatArray, x: Array) -> Array:
    """Whether each row is in no rectangle. One that is found in a rectangle meets no more of them."""
    xp = namespace(x)
    outside, left = xp.zeros_like(x[:, 0], dtype=xp.bool), xp.arange(x.shape[0], device=x.device)
    for low, high in zip(like(lower, x), like(upper, x), strict=True):
        out = xp.any((x < low) | (x > high), axis=1)
        if not xp.all(out):
            x, left = x[out], left[out]
    outside[left] = True
    return outside
