"""What the data's own values say of their scale: standard deviations, ranges, and the [0, 1] of images."""

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._data import EMPTY, Bounds, Dataset
from elbowroom._errors import InputError, option
from elbowroom._style import count


def standard_deviations(data: Dataset) -> FloatArray:
    """Each feature's, over its filled cells and in the data's own units. It is 0 where they are all alike."""
    low, high = observed_range(data)
    origin = np.where(np.isfinite(low), low, 0)  # keeps a large offset out of the squares
    n, total, squares = np.zeros((3, data.n_features))
    for _, block in data.blocks():
        values = np.where(block == EMPTY, 0, block - origin)
        n += np.sum(block != EMPTY, axis=0)
        total += values.sum(axis=0)
        squares += np.square(values).sum(axis=0)
    n = np.maximum(n, 1)
    scaled = np.where(high > low, np.sqrt(np.maximum(squares / n - (total / n) ** 2, 0)), 0)
    return scaled if data.spread is None else scaled * np.ravel(data.spread)


def observed_range(data: Dataset) -> tuple[FloatArray, FloatArray]:
    """Each feature's least and greatest value; inf and -inf where every cell is empty."""
    low, high = np.full(data.n_features, np.inf), np.full(data.n_features, -np.inf)
    for _, block in data.blocks():
        low = np.minimum(low, block.min(axis=0, where=block != EMPTY, initial=np.inf))
        high = np.maximum(high, block.max(axis=0, where=block != EMPTY, initial=-np.inf))
    return low, high


def observed_bounds(data: Dataset) -> Bounds:
    """The box that just holds a table's numbers."""
    low, high = observed_range(data)
    free = data.coded | data.fixed | (low > high)
    return Bounds(np.where(free, -np.inf, low), np.where(free, np.inf, high), observed=True)


def clips_noise(clip: bool | None, box: Bounds | None, data: Dataset) -> bool:
    """Whether noisy inputs are clipped, where a call has one set of bounds for attacks and for noise.

    By default images are, since values outside their range make no image. Other rows are only on request.
    """
    if clip and box is None:
        raise InputError(f"Clipping needs bounds. Pass them, such as {option('bounds', (0, 1))}.")
    return data.is_image if clip is None else bool(clip)


def note_on_range(data: Dataset, points: np.ndarray) -> tuple[str, ...]:
    """For points that had no bounds: whether they leave the [0, 1] that holds all the data."""
    flat = points.reshape(len(points), -1)
    outside = sum(int(((flat[rows] < 0) | (flat[rows] > 1)).any(axis=1).sum()) for rows in data.slices())
    if not outside or not all(block.min() >= 0 and block.max() <= 1 for _, block in data.blocks()):
        return ()
    note = (
        f"The data lies in [0, 1], but the points of {count(outside, 'row')} leave it, which may understate "
        f"the distances. To keep them inside, pass {option('bounds', (0, 1))}."
    )
    return (note,)
