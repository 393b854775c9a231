"""The bounds that 8-bit images have without being told."""

import numpy as np

from elbowroom._data import Bounds, Dataset
from elbowroom._errors import InputError, option
from elbowroom._style import count


def clips_noise(clip: bool | None, box: Bounds | None, data: Dataset) -> bool:
    """Whether noisy inputs are clipped, where a call has one set of bounds for attacks and for noise.

    By default images are, since values outside their range make no image. Other rows are only on request.
    """
    if clip and box is None:
        raise InputError(f"Clipping needs bounds. Pass them, such as {option('bounds', (0, 1))}.")
    return data.is_image if clip is None else bool(clip)


def note_on_range(data: Dataset, points: np.ndarray) -> tuple[str, ...]:
    """For points that had no bounds: whether they leave the [0, 1] that holds all the data."""
    outside = int(((points < 0) | (points > 1)).reshape(len(points), -1).any(axis=1).sum())
    if not outside or not all(block.min() >= 0 and block.max() <= 1 for _, block in data.blocks()):
        return ()
    note = (
        f"The data lies in [0, 1], but the points of {count(outside, 'row')} leave it, which may understate "
        f"the distances. To keep them inside, pass {option('bounds', (0, 1))}."
    )
    return (note,)
