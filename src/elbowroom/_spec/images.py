"""The bounds that 8-bit images have without being told."""

import math

import numpy as np

from elbowroom._data import Bounds, BoundsLike, Dataset
from elbowroom._errors import InputError, option, warn
from elbowroom._style import count


def _is_8_bit(data: Dataset) -> bool:
    return data.features.dtype == np.uint8 and data.divisor == 255


def image_bounds(data: Dataset, bounds: BoundsLike) -> tuple[Bounds | None, tuple[str, ...]]:
    """The checked bounds, which are [0, 1] for 8-bit images unless some are given; and a note if so."""
    if bounds is None and _is_8_bit(data):
        lifted = option("bounds", (-math.inf, math.inf))
        note = f"Adversarial images are kept inside [0, 1]. To lift that, pass {lifted}."
        return Bounds(np.zeros(1), np.ones(1)), (note,)
    box = Bounds.of(bounds, data)
    return box if box is not None and np.isfinite([*box.lower, *box.upper]).any() else None, ()


def clipping_bounds(box: Bounds | None, clip: bool) -> Bounds | None:
    """What noisy inputs are clipped to, where a call has one set of bounds for attacks and for noise."""
    if clip and box is None:
        raise InputError(f"Clipping needs bounds. Pass them, such as {option('bounds', (0, 1))}.")
    return box if clip else None


def note_on_range(data: Dataset, points: np.ndarray) -> tuple[str, ...]:
    """For points that had no bounds: whether they leave the [0, 1] that holds all the data."""
    outside = int(((points < 0) | (points > 1)).reshape(len(points), -1).any(axis=1).sum())
    if not outside or not all(block.min() >= 0 and block.max() <= 1 for _, block in data.blocks()):
        return ()
    note = (
        f"The data lies in [0, 1], but the points of {count(outside, 'row')} leave it, which may understate "
        f"the distances. To keep them inside, pass {option('bounds', (0, 1))}."
    )
    return (warn(note) if _is_8_bit(data) else note,)
