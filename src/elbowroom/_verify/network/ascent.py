"""Raising CROWN's bounds by projected gradient ascent on their slopes and multipliers, with Adam.

A bound is the least value of a linear function. So its gradient is that of the function at the step where it
is least, and one pass forward through the lines gives it. The ascent runs in float32. Its last bound, which
is the only one that is believed, is computed in float64.
"""

from typing import NamedTuple

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.corners import saved_at_corner
from elbowroom._verify.network.crown import Affine, BlockLines, Bound, Multipliers, Relaxation
from elbowroom._verify.network.settings import ASCENT
from elbowroom._verify.network.work import Work


class Constraints(NamedTuple):
    """Each domain's intervals, shaped (domains, 1, units), and which of their ends are split constraints.

    Those were assumed, and not derived, so they get a multiplier.
    """

    low: Array
    high: Array
    low_binds: Array
    high_binds: Array
    n_faces: int  # the last units are the faces of a polytope

    @staticmethod
    def of(net: Relaxation, n_faces: int = 0) -> "Constraints":
        """The one domain that is the whole region."""
        low, high = net.low[None, None].clone(), net.high[None, None].clone()
        is_face = torch.arange(net.n_units, device=low.device) >= net.n_units - n_faces
        return Constraints(low, high, torch.zeros_like(low, dtype=torch.bool), is_face[None, None], n_faces)

    def of_domains(self, part: slice) -> "Constraints":
        return Constraints(
            self.low[part], self.high[part], self.low_binds[part], self.high_binds[part], self.n_faces
        )


class Duals(NamedTuple):
    """Where an ascent starts. Both are shaped (domains, functions, units)."""

    slopes: Array
    multipliers: Array


class Ascent(NamedTuple):
    bound: Bound
    looseness: Array
    slopes: Array
    multipliers: Array  # for every unit
    step: Array  # near where the relaxation is least
    rose: Array  # whether the last bound is above the first


def for_searching(net: Relaxation) -> Relaxation:
    """The network in the precision in which slopes, multipliers and splits are chosen."""
    return net if net.n_weights < ASCENT.float64_weights else net.in_float32


def ascend(
    net: Relaxation,
    objective: Affine,
    constraints: Constraints,
    start: Duals,
    work: Work,
    *,
    n_steps: int,
    rate: Array | float = 1.0,
    is_margin: bool = False,
) -> Ascent:
    """Raise the bound on each function of the `objective`, by steps that `rate` may shorten."""
    quick = for_searching(net) if n_steps > 0 else net
    dtype = quick.low.dtype
    quick_objective = objective.to(dtype)
    lines = quick.lines(constraints.low, constraints.high)
    alpha = _Slopes(quick, lines, start.slopes.to(dtype))
    beta = _Multipliers(constraints, start.multipliers.to(dtype), is_margin)
    first: Array = -torch.inf
    step: Array = None
    for k in range(n_steps):
        bound = quick.lower_bound(quick_objective, lines, work, alpha.values, beta.current(dtype))
        if k == 0:
            first, step = bound.value, bound.step
            beta.set_ranges(bound, lines)
        else:
            step = step.lerp_(bound.step, max(1 / (k + 1), ASCENT.new_in_point))
        size = rate * _step_size(k, n_steps)
        if is_margin:
            is_left = bound.value <= 0
            if not is_left.any():
                break
            size = size * is_left[..., None]
        work.spend(bound.value.numel() * net.n_weights, bound.value.numel() * net.width, len(net.blocks) + 1)
        z = quick.forward(bound.step, bound.lines)
        alpha.climb(bound, z, size)
        beta.climb(z, size)
    if quick is not net:
        lines = net.lines(constraints.low, constraints.high)
    bound = net.lower_bound(objective, lines, work, alpha.values.double(), beta.current(torch.float64))
    step = bound.step if step is None else step.double().lerp_(bound.step, ASCENT.new_in_point)
    rose = bound.value > first
    bound = bound._replace(value=bound.value + saved_at_corner(net, bound, lines, work))
    return Ascent(
        bound, net.looseness(lines, bound.on_units), alpha.values, beta.for_every_unit(), step, rose
    )


def ascend_margin(
    net: Relaxation,
    constraints: Constraints,
    start: Duals,
    work: Work,
    *,
    n_steps: int,
    rate: Array | float = 1.0,
) -> Ascent:
    """Raise the bound on a polytope's margin: the mean of its faces, weighted by their multipliers.

    The faces are constraints, so the objective itself is 0. Once a bound is above 0, its domain holds no
    point of the polytope, and its ascent ends.
    """
    nothing = Affine.zero(net.low.new_empty(start.slopes.shape[:-1]))
    return ascend(net, nothing, constraints, start, work, n_steps=n_steps, rate=rate, is_margin=True)


def _step_size(k: int, n_steps: int) -> float:
    first, last = ASCENT.first_step, ASCENT.last_step
    return first * (last / first) ** (k / n_steps)


