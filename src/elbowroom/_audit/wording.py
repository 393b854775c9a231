"""An audit in sentences: its answer, the outcome of its gate, and its findings topic by topic."""

import numpy as np

from elbowroom._audit.figures import AuditFigures
from elbowroom._audit.gate import on_undecided
from elbowroom._audit.overview import of_decisions, of_units
from elbowroom._audit.verdict import Limit
from elbowroom._limits.concentration.result import ConcentrationEstimate
from elbowroom._measure.noise import NoiseResult
from elbowroom._norm import Norm
from elbowroom._style import bracket, count, enumerated, percent, points

_MOST_DIGITS = 8


def of_audit(audit: AuditFigures) -> str:
    return " ".join(filter(None, [of_units(audit), of_decisions(audit), *_main_figure(audit)]))


def _main_figure(audit: AuditFigures) -> list[str]:
    k = audit.telling_position
    change = f"the worst {Norm(audit.norm)} change of {audit.budget_names[k]}"
    if audit.accuracy is not None and audit.scored is not None:
        robust = audit._bracket(k)
        if len(audit.scored.rows) != audit.n_accuracy:
            robust += f" of a sample of {len(audit.scored.rows):,}"
        clean = f"{audit.model_name} is {_right(audit)} on {percent(audit.accuracy)} of rows"
        if audit.balanced:
            clean = f"With each class weighing the same, {clean}"
        return [
            f"{clean}, and on {robust} under {change}.",
            _worst_class(audit, k),
            _verdict_in_brief(audit, k),
        ]
    if audit.distance is not None:
        return [audit.distance.answer(), "Without labels that it knows, the model has no accuracy."]
    if audit.ceiling is not None:
        accuracy = "accuracy, with each class weighing the same," if audit.balanced else "accuracy"
        return [
            f"Under {change}, the best classifier's {accuracy} on this data lies {_best_range(audit, k)}."
        ]
    assert audit.concentration is not None
    return [audit.concentration.answer()]


def _worst_class(audit: AuditFigures, k: int) -> str:
    scored = audit.scored
    if scored is None or scored.correct is None or not audit._rows.uneven:
        return ""
    name, rows = audit._rows.worst_class(np.mean([scored.correct, ~scored.broken[:, k]], axis=0))
    robust = bracket(rows.mean(scored.proved)[k], rows.mean(~scored.broken)[k])
    return (
        f"The worst class is {name}, with {percent(rows.mean(scored.correct))} of {count(len(rows), 'row')} "
        f"right, and {robust} under that change."
    )


def _verdict_in_brief(audit: AuditFigures, k: int) -> str:
    if not audit.verdicts:
        return ""
    assert audit.ceiling is not None and audit.scored is not None
    verdict = audit.verdicts[k]
    exact = audit.scored.exact[k]
    if verdict.limit is Limit.MODEL:
        assert verdict.lead is not None
        more = points(verdict.lead.share) if exact else f"at least {points(verdict.lead.share)}"
        found = f"There the model is the limit: {_floor_classifier(audit, k)} is proved to keep {more} more."
        return f"{found} {_how_to_save(audit, k)}".strip()
    if verdict.limit is Limit.DATA:
        return (
            "There the data is the limit: rows with different labels lie so close that no classifier keeps "
            f"more than {percent(audit.ceiling.ceiling[k])}."
        )
    if verdict.limit is Limit.UNCLEAR:
        return (
            "It is unclear whether the model or the data is the limit there: the best classifier's "
            f"figure lies {_best_range(audit, k)}."
        )
    return "" if exact else "No attack broke a row there, but a stronger one might."


def of_gate(audit: AuditFigures) -> str:
    """Nothing if no gate was set."""
    required = audit.min_robust_accuracy
    if required is None or audit.scored is None or audit.robust_accuracy is None:
        return ""
    shown_to_fail = audit.robust_accuracy.min() < required
    shares = audit.robust_accuracy if shown_to_fail else audit._gated
    k = max(range(len(shares)), key=lambda k: (-shares[k], audit.budget[k]))
    # A share that misses by a hair must not read as equal to what was required.
    digits = next((d for d in range(1, _MOST_DIGITS) if percent(shares[k], d) != percent(required, d)), 1)
    model, needed = audit.model_name, f"the required {percent(required, digits)}"
    where = f"at a budget of {audit.budget_names[k]}"
    if audit.balanced:
        where += ", with each class weighing the same"
    kept = f"{percent(shares[k], digits)} {where}"
    if shown_to_fail:
        return f"Failed: {model} keeps {'' if audit.scored.exact[k] else 'at most '}{kept}, below {needed}."
    if not audit.passed:
        why = on_undecided(int(audit._undecided[:, k].sum()), audit.certify, audit.effort)
        return f"Failed: the gate cannot tell whether {model} keeps {needed} {where}, as {why}"
    if audit.certify:
        return f"Passed: {model} is proved to keep {kept}, against {needed}."
    if audit.scored.exact.all():
        return f"Passed: {model} keeps {kept}, against {needed}."
    return (
        f"Passed: attacks leave {model} {kept}, against {needed}. That is evidence and not proof, as a "
        "stronger attack may break more rows."
    )


