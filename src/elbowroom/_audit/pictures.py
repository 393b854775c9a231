"""Rows as 8-bit pictures, each with the model's answer to those very pixels.

Rounding and clipping often undo a change that sits on the boundary, so a picture is sought for itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Dataset, rescaled
from elbowroom._models import Classifier, answers_or, label_key
from elbowroom._results.records import Record
from elbowroom._style import enumerated

Pixels = NDArray[np.uint8]

_WHITE = 255
_LEAST_SIDE = 4
# A step is stretched by at most this, or until its largest entry spans this many levels.
_STRETCH = 8
_STRETCHES = 48  # lengths that are tried


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether rows are grey or RGB images, with channels first or last.

    >>> is_image((1, 28, 28)), is_image((32, 32, 3)), is_image((784, 1)), is_image((8, 16, 16))
    (True, True, False, False)
    """
    sides = upright(np.broadcast_to(0.0, shape)).shape
    return len(sides) > 1 and sides[2:] in ((), (3,)) and min(sides[:2]) >= _LEAST_SIDE


def upright(values: NDArray[np.generic]) -> NDArray[np.generic]:
    values = values.squeeze()
    return np.moveaxis(values, 0, -1) if values.ndim == 3 and len(values) == 3 else values


@dataclass(frozen=True, eq=False)
class PixelRange(Record, saved_as="Shades"):
    """The values that a picture shows as black and as white, with any rescaling undone."""

    black: float
    white: float

    @staticmethod
    def of(values: FloatArray) -> "PixelRange":
        """The usual range that holds the values, so that 8-bit images are shown as they are."""
        least, most = float(values.min()), float(values.max())
        if least >= -1e-6 and most <= 1 + 1e-6:
            return PixelRange(0, 1)
        if least >= 0 and _WHITE / 2 < most <= _WHITE:
            return PixelRange(0, _WHITE)
        return PixelRange(least, most if most > least else least + 1)

    def levels(self, values: FloatArray) -> FloatArray:
        return _WHITE * (values - self.black) / (self.white - self.black)

    def pixels(self, values: FloatArray) -> Pixels:
        return np.rint(self.levels(values).clip(0, _WHITE)).astype(np.uint8)

    def values(self, pixels: Pixels) -> FloatArray:
        return self.black + (self.white - self.black) * pixels.astype(np.float64) / _WHITE


@dataclass(frozen=True, eq=False)
class Picture(Record):
    """Flat `pixels`, and the name of the class that the model gives them."""

    pixels: Pixels
    predicted: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Pictures(Record):
    """An example as the report shows it.

    Attributes:
        distance: From the first picture to the adversarial one. Whole levels make it longer than the least.
        draws: How many noisy pictures were tried.
        clipped: Whether the noise, as it was measured, went beyond black or white.
    """

    shades: PixelRange
    original: Picture
    adversarial: Picture
    distance: float
    noisy: Picture | None
    draws: int
    clipped: bool


def answer_name(model: Classifier, answer: Any) -> str:
    """What one decoded answer is called: a class by its name, or a regressor's values or tags as numbers."""
    if answer is None:
        return "none"
    if model.criterion.on_classes:
        return model.class_names.get(label_key(answer), str(answer))
    return enumerated([f"{value:.6g}" for value in np.ravel(answer)])


class Neighbourhood:
    """The model's answers to points made from one row, `x`."""

    def __init__(self, model: Classifier, x: FloatArray) -> None:
        self.model = model
        self.x = x
        self._failure = model.criterion.failure_set(model, model.predict(x[None])).on_host()

    def _answers(self, points: FloatArray) -> Any:
        return answers_or(self.model.blank, self.model.predict, points, self.x)[0]

    def flips(self, points: FloatArray) -> BoolArray:
        """Which points change the prediction. One that the model refuses does not."""
        return np.asarray(self._failure.contains(self._answers(points)[None])[0])

    def name(self, point: FloatArray) -> str:
        return answer_name(self.model, self.model.decode(self._answers(point[None]))[0])


@dataclass(frozen=True)
class PictureSearch:
    """Finds pictures near one row. `rows` and `pixels` convert between the data's values and levels."""

    near: Neighbourhood
    data: Dataset
    shades: PixelRange

    def rows(self, pixels: Pixels) -> FloatArray:
        return rescaled(self.shades.values(pixels), self.data.offset, self.data.spread)

    def pixels(self, rows: FloatArray) -> Pixels:
        return self.shades.pixels(self.data.unscaled(rows))

    def clips(self, rows: FloatArray) -> bool:
        levels = self.shades.levels(self.data.unscaled(rows))
        return bool(levels.min() < -0.5 or levels.max() > _WHITE + 0.5)

    def stretched(self, step: FloatArray) -> list[FloatArray]:
        """Ever longer multiples of a step."""
        ends = self.shades.levels(self.data.unscaled(self.near.x + np.outer([0, 1], step)))
        largest = np.abs(ends[1] - ends[0]).max() or 1.0
        least = max(1, 0.5 / largest)  # half a level is the least that shows
        most = _STRETCH / min(1, largest)
        return [size * step for size in np.geomspace(least, most, _STRETCHES)]

    def first(self, rows: list[FloatArray], *, changed: bool) -> Pixels:
        """The first of the rows whose picture has a `changed` prediction, or the same; or else the first."""
        for row in rows:
            pixels = self.pixels(row[None])[0]
            # Each is asked for alone, as a reader of the report would.
            if self.near.flips(self.rows(pixels)[None])[0] == changed:
                return pixels
        return self.pixels(rows[0][None])[0]
