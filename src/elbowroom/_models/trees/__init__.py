"""Decision trees of every library, in one form that is exact to the last bit."""

from elbowroom._models.trees.ensemble import (
    LAST_CUT,
    Cells,
    Ensemble,
    distinct,
    spans,
    with_gaps_last,
)
from elbowroom._models.trees.scorer import QuickScorer
from elbowroom._models.trees.source import TreeSource, UnreadableError, Wire
