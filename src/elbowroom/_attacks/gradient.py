"""The attack on a model with gradients: rounds of the minimum-norm attack and of PGD, by the `schedule`.

Every rival gets a short look, and later rounds go on with the nearest few, as in successive halving.

No step depends on a budget, so robust accuracy and distances come from one search, and agree with two
exceptions. At budgets a row stops once it is broken at all of them, and also once it is out of `Reach`, which
is now and then too early. For the distance, a wide row that has converged skips the rounds that explore.
"""

import math
from dataclasses import dataclass

from elbowroom._arrays import Array, namespace
from elbowroom._attacks.coordinate import FEW_FEATURES
from elbowroom._attacks.line_search import cross
from elbowroom._attacks.margins import Jitter, Margins
from elbowroom._attacks.masking import check_gradients
from elbowroom._attacks.min_norm import find_corner, land, min_norm
from elbowroom._attacks.pgd import pgd
from elbowroom._attacks.schedule import SETTINGS, Reach, Round
from elbowroom._attacks.starts import find_starts
from elbowroom._models import WIDE, Differentiable
from elbowroom._problem import Problem, Stream


@dataclass
class _Standings:
    """The best step towards each rival of each row, and the distance that it promises."""

    rival: Array  # (rows, rivals)
    step: Array  # (rows, rivals, features)
    estimate: Array  # (rows, rivals); inf until a step has been tried

    @property
    def best(self) -> Array:
        """Each row's least estimate."""
        return namespace(self.estimate).min(self.estimate, axis=1)

    def keep_better(self, rows: Array, places: Array, steps: Array, estimates: Array) -> None:
        """Take what the tracks of some rows have found, for the rivals at these (rows, tracks) places."""
        for track in range(places.shape[1]):  # one at a time, as several may share a rival
            better = estimates[:, track] <= self.estimate[rows, places[:, track]]
            where = rows[better], places[better, track]
            self.step[where] = steps[better, track]
            self.estimate[where] = estimates[better, track]


def search_gradients(problem: Problem, followed: Differentiable, starts: Array | None = None) -> None:
    """Attack the rows by the gradients of `followed`, and mark those on which they hold as searched.

    `starts` are (rows, starts, features) steps that succeed. By default they are the points found so far.
    """
    xp, margins = problem.xp, Margins.of(problem, followed)
    if starts is None and xp.any(xp.isfinite(problem.upper)):
        starts = (problem.point - problem.x)[:, None]
    standings = _first_standings(margins, starts)
    completed = _run_rounds(margins, standings)
    nearest = problem.rows[:, None], xp.argmin(standings.estimate, axis=1)[:, None]
    steps, rivals = standings.step[nearest], standings.rival[nearest]
    if margins.is_surrogate:
        cross(problem, steps, margins.with_gradients(problem.at(steps), rivals)[1])
    elif xp.any(completed):
        with problem.part(completed) as part:
            land(margins.on(part, completed), steps[completed], rivals[completed])
    if problem.x.shape[1] <= FEW_FEATURES and not margins.is_surrogate:
        find_corner(margins, steps, rivals)
    rows = problem.open & ~problem.searched
    if xp.any(rows):
        with problem.part(rows) as part:
            check_gradients(margins.on(part, rows), steps[rows], rivals[rows])
            # Sound gradients can still end on a local optimum that is short of the boundary.
            part.searched &= xp.isfinite(part.upper) | ~completed[rows]


def search_from_outside(problem: Problem) -> None:
    """Start beyond the boundary. A row where every unit is saturated has gradients only out there."""
    queries = int(SETTINGS.start_queries * problem.spec.run.effort)
    starts, found, _ = find_starts(problem, SETTINGS.starts, queries)
    if problem.xp.any(found):
        with problem.part(found) as part:
            search_gradients(part, part.model, starts[found])


def _first_standings(margins: Margins, starts: Array | None) -> _Standings:
    """The likely rivals, which start at the row; and before them, those that the `starts` have reached."""
    problem, xp = margins.problem, margins.problem.xp
    rivals = _likely_rivals(margins)
    steps = xp.repeat(xp.zeros_like(problem.x)[:, None], rivals.shape[1], axis=1)
    if starts is not None:
        failure = problem.failure[xp.repeat(problem.rows, starts.shape[1])]
        reached = xp.argmax(failure.margins(margins.scores(problem.at(starts))), axis=1)
        rivals = xp.concat([xp.reshape(reached, starts.shape[:2]), rivals], axis=1)
        steps = xp.concat([starts, steps], axis=1)
    return _Standings(rivals, steps, xp.full_like(steps[..., 0], xp.inf))


def _likely_rivals(margins: Margins) -> Array:
    """Those with the greatest margins, and a few that rise fastest on a step towards the first."""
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