def of_accuracy(audit: AuditFigures) -> str:
    if audit.scored is None or audit.accuracy is None:
        return ""
    k = audit.telling_position
    n = len(audit.scored.rows)
    rows = "them" if n == audit.n_accuracy else f"a sample of {n:,}"
    lower, upper = audit._true_interval()
    model = "With each class weighing the same, the model" if audit.balanced else "The model"
    return (
        f"{model} is {_right(audit)} on {percent(audit.accuracy)} of {count(audit.n_accuracy, 'row')}. "
        f"At a budget of {audit.budget_names[k]} it stays so on {audit._bracket(k)} of {rows}, and thus on "
        f"{bracket(lower[k], upper[k])} of all rows like these, with {_confidence(audit)}."
    )


def of_radii(audit: AuditFigures) -> str:
    assert audit.noise is not None and audit.distance is not None
    sentences = [audit.noise.answer(), *NoiseResult._details(audit.noise)]
    if audit.distance.correct is not None and not audit.distance.correct.all():
        sentences.append("They include the rows that the model gets wrong.")
    return " ".join(sentences)


def of_bits(audit: AuditFigures) -> str:
    """The noise radius predicts the bits that dithering needs, so only those can judge it."""
    if audit.quantization is None or audit.dithered is None:
        return ""
    found = f"{audit.quantization.answer()} {audit.dithered.summary()}"
    if audit.feature_names is None:
        return found
    return f"A depth of b bits stores each column of numbers in 2^b even levels. {found}"


def added_error(estimate: ConcentrationEstimate) -> float:
    """The most that concentration of measure forces a budget to add to an error rate."""
    return max(0.0, estimate.upper_bound - estimate.target_risk) if estimate.budget > 0 else 0.0


def of_concentration(audit: AuditFigures) -> str:
    if audit.concentration is None:
        return ""
    k = audit.telling_position
    estimate = audit.concentration.estimates[k]
    added = added_error(estimate)
    budget = f"a budget of {audit.budget_names[k]}"
    sure = _confidence(audit)
    if (
        audit.accuracy is None
        or audit.robust_accuracy is None
        or audit.balanced
        or not np.isclose(estimate.target_risk, 1 - audit.accuracy)
    ):
        return (
            f"For a classifier that errs on {percent(estimate.target_risk)} of rows, concentration of "
            f"measure explains at most {points(added)} of the accuracy that {budget} takes away ({sure})."
        )
    lost = audit.accuracy - audit.robust_accuracy[k]
    if lost <= added:
        return (
            f"Concentration of measure may explain up to {points(added)} of the accuracy that {budget} takes "
            f"away ({sure}), and the model is not seen to lose more than that."
        )
    return (
        f"Of the {points(lost)} of accuracy that {budget} is seen to take from the model, concentration of "
        f"measure explains at most {points(added)} ({sure})."
    )


def of_limits(audit: AuditFigures) -> str:
    """For each word of the verdict, its budgets, and the figures at one of them."""
    if audit.limit is None:
        return ""
    sentences = []
    for limit in Limit:
        places = np.flatnonzero(audit.limit == limit).tolist()
        if places and audit.verdicts:
            sentences += _of_limit(audit, places)
        elif places:
            sentences.append(f"At {_budgets(audit, places)} the verdict was `{limit}`.")
    if not audit.verdicts:
        sentences.append(
            "It was made without a floor, from the ceiling alone, which cannot show that a better model can "
            "be learned. Audit again for a verdict that does."
        )
    return " ".join(sentences)


