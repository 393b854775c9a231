"""An image model behind its own resizing, cropping and normalisation, as one differentiable torch module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from elbowroom._errors import InputError

# The processor rounds a resized photograph to 8 bits, which floats must not do: this share of its range.
_TOLERANCE = 2.5 / 255


class Preprocessed(torch.nn.Module):
    """timm's evaluation transform. An image of the model's own size is taken to be cropped already."""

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
        return self.network(((x - self.mean) / self.std).contiguous(memory_format=torch.channels_last))


class Processed(torch.nn.Module):
    """A Hugging Face model behind its own image processor, which is given float tensors."""

    def __init__(self, network: Any, processor: Any, name: str) -> None:
        super().__init__()
        self.network, self.processor = network, processor
        self.grey = getattr(network.config, "num_channels", 3) == 1
        rows, columns = np.mgrid[:181, :263] / 9
        waves = np.stack([np.sin(rows), np.cos(columns), np.sin(rows + columns)])[: 1 if self.grey else 3]
        image = np.rint(127.5 + 100 * waves).astype(np.uint8)
        own = processor(Image.fromarray(image.transpose(1, 2, 0).squeeze()), return_tensors="pt")
        expected = own["pixel_values"].float()
        for self.white in (255, 1):  # what the processor takes a float image's brightest value to be
            found = self._pixels(torch.tensor(image[None] / 255, dtype=torch.float32))
            allowed = _TOLERANCE * 255 / 200 * (expected.max() - expected.min())
            if found.shape == expected.shape and (found - expected).abs().max() <= allowed:
                return
        raise InputError(
            f"The image processor of {name} treats a tensor otherwise than the same image from a file, so "
            "its preprocessing cannot be reproduced. Wrap the model and its preprocessing in a torch module."
        )

    def _pixels(self, x: Any) -> Any:
        images = list(self.white * (x if self.grey else x.expand(-1, 3, -1, -1)))
        return self.processor(images, return_tensors="pt", input_data_format="channels_first")["pixel_values"]

    def forward(self, x: Any) -> Any:
        pixels = self._pixels(x).to(x.device, self.network.dtype)
        return self.network(pixels.contiguous(memory_format=torch.channels_last)).logits

    def extra_repr(self) -> str:
        return str(self.processor)
