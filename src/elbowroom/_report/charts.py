"""The page's charts, as SVG data URLs. Users' names stay out of them: legends are in the HTML."""

import base64
import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from elbowroom._arrays import FloatArray
from elbowroom._audit import AuditResult, ComparisonResult
from elbowroom._audit.plot import budget_axes, draw_brackets, draw_model
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import NoiseResult
from elbowroom._norm import Norm
from elbowroom._results.result import Result
from elbowroom._style import COLOURS, axes

_OUTLIER = 8  # times the upper quartile
_STYLE = {
    "font.size": 9.5,
    "axes.edgecolor": "#999999",
    "legend.fontsize": "small",
    "svg.hashsalt": "elbowroom",  # the same results give the same file
}


def _chart(draw: Callable[..., Any]) -> Callable[..., str]:
    """Give `draw` its axes, without touching pyplot or the caller's style."""

    @wraps(draw)
    def data_url(*arguments: Any) -> str:
        with matplotlib.style.context(["default", _STYLE]):
            drawing = Figure((4.6, 3.3), layout="constrained")
            content = io.BytesIO()
            draw(axes(drawing.subplots()), *arguments)
            drawing.savefig(content, format="svg", metadata={"Date": None}, transparent=True)
        return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()

    return data_url


@_chart
def of_result(ax: Any, result: Result) -> None:
    result.plot(ax)


@_chart
def brackets(ax: Any, audit: AuditResult) -> None:
    draw_brackets(audit, ax)


@_chart
def compared(ax: Any, result: ComparisonResult) -> None:
    order = np.argsort(result.old.budget)
    budget_axes([result.old.budget_names[k] for k in order], Norm(result.old.norm), True, ax)
    for place, found in enumerate((result.old, result.new)):
        lower, upper = (np.append(found.accuracy, end[order]) for end in (found.lower, found.upper))
        draw_model(ax, lower, upper, place, 2)


@_chart
def distances(ax: Any, result: DistanceResult) -> None:
    """The attacks' curve, and a band from it to the proofs'."""
    top = _top(result.distance)
    ends = [end[result._summarized] for end in (result.distance, result.lower)]
    steps = _steps(top, np.concatenate(ends))
    found, proved = (_within(end, steps) for end in ends)
    ax.step(steps, found, where="post", color=COLOURS[0])
    if result.bracketed:
        ax.fill_between(steps, found, proved, step="post", color=COLOURS[0], alpha=0.2, linewidth=0)
    _shares(ax, top, f"adversarial distance ({Norm(result.norm)})", "rows within this distance")


@_chart
def radii(ax: Any, noise: NoiseResult) -> None:
    top = _top(noise.radius)
    steps = _steps(top, np.concatenate([noise.radius, noise.lower, noise.upper]))
    radius, *ends = (_within(values, steps) for values in (noise.radius, noise.lower, noise.upper))
    ax.step(steps, radius, where="post", color=COLOURS[0])
    ax.fill_between(steps, *ends, step="post", color=COLOURS[0], alpha=0.2, linewidth=0)
    _shares(ax, top, "noise radius", "rows within this radius")


def _top(values: FloatArray) -> float:
    """The end of an axis. A far outlier lies beyond it, or it would press the others into a corner."""
    shown = values[np.isfinite(values) & (values > 0)]
    if len(shown) == 0:
        return 1.0
    return 1.04 * float(min(shown.max(), _OUTLIER * np.quantile(shown, 0.75)))


def _steps(top: float, values: FloatArray) -> FloatArray:
    return np.unique([0, top, *values[values < top]])


def _within(values: FloatArray, steps: FloatArray) -> FloatArray:
    """A row without a value counts among all rows, so the curve then stops short of 100%."""
    return np.searchsorted(np.sort(values), steps, side="right") / max(1, len(values))


def _shares(ax: Any, top: float, across: str, up: str) -> None:
    ax.set(xlim=(0, top), ylim=(-0.02, 1.03), xlabel=across, ylabel=up)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params("x", nbins=6)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
