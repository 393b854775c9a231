"""Pictures of estimates, convergence curves and regions."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._norm import Norm
from elbowroom._style import COLOURS, axes, figure

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = 8


def draw_estimates(frame: "pd.DataFrame", norm: Norm, ax: Any) -> Any:
    ax = axes(ax)
    for (risk, group), colour in zip(frame.sort_values("budget").groupby("target_risk"), cycle(COLOURS)):
        spread = 100 * group.adversarial_risk_sd.fillna(0)
        label = f"held out, at risk {100 * risk:.3g}%"
        ax.errorbar(group.budget, 100 * group.adversarial_risk, spread, fmt="o-", color=colour, label=label)
        ax.plot(group.budget, 100 * group.upper_bound, "v--", color=colour, alpha=0.6, label="upper bound")
        ax.axhline(100 * risk, color=colour, linewidth=0.8, linestyle=":")
    ax.set(xlabel=f"Budget ({norm})", ylabel="Adversarial risk (%)", ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def draw_curve(frame: "pd.DataFrame", norm: Norm, ax: Any) -> Any:
    ax = axes(ax)
    for ((risk, budget), group), colour in zip(frame.groupby(["target_risk", "budget"]), cycle(COLOURS)):
        spread = 100 * group.adversarial_risk_sd if "adversarial_risk_sd" in group else None
        label = f"{norm} budget {figure(budget)}, risk {100 * risk:.3g}%"
        ax.errorbar(group.n_search, 100 * group.adversarial_risk, spread, fmt="o-", color=colour, label=label)
        ax.plot(group.n_search, 100 * group.risk, ":", color=colour)
    ax.set(
        xscale="log", xlabel="Search rows", ylabel="Adversarial risk, and risk (dotted), %", ylim=(0, None)
    )
    ax.legend(frameon=False)
    return ax


def draw_region(
    title: str, pictures: dict[str, FloatArray], inside: FloatArray, shape: tuple[int, ...]
) -> Any:
    """Parameters first, and on a new line the rows inside, from the deepest to the edge."""
    import matplotlib.pyplot as plt

    start = -(-len(pictures) // _COLUMNS) * _COLUMNS
    panels = dict(enumerate(pictures.items())) | {start + i: ("inside", row) for i, row in enumerate(inside)}
    lines, columns = max(panels) // _COLUMNS + 1, min(_COLUMNS, max(len(pictures), len(inside)))
    size = (max(4.5, 1.2 * columns), 1.3 * lines + 0.5)
    drawing, grid = plt.subplots(lines, columns, figsize=size, squeeze=False, layout="constrained")
    for ax in grid.flat:
        ax.set_axis_off()
    for place, (name, values) in panels.items():
        ax = grid[divmod(place, _COLUMNS)]
        _draw_row(ax, np.squeeze(values.reshape(shape)), signed=place < start)
        ax.set_title(name, fontsize=8)
    drawing.suptitle(title, fontsize=10)
    return drawing


def _draw_row(ax: Any, values: FloatArray, signed: bool) -> None:
    if values.ndim == 3 and values.shape[0] == 3 != values.shape[2]:
        values = np.moveaxis(values, 0, -1)
    if values.ndim == 3 and values.shape[2] == 3:
        ax.imshow((values - values.min()) / (np.ptp(values) or 1))
    elif values.ndim == 2 and signed:
        top = np.abs(values).max() or 1
        ax.imshow(values, cmap="RdBu_r", vmin=-top, vmax=top)
    elif values.ndim == 2:
        ax.imshow(values, cmap="gray")
    else:
        ax.set_axis_on()
        ax.stairs(values.ravel(), fill=True, color=COLOURS[0 if signed else 1])
        ax.tick_params(labelsize=6)
