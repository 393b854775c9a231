"""The radius search: stages of rays in a window of scales that closes in on the radius."""

import math

import numpy as np
from scipy import special

from elbowroom._arrays import Array
from elbowroom._measure.noise.sampling.curve import Curve, order_statistics
from elbowroom._measure.noise.sampling.guide import Guide
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal
from elbowroom._measure.noise.sampling.rays import run_stage
from elbowroom._measure.noise.settings import Estimate

# Windows must hold the radius almost surely: one that misses it would stop the evidence against itself.
_WINDOW_CONFIDENCE = 0.997
_FIRST_LEVEL = 0.01  # rarer flips are reached in steps
_LEVEL_STEP = 0.8  # in standard deviations
_WITNESSES = 24  # flips kept to check for thin regions: enough to meet one that holds a tenth of them
_RUNG_RATIO, _RUNGS = 2.0, 3  # a ladder doubles the scale, and asks about a few rungs in one batch
_FAR = 16  # past this many times a row's own size, flips are unlikely and the ladder takes strides as long
_FIRST_WIDTH, _WIDEST = 3, 256  # a window's top over its foot; a wider one wastes its halvings
_NARROW = 1.5  # a window within this ratio needs few halvings
_OVERSHOOT, _HEADROOM = 1.4, 1.3  # a window reaches this far below and above a guess, so as to hold it
_LEFT_OVER = 0.03  # of the queries: too few to be worth another stage
_PILOT_CONFIDENCE = 0.999  # the plain method's window cannot move, so it is surer than the others
_MARGINS = (0.1, 0.5)  # of the last window's log width, around a radius inside it and at its edge
_GROWTH = 1.5  # each stage is this much larger than the last, as it is better aimed
_LARGEST = (0.2, 0.09)  # a stage's share of the queries; less where the search may stop after any one
_ENOUGH_CONFIDENCE = 0.95  # not the user's, which should change the interval and not the radius
_LEAST_SPENT = 0.25  # of the queries; before that, a narrow interval may only mean an unseen route
_GRADIENT_DECAY = 0.7  # later stages refine the routes less


