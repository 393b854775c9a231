"""Proving that no point within a row's reach changes the prediction of a maximum of linear scores."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._limits.floor.classifier import FloorClassifier
from elbowroom._limits.floor.encoding import Reach
from elbowroom._norm.pairwise import distances, is_euclidean
from elbowroom._parallel import progress
from elbowroom._spec.allowance import Allowance

_ROUND_TRIP = 2.0**-44  # of a point's sum, and of the way to a rescaled table's raw values and back
_NARROW = {"float32": 2.0**-23, "float16": 2.0**-10}  # a frame rounds a point to its column's type
_BYTES_A_VALUE = 80  # at a proof's peak, for each of a row's columns, features and pieces


@dataclass(frozen=True)
class Settings:
    """Any values are sound. They decide how many robust rows go unproved, and the time."""

    newton_rounds: int = 8  # for the greatest gain over a ball and a box
    mixing_rounds: int = 10  # forty proved at most one row in a thousand more
    after_success: float = 0.8  # what is left of Frank and Wolfe's step size after a try that helps
    after_failure: float = 0.4  # and after one that does not
    part_values: int = 2**16  # so that the work stays in the cache


SETTINGS = Settings()


def proved_rows(classifier: FloorClassifier, data: Dataset, allowance: Allowance, memory: int) -> BoolArray:
    """Which rows keep their label under every allowed change, in the training rows' codes and units."""
    assert data.labels is not None
    codes = {label: code for code, label in enumerate(classifier.classes.tolist())}
    labels = np.array([codes.get(label, -1) for label in data.labels.tolist()])
    encoding = classifier.encoding
    prover = Prover(classifier.weights.astype(float), classifier.intercept)
    precision = np.full(data.n_features, _ROUND_TRIP)
    if data.columns:
        precision += [_NARROW.get(column.dtype.lower(), 0) for column in data.columns]
    origin = np.zeros(data.n_features)
    if classifier.offset is not None and classifier.spread is not None:
        origin = 1 + np.abs(np.ravel(classifier.offset / classifier.spread))
    block_rows = memory / (_BYTES_A_VALUE * (data.n_features + len(encoding) + classifier.intercept.size))
    proved = np.zeros(len(data), bool)
    with progress(f"Proving ({classifier.family})", len(data)) as advance:
        for rows, x in data.blocks(int(block_rows * 8 * data.n_features)):
            drift = precision * (np.abs(x) + allowance.radius + origin)
            reach = encoding.reach(x, allowance, drift)
            proved[rows] = prover.proved(reach, labels[rows], encoding.drift(drift))
            advance(len(x))
    return proved


