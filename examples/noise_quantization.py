"""Franceschi et al.'s quantization experiment: the bits that an ImageNet network needs, with dithering.

`er.quantization` gives each image's depth with an interval and a prediction, in about 350 passes. Only the
depths' distribution matters here, so each is estimated in about 60.
"""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
import torch
from imagenet import Setup, median_text, share_text
from scipy import special

import elbowroom as er
from elbowroom import theory

DRAWS, TOO_MANY = 40, 2  # a depth keeps the prediction if fewer than 2 of 40 draws change it
LEVEL = TOO_MANY / DRAWS
RADIUS_LEVEL = 0.015  # that of the deep experiment, whose radii are used again
BATCHES = (2, 6, 8, 12, 12)  # of the draws: a depth that is far too coarse shows it at once
MOST_BITS = 16


def depths(setup: Setup, image: np.ndarray) -> tuple[float, float]:
    """The fewest bits that keep the prediction in one draw of the dither, and in nearly all of them."""
    rng = np.random.default_rng(0)
    own = setup.module(setup.tensor(image[None])).argmax()
    in_one_draw = math.inf
    for bits in range(1, MOST_BITS + 1):
        step = 1 / (2**bits - 1)
        flips: list[bool] = []
        for size in BATCHES:
            offset = step * (rng.random((size, *image.shape)) - 0.5)
            quantized = step * np.rint((image + offset) / step) - offset
            flips += torch.ne(setup.module(setup.tensor(quantized)).argmax(dim=1), own).tolist()
            if sum(flips) >= TOO_MANY:
                break
        if not flips[0]:
            in_one_draw = min(in_one_draw, bits)
        if sum(flips) < TOO_MANY:
            return in_one_draw, bits
    return in_one_draw, math.inf


def bits_for(step: np.ndarray) -> np.ndarray:
    return np.log2(1 / step + 1)


def main(setup: Setup, *, quantized: int = 200) -> None:
    """Set the measured depth beside the paper's formula, and beside the depth that the radius predicts.

    Args:
        quantized: How many images get a depth. The predictions are checked on --rows of them.
    """

    def measure(x: np.ndarray) -> list[tuple[float, float]]:
        return [depths(setup, image) for image in x]

    in_one_draw, bits = setup.saved("bits", setup.order[:quantized], measure).T
    for name, values in (("one draw", in_one_draw), (f"{1 - LEVEL:.0%} of draws", bits)):
        print(f"To keep the prediction in {name}, the median image needs {median_text(values, 0)} bits.")
        for depth in range(1, 7):
            print(f"  At most {depth}: {share_text(values <= depth)}")
        print(f"  More than {MOST_BITS}, and so not drawn: {share_text(np.isinf(values))}")

    rows = setup.sample
    some = setup.saved("bits", rows, measure)[:, 1]
    distance = setup.distance(rows, math.inf)[0]
    radius = setup.radius(rows, er.UniformBall(math.inf), RADIUS_LEVEL)
    step = 2 * theory.estimated_ratio(setup.x[0].size, math.inf, LEVEL)  # for a unit of r*
    steps = {
        # A flat boundary's radius is inversely proportional to the level's normal quantile.
        "The noise radius": 2 * radius * special.ndtri(RADIUS_LEVEL) / special.ndtri(LEVEL),
        "The paper's formula with our r*": step * distance,
        "The paper's formula with DeepFool's r*": step * setup.deepfool(rows, math.inf),
    }
    for name, values in steps.items():
        error = np.ceil(bits_for(values)) - some
        print(f"{name} predicts the depth of {share_text(error == 0)},")
        print(
            f"  is within a bit for {share_text(abs(error) <= 1)}, and too low for {share_text(error < 0)}."
        )

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4), sharey=True)
    for shift, values, colour, name in (
        (-0.2, in_one_draw, "0.7", "one draw"),
        (0.2, bits, "k", "95% of draws"),
    ):
        needed, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        left.barh(needed + shift, counts, height=0.4, color=colour, label=name)
    left.set(xlabel="images", ylabel="bits needed")
    left.legend(frameon=False)
    ordered = np.sort(distance)
    right.plot(ordered, bits_for(step * ordered), "--", color="C1", label="the paper's formula")
    right.plot(distance, some, "k.", label="one image, 95% of draws")
    right.set(xlabel="l-inf adversarial distance", xscale="log")
    right.legend(frameon=False)
    setup.save(figure, "noise-quantization.png")


if __name__ == "__main__":
    cyclopts.run(main)
