"""Linear programs inside the pieces on which a small piecewise linear network is linear.

Under l1 and l-inf every bound is least at a corner, and corners only hint at where the nearest counterexample
lies. The programs are never believed: the model judges their steps, and `crown` their multipliers.
"""

from typing import NamedTuple

import torch

from elbowroom._arrays import Array, to_numpy
from elbowroom._verify.network.crown import Relaxation
from elbowroom._verify.network.settings import PIECES
from elbowroom._verify.network.work import Work


class Solution(NamedTuple):
    step: Array  # the shortest in the piece whose outputs are in the polytope
    length: float
    multipliers: Array  # on each unit's z, which show that no step there is shorter


def suits_programs(net: Relaxation) -> bool:
    return net.region.is_polytope and net.n_features * net.width <= PIECES.most_entries


def solve_piece(net: Relaxation, low: Array, high: Array, work: Work) -> Solution | None:
    """On intervals on which every unit is linear. The last block of `net` holds the polytope's faces."""
    work.spend(0, 0, PIECES.program_work)
    d = net.n_features
    # Each variable, and each z, as an affine function of the step with its constant in the last column.
    variables = torch.eye(d, d + 1).to(low)
    functions = []
    for block in net.blocks:
        z = block.z.matrix @ variables[: block.z.matrix.shape[1]]
        z[:, -1] += block.z.constant
        slope = block.activation.linear_part(low[block.units], high[block.units])[1]
        variables = torch.cat([variables, z * slope[:, None]])
        functions.append(z)
    # An unstable unit is held on its side of its kink, and a face just inside the polytope.
    kinks = net.cuts(net.low, net.high)
    sides = torch.where(low >= kinks, -1.0, 1.0) * ~net.is_linear(net.low, net.high)
    faces = net.blocks[-1]
    sides[faces.units] = 1
    kinks[faces.units] = -2 * faces.z.error
    rows = torch.cat(functions) * sides[:, None]
    found = net.region.shortest(to_numpy(rows[:, :-1]), to_numpy(kinks * sides - rows[:, -1]))
    if found is None:
        return None
    step, length, multipliers = found
    return Solution(low.new_tensor(step), length, low.new_tensor(multipliers) * sides)


def shortened(net: Relaxation, step: Array, work: Work) -> Array:
    """A failing step that is no longer than this one. It crosses each kink that holds it back."""
    if not suits_programs(net):
        return step
    kinks = net.cuts(net.low, net.high)
    is_above = net.forward(step[None])[0] > kinks
    was_linear = net.is_linear(net.low, net.high)
    length = net.region.radius
    for _ in range(PIECES.most_pieces):
        low = torch.where(is_above & ~was_linear, kinks, net.low)
        high = torch.where(is_above | was_linear, net.high, kinks)
        found = solve_piece(net, low, high, work) if net.is_linear(low, high).all() else None
        if found is None or found.length >= length * (1 - 1e-6):
            break
        step, length = found.step, found.length
        is_above ^= found.multipliers != 0
    return step
