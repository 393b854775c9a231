"""What an audit opens with: its answer, and the outcome of its gate."""

from typing import TYPE_CHECKING

from elbowroom._audit.verdict import Limit
from elbowroom._audit.wording import best_range, floor_classifier
from elbowroom._norm import Norm
from elbowroom._style import percent, points

if TYPE_CHECKING:
    from elbowroom._audit.result import AuditResult

_MOST_DIGITS = 8


def of_audit(audit: "AuditResult") -> str:
    k = audit.telling_position
    change = f"the worst {Norm(audit.norm)} change of {audit.budget_names[k]}"
    if audit.accuracy is not None and audit.scored is not None:
        clean = f"{audit.model_name} is right on {percent(audit.accuracy)} of rows"
        n = len(audit.scored.rows)
        robust = audit._bracket(k) + ("" if n == audit.n_accuracy else f" of a sample of {n:,}")
        return f"{clean}, and on {robust} under {change}. {_limit(audit, k)}".strip()
    if audit.distance is not None:
        return f"{audit.distance.answer()} Without labels that it knows, the model has no accuracy."
    if audit.ceiling is not None:
        return f"Under {change}, the best classifier's accuracy on this data lies {best_range(audit, k)}."
    assert audit.concentration is not None
    return audit.concentration.answer()


def _limit(audit: "AuditResult", k: int) -> str:
    if not audit.verdicts:
        return ""
    assert audit.ceiling is not None and audit.scored is not None
    verdict, exact = audit.verdicts[k], audit.scored.exact[k]
    if verdict.limit is Limit.MODEL:
        assert verdict.lead is not None
        more = f"{'' if exact else 'at least '}{points(verdict.lead.share)} more"
        return f"There the model is the limit: {floor_classifier(audit, k)} is proved to keep {more}."
    if verdict.limit is Limit.DATA:
        return (
            "There the data is the limit: rows with different labels lie so close that no classifier keeps "
            f"more than {percent(audit.ceiling.ceiling[k])}."
        )
    if verdict.limit is Limit.UNCLEAR:
        return (
            "It is unclear whether the model or the data is the limit there: the best classifier's "
            f"figure lies {best_range(audit, k)}."
        )
    return "" if exact else "No attack broke a row there, but a stronger one might."


def of_gate(audit: "AuditResult") -> str:
    """Nothing if no gate was set."""
    if (shares := audit._gated) is None or (required := audit.min_robust_accuracy) is None:
        return ""
    k = max(range(len(shares)), key=lambda k: (-shares[k], audit.budget[k]))
    assert audit.scored is not None
    proved = audit.certify or audit.scored.exact.all()
    # A share that misses by a hair must not read as equal to what was required.
    digits = next((d for d in range(1, _MOST_DIGITS) if percent(shares[k], d) != percent(required, d)), 1)
    keeps = "is proved to keep" if audit.certify else "keeps" if proved else "keeps at most"
    found = f"{audit.model_name} {keeps} {percent(shares[k], digits)} at a budget of {audit.budget_names[k]}"
    if not audit.passed:
        return f"Failed: {found}, below the required {percent(required, digits)}."
    doubt = "" if proved else " That is evidence and not proof, as a stronger attack may break more rows."
    return f"Passed: {found}, against the required {percent(required, digits)}.{doubt}"
