"""The picture of an audit: at each budget, the model's bracket between the floor and the ceiling."""

import math
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit.figures import AuditFigures
from elbowroom._norm import Norm
from elbowroom._style import COLOURS, GREY, axes

ROOM = "#d9dee3"
_COLUMN = 0.62  # the width that a budget takes, of the space between two
_MOST_TICKS = 8


def draw_brackets(audit: AuditFigures, ax: Any) -> Any:
    """Budgets stand in columns, as nothing was measured between them. The first column is clean accuracy."""
    order = np.argsort(audit.budget)
    ax = budget_axes([audit.budget_names[k] for k in order], Norm(audit.norm), audit.scored is not None, ax)
    if audit.ceiling is not None:
        floor = np.zeros(len(order)) if audit.floor is None else audit.floor.floor[order]
        _draw_room(ax, floor, audit.ceiling.ceiling[order])
    if audit.balanced:
        ax.set_ylabel(f"balanced {ax.get_ylabel()}")
    if audit.rules is not None and audit.rules.in_spreads:
        ax.set_xlabel(f"largest change allowed ({Norm(audit.norm)}, in standard deviations)")
    if audit.accuracy is not None and audit.robust_accuracy is not None and audit.proved_accuracy is not None:
        lower = np.append(audit.accuracy, audit.proved_accuracy[order])
        upper = np.append(audit.accuracy, audit.robust_accuracy[order])
        draw_model(ax, lower, upper)
    return ax


def _draw_room(ax: Any, floor: FloatArray, ceiling: FloatArray) -> None:
    at = 1 + np.arange(len(floor))
    room = np.maximum(0, ceiling - floor)
    ax.bar(at, room, _COLUMN, floor, color=ROOM, label="where the best classifier lies")
    for label, ends, style in (("ceiling", ceiling, "solid"), ("floor", floor, (0, (3, 1.5)))):
        ax.hlines(ends, at - _COLUMN / 2, at + _COLUMN / 2, GREY, style, label=label, linewidth=1.3)


def budget_axes(names: list[str], norm: Norm, clean: bool, ax: Any) -> Any:
    """Axes with a column for each budget from 1 on, and one at 0 for `clean` accuracy."""
    ax = axes(ax)
    first = 0 if clean else 1
    ticks = list(enumerate(["none", *names]))[first :: math.ceil(len(names) / _MOST_TICKS)]
    ax.set_xticks(*zip(*ticks, strict=True))
    ax.set(xlim=(first - 0.5, len(names) + 0.5), ylim=(-0.03, 1.04))
    ax.set(xlabel=f"largest change allowed ({norm} budget)", ylabel="accuracy under the worst change")
    ax.yaxis.set_major_formatter(lambda share, position: f"{share:.0%}")
    ax.grid(axis="x", visible=False)
    return ax


def draw_model(ax: Any, lower: FloatArray, upper: FloatArray, place: int = 0, n_models: int = 1) -> None:
    """A dot where the figure is exact, and otherwise a bar from the proofs' end to the attacks'."""
    colour = COLOURS[place]
    spacing = _COLUMN / (n_models + 1)
    at = np.arange(len(upper)) + (place - (n_models - 1) / 2) * spacing
    exact = lower == upper
    ax.plot(at, upper, color=colour, linewidth=0.8, alpha=0.6)
    ax.plot(at[exact], upper[exact], "o", color=colour, markersize=6, label="the model")
    if exact.all():
        return
    at, lower, upper = at[~exact], lower[~exact], upper[~exact]
    width = 0.7 * min(spacing, 0.25)
    ax.bar(at, upper - lower, width, lower, color=colour, alpha=0.3, label="where the model lies")
    ax.hlines(upper, at - width, at + width, colour, linewidth=2.2)
    proved = lower > 0
    ax.hlines(lower[proved], at[proved] - width, at[proved] + width, colour, linewidth=2.2)
