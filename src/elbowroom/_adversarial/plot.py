"""The picture of a `DistanceResult`."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from elbowroom._adversarial.result import DistanceResult
from elbowroom._norm import Norm
from elbowroom._result import Status
from elbowroom._style import COLOURS, axes


def plot_distances(result: DistanceResult, ax: Any = None) -> Any:
    ax = axes(ax)
    counted = ~np.isnan(result.distance) if result.correct is None else result.correct
    distances = np.sort(result.distance[counted])
    finite = distances[np.isfinite(distances)]
    budgets = np.concatenate([[0], finite, [1.05 * finite.max(initial=0) or 1]])
    shares = (len(distances) - np.searchsorted(distances, budgets, side="right")) / len(result.distance)
    ax.step(budgets, shares, where="post", color=COLOURS[0])
    what = "Predictions that hold" if result.correct is None else "Robust accuracy"
    kind = "exact" if (result.status == Status.EXACT).all() else "upper bound"
    ax.set(xlabel=f"Budget ({Norm(result.norm)})", ylabel=f"{what} ({kind})")
    ax.set(xlim=(0, budgets[-1]), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
