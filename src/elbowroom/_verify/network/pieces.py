"""The shortest successful step inside one linear piece of a small ReLU network.

Under l1 and l-inf a bound is least at a corner, and corners only hint at where a counterexample lies.
"""

import math

import numpy as np
import torch
from scipy import optimize

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._verify.network.relaxation import Relaxation

_MOST_ENTRIES = 10_000  # of a linear program that takes no longer than a batch of domains
_MOST_PIECES = 8  # in one walk
_TOLERANCE = 1e-6  # the solver's, as a share of a lead's size


def shortest_step(net: Relaxation, active: Array, n_leads: int) -> Array | None:
    """A step in the region at which the last `n_leads` units are below 0, or None if none is found.

    It starts in the piece where the `active` units are on, and crosses the faces that hold it back.
    """
    d, region = net.n_features, net.region
    if region.norm.p not in (1, math.inf) or d * net.width > _MOST_ENTRIES or net.curved.any():
        return None
    leads, best, length = net.blocks[-1].z, None, region.radius
    slack = torch.cat([0 * net.low[:-n_leads], leads.error + _TOLERANCE * leads.size])
    active = active.clone()
    for _ in range(_MOST_PIECES):
        active[-n_leads:] = False
        # Each z as an affine function of the step, with its constant in the last column.
        values = torch.eye(d, d + 1).to(slack)
        faces = values[:0]
        for block in net.blocks:
            z = block.z.matrix @ values[: block.z.matrix.shape[1]]
            z[:, -1] += block.z.constant
            values, faces = torch.cat([values, z * active[block.units, None]]), torch.cat([faces, z])
        faces = faces * torch.where(active, -1, 1)[:, None]
        limits = (-faces[:, -1] - slack, region.below, region.above)
        found = _solve(region.norm.p, *(to_numpy(v).astype(np.float64) for v in (faces[:, :-1], *limits)))
        if not found.success or found.fun >= length * (1 - _TOLERANCE):
            break
        best, length = torch.tensor(found.x[:d] - found.x[d : 2 * d]).to(slack), found.fun
        active ^= torch.tensor(found.ineqlin.marginals[: len(active)] < 0, device=active.device)
    return best


def _solve(p: float, faces: FloatArray, limits: FloatArray, below: FloatArray, above: FloatArray) -> Array:
    """The least t with faces @ (up - down) <= limits and ||up + down||_p <= t."""
    sums = np.ones((1, len(below))) if p == 1 else np.eye(len(below))
    rows = np.block([[faces, -faces, 0 * limits[:, None]], [sums, sums, -np.ones((len(sums), 1))]])
    bounds = [(0, room) for room in (*above, *below, None)]
    return optimize.linprog(np.eye(rows.shape[1])[-1], rows, np.pad(limits, (0, len(sums))), bounds=bounds)
