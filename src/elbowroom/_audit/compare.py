"""`compare`: is a new model worse than the old one?"""

from dataclasses import replace
from typing import Any

from elbowroom._arguments import Numbers, number, probability
from elbowroom._audit.comparison import ComparisonResult
from elbowroom._data import BoundsLike
from elbowroom._files import PathLike
from elbowroom._measure.accuracy import measure_accuracy
from elbowroom._measure.candidates import with_transfers
from elbowroom._measure.noise import Gaussian, Levels, Noise, NoiseSpec, measure_noise_accuracy
from elbowroom._models import bind, low_accuracy
from elbowroom._norm import NormLike
from elbowroom._results.result import distinct
from elbowroom._spec import FeaturesLike, clips_noise
from elbowroom._specify import specify
from elbowroom._statistics import number_copies


def compare(
    old: Any,
    new: Any,
    x: Any,
    labels: Any = None,
    *,
    budget: Numbers | None = None,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    snr_db: Numbers | None = None,
    noise_sd: Numbers | None = None,
    radius: Numbers | None = None,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    centre: bool | None = None,
    clip: bool | None = None,
    balanced: bool = False,
    max_drop: float | None = None,
    accept_search: bool = False,
    examples: bool = False,
    certify: bool = False,
    time_limit: float | None = None,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> ComparisonResult:
    """New minus old, for clean accuracy, robust accuracy and accuracy under noise, with paired intervals.

    Both get the same rows and the same draws, and each one's adversarial points are tried on the other.

    Args:
        old, new: Models, in any form that `load_model` describes.
        x: Rows that neither was trained on, as an array or a `Dataset`.
        labels: One for each row. A `Dataset` brings its own.
        budget, norm, bounds, features, balanced: As for `robust_accuracy`. Only a budget brings attacks.
        snr_db, noise_sd, radius, noise, centre: As for `noise_accuracy`. Without a level, no noise is added.
        clip: Whether noisy inputs are clipped to the bounds. By default only 8-bit images are.
        max_drop: A gate, such as 0.02. It is `passed` only if no interval reaches a larger drop, and no
            class is shown to have one.
        accept_search: Count a row as robust although only a weak search has left it unbroken, such as one
            by labels alone among many features. By default the intervals allow for its being broken.
        examples: Let the saved result hold the adversarial points, and the rows that they were made from.
        certify: Also prove rows. The intervals then hold for the true robust accuracies, however the rows
            that are neither proved nor broken would be settled.
        confidence: Of each interval.
        time_limit, effort, seed, memory, device, client, checkpoint: As for `robust_accuracy`.

    Returns:
        A `ComparisonResult`, whose `difference`, `lower` and `upper` have one value for each budget.

    >>> from elbowroom import LinearModel
    >>> x, labels = [[sign * (0.9 + k / 1000)] for k in range(50) for sign in (-1, 1)], [0, 1] * 50
    >>> result = compare(LinearModel([1.0]), LinearModel([1.0], 0.6), x, labels, budget=0.5, max_drop=0.02)
    >>> result.difference.tolist(), result.passed
    ([-0.5], False)
    """
    levels = Levels.of(snr_db, noise_sd, radius)
    if max_drop is not None:
        max_drop = 0.0 if number("max_drop", max_drop) == 0 else probability("max_drop", max_drop)
    data, spec = specify(
        [old, new],
        x,
        labels,
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        certify=certify,
        time_limit=time_limit,
        confidence=confidence,
        memory=memory,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
        changes=budget is not None or levels is not None,
        sparse=True,
    )
    if levels is not None and spec.perturbation.norm.sparse:
        specify([], data, features=features)  # a count of features needs no like units, but noise does
    clip = clips_noise(clip, spec.perturbation.bounds, data)
    noisy = None
    if levels is not None:
        noisy = NoiseSpec.of(data, spec, noise, centre).clipped(clip)
        noisy.signal.require_settled(levels)
    warned: tuple[str, ...] = ()
    models = {"old": bind(old, data, spec.run.device), "new": bind(new, data, spec.run.device)}
    found = {}
    for side, model in models.items():
        found[side] = measure_accuracy(model, data, spec.saving_to(side), balanced=balanced)
        warned += low_accuracy(model, found[side].correct)
    measured: dict[str, Any] = {}
    for (side, model), other in zip(models.items(), ("new", "old"), strict=True):
        attacked = with_transfers(found[side], found[other], model, data, spec)
        measured[side] = replace(attacked, with_examples=bool(examples))
        measured[f"{side}_noise"] = None
        if levels and noisy:
            measured[f"{side}_noise"] = measure_noise_accuracy(
                model, data, noisy.saving_to(side), levels, balanced=balanced
            )
    return ComparisonResult(
        **measured,
        old_name=models["old"].name,
        new_name=models["new"].name,
        data_name=data.name,
        clusters=number_copies(data),
        with_examples=bool(examples),
        classes=models["old"].classes_of(data, found["old"].predicted),
        balanced=bool(balanced),
        max_drop=max_drop,
        accept_search=bool(accept_search),
        confidence=spec.confidence,
        method="paired",
        seed=spec.run.seed,
        notes=distinct(*(result.notes for result in measured.values() if result), warned),
    )
