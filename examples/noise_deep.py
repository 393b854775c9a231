"""Franceschi et al.'s deep experiment: r / r* under uniform lp noise, on an ImageNet network."""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from imagenet import Setup

import elbowroom as er
from elbowroom import theory

NORMS = (1.5, 2, 4, math.inf)


def main(setup: Setup, *, effort: float = 0.2) -> None:
    """Set the measured ratio beside the paper's estimate."""
    model, data = setup.load()
    ratios, estimates = [], [theory.estimated_ratio(data.n_features, p) for p in NORMS]
    print("   p  measured median (range)  paper's estimate  too high by  inside Theorem 3")
    for p, estimate in zip(NORMS, estimates, strict=True):
        found = er.compare_noise_radius(
            model, data, noise=er.UniformBall(p), effort=effort, device=setup.device
        )
        ratios.append(ratio := found.radius / found.distance)
        inside = np.sum((found.bound_lower <= found.radius) & (found.radius <= found.bound_upper))
        print(
            f"{p:4g}  {np.median(ratio):8.0f} ({ratio.min():4.0f} to {ratio.max():4.0f})  {estimate:16.0f}"
            f"  {estimate / np.median(ratio):10.2f}x  {inside} of {len(data)}"
        )

    ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
    names = [f"{p:g}" for p in NORMS]
    ax.plot(names, estimates, "--", color="C1", label="the paper's estimate")
    ax.plot(names, np.median(ratios, axis=1), color="C0", label="measured median")
    ax.plot(np.repeat(names, len(data)), np.ravel(ratios), "k.", alpha=0.5, label="one image")
    ax.set(xlabel="p", ylabel="noise radius / adversarial distance", ylim=(0, None))
    ax.legend(frameon=False)
    setup.save(ax, "noise-deep.png")


if __name__ == "__main__":
    cyclopts.run(main)
