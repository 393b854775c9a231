"""One stage of sampling: draw rays x + a v, and find where in a window of scales each one flips."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace
from elbowroom._measure.noise.sampling.guide import Guide
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal
from elbowroom._measure.noise.sampling.routes import Flips

_HELD_VALUES = 2**24  # of flipped rays that wait to be traced
_SATURATED = 0.85  # a flat boundary gives this only where the window lies far above its radius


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


def run_stage(
    oracle: Oracle,
    normals: Normals,
    proposal: Proposal,
    n: int,
    window: tuple[float, float],
    halvings: int = 0,
    guide: Guide | None = None,
    limit: float = math.inf,
) -> tuple[Stage, Flips | None]:
    """Try `n` rays, or fewer if the oracle's queries would pass `limit`.

    Also returns the first flips, as many as memory allows.
    """
    low, high = window
    waiting: list[tuple[Array, FloatArray, IntArray, FloatArray]] = []
    traced, first, drawn, n_waiting = [], None, 0, 0
    cost = 2 + halvings if low < high else 1  # of a ray that crosses inside the window, as nearly all may
    size = int(max(1, min(oracle.block, n, (limit - oracle.queries) / cost)))
    while size:
        z, weight = proposal.draw(normals, size)
        codes, lead = oracle.ask(oracle.to_noise(z), high)
        if guide is not None:
            guide.observe(z, codes)
        hit = np.flatnonzero(codes != oracle.own)
        waiting.append((z[oracle.device.put(hit)], weight[hit], codes[hit], lead[hit]))
        drawn, n_waiting = drawn + size, n_waiting + len(hit)
        # A ray that was not traced to the end would pass for one that crosses mid-bracket.
        room = limit - oracle.queries - n_waiting * (cost - 1)
        size = int(min(oracle.block, n - drawn, room / cost if room > 0.02 * drawn + cost else 0))
        if size and n_waiting * z.shape[1] < _HELD_VALUES:
            continue
        held, *columns = zip(*waiting, strict=True)
        z, (weight, codes, lead) = namespace(z).concat(held), map(np.concatenate, columns)
        brackets = _trace(oracle, oracle.to_noise(z), codes, lead, window, halvings)
        traced.append((weight, *brackets))
        if first is None and n_waiting:
            first = Flips(z, weight, codes, brackets[2], drawn)
        waiting, n_waiting = [], 0
    cells = 2 ** (halvings + 3 * oracle.smooth)
    return Stage(drawn, low, high, cells, proposal, *map(np.concatenate, zip(*traced, strict=True))), first


def _trace(
    oracle: Oracle,
    v: Array,
    codes: IntArray,
    lead: FloatArray,
    window: tuple[float, float],
    halvings: int,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Bisect rays that are flipped at the window's top. `codes` become the classes just past the crossing."""
    low, high = window
    inner, outer = np.zeros(len(v)), np.full(len(v), high)
    inner_lead, rays = np.full(len(v), np.nan), np.arange(len(v))
    for step in range(halvings + 1 if low < high else 0):
        if len(rays) == 0:
            break
        scale = np.sqrt(inner[rays] * outer[rays]) if step else np.full(len(v), low)
        found, found_lead = oracle.ask(v[oracle.device.put(rays)] if step else v, scale)
        hit = found != oracle.own
        outer[rays[hit]], lead[rays[hit]], codes[rays[hit]] = scale[hit], found_lead[hit], found[hit]
        inner[rays[~hit]], inner_lead[rays[~hit]] = scale[~hit], found_lead[~hit]
        rays = rays[inner[rays] > 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        part = inner_lead / (inner_lead - lead)
    part = np.where((part > 0) & (part < 1), part, 0.5)
    return inner, outer, np.where(inner > 0, inner + part * (outer - inner), outer)