class _Adam:
    """Kingma and Ba (2015), for values that stay between `least` and `most`."""

    def __init__(self, values: Array, least: Array, most: Array) -> None:
        self.values = values.clamp(least, most)
        self._least = least
        self._most = most
        self._n_steps = 0

    def _step(self, gradient: Array, size: Array) -> None:
        self._n_steps += 1
        if self._n_steps == 1:
            self._mean = gradient
            self._square = gradient.square().add_(1e-30)
        else:
            self._mean.lerp_(gradient, max(1 / self._n_steps, ASCENT.new_in_mean))
            self._square.lerp_(gradient.square_(), max(1 / self._n_steps, ASCENT.new_in_square))
        direction = self._square.rsqrt().mul_(self._mean)
        self.values.addcmul_(direction, size).clamp_(self._least, self._most)


class _Slopes(_Adam):
    def __init__(self, net: Relaxation, lines: list[BlockLines], values: Array) -> None:
        least, most = net.slope_range(lines)
        super().__init__(values, least, most)
        self._blocks = net.blocks
        self._range = most - least
        for block in net.blocks:
            self._range[..., block.units] *= block.activation.slope_step

    def climb(self, bound: Bound, z: Array, size: Array | float) -> None:
        gradients = [
            block.activation.slope_gradient(line, bound.on_units[..., block.units], z[..., block.units])
            for block, line in zip(self._blocks, bound.lines, strict=True)
        ]
        self._step(torch.cat(gradients, dim=-1), self._range * size)


class _Multipliers(_Adam):
    """Only those of units with a split constraint in some domain, which are few."""

    def __init__(self, constraints: Constraints, values: Array, is_margin: bool) -> None:
        self._shape = values.shape
        self._is_margin = is_margin
        self._units = (constraints.low_binds | constraints.high_binds).any(dim=0)[0].nonzero()[:, 0]
        self._faces = slice(len(self._units) - constraints.n_faces, None)
        self._exact = constraints.low[..., self._units], constraints.high[..., self._units]
        self._low, self._high = (end.to(values) for end in self._exact)
        zeros = torch.zeros_like(self._low)
        least = zeros.masked_fill(constraints.low_binds[..., self._units], -torch.inf)
        most = zeros.masked_fill(constraints.high_binds[..., self._units], torch.inf)
        super().__init__(values[..., self._units], least, most)

    def current(self, dtype: torch.dtype) -> Multipliers | None:
        if len(self._units) == 0:
            return None
        low, high = self._exact if dtype == torch.float64 else (self._low, self._high)
        return Multipliers(self._units, self.values.to(dtype), low, high)

    def for_every_unit(self) -> Array:
        values = self.values.new_zeros(self._shape)
        values[..., self._units] = self.values
        return values

    def set_ranges(self, bound: Bound, lines: list[BlockLines]) -> None:
        """A split's multiplier is on the scale of its unit's weight, or of a typical unstable unit's."""
        self._range = torch.empty_like(self.values)
        share = ASCENT.margin_range if self._is_margin else ASCENT.face_range
        self._range[..., self._faces] = share * self.values[..., self._faces].sum(dim=-1, keepdim=True)
        n_splits = self._faces.start
        if n_splits == 0:
            return
        weight = bound.on_units.abs()
        unstable_width = torch.cat(
            [(v.high - v.low) * (v.most_slope > v.least_slope) for v, _ in lines], dim=-1
        )
        n_unstable = unstable_width.count_nonzero(dim=-1).clamp_(min=1)
        typical_term = (torch.linalg.vecdot(weight, unstable_width) / n_unstable)[..., None]
        width = (self._high - self._low)[..., :n_splits].clamp(min=1e-20)
        greatest = weight.amax(dim=-1, keepdim=True)
        # Where every unit is linear there is no such unit, and a share of the greatest weight stands in.
        typical = torch.where(typical_term > 0, torch.minimum(typical_term / width, greatest), greatest / 4)
        self._range[..., :n_splits] = ASCENT.split_range * (weight[..., self._units[:n_splits]] + typical)

    def climb(self, z: Array, size: Array | float) -> None:
        """The gradient is z less the end in use. At 0, it is how far z lies outside its interval."""
        if len(self._units) == 0:
            return
        z = z[..., self._units]
        end = z.clamp(self._low, self._high)
        end = torch.where(self.values > 0, self._high, torch.where(self.values < 0, self._low, end))
        gradient = z - end
        on_faces = self.values[..., self._faces]
        if self._is_margin:  # these sum to 1, so one gains only at the others' expense
            faces = z[..., self._faces]
            gradient[..., self._faces] = faces - torch.linalg.vecdot(on_faces, faces)[..., None]
        self._step(gradient, self._range * size)
        if self._is_margin:
            on_faces += 1e-9
            on_faces /= on_faces.sum(dim=-1, keepdim=True)
