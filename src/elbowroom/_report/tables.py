"""The page's tables, column by column, each column marked as exact, a bound or an estimate."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit import AuditResult
from elbowroom._audit.scored import Scored
from elbowroom._audit.wording import added_error
from elbowroom._norm import Norm
from elbowroom._report.marks import Mark
from elbowroom._report.measured import Measured
from elbowroom._results.result import Table, ranked_rows
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent, points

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


def _column(
    title: str, form: Callable[[Any], Any], values: Iterable[Any], mark: Mark | None = None
) -> Column:
    return Column(title, [form(value) for value in values], mark)


def of_table(table: Table, named: Iterable[str] = ()) -> list[Column]:
    """A result's own table. Titles get a capital, unless they are among the user's names."""
    return [
        Column(
            title if title in named else re.sub("^[a-z](?=[a-z])", lambda first: first[0].upper(), title),
            [row[k] for row in table.rows],
        )
        for k, title in enumerate(table.header)
    ]


def budgets(audit: AuditResult) -> list[Column]:
    columns = [Column(f"Budget ({Norm(audit.norm)})", list(audit.budget_names))]
    sure = f"{percent(audit.confidence, 0)} interval"
    if scored := audit.scored:
        cells = [(audit._bracket(k), f"{sure}: {audit._interval(k)}") for k in range(len(audit.budget))]
        searched = None if scored.proved.any() else Mark.UPPER_BOUND  # a bracket speaks for itself
        columns.append(Column("Robust accuracy", cells, Mark.EXACT if scored.exact.all() else searched))
    if floor := audit.floor:
        ends = zip(floor.floor, floor.interval()[0], strict=True)
        cells = [(percent(share), f"{sure}: at least {percent(lower)}") for share, lower in ends]
        columns.append(Column("Floor", cells, Mark.LOWER_BOUND))
    if ceiling := audit.ceiling:
        pairs = zip(ceiling.ceiling, ceiling.conflicts, strict=True)
        cells = [(percent(share), count(n, "conflict")) for share, n in pairs]
        columns.append(Column("Ceiling", cells, Mark.of_ceiling(ceiling)))
    elif audit.concentration:
        added = [points(added_error(estimate)) for estimate in audit.concentration.estimates]
        columns.append(Column("Error that concentration adds", added, Mark.UPPER_BOUND))
    if audit.limit is not None:
        columns.append(Column("The limit", audit.limit.tolist()))
    return columns


def distances(model: Measured) -> list[Column]:
    found = model.distance
    ends = [("Proved", found.lower, Mark.LOWER_BOUND)] * found.bracketed
    ends.append((f"Distance ({Norm(found.norm)})", found.distance, model.distance_mark))
    ordered = [(title, np.sort(values[found._summarized]), mark) for title, values, mark in ends]
    ranks = ranked_rows(ordered[-1][1])
    return [
        Column("Row", list(ranks)),
        *(_column(title, amount, values[list(ranks.values())], mark) for title, values, mark in ordered),
    ]


def radii(model: Measured) -> list[Column]:
    noise, mark = model.noise, model.noise_mark
    rows = list((ranks := ranked_rows(noise.radius)).values())
    cells = [
        (amount(radius), f"{figure(lower)} to {figure(upper)}" if lower < upper else "")
        for radius, lower, upper in zip(noise.radius[rows], noise.lower[rows], noise.upper[rows], strict=True)
    ]
    columns = [Column("Row", list(ranks)), Column("Radius", cells, mark)]
    columns.append(_column("Standard deviation per feature", amount, noise.feature_sd[rows], mark))
    if noise.snr_db is not None:
        # Rows differ in power, so the ratios have their own order.
        ranked = noise.snr_db[list(ranked_rows(-noise.snr_db).values())]
        ratios = [f"{figure(ratio)} dB" if math.isfinite(ratio) else "none" for ratio in ranked]
        columns.append(Column("Signal-to-noise ratio", ratios, mark))
    return columns


def bits(model: Measured) -> list[Column]:
    """The share of rows that each depth serves."""
    depths = max(model.rounded.depths(), model.dithered.depths(), key=len)

    def kept(title: str, needed: FloatArray, mark: Mark) -> Column:
        return Column(title, [percent(float(np.mean(needed <= depth)), 0) for depth in depths], mark)

    return [
        _column("Bits", str, depths),
        kept("Rounded", model.rounded.bits, Mark.EXACT),
        kept("Dithered", model.dithered.bits, Mark.ESTIMATE),
        kept("Predicted for dithering", model.rounded.predicted_bits, Mark.ESTIMATE),
    ]


def classes(model: Measured) -> list[Column]:
    """The classes whose median row lies nearest to a change of prediction, nearest first."""
    audit, distance = model.audit, model.distance
    members = {str(name): audit.row_classes == name for name in np.unique(audit.row_classes)}
    middles = {name: median(distance.distance[rows & distance._summarized]) for name, rows in members.items()}
    # A class in which no row is right has no median, and is the most fragile of all.
    names = sorted(members, key=lambda name: np.fmax(middles[name], -1))[:_CLASSES]
    groups = [members[name] for name in names]
    columns = [Column("Class", names), Column("Rows", [f"{rows.sum():,}" for rows in groups])]
    if (right := distance.correct) is not None:
        k = audit.telling_position
        kept = ~Scored.of(audit.rows, distance, audit.budget).broken[:, k]
        columns += [
            Column("Right", [f"{right[rows].sum():,}" for rows in groups], Mark.EXACT),
            Column(
                f"Robust at {audit.budget_names[k]}",
                [f"{kept[rows].sum():,}" for rows in groups],
                model.distance_mark,
            ),
        ]
    radii = [median(model.noise.radius[rows & distance._summarized]) for rows in groups]
    for title, middle, mark in [
        ("Median distance", np.array([middles[name] for name in names]), model.distance_mark),
        ("Median noise radius", np.array(radii), model.noise_mark),
    ]:
        finite = np.where(np.isfinite(middle), middle, 0)
        columns.append(Column(title, list(map(amount, middle)), mark, finite / (finite.max() or 1)))
    return columns


def conflicts(audit: AuditResult) -> list[Column]:
    assert audit.ceiling is not None
    *names, distance = of_table(audit.ceiling.pair_table())
    return [*names, replace(distance, mark=Mark.EXACT)]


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
            f"{figure(distance.queries.mean())} queries per row",
            "Noise": f"{noise.noise}, flip probability {noise.flip_probability:g}, method {noise.method}, "
            f"{clipped}, {figure(noise.queries.mean())} queries per row",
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
