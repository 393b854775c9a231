"""Rays that return: models on which more noise can restore the prediction.

The search counts a ray from the scale at which it flips for good, so its upper end holds for any model.
Its lower end would be too high if rays flip and come back. This checks for that with fresh draws, and
then tests scales one by one, which assumes nothing about rays.
"""

import math

import numpy as np

from elbowroom._arrays import Array, namespace
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal
from elbowroom._measure.noise.sampling.rays import run_stage
from elbowroom._measure.noise.settings import Estimate
from elbowroom._statistics import proportion_interval

_CHECKED_RANGE = 6.0  # the check looks this many times below the radius
_BEYOND = 1.35
_RUNG, _LEAST_RUNG = 2**0.5, 1.02
_FULL_RUNGS = 16


def flips_are_thin(oracle: Oracle, flips: list[tuple[Array, float]]) -> bool:
    """Whether many rays are back a little beyond a scale that flips them, as behind a thin region."""
    if not flips:
        return False
    z, scales = zip(*flips, strict=True)
    beyond = np.minimum(_BEYOND * np.array(scales), oracle.cap)
    back = np.sum(oracle.ask(oracle.to_noise(namespace(z[0]).stack(z)), beyond)[0] == oracle.own)
    return bool(back >= max(2, len(z) / 5))


def rays_return(
    oracle: Oracle, normals: Normals, proposal: Proposal, radius: float, level: float, queries: int
) -> bool:
    """Whether enough rays flip below `radius`, and not at it, to move the radius."""
    returned, n, limit = [np.zeros(0)], 0, oracle.queries + queries
    while (size := min(oracle.block, (limit - oracle.queries) // 2)) > max(0, queries // 8):
        z, weight = proposal.draw(normals, size)
        v, scales = oracle.to_noise(z), radius * _CHECKED_RANGE ** -(normals.rng.random(size) ** 1.5)
        hit = np.flatnonzero(oracle.ask(v, scales)[0] != oracle.own)
        if len(hit):
            returned.append(weight[hit][oracle.ask(v[oracle.device.put(hit)], radius)[0] == oracle.own])
        n += size
    # Two rays, however heavy, may be chance.
    return np.sort(np.concatenate(returned))[:-2].sum() > 0.08 * level * n


def scan(
    oracle: Oracle, normals: Normals, near: float, level: float, confidence: float, budget: int
) -> Estimate:
    """Fresh draws at rising scales, from well below the flip seen at `near`, with Clopper-Pearson limits.

    The upper end is the first scale that surely flips often enough. The lower end is the last one up to
    which every scale tested surely does not.
    """
    n, plain = max(1, budget // _FULL_RUNGS), Proposal()
    seen: dict[float, int] = {}

    def flips(scale: float) -> int:
        seen[scale] = len(run_stage(oracle, normals, plain, n, (scale, scale))[0].weight)
        return seen[scale]

    def read() -> Estimate:
        scales = np.array(sorted(seen))
        counts = np.array([seen[scale] for scale in scales])
        least, most = proportion_interval(counts, n, confidence)
        first = [
            int(np.argmax([*ends, True])) for ends in (counts / n >= level, most >= level, least >= level)
        ]
        radius = math.inf
        if first[0] < len(scales):
            pair = slice(max(first[0] - 1, 0), first[0] + 1)
            radius = float(np.interp(level, counts[pair] / n, scales[pair]))
        return Estimate(radius, float([0, *scales][first[1]]), float([*scales, math.inf][first[2]]))

    scale = near / 2
    while flips(scale) > 0 and scale > near / 2**12:
        scale /= 2
    scale *= _RUNG
    while scale <= min(16 * near, oracle.cap) and scale < read().upper:
        if not np.isclose(list(seen), scale, atol=0).any():
            flips(scale)
        scale *= _RUNG
    for _ in range(4):
        found = read()
        if found.value < math.inf and found.upper > _LEAST_RUNG * found.lower > 0:
            flips(math.sqrt(found.lower * found.value))
            flips(math.sqrt(found.value * min(found.upper, 2 * found.value)))
    return read()
