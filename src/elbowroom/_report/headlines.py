"""The few figures that stand at the top of the page."""

from dataclasses import dataclass

import numpy as np

from elbowroom._audit import AuditResult
from elbowroom._audit.wording import added_error, points
from elbowroom._norm import Norm
from elbowroom._report.marks import Mark
from elbowroom._report.measured import Measured
from elbowroom._report.tables import amount, interval, robust_cell
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent


@dataclass(frozen=True)
class Headline:
    title: str
    value: str
    mark: Mark
    detail: str


def of_models(models: list[Measured]) -> dict[str, list[Headline | None]]:
    """Under each title, every model's figure. All are taken at one budget, so that they compare."""
    labelled = [model for model in models if model.distance.correct is not None]
    budget = labelled[0].telling_budget if labelled else 0.0
    found = [{line.title: line for line in _of_model(model, budget)} for model in models]
    return {title: [lines.get(title) for lines in found] for title in max(found, key=len)}


def _of_model(model: Measured, budget: float) -> list[Headline]:
    audit, norm, lines = model.audit, Norm(model.audit.norm), []
    if audit.accuracy is not None:
        n, sampled = audit.n_accuracy, audit.n_accuracy < audit.n_rows
        spread = f"{interval(audit.accuracy, n, audit.confidence)}, " if sampled else ""
        mark = Mark.ESTIMATE if sampled else Mark.EXACT
        lines.append(Headline("Accuracy", percent(audit.accuracy), mark, f"{spread}on {count(n, 'row')}"))
        share, spread, mark, n = robust_cell(model, budget)
        detail = f"{spread}, on {count(n, 'row')}"
        if model.distance.bracketed:
            detail += f"; {percent(model.distance.proved_accuracy(budget))} proved"
        lines.append(Headline(f"Robust accuracy at {figure(budget)}", share, mark, detail))
    distance, radius, bits = map(median, (model.distance.distance, model.noise.radius, model.rounded.bits))
    deviation = f"median; sd {figure(median(model.noise.feature_sd))} a feature"
    proved = f"; proved at least {amount(median(model.distance.lower))}" if model.distance.bracketed else ""
    return [
        *lines,
        Headline("Adversarial distance", amount(distance), model.distance_mark, f"median, in {norm}{proved}"),
        Headline(
            "Noise radius", amount(radius), model.noise_mark, deviation if radius < np.inf else "median"
        ),
        Headline(
            "Bits needed", amount(bits), Mark.EXACT, f"median; at most {amount(model.rounded.overall_bits)}"
        ),
    ]


def of_data(audit: AuditResult) -> list[Headline]:
    """What the data alone says at the largest budget."""
    k, lines = int(audit.budget.argmax()), []
    at = f"at {figure(audit.budget[k])}"
    if floor := audit.floor:
        lines.append(
            Headline(
                f"Floor {at}",
                percent(floor.floor[k]),
                Mark.LOWER_BOUND,
                f"on {count(len(floor.rows), 'held-out row')}",
            )
        )
    if ceiling := audit.ceiling:
        rows = f"on {count(ceiling.n_rows, 'row')}"
        lines += [
            Headline(f"Ceiling {at}", percent(ceiling.ceiling[k]), Mark.of_ceiling(ceiling), rows),
            Headline(f"Conflicting pairs {at}", f"{ceiling.conflicts[k]:,}", Mark.EXACT, rows),
        ]
    if audit.concentration:
        found = audit.concentration.estimates[k]
        detail = f"to an error rate of {percent(found.target_risk)}"
        lines.append(
            Headline(
                f"Error that concentration adds {at}",
                f"{points(added_error(found))} points",
                Mark.UPPER_BOUND,
                detail,
            )
        )
    return lines
