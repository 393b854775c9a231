"""Franceschi et al.'s quantization experiment: the bits that an ImageNet network needs, with dithering."""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from imagenet import Setup

import elbowroom as er
from elbowroom import theory


def main(setup: Setup, *, effort: float = 0.4) -> None:
    """Set the measured depth beside the paper's formula, and beside the depth that the radius predicts."""
    model, data = setup.load()
    settings = {"effort": effort, "device": setup.device}
    found = er.quantization(model, data, bounds=(0, 1), dither=True, **settings)
    distance = er.adversarial_distance(model, data, norm=math.inf, **settings).distance
    formula = theory.estimated_bits(distance, data.n_features)
    print(found)
    print(f"The paper's formula is {np.median(found.bits - formula):.1f} bits too low at the median.")

    ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
    ax.plot(np.sort(distance), np.sort(formula)[::-1], "--", color="C1", label="the paper's formula")
    ax.plot(distance, found.predicted_bits, "s", color="C0", fillstyle="none", label="from the noise radius")
    ax.plot(distance, found.bits, "k.", label="measured")
    ax.set(xlabel="l-inf adversarial distance", ylabel="bits needed", xscale="log")
    ax.minorticks_off()
    ax.set_xticks(ticks := np.geomspace(distance.min(), distance.max(), 5), [f"{t:.2g}" for t in ticks])
    ax.legend(frameon=False)
    setup.save(ax, "noise-quantization.png")


if __name__ == "__main__":
    cyclopts.run(main)
