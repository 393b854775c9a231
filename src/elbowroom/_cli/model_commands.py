"""The commands that measure a model under noise, and the options that all model commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cyclopts import Parameter

import elbowroom as er
from elbowroom._cli.compute import Compute
from elbowroom._cli.flags import (
    Checkpoint,
    Confidence,
    DataName,
    DataOptions,
    Effort,
    Flag,
    Limits,
    ModelName,
    ModelOptions,
    NormName,
    Seed,
    read_bounds,
)
from elbowroom._cli.noises import NoiseOptions
from elbowroom._cli.output import Output
from elbowroom._cli.rules import FeatureOptions
from elbowroom._errors import InputError

if TYPE_CHECKING:
    from elbowroom._data import Dataset
    from elbowroom._models import Model
    from elbowroom._results.result import Result


class Opened(NamedTuple):
    models: list["Model"]
    rows: "Dataset"
    settings: dict[str, Any]
    results: list["Result"]

    def measure(self, function: Callable[..., "Result"], **settings: Any) -> Any:
        self.results.append(function(*self.models, self.rows, **settings, **self.settings))
        return self.results[-1]


@Parameter(name="*")
@dataclass(frozen=True)
class Shared:
    effort: Effort = 1.0
    seed: Seed = 0
    checkpoint: Checkpoint = None
    reading: DataOptions = DataOptions()
    loading: ModelOptions = ModelOptions()
    compute: Compute = Compute()
    output: Output = Output()

    @contextmanager
    def opened(self, data: str, *models: str, report: Path | None = None) -> Iterator[Opened]:
        """Read what a command measures. The results that it adds are then written and printed."""
        settings = {"effort": self.effort, "seed": self.seed, "checkpoint": self.checkpoint}
        with self.output.collect(report) as results:
            rows, loaded = self.reading.load(data, for_model=True), [*map(self.loading.load, models)]
            with self.compute.start() as place:
                yield Opened(loaded, rows, settings | place, results)

    def run(self, measure: Callable[..., "Result"], model: str, data: str, **settings: Any) -> Any:
        with self.opened(data, model) as work:
            return work.measure(measure, **settings)


def noise(
    model: ModelName,
    data: DataName,
    /,
    *,
    kind: NoiseOptions = NoiseOptions(),
    norm: str | None = None,
    radius: str | None = None,
    bounds: Limits = None,
    method: Literal["auto", "importance", "plain", "fast"] = "auto",
    check_rows: int = 3,
    gamma: float = 0.0,
    confidence: Confidence = 0.95,
    rules: FeatureOptions = FeatureOptions(),
    shared: Shared = Shared(),
) -> None:
    """How much random noise each input survives, beside what theory predicts.

    Args:
        norm: For uniform noise, the p of its ball, from 1 to inf. The default is 2.
        radius: Ask the inverse question: how often noise of this radius changes each prediction.
        bounds: Clip noisy inputs to two numbers, such as 0 1, or two .npy files of per-feature limits.
        method: plain uses no importance sampling; fast predicts from 500 queries a row.
        check_rows: With --method fast, how many rows to measure in full too, to report its error.
        gamma: How far from flat the theory's bounds take the boundary to be; see `flatness`.
    """
    if norm is not None and kind.noise != "uniform":
        raise InputError(f"--norm sets the ball of --noise uniform, but the noise is {kind.noise}.")
    settings = {"noise": kind.build(norm or "2"), "bounds": read_bounds(bounds), "confidence": confidence}
    settings |= rules.settings()
    search = {"flip_probability": kind.flip_probability, "method": method, "gamma": gamma}
    if radius is None:
        shared.run(er.compare_noise_radius, model, data, check_rows=check_rows, **search, **settings)
    elif tuple(search.values()) != (NoiseOptions.flip_probability, "auto", 0):
        raise InputError(
            "--radius measures a flip probability: drop --flip-probability, --method and --gamma."
        )
    else:
        shared.run(er.flip_probability, model, data, radius=radius, **settings)


def quantization(
    model: ModelName,
    data: DataName,
    /,
    *,
    bounds: Limits = None,
    signed: Flag = False,
    dither: Flag = False,
    flip_probability: float = 0.015,
    confidence: Confidence = 0.95,
    rules: FeatureOptions = FeatureOptions(),
    shared: Shared = Shared(),
) -> None:
    """The fewest bits that keep each prediction.

    Args:
        bounds: The quantizer's range: two numbers or two .npy files. By default 0 1, or else the data's.
        signed: Use a signed converter's grid, which has a level at zero.
        dither: Add a uniform offset before rounding, and subtract it afterwards.
        flip_probability: How often dithering may change a prediction that counts as kept.
    """
    settings: dict[str, Any] = {"signed": signed, "dither": dither, "flip_probability": flip_probability}
    settings |= {"confidence": confidence, "bounds": read_bounds(bounds), **rules.settings()}
    shared.run(er.quantization, model, data, **settings)


def flatness(
    model: ModelName, data: DataName, /, *, eta: str, norm: NormName = "2", shared: Shared = Shared()
) -> None:
    """How far the boundary strays from a plane around each input.

    Args:
        eta: The radius of the ball in which to probe. --plot draws the first row's cross-section.
    """
    shared.run(er.flatness, model, data, eta=eta, norm=norm)
