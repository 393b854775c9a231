"""The radius search: r = the level's quantile of the scales at which rays flip.

A ladder of scales finds a first flip. Stages of rays are then bisected inside a window of scales, and each
stage moves the window onto the interval so far and refits the proposal. Rare flips are reached through a
sequence of commoner ones, as in the cross-entropy method (Rubinstein 1997).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from elbowroom._arrays import Array
from elbowroom._measure.noise.sampling.curve import Curve, order_statistics
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Adaptation, Proposal
from elbowroom._measure.noise.sampling.rays import run_stage
from elbowroom._measure.noise.spec import Estimate


@dataclass(frozen=True)
class SearchSettings:
    """The constants of the search. A window's width is its top over its foot."""

    # The ladder
    rung_ratio: float = 2.0
    rungs_at_once: int = 3  # so that few draws still fill a batch
    far: int = 16  # past this many times a row's own size flips are unlikely, and strides are as long

    # The window
    window_confidence: float = 0.997  # a window that missed the radius would stop the evidence against itself
    pilot_confidence: float = 0.999  # the plain method's window cannot move, so it is surer still
    first_width: float = 3
    widest: float = 256  # a wider one wastes its halvings
    narrow: float = 1.5  # one within this needs few halvings
    overshoot: float = 1.4  # it reaches this far below a guess, so as to hold it
    headroom: float = 1.3  # and this far above
    inner_padding: float = 0.1  # of the last log width, around a radius that lay inside it
    edge_padding: float = 0.5  # and around one at its edge
    finest: float = 1e-5  # float32 noise resolves no finer share of a scale

    # The levels
    first_level: float = 0.01  # plain draws show flips as common as this
    level_step: float = 0.8  # standard deviations, over which the last level's proposal still serves

    # The stages, as shares of the queries
    growth: float = 1.5  # each is this much larger than the last, as it is better aimed
    largest: float = 0.2
    largest_if_stopping: float = 0.09  # where the search may stop after any one
    left_over: float = 0.03  # too few to be worth another stage
    gradient_decay: float = 0.7  # later stages refine the directions less
    least_spent: float = 0.25  # before that, a narrow interval may only mean an unseen direction
    stopping_confidence: float = 0.95  # not the user's, which should change the interval and not the radius
    witnesses: int = 24  # flips kept to check for thin regions: enough to meet one that holds a tenth of them


SEARCH = SearchSettings()


