"""One row's radius or flip probability by sampling, and how the queries are shared out."""

import math

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.sampling.curve import Curve
from elbowroom._measure.noise.sampling.leads import LEVELS, radius_from_leads
from elbowroom._measure.noise.sampling.normals import row_normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal
from elbowroom._measure.noise.sampling.rays import run_stage
from elbowroom._measure.noise.sampling.returns import flips_are_thin, rays_return, scan
from elbowroom._measure.noise.sampling.search import Search, close_in, levels_down_to, plain_interval
from elbowroom._measure.noise.settings import Answer, Estimate, Settings
from elbowroom._models import WIDE, Classifier, Differentiable
from elbowroom._results.result import Status
from elbowroom._statistics import proportion_interval, proportion_lower, proportion_upper, row_generator

_QUERIES_WITH_GRADIENTS, _QUERIES_WITHOUT, _QUERIES_FAST = 4000, 8000, 500
LEAST_QUERIES = 100
_CHECK_SHARE = 0.035  # of the queries, to look for rays that return
_PILOT_SHARE = 0.15
_ENOUGH = 0.028  # at effort 1; an interval this narrow nearly always puts the radius within 3%
_EXTRA_SHARE = 0.4  # of the queries, for a row whose interval stays wider
_LEADS_QUERIES = 145  # for a wide row's scores at effort 1; the rest of the fast method's serve if they fail
_ABOVE = 2.0  # a ladder's first flip lies about this many times beyond the radius
_RAREST = 1e-9  # the least flip probability that `sampled_probability` looks for


def uses_gradients(model: Classifier, method: str) -> bool:
    return isinstance(model, Differentiable) and method != "plain"


def query_budget(model: Classifier, method: str) -> int:
    """The queries a row at effort 1."""
    if method == "fast":
        return _QUERIES_FAST
    return _QUERIES_WITH_GRADIENTS if uses_gradients(model, method) else _QUERIES_WITHOUT


def _search(model: Classifier, x: FloatArray, own: int, noise: Distribution, settings: Settings) -> Search:
    # The fast method has its own stream, so that the full measurement that checks it is independent.
    rng = row_generator(settings.run.seed, x, stream=int(settings.method == "fast"))
    oracle = Oracle(model, x, own, noise, settings)
    normals = row_normals(rng, noise.n_normals, model.device, settings.run.seed)
    return Search(oracle, normals, guided=settings.method != "plain")


