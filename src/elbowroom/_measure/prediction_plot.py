"""The plots of the studies' results."""

from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._style import COLOURS, GREY, axes, count


def draw_bits(bits: FloatArray, predicted: FloatArray, depths: range, ax: Any) -> Any:
    ax = axes(ax)
    for values, label, shift, colour in [
        (bits, "measured", -0.2, 0),
        (predicted, "predicted with dithering", 0.2, 1),
    ]:
        beyond = int(np.sum(~(values <= depths[-1])))
        label += f" ({count(beyond, 'row')} without a depth)" if beyond else ""
        rows = [np.sum(values == depth) for depth in depths]
        ax.bar(np.array(depths) + shift, rows, 0.4, color=COLOURS[colour], label=label)
    ax.set(xlabel="bits needed", ylabel="rows", xticks=depths)
    ax.legend(frameon=False)
    return ax


def draw_section(flipped: BoolArray, distance: float, eta: float, gamma: float, ax: Any) -> Any:
    ax = axes(ax)
    across, along = np.linspace(-eta, eta, len(flipped)), np.linspace(-1, 3, len(flipped)) * distance
    ax.contourf(across, along, flipped, [0.5, 1.5], colors=[COLOURS[1]], alpha=0.35)
    ax.fill([], [], color=COLOURS[1], alpha=0.35, label="another prediction")
    ax.axhline(distance, color=GREY, linewidth=1, label="tangent plane")
    limits = [(1 - gamma) * distance, (1 + gamma) * distance]
    ax.hlines(limits, -eta, eta, GREY, ":", linewidth=1, label=f"gamma = {gamma:.2f}")
    ax.plot(0, 0, "o", color=COLOURS[0], label="input")
    ax.set(xlabel="a random direction", ylabel="the adversarial direction")
    ax.legend(loc="lower center", ncols=2, frameon=False, fontsize="small")
    return ax


def draw_comparison(
    radius: FloatArray, estimate: FloatArray, lower: FloatArray, upper: FloatArray, ax: Any
) -> Any:
    ax = axes(ax)
    shown = np.isfinite(radius) & (radius > 0)
    if np.isfinite(lower).any():
        ax.vlines(radius[shown], lower[shown], upper[shown], COLOURS[0], alpha=0.35, label="bounds")
    ax.plot(radius[shown], estimate[shown], "o", color=COLOURS[1], markersize=3, label="the paper's estimate")
    ends = [radius[shown].min(), radius[shown].max()] if shown.any() else [1, 1]
    ax.plot(ends, ends, color=GREY, linewidth=1, label="equal to the radius")
    missing = f" ({count(int(np.sum(~shown)), 'row')} without one)" if not shown.all() else ""
    ax.set(
        xscale="log", yscale="log", xlabel=f"noise radius{missing}", ylabel="from the adversarial distance"
    )
    ax.legend(frameon=False)
    return ax
