"""What kind of figure each number on the page is."""

from enum import Enum

import numpy as np

from elbowroom._arrays import TextArray
from elbowroom._limits.ceiling import CeilingResult


class Mark(Enum):
    EXACT = "exact", "true of the rows measured, up to rounding"
    UPPER_BOUND = "upper bound", "the true value is this or less"
    LOWER_BOUND = "lower bound", "the true value is this or more"
    ESTIMATE = "estimate", "from sampling or a formula, and may err either way"

    def __init__(self, word: str, meaning: str) -> None:
        self.word, self.meaning = word, meaning

    @staticmethod
    def of(status: TextArray, otherwise: "Mark") -> "Mark":
        """A summary of rows is exact only if every row is."""
        return Mark.EXACT if np.all(status == "exact") else otherwise

    @staticmethod
    def of_ceiling(ceiling: CeilingResult) -> "Mark":
        return Mark.UPPER_BOUND if ceiling._looseness else Mark.EXACT
