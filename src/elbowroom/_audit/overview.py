"""What an audit of a table opens with: its units, and the decisions that a small change overturns."""

import math
from collections import defaultdict

from elbowroom._audit.decisions import Overturned, UsedColumn, small_position
from elbowroom._audit.figures import AuditFigures
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._style import enumerated, figure, percent

_SHOWN_DECISIONS = 8
_NAMED_COLUMNS = 2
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
    if found == 0:
        return _of_none(audit)
    share = f"about {percent(found)}" if _is_exact(lines) else f"about {percent(found)} or more"
    change, ending = _small_change(audit), _most_used(lines)
    if not audit.distance.criterion.on_classes:
        return f"Within {change}, {share} of rows {audit.distance._words.many}{ending}."
    overall = f"{_capital(change)} overturns {share} of the model's decisions{ending}."
    worst = lines[0]
    if len(lines) == 1:
        return f"{overall} The model says {worst.decision} of every row."
    part = percent(worst.found)
    if worst.n_rows < _FEW_ROWS:
        part = f"{round(worst.found * worst.n_rows)} of the {worst.n_rows} tried"
    return f"{overall} Where the model says {worst.decision}, it overturns {part}."


def _of_none(audit: AuditFigures) -> str:
    assert audit.distance is not None
    exact, change = _is_exact(audit.overturned), _small_change(audit)
    tried = f"{sum(line.n_rows for line in audit.overturned):,}"
    if audit.distance.criterion.on_classes:
        verb = "overturns none" if exact else "was not found to overturn any"
        return f"{_capital(change)} {verb} of the {tried} decisions that were tried."
    verb = "is possible" if exact else "was found"
    return f"Within {change}, no {audit.distance._words.change} {verb} for the {tried} rows that were tried."


def _is_exact(lines: tuple[Overturned, ...]) -> bool:
    return all(line.found == line.possible for line in lines)


def _most_used(lines: tuple[Overturned, ...]) -> str:
    """The end of a sentence. Each decision's columns count by its part of all that are overturned."""
    use: dict[str, float] = defaultdict(float)
    for line in lines:
        for column in line.columns:
            use[column.name] += line.share * line.found * column.share
    names = sorted(use, key=lambda name: -use[name])[:_NAMED_COLUMNS]
    return f", above all through {enumerated(names)}" if names else ""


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
        Figure(None, [_by_columns(line) for line in lines], title="columns used most, in their own units"),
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
