"""The picture of an `AuditResult`."""

from typing import Any

from elbowroom._style import COLOURS, GREY, axes


def draw_audit(frame: Any, norm: object, ax: Any) -> Any:
    ax = axes(ax)
    if "robust_accuracy" in frame:
        ax.plot(frame.budget, frame.robust_accuracy, "o-", color=COLOURS[0], label="robust accuracy")
        ax.fill_between(frame.budget, frame.lower, frame.upper, color=COLOURS[0], alpha=0.15, linewidth=0)
        if frame.proved_accuracy.between(0, frame.robust_accuracy, inclusive="neither").any():
            ax.plot(frame.budget, frame.proved_accuracy, "v--", color=COLOURS[0], label="proved")
    if "ceiling" in frame:
        ax.plot(frame.budget, frame.ceiling, "s-", color=GREY, label="ceiling")
    if "floor" in frame:
        ax.plot(frame.budget, frame.floor, "^--", color=GREY, label="floor")
    ax.set(xlabel=f"{norm} budget", ylabel="share of rows", ylim=(-0.02, 1.02))
    ax.legend(frameon=False)
    return ax
