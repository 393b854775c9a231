"""The attack on a model with gradients: rounds of the minimum-norm attack and of PGD, in turn.

Every rival gets a short look. Later rounds go on with the nearest few, as in successive halving. A round of
`min_norm` shortens the best steps so far. A round of `pgd` starts afresh, and looks for a success in a ball
that is a little smaller than the best step. The backward pass is smoothed (`smoothed_gradient`) until the
last rounds, which finish on the true gradient.

No step depends on a budget. Budgets only end a row's search early: once it is broken at all of them, or once
its distance has stopped falling fast enough to reach the largest. So robust accuracy and distances agree.
"""

import math
from dataclasses import dataclass, replace

from elbowroom._arrays import Array
from elbowroom._attacks.coordinate import FEW_FEATURES
from elbowroom._attacks.line_search import cross
from elbowroom._attacks.margins import Annealing, Margins, Noise
from elbowroom._attacks.masking import check_gradients
from elbowroom._attacks.min_norm import find_corner, land, min_norm
from elbowroom._attacks.pgd import pgd
from elbowroom._attacks.starts import find_starts
from elbowroom._models import WIDE, Differentiable
from elbowroom._problem import Problem


@dataclass(frozen=True, kw_only=True)
class Round:
    """Some tracks for each row, each on one of its nearest rivals.

    Attributes:
        tracks: How many.
        slack: A rival whose estimate is this many times the best gets no track. Those that are left get
            several, which differ by their noise.
        pgd: A run of PGD from a random point, or None to go on from the rival's best step.
        first_radius: Of its ball, in multiples of the best distance so far. Hardened networks need 3 or more.
        min_norm: The run of the minimum-norm attack that follows.
        hope: (a, b). This round and the later ones seldom lower the logarithm of a distance by more than
            a + b * gain, where the gain is how far it has fallen since the opening rounds. By default
            every row that is not broken gets the round.
    """

    tracks: int
    slack: float = math.inf
    pgd: Annealing | None = None
    first_radius: float = 4
    min_norm: Annealing
    hope: tuple[float, float] = (math.inf, 0)


_PGD = Annealing(steps=11, step_size=(0.55, 0.2), sharpness=(1.2, 8), noise=3)
_AFTER_PGD = Annealing(steps=9, step_size=(0.4, 0.07), sharpness=(10, 80))


@dataclass(frozen=True)
class GradientSettings:
    """The work at effort 1. Tracks, steps and hope each grow with the square root of the effort.

    The figures were chosen on networks that were trained plainly, with PGD and with interval bounds, and on
    other rows than the benchmarks'. With the checks they come to at most 500 passes a row.

    Attributes:
        rivals: How many of those with the greatest margin are looked at, as in AutoAttack.
        rising: Among many classes one with a low score can be the nearest, so this many more are looked at.
        opening: The first two rounds: the likeliest rival, which breaks most easy rows, and then all.
        rounds: The others.
        last_radius: Of PGD's ball, as a share of the best distance so far.
        met: An estimate is borne out if it is at least this share of the shortest step that succeeded.
        most_gain: The gain counts as no more, as an opening round may have found no estimate at all.
        converged: A pass is costly on wide rows, and they have few local optima. So for their distance the
            rounds in the middle are left out, if the first of `rounds` leaves the gain below this.
        starts: How many points beyond the boundary a search from outside starts from.
        start_queries: The most that may go on finding them.
    """

    rivals: int = 9
    rising: int = 3
    opening: tuple[Round, ...] = (
        Round(tracks=1, min_norm=Annealing(steps=4, step_size=(0.8, 0.5), sharpness=(1.5, 8))),
        Round(tracks=12, min_norm=Annealing(steps=5, step_size=(0.8, 0.3), sharpness=(1.3, 7))),
    )
    rounds: tuple[Round, ...] = (
        Round(tracks=2, min_norm=Annealing(steps=12, step_size=(0.5, 0.1), sharpness=(4, 60), noise=2)),
        Round(tracks=3, pgd=_PGD, min_norm=_AFTER_PGD),
        Round(
            tracks=2,
            slack=1.3,
            min_norm=Annealing(steps=20, step_size=(0.6, 0.05), sharpness=(4, 120), noise=4),
            hope=(0.02, 0.5),
        ),
        Round(tracks=5, pgd=_PGD, first_radius=6, min_norm=_AFTER_PGD, hope=(0.015, 0.4)),
        Round(
            tracks=3,
            slack=1.6,
            pgd=replace(_PGD, sharpness=(4, 20)),
            first_radius=1.5,
            min_norm=replace(_AFTER_PGD, sharpness=None),
            hope=(0.012, 0.15),
        ),
        Round(
            tracks=2,
            slack=1.1,
            min_norm=Annealing(steps=32, step_size=(0.5, 0.04), noise=3),
            hope=(0.01, 0.1),
        ),
        Round(tracks=1, min_norm=Annealing(steps=44, step_size=(0.15, 0.01)), hope=(0.005, 0.05)),
    )
    last_radius: float = 0.9
    met: float = 0.96
    most_gain: float = 2
    converged: float = 0.14
    starts: int = 4
    start_queries: int = 470


