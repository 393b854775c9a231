"""The options that choose a kind of noise."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Group, Parameter

from elbowroom._cli.flags import read_array
from elbowroom._errors import InputError

if TYPE_CHECKING:
    from elbowroom._noise import Noise


@Parameter(name="*", group=Group("Noise", sort_key=0))
@dataclass(frozen=True)
class NoiseOptions:
    noise: Literal["gaussian", "uniform", "signal", "shot"] = "gaussian"
    """Uniform noise fills the ball of --norm. Signal and shot noise have a variance proportional to x."""
    flip_probability: float = 0.015
    """How often noise of the reported radius changes the prediction."""
    covariance: Path | None = None
    """For gaussian: a .npy file with d variances or a d x d matrix. The default is I/d."""
    factor: Path | None = None
    """For gaussian: a .npy file with a d x k matrix F, for the covariance F F'."""
    signal_threshold: float | None = None
    """For signal: values below this get no noise."""

    def build(self, norm: str) -> "Noise":
        from elbowroom._noise import Gaussian, ShotNoise, SignalGaussian, UniformBall

        files = {name: path for name in ("covariance", "factor") if (path := getattr(self, name))}
        if files and self.noise != "gaussian":
            raise InputError(f"--{next(iter(files))} is for --noise gaussian, but the noise is {self.noise}.")
        if (self.signal_threshold is None) == (self.noise == "signal"):
            raise InputError("--noise signal and --signal-threshold, such as 0.5, go together. Pass both.")
        if self.signal_threshold is not None:
            return SignalGaussian(self.signal_threshold)
        if self.noise == "gaussian":
            return Gaussian(**{name: read_array(f"--{name}", path) for name, path in files.items()})
        return UniformBall(norm) if self.noise == "uniform" else ShotNoise()