class Search:
    """One row's state: what has been seen, what has been learned, and where to look next.

    Attributes:
        adaptation: None where all draws are to be plain.
        nearest_flip: The least scale at which any ray has flipped.
        witnesses: The first rays that flipped, before the proposal favoured any, each with its scale.
    """

    def __init__(self, oracle: Oracle, normals: Normals, importance: bool) -> None:
        self.oracle = oracle
        self.normals = normals
        self.curve = Curve()
        self.adaptation = Adaptation(oracle) if importance else None
        self.window = (0.0, 0.0)
        self.nearest_flip = math.inf
        self.witnesses: list[tuple[Array, float]] = []
        self._queries_per_ray = 2.0

    def climb(self, first: float, draws: int) -> None:
        """Climb a ladder of scales from `first`, a few fresh draws a rung, and end the window at its flip."""
        oracle = self.oracle
        scale = min(first, oracle.greatest_scale)
        while True:
            rungs = [scale]
            while len(rungs) < min(SEARCH.rungs_at_once, oracle.block // draws):
                rungs.append(self._next_rung(rungs[-1]))
            scales = np.repeat(rungs, draws)
            flipped = oracle.ask(oracle.to_noise(self.normals.draw(len(scales))), scales).flipped
            self.nearest_flip = min(self.nearest_flip, scales[flipped].min(initial=math.inf))
            if self.nearest_flip == first and first > 1e-24 * oracle.typical_scale:  # it began too high
                first /= SEARCH.rung_ratio**SEARCH.rungs_at_once
                scale = first
            elif rungs[-1] >= min(self.nearest_flip, oracle.greatest_scale):
                break
            else:
                scale = self._next_rung(rungs[-1])
        high = min(self.nearest_flip, oracle.greatest_scale)
        self.window = (high / SEARCH.first_width, high)

    def _is_far(self, scale: float) -> bool:
        return scale >= SEARCH.far * self.oracle.typical_scale

    def _next_rung(self, scale: float) -> float:
        stride = SEARCH.far if self._is_far(scale) else SEARCH.rung_ratio
        return min(self.oracle.greatest_scale, scale * stride)

    def proposal(self, level: float) -> Proposal:
        return Proposal() if self.adaptation is None else self.adaptation.proposal(level)

    def step(self, level: float, queries: float, limit: float, n_gradients: int, halvings: int) -> Estimate:
        """Run a stage of about `queries`, and never pass `limit` in all. Returns the estimate for `move`."""
        oracle = self.oracle
        before = oracle.queries
        adaptation = self.adaptation if queries < limit else None  # the last stage has no successor to teach
        n = max(1, int(queries / self._queries_per_ray))
        stage, flips = run_stage(
            oracle, self.normals, self.proposal(level), n, self.window, halvings, adaptation, limit
        )
        self._queries_per_ray = (oracle.queries - before) / stage.n
        self.nearest_flip = min(self.nearest_flip, stage.outer.min(initial=math.inf))
        self.curve.add(stage)
        estimate = self.curve.estimate(level, SEARCH.window_confidence)
        if flips is not None:
            kept = flips[np.arange(min(SEARCH.witnesses - len(self.witnesses), len(flips.weight)))]
            self.witnesses += [(z, stage.high) for z in kept.z]
            if adaptation is not None:
                adaptation.learn(flips, estimate.value, int(min(n_gradients, limit - oracle.queries)))
        return estimate

    def move(self, estimate: Estimate, level: float) -> None:
        """Put the window on the estimate's interval, and look beyond the old one where that is open."""
        low, high = self.window
        radius = estimate.value
        if radius == math.inf:
            top = max(stage.high for stage in self.curve.stages)
            low = estimate.lower if estimate.lower > 0 else top / SEARCH.narrow
            high = top * (4 * SEARCH.far if self._is_far(top) else SEARCH.rung_ratio)
        elif estimate.lower == 0 and high > SEARCH.narrow * low and self.curve.stages[-1].saturated:
            low = 0.0  # the radius may lie any distance below
            high = radius * SEARCH.headroom
        else:
            # A window keeps some width, so that one unlucky stage cannot trap the search at its edge.
            share = SEARCH.inner_padding if low < radius < high else SEARCH.edge_padding
            padding = math.exp(max(SEARCH.finest, share * math.log(high / low)))
            lower = estimate.lower if estimate.lower > 0 else self._guess_below(radius, level)
            upper = estimate.upper if estimate.upper < math.inf else radius * SEARCH.headroom
            low = min(lower, radius / padding)
            high = max(upper, radius * padding)
        high = min(high, self.oracle.greatest_scale)
        self.window = (min(max(low, high / SEARCH.widest), high / (1 + SEARCH.finest)), high)

    def _guess_below(self, radius: float, level: float) -> float:
        """Where a flat boundary's radius would be, given the share of rays that flip at the window's foot."""
        stage = self.curve.stages[-1]
        share = max(level, stage.weight[stage.inner == 0].sum() / stage.n)
        ratio = special.ndtri(share) / special.ndtri(level) if share < 0.5 else 0.0
        return radius * max(ratio, 1 / 32) / SEARCH.overshoot


def levels_down_to(level: float) -> list[float]:
    """Flip probabilities that fall in even steps of the normal quantile, ending at `level`."""
    if level >= SEARCH.first_level:
        return [level]
    first, last = special.ndtri([2 * SEARCH.first_level, level])
    steps = np.linspace(first, last, math.ceil((first - last) / SEARCH.level_step) + 1)
    return [*special.ndtr(steps[:-1]).tolist(), level]


def close_in(
    search: Search, level: float, limit: int, first: float, n_gradients: int, tolerance: float = 0
) -> None:
    """Run growing stages, the first of `first` queries, until `limit` queries are nearly spent.

    They stop sooner once the log radius is known to within `tolerance`.
    """
    oracle = search.oracle
    levels = levels_down_to(level) if search.adaptation is not None and oracle.has_gradients else [level]
    largest = max(first, limit * (SEARCH.largest_if_stopping if tolerance else SEARCH.largest))
    queries = first
    while not search.curve.stages or limit - oracle.queries > max(16, SEARCH.left_over * limit):
        if len(levels) == 1 and limit - oracle.queries < SEARCH.growth * queries:  # the last stage
            queries = limit
            n_gradients = 0
        estimate = search.step(levels[0], queries, limit, n_gradients, _halvings(search, limit))
        if len(levels) == 1:
            if tolerance and oracle.queries > SEARCH.least_spent * limit:
                found = search.curve.estimate(level, SEARCH.stopping_confidence)
                if found.upper < found.lower * math.exp(2 * tolerance):
                    return
            queries = min(SEARCH.growth * queries, largest)
            n_gradients = int(SEARCH.gradient_decay * n_gradients)
        elif estimate.value < math.inf and estimate.lower > 0:
            levels.pop(0)
            estimate = search.curve.estimate(levels[0], SEARCH.window_confidence)
        search.move(estimate, levels[0])


def _halvings(search: Search, limit: int) -> int:
    """Brackets need be no finer than the final interval, which narrows with the root of the draws."""
    halvings = round(0.7 + math.log2(limit / search.oracle.queries) / 2)
    low, high = search.window
    if not search.oracle.has_gradients:
        return max(halvings, 3 if high > SEARCH.narrow * low else 0)
    # Secants place a crossing within its bracket, once that is as narrow as earlier stages found it must be.
    halvings = max(halvings - 2, 2 if high > SEARCH.narrow * low else 0)
    width = min((stage.secant_width for stage in search.curve.stages), default=math.inf)
    while math.log(high / low) / 2**halvings > 2 * width:
        halvings += 1
    return halvings


def plain_interval(search: Search, level: float, confidence: float, queries: int) -> Estimate:
    """Fresh plain rays in a window fixed beforehand, which makes the interval distribution-free."""
    pilot = search.curve.estimate(level, SEARCH.pilot_confidence)
    foot, top = search.window
    high = min(1.05 * min(pilot.upper, 2 * top), search.oracle.greatest_scale)
    low = min(pilot.lower if pilot.lower > 0 else foot / 8, high) / 1.1
    flips, draws, _ = search.curve.counts(np.log([min(high, top)]), level)
    n = int(queries / (1 + 5 * flips[0] / max(draws[0], 1)))  # a ray that flips takes about 5 queries more
    stage, _ = run_stage(search.oracle, search.normals, Proposal(), n, (low, high), halvings=7)
    return order_statistics(stage, level, confidence)
