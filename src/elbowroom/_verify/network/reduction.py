"""From a network and a region to a `Relaxation`, one layer at a time.

Each unit gets an interval, by interval arithmetic and then by CROWN. Over a small region most ReLUs are
always on or always off. Those are multiplied out, which leaves a far smaller network of the unstable ones.

The model's rounding. A plain sum with n roundings, in any order, errs by at most gamma_n = n u / (1 - n u)
times the sum of its terms' sizes, where u is the unit roundoff (Higham 2002, section 3.1). Each z is allowed
that much error. Convolutions by Winograd's method or by FFT are no plain sums, and are not covered.

Our own rounding. Everything here is float64, with u = eps / 2. A term of a bound passes through at most four
sums in a row: multiplying out, the faces, carrying its weight back, and the bound's value. Each has at most
one term for every unit of the network, and with it come fewer than 32 other roundings. That makes
2 eps (N + 32) for N units. Four times as much, `own_rounding`, is added to each z's error as a share of the
size of its terms.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from elbowroom._arrays import Array, Device, FloatArray
from elbowroom._models import Network
from elbowroom._models.graph.activations import Activation
from elbowroom._spec.input_region import InputRegion
from elbowroom._verify.network.crown import Affine, Relaxation, both_ends
from elbowroom._verify.network.matrices import LayerMatrix
from elbowroom._verify.network.settings import REDUCTION
from elbowroom._verify.network.work import Work, work_of

_EPSILON = float(np.finfo(np.float64).eps)
_UNDERFLOW, _OVERFLOW = 1e-30, 1e30  # sizes between these are safe in float32


@dataclass(frozen=True)
class TensorLayer:
    """A `Layer` in float64 tensors, with its sources by their positions."""

    weights: dict[int, LayerMatrix]
    bias: Array
    bias_size: Array
    roundings: float
    activation: Activation


@dataclass(frozen=True)
class TensorNetwork:
    layers: list[TensorLayer]
    roundoff: float  # the model's, and that of folding its constants together
    own_rounding: float

    @staticmethod
    def of(network: Network, device: Device) -> "TensorNetwork":
        like = torch.zeros(0, dtype=torch.float64, device=device.name)
        positions = {layer: k for k, layer in enumerate(network.layers)}
        layers = []
        for layer in network.layers:
            weights = {positions[source]: LayerMatrix(m, like) for source, m in layer.weights.items()}
            bias, bias_size = like.new_tensor(layer.bias), like.new_tensor(layer.bias_size)
            layers.append(TensorLayer(weights, bias, bias_size, layer.roundings, layer.activation))
        n_units = sum(map(len, network.layers))
        return TensorNetwork(layers, network.roundoff + _EPSILON, 8 * _EPSILON * (n_units + 32))

    @property
    def n_units(self) -> int:
        return sum(len(layer.bias) for layer in self.layers[1:])

    @property
    def first_bound_work(self) -> float:
        """About what `reduce` takes: a quarter of each layer's units go back through the layers before it."""
        costs = [sum(matrix.cost for matrix in layer.weights.values()) for layer in self.layers]
        before = np.cumsum([0, *costs[:-1]])
        return work_of(float(before @ [len(layer.bias) / 4 for layer in self.layers]), 0, 0)


def reduce(
    network: TensorNetwork, x: FloatArray, region: InputRegion, work: Work
) -> tuple[Relaxation, Affine]:
    """The network over a row's region, and its outputs. Raises `OverflowError` if it may overflow."""
    reduction = _Reduction(network, x, region, work)
    for layer, following in pairwise(network.layers[1:]):
        reduction.add(layer, len(following.bias))
    last = network.layers[-1]
    every = torch.arange(len(last.bias), device=last.bias.device)
    return reduction.net, reduction.functions(last, reduction.intervals(last), every)


@dataclass(frozen=True)
class _Intervals:
    """A layer's z."""

    low: Array
    high: Array
    constant: Array  # what z is where the step and every h are 0
    error: Array  # of the model's sums, and ours


@dataclass(frozen=True)
class _Outputs:
    """A layer's outputs lie in [low, high]. Those of its `units` are variables, and the rest are slope z."""

    low: Array
    high: Array
    constant: Array
    error: Array  # of the model's activation function
    z_error: Array
    slope: Array
    units: Array


