"""The audit's verdict, and the part of concentration in it, as sentences."""

from typing import TYPE_CHECKING

import numpy as np

from elbowroom._audit.verdict import Limit
from elbowroom._concentration.result import ConcentrationEstimate
from elbowroom._style import count, figure, percent

if TYPE_CHECKING:
    from elbowroom._audit.result import AuditResult


def points(share: float) -> str:
    """A difference between shares, in percentage points.

    >>> points(0.214), points(-0.0001)
    ('21.4', '0.0')
    """
    return f"{round(100 * share, 1) + 0.0:.1f}"


def added_error(estimate: ConcentrationEstimate) -> float:
    """The most that concentration of measure forces a budget to add to an error rate."""
    return max(0.0, estimate.upper_bound - estimate.target_risk) if estimate.budget > 0 else 0.0


def of_concentration(audit: "AuditResult", k: int) -> str:
    assert audit.concentration is not None
    estimate = audit.concentration.estimates[k]
    at, added = f"a budget of {figure(estimate.budget)}", added_error(estimate)
    sure = f"{100 * audit.confidence:.6g}% confidence"
    if (
        audit.accuracy is None
        or audit.robust_accuracy is None
        or not np.isclose(estimate.target_risk, 1 - audit.accuracy)
    ):
        return (
            f"For a classifier that errs on {percent(estimate.target_risk)} of rows, concentration of "
            f"measure forces {at} to add at most {points(added)} points of error ({sure})."
        )
    if (gap := audit.accuracy - audit.robust_accuracy[k]) <= added:
        return (
            f"Concentration of measure forces {at} to cost at most {points(added)} points of accuracy "
            f"({sure}), and the model is not seen to lose more than that."
        )
    return (
        f"Of the {points(gap)} points of accuracy that {at} costs the model, concentration of measure "
        f"explains at most {points(added)} ({sure})."
    )


def of_limits(audit: "AuditResult") -> str:
    """For each word of the verdict, its budgets, and the figures at the one where most is lost."""
    if audit.limit is None:
        return ""
    sentences = []
    for limit in (limit for limit in Limit if limit in audit.limit):
        places = np.flatnonzero(audit.limit == limit).tolist()
        every, listed = len(places) == len(audit.budget) > 1, ", ".join(map(figure, audit.budget[places]))
        where = "every budget" if every else f"{'a budget' if len(places) == 1 else 'budgets'} of {listed}"
        if not audit.verdicts:
            sentences.append(f"At {where} the verdict was `{limit}`.")
            continue
        k = max(
            places, key=lambda k: audit.verdicts[k].avoidable if limit is Limit.MODEL else audit.budget[k]
        )
        sentences += _of_limit(
            audit, k, where, "There" if len(places) == 1 else f"At {figure(audit.budget[k])}"
        )
    if not audit.verdicts:
        sentences.append(
            "It was made without a floor, from the ceiling alone, which cannot show that a better model can "
            "be learned. Audit again for a verdict that does."
        )
    return " ".join(sentences)


def _of_limit(audit: "AuditResult", k: int, where: str, at: str) -> list[str]:
    assert audit.scored is not None and audit.ceiling is not None
    verdict, exact = audit.verdicts[k], audit.scored.exact[k]
    if verdict.limit is Limit.NEITHER:
        return [f"At {where} no row is lost." if exact else f"At {where} no attack broke a row."]
    if verdict.limit is Limit.MODEL:
        return [f"The model is the limit at {where}.", f"{at} {_beside_floor(audit, k)}"]
    if verdict.limit is Limit.DATA:
        loss = f"the {percent(verdict.lost)} that " + (
            "the model loses" if exact else "attacks took from the model"
        )
        return [
            f"The data is the limit at {where}.",
            f"{at} conflicts between the rows cost every classifier {percent(1 - audit.ceiling.ceiling[k])} "
            "of "
            f"them or more, beside {loss}" + ("." if exact else "; stronger attacks may take more."),
            *([f"Also, {_beside_floor(audit, k)}"] if verdict.lead else []),
        ]
    least = max(audit.scored.proved[:, k].mean(), 0 if audit.floor is None else audit.floor.floor[k])
    most = audit.ceiling.ceiling[k]
    ends = f"between {percent(least)} and {percent(most)}" if least < most else f"near {percent(most)}"
    sentences = [f"At {where} it is unclear whether the data or the model is the limit."]
    sentences.append(
        f"{at} the best robust accuracy lies {ends}"
        + (f", and {_beside_floor(audit, k)}" if verdict.lead else ".")
    )
    if verdict.lead and verdict.lead.shown:
        return [
            *sentences,
            "But nothing trained here predicts the labels better than chance, so that is not held against "
            "the model. More rows may show a classifier that does.",
        ]
    return [
        *sentences,
        "More rows would narrow that, and so might a longer training of the floor, with more effort.",
    ]


def _beside_floor(audit: "AuditResult", k: int) -> str:
    lead, floor = audit.verdicts[k].lead, audit.floor
    assert lead is not None and floor is not None and audit.scored is not None
    exact = audit.scored.exact[k]
    ours, theirs = (
        percent(floor.floor[k]),
        ("" if exact else "at most ") + percent(floor.floor[k] - lead.share),
    )
    rows, interval = count(len(floor.rows), "held-out row"), f"{100 * audit.confidence:.6g}% interval"
    if lead.shown:
        who = "a classifier trained on other rows"
        who = "always giving the commonest label" if floor.classifiers[k].family == "constant" else who
        return (
            f"{who} is proved to keep {ours} of {rows}, where the model keeps {theirs}: {points(lead.share)} "
            f"points more ({interval}: {points(lead.lower)} to {points(lead.upper)})."
        )
    how = "is above the floor" if lead.upper < 0 else "matches the floor, within sampling error"
    return (
        f"the model {how}: it keeps {theirs} of {rows}, and the best classifier trained here {ours} "
        f"({interval} for the model's lead: {points(-lead.upper)} to {points(-lead.lower)} points)."
    )
