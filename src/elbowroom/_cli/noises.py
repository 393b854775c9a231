"""The options that choose a kind of noise, and its levels."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from elbowroom._cli.flags import SEVERAL, Flag, read_array
from elbowroom._errors import InputError, option

if TYPE_CHECKING:
    from elbowroom._measure.noise import Noise

_GROUP = Parameter(name="*", group=Group("Noise", sort_key=0))
# Each flag that belongs to one kind of noise.
_KINDS = {"covariance": "gaussian", "factor": "gaussian", "channel_sd": "channel", "channel_axis": "channel"}


@dataclass(frozen=True)
class _Kind:
    noise: Literal["gaussian", "uniform", "signal", "shot", "channel", "recorded"] = "gaussian"
    """Uniform noise fills the ball of --norm. Signal and shot noise have a variance proportional to x."""
    covariance: Path | None = None
    """For gaussian: a .npy file with d variances or a d x d matrix. The default is I/d."""
    factor: Path | None = None
    """For gaussian: a .npy file with a d x k matrix F, for the covariance F F'."""
    signal_threshold: float | None = None
    """For signal: values below this get no noise."""
    channel_sd: Annotated[list[float] | None, SEVERAL] = None
    """For channel: each one's standard deviation at radius 1. By default it follows the channel's signal."""
    channel_axis: int | None = None
    """For channel: the axis of a row that holds them, from 0, if its shape does not tell."""
    recording: Path | None = None
    """For recorded: a data file of noise alone, shaped like the rows or longer. Radius 1 adds it as it is."""

    def build(self, norm: str | None) -> "Noise":
        import elbowroom as er

        for name, kind in _KINDS.items():
            if getattr(self, name) is not None and self.noise != kind:
                raise InputError(f"{option(name)} is for --noise {kind}, but the noise is {self.noise}.")
        if (self.signal_threshold is None) == (self.noise == "signal"):
            raise InputError("--noise signal and --signal-threshold, such as 0.5, go together. Pass both.")
        if (self.recording is None) == (self.noise == "recorded"):
            raise InputError("--noise recorded and --recording FILE go together. Pass both.")
        if self.signal_threshold is not None:
            return er.SignalGaussian(self.signal_threshold)
        if self.recording is not None:
            return er.RecordedNoise(er.load_data(self.recording))
        if self.noise == "channel":
            return er.ChannelNoise(self.channel_sd, axis=self.channel_axis)
        if self.noise == "gaussian":
            files = {name: path for name in ("covariance", "factor") if (path := getattr(self, name))}
            return er.Gaussian(**{name: read_array(f"--{name}", path) for name, path in files.items()})
        if self.noise == "uniform":
            return er.UniformBall(2 if norm is None else norm)
        return er.ShotNoise()


@_GROUP
@dataclass(frozen=True)
class NoiseOptions(_Kind):
    flip_probability: float = 0.015
    """How often noise of the reported radius changes the prediction."""


@_GROUP
@dataclass(frozen=True)
class NoiseLevels(_Kind):
    snr_db: Annotated[list[float] | None, SEVERAL] = None
    """Measure accuracy under noise at these signal-to-noise ratios, against each row's mean square."""
    noise_sd: Annotated[list[str] | None, SEVERAL] = None
    """Or at these standard deviations in each feature, such as 0.1 or 8/255."""
    radius: Annotated[list[str] | None, SEVERAL] = None
    """Or at these scales of the noise."""
    centre: Annotated[bool | None, Parameter(negative="--no-centre", show_default=False)] = None
    """Whether the signal in a ratio leaves out its offset. Needed where that is nearly all of the power."""
    clip: Flag = False
    """Clip noisy inputs to the bounds. 8-bit images are in any case, unless their bounds are lifted."""

    @property
    def clipping(self) -> bool | None:
        """The library's `clip`, whose default is None."""
        return True if self.clip else None

    def settings(self, norm: str | None) -> dict[str, Any]:
        """The arguments that give the noise and its levels; none if no level is asked for."""
        levels = {
            name: getattr(self, name) for name in ("snr_db", "noise_sd", "radius") if getattr(self, name)
        }
        if levels:
            return levels | {"noise": self.build(norm), "centre": self.centre}
        if self != NoiseLevels():
            raise InputError("The noise needs a level. Pass --snr-db, --noise-sd or --radius.")
        return {}