SETTINGS = GradientSettings()


@dataclass
class _Rivals:
    """The best step towards each rival of each row, and the distance that it promises."""

    polytope: Array  # (rows, rivals)
    step: Array  # (rows, rivals, features)
    estimate: Array  # (rows, rivals); inf until a step has been tried


def search_gradients(problem: Problem, guide: Differentiable, starts: Array | None = None) -> None:
    """Attack the rows by the gradients of `guide`, and mark those on which they hold as searched.

    `starts` are (rows, starts, features) steps that succeed. By default they are the points found so far.
    """
    xp, margins = problem.xp, Margins.of(problem, guide)
    if starts is None and xp.any(xp.isfinite(problem.upper)):
        starts = (problem.point - problem.x)[:, None]
    rivals = _first_rivals(margins, starts)
    completed = _race(margins, rivals)
    nearest = problem.rows[:, None], xp.argmin(rivals.estimate, axis=1)[:, None]
    steps, polytopes = rivals.step[nearest], rivals.polytope[nearest]
    if margins.is_surrogate:
        cross(problem, steps, margins.with_gradients(problem.at(steps), polytopes)[1])
    elif xp.any(completed):
        with problem.part(completed) as part:
            land(margins.on(part, completed), steps[completed], polytopes[completed])
            if problem.x.shape[1] <= FEW_FEATURES:
                find_corner(margins.on(part, completed), steps[completed], polytopes[completed])
    rows = problem.open & ~problem.searched
    if xp.any(rows):
        with problem.part(rows) as part:
            check_gradients(margins.on(part, rows), steps[rows], polytopes[rows])
            # Sound gradients can still end on a local optimum that is short of the boundary.
            part.searched &= xp.isfinite(part.upper) | ~completed[rows]


def search_from_outside(problem: Problem) -> None:
    """Start beyond the boundary. A row where every unit is saturated has gradients only out there."""
    starts, found, _ = find_starts(
        problem, SETTINGS.starts, int(SETTINGS.start_queries * problem.spec.run.effort)
    )
    if problem.xp.any(found):
        with problem.part(found) as part:
            search_gradients(part, part.model, starts[found])


def _first_rivals(margins: Margins, starts: Array | None) -> _Rivals:
    """The contenders, which start at the row; and before them, the rivals that the `starts` have reached."""
    problem, xp = margins.problem, margins.problem.xp
    polytope = _contenders(margins)
    step = xp.repeat(xp.zeros_like(problem.x)[:, None], polytope.shape[1], axis=1)
    if starts is not None:
        failure = problem.failure[xp.repeat(problem.rows, starts.shape[1])]
        reached = xp.argmax(failure.margins(margins.scores(problem.at(starts))), axis=1)
        polytope = xp.concat([xp.reshape(reached, starts.shape[:2]), polytope], axis=1)
        step = xp.concat([starts, step], axis=1)
    return _Rivals(polytope, step, xp.full_like(step[..., 0], xp.inf))


def _contenders(margins: Margins) -> Array:
    """The polytopes with the greatest margins, and a few that rise fastest on a step towards the first."""
    problem, xp = margins.problem, margins.problem.xp
    n_first = math.ceil(SETTINGS.rivals * max(1, math.sqrt(problem.spec.run.effort)))
    n_possible = int(xp.sum(problem.failure.possible(margins.clean.shape[1])[0]))
    before = problem.failure.margins(margins.clean)
    ranked = xp.argsort(-before, axis=1, stable=True)[:, :n_possible]
    if n_possible <= n_first + SETTINGS.rising:
        return ranked
    margin, gradient = margins.with_gradients(problem.x[:, None], ranked[:, :1])
    step = problem.shorten(problem.least_steps(gradient, -margin), problem.farthest[:, None])
    after = problem.failure.margins(margins.scores(problem.at(step)))
    rows, others = problem.rows[:, None], ranked[:, n_first:]
    share_left = after[rows, others] / xp.clip(before[rows, others], None, -1e-300)
    fastest = xp.argsort(share_left, axis=1, stable=True)[:, : SETTINGS.rising]
    return xp.concat([ranked[:, :n_first], others[rows, fastest]], axis=1)