class _Reduction:
    def __init__(self, network: TensorNetwork, row: FloatArray, region: InputRegion, work: Work) -> None:
        self._network = network
        self._work = work
        x = network.layers[0].bias.new_tensor(row)
        region = region.beside(x)
        none = x[:0]
        self.net = Relaxation(region, none, none)
        low, high = x + region.unit * region.lower, x + region.unit * region.upper
        self._outputs = [_Outputs(low, high, x, torch.zeros_like(x), none, none, none)]
        self._sizes = torch.maximum(-region.lower, region.upper)  # of the variables, for our own rounding

    def add(self, layer: TensorLayer, n_following: int) -> None:
        activation = layer.activation
        z = self.intervals(layer)
        units, functions = self._unstable_units(layer, z)
        is_linear, slope = activation.linear_part(z.low, z.high)
        passing = (is_linear & (slope != 0)).nonzero()[:, 0]
        if 0 < len(passing) <= min(REDUCTION.kept * len(units), n_following):
            units = torch.cat([units, passing])
            functions.append(self.functions(layer, z, passing))
            slope = torch.zeros_like(slope)
        low, high = activation.image(z.low, z.high)
        z_size = torch.maximum(-z.low, z.high)
        error = activation.error(z_size, self._network.roundoff)
        self._outputs.append(_Outputs(low, high, slope * z.constant, error, z.error, slope, units))
        if len(units):
            self.net = self.net.with_block(Affine.join(functions), activation, z.low[units], z.high[units])
            # A line's terms, slope z and an offset of f(t) - slope t, round in place of h itself.
            lines = activation.lines(z.low[units], z.high[units])
            steepest = torch.maximum(-lines.least_slope, lines.most_slope)
            size = torch.maximum(-low, high)[units] + 2 * steepest.clamp(min=1) * z_size[units]
            self._sizes = torch.cat([self._sizes, size])

    def intervals(self, layer: TensorLayer) -> _Intervals:
        """By interval arithmetic: z is in bias + W middle +- (|W| radius + error), summed over the sources.

        For the input itself, a region that is no box gives the exact reach in place of |W| radius.
        """
        own_rounding = self._network.own_rounding
        low = high = constant = layer.bias
        size = layer.bias_size
        error = _UNDERFLOW
        for position, matrix in layer.weights.items():
            source = self._outputs[position]
            is_ball = position == 0 and self.net.region.norm.p < math.inf
            a_middle = source.constant if is_ball else (source.low + source.high) / 2
            a_size = torch.maximum(-source.low, source.high) + source.error
            a_error = source.error + own_rounding * (a_size + source.constant.abs())
            middle, its_constant = _times(matrix.weights, a_middle, source.constant)
            radius, its_size, inherited_error = _times(matrix.sizes, source.high - a_middle, a_size, a_error)
            fall = rise = radius
            if is_ball:
                region = self.net.region.along(matrix.columns)
                fall, rise = region.reach(matrix.entries * region.unit)
            low = low + middle - fall
            high = high + middle + rise
            constant = constant + its_constant
            size = size + its_size
            error = error + inherited_error
            self._work.spend(5 * matrix.cost, 2 * matrix.entries.numel() if is_ball else 0, 2)
        n_u = layer.roundings * self._network.roundoff
        if n_u >= 0.5 or not (size < _OVERFLOW).all():
            raise OverflowError
        gamma_n = n_u / (1 - n_u)
        error = error + (gamma_n + own_rounding) * size
        return _Intervals(low - error, high + error, constant, error)

    def _unstable_units(self, layer: TensorLayer, z: _Intervals) -> tuple[Array, list[Affine]]:
        """Tighten in place the intervals on which f is not linear. Give the unstable units and their z."""
        net, work = self.net, self._work
        doubtful = (~layer.activation.linear_part(z.low, z.high)[0]).nonzero()[:, 0]
        if layer.weights:
            doubtful = next(iter(layer.weights.values())).by_place(doubtful)
        lines = net.lines(net.low, net.high)
        widest = max(net.width, *(len(outputs.low) for outputs in self._outputs))
        units = doubtful[:0]
        functions = []
        for start in range(0, len(doubtful), work.batch(widest)):
            which = doubtful[start : start + work.batch(widest)]
            found = self.functions(layer, z, which)
            if set(layer.weights) != {0}:
                low, negated_high = net.lower_bound(both_ends(found), lines, work).value.chunk(2)
                z.low[which] = torch.maximum(z.low[which], low)
                z.high[which] = torch.minimum(z.high[which], -negated_high)
            is_unstable = ~layer.activation.linear_part(z.low[which], z.high[which])[0]
            units = torch.cat([units, which[is_unstable]])
            functions.append(found[is_unstable])
            work.hold(net.width * (net.n_units + len(units)))
        return units, functions

    def functions(self, layer: TensorLayer, z: _Intervals, which: Array) -> Affine:
        """Some of a layer's z as functions of the variables, with every linear unit before them put in."""
        pending = {position: matrix.rows_as_columns(which) for position, matrix in layer.weights.items()}
        error = z.error[which]
        matrix = error.new_zeros(len(which), self.net.width)
        stop = self.net.width
        for position in range(len(self._outputs) - 1, 0, -1):
            outputs = self._outputs[position]
            start = stop - len(outputs.units)
            if position in pending:
                weights = pending.pop(position)
                matrix[:, start:stop] = weights.index_select(0, outputs.units).T
                if outputs.slope.any():
                    weights *= outputs.slope[:, None]
                    self._carry_back(weights, position, pending)
                    error = error + outputs.z_error @ weights.abs_()
            stop = start
        if 0 in pending:
            torch.mul(pending[0].T, self.net.region.unit, out=matrix[:, :stop])
        constant = z.constant[which]
        size = matrix.abs() @ self._sizes + constant.abs()
        return Affine(matrix, constant, error + self._network.own_rounding * size)

    def _carry_back(self, weights: Array, position: int, pending: dict[int, Array]) -> None:
        """Turn weights on a layer's z into weights on its sources."""
        for source, matrix in self._network.layers[position].weights.items():
            carried = matrix.transposed @ weights
            pending[source] = carried.add_(pending[source]) if source in pending else carried
            self._work.spend(weights.shape[1] * matrix.cost, weights.numel() / 2)


def _times(matrix: Array, *vectors: Array) -> tuple[Array, ...]:
    """The product with each vector, in one pass over the matrix."""
    return (matrix @ torch.stack(vectors, dim=1)).unbind(dim=1)
