"""Raising CROWN's bounds by projected gradient ascent on their slopes and multipliers, with Adam.

A bound is the least value of a linear function. So its gradient is that of the function at the step where it
is least, and one pass forward through the lines gives it. The ascent runs in float32. Its last bound, which
is the only one that is believed, is computed in float64.
"""

from typing import NamedTuple

import torch

from elbowroom._arrays import Array
from elbowroom._models.graph.activations import Lines
from elbowroom._verify.network.crown import Affine, Bound, Multipliers, Relaxation
from elbowroom._verify.network.settings import ASCENT
from elbowroom._verify.network.work import Work


class Limits(NamedTuple):
    """Each domain's intervals, shaped (domains, 1, units), and which of their ends get a multiplier."""

    low: Array
    high: Array
    low_binds: Array
    high_binds: Array
    n_faces: int  # the last units are the faces of a polytope

    @staticmethod
    def of(net: Relaxation, n_faces: int = 0) -> "Limits":
        """The one domain that is the whole region."""
        low, high = net.low[None, None].clone(), net.high[None, None].clone()
        is_face = torch.arange(net.n_units, device=low.device) >= net.n_units - n_faces
        return Limits(low, high, torch.zeros_like(low, dtype=torch.bool), is_face[None, None], n_faces)

    def of_domains(self, part: slice) -> "Limits":
        return Limits(
            self.low[part], self.high[part], self.low_binds[part], self.high_binds[part], self.n_faces
        )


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
    objective: Affine | None,
    limits: Limits,
    slopes: Array,
    multipliers: Array,
    n_steps: int,
    work: Work,
    rate: Array | float = 1.0,
) -> Ascent:
    """Improve (domains, functions, units) slopes and multipliers, by steps that `rate` may shorten.

    Without an `objective`, what is bounded is the margin: a mean of the faces, weighted by their multipliers.
    Once that is above 0, the domain holds no point of the polytope, and its ascent ends.
    """
    is_margin = objective is None
    if objective is None:
        objective = Affine.zero(net.low.new_empty(slopes.shape[:-1]))
    quick = for_searching(net)
    dtype = quick.low.dtype
    quick_objective = objective.to(dtype)
    lines = quick.lines(limits.low, limits.high)
    alpha = _Slopes(quick, lines, slopes.to(dtype))
    beta = _Multipliers(limits, multipliers.to(dtype), is_margin)
    first: Array = -torch.inf
    step = None
    for k in range(n_steps):
        bound = quick.lower_bound(quick_objective, lines, work, alpha.values, beta.current(dtype))
        if k == 0:
            first, step = bound.value, bound.step
            beta.set_ranges(bound, lines)
        else:
            step = step.lerp_(bound.step, max(1 / (k + 1), ASCENT.new_in_point))
        size = rate * _step_size(k, n_steps)
        if is_margin:
            is_open = bound.value <= 0
            if not is_open.any():
                break
            size = size * is_open[..., None]
        work.spend(bound.value.numel() * net.n_weights, bound.value.numel() * net.width, len(net.blocks) + 1)
        z = quick.forward(bound.step, bound.lines)
        alpha.climb(bound, z, size)
        beta.climb(z, size)
    if quick is not net:
        lines = net.lines(limits.low, limits.high)
    bound = net.lower_bound(objective, lines, work, alpha.values.double(), beta.current(torch.float64))
    step = bound.step if step is None else step.double().lerp_(bound.step, ASCENT.new_in_point)
    rose = bound.value > first
    return Ascent(
        bound, net.looseness(lines, bound.on_units), alpha.values, beta.for_every_unit(), step, rose
    )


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
    def __init__(self, net: Relaxation, lines: list[Lines], values: Array) -> None:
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
    """Only those of units with a limit that binds in some domain, which are few."""

    def __init__(self, limits: Limits, values: Array, is_margin: bool) -> None:
        self._shape = values.shape
        self._is_margin = is_margin
        self._units = (limits.low_binds | limits.high_binds).any(dim=0)[0].nonzero()[:, 0]
        self._faces = slice(len(self._units) - limits.n_faces, None)
        self._exact = limits.low[..., self._units], limits.high[..., self._units]
        self._low, self._high = (end.to(values) for end in self._exact)
        zeros = torch.zeros_like(self._low)
        least = zeros.masked_fill(limits.low_binds[..., self._units], -torch.inf)
        most = zeros.masked_fill(limits.high_binds[..., self._units], torch.inf)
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

    def set_ranges(self, bound: Bound, lines: list[Lines]) -> None:
        """A limit's multiplier is on the scale of its unit's weight, or of a typical open unit's."""
        self._range = torch.empty_like(self.values)
        share = ASCENT.margin_range if self._is_margin else ASCENT.face_range
        self._range[..., self._faces] = share * self.values[..., self._faces].sum(dim=-1, keepdim=True)
        n_limits = self._faces.start
        if n_limits == 0:
            return
        weight = bound.on_units.abs()
        open_width = torch.cat([(v.high - v.low) * (v.most_slope > v.least_slope) for v in lines], dim=-1)
        n_open = open_width.count_nonzero(dim=-1).clamp_(min=1)
        typical_term = (torch.linalg.vecdot(weight, open_width) / n_open)[..., None]
        width = (self._high - self._low)[..., :n_limits].clamp(min=1e-20)
        greatest = weight.amax(dim=-1, keepdim=True)
        typical = torch.where(typical_term > 0, torch.minimum(typical_term / width, greatest), greatest / 4)
        self._range[..., :n_limits] = ASCENT.limit_range * (weight[..., self._units[:n_limits]] + typical)

    def climb(self, z: Array, size: Array | float) -> None:
        """The gradient is z less the limit in use. At 0, it is how far z lies outside its interval."""
        if len(self._units) == 0:
            return
        z = z[..., self._units]
        limit = z.clamp(self._low, self._high)
        limit = torch.where(self.values > 0, self._high, torch.where(self.values < 0, self._low, limit))
        gradient = z - limit
        on_faces = self.values[..., self._faces]
        if self._is_margin:  # these sum to 1, so one gains only at the others' expense
            faces = z[..., self._faces]
            gradient[..., self._faces] = faces - torch.linalg.vecdot(on_faces, faces)[..., None]
        self._step(gradient, self._range * size)
        if self._is_margin:
            on_faces += 1e-9
            on_faces /= on_faces.sum(dim=-1, keepdim=True)
