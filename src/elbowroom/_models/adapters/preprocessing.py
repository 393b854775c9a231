"""An image model's resize, crop and normalisation as a differentiable torch module."""

from collections.abc import Sequence
from typing import Any

import torch

from elbowroom._models.adapters.function import scores_of


class Preprocessed(torch.nn.Module):
    def __init__(
        self,
        network: Any,
        size: tuple[int, int],
        crop: float,
        squash: bool,
        mode: str,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.network, self.size, self.crop, self.squash, self.mode = network, size, crop, squash, mode
        self.register_buffer("mean", torch.tensor(mean).reshape(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).reshape(-1, 1, 1))

    def forward(self, x: Any) -> Any:
        if tuple(x.shape[2:]) != self.size:
            zoom = [want / self.crop / have for want, have in zip(self.size, x.shape[2:], strict=True)]
            zoom = zoom if self.squash else [max(zoom)] * 2
            resized = [max(s, int(z * have)) for s, z, have in zip(self.size, zoom, x.shape[2:], strict=True)]
            x = torch.nn.functional.interpolate(x, resized, mode=self.mode, antialias=True)
            top, left = (round((have - want) / 2) for have, want in zip(resized, self.size, strict=True))
            x = x[:, :, top : top + self.size[0], left : left + self.size[1]]
        # Convolutions are fastest with channels last in memory.
        x = ((x - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        return scores_of(self.network(x))
