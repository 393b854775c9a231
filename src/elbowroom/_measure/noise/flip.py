"""How often noise of a given radius changes each prediction."""

from typing import Any

from elbowroom._arguments import positive
from elbowroom._arrays import FloatArray
from elbowroom._data import BoundsLike
from elbowroom._files import PathLike
from elbowroom._measure.noise.closed_form.linear import linear_probability
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.kinds import Gaussian, Noise
from elbowroom._measure.noise.result import FlipResult
from elbowroom._measure.noise.rows import measure_rows, shared_fields
from elbowroom._measure.noise.sampling.sampled import sampled_probability
from elbowroom._measure.noise.settings import Answer, Settings
from elbowroom._models import Linear, bind
from elbowroom._spec import FeaturesLike
from elbowroom._specify import specify


def flip_probability(
    model: Any,
    x: Any,
    *,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    radius: float,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> FlipResult:
    """P(label(x + radius v) != label(x)), for v drawn from `noise`: the inverse of `noise_radius`.

    Args:
        radius: The scale of the noise. For a standard deviation s in every feature, pass `noise=Gaussian(1)`
            and `radius=s`.
        model, x, noise, bounds, features, confidence: As for `noise_radius`.
        effort, seed, device, client, checkpoint: As for `noise_radius`.

    Returns:
        A `FlipResult`, with a probability and its interval for each row.

    >>> from elbowroom import LinearModel
    >>> flip_probability(LinearModel([1.0]), [[1.0]], radius=1).flip_probability.round(4)
    array([0.1587])
    """
    radius = positive("radius", radius)
    data, spec = specify(
        [model],
        x,
        bounds=bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    settings = Settings.of(data, spec, noise, radius)
    classifier = bind(model, data, spec.run.device)
    columns, notes = measure_rows(_row, classifier, data, settings, "Flip probability")
    return FlipResult(
        **shared_fields(columns, settings, settings.target),
        flip_probability=columns["value"],
        radius=settings.target,
        method="sampled" if (columns["queries"] > 1).any() else "linear",
        notes=(*data.notes, *classifier.notes, *notes),
    )


def _row(model: Any, x: FloatArray, own: int, noise: Distribution, settings: Settings) -> Answer:
    closed = settings.bounds is None and isinstance(model, Linear)
    if closed and (answer := linear_probability(model, x, own, noise, settings)):
        return answer
    return sampled_probability(model, x, own, noise, settings)
