"""The page's tables, column by column, each column marked as exact, a bound or an estimate."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit import AuditResult
from elbowroom._audit.wording import added_error, points
from elbowroom._norm import Norm
from elbowroom._report.marks import Mark
from elbowroom._report.measured import Measured
from elbowroom._statistics import median, proportion_interval, rank_of
from elbowroom._style import count, figure, percent

_QUARTILES = {"least": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "greatest": 1}
_CLASSES = 20


@dataclass(frozen=True)
class Column:
    """A cell is text, or text and a remark in small print. `bars` are shares of the column's width."""

    title: str
    cells: list[Any]
    mark: Mark | None = None
    bars: FloatArray | None = None


def amount(value: float) -> str:
    return "no value" if math.isnan(value) else "not found" if math.isinf(value) else figure(value)


def interval(share: float, n: int, confidence: float) -> str:
    return " to ".join(percent(end, 0) for end in proportion_interval(round(share * n), n, confidence))


def robust_cell(model: Measured, budget: float) -> tuple[str, str, Mark, int]:
    """A robust accuracy, its interval, its kind and its rows. Another audit's budget has only the sample."""
    audit, (places,) = model.audit, np.nonzero(model.audit.budget == budget)
    share, n, mark = model.distance.robust_accuracy(budget), len(audit.rows), model.distance_mark
    if len(places) and audit.scored and audit.robust_accuracy is not None:
        share, n = audit.robust_accuracy[places[0]], len(audit.scored.rows)
        mark = Mark.EXACT if audit.scored.exact.all() else Mark.UPPER_BOUND
    return percent(share, int(n > 100)), interval(share, n, audit.confidence), mark, n


def _column(
    title: str, form: Callable[[Any], Any], values: Iterable[Any], mark: Mark | None = None
) -> Column:
    return Column(title, [form(value) for value in values], mark)


def budgets(audit: AuditResult, model: Measured | None) -> list[Column]:
    columns = [_column(f"Budget ({Norm(audit.norm)})", figure, audit.budget)]
    if model and audit.limit is not None:
        cells = [robust_cell(model, budget) for budget in audit.budget]
        columns.append(Column("Robust accuracy", [cell[:2] for cell in cells], cells[0][2]))
        if audit.certify and audit.proved_accuracy is not None:
            columns.append(_column("Proved", percent, audit.proved_accuracy, Mark.LOWER_BOUND))
    if floor := audit.floor:
        ends = [(percent(share), interval(share, len(floor.rows), floor.confidence)) for share in floor.floor]
        columns.append(Column("Floor", ends, Mark.LOWER_BOUND))
    if ceiling := audit.ceiling:
        pairs = [
            (percent(c), count(n, "pair")) for c, n in zip(ceiling.ceiling, ceiling.conflicts, strict=True)
        ]
        columns.append(Column("Ceiling", pairs, Mark.of_ceiling(ceiling)))
    elif audit.concentration:
        added = [f"{points(added_error(estimate))} points" for estimate in audit.concentration.estimates]
        columns.append(Column("Error that concentration adds", added, Mark.UPPER_BOUND))
    if audit.limit is not None:
        columns.append(Column("The limit", audit.limit.tolist()))
    return columns


def losses(audit: AuditResult) -> list[Column]:
    table = audit.loss_table()
    columns = zip(table.header, zip(*table.rows, strict=True), strict=True)
    return [
        Column(title.capitalize() if k else "Budget", list(cells), Mark.ESTIMATE if k else None)
        for k, (title, cells) in enumerate(columns)
    ]


def distances(models: list[Measured]) -> list[Column]:
    columns = [Column("Row", list(_QUARTILES))]
    for model in models:
        values = model.distance.distance
        title = model.name if len(models) > 1 else f"Distance ({Norm(model.audit.norm)})"
        columns.append(_column(title, amount, values[_quartile_rows(values)], model.distance_mark))
    return columns


def radii(models: list[Measured]) -> list[Column]:
    columns = [Column("Row", list(_QUARTILES))]
    for model in models:
        noise, rows = model.noise, _quartile_rows(model.noise.radius)
        cells = [
            (amount(radius), f"{figure(lower)} to {figure(upper)}" if lower < upper else "")
            for radius, lower, upper in zip(
                noise.radius[rows], noise.lower[rows], noise.upper[rows], strict=True
            )
        ]
        columns.append(Column(model.name if len(models) > 1 else "Radius", cells, model.noise_mark))
        if len(models) == 1:
            columns.append(_column("sd a feature", amount, noise.feature_sd[rows], model.noise_mark))
    return columns


