"""What the three ImageNet experiments share: a network, the images, and each image's saved measurements."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from cyclopts import Parameter
from deepfool import deepfool
from scipy import stats
from torchvision.transforms import Normalize
from winograd import speed_up

import elbowroom as er

BRIGHT, MOSTLY = 0.7, 0.7  # an image is mostly white if this share of its values is that bright
BETWEEN_SAVES = 5  # images


@Parameter(name="*")
@dataclass(frozen=True)
class Setup:
    images: Path
    """A folder of photographs, or an array file of them."""
    rows: int = 30
    """How many get a distance and a radius, drawn at random from those that are not mostly white."""
    white_rows: int = 15
    """How many of the mostly white images get them."""
    size: int = 224
    """Their side in pixels."""
    network: str = "vgg16.tv_in1k"
    """A convolutional timm model."""
    method: str = "fast"
    """How the noise radius is measured: fast, or auto for narrower intervals."""
    effort: float = 0.1
    """Of the search for r*. This gives about 100 gradients an image."""
    device: str | None = None
    out: Path = Path("out")
    """Holds the figures, and the measurements, so that runs resume and the experiments share their work."""

    @cached_property
    def module(self) -> torch.nn.Module:
        network = timm.create_model(self.network, pretrained=True)
        config = timm.data.resolve_model_data_config(network)
        if isinstance(network, timm.models.VGG) and self.size == 224 and self.device in (None, "cpu"):
            speed_up(network)
        whole = torch.nn.Sequential(Normalize(config["mean"], config["std"]), network)
        return whole.to(self.device, memory_format=torch.channels_last).eval().requires_grad_(False)

    @cached_property
    def x(self) -> np.ndarray:
        """(images, 3, size, size), in [0, 1]."""
        return np.ascontiguousarray(self._read(self.size).transpose(0, 3, 1, 2))

    @cached_property
    def white(self) -> np.ndarray:
        """The mostly white images, which are the same at every size."""
        return np.flatnonzero(np.mean(self._read(224) >= BRIGHT, axis=(1, 2, 3)) >= MOSTLY)

    @cached_property
    def order(self) -> np.ndarray:
        """All the images, shuffled, so that a longer run extends a shorter one."""
        return np.random.default_rng(0).permutation(len(self.x))

    @cached_property
    def white_sample(self) -> np.ndarray:
        return self.order[np.isin(self.order, self.white)][: self.white_rows]

    @cached_property
    def sample(self) -> np.ndarray:
        return self.order[~np.isin(self.order, self.white)][: self.rows]

    def _read(self, size: int) -> np.ndarray:
        data = er.load_data(self.images, resize=size)
        return data.read().reshape(len(data), size, size, 3).astype(np.float32)

    def tensor(self, x: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(x, dtype=torch.float32, device=self.device)

    def saved(self, name: str, rows: np.ndarray, measure: Callable[[np.ndarray], Any]) -> np.ndarray:
        """`measure(images)` for the rows. An image is measured once, whichever experiment asks first."""
        folder = self.out / "measurements" / f"{self.network} at {self.size}" / name
        folder.mkdir(parents=True, exist_ok=True)
        files = {row: folder / f"{hashlib.sha256(self.x[row]).hexdigest()[:16]}.npy" for row in rows}
        missing = [row for row in rows if not files[row].exists()]
        for start in range(0, len(missing), BETWEEN_SAVES):
            some = missing[start : start + BETWEEN_SAVES]
            for row, values in zip(some, measure(self.x[some]), strict=True):
                np.save(partial := folder / "partial.npy", values)
                partial.replace(files[row])
        return np.array([np.load(files[row]) for row in rows])

    def distance(self, rows: np.ndarray, p: float) -> tuple[np.ndarray, np.ndarray]:
        """r*, and the boundary's normal there. The theory clips nothing, so there are no bounds."""

        def measure(x: np.ndarray) -> np.ndarray:
            found = er.adversarial_distance(self.module, x, norm=p, effort=self.effort, device=self.device)
            return np.column_stack([found.distance, found.normal.reshape(len(x), -1)]).astype(np.float32)

        found = self.saved(f"l{p:g} distance, effort {self.effort:g}", rows, measure).astype(np.float64)
        return found[:, 0], found[:, 1:]

    def deepfool(self, rows: np.ndarray, p: float) -> np.ndarray:
        def measure(x: np.ndarray) -> list[float]:
            return [deepfool(self.module, image[None], p) for image in self.tensor(x)]

        return self.saved(f"l{p:g} DeepFool", rows, measure)

    def radius(self, rows: np.ndarray, noise: er.Noise, flip_probability: float = 0.015) -> np.ndarray:
        options: dict[str, Any] = {"method": self.method, "device": self.device}

        def measure(x: np.ndarray) -> np.ndarray:
            return er.noise_radius(
                self.module, x, noise=noise, flip_probability=flip_probability, check_rows=0, **options
            ).radius

        return self.saved(f"{noise}, {flip_probability:g}, {self.method}", rows, measure)

    def save(self, figure: Any, name: str) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.out / name, dpi=110, bbox_inches="tight")


def median(values: np.ndarray) -> tuple[float, float, float]:
    """The median over images, and its distribution-free 95% interval, which needs six of them."""
    low, high = stats.quantile_test(values).confidence_interval()
    return float(np.median(values)), float(low), float(high)


def median_text(values: np.ndarray, digits: int = 2) -> str:
    return "{:.{d}f} ({:.{d}f} to {:.{d}f})".format(*median(values), d=digits)


def share_text(hits: np.ndarray) -> str:
    """A count of images, and the Clopper-Pearson 95% interval of their share."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci()
    return f"{hits.sum()} of {len(hits)} ({low:.0%} to {high:.0%})"
