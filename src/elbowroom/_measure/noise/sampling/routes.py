"""Routes: unit directions among the normals, each leading to one rival class."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy, unit
from elbowroom._measure.noise.sampling.oracle import Oracle

MOST_ROUTES = 12
_SAME_ROUTE = 0.02  # the least cosine at which a gradient joins a route
_LEAST_GAIN = 0.02  # of the Wiener filter, so that no route vanishes


@dataclass(frozen=True, eq=False)
class Flips:
    """The rays that flipped among `n` drawn: normals, likelihood ratios, classes reached and scales."""

    z: Array
    weight: FloatArray
    rival: IntArray
    crossing: FloatArray
    n: int

    def __getitem__(self, index: IntArray) -> "Flips":
        z = self.z[like(index, self.z, namespace(self.z).int64)]
        return Flips(z, self.weight[index], self.rival[index], self.crossing[index], self.n)


class Routes(ABC):
    """One row's routes. New ones are appended, so a route keeps its position."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.rivals: list[int] = []
        self._sums = oracle.device.put(np.zeros((MOST_ROUTES, oracle.n_normals), np.float32))
        self.directions = self._sums[:0]

    @abstractmethod
    def update(self, flips: Flips, n_gradients: int) -> FloatArray:
        """Refresh the directions, and return each flip's part along each, (flips, routes).

        A flip's own contribution is left out of the direction that it is measured along, which it would
        otherwise flatter.
        """


class GradientRoutes(Routes):
    """Means of the gradients at the points where rays cross. A rival may have several routes."""

    def update(self, flips: Flips, n_gradients: int) -> FloatArray:
        if n_gradients <= 0:
            return parts_along(flips.z, self.directions)
        chosen = _heaviest_of_each_class(flips.weight, flips.rival)[:n_gradients]
        taken = flips[chosen]
        slopes = self.oracle.slopes(taken.z, taken.crossing, taken.rival)
        route = self._assign(slopes, taken.rival)
        members = like(route[:, None] == np.arange(MOST_ROUTES), slopes)
        self._sums += members.T @ slopes
        self.directions = unit(self._sums[: len(self.rivals)])
        along, joined = parts_along(flips.z, self.directions), route >= 0
        others = unit(members @ self._sums - slopes)
        along[chosen[joined], route[joined]] = to_numpy(namespace(others).vecdot(taken.z, others))[joined]
        return along

    def _assign(self, slopes: Array, rival: IntArray) -> IntArray:
        """Each gradient's nearest route to its rival, opened if none points its way; -1 for no route."""
        cosines, mutual = parts_along(slopes, self.directions), parts_along(slopes, slopes)
        route = np.full(len(rival), -1)
        for i, code in enumerate(rival.tolist()):
            fit = np.where(np.equal(self.rivals, code), cosines[i], 0)
            if fit.max(initial=0) > _SAME_ROUTE:
                route[i] = fit.argmax()
            elif mutual[i, i] > 0 and len(self.rivals) < MOST_ROUTES:
                route[i] = len(self.rivals)
                self.rivals.append(code)
                cosines = np.column_stack([cosines, mutual[i]])
        return route


class LabelRoutes(Routes):
    """Stein's lemma: the covariance of z with "this rival wins" is that boundary's mean normal.

    The estimate's error is white and of known size, while an image model's normals fill few spatial
    frequencies. So a Wiener filter in the cosine basis saves most of the queries. It is fitted to the
    estimate itself, and is flat where there is no such structure.
    """

    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self._variances = np.zeros(MOST_ROUTES)  # of one coordinate of each sum

    def observe(self, z: Array, codes: IntArray) -> None:
        """Take in a block of draws and their classes."""
        # Ties go to the first seen, as the codes of a model that gives only labels depend on the other rows.
        reached = [code for code, _ in Counter(codes[codes != self.oracle.own].tolist()).most_common()]
        self.rivals += [code for code in reached if code not in self.rivals][: MOST_ROUTES - len(self.rivals)]
        wins = codes[:, None] == np.array(self.rivals, np.int64)
        wins, k = wins - wins.mean(axis=0), len(self.rivals)
        self._sums[:k] += like(wins.T, z) @ z
        self._variances[:k] += np.sum(wins**2, axis=0)

    def update(self, flips: Flips, n_gradients: int) -> FloatArray:
        k, shape = len(self.rivals), self.oracle.shape
        size, axes = math.prod(shape), tuple(range(1, len(shape) + 1))
        spectra = fft.dctn(to_numpy(self._sums[:k, :size]).reshape(k, *shape), axes=axes, norm="ortho")
        power = spectra**2 / self._variances[:k].reshape(k, *[1] * len(shape)).clip(1e-6)
        power = ndimage.uniform_filter(power, [1 + 2 * (side // 8) for side in shape], axes=axes)
        gain = 1 - 1 / np.maximum(power, 1 / (1 - _LEAST_GAIN))
        filtered = np.zeros((k, self.oracle.n_normals), np.float32)
        filtered[:, :size] = fft.idctn(gain * spectra, axes=axes, norm="ortho").reshape(k, size)
        lengths = np.linalg.norm(filtered, axis=1).clip(1e-30)
        self.directions = self.oracle.device.put(filtered / lengths[:, None])
        # A flip has added z to its rival's sum, and with it about the filter's trace to this product.
        return parts_along(flips.z, self.directions) - gain.sum(axis=axes) / lengths


def parts_along(z: Array, directions: Array) -> FloatArray:
    return to_numpy(z @ directions.T).astype(np.float64)


def _heaviest_of_each_class(weight: FloatArray, rival: IntArray) -> IntArray:
    """Positions in an order that takes the classes in turn, each from the flip least well aimed at."""
    order = np.argsort(-weight, kind="stable")
    classes, position = np.unique_inverse(rival[order])
    turn = np.cumsum(rival[order, None] == classes, axis=0)[np.arange(len(order)), position]
    return order[np.argsort(turn, kind="stable")]
