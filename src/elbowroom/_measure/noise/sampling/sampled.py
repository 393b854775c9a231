"""One row's radius or flip probability by sampling, and how the queries are shared out."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from elbowroom._measure.noise.sampling.curve import Curve
from elbowroom._measure.noise.sampling.margin_fit import FIT, radius_from_margins
from elbowroom._measure.noise.sampling.normals import row_normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal
from elbowroom._measure.noise.sampling.rays import count_flips, run_stage
from elbowroom._measure.noise.sampling.returns import flips_are_thin, rays_return, scan
from elbowroom._measure.noise.sampling.search import Search, close_in, levels_down_to, plain_interval
from elbowroom._measure.noise.spec import Estimate, Finding, NoisyRow
from elbowroom._models import WIDE, Classifier, Differentiable
from elbowroom._results.result import Status
from elbowroom._statistics import proportion_interval, proportion_lower, proportion_upper, row_generator


@dataclass(frozen=True)
class QuerySettings:
    """A row's queries at effort 1, and the shares of them that each part gets."""

    with_gradients: int = 4000
    without_gradients: int = 8000
    fast: int = 500
    margin_fit: int = 145  # for a wide row; the rest of the fast method's serve if the fit fails
    least: int = 100  # that can give a radius

    # A radius
    pilot_share: float = 0.15  # places the plain method's window
    check_share: float = 0.035  # looks for rays that return
    tolerance: float = 0.028  # with gradients, a row stops here, which nearly always puts it within 3%
    extra_share: float = 0.4  # for a row whose interval stays wider: the easy rows pay for the hard

    # A probability
    common: float = 0.05  # plain draws serve for flips that are as common as this
    learning_share: float = 0.6  # fits the proposal for rarer ones
    rarest: float = 1e-9  # that it looks for
    least_flips: int = 10  # fewer weighted flips give only an upper bound


QUERIES = QuerySettings()


def uses_gradients(model: Classifier, method: str) -> bool:
    return isinstance(model, Differentiable) and method != "plain"


def query_budget(model: Classifier, method: str) -> int:
    """The queries a row at effort 1."""
    if method == "fast":
        return QUERIES.fast
    return QUERIES.with_gradients if uses_gradients(model, method) else QUERIES.without_gradients


def _new_search(row: NoisyRow, method: str) -> Search:
    # The fast method has its own stream, so that the full measurement that checks it is independent.
    rng = row_generator(row.spec.run.seed, row.x, stream=1 if method == "fast" else 0)
    oracle = Oracle(row)
    normals = row_normals(rng, oracle.n_normals, oracle.device, row.spec.run.seed)
    return Search(oracle, normals, importance=method != "plain")


