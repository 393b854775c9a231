"""What an audit of a table opens with: its units, and the decisions that a small change overturns."""

import math

from elbowroom._audit.decisions import Overturned, UsedColumn, small_position
from elbowroom._audit.figures import AuditFigures
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._style import enumerated, figure, percent

_SHOWN_DECISIONS = 8
_SIGNS = {"up": "+", "down": "-", "either way": "±"}
_FEW_ROWS = 20  # with fewer, a sentence gives the count beside the share


def of_units(audit: AuditFigures) -> str:
    """Nothing unless the units are the columns' own."""
    if audit.rules is None or not audit.rules.in_spreads:
        return ""
    inside = "" if audit.bounds is None else f", inside {audit.bounds}"
    return f"Changes are measured in standard deviations{inside}."


def _small_change(audit: AuditFigures) -> str:
    return f"an {Norm(audit.norm)} change of {audit.budget_names[small_position(audit.budget)]}"


def of_decisions(audit: AuditFigures) -> str:
    """The share of all decisions that the least budget overturns, and the one that is most at risk."""
    lines = audit.overturned
    if not lines:
        return ""
    assert audit.distance is not None
    found = sum(line.share * line.found for line in lines)
    exact = all(line.found == line.possible for line in lines)
    on_classes = audit.distance.criterion.on_classes
    change = _small_change(audit)
    if found == 0:
        tried = f"{sum(line.n_rows for line in lines):,}"
        if on_classes:
            verb = "overturns none" if exact else "was not found to overturn any"
            return f"{_capital(change)} {verb} of the {tried} decisions that were tried."
        verb = "is possible" if exact else "was found"
        return (
            f"Within {change}, no {audit.distance._words.change} {verb} for the {tried} rows that were tried."
        )
    share = f"about {percent(found)}{'' if exact else ' or more'}"
    worst = lines[0]
    columns = f"mostly through {enumerated([column.name for column in worst.columns])}"
    ending = f", {columns}." if worst.columns else "."
    if not on_classes:
        return f"Within {change}, {share} of rows {audit.distance._words.many}{ending}"
    overall = f"{_capital(change)} overturns {share} of the model's decisions"
    if len(lines) == 1:
        return f"{overall}, which are all {worst.decision}{ending}"
    if worst.n_rows < _FEW_ROWS:
        part = f"{round(worst.found * worst.n_rows)} of the {worst.n_rows} tried"
    else:
        part = f"{percent(worst.found)} of those"
    return f"{overall}, and {part} where it says {worst.decision}{ending}"


def decision_figures(audit: AuditFigures) -> list[Declared]:
    """A line for each decision, from the one that is most often overturned."""
    assert audit.distance is not None
    lines = audit.overturned[:_SHOWN_DECISIONS]
    on_classes = audit.distance.criterion.on_classes
    budget = audit.budget_names[small_position(audit.budget)]
    title = f"{'overturned' if on_classes else 'moved'} by {budget}"
    found, possible = [line.found for line in lines], [line.possible for line in lines]
    kind = FigureKind.EXACT if found == possible else FigureKind.LOWER_BOUND
    cells = [_between(line.found, line.possible) for line in lines]
    return [
        Figure(None, [line.decision for line in lines] if on_classes else None, title="decision"),
        Figure(None, [line.share for line in lines] if on_classes else None, None, percent, "of rows"),
        Figure(None, [line.n_rows for line in lines], None, "{:,}".format, "tried"),
        Figure(None, cells, kind, title=title),
        Range.interval(
            [line.lower for line in lines], [line.upper for line in lines], audit.confidence, format=_between
        ),
        Figure(None, [_by_columns(line) for line in lines], title="mostly by, in the columns' own units"),
    ]


def of_decision_table(audit: AuditFigures) -> str:
    """How to read it."""
    sentences = [
        "Right and wrong rows both count. Beside a column is its median change; other changes may do as much."
    ]
    if len(audit.overturned) > _SHOWN_DECISIONS:
        sentences.append(
            f"These are the {_SHOWN_DECISIONS} most fragile of {len(audit.overturned):,} decisions."
        )
    return " ".join(sentences)


def _between(least: float, most: float) -> str:
    """An upper end of 1 says nothing, and is left out."""
    if least == most:
        return percent(least)
    return f"{percent(least)} to {percent(most)}" if most < 1 else f"at least {percent(least)}"


def _by_columns(line: Overturned) -> str:
    return ", ".join(map(_change, line.columns))


def _change(column: UsedColumn) -> str:
    if column.direction == "swapped":
        return f"another {column.name}"
    if math.isnan(column.typical):
        return f"{column.name} {column.direction} by at most {figure(column.most)}"
    return f"{column.name} {_SIGNS[column.direction]}{figure(column.typical)}"


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]
