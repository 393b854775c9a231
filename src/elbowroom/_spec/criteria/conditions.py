"""The criterion of a VNN-LIB property: any and/or of linear conditions on a model's outputs."""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, like
from elbowroom._spec.criteria.base import FailureSet, Labelling, Words
from elbowroom._spec.criteria.outputs import OnOutputs, Polytopes


@dataclass(frozen=True, eq=False)
class LinearConditions(OnOutputs):
    """A failure is outputs f with matrix[k] @ f >= limits[k] for some k, whatever the row's own are.

    Attributes:
        matrix: (polytopes, faces, outputs).
        limits: (polytopes, faces).
    """

    matrix: FloatArray
    limits: FloatArray

    @property
    def words(self) -> Words:
        return Words("unsafe output", "reaches an unsafe output", "reach an unsafe output", "safe")

    def failure_set(self, model: Labelling, answers: Array) -> FailureSet:
        limits = np.repeat(self.limits[None], len(answers), axis=0)
        return Polytopes(like(self.matrix, answers), like(limits, answers), closed=True)

    def is_met(self, outputs: FloatArray) -> BoolArray:
        """Which (rows, outputs) are failures."""
        return Polytopes(self.matrix, self.limits[None], closed=True).contains(outputs[:, None])[:, 0]

    def _agree(self, predicted: FloatArray, labels: FloatArray) -> BoolArray:
        """Outputs are right wherever they are safe."""
        return ~self.is_met(predicted)[:, None]
