"""What the three ImageNet experiments share: a pretrained ResNet, some images, and where figures go."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from cyclopts import Parameter

import elbowroom as er


@Parameter(name="*")
@dataclass(frozen=True)
class Setup:
    images: Path
    """A folder of photographs, or an array file of them."""
    rows: int = 16
    """How many to measure, spread evenly over the data."""
    size: int = 128
    """Their side in pixels. The network was trained at 224, which costs three times as much."""
    network: str = "resnet18.a1_in1k"
    """A convolutional timm model."""
    device: str | None = None
    out: Path = Path("out")

    def load(self) -> tuple[Any, er.Dataset]:
        network = timm.create_model(self.network, pretrained=True).to(memory_format=torch.channels_last)
        config = timm.data.resolve_model_data_config(network)
        data = er.load_data(self.images, resize=self.size)
        picked = np.linspace(0, len(data) - 1, min(self.rows, len(data))).astype(int)
        model = er.load_model(network, mean=config["mean"], std=config["std"], channels="first")
        return model, er.Dataset(data.features[picked])

    def save(self, ax: Any, name: str) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        ax.figure.savefig(self.out / name, dpi=110)
