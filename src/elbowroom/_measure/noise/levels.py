"""Levels of noise, in an engineer's units or as a radius."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import numbers
from elbowroom._arrays import FloatArray
from elbowroom._errors import InputError, option
from elbowroom._results.records import Record
from elbowroom._style import figure

UNITS = ("snr_db", "noise_sd", "radius")
_NAMES = {"snr_db": "{} dB", "noise_sd": "sd {}", "radius": "radius {}"}


def decibels(signal: Any, noise: Any) -> Any:
    """The signal-to-noise ratio, from the root mean square of each.

    >>> float(decibels(2.0, 0.2))
    20.0
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return 20 * np.log10(np.divide(signal, noise))


@dataclass(frozen=True, eq=False)
class Levels(Record):
    """`values`, in the `unit` that they were asked in: "snr_db", "noise_sd" or "radius"."""

    unit: str
    values: FloatArray

    @staticmethod
    def of(snr_db: Any, noise_sd: Any, radius: Any) -> "Levels | None":
        """Check a public function's arguments. None if no level is given."""
        given = {u: v for u, v in zip(UNITS, (snr_db, noise_sd, radius), strict=True) if v is not None}
        if len(given) > 1:
            raise InputError(f"{' and '.join(map(option, given))} each set the noise's level. Give one.")
        if not given:
            return None
        ((unit, values),) = given.items()
        levels = Levels(unit, np.array(numbers(unit, values)))
        bad = levels.values[(levels.loudness < 0) | np.isinf(levels.loudness)]
        if len(bad):
            needed = "above -inf" if unit == "snr_db" else "finite and at least 0"
            raise InputError(f"{option(unit)} is {bad[0]:g}, but must be {needed}.")
        return levels

    @property
    def loudness(self) -> FloatArray:
        """In proportion to the noise's amplitude."""
        with np.errstate(over="ignore"):
            return 10 ** (-self.values / 20) if self.unit == "snr_db" else self.values

    def radii(self, signal: float, feature_sd: float) -> FloatArray:
        """For a row of this root mean square, and noise with this standard deviation at radius 1."""
        if self.unit == "radius":
            return self.values
        if feature_sd == 0:
            return np.full(len(self.values), np.nan)
        return self.loudness * (signal if self.unit == "snr_db" else 1) / feature_sd

    def named(self, level: float) -> str:
        """A level, as a table's cell or inside a sentence."""
        return _NAMES[self.unit].format(figure(level))

    @property
    def names(self) -> list[str]:
        return [*map(self.named, self.values)]
