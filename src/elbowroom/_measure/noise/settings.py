"""What a row's measurement is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from elbowroom._arguments import choice
from elbowroom._data import Bounds, Dataset
from elbowroom._errors import InputError
from elbowroom._measure.noise.kinds import Noise
from elbowroom._parallel import Run
from elbowroom._results.result import Status
from elbowroom._spec import Rules, Specification

METHODS = ("auto", "importance", "plain", "fast")

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Settings:
    noise: Noise
    target: float  # the flip probability whose radius is wanted, or the radius whose flip probability is
    bounds: Bounds | None
    confidence: float
    method: str
    run: Run
    shape: tuple[int, ...]  # of a row
    rules: Rules | None = None

    @staticmethod
    def of(data: Dataset, spec: Specification, noise: Any, target: float, method: str = "auto") -> "Settings":
        """Check the noise and the method. Noisy rows are clipped to the specification's bounds."""
        if not isinstance(noise, Noise):
            kinds = "a Noise, such as Gaussian(), UniformBall(p), ShotNoise() or RecordedNoise(samples)"
            raise InputError(f"noise is {noise!r}, but must be {kinds}.")
        method = choice("method", method, METHODS)
        box, rules = spec.perturbation.bounds, spec.perturbation.rules
        noise = noise._fitted(data, rules)
        method = method if noise._smooth else "plain"
        return Settings(noise, target, box, spec.confidence, method, spec.run, data.sample_shape, rules)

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
    status: Status
    queries: int = 1
