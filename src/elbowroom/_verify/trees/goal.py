"""One polytope of one row's failure set, in terms of the leaves, with room for the model's own rounding.

    margin = sum over the point's leaves of C value  -  d,        error = rounding x (sum of |C| size + |d|)

The model may count a point as a failure wherever margin + error >= 0, so proofs rule out no less than that.
The error is that of the point's own leaves, so one huge leaf blurs only the points in it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._models.trees import Ensemble
from elbowroom._spec import FailureSet
from elbowroom._verify.trees.leaves import Leaves

# The share of a vote that is asked for where ties are lost. A leaf whose votes are not whole is given as
# much, so a forest that has such leaves is asked for little more than a tie.
_OF_A_VOTE, _OF_A_VOTE_IF_MIXED = 0.99, 1e-6


@dataclass(eq=False)
class Goal:
    """A polytope {f : C f >= d} that a row's scores must not reach.

    Attributes:
        faces, offsets: C and d.
        ties_lost: For each face, whether the model was seen not to fail on it when all votes are whole.
        lower: No shorter step leads into the polytope.
    """

    trees: Ensemble
    faces: FloatArray
    offsets: FloatArray
    ties_lost: BoolArray = field(init=False)
    lower: float = 0.0

    def __post_init__(self) -> None:
        self.ties_lost = np.zeros(len(self.offsets), bool)

    @staticmethod
    def all_of(trees: Ensemble, failure: FailureSet) -> list["Goal"]:
        """For the failure set of one row."""
        n_outputs = trees.value.shape[1]
        polytopes = zip(failure.faces(np.eye(n_outputs)), failure.offsets(n_outputs), strict=True)
        return [Goal(trees, faces, offsets) for faces, offsets in polytopes]

    def shortfall(self, scores: FloatArray) -> float:
        """By how much these scores miss the polytope's farthest face."""
        return float((self.offsets - self.faces @ scores).max())

    def on(self, leaves: Leaves) -> Leaves:
        """The leaves with values that make a point wanted wherever the model may fail there."""
        value, constant = self._margins(1)
        if self.ties_lost.any():
            assert self.trees.whole is not None
            whole = self.trees.whole[self.trees.leaf_nodes]
            vote = (_OF_A_VOTE if whole.all() else _OF_A_VOTE_IF_MIXED) / len(self.trees)
            asked = np.where(self.ties_lost, vote, 0)
            value[~whole] += asked
            constant = constant - asked
        return replace(leaves, value=value, constant=constant)

    def surely_on(self, leaves: Leaves) -> Leaves:
        """The same, for points that are wanted only where it must fail."""
        value, constant = self._margins(-1)
        return replace(leaves, value=value, constant=constant)

    def refused(self, leaves: BoolArray) -> bool:
        """Learn from a point in these leaves at which the model did not fail. False if it surely should have.

        A forest adds whole votes without rounding, so it breaks all such ties on a face in the same way.
        """
        lowest, highest = (value[leaves].sum(axis=0) + d for value, d in map(self._margins, (-1, 1)))
        tied = (lowest < 0) & (highest >= 0)
        whole = self.trees.whole is not None and self.trees.whole[self.trees.leaf_nodes[leaves]].all()
        counts_votes = np.isin(self.faces[tied], (-1, 0, 1)).all()
        narrow = (highest - lowest)[tied] < _OF_A_VOTE_IF_MIXED / len(self.trees)
        if whole and counts_votes and narrow.all() and tied.sum() == 1 and (highest >= 0).all():
            self.ties_lost |= tied
        return bool((lowest < 0).any())

    def _margins(self, errors: int) -> tuple[FloatArray, FloatArray]:
        value, size = self.trees.leaf_values
        rounding = errors * self.trees.rounding
        return (
            value @ self.faces.T + size @ (rounding * np.abs(self.faces.T)),
            rounding * np.abs(self.offsets) - self.offsets,
        )
