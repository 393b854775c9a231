"""The search for models with gradients: repeated exact projection on an averaged tangent plane.

A track follows one rival class. At the step s, the margin m = score[rival] - score[own] and the running
average w of its gradients give the half space {t : w.t >= w.s - m}. The track moves part of the way to
the shortest step into that half space, as in Frank-Wolfe, and is then rescaled onto its plane. Averaging
settles on the kinks of ReLU networks, where nearest points usually lie. Tracks race in rounds, and noise
early in a round smooths over shallow local minima.

Wide rows, such as photographs, first get a short race. Only those that have not converged by its end get the
long one.
"""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array
from elbowroom._attacks.masking import judge
from elbowroom._attacks.starts import find_starts
from elbowroom._attacks.tangents import Draws, Tangents
from elbowroom._models import WIDE, Differentiable
from elbowroom._problem import Problem


@dataclass(frozen=True, kw_only=True)
class _Round:
    tracks: int
    share: float  # of the passes
    step_sizes: tuple[float, float]  # the first and the last, as parts of the way to the projection
    noise: float  # its l2 length at the start, relative to the step's
    slack: float  # a track this many times longer than the best is replaced by a copy of the best


# Successive halving: every rival gets a short look, the best few are annealed, and one is polished.
_ROUNDS = (
    _Round(tracks=9, share=0.22, step_sizes=(0.7, 0.2), noise=0.7, slack=math.inf),
    _Round(tracks=4, share=0.26, step_sizes=(0.6, 0.1), noise=4.0, slack=1.5),
    _Round(tracks=3, share=0.22, step_sizes=(0.6, 0.08), noise=5.0, slack=1.1),
    _Round(tracks=2, share=0.17, step_sizes=(0.4, 0.04), noise=2.0, slack=1.03),
    _Round(tracks=1, share=0.13, step_sizes=(0.15, 0.01), noise=0.0, slack=1.0),
)
# With very many features the boundary is near and has few local minima, so there is little to anneal.
_SHORT_ROUNDS = (
    _Round(tracks=6, share=0.33, step_sizes=(0.7, 0.3), noise=0.7, slack=math.inf),
    _Round(tracks=2, share=0.35, step_sizes=(0.5, 0.1), noise=2.0, slack=1.06),
    _Round(tracks=1, share=0.32, step_sizes=(0.2, 0.02), noise=0.0, slack=1.0),
)
_PASSES = 470  # for each row at effort 1; probing and confirming keep the total within 500
_NOISY_SHARE = 0.65  # of a round; its other steps settle, so that tracks can be ranked
_NOISE_SCALES = (1, 0.4, 2, 1.4)  # copies of one track get unlike noise, as networks differ in what helps
_NOISY_FEATURES = 200  # with fewer, much of the noise would point across the boundary, so there is less
_AVERAGING = (0.1, 1.5, 0.5)  # a new gradient's weight: its least, its multiple of the step size, its most
_TRUST = 4  # a projection is at most this many times the track's length
_RESCALING = (0.7, 1.4)  # the most that one step shrinks or stretches to meet its plane
_OVERSHOOTS = (1e-4, 1e-4, 4e-4, 2e-3, 1e-2, 0.05, 0.3)  # growing, so that rounding cannot stop a landing
_STARTS = 4  # from outside: the nearest rows of as many other classes
_AT_BUDGETS = 2  # there, a search from outside has this many times fewer passes
_MISLED = 1.5  # a point this many times farther than the gradients promised discredits them
_SHORT_PASSES = 110  # for the short race at effort 1; a lower effort first cuts the long one
_CONVERGED = (1.15, 1.03)  # the most by which its first two rounds may have overstated the distance


@dataclass
class _Tracks:
    rival: Array  # (rows, tracks)
    step: Array  # (rows, tracks, features)
    estimate: Array  # (rows, tracks): the distance to the boundary along the step

    def best(self, problem: Problem, tracks: int, slack: float) -> "_Tracks":
        xp, rows = problem.xp, problem.rows[:, None]
        order = xp.argsort(self.estimate, axis=1)
        ranks = xp.arange(tracks, device=order.device) % order.shape[1]
        chosen, first = order[:, ranks], order[:, :1]
        if slack < math.inf:
            chosen = xp.where(
                self.estimate[rows, chosen] / slack <= self.estimate[rows, first], chosen, first
            )
        return _Tracks(self.rival[rows, chosen], self.step[rows, chosen], self.estimate[rows, chosen])


