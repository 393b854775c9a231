"""Whether the data or the model limits robust accuracy. To blame the model, it shows a better one."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from elbowroom._arrays import BoolArray, IntArray, TextArray
from elbowroom._audit.difference import Pair
from elbowroom._audit.limits import FloorTask
from elbowroom._audit.sampling import Scored
from elbowroom._data import Dataset
from elbowroom._limits.ceiling import CeilingResult
from elbowroom._limits.floor import FloorResult
from elbowroom._results.records import Record
from elbowroom._statistics import class_weights, mean_upper, number_copies, proportion_lower


class Limit(StrEnum):
    """What is shown to account for the robust accuracy that is lost at a budget."""

    MODEL = "model"
    """Not the data, and the floor's classifier beats the model by more than sampling error."""
    DATA = "data"
    """Conflicts between the rows force half of the loss or more on every classifier."""
    UNCLEAR = "unclear"
    """Neither is shown."""
    NEITHER = "neither"
    """No robust accuracy is lost."""


@dataclass(frozen=True)
class Lead(Record):
    """By how much one classifier is ahead of another on the same rows.

    Attributes:
        share: The difference of their shares of the rows.
        lower, upper: Its paired interval, as in `compare`.
        shown: Whether it is above zero, allowing for the other budgets at which that was tested.
    """

    share: float
    lower: float
    upper: float
    shown: bool

    @staticmethod
    def of(
        one: BoolArray,
        other: BoolArray,
        confidence: float,
        tests: int,
        clusters: IntArray | None = None,
        largest: int = 1,
        classes: TextArray | None = None,
    ) -> "Lead":
        """The `tests` that are made share the chance of showing a lead that is not there.

        `clusters` and `largest` describe copies among the rows, as for `mean_upper`. With `classes`, each
        of those weighs the same.
        """
        pair = Pair.of(other, one, clusters=clusters, classes=classes)
        lower, upper = pair.interval(confidence, largest=largest)
        corrected = 1 - 2 * (1 - confidence) / max(2, tests)  # Bonferroni's, for one side
        shown = lower > 0 and pair.interval(corrected, largest=largest)[0] > 0
        return Lead(pair.difference, lower, upper, shown)


@dataclass(frozen=True)
class Verdict(Record):
    """The model's loss at one budget, as shares of the rows: lost = forced + avoidable + unknown.

    Attributes:
        lost: One minus the robust accuracy. Unless that is exact, the true loss may be greater.
        forced: One minus the ceiling, which every classifier loses.
        avoidable: What the floor's classifier gains on the model, or as much of it as is not forced.
        lead: That of the floor's classifier over the model, on the held-out rows. None without a floor.
    """

    limit: Limit
    lost: float
    forced: float
    avoidable: float
    unknown: float
    lead: Lead | None


def verdicts_of(
    scored: Scored, ceiling: CeilingResult, floor: FloorResult | None, task: FloorTask
) -> tuple[Verdict, ...]:
    """One for each budget."""
    leads = [None] * len(ceiling.budget) if floor is None else _leads(floor, scored)
    ahead = [lead is not None and lead.shown for lead in leads]
    # No model is blamed for labels that nothing shows to be learnable.
    learnable = floor is not None and any(ahead) and task.learnable(floor)
    n_pairs = _independent_pairs(task.subsets.first(ceiling.n_rows), ceiling.balanced)
    rows = scored._row_set()
    error = 1 - task.spec.confidence
    verdicts = []
    for k, lead in enumerate(leads):
        broken = scored.broken[:, k]
        forced = 1 - float(ceiling.ceiling[k])
        least_forced = proportion_lower(math.floor(forced * n_pairs), n_pairs, error)
        if not broken.any():
            limit = Limit.NEITHER
        elif (
            least_forced >= mean_upper(broken, 1.0, error, clusters=scored.clusters, weights=rows.weights) / 2
        ):
            limit = Limit.DATA
        elif ahead[k] and learnable:
            limit = Limit.MODEL
        else:
            limit = Limit.UNCLEAR
        verdicts.append(_in_parts(limit, float(rows.mean(broken)), forced, lead))
    return tuple(verdicts)


def _independent_pairs(data: Dataset, balanced: bool) -> float:
    """Rows are lost in pairs, so the ceiling varies at most as a share of half as many rows does.

    Copies and weights leave fewer effective rows (Kish, 1965).
    """
    weights = class_weights(np.asarray(data.labels)) if balanced else np.ones(len(data))
    return float(weights.sum() ** 2 / np.sum(np.bincount(number_copies(data), weights) ** 2) / 2)


def _leads(floor: FloorResult, scored: Scored) -> list[Lead]:
    """Proved rows against unbroken ones, so that a weak attack can only flatter the model."""
    assert scored.clusters is not None
    held = np.searchsorted(scored.rows, floor.rows)
    largest = int(np.bincount(scored.clusters).max())
    classes = scored._row_set().classes[held] if scored.balanced else None
    return [
        Lead.of(proved, ~broken, floor.confidence, len(floor.budget), scored.clusters[held], largest, classes)
        for proved, broken in zip(floor.proved.T, scored.broken[held].T, strict=True)
    ]


def _in_parts(limit: Limit, lost: float, forced: float, lead: Lead | None) -> Verdict:
    """The three figures come from more or fewer rows, so by chance the parts could outgrow the whole."""
    forced = min(forced, lost)
    avoidable = 0.0 if lead is None else min(max(lead.share, 0.0), lost - forced)
    return Verdict(limit, lost, forced, avoidable, lost - forced - avoidable, lead)