def _run_rounds(margins: Margins, standings: _Standings) -> Array:
    """Run each round on the rows that still need it. Returns the rows that have had the last."""
    problem, xp = margins.problem, margins.problem.xp
    openings = []
    for number, plan in enumerate(SETTINGS.opening):
        _run_round(margins, standings, problem.open, plan, number)
        openings.append(standings.best)
    # A row that has not moved is a tie, or else its gradients vanish.
    running = xp.any(standings.step != 0, axis=(1, 2)) | (standings.best == 0)
    may_skip = problem.x.shape[1] >= WIDE and problem.spec.budgets is None
    for number, plan in enumerate(SETTINGS.rounds, start=len(openings)):
        gain = xp.mean(_log_ratio(xp.stack(openings), standings.best), axis=0)
        gain = xp.clip(gain, 0, SETTINGS.most_gain)
        running &= problem.open
        if plan.reach is not None and problem.spec.budgets is not None:
            running &= _is_within_reach(problem, standings.best, gain, plan.reach)
        rows = running & (gain > SETTINGS.converged) if may_skip and plan.explores else running
        _run_round(margins, standings, rows, plan, number)
    return running


def _is_within_reach(problem: Problem, best: Array, gain: Array, reach: Reach) -> Array:
    most = (reach.floor + reach.per_gain * gain) * math.sqrt(problem.spec.run.effort)
    return problem.xp.isinf(best) | (_log_ratio(best, problem.largest_doubt) <= most)


def _log_ratio(above: Array, below: Array) -> Array:
    """It is finite also where either is 0 or inf."""
    xp = namespace(above)
    limits = xp.finfo(above.dtype)
    logarithms = [xp.log(xp.clip(values, limits.smallest_normal, limits.max)) for values in (above, below)]
    return logarithms[0] - logarithms[1]


def _run_round(margins: Margins, standings: _Standings, wanted: Array, plan: Round, number: int) -> None:
    """Run one round on the `wanted` rows, and keep what it finds."""
    problem, xp = margins.problem, margins.problem.xp
    if not xp.any(wanted):
        return
    rows, factor = problem.rows[wanted], math.sqrt(problem.spec.run.effort)
    places = _choose_rivals(standings.estimate[rows], plan, factor)
    chosen = rows[:, None], places
    steps, rivals = standings.step[chosen], standings.rival[chosen]
    with problem.part(rows) as part:
        its_margins, jitter = margins.on(part, rows), Jitter(part, Stream.ROUNDS + number)
        if plan.pgd is not None:
            starts, radii = _restart(part, steps, standings.best[rows, None], plan, jitter)
            steps = pgd(its_margins, starts, rivals, radii, plan.pgd.scaled(factor), jitter)
        steps, estimates = min_norm(its_margins, steps, rivals, plan.min_norm.scaled(factor), jitter)
    if not margins.is_surrogate:  # an estimate that the round has not borne out makes way for its findings
        upper = problem.upper[rows, None]
        too_low = xp.isfinite(upper) & (standings.estimate[chosen] < SETTINGS.borne_out * upper)
        standings.estimate[chosen] = xp.where(too_low, xp.inf, standings.estimate[chosen])
    standings.keep_better(rows, places, steps, estimates)


def _restart(problem: Problem, steps: Array, best: Array, plan: Round, jitter: Jitter) -> tuple[Array, Array]:
    """For PGD: random steps that are as long as the rivals' best, and the first and last radius."""
    xp, perturbation = problem.xp, problem.perturbation
    starts = perturbation.l2_length(steps)[..., None] * jitter.directions(steps.shape[1])
    best = xp.where(xp.isinf(best), perturbation.length(steps), best)
    best = xp.minimum(best, problem.farthest[:, None])
    power = min(1, max(SETTINGS.least_power, 2 / perturbation.norm.p))
    radii = [share**power * best for share in (plan.first_radius, SETTINGS.last_radius)]
    return problem.allowed(starts), xp.stack(radii)


def _choose_rivals(estimates: Array, plan: Round, factor: float) -> Array:
    """(rows, tracks): the place in the standings of the rival that each track follows, the nearest first."""
    xp = namespace(estimates)
    order = xp.argsort(estimates, axis=1, stable=True)
    if plan.tracks is None:
        return order
    n_tracks = max(1, round(factor * plan.tracks))
    if plan.pgd is None and not plan.min_norm.noise:  # two tracks on one rival would be the same
        return order[:, :n_tracks]
    excess = _log_ratio(estimates, xp.min(estimates, axis=1, keepdims=True))
    n_near = xp.sum(excess <= math.log(plan.slack), axis=1, keepdims=True)
    return xp.take_along_axis(order, xp.arange(n_tracks, device=order.device) % n_near, axis=1)