def _of_limit(audit: AuditFigures, places: list[int]) -> list[str]:
    """On the budgets at some `places`, which share their verdict."""
    assert audit.scored is not None and audit.ceiling is not None
    k = audit.telling_position
    if k not in places:
        k = max(places, key=lambda place: audit.budget[place])
    verdict = audit.verdicts[k]
    exact = audit.scored.exact[k]
    where = _budgets(audit, places)
    there = "There" if len(places) == 1 else f"At {audit.budget_names[k]}"
    if verdict.limit is Limit.NEITHER:
        return [f"At {where} no row is lost." if exact else f"At {where} no attack broke a row."]
    if verdict.limit is Limit.MODEL:
        return [f"The model is the limit at {where}.", f"{there} {_beside_floor(audit, k)}"]
    if verdict.limit is Limit.DATA:
        loss = "the model loses" if exact else "attacks took from the model; stronger attacks may take more"
        sentences = [
            f"The data is the limit at {where}.",
            f"{there} conflicts between the rows cost every classifier "
            f"{percent(1 - audit.ceiling.ceiling[k])} of them or more, beside the {percent(verdict.lost)} "
            f"that {loss}.",
        ]
        if verdict.lead:
            sentences.append(f"Also, {_beside_floor(audit, k)}")
        return sentences
    ending = f", and {_beside_floor(audit, k)}" if verdict.lead else "."
    if verdict.lead and verdict.lead.shown:
        way_on = (
            "But nothing trained here predicts the labels better than chance, so that is not held against "
            "the model. More rows may show a classifier that does."
        )
    else:
        way_on = "More rows would narrow that, and so might a longer training of the floor, with more effort."
    return [
        f"At {where} it is unclear whether the data or the model is the limit.",
        f"{there} the best robust accuracy lies {_best_range(audit, k)}{ending}",
        way_on,
    ]


def _beside_floor(audit: AuditFigures, k: int) -> str:
    lead, floor = audit.verdicts[k].lead, audit.floor
    assert lead is not None and floor is not None and audit.scored is not None
    exact = audit.scored.exact[k]
    floor_keeps = percent(floor._trained[k])
    model_keeps = percent(floor._trained[k] - lead.share)
    if not exact:
        model_keeps = f"at most {model_keeps}"
    rows = count(len(floor.rows), "held-out row")
    if lead.shown:
        # A stronger attack could only widen the floor's lead, so an unproved model puts no upper limit on it.
        ahead = (
            f"{100 * lead.lower:.3g} to {points(lead.upper)}" if exact else f"{points(lead.lower)} or more"
        )
        return (
            f"{_floor_classifier(audit, k)} is proved to keep {floor_keeps} of {rows}, where the model keeps "
            f"{model_keeps}. With {_confidence(audit)}, it leads by {ahead}."
        )
    how = "is above the floor" if exact and lead.upper < 0 else "is not shown to be below the floor"
    if floor._winners[k] > 0:
        how = "sets the floor"
    return (
        f"the model {how}: it keeps {model_keeps} of {rows}, and the best classifier trained here is proved "
        f"to keep {floor_keeps}."
    )


def _budgets(audit: AuditFigures, places: list[int]) -> str:
    names = enumerated([audit.budget_names[k] for k in places])
    if len(places) == 1:
        return f"a budget of {names}"
    return "every budget" if len(places) == len(audit.budget) else f"budgets of {names}"


def _best_range(audit: AuditFigures, k: int) -> str:
    """Where the best robust accuracy lies. Its ends come from different rows, so by chance they may cross."""
    assert audit.ceiling is not None
    proved = [(0.0, 0)]  # shares, each with the number of rows that it was proved on
    if audit.scored is not None and audit.proved_accuracy is not None:
        proved.append((audit.proved_accuracy[k], len(audit.scored.rows)))
    if audit.floor is not None:
        proved.append((audit.floor.floor[k], len(audit.floor.rows)))
    least, n_rows = max(proved)
    most = audit.ceiling.ceiling[k]
    if least >= most:
        return f"near {percent(most)}"
    if least == 0:
        return f"at or below {percent(most)}"
    return f"between {percent(least)} (proved on {count(n_rows, 'row')}) and {percent(most)}"


def _floor_classifier(audit: AuditFigures, k: int) -> str:
    assert audit.floor is not None
    constant = audit.floor.families[k] == "constant"
    if not constant:
        return "a classifier trained on other rows"
    return "always giving one label" if audit.balanced else "always giving the commonest label"


def _how_to_save(audit: AuditFigures, k: int) -> str:
    assert audit.floor is not None
    if audit.floor.families[k] == "constant":
        return ""
    return f"To export it, audit with --save-floor, or call the result's floor.classifiers[{k}].to_onnx."


def _right(audit: AuditFigures) -> str:
    assert audit.distance is not None
    return audit.distance._words.right


def _confidence(audit: AuditFigures) -> str:
    return f"{100 * audit.confidence:.6g}% confidence"
