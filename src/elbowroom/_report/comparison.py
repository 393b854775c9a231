"""The tables of a comparison's page."""

import numpy as np

from elbowroom._audit import ComparisonResult
from elbowroom._audit.difference import signed, signed_range
from elbowroom._norm import Norm
from elbowroom._report.tables import TableColumn
from elbowroom._results.figures import FigureKind
from elbowroom._style import count, enumerated, percent

SHOWN = 20


def _titles(result: ComparisonResult) -> tuple[str, str]:
    return "New minus old, in points", f"{percent(result.confidence, 0)} interval"


def figures(result: ComparisonResult) -> list[TableColumn]:
    found = result.figures
    change, interval = _titles(result)
    columns = [TableColumn("Accuracy", [figure.name for figure in found])]
    for side, robust in (("old", result.old), ("new", result.new)):
        shares = [percent(getattr(figure, side)) for figure in found]
        for k, share in enumerate(shares):
            if result._kind(robust, k) is FigureKind.UPPER_BOUND:
                shares[k] = f"at most {share}"
        columns.append(TableColumn(side.capitalize(), shares))
    return [
        *columns,
        TableColumn(change, [signed(figure.difference) for figure in found]),
        TableColumn(interval, [figure.interval for figure in found]),
        TableColumn("Rows worse", [f"{len(figure.worse):,}" for figure in found]),
    ]


def classes(result: ComparisonResult) -> list[TableColumn]:
    """Each class in the figure where it drops most. The classes that lose most rows come first."""
    change, interval = _titles(result)
    frame = result.by_class().drop_duplicates("class")
    frame = frame.iloc[np.argsort(frame["difference"] * frame["rows"], kind="stable")[:SHOWN]]
    return [
        TableColumn("Class", frame["class"].tolist(), remarks=[count(n, "row") for n in frame["rows"]]),
        TableColumn("Its worst figure", frame["figure"].tolist()),
        *(TableColumn(side.capitalize(), [*map(percent, frame[side])]) for side in ("old", "new")),
        TableColumn(change, [*map(signed, frame["difference"])]),
        TableColumn(interval, [*map(signed_range, frame["lower"], frame["upper"])]),
    ]


def rows(result: ComparisonResult) -> list[TableColumn]:
    """The rows that got worse in most figures."""
    lost = np.array([np.isin(result.worse, figure.worse) for figure in result.figures])
    shown = np.argsort(-lost.sum(axis=0), kind="stable")[:SHOWN]
    names = np.array([figure.name for figure in result.figures])
    return [
        TableColumn("Row", [str(row) for row in result.worse[shown]]),
        TableColumn("Class", result.classes[result.worse[shown]].tolist()),
        TableColumn("Lost in", [enumerated(names[lost[:, k]].tolist()) for k in shown]),
    ]


def settings(result: ComparisonResult) -> dict[str, str]:
    old, noise = result.old, result.old_noise
    shown = {"Old model": result.old_name, "New model": result.new_name}
    shown["Data"] = f"{result.data_name}, {count(len(result.classes), 'row')}"
    if len(old.budget):
        shown["Budgets"] = f"{', '.join(old.budget_names)} in {Norm(old.norm)}, bounds {old.bounds or 'none'}"
        shown["Methods"] = f"{old.method} and {result.new.method}"
        if old.certify:
            shown["Methods"] += ", with proofs"
    if old.rules is not None and old.rules.words:
        shown["Feature rules"] = old.rules.words
    if noise:
        shown["Noise"] = f"{noise.noise}, {count(noise.draws, 'draw')} for each row and level"
    shown["Confidence, effort, seed"] = f"{result.confidence:g}, {old.effort:g}, {result.seed}"
    return shown | {"Versions": f"elbowroom {result.version}"}
