"""The picture of a `CeilingResult`."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from elbowroom._ceiling.result import CeilingResult
from elbowroom._norm import Norm
from elbowroom._style import COLOURS, axes


def plot_ceiling(result: CeilingResult, ax: Any = None) -> Any:
    ax, order = axes(ax), np.argsort(result.budget)
    # Steps, because a ceiling also holds at larger budgets and a line between two of them might not.
    ax.step(result.budget[order], result.ceiling[order], "o-", where="post", color=COLOURS[2])
    ax.set(xlabel=f"Budget ({Norm(result.norm)})", ylabel="Ceiling on robust accuracy", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
