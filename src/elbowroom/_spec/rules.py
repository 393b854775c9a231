"""What each feature may do, as arrays in the data's scaled units."""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._results.records import Record, private


@dataclass(frozen=True, eq=False)
class Choice(Record):
    """A category that may be swapped: one coded column, or a one-hot group.

    A swap counts as one coordinate of size `price`. A row whose values are none of the options keeps them.
    """

    columns: IntArray
    options: FloatArray = private(np.zeros((0, 0)))  # (categories, columns): the values of each category
    price: float = 1.0


@dataclass(frozen=True, eq=False)
class Rules(Record):
    """Each array has an entry for every feature.

    Attributes:
        frozen: Held at each row's own value. The columns of a choice change only by a swap, either way.
        step: A feature moves by whole multiples of this; 0 where it is continuous.
        unit: The change that counts as 1.
        empty: The value that marks an empty cell, if the data has any. Such a cell stays empty.
        words: The rules as sentences, with the data's own names and units.
        in_spreads: Whether the units are the columns' standard deviations.
    """

    frozen: BoolArray
    step: FloatArray
    unit: FloatArray
    choices: tuple[Choice, ...] = ()
    empty: float | None = None
    words: str = ""
    in_spreads: bool = False

    @property
    def movable(self) -> BoolArray:
        """The features that may move by a step or continuously."""
        swapped = [column for choice in self.choices for column in choice.columns]
        return ~self.frozen & ~np.isin(np.arange(len(self.frozen)), swapped)