def _race(margins: Margins, rivals: _Rivals) -> Array:
    """Run the rounds on the rows that still need them. Returns the rows that have had the last."""
    problem, xp = margins.problem, margins.problem.xp
    openings = []
    for number, plan in enumerate(SETTINGS.opening):
        _run_round(margins, rivals, problem.open, plan, number)
        openings.append(xp.min(rivals.estimate, axis=1))
    # A row that has not moved is a tie, or else its gradients vanish.
    hopeful = xp.any(rivals.step != 0, axis=(1, 2)) | (openings[-1] == 0)
    needs_all = xp.ones_like(hopeful)
    for number, plan in enumerate(SETTINGS.rounds):
        best = xp.min(rivals.estimate, axis=1)
        gain = xp.clip(xp.mean(_log_ratio(problem, xp.stack(openings), best), axis=0), 0, SETTINGS.most_gain)
        hopeful &= problem.open & _within_hope(problem, best, gain, plan)
        if number == 1 and problem.x.shape[1] >= WIDE and problem.spec.budgets is None:
            needs_all = gain > SETTINGS.converged
        rows = hopeful if plan is SETTINGS.rounds[-1] else hopeful & needs_all
        _run_round(margins, rivals, rows, plan, len(SETTINGS.opening) + number)
    return hopeful


def _within_hope(problem: Problem, best: Array, gain: Array, plan: Round) -> Array:
    """The rows whose distance may yet fall to a budget that is in doubt."""
    xp = problem.xp
    if problem.spec.budgets is None:
        return problem.open
    hope = (plan.hope[0] + plan.hope[1] * gain) * math.sqrt(problem.spec.run.effort)
    return xp.isinf(best) | (_log_ratio(problem, best, problem.largest_doubt) <= hope)


def _log_ratio(problem: Problem, above: Array, below: Array) -> Array:
    xp, limits = problem.xp, problem.xp.finfo(above.dtype)
    logarithms = [xp.log(xp.clip(v, limits.smallest_normal, limits.max)) for v in (above, below)]
    return logarithms[0] - logarithms[1]


def _run_round(margins: Margins, rivals: _Rivals, rows: Array, plan: Round, stream: int) -> None:
    """Run one round on some rows, and keep what it finds in `rivals`."""
    problem, xp = margins.problem, margins.problem.xp
    if not xp.any(rows):
        return
    factor = math.sqrt(problem.spec.run.effort)
    rows = problem.rows[rows]
    chosen = rows[:, None], _choose(problem, rivals.estimate[rows], plan, factor)
    steps, polytopes = rivals.step[chosen], rivals.polytope[chosen]
    with problem.part(rows) as part:
        margins, noise = margins.on(part, rows), Noise(part, 10 + stream)
        if plan.pgd is not None:
            known = xp.min(rivals.estimate[rows], axis=1, keepdims=True)
            best = xp.where(xp.isinf(known), part.perturbation.length(steps), known)
            best = xp.minimum(best, part.farthest[:, None])
            radii = plan.first_radius * best, SETTINGS.last_radius * best
            start = part.perturbation.l2_length(steps)[..., None] * noise.directions(steps.shape[1])
            steps = pgd(margins, part.allowed(start), polytopes, radii, plan.pgd.scaled(factor), noise)
        steps, estimate = min_norm(margins, steps, polytopes, plan.min_norm.scaled(factor), noise)
    if not margins.is_surrogate:  # an estimate that the round has not borne out makes way for its findings
        upper = problem.upper[rows, None]
        unmet = xp.isfinite(upper) & (rivals.estimate[chosen] < SETTINGS.met * upper)
        rivals.estimate[chosen] = xp.where(unmet, xp.inf, rivals.estimate[chosen])
    for track in range(steps.shape[1]):  # one at a time, as several may share a rival
        place = chosen[1][:, track]
        better = estimate[:, track] <= rivals.estimate[rows, place]
        rivals.step[rows[better], place[better]] = steps[better, track]
        rivals.estimate[rows[better], place[better]] = estimate[better, track]


def _choose(problem: Problem, estimate: Array, plan: Round, factor: float) -> Array:
    """(rows, tracks): the rival that each track follows, the nearest first."""
    xp, order = problem.xp, problem.xp.argsort(estimate, axis=1, stable=True)
    n_tracks = max(1, round(factor * plan.tracks))
    if plan.pgd is None and not plan.min_norm.noise:  # two tracks on one rival would be the same
        return order[:, :n_tracks]
    excess = _log_ratio(problem, estimate, xp.min(estimate, axis=1, keepdims=True))
    n_near = xp.sum(excess <= math.log(plan.slack), axis=1, keepdims=True)
    return xp.take_along_axis(order, xp.arange(n_tracks, device=order.device) % n_near, axis=1)
