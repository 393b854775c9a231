"""3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016), for VGG on a processor.

    Y = A' [(G g G') * (B' d B)] A

maps a 6 x 6 tile d of the input and a kernel g to a 4 x 4 tile of the output, with a quarter of the
multiplications. The result is torch's own, up to rounding.
"""

import math
from typing import Any

import torch
from torch import nn

B_T = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
G = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
A_T = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
INTO, OUT_OF = torch.kron(B_T, B_T), torch.kron(A_T, A_T)  # the same maps, on flattened tiles

TILES_AT_ONCE = 200  # enough for a fast matrix product, and few enough to stay in the cache
LEAST_CHANNELS = 64  # with fewer, the transforms cost more than they save


def _transformed(weight: torch.Tensor) -> torch.Tensor:
    """(36, inputs, outputs)"""
    return torch.einsum("ai,ocij,bj->abco", G, weight, G).flatten(0, 1).contiguous()


def _convolve(x: torch.Tensor, kernels: torch.Tensor) -> torch.Tensor:
    n, channels, height, width = x.shape
    down, across = math.ceil(height / 4), math.ceil(width / 4)
    padding = (0, 0, 1, 4 * across - width + 1, 1, 4 * down - height + 1)
    tiles = nn.functional.pad(x.permute(0, 2, 3, 1), padding).unfold(1, 6, 4).unfold(2, 6, 4)
    y = x.new_empty(n, down, 4, across, 4, kernels.shape[2])
    strips = max(1, TILES_AT_ONCE // across)
    images = max(1, strips // down)
    for first in range(0, n, images):
        for top in range(0, down, strips):
            part = slice(first, first + images), slice(top, top + strips)
            some = tiles[part].permute(4, 5, 0, 1, 2, 3)
            products = (INTO @ some.reshape(36, -1)).view(36, -1, channels) @ kernels
            found = (OUT_OF @ products.view(36, -1)).view(4, 4, *some.shape[2:5], -1)
            y[part] = found.permute(2, 3, 0, 4, 1, 5)
    return y.view(n, 4 * down, 4 * across, -1)[:, :height, :width].permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, layer: "Winograd") -> torch.Tensor:
        context.layer = layer
        return _convolve(x, layer.kernels).add_(layer.bias).detach()  # not a view, so ReLU may work in place

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _convolve(gradient, context.layer.reversed_kernels), None


class Winograd(nn.Module):
    """Stands in for a `Conv2d` whose weights are fixed."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        assert layer.bias is not None
        self.bias = layer.bias.detach()[:, None, None]
        self.kernels = _transformed(layer.weight.detach())
        self.reversed_kernels = _transformed(layer.weight.detach().flip(2, 3).transpose(0, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _Convolution.apply(x, self)


class Dense(nn.Module):
    """Stands in for a `Conv2d` that is as large as its input, whose weights torch would copy at each call."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight.detach().flatten(1).contiguous(), layer.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(x.flatten(1), self.weight, self.bias)[..., None, None]


def speed_up(vgg: Any) -> None:
    """Make one of timm's VGG networks about twice as fast on a processor, for images of 224 pixels."""
    for index, layer in enumerate(vgg.features):  # all are 3 x 3, with a stride and a padding of 1
        if isinstance(layer, nn.Conv2d) and layer.in_channels >= LEAST_CHANNELS:
            vgg.features[index] = Winograd(layer)
    vgg.pre_logits.fc1, vgg.pre_logits.fc2 = Dense(vgg.pre_logits.fc1), Dense(vgg.pre_logits.fc2)
