"""One row's question at one radius: can any allowed step that short succeed?"""

from dataclasses import dataclass

import numpy as np
import torch

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._spec import FailureSet, Perturbation
from elbowroom._verify.network.ascent import ascend
from elbowroom._verify.network.case import Case, Found
from elbowroom._verify.network.reduction import relax
from elbowroom._verify.network.region import Region
from elbowroom._verify.network.weights import Stage
from elbowroom._verify.network.work import Work

_STEPS = 6  # on the slopes of all rivals at once, before each that is left gets a case of its own


@dataclass(frozen=True)
class Row:
    """A row, what may change in it and what counts as its failure, on the host."""

    stages: list[Stage]
    x: FloatArray
    perturbation: Perturbation
    failure: FailureSet

    def room(self, radius: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """(unit, below, above) such that every allowed step no longer than `radius` is unit s, for some s
        with -below <= s <= above that is no longer in the plain norm. Whole steps count as continuous."""
        perturbation, x = self.perturbation, self.x
        unit = np.ones_like(x) if perturbation.rules is None else perturbation.rules.unit.copy()
        lower, upper = perturbation.limits(x)
        below, above = x - lower, upper - x
        for steps in perturbation.swaps(x):
            if (price := perturbation.length(steps).min()) <= radius:
                moved = steps.any(axis=0)
                unit[moved] = perturbation.norm.length(steps).max() / price
                below, above = np.maximum(below, -steps.min(axis=0)), np.maximum(above, steps.max(axis=0))
        return unit, np.maximum(below, 0) / unit, np.maximum(above, 0) / unit

    def is_covered(self, radius: float) -> bool:
        """Whether every allowed step is shorter than `radius`."""
        corner = np.minimum(np.maximum(*self.room(np.inf)[1:]), radius)
        swaps = [self.perturbation.length(steps).max() for steps in self.perturbation.swaps(self.x)]
        return bool(self.perturbation.norm.length(np.append(corner, swaps)) < radius)


class Attempt:
    """A rival is ruled out where one of the `others`, the classes that are no success, stays above it.

    `margins` (others, rivals) bound their leads from below, and `finish` works on the rivals that are left.
    """

    def __init__(self, row: Row, radius: float, work: Work) -> None:
        like, self.radius, self._work = row.stages[0].bias, radius, work
        self._unit, *room = row.room(radius)
        below, above = (torch.tensor(np.minimum(side, radius)).to(like) for side in room)
        x, unit = torch.tensor(row.x).to(like), torch.tensor(self._unit).to(like)
        net, scores = relax(row.stages, x, unit, Region(row.perturbation.norm, radius, below, above), work)
        wanted = row.failure.possible(len(scores))[0]
        others, rivals = np.meshgrid(np.flatnonzero(~wanted), np.flatnonzero(wanted), indexing="ij")
        self._net, self._leads = net, scores[others.ravel()] - scores[rivals.ravel()]
        lines, zero = net.lines(net.low, net.high), torch.zeros_like(net.low)
        found = ascend(net, self._leads, lines, (net.first_slopes(lines), zero), zero, _STEPS, work, goal=0)
        self.margins = to_numpy(found.value).astype(np.float64).reshape(others.shape)
        self._slopes = found.slopes

    def finish(self) -> bool | FloatArray:
        """Whether every rival is ruled out; or a step at which one wins."""
        best = self.margins.max(axis=0)
        for rival in np.argsort(best)[: np.sum(best <= 0)]:
            rows = np.argsort(-self.margins[:, rival]) * len(best) + rival
            case = Case(self._net, self._leads[rows], self._slopes[rows[0]], self._work)
            try:
                if not (case.narrow() or case.branch()):
                    return False
            except Found as found:
                return to_numpy(found.step) * self._unit
        return True
