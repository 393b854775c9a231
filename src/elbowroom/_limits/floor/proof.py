"""Proving that no point within a row's reach changes the prediction of a maximum of linear scores."""

import math

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._limits.floor.reach import Reach
from elbowroom._norm.pairwise import distances, is_euclidean

_NEWTON_ROUNDS = 8
_MIXING_ROUNDS = 10  # forty proved at most one row in a thousand more
_SUCCESS, _FAILURE = 0.8, 0.4  # what is left of the share mixed in, after a try that helps or does not
_PART_VALUES = 2**16  # so that the work stays in the cache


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
        (n_classes, pieces), flat, rows = self.intercept.shape, self._flat, np.arange(len(labels))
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
        while (left := np.flatnonzero(proved & (n_doubtful > start))).size:
            place, later = np.nonzero(np.arange(start, 4 * start + 1) < n_doubtful[left, None])
            for part in np.array_split(np.arange(len(place)), 1 + len(place) * flat.shape[1] // _PART_VALUES):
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
        if self._apart is None:
            self._apart = distances(reach.norm.dual, scaled, scaled)
            if is_euclidean(reach.norm):  # these come from differences of squares
                self._apart += math.sqrt(self._rounding * np.vecdot(scaled, scaled).max())
        return self._apart[best]

    def _beaten(self, labels: IntArray, rival: FloatArray, gaps: FloatArray, reach: Reach) -> BoolArray:
        """Whether some mean of a row's own pieces, which lead its rival by `gaps`, leads it everywhere.

        Frank and Wolfe's method: mix in the piece that does best at the worst point for the mean so far.
        """
        left, piece = np.arange(len(rival)), gaps.argmax(axis=1)
        w, gap, share = rival - self.weights[labels, piece], gaps[left, piece], np.full(len(rival), 0.5)
        step, gain = reach.worst(w, _NEWTON_ROUNDS)
        margin = gap - gain
        for _ in range(_MIXING_ROUNDS if gaps.shape[1] > 1 else 0):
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
            moved, gain = reach[left].worst(mixed, _NEWTON_ROUNDS)
            better = mixed_gap - gain > margin[left]
            for held, tried in ((w, mixed), (gap, mixed_gap), (step, moved), (margin, mixed_gap - gain)):
                held[left[better]] = tried[better]
            share[left] *= np.where(better, _SUCCESS, _FAILURE)
        return margin > 0
