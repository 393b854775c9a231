"""The most fragile inputs, kept beside their adversarial and noisy versions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit.pictures import (
    Neighbourhood,
    Picture,
    Pictures,
    PictureSearch,
    PixelRange,
    Pixels,
    answer_name,
    is_image,
)
from elbowroom._data import Dataset
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import NoiseResult, NoiseSpec, NoisyRow
from elbowroom._models import Classifier
from elbowroom._results.records import Record, private
from elbowroom._spec import Perturbation
from elbowroom._statistics import row_generator

_EXAMPLES = 6
_EXAMPLE_VALUES = 500_000  # large rows get fewer examples
_DRAW_VALUES = 2**21  # in a batch of noisy rows
_FLIPS = 5  # draws are made to expect so many flips, so that seeing none says something
_MOST_DRAWS = 512


@dataclass(frozen=True, kw_only=True, eq=False)
class Example(Record):
    """One input. Classes are given by name, and arrays have the row's shape, in scaled units.

    Its name, its arrays and its pictures are saved only with `examples=True`, and are otherwise None.

    Attributes:
        row: Its number in the data.
        name: Its file's name, or "row N".
        noisy: A draw of the noise at the row's radius, one that changes the prediction if any was found.
            None where the row has no finite radius.
        pictures: For an image, all three as 8-bit pictures, each with the model's own answer to it.
    """

    row: int
    name: str | None = private()
    label: str | None
    predicted: str
    reached: str
    noisy_predicted: str | None
    distance: float
    radius: float
    original: FloatArray | None = private()
    adversarial: FloatArray | None = private()
    noisy: FloatArray | None = private()
    pictures: Pictures | None = private()


def fragile_examples(
    model: Classifier,
    sample: Dataset,
    numbers: list[int],
    labels: list[str] | None,
    distance: DistanceResult,
    perturbation: Perturbation,
    noise: NoiseSpec,
    radius: NoiseResult,
) -> tuple[Example, ...]:
    """The rows nearest to a boundary, those that the model gets right first."""
    wrong = np.zeros(len(sample), bool) if distance.correct is None else ~distance.correct
    order = [i for i in np.lexsort((distance.distance, wrong)) if np.isfinite(distance.distance[i])]
    assert distance.point is not None
    examples = []
    shades = _pixel_range(sample) if is_image(sample.sample_shape) else None
    for i in order[: examples_kept(sample)]:
        x = sample.read([i])[0]
        near = Neighbourhood(model, x)
        size = float(radius.radius[i])
        noisy, _ = _flipping(near, _draws(model, x, noise, size, radius.flip_probability))
        pictures = None
        if shades is not None:
            draws = _draws(model, x, noise, size, radius.flip_probability)
            pictures = _pictures(
                PictureSearch(near, sample, shades), distance.point[i].ravel(), perturbation, draws
            )
        examples.append(
            Example(
                row=numbers[i],
                name=sample.row_names[i] if sample.row_names else f"row {numbers[i]}",
                label=None if labels is None else labels[i],
                predicted=answer_name(model, distance.predicted.tolist()[i]),
                reached=answer_name(model, distance.reached.tolist()[i]),
                noisy_predicted=None if noisy is None else near.name(noisy),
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


def _pixel_range(sample: Dataset) -> PixelRange:
    blocks = (sample.unscaled(block) for _, block in sample.blocks())
    return PixelRange.of(np.array([(block.min(), block.max()) for block in blocks]))


def _draws(
    model: Classifier, x: FloatArray, noise: NoiseSpec, radius: float, flip_probability: float
) -> Iterator[FloatArray]:
    """Batches of noisy rows; none where the row has no finite radius."""
    row = NoisyRow(model, x, noise)
    if row.noise is None or not np.isfinite(radius):
        return
    rng = row_generator(noise.spec.run.seed, x, 2)
    batch = max(1, min(64, _DRAW_VALUES // x.size))
    for _ in range(0, int(min(_MOST_DRAWS, _FLIPS / flip_probability)), batch):
        yield row.with_noise(radius * row.draw(rng, batch))


def _flipping(near: Neighbourhood, batches: Iterator[FloatArray]) -> tuple[FloatArray | None, int]:
    """A row that changes the prediction, or else any; and how many were tried."""
    row = None
    tried = 0
    for rows in batches:
        flipped = near.flips(rows)
        row = np.array(rows[flipped.argmax()])
        tried += len(rows)
        if flipped.any():
            break
    return row, tried


def _pictures(
    search: PictureSearch, point: FloatArray, perturbation: Perturbation, draws: Iterator[FloatArray]
) -> Pictures:
    x = search.near.x
    clipped = []

    def picture(pixels: Pixels) -> Picture:
        return Picture(pixels, search.near.name(search.rows(pixels)))

    def along(step: FloatArray) -> list[FloatArray]:
        return [
            perturbation.project(x[None], (x + longer)[None], swaps=True)[0]
            for longer in search.stretched(step)
        ]

    def pictured(rows: FloatArray) -> FloatArray:
        clipped.append(search.clips(rows))
        return search.rows(search.pixels(rows))

    # These rows are so near to a boundary that rounding alone may take them over it.
    original = search.first([x, *along(x - point)], changed=False)
    adversarial = search.first(along(point - x), changed=True)
    noisy, tried = _flipping(search.near, map(pictured, draws))
    return Pictures(
        shades=search.shades,
        original=picture(original),
        adversarial=picture(adversarial),
        distance=float(perturbation.length((search.rows(adversarial) - search.rows(original))[None])[0]),
        noisy=None if noisy is None else picture(search.pixels(noisy[None])[0]),
        draws=tried,
        clipped=any(clipped),
    )
