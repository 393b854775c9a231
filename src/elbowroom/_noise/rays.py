"""One stage of sampling: draw rays x + a v, and find where in a window of scales each one flips."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace
from elbowroom._noise.guide import Flips, Guide
from elbowroom._noise.normals import Normals
from elbowroom._noise.probe import Probe
from elbowroom._noise.proposal import Proposal

_BLOCK_VALUES = 2**18  # drawn at once: a block stays in the cache between drawing and the model
_LEAST_BLOCK = 16
_HELD_VALUES = 2**24  # of flipped rays that wait to be traced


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


def block_rows(probe: Probe) -> int:
    return max(_LEAST_BLOCK, _BLOCK_VALUES // max(probe.n_normals, len(probe.x)))


def run_stage(
    probe: Probe,
    normals: Normals,
    proposal: Proposal,
    n: int,
    window: tuple[float, float],
    halvings: int = 0,
    guide: Guide | None = None,
    limit: float = math.inf,
) -> tuple[Stage, Flips | None]:
    """Also returns the first flips, as many as memory allows. Halving stops short of `limit` queries."""
    low, high = window
    xp, block = namespace(probe.x), block_rows(probe)
    waiting: list[tuple[Array, Array, FloatArray, IntArray, FloatArray]] = []
    traced, first = [], None
    for start in range(0, n, block):
        z, weight, along = proposal.draw(normals, min(block, n - start))
        v = probe.to_noise(z)
        codes, lead = probe.ask(v, high)
        if guide is not None:
            guide.observe(z, along, codes)
        hit = np.flatnonzero(codes != probe.own)
        index = probe.device.put(hit)
        waiting.append((z[index], v[index], weight[hit], codes[hit], lead[hit]))
        left = max(0, n - start - block)
        if left and sum(len(part[2]) for part in waiting) * v.shape[1] < _HELD_VALUES:
            continue
        columns, waiting = list(zip(*waiting, strict=True)), []
        weight, codes, lead = (np.concatenate(column) for column in columns[2:])
        brackets = _trace(probe, xp.concat(columns[1]), codes, lead, window, halvings, limit - 2 * left)
        traced.append((weight, *brackets))
        if first is None and len(weight):
            first = Flips(xp.concat(columns[0]), weight, codes, brackets[2], min(n, start + block))
    cells = 2 ** (halvings + 3 * probe.smooth)
    return Stage(n, low, high, cells, proposal, *map(np.concatenate, zip(*traced, strict=True))), first


def _trace(
    probe: Probe,
    v: Array,
    codes: IntArray,
    lead: FloatArray,
    window: tuple[float, float],
    halvings: int,
    limit: float,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Bisect rays that are flipped at the window's top. `codes` become the classes just past the crossing."""
    low, high = window
    inner, outer = np.zeros(len(v)), np.full(len(v), high)
    inner_lead, rays = np.full(len(v), np.nan), np.arange(len(v))
    for step in range(halvings + 1 if low < high else 0):
        if len(rays) == 0 or (step and probe.queries + len(rays) > limit):
            break
        scale = np.sqrt(inner[rays] * outer[rays]) if step else np.full(len(v), low)
        found, found_lead = probe.ask(v[probe.device.put(rays)] if step else v, scale)
        hit = found != probe.own
        outer[rays[hit]], lead[rays[hit]], codes[rays[hit]] = scale[hit], found_lead[hit], found[hit]
        inner[rays[~hit]], inner_lead[rays[~hit]] = scale[~hit], found_lead[~hit]
        rays = rays[inner[rays] > 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        part = inner_lead / (inner_lead - lead)
    part = np.where((part > 0) & (part < 1), part, 0.5)
    return inner, outer, np.where(inner > 0, inner + part * (outer - inner), outer)
