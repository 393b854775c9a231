"""Rays that return: models on which more noise can restore the prediction.

The search counts a ray from the scale at which it flips for good, so its upper end holds for any model.
Its lower end would be too high if rays flip and come back. This checks for that with fresh draws, and
then tests scales one by one, which assumes nothing about rays.
"""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, BoolArray, namespace
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal
from elbowroom._measure.noise.sampling.rays import count_flips
from elbowroom._measure.noise.spec import Estimate
from elbowroom._statistics import proportion_interval


@dataclass(frozen=True)
class ReturnSettings:
    """The constants of the checks and of the scan."""

    beyond: float = 1.35  # a region is thin if rays are back at this multiple of the scale that flips them
    thin_share: float = 0.2  # of the witnesses
    checked_range: float = 6.0  # fresh rays are tried down to this many times below the radius
    harmful_share: float = 0.08  # of the level: fewer returns move the radius by less than its interval
    rung_ratio: float = 2**0.5
    rungs: int = 16  # that share the scan's queries
    refinements: int = 4  # each tests a scale on either side of the estimate
    narrow: float = 1.02  # an interval within this ratio is not refined


RETURNS = ReturnSettings()


def flips_are_thin(oracle: Oracle, flips: list[tuple[Array, float]]) -> bool:
    """Whether many rays are back a little beyond a scale that flips them, as behind a thin region."""
    if not flips:
        return False
    z, scales = zip(*flips, strict=True)
    beyond = np.minimum(RETURNS.beyond * np.array(scales), oracle.greatest_scale)
    back = ~oracle.ask(oracle.to_noise(namespace(z[0]).stack(z)), beyond).flipped
    return bool(back.sum() >= max(2, RETURNS.thin_share * len(z)))


def rays_return(
    oracle: Oracle, normals: Normals, proposal: Proposal, radius: float, level: float, queries: int
) -> bool:
    """Whether enough rays flip below `radius`, and not at it, to move the radius."""
    returned: list[float] = []  # their likelihood ratios
    drawn = 0
    limit = oracle.queries + queries
    while (size := min(oracle.block, (limit - oracle.queries) // 2)) > max(0, queries // 8):
        z, weight = proposal.draw(normals, size)
        v = oracle.to_noise(z)
        scales = radius * RETURNS.checked_range ** -(
            normals.rng.random(size) ** 1.5
        )  # most lie near the radius
        hit = np.flatnonzero(oracle.ask(v, scales).flipped)
        if len(hit):
            back = ~oracle.ask(v[oracle.device.put(hit)], radius).flipped
            returned += weight[hit][back].tolist()
        drawn += size
    # Two rays, however heavy, may be chance.
    return sum(sorted(returned)[:-2]) > RETURNS.harmful_share * level * drawn


def scan(
    oracle: Oracle, normals: Normals, near: float, level: float, confidence: float, budget: int
) -> Estimate:
    """Fresh draws at rising scales, from well below the flip seen at `near`."""
    n = max(1, budget // RETURNS.rungs)
    seen: dict[float, int] = {}

    def test(scale: float) -> int:
        seen[scale] = count_flips(oracle, normals, scale, n)
        return seen[scale]

    scale = near / 2
    while test(scale) > 0 and scale > near / 2**12:
        scale /= 2
    scale *= RETURNS.rung_ratio
    while scale <= min(16 * near, oracle.greatest_scale) and scale < _read(seen, n, level, confidence).upper:
        if not np.isclose(list(seen), scale, atol=0).any():
            test(scale)
        scale *= RETURNS.rung_ratio
    for _ in range(RETURNS.refinements):
        found = _read(seen, n, level, confidence)
        if found.value < math.inf and found.upper > RETURNS.narrow * found.lower > 0:
            test(math.sqrt(found.lower * found.value))
            test(math.sqrt(found.value * min(found.upper, 2 * found.value)))
    return _read(seen, n, level, confidence)


def _read(flips: dict[float, int], n: int, level: float, confidence: float) -> Estimate:
    """The radius from the flips among n draws at each scale, with Clopper-Pearson limits.

    The upper end is the first scale that surely flips often enough. The lower end is the last one up to
    which every scale tested surely does not.
    """

    def first(holds: BoolArray) -> int:
        return int(np.argmax([*holds, True]))

    scales = np.array(sorted(flips))
    counts = np.array([flips[scale] for scale in scales])
    least, most = proportion_interval(counts, n, confidence)
    reached = first(counts / n >= level)
    radius = math.inf
    if reached < len(scales):
        pair = slice(max(reached - 1, 0), reached + 1)
        radius = float(np.interp(level, counts[pair] / n, scales[pair]))
    lower = [0, *scales][first(most >= level)]
    upper = [*scales, math.inf][first(least >= level)]
    return Estimate(radius, float(lower), float(upper))
