"""The rows of an experiment: stretched for the feature rules, and split so that copies stay on one side."""

import math
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Bounds, Dataset
from elbowroom._errors import InputError, option
from elbowroom._spec import Rules
from elbowroom._spec.space import stretched
from elbowroom._statistics import draws_for_quantile, number_copies, split_clusters
from elbowroom._style import count, percent

# A fixed feature is stretched until the budget is this share of its spread. Less would drown the other
# features in float32's rounding.
_FIXED_REACH = 0.01
_SAMPLE_VALUES = 1_000_000

STRETCHED = (
    "For concentration, fixed features (words and dates among them) count as very costly to change, an empty "
    "cell counts as 0, and steps are ignored. Each of these can only raise the figures."
)


@dataclass(frozen=True, eq=False)
class Split:
    search: IntArray  # in random order, with copies side by side
    held: IntArray  # ascending: in the holdout if there is one, or else in the data
    clusters: IntArray | None  # of the held-out rows, if any repeats
    largest: int  # the most copies of a row that may have been held out


@dataclass(frozen=True, eq=False)
class Splitter:
    """Halves the distinct rows at random or, given a holdout, searches the rows that it has no copy of.

    Attributes:
        copies, held_copies: Numbers that equal rows share, for the data and for the holdout if there is one.
        apart: False if the distinct rows are too few to keep apart. Copies are then on both sides, and no
            row is new to the search.
    """

    copies: IntArray
    held_copies: IntArray | None
    apart: bool = True

    @staticmethod
    def of(data: Dataset, holdout: Dataset | None, risks: list[float], confidence: float) -> "Splitter":
        least_held, risk = max((draws_for_quantile(risk, confidence), risk) for risk in risks)
        least_search = least_search_rows(risks)
        asked = f"a risk of {risk:g} at {percent(confidence, 0)} confidence needs at least"
        remedy = f"Give more rows, or a {option('risk')} nearer to 0.5."
        if holdout is None:
            needed = 2 * max(least_held, least_search)
            if len(data) < needed:
                raise InputError(
                    f"{data.name} has {count(len(data), 'row')}, but {asked} {needed:,} rows, half of them "
                    f"to hold out. {remedy}"
                )
            copies = number_copies(data)
            return Splitter(copies, None, apart=bool(copies.max() + 1 >= needed))
        if len(holdout) < least_held or len(data) < least_search:
            raise InputError(
                f"There are {len(data):,} search and {len(holdout):,} held-out rows, but {asked} "
                f"{least_search:,} and {least_held:,} rows. {remedy}"
            )
        copies, held_copies = np.split(number_copies(data, holdout), [len(data)])
        splitter = Splitter(copies, held_copies)
        return replace(splitter, apart=len(splitter._searchable()) >= least_search)

    def clusters(self) -> IntArray:
        """For each row of the data, a number that it shares with the rows that go to its side."""
        return self.copies if self.apart else np.arange(len(self.copies))

    def split(self, rng: np.random.Generator) -> Split:
        copies = self.clusters()
        if self.held_copies is None:
            search, held = split_clusters(copies, math.ceil((copies.max() + 1) / 2), rng)
            held.sort()
            return Split(search, held, _if_repeated(copies[held]), int(np.bincount(copies).max()))
        rows = self._searchable()
        search = rows[split_clusters(copies[rows], len(rows), rng)[0]]
        return Split(search, np.arange(len(self.held_copies)), _if_repeated(self.held_copies), 1)

    def _searchable(self) -> IntArray:
        if self.held_copies is None or not self.apart:
            return np.arange(len(self.copies))
        return np.flatnonzero(~np.isin(self.copies, self.held_copies))

    def notes(self) -> list[str]:
        n_left_out = len(self.copies) - len(self._searchable())
        notes = []
        if n_left_out > 0:
            notes.append(
                f"The search leaves out {count(n_left_out, 'row')}, of which the holdout has a copy."
            )
        held = self.copies if self.held_copies is None else self.held_copies
        if self.apart and _if_repeated(held) is not None:
            notes.append("Rows repeat. Copies stay on one side, and the bound counts them as one draw.")
        return notes


def least_search_rows(risks: list[float]) -> int:
    """The fewest rows that have one inside and one outside a region of every risk."""
    return max(math.ceil(1 / min(risk, 1 - risk) - 1e-9) for risk in risks)


def _if_repeated(copies: IntArray) -> IntArray | None:
    return copies if np.bincount(copies).max() > 1 else None


def gain_of(rules: Rules, data: Dataset, budget: float) -> FloatArray:
    """The rules as a gain for each feature, under which no allowed change is longer than it counts.

    A region's expansion in the stretched rows then holds all that the rules can reach, so bounds stay valid.
    """
    size = min(len(data), max(16, _SAMPLE_VALUES // data.n_features))
    sample = data.take(np.linspace(0, len(data) - 1, size).astype(np.int64))
    x = stretched(sample, np.ones(data.n_features)).read()
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    # A power of two, so that the held-out rows have next to no say in the region.
    fixed = 2 ** np.ceil(np.log2(np.maximum(budget / _FIXED_REACH / spread, 1)))
    gain = np.where(rules.frozen, fixed, 1 / rules.unit)
    for choice in rules.choices:  # a swap moves one code, or two columns of a group
        width = np.ptp(choice.options, axis=0) * min(2, len(choice.columns))
        gain[choice.columns] = choice.price / np.where(width > 0, width, 1)
    gain[data.fixed] = 0  # an id that only a model takes
    return gain


def stretched_bounds(bounds: Bounds | None, rules: Rules | None, gain: FloatArray | None) -> Bounds | None:
    """The box of the stretched rows, widened to hold the 0 that an empty cell counts as."""
    if bounds is None or rules is None or gain is None:
        return bounds
    lower, upper = (np.where(gain > 0, limit, 0) * gain for limit in (bounds.lower, bounds.upper))
    return Bounds(lower, upper) if rules.empty is None else Bounds(np.minimum(lower, 0), np.maximum(upper, 0))
