"""A `Network` as torch tensors."""

from dataclasses import dataclass

import torch

from elbowroom._arrays import Array, Device
from elbowroom._models import Network
from elbowroom._verify.network.matrices import Matrix

# Up to this many weights, float64 costs no more than the calls themselves.
_SMALL = 20_000


@dataclass(frozen=True)
class Stage:
    """A `Layer`, with its sources by their positions."""

    weights: dict[int, Matrix]
    bias: Array
    bias_size: Array
    leak: Array | None
    rounding: float  # the error of z as a share of the size of its terms, the model's and ours together


def stages_of(network: Network, device: Device) -> list[Stage]:
    # Elsewhere a float32 product may keep only 10 bits, which the allowance for rounding does not cover.
    setting = getattr(torch.backends.mkldnn, "matmul", None)  # since torch 2.9
    precision = torch.get_float32_matmul_precision() if setting is None else setting.fp32_precision
    plain = device.name in (None, "cpu") and precision in ("none", "ieee", "highest")
    dtype = torch.float32 if plain and network.n_weights > _SMALL else torch.float64
    like = torch.zeros(0, dtype=dtype, device=device.name)
    positions, stages = {layer: k for k, layer in enumerate(network.layers)}, []
    for layer in network.layers:
        weights = {positions[source]: Matrix(matrix, like) for source, matrix in layer.weights.items()}
        ours = 8 + sum(matrix.longest_sum + 1 for matrix in weights.values())
        share = layer.roundings * network.roundoff + ours * torch.finfo(dtype).eps / 2
        bias, size, leak = (
            None if v is None else torch.tensor(v).to(like) for v in (layer.bias, layer.bias_size, layer.leak)
        )
        stages.append(Stage(weights, bias, size, leak, share / (1 - share)))
    return stages