def search_gradients(problem: Problem, guide: Differentiable, share: float = 1) -> None:
    """Rows whose gradients vanish or mislead are left for the next attack."""
    effort, rows = share * problem.spec.run.effort, problem.rows
    passes = int(_PASSES * effort)
    if problem.x.shape[1] >= WIDE and guide is problem.model:
        short = min(passes, int(_SHORT_PASSES * max(1, effort)))
        promised, passes = _search(problem, guide, _SHORT_ROUNDS, short), passes - short
        converged = problem.xp.all(promised <= problem.array(_CONVERGED) * problem.upper[:, None], axis=1)
        rows = rows[~(converged & problem.searched) & (passes >= short)]
    if len(rows):
        with problem.part(rows) as part:
            _search(part, guide, _ROUNDS, passes)


def _search(problem: Problem, guide: Differentiable, rounds: tuple[_Round, ...], passes: int) -> Array:
    """Race from the rows themselves. Returns what `_race` does, and inf for rows without gradients."""
    xp, tangents = problem.xp, Tangents.of(problem, guide)
    tracks = _first_steps(problem, tangents, max(2, min(32, passes // 16)))
    alive = xp.any(xp.isfinite(tracks.estimate), axis=1) | xp.isfinite(problem.upper)
    problem.misled |= ~alive & ~problem.searched & (guide is problem.model)
    promised = problem.array(np.full((len(alive), len(rounds) - 1), np.inf))
    if xp.any(alive):
        with problem.part(alive) as part:
            tracks = _Tracks(tracks.rival[alive], tracks.step[alive], tracks.estimate[alive])
            promised[alive] = _race(part, tangents[alive], tracks, rounds, passes - tracks.rival.shape[1])
    return promised


def search_from_outside(problem: Problem) -> None:
    """Start beyond the boundary. A row where every unit is off or saturated has gradients only out there."""
    xp, passes = problem.xp, int(_PASSES * problem.spec.run.effort)
    steps, found, _ = find_starts(problem, _STARTS, passes)
    if xp.any(found):
        with problem.part(found) as part:
            points, tangents = part.at(steps[found]), Tangents.of(part, part.model)
            scores = part.model.scores(xp.reshape(points, (-1, points.shape[2])))
            part.queries += points.shape[1]
            margins = part.failure[xp.repeat(part.rows, points.shape[1])].margins(scores)
            rivals = xp.reshape(xp.argmax(margins, axis=1), points.shape[:2])
            tracks = _Tracks(rivals, steps[found], part.perturbation.length(steps[found]))
            _race(
                part,
                tangents,
                tracks,
                _ROUNDS,
                passes if part.spec.budgets is None else passes // _AT_BUDGETS,
            )


def _race(
    problem: Problem, tangents: Tangents, tracks: _Tracks, rounds: tuple[_Round, ...], passes: int
) -> Array:
    """Returns the least estimate after each round but the last, (rows, rounds - 1)."""
    xp, guide, draws, passes = problem.xp, tangents.guide, Draws(problem, 0), passes - len(_OVERSHOOTS)
    promised = []
    for number, plan in enumerate(rounds):
        share = int(plan.share * passes)
        width = max(1, min(plan.tracks, share // 5, tracks.rival.shape[1] if number == 0 else plan.tracks))
        tracks = tracks.best(problem, width, plan.slack)
        if number == 0:  # the tangent planes at x are too rough to compete with later estimates
            tracks.estimate = xp.full_like(tracks.estimate, xp.inf)
        if plan is rounds[-1] and guide is problem.model:
            _adopt(problem, tracks)
        _descend(problem, tangents, tracks, plan, share // width, draws)
        promised.append(xp.min(tracks.estimate, axis=1))
    step = _land(problem, tangents, tracks)
    if guide is problem.model:
        step = (problem.point - problem.x)[:, None]
    rounding = _OVERSHOOTS[0] * problem.perturbation.length(problem.x)
    kept = xp.isfinite(problem.upper) & (problem.upper / _MISLED <= tracks.estimate[:, 0] + rounding)
    judge(problem, tangents, step, tracks.rival, kept | (guide is not problem.model))
    return xp.stack(promised[:-1], axis=1)


def _adopt(problem: Problem, tracks: _Tracks) -> None:
    """Take up a guide's nearer point: a saturated model has good gradients only on its boundary."""
    xp = problem.xp
    if xp.any(rows := (problem.found_by != problem.method) & (problem.upper < tracks.estimate[:, 0])):
        problem.queries[rows] += 1
        margins = problem.failure[rows].margins(problem.model.scores(problem.point[rows]))
        tracks.rival[rows, 0] = xp.argmax(margins, axis=1)
        tracks.step[rows, 0], tracks.estimate[rows, 0] = (
            (problem.point - problem.x)[rows],
            problem.upper[rows],
        )


def _first_steps(problem: Problem, tangents: Tangents, n_rivals: int) -> _Tracks:
    """Steps towards the tangent planes at x of the contending rivals."""
    xp, rivals = problem.xp, tangents.contenders(problem, n_rivals)
    points = xp.broadcast_to(problem.x[:, None], (*rivals.shape, problem.x.shape[1]))
    margin, w = tangents.at(problem, points, rivals)
    steps = problem.shorten(problem.least_steps(w, -margin), problem.farthest[:, None])
    estimate = xp.where(xp.any(w != 0, axis=2), problem.perturbation.length(steps), xp.inf)
    return _Tracks(rivals, steps, estimate)


def _descend(
    problem: Problem, tangents: Tangents, tracks: _Tracks, plan: _Round, n_steps: int, draws: Draws
) -> None:
    """Run one round, leaving in `tracks` the best step that each came by."""
    xp, width, raw = problem.xp, tracks.step.shape[1], problem.perturbation.from_units
    d = problem.perturbation.n_movable(problem.x.shape[1])
    x, step, w = problem.x[:, None], tracks.step, None
    noise_sd = problem.array(
        plan.noise / math.sqrt(max(d, _NOISY_FEATURES)) * np.resize(_NOISE_SCALES, width)
    )
    for i in range(n_steps):
        progress = i / max(1, n_steps - 1)
        step_size = plan.step_sizes[0] * (plan.step_sizes[1] / plan.step_sizes[0]) ** progress
        annealing = max(0.0, 1 - progress / _NOISY_SHARE) if plan.noise and n_steps > 1 else 0.0
        points = problem.at(step)
        step = points - x
        if annealing:
            size = annealing * noise_sd * xp.linalg.vector_norm(raw(step, -1), axis=2)
            noisy = problem.project(
                points + raw(size[..., None] * draws.at(problem.rows, 100 * n_steps + i, width))
            )
            margin, gradient = tangents.at(problem, noisy, tracks.rival)
            margin = margin - xp.vecdot(gradient, noisy - points)
        else:
            margin, gradient = tangents.at(problem, points, tracks.rival)
        length = problem.perturbation.length(step)
        if not annealing:
            _record(problem, tracks, step, length, margin, xp.vecdot(gradient, step))
        weight = max(_AVERAGING[0], min(_AVERAGING[1] * step_size, _AVERAGING[2]))
        w = gradient if w is None else w + weight * (gradient - w)
        gap = xp.vecdot(w, step) - margin
        limit = xp.minimum(_TRUST * length, problem.farthest[:, None])
        step = step + step_size * (problem.shorten(problem.least_steps(w, gap), limit) - step)
        along = xp.vecdot(w, step)
        wanted = xp.clip(gap, _RESCALING[0] * along, _RESCALING[1] * along)
        step = step * (xp.where(along > 0, wanted, 1) / xp.where(along > 0, along, 1))[..., None]


def _record(
    problem: Problem, tracks: _Tracks, step: Array, length: Array, margin: Array, slope: Array
) -> None:
    """Keep the steps that promise the nearest boundary, trusting a long extrapolation less."""
    xp = problem.xp
    usable = xp.abs(margin) < 1e6 * slope
    missing = -xp.where(usable, margin, 0) / xp.where(usable, slope, 1)
    estimate = xp.where(usable, length * (1 + missing + missing**2), xp.inf)
    estimate = xp.where(margin >= 0, xp.minimum(estimate, length), estimate)
    better = (estimate < tracks.estimate) | xp.isinf(tracks.estimate)
    tracks.estimate = xp.where(better, estimate, tracks.estimate)
    tracks.step = xp.where(better[..., None], step, tracks.step)


def _land(problem: Problem, tangents: Tangents, tracks: _Tracks) -> Array:
    """Newton's steps from the best track onto the boundary, overshooting ever more. Returns the second."""
    xp, x, step = problem.xp, problem.x[:, None], tracks.step
    precision = float(np.finfo(problem.model.dtype).eps)
    landed = []
    for overshoot in _OVERSHOOTS:
        points = problem.at(step)
        step = points - x
        margin, w = tangents.at(problem, points, tracks.rival)
        rounding = 2 * precision * xp.sqrt(xp.sum((w * points) ** 2, axis=2))
        gap = overshoot * xp.abs(xp.vecdot(w, step)) + rounding - margin
        onward = problem.perturbation.least_step(points, w, gap)[0]
        limit = xp.where(tracks.estimate > 0, xp.minimum(tracks.estimate, problem.farthest[:, None]), xp.inf)
        along = xp.vecdot(w, step)
        past = (gap < 0) & (along > -2 * gap)
        back = xp.where(past, gap, 0) / xp.where(past, along, 1)
        step = step + problem.shorten(onward, limit) + back[..., None] * step
        landed.append(step)
    return landed[1]
