"""The attack at a budget: projected gradient ascent on each rival's margin, with successive halving.

Early steps of a round take their gradients at noisy points, which finds the cliffs behind a plateau, and
all steps follow a running average. A track's progress is the share of its margin at x that it has made
up, so that 1 is success. Only tracks that have come far enough go on to the next, longer round.
"""

import math
from dataclasses import dataclass, fields

from elbowroom._arrays import Array, like, namespace
from elbowroom._attacks.gradient import search_gradients
from elbowroom._attacks.masking import judge
from elbowroom._attacks.rays import rounded
from elbowroom._attacks.tangents import RISING, Draws, Tangents
from elbowroom._models import Differentiable
from elbowroom._problem import Problem


@dataclass(frozen=True, kw_only=True)
class _Round:
    tracks: int  # at most, for each row
    least: float | None  # the progress that a track needs; None takes those of the rows on a plateau
    steps: int
    step_sizes: tuple[float, float]  # the first and the last, in diameters of the ball
    noise: float  # its l2 length at the start, relative to the step's
    memory: float  # the weight of the running average against a new gradient


_RIVALS = 9  # those that score highest, as in AutoAttack
# The bars keep the mean under 75 passes a row. A track below one seldom succeeds later, but can.
_ROUNDS = (
    _Round(tracks=1, least=0, steps=3, step_sizes=(0.5, 0.3), noise=0, memory=0.5),
    _Round(tracks=_RIVALS + RISING, least=0, steps=4, step_sizes=(0.7, 0.3), noise=4, memory=0.5),
    _Round(tracks=_RIVALS + RISING, least=None, steps=9, step_sizes=(0.7, 0.3), noise=6, memory=0.5),
    _Round(tracks=2, least=0.5, steps=8, step_sizes=(0.5, 0.1), noise=4, memory=0.6),
    _Round(tracks=2, least=0.77, steps=18, step_sizes=(0.3, 0.05), noise=4, memory=0.7),
    _Round(tracks=1, least=0.88, steps=50, step_sizes=(0.3, 0.03), noise=4, memory=0.75),
)
# A row that has come this close gets the search for the distance, which ends in other optima, at this effort.
_CLOSE, _CLOSE_EFFORT = 0.985, 0.5
_NOISY_SHARE = 0.7  # of a round; its other steps settle
_NOISY_FEATURES = 200  # with fewer, much of the noise would undo the step, so there is less
_LEADING = 0.65  # a track that has come this far is past any plateau
_STRETCHES = (0.25, 2)  # of a step: where its progress is taken, to see a plateau and a cliff behind it
_STEEPER, _COLLAPSE = 4, 0.25  # a cliff gains this many times faster than the plateau, and at least this fast
_REGROWTH = 1.003  # a radius that was cut to keep whole steps inside the budget creeps back
_LOOKS = 6  # about every so many passes of a row, it is dropped if it has been broken


@dataclass
class _Race:
    """The rows' tracks at one budget each. Arrays are (rows,) or (rows, rivals, ...)."""

    problem: Problem
    tangents: Tangents
    draws: Draws
    budget: Array
    radius: Array  # a little less, for rounding
    doubts: Array  # how many budgets were in doubt at the start
    rival: Array
    start: Array  # the margin at x
    best: Array  # the step that has come furthest
    progress: Array

    @property
    def unbroken(self) -> Array:
        return self.problem.xp.sum(self.problem.doubtful, axis=1) == self.doubts


@dataclass
class _Runners:
    """The tracks in one round. Arrays are (tracks,) or (tracks, 1, ...)."""

    rows: Array
    places: Array  # among their row's rivals
    step: Array
    slope: Array  # the running average of the gradients
    reach: Array  # the radius, less what rounding to whole steps would add

    def __getitem__(self, which: Array) -> "_Runners":
        return _Runners(*(getattr(self, field.name)[which] for field in fields(self)))


def ascend(problem: Problem, guide: Differentiable) -> None:
    """Attack each row at its largest budget in doubt, and at the next for as long as that succeeds."""
    xp, budgets = problem.xp, like(problem.spec.budgets, problem.x)
    before = len(budgets) + 1
    while xp.any(rows := problem.open & ((doubts := xp.sum(problem.doubtful, axis=1)) < before)):
        with problem.part(rows) as part:
            _race(part, guide, xp.max(xp.where(part.doubtful, budgets, 0), axis=1))
        before = doubts


