"""The distribution of the unit-scale noise v at one input."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from elbowroom._arrays import Array, BoolArray, Device, FloatArray, IntArray, namespace, to_numpy
from elbowroom._norm import Norm
from elbowroom._norm.ball_moments import coordinate_variance
from elbowroom._norm.ball_sampling import ball_from_normals, sample_ball

Map = Callable[[Array], Array]

_SURVEYED_VALUES = 2**23  # of a recording's windows: enough for their power to a hundredth of a decibel


class Distribution(ABC):
    """Every noise is a function of `n_normals` standard normals, so one search serves them all."""

    n_features: int

    @property
    @abstractmethod
    def n_normals(self) -> int: ...

    @property
    @abstractmethod
    def feature_sd(self) -> float:
        """The root mean square of the features' standard deviations."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, n: int) -> FloatArray:
        """(n, n_features) independent draws."""

    @abstractmethod
    def maps(self, device: Device) -> tuple[Map, Map]:
        """From normals to noise; and from gradients in the input to directions among the normals."""


@dataclass(frozen=True, eq=False)
class Ball(Distribution):
    """Uniform in the unit ball of `norm`."""

    norm: Norm
    n_features: int

    @property
    def n_normals(self) -> int:
        return self.n_features + 2

    @property
    def feature_sd(self) -> float:
        return math.sqrt(coordinate_variance(self.norm, self.n_features))

    def draw(self, rng: np.random.Generator, n: int) -> FloatArray:
        return sample_ball(self.norm, rng, n, self.n_features)

    def sd_along(self, w: FloatArray) -> FloatArray:
        """The standard deviation of w.v, for each w along the last axis."""
        return self.feature_sd * Norm(2).length(w)

    def maps(self, device: Device) -> tuple[Map, Map]:
        def pull_back(gradient: Array) -> Array:
            xp = namespace(gradient)
            radial = xp.zeros((len(gradient), 2), dtype=gradient.dtype, device=gradient.device)
            return xp.concat([gradient, radial], axis=1)

        return ball_from_normals(self.norm, device), pull_back


@dataclass(frozen=True, eq=False)
class Normal(Distribution):
    """N(0, root root'). `root` is (n_features, rank), or (n_features,) for a diagonal matrix."""

    root: FloatArray

    @property
    def n_features(self) -> int:  # type: ignore[override]
        return len(self.root)

    @property
    def n_normals(self) -> int:
        return int(self.root.shape[-1])

    @cached_property
    def trace(self) -> float:
        return float(np.vdot(self.root, self.root))

    @property
    def trace_of_square(self) -> float:
        return float(np.sum(self._eigenvalues**2))

    @property
    def top_eigenvalue(self) -> float:
        return float(self._eigenvalues.max())

    @cached_property
    def _eigenvalues(self) -> FloatArray:
        return (self.root if self.root.ndim == 1 else np.linalg.svdvals(self.root)) ** 2

    @property
    def feature_sd(self) -> float:
        return math.sqrt(self.trace / self.n_features)

    def draw(self, rng: np.random.Generator, n: int) -> FloatArray:
        return _times(rng.standard_normal((n, self.n_normals)), self.root.T)

    def whitened(self, w: FloatArray) -> FloatArray:
        """The u with w.v = u.z, where z holds the standard normals behind v."""
        return _times(w, self.root)

    def sd_along(self, w: FloatArray) -> FloatArray:
        return Norm(2).length(self.whitened(w))

    def maps(self, device: Device) -> tuple[Map, Map]:
        root = device.put(self.root.astype(np.float32))
        transposed = root if root.ndim == 1 else root.T
        return lambda z: _times(z, transposed), lambda gradient: _times(gradient, root)


@dataclass(frozen=True, eq=False)
class Recorded(Distribution):
    """gain * values[start + pattern], for a start drawn from `starts`. Its one normal picks the start."""

    values: FloatArray
    starts: IntArray
    pattern: IntArray
    gain: FloatArray
    mean: FloatArray  # of each feature
    power: FloatArray  # each feature's mean square

    @staticmethod
    def of(values: FloatArray, starts: IntArray, pattern: IntArray, gain: FloatArray) -> "Recorded":
        surveyed = starts[:: math.ceil(len(starts) * len(pattern) / _SURVEYED_VALUES)]
        windows = gain * values[surveyed[:, None] + pattern]
        return Recorded(values, starts, pattern, gain, windows.mean(axis=0), np.mean(windows**2, axis=0))

    def among(self, free: BoolArray) -> "Recorded":
        parts = {name: getattr(self, name)[free] for name in ("pattern", "gain", "mean", "power")}
        return replace(self, **parts)

    @property
    def n_features(self) -> int:  # type: ignore[override]
        return len(self.pattern)

    @property
    def n_normals(self) -> int:
        return 1

    @property
    def feature_sd(self) -> float:
        return math.sqrt(self.power.mean())  # about zero, as an offset is noise too

    @property
    def steady_share(self) -> float:
        """The share of the power that is the same in every draw."""
        return float(np.sum(self.mean**2) / self.power.sum())

    def _windows(self, uniform: FloatArray) -> FloatArray:
        picked = self.starts.take((uniform * len(self.starts)).astype(np.int64), mode="clip")
        return self.gain * self.values[picked[:, None] + self.pattern]

    def draw(self, rng: np.random.Generator, n: int) -> FloatArray:
        return self._windows(rng.random(n))

    def maps(self, device: Device) -> tuple[Map, Map]:
        def to_noise(z: Array) -> Array:
            uniform = special.ndtr(to_numpy(z)[:, 0].astype(np.float64))
            return device.put(self._windows(uniform).astype(np.float32))

        return to_noise, lambda gradient: 0 * gradient[:, :1]


def _times(rows: Array, root: Array) -> Array:
    return rows * root if root.ndim == 1 else rows @ root
