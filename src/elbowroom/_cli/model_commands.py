"""The commands that measure a model, row by row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import elbowroom as er
from elbowroom._arguments import budgets
from elbowroom._cli.compute import Compute
from elbowroom._cli.flags import (
    SEVERAL,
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
from elbowroom._cli.terminal import show
from elbowroom._errors import InputError
from elbowroom._style import figure, percent

if TYPE_CHECKING:
    from elbowroom._dataset import Dataset
    from elbowroom._result import Result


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

    def run(self, measure: Callable[..., "Result"], model: str, data: str, **settings: Any) -> Any:
        settings |= {"effort": self.effort, "seed": self.seed, "checkpoint": self.checkpoint}
        with self.output.collect([model, data]) as results:
            rows, classifier = self.reading.load(data, for_model=True), self.loading.load(model)
            with self.compute.start() as place:
                results.append(measure(classifier, rows, **settings, **place))
        return results[0]


def distance(
    model: ModelName,
    data: DataName,
    /,
    *,
    norm: NormName = "2",
    bounds: Limits = None,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    shared: Shared = Shared(),
) -> None:
    """How far each input is from a change of prediction.

    Args:
        bounds: Keep points between two numbers, such as 0 1, or two .npy files of per-feature limits.
        budget: Also show robust accuracy at these, such as 0.5 or 8/255.
    """
    from elbowroom._result import Table

    sizes = [] if budget is None else budgets(budget)

    def measure(classifier: Any, rows: "Dataset", **settings: Any) -> "Result":
        if sizes and rows.labels is None:
            raise InputError(f"--budget asks for robust accuracy, but {rows.name} has no labels.")
        return er.adversarial_distance(classifier, rows, **settings)

    found = shared.run(measure, model, data, norm=norm, bounds=read_bounds(bounds))
    if sizes:
        lines = tuple((figure(size), percent(found.robust_accuracy(size))) for size in sizes)
        kind = "exact" if (found.status == "exact").all() else "an upper bound"
        table = Table(("budget", "robust accuracy"), lines)
        show([table], f"On these rows, robust accuracy is {kind}.", stderr=shared.output.json)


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
    dither: Flag = False,
    flip_probability: float = 0.015,
    confidence: Confidence = 0.95,
    shared: Shared = Shared(),
) -> None:
    """The fewest bits that keep each prediction.

    Args:
        bounds: The quantizer's range: two numbers or two .npy files. By default 0 1, or else the data's.
        dither: Add a uniform offset before rounding, and subtract it afterwards.
        flip_probability: How often dithering may change a prediction that counts as kept.
    """
    settings = {"dither": dither, "flip_probability": flip_probability, "confidence": confidence}
    shared.run(er.quantization, model, data, bounds=read_bounds(bounds), **settings)


def flatness(
    model: ModelName, data: DataName, /, *, eta: str, norm: NormName = "2", shared: Shared = Shared()
) -> None:
    """How far the boundary strays from a plane around each input.

    Args:
        eta: The radius of the ball in which to probe. --plot draws the first row's cross-section.
    """
    shared.run(er.flatness, model, data, eta=eta, norm=norm)