def _race(problem: Problem, guide: Differentiable, budget: Array) -> None:
    # More effort is longer rounds, with more tracks and lower bars.
    xp, scale, tangents = problem.xp, problem.spec.run.effort**0.5, Tangents.of(problem, guide)
    rival = tangents.contenders(problem, math.ceil(_RIVALS * max(1, scale)))
    start = tangents.margins(problem, xp.repeat(tangents.scores, rival.shape[1], axis=0), rival)
    best, doubts = xp.repeat(0 * problem.x[:, None], rival.shape[1], axis=1), xp.sum(problem.doubtful, axis=1)
    # Rounding to the model's precision must not take a point outside the ball.
    slack = xp.finfo(budget.dtype).eps * (problem.perturbation.length(problem.x) + 4 * budget)
    radius = xp.maximum(budget - slack, budget / 2)
    race = _Race(problem, tangents, Draws(problem, 5), budget, radius, doubts, rival, start, best, 0 * start)
    for plan in _ROUNDS:
        rank = xp.argsort(xp.argsort(-race.progress, axis=1, stable=True), axis=1)
        chosen = (rank < plan.tracks * max(1, scale)) & race.unbroken[:, None]
        if plan.least is None:
            chosen &= _on_plateau(race, chosen & (rank == 0))[:, None]
        else:
            chosen &= 1 - race.progress <= (1 - plan.least) * max(1, scale)
        _run(race, plan, chosen, max(2, round(plan.steps * scale)))
    if xp.any(rows := race.unbroken & (1 - xp.max(race.progress, axis=1) <= (1 - _CLOSE) * scale)):
        with problem.part(rows) as part:
            rounded(search_gradients, part, guide, _CLOSE_EFFORT)
    if xp.any(rows := race.unbroken & ~problem.searched):
        first = problem.rows[rows][:, None], xp.argmax(race.progress, axis=1)[rows][:, None]
        with problem.part(rows) as part:
            judge(part, tangents[rows], race.best[first], rival[first])


def _on_plateau(race: _Race, first: Array) -> Array:
    """The rows whose margin stands still and then collapses along the `first` track."""
    xp, flat = race.problem.xp, race.problem.xp.zeros_like(race.unbroken)
    if xp.any(first := first & (race.progress < _LEADING)):
        with race.problem.part(rows := xp.nonzero(first)[0]) as part:
            stretches, rivals = part.array(_STRETCHES), xp.repeat(race.rival[first][:, None], 2, axis=1)
            margins = race.tangents.at(
                part, part.at(stretches[:, None] * race.best[first][:, None]), rivals, slopes=False
            )[0]
        near, far = (_progress(margins, race.start[first][:, None]) / stretches).T
        flat[rows] = xp.maximum(far, race.progress[first]) > xp.clip(_STEEPER * near, _COLLAPSE, None)
    return flat


def _progress(margin: Array, start: Array) -> Array:
    return 1 - margin / namespace(start).clip(start, None, -1e-20)


def _run(race: _Race, plan: _Round, chosen: Array, n_steps: int) -> None:
    rows, places = race.problem.xp.nonzero(chosen)
    problem, step, between = race.problem, race.best[rows, places][:, None], max(2, _LOOKS // plan.tracks)
    runners = _Runners(rows, places, step, 0 * step, race.radius[rows][:, None])
    for first in range(0, n_steps, between):
        if len((runners := runners[race.unbroken[runners.rows]]).rows) == 0:
            return
        with problem.copies(runners.rows) as part:
            for i in range(first, min(first + between, n_steps)):
                _step(race, part, runners, plan, i, n_steps)
            if race.tangents.guide is not problem.model:
                points = part.at(race.best[runners.rows, runners.places][:, None])
                part.offer(points, part.succeeds(points))


def _step(race: _Race, part: Problem, runners: _Runners, plan: _Round, i: int, n_steps: int) -> None:
    xp, perturbation, x, which = part.xp, part.perturbation, part.x[:, None], (runners.rows, runners.places)
    tried, radius = runners.step, race.radius[runners.rows][:, None]
    if annealing := plan.noise * max(0.0, 1 - i / (_NOISY_SHARE * n_steps)):
        noise = race.draws.at(runners.rows, 100 * plan.steps + i, 1)
        # Some networks give way only to noise that leaves the ball, and others are misled by it.
        size = annealing / math.sqrt(max(x.shape[2], _NOISY_FEATURES))
        tried = perturbation.jitter(tried, size * noise, runners.reach, inside=i % 2 == 0)
    points = part.at(tried)
    margin, gradient = race.tangents.at(part, points, race.rival[which][:, None], slopes=i < n_steps - 1)
    if not annealing:
        progress = _progress(margin[:, 0], race.start[which])
        better = (runners.rows[gains := progress > race.progress[which]], runners.places[gains])
        race.best[better], race.progress[better] = tried[gains, 0], progress[gains]
        if perturbation.stepped:
            budget = race.budget[runners.rows][:, None]
            cut = budget / xp.maximum(perturbation.length(points - x), budget)
            runners.reach = xp.minimum(radius, runners.reach * xp.where(cut < 1, cut, _REGROWTH))
    if i < n_steps - 1:
        runners.slope = gradient + plan.memory * (runners.slope - gradient) if i else gradient
        size = plan.step_sizes[0] * (plan.step_sizes[1] / plan.step_sizes[0]) ** (i / (n_steps - 1))
        runners.step = perturbation.ascend(x, runners.step, runners.slope, runners.reach, size)
