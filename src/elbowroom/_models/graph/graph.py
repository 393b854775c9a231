"""The `Network`: layers on flat vectors, each a sparse affine map and an activation."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from elbowroom._arrays import FloatArray
from elbowroom._models.graph.activations import Activation


class Unreadable(Exception):
    """The model cannot be read as a `Network`. The message is a clause that says why."""

    @staticmethod
    def layer(name: str) -> "Unreadable":
        return Unreadable(f"the layer {name} is not supported")


@dataclass(frozen=True, eq=False)
class Layer:
    """z = sum of weights[source] @ a[source] + bias, and a = activation(z).

    The input is the layer without sources. The model's own z, computed from its own a's in a precision with
    unit roundoff u, is within `roundings` u (|weights| @ |a| + `bias_size`) of that, to first order in u.
    """

    weights: dict["Layer", Any]  # CSR arrays
    bias: FloatArray
    bias_size: FloatArray  # the sum of the sizes of the constants that were folded into the bias
    roundings: float
    activation: Activation

    def __len__(self) -> int:
        return len(self.bias)


@dataclass(frozen=True, eq=False)
class Network:
    """Layers in the order of evaluation, from a flat row of the data to the outputs."""

    layers: tuple[Layer, ...]
    roundoff: float  # the model's unit roundoff

    @staticmethod
    def of(source: Layer, output: Layer, roundoff: float) -> "Network":
        sources: dict[Layer, tuple[Layer, ...]] = {source: ()}
        pending = [output]
        while pending:
            layer = pending.pop()
            if layer not in sources:
                sources[layer] = tuple(layer.weights)
                pending += layer.weights
        return Network(tuple(TopologicalSorter(sources).static_order()), roundoff)

    @property
    def n_weights(self) -> int:
        return sum(matrix.nnz for layer in self.layers for matrix in layer.weights.values())

    def __call__(self, x: FloatArray) -> FloatArray:
        import torch

        values = {self.layers[0]: x}
        for layer in self.layers[1:]:
            z = sum((matrix @ values[source].T).T for source, matrix in layer.weights.items()) + layer.bias
            values[layer] = layer.activation(torch.from_numpy(z)).numpy()
        return values[self.layers[-1]]
