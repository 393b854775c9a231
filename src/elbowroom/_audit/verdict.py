"""Whether the data or the model limits robust accuracy. To blame the model, it shows a better one."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from elbowroom._arrays import BoolArray
from elbowroom._audit.difference import Pair
from elbowroom._audit.scored import Scored
from elbowroom._limits.ceiling import CeilingResult
from elbowroom._limits.floor import FloorResult
from elbowroom._results.records import Record
from elbowroom._statistics import proportion_lower, proportion_upper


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
    def of(one: BoolArray, other: BoolArray, confidence: float, tests: int) -> "Lead":
        """The `tests` that are made share the chance of showing a lead that is not there."""
        pair = Pair.of(other, one)
        lower, upper = pair.interval(confidence)
        shown = lower > 0 and pair.interval(1 - 2 * (1 - confidence) / max(2, tests))[0] > 0
        return Lead(float(np.mean(pair.new - pair.old)), lower, upper, shown)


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


def leads_of(floor: FloorResult, scored: Scored) -> list[Lead]:
    """Proved rows against unbroken ones, so that a weak attack can only flatter the model."""
    kept = ~scored.broken[np.searchsorted(scored.rows, floor.rows)]
    return [
        Lead.of(*pair, floor.confidence, len(floor.budget))
        for pair in zip(floor.proved.T, kept.T, strict=True)
    ]


def verdict_of(
    scored: Scored, ceiling: CeilingResult, k: int, lead: Lead | None, learnable: bool, confidence: float
) -> Verdict:
    """At the k-th budget. No model is blamed for labels that nothing shows to be `learnable`."""
    n, n_lost, forced = len(scored.rows), int(scored.broken[:, k].sum()), 1 - float(ceiling.ceiling[k])
    # Rows are lost in pairs, so the ceiling varies at most as a share of half as many rows does.
    pairs, error = ceiling.n_rows / 2, 1 - confidence
    if n_lost == 0:
        limit = Limit.NEITHER
    elif proportion_lower(math.floor(forced * pairs), pairs, error) >= proportion_upper(n_lost, n, error) / 2:
        limit = Limit.DATA
    else:
        limit = Limit.MODEL if lead and lead.shown and learnable else Limit.UNCLEAR
    # The three figures come from more or fewer rows, so by chance the parts could outgrow the whole.
    lost = n_lost / n
    forced = min(forced, lost)
    avoidable = min(max(lead.share, 0.0), lost - forced) if lead else 0.0
    return Verdict(limit, lost, forced, avoidable, lost - forced - avoidable, lead)
