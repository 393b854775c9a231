"""The tables of a comparison's page."""

import numpy as np

from elbowroom._audit import ComparisonResult
from elbowroom._audit.difference import signed
from elbowroom._norm import Norm
from elbowroom._report.tables import Column
from elbowroom._style import count, enumerated, percent

SHOWN = 20


def _titles(result: ComparisonResult) -> tuple[str, str]:
    return "New minus old, in points", f"{percent(result.confidence, 0)} interval"


def figures(result: ComparisonResult) -> list[Column]:
    found, (change, interval) = result.figures, _titles(result)
    columns = [Column("Accuracy", [figure.name for figure in found])]
    for side, robust in (("old", result.old), ("new", result.new)):
        searched = {1 + k for k in np.flatnonzero(robust.lower < robust.upper)}
        shares = ["at most " * (k in searched) + percent(getattr(f, side)) for k, f in enumerate(found)]
        columns.append(Column(side.capitalize(), shares))
    return [
        *columns,
        Column(change, [signed(figure.difference) for figure in found]),
        Column(interval, [figure.interval for figure in found]),
        Column("Rows worse", [f"{len(figure.worse):,}" for figure in found]),
    ]


def classes(result: ComparisonResult) -> list[Column]:
    """Each class in the figure where it drops most. The classes that lose most rows come first."""
    frame, (change, interval) = result.by_class().drop_duplicates("class"), _titles(result)
    frame = frame.iloc[np.argsort(frame["difference"] * frame["rows"], kind="stable")[:SHOWN]]
    return [
        Column(
            "Class", [(name, count(n, "row")) for name, n in zip(frame["class"], frame["rows"], strict=True)]
        ),
        Column("Its worst figure", frame["figure"].tolist()),
        *(Column(side.capitalize(), [*map(percent, frame[side])]) for side in ("old", "new")),
        Column(change, [*map(signed, frame["difference"])]),
        Column(
            interval,
            [f"{signed(a)} to {signed(b)}" for a, b in zip(frame["lower"], frame["upper"], strict=True)],
        ),
    ]


def rows(result: ComparisonResult) -> list[Column]:
    """The rows that got worse in most figures."""
    lost = np.array([np.isin(result.worse, figure.worse) for figure in result.figures])
    shown, names = (
        np.argsort(-lost.sum(axis=0), kind="stable")[:SHOWN],
        np.array([f.name for f in result.figures]),
    )
    return [
        Column("Row", [str(row) for row in result.worse[shown]]),
        Column("Class", result.classes[result.worse[shown]].tolist()),
        Column("Lost in", [enumerated(names[lost[:, k]].tolist()) for k in shown]),
    ]


def settings(result: ComparisonResult) -> dict[str, str]:
    old, noise = result.old, result.old_noise
    shown = {"Old model": result.old_name, "New model": result.new_name}
    shown["Data"] = f"{result.data_name}, {count(len(result.classes), 'row')}"
    if len(old.budget):
        shown["Budgets"] = f"{', '.join(old.budget_names)} in {Norm(old.norm)}, bounds {old.bounds or 'none'}"
        shown["Methods"] = f"{old.method} and {result.new.method}{', with proofs' * old.certify}"
    if old.rules is not None and old.rules.words:
        shown["Feature rules"] = old.rules.words
    if noise:
        shown["Noise"] = f"{noise.noise}, {count(noise.draws, 'draw')} for each row and level"
    shown["Confidence, effort, seed"] = f"{result.confidence:g}, {old.effort:g}, {result.seed}"
    return shown | {"Versions": f"elbowroom {result.version}"}
