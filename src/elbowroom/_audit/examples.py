"""The most fragile inputs, kept beside their adversarial and noisy versions."""

from dataclasses import dataclass

import numpy as np

from elbowroom._adversarial import DistanceResult
from elbowroom._arrays import FloatArray
from elbowroom._dataset import Dataset
from elbowroom._models import Classifier, label_key
from elbowroom._noise import NoiseResult, Settings
from elbowroom._noise.local import localized
from elbowroom._records import Record
from elbowroom._statistics import row_generator

_EXAMPLES, _EXAMPLE_VALUES, _DRAW_VALUES = 6, 500_000, 2**21


@dataclass(frozen=True, kw_only=True, eq=False)
class Example(Record):
    """One input. Classes are given by name, and arrays have the row's shape, in scaled units.

    Attributes:
        row: Its number in the data.
        name: Its file's name, or "row N".
        noisy: A draw of the noise at the row's radius, one that changes the prediction if any was found.
            None where the row has no finite radius.
    """

    row: int
    name: str
    label: str | None
    predicted: str
    reached: str
    noisy_predicted: str | None
    distance: float
    radius: float
    original: FloatArray
    adversarial: FloatArray
    noisy: FloatArray | None


def fragile_examples(
    model: Classifier,
    sample: Dataset,
    numbers: list[int],
    distance: DistanceResult,
    noise: Settings,
    radius: NoiseResult,
    seed: int,
) -> tuple[Example, ...]:
    """The rows nearest to a boundary, those that the model gets right first."""
    wrong = np.zeros(len(sample), bool) if distance.correct is None else ~distance.correct
    order = [i for i in np.lexsort((distance.distance, wrong)) if np.isfinite(distance.distance[i])]
    labels = class_of_rows(model, sample, distance)
    examples = []
    for i in order[: examples_kept(sample)]:
        x = sample.read([i])[0]
        noisy = _noisy(model, x, noise, radius, i, seed)
        noisy_label = None if noisy is None else model.decode(model.predict(noisy[None]))[0]
        examples.append(
            Example(
                row=numbers[i],
                name=sample.row_names[i] if sample.row_names else f"row {numbers[i]}",
                label=None if labels is None else labels[i],
                predicted=model_class(model, distance.predicted.tolist()[i]),
                reached=model_class(model, distance.reached.tolist()[i]),
                noisy_predicted=None if noisy is None else model_class(model, noisy_label),
                distance=float(distance.distance[i]),
                radius=float(radius.radius[i]),
                original=x.reshape(sample.sample_shape),
                adversarial=distance.point[i].reshape(sample.sample_shape),
                noisy=None if noisy is None else noisy.reshape(sample.sample_shape),
            )
        )
    return tuple(examples)


def examples_kept(data: Dataset) -> int:
    return max(3, min(_EXAMPLES, _EXAMPLE_VALUES // data.n_features))


def model_class(model: Classifier, label: object) -> str:
    """What a label from the model is called."""
    return "none" if label is None else model.class_names.get(label_key(label), str(label))


def class_of_rows(model: Classifier, data: Dataset, distance: DistanceResult) -> list[str] | None:
    """What each row's true label is called."""
    if data.labels is None:
        return None
    names = dict(enumerate(data.class_names or ()))
    own = data.labels if distance.model_labels is None else distance.model_labels
    pairs = zip(data.labels.tolist(), own.tolist(), strict=True)
    return [names.get(label) or model_class(model, truth) for label, truth in pairs]


def _noisy(
    model: Classifier, x: FloatArray, noise: Settings, found: NoiseResult, i: int, seed: int
) -> FloatArray | None:
    local = localized(model, x, noise)
    if local.noise is None or not np.isfinite(found.radius[i]):
        return None
    rng, own, batch = (
        row_generator(seed, x, 2),
        model.predict(x[None])[0],
        max(1, min(64, _DRAW_VALUES // x.size)),
    )
    for _ in range(0, int(min(256, 3 / found.flip_probability)), batch):
        draws = local.x + found.radius[i] * local.noise.draw(rng, batch)
        if (box := local.settings.bounds) is not None:
            draws = np.clip(draws, box.lower, box.upper)
        draws = local.whole(draws)
        if (flipped := model.predict(draws) != own).any():
            return np.array(draws[flipped.argmax()])
    return np.array(draws[0])
