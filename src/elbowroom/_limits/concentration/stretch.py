"""Feature rules as a gain for each feature, under which no allowed change is longer than it counts.

A region's expansion in the stretched rows then holds all that the rules can reach, so bounds stay valid.
"""

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._data import Bounds, Dataset
from elbowroom._spec import Rules
from elbowroom._spec.space import stretched

# A fixed feature is stretched until the budget is this share of its spread. Less would drown the other
# features in float32's rounding.
_FIXED_REACH = 0.01
_SAMPLE_VALUES = 1_000_000

NOTE = (
    "For concentration, fixed features (words and dates among them) count as very costly to change, an empty "
    "cell counts as 0, and steps are ignored. Each of these can only raise the figures."
)


def gain_of(rules: Rules, data: Dataset, budget: float) -> FloatArray:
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
    return gain


def bounds_of(bounds: Bounds | None, rules: Rules | None, gain: FloatArray | None) -> Bounds | None:
    """The box of the stretched rows, widened to hold the 0 that an empty cell counts as."""
    if bounds is None or rules is None or gain is None:
        return bounds
    lower, upper = (np.where(gain > 0, limit, 0) * gain for limit in (bounds.lower, bounds.upper))
    return Bounds(lower, upper) if rules.empty is None else Bounds(np.minimum(lower, 0), np.maximum(upper, 0))
