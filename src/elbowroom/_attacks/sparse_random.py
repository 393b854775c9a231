"""The l0 attack without gradients: random search over which fields change, and to what.

A field is a feature, or all the columns of a category. It takes its value from a donor: another row of the
data, or a row at the ends of the range. As in Sparse-RS (Croce et al. 2022), the search holds one field fewer
than the best point has, replaces a few at a time, and keeps what does not lower the margin. A point that
succeeds is pruned, as in the pointwise attack (Schott et al. 2019), which needs labels alone.
"""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._models import Scorer
from elbowroom._problem import Problem, Stream


@dataclass(frozen=True)
class RandomSearchSettings:
    """The work of the search.

    Attributes:
        queries: For each row at effort 1.
        batch: Points in one call of the model.
        reaches: Without bounds, donors lie this many times the spread of the data from the row.
        donors: The most that are rows of the data, and the most for the options of one category.
        replaced: The share of the held fields that a proposal replaces at first. It falls to one field.
    """

    queries: int = 6000
    batch: int = 64
    reaches: tuple[float, ...] = (1, 30, 1000)
    donors: int = 24
    replaced: float = 0.3


_SETTINGS = RandomSearchSettings()


def finite_limits(problem: Problem, reach: float) -> tuple[FloatArray, FloatArray]:
    """Each feature's least and greatest value; where it has none, `reach` spreads of the data away."""
    x, perturbation, _ = problem.on_host()
    spread = np.ptp(perturbation.project(x[0], problem.spec.starts), axis=0)
    far = reach * np.where(spread > 0, spread, max(1, spread.max()))
    low, high = perturbation.limits(x)
    return np.where(np.isinf(low), x - far, low), np.where(np.isinf(high), x + far, high)


def prove_one_change(problem: Problem) -> None:
    """A row that has not failed needs a change of one feature at least, so a point with one is exact."""
    problem.prove(np.ones(len(problem.x)))


def attack_sparse_random(problem: Problem) -> None:
    prove_one_change(problem)
    for row in range(len(problem.x)):
        with problem.part(problem.rows[row : row + 1]) as one:
            _Search(one).run()


class _Search:
    """One row. A choice gives each field the number of its donor, and donor 0 is the row itself."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        (self._rng,) = problem.generators(Stream.SPARSE_RANDOM)
        (x,), perturbation, _ = problem.on_host()
        swaps = perturbation.swaps(x)
        first_column = np.arange(len(x))
        for steps in swaps:
            columns = np.flatnonzero(steps.any(axis=0))
            first_column[columns] = columns[0]
        self._field = np.unique(first_column, return_inverse=True)[1]  # of each feature
        self._donors = perturbation.project(x, self._donor_rows(x, swaps), swaps=True)
        differs = np.zeros((len(self._donors), self._field.max() + 1), bool)
        np.logical_or.at(differs.T, self._field, (self._donors != x).T)
        self._differs, self._moves = differs, np.argwhere(differs)  # a move is a donor and a field
        self._left = int(_SETTINGS.queries * problem.spec.run.effort)

    def _donor_rows(self, x: FloatArray, swaps: list[FloatArray]) -> FloatArray:
        ends = np.vstack([end for reach in _SETTINGS.reaches for end in finite_limits(self._problem, reach)])
        rows = self._rng.permutation(self._problem.spec.starts)[: _SETTINGS.donors]
        swapped = np.tile(x, (_SETTINGS.donors if swaps else 0, 1))
        for steps in swaps:
            swapped += np.resize(self._rng.permutation(steps), swapped.shape)
        return np.vstack([x, np.unique(ends, axis=0), rows, swapped])

    def run(self) -> None:
        if len(self._moves) == 0:
            return
        best = self._first_success()
        while self._left > 0 and self._problem.open[0]:
            if best is not None:
                best = self._pruned(best)
            found = self._climb(best)
            if found is None:
                return
            best = found

    def _first_success(self) -> IntArray | None:
        """The sparsest success among the single moves, if they are few, and the whole donors."""
        choices = np.arange(len(self._donors))[:, None] * self._differs
        if len(self._moves) <= self._left / 3:
            single = np.zeros((len(self._moves), choices.shape[1]), np.int64)
            single[np.arange(len(single)), self._moves[:, 1]] = self._moves[:, 0]
            choices = np.vstack([single, choices])
        succeeded = choices[self._margins(choices) > 0]
        return succeeded[np.count_nonzero(succeeded, axis=1).argmin()] if len(succeeded) else None

    def _pruned(self, choice: IntArray) -> IntArray:
        """Give fields back to the row, many at first and then one at a time, while the point succeeds."""
        size = np.count_nonzero(choice) // 2
        while size > 0 and self._left > 0:
            changed = self._rng.permutation(np.flatnonzero(choice))
            groups = np.array_split(changed, len(changed) // size)[: _SETTINGS.batch]
            choices = np.tile(choice, (len(groups), 1))
            for tried, group in zip(choices, groups, strict=True):
                tried[group] = 0
            margins = self._margins(choices)
            if margins.max() > 0:
                choice = choices[margins.argmax()]
                size = min(size, np.count_nonzero(choice) // 2)
            else:
                size //= 2
        return choice

    def _climb(self, best: IntArray | None) -> IntArray | None:
        """A success with fewer fields than the best; None if the queries run out first."""
        held = np.zeros(self._differs.shape[1], np.int64) if best is None else best
        allowed = min(
            float(self._problem.upper[0]) - 1, max(self._problem.spec.budgets or [len(held)]), len(held)
        )
        count, margin, at_start = int(allowed), -np.inf, self._left
        while count > 0 and self._left > 0 and self._problem.open[0]:
            n_new = max(1, int(_SETTINGS.replaced * count * self._left / at_start))
            choices = np.array([self._proposal(held, count, n_new) for _ in range(_SETTINGS.batch)])
            margins = self._margins(choices)
            if margins.max() > 0:
                return choices[margins.argmax()]
            if margins.max() >= margin:
                held, margin = choices[margins.argmax()], margins.max()
        return None

    def _proposal(self, held: IntArray, count: int, n_new: int) -> IntArray:
        """At most `count` fields: those that are held, with some replaced by random moves."""
        choice = held.copy()
        choice[self._rng.permutation(np.flatnonzero(held))[count - n_new :]] = 0
        donors, fields = self._rng.choice(self._moves, count - np.count_nonzero(choice)).T
        choice[fields] = donors
        return choice

    def _margins(self, choices: IntArray) -> FloatArray:
        """Positive exactly where the model itself fails. Such points are offered."""
        problem = self._problem
        points = problem.array(self._donors[choices[:, self._field], np.arange(len(self._field))])
        points = problem.perturbation.project(problem.x[:, None], points[None], swaps=True)
        self._left -= len(choices)
        if not isinstance(problem.model, Scorer):
            problem.offer(points, succeeded := problem.succeeds(points))
            return to_numpy(succeeded)[0] - 0.5
        scores = problem.scores(points[0])
        problem.queries += len(choices)
        succeeded = problem.failure.contains(problem.failure.answers(scores)[None])
        succeeded &= ~problem.xp.isnan(scores[:, 0])
        problem.offer(points, succeeded)
        margins = np.nan_to_num(to_numpy(problem.failure.margin(scores)), nan=-np.inf)
        return np.where(to_numpy(succeeded)[0], np.maximum(margins, 1e-300), np.minimum(margins, 0))