def _quartile_rows(values: FloatArray) -> list[int]:
    order, known = np.argsort(values), max(1, int(np.sum(~np.isnan(values))))
    return [order[rank_of(share, known) - 1] for share in _QUARTILES.values()]


def bits(model: Measured) -> list[Column]:
    """The share of rows that each depth serves."""
    depths = max(model.rounded.depths(), model.dithered.depths(), key=len)

    def kept(title: str, needed: FloatArray, mark: Mark) -> Column:
        return Column(title, [percent(float(np.mean(needed <= depth)), 0) for depth in depths], mark)

    return [
        _column("Bits", str, depths),
        kept("Rounded", model.rounded.bits, Mark.EXACT),
        kept("Dithered", model.dithered.bits, Mark.ESTIMATE),
        kept("Predicted", model.rounded.predicted_bits, Mark.ESTIMATE),
    ]


def classes(model: Measured) -> list[Column]:
    """The classes whose median row lies nearest to a change of prediction, nearest first."""
    of_row, distance = model.audit.row_classes, model.distance
    members = {str(name): of_row == name for name in np.unique(of_row)}
    names = sorted(members, key=lambda name: np.fmin(median(distance.distance[members[name]]), np.inf))[
        :_CLASSES
    ]
    groups = [members[name] for name in names]
    columns = [Column("Class", names), Column("Rows", [f"{rows.sum():,}" for rows in groups])]
    if (right := distance.correct) is not None:
        budget = model.telling_budget
        robust = [replace(distance, correct=right & rows).robust_accuracy(budget) for rows in groups]
        columns += [
            Column("Right", [f"{right[rows].sum():,}" for rows in groups], Mark.EXACT),
            Column(
                f"Robust at {figure(budget)}",
                [f"{share * len(right):,.0f}" for share in robust],
                model.distance_mark,
            ),
        ]
    for title, values, mark in [
        ("Median distance", distance.distance, model.distance_mark),
        ("Median noise radius", model.noise.radius, model.noise_mark),
    ]:
        middle = np.array([median(values[rows]) for rows in groups])
        finite = np.where(np.isfinite(middle), middle, 0)
        columns.append(Column(title, list(map(amount, middle)), mark, finite / (finite.max() or 1)))
    return columns


def conflicts(audit: AuditResult) -> list[Column]:
    assert audit.ceiling is not None
    table = audit.ceiling.pair_table()
    marks = [None] * (len(table.header) - 1) + [Mark.EXACT]
    return [
        Column(title if mark else title.capitalize(), list(cells), mark)
        for title, cells, mark in zip(table.header, zip(*table.rows, strict=True), marks, strict=True)
    ]


def settings(audit: AuditResult) -> dict[str, str]:
    shown = {
        "Data": f"{audit.data_name}, {count(audit.n_rows, 'row')} of shape {audit.sample_shape}",
        "Norm": str(Norm(audit.norm)),
        "Budgets": ", ".join(f"{budget:.10g}" for budget in audit.budget),
        "Confidence, effort, seed": f"{audit.confidence:g}, {audit.effort:g}, {audit.seed}",
    }
    if (distance := audit.distance) and (noise := audit.noise):
        clipped = "not clipped" if noise.bounds is None else "clipped"
        shown |= {
            "Model": f"{audit.model_name}, on a sample of {count(len(audit.rows), 'row')}",
            "Distance": f"method {distance.method}, bounds {distance.bounds or 'none'}, "
            f"{figure(distance.queries.mean())} queries a row",
            "Noise": f"{noise.noise}, flip probability {noise.flip_probability:g}, method {noise.method}, "
            f"{clipped}, {figure(noise.queries.mean())} queries a row",
        }
    if floor := audit.floor:
        families = ", ".join(classifier.family for classifier in floor.classifiers)
        shown["Floor"] = (
            f"{families}; trained on {count(floor.n_search, 'row')} and proved on {len(floor.rows):,} others"
        )
    if audit.ceiling:
        shown["Ceiling"] = f"on {count(audit.ceiling.n_rows, 'row')}"
    if found := audit.concentration:
        shown["Concentration"] = (
            f"method {found.method}, risk {found.estimates[0].target_risk:g}, searched on "
            f"{count(found.n_search, 'row')} and measured on {found.n_holdout:,} others"
        )
    versions = (("elbowroom", audit.version), *audit.versions)
    return shown | {"Versions": ", ".join(map(" ".join, versions))}
