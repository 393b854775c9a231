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
_MARGIN_HALVINGS = 3  # margins place a crossing within its bracket as finely as so many more halvings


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
    bisected = []
    first_flips = None
    drawn = 0
    size = int(max(1, min(oracle.block, n, (limit - oracle.queries) / cost)))
    while size:
        z, weight = proposal.draw(normals, size)
        outcomes = oracle.ask(oracle.to_noise(z), high)
        if adaptation is not None:
            adaptation.observe(z, outcomes)
        hit = np.flatnonzero(outcomes.flipped)
        waiting.append((z[oracle.device.put(hit)], weight[hit], outcomes.polytope[hit], outcomes.margin[hit]))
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
        weight, polytope, margin = map(np.concatenate, columns)
        inner, outer, crossing = _bisect(oracle, oracle.to_noise(z), polytope, margin, window, halvings)
        bisected.append((weight, inner, outer, crossing))
        if first_flips is None and n_waiting:
            first_flips = Flips(z, weight, polytope, crossing, drawn)
    cells = 2 ** (halvings + _MARGIN_HALVINGS if oracle.has_gradients else halvings)
    arrays = map(np.concatenate, zip(*bisected, strict=True))
    return Stage(drawn, low, high, cells, proposal, *arrays), first_flips


def _bisect(
    oracle: Oracle,
    v: Array,
    polytope: IntArray,
    margin: FloatArray,
    window: tuple[float, float],
    halvings: int,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The inner and outer scales and the crossings of rays that are flipped at the window's top.

    `polytope` and `margin` are updated to those at the outer scale.
    """
    low, high = window
    inner = np.zeros(len(v))
    outer = np.full(len(v), high)
    if low == high or len(v) == 0:
        return inner, outer, outer
    inner_margin = np.full(len(v), np.nan)

    def test(rays: IntArray, scale: FloatArray) -> None:
        outcomes = oracle.ask(v[oracle.device.put(rays)], scale)
        hit = outcomes.flipped
        outer[rays[hit]] = scale[hit]
        margin[rays[hit]] = outcomes.margin[hit]
        polytope[rays[hit]] = outcomes.polytope[hit]
        inner[rays[~hit]] = scale[~hit]
        inner_margin[rays[~hit]] = outcomes.margin[~hit]

    test(np.arange(len(v)), np.full(len(v), low))
    inside = np.flatnonzero(inner > 0)
    for _ in range(halvings if len(inside) else 0):
        test(inside, np.sqrt(inner[inside] * outer[inside]))
    with np.errstate(invalid="ignore", divide="ignore"):
        share = inner_margin / (inner_margin - margin)  # the secant's root
    share = np.where((share > 0) & (share < 1), share, 0.5)
    return inner, outer, np.where(inner > 0, inner + share * (outer - inner), outer)
