"""The picture of audits: at each budget, each model's bracket between the floor and the ceiling."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._norm import Norm
from elbowroom._style import COLOURS, GREY, axes

if TYPE_CHECKING:
    from elbowroom._audit.result import AuditResult

ROOM = "#d9dee3"
_COLUMN = 0.62  # the width that a budget takes, of the space between two
_MOST_TICKS = 8


def draw_brackets(audits: Sequence["AuditResult"], ax: Any) -> Any:
    """Budgets stand in columns, as nothing was measured between them. The first column is clean accuracy."""
    names = {
        size: name for audit in audits for size, name in zip(audit.budget, audit.budget_names, strict=True)
    }
    sizes, models = np.array(sorted(names)), [audit for audit in audits if audit.model_name is not None]
    ax = budget_axes([names[size] for size in sizes], Norm(audits[0].norm), any(a.scored for a in models), ax)
    floor, ceiling = np.zeros(len(sizes)), np.ones(len(sizes))
    for audit in audits:  # each audit's ends hold for the data, so the tightest are drawn
        at = np.searchsorted(sizes, audit.budget)
        floor[at] = np.maximum(floor[at], audit.floor.floor if audit.floor else 0)
        ceiling[at] = np.minimum(ceiling[at], audit.ceiling.ceiling if audit.ceiling else 1)
    at = 1 + np.arange(len(sizes))
    ax.bar(
        at, np.maximum(0, ceiling - floor), _COLUMN, floor, color=ROOM, label="where the best classifier lies"
    )
    for label, ends, style in (("ceiling", ceiling, "solid"), ("floor", floor, (0, (3, 1.5)))):
        ax.hlines(ends, at - _COLUMN / 2, at + _COLUMN / 2, GREY, style, label=label, linewidth=1.3)
    for place, audit in enumerate(models):
        if audit.accuracy is None or audit.robust_accuracy is None or audit.proved_accuracy is None:
            continue
        order = np.argsort(audit.budget)
        at = np.append(0, 1 + np.searchsorted(sizes, audit.budget[order]))
        lower = np.append(audit.accuracy, audit.proved_accuracy[order])
        draw_model(ax, at, lower, np.append(audit.accuracy, audit.robust_accuracy[order]), place, len(models))
    return ax


def budget_axes(names: list[str], norm: Norm, clean: bool, ax: Any) -> Any:
    """Axes with a column for each budget from 1 on, and one at 0 for `clean` accuracy."""
    ax, first = axes(ax), int(not clean)
    ticks = list(enumerate(["none", *names]))[first :: math.ceil(len(names) / _MOST_TICKS)]
    ax.set_xticks(*zip(*ticks, strict=True))
    ax.set(xlim=(first - 0.5, len(names) + 0.5), ylim=(-0.03, 1.04))
    ax.set(xlabel=f"largest change allowed ({norm} budget)", ylabel="accuracy under the worst change")
    ax.yaxis.set_major_formatter(lambda share, position: f"{share:.0%}")
    ax.grid(axis="x", visible=False)
    return ax


def draw_model(ax: Any, at: Any, lower: FloatArray, upper: FloatArray, place: int, n_models: int) -> None:
    """A dot where the figure is exact, and otherwise a bar from the proofs' end to the attacks'."""
    colour, width = COLOURS[place % len(COLOURS)], _COLUMN / (n_models + 1)
    at, exact = at + (place - (n_models - 1) / 2) * width, lower == upper
    ax.plot(at, upper, color=colour, linewidth=0.8, alpha=0.6)
    ax.plot(at[exact], upper[exact], "o", color=colour, markersize=6, label="the model")
    if not exact.all():
        at, lower, upper, width = at[~exact], lower[~exact], upper[~exact], 0.7 * min(width, 0.25)
        ax.bar(at, upper - lower, width, lower, color=colour, alpha=0.3, label="where the model lies")
        for ends, shown in ((upper, upper >= 0), (lower, lower > 0)):
            ax.hlines(ends[shown], at[shown] - width, at[shown] + width, colour, linewidth=2.2)
