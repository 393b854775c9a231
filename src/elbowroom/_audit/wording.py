"""The findings of an audit, topic by topic, as sentences."""

from typing import TYPE_CHECKING

import numpy as np

from elbowroom._audit.verdict import Limit
from elbowroom._limits.concentration.result import ConcentrationEstimate
from elbowroom._measure.noise import NoiseResult
from elbowroom._style import count, enumerated, percent, points

if TYPE_CHECKING:
    from elbowroom._audit.result import AuditResult


def added_error(estimate: ConcentrationEstimate) -> float:
    """The most that concentration of measure forces a budget to add to an error rate."""
    return max(0.0, estimate.upper_bound - estimate.target_risk) if estimate.budget > 0 else 0.0


def of_accuracy(audit: "AuditResult") -> str:
    if audit.scored is None or audit.accuracy is None:
        return ""
    k, n = audit.telling_position, len(audit.scored.rows)
    rows = "them" if n == audit.n_accuracy else f"a sample of {n:,}"
    return (
        f"The model is right on {percent(audit.accuracy)} of {count(audit.n_accuracy, 'row')}. At a "
        f"budget of {audit.budget_names[k]} it stays right on {audit._bracket(k)} of {rows}, and so on "
        f"{audit._interval(k)} of all rows like these, with {percent(audit.confidence, 0)} confidence."
    )


def of_radii(audit: "AuditResult") -> str:
    assert audit.noise is not None
    wrong = audit.distance and audit.distance.correct is not None and not audit.distance.correct.all()
    counted = ["They include the rows that the model gets wrong."] * bool(wrong)
    return " ".join([audit.noise.answer(), *NoiseResult._details(audit.noise), *counted])


def of_bits(audit: "AuditResult") -> str:
    """The noise radius predicts the bits that dithering needs, so only those can judge it."""
    if audit.quantization is None or audit.dithered is None:
        return ""
    return f"{audit.quantization.answer()} {audit.dithered.summary()}"


def of_concentration(audit: "AuditResult", k: int) -> str:
    assert audit.concentration is not None
    estimate = audit.concentration.estimates[k]
    at, added = f"a budget of {audit.budget_names[k]}", added_error(estimate)
    sure = f"{100 * audit.confidence:.6g}% confidence"
    if (
        audit.accuracy is None
        or audit.robust_accuracy is None
        or not np.isclose(estimate.target_risk, 1 - audit.accuracy)
    ):
        return (
            f"For a classifier that errs on {percent(estimate.target_risk)} of rows, concentration of "
            f"measure explains at most {points(added)} of the accuracy that {at} takes away ({sure})."
        )
    if (gap := audit.accuracy - audit.robust_accuracy[k]) <= added:
        return (
            f"Concentration of measure may explain up to {points(added)} of the accuracy that {at} takes "
            f"away ({sure}), and the model is not seen to lose more than that."
        )
    return (
        f"Of the {points(gap)} of accuracy that {at} is seen to take from the model, concentration of "
        f"measure explains at most {points(added)} ({sure})."
    )


def of_limits(audit: "AuditResult") -> str:
    """For each word of the verdict, its budgets, and the figures at one of them."""
    if audit.limit is None:
        return ""
    sentences = []
    for limit in (limit for limit in Limit if limit in audit.limit):
        places = np.flatnonzero(audit.limit == limit).tolist()
        every, listed = (
            len(places) == len(audit.budget) > 1,
            enumerated([audit.budget_names[k] for k in places]),
        )
        where = "every budget" if every else f"{'a budget' if len(places) == 1 else 'budgets'} of {listed}"
        if not audit.verdicts:
            sentences.append(f"At {where} the verdict was `{limit}`.")
            continue
        k = (
            audit.telling_position
            if audit.telling_position in places
            else max(places, key=lambda k: audit.budget[k])
        )
        sentences += _of_limit(
            audit, k, where, "There" if len(places) == 1 else f"At {audit.budget_names[k]}"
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
    sentences = [f"At {where} it is unclear whether the data or the model is the limit."]
    sentences.append(
        f"{at} the best robust accuracy lies {best_range(audit, k)}"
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


def best_range(audit: "AuditResult", k: int) -> str:
    """Where the best robust accuracy lies. Its ends come from different rows, so by chance they may cross."""
    assert audit.ceiling is not None
    proved = 0 if audit.proved_accuracy is None else audit.proved_accuracy[k]
    least, most = max(proved, 0 if audit.floor is None else audit.floor.floor[k]), audit.ceiling.ceiling[k]
    return f"between {percent(least)} and {percent(most)}" if least < most else f"near {percent(most)}"


def floor_classifier(audit: "AuditResult", k: int) -> str:
    assert audit.floor is not None
    constant = audit.floor.classifiers[k].family == "constant"
    return "always giving the commonest label" if constant else "a classifier trained on other rows"


def _beside_floor(audit: "AuditResult", k: int) -> str:
    lead, floor = audit.verdicts[k].lead, audit.floor
    assert lead is not None and floor is not None and audit.scored is not None
    exact = audit.scored.exact[k]
    ours, theirs = (
        percent(floor.floor[k]),
        ("" if exact else "at most ") + percent(floor.floor[k] - lead.share),
    )
    rows, sure = count(len(floor.rows), "held-out row"), f"{percent(audit.confidence, 0)} confidence"
    # A stronger attack could only widen the floor's lead, so an unproved model puts no upper limit on it.
    if lead.shown:
        ahead = f"{100 * lead.lower:.3g} to " * bool(exact) + points(lead.upper if exact else lead.lower)
        return (
            f"{floor_classifier(audit, k)} is proved to keep {ours} of {rows}, where the model keeps "
            f"{theirs}. With {sure}, it leads by {ahead}{'' if exact else ' or more'}."
        )
    how = "is above the floor" if exact and lead.upper < 0 else "is not shown to be below the floor"
    return (
        f"the model {how}: it keeps {theirs} of {rows}, and the best classifier trained here is proved to "
        f"keep {ours}."
    )
