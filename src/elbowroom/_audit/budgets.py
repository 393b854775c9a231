"""Budgets for an audit that was given none."""

import math

import numpy as np

from elbowroom._arguments import budget_names
from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._norm import Norm
from elbowroom._statistics import median

_PAIR_VALUES = 3e7  # differences formed while looking for neighbours


def choose_budgets(
    data: Dataset, norm: Norm, distance: DistanceResult | None
) -> tuple[list[float | str], str]:
    """Round budgets at which something happens, and a note on where they came from."""
    middle = math.nan if distance is None else median(distance.distance[np.isfinite(distance.distance)])
    if middle > 0:
        centre, origin = middle, "around the median adversarial distance"
    else:
        centre = _neighbour_distance(data, norm) / 8
        other = "" if data.labels is None else " of another class"
        origin = f"from the distance between a row and its nearest neighbour{other}"
    in_levels = data.divisor == 255 and norm.q == 1 and centre >= 1 / 255
    unit = 2 ** max(1, round(math.log2(255 * centre))) / 255 if in_levels else float(f"{centre:.1g}")
    chosen = [f"{255 * b:.0f}/255" if in_levels else b for b in (unit / 2, unit, 2 * unit, 4 * unit)]
    shown = ", ".join(budget_names(chosen))
    return chosen, f"The budgets ({shown}) were chosen {origin}. Set them with {option('budget')}."


def _neighbour_distance(data: Dataset, norm: Norm) -> float:
    """The median distance to the nearest row of another label, on a sample."""
    size = int(min(len(data), max(16, min(2000, _PAIR_VALUES / 16 / data.n_features))))
    sample = data.take(np.linspace(0, len(data) - 1, size).astype(np.int64))
    x = sample.read()
    labels = sample.labels if sample.labels is not None and len(set(sample.labels)) > 1 else np.arange(size)
    nearest = []
    for row in range(0, size, max(1, size // 16)):
        lengths = norm.length(x[labels != labels[row]] - x[row])
        nearest.append(lengths[lengths > 0].min(initial=math.inf))
    if not math.isfinite(middle := median(np.array(nearest))):
        raise InputError(f"The rows are too few or too alike to suggest a budget. Pass {option('budget')}.")
    return middle
