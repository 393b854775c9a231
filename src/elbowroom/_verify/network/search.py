"""The radii at which a row's proof is attempted."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np
import torch

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data import EMPTY
from elbowroom._errors import option
from elbowroom._models import Network, Unreadable
from elbowroom._problem import Problem
from elbowroom._verify.network.verifier import Attempt, Row
from elbowroom._verify.network.weights import stages_of
from elbowroom._verify.network.work import Spent, TooLarge, Work, first_bound_work

# At effort 1 a row gets one unit of work, and one more for this many weights.
_WEIGHTS = 1e6
# The first radius is this share of the attack's, less by this power of d^(1/p), where bounds are looser.
_FIRST, _LOOSER = 0.65, 0.25
# Over the plain bound's radius, narrowing nearly always gains the first factor, and seldom the second.
_REACH, _TOO_FAR = 1.06, 1.25
# From there, an attempt's cost about doubles when its radius grows by this share.
_DOUBLING = 0.03
# An attempt may take this share of the work that is left, so that a smaller radius can follow if it fails.
_SHARE, _LAST_SHARE = 0.5, 0.1
# A bracket is closed at this width, or where a model in float32 rounds its scores by as much.
_CLOSED, _CLOSED_IN_FLOAT32 = 1e-4, 1e-3
_BEYOND = 1 + 1e-9  # a budget is proved by a radius above it

_stages = lru_cache(maxsize=1)(stages_of)


def prove_rows(problem: Problem, network: Network, memory: int) -> None:
    spec, device, (x, perturbation, failure) = problem.spec, problem.model.device, problem.on_host()
    limit = spec.time_limit or spec.run.effort * (1 + network.n_weights / _WEIGHTS)
    stages, closed = _stages(network, device), _CLOSED if network.roundoff < 1e-10 else _CLOSED_IN_FLOAT32
    if (shortfall := first_bound_work(stages) / device.batch_scale**2 / limit) > 1:
        name = option("effort" if spec.time_limit is None else "time_limit")
        raise Unreadable(f"a network this large needs at least {math.ceil(shortfall):,} times the {name}")
    for row, scores in enumerate(network(x)):
        if (x[row] == EMPTY).any():
            problem.notes.add("Nothing is proved for rows with empty cells.")
            continue
        work = Work(limit, spec.time_limit is not None, memory, device.batch_scale)
        with problem.part(problem.rows[row : row + 1]) as one, torch.no_grad():
            search = _Search(one, Row(stages, x[row], perturbation, failure[row : row + 1]), scores, work)
            if spec.budgets is None:
                search.widen(closed)
            else:
                search.at_budgets(np.array(spec.budgets))


class _Search:
    def __init__(self, problem: Problem, row: Row, scores: FloatArray, work: Work) -> None:
        self._problem, self._row, self._work = problem, row, work
        self._leads = (row.failure.offsets(len(scores)) - row.failure.faces(scores)).T
        self._last: tuple[float, FloatArray] | None = None  # a radius, and what the plain bounds lost there

    def at_budgets(self, budgets: FloatArray) -> None:
        """The least first, since one that cannot be proved makes the rest hopeless."""
        with suppress(Spent):
            while len(left := budgets[to_numpy(self._problem.doubtful)[0]]):
                attempt = self._attempt(left.min() * _BEYOND)
                if attempt is None or not self._settle(attempt):
                    break

    def widen(self, closed: float) -> None:
        """Prove ever greater radii below a ceiling: the attack's distance, or a radius that failed."""
        problem, work, x, perturbation = self._problem, self._work, self._row.x, self._row.perturbation
        lower, upper, easy, total = float(problem.lower[0]), float(problem.upper[0]), 0.0, work.limit
        ceiling = min(upper, float(problem.farthest[0]))
        first = upper if upper < math.inf else max(1, float(perturbation.length(x)))
        radius = first * _FIRST * len(x) ** (-_LOOSER / perturbation.norm.p)
        stride = lower  # a radius that the proofs so far make worth a try, whatever the plain bounds say
        while (began := work.used) < total and lower < ceiling * (1 - closed) and radius > first * 1e-9:
            proved, work.limit = False, total
            with suppress(Spent):
                if attempt := self._attempt(radius):
                    easy = self._easy_radius(attempt)
                    # The first proof is a modest one, so that a row has something early.
                    if radius > max(easy * (_TOO_FAR if lower else _REACH**2), stride):
                        radius = max(easy * _REACH, stride)
                        continue
                    work.limit = min(total, began + max(_SHARE * (total - began), _LAST_SHARE * total))
                    proved = self._settle(attempt)
            lower, upper = float(problem.lower[0]), float(problem.upper[0])
            ceiling = min(upper, ceiling if proved else radius)
            # A distance that was found is often the true one, so the radius may come close to that at once.
            most = lower + (ceiling - lower) * (0.8 if ceiling == upper else 0.5)
            if proved:
                doublings = math.log2(max(1.2, (total - work.used) / max(work.used - began, 1e-9)))
                stride = lower * (1 + _DOUBLING * doublings * (1 if upper < math.inf else 4))
                radius = min(max(easy * _REACH, stride), most)
            else:
                stride = most if lower else 0
                radius = stride or min(easy or ceiling / 4, ceiling) / _TOO_FAR
        if lower == 0 and work.used >= total and self._last is None:
            name = option("time_limit" if work.timed else "effort")
            problem.notes.add(f"Some proofs ended before their first bound. Raise {name}.")

    def _attempt(self, radius: float) -> Attempt | None:
        try:
            return Attempt(self._row, radius, self._work)
        except TooLarge:
            self._problem.notes.add(
                f"Some proofs stopped at a smaller radius for lack of {option('memory')}."
            )
        except OverflowError:
            pass
        return None

    def _easy_radius(self, attempt: Attempt) -> float:
        """Where the plain bounds would reach 0, if what they lose of the leads is a power of the radius."""
        radius, loss, power = attempt.radius, np.clip(self._leads - attempt.margins, 1e-100, 1e100), 2.0
        if self._last and abs(apart := math.log(radius / self._last[0])) > _DOUBLING:
            power = np.clip((np.log(loss) - np.log(self._last[1])) / apart, 1, 8)
        self._last = radius, loss
        growth = np.clip(self._leads / loss, 0, 1e9) ** (1 / power)
        return radius * float(np.clip(growth.max(axis=0).min(), 1 / 16, 16))

    def _settle(self, attempt: Attempt) -> bool:
        """Whether the attempt's radius is proved."""
        outcome = attempt.finish()
        if outcome is True:
            whole = self._row.is_covered(attempt.radius)
            self._problem.prove(np.array([math.inf if whole else attempt.radius]), exact=np.array([whole]))
        elif outcome is not False:
            self._offer(outcome)
        return outcome is True

    def _offer(self, step: FloatArray) -> None:
        """The first point along a step at which the model itself agrees, from ever finer grids."""
        problem, low, high = self._problem, 0.0, 1.0
        for _ in range(3):
            shares = np.linspace(low, high, 33)[1:]
            points = problem.array(self._row.x + shares[:, None] * step)[None]
            points = problem.perturbation.project(problem.x[:, None], points, swaps=True)
            problem.offer(points, succeeded := problem.succeeds(points))
            if not succeeded.any():
                break
            high = shares[to_numpy(succeeded)[0].argmax()]
            low = high - (shares[1] - shares[0])
