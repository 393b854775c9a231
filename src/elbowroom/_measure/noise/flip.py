"""How often noise of a given radius changes each prediction."""

from typing import Any

from elbowroom._arguments import positive
from elbowroom._data import BoundsLike
from elbowroom._files import PathLike
from elbowroom._measure.noise.closed_form.linear import linear_probability
from elbowroom._measure.noise.kinds import Gaussian, Noise
from elbowroom._measure.noise.result import FlipResult
from elbowroom._measure.noise.rows import RowJob, measure_rows, shared_fields
from elbowroom._measure.noise.sampling.sampled import sampled_probability
from elbowroom._measure.noise.spec import Finding, NoiseSpec, NoisyRow
from elbowroom._models import bind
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
    """P(the prediction at x + radius v differs from that at x), for v drawn from `noise`.

    This is the inverse of `noise_radius`.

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
    noisy = NoiseSpec.of(data, spec, noise)
    job = RowJob(_row_probability, (radius, "auto" if noisy.noise._smooth else "plain"), noisy)
    columns, notes = measure_rows(job, bind(model, data, spec.run.device), data, "Flip probability")
    return FlipResult(
        **shared_fields(columns, noisy, radius),
        flip_probability=columns["value"],
        radius=radius,
        method="sampled" if (columns["queries"] > 1).any() else "linear",
        notes=notes,
    )


def _row_probability(row: NoisyRow, radius: float, method: str) -> Finding:
    finding = linear_probability(row, radius)
    return sampled_probability(row, radius, method) if finding is None else finding
