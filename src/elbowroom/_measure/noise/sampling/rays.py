"""One stage of sampling: draw rays x + a v, and find where in a window of scales each one flips."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace
from elbowroom._measure.noise.sampling.directions import Flips
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Adaptation, Proposal

_HELD_VALUES = 2**24  # of flipped rays that wait to be bisected together
_SATURATED = 0.85  # a flat boundary gives this only where the window lies far above its radius
_WORTH_A_BATCH = 0.02  # of the rays drawn: fewer queries than this are left unspent
_SECANT_HALVINGS = 3  # a secant places a crossing within its bracket as finely as so many more halvings
_SECANT_BIAS = 0.005  # of the scale: a fifth of the interval at which a search stops
_MOST_HALVINGS = 10  # bring even the widest window's brackets under that bias
_PROBES = 4  # rays that check the secants, in a stage that has no halving to do so


@dataclass(frozen=True, eq=False)
class Stage:
    """`n` rays tried at the scale `high`. The arrays describe those that flipped there.

    Each crosses between `inner` and `outer`, at about `crossing`. One that has flipped by `low` has
    inner = 0 and outer = crossing = low. `weight` is its likelihood ratio.
    """

    n: int
    low: float
    high: float
    cells: int  # the window is resolved into this many parts
    secant_width: float  # the log width down to which brackets had to be halved for the secants; or inf
    proposal: Proposal
    weight: FloatArray
    inner: FloatArray
    outer: FloatArray
    crossing: FloatArray

    @property
    def saturated(self) -> bool:
        """Whether nearly all rays that flip do so below the window, as when more noise changes nothing."""
        return bool(np.sum(self.inner == 0) > max(2, _SATURATED * len(self.inner)))


def count_flips(oracle: Oracle, normals: Normals, scale: float, n: int) -> int:
    """How many of n plain draws flip at one scale."""
    stage, _ = run_stage(oracle, normals, Proposal(), n, (scale, scale))
    return len(stage.weight)


def run_stage(
    oracle: Oracle,
    normals: Normals,
    proposal: Proposal,
    n: int,
    window: tuple[float, float],
    halvings: int = 0,
    adaptation: Adaptation | None = None,
    limit: float = math.inf,
) -> tuple[Stage, Flips | None]:
    """Try `n` rays, or fewer if the oracle's queries would pass `limit`.

    Also returns the first flips, as many as memory allows.
    """
    low, high = window
    cost = 2 + halvings if low < high else 1  # of a ray that crosses inside the window, as nearly all may
    waiting: list[tuple[Array, FloatArray, IntArray, FloatArray]] = []
    weights = []
    bisected: list[_Brackets] = []
    first_flips = None
    drawn = 0
    size = int(max(1, min(oracle.block, n, (limit - oracle.queries) / cost)))
    while size:
        z, weight = proposal.draw(normals, size)
        outcomes = oracle.ask(oracle.to_noise(z), high)
        if adaptation is not None:
            adaptation.observe(z, outcomes)
        hit = np.flatnonzero(outcomes.flipped)
        waiting.append(
            (z[oracle.device.put(hit)], weight[hit], outcomes.polytope[hit], outcomes.margins[hit])
        )
        drawn += size
        n_waiting = sum(len(part[0]) for part in waiting)
        # Queries are set aside for these, as a ray left half bisected would seem to cross mid-bracket.
        room = limit - oracle.queries - n_waiting * (cost - 1)
        size = int(min(oracle.block, n - drawn, room / cost)) if room > _WORTH_A_BATCH * drawn + cost else 0
        if size and n_waiting * oracle.n_normals < _HELD_VALUES:
            continue
        held, *columns = zip(*waiting, strict=True)
        waiting = []
        z = namespace(z).concat(held)
        weight, polytope, margins = map(np.concatenate, columns)
        brackets = _Brackets(oracle, oracle.to_noise(z), polytope, margins, window)
        brackets.bisect(halvings, limit)
        weights.append(weight)
        bisected.append(brackets)
        if first_flips is None and n_waiting:
            first_flips = Flips(z, weight, brackets.polytope, brackets.crossing, drawn)
    done = min(brackets.halvings for brackets in bisected)
    cells = 2 ** (done + _SECANT_HALVINGS if oracle.has_gradients else done)
    most = max(brackets.halvings for brackets in bisected)
    secant_width = math.log(high / low) / 2**most if most > halvings else math.inf
    inner, outer, crossing = np.hstack([(b.inner, b.outer, b.crossing) for b in bisected])
    stage = Stage(
        drawn, low, high, cells, secant_width, proposal, np.concatenate(weights), inner, outer, crossing
    )
    return stage, first_flips


class _Brackets:
    """For rays that are flipped at a window's top: the scales between which each crosses, as in `Stage`."""

    def __init__(
        self, oracle: Oracle, v: Array, polytope: IntArray, margins: FloatArray, window: tuple[float, float]
    ) -> None:
        self._oracle = oracle
        self._v = v
        self._low, self._high = window
        self._outer_margins = margins
        self._inner_margins = np.full_like(margins, np.nan)
        self.polytope = polytope  # at the outer scale
        self.inner = np.zeros(len(v))
        self.outer = np.full(len(v), self._high)
        self.halvings = 0

    @property
    def crossing(self) -> FloatArray:
        """The first root of the margins' secants, or without margins the bracket's middle."""
        with np.errstate(invalid="ignore", divide="ignore"):
            roots = self._inner_margins / (self._inner_margins - self._outer_margins)
        first = np.where((roots > 0) & (roots < 1), roots, np.inf).min(axis=1)
        share = np.where(first < 1, first, 0.5)
        return np.where(self.inner > 0, self.inner + share * (self.outer - self.inner), self.outer)

    def bisect(self, halvings: int, limit: float) -> None:
        """Test the window's foot, and halve the brackets of the rays that cross inside the window.

        A margin that bends or steps at the boundary biases all secants one way. So halving goes on while it
        still moves their mean, as far as `limit` allows.
        """
        if self._low < self._high and len(self._v):
            self._test(np.arange(len(self._v)), np.full(len(self._v), self._low))
        inside = np.flatnonzero(self.inner > 0)
        bias = 0.0
        for _ in range(halvings):
            bias = self._halve(inside) / 2  # at least half of it is gone
        self.halvings = halvings
        if self._oracle.has_gradients:
            if halvings == 0 and self._oracle.queries + _PROBES <= limit:
                bias = self._halve(inside[:_PROBES])
            while (
                bias > _SECANT_BIAS
                and self.halvings < _MOST_HALVINGS
                and self._oracle.queries + len(inside) <= limit
            ):
                bias = self._halve(inside) / 2
                self.halvings += 1
        self._v = None  # which may be large

    def _halve(self, rays: IntArray) -> float:
        """Returns how far that moved the mean of their log crossings."""
        if len(rays) == 0:
            return 0.0
        before = self.crossing[rays]
        self._test(rays, np.sqrt(self.inner[rays] * self.outer[rays]))
        return float(abs(np.mean(np.log(self.crossing[rays] / before))))

    def _test(self, rays: IntArray, scale: FloatArray) -> None:
        outcomes = self._oracle.ask(self._v[self._oracle.device.put(rays)], scale)
        hit = outcomes.flipped
        self.outer[rays[hit]] = scale[hit]
        self._outer_margins[rays[hit]] = outcomes.margins[hit]
        self.polytope[rays[hit]] = outcomes.polytope[hit]
        self.inner[rays[~hit]] = scale[~hit]
        self._inner_margins[rays[~hit]] = outcomes.margins[~hit]
