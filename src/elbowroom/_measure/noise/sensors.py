"""Noise as a sensor makes it: a level for each channel, or the user's own recordings.

Both are given in the data's units, and depend on how a row is laid out. So each is first fitted to the data.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elbowroom._arguments import numbers
from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Dataset, as_dataset, is_raw
from elbowroom._errors import InputError, warn
from elbowroom._measure.noise.distributions import Distribution, Normal, Recorded
from elbowroom._measure.noise.kinds import Noise
from elbowroom._measure.noise.signal import Signal
from elbowroom._style import count, enumerated, figure, percent

_STEADY_SHARE = 0.5  # of a recording's power: beyond it, the recording is more offset than noise
_ENOUGH_WINDOWS = 20  # with fewer, noise that has no offset can seem to have one


@dataclass(frozen=True)
class ChannelNoise(Noise):
    """Independent Gaussian noise with one level for each channel.

    Args:
        sd: Each channel's standard deviation at radius 1, in the data's units before any rescaling. Without
            it, each channel's noise follows that channel's own root mean square in the row, so that a
            signal-to-noise ratio holds in every channel.
        axis: The axis of a row that holds the channels, counted from 0. By default it is the one with an
            entry for each `sd` or, without `sd`, the shortest.

    >>> from elbowroom import LinearModel, flip_probability
    >>> model, rows = LinearModel([1.0, 0.0, 0.0, 0.0, 0.0, 0.0]), np.ones((1, 2, 3))
    >>> flip_probability(model, rows, noise=ChannelNoise([1, 50]), radius=1).flip_probability.round(4)
    array([0.1587])
    """

    sd: Any = None
    axis: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.sd is not None:
            object.__setattr__(self, "sd", tuple(numbers("channel_sd", np.ravel(self.sd))))
            if min(self.sd) < 0 or not 0 < max(self.sd) < math.inf:
                raise InputError(
                    f"The channels' standard deviations are {self.sd}, but must be finite and at least 0, "
                    "and one must be positive."
                )

    def at(self, x: FloatArray) -> Distribution | None:
        """The distribution at one row, in its own shape."""
        return self._fitted(Dataset(x[None]), Signal(np.ones(x.size))).at(x.ravel())

    def _fitted(self, data: Dataset, signal: Signal) -> Noise:
        shape = data.sample_shape
        size = min(shape) if self.sd is None else len(self.sd)
        axes = [axis for axis, length in enumerate(shape) if length == size]
        if self.axis is not None:
            if self.axis not in range(-len(shape), len(shape)):
                raise InputError(f"The channels' axis is {self.axis}, but a row has the shape {shape}.")
            axis = self.axis % len(shape)
            axes = [axis] if self.sd is None or axis in axes else []
        if not axes:
            where = "" if self.axis is None else f", with the channels on axis {self.axis}"
            raise InputError(
                f"The noise has {count(size, 'channel')}, but a row has the shape {shape}{where}."
            )
        if len(axes) > 1:
            raise InputError(
                f"A row has the shape {shape}, so its channels could be on axis "
                f"{' or '.join(map(str, axes))}. Give the axis that holds them."
            )
        return _Channels(self.sd, axes[0], shape, _gain(data, signal), signal)


@dataclass(frozen=True, eq=False)
class _Channels(Noise):
    sd: tuple[float, ...] | None
    axis: int
    shape: tuple[int, ...]
    gain: FloatArray
    signal: Signal

    def __str__(self) -> str:
        if self.sd is None:
            channels = count(self.shape[self.axis], "channel")
            return f"Gaussian noise in proportion to the signal in each of {channels}"
        return f"Gaussian noise by channel ({enumerated([*map(figure, self.sd)])} at radius 1)"

    def at(self, x: FloatArray) -> Normal | None:
        return self._among(x, np.ones(x.size, bool))

    def _among(self, x: FloatArray, free: BoolArray) -> Normal | None:
        channel = (np.flatnonzero(free) // math.prod(self.shape[self.axis + 1 :])) % self.shape[self.axis]
        if self.sd is not None:
            return Normal(np.array(self.sd)[channel] * self.gain[free])
        values = self.signal.values(x[None], free[None])[0, free]
        power = np.bincount(channel, values**2)[channel] / np.bincount(channel)[channel]
        return Normal(np.sqrt(power / power.sum())) if power.any() else None


@dataclass(frozen=True, eq=False)
class RecordedNoise(Noise):
    """Noise drawn from the user's own recordings. At radius 1 it is added as it was recorded.

    Each draw is one recording, or a random window of a longer one, so it keeps its spectrum, its spikes and
    the correlation between its channels. Nothing is subtracted: remove any offset that is not noise.

    Args:
        samples: (recordings, ...), each shaped like a row, in the data's units before any rescaling. A
            recording may run on along a row's longest axis, to twice its length or more; one such recording
            needs no first axis. A table's columns are matched by name.

    >>> from elbowroom import LinearModel, flip_probability
    >>> spikes = RecordedNoise([[0.0], [0.1], [-0.1], [-5.0]])
    >>> flip_probability(LinearModel([1.0]), [[1.0]], noise=spikes, radius=1).flip_probability.round(2)
    array([0.25])
    """

    samples: Any

    def __post_init__(self) -> None:
        samples = as_dataset(self.samples)
        if samples.name == "data":
            samples = replace(samples, name="The recording")
        if is_raw(samples.columns):
            raise InputError(f"{samples.name} has words, dates or empty cells, but noise must be numbers.")
        if not samples.read().any():
            raise InputError(f"{samples.name} is zero throughout, so it holds no noise.")
        object.__setattr__(self, "samples", samples)

    def at(self, x: FloatArray) -> Recorded:
        """The distribution at one row, in its own shape."""
        return self._fitted(Dataset(x[None]), Signal(np.ones(x.size))).whole

    def _fitted(self, data: Dataset, signal: Signal) -> "_Windows":
        values = _laid_out(self.samples, data)
        shape = data.sample_shape
        time = int(np.argmax(shape))
        # A window is a fixed pattern of positions in the flat recordings, moved to one of the starts.
        strides = np.cumprod((1, *values.shape[:1:-1]))[::-1]
        pattern = strides @ np.indices(shape).reshape(len(shape), -1)
        shifts = strides[time] * np.arange(values.shape[1 + time] - shape[time] + 1)
        starts = (values[0].size * np.arange(len(values))[:, None] + shifts).ravel()
        whole = Recorded.of(values.ravel(), starts, pattern, _gain(data, signal))
        note = (
            f"Noise is drawn from {_sources(len(values), len(starts))}. No interval allows for noise that "
            "the recordings missed."
        )
        if len(starts) < _ENOUGH_WINDOWS or whole.steady_share <= _STEADY_SHARE:
            return _Windows(whole, (note,))
        offset = f"{percent(whole.steady_share, 0)} of the recorded noise's power is a constant offset"
        if _rows_have_offset(data, whole):
            raise InputError(
                f"{offset} that the rows of {data.name} have already, as with gravity, so it would count "
                "twice. Subtract each channel's mean from the recording."
            )
        return _Windows(whole, (note, warn(f"{offset}. The rows lack it, so it is added to each as a bias.")))


def _rows_have_offset(data: Dataset, noise: Recorded) -> bool:
    """Whether the rows' mean, along the recording's offset, is nearer to that offset than to zero."""
    along = sum(float((data.unscaled(x) @ (noise.gain * noise.mean)).sum()) for _, x in data.blocks())
    return along / len(data) > float(noise.mean @ noise.mean) / 2


@dataclass(frozen=True, eq=False)
class _Windows(Noise):
    whole: Recorded
    _notes: tuple[str, ...] = ()
    _smooth = False

    def __str__(self) -> str:
        return "recorded noise"

    def at(self, x: FloatArray) -> Recorded:
        return self.whole

    def _among(self, x: FloatArray, free: BoolArray) -> Recorded:
        return self.whole.among(free)


def _sources(recordings: int, windows: int) -> str:
    if windows == recordings:
        return count(recordings, "recording")
    return f"{count(windows, 'window')} of {count(recordings, 'recording')}"


def _laid_out(samples: Dataset, data: Dataset) -> FloatArray:
    """(recordings, ...), with the axes of a row."""
    values = samples.read()
    shape = data.sample_shape
    if samples.feature_names and data.feature_names:
        return _by_name(values, samples.feature_names, data)
    values = values.reshape(samples.features.shape)
    if values.shape[1:] in (shape, (data.n_features,)) or values.shape[1:] + shape == (1,):
        return values.reshape(-1, *shape)
    time = int(np.argmax(shape))

    def fits(recording: tuple[int, ...]) -> bool:
        if data.columns or recording[:time] + recording[time + 1 :] != shape[:time] + shape[time + 1 :]:
            return recording == shape
        # A recording that is only a little too long has a stray column, such as a time stamp.
        return recording == shape or (len(recording) == len(shape) and recording[time] >= 2 * shape[time])

    # A file has a line for each instant, whichever way round the rows are.
    for recordings in (values, values[None], values.T[None] if values.ndim == 2 else values):
        if fits(recordings.shape[1:]):
            return np.ascontiguousarray(recordings)
    raise InputError(
        f"The recorded noise has the shape {values.shape}, but each recording must have the shape of a row, "
        f"{shape}"
        + ("." if data.columns else f", or be at least twice as long along that shape's axis {time}.")
    )


def _by_name(values: FloatArray, names: tuple[str, ...], data: Dataset) -> FloatArray:
    wanted = np.flatnonzero(~data.coded)
    if missing := [name for j in wanted if (name := data.feature_name(j)) not in names]:
        raise InputError(
            f"The recorded noise has no column for {enumerated(missing)}. For a column without noise, add "
            "one of zeros."
        )
    table = np.zeros((len(values), data.n_features))
    table[:, wanted] = values[:, [names.index(data.feature_name(j)) for j in wanted]]
    return table


def _gain(data: Dataset, signal: Signal) -> FloatArray:
    """From the data's own units to those in which noise is drawn."""
    if data.spread is None:
        return 1 / signal.unit
    return 1 / (signal.unit * np.ravel(data.spread))
