"""Franceschi et al.'s deep experiment: r / r* under uniform lp noise, on an ImageNet network."""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from imagenet import Setup, median, median_text, share_text

import elbowroom as er
from elbowroom import theory

LEVEL = 0.015


def main(setup: Setup, *, norms: tuple[float, ...] = (2, math.inf)) -> None:
    """Set the measured ratio beside the paper's estimate, with our distances and with DeepFool's.

    Args:
        norms: The values of p, each above 1.
    """
    rows, d = setup.sample, setup.x[0].size
    figure, axes = plt.subplots(1, len(norms), figsize=(4 * len(norms), 4), sharey=True, squeeze=False)
    for p, ax in zip(norms, axes[0], strict=True):
        (distance, normals), loose = setup.distance(rows, p), setup.deepfool(rows, p)
        radius = setup.radius(rows, er.UniformBall(p), LEVEL)
        ratio, estimate = radius / distance, theory.estimated_ratio(d, p)
        flat = np.array([theory.uniform_ratio(w, p, LEVEL) for w in normals])
        bounds = [theory.flat_uniform_bounds(w, 0, p, LEVEL) for w in normals]
        inside = np.array([b.lower <= value <= b.upper for b, value in zip(bounds, ratio, strict=True)])
        near = distance <= np.median(distance)
        lines = {
            "r / r*": median_text(ratio, 0),
            "The paper's estimate": f"{estimate:.0f}",
            "The estimate over r / r*": median_text(estimate / ratio),
            "The same with DeepFool's r*": median_text(estimate * loose / radius),
            "DeepFool's r* over ours": median_text(loose / distance),
            "The estimate over a flat boundary's r / r*": median_text(estimate / flat),
            "A flat boundary's r over the measured one": median_text(flat / ratio),
            "  on the half with the least r*": median_text((flat / ratio)[near]),
            "  on the other half": median_text((flat / ratio)[~near]),
            "Inside Theorem 3's bounds": share_text(inside),
            "Not found: r, r*, DeepFool's r*": [
                int(np.sum(~np.isfinite(v))) for v in (radius, distance, loose)
            ],
        }
        print(f"p = {p:g}, {len(rows)} images: medians, with 95% intervals")
        print(*(f"  {name:44}{value}" for name, value in lines.items()), sep="\n")

        for name, values, colour in (("our r*", ratio, "C0"), ("DeepFool's r*", radius / loose, "C1")):
            ax.plot(distance, values, ".", color=colour, label=f"with {name}")
            ax.axhspan(*median(values)[1:], color=colour, alpha=0.2, linewidth=0)
        ax.axhline(estimate, color="k", linestyle="--", label="the paper's estimate")
        ax.set(title=f"p = {p:g}", xlabel="adversarial distance r*", xscale="log", yscale="log")
    axes[0, 0].set_ylabel("r / r*")
    figure.legend(handles=axes[0, 0].get_lines(), loc="lower center", bbox_to_anchor=(0.5, 0.95), ncols=3)
    setup.save(figure, "noise-deep.png")


if __name__ == "__main__":
    cyclopts.run(main)
