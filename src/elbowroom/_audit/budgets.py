"""The budgets of an audit that was given none: four round ones, at which something happens."""

import math
from dataclasses import replace

import numpy as np

from elbowroom._arguments import budget_names, budgets
from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._norm import Norm
from elbowroom._spec import Specification
from elbowroom._spec.space import coordinates
from elbowroom._statistics import median

_MULTIPLES = (0.5, 1, 2, 4)  # of the centre
# In standard deviations. The largest budget is then 2, beyond which a changed row is simply another row.
_GREATEST_CENTRE = 0.5
_NEIGHBOUR_SHARE = 1 / 8  # so that the largest budget lets half of the rows meet their neighbours
_PAIR_VALUES = 3e7  # differences formed while looking for neighbours
_NEIGHBOURS = 16  # rows whose nearest neighbours suggest a budget


def with_budgets(
    spec: Specification, data: Dataset, distance: DistanceResult | None, notes: list[str]
) -> Specification:
    """The specification as it is if it has budgets. Otherwise the notes say how they were chosen."""
    if spec.budgets is not None:
        return spec
    centre, origin = _centre(spec, data, distance)
    typed: list[float | str]
    if data.divisor == 255 and spec.perturbation.norm.p == math.inf and centre >= 1 / 255:
        levels = 2 ** max(1, round(math.log2(255 * centre)))
        typed = [f"{multiple * levels:.0f}/255" for multiple in _MULTIPLES]
    else:
        centre = float(f"{centre:.1g}")
        least = spec.perturbation.least_change()
        if _MULTIPLES[0] * centre < least:
            centre = _rounded_up(least) / _MULTIPLES[0]
            origin = "from the least change that the columns' steps allow"
        typed = [multiple * centre for multiple in _MULTIPLES]
    names = budget_names(typed)
    notes.append(f"The budgets ({', '.join(names)}) were chosen {origin}. Set them with {option('budget')}.")
    return replace(spec, budgets=tuple(budgets(typed)), budget_names=names)


def _centre(spec: Specification, data: Dataset, distance: DistanceResult | None) -> tuple[float, str]:
    """The second of the budgets before rounding, and where it comes from."""
    rules = spec.perturbation.rules
    centre = math.nan if distance is None else median(distance.distance[np.isfinite(distance.distance)])
    origin = "around the median adversarial distance"
    if not centre > 0:
        has_classes = spec.criterion.on_classes and data.labels is not None and data.labels.ndim == 1
        rows = replace(coordinates(rules, data), labels=data.labels if has_classes else None)
        centre = _NEIGHBOUR_SHARE * _neighbour_distance(rows, spec.perturbation.norm)
        origin = "from the distance between a row and its nearest neighbour"
        if has_classes:
            origin += " of another class"
    if rules is not None and rules.in_spreads and centre > _GREATEST_CENTRE:
        return _GREATEST_CENTRE, f"to reach {_MULTIPLES[-1] * _GREATEST_CENTRE:g} standard deviations"
    return centre, origin


def _rounded_up(size: float) -> float:
    """To two significant digits."""
    grain = 10.0 ** (math.floor(math.log10(size)) - 1)
    return float(f"{math.ceil(size / grain - 1e-9) * grain:.2g}")


def _neighbour_distance(data: Dataset, norm: Norm) -> float:
    """The median distance to the nearest row of another label, on a sample."""
    affordable = int(np.clip(_PAIR_VALUES / _NEIGHBOURS / data.n_features, _NEIGHBOURS, 2000))
    size = min(len(data), affordable)
    sample = data.take(np.linspace(0, len(data) - 1, size).astype(np.int64))
    x = sample.read()
    labels = sample.labels if sample.labels is not None and len(set(sample.labels)) > 1 else np.arange(size)
    nearest = []
    for row in range(0, size, max(1, size // _NEIGHBOURS)):
        lengths = norm.length(x[labels != labels[row]] - x[row])
        nearest.append(lengths[lengths > 0].min(initial=math.inf))
    middle = median(np.array(nearest))
    if not math.isfinite(middle):
        raise InputError(f"The rows are too few or too alike to suggest a budget. Pass {option('budget')}.")
    return middle