def sampled_radius(row: NoisyRow, level: float, method: str, effort: float) -> Finding:
    assert row.noise is not None
    if row.noise.feature_sd == 0:
        return Finding.single(math.inf, Status.NOT_FOUND)
    search = _new_search(row, method)
    oracle = search.oracle
    confidence = row.spec.confidence
    budget = int(effort * query_budget(row.model, method))
    if method == "fast":
        return _finding(_fast_radius(search, level, confidence, effort), Status.PREDICTED, oracle)

    # A thin region of failures flips few rays at any scale, so an empty ladder is climbed again.
    for draws in (6, budget // 200, budget // 40):
        if search.nearest_flip == math.inf:
            search.climb(oracle.slight_scale, max(1, draws))
    limit = int((1 - QUERIES.check_share) * budget)
    if method == "plain":
        close_in(search, level, int(QUERIES.pilot_share * budget), first=budget / 30, n_gradients=0)
        found = plain_interval(search, level, confidence, max(limit - oracle.queries, budget // 2))
    else:
        tolerance = 0.0
        if oracle.has_gradients:  # rows then differ tenfold in the queries that they need
            tolerance = QUERIES.tolerance / math.sqrt(effort)
            limit += int(QUERIES.extra_share * budget)
        close_in(search, level, limit, first=max(100, budget / 25), n_gradients=32, tolerance=tolerance)
        found = search.curve.estimate(level, confidence)

    if _may_be_too_high(search, found, level, budget):
        near = min(search.nearest_flip, found.value)
        scanned = scan(oracle, search.normals, near, level, confidence, 2 * budget)
        if scanned.value < math.inf or found.value < math.inf:
            upper = min(scanned.upper, found.upper)
            both = Estimate(min(scanned.value, found.value, upper), min(scanned.lower, found.lower), upper)
            return _finding(both, Status.RAYS_RETURN, oracle)
    return _finding(found, Status.ESTIMATE, oracle)


def _fast_radius(search: Search, level: float, confidence: float, effort: float) -> Estimate:
    oracle = search.oracle
    budget = int(effort * QUERIES.fast)
    search.climb(8 * oracle.slight_scale, draws=3)
    wide = oracle.has_gradients and oracle.n_normals >= WIDE
    if wide and FIT.least_level <= level < 0.5 and search.nearest_flip < math.inf:
        guess = search.nearest_flip / 2  # a ladder's first flip lies about twice as far out as the radius
        limit = min(int(QUERIES.margin_fit * max(1, effort)), budget - QUERIES.least)
        found = radius_from_margins(oracle, search.normals, guess, level, confidence, limit)
        if found is not None:
            return found
    close_in(search, level, budget, first=budget / 5, n_gradients=budget // 20)
    return search.curve.estimate(level, confidence)


def _may_be_too_high(search: Search, found: Estimate, level: float, budget: int) -> bool:
    """Whether rays seem to flip and come back, which the search does not allow for."""
    oracle = search.oracle
    if found.value == math.inf:
        if search.nearest_flip == math.inf:
            return False
        search.climb(
            oracle.slight_scale, max(1, budget // 40)
        )  # the first may have stepped over nearer flips
        return True
    if found.lower == 0:
        return False
    queries = int(QUERIES.check_share * budget)
    limit = oracle.queries + queries
    if flips_are_thin(oracle, search.witnesses):
        return True
    # The proposal looks away from regions that the search missed, so plain draws check it if they can.
    proposal = Proposal() if level * queries >= 1 else search.proposal(level)
    return rays_return(oracle, search.normals, proposal, found.value, level, limit - oracle.queries)


def _finding(found: Estimate, status: Status, oracle: Oracle) -> Finding:
    oracle.check_answered(found.value)
    if found.value == math.inf:
        return Finding(math.inf, found.lower, math.inf, Status.NOT_FOUND, oracle.queries)
    if found.lower == 0 and found.upper < math.inf and status != Status.PREDICTED:
        return Finding(found.upper, 0.0, found.upper, Status.UPPER_BOUND, oracle.queries)
    return Finding(found.value, found.lower, found.upper, status, oracle.queries)


def sampled_probability(row: NoisyRow, radius: float, method: str) -> Finding:
    """Plain draws and the Clopper-Pearson interval, unless flips are rare and gradients can find them."""
    assert row.noise is not None
    if row.noise.feature_sd == 0:
        return Finding.single(0.0)
    search = _new_search(row, method)
    oracle = search.oracle
    budget = int(row.spec.run.effort * query_budget(row.model, method))
    # The pilot only chooses the method, so the draws that are reported are fresh.
    pilot = budget // 20
    rare = uses_gradients(row.model, method) and (
        count_flips(oracle, search.normals, radius, pilot) < QUERIES.common * pilot
    )
    found = _rare_probability(search, radius, row.spec.confidence, budget) if rare else None
    if found is None:
        n = max(budget - oracle.queries, budget // 4)
        flips = count_flips(oracle, search.normals, radius, n)
        lower, upper = proportion_interval(flips, n, row.spec.confidence)
        if flips:
            found = Finding(flips / n, lower, upper, Status.ESTIMATE, oracle.queries)
        else:
            found = Finding(upper, lower, upper, Status.UPPER_BOUND, oracle.queries)
    oracle.check_answered(radius)
    return found


def _rare_probability(search: Search, radius: float, confidence: float, budget: int) -> Finding | None:
    """Importance sampling at one scale. None if the proposal would be little better than plain draws."""
    oracle = search.oracle
    level = _descend_to(search, radius, confidence, budget)
    if level is None:
        return None
    proposal = search.proposal(level)
    if proposal.efficiency(level) < 2:
        return None
    stage, _ = run_stage(oracle, search.normals, proposal, budget - oracle.queries, (radius, radius))
    curve = Curve()
    curve.add(stage)
    flips, draws, heaviest = (float(count[0]) for count in curve.counts(np.array([math.log(radius)]), level))
    error = (1 - confidence) / 2
    upper = proportion_upper(flips + heaviest - 1, draws, error)
    if len(stage.weight) < QUERIES.least_flips:
        return Finding(upper, 0.0, upper, Status.UPPER_BOUND, oracle.queries)
    return Finding(
        flips / draws, proportion_lower(flips, draws, error), upper, Status.ESTIMATE, oracle.queries
    )


def _descend_to(search: Search, radius: float, confidence: float, budget: int) -> float | None:
    """Follow the radius of ever rarer flips down to the given one, and guess the flip probability there."""
    search.climb(radius, draws=8)
    levels = levels_down_to(QUERIES.rarest)
    limit = QUERIES.learning_share * budget
    last = None  # the last radius that was found, and its level's normal quantile
    while levels and limit - search.oracle.queries > 16:
        found = search.step(levels[0], budget / 25, limit, n_gradients=24, halvings=2)
        if found.value < math.inf and found.lower > 0:
            last = (found.value, special.ndtri(levels.pop(0)))
            if found.value <= radius or not levels:
                break
            found = search.curve.estimate(levels[0], confidence)
        search.move(found, levels[0])
    if last is None:
        return None
    # For a flat boundary the normal quantile is proportional to 1 / scale.
    scale, quantile = last
    return float(np.clip(special.ndtr(quantile * scale / radius), 1e-4 * special.ndtr(quantile), 0.1))