def sampled_radius(
    model: Classifier, x: FloatArray, own: int, noise: Distribution, settings: Settings
) -> Answer:
    if noise.feature_sd == 0:
        return Answer(math.inf, math.inf, math.inf, Status.NOT_FOUND)
    search, level = _search(model, x, own, noise, settings), settings.target
    oracle, budget = search.oracle, int(settings.run.effort * query_budget(model, settings.method))
    if settings.method == "fast":
        return _answer(_predicted(search, settings, budget), Status.PREDICTED, oracle)

    # A thin region of another class flips few rays at any scale, so an empty ladder is climbed again.
    for draws in (6, budget // 200, budget // 40):
        if search.nearest_flip == math.inf:
            search.start(oracle.slight, max(1, draws))
    limit = int((1 - _CHECK_SHARE) * budget)
    if settings.method == "plain":
        close_in(search, level, int(_PILOT_SHARE * budget), first=budget / 30, n_gradients=0)
        found = plain_interval(search, level, settings.confidence, max(limit - oracle.queries, budget // 2))
    else:
        # With gradients, rows differ tenfold in the queries they need, so the easy ones pay for the hard.
        enough = oracle.smooth * _ENOUGH / math.sqrt(settings.run.effort)
        limit += oracle.smooth * int(_EXTRA_SHARE * budget)
        close_in(search, level, limit, first=max(100, budget / 25), n_gradients=32, enough=enough)
        found = search.curve.estimate(level, settings.confidence)
    return _allowing_for_returns(search, found, settings, budget)


def _predicted(search: Search, settings: Settings, budget: int) -> Estimate:
    oracle, level = search.oracle, settings.target
    search.start(8 * oracle.slight, draws=3)
    wide = oracle.smooth and oracle.n_normals >= WIDE and LEVELS[0] <= level < LEVELS[1]
    if wide and search.nearest_flip < math.inf:
        guess = search.nearest_flip / _ABOVE
        limit = min(int(_LEADS_QUERIES * max(1, settings.run.effort)), budget - LEAST_QUERIES)
        if found := radius_from_leads(oracle, search.normals, guess, level, settings.confidence, limit):
            return found
    close_in(search, level, budget, first=budget / 5, n_gradients=budget // 20)
    return search.curve.estimate(level, settings.confidence)


def _allowing_for_returns(search: Search, found: Estimate, settings: Settings, budget: int) -> Answer:
    """Where rays flip and come back, the radius found may be too high, and scales are tested one by one."""
    oracle, level = search.oracle, settings.target
    if found.value == math.inf:
        if doubt := search.nearest_flip < math.inf:  # the first ladder may have stepped over nearer flips
            search.start(oracle.slight, max(1, budget // 40))
    else:
        queries = int(_CHECK_SHARE * budget)
        # The proposal looks away from regions that the search missed, so plain draws check it if they can.
        proposal = Proposal() if level * queries >= 1 else search.proposal(level)
        limit = oracle.queries + queries
        doubt = found.lower > 0 and (
            flips_are_thin(oracle, search.witnesses)
            or rays_return(oracle, search.normals, proposal, found.value, level, limit - oracle.queries)
        )
    if doubt:
        near = min(search.nearest_flip, found.value)
        scanned = scan(oracle, search.normals, near, level, settings.confidence, 2 * budget)
        if scanned.value < math.inf or found.value < math.inf:
            upper = min(scanned.upper, found.upper)
            found = Estimate(min(scanned.value, found.value, upper), min(scanned.lower, found.lower), upper)
            return _answer(found, Status.RAYS_RETURN, oracle)
    return _answer(found, Status.ESTIMATE, oracle)


def _answer(found: Estimate, status: Status, oracle: Oracle) -> Answer:
    oracle.check_answered(found.value)
    if found.value == math.inf:
        return Answer(math.inf, found.lower, math.inf, Status.NOT_FOUND, oracle.queries)
    if found.lower == 0 and found.upper < math.inf and status != Status.PREDICTED:
        return Answer(found.upper, 0.0, found.upper, Status.UPPER_BOUND, oracle.queries)
    return Answer(found.value, found.lower, found.upper, status, oracle.queries)


def sampled_probability(
    model: Classifier, x: FloatArray, own: int, noise: Distribution, settings: Settings
) -> Answer:
    """Plain draws and the Clopper-Pearson interval, unless flips are rare and gradients can find them."""
    if noise.feature_sd == 0:
        return Answer(0.0, 0.0, 0.0, Status.EXACT)
    search, window = _search(model, x, own, noise, settings), (settings.target, settings.target)
    oracle, plain = search.oracle, Proposal()
    budget = int(settings.run.effort * query_budget(model, settings.method))

    def plain_flips(n: int) -> int:
        return len(run_stage(oracle, search.normals, plain, n, window)[0].weight)

    # The pilot only chooses the method, so the draws that are reported are fresh.
    pilot = budget // 20
    if (
        uses_gradients(model, settings.method)
        and plain_flips(pilot) < 0.05 * pilot
        and (found := _rare_probability(search, settings, budget))
    ):
        oracle.check_answered(settings.target)
        return found
    n = max(budget - oracle.queries, budget // 4)
    flips = plain_flips(n)
    oracle.check_answered(settings.target)
    lower, upper = proportion_interval(flips, n, settings.confidence)
    status = Status.ESTIMATE if flips else Status.UPPER_BOUND
    return Answer(flips / n or upper, lower, upper, status, oracle.queries)


def _rare_probability(search: Search, settings: Settings, budget: int) -> Answer | None:
    """Follow the radius of ever rarer flips down to the given one, and sample there with what was learned."""
    oracle, radius, error = search.oracle, settings.target, (1 - settings.confidence) / 2
    search.start(radius, draws=8)
    levels, limit = levels_down_to(_RAREST), 0.6 * budget
    above: tuple[float, float] | None = None  # a scale beyond the radius, and its level's normal quantile
    while levels and limit - oracle.queries > 16:
        found = search.step(levels[0], budget / 25, limit, n_gradients=24, halvings=2)
        if found.value < math.inf and found.lower > 0:
            above = (found.value, special.ndtri(levels.pop(0)))
            if found.value <= radius or not levels:
                break
            found = search.curve.estimate(levels[0], settings.confidence)
        search.move(found, levels[0])
    if above is None:
        return None
    # For a flat boundary the normal quantile is proportional to 1 / scale.
    level = float(np.clip(special.ndtr(above[1] * above[0] / radius), 1e-4 * special.ndtr(above[1]), 0.1))
    curve, proposal = Curve(), search.proposal(level)
    if proposal.worth(level) < 2:
        return None
    curve.add(run_stage(oracle, search.normals, proposal, budget - oracle.queries, (radius, radius))[0])
    flips, draws, heaviest = (float(count[0]) for count in curve.counts(np.array([math.log(radius)]), level))
    lower, upper = proportion_lower(flips, draws, error), proportion_upper(flips + heaviest - 1, draws, error)
    if len(curve.stages[0].weight) < 10:
        return Answer(upper, 0.0, upper, Status.UPPER_BOUND, oracle.queries)
    return Answer(flips / draws, lower, upper, Status.ESTIMATE, oracle.queries)
