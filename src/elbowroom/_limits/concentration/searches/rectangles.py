"""The complement of a union of rectangles (Mahloujifar, Zhang, Mahmoody and Evans, 2019, Algorithm 1).

Rows are ranked by density and clustered under l1. Each cluster's rows among the densest share q get a
rectangle, and the region is what lies more than the budget outside them all. Bisection finds the greatest q
at which it still holds the risk.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, IntArray, kth_smallest, like, namespace, to_numpy
from elbowroom._limits.concentration.regions.scores import Rectangles
from elbowroom._limits.concentration.searches.task import MOST_FITTED, Goal, Task
from elbowroom._limits.summaries import leading_components
from elbowroom._statistics import rank_of


@dataclass(frozen=True)
class Settings:
    few: tuple[int, ...] = (1, 2, 5, 10)  # rectangles: the paper's T
    many: tuple[int, ...] = (30, 80)  # large budgets need these, and the values between do not foretell that
    neighbour: int = 50  # density is the l1 distance to this one, as in the paper
    references: int = 12_000  # rows among which neighbours are sought
    rough_references: int = 2000  # the same where rectangles are one candidate of many
    directions: int = 64  # in which l2 distances pick the rows whose l1 distance is taken
    shortlist: float = 2.5  # rows picked for each neighbour; on images the distance then errs by about 1%
    clustered: float = 2 / 3  # the densest share of the rows, which places clusters; the paper's q is near it
    sketch: int = 256  # random features on which rows are clustered
    cluster_rows: int = 6000
    cluster_rounds: int = 20


SETTINGS = Settings()

_Boxes = tuple[FloatArray, FloatArray]  # lower and upper corners, shaped (rectangles, features)


def tight(task: Task) -> list[list[Rectangles]]:
    """For each goal and a few T, the smallest rectangles around as many dense rows as the risk allows."""
    dense = _Dense(task, densest_first(task, task.split()[0], SETTINGS.rough_references))
    groups = [dense.clusters(number) for number in SETTINGS.few]
    return [[dense.restored(dense.largest(goal, each)[0]) for each in groups] for goal in task.goals]


def tuned(task: Task) -> list[Rectangles]:
    """For each goal, rectangles around the densest search rows, with T chosen on rows that they leave out.

    The paper's are centred on their clusters' means, which takes one face of each pair away from the rows.
    Tight ones sometimes do better, so both kinds compete.
    """
    ranked = densest_first(task, task.search_rows[:MOST_FITTED], SETTINGS.references)
    judged = task.split()[1]
    fitted = ~np.isin(ranked, judged)
    dense = _Dense(task, ranked)
    clusters = cache(dense.clusters)

    def fit(goal: Goal, number: int, centred: bool, used: BoolArray | None) -> tuple[_Boxes, IntArray]:
        return dense.largest(goal, clusters(number), dense.means(clusters(number)) if centred else None, used)

    def cost(goal: Goal, kind: tuple[int, bool]) -> float:
        boxes, inside = fit(goal, *kind, fitted)
        return float(dense.beyond(boxes, 0, judged).mean()) + task.shortfall_of(inside)

    kinds = [(number, True) for number in SETTINGS.few + SETTINGS.many] + [
        (number, False) for number in SETTINGS.few
    ]
    best = [min(kinds, key=partial(cost, goal)) for goal in task.goals]
    return [dense.restored(fit(goal, *kind, None)[0]) for goal, kind in zip(task.goals, best, strict=True)]


class _Dense:
    """Rows from the densest, `ranked`, and the rectangles that cover the first of them."""

    def __init__(self, task: Task, ranked: IntArray) -> None:
        self.task = task
        self.passes = task.passes
        self.ranked = ranked
        self.core = max(1, int(SETTINGS.clustered * len(ranked)))
        self.rng = np.random.default_rng(task.seed)
        size = max(1, min(SETTINGS.sketch, self.passes.memory // (16 * len(ranked))))
        features = np.sort(self.rng.permutation(self.passes.width)[:size])
        self.sketch: Array = np.empty((len(ranked), len(features)), np.float32)
        for places, x in self._blocks(np.arange(len(ranked))):
            self.sketch[places] = x[:, features]

    def clusters(self, number: int) -> IntArray:
        """Each row's cluster. There are no more clusters than memory holds rectangles."""
        return l1_clusters(
            self.sketch, self.core, min(number, self.passes.rows_within(itemsize=8, share=1 / 16)), self.rng
        )

    def means(self, members: IntArray) -> FloatArray:
        """Each cluster's mean, from a few thousand of the densest rows."""
        sums = np.zeros((members.max() + 1, self.passes.width), np.float32)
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
        far = np.full((members.max() + 1, self.passes.width), np.inf, np.float32)
        boxes = self._grown((far, -far), places[:1], members, centres)
        reach = self.task.scaled_budget(goal) + 2 * goal.slack / self.passes.unit
        wanted = rank_of(goal.search_risk, len(self.task.search_rows))
        undecided = np.sort(self.task.search_rows)
        settled = undecided[:0]
        low, high = 1, len(places) + 1
        while high - low > max(1, len(places) // 1000):
            middle = (low + high) // 2
            trial = self._grown(boxes, places[low:middle], members, centres)
            beyond = ~np.isin(undecided, self.ranked[places[:middle]])
            beyond[beyond] = self.beyond(trial, reach, undecided[beyond])
            # Rectangles only grow with q, so each trial settles the rows on one side for good.
            if len(settled) + np.count_nonzero(beyond) >= wanted:
                low = middle
                boxes = trial
                undecided = undecided[beyond]
            else:
                high = middle
                settled = np.r_[settled, undecided[beyond]]
                undecided = undecided[~beyond]
        return boxes, np.r_[settled, undecided]

    def beyond(self, boxes: _Boxes, reach: float, index: IntArray) -> BoolArray:
        """Whether each of these rows is further than `reach` from every rectangle."""
        if not len(index):
            return np.zeros(0, bool)
        return to_numpy(self.passes.map(partial(_outside, boxes[0] - reach, boxes[1] + reach), index))

    def restored(self, boxes: _Boxes) -> Rectangles:
        return Rectangles(*(self.passes.restore(corners[np.isfinite(boxes[0][:, 0])]) for corners in boxes))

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
        step = min(self.passes.rows_within(itemsize=4, share=1 / 16), max(16, 400_000 // self.passes.width))
        for i in range(0, len(places), step):
            yield places[i : i + step], to_numpy(self.passes.load(self.ranked[places[i : i + step]]))


def _outside(lower: FloatArray, upper: FloatArray, x: Array) -> Array:
    """Whether each row is in no rectangle. One that is found in a rectangle meets no more of them."""
    xp = namespace(x)
    outside = xp.zeros_like(x[:, 0], dtype=xp.bool)
    left = xp.arange(x.shape[0], device=x.device)
    for low, high in zip(like(lower, x), like(upper, x), strict=True):
        out = xp.any((x < low) | (x > high), axis=1)
        if not xp.all(out):
            x, left = x[out], left[out]
    outside[left] = True
    return outside


def densest_first(task: Task, index: IntArray, references: int) -> IntArray:
    """The shuffled rows `index`, from the densest. Neighbours are sought among about `references` of them."""
    passes = task.passes
    size = min(
        len(index),
        max(SETTINGS.neighbour, int(references * task.effort)),
        passes.rows_within(itemsize=4, share=1 / 3),
    )
    rank = min(size, max(3, math.ceil(SETTINGS.neighbour * size / len(index))))
    picked = min(size, math.ceil(SETTINGS.shortlist * rank))
    others = to_numpy(passes.load(np.sort(index[:size])))
    some = others[:: max(4, size // 2000)]
    basis = leading_components(
        some, min(SETTINGS.directions, *some.shape), np.random.default_rng(task.seed)
    ).T
    mean = some.mean(axis=0) @ basis
    points = others @ basis - mean
    halves = np.vecdot(points, points) / 2

    def sparsity(block: IntArray) -> FloatArray:
        x = to_numpy(passes.load(block))
        near = np.argpartition(halves - (x @ basis - mean) @ points.T, picked - 1, axis=1)[:, :picked]
        lengths = [np.abs(others[column] - x).sum(axis=1) for column in near.T]
        return np.asarray(kth_smallest(np.stack(lengths, axis=1), rank))

    index = np.sort(index)
    step = max(
        1, min(256, 200_000 // passes.width, passes.memory // (64 * passes.threads * max(size, passes.width)))
    )
    parts = passes.spread(sparsity, [index[i : i + step] for i in range(0, len(index), step)])
    return index[np.argsort(np.concatenate(parts), kind="stable")]


def l1_clusters(x: FloatArray, first: int, number: int, rng: np.random.Generator) -> IntArray:
    """Each row's nearest centre under l1. The centres are means of a sample of the `first` rows."""
    from scipy.spatial.distance import cdist

    some = x[: first : 1 + first // SETTINGS.cluster_rows].astype(np.float64)
    centres = some[rng.permutation(len(some))[:number]]
    for _ in range(SETTINGS.cluster_rounds if number > 1 else 0):
        members = cdist(some, centres, "cityblock").argmin(axis=1)
        centres = np.stack([some[members == j].mean(axis=0) for j in np.unique(members)])
    blocks = (x[i : i + 1000] for i in range(0, len(x), 1000))
    return np.concatenate([cdist(block, centres, "cityblock").argmin(axis=1) for block in blocks])
