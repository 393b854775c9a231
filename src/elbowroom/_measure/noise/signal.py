"""The signal in a signal-to-noise ratio: a row's movable numbers, with or without their offset.

A table's offset is each column's mean. A trace's is each channel's mean over the row itself, which is what
AC coupling removes, and an image's is its own mean.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._errors import InputError, on_command_line, option
from elbowroom._measure.noise.levels import Levels
from elbowroom._spec import Rules
from elbowroom._spec.space import movable_cells
from elbowroom._style import percent

_NEARLY_ALL = 0.9  # of the power: from here, counting the offset moves every ratio by 10 dB or more
_SHORTEST_TRACE = 16  # the mean of fewer values takes a good part of the signal with it
_LEAST_IMAGE_SIDE = 8
_ROUNDING = 1e-24  # of the power: float64 leaves this much of a constant after subtracting its mean


@dataclass(frozen=True, eq=False)
class Signal:
    """Without `column_means` or `channels`, the offset counts as signal.

    Attributes:
        unit: For each feature, the change that counts as 1.
        column_means: A table's offset.
        channels: For each feature of a trace, the number of its channel.
        assumed: The offset's share of the power, if it is left out although nobody asked for that.
    """

    unit: FloatArray
    column_means: FloatArray | None = None
    channels: IntArray | None = None
    assumed: float | None = field(default=None, compare=False)

    @staticmethod
    def of(data: Dataset, rules: Rules | None, centre: bool | None) -> "Signal":
        """As `centre` says. By default, centre a table in spreads, and rows that are nearly all offset."""
        if centre not in (None, True, False):
            raise InputError(f"{option('centre')} is {centre!r}, but must be True or False.")
        whole = Signal(np.ones(data.n_features) if rules is None else rules.unit)
        if centre is not None and not centre:
            return whole
        if _looks_like_images(data):
            return replace(whole, channels=np.zeros(data.n_features, np.int64)) if centre else whole
        centred = _centred(whole, data, rules)
        total = whole._power(data, rules)
        left = centred._power(data, rules)
        if left <= _ROUNDING * total:
            if centre:
                raise InputError(
                    f"Without their offset, the rows of {data.name} hold no signal. Measure rows that vary, "
                    f"or give the level as {option('noise_sd')}."
                )
            return whole
        if centre or (rules is not None and rules.in_spreads):
            return centred
        share = 1 - left / total
        return replace(centred, assumed=share) if share >= _NEARLY_ALL else whole

    @property
    def centred(self) -> bool:
        return self.column_means is not None or self.channels is not None

    @property
    def notes(self) -> tuple[str, ...]:
        if self.assumed is None:
            return ()
        return (f"{self._cause}, so the rows were centred for every signal-to-noise ratio.",)

    def require_settled(self, levels: Levels) -> None:
        """Refuse to set a level in decibels where the offset decides what they mean."""
        if self.assumed is not None and levels.unit == "snr_db":
            lifted = "--no-centre" if on_command_line.get() else "centre=False"
            raise InputError(
                f"{self._cause}, so noise that is scaled to their mean square would drown what varies. Pass "
                f"{option('centre', True)} to leave the offset out of the signal, or {lifted} to count it."
            )

    @property
    def _cause(self) -> str:
        assert self.assumed is not None
        return f"A constant offset holds {percent(self.assumed)} of the rows' power"

    def values(self, x: FloatArray, free: BoolArray) -> FloatArray:
        """The signal in (n, features) rows, in the features' units, and 0 in cells that are not `free`."""
        if self.column_means is not None:
            x = x - self.column_means
        values = np.where(free, x / self.unit, 0)
        if self.channels is None:
            return values
        width = self.channels.max() + 1
        group = (width * np.arange(len(x))[:, None] + self.channels).ravel()
        means = np.bincount(group, values.ravel()) / np.bincount(group, free.ravel()).clip(1)
        return np.where(free, values - means[group].reshape(x.shape), 0)

    def rms(self, row: FloatArray, free: BoolArray) -> float:
        """The root mean square of one row's signal."""
        if not free.any():
            return math.nan
        return math.sqrt(np.mean(self.values(row[None], free[None])[0, free] ** 2))

    def _power(self, data: Dataset, rules: Rules | None) -> float:
        return sum(float(np.sum(self.values(x, movable_cells(rules, x)) ** 2)) for _, x in data.blocks())


def _looks_like_images(data: Dataset) -> bool:
    """Photographs, or floats that are shaped and scaled like them. Their brightness is part of the signal."""
    if data.is_image:
        return True
    if sum(side >= _LEAST_IMAGE_SIDE for side in data.sample_shape) != 2:
        return False
    first = data.read(slice(1))
    return bool(first.min() >= 0 and first.max() <= (1 if len(data.sample_shape) == 2 else 255))


def _centred(whole: Signal, data: Dataset, rules: Rules | None) -> Signal:
    """The signal without its offset. A trace runs along a row's longest axis."""
    shape = data.sample_shape
    time = int(np.argmax(shape))
    channels = np.arange(data.n_features // shape[time]).reshape(*shape[:time], 1, *shape[time + 1 :])
    trace = replace(whole, channels=np.broadcast_to(channels, shape).ravel())
    means = _column_means(data, rules)
    table = replace(whole, column_means=means)
    if data.feature_names or shape[time] < _SHORTEST_TRACE or (rules is not None and rules.in_spreads):
        return table
    # A long array may be either. Only a table's means jump from each column to the next, and explain more.
    if len(shape) > 1 or np.mean(np.diff(means) ** 2) <= means.var():
        return trace
    by_chance = 1 - 1 / len(data)  # the means of a few rows take this much of any power
    return table if table._power(data, rules) < by_chance * trace._power(data, rules) / 2 else trace


def _column_means(data: Dataset, rules: Rules | None) -> FloatArray:
    sums, counts = np.zeros((2, data.n_features))
    for _, x in data.blocks():
        free = movable_cells(rules, x)
        sums += np.where(free, x, 0).sum(axis=0)
        counts += free.sum(axis=0)
    return sums / counts.clip(1)
