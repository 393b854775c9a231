"""The page's tables, column by column, each column marked as exact, a bound or an estimate."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from elbowroom._arrays import FloatArray
from elbowroom._audit import AuditResult
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.result import Result, Table
from elbowroom._style import count, figure


@dataclass(frozen=True)
class TableColumn:
    """`remarks` are small print under the cells, and `bars` are shares of the column's width."""

    title: str
    cells: Sequence[str]
    kind: FigureKind | None = None
    remarks: Sequence[str] | None = None
    bars: FloatArray | None = None


def amount(value: float) -> str:
    if math.isnan(value):
        return "no value"
    return "not found" if math.isinf(value) else figure(value)


def of_result(result: Result) -> list[TableColumn]:
    return of_figures(result._columns())


def of_figures(figures: Sequence[Declared]) -> list[TableColumn]:
    """The figures that have a title, each with its interval in small print."""
    columns: list[TableColumn] = []
    for declared in figures:
        cells = declared.cells()
        if cells is None:
            continue
        if isinstance(declared, Range) and declared.is_interval:
            columns[-1] = replace(columns[-1], remarks=[f"{declared.title}: {cell}" for cell in cells])
        else:
            remarks = declared.remarks if isinstance(declared, Figure) else None
            columns.append(TableColumn(_capital(str(declared.title)), cells, declared.kind, remarks))
    return columns


def of_table(table: Table) -> list[TableColumn]:
    return [
        TableColumn(_capital(title), [row[k] for row in table.rows]) for k, title in enumerate(table.header)
    ]


def _capital(title: str) -> str:
    """A word gets a capital, but a symbol such as l2 does not."""
    return re.sub("^[a-z](?=[a-z])", lambda first: first[0].upper(), title)


def conflicts(audit: AuditResult) -> list[TableColumn]:
    assert audit.ceiling is not None
    *names, distance = of_table(audit.ceiling.pair_table())
    return [*names, replace(distance, kind=FigureKind.EXACT)]


def settings(audit: AuditResult) -> dict[str, str]:
    shown = {
        "Data": f"{audit.data_name}, {count(audit.n_rows, 'row')} of shape {audit.sample_shape}",
        "Norm": str(Norm(audit.norm)),
        "Budgets": ", ".join(f"{budget:.10g}" for budget in audit.budget),
        "Confidence, effort, seed": f"{audit.confidence:g}, {audit.effort:g}, {audit.seed}",
    }
    distance, noise, floor, found = audit.distance, audit.noise, audit.floor, audit.concentration
    if distance and noise:
        clipped = "not clipped" if noise.bounds is None else "clipped"
        shown |= {
            "Model": f"{audit.model_name}, on a sample of {count(len(audit.rows), 'row')}",
            "Distance": f"method {distance.method}, bounds {distance.bounds or 'none'}, "
            f"{figure(distance.queries.mean())} queries per row",
            "Noise": f"{noise.noise}, flip probability {noise.flip_probability:g}, method {noise.method}, "
            f"{clipped}, {figure(noise.queries.mean())} queries per row",
        }
    if floor:
        families = ", ".join(floor.set_by)
        shown["Floor"] = (
            f"{families}; trained on {count(floor.n_search, 'row')} and proved on {len(floor.rows):,} others"
        )
    if audit.ceiling:
        shown["Ceiling"] = f"on {count(audit.ceiling.n_rows, 'row')}"
    if found:
        shown["Concentration"] = (
            f"method {found.method}, risk {found.estimates[0].target_risk:g}, searched on "
            f"{count(found.n_search, 'row')} and measured on {found.n_holdout:,} others"
        )
    versions = (("elbowroom", audit.version), *audit.versions)
    return shown | {"Versions": ", ".join(map(" ".join, versions))}
