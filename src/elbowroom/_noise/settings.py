"""What a row's measurement is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from elbowroom._dataset import Bounds
from elbowroom._noise.noises import Noise
from elbowroom._noise.result import NoiseStatus


@dataclass(frozen=True)
class Settings:
    noise: Noise
    target: float  # the flip probability whose radius is wanted, or the radius whose flip probability is
    bounds: Bounds | None
    confidence: float
    method: str
    effort: float
    seed: int

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Work that the rows of one run share."""
        return {}


@dataclass(frozen=True)
class Answer:
    value: float
    lower: float
    upper: float
    status: NoiseStatus
    queries: int = 1
