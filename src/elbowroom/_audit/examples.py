"""The most fragile inputs, kept beside their adversarial and noisy versions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit.pictures import Camera, Picture, Pictures, Pixels, Shades, is_image
from elbowroom._data import Dataset
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import NoiseResult, Settings
from elbowroom._measure.noise.local import localized
from elbowroom._models import Classifier, answers_or, label_key
from elbowroom._results.records import Record
from elbowroom._spec import Perturbation
from elbowroom._statistics import row_generator

_EXAMPLES, _EXAMPLE_VALUES, _DRAW_VALUES = 6, 500_000, 2**21
_FLIPS, _MOST_DRAWS = 5, 512  # draws enough to expect so many flips, so that seeing none says something


@dataclass(frozen=True, kw_only=True, eq=False)
class Example(Record):
    """One input. Classes are given by name, and arrays have the row's shape, in scaled units.

    Attributes:
        row: Its number in the data.
        name: Its file's name, or "row N".
        noisy: A draw of the noise at the row's radius, one that changes the prediction if any was found.
            None where the row has no finite radius.
        pictures: For an image, all three as 8-bit pictures, each with the model's own answer to it.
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
    pictures: Pictures | None = None


def fragile_examples(
    model: Classifier,
    sample: Dataset,
    numbers: list[int],
    labels: list[str] | None,
    distance: DistanceResult,
    perturbation: Perturbation,
    noise: Settings,
    radius: NoiseResult,
) -> tuple[Example, ...]:
    """The rows nearest to a boundary, those that the model gets right first."""
    wrong = np.zeros(len(sample), bool) if distance.correct is None else ~distance.correct
    order = [i for i in np.lexsort((distance.distance, wrong)) if np.isfinite(distance.distance[i])]
    chosen, examples = order[: examples_kept(sample)], []
    shades = _shades(sample) if is_image(sample.sample_shape) else None
    for i in chosen:
        x = sample.read([i])[0]
        own, size = int(model.predict(x[None])[0]), float(radius.radius[i])
        noisy, _ = _flipping(model, x, own, _draws(model, x, noise, size, radius.flip_probability))
        pictures = None
        if shades is not None:
            draws = _draws(model, x, noise, size, radius.flip_probability)
            pictures = _pictures(
                Camera(model, sample, shades, x, own), distance.point[i].ravel(), perturbation, draws
            )
        examples.append(
            Example(
                row=numbers[i],
                name=sample.row_names[i] if sample.row_names else f"row {numbers[i]}",
                label=None if labels is None else labels[i],
                predicted=model_class(model, distance.predicted.tolist()[i]),
                reached=model_class(model, distance.reached.tolist()[i]),
                noisy_predicted=None if noisy is None else _answer(model, noisy, x),
                distance=float(distance.distance[i]),
                radius=size,
                original=x.reshape(sample.sample_shape),
                adversarial=distance.point[i].reshape(sample.sample_shape),
                noisy=None if noisy is None else noisy.reshape(sample.sample_shape),
                pictures=pictures,
            )
        )
    return tuple(examples)


def examples_kept(data: Dataset) -> int:
    return max(3, min(_EXAMPLES, _EXAMPLE_VALUES // data.n_features))


def model_class(model: Classifier, label: object) -> str:
    """What a label from the model is called."""
    return "none" if label is None else model.class_names.get(label_key(label), str(label))


def _answer(model: Classifier, point: FloatArray, x: FloatArray) -> str:
    """What the model calls a point made from the row `x`."""
    return model_class(model, model.decode(answers_or(-1, model.predict, point[None], x)[0])[0])


def _shades(sample: Dataset) -> Shades:
    blocks = (sample.unscaled(block) for _, block in sample.blocks())
    return Shades.of(np.array([(block.min(), block.max()) for block in blocks]))


def _draws(
    model: Classifier, x: FloatArray, noise: Settings, radius: float, flip_probability: float
) -> Iterator[FloatArray]:
    """Batches of noisy rows; none where the row has no finite radius."""
    local = localized(model, x, noise)
    if local.noise is None or not np.isfinite(radius):
        return
    rng, batch = row_generator(noise.run.seed, x, 2), max(1, min(64, _DRAW_VALUES // x.size))
    for _ in range(0, int(min(_MOST_DRAWS, _FLIPS / flip_probability)), batch):
        draws = local.x + radius * local.noise.draw(rng, batch)
        if (box := local.settings.bounds) is not None:
            draws = np.clip(draws, box.lower, box.upper)
        yield local.whole(draws)


def _flipping(
    model: Classifier, x: FloatArray, own: int, batches: Iterator[FloatArray]
) -> tuple[FloatArray | None, int]:
    """A row that changes the prediction, or else any; and how many were tried."""
    row, tried = None, 0
    for rows in batches:
        codes, _ = answers_or(-1, model.predict, rows, x)
        flipped = (codes != own) & (codes >= 0)
        row, tried = np.array(rows[flipped.argmax()]), tried + len(rows)
        if flipped.any():
            break
    return row, tried


def _pictures(
    camera: Camera, point: FloatArray, perturbation: Perturbation, draws: Iterator[FloatArray]
) -> Pictures:
    model, x, clipped = camera.model, camera.x, []

    def picture(pixels: Pixels) -> Picture:
        return Picture(pixels, _answer(model, camera.rows(pixels), x))

    def along(step: FloatArray) -> list[FloatArray]:
        return [
            perturbation.project(x[None], (x + longer)[None], swaps=True)[0]
            for longer in camera.stretched(step)
        ]

    def pictured(rows: FloatArray) -> FloatArray:
        clipped.append(camera.clips(rows))
        return camera.rows(camera.pixels(rows))

    # These rows are so near to a boundary that rounding alone may take them over it.
    original = camera.first([x, *along(x - point)], changed=False)
    adversarial = camera.first(along(point - x), changed=True)
    noisy, tried = _flipping(model, x, camera.own, map(pictured, draws))
    return Pictures(
        shades=camera.shades,
        original=picture(original),
        adversarial=picture(adversarial),
        distance=float(perturbation.length((camera.rows(adversarial) - camera.rows(original))[None])[0]),
        noisy=None if noisy is None else picture(camera.pixels(noisy[None])[0]),
        draws=tried,
        clipped=any(clipped),
    )
