"""Figures of noise radii and flip probabilities."""

from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise.result import FlipResult, NoiseResult
from elbowroom._style import COLOURS, axes, figure, percent, share_axes


def plot_radii(result: NoiseResult, ax: Any = None) -> Any:
    rare = f"rows that flip in under {percent(result.flip_probability)} of draws"
    ax, known = share_axes(ax, f"radius of {result.noise}", rare), ~np.isnan(result.radius)
    radius, lower, upper = (np.sort(values[known]) for values in (result.radius, result.lower, result.upper))
    top = 1.1 * radius[np.isfinite(radius)].max(initial=0) or 1.0
    scales = np.unique(np.minimum(np.concatenate([[0, top], radius, lower, upper]), top))

    def surviving(radii: FloatArray) -> FloatArray:
        return 1 - np.searchsorted(radii, scales, side="right") / max(1, len(radii))

    ax.step(scales, surviving(radius), where="post", color=COLOURS[0], label="radius")
    if (lower < upper).any():
        ends = surviving(lower), surviving(upper)
        ax.fill_between(scales, *ends, step="post", color=COLOURS[0], alpha=0.2, lw=0, label="interval")
        ax.legend(frameon=False)
    ax.set_xlim(0, top)
    return ax


def plot_probabilities(result: FlipResult, ax: Any = None) -> Any:
    ax, values = axes(ax), result.flip_probability
    order = np.argsort(values)[: np.sum(~np.isnan(values))]
    ranks = np.arange(1, len(order) + 1)
    ax.vlines(ranks, result.lower[order], result.upper[order], color=COLOURS[0], alpha=0.3)
    ax.plot(ranks, values[order], ".", color=COLOURS[0])
    if (values > 0).any():
        ax.set_yscale("log")
        ax.set_ylim(max(values[values > 0].min(), 1e-12) / 3, 1.5)
    ax.set(
        xlabel="rows, from safest to most fragile",
        ylabel=f"flip probability at radius {figure(result.radius)}",
    )
    ax.locator_params(axis="x", integer=True)
    return ax
