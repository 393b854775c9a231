"""The kinds of noise that users choose from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from elbowroom._arguments import number
from elbowroom._arrays import BoolArray, FloatArray, to_numpy
from elbowroom._data import Dataset
from elbowroom._errors import InputError
from elbowroom._measure.noise.distributions import Ball, Distribution, Normal
from elbowroom._measure.noise.signal import Signal
from elbowroom._norm import Norm, NormLike


class Noise(ABC):
    """A unit-scale perturbation v. Noise of radius a takes an input x to x + a v.

    Its kinds are `Gaussian`, `UniformBall`, `SignalGaussian`, `ShotNoise`, `ChannelNoise` and
    `RecordedNoise`.

    >>> isinstance(UniformBall("inf"), Noise)
    True
    """

    _notes: tuple[str, ...] = ()
    _smooth = True  # whether v changes gradually with its normals, as importance sampling and theory need

    @property
    def norm(self) -> Norm:
        """The norm of the adversarial distance that the theory compares this noise with."""
        return Norm(2)

    @abstractmethod
    def at(self, x: FloatArray) -> Distribution | None:
        """The distribution of v at one input.

        Args:
            x: One row, flat.

        Returns:
            An object whose `draw(rng, n)` gives n draws of v; or None where the noise is undefined.

        >>> UniformBall(1).at(np.zeros(3)).draw(np.random.default_rng(0), 5).shape
        (5, 3)
        """

    def _among(self, x: FloatArray, free: BoolArray) -> Distribution | None:
        """The distribution over the `free` features of x alone."""
        return self.at(x[free])

    def _fitted(self, data: Dataset, signal: Signal) -> "Noise":
        """The same noise, for flat rows of this data."""
        return self


@dataclass(frozen=True)
class UniformBall(Noise):
    """v uniform in {||v||_p <= 1}, for any p in [1, inf].

    Attributes:
        p: The ball's norm.

    >>> print(UniformBall("inf"))
    uniform noise in the l-inf ball
    """

    p: NormLike = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", Norm.of(self.p).p)

    def __str__(self) -> str:
        return f"uniform noise in the {self.norm} ball"

    @property
    def norm(self) -> Norm:
        return Norm.of(self.p)

    def at(self, x: FloatArray) -> Ball:
        return Ball(self.norm, x.size)


@dataclass(frozen=True, eq=False)
class Gaussian(Noise):
    """v ~ N(0, Sigma). By default Sigma = I/d, whose trace is 1; a given Sigma is not rescaled.

    Attributes:
        covariance: A variance for all features; (d,) variances; a (d, d) matrix, which may be singular; or
            a function from a flat input (d,) to one of these, or to None where the noise is undefined.
        factor: (d, k), for the low-rank Sigma = factor @ factor.T.

    >>> round(Gaussian([0.8, 0.2]).at(np.zeros(2)).top_eigenvalue, 6)
    0.8
    """

    covariance: Any = None
    factor: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.covariance is not None and self.factor is not None:
            raise InputError("Gaussian got both a covariance and a factor. Give one of them.")
        _ = self._root  # a bad matrix is reported where it is given

    def __str__(self) -> str:
        if callable(self.covariance):
            return "Gaussian noise of input-dependent covariance"
        if self._root is None:
            return "Gaussian noise"
        kind = "low-rank" if self.factor is not None else ("spherical", "diagonal", "full")[self._root.ndim]
        return f"Gaussian noise of {kind} covariance"

    @cached_property
    def _root(self) -> FloatArray | None:
        if self.factor is not None:
            factor = _finite("factor", self.factor)
            if factor.ndim not in (1, 2):
                raise InputError(f"factor has shape {factor.shape}, but must be (features, rank).")
            return factor.reshape(len(factor), -1)
        return None if self.covariance is None or callable(self.covariance) else _root_of(self.covariance)

    @cached_property
    def _normals(self) -> dict[int, Normal]:
        return {}  # rows share one distribution, and with it the eigenvalues

    def at(self, x: FloatArray) -> Normal | None:
        if callable(self.covariance):
            covariance = self.covariance(x.copy())
            return None if covariance is None else _normal(_root_of(covariance), x.size)
        if x.size not in self._normals:
            root = np.array(x.size**-0.5) if self._root is None else self._root
            self._normals[x.size] = _normal(root, x.size)
        return self._normals[x.size]

    def _among(self, x: FloatArray, free: BoolArray) -> Normal | None:
        if self.covariance is None and self.factor is None:
            return self.at(x[free])
        whole = self.at(x)  # a covariance is given for every feature
        return None if whole is None else Normal(whole.root[free])


@dataclass(frozen=True)
class SignalGaussian(Noise):
    """v ~ N(0, diag(s) / sum(s)), where s_i = x_i if x_i >= threshold and 0 otherwise.

    Franceschi et al.'s noise on the bright parts of an image. It is undefined where s is all zero.

    Attributes:
        threshold: Values below this get no noise.

    >>> SignalGaussian(0.5).at(np.array([0.2, 0.4])) is None
    True
    """

    threshold: float

    def __post_init__(self) -> None:
        threshold = number("threshold", self.threshold)
        if threshold < 0:
            raise InputError(f"threshold is {threshold:g}, but must be at least 0, as variances are.")
        object.__setattr__(self, "threshold", threshold)

    def __str__(self) -> str:
        return f"Gaussian noise on values of at least {self.threshold:g}"

    def at(self, x: FloatArray) -> Normal | None:
        # A float32 0.7 does reach a threshold of 0.7.
        return _proportional(np.where(x >= self.threshold * (1 - 2.0**-23), x, 0.0))


@dataclass(frozen=True)
class ShotNoise(Noise):
    """v ~ N(0, diag(x) / sum(x)): variance proportional to the signal, as in photon counts.

    It is undefined where x is all zero or has a negative value.

    >>> round(ShotNoise().at(np.array([1.0, 3.0])).top_eigenvalue, 6)
    0.75
    """

    def __str__(self) -> str:
        return "shot noise"

    def at(self, x: FloatArray) -> Normal | None:
        return None if x.min() < 0 else _proportional(x)


def _proportional(signal: FloatArray) -> Normal | None:
    return Normal(np.sqrt(signal / signal.sum())) if signal.any() else None


def _finite(name: str, values: Any) -> FloatArray:
    try:
        array = to_numpy(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.size == 0 or not np.isfinite(array).all():
        raise InputError(f"{name} is empty or holds NaN or inf, but needs finite values.")
    return array


def _root_of(covariance: Any) -> FloatArray:
    sigma = _finite("covariance", covariance)
    if sigma.ndim < 2:
        if sigma.min() < 0:
            raise InputError(f"covariance holds the variance {sigma.min():g}, but none may be negative.")
        return np.sqrt(sigma)
    square = sigma.shape == (len(sigma),) * 2
    # Scaling to correlations keeps features in small units from being lost to rounding.
    sd = np.sqrt(np.abs(np.diagonal(sigma))) if square else np.ones(1)
    unit = np.where(sd > 0, sd, 1)
    correlation = sigma / np.outer(unit, unit)
    if not square or np.abs(correlation - correlation.T).max() > 1e-5:
        raise InputError(
            f"covariance has shape {sigma.shape} and is not a symmetric matrix. For one variance a feature, "
            "pass a flat vector; for a (features, rank) matrix F with covariance F F', pass factor=F."
        )
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -1e-5 * values[-1]:
        raise InputError("covariance has a negative eigenvalue, but must be positive semi-definite.")
    kept = values >= len(values) * np.finfo(np.float64).eps * values[-1]
    return sd[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def _normal(root: FloatArray, d: int) -> Normal:
    if root.ndim == 0:
        return Normal(np.full(d, root))
    if len(root) != d:
        raise InputError(
            f"The noise's covariance is for {len(root):,} features, but the rows have {d:,}. "
            f"Give {d:,} variances as a flat vector, a {d} x {d} matrix, or a factor with {d:,} rows."
        )
    return Normal(root)
