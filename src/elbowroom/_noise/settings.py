"""What a row's measurement is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from elbowroom._dataset import Bounds
from elbowroom._noise.kinds import Noise
from elbowroom._noise.status import NoiseStatus

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Settings:
    noise: Noise
    target: float  # the flip probability whose radius is wanted, or the radius whose flip probability is
    bounds: Bounds | None
    confidence: float
    method: str
    effort: float
    seed: int
    shape: tuple[int, ...]  # of a row

    @cached_property
    def _shared(self) -> dict[str, Any]:
        return {}

    def once(self, name: str, work: Callable[[], Shared]) -> Shared:
        """Work that all rows of a run share."""
        if name not in self._shared:
            self._shared[name] = work()
        return self._shared[name]


class Estimate(NamedTuple):
    """A radius or a probability, and its interval."""

    value: float
    lower: float
    upper: float


class Answer(NamedTuple):
    value: float
    lower: float
    upper: float
    status: NoiseStatus
    queries: int = 1