class Prover:
    """For scores max over j of x @ weights[c, j] + intercept[c, j], and one radius and norm.

    A row is safe if each rival piece stays below some weighted mean of the pieces of the row's own class,
    as a mean is at most the maximum. By the minimax theorem the converse holds too.
    """

    def __init__(self, weights: FloatArray, intercept: FloatArray) -> None:
        self.weights, self.intercept = weights, intercept
        self._flat = weights.reshape(intercept.size, -1)
        self._apart: FloatArray | None = None
        # A sum of d terms errs by at most d eps of their sizes. A proof compares a few, and powers of some.
        self._rounding = 16 * (weights.shape[2] + 64) * float(np.finfo(float).eps)

    def proved(self, reach: Reach, labels: IntArray, drift: FloatArray) -> BoolArray:
        """Which rows keep their label at every point within reach, even if its features err by `drift`."""
        n_classes, pieces = self.intercept.shape
        flat, rows = self._flat, np.arange(len(labels))
        scores = reach.x @ flat.T + self.intercept.ravel()
        error = self._rounding * (np.abs(reach.x) + reach.radius) + 2 * drift
        slack = error @ np.abs(flat).max(axis=0) + self._rounding * np.abs(self.intercept).max()
        best = scores.argmax(axis=1)
        proved = best // pieces == labels
        doubt = self._gain_bound(best, reach) - ((scores[rows, best] - slack)[:, None] - scores)
        doubt.reshape(-1, n_classes, pieces)[rows, best // pieces] = -np.inf
        order = np.argsort(-doubt, axis=1)
        n_doubtful = np.sum(~(doubt < 0), axis=1)

        # The likeliest rivals go first, and in growing numbers, since one that wins settles the row.
        start = 0
        while (proved & (n_doubtful > start)).any():
            left = np.flatnonzero(proved & (n_doubtful > start))
            place, later = np.nonzero(np.arange(start, 4 * start + 1) < n_doubtful[left, None])
            n_parts = 1 + len(place) * max(flat.shape[1], pieces) // SETTINGS.part_values
            for part in np.array_split(np.arange(len(place)), n_parts):
                row = left[place[part]]
                rival = order[row, start + later[part]]
                own = scores.reshape(-1, n_classes, pieces)[row, labels[row]]
                gaps = own - (scores[row, rival] + slack[row])[:, None]
                proved[row[~self._beaten(labels[row], flat[rival], gaps, reach[row])]] = False
            start = 4 * start + 1
        return proved

    def _gain_bound(self, best: IntArray, reach: Reach) -> FloatArray:
        """(rows, all pieces): a quick upper bound on what each piece can gain on the row's best one."""
        scaled = self._flat * reach.radius
        if reach.norm.p == math.inf and reach.up is not None:
            gain = np.empty((len(best), len(scaled)))
            for winner in np.unique(best):
                rows, w = best == winner, scaled - scaled[winner]
                up, down = reach.up[rows], reach.down[rows]
                gain[rows] = ((up + down) @ np.abs(w).T + (up - down) @ w.T) / 2
            return gain
        if self.intercept.shape[1] == 1:  # there may be thousands of classes, and too many pairs to keep
            winners, place = np.unique(best, return_inverse=True)
            return self._dual_distances(reach, scaled[winners], scaled)[place]
        if self._apart is None:
            self._apart = self._dual_distances(reach, scaled, scaled)
        return self._apart[best]

    def _dual_distances(self, reach: Reach, some: FloatArray, every: FloatArray) -> FloatArray:
        apart: FloatArray = distances(reach.norm.dual, some, every)
        if is_euclidean(reach.norm):  # these come from differences of squares
            apart += math.sqrt(self._rounding * np.vecdot(every, every).max())
        return apart

    def _beaten(self, labels: IntArray, rival: FloatArray, gaps: FloatArray, reach: Reach) -> BoolArray:
        """Whether some mean of a row's own pieces, which lead its rival by `gaps`, leads it everywhere.

        Frank and Wolfe's method: mix in the piece that does best at the worst point for the mean so far.
        """
        left = np.arange(len(rival))
        piece = gaps.argmax(axis=1)
        w = rival - self.weights[labels, piece]
        gap = gaps[left, piece]
        share = np.full(len(rival), 0.5)
        step, gain = reach.worst(w, SETTINGS.newton_rounds)
        margin = gap - gain
        for _ in range(SETTINGS.mixing_rounds if gaps.shape[1] > 1 else 0):
            left = left[margin[left] <= 0]
            leads = gaps[left] - np.vecdot(step[left], rival[left])[:, None]
            for label in np.unique(labels[left]):
                rows = labels[left] == label
                leads[rows] += step[left[rows]] @ self.weights[label].T
            hopeful = leads.max(axis=1) > 0  # elsewhere the rival wins at that point
            left, piece = left[hopeful], leads.argmax(axis=1)[hopeful]
            if not len(left):
                break
            mixed = w[left] + share[left, None] * (rival[left] - self.weights[labels[left], piece] - w[left])
            mixed_gap = gap[left] + share[left] * (gaps[left, piece] - gap[left])
            moved, gain = reach[left].worst(mixed, SETTINGS.newton_rounds)
            better = mixed_gap - gain > margin[left]
            for held, tried in ((w, mixed), (gap, mixed_gap), (step, moved), (margin, mixed_gap - gain)):
                held[left[better]] = tried[better]
            share[left] *= np.where(better, SETTINGS.after_success, SETTINGS.after_failure)
        return margin > 0
