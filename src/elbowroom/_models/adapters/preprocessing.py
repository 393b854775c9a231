"""An image model behind its own resizing, cropping and normalisation, as one differentiable torch module."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from elbowroom._errors import InputError

# The processor rounds a resized photograph to 8 bits, which floats must not do: this share of its range.
_TOLERANCE = 2.5 / 255


class TimmModel(torch.nn.Module):
    """A timm model behind its own evaluation transform. An image of its own size is taken as it is."""

    def __init__(self, network: Any, config: dict[str, Any], transform: Any) -> None:
        super().__init__()
        self.network = network
        self.size = tuple(config["input_size"][1:])
        self.register_buffer("mean", torch.tensor(config["mean"]).reshape(-1, 1, 1))
        self.register_buffer("std", torch.tensor(config["std"]).reshape(-1, 1, 1))
        # The last two steps make a tensor and normalise it. Those before them take tensors as well as files.
        self.framing = transform.transforms[:-2]
        for step in self.framing:
            if hasattr(step, "fill"):
                step.fill = 0  # a border has the mean colour, and is added after normalising

    def forward(self, x: Any) -> Any:
        x = (x - self.mean) / self.std
        if tuple(x.shape[2:]) != self.size:
            for step in self.framing:
                x = step(x)
        # Convolutions are fastest with channels last in memory.
        return self.network(x.contiguous(memory_format=torch.channels_last))

    def extra_repr(self) -> str:
        return str(self.framing)


class HuggingFaceModel(torch.nn.Module):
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
        for white in (255, 1):
            self.white = white  # what the processor takes a float image's brightest value to be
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