class Search:
    """One row's state: what has been seen, what has been learned, and where to look next."""

    def __init__(self, oracle: Oracle, normals: Normals, guided: bool) -> None:
        self.oracle, self.normals, self.curve = oracle, normals, Curve()
        self.guide = Guide(oracle) if guided else None
        self.window = (0.0, 0.0)
        self.nearest_flip = math.inf
        # The first rays that flipped, before the proposal favoured any, and the scale at which each did.
        self.witnesses: list[tuple[Array, float]] = []
        self._cost = 2.0  # queries a ray

    def start(self, first: float, draws: int) -> None:
        """Climb a ladder of scales from `first`, a few fresh draws a rung, to the first flip."""
        oracle, scale = self.oracle, min(first, self.oracle.cap)
        while True:
            rungs = [scale]
            while len(rungs) < min(_RUNGS, oracle.block // draws):
                rungs.append(self._next_rung(rungs[-1]))
            scales = np.repeat(rungs, draws)
            v = oracle.to_noise(self.normals.draw(len(scales)))
            flipped = scales[oracle.ask(v, scales)[0] != oracle.own]
            self.nearest_flip = min(self.nearest_flip, flipped.min(initial=math.inf))
            if self.nearest_flip == first and first > 1e-24 * oracle.typical:
                first = scale = first / _RUNG_RATIO**_RUNGS  # the ladder began too high
            elif rungs[-1] >= min(self.nearest_flip, oracle.cap):
                break
            else:
                scale = self._next_rung(rungs[-1])
        high = min(self.nearest_flip, oracle.cap)
        self.window = (high / _FIRST_WIDTH, high)

    def _far_below(self, radius: float, level: float) -> float:
        """A guess at a scale below the radius, from the share of rays that flip at the window's foot."""
        stage = self.curve.stages[-1]
        share = stage.weight[stage.inner == 0].sum() / stage.n
        flat = special.ndtri(max(share, level)) / special.ndtri(level) if max(share, level) < 0.5 else 0.0
        return radius * max(flat, 1 / 32) / _OVERSHOOT

    def _next_rung(self, scale: float) -> float:
        return min(self.oracle.cap, scale * (_RUNG_RATIO if scale < _FAR * self.oracle.typical else _FAR))

    def proposal(self, level: float) -> Proposal:
        return Proposal() if self.guide is None else self.guide.proposal(level)

    def step(self, level: float, queries: float, limit: float, n_gradients: int, halvings: int) -> Estimate:
        """Spend about `queries`, and never pass `limit` in all. Returns the estimate for `move`."""
        oracle, before = self.oracle, self.oracle.queries
        guide = self.guide if queries < limit else None  # the last stage has no successor to teach
        n = max(1, int(queries / self._cost))
        stage, flips = run_stage(
            oracle, self.normals, self.proposal(level), n, self.window, halvings, guide, limit
        )
        self._cost = (oracle.queries - before) / stage.n
        self.nearest_flip = min(self.nearest_flip, stage.outer.min(initial=math.inf))
        self.curve.add(stage)
        if flips is not None:
            kept = flips[np.arange(min(_WITNESSES - len(self.witnesses), len(flips.weight)))]
            self.witnesses += [(z, stage.high) for z in kept.z]
        estimate = self.curve.estimate(level, _WINDOW_CONFIDENCE)
        if guide is not None and flips is not None:
            guide.learn(flips, estimate.value, int(min(n_gradients, limit - oracle.queries)))
        return estimate

    def move(self, estimate: Estimate, level: float) -> None:
        """Put the window on the estimate's interval, and look beyond the old one where that is open."""
        low, high = self.window
        width, radius = math.log(high / low), estimate.value
        if radius == math.inf:
            top = max(stage.high for stage in self.curve.stages)
            stride = _RUNG_RATIO if top < _FAR * self.oracle.typical else 4 * _FAR
            low, high = estimate.lower or top / _NARROW, top * stride
        elif estimate.lower == 0 and high > _NARROW * low and self.curve.stages[-1].saturated:
            low, high = 0.0, radius * _HEADROOM  # the radius may lie any distance below
        else:
            # A window keeps some width, so that one unlucky stage cannot trap the search at its edge.
            margin = math.exp(max(1e-5, width * _MARGINS[not low < radius < high]))
            low = min(estimate.lower or self._far_below(radius, level), radius / margin)
            high = max(estimate.upper if estimate.upper < math.inf else radius * _HEADROOM, radius * margin)
        high = min(high, self.oracle.cap)
        self.window = (min(max(low, high / _WIDEST), high / (1 + 1e-5)), high)


def levels_down_to(level: float) -> list[float]:
    """Flip probabilities that fall in even steps of the normal quantile, ending at `level`."""
    if level >= _FIRST_LEVEL:
        return [level]
    first, last = special.ndtri(2 * _FIRST_LEVEL), special.ndtri(level)
    steps = np.linspace(first, last, math.ceil((first - last) / _LEVEL_STEP) + 1)
    return [*special.ndtr(steps[:-1]).tolist(), level]


def close_in(
    search: Search, level: float, limit: int, first: float, n_gradients: int, enough: float = 0
) -> None:
    """Run growing stages, the first of `first` queries, until `limit` queries are nearly spent.

    They stop sooner once the log radius is known to within `enough`, at `_ENOUGH_CONFIDENCE`.
    """
    oracle, queries = search.oracle, first
    levels = levels_down_to(level) if search.guide is not None and oracle.smooth else [level]
    while not search.curve.stages or limit - oracle.queries > max(16, _LEFT_OVER * limit):
        low, high = search.window
        # Brackets need be no finer than the final interval, which narrows with the root of the draws.
        # Scores place a crossing within its bracket, which saves halvings.
        halvings = round(0.7 + math.log2(limit / oracle.queries) / 2) - 2 * oracle.smooth
        halvings = max(halvings, 3 - oracle.smooth if high > _NARROW * low else 0)
        if len(levels) == 1 and limit - oracle.queries < _GROWTH * queries:
            queries, n_gradients = limit, 0  # the last stage
        estimate = search.step(levels[0], queries, limit, n_gradients, halvings)
        if len(levels) == 1:
            if enough and oracle.queries > _LEAST_SPENT * limit:
                found = search.curve.estimate(level, _ENOUGH_CONFIDENCE)
                if found.upper < found.lower * math.exp(2 * enough):
                    return
            queries = min(_GROWTH * queries, max(first, limit * _LARGEST[bool(enough)]))
            n_gradients = int(_GRADIENT_DECAY * n_gradients)
        elif estimate.value < math.inf and estimate.lower > 0:
            levels.pop(0)
            estimate = search.curve.estimate(levels[0], _WINDOW_CONFIDENCE)
        search.move(estimate, levels[0])


def plain_interval(search: Search, level: float, confidence: float, queries: int) -> Estimate:
    """Fresh plain rays in a window fixed beforehand, which makes the interval distribution-free."""
    pilot = search.curve.estimate(level, _PILOT_CONFIDENCE)
    high = min(1.05 * min(pilot.upper, 2 * search.window[1]), search.oracle.cap)
    low = min(pilot.lower or search.window[0] / 8, high) / 1.1
    flips, draws = search.curve.counts(np.log([min(high, search.window[1])]), level)[:2]
    n = int(queries / (1 + 5 * flips[0] / max(draws[0], 1)))  # a ray that flips is bisected
    stage, _ = run_stage(search.oracle, search.normals, search.proposal(level), n, (low, high), halvings=7)
    return order_statistics(stage, level, confidence)
