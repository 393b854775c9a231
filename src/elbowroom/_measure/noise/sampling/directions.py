"""The directions in which importance sampling shifts the normals. Each leads to one failure polytope."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy, unit
from elbowroom._measure.noise.sampling.oracle import Oracle, Outcomes

MOST_DIRECTIONS = 12  # each costs a product with every draw, and further ones would hold few flips
_SAME_DIRECTION = 0.02  # the least cosine at which a gradient joins a direction
_LEAST_GAIN = 0.02  # of the Wiener filter, so that no direction vanishes
_LEAST_BLOCK = 4  # draws from which a covariance is taken


@dataclass(frozen=True, eq=False)
class Flips:
    """The rays that flipped among `n` drawn: normals, likelihood ratios, polytopes entered and scales."""

    z: Array
    weight: FloatArray
    polytope: IntArray
    crossing: FloatArray
    n: int

    def __getitem__(self, index: IntArray) -> "Flips":
        z = self.z[like(index, self.z, namespace(self.z).int64)]
        return Flips(z, self.weight[index], self.polytope[index], self.crossing[index], self.n)


class Directions(ABC):
    """One row's directions. New ones are appended, so each keeps its position.

    Attributes:
        vectors: (directions, normals), of unit length.
        polytopes: The one to which each direction leads.
    """

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.polytopes: list[int] = []
        self._sums = oracle.device.put(np.zeros((MOST_DIRECTIONS, oracle.n_normals), np.float32))
        self.vectors = self._sums[:0]

    @abstractmethod
    def update(self, flips: Flips, n_gradients: int) -> FloatArray:
        """Refresh the vectors, and return each flip's projection on each, (flips, directions).

        A flip's own contribution is left out of the direction that it is projected on, which it would
        otherwise flatter.
        """


class GradientDirections(Directions):
    """Means of the margins' gradients at the points where rays cross the boundary.

    A polytope may have several, as when one class lies on both sides of the row.
    """

    def update(self, flips: Flips, n_gradients: int) -> FloatArray:
        if n_gradients <= 0:
            return projections(flips.z, self.vectors)
        chosen = _heaviest_of_each_polytope(flips)[:n_gradients]
        taken = flips[chosen]
        slopes = self.oracle.slopes(taken.z, taken.crossing, taken.polytope)
        direction = self._assign(slopes, taken.polytope)
        members = like(direction[:, None] == np.arange(MOST_DIRECTIONS), slopes)
        self._sums += members.T @ slopes
        self.vectors = unit(self._sums[: len(self.polytopes)])

        along = projections(flips.z, self.vectors)
        without_own = unit(members @ self._sums - slopes)
        left_out = to_numpy(namespace(without_own).vecdot(taken.z, without_own))
        joined = direction >= 0
        along[chosen[joined], direction[joined]] = left_out[joined]
        return along

    def _assign(self, slopes: Array, polytopes: IntArray) -> IntArray:
        """Each gradient's nearest direction to its polytope, opened if none points its way; -1 for none."""
        cosines = projections(slopes, self.vectors)
        mutual = projections(slopes, slopes)
        direction = np.full(len(polytopes), -1)
        for i, polytope in enumerate(polytopes.tolist()):
            fit = np.where(np.equal(self.polytopes, polytope), cosines[i], 0)
            if fit.max(initial=0) > _SAME_DIRECTION:
                direction[i] = fit.argmax()
            elif mutual[i, i] > 0 and len(self.polytopes) < MOST_DIRECTIONS:
                direction[i] = len(self.polytopes)
                self.polytopes.append(polytope)
                cosines = np.column_stack([cosines, mutual[i]])
        return direction


class SteinDirections(Directions):
    """Cov(z, 1(z enters the polytope)), which is the boundary's mean normal by Stein's lemma.

    It needs answers alone. The estimate's error is white and of known size, while an image model's normals
    fill few spatial frequencies. So a Wiener filter in the cosine basis saves most of the queries. It is
    fitted to the estimate itself, and is flat where there is no such structure.
    """

    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self._variances = np.zeros(MOST_DIRECTIONS)  # of one coordinate of each sum

    def observe(self, z: Array, outcomes: Outcomes) -> None:
        """Take in a block of draws, whether they flipped or not."""
        if len(z) < _LEAST_BLOCK:
            return
        # Ties go to the first seen, as the codes of a model that gives only labels depend on the other rows.
        entered = Counter(outcomes.polytope[outcomes.flipped].tolist())
        new = [polytope for polytope, _ in entered.most_common() if polytope not in self.polytopes]
        self.polytopes += new[: MOST_DIRECTIONS - len(self.polytopes)]
        inside = outcomes.flipped[:, None] & (
            outcomes.polytope[:, None] == np.array(self.polytopes, np.int64)
        )
        centred = inside - inside.mean(axis=0)
        k = len(self.polytopes)
        self._sums[:k] += like(centred.T, z) @ z
        self._variances[:k] += np.sum(centred**2, axis=0)

    def update(self, flips: Flips, n_gradients: int) -> FloatArray:
        k = len(self.polytopes)
        shape = self.oracle.shape
        size = math.prod(shape)
        axes = tuple(range(1, len(shape) + 1))
        spectra = fft.dctn(to_numpy(self._sums[:k, :size]).reshape(k, *shape), axes=axes, norm="ortho")
        power = spectra**2 / np.expand_dims(self._variances[:k], axes).clip(1e-6)  # 1 where it is all error
        power = ndimage.uniform_filter(power, [1 + 2 * (side // 8) for side in shape], axes=axes)
        gain = 1 - 1 / np.maximum(power, 1 / (1 - _LEAST_GAIN))
        filtered = np.zeros((k, self.oracle.n_normals), np.float32)
        filtered[:, :size] = fft.idctn(gain * spectra, axes=axes, norm="ortho").reshape(k, size)
        lengths = np.linalg.norm(filtered, axis=1).clip(1e-30)
        self.vectors = self.oracle.device.put(filtered / lengths[:, None])
        # A flip has added z to its polytope's sum, and with it about the filter's trace to this product.
        return projections(flips.z, self.vectors) - gain.sum(axis=axes) / lengths


def projections(z: Array, vectors: Array) -> FloatArray:
    return to_numpy(z @ vectors.T).astype(np.float64)


def _heaviest_of_each_polytope(flips: Flips) -> IntArray:
    """Positions in an order that takes the polytopes in turn, each from the flip least well aimed at."""
    order = np.argsort(-flips.weight, kind="stable")
    polytopes, position = np.unique_inverse(flips.polytope[order])
    turn = np.cumsum(flips.polytope[order, None] == polytopes, axis=0)[np.arange(len(order)), position]
    return order[np.argsort(turn, kind="stable")]
