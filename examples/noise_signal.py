"""Franceschi et al.'s signal-dependent experiment: Gaussian noise on the bright parts of each image."""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from imagenet import BRIGHT, Setup, median_text, share_text
from scipy import special, stats

import elbowroom as er

LEVEL, BAND = 0.15, (0.5, 2)  # the paper's flip probability, and its band in units of sqrt(d)


def main(setup: Setup, *, threshold: float = BRIGHT) -> None:
    """Plot r / r* against whiteness, the sum of the values that get noise.

    Args:
        threshold: The least value that gets noise. The paper does not state its own.
    """
    root, ratios = math.sqrt(setup.x[0].size), []
    figure, ax = plt.subplots(figsize=(6, 4))
    ax.axhspan(*BAND, color="0.9", label="the paper's band")
    for name, given in (("ordinary", setup.sample), ("mostly white", setup.white_sample)):
        rows = given[setup.x[given].max(axis=(1, 2, 3)) >= threshold]
        print(f"{len(rows)} {name} images, and {len(given) - len(rows)} too dark for any noise")
        if len(rows) == 0:
            continue
        radius, (distance, normals) = (
            setup.radius(rows, er.SignalGaussian(threshold), LEVEL),
            setup.distance(rows, 2),
        )
        ratios.append(ratio := radius / distance / root)
        for whose, values in (("our", ratio), ("DeepFool's", radius / setup.deepfool(rows, 2) / root)):
            print(f"  With {whose} r*, the median r / r* is {median_text(values)} sqrt(d)")
            print(f"    below the band: {share_text(values < BAND[0])}")
            print(f"    inside: {share_text((values >= BAND[0]) & (values <= BAND[1]))}")
            print(f"    above: {share_text(values > BAND[1])}")

        x = setup.x[rows].reshape(len(rows), -1)
        variances = np.where(x >= threshold, x, 0)
        # The noise's variance along the normal, over that of white noise of the same power.
        along = np.average(normals**2, axis=1, weights=variances) / np.mean(normals**2, axis=1)
        print(f"  A flat boundary would give {median_text(1 / (-special.ndtri(LEVEL) * along**0.5))} sqrt(d)")
        ax.plot(variances.mean(axis=1), ratio, ".", label=name)
    if len(ratios) == 2:
        chance = stats.mannwhitneyu(*ratios).pvalue
        print(f"The Mann-Whitney test that both groups have the same ratios gives p = {chance:.2g}.")

    ax.set(xlabel="whiteness / d", ylabel="r / r* / sqrt(d)", yscale="log")
    ax.legend(frameon=False)
    setup.save(figure, "noise-signal.png")


if __name__ == "__main__":
    cyclopts.run(main)
