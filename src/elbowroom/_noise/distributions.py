"""The distribution of the unit-scale noise v at one input."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elbowroom._arrays import Array, Device, FloatArray, namespace
from elbowroom._norm import Norm
from elbowroom._norm.ball_moments import coordinate_variance
from elbowroom._norm.ball_sampling import ball_from_normals, sample_ball

Map = Callable[[Array], Array]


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
    def sd_along(self, w: FloatArray) -> FloatArray:
        """The standard deviation of w.v, for each w along the last axis."""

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


def _times(rows: Array, root: Array) -> Array:
    return rows * root if root.ndim == 1 else rows @ root
