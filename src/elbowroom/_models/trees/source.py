"""What a reader makes of a library's trees, before they are moved into the data's units."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._models.trees.ensemble import LAST_CUT, Ensemble

_OTHER_STEPS = 8  # of a library's arithmetic beside the sum: a scale, a constant, a sigmoid or a softmax
_LEAST_ROUNDING = 1e-12  # also covers our own sums, in any order


class UnreadableError(Exception):
    """The model has trees or weights that cannot be used. The message gives the reason, as a clause."""

    def note(self, what: str) -> str:
        return f"The model's {what} are not used, so its figures come from searches: {str(self).rstrip('.')}."


@dataclass(frozen=True)
class Wire:
    """How a value that the trees compare follows from one column of the model's input.

    It is monotone in the column, unless it is `encoded`: then it is looked up, and is the same for all
    numbers but `levels`. They are None if they are not known.
    """

    column: int
    encoded: bool = False
    levels: tuple[float, ...] | None = None
    changed: bool = False  # whether numbers no longer have the column's own values

    def then(self, later: "Wire") -> "Wire":
        """This wire, continued by one that starts at its end."""
        if self.encoded or not later.encoded:
            return replace(self, changed=self.changed or later.changed)
        return Wire(self.column, True, None if self.changed else later.levels)


@dataclass(frozen=True)
class TreeSource:
    """Trees that add up, but for a constant, to a backend's outputs."""

    trees: Ensemble
    compared: Callable[[Any], Any]  # from the model's input to the values that the trees compare
    wires: Sequence[Wire]  # one for each of those values
    # Further values of 0 or 1, numbered after those, which follow from these wires' categories together.
    joint_wires: Sequence[int] = ()
    joint_values: Callable[[Any], Any] | None = None

    def behind(self, steps: Callable[[Any], Any], wires: Sequence[Wire]) -> "TreeSource":
        """The same trees at the end of a pipeline's steps, whose outputs are these wires."""
        compared, joint = self.compared, self.joint_values
        return replace(
            self,
            compared=lambda x: compared(steps(x)),
            wires=[wires[wire.column].then(wire) for wire in self.wires],
            joint_values=None if joint is None else lambda x: joint(steps(x)),
        )


@dataclass
class Tree:
    """One tree as libraries keep it. A row goes left where its value is at most the threshold."""

    left: Any  # negative at a leaf
    right: Any
    feature: Any
    threshold: Any
    missing_left: Any
    value: Any  # (nodes, scores), or (nodes,) for the score in `column`
    column: int = 0
    # Nodes that test for a category: the intervals (low, high] that go left.
    sets: dict[int, Iterable[tuple[float, float]]] = field(default_factory=dict)


def join(trees: Sequence[Tree], n_scores: int, precision: Any = np.float64) -> Ensemble:
    """The trees as an ensemble, for a library that adds them up in this precision."""
    if not trees:
        raise UnreadableError("it has no trees")
    sizes = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    left, right, feature, threshold, missing_left = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("left", "right", "feature", "threshold", "missing_left")
    )
    inner = left >= 0
    children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
    feature = np.where(inner, feature, 0).astype(np.int64)
    value = np.zeros((len(left), n_scores))
    has_threshold = inner.copy()
    owners, cuts = [], []
    for tree, root, size in zip(trees, roots, sizes, strict=True):
        value[root : root + size, tree.column if np.ndim(tree.value) == 1 else slice(None)] = tree.value
        for node, intervals in tree.sets.items():
            has_threshold[root + node] = False
            cuts.append(np.append(-np.inf, list(intervals)))
            owners.append(np.full(len(cuts[-1]), root + node))
    # Each addition may round by half an eps of all terms so far. The other half covers the constant.
    rounding = (len(trees) + _OTHER_STEPS) * float(np.finfo(precision).eps)
    ensemble = Ensemble(
        n_features=int(feature.max()) + 1,
        roots=roots,
        children=np.where(inner[:, None], children, -1).astype(np.int64),
        feature=feature,
        owners=roots[:0],
        cuts=np.zeros(0),
        value=value,
        size=np.abs(value),
        rounding=max(rounding, _LEAST_ROUNDING),
    ).with_cuts(
        np.concatenate([np.flatnonzero(has_threshold), *owners]),
        np.concatenate([threshold[has_threshold], *cuts]),
    )
    return send(ensemble, np.flatnonzero(inner), missing_left[inner], LAST_CUT, np.inf)


def send(trees: Ensemble, nodes: Any, left: Any, low: float, high: float) -> Ensemble:
    """Make values in (low, high], which no cut divides, go `left` or not at each of the nodes."""
    turned = nodes[trees.cuts_below(nodes, np.full(len(nodes), high)) % 2 == np.asarray(left, bool)]
    return trees.with_cuts(
        np.concatenate([trees.owners, turned, turned]),
        np.concatenate([trees.cuts, np.repeat([low, high], len(turned))]),
    )


def before(values: Any) -> Any:
    """The next numbers down, in the values' own precision."""
    return np.nextafter(values, -np.inf)


def in_float32(threshold: Any) -> FloatArray:
    """The greatest float64 that is at most the threshold once it is rounded to float32.

    >>> int(in_float32(2.0**30 + 100)) - 2**30  # float32 has steps of 128 here
    64
    """
    with np.errstate(over="ignore"):
        threshold = np.asarray(threshold, np.float64)
        low = threshold.astype(np.float32)
        low = np.where(low > threshold, before(low), low)
        middle = (low.astype(np.float64) + np.nextafter(low, np.inf)) / 2
        return np.where((middle.astype(np.float32) == low) & (middle < np.inf), middle, before(middle))
