"""Franceschi et al.'s signal-dependent experiment: Gaussian noise on the bright parts of each image."""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from imagenet import Setup

import elbowroom as er


def main(setup: Setup, *, threshold: float = 0.7, effort: float = 0.2) -> None:
    """Plot r / r* against whiteness, the sum of the values that get noise.

    Args:
        threshold: The least value that gets noise. The paper does not state its own.
    """
    model, data = setup.load()
    noise, x = er.SignalGaussian(threshold), data.read()
    found = er.compare_noise_radius(
        model, data, noise=noise, flip_probability=0.15, effort=effort, device=setup.device
    )
    ratio = found.radius / found.distance / math.sqrt(data.n_features)
    whiteness = np.where(x >= threshold, x, 0).mean(axis=1)
    shares = {"below": ratio < 0.5, "inside": (ratio >= 0.5) & (ratio <= 2), "above": ratio > 2}
    print(f"Of {len(data)} images, against the band from sqrt(d) / 2 to 2 sqrt(d):")
    print(
        *(f"{rows.sum()} {name}" for name, rows in shares.items()),
        f"{np.isnan(ratio).sum()} without",
        sep=", ",
    )
    print(f"The median r / r* is {np.nanmedian(ratio):.2f} sqrt(d).")

    ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
    ax.axhspan(0.5, 2, color="0.9", label="the paper's band")
    ax.plot(whiteness, ratio, "k.", label="one image")
    ax.set(xlabel="whiteness / d", ylabel="noise radius / adversarial distance / sqrt(d)", yscale="log")
    ax.legend(frameon=False)
    setup.save(ax, "noise-signal.png")


if __name__ == "__main__":
    cyclopts.run(main)
